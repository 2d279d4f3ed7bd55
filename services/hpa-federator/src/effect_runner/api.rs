//! The federator's access to one cluster: it connects at first use, caches discovery, and writes only as the leader.

use std::{collections::BTreeMap, path::PathBuf, sync::Mutex, time::Duration};

use kube::core::ApiResource;
use loadline_journal::Lease;
use loadline_kube::client::{ApiClient, ClientOptions, Collection, DiscoveredResource, ObjectPath, parse, within};
use loadline_state::replicas::Target;
use loadline_types::Key;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::{error::CallError, lock::lock};
use crate::convert::truncated;

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const OPTIONS: ClientOptions = ClientOptions { call_timeout: CALL_TIMEOUT, page_timeout: CALL_TIMEOUT, page_size: 250 };
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// This path needs neither storage nor a webhook, so a live API server answers it quickly.
pub(super) const VERSION: &str = "/version";

/// Whether the API server is reachable. An error status counts as a reply.
pub(super) async fn is_reachable(probe: impl Future<Output = Result<Value, CallError>>) -> bool {
    !matches!(within(PROBE_TIMEOUT, probe).await, Err(_) | Ok(Err(CallError::Unreachable(_))))
}

/// A cluster-scoped object's key has an empty namespace.
pub(super) fn object_path(resource: &ApiResource, key: &Key) -> ObjectPath {
    Collection::new(resource, Some(key.namespace()).filter(|namespace| !namespace.is_empty())).object(key.name())
}

pub(super) struct Api {
    kubeconfig: Option<PathBuf>,
    client: OnceCell<ApiClient>,
    discovered: Mutex<BTreeMap<String, DiscoveredResource>>,
}

impl Api {
    pub(super) fn new(kubeconfig: Option<PathBuf>) -> Self {
        Self { kubeconfig, client: OnceCell::new(), discovered: Mutex::default() }
    }

    pub(super) async fn client(&self) -> Result<&ApiClient, CallError> {
        let connect = || ApiClient::connect(self.kubeconfig.as_deref(), OPTIONS);
        self.client
            .get_or_try_init(connect)
            .await
            .map_err(|error| CallError::Unreachable(truncated(&format!("{error:#}"))))
    }

    /// Checks the leader's lease, so the write must follow at once.
    pub(super) async fn client_for_write(&self, lease: &Lease) -> Result<&ApiClient, CallError> {
        if !lease.is_valid() {
            return Err(CallError::Unusable("this replica's lease is overdue".to_owned()));
        }
        self.client().await
    }

    pub(super) async fn read_url(&self, url: &str) -> Result<Value, CallError> {
        Ok(parse(&self.client().await?.read_url(url).await?)?)
    }

    pub(super) async fn read(&self, path: &ObjectPath) -> Result<Value, CallError> {
        Ok(parse(&self.client().await?.read(path).await?)?)
    }

    /// `None` only if the server says that this object, and not its whole kind, does not exist.
    pub(super) async fn get(&self, path: &ObjectPath) -> Result<Option<Value>, CallError> {
        match self.read(path).await {
            Err(CallError::Missing(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn resource_of(&self, target: &Target) -> Result<DiscoveredResource, CallError> {
        let version = target.api_version.split_once('/').map_or(target.api_version.as_str(), |(_, version)| version);
        self.discover(target.group(), Some(version), &target.kind).await
    }

    /// `kind` is written as `Kind.group`.
    pub(super) async fn resource_named(&self, kind: &str) -> Result<ApiResource, CallError> {
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let version = match group {
            "loadline.dev" => Some("v1alpha1"),
            "autoscaling" => Some("v2"),
            "" => Some("v1"),
            _ => None,
        };
        Ok(self.discover(group, version, kind).await?.resource)
    }

    /// `kind` is written as `Kind.group`.
    pub(super) async fn path(&self, kind: &str, key: &Key) -> Result<ObjectPath, CallError> {
        Ok(object_path(&self.resource_named(kind).await?, key))
    }

    /// With no version, the one that the server prefers. A kind that is not served is a 404.
    async fn discover(&self, group: &str, version: Option<&str>, kind: &str) -> Result<DiscoveredResource, CallError> {
        let name = format!("{kind}.{group}/{}", version.unwrap_or_default());
        if let Some(known) = lock(&self.discovered).get(&name) {
            return Ok(known.clone());
        }
        let unserved =
            || CallError::Status(404, truncated(&format!("it does not serve {}", name.trim_end_matches('/'))));
        let found = self.client().await?.discover(group, version, kind).await?.ok_or_else(unserved)?;
        lock(&self.discovered).insert(name, found.clone());
        Ok(found)
    }

    /// Drops the cached discovery of a kind whose definition may have changed.
    pub(super) fn forget(&self, resource: &ApiResource) {
        lock(&self.discovered).retain(|_, known| known.resource != *resource);
    }
}

//! Calls to one API server, about objects of any kind.

use std::{collections::BTreeMap, error::Error, fmt::Write, path::PathBuf, sync::Mutex, time::Duration};

use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::Client;
use loadline_cluster::Kubernetes;
use loadline_journal::Lease;
use loadline_model::{Key, replicas::Target};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::lock;
use crate::convert::{clipped, items, text};

const CALL_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// It needs neither storage nor a webhook, so a server that is there answers it quickly.
pub(super) const VERSION: &str = "/version";
pub(super) const JSON: &str = "application/json";
pub(super) const MERGE_PATCH: &str = "application/merge-patch+json";
pub(super) const JSON_PATCH: &str = "application/json-patch+json";

/// None of these quotes an object.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Fault {
    /// The kind is served, and there is no such object.
    #[error("{0}")]
    Missing(String),
    #[error("the API server answered {0}: {1}")]
    Status(u16, String),
    #[error("the API server cannot be reached: {0}")]
    Unreachable(String),
    #[error("{0}")]
    Unusable(String),
}

impl Fault {
    pub(super) fn is(&self, code: u16) -> bool {
        matches!(self, Self::Status(own, _) if *own == code) || (code == 404 && matches!(self, Self::Missing(_)))
    }

    pub(super) fn unreachable(mut error: &dyn Error) -> Self {
        while let Some(cause) = error.source() {
            error = cause;
        }
        Self::Unreachable(clipped(&error.to_string()))
    }
}

impl From<kube::Error> for Fault {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = error else { return Self::unreachable(&error) };
        match (status.code, &status.details) {
            (404, Some(details)) if !details.name.is_empty() => Self::Missing(clipped(&status.message)),
            // Such a message quotes the values that were refused, and a workload's may be secrets.
            (400 | 422, details) => {
                let fields: Vec<&str> =
                    details.iter().flat_map(|d| &d.causes).map(|cause| cause.field.as_str()).collect();
                let place = if fields.is_empty() { String::new() } else { format!(", at {}", fields.join(", ")) };
                Self::Status(status.code, clipped(&format!("it is not valid there{place}")))
            }
            _ => Self::Status(status.code, clipped(status.message.trim())),
        }
    }
}

pub(super) async fn within<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::time::timeout(limit, work).await.map_err(|_| Fault::Unreachable(format!("it was silent for {limit:?}")))
}

/// Whether a server is there. A refusal is an answer too.
pub(super) async fn answers(probe: impl Future<Output = Result<Value, Fault>>) -> bool {
    !matches!(within(PROBE_TIMEOUT, probe).await, Err(_) | Ok(Err(Fault::Unreachable(_))))
}

pub(super) fn parse(text: &str) -> Result<Value, Fault> {
    serde_json::from_str(text).map_err(|_| Fault::Unusable("the API server's reply is not JSON".to_owned()))
}

/// Text as one segment of a path, or one value of a query, from which it cannot break out.
pub(super) fn encoded(text: &str) -> String {
    let is_only_dots = text.bytes().all(|byte| byte == b'.');
    text.bytes().fold(String::new(), |mut out, byte| {
        match byte {
            b'.' if is_only_dots => out.push_str("%252E"),
            _ if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) => out.push(byte.into()),
            _ => drop(write!(out, "%{byte:02X}")),
        }
        out
    })
}

/// Where the objects of one kind are.
#[derive(Clone, Debug)]
pub(super) struct Resource {
    root: String,
    pub(super) plural: String,
    pub(super) has_scale: bool,
}

impl Resource {
    pub(super) fn version(&self) -> &str {
        self.root.rsplit('/').next().unwrap_or_default()
    }

    /// With no namespace, all of them.
    pub(super) fn collection(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", self.root, self.plural),
            _ => format!("{}/namespaces/{}/{}", self.root, encoded(namespace), self.plural),
        }
    }

    pub(super) fn object(&self, key: &Key) -> String {
        format!("{}/{}", self.collection(key.namespace()), encoded(key.name()))
    }
}

pub(super) struct Api {
    kubeconfig: Option<PathBuf>,
    client: OnceCell<Client>,
    resources: Mutex<BTreeMap<String, Resource>>,
}

impl Api {
    pub(super) fn new(kubeconfig: Option<PathBuf>) -> Self {
        Self { kubeconfig, client: OnceCell::new(), resources: Mutex::default() }
    }

    pub(super) async fn client(&self) -> Result<&Client, Fault> {
        let connect = async || Kubernetes::connect(self.kubeconfig.as_deref()).await.map(|cluster| cluster.client());
        self.client.get_or_try_init(connect).await.map_err(|error| Fault::Unreachable(clipped(&format!("{error:#}"))))
    }

    pub(super) fn request(method: Method, path: &str, format: &str, body: Vec<u8>) -> Result<Request<Vec<u8>>, Fault> {
        let header = if method == Method::GET { ACCEPT } else { CONTENT_TYPE };
        let request = Request::builder().method(method).uri(path).header(header, format).body(body);
        request.map_err(|_| Fault::Unusable("a name cannot stand in a request".to_owned()))
    }

    pub(super) async fn call(&self, request: Request<Vec<u8>>) -> Result<Value, Fault> {
        parse(&within(CALL_TIMEOUT, self.client().await?.request_text(request)).await??)
    }

    pub(super) async fn read(&self, path: &str) -> Result<Value, Fault> {
        self.call(Self::request(Method::GET, path, JSON, Vec::new())?).await
    }

    /// `None` only on the server's word that this very object does not exist.
    pub(super) async fn get(&self, path: &str) -> Result<Option<Value>, Fault> {
        match self.read(path).await {
            Err(Fault::Missing(_)) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) async fn send(
        &self,
        lease: &Lease,
        method: Method,
        path: &str,
        format: &str,
        body: &Value,
    ) -> Result<(), Fault> {
        if !lease.holds() {
            return Err(Fault::Unusable("this replica's lease is overdue".to_owned()));
        }
        let path = if method == Method::DELETE { path.to_owned() } else { format!("{path}?fieldManager=loadline") };
        self.call(Self::request(method, &path, format, body.to_string().into_bytes())?).await.map(drop)
    }

    pub(super) async fn resource_of(&self, target: &Target) -> Result<Resource, Fault> {
        let version = target.api_version.split_once('/').map_or(target.api_version.as_str(), |(_, version)| version);
        self.resource(target.group(), Some(version), &target.kind).await
    }

    /// For a kind written as `Kind.group`.
    pub(super) async fn resource_named(&self, kind: &str) -> Result<Resource, Fault> {
        let (kind, group) = kind.split_once('.').unwrap_or((kind, ""));
        let version = match group {
            "loadline.dev" => Some("v1alpha1"),
            "autoscaling" => Some("v2"),
            "" => Some("v1"),
            _ => None,
        };
        self.resource(group, version, kind).await
    }

    /// With no version, the one that the server prefers. A kind that is not served is a 404.
    async fn resource(&self, group: &str, version: Option<&str>, kind: &str) -> Result<Resource, Fault> {
        let name = format!("{kind}.{group}/{}", version.unwrap_or_default());
        if let Some(known) = lock(&self.resources).get(&name) {
            return Ok(known.clone());
        }
        let unserved = || Fault::Status(404, clipped(&format!("it does not serve {}", name.trim_end_matches('/'))));
        let read =
            async |path: &str| self.read(path).await.map_err(|fault| if fault.is(404) { unserved() } else { fault });
        let base = if group.is_empty() { "/api".to_owned() } else { format!("/apis/{}", encoded(group)) };
        let root = match version {
            Some(version) => format!("{base}/{}", encoded(version)),
            None => format!("{base}/{}", encoded(text(&read(&base).await?["preferredVersion"]["version"]))),
        };
        let served = read(&root).await?;
        let names = || items(&served["resources"]).iter().map(|one| (text(&one["name"]), text(&one["kind"])));
        let (plural, _) = names().find(|(name, own)| *own == kind && !name.contains('/')).ok_or_else(unserved)?;
        let has_scale = names().any(|(name, _)| name.strip_suffix("/scale") == Some(plural));
        let resource = Resource { root, plural: encoded(plural), has_scale };
        lock(&self.resources).insert(name, resource.clone());
        Ok(resource)
    }

    /// For a kind whose definition may have changed.
    pub(super) fn forget(&self, resource: &Resource) {
        lock(&self.resources).retain(|_, known| known.collection("") != resource.collection(""));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_reach_beyond_its_object() {
        assert_eq!(encoded("web-1.example"), "web-1.example");
        assert_eq!(encoded("../a?b=c,d"), "..%2Fa%3Fb%3Dc%2Cd");
        assert_eq!(encoded(".."), "%252E%252E");
    }
}

//! Reads and writes Cluster API's objects on the management cluster's API server.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use kube::{
    api::Patch,
    core::{ApiResource, GroupVersionKind},
};
use loadline_kube::client::{ApiClient, ApiError, ClientOptions, Collection, MANAGER, ObjectPath, encoded, parse};
use loadline_types::{Cluster, ProviderCapabilities, Size};
use serde_json::{Value, json};
use tokio::{sync::OnceCell, time::Instant};

use super::{
    ClusterApi,
    management::{AnnotationEdits, Listing, MachineDeployment, Management},
    sizes::{Declared, capabilities},
    wire::{self, Object},
};
use crate::{BadConfig, CloudError, Login, Provider, lock::lock};

const GROUP: &str = "cluster.x-k8s.io";
const VERSION: &str = "v1beta2";
const TEMPLATE_TTL: Duration = Duration::from_secs(60);

pub struct ManagementCluster {
    login: Login,
    api: OnceCell<ApiClient>,
    namespace: String,
    cluster: String,
    /// The status of each infrastructure template, by its reference, with the time when it was read.
    templates: Mutex<BTreeMap<String, (Value, Instant)>>,
}

fn collection(kind: &str, namespace: Option<&str>) -> Collection {
    Collection::new(&ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, VERSION, kind)), namespace)
}

/// The Cluster on this API server whose Machines are among the Nodes.
pub(crate) async fn find(api: ApiClient, cluster: &Cluster) -> Option<Arc<dyn Provider>> {
    let nodes: BTreeSet<&str> = cluster.nodes.values().filter_map(|node| node.provider_id.as_deref()).collect();
    let machines: Vec<Object> = api.list(&collection("Machine", None)).await.ok()?;
    let own = machines.iter().find(|machine| machine.provider_id().is_some_and(|id| nodes.contains(id)))?;
    let management =
        ManagementCluster::new(Login::Client(api), &own.metadata.namespace, own.spec["clusterName"].as_str()?);
    Some(Arc::new(ClusterApi::new(management.ok()?, false)))
}

impl ManagementCluster {
    pub fn new(login: Login, namespace: &str, cluster: &str) -> Result<Self, BadConfig> {
        for (field, name) in [("namespace", namespace), ("clusterName", cluster)] {
            let is_plain = name.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || b"-.".contains(&it));
            if !is_plain || name.len() > 63 || !name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
                return Err(BadConfig(format!("{field} is not the name of a Kubernetes object")));
            }
        }
        let (namespace, cluster) = (namespace.to_owned(), cluster.to_owned());
        Ok(Self { login, api: OnceCell::new(), namespace, cluster, templates: Mutex::default() })
    }

    async fn api(&self) -> Result<&ApiClient, CloudError> {
        let connect = async || match &self.login {
            Login::Client(api) => Ok(api.clone()),
            Login::Kubeconfig(path) => (ApiClient::connect(path.as_deref(), ClientOptions::default()).await)
                .map_err(|error| CloudError::Denied(format!("The management cluster has no client: {error:#}."))),
            Login::Token(_) => Err(CloudError::Denied("Cluster API takes a kubeconfig, and no token.".to_owned())),
        };
        self.api.get_or_try_init(connect).await
    }

    async fn all(&self, kind: &str) -> Result<Vec<Object>, CloudError> {
        let own = collection(kind, Some(&self.namespace)).labels(&format!("{GROUP}/cluster-name={}", self.cluster));
        self.api().await?.list(&own).await.map_err(|error| match error.code() {
            Some(404) => CloudError::Denied(format!(
                "The management cluster does not serve {GROUP}/{VERSION}. Check provider.clusterApi.kubeconfig, and that Cluster API is 1.11 or later."
            )),
            _ => read_error(&error),
        })
    }

    /// Null if there is no such template, or no right to read it. The annotations can stand in for it.
    async fn template_status(&self, reference: &Value) -> Result<Value, CloudError> {
        let id = reference.to_string();
        if let Some((status, _)) = lock(&self.templates).get(&id).filter(|(_, at)| at.elapsed() < TEMPLATE_TTL) {
            return Ok(status.clone());
        }
        let (api, part) = (self.api().await?, |name: &str| reference[name].as_str().unwrap_or_default());
        let read = async {
            let Some(found) = api.discover(part("apiGroup"), None, part("kind")).await? else { return Ok(Value::Null) };
            let path = Collection::new(&found.resource, Some(&self.namespace)).object(&encoded(part("name")));
            Ok::<_, ApiError>(parse::<Object>(&api.read(&path).await?)?.status)
        };
        let status = match read.await {
            Err(error) if matches!(error.code(), Some(403 | 404)) => Value::Null,
            status => status.map_err(|error| read_error(&error))?,
        };
        let mut templates = lock(&self.templates);
        templates.retain(|_, (_, at)| at.elapsed() < TEMPLATE_TTL);
        // A status is filled in some time after its template is made, so a missing one is read again.
        templates.extend((!status.is_null()).then(|| (id, (status.clone(), Instant::now()))));
        Ok(status)
    }

    fn path(&self, kind: &str, name: &str) -> ObjectPath {
        collection(kind, Some(&self.namespace)).object(&encoded(name))
    }

    /// Returns the object's new version.
    async fn write(&self, manager: &str, path: &ObjectPath, patch: Patch<Value>) -> Result<String, CloudError> {
        let reply = self.api().await?.patch_as(manager, path, &patch).await;
        let written = reply.and_then(|object| parse::<Object>(&object)).map_err(|error| write_error(&error))?;
        Ok(written.metadata.resource_version)
    }
}

#[async_trait]
impl Management for ManagementCluster {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        let (mut capabilities, mut sizes) = (capabilities(), Vec::new());
        for deployment in self.all("MachineDeployment").await? {
            let template = self.template_status(&deployment.spec["template"]["spec"]["infrastructureRef"]).await?;
            let declared = Declared::of(&deployment).unwrap_or_default();
            sizes.push(declared.size(&deployment, &template));
            for (driver, limit) in declared.attach_limits {
                capabilities
                    .attach_limits
                    .entry(driver)
                    .and_modify(|least| *least = limit.min(*least))
                    .or_insert(limit);
            }
        }
        sizes.sort_by(|size, other| size.name.cmp(&other.name));
        Ok((capabilities, sizes))
    }

    async fn list(&self) -> Result<Listing, CloudError> {
        let deployments = self.all("MachineDeployment").await?;
        let (sets, machines) = (self.all("MachineSet").await?, self.all("Machine").await?);
        let cluster = self.api().await?.read(&self.path("Cluster", &self.cluster)).await;
        let cluster = cluster.and_then(|object| parse(&object)).map_err(|error| match error.code() {
            Some(404) => CloudError::Denied(format!(
                "The management cluster has no Cluster {}/{}. Check clusterName and namespace.",
                self.namespace, self.cluster
            )),
            _ => read_error(&error),
        })?;
        Ok(wire::listing(&cluster, &deployments, &sets, &machines))
    }

    async fn annotate(&self, machine: &str, version: &str, edits: AnnotationEdits) -> Result<String, CloudError> {
        let patch = json!({ "metadata": { "resourceVersion": version, "annotations": edits } });
        self.write(MANAGER, &self.path("Machine", machine), Patch::Merge(patch)).await
    }

    async fn scale(&self, deployment: &MachineDeployment, replicas: u32) -> Result<(), CloudError> {
        let patch = json!({ "metadata": { "resourceVersion": deployment.version }, "spec": { "replicas": replicas } });
        let path = self.path("MachineDeployment", &deployment.name).subresource("scale");
        self.write(MANAGER, &path, Patch::Merge(patch)).await.map(drop)
    }

    /// The same count, applied by a new field manager, changes only `managedFields`. That needs no right to patch the
    /// MachineDeployment itself, and the next change of the count drops the manager again.
    async fn touch(&self, deployment: &MachineDeployment) -> Result<(), CloudError> {
        let MachineDeployment { name, version, replicas, .. } = deployment;
        let metadata = json!({ "name": name, "namespace": self.namespace, "resourceVersion": version });
        let scale = json!({ "apiVersion": "autoscaling/v1", "kind": "Scale", "metadata": metadata, "spec": { "replicas": replicas } });
        let path = self.path("MachineDeployment", name).subresource("scale");
        self.write(&format!("{MANAGER}-{version}"), &path, Patch::Apply(scale)).await.map(drop)
    }
}

fn read_error(error: &ApiError) -> CloudError {
    let detail = format!("Cluster API cannot be used: {error}.");
    match error.code() {
        Some(401 | 403) => CloudError::Denied(detail),
        Some(429) => CloudError::RateLimited { detail, retry_after: Duration::from_secs(1) },
        _ => CloudError::Unavailable(detail),
    }
}

fn write_error(error: &ApiError) -> CloudError {
    match error.code() {
        Some(404 | 409) => CloudError::Conflict("Cluster API's objects keep changing.".to_owned()),
        Some(401 | 403 | 429) => read_error(error),
        Some(400..500) => CloudError::Refused(format!("Cluster API refused the change: {error}.")),
        _ => CloudError::Unclear(format!("Cluster API gave no clear answer: {error}.")),
    }
}

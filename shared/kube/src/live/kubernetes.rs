//! [`Watch`] and [`KubeWriter`] on a real API server.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::stream::BoxStream;
use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::Client;
use loadline_types::{
    Condition, Key, Kind, Node, Object, Observation, Pod, PodShape, PoolStatus, Siblings, Timestamp, WorkloadKey,
    tenant::PodIdentity,
};
use serde_json::{Value, json};

use super::{
    Eviction, KubeWriter, Subject, Watch,
    edit::{self, Edit},
    event::{create_event, event},
    kinds::{self, named, namespaced},
    list,
    observe::observe,
    surge,
};
use crate::client::{ApiClient, ApiError, ClientOptions, Collection, Metadata, parse, segment};

#[derive(Clone)]
pub struct Kubernetes {
    pub(super) client: ApiClient,
    identity: Option<PodIdentity>,
}

impl Kubernetes {
    /// With no file: the pod's service account, else the usual kubeconfig. It makes no call, so the cluster may be down.
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self> {
        Ok(Self { client: ApiClient::connect(kubeconfig, ClientOptions::default()).await?, identity: None })
    }

    /// The client should have `default_retry` off, or an eviction that a PDB refuses ends in a timeout.
    pub fn new(client: Client) -> Self {
        Self { client: ApiClient::new(client, ClientOptions::default()), identity: None }
    }

    /// Lets the pods that it observes name their own tenant.
    pub fn trusting(self, identity: Option<PodIdentity>) -> Self {
        Self { identity, ..self }
    }

    pub fn client(&self) -> Client {
        self.client.kube_client()
    }

    /// The UID of the Namespace `kube-system`, which lasts as long as the cluster does.
    pub async fn uid(&self) -> Result<String> {
        let read = async {
            let object = self.client.get(&named(Kind::Namespace, "kube-system")?).await?;
            Metadata::of(&object.ok_or(ApiError::Unreadable)?)
        };
        Ok(read.await.context("cannot read the Namespace kube-system, which tells what cluster this is")?.uid)
    }

    async fn edit_node(&self, verb: &str, node: &str, decide: impl Fn(&Value) -> Edit) -> Result<()> {
        let edited = edit::apply(&self.client, &named(Kind::Node, node)?, decide).await;
        edited.with_context(|| format!("cannot {verb} node {node}"))
    }

    async fn set_status(&self, kind: Kind, name: &str, fields: Value, ready: &Condition) -> Result<()> {
        let path = named(kind, name)?.subresource("status");
        let edited = edit::apply(&self.client, &path, |object| {
            edit::status(object, fields.clone(), &[(crate::crd::READY, ready)], &now())
        })
        .await;
        edited.with_context(|| format!("cannot set the status of {}/{name}", kinds::resource(kind)))
    }

    async fn attached(&self, node: &str) -> Result<BTreeSet<String>, ApiError> {
        // The server cannot select attachments by node.
        let attachments = Collection::of::<VolumeAttachment>(None);
        let mut pages = self.client.pages(&attachments);
        let mut volumes = BTreeSet::new();
        while let Some(page) = pages.next().await? {
            for attachment in page {
                let attachment: Value = parse(attachment.get())?;
                if attachment["spec"]["nodeName"] == node && attachment["status"]["attached"] == true {
                    volumes.extend(attachment["spec"]["source"]["persistentVolumeName"].as_str().map(str::to_owned));
                }
            }
        }
        Ok(volumes)
    }

    async fn volume_of(&self, claim: &Key) -> Result<Option<String>, ApiError> {
        let Some(claim) = self.client.get(&namespaced(Kind::Claim, claim)?).await? else {
            return Ok(None);
        };
        Ok(parse::<Value>(&claim)?["spec"]["volumeName"].as_str().map(str::to_owned))
    }

    async fn post_eviction(&self, pod: &Key, uid: &str, dry_run: bool) -> Result<(), ApiError> {
        let modes = Vec::from_iter(dry_run.then_some("All"));
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "namespace": pod.namespace(), "name": pod.name() },
            "deleteOptions": { "preconditions": { "uid": uid }, "dryRun": modes },
        });
        // A dry run is set in both places: admission sees only the query parameter, and the eviction itself honours
        // either.
        self.client.with_dry_run(dry_run).create_subresource(&namespaced(Kind::Pod, pod)?, "eviction", &eviction).await
    }

    async fn try_release(&self, pod: &Key, uid: &str, dry_run: bool) -> Result<Option<String>> {
        match surge::release(&self.client, pod, uid, dry_run).await {
            Err(ApiError::Status { code: 400 | 403 | 422, message, .. }) => Ok(Some(message)),
            other => other.with_context(|| format!("cannot release pod {pod}")),
        }
    }

    async fn try_eviction(&self, pod: &Key, uid: &str) -> Result<Eviction, ApiError> {
        let path = namespaced(Kind::Pod, pod)?;
        let refusal = match self.post_eviction(pod, uid, false).await {
            Ok(()) => return Ok(Eviction::Accepted),
            Err(ApiError::Status { code: 500, message, .. })
                if message.contains("more than one PodDisruptionBudget") =>
            {
                Eviction::RefusedForGood(message)
            }
            Err(ApiError::Status { code: 400 | 402..500, message, .. }) => Eviction::RefusedForNow(message),
            Err(fault) => return Err(fault),
        };
        // PDBs are checked before the UID is, so a refusal may be about a newer pod of the same name.
        match self.client.get(&path).await? {
            Some(found) if Metadata::of(&found)?.uid == uid => Ok(refusal),
            _ => Ok(Eviction::Gone),
        }
    }
}

impl Watch for Kubernetes {
    fn observe(&self, kinds: &'static [Kind], alive: Duration) -> BoxStream<'static, Observation> {
        observe(self.client.clone(), self.identity.clone(), kinds, alive)
    }
}

#[async_trait]
impl KubeWriter for Kubernetes {
    async fn node(&self, name: &str) -> Result<Option<Node>> {
        let read = async {
            let Some(object) = self.client.get(&named(Kind::Node, name)?).await? else { return Ok(None) };
            kinds::observation(Kind::Node, name, &object).map(as_node).ok_or(ApiError::Unreadable)
        };
        read.await.with_context(|| format!("cannot read node {name}"))
    }

    async fn nodes(&self) -> Result<Vec<Node>> {
        let nodes = list::observations(&self.client, Kind::Node, &kinds::collection(Kind::Node))
            .await
            .context("cannot list nodes")?;
        Ok(nodes.into_iter().filter_map(as_node).collect())
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<(Pod, PodShape)>> {
        let fields = format!("spec.nodeName={},{}", segment(node)?, kinds::UNFINISHED);
        let pods = list::observations(&self.client, Kind::Pod, &kinds::collection(Kind::Pod).fields(&fields)).await;
        let pods = pods.with_context(|| format!("cannot list the pods on node {node}"))?;
        Ok(pods.into_iter().filter_map(as_pod).collect())
    }

    async fn volumes_detaching(&self, node: &str) -> Result<Vec<String>> {
        let mut volumes = self.attached(node).await.context("cannot list volume attachments")?;
        if volumes.is_empty() {
            return Ok(Vec::new());
        }
        for (pod, _) in self.pods_on(node).await? {
            for claim in pod.claims.iter().filter(|claim| segment(claim).is_ok()) {
                let claim = Key::new(pod.key.namespace(), claim);
                if let Some(used) =
                    self.volume_of(&claim).await.with_context(|| format!("cannot read claim {claim}"))?
                {
                    volumes.remove(&used);
                }
            }
        }
        Ok(volumes.into_iter().collect())
    }

    async fn cordon(&self, node: &str, until: Timestamp) -> Result<()> {
        self.edit_node("cordon", node, |node| edit::cordon(node, until)).await
    }

    async fn taint(&self, node: &str, until: Timestamp) -> Result<()> {
        self.edit_node("taint", node, |node| edit::taint(node, until)).await
    }

    async fn set_deletion_cost(&self, pod: &Key, cost: Option<i32>) -> Result<Option<String>> {
        match edit::apply(&self.client, &namespaced(Kind::Pod, pod)?, |pod| edit::deletion_cost(pod, cost)).await {
            Err(ApiError::Status { code: 400 | 403 | 422, message, .. }) => Ok(Some(message)),
            other => other.map(|()| None).with_context(|| format!("cannot set the deletion cost of pod {pod}")),
        }
    }

    async fn soft_taint(&self, node: &str) -> Result<()> {
        self.edit_node("taint", node, edit::soft_taint).await
    }

    async fn untaint(&self, node: &str) -> Result<()> {
        // The pods are restored first: while the node keeps its taint, a failure here is retried.
        let orphans = surge::restore(&self.client, node).await;
        for (pod, uid) in orphans.with_context(|| format!("cannot give the pods of node {node} back"))? {
            self.evict(&pod, &uid).await?;
        }
        self.edit_node("release", node, edit::untaint).await
    }

    async fn exclude(&self, node: &str) -> Result<()> {
        self.edit_node("label", node, edit::exclude).await
    }

    async fn siblings(&self, controller: &WorkloadKey) -> Result<Option<Siblings>> {
        let read = surge::siblings(&self.client, controller).await;
        read.with_context(|| format!("cannot read the {} {}", controller.kind, controller.key))
    }

    async fn release(&self, pod: &Key, uid: &str) -> Result<Option<String>> {
        self.try_release(pod, uid, false).await
    }

    async fn release_refusal(&self, pod: &Key, uid: &str) -> Result<Option<String>> {
        self.try_release(pod, uid, true).await
    }

    async fn eviction_refusal(&self, pod: &Key, uid: &str) -> Result<Option<String>> {
        match self.post_eviction(pod, uid, true).await {
            Ok(()) | Err(ApiError::Status { code: 404 | 409 | 429, .. }) => Ok(None),
            Err(ApiError::Status { code: 400 | 402..=500, message, .. }) => Ok(Some(message)),
            Err(fault) => Err(fault).with_context(|| format!("cannot try the eviction of pod {pod}")),
        }
    }

    async fn note_reboot(&self, node: &str, at: Timestamp) -> Result<()> {
        self.edit_node("annotate", node, |_| edit::note_reboot(at)).await
    }

    async fn delete_node(&self, node: &str) -> Result<()> {
        self.edit_node("delete", node, edit::delete).await
    }

    async fn bind(&self, pod: &Key, uid: &str, node: &str) -> Result<bool> {
        let binding = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": { "namespace": pod.namespace(), "name": pod.name(), "uid": uid },
            "target": { "apiVersion": "v1", "kind": "Node", "name": node },
        });
        match self.client.create_subresource(&namespaced(Kind::Pod, pod)?, "binding", &binding).await {
            Ok(()) => Ok(true),
            Err(ApiError::Status { code: 404 | 409, .. }) => Ok(false),
            Err(refusal @ ApiError::Status { code: 400 | 403 | 422, .. }) => {
                tracing::warn!(%pod, node, "the cluster does not allow the binding: {refusal}");
                Ok(false)
            }
            Err(fault) => Err(fault).with_context(|| format!("cannot bind pod {pod} to node {node}")),
        }
    }

    async fn evict(&self, pod: &Key, uid: &str) -> Result<Eviction> {
        self.try_eviction(pod, uid).await.with_context(|| format!("cannot evict pod {pod}"))
    }

    async fn record_event(&self, subject: Subject<'_>, reason: &str, message: &str, warning: bool) -> Result<()> {
        let (namespace, event) = event(subject, reason, message, warning, &now());
        match create_event(&self.client, segment(namespace)?, &event).await {
            Ok(()) | Err(ApiError::Status { code: 404 | 409, .. }) => Ok(()),
            Err(ApiError::Status { code: 403, message, .. }) if message.contains("is being terminated") => Ok(()),
            Err(fault) => Err(fault).with_context(|| format!("cannot write an Event in namespace {namespace}")),
        }
    }

    async fn set_pool_status(&self, pool: &str, status: &PoolStatus) -> Result<()> {
        let cost = status.hourly_cost.to_string();
        let fields = json!({ "nodes": status.nodes, "arriving": status.arriving, "hourlyCost": cost });
        self.set_status(Kind::Pool, pool, fields, &status.condition).await
    }

    async fn set_catalog_status(&self, catalog: &str, condition: &Condition) -> Result<()> {
        self.set_status(Kind::Catalog, catalog, json!({}), condition).await
    }
}

fn as_node(observation: Observation) -> Option<Node> {
    match observation {
        Observation::Seen(Object::Node(node)) => Some(Arc::unwrap_or_clone(node)),
        _ => None,
    }
}

fn as_pod(observation: Observation) -> Option<(Pod, PodShape)> {
    match observation {
        Observation::Pod(pod, shape) => Some((Arc::unwrap_or_clone(pod), Arc::unwrap_or_clone(shape))),
        _ => None,
    }
}

/// Kubernetes keeps whole seconds.
pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

//! Starts a pod's replacement before its eviction, by detaching the pod from its ReplicaSet.
//!
//! Only the pod is changed, so an HPA or a GitOps tool has nothing to undo, and the pod keeps the labels that a Service
//! selects by. It gets its Deployment as a further owner, so that it is collected if that is deleted.

use k8s_openapi::{
    api::{apps::v1 as apps, core::v1 as core},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    ResourceExt,
    core::{ApiResource, GroupVersionKind},
};
use loadline_types::{Controller, DEPLOYMENT, Key, Kind, Owner, Siblings, WorkloadKey, keys};
use serde_json::{Value, json};

use super::{
    edit::{self, Edit, items},
    kinds::{UNFINISHED, namespaced},
};
use crate::{
    client::{ApiClient, ApiError, Collection, parse, segment},
    convert,
};

async fn read<T: serde::de::DeserializeOwned>(
    client: &ApiClient,
    kind: &str,
    key: &Key,
) -> Result<Option<T>, ApiError> {
    let group = if kind == "ReplicationController" { "" } else { "apps" };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let path = Collection::new(&resource, Some(segment(key.namespace())?)).object(segment(key.name())?);
    let object = client.get(&path).await?;
    object.map(|object| parse(&object)).transpose()
}

pub(super) async fn siblings(client: &ApiClient, id: &WorkloadKey) -> Result<Option<Siblings>, ApiError> {
    if id.kind.contains('.') {
        // loadline may not read other projects' resources, so their pods stand for what they want.
        let mut siblings = with_pods(client, Controller { id: id.clone(), desired: 0, surges: false }, "").await?;
        siblings.controller.desired = siblings.pods.len().try_into().unwrap_or(u32::MAX);
        return Ok(Some(siblings));
    }
    let Some(object) = read::<Value>(client, &id.kind, &id.key).await? else { return Ok(None) };
    let selector = &object["spec"]["selector"];
    let selector =
        if id.kind == "ReplicationController" { json!({ "matchLabels": selector }) } else { selector.clone() };
    let selector: LabelSelector = parse(&selector.to_string())?;
    let selector = kube::core::Selector::try_from(selector).map_err(|_| ApiError::Unreadable)?.to_string();
    // All four kinds have the fields that are read of a Deployment, or lack them.
    let spec = json!({ "replicas": object["spec"]["replicas"], "strategy": object["spec"]["strategy"] });
    let as_deployment: apps::Deployment = parse(&json!({ "metadata": object["metadata"], "spec": spec }).to_string())?;
    let found = convert::deployment(&as_deployment);
    let controller =
        Controller { id: id.clone(), desired: found.desired, surges: found.surges && id.kind == DEPLOYMENT };
    with_pods(client, controller, &selector).await.map(Some)
}

async fn with_pods(client: &ApiClient, controller: Controller, selector: &str) -> Result<Siblings, ApiError> {
    let id = &controller.id.clone();
    let pods = Collection::of::<core::Pod>(Some(segment(id.key.namespace())?)).fields(UNFINISHED).labels(selector);
    let mut siblings = Siblings { controller, pods: Vec::new(), ready_since: Default::default() };
    for raw in client.list::<core::Pod>(&pods).await? {
        let Some((pod, shape)) = convert::pod(&raw) else { continue };
        if shape.owner.as_ref().is_some_and(|owner| is_of(id, owner)) {
            siblings.ready_since.extend(convert::ready_since(&raw).map(|since| (pod.key.clone(), since)));
            siblings.pods.push(pod);
        }
    }
    Ok(siblings)
}

/// A selector may match the pods of other workloads too.
fn is_of(id: &WorkloadKey, owner: &Owner) -> bool {
    match id.kind.as_str() {
        DEPLOYMENT => {
            owner.kind == "ReplicaSet" && owner.name.rsplit_once('-').is_some_and(|(name, _)| name == id.key.name())
        }
        kind => owner.kind == kind && owner.name == id.key.name(),
    }
}

pub(super) async fn release(
    client: &ApiClient,
    key: &Key,
    uid: &str,
    dry_run: bool,
) -> Result<Option<String>, ApiError> {
    let path = namespaced(Kind::Pod, key)?;
    let Some(pod) = client.get(&path).await? else { return Ok(None) };
    let pod: core::Pod = parse(&pod)?;
    let Some((hash, owner)) = pod.labels().get(keys::TEMPLATE_HASH).zip(convert::owner(&pod.metadata)) else {
        return Ok(convert::released_from(&pod.metadata).is_none().then(|| "no Deployment has it".to_owned()));
    };
    let set = read::<apps::ReplicaSet>(client, "ReplicaSet", &Key::new(key.namespace(), &owner.name)).await?;
    let mut owners = set.iter().flat_map(ResourceExt::owner_references);
    let Some(deployment) =
        owners.find(|parent| parent.kind == DEPLOYMENT && format!("{}-{hash}", parent.name) == owner.name)
    else {
        return Ok(Some("no Deployment has it".to_owned()));
    };
    let services: Vec<core::Service> = client.list(&Collection::of::<core::Service>(Some(key.namespace()))).await?;
    let selects_by_hash = |service: &&core::Service| {
        service.spec.as_ref().and_then(|spec| spec.selector.as_ref()?.get(keys::TEMPLATE_HASH)) == Some(hash)
    };
    if let Some(service) = services.iter().find(selects_by_hash) {
        return Ok(Some(format!("the Service {} selects it by {}", service.name_any(), keys::TEMPLATE_HASH)));
    }
    let owner = json!({ "apiVersion": "apps/v1", "kind": DEPLOYMENT, "name": deployment.name, "uid": deployment.uid });
    let detach = |pod: &Value| {
        if pod["metadata"]["uid"] != uid || pod["metadata"]["labels"][keys::TEMPLATE_HASH].is_null() {
            return Edit::None;
        }
        let owners: Value = other_owners(pod).chain([owner.clone()]).collect();
        let labels = json!({ keys::TEMPLATE_HASH: null, keys::RELEASED: hash });
        Edit::Patch(json!({ "metadata": { "labels": labels, "ownerReferences": owners } }))
    };
    edit::apply(&client.with_dry_run(dry_run), &path, detach).await.map(|()| None)
}

fn other_owners(pod: &Value) -> impl Iterator<Item = Value> {
    items(&pod["metadata"]["ownerReferences"]).iter().filter(|owner| owner["kind"] != DEPLOYMENT).cloned()
}

/// Returns each released pod of a node to its ReplicaSet, which then deletes its surplus pod. The result has the keys
/// and UIDs of the pods whose ReplicaSet is gone, which must be evicted.
pub(super) async fn restore(client: &ApiClient, node: &str) -> Result<Vec<(Key, String)>, ApiError> {
    let on_node = format!("spec.nodeName={}", segment(node)?);
    let released = Collection::of::<core::Pod>(None).fields(&on_node).labels(keys::RELEASED);
    let pods: Vec<core::Pod> = client.list(&released).await?;
    let mut orphans = Vec::new();
    for pod in pods.iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()) {
        let Some((set, hash)) = convert::released_from(&pod.metadata) else { continue };
        let key = convert::key(&pod.metadata);
        let in_namespace = |name: &str| Key::new(key.namespace(), name);
        let found = read::<apps::ReplicaSet>(client, "ReplicaSet", &in_namespace(&set)).await?;
        if found.as_ref().is_none_or(|set| convert::replica_set(set).desired == 0) {
            // A rollout has replaced the ReplicaSet, so returning the pod would delete it. It keeps serving until
            // another pod is ready.
            let name = set.rsplit_once('-').map_or("", |(name, _)| name);
            let rest = siblings(client, &WorkloadKey { kind: DEPLOYMENT.to_owned(), key: in_namespace(name) }).await?;
            if rest.is_some_and(|rest| {
                rest.controller.desired > 0
                    && !rest.pods.iter().any(|pod| pod.ready && !pod.is_terminating_or_released())
            }) {
                continue;
            }
        }
        if found.is_none() {
            orphans.push((key, pod.uid().unwrap_or_default()));
            continue;
        }
        let reattach = |pod: &Value| {
            let (labels, owners) = (json!({ keys::TEMPLATE_HASH: hash, keys::RELEASED: null }), other_owners(pod));
            Edit::Patch(json!({ "metadata": { "labels": labels, "ownerReferences": owners.collect::<Value>() } }))
        };
        edit::apply(client, &namespaced(Kind::Pod, &key)?, reattach).await?;
    }
    Ok(orphans)
}

//! Where each kind is served, and how one object of it becomes an observation.

use std::sync::Arc;

use k8s_openapi::{
    api::{apps::v1 as apps, batch::v1 as batch, core::v1 as core, policy::v1 as policy, storage::v1 as storage},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::core::ApiResource;
use loadline_types::{Key, Kind, Object, Observation, Policy, Pool, printable, tenant::PodIdentity};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use crate::{
    client::{ApiError, Collection, ObjectPath, cut, parse, segment},
    convert, crd,
    devices::DeviceKind,
};

pub(super) const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
/// Each bad field costs another pass over the object.
const MAX_BAD_FIELDS: usize = 16;

fn api_resource(kind: Kind) -> ApiResource {
    match kind {
        Kind::Pod => ApiResource::erase::<core::Pod>(&()),
        Kind::DaemonSet => ApiResource::erase::<apps::DaemonSet>(&()),
        Kind::ReplicaSet => ApiResource::erase::<apps::ReplicaSet>(&()),
        Kind::ReplicationController => ApiResource::erase::<core::ReplicationController>(&()),
        Kind::StatefulSet => ApiResource::erase::<apps::StatefulSet>(&()),
        Kind::Job => ApiResource::erase::<batch::Job>(&()),
        Kind::Deployment => ApiResource::erase::<apps::Deployment>(&()),
        Kind::DisruptionBudget => ApiResource::erase::<policy::PodDisruptionBudget>(&()),
        Kind::Claim => ApiResource::erase::<core::PersistentVolumeClaim>(&()),
        Kind::Volume => ApiResource::erase::<core::PersistentVolume>(&()),
        Kind::StorageClass => ApiResource::erase::<storage::StorageClass>(&()),
        Kind::Namespace => ApiResource::erase::<core::Namespace>(&()),
        Kind::Pool => ApiResource::erase::<crd::CapacityPool>(&()),
        Kind::Catalog => ApiResource::erase::<crd::SizeCatalog>(&()),
        Kind::Tenant => ApiResource::erase::<crd::Tenant>(&()),
        Kind::Node => ApiResource::erase::<core::Node>(&()),
        Kind::NodeDrivers => ApiResource::erase::<storage::CSINode>(&()),
    }
}

/// What one watch is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WatchedKind {
    Journalled(Kind),
    Device(DeviceKind),
}

impl WatchedKind {
    /// These kinds, and those that tell the devices of any pods or nodes among them.
    pub(super) fn for_kinds(kinds: &[Kind]) -> Vec<Self> {
        let devices: &[DeviceKind] = match () {
            () if kinds.contains(&Kind::Pod) => &DeviceKind::ALL,
            () if kinds.contains(&Kind::Node) => &DeviceKind::OF_NODES,
            () => &[],
        };
        kinds.iter().copied().map(Self::Journalled).chain(devices.iter().copied().map(Self::Device)).collect()
    }

    pub(super) fn collection(self) -> Collection {
        match self {
            Self::Journalled(kind) => collection(kind),
            Self::Device(kind) => Collection::new(&kind.api_resource(), None),
        }
    }

    pub(super) fn resource(self) -> String {
        match self {
            Self::Journalled(kind) => resource(kind),
            Self::Device(kind) => kind.api_resource().plural,
        }
    }
}

/// As RBAC rules and kubectl name it.
pub(super) fn resource(kind: Kind) -> String {
    api_resource(kind).plural
}

/// The objects that loadline watches: all of them, except finished pods.
pub(super) fn collection(kind: Kind) -> Collection {
    let all = Collection::new(&api_resource(kind), None);
    if kind == Kind::Pod { all.fields(UNFINISHED) } else { all }
}

pub(super) fn named(kind: Kind, name: &str) -> Result<ObjectPath, ApiError> {
    Ok(collection(kind).object(segment(name)?))
}

pub(super) fn namespaced(kind: Kind, key: &Key) -> Result<ObjectPath, ApiError> {
    Ok(Collection::new(&api_resource(kind), Some(segment(key.namespace())?)).object(segment(key.name())?))
}

pub(super) fn is_missing_crd(kind: Kind, fault: &ApiError) -> bool {
    matches!(kind, Kind::Pool | Kind::Catalog | Kind::Tenant) && fault.code() == Some(404)
}

/// Why a kind cannot be read, and what to do about it.
pub(super) fn error_message(kind: WatchedKind, fault: &ApiError) -> String {
    let resource = kind.resource();
    match fault.code() {
        _ if matches!(kind, WatchedKind::Journalled(kind) if is_missing_crd(kind, fault)) => {
            format!("the cluster has no CRD for {resource}; install it with `loadline crds | kubectl apply -f -`")
        }
        Some(401) => format!("cannot read {resource}: the API server does not accept these credentials"),
        Some(403) => format!("RBAC forbids reading {resource}; grant list and watch in a ClusterRole ({fault})"),
        _ => format!("cannot read {resource}: {fault}"),
    }
}

/// `None` for an object that cannot be read at all. One that can be read in part is used with caution: such a pod keeps
/// its node and gets no new one, and such a pool neither scales up nor down.
pub(super) fn observation(kind: Kind, name: &str, object: &str) -> Option<Observation> {
    fn seen<T: DeserializeOwned, M>(
        object: &str,
        convert: fn(&T) -> M,
        wrap: impl Fn(M) -> Object,
    ) -> Option<(Observation, Option<String>)> {
        decode(object).map(|(raw, bad_field)| (Observation::Seen(wrap(convert(&raw))), bad_field))
    }
    let read = match kind {
        Kind::Pod => decode(object).map(|(raw, bad_field)| match convert::pod(&raw) {
            Some((pod, shape)) => (Observation::Pod(pod.into(), shape.into()), bad_field),
            None => (Observation::Gone(kind, name.to_owned()), None),
        }),
        Kind::DaemonSet => seen(object, convert::daemon_set, |set| Object::DaemonSet(set.into())),
        Kind::ReplicaSet => seen(object, convert::replica_set, Object::Workload),
        Kind::ReplicationController => seen(object, convert::replication_controller, Object::Workload),
        Kind::StatefulSet => seen(object, convert::stateful_set, Object::Workload),
        Kind::Job => seen(object, convert::job, Object::Workload),
        Kind::Deployment => seen(object, convert::deployment, Object::Deployment),
        Kind::DisruptionBudget => seen(object, convert::disruption_budget, Object::DisruptionBudget),
        Kind::Claim => seen(object, convert::claim, Object::Claim),
        Kind::Volume => seen(object, convert::volume, Object::Volume),
        Kind::StorageClass => seen(object, convert::storage_class, Object::StorageClass),
        Kind::Namespace => seen(object, convert::namespace, Object::Namespace),
        Kind::Pool => seen(object, convert::pool, |pool| Object::Pool(pool.into())),
        Kind::Catalog => seen(object, convert::catalog, Object::Catalog),
        Kind::Tenant => seen(object, convert::tenant, |tenant| Object::Tenant(tenant.into())),
        Kind::Node => seen(object, convert::node, |node| Object::Node(node.into())),
        Kind::NodeDrivers => seen(object, convert::node_drivers, Object::NodeDrivers),
    };
    let Some((mut observation, bad_field)) = read else {
        tracing::warn!(resource = resource(kind), name, "an object cannot be read; what was known of it stands");
        return None;
    };
    if let Some(field) = bad_field {
        tracing::warn!(resource = resource(kind), name, field, "a field cannot be read, and is left out");
        invalidate(&mut observation, format!("{field} cannot be read"));
    }
    Some(observation)
}

/// Like [`observation`], but with an `identity` a pod is trusted to name its own tenant.
pub(super) fn observation_with_tenant(
    identity: Option<&PodIdentity>,
    kind: Kind,
    name: &str,
    object: &str,
) -> Option<Observation> {
    #[derive(Deserialize)]
    struct Any {
        metadata: ObjectMeta,
    }
    let mut observation = observation(kind, name, object)?;
    if let (Some(keys), Observation::Pod(pod, shape)) = (identity, &mut observation) {
        Arc::make_mut(shape).tenant =
            parse::<Any>(object).ok().and_then(|any| convert::claimed_tenant(&any.metadata, keys));
        Arc::make_mut(pod).shape = shape.id();
    }
    Some(observation)
}

fn invalidate(observation: &mut Observation, why: String) {
    match observation {
        Observation::Pod(pod, shape) => {
            Arc::make_mut(shape).unsupported = Some(why);
            Arc::make_mut(pod).shape = shape.id();
        }
        Observation::Seen(Object::Pool(pool)) => {
            let Pool { invalid, scale_up, scale_down, .. } = Arc::make_mut(pool);
            (*invalid, scale_up.enabled, scale_down.policy) = (Some(why), false, Policy::Never);
        }
        Observation::Seen(Object::Tenant(tenant)) => convert::invalidate_tenant(Arc::make_mut(tenant), why),
        Observation::Seen(Object::Catalog(catalog)) => (catalog.invalid, catalog.sizes) = (Some(why), Vec::new()),
        _ => {}
    }
}

/// Leaves out the fields that do not decode, and names the first. serde's messages quote values, so none is kept.
fn decode<T: DeserializeOwned>(object: &str) -> Option<(T, Option<String>)> {
    if let Ok(whole) = serde_json::from_str(object) {
        return Some((whole, None));
    }
    let mut value: Value = serde_json::from_str(object).ok()?;
    let mut first = None;
    for _ in 0..=MAX_BAD_FIELDS {
        match serde_path_to_error::deserialize(&value) {
            Ok(rest) => return Some((rest, first)),
            Err(error) => {
                first.get_or_insert_with(|| printable(cut(&error.path().to_string(), 200)));
                remove(&mut value, error.path())?;
            }
        }
    }
    None
}

fn remove(value: &mut Value, path: &Path) -> Option<Value> {
    let mut steps = path.iter();
    let last = steps.next_back()?;
    let parent = steps.try_fold(value, |value, step| match step {
        Segment::Seq { index } => value.get_mut(index),
        Segment::Map { key } => value.get_mut(key),
        _ => None,
    })?;
    match (parent, last) {
        (Value::Array(items), Segment::Seq { index }) if *index < items.len() => Some(items.remove(*index)),
        (Value::Object(fields), Segment::Map { key }) => fields.remove(key),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_with_an_unreadable_field_stays_on_its_node_and_is_not_quoted() {
        let container = json!({ "name": "c", "env": "hunter2", "resources": { "requests": { "cpu": "2" } } });
        let raw = json!({ "metadata": { "name": "p" }, "spec": { "nodeName": "n", "containers": [container] } });
        let Some(Observation::Pod(pod, shape)) = observation(Kind::Pod, "default/p", &raw.to_string()) else {
            panic!("the pod was dropped");
        };
        assert_eq!((pod.node(), pod.shape, shape.requests.get("cpu")), (Some("n"), shape.id(), 2_000));
        assert_eq!(shape.unsupported.as_deref(), Some("spec.containers[0].env cannot be read"));
    }

    #[test]
    fn a_pool_with_an_unreadable_field_is_invalid_rather_than_defaulted() {
        let raw = json!({ "metadata": { "name": "p" }, "spec": { "maxNodes": "few", "adopt": ["old"] } });
        let Some(Observation::Seen(Object::Pool(pool))) = observation(Kind::Pool, "p", &raw.to_string()) else {
            panic!("the pool was dropped");
        };
        assert_eq!(pool.invalid.as_deref(), Some("spec.maxNodes cannot be read"));
        assert_eq!((pool.scale_up.enabled, pool.adopt.len()), (false, 1));
    }

    #[test]
    fn custom_resources_have_the_plurals_that_rbac_grants() {
        assert_eq!(
            [Kind::Pool, Kind::Catalog, Kind::Tenant].map(resource),
            ["capacitypools", "sizecatalogs", "tenants"]
        );
    }

    #[test]
    fn what_is_no_object_gives_no_observation() {
        assert_eq!(observation(Kind::Node, "n", "7"), None);
    }
}

//! Converts Kubernetes objects to loadline's types. It never fails, and copies nothing that could hold a secret.

pub mod autoscalers;
mod bounds;
mod credits;
mod fields;
mod headroom;
mod node;
mod pod;
mod pool;
mod protection;
mod requests;
mod storage;
mod tenant;
mod terms;
#[cfg(test)]
mod tests;
mod workload;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use loadline_types::{Key, Timestamp};

pub use node::{namespace, node, node_drivers};
pub use pod::{JOB_INDEX, POD_INDEX, POD_NAME, deletion_cost, owner, pod, ready_since, released_from};
pub use pool::{catalog, pool};
pub use storage::{claim, storage_class, volume};
pub use tenant::claimed_tenant;
pub use tenant::{invalidate_tenant, tenant};
pub use terms::selector;
pub use workload::{
    daemon_set, deployment, disruption_budget, job, replica_set, replication_controller, stateful_set, workload,
};

pub fn name(meta: &ObjectMeta) -> &str {
    meta.name.as_deref().unwrap_or_default()
}

pub fn namespace_of(meta: &ObjectMeta) -> &str {
    filled(&meta.namespace).unwrap_or("default")
}

pub fn key(meta: &ObjectMeta) -> Key {
    Key::new(namespace_of(meta), name(meta))
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Kubernetes makes no difference between an empty string and an absent one.
pub fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

pub fn list<T>(items: &Option<Vec<T>>) -> &[T] {
    items.as_deref().unwrap_or_default()
}

fn instant(time: &Option<Time>) -> Option<Timestamp> {
    time.as_ref().map(|time| time.0.into())
}

fn count(number: i32) -> u32 {
    number.try_into().unwrap_or(0)
}

/// The field manager that last wrote anything but the status.
fn manager(meta: &ObjectMeta) -> Option<String> {
    let writers = list(&meta.managed_fields).iter().filter(|entry| filled(&entry.subresource).is_none());
    writers.max_by_key(|entry| instant(&entry.time))?.manager.as_deref().map(bounds::clipped)
}

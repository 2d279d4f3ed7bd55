//! The pools' `headroom`: planned as pods of the lowest priority, and reported apart from the real ones.

use std::collections::BTreeMap;

use loadline_planner::Plan;
use loadline_types::{
    CloudInventory, Cluster, KeepCause, KeepReason, Key, PodShape, Timestamp, WaitReason,
    demand::{CapacityRequest, HeadroomEntry},
};
use serde::Serialize;

/// The lowest priority at which a pod still triggers a scale-up.
const PRIORITY: i32 = -10;

/// One headroom entry whose time window is open.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) pool: String,
    pub(super) index: usize,
    /// Its `count`, less the pods that use it up.
    pub(super) count: u32,
    pub(super) on_existing_nodes: u32,
    pub(super) on_added_nodes: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<WaitReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) detail: Option<String>,
}

pub(super) fn add_placeholder_pods(cluster: &mut Cluster, inventory: &CloudInventory, now: Timestamp) -> Vec<Entry> {
    let requests: Vec<CapacityRequest<'_>> =
        CapacityRequest::headroom(cluster, now).filter(|request| request.from <= now).collect();
    let entry = |(request, count): (&CapacityRequest<'_>, u32)| {
        let pool = request.pool?;
        let index = (0..pool.headroom.len()).find(|index| HeadroomEntry::key(&pool.name, *index) == request.key)?;
        let pool = pool.name.clone();
        let entry = Entry { pool, index, count, on_existing_nodes: 0, on_added_nodes: 0, reason: None, detail: None };
        Some((entry, PodShape { priority: PRIORITY, ..request.shape(inventory) }))
    };
    let entries: Vec<_> = requests.iter().zip(CapacityRequest::missing(&requests, cluster)).filter_map(entry).collect();
    let add = |(index, (entry, shape)): (usize, (Entry, PodShape))| {
        cluster.add_placeholder_pods(index, shape, entry.count);
        entry
    };
    entries.into_iter().enumerate().map(add).collect()
}

/// Removes the placeholder pods from the plan, and counts them in their entries.
pub(super) fn extract_placeholders(plan: &mut Plan, entries: &mut [Entry]) {
    let is_real = |pod: &Key| pod.placeholder_for().is_none();
    for node in &mut plan.add {
        node.pods.iter().filter_map(Key::placeholder_for).for_each(|entry| entries[entry].on_added_nodes += 1);
        node.pods.retain(is_real);
    }
    let mut holders = BTreeMap::new();
    for (entry, host) in plan.on_existing_nodes.iter().filter_map(|(pod, host)| Some((pod.placeholder_for()?, *host))) {
        entries[entry].on_existing_nodes += 1;
        holders.insert(host, entry);
    }
    plan.on_existing_nodes.retain(|(pod, _)| is_real(pod));
    for (host, keep) in plan.kept.iter_mut().filter(|(_, keep)| keep.reason == KeepReason::Needed) {
        if let Some(Entry { pool, index, .. }) = holders.get(host).map(|entry| &entries[*entry]) {
            *keep =
                KeepCause::new(KeepReason::Reserved, format!("it reserves room for headroom[{index}] of pool {pool}"));
        }
    }
    for (entry, wait) in plan.unplaceable.iter().filter_map(|(pod, wait)| Some((pod.placeholder_for()?, wait))) {
        (entries[entry].reason, entries[entry].detail) = (Some(wait.reason), Some(wait.detail.clone()));
    }
    plan.unplaceable.retain(|(pod, _)| is_real(pod));
}

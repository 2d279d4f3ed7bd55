//! The pools' `headroom`: planned as pods of the lowest priority, and reported apart from the real ones.

use std::collections::BTreeMap;

use loadline_planner::Plan;
use loadline_types::{
    CloudInventory, Cluster, Keep, KeepReason, Key, Shape, Timestamp, WaitReason,
    demand::{CapacityRequest, HeadroomEntry},
};
use serde::Serialize;

/// The lowest at which a pod is still worth a node.
const PRIORITY: i32 = -10;

/// One entry whose window is open.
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
    let wants: Vec<CapacityRequest<'_>> =
        CapacityRequest::headroom(cluster, now).filter(|want| want.from <= now).collect();
    let entry = |(want, count): (&CapacityRequest<'_>, u32)| {
        let pool = want.pool?;
        let index = (0..pool.headroom.len()).find(|index| HeadroomEntry::key(&pool.name, *index) == want.key)?;
        let pool = pool.name.clone();
        let entry = Entry { pool, index, count, on_existing_nodes: 0, on_added_nodes: 0, reason: None, detail: None };
        Some((entry, Shape { priority: PRIORITY, ..want.shape(inventory) }))
    };
    let entries: Vec<_> = wants.iter().zip(CapacityRequest::missing(&wants, cluster)).filter_map(entry).collect();
    let add = |(index, (entry, shape)): (usize, (Entry, Shape))| {
        cluster.add_placeholder_pods(index, shape, entry.count);
        entry
    };
    entries.into_iter().enumerate().map(add).collect()
}

/// Moves the imagined pods out of the plan, and into the entries.
pub(super) fn take_out(plan: &mut Plan, entries: &mut [Entry]) {
    let is_real = |pod: &Key| pod.placeholder_for().is_none();
    for node in &mut plan.add {
        node.pods.iter().filter_map(Key::placeholder_for).for_each(|want| entries[want].on_added_nodes += 1);
        node.pods.retain(is_real);
    }
    let mut holders = BTreeMap::new();
    for (want, host) in plan.place.iter().filter_map(|(pod, host)| Some((pod.placeholder_for()?, *host))) {
        entries[want].on_existing_nodes += 1;
        holders.insert(host, want);
    }
    plan.place.retain(|(pod, _)| is_real(pod));
    for (host, keep) in plan.kept.iter_mut().filter(|(_, keep)| keep.reason == KeepReason::Needed) {
        if let Some(Entry { pool, index, .. }) = holders.get(host).map(|want| &entries[*want]) {
            *keep = Keep::new(KeepReason::Reserved, format!("it holds room for headroom[{index}] of pool {pool}"));
        }
    }
    for (want, wait) in plan.unplaceable.iter().filter_map(|(pod, wait)| Some((pod.placeholder_for()?, wait))) {
        (entries[want].reason, entries[want].detail) = (Some(wait.reason), Some(wait.detail.clone()));
    }
    plan.unplaceable.retain(|(pod, _)| is_real(pod));
}

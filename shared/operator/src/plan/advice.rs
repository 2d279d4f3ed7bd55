//! Warns of gaps in the input that make a plan less accurate.

use std::collections::BTreeSet;

use loadline_types::{CloudInventory, PodRole, Resources, Snapshot, counted, keys};

use super::text::some_of;

pub(super) fn warnings(snapshot: &Snapshot<'_>, inventory: &CloudInventory, all_nodes: bool) -> Vec<String> {
    let mut warnings: Vec<String> = without_requests(snapshot).into_iter().collect();
    let cluster = snapshot.cluster;
    for catalog in cluster.catalogs.values() {
        warnings.extend(catalog.invalid.iter().map(|why| format!("SizeCatalog {} is left out: {why}", catalog.name)));
    }
    for pool in cluster.pools.values() {
        let name = &pool.name;
        let unknown: Vec<_> =
            pool.adopt.iter().filter(|node_pool| !inventory.node_pools.contains_key(*node_pool)).collect();
        if let Some(why) = &pool.invalid {
            warnings.push(format!("CapacityPool {name} scales neither up nor down: {why}"));
        } else if !unknown.is_empty() {
            warnings.push(format!("CapacityPool {name} adopts {}, of which no node is known", some_of(unknown)));
        } else if snapshot.offers.iter().all(|offer| offer.pool != *name) {
            warnings.push(format!("CapacityPool {name} cannot scale up: it matches no known size"));
        }
    }

    let lacks = |resource: &str, of: &Resources| of.get(resource) == 0;
    let no_allocatable = (snapshot.offers.iter())
        .filter(|offer| lacks(Resources::CPU, &offer.allocatable) || lacks(Resources::MEMORY, &offer.allocatable));
    let no_allocatable: BTreeSet<_> = no_allocatable.map(|offer| &offer.size).collect();
    if !no_allocatable.is_empty() {
        let remedy = "to start from a provider's sizes, give --provider";
        warnings.push(format!("no allocatable CPU or memory is given for {}; {remedy}", some_of(no_allocatable)));
    }
    let unpriced =
        snapshot.hosts.iter().filter(|host| host.member.as_ref().is_some_and(|member| member.price.is_none()));
    let unpriced: Vec<_> = unpriced.map(|host| &host.node.name).collect();
    if !unpriced.is_empty() {
        warnings.push(format!("the costs leave out {}, whose size has no known price", some_of(unpriced)));
    }

    let outside = || snapshot.hosts.iter().filter(|host| host.member.is_none()).map(|host| &host.node);
    let lost: BTreeSet<_> = outside().filter_map(|node| node.label(keys::POOL)).collect();
    if !lost.is_empty() {
        warnings
            .push(format!("nodes name a CapacityPool that is not there, so they stay as they are: {}", some_of(lost)));
    }
    if all_nodes && outside().next().is_some() {
        let (count, names) = (counted(outside().count(), "node"), some_of(outside().map(|node| &node.name)));
        warnings.push(format!("--all-nodes leaves out {count} with no node pool's label: {names}"));
    }
    warnings
}

fn without_requests(snapshot: &Snapshot<'_>) -> Option<String> {
    let cluster = snapshot.cluster;
    let idle = cluster.pods().filter(|pod| {
        cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload && shape.requests.is_empty())
    });
    let idle: Vec<_> = idle.map(|pod| &pod.key).collect();
    let verb = if idle.len() == 1 { "requests" } else { "request" };
    (!idle.is_empty()).then(|| {
        let count = counted(idle.len(), "pod");
        format!("{count} {verb} nothing, so more room may be needed than the plan shows: {}", some_of(idle))
    })
}

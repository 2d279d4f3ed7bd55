//! Remembers how placeholder pods were packed. Filling the same nodes afresh would not find a tight packing of unlike
//! pods again, and would scale up for what was left over.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{NewNode, Request, ScaleUpPlan};
use loadline_state::{
    Event, State,
    demand::{DemandEvent, Filling},
};
use loadline_types::{Key, Money, Phase, Snapshot, demand::CapacityRequest, encoded_len};

use crate::sizing;

/// Keeps the recorded packing well within one journal message. The nodes beyond it are filled afresh.
const MOST_BYTES: usize = 100_000;

/// Fills the fullest nodes first, which lets others go. Only if that leaves pods over does it try the last packing.
pub(super) fn plan(
    state: &State,
    snapshot: &Snapshot<'_>,
    request: &Request,
    capacity_requests: &[CapacityRequest<'_>],
    used: &BTreeSet<&str>,
) -> ScaleUpPlan {
    let afresh = sizing::plan(state, snapshot, request).plan;
    if afresh.on_existing_nodes.len() == request.pods.len() || state.demands().packing().is_empty() {
        return afresh;
    }
    let mut pods: BTreeMap<&Key, Vec<&Key>> = BTreeMap::new();
    for (index, pod) in request.pods.iter().filter_map(|pod| Some((pod.placeholder_for()?, pod))) {
        pods.entry(&capacity_requests[index].key).or_default().push(pod);
    }
    // The last of each list is taken first.
    let mut hosts: BTreeMap<(&str, &str), Vec<usize>> = BTreeMap::new();
    for is_used in [true, false] {
        let open =
            snapshot.hosts.iter().enumerate().filter(|(_, host)| !matches!(host.phase, Phase::Down | Phase::Leaving));
        for (index, host) in open.filter(|(_, host)| used.contains(host.node.name.as_str()) == is_used) {
            host.member.iter().for_each(|member| hosts.entry((&member.pool, &member.size)).or_default().push(index));
        }
    }
    let mut as_before = snapshot.clone();
    for filling in
        state.demands().packing().iter().flat_map(|filling| std::iter::repeat_n(filling, filling.nodes as usize))
    {
        let Some(host) = hosts.get_mut(&(filling.pool.as_str(), filling.size.as_str())).and_then(Vec::pop) else {
            continue;
        };
        for (demand, count) in &filling.pods {
            let Some(left) = pods.get_mut(demand) else { continue };
            as_before.hosts[host].reserved.extend(left.drain(left.len().saturating_sub(*count as usize)..).cloned());
        }
    }
    let again = sizing::plan(state, &as_before, request).plan;
    let merit = |plan: &ScaleUpPlan| {
        (plan.unplaceable.len(), plan.add.iter().filter_map(|node| snapshot.offers[node.offer].price).sum::<Money>())
    };
    if merit(&again) < merit(&afresh) { again } else { afresh }
}

/// Records the packing of the nodes that are proposed now, and of those that have only placeholder pods.
pub(super) fn record(
    snapshot: &Snapshot<'_>,
    capacity_requests: &[CapacityRequest<'_>],
    used: &BTreeSet<&str>,
    assignments: &[(Key, usize)],
    bought: &[&NewNode],
) -> Event {
    let mut by_host: BTreeMap<usize, Vec<Key>> = BTreeMap::new();
    for (pod, host) in assignments.iter().filter(|(_, host)| !used.contains(snapshot.hosts[*host].node.name.as_str())) {
        by_host.entry(*host).or_default().push(pod.clone());
    }
    let old = by_host.iter().filter_map(|(host, pods)| {
        snapshot.hosts[*host].member.as_ref().map(|member| (&member.pool, &member.size, pods))
    });
    let new =
        bought.iter().map(|node| (&snapshot.offers[node.offer].pool, &snapshot.offers[node.offer].size, &node.pods));
    let mut alike = BTreeMap::new();
    for (pool, size, pods) in old.chain(new) {
        let mut counts: BTreeMap<Key, u32> = BTreeMap::new();
        pods.iter()
            .filter_map(Key::placeholder_for)
            .for_each(|index| *counts.entry(capacity_requests[index].key.clone()).or_default() += 1);
        *alike.entry((pool.clone(), size.clone(), counts)).or_default() += 1;
    }
    let fillings = alike.into_iter().map(|((pool, size, pods), nodes)| Filling { pool, size, pods, nodes });
    let mut bytes = 0;
    let fits = |filling: &Filling| {
        bytes += encoded_len(filling);
        bytes <= MOST_BYTES
    };
    Event::Demand(DemandEvent::Packed(fillings.take_while(fits).collect()))
}

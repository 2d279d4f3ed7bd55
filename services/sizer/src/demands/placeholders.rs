//! Keeps consolidation from removing the capacity that is reserved for demands and headroom.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{Consolidation, PlannedDisruption, Request, Scope, consolidate, provision};
use loadline_state::State;
use loadline_types::{Host, KeepCause, KeepReason, Key, Phase, RemoveReason, Snapshot, demand::CapacityRequest};

use super::placement::set_placement;

/// How many disruptions are tried one by one, once they have failed together.
const TRIES: usize = 8;

/// Placeholder pods, bound to nodes like real ones, so that reserved capacity is consolidated too.
#[derive(Default)]
pub(crate) struct Placeholders {
    with_placeholders: Option<State>,
    pods: Vec<Key>,
    /// By node: one of the demands or headroom entries that it has placeholders for.
    demand_by_node: BTreeMap<String, Key>,
}

impl Placeholders {
    pub(super) fn new(
        mut with_placeholders: State,
        assignments: BTreeMap<Key, String>,
        capacity_requests: &[CapacityRequest<'_>],
    ) -> Self {
        let mut placeholders = Self::default();
        for (pod, node) in assignments {
            set_placement(&mut with_placeholders.cluster, &pod, Some(&node));
            if let Some(index) = pod.placeholder_for() {
                placeholders.demand_by_node.entry(node).or_insert_with(|| capacity_requests[index].key.clone());
            }
            placeholders.pods.push(pod);
        }
        placeholders.with_placeholders = (!placeholders.pods.is_empty()).then_some(with_placeholders);
        placeholders
    }

    /// The state to plan removals on.
    pub(crate) fn state<'a>(&'a self, real: &'a State) -> &'a State {
        self.with_placeholders.as_ref().unwrap_or(real)
    }

    /// `snapshot` is of [`Self::state`].
    pub(crate) fn consolidate(&self, real: &State, snapshot: &Snapshot<'_>, scope: &Scope) -> Consolidation {
        let mut found = consolidate(snapshot, scope);
        if self.with_placeholders.is_none() {
            return found;
        }
        for (host, keep) in &mut found.kept {
            let demand = self.demand_by_node.get(&snapshot.hosts[*host].node.name);
            let for_placeholder = keep.detail.split(' ').any(|word| Key::from(word).placeholder_for().is_some());
            if let Some(demand) = demand.filter(|_| keep.reason == KeepReason::Needed || for_placeholder) {
                *keep = KeepCause::new(KeepReason::Reserved, format!("it holds room for {demand}"));
            }
        }
        // A drifted node is replaced only once, so that cannot become a loop of buying and removing, and needs no check.
        let is_plain =
            |disruption: &PlannedDisruption| matches!(disruption.reason, RemoveReason::Empty | RemoveReason::Drifted);
        let (mut accepted, unchecked): (Vec<usize>, Vec<usize>) =
            (0..found.disruptions.len()).partition(|index| is_plain(&found.disruptions[*index]));
        let leaves_room =
            |chosen: &[usize]| self.leaves_room(real, snapshot, chosen.iter().map(|index| &found.disruptions[*index]));
        if unchecked.is_empty() || leaves_room(&[accepted.clone(), unchecked.clone()].concat()) {
            return found;
        }
        for index in unchecked.iter().take(TRIES).filter(|_| unchecked.len() > 1) {
            accepted.push(*index);
            if !leaves_room(&accepted) {
                accepted.pop();
            }
        }
        let keep = KeepCause::new(KeepReason::Reserved, "without it, room that is held for demands would be broken up");
        for (index, disruption) in std::mem::take(&mut found.disruptions).into_iter().enumerate() {
            if accepted.contains(&index) {
                found.disruptions.push(disruption);
            } else {
                found.kept.extend(disruption.remove.into_iter().map(|host| (host, keep.clone())));
            }
        }
        found
    }

    /// kube-scheduler does not see placeholder pods, and sends evicted pods to the emptiest node, which is the very one
    /// with the reserved capacity. That capacity would be provisioned again, and the same disruption repeated, without
    /// end.
    fn leaves_room<'a>(
        &self,
        real: &State,
        snapshot: &Snapshot<'_>,
        disruptions: impl Iterator<Item = &'a PlannedDisruption>,
    ) -> bool {
        let (mut hosts, mut removed) = (snapshot.hosts.clone(), BTreeSet::new());
        for disruption in disruptions {
            removed.extend(disruption.remove.iter().map(|host| hosts[*host].node.name.clone()));
            for node in &disruption.add {
                let name = format!("replacement-{}", hosts.len());
                hosts.push(Host { phase: Phase::Running, ..Host::coming(&name, &snapshot.offers[node.offer]) });
            }
        }
        // Whether a node may go is settled. This asks only where its pods would land.
        hosts.iter_mut().filter_map(|host| host.member.as_mut()).for_each(|member| member.drift = None);
        let without_placeholders = snapshot.with(&real.cluster, hosts);
        let drained =
            consolidate(&without_placeholders, &Scope { only: Some(removed.clone()), ..Scope::default() }).disruptions;
        if drained.iter().map(|disruption| disruption.remove.len()).sum::<usize>() < removed.len() {
            return false;
        }
        let (mut hosts, mut cluster) = (without_placeholders.hosts, snapshot.cluster.clone());
        for (pod, host) in drained.iter().flat_map(|disruption| &disruption.place) {
            set_placement(&mut cluster, pod, Some(&hosts[*host].node.name));
        }
        self.pods.iter().for_each(|pod| set_placement(&mut cluster, pod, None));
        hosts.iter_mut().filter(|host| removed.contains(&host.node.name)).for_each(|host| host.phase = Phase::Leaving);
        let afterwards = snapshot.with(&cluster, hosts);
        provision(&afterwards, &Request { pods: self.pods.clone(), ..Request::default() }).unplaceable.is_empty()
    }
}

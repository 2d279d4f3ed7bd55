//! Keeps consolidation from removing the capacity that is reserved for demands, headroom and forecasts.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{Consolidation, PlannedDisruption, Request, Scope, consolidate, plan_scale_up};
use loadline_state::State;
use loadline_types::{Host, KeepCause, KeepReason, Key, Kind, Phase, RemoveReason, Snapshot, demand::CapacityRequest};

use super::placement::set_placement;

/// How many disruptions are tried one by one, once they have failed together.
const TRIES: usize = 8;

/// Placeholder pods, bound to nodes like real ones, so that reserved capacity is consolidated too.
#[derive(Default)]
pub(crate) struct Placeholders {
    with_placeholders: Option<State>,
    pods: Vec<Key>,
    /// Those of the pods that only a forecast asks for.
    forecast: BTreeSet<Key>,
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
            match pod.placeholder_for().map(|index| &capacity_requests[index]) {
                Some(request) if request.is_forecast => drop(placeholders.forecast.insert(pod.clone())),
                Some(request) => drop(placeholders.demand_by_node.entry(node).or_insert_with(|| request.key.clone())),
                None => {}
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
        if self.forecast.is_empty() {
            return Self::consolidate_around(&self.pods, &self.demand_by_node, real, snapshot, scope);
        }
        // What could go but for the forecast is what the forecast costs, which its share is checked against.
        let asked: Vec<Key> = self.pods.iter().filter(|pod| !self.forecast.contains(pod)).cloned().collect();
        let with_asked = (!asked.is_empty()).then(|| {
            let mut cluster = snapshot.cluster.clone();
            self.forecast.iter().for_each(|pod| cluster.remove(Kind::Pod, pod.as_str()));
            cluster
        });
        let unforeseen = Snapshot { cluster: with_asked.as_ref().unwrap_or(&real.cluster), ..snapshot.clone() };
        let regardless = Self::consolidate_around(&asked, &self.demand_by_node, real, &unforeseen, scope);
        if regardless.disruptions.is_empty() {
            return regardless;
        }
        let mut found = Self::consolidate_around(&self.pods, &self.demand_by_node, real, snapshot, scope);
        let removals = |all: &Consolidation| -> Vec<usize> {
            all.disruptions.iter().filter(|it| it.add.is_empty()).flat_map(|it| it.remove.iter().copied()).collect()
        };
        let (could_go, will_go) = (removals(&regardless), removals(&found));
        // No node is replaced just to make the forecast's room a little cheaper.
        let is_for_forecast = |it: &mut PlannedDisruption| {
            it.reason == RemoveReason::Replaced && it.remove.iter().all(|host| could_go.contains(host))
        };
        let keep = KeepCause::new(KeepReason::Forecast, "its room is for the pods that usually come at this time");
        let replaced = found.disruptions.extract_if(.., is_for_forecast).flat_map(|disruption| disruption.remove);
        found.kept.extend(replaced.map(|host| (host, keep.clone())));
        let kept = found.kept.iter_mut().filter(|(host, _)| could_go.contains(host));
        kept.take(could_go.len().saturating_sub(will_go.len())).for_each(|(_, cause)| cause.clone_from(&keep));
        found
    }

    /// `pods` are the placeholders in the snapshot.
    fn consolidate_around(
        pods: &[Key],
        demand_by_node: &BTreeMap<String, Key>,
        real: &State,
        snapshot: &Snapshot<'_>,
        scope: &Scope,
    ) -> Consolidation {
        let mut found = consolidate(snapshot, scope);
        if pods.is_empty() {
            return found;
        }
        for (host, keep) in &mut found.kept {
            let demand = demand_by_node.get(&snapshot.hosts[*host].node.name);
            let for_placeholder = keep.detail.split(' ').any(|word| Key::from(word).placeholder_for().is_some());
            if let Some(demand) = demand.filter(|_| keep.reason == KeepReason::Needed || for_placeholder) {
                *keep = KeepCause::new(KeepReason::Reserved, format!("it reserves room for {demand}"));
            }
        }
        // A drifted node is replaced only once, so that cannot become a loop of buying and removing, and needs no check.
        let is_plain = |disruption: &PlannedDisruption| {
            disruption.reason == RemoveReason::Empty || !disruption.reason.saves_money()
        };
        let (mut accepted, unchecked): (Vec<usize>, Vec<usize>) =
            (0..found.disruptions.len()).partition(|index| is_plain(&found.disruptions[*index]));
        let leaves_room = |chosen: &[usize]| {
            Self::leaves_room(pods, real, snapshot, chosen.iter().map(|index| &found.disruptions[*index]))
        };
        if unchecked.is_empty() || leaves_room(&[accepted.clone(), unchecked.clone()].concat()) {
            return found;
        }
        for index in unchecked.iter().take(TRIES).filter(|_| unchecked.len() > 1) {
            accepted.push(*index);
            if !leaves_room(&accepted) {
                accepted.pop();
            }
        }
        let keep =
            KeepCause::new(KeepReason::Reserved, "without it, room that is reserved for new pods would be broken up");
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
        pods: &[Key],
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
        for (pod, host) in drained.iter().flat_map(|disruption| &disruption.on_existing_nodes) {
            set_placement(&mut cluster, pod, Some(&hosts[*host].node.name));
        }
        pods.iter().for_each(|pod| set_placement(&mut cluster, pod, None));
        hosts.iter_mut().filter(|host| removed.contains(&host.node.name)).for_each(|host| host.phase = Phase::Leaving);
        let afterwards = snapshot.with(&cluster, hosts);
        plan_scale_up(&afterwards, &Request { pods: pods.to_vec(), ..Request::default() }).unplaceable.is_empty()
    }
}

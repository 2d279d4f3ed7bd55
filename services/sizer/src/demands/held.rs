//! Keeps consolidation from taking the room that is held for demands.

use std::collections::{BTreeMap, BTreeSet};

use loadline_planner::{Consolidation, PlannedDisruption, Request, Scope, consolidate, provision};
use loadline_state::State;
use loadline_types::{Host, Keep, KeepReason, Key, Phase, RemoveReason, Snapshot, demand::CapacityRequest};

use super::place;

/// How many moves are tried one by one, once they have failed together.
const TRIES: usize = 8;

/// Imagined pods sit on their nodes like real ones, so that held room, too, is moved to where it is cheapest.
#[derive(Default)]
pub(crate) struct Held {
    imagined: Option<State>,
    pods: Vec<Key>,
    /// By node: one of those that it holds room for.
    holders: BTreeMap<String, Key>,
}

impl Held {
    pub(super) fn new(mut imagined: State, seats: BTreeMap<Key, String>, wants: &[CapacityRequest<'_>]) -> Self {
        let mut held = Self::default();
        for (pod, node) in seats {
            place(&mut imagined.cluster, &pod, Some(&node));
            pod.placeholder_for().map(|want| held.holders.entry(node).or_insert_with(|| wants[want].key.clone()));
            held.pods.push(pod);
        }
        held.imagined = (!held.pods.is_empty()).then_some(imagined);
        held
    }

    /// The state to plan removals on.
    pub(crate) fn state<'a>(&'a self, real: &'a State) -> &'a State {
        self.imagined.as_ref().unwrap_or(real)
    }

    /// `snapshot` is of [`Self::state`].
    pub(crate) fn consolidate(&self, real: &State, snapshot: &Snapshot<'_>, scope: &Scope) -> Consolidation {
        let mut found = consolidate(snapshot, scope);
        if self.imagined.is_none() {
            return found;
        }
        for (host, keep) in &mut found.kept {
            let holder = self.holders.get(&snapshot.hosts[*host].node.name);
            let for_imagined_pod = keep.detail.split(' ').any(|word| Key::from(word).placeholder_for().is_some());
            if let Some(holder) = holder.filter(|_| keep.reason == KeepReason::Needed || for_imagined_pod) {
                *keep = Keep::new(KeepReason::Reserved, format!("it holds room for {holder}"));
            }
        }
        // Drift happens once, so it cannot go round in circles.
        let is_plain = |one: &PlannedDisruption| matches!(one.reason, RemoveReason::Empty | RemoveReason::Drifted);
        let (mut sound, doubtful): (Vec<usize>, Vec<usize>) =
            (0..found.disruptions.len()).partition(|index| is_plain(&found.disruptions[*index]));
        let leaves_room =
            |chosen: &[usize]| self.leaves_room(real, snapshot, chosen.iter().map(|it| &found.disruptions[*it]));
        if doubtful.is_empty() || leaves_room(&[sound.clone(), doubtful.clone()].concat()) {
            return found;
        }
        for index in doubtful.iter().take(TRIES).filter(|_| doubtful.len() > 1) {
            sound.push(*index);
            if !leaves_room(&sound) {
                sound.pop();
            }
        }
        let keep = Keep::new(KeepReason::Reserved, "without it, room that is held for demands would be broken up");
        for (index, one) in std::mem::take(&mut found.disruptions).into_iter().enumerate() {
            if sound.contains(&index) {
                found.disruptions.push(one);
            } else {
                found.kept.extend(one.remove.into_iter().map(|host| (host, keep.clone())));
            }
        }
        found
    }

    /// kube-scheduler does not see imagined pods, and sends evicted ones to the emptiest node, which is the very one
    /// that holds room. That room would be bought again, and the same move made again, without end.
    fn leaves_room<'a>(
        &self,
        real: &State,
        snapshot: &Snapshot<'_>,
        disruptions: impl Iterator<Item = &'a PlannedDisruption>,
    ) -> bool {
        let (mut hosts, mut going) = (snapshot.hosts.clone(), BTreeSet::new());
        for one in disruptions {
            going.extend(one.remove.iter().map(|host| hosts[*host].node.name.clone()));
            for node in &one.add {
                let name = format!("replacement-{}", hosts.len());
                hosts.push(Host { phase: Phase::Running, ..Host::coming(&name, &snapshot.offers[node.offer]) });
            }
        }
        // Whether a node may go is settled. This asks only where its pods would land.
        hosts.iter_mut().filter_map(|host| host.member.as_mut()).for_each(|member| member.drift = None);
        let as_it_is = snapshot.with(&real.cluster, hosts);
        let drained = consolidate(&as_it_is, &Scope { only: Some(going.clone()), ..Scope::default() }).disruptions;
        if drained.iter().map(|one| one.remove.len()).sum::<usize>() < going.len() {
            return false;
        }
        let (mut hosts, mut cluster) = (as_it_is.hosts, snapshot.cluster.clone());
        for (pod, host) in drained.iter().flat_map(|one| &one.place) {
            place(&mut cluster, pod, Some(&hosts[*host].node.name));
        }
        self.pods.iter().for_each(|pod| place(&mut cluster, pod, None));
        hosts.iter_mut().filter(|host| going.contains(&host.node.name)).for_each(|host| host.phase = Phase::Leaving);
        let afterwards = snapshot.with(&cluster, hosts);
        provision(&afterwards, &Request { pods: self.pods.clone(), ..Request::default() }).unplaceable.is_empty()
    }
}

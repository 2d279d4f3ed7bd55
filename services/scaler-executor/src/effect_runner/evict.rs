//! The evictions of one round of a drain, each only if its workload can spare the pod.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use anyhow::Result;
use loadline_journal::Lease;
use loadline_kube::{Eviction, KubeWriter};
use loadline_state::{Disruption, Event, NodeTermination, Role, State, TerminationStep};
use loadline_types::{Key, MachineRef, Period, Pod, PodRole, Resources, Shape, Siblings, Timestamp, WorkloadKey};

use super::drain::Pods;
use crate::decide::eviction::{Next, Terms, next};

/// The most time that load balancers get to find a new pod.
const LONGEST_SETTLE: Period = Period::secs(15);

/// What a round did, and the last reason for which it did no more.
#[derive(Default)]
pub(super) struct Round {
    pub(super) facts: Vec<Event>,
    pub(super) refusal: Option<Eviction>,
}

pub(super) struct Evictor<'a> {
    cluster: &'a dyn KubeWriter,
    state: &'a State,
    one: &'a Disruption,
    now: Timestamp,
    /// By the watch cache, which spares the API server a read for each pod that must wait anyway.
    cached: BTreeMap<WorkloadKey, Siblings>,
    live: BTreeMap<WorkloadKey, Option<Siblings>>,
}

type Victim<'a> = (&'a MachineRef, &'a Pod, &'a Shape);

impl<'a> Evictor<'a> {
    pub(super) fn new(cluster: &'a dyn KubeWriter, state: &'a State, one: &'a Disruption, now: Timestamp) -> Self {
        let nodes: BTreeSet<&str> = one.terminations.iter().map(|termination| termination.candidate.name()).collect();
        let here = state.cluster.pods().filter(|pod| pod.node().is_some_and(|node| nodes.contains(node)));
        let ids = here.filter_map(|pod| Some(state.cluster.controller_of(state.cluster.shape(pod.shape)?)?.id));
        let ids: BTreeSet<_> = ids.chain(one.terminations.iter().flat_map(|it| it.candidate.lone.clone())).collect();
        let cached = state.cluster.siblings(|it| ids.contains(&it.id)).into_iter().map(|(id, (controller, pods))| {
            (id, Siblings { controller, pods: pods.into_iter().cloned().collect(), ready_since: BTreeMap::new() })
        });
        Self { cluster, state, one, now, cached: cached.collect(), live: BTreeMap::new() }
    }

    pub(super) async fn run(mut self, nodes: &'a [(&NodeTermination, &str, Pods)], lease: &Lease) -> Round {
        let (mut released, mut evicted, mut round) = (Vec::new(), Vec::new(), Round::default());
        let victims = self.victims(nodes).unwrap_or_else(|why| {
            round.refusal = Some(Eviction::Later(why));
            Vec::new()
        });
        for (machine, pod, shape) in victims {
            let outcome = self.move_on(pod, shape, lease).await;
            match outcome.unwrap_or_else(|error| Err(Eviction::Later(format!("{error:#}")))) {
                Ok(Next::Release) => released.push((machine, pod.key.clone())),
                Ok(_) => evicted.push((machine, pod.key.clone())),
                Err(Eviction::Later(why)) => round.refusal = Some(Eviction::Later(format!("{}: {why}", pod.key))),
                Err(never @ Eviction::Never(_)) => {
                    round.refusal = Some(never);
                    break;
                }
                Err(Eviction::Accepted | Eviction::Gone) => {}
            }
        }
        for machine in self.one.terminations.iter().map(|termination| &termination.candidate.machine) {
            let of = |all: &[(&MachineRef, Key)]| {
                let pods: Vec<Key> =
                    all.iter().filter(|(from, _)| *from == machine).map(|(_, pod)| pod.clone()).collect();
                (!pods.is_empty()).then(|| (machine.clone(), pods))
            };
            round.facts.extend(of(&released).map(|(machine, pods)| Event::Released { machine, pods }));
            round.facts.extend(of(&evicted).map(|(machine, pods)| Event::Evicted { machine, pods }));
        }
        round
    }

    /// Largest first, as the scheduler places them in this order. Critical pods go only once the others are gone.
    fn victims(&self, nodes: &'a [(&NodeTermination, &str, Pods)]) -> Result<Vec<Victim<'a>>, String> {
        let mut victims = Vec::new();
        for (termination, name, pods) in nodes {
            let ordinary = || pods.iter().filter(|(_, shape)| shape.role == PodRole::Ordinary);
            let staying = || ordinary().filter(|(pod, _)| pod.terminating.is_none());
            let as_victim = |(pod, shape): &'a (Pod, Shape)| (&termination.candidate.machine, pod, shape);
            for id in termination.candidate.lone.iter().filter(|_| !termination.candidate.dead) {
                let is_its = |shape: &Shape| self.state.cluster.controller_of(shape).is_some_and(|it| it.id == *id);
                if let Some(lone) = staying().find(|(_, shape)| is_its(shape) && !shape.is_critical()) {
                    return Ok(vec![as_victim(lone)]);
                }
                if self.lacks_room(id, name) && !self.is_overdue() && !staying().any(|(_, shape)| is_its(shape)) {
                    return Err(format!("the successor of the {} {} has no node yet", id.kind, id.key));
                }
            }
            let only_critical = ordinary()
                .all(|(pod, shape)| shape.is_critical() || pod.terminating.is_some_and(|at| at < termination.since));
            victims.extend(staying().filter(|(_, shape)| only_critical || !shape.is_critical()).map(as_victim));
        }
        victims.sort_by_key(|(_, pod, shape)| {
            (Reverse(shape.requests.get(Resources::CPU)), Reverse(shape.requests.get(Resources::MEMORY)), &pod.key)
        });
        Ok(victims)
    }

    /// A repair waits for successors only for a time: they may need the very node that is to be rebooted.
    fn is_overdue(&self) -> bool {
        let patience = Period::millis(self.state.settings(Role::ScalerExecutor).periods.drain.as_millis() / 2);
        self.one.reason.is_repair() && self.one.terminations.iter().any(|it| it.stalls_at(patience) <= self.now)
    }

    fn lacks_room(&self, id: &WorkloadKey, old_node: &str) -> bool {
        let cluster = &self.state.cluster;
        let desired =
            cluster.workloads.get(id).map(|it| it.desired).or(cluster.deployments.get(&id.key).map(|it| it.desired));
        let has_moved = |pod: &Pod| !pod.is_ending() && pod.node().is_some_and(|node| node != old_node);
        desired.is_some_and(|desired| desired > 0)
            && !self.cached.get(id).is_some_and(|it| it.pods.iter().any(has_moved))
    }

    /// Releases or evicts the pod, and says which; or why neither.
    async fn move_on(&mut self, pod: &Pod, shape: &Shape, lease: &Lease) -> Result<Result<Next, Eviction>> {
        let dead = self.one.terminations.iter().any(|termination| termination.candidate.dead);
        let waits = !dead && !self.is_overdue() && !shape.is_expendable();
        let id = self.state.cluster.controller_of(shape).map(|it| it.id).filter(|_| waits);
        let step = match &id {
            Some(id) => self.step(id, pod, shape).await?,
            None => Next::Evict,
        };
        let refusal = match &step {
            Next::Wait => Some(Eviction::Later("its workload's other pods are not ready".to_owned())),
            Next::Abort(why) => Some(Eviction::Never(why.clone())),
            _ if !lease.is_valid() => Some(Eviction::Later("the lease has run out".to_owned())),
            Next::Release => {
                // Whatever the reply, the call may have landed.
                self.note(id.as_ref(), pod, |pod| pod.released = true);
                match self.cluster.release(&pod.key, &pod.uid).await? {
                    None => None,
                    Some(why) if self.one.reason.saves_money() => {
                        Some(Eviction::Never(format!("the successor of {} cannot start first: {why}", pod.key)))
                    }
                    Some(_) => return Ok(self.evict(id.as_ref(), pod).await?.map_or(Ok(Next::Evict), Err)),
                }
            }
            Next::Evict => self.evict(id.as_ref(), pod).await?,
        };
        Ok(refusal.map_or(Ok(step), Err))
    }

    /// Gives the refusal, if there is one.
    async fn evict(&mut self, id: Option<&WorkloadKey>, pod: &Pod) -> Result<Option<Eviction>> {
        let now = self.now;
        self.note(id, pod, |pod| pod.terminating = Some(now));
        Ok(match self.cluster.evict(&pod.key, &pod.uid).await? {
            Eviction::Accepted => None,
            Eviction::Never(why) => Some(Eviction::Never(format!("{} cannot be evicted: {why}", pod.key))),
            other => Some(other),
        })
    }

    async fn step(&mut self, id: &WorkloadKey, pod: &Pod, shape: &Shape) -> Result<Next> {
        let (state, saves, now) = (self.state, self.one.reason.saves_money(), self.now);
        let were_together = self.one.terminations.iter().any(|it| it.candidate.together.contains(id));
        let decide = |siblings: &Siblings| {
            let has_budget = !state.cluster.budgets_of(pod, shape).is_empty();
            let settle = state.settings(Role::ScalerExecutor).periods.taint_settle;
            let terms = Terms {
                has_budget,
                no_surge: state.cluster.why_no_surge(pod, shape, &siblings.controller),
                may_go_down: !saves || has_budget || shape.accepts_downtime(),
                keeps_apart: saves && !were_together,
                settled_by: now + Period::millis(-(settle.as_millis() / 2).min(LONGEST_SETTLE.as_millis())),
            };
            siblings
                .pods
                .iter()
                .find(|it| it.uid == pod.uid && it.terminating.is_none())
                .map_or(Next::Wait, |pod| next(pod, siblings, &terms))
        };
        if !self.live.contains_key(id) && self.cached.get(id).is_some_and(|cached| decide(cached) == Next::Wait) {
            return Ok(Next::Wait);
        }
        let live = match self.live.entry(id.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => place.insert(self.cluster.siblings(id).await?),
        };
        let Some(siblings) = live else { return Ok(Next::Evict) };
        // A pod that has slipped onto a node that is out of the load balancers serves nobody.
        let is_out = |node: &str| {
            state.terminations().any(|(_, it)| it.step >= TerminationStep::Emptied && it.candidate.name() == node)
        };
        siblings.pods.iter_mut().for_each(|it| it.ready &= it.uid == pod.uid || !it.node().is_some_and(is_out));
        Ok(decide(siblings))
    }

    fn note(&mut self, id: Option<&WorkloadKey>, pod: &Pod, edit: impl FnOnce(&mut Pod)) {
        let siblings = id.and_then(|id| self.live.get_mut(id)?.as_mut());
        siblings.and_then(|siblings| siblings.pods.iter_mut().find(|it| it.uid == pod.uid)).map(edit);
    }
}

/// The pods of a move that only saves money, and that can go only once their successors have started.
pub(super) fn surging(state: &State, one: &Disruption) -> BTreeSet<Key> {
    let is_here =
        |pod: &&Pod| pod.node().is_some_and(|node| one.terminations.iter().any(|it| it.candidate.name() == node));
    let surges = |pod: &&Pod| {
        let found = state.cluster.shape(pod.shape).and_then(|shape| Some((shape, state.cluster.controller_of(shape)?)));
        found.is_some_and(|(shape, it)| it.desired == 1 && state.cluster.why_no_surge(pod, shape, &it).is_none())
    };
    let pods = state.cluster.pods().filter(|pod| one.reason.saves_money() && pod.ready);
    pods.filter(is_here).filter(surges).map(|pod| pod.key.clone()).collect()
}

/// Asks the API server whether each pod of a move could be evicted, before anything is bought or tainted for it.
pub(super) async fn vet(cluster: &dyn KubeWriter, one: &Disruption, surging: &BTreeSet<Key>) -> Result<Event> {
    for node in one.terminations.iter().filter_map(|termination| termination.candidate.node.as_deref()) {
        let pods = cluster.pods_on(node).await?;
        for (pod, _) in pods.iter().filter(|(pod, shape)| shape.role == PodRole::Ordinary && pod.terminating.is_none())
        {
            if let Some(why) = cluster.eviction_refusal(&pod.key, &pod.uid).await? {
                return Ok(Event::Aborted { id: one.id, why: format!("{} cannot be evicted: {why}", pod.key) });
            }
            if surging.contains(&pod.key)
                && let Some(why) = cluster.release_refusal(&pod.key, &pod.uid).await?
            {
                let why = format!("the successor of {} cannot start first: {why}", pod.key);
                return Ok(Event::Aborted { id: one.id, why });
            }
        }
    }
    Ok(Event::Vetted { id: one.id })
}

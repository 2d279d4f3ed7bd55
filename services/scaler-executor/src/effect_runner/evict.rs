//! Evicts the pods of one round of a drain, each only if its workload can spare it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
};

use anyhow::Result;
use loadline_journal::Lease;
use loadline_kube::{Eviction, KubeWriter};
use loadline_state::{Disruption, Event, Role, State, TerminationStep};
use loadline_types::{Key, MachineRef, Period, Pod, PodRole, PodShape, Resources, Siblings, Timestamp, WorkloadKey};

use crate::{
    abort,
    decide::eviction::{EvictionRules, PodAction, next_action},
    live_node::LiveNode,
};

/// The most time that load balancers get to find a new pod.
const MAX_LOAD_BALANCER_DELAY: Period = Period::secs(15);

/// What a round did, and the last reason for which it did no more.
#[derive(Default)]
pub(super) struct EvictionRound {
    pub(super) events: Vec<Event>,
    pub(super) refusal: Option<Eviction>,
}

pub(super) struct Evictor<'a> {
    cluster: &'a dyn KubeWriter,
    state: &'a State,
    disruption: &'a Disruption,
    now: Timestamp,
    /// Each workload's pods from the watch cache, which saves a read from the API server for a pod that must wait.
    cached: BTreeMap<WorkloadKey, Siblings>,
    /// The same from the API server, with the changes of this round.
    live: BTreeMap<WorkloadKey, Option<Siblings>>,
}

type Victim<'a> = (&'a MachineRef, &'a Pod, &'a PodShape);

impl<'a> Evictor<'a> {
    pub(super) fn new(
        cluster: &'a dyn KubeWriter,
        state: &'a State,
        disruption: &'a Disruption,
        now: Timestamp,
    ) -> Self {
        let nodes: BTreeSet<&str> =
            disruption.terminations.iter().map(|termination| termination.candidate.name()).collect();
        let displaced = state.cluster.pods().filter(|pod| pod.node().is_some_and(|node| nodes.contains(node)));
        let ids = displaced.filter_map(|pod| Some(state.cluster.controller_of(state.cluster.shape(pod.shape)?)?.id));
        let ids: BTreeSet<_> = ids
            .chain(disruption.terminations.iter().flat_map(|it| it.candidate.workloads_down_during_drain.clone()))
            .collect();
        let cached = state.cluster.siblings(|it| ids.contains(&it.id)).into_iter().map(|(id, (controller, pods))| {
            (id, Siblings { controller, pods: pods.into_iter().cloned().collect(), ready_since: BTreeMap::new() })
        });
        Self { cluster, state, disruption, now, cached: cached.collect(), live: BTreeMap::new() }
    }

    pub(super) async fn run(mut self, nodes: &'a [LiveNode<'a>], lease: &Lease) -> EvictionRound {
        let (mut released, mut evicted, mut round) = (Vec::new(), Vec::new(), EvictionRound::default());
        let victims = self.victims(nodes).unwrap_or_else(|why| {
            round.refusal = Some(Eviction::RefusedForNow(why));
            Vec::new()
        });
        for (machine, pod, shape) in victims {
            let outcome = self.release_or_evict(pod, shape, lease).await;
            match outcome.unwrap_or_else(|error| Err(Eviction::RefusedForNow(format!("{error:#}")))) {
                Ok(PodAction::Release) => released.push((machine, pod.key.clone())),
                Ok(_) => evicted.push((machine, pod.key.clone())),
                Err(Eviction::RefusedForNow(why)) => {
                    round.refusal = Some(Eviction::RefusedForNow(format!("{}: {why}", pod.key)))
                }
                Err(never @ Eviction::RefusedForGood(_)) => {
                    round.refusal = Some(never);
                    break;
                }
                Err(Eviction::Accepted | Eviction::Gone) => {}
            }
        }
        for machine in self.disruption.terminations.iter().map(|termination| &termination.candidate.machine) {
            let pods_of_machine = |all: &[(&MachineRef, Key)]| {
                let pods: Vec<Key> =
                    all.iter().filter(|(from, _)| *from == machine).map(|(_, pod)| pod.clone()).collect();
                (!pods.is_empty()).then(|| (machine.clone(), pods))
            };
            round.events.extend(
                pods_of_machine(&released).map(|(machine, pods)| Event::DetachedFromReplicaSet { machine, pods }),
            );
            round.events.extend(pods_of_machine(&evicted).map(|(machine, pods)| Event::Evicted { machine, pods }));
        }
        round
    }

    /// Largest first, as the scheduler places them in this order. Critical pods go only once the others are gone.
    /// The error says why no pod may be evicted yet.
    fn victims(&self, nodes: &'a [LiveNode<'a>]) -> Result<Vec<Victim<'a>>, String> {
        let mut victims = Vec::new();
        for LiveNode { termination, name, pods } in nodes {
            let ordinary = || pods.iter().filter(|(_, shape)| shape.role == PodRole::Workload);
            let staying = || ordinary().filter(|(pod, _)| pod.terminating.is_none());
            let as_victim = |(pod, shape): &'a (Pod, PodShape)| (&termination.candidate.machine, pod, shape);
            for id in termination
                .candidate
                .workloads_down_during_drain
                .iter()
                .filter(|_| !termination.candidate.was_not_ready)
            {
                let is_of_workload =
                    |shape: &PodShape| self.state.cluster.controller_of(shape).is_some_and(|it| it.id == *id);
                if let Some(lone) = staying().find(|(_, shape)| is_of_workload(shape) && !shape.is_critical()) {
                    return Ok(vec![as_victim(lone)]);
                }
                if self.successor_is_pending(id, name)
                    && !self.is_overdue()
                    && !staying().any(|(_, shape)| is_of_workload(shape))
                {
                    return Err(format!("the successor of the {} {} has no node yet", id.kind, id.key));
                }
            }
            let only_critical = ordinary().all(|(pod, shape)| {
                shape.is_critical() || pod.terminating.is_some_and(|at| at < termination.last_progress_at)
            });
            victims.extend(staying().filter(|(_, shape)| only_critical || !shape.is_critical()).map(as_victim));
        }
        victims.sort_by_key(|(_, pod, shape)| {
            (Reverse(shape.requests.get(Resources::CPU)), Reverse(shape.requests.get(Resources::MEMORY)), &pod.key)
        });
        Ok(victims)
    }

    /// A repair waits for successors only for a time: they may need the very node that is to be rebooted.
    fn is_overdue(&self) -> bool {
        let timeout = Period::millis(self.state.settings(Role::ScalerExecutor).periods.drain.as_millis() / 2);
        self.disruption.reason.is_repair()
            && self.disruption.terminations.iter().any(|it| it.no_progress_deadline(timeout) <= self.now)
    }

    fn successor_is_pending(&self, id: &WorkloadKey, old_node: &str) -> bool {
        let cluster = &self.state.cluster;
        let desired =
            cluster.workloads.get(id).map(|it| it.desired).or(cluster.deployments.get(&id.key).map(|it| it.desired));
        let desired = desired.or(self.cached.get(id).map(|it| it.controller.desired));
        let runs_elsewhere =
            |pod: &Pod| !pod.is_terminating_or_released() && pod.node().is_some_and(|node| node != old_node);
        desired.is_some_and(|desired| desired > 0)
            && !self.cached.get(id).is_some_and(|it| it.pods.iter().any(runs_elsewhere))
    }

    /// Releases or evicts the pod, and says which it did, or why it did neither.
    async fn release_or_evict(
        &mut self,
        pod: &Pod,
        shape: &PodShape,
        lease: &Lease,
    ) -> Result<Result<PodAction, Eviction>> {
        let was_not_ready = self.disruption.terminations.iter().any(|termination| termination.candidate.was_not_ready);
        let protects_workload = !was_not_ready && !self.is_overdue() && !shape.is_expendable();
        let id = self.state.cluster.controller_of(shape).map(|it| it.id).filter(|_| protects_workload);
        let action = match &id {
            Some(id) => self.choose_action(id, pod, shape).await?,
            None => PodAction::Evict,
        };
        let refusal = match &action {
            PodAction::Wait => Some(Eviction::RefusedForNow("its workload's other pods are not ready".to_owned())),
            PodAction::Abort(why) => Some(Eviction::RefusedForGood(why.clone())),
            _ if !lease.is_valid() => Some(Eviction::RefusedForNow("the lease has run out".to_owned())),
            PodAction::Release => {
                // Whatever the reply, the call may have taken effect.
                self.update_live(id.as_ref(), pod, |pod| pod.released = true);
                let Some(refusal) = self.cluster.release(&pod.key, &pod.uid).await? else { return Ok(Ok(action)) };
                match abort::release_refused(self.disruption.reason, &pod.key, &refusal) {
                    Some(why) => Some(Eviction::RefusedForGood(why)),
                    None => return Ok(self.evict(id.as_ref(), pod).await?.map_or(Ok(PodAction::Evict), Err)),
                }
            }
            PodAction::Evict => self.evict(id.as_ref(), pod).await?,
        };
        Ok(refusal.map_or(Ok(action), Err))
    }

    /// Gives the refusal, if there is one.
    async fn evict(&mut self, id: Option<&WorkloadKey>, pod: &Pod) -> Result<Option<Eviction>> {
        let now = self.now;
        self.update_live(id, pod, |pod| pod.terminating = Some(now));
        Ok(match self.cluster.evict(&pod.key, &pod.uid).await? {
            Eviction::Accepted => None,
            Eviction::RefusedForGood(why) => Some(Eviction::RefusedForGood(abort::eviction_refused(&pod.key, &why))),
            other => Some(other),
        })
    }

    async fn choose_action(&mut self, id: &WorkloadKey, pod: &Pod, shape: &PodShape) -> Result<PodAction> {
        let (state, saves_money, now) = (self.state, self.disruption.reason.saves_money(), self.now);
        let were_together = self.disruption.terminations.iter().any(|it| it.candidate.colocated_workloads.contains(id));
        let decide = |siblings: &Siblings| {
            let has_pdb = !state.cluster.pdbs_of(pod, shape).is_empty();
            let settle = state.settings(Role::ScalerExecutor).periods.taint_settle;
            let rules = EvictionRules {
                has_pdb,
                why_successor_cannot_start_first: state.cluster.why_no_surge(pod, shape, &siblings.controller),
                may_go_down: !saves_money || has_pdb || shape.accepts_downtime(),
                keeps_spread: saves_money && !were_together,
                serving_if_ready_by: now
                    + Period::millis(-(settle.as_millis() / 2).min(MAX_LOAD_BALANCER_DELAY.as_millis())),
            };
            siblings
                .pods
                .iter()
                .find(|it| it.uid == pod.uid && it.terminating.is_none())
                .map_or(PodAction::Wait, |pod| next_action(pod, siblings, &rules))
        };
        if !self.live.contains_key(id) && self.cached.get(id).is_some_and(|cached| decide(cached) == PodAction::Wait) {
            return Ok(PodAction::Wait);
        }
        let live = match self.live.entry(id.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacant) => vacant.insert(self.cluster.siblings(id).await?),
        };
        let Some(siblings) = live else { return Ok(PodAction::Evict) };
        // A pod that was bound to a node that is out of the load balancers serves nobody.
        let is_excluded = |node: &str| {
            state.terminations().any(|(_, termination)| {
                termination.step >= TerminationStep::DetachingVolumes && termination.candidate.name() == node
            })
        };
        siblings
            .pods
            .iter_mut()
            .for_each(|other| other.ready &= other.uid == pod.uid || !other.node().is_some_and(is_excluded));
        Ok(decide(siblings))
    }

    fn update_live(&mut self, id: Option<&WorkloadKey>, pod: &Pod, edit: impl FnOnce(&mut Pod)) {
        let siblings = id.and_then(|id| self.live.get_mut(id)?.as_mut());
        if let Some(pod) = siblings.and_then(|siblings| siblings.pods.iter_mut().find(|it| it.uid == pod.uid)) {
            edit(pod);
        }
    }
}

//! Chooses the members that a propagation policy selects.

use std::cmp::Reverse;

use loadline_state::replicas::{MemberCluster, Propagation};
use loadline_types::{Resources, TaintEffect};

use super::reconciler::Reconciler;
use crate::{
    keys,
    rules::divide::{ClusterCandidate, DivisionStrategy, ranked},
};

pub(super) struct Placement<'a> {
    pub(super) policy: &'a Propagation,
    /// Their `current` and `capacity` are not filled in yet.
    pub(super) clusters: Vec<ClusterCandidate>,
}

impl Placement<'_> {
    pub(super) fn has(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|candidate| candidate.name == cluster)
    }
}

impl<'a> Reconciler<'a> {
    pub(super) fn strategy(&self, policy: &Propagation) -> DivisionStrategy<'a> {
        DivisionStrategy {
            key: self.spec.target.key.as_str(),
            binpack: policy.binpack,
            avoid_disruption: policy.avoid_disruption,
        }
    }

    /// A cluster's last share or, before it has one, the replica count last seen there.
    pub(super) fn current_share(&self, cluster: &str) -> Option<u32> {
        let seen =
            || Some(self.autoscaler.in_clusters.get(cluster).filter(|_| self.may_use(cluster))?.hubs_scale()?.replicas);
        self.autoscaler.plan.memory.shares.get(cluster).copied().or_else(seen)
    }

    /// `None` without a policy.
    pub(super) fn placement(&self) -> Option<Placement<'a>> {
        let policy = self.policy?;
        // A member that stops allowing the namespace keeps what it has, so its share must not be placed twice.
        let members =
            self.replicas.members().iter().filter(|(name, _)| self.may_use(name) || self.is_still_chosen(name));
        let mut clusters: Vec<ClusterCandidate> =
            members.filter_map(|(name, member)| self.candidate(policy, name, member)).collect();
        if clusters.iter().any(|cluster| {
            !self.replicas.capacities().contains_key(&cluster.name) && self.replicas.is_up(&cluster.name)
        }) {
            // A member whose free resources are unknown must not be treated as full.
            clusters.iter_mut().for_each(|cluster| cluster.available = 0);
        }
        if let Some(max_clusters) = policy.max_clusters {
            let mut order: Vec<&ClusterCandidate> =
                ranked(&clusters, self.strategy(policy)).into_iter().map(|(cluster, _)| cluster).collect();
            order.sort_by_key(|ClusterCandidate { name, priority, .. }| {
                (!self.is_still_chosen(name), !self.is_in_use(name), !self.is_adjustable(name), Reverse(*priority))
            });
            clusters = order.into_iter().take(max_clusters as usize).cloned().collect();
        }
        Some(Placement { policy, clusters })
    }

    /// Whether the member was chosen last time, and has not been seen unused since.
    fn is_still_chosen(&self, cluster: &str) -> bool {
        self.autoscaler.plan.memory.chosen.contains(cluster)
            && (self.is_in_use(cluster) || self.readable_in(cluster).is_none())
    }

    /// Records the chosen members, except an unreadable one that was chosen only for lack of a better one.
    pub(super) fn remember_chosen(&mut self, placement: &Placement) {
        let names = placement.clusters.iter().map(|cluster| &cluster.name);
        let placed =
            names.filter(|name| self.readable_in(name).is_some() || self.is_still_chosen(name) || self.is_in_use(name));
        self.plan.memory.chosen = placed.cloned().collect();
    }

    fn is_in_use(&self, cluster: &str) -> bool {
        let observed = self.autoscaler.in_clusters.get(cluster);
        let has_copy = observed.and_then(|observed| observed.scale()).is_some_and(|scale| scale.copy.is_some());
        // Once there are shares, a copy that is only waiting to be deleted does not count.
        self.current_share(cluster).is_some_and(|count| count > 0)
            || (has_copy && self.autoscaler.plan.memory.total.is_none())
    }

    fn candidate(&self, policy: &Propagation, name: &str, member: &MemberCluster) -> Option<ClusterCandidate> {
        let repels =
            |effect| member.taints.iter().any(|taint| taint.effect == effect && taint.repels(&policy.tolerations));
        let has_no_schedule_taint = repels(TaintEffect::NoSchedule);
        let passes = (policy.placement.is_empty() || policy.placement.contains_key(name))
            && policy.selector.matches(&member.labels)
            && (policy.affinity.is_empty() || policy.affinity.iter().any(|term| term.matches(&member.labels)))
            && !(member.leaving || repels(TaintEffect::NoExecute))
            && (!has_no_schedule_taint || self.current_share(name).is_some() || self.is_still_chosen(name))
            // Kubernetes' own HPA controller would act on a workload that runs on the hub.
            && !(self.spec.runs_hpa && name == self.hub);
        if !passes {
            return None;
        }
        let preference = policy.placement.get(name).copied().unwrap_or_default();
        let template =
            self.autoscaler.federated_workload.as_ref().and_then(|hub_workload| hub_workload.template.as_ref());
        let by_gpu = template.is_some_and(|template| template.requests.has_gpu());
        let amount = |resources: &Resources| if by_gpu { resources.gpus() } else { resources.get(Resources::CPU) };
        let capacity = self.replicas.capacities().get(name);
        Some(ClusterCandidate {
            name: name.to_owned(),
            weight: preference.weight,
            priority: preference.priority,
            min: preference.min,
            max: preference.max.into_iter().chain(self.current_share(name).filter(|_| has_no_schedule_taint)).min(),
            available: capacity.map_or(0, |capacity| amount(&capacity.available)),
            allocatable: capacity.map_or(0, |capacity| amount(&capacity.allocatable)),
            ..ClusterCandidate::default()
        })
    }

    /// The placement, if any of its members can be used. Otherwise this halts the autoscaler, and nothing is moved.
    pub(super) fn usable_placement(&mut self) -> Option<Placement<'a>> {
        let placement = self.placement()?;
        let chosen = || placement.clusters.iter().map(|cluster| cluster.name.as_str());
        let wanted = |(name, member)| self.candidate(placement.policy, name, member).map(|cluster| cluster.name);
        let members = self.replicas.members().iter().map(|(name, member)| (name.as_str(), member));
        let disallowed: Vec<String> = members.filter(|(name, _)| !self.may_use(name)).filter_map(wanted).collect();
        let namespace = self.spec.target.key.namespace();
        let not_allowed = |name: &str| format!("the MemberCluster {name} does not list {namespace} in spec.namespaces");

        if let Some(name) = disallowed.first().filter(|_| chosen().all(|name| !self.may_use(name))) {
            self.halt_federation("NamespaceNotAllowed", not_allowed(name));
        } else if placement.clusters.is_empty() {
            self.halt_federation(
                "NoClusters",
                "the policy chooses no MemberCluster that can take the workload".to_owned(),
            );
        } else if chosen().all(|name| self.readable_in(name).is_none()) {
            self.halt_federation(
                "MembersUnreachable",
                "the workload can be read in none of the chosen members".to_owned(),
            );
        } else if chosen().all(|name| !self.is_adjustable(name)) {
            self.halt_federation("Paused", "loadline is paused in every chosen member that can be read".to_owned());
        } else {
            let is_missed = |name: &&String| placement.has(name) || placement.policy.placement.contains_key(*name);
            if let Some(name) = disallowed.iter().find(is_missed) {
                self.set_condition(keys::FEDERATED, false, "NamespaceNotAllowed", not_allowed(name));
            } else if let Some(name) =
                chosen().find(|name| self.readable_in(name).is_some() && !self.is_adjustable(name))
            {
                self.report_pause(name);
            }
            return Some(placement);
        }
        self.plan.memory = self.autoscaler.plan.memory.clone();
        None
    }
}

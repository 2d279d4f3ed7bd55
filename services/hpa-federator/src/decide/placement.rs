//! Which members a policy chooses.

use std::cmp::Reverse;

use loadline_state::replicas::{MemberCluster, Propagation};
use loadline_types::{Resources, TaintEffect};

use super::case::Case;
use crate::{
    keys,
    rules::divide::{Candidate, Method, ranked},
};

pub(super) struct Placement<'a> {
    pub(super) policy: &'a Propagation,
    /// Without their present counts or capacities.
    pub(super) clusters: Vec<Candidate>,
}

impl Placement<'_> {
    pub(super) fn has(&self, cluster: &str) -> bool {
        self.clusters.iter().any(|candidate| candidate.name == cluster)
    }
}

impl<'a> Case<'a> {
    pub(super) fn method(&self, policy: &Propagation) -> Method<'a> {
        Method {
            key: self.spec.target.key.as_str(),
            binpack: policy.binpack,
            avoid_disruption: policy.avoid_disruption,
        }
    }

    /// The last share, or before there is one, the count that was last seen.
    pub(super) fn present(&self, cluster: &str) -> Option<u32> {
        let seen = || Some(self.scaler.sites.get(cluster).filter(|_| self.may_use(cluster))?.hubs_scale()?.replicas);
        self.scaler.plan.memory.shares.get(cluster).copied().or_else(seen)
    }

    /// `None` without a policy.
    pub(super) fn placement(&self) -> Option<Placement<'a>> {
        let policy = self.policy?;
        // A member that stops allowing the namespace keeps what it has, so its share must not be placed twice.
        let members =
            self.replicas.members().iter().filter(|(name, _)| self.may_use(name) || self.holds_its_place(name));
        let mut clusters: Vec<Candidate> =
            members.filter_map(|(name, one)| self.candidate(policy, name, one)).collect();
        if clusters.iter().any(|one| !self.replicas.rooms().contains_key(&one.name) && self.replicas.is_up(&one.name)) {
            // A member whose room is not known is not a full one.
            clusters.iter_mut().for_each(|one| one.available = 0);
        }
        if let Some(most) = policy.max_clusters {
            let mut order: Vec<&Candidate> =
                ranked(&clusters, self.method(policy)).into_iter().map(|(one, _)| one).collect();
            order.sort_by_key(|Candidate { name, priority, .. }| {
                (!self.holds_its_place(name), !self.is_in_use(name), !self.takes_changes(name), Reverse(*priority))
            });
            clusters = order.into_iter().take(most as usize).cloned().collect();
        }
        Some(Placement { policy, clusters })
    }

    /// It was chosen last time, and has not been seen to be out of use since.
    fn holds_its_place(&self, cluster: &str) -> bool {
        self.scaler.plan.memory.chosen.contains(cluster) && (self.is_in_use(cluster) || self.site(cluster).is_none())
    }

    /// A member that was chosen unseen, for want of a better one, has no place to hold.
    pub(super) fn remember(&mut self, placement: &Placement) {
        let names = placement.clusters.iter().map(|one| &one.name);
        let placed =
            names.filter(|name| self.site(name).is_some() || self.holds_its_place(name) || self.is_in_use(name));
        self.plan.memory.chosen = placed.cloned().collect();
    }

    fn is_in_use(&self, cluster: &str) -> bool {
        let site = self.scaler.sites.get(cluster);
        let has_copy = site.and_then(|site| site.scale()).is_some_and(|scale| scale.copy.is_some());
        // Once there are shares, a copy that is only waiting to be deleted does not count.
        self.present(cluster).is_some_and(|count| count > 0) || (has_copy && self.scaler.plan.memory.total.is_none())
    }

    fn candidate(&self, policy: &Propagation, name: &str, member: &MemberCluster) -> Option<Candidate> {
        let repels =
            |effect| member.taints.iter().any(|taint| taint.effect == effect && taint.repels(&policy.tolerations));
        let is_closed = repels(TaintEffect::NoSchedule);
        let passes = (policy.placement.is_empty() || policy.placement.contains_key(name))
            && policy.selector.matches(&member.labels)
            && (policy.affinity.is_empty() || policy.affinity.iter().any(|term| term.matches(&member.labels)))
            && !(member.leaving || repels(TaintEffect::NoExecute))
            && (!is_closed || self.present(name).is_some() || self.holds_its_place(name))
            // Kubernetes' own HPA controller would act on a workload that runs on the hub.
            && !(self.spec.runs_hpa && name == self.hub);
        if !passes {
            return None;
        }
        let wants = policy.placement.get(name).copied().unwrap_or_default();
        let template = self.scaler.blueprint.as_ref().and_then(|blueprint| blueprint.template.as_ref());
        let by_gpu = template.is_some_and(|template| template.requests.has_gpu());
        let amount = |resources: &Resources| if by_gpu { resources.gpus() } else { resources.get(Resources::CPU) };
        let room = self.replicas.rooms().get(name);
        Some(Candidate {
            name: name.to_owned(),
            weight: wants.weight,
            priority: wants.priority,
            min: wants.min,
            max: wants.max.into_iter().chain(self.present(name).filter(|_| is_closed)).min(),
            available: room.map_or(0, |room| amount(&room.available)),
            allocatable: room.map_or(0, |room| amount(&room.allocatable)),
            ..Candidate::default()
        })
    }

    /// The placement, if some of it can be used. If none can, it says why, and everything stays where it is.
    pub(super) fn usable_placement(&mut self) -> Option<Placement<'a>> {
        let placement = self.placement()?;
        let chosen = || placement.clusters.iter().map(|one| one.name.as_str());
        let wanted = |(name, member)| self.candidate(placement.policy, name, member).map(|one| one.name);
        let members = self.replicas.members().iter().map(|(name, member)| (name.as_str(), member));
        let closed: Vec<String> = members.filter(|(name, _)| !self.may_use(name)).filter_map(wanted).collect();
        let namespace = self.spec.target.key.namespace();
        let not_allowed = |name: &str| format!("the MemberCluster {name} does not list {namespace} in spec.namespaces");

        if let Some(name) = closed.first().filter(|_| chosen().all(|name| !self.may_use(name))) {
            self.refuse("NamespaceNotAllowed", not_allowed(name));
        } else if placement.clusters.is_empty() {
            self.refuse("NoClusters", "the policy chooses no MemberCluster that can take the workload".to_owned());
        } else if chosen().all(|name| self.site(name).is_none()) {
            self.refuse("MembersUnreachable", "the workload can be read in none of the chosen members".to_owned());
        } else if chosen().all(|name| !self.takes_changes(name)) {
            self.refuse("Paused", "loadline is paused in every chosen member that can be read".to_owned());
        } else {
            let is_missed = |name: &&String| placement.has(name) || placement.policy.placement.contains_key(*name);
            if let Some(name) = closed.iter().find(is_missed) {
                self.find(keys::FEDERATED, false, "NamespaceNotAllowed", not_allowed(name));
            } else if let Some(name) = chosen().find(|name| self.site(name).is_some() && !self.takes_changes(name)) {
                self.report_pause(name);
            }
            return Some(placement);
        }
        self.plan.memory = self.scaler.plan.memory.clone();
        None
    }
}

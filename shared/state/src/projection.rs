//! The cluster as it will be once everything under way has finished.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use loadline_types::{
    Host, Machine, MachineIndex, MachineState, Node, NodePool, Offer, OfferBuilder, PendingCause, Period, Phase, Pod,
    PodShape, Readiness, Snapshot, Timestamp, WaitReason,
};

use crate::{OperationId, Purchase, Role, Stage, State, TerminationStep};

/// At most this many machines that someone else has ordered, and the cloud does not list yet, count as capacity.
const MAX_UNLISTED: u32 = 1_000;

fn machine_of(purchase: &Purchase) -> Option<(&str, &str)> {
    Some((&purchase.spec.node_pool, purchase.machine.as_deref()?))
}

impl State {
    /// The Node of each machine that has one, by the machine's ID.
    pub fn nodes_by_machine(&self) -> BTreeMap<&str, &Node> {
        let machines = MachineIndex::new(&self.inventory);
        self.cluster.nodes.values().filter_map(|node| Some((machines.of(node)?.1.id.as_str(), node.as_ref()))).collect()
    }

    /// [`Self::nodes_by_machine`] for the machines of open purchases, which is far quicker in a large cluster.
    pub fn nodes_of_purchases(&self) -> BTreeMap<&str, &Node> {
        let ids: BTreeSet<&str> = self.purchases().values().filter_map(|it| it.machine.as_deref()).collect();
        let pools: BTreeSet<&String> = self.purchases().values().map(|it| &it.spec.node_pool).collect();
        let in_pools = pools.into_iter().filter_map(|name| self.inventory.node_pools.get(name));
        let own = in_pools.flat_map(|pool| &pool.machines).filter(|machine| ids.contains(machine.id.as_str()));
        let provider_ids: BTreeSet<&str> = own.filter_map(|machine| machine.provider_id.as_deref()).collect();
        let (label, machines) = (self.inventory.capabilities.machine_label.as_deref(), OnceCell::new());
        // Labels are slow to read, and a Node that is far older than every purchase is none of theirs.
        let oldest = self.purchases().values().map(|purchase| purchase.since).min().unwrap_or_default();
        let is_recent = |node: &Node| node.created.is_none_or(|created| created + Period::mins(24 * 60) > oldest);
        let may_be_theirs = |node: &&Arc<Node>| {
            node.provider_id.as_deref().is_some_and(|id| provider_ids.contains(id))
                || label.filter(|_| is_recent(node)).and_then(|key| node.label(key)).is_some_and(|id| ids.contains(id))
        };
        let nodes = self.cluster.nodes.values().take_while(|_| !ids.is_empty()).filter(may_be_theirs);
        let machine_of = |node| machines.get_or_init(|| MachineIndex::new(&self.inventory)).of(node);
        nodes.filter_map(|node| Some((machine_of(node)?.1.id.as_str(), node.as_ref()))).collect()
    }

    /// A copy with only these pods, and only what a projected snapshot and a disruption need. Each concurrent effect
    /// has its own copy.
    pub fn subset(&self, keep: impl Fn(&Pod, &PodShape) -> bool) -> Self {
        Self {
            leaders: self.leaders.clone(),
            cluster: self.cluster.with_only(keep),
            inventory: self.inventory.clone(),
            cloud: self.cloud.clone(),
            provisioning: self.provisioning.subset(),
            disruption: self.disruption.subset(),
            repair: self.repair.subset(),
            ..Self::default()
        }
    }

    /// [`Self::subset`] with every pod.
    pub fn copy_for_planning(&self) -> Self {
        self.subset(|_, _| true)
    }

    /// The planner's input: the cluster with the nodes that are being provisioned, and with those that are being
    /// removed marked as leaving.
    pub fn projected_snapshot(&self, now: Timestamp) -> Snapshot<'_> {
        self.projected_snapshot_with_purchases(now).0
    }

    /// [`Self::projected_snapshot`], and which of its hosts stand for purchases.
    pub fn projected_snapshot_with_purchases(&self, now: Timestamp) -> (Snapshot<'_>, BTreeMap<usize, OperationId>) {
        let mut snapshot = Snapshot::new(&self.cluster, &self.inventory, now);
        // This map is never iterated, so hash order cannot affect a decision.
        let joined: HashMap<(&str, &str), usize> = (snapshot.hosts.iter().enumerate())
            .filter_map(|(index, host)| Some((host.member.as_ref()?.machine.as_ref()?.parts(), index)))
            .collect();
        let terminating_hosts: Vec<usize> = self
            .terminations()
            .filter_map(|(_, termination)| joined.get(&termination.candidate.machine.parts()).copied())
            .collect();
        let withdrawn = self.no_longer_offered(&snapshot.offers);
        let offers: BTreeMap<&str, &Offer> =
            snapshot.offers.iter().chain(&withdrawn).map(|offer| (offer.node_pool.as_str(), offer)).collect();
        let host_of = |purchase: &Purchase| joined.get(&machine_of(purchase)?).copied();
        let hosts: Vec<Option<usize>> = self.purchases().values().map(host_of).collect();
        let unaccounted = self.unaccounted_machines(|machine| joined.contains_key(&machine));

        let mut purchases = BTreeMap::new();
        for (purchase, host) in self.purchases().values().zip(hosts) {
            let index = match host {
                Some(index) => index,
                None => {
                    let Some(offer) = offers.get(purchase.spec.node_pool.as_str()) else { continue };
                    snapshot.hosts.push(Host::coming(&format!("purchase-{}", purchase.spec.id.0), offer));
                    snapshot.hosts.len() - 1
                }
            };
            snapshot.hosts[index].reserved = purchase.spec.pods.iter().cloned().collect();
            purchases.insert(index, purchase.spec.id);
        }

        terminating_hosts.into_iter().for_each(|index| snapshot.hosts[index].phase = Phase::Leaving);
        for host in &mut snapshot.hosts {
            if let Some(member) = &mut host.member {
                member.is_already_replaced =
                    member.machine.as_ref().is_some_and(|machine| self.is_already_replaced(&machine.id));
            }
            if host.phase == Phase::Starting
                && let Some(node) = self.cluster.nodes.get(&host.node.name).filter(|node| self.has_degraded(node))
            {
                host.node = Arc::clone(node);
                host.phase = if node.readiness == Readiness::Ready { Phase::Running } else { Phase::Down };
            }
            if host.node.removal_taint_expires_at.is_some() && self.pending_untaint().contains(&host.node.name) {
                host.phase = if host.node.readiness == Readiness::Ready { Phase::Running } else { Phase::Down };
                host.node = Arc::new(host.node.without_own_taints());
            }
        }

        for (node_pool, machine) in unaccounted {
            let Some(offer) = offers.get(node_pool) else { continue };
            let timeout = self.cluster.pools.get(&offer.pool).map(|pool| pool.scale_up.timeout).unwrap_or_default();
            let mut host = Host::coming(&format!("machine-{}", machine.id), offer);
            let overdue = self.cloud.machines().get(&machine.id).is_some_and(|since| *since + timeout <= now);
            if overdue || matches!(machine.state, MachineState::Failed(_)) {
                host.phase = Phase::Down;
            }
            snapshot.hosts.push(host);
        }

        for node_pool in self.inventory.node_pools.values() {
            let awaited = self.unfilled_target_times_out_at(node_pool).is_some_and(|overdue| now < overdue);
            let Some(offer) = offers.get(node_pool.name.as_str()).filter(|_| awaited) else { continue };
            let unlisted = (0..self.unfilled(node_pool).min(MAX_UNLISTED))
                .map(|index| format!("unlisted-{}-{index}", node_pool.name));
            snapshot.hosts.extend(unlisted.map(|name| Host::coming(&name, offer)));
        }
        snapshot.hostless = self.count_hostless_machines(&snapshot.hosts);

        let (all_unavailable, managed_by_others) = (self.why_all_unavailable(now), self.managed_by_others());
        for offer in &mut snapshot.offers {
            let other_autoscaler =
                || managed_by_others(&offer.node_pool).map(|why| PendingCause::new(WaitReason::OtherAutoscaler, why));
            offer.unavailable =
                all_unavailable.clone().or_else(other_autoscaler).or_else(|| self.why_unavailable(offer, now));
        }
        (snapshot, purchases)
    }

    /// Machines that someone else ordered, the cloud's surge included, or that a lost journal has forgotten.
    fn unaccounted_machines(&self, has_joined: impl Fn((&str, &str)) -> bool) -> Vec<(&str, &Machine)> {
        let terminating = self.terminations().map(|(_, termination)| termination.candidate.machine.parts());
        let accounted: BTreeSet<_> = self.purchases().values().filter_map(machine_of).chain(terminating).collect();
        (self.inventory.node_pools.values())
            .flat_map(|node_pool| node_pool.machines.iter().map(|machine| (node_pool.name.as_str(), machine)))
            .filter(|(node_pool, machine)| {
                let id = (*node_pool, machine.id.as_str());
                machine.state != MachineState::Deleting && !has_joined(id) && !accounted.contains(&id)
            })
            .collect()
    }

    /// Offers for the node pools that can no longer be scaled up, since their upcoming machines still count.
    fn no_longer_offered(&self, offers: &[Offer]) -> Vec<Offer> {
        let offered: BTreeSet<&str> = offers.iter().map(|offer| offer.node_pool.as_str()).collect();
        let mut offer_builder = None;
        let others = self.inventory.node_pools.values().filter(|node_pool| !offered.contains(node_pool.name.as_str()));
        let build_offer = |node_pool: &Arc<NodePool>| {
            let pool = node_pool.owner(&self.cluster)?;
            offer_builder
                .get_or_insert_with(|| OfferBuilder::new(&self.cluster, &self.inventory))
                .of_node_pool(pool, node_pool)
        };
        others.filter_map(build_offer).collect()
    }

    /// How many machines each pool has that are not among `hosts`.
    fn count_hostless_machines(&self, hosts: &[Host]) -> BTreeMap<String, u32> {
        let mut counts = self.machines_by_pool();
        for purchase in
            self.purchases().values().filter(|purchase| purchase.stage == Stage::Proposed || purchase.spec.dry_run)
        {
            let count = counts.entry(&purchase.spec.pool).or_default();
            *count = count.saturating_add(1);
        }
        for member in hosts.iter().filter_map(|host| host.member.as_ref()) {
            counts.entry(&member.pool).and_modify(|count| *count = count.saturating_sub(1));
        }
        counts.into_iter().filter(|(_, count)| *count > 0).map(|(pool, count)| (pool.to_owned(), count)).collect()
    }

    /// Why no offer at all can be provisioned now.
    fn why_all_unavailable(&self, now: Timestamp) -> Option<PendingCause> {
        if self.is_buying_paused(now) {
            return Some(PendingCause::new(WaitReason::Paused, "loadline is paused; `loadline resume` ends that"));
        }
        let denied = self.cloud.denied().filter(|denied| now < denied.until).map(|denied| &denied.why);
        Some(PendingCause::new(WaitReason::CloudUnavailable, self.cloud.last_error().or(denied)?))
    }

    fn why_unavailable(&self, offer: &Offer, now: Timestamp) -> Option<PendingCause> {
        if let Some(backoff) = self.cloud.size_backoff().get(&offer.size).filter(|backoff| now < backoff.until) {
            let detail = format!("{} is backed off for now: {}", offer.size, backoff.why);
            return Some(PendingCause::new(WaitReason::SizeUnavailable, detail));
        }
        let node_pool = self.inventory.node_pools.get(&offer.node_pool);
        if node_pool
            .and_then(|node_pool| self.unfilled_target_times_out_at(node_pool))
            .is_some_and(|overdue| overdue <= now)
        {
            let detail = format!("the cloud has not built all that {} was asked for already", offer.node_pool);
            return Some(PendingCause::new(WaitReason::SizeUnavailable, detail));
        }
        // Cluster API counts a Machine until it is gone, so a higher count would make no new one.
        let drain = self.periods(Role::ScalerExecutor).drain;
        let mut deleted = self.terminations().map(|(_, it)| it).filter(|it| it.step == TerminationStep::Deleted);
        let stuck =
            deleted.find(|it| it.candidate.machine.node_pool == offer.node_pool && it.last_progress_at + drain <= now);
        if let Some(stuck) = stuck.filter(|_| self.inventory.capabilities.target_drops_before_delete) {
            let detail =
                format!("{} cannot grow until its machine {} is deleted", offer.node_pool, stuck.candidate.machine.id);
            return Some(PendingCause::new(WaitReason::SizeUnavailable, detail));
        }
        let is_no_larger = |size: &String| {
            let both = self.inventory.sizes.get(size).zip(self.inventory.sizes.get(&offer.size));
            both.is_some_and(|(refused, own)| {
                refused.allocatable.iter().all(|(name, amount)| amount <= own.allocatable.get(name))
            })
        };
        let mut refusals = self.cloud.over_quota().iter().filter(|(_, refusal)| now < refusal.until);
        let (_, refusal) = refusals.find(|(size, _)| **size == offer.size || is_no_larger(size))?;
        Some(PendingCause::new(WaitReason::CloudQuota, &refusal.why))
    }
}

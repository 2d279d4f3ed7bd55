//! The cluster as it will be once everything under way has finished.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::State;
use crate::{
    CloudPool, Host, Machine, MachineState, Node, Offer, OpId, Phase, Pod, Pool, Purchase, Shape, Snapshot, Timestamp,
    Wait, WaitReason, offer::Modeller, snapshot::Machines,
};

fn machine_of(purchase: &Purchase) -> Option<(&str, &str)> {
    Some((&purchase.buy.cloud_pool, purchase.machine.as_deref()?))
}

impl State {
    /// The Node of each machine that has one, by the machine's ID.
    pub fn nodes_by_machine(&self) -> BTreeMap<&str, &Node> {
        let machines = Machines::new(&self.market);
        self.cluster.nodes.values().filter_map(|node| Some((machines.of(node)?.1.id.as_str(), node.as_ref()))).collect()
    }

    /// A copy with what an outlook and a move need, and only these pods. Calls that run side by side each hold one.
    pub fn excerpt(&self, keep: impl Fn(&Pod, &Shape) -> bool) -> Self {
        Self {
            writers: self.writers.clone(),
            cluster: self.cluster.with_only(keep),
            market: self.market.clone(),
            cloud: self.cloud.clone(),
            purchases: self.purchases.clone(),
            moves: self.moves.clone(),
            lifting: self.lifting.clone(),
            health: self.health.clone(),
            ..Self::default()
        }
    }

    /// The planner's input, and which of its hosts stand for purchases.
    pub fn outlook(&self, now: Timestamp) -> (Snapshot<'_>, BTreeMap<usize, OpId>) {
        let mut snapshot = Snapshot::new(&self.cluster, &self.market, now);
        // Only ever looked up, so their order cannot show.
        let joined: HashMap<(&str, &str), usize> = (snapshot.hosts.iter().enumerate())
            .filter_map(|(index, host)| Some((host.member.as_ref()?.machine.as_ref()?.parts(), index)))
            .collect();
        let leaving: Vec<usize> =
            self.departures().filter_map(|(_, one)| joined.get(&one.leaving.machine.parts()).copied()).collect();
        let withdrawn = self.no_longer_offered(&snapshot.offers);
        let offers: BTreeMap<&str, &Offer> =
            snapshot.offers.iter().chain(&withdrawn).map(|offer| (offer.cloud_pool.as_str(), offer)).collect();
        let host_of = |purchase: &Purchase| joined.get(&machine_of(purchase)?).copied();
        let hosts: Vec<Option<usize>> = self.purchases.values().map(host_of).collect();
        let strays = self.unaccounted_machines(|machine| joined.contains_key(&machine));

        let mut purchases = BTreeMap::new();
        for (purchase, host) in self.purchases.values().zip(hosts) {
            let index = match host {
                Some(index) => index,
                None => {
                    let Some(offer) = offers.get(purchase.buy.cloud_pool.as_str()) else { continue };
                    snapshot.hosts.push(Host::coming(&format!("purchase-{}", purchase.buy.id.0), offer));
                    snapshot.hosts.len() - 1
                }
            };
            snapshot.hosts[index].reserved = purchase.buy.pods.iter().cloned().collect();
            purchases.insert(index, purchase.buy.id);
        }

        leaving.into_iter().for_each(|index| snapshot.hosts[index].phase = Phase::Leaving);
        for host in &mut snapshot.hosts {
            if host.phase == Phase::Starting
                && let Some(node) = self.cluster.nodes.get(&host.node.name).filter(|node| self.has_declined(node))
            {
                host.node = Arc::clone(node);
                host.phase = if node.readiness == crate::Readiness::Ready { Phase::Running } else { Phase::Down };
            }
            if host.node.removing_until.is_some() && self.lifting.contains(&host.node.name) {
                host.phase = if host.node.readiness == crate::Readiness::Ready { Phase::Running } else { Phase::Down };
                host.node = Arc::new(host.node.unmarked());
            }
        }

        for (cloud_pool, machine) in strays {
            let Some(offer) = offers.get(cloud_pool) else { continue };
            let timeout = self.cluster.pools.get(&offer.pool).map(|pool| pool.scale_up.timeout).unwrap_or_default();
            let mut host = Host::coming(&format!("machine-{}", machine.id), offer);
            let overdue = self.cloud.machines.get(&machine.id).is_some_and(|since| *since + timeout <= now);
            if overdue || matches!(machine.state, MachineState::Failed(_)) {
                host.phase = Phase::Down;
            }
            snapshot.hosts.push(host);
        }

        for offer in &mut snapshot.offers {
            offer.unavailable = self.unavailable(offer, now);
        }
        (snapshot, purchases)
    }

    /// Machines that someone else ordered, the cloud's surge included, or that a lost journal has forgotten.
    fn unaccounted_machines(&self, has_joined: impl Fn((&str, &str)) -> bool) -> Vec<(&str, &Machine)> {
        let leaving = self.departures().map(|(_, departure)| departure.leaving.machine.parts());
        let accounted: BTreeSet<_> = self.purchases.values().filter_map(machine_of).chain(leaving).collect();
        (self.market.pools.values())
            .flat_map(|cloud| cloud.machines.iter().map(|machine| (cloud.name.as_str(), machine)))
            .filter(|(cloud_pool, machine)| {
                let id = (*cloud_pool, machine.id.as_str());
                machine.state != MachineState::Deleting && !has_joined(id) && !accounted.contains(&id)
            })
            .collect()
    }

    /// What is on its way in these cloud pools still counts, though nothing more can be bought in them.
    fn no_longer_offered(&self, offers: &[Offer]) -> Vec<Offer> {
        let offered: BTreeSet<&str> = offers.iter().map(|offer| offer.cloud_pool.as_str()).collect();
        let mut modeller = None;
        let others = self.market.pools.values().filter(|cloud| !offered.contains(cloud.name.as_str()));
        let model = |cloud: &Arc<CloudPool>| {
            let pool = cloud.owner(&self.cluster)?;
            modeller.get_or_insert_with(|| Modeller::new(&self.cluster, &self.market)).of_cloud_pool(pool, cloud)
        };
        others.filter_map(model).collect()
    }

    /// The next node of each cloud pool that another autoscaler manages, and may still grow or is growing.
    pub fn rivals(&self, now: Timestamp) -> Vec<Offer> {
        let mut rivals = self.market.pools.values().filter(|cloud| cloud.autoscaled).peekable();
        if rivals.peek().is_none() {
            return Vec::new();
        }
        let (modeller, nodes, usual) =
            (Modeller::new(&self.cluster, &self.market), self.nodes_by_machine(), Pool::default());
        let is_starting = |machine: &Machine| {
            let young = self.cloud.machines.get(&machine.id).is_some_and(|since| now < *since + usual.scale_up.timeout);
            young
                && nodes
                    .get(machine.id.as_str())
                    .is_none_or(|node| node.still_lacks(&[], &Default::default()).is_some())
        };
        let grows = |cloud: &&Arc<CloudPool>| {
            cloud.bounds.is_none_or(|(_, most)| cloud.target < most) || cloud.machines.iter().any(is_starting)
        };
        rivals.filter(grows).filter_map(|cloud| modeller.of_cloud_pool(&usual, cloud)).collect()
    }

    fn unavailable(&self, offer: &Offer, now: Timestamp) -> Option<Wait> {
        if self.is_buying_paused(now) {
            return Some(Wait::new(WaitReason::Paused, "loadline is paused; `loadline resume` ends that"));
        }
        let denied = self.cloud.denied.as_ref().filter(|denied| now < denied.until).map(|denied| &denied.why);
        if let Some(trouble) = self.cloud.trouble.as_ref().or(denied) {
            return Some(Wait::new(WaitReason::CloudUnavailable, trouble));
        }
        if self.market.pools.get(&offer.cloud_pool).is_some_and(|pool| pool.autoscaled) && !self.is_dry_run() {
            let detail = format!("the cloud's own autoscaler manages the cloud pool {}", offer.cloud_pool);
            return Some(Wait::new(WaitReason::OtherAutoscaler, detail));
        }
        // Such an autoscaler takes on every cloud pool, new ones too.
        let has_all = self.market.conventions.rival_deployment.as_ref().filter(|_| !self.is_dry_run());
        if let Some(rival) = has_all.filter(|_| self.market.pools.values().any(|pool| pool.autoscaled)) {
            return Some(Wait::new(
                WaitReason::OtherAutoscaler,
                format!("kube-system/{rival} manages every cloud pool"),
            ));
        }
        let aside = self.cloud.set_aside.get(&offer.size).filter(|aside| now < aside.until)?;
        Some(Wait::new(WaitReason::SizeUnavailable, format!("{} is set aside for now: {}", offer.size, aside.why)))
    }
}

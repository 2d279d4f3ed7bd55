//! Each machine's price, by its cloud's billing rule, and who pays it now.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_types::{
    CloudInventory, Cluster, Conventions, Money, Node, NodePool, Period, Readiness, Timestamp,
    tenant::{Payers, TenantId},
};
use serde::{Deserialize, Serialize};

use super::{Charge, accrual::HOUR, changes::Changes, ledger::CostLedger, loads::Loads};

/// What holds for every machine of a cloud pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Terms {
    pool: Arc<str>,
    price: Option<Money>,
    owner: Option<TenantId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Meter {
    #[serde(rename = "cloud_pool")]
    node_pool: String,
    provider_id: Option<String>,
    created: Option<Timestamp>,
    pub(super) node: Option<String>,
    /// Since when it bills.
    pub(super) since: Option<Timestamp>,
    /// Who pays until it first runs a pod that is not a DaemonSet's.
    pub(super) bought_for: Payers,
    /// What the books have of it.
    booked: Option<Terms>,
    /// Shared with a review's copy.
    rates: Arc<[Charge]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Meters {
    /// By the machine's ID.
    pub(super) all: BTreeMap<String, Meter>,
    /// By cloud pool.
    terms: BTreeMap<String, Terms>,
    machine_by_provider_id: BTreeMap<String, String>,
    machine_by_node: BTreeMap<String, String>,
    /// By provider ID, and by the machine's ID as the node's label has it.
    node_by_id: BTreeMap<String, String>,
    /// By node.
    pub(super) held_for: BTreeMap<String, Payers>,
    /// The machines that the message being folded has touched.
    pub(super) stale: BTreeSet<String>,
}

fn ids<'a>(node: &'a Node, conventions: &Conventions) -> impl Iterator<Item = &'a str> {
    node.provider_id.as_deref().into_iter().chain(conventions.machine_label.as_ref().and_then(|key| node.label(key)))
}

impl Meters {
    pub(super) fn touch_node(&mut self, node: &str) {
        if let Some(machine) = self.machine_by_node.get(node).filter(|machine| !self.stale.contains(*machine)) {
            self.stale.insert(machine.clone());
        }
    }

    pub(super) fn node_changed(&mut self, old: Option<&Node>, new: Option<&Node>, conventions: &Conventions) {
        if let Some(old) = old {
            self.touch_node(&old.name);
            for id in ids(old, conventions) {
                if self.node_by_id.get(id) == Some(&old.name) {
                    self.node_by_id.remove(id);
                }
            }
        }
        let Some(new) = new else { return };
        for id in ids(new, conventions) {
            self.node_by_id.insert(id.to_owned(), new.name.clone());
            self.stale.insert(self.machine_by_provider_id.get(id).map_or(id, String::as_str).to_owned());
        }
    }

    /// The label that names a node's machine may be learned after the nodes.
    pub(super) fn relink(&mut self, cluster: &Cluster, conventions: &Conventions) {
        self.node_by_id.clear();
        cluster.nodes.values().for_each(|node| self.node_changed(None, Some(node), conventions));
        self.stale.extend(self.all.keys().cloned());
    }

    pub(super) fn pool_changed(
        &mut self,
        ledger: &mut CostLedger,
        old: Option<&NodePool>,
        new: Option<&NodePool>,
        rule: Rule,
    ) {
        let present: BTreeSet<&String> = new.iter().flat_map(|pool| &pool.machines).map(|one| &one.id).collect();
        for gone in old.iter().flat_map(|pool| &pool.machines).filter(|one| !present.contains(&one.id)) {
            self.remove(ledger, &gone.id, rule);
        }
        let Some(pool) = new else { return old.into_iter().for_each(|pool| _ = self.terms.remove(&pool.name)) };
        if old.is_some_and(|old| old.size != pool.size || old.labels != pool.labels) {
            self.terms.remove(&pool.name);
            self.stale.extend(present.into_iter().cloned());
        }
        for machine in &pool.machines {
            if self.all.get(&machine.id).is_some_and(|meter| meter.provider_id == machine.provider_id) {
                continue;
            }
            let fresh = || Meter { node_pool: pool.name.clone(), created: machine.created, ..Meter::default() };
            let meter = self.all.entry(machine.id.clone()).or_insert_with(fresh);
            if let Some(old) = std::mem::replace(&mut meter.provider_id, machine.provider_id.clone()) {
                self.machine_by_provider_id.remove(&old);
            }
            self.machine_by_provider_id.extend(machine.provider_id.clone().map(|id| (id, machine.id.clone())));
            self.stale.insert(machine.id.clone());
        }
    }

    fn remove(&mut self, ledger: &mut CostLedger, id: &str, rule: Rule) {
        let Some(mut meter) = self.all.remove(id) else { return };
        if let (Some(since), Some(terms)) = (meter.since, &meter.booked) {
            ledger.surcharge(&meter.rates, rule.unbilled(ledger.now - since, terms.price.unwrap_or_default()));
        }
        meter.rebook(ledger, id, None, Vec::new());
        meter.provider_id.and_then(|provider_id| self.machine_by_provider_id.remove(&provider_id));
        self.link(id, meter.node.as_ref(), None);
    }

    fn link(&mut self, machine: &str, old: Option<&String>, new: Option<&String>) {
        if let Some(old) = old.filter(|old| self.machine_by_node.get(*old).is_some_and(|known| known == machine)) {
            self.machine_by_node.remove(old);
        }
        self.machine_by_node.extend(new.map(|node| (node.clone(), machine.to_owned())));
    }

    /// After a change of prices, pools or their owners.
    pub(super) fn review_terms(&mut self, cluster: &Cluster, inventory: &CloudInventory) {
        for cloud in inventory.pools.values() {
            let terms = Terms::of(cloud, cluster, inventory);
            if self.terms.get(&cloud.name) != Some(&terms) {
                self.terms.insert(cloud.name.clone(), terms);
                self.stale.extend(cloud.machines.iter().map(|machine| machine.id.clone()));
            }
        }
    }

    /// Notes who pays for these machines, before or after their prices are split anew.
    pub(super) fn note_payers<'a>(&self, machines: impl IntoIterator<Item = &'a String>, changes: &mut Changes) {
        for meter in machines.into_iter().filter_map(|id| self.all.get(id)) {
            for tenant in meter.rates.iter().filter_map(|rate| rate.line.tenant.as_ref()) {
                let price = &mut changes.of(tenant).node_price;
                *price = meter.price().unwrap_or_default().max(*price);
            }
        }
    }

    pub(super) fn settle(
        &mut self,
        ledger: &mut CostLedger,
        loads: &Loads,
        cluster: &Cluster,
        inventory: &CloudInventory,
    ) {
        for id in std::mem::take(&mut self.stale) {
            let Some(meter) = self.all.get_mut(&id) else { continue };
            let Some(cloud) = inventory.pools.get(&meter.node_pool) else { continue };
            let named = |id: &String| cluster.nodes.get(self.node_by_id.get(id)?).map(Arc::as_ref);
            // As in `Machines::of`, the label serves only until both sides know the provider ID.
            let labelled = || named(&id).filter(|node| meter.provider_id.is_none() || node.provider_id.is_none());
            let node = meter.provider_id.as_ref().and_then(named).or_else(labelled);
            meter.since = meter.since.or_else(|| meter.start(ledger, node, &inventory.conventions));
            if node.is_some_and(|node| loads.is_in_use(&node.name)) {
                meter.bought_for.clear();
            }
            if meter.since.is_some() {
                let terms =
                    self.terms.entry(cloud.name.clone()).or_insert_with(|| Terms::of(cloud, cluster, inventory));
                let owner = terms.owner.clone().map(|owner| Payers::from([(owner, 1)]));
                let priced = (&terms.pool, terms.price.unwrap_or_default());
                let idle = node.filter(|node| !loads.is_in_use(&node.name));
                let holders = idle.and_then(|node| self.held_for.get(&node.name));
                let rates = loads.split(
                    &cluster.tenants,
                    node,
                    priced,
                    owner.as_ref().or(holders).unwrap_or(&meter.bought_for),
                );
                meter.rebook(ledger, &id, Some(terms), rates);
            }
            let node = node.map(|node| &node.name);
            if meter.node.as_ref() != node {
                let old = std::mem::replace(&mut meter.node, node.cloned());
                self.link(&id, old.as_ref(), node);
            }
        }
    }
}

impl Terms {
    fn of(cloud: &NodePool, cluster: &Cluster, inventory: &CloudInventory) -> Self {
        let pool = cloud.owner(cluster);
        Self {
            pool: pool.map_or(&cloud.name, |pool| &pool.name).as_str().into(),
            price: inventory.price(cluster, &cloud.size),
            owner: pool.and_then(|pool| cluster.owner_of(pool)).map(|owner| owner.id.clone()),
        }
    }
}

impl Meter {
    pub(super) fn price(&self) -> Option<Money> {
        self.booked.as_ref()?.price
    }

    /// A cloud that bills by the hour starts at once. Any other waits until the node is ready, or once was.
    fn start(&self, ledger: &CostLedger, node: Option<&Node>, conventions: &Conventions) -> Option<Timestamp> {
        if conventions.bills_by_hour {
            return Some(self.created.unwrap_or(ledger.now).min(ledger.now));
        }
        let node = node?;
        let older = node.created.filter(|created| Some(*created) < ledger.began);
        older.or((node.readiness == Readiness::Ready).then_some(ledger.now))
    }

    /// The one tenant that pays for all of its idle room.
    fn sole_payer(&self) -> Option<&TenantId> {
        let mut payers = self.rates.iter().filter(|rate| rate.idle > Money::ZERO).map(|rate| rate.line.tenant.as_ref());
        let first = payers.next()?;
        first.filter(|_| payers.all(|payer| payer == first))
    }

    fn rebook(&mut self, ledger: &mut CostLedger, id: &str, terms: Option<&Terms>, rates: Vec<Charge>) {
        if self.booked.as_ref() != terms {
            for (terms, filled) in [(self.booked.as_ref(), false), (terms, true)] {
                if let Some(terms) = terms {
                    ledger.fill_slot(&self.node_pool, &terms.pool, terms.price.unwrap_or_default(), filled);
                }
            }
            self.booked = terms.cloned();
        }
        let payer = self.sole_payer().cloned();
        let earlier = std::mem::replace(&mut self.rates, rates.into());
        let mut earlier = earlier.iter().peekable();
        let undo = |ledger: &mut CostLedger, old: &Charge| {
            ledger.book(&old.line, Money::ZERO - old.direct, Money::ZERO - old.idle)
        };
        for new in self.rates.iter() {
            while let Some(old) = earlier.next_if(|old| old.line < new.line) {
                undo(ledger, old);
            }
            let old = earlier.next_if(|old| old.line == new.line).map(|old| (old.direct, old.idle)).unwrap_or_default();
            if old != (new.direct, new.idle) {
                ledger.book(&new.line, new.direct - old.0, new.idle - old.1);
            }
        }
        earlier.for_each(|old| undo(ledger, old));
        if payer.as_ref() != self.sole_payer() {
            payer.into_iter().for_each(|payer| _ = ledger.account(&payer).machines.remove(id));
            self.sole_payer().into_iter().for_each(|payer| _ = ledger.account(payer).machines.insert(id.to_owned()));
        }
    }
}

/// How a cloud rounds a machine's time up.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    pub(super) unit: Option<Period>,
    pub(super) least: (Period, Money),
}

impl Rule {
    /// What is still to pay for when a machine goes, after it has billed for so long.
    fn unbilled(self, life: Period, price: Money) -> Period {
        let life = life.as_millis().max(0).unsigned_abs();
        let unit = self.unit.map(|unit| unit.as_millis().max(1).unsigned_abs());
        let rounded = unit.map_or(life, |unit| life.max(1).div_ceil(unit) * unit);
        let worth = self.least.1.times(HOUR.as_millis()).millionths().unsigned_abs();
        let for_money = if price > Money::ZERO { worth.div_ceil(price.millionths().unsigned_abs()) } else { 0 };
        let billed = rounded.max(self.least.0.as_millis().unsigned_abs()).max(for_money);
        Period::millis((billed - life).try_into().unwrap_or(0))
    }
}

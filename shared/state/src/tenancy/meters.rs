//! Each machine's price, by its cloud's billing rule, and who pays it now.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_types::{
    CloudInventory, Cluster, Money, Node, NodePool, Period, ProviderCapabilities, Readiness, Timestamp,
    tenant::{Payers, TenantId},
};
use serde::{Deserialize, Serialize};

use super::{Charge, accrual::HOUR, changes::Changes, ledger::CostLedger, loads::Loads};

/// The price and the owner that all machines of a node pool share.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Pricing {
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
    /// Since when the machine is billed.
    pub(super) since: Option<Timestamp>,
    /// Who pays until the machine first runs a pod that is not a DaemonSet's.
    pub(super) bought_for: Payers,
    /// The pricing that the ledger has for this machine.
    #[serde(rename = "booked")]
    applied_pricing: Option<Pricing>,
    /// Shared with the copy of the state that a review runs on.
    rates: Arc<[Charge]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Meters {
    /// By the machine's ID.
    pub(super) all: BTreeMap<String, Meter>,
    /// By node pool.
    #[serde(rename = "terms")]
    pricing: BTreeMap<String, Pricing>,
    machine_by_provider_id: BTreeMap<String, String>,
    machine_by_node: BTreeMap<String, String>,
    /// Each node's name by its provider ID, and by the machine's ID in its label.
    node_by_id: BTreeMap<String, String>,
    /// By node: who pays for the spare capacity that it provides for demands.
    #[serde(rename = "held_for")]
    pub(super) room_payers: BTreeMap<String, Payers>,
    /// The machines that the message being folded has touched.
    #[serde(rename = "stale")]
    pub(super) dirty: BTreeSet<String>,
}

fn ids<'a>(node: &'a Node, capabilities: &ProviderCapabilities) -> impl Iterator<Item = &'a str> {
    node.provider_id.as_deref().into_iter().chain(capabilities.machine_label.as_ref().and_then(|key| node.label(key)))
}

impl Meters {
    pub(super) fn touch_node(&mut self, node: &str) {
        if let Some(machine) = self.machine_by_node.get(node).filter(|machine| !self.dirty.contains(*machine)) {
            self.dirty.insert(machine.clone());
        }
    }

    pub(super) fn node_changed(&mut self, old: Option<&Node>, new: Option<&Node>, capabilities: &ProviderCapabilities) {
        if let Some(old) = old {
            self.touch_node(&old.name);
            for id in ids(old, capabilities) {
                if self.node_by_id.get(id) == Some(&old.name) {
                    self.node_by_id.remove(id);
                }
            }
        }
        let Some(new) = new else { return };
        for id in ids(new, capabilities) {
            self.node_by_id.insert(id.to_owned(), new.name.clone());
            self.dirty.insert(self.machine_by_provider_id.get(id).map_or(id, String::as_str).to_owned());
        }
    }

    /// The label that names a node's machine may be learned after the nodes.
    pub(super) fn relink(&mut self, cluster: &Cluster, capabilities: &ProviderCapabilities) {
        self.node_by_id.clear();
        cluster.nodes.values().for_each(|node| self.node_changed(None, Some(node), capabilities));
        self.dirty.extend(self.all.keys().cloned());
    }

    pub(super) fn pool_changed(
        &mut self,
        ledger: &mut CostLedger,
        old: Option<&NodePool>,
        new: Option<&NodePool>,
        rule: BillingRule,
    ) {
        let present: BTreeSet<&String> =
            new.iter().flat_map(|pool| &pool.machines).map(|machine| &machine.id).collect();
        for gone in old.iter().flat_map(|pool| &pool.machines).filter(|machine| !present.contains(&machine.id)) {
            self.remove(ledger, &gone.id, rule);
        }
        let Some(pool) = new else { return old.into_iter().for_each(|pool| _ = self.pricing.remove(&pool.name)) };
        if old.is_some_and(|old| old.size != pool.size || old.labels != pool.labels) {
            self.pricing.remove(&pool.name);
            self.dirty.extend(present.into_iter().cloned());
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
            self.dirty.insert(machine.id.clone());
        }
    }

    fn remove(&mut self, ledger: &mut CostLedger, id: &str, rule: BillingRule) {
        let Some(mut meter) = self.all.remove(id) else { return };
        if let (Some(since), Some(pricing)) = (meter.since, &meter.applied_pricing) {
            ledger.surcharge(&meter.rates, rule.unbilled(ledger.now - since, pricing.price.unwrap_or_default()));
        }
        meter.update_rates(ledger, id, None, Vec::new());
        if let Some(provider_id) = &meter.provider_id {
            self.machine_by_provider_id.remove(provider_id);
        }
        self.link(id, meter.node.as_ref(), None);
    }

    fn link(&mut self, machine: &str, old: Option<&String>, new: Option<&String>) {
        if let Some(old) = old.filter(|old| self.machine_by_node.get(*old).is_some_and(|known| known == machine)) {
            self.machine_by_node.remove(old);
        }
        self.machine_by_node.extend(new.map(|node| (node.clone(), machine.to_owned())));
    }

    /// Runs after a change of prices, pools or their owners.
    pub(super) fn update_pricing(&mut self, cluster: &Cluster, inventory: &CloudInventory) {
        for node_pool in inventory.node_pools.values() {
            let pricing = Pricing::of(node_pool, cluster, inventory);
            if self.pricing.get(&node_pool.name) != Some(&pricing) {
                self.pricing.insert(node_pool.name.clone(), pricing);
                self.dirty.extend(node_pool.machines.iter().map(|machine| machine.id.clone()));
            }
        }
    }

    /// Notes who pays for these machines, before or after their prices are split again.
    pub(super) fn note_payers<'a>(&self, machines: impl IntoIterator<Item = &'a String>, changes: &mut Changes) {
        for meter in machines.into_iter().filter_map(|id| self.all.get(id)) {
            for tenant in meter.rates.iter().filter_map(|rate| rate.line.tenant.as_ref()) {
                let price = &mut changes.touch(tenant).node_price;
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
        for id in std::mem::take(&mut self.dirty) {
            let Some(meter) = self.all.get_mut(&id) else { continue };
            let Some(node_pool) = inventory.node_pools.get(&meter.node_pool) else { continue };
            let named = |id: &String| cluster.nodes.get(self.node_by_id.get(id)?).map(Arc::as_ref);
            // As in `MachineIndex::of`, the label serves only until both sides know the provider ID.
            let labelled = || named(&id).filter(|node| meter.provider_id.is_none() || node.provider_id.is_none());
            let node = meter.provider_id.as_ref().and_then(named).or_else(labelled);
            meter.since = meter.since.or_else(|| meter.start(ledger, node, &inventory.capabilities));
            if node.is_some_and(|node| loads.is_in_use(&node.name)) {
                meter.bought_for.clear();
            }
            if meter.since.is_some() {
                let pricing = self
                    .pricing
                    .entry(node_pool.name.clone())
                    .or_insert_with(|| Pricing::of(node_pool, cluster, inventory));
                let owner = pricing.owner.clone().map(|owner| Payers::from([(owner, 1)]));
                let priced = (&pricing.pool, pricing.price.unwrap_or_default());
                let idle = node.filter(|node| !loads.is_in_use(&node.name));
                let room_payers = idle.and_then(|node| self.room_payers.get(&node.name));
                let rates = loads.split(
                    &cluster.tenants,
                    node,
                    priced,
                    owner.as_ref().or(room_payers).unwrap_or(&meter.bought_for),
                );
                meter.update_rates(ledger, &id, Some(pricing), rates);
            }
            let node = node.map(|node| &node.name);
            if meter.node.as_ref() != node {
                let old = std::mem::replace(&mut meter.node, node.cloned());
                self.link(&id, old.as_ref(), node);
            }
        }
    }
}

impl Pricing {
    fn of(node_pool: &NodePool, cluster: &Cluster, inventory: &CloudInventory) -> Self {
        let pool = node_pool.owner(cluster);
        Self {
            pool: pool.map_or(&node_pool.name, |pool| &pool.name).as_str().into(),
            price: inventory.price(cluster, &node_pool.size),
            owner: pool.and_then(|pool| cluster.owner_of(pool)).map(|owner| owner.id.clone()),
        }
    }
}

impl Meter {
    pub(super) fn price(&self) -> Option<Money> {
        self.applied_pricing.as_ref()?.price
    }

    /// When billing starts: at once in a cloud that bills by the hour, and elsewhere when the node is ready, or once
    /// was.
    fn start(
        &self,
        ledger: &CostLedger,
        node: Option<&Node>,
        capabilities: &ProviderCapabilities,
    ) -> Option<Timestamp> {
        if capabilities.bills_by_hour {
            return Some(self.created.unwrap_or(ledger.now).min(ledger.now));
        }
        let node = node?;
        let older = node.created.filter(|created| Some(*created) < ledger.began);
        older.or((node.readiness == Readiness::Ready).then_some(ledger.now))
    }

    /// The one tenant that pays for all of the machine's idle capacity.
    fn sole_payer(&self) -> Option<&TenantId> {
        let mut payers = self.rates.iter().filter(|rate| rate.idle > Money::ZERO).map(|rate| rate.line.tenant.as_ref());
        let first = payers.next()?;
        first.filter(|_| payers.all(|payer| payer == first))
    }

    fn update_rates(&mut self, ledger: &mut CostLedger, id: &str, pricing: Option<&Pricing>, rates: Vec<Charge>) {
        if self.applied_pricing.as_ref() != pricing {
            for (pricing, filled) in [(self.applied_pricing.as_ref(), false), (pricing, true)] {
                if let Some(pricing) = pricing {
                    ledger.fill_slot(&self.node_pool, &pricing.pool, pricing.price.unwrap_or_default(), filled);
                }
            }
            self.applied_pricing = pricing.cloned();
        }
        let payer = self.sole_payer().cloned();
        let earlier = std::mem::replace(&mut self.rates, rates.into());
        let mut earlier = earlier.iter().peekable();
        let undo = |ledger: &mut CostLedger, old: &Charge| {
            ledger.change_rates(&old.line, Money::ZERO - old.direct, Money::ZERO - old.idle)
        };
        for new in self.rates.iter() {
            while let Some(old) = earlier.next_if(|old| old.line < new.line) {
                undo(ledger, old);
            }
            let old = earlier.next_if(|old| old.line == new.line).map(|old| (old.direct, old.idle)).unwrap_or_default();
            if old != (new.direct, new.idle) {
                ledger.change_rates(&new.line, new.direct - old.0, new.idle - old.1);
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
pub(super) struct BillingRule {
    pub(super) unit: Option<Period>,
    pub(super) minimum: (Period, Money),
}

impl BillingRule {
    /// The time that is still to be paid for when a machine is deleted, after it has been billed for `life`.
    fn unbilled(self, life: Period, price: Money) -> Period {
        let life = life.as_millis().max(0).unsigned_abs();
        let unit = self.unit.map(|unit| unit.as_millis().max(1).unsigned_abs());
        let rounded = unit.map_or(life, |unit| life.max(1).div_ceil(unit) * unit);
        let worth = self.minimum.1.times(HOUR.as_millis()).millionths().unsigned_abs();
        let for_money = if price > Money::ZERO { worth.div_ceil(price.millionths().unsigned_abs()) } else { 0 };
        let billed = rounded.max(self.minimum.0.as_millis().unsigned_abs()).max(for_money);
        Period::millis((billed - life).try_into().unwrap_or(0))
    }
}

//! Adds up what a plan costs, and says what the total leaves out.

use loadline_planner::Plan;
use loadline_types::{CloudInventory, Host, Money, Snapshot, counted};

use super::{
    compute::{Planned, Report},
    text::{printable, some_of},
};

pub(super) fn host_price(snapshot: &Snapshot<'_>, host: usize) -> Option<Money> {
    snapshot.hosts[host].member.as_ref()?.price
}

/// What the added and the removed nodes cost an hour.
pub(super) fn hourly_costs(snapshot: &Snapshot<'_>, plan: &Plan) -> (Money, Money) {
    let added = plan.add.iter().filter_map(|new| snapshot.offers[new.offer].price).sum();
    (added, plan.remove.iter().filter_map(|(host, _)| host_price(snapshot, *host)).sum())
}

/// A node outside every pool is on the bill too.
fn price(snapshot: &Snapshot<'_>, inventory: &CloudInventory, host: &Host) -> Option<Money> {
    match &host.member {
        Some(member) => member.price,
        None => snapshot.sizes.get(inventory.size_of(&host.node)?)?.price,
    }
}

impl Report<'_> {
    pub(super) fn monthly(&self, hourly: Money) -> String {
        format!("${}", hourly.times(self.inventory.capabilities.monthly_hours).to_cents_string())
    }

    /// What all nodes with a known price cost an hour.
    pub(super) fn today(&self) -> Money {
        let snapshot = &self.now.snapshot;
        snapshot.hosts.iter().filter_map(|host| price(snapshot, self.inventory, host)).sum()
    }

    /// The same once the plan is carried out.
    pub(super) fn after(&self, planned: &Planned<'_>) -> Money {
        let (added, removed) = hourly_costs(&planned.snapshot, &planned.plan);
        self.today() + added - removed
    }

    pub(super) fn totals(&self) -> String {
        let at_maximum = self.at_maximum.as_ref().map(|planned| {
            let more = planned.snapshot.cluster.pods().len().saturating_sub(self.now.snapshot.cluster.pods().len());
            let (cost, more) = (self.monthly(self.after(planned)), counted(more, "more pod"));
            let left = match planned.plan.unplaceable.first() {
                Some((_, wait)) => format!("; {} cannot be placed ({:?})", planned.plan.unplaceable.len(), wait.reason),
                None => String::new(),
            };
            format!("With every autoscaler at its maximum: {cost} a month, for {more}{left}.")
        });
        let lines = [self.headline()].into_iter().chain(at_maximum).chain(self.left_out()).chain(self.basis());
        lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n")
    }

    fn headline(&self) -> String {
        let (today, after) = (self.today(), self.after(&self.now));
        if after == Money::ZERO && today == Money::ZERO && !self.now.snapshot.cluster.nodes.is_empty() {
            return "Monthly cost: not known, as no node has a size with a known price".to_owned();
        }
        let line = format!("Monthly cost: {} (${after} an hour)", self.monthly(after));
        if today == Money::ZERO || today == after {
            return line;
        }
        let (change, way) = if after > today { (after - today, "more") } else { (today - after, "less") };
        format!("{line}, which is {} {way} than the {} of today", self.monthly(change), self.monthly(today))
    }

    fn left_out(&self) -> Vec<String> {
        let Planned { snapshot, plan, .. } = &self.now;
        let mut lines = Vec::new();
        if !self.not_counted.is_empty() {
            let names: Vec<String> = self.not_counted.iter().map(|id| format!("{} {}", id.kind, id.key)).collect();
            lines.push(format!("Not counted, and may run pods: {}.", names.join(", ")));
        }
        if !plan.unplaceable.is_empty() {
            lines.push(format!("Not counted: {} that cannot be placed.", counted(plan.unplaceable.len(), "pod")));
        }
        let unpriced = snapshot.hosts.iter().filter(|host| price(snapshot, self.inventory, host).is_none());
        let unpriced: Vec<&String> = unpriced.map(|host| &host.node.name).collect();
        if !unpriced.is_empty() {
            lines.push(format!("Not counted, for want of a price: {}. A SizeCatalog can give one.", some_of(unpriced)));
        }
        let outside = snapshot.hosts.iter().filter(|host| host.member.is_none()).count();
        if outside > 0 {
            let nodes = counted(outside, "node");
            lines.push(format!(
                "Left as they are: {nodes} outside every pool. --all-nodes plans for the cloud's pools too."
            ));
        }
        lines
    }

    fn basis(&self) -> Vec<String> {
        let (provider, hours) = (&self.inventory.capabilities.provider, self.inventory.capabilities.monthly_hours);
        let prices = match (&self.priced_on, self.now.snapshot.cluster.catalogs.is_empty()) {
            (Some(date), true) => format!("{provider}'s prices of {date}"),
            (Some(date), false) => format!("{provider}'s prices of {date}, corrected by the SizeCatalog"),
            (None, _) => "the SizeCatalog's prices".to_owned(),
        };
        let daemons = self
            .cloud_daemons
            .iter()
            .map(|room| format!("Each node keeps room for {provider}'s own DaemonSets: {room}."));
        daemons.chain([format!("At {prices}; a month is billed as {hours} hours.")]).collect()
    }
}

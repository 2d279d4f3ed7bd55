//! Works out which gated pods one tenant can still pay for.
//!
//! A pod has no price until it has a node, so this is an estimate. The firm check is on each purchase.

use std::collections::BTreeMap;

use loadline_state::{
    State,
    tenancy::{Allotment, BudgetStatus, Estimate, Queue, counted_requests},
};
use loadline_types::{
    Labels, Money, Node, PendingCause, PodShape, Readiness, Resources, Snapshot, Taint, WaitReason, keys,
    tenant::TenantId,
};

pub(crate) struct RemainingBudget<'a> {
    state: &'a State,
    status: BudgetStatus,
    allotment: Option<Allotment<'a>>,
    /// What the admitted pods will cost once they have nodes.
    pending: Money,
    /// The nodes that the tenant pays for already, with what the admitted pods will request of each.
    paid_nodes: Vec<(&'a Node, BTreeMap<&'a str, i64>)>,
}

impl<'a> RemainingBudget<'a> {
    pub(crate) fn new(state: &'a State, tenant: &TenantId, queues: &[(&'a PodShape, &Queue)]) -> Self {
        let status = state.budget_status(tenant);
        let paid =
            state.nodes_paid_by(tenant).filter(|node| status.enforced_hourly_left().is_some() && takes_pods(node));
        let paid_nodes = paid.map(|node| (node, BTreeMap::new())).collect();
        let mut remaining_budget =
            Self { state, status, allotment: state.allotment(tenant), pending: Money::ZERO, paid_nodes };
        queues.iter().for_each(|(shape, queue)| remaining_budget.charge(shape, queue, queue.ungated));
        remaining_budget
    }

    /// Why the tenant cannot have a further pod of this shape.
    pub(crate) fn refusal(&self, shape: &PodShape, queue: &Queue) -> Option<PendingCause> {
        if let Some(wait) = self.allotment.as_ref().and_then(|allotment| allotment.refusal(&shape.requests)) {
            return Some(wait);
        }
        let (status, hourly_left) = (&self.status, self.status.enforced_hourly_left()?);
        if !self.state.cloud().has_been_listed() {
            let detail = format!("{}, and what it spends is not known until the cloud answers", status.terms());
            return Some(PendingCause::new(WaitReason::CloudUnavailable, detail));
        }
        if status.is_overdrawn() {
            return Some(status.shortfall("it is overdrawn"));
        }
        // New pods on that idle capacity would block its scale-down.
        if status.is_past_budget() {
            return Some(status.shortfall("idle room that it did not ask for has taken the rest"));
        }
        if self.paid_nodes.iter().any(|(node, taken)| self.slots(node, taken, shape) > 0) {
            return None;
        }
        let Some(Estimate::Hourly(price)) = queue.price else {
            let detail = format!("{}, and no node that this pod fits has a price", status.terms());
            return Some(PendingCause::new(WaitReason::NoPrice, detail));
        };
        // The money reserved for approved nodes is for the pending pods, so the two are not added up.
        let unreserved = (self.pending - status.reserved).max(Money::ZERO);
        (self.pending + price - status.reserved > hourly_left).then(|| {
            let others = if unreserved > Money::ZERO {
                format!(", after ${unreserved} for pods ahead of it")
            } else {
                String::new()
            };
            status.shortfall(&format!("this pod needs about ${price} an hour{others}"))
        })
    }

    pub(crate) fn charge(&mut self, shape: &'a PodShape, queue: &Queue, mut pods: i64) {
        self.allotment.iter_mut().for_each(|allotment| allotment.take(&shape.requests, pods));
        for index in 0..self.paid_nodes.len() {
            if pods == 0 {
                return;
            }
            let placed = self.slots(self.paid_nodes[index].0, &self.paid_nodes[index].1, shape).min(pods);
            for (name, amount) in counted_requests(&shape.requests).filter(|_| placed > 0) {
                *self.paid_nodes[index].1.entry(name).or_default() += amount * placed;
            }
            pods -= placed;
        }
        if let Some(Estimate::Hourly(price)) = queue.price {
            self.pending += price.times(pods);
        }
    }

    fn slots(&self, node: &Node, taken: &BTreeMap<&str, i64>, shape: &PodShape) -> i64 {
        let free = |name: &str| self.state.unrequested(node, name) - taken.get(name).unwrap_or(&0);
        Some(pods_that_fit(&shape.requests, free))
            .filter(|slots| *slots > 0 && matches_node(shape, &node.name, &node.labels, &node.taints))
            .unwrap_or(0)
    }
}

/// A node that is still starting counts, as it will take pods.
fn takes_pods(node: &Node) -> bool {
    let cordoned = node.cordoned && node.cordoned_until.is_none();
    !cordoned && !node.deleting && node.removal_taint_expires_at.is_none() && node.readiness != Readiness::Unknown
}

fn pods_that_fit(requests: &Resources, free: impl Fn(&str) -> i64) -> i64 {
    counted_requests(requests).map(|(name, amount)| free(name).max(0) / amount.max(1)).min().unwrap_or(0)
}

fn matches_node(shape: &PodShape, name: &str, labels: &Labels, taints: &[Taint]) -> bool {
    let is_transient = |taint: &Taint| taint.key.starts_with("node.kubernetes.io/");
    shape.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
        && shape.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
        && taints.iter().all(|taint| is_transient(taint) || !taint.repels(&shape.tolerations))
}

/// A pod's share of the price of a node full of such pods, on the size where that share is lowest.
pub(crate) fn estimate(state: &State, snapshot: &Snapshot<'_>, shape: &PodShape) -> Estimate {
    let share = |price: Option<Money>, allocatable: &Resources| {
        let slots = pods_that_fit(&shape.requests, |name| allocatable.get(name));
        Some(Money::from_millionths(price?.millionths().checked_div(slots)?))
    };
    let offers = snapshot.offers.iter().filter(|offer| matches_node(shape, "", &offer.labels, &offer.taints));
    let new = offers.filter_map(|offer| share(offer.price, &offer.allocatable)).min();
    let nodes = state.cluster.nodes.values().filter(|node| matches_node(shape, &node.name, &node.labels, &node.taints));
    let price = |node: &Node| state.inventory.price(&state.cluster, node.label(keys::SIZE)?);
    let known = new.or_else(|| nodes.filter_map(|node| share(price(node), &node.allocatable)).min());
    known.map_or(Estimate::Unknown, Estimate::Hourly)
}

//! What one tenant can still pay for at the gate.
//!
//! A pod has no price until it has a node, so this is an estimate. The verdict on each purchase is the firm check.

use std::collections::BTreeMap;

use loadline_state::{
    State,
    tenancy::{Allotment, BudgetStatus, Estimate, Queue, counted_requests},
};
use loadline_types::{
    Labels, Money, Node, Readiness, Resources, Shape, Snapshot, Taint, Wait, WaitReason, keys, tenant::TenantId,
};

pub(crate) struct RemainingBudget<'a> {
    state: &'a State,
    pub(crate) standing: BudgetStatus,
    allotment: Option<Allotment<'a>>,
    /// What the pods that are let through will cost once they have nodes.
    pending: Money,
    /// Nodes that it pays for already, with what such pods will take of each.
    room: Vec<(&'a Node, BTreeMap<&'a str, i64>)>,
}

impl<'a> RemainingBudget<'a> {
    pub(crate) fn new(state: &'a State, tenant: &TenantId, queues: &[(&'a Shape, &Queue)]) -> Self {
        let standing = state.budget_status(tenant);
        let paid = state.nodes_paid_by(tenant).filter(|node| standing.headroom().is_some() && takes_pods(node));
        let room = paid.map(|node| (node, BTreeMap::new())).collect();
        let mut remaining_budget =
            Self { state, standing, allotment: state.allotment(tenant), pending: Money::ZERO, room };
        queues.iter().for_each(|(shape, queue)| remaining_budget.take(shape, queue, queue.loose));
        remaining_budget
    }

    /// Why the tenant cannot have a further pod of this shape.
    pub(crate) fn refusal(&self, shape: &Shape, queue: &Queue) -> Option<Wait> {
        if let Some(wait) = self.allotment.as_ref().and_then(|allotment| allotment.refusal(&shape.requests)) {
            return Some(wait);
        }
        let (standing, headroom) = (&self.standing, self.standing.headroom()?);
        if !self.state.cloud().known() {
            let detail = format!("{}, and what it spends is not known until the cloud answers", standing.terms());
            return Some(Wait::new(WaitReason::CloudUnavailable, detail));
        }
        if standing.is_overdrawn() {
            return Some(standing.shortfall("it is overdrawn"));
        }
        // Pods in that room would keep it from being removed.
        if standing.is_past_budget() {
            return Some(standing.shortfall("idle room that it did not ask for has taken the rest"));
        }
        if self.room.iter().any(|(node, taken)| self.slots(node, taken, shape) > 0) {
            return None;
        }
        let Some(Estimate::Hourly(price)) = queue.price else {
            let detail = format!("{}, and no node that this pod fits has a price", standing.terms());
            return Some(Wait::new(WaitReason::NoPrice, detail));
        };
        // What is held is held for the pending pods, so the two are not added up.
        let unheld = (self.pending - standing.held).max(Money::ZERO);
        (self.pending + price - standing.held > headroom).then(|| {
            let others =
                if unheld > Money::ZERO { format!(", after {unheld} for pods ahead of it") } else { String::new() };
            standing.shortfall(&format!("this pod needs about {price}{others}"))
        })
    }

    pub(crate) fn take(&mut self, shape: &'a Shape, queue: &Queue, mut pods: i64) {
        self.allotment.iter_mut().for_each(|allotment| allotment.take(&shape.requests, pods));
        for at in 0..self.room.len() {
            if pods == 0 {
                return;
            }
            let seated = self.slots(self.room[at].0, &self.room[at].1, shape).min(pods);
            for (name, amount) in counted_requests(&shape.requests).filter(|_| seated > 0) {
                *self.room[at].1.entry(name).or_default() += amount * seated;
            }
            pods -= seated;
        }
        if let Some(Estimate::Hourly(price)) = queue.price {
            self.pending += price.times(pods);
        }
    }

    fn slots(&self, node: &Node, taken: &BTreeMap<&str, i64>, shape: &Shape) -> i64 {
        let free = |name: &str| self.state.unrequested(node, name) - taken.get(name).unwrap_or(&0);
        Some(how_many(&shape.requests, free))
            .filter(|slots| *slots > 0 && suits(shape, &node.name, &node.labels, &node.taints))
            .unwrap_or(0)
    }
}

/// A node that is only starting will take them.
fn takes_pods(node: &Node) -> bool {
    let cordoned = node.cordoned && node.cordoned_until.is_none();
    !cordoned && !node.deleting && node.removing_until.is_none() && node.readiness != Readiness::Unknown
}

fn how_many(requests: &Resources, room: impl Fn(&str) -> i64) -> i64 {
    counted_requests(requests).map(|(name, amount)| room(name).max(0) / amount.max(1)).min().unwrap_or(0)
}

fn suits(shape: &Shape, name: &str, labels: &Labels, taints: &[Taint]) -> bool {
    let passing = |taint: &Taint| taint.key.starts_with("node.kubernetes.io/");
    shape.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
        && shape.node_affinity.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(name, labels)))
        && taints.iter().all(|taint| passing(taint) || !taint.repels(&shape.tolerations))
}

/// A pod's part of the node that is cheapest when it is filled with such pods.
pub(crate) fn estimate(state: &State, snapshot: &Snapshot<'_>, shape: &Shape) -> Estimate {
    let part = |price: Option<Money>, allocatable: &Resources| {
        let slots = how_many(&shape.requests, |name| allocatable.get(name));
        Some(Money::from_millionths(price?.millionths().checked_div(slots)?))
    };
    let offers = snapshot.offers.iter().filter(|offer| suits(shape, "", &offer.labels, &offer.taints));
    let new = offers.filter_map(|offer| part(offer.price, &offer.allocatable)).min();
    let nodes = state.cluster.nodes.values().filter(|node| suits(shape, &node.name, &node.labels, &node.taints));
    let price = |node: &Node| state.inventory.price(&state.cluster, node.label(keys::SIZE)?);
    let known = new.or_else(|| nodes.filter_map(|node| part(price(node), &node.allocatable)).min());
    known.map_or(Estimate::Unknown, Estimate::Hourly)
}

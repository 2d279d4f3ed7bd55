//! Counters. A replica counts only the messages that it writes itself, so reading the journal again counts nothing.

use loadline_state::{
    Event, Record, ResizeOrder, Role, State, TerminationStep, demand::DemandEvent, tenancy::TenancyEvent,
};
use loadline_types::{MachineRef, Pod, Timestamp};
use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry, proto::MetricFamily};

use super::label::variant;

const WAIT_BUCKETS: [f64; 10] = [1.0, 2.0, 3.0, 5.0, 10.0, 20.0, 60.0, 180.0, 600.0, 1800.0];

pub(super) struct Counters {
    registry: Registry,
    purchases: IntCounterVec,
    failures: IntCounterVec,
    removals: IntCounterVec,
    evictions: IntCounterVec,
    aborts: IntCounterVec,
    demand_messages: IntCounterVec,
    credit_checks: IntCounterVec,
    exceptions: IntCounterVec,
    wait_to_order: HistogramVec,
}

impl Counters {
    pub(super) fn new() -> prometheus::Result<Self> {
        let registry = Registry::new();
        let counter = |name: &str, labels: &[&str], help: &str| {
            let counter = IntCounterVec::new(Opts::new(name, help), &[&["cluster"], labels].concat())?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let help = "For each node ordered, how long the oldest of its pods had waited.";
        let options = HistogramOpts::new("loadline_wait_to_order_seconds", help).buckets(WAIT_BUCKETS.into());
        let wait_to_order = HistogramVec::new(options, &["cluster"])?;
        registry.register(Box::new(wait_to_order.clone()))?;
        Ok(Self {
            purchases: counter("loadline_purchases_total", &["step"], "Purchases that have reached a step.")?,
            failures: counter("loadline_purchase_failures_total", &["kind"], "Purchases that ended with no node.")?,
            removals: counter("loadline_removals_total", &["reason"], "Machines deleted.")?,
            evictions: counter("loadline_evictions_total", &[], "Pods evicted.")?,
            aborts: counter("loadline_aborted_moves_total", &[], "Disruptions that were aborted.")?,
            credit_checks: counter("loadline_credit_checks_total", &["answer"], "Pods whose credits were asked for.")?,
            exceptions: counter(
                "loadline_budget_exceptions_total",
                &["kind"],
                "Pods and purchases that passed a budget or a limit.",
            )?,
            demand_messages: counter("loadline_demand_messages_total", &["outcome"], "Messages read from the inbox.")?,
            wait_to_order,
            registry,
        })
    }

    /// Prometheus sees no increase in a series that first appears at 1.
    pub(super) fn start_at_zero(&self, role: Role, cluster: &str) {
        let start = |counter: &IntCounterVec, labels: &[&str]| {
            labels.iter().for_each(|label| counter.with_label_values(&[cluster, label]).inc_by(0));
        };
        if role == Role::PodObserver {
            start(&self.demand_messages, &["Accepted", "Withdrawn", "Unreadable", "Invalid", "TooFast"]);
        } else if role == Role::QuotaGate {
            start(&self.purchases, &["Approved", "Refused"]);
            start(&self.credit_checks, &["Allowed", "Refused", "FailedOpen", "FailedClosed"]);
            start(&self.exceptions, &["Pod", "Purchase"]);
        } else if role == Role::ScalerExecutor {
            start(&self.purchases, &["Ordered", "Arrived"]);
            start(&self.failures, &["Void", "Size", "Quota", "Denied"]);
            start(
                &self.removals,
                &["Empty", "Consolidated", "Replaced", "Drifted", "Requested", "Expired", "NeverStarted"],
            );
            self.evictions.with_label_values(&[cluster]).inc_by(0);
            self.wait_to_order.with_label_values(&[cluster]);
        }
        if matches!(role, Role::Sizer | Role::ScalerExecutor) {
            self.aborts.with_label_values(&[cluster]).inc_by(0);
        }
    }

    /// Counts the record's events. `state` is the state before the record is applied.
    pub(super) fn count(&self, cluster: &str, state: &State, record: &Record) {
        if !matches!(record.role, Role::PodObserver | Role::Sizer | Role::QuotaGate | Role::ScalerExecutor) {
            return;
        }
        let add = |counter: &IntCounterVec, label: &str, count: usize| {
            counter.with_label_values(&[cluster, label]).inc_by(count as u64);
        };
        for event in &record.events {
            match event {
                Event::Approved { purchases, .. } => add(&self.purchases, "Approved", purchases.len()),
                Event::Refused { purchases, .. } => add(&self.purchases, "Refused", purchases.len()),
                Event::Tenancy(TenancyEvent::Answered { pods, answer, .. }) => {
                    add(&self.credit_checks, &variant(answer), pods.len())
                }
                Event::Tenancy(TenancyEvent::Excused { pods, purchases, .. }) => match purchases.len() {
                    0 => add(&self.exceptions, "Pod", pods.len()),
                    count => add(&self.exceptions, "Purchase", count),
                },
                Event::Ordered(order) => {
                    add(&self.purchases, "Ordered", order.purchases.len());
                    let histogram = self.wait_to_order.with_label_values(&[cluster]);
                    pending_seconds(state, order, record.now).for_each(|seconds| histogram.observe(seconds));
                }
                Event::Demand(DemandEvent::Accepted { .. }) => add(&self.demand_messages, "Accepted", 1),
                Event::Demand(DemandEvent::Withdrawn { .. }) => add(&self.demand_messages, "Withdrawn", 1),
                Event::Demand(DemandEvent::Read { refused, .. }) => {
                    refused.iter().for_each(|refusal| {
                        add(&self.demand_messages, &variant(&refusal.reason), refusal.count as usize)
                    });
                }
                Event::Arrived { .. } => add(&self.purchases, "Arrived", 1),
                Event::Failed { failure, .. } => add(&self.failures, &variant(&failure.kind), 1),
                Event::OrderFailed { node_pool, failure, .. } => {
                    add(&self.failures, &variant(&failure.kind), failed_purchases(state, node_pool, record.now));
                }
                Event::Aborted { .. } => self.aborts.with_label_values(&[cluster]).inc(),
                Event::Evicted { pods, .. } => self.evictions.with_label_values(&[cluster]).inc_by(pods.len() as u64),
                _ => {}
            }
        }
        for (disruption, termination) in
            state.terminations().filter(|(_, termination)| termination.step == TerminationStep::Deleting)
        {
            if record.events.iter().any(|event| shows_deleted(event, &termination.candidate.machine)) {
                add(&self.removals, &variant(&disruption.reason), 1);
            }
        }
    }

    pub(super) fn gather(&self) -> Vec<MetricFamily> {
        self.registry.gather()
    }
}

/// How many seconds the oldest pod had been pending, for each purchase of the order that has pending pods.
fn pending_seconds(state: &State, order: &ResizeOrder, now: Timestamp) -> impl Iterator<Item = f64> {
    order.purchases.iter().filter_map(move |id| {
        let pods = state.purchases().get(id)?.spec.pods.iter().filter_map(|key| state.cluster.pod(key));
        Some((now - pods.filter_map(Pod::pending_since).min()?).as_millis().max(0) as f64 / 1e3)
    })
}

/// How many purchases a refused order fails. None fails while an earlier call may still take effect, and none that
/// already has its machine.
fn failed_purchases(state: &State, node_pool: &str, now: Timestamp) -> usize {
    let settled = state.orders().get(node_pool).filter(|open| open.in_flight_until.is_none_or(|until| until <= now));
    let purchases = settled.iter().flat_map(|open| &open.order.purchases).filter_map(|id| state.purchases().get(id));
    purchases.filter(|purchase| purchase.machine.is_none()).count()
}

/// If the reply to a delete is lost, only the next listing of the node pool shows that the machine is gone.
fn shows_deleted(event: &Event, machine: &MachineRef) -> bool {
    match event {
        Event::Deleted(deleted) => deleted == machine,
        Event::NodePoolSeen(pool) => pool.name == machine.node_pool && pool.machine(&machine.id).is_none(),
        Event::NodePoolGone(name) => *name == machine.node_pool,
        _ => false,
    }
}

//! The one declaration of each kind of event. No match here has a wildcard.

use std::slice;

use loadline_types::Kind;

use super::{Declaration, Event, EventSubject, Severity};
use crate::Role;

const ANY: &[Role] = &Role::ALL;
const OBSERVERS: &[Role] = &[Role::PodObserver, Role::NodeHealth];
const POD_OBSERVER: &[Role] = &[Role::PodObserver];
const NODE_HEALTH: &[Role] = &[Role::NodeHealth];
const SIZER: &[Role] = &[Role::Sizer];
const GATE: &[Role] = &[Role::QuotaGate];
const EXECUTOR: &[Role] = &[Role::ScalerExecutor];
const SIZER_OR_EXECUTOR: &[Role] = &[Role::Sizer, Role::ScalerExecutor];

fn observer_of(kind: Kind) -> &'static [Role] {
    if Kind::OF_NODES.contains(&kind) { NODE_HEALTH } else { POD_OBSERVER }
}

impl Event {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn declaration(&self) -> Declaration<'_> {
        use EventSubject as Subject;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::BecameLeader { after_reset, .. } => {
                report(ANY, Severity::warning_if(*after_reset, Info), Subject::None)
            }
            Self::Checkpoint { after_gap, .. } => {
                report(GATE, Severity::warning_if(*after_gap, Routine), Subject::None)
            }
            Self::EventsRecorded { .. } => report(EXECUTOR, Routine, Subject::None),

            Self::Shape(..) => report(POD_OBSERVER, Routine, Subject::None),
            Self::Seen(object) => report(observer_of(object.identity().0), Routine, Subject::None),
            Self::ObjectDeleted(kind, _) => report(observer_of(*kind), Routine, Subject::None),
            Self::Listed(kind) => report(observer_of(*kind), Routine, Subject::None),
            Self::Alive => report(ANY, Routine, Subject::None),
            Self::Outage => report(OBSERVERS, Warning, Subject::None),

            Self::Unhealthy { node, .. } => report(NODE_HEALTH, Warning, Subject::Node(node)),
            Self::Recovered { node } => report(NODE_HEALTH, Info, Subject::Node(node)),
            Self::RepairWanted { node, .. } => decision(NODE_HEALTH, Info, Subject::Node(node)),
            Self::RepairWithheld { node, .. } => report(NODE_HEALTH, Warning, Subject::Node(node)),
            Self::CircuitBreaker { why, .. } => {
                report(NODE_HEALTH, Severity::warning_if(why.is_some(), Info), Subject::None)
            }
            Self::Rebooting(machine) => decision(EXECUTOR, Info, Subject::Machine(machine)),
            Self::Rebooted { machine, last_error } => {
                report(EXECUTOR, Severity::warning_if(last_error.is_some(), Info), Subject::Machine(machine))
            }
            Self::RebootOver { machine, .. } => report(EXECUTOR, Info, Subject::Machine(machine)),

            Self::Buy(buy) => decision(SIZER, Info, Subject::Operations(slice::from_ref(&buy.id))),
            Self::Reserved { purchase, .. } => decision(SIZER, Routine, Subject::Operations(slice::from_ref(purchase))),
            Self::Pending { pods, .. } => decision(SIZER, Info, Subject::Pods(pods)),
            Self::TrialOver { used, .. } => decision(SIZER, Severity::warning_if(!used, Routine), Subject::None),
            Self::Approved { purchases } => decision(GATE, Info, Subject::Operations(purchases)),
            Self::Refused { purchases, .. } => report(GATE, Info, Subject::Operations(purchases)),
            Self::Ordered(order) => decision(EXECUTOR, Info, Subject::Operations(&order.purchases)),
            Self::OrderPlaced { node_pool } => report(EXECUTOR, Info, Subject::Order(node_pool)),
            Self::OrderUnclear { node_pool, .. } => report(EXECUTOR, Warning, Subject::Order(node_pool)),
            Self::OrderDropped { node_pool } => report(EXECUTOR, Info, Subject::Order(node_pool)),
            Self::OrderFailed { node_pool, .. } => report(EXECUTOR, Warning, Subject::Order(node_pool)),
            Self::Cordoned { .. } => report(EXECUTOR, Routine, Subject::None),
            Self::CordonLapsed { purchase, .. } => {
                report(EXECUTOR, Info, Subject::Operations(slice::from_ref(purchase)))
            }
            Self::Arrived { purchase, .. } => report(EXECUTOR, Info, Subject::Operations(slice::from_ref(purchase))),
            Self::Steered { purchase, .. } => report(EXECUTOR, Info, Subject::Operations(slice::from_ref(purchase))),
            Self::Delivered { purchase } => report(EXECUTOR, Routine, Subject::Operations(slice::from_ref(purchase))),
            Self::Failed { purchase, .. } => report(EXECUTOR, Warning, Subject::Operations(slice::from_ref(purchase))),
            Self::DryRunEnded { operations } => report(EXECUTOR, Info, Subject::Operations(operations)),

            Self::Sizes { .. } => report(EXECUTOR, Info, Subject::None),
            Self::NodePoolSeen(_) => report(EXECUTOR, Routine, Subject::None),
            Self::NodePoolGone(_) => report(EXECUTOR, Info, Subject::None),
            Self::CloudListed { .. } => report(EXECUTOR, Info, Subject::None),
            Self::CloudCallFailed { .. } => report(EXECUTOR, Warning, Subject::None),
            Self::Retiring { .. } => report(EXECUTOR, Info, Subject::None),
            Self::Retired { .. } => report(EXECUTOR, Info, Subject::None),

            Self::Kept { node, .. } => decision(SIZER, Routine, Subject::Node(node)),
            Self::Unneeded { node } => decision(SIZER, Info, Subject::Node(node)),
            Self::EmptyNext { .. } => decision(SIZER, Routine, Subject::None),
            Self::DeletionCosts { .. } => decision(SIZER, Routine, Subject::None),
            Self::DeletionCostsWritten { refused, .. } => {
                report(EXECUTOR, Severity::warning_if(refused.is_some(), Routine), Subject::None)
            }
            Self::MachineGcPaused { stopped } => {
                decision(SIZER, Severity::warning_if(stopped.is_some(), Info), Subject::None)
            }
            Self::Remove(proposal) => {
                decision(SIZER_OR_EXECUTOR, Info, Subject::Operations(slice::from_ref(&proposal.id)))
            }
            Self::Aborted { id, .. } => report(SIZER_OR_EXECUTOR, Warning, Subject::Operations(slice::from_ref(id))),
            Self::EvictionDryRunPassed { .. } => report(EXECUTOR, Routine, Subject::None),
            Self::DisruptionStarted { id } => report(EXECUTOR, Info, Subject::Operations(slice::from_ref(id))),
            Self::Tainted(machine) => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::Draining(machine) => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::DetachedFromReplicaSet { machine, .. } => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::Evicted { machine, .. } => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::Emptied(_) => report(EXECUTOR, Info, Subject::None),
            Self::LeftLoadBalancers(_) => report(EXECUTOR, Routine, Subject::None),
            Self::Drained(machine) => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::Deleting(machine) => decision(EXECUTOR, Info, Subject::Machine(machine)),
            Self::DeleteUnclear { machine, .. } => report(EXECUTOR, Warning, Subject::Machine(machine)),
            Self::TerminationAborted { machine, .. } => report(EXECUTOR, Warning, Subject::Machine(machine)),
            Self::Deleted(machine) => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::NodeOrphaned(machine) => report(EXECUTOR, Info, Subject::Machine(machine)),
            Self::Untainted { .. } => report(EXECUTOR, Routine, Subject::None),

            Self::Tenancy(event) => event.declaration(),
            Self::Demand(event) => event.declaration(),
            Self::Replicas(event) => event.declaration(),
        }
    }

    /// The sizer has no effects, so all that it writes as leader is a decision.
    pub fn needs_basis(&self, role: Role) -> bool {
        self.declaration().needs_basis || role == Role::Sizer && !matches!(self, Self::BecameLeader { .. })
    }

    pub fn is_routine(&self) -> bool {
        self.declaration().severity == Severity::Routine
    }

    pub fn is_warning(&self) -> bool {
        self.declaration().severity == Severity::Warning
    }

    pub fn subject(&self) -> EventSubject<'_> {
        self.declaration().subject
    }
}

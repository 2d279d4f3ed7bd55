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
        use EventSubject as InvolvedObject;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::BecameLeader { after_reset, .. } => {
                report(ANY, Severity::warning_if(*after_reset, Info), InvolvedObject::None)
            }
            Self::Checkpoint { after_gap, .. } => {
                report(GATE, Severity::warning_if(*after_gap, Routine), InvolvedObject::None)
            }
            Self::EventsRecorded { .. } => report(EXECUTOR, Routine, InvolvedObject::None),

            Self::Shape(..) => report(POD_OBSERVER, Routine, InvolvedObject::None),
            Self::Seen(object) => report(observer_of(object.identity().0), Routine, InvolvedObject::None),
            Self::Gone(kind, _) => report(observer_of(*kind), Routine, InvolvedObject::None),
            Self::Listed(kind) => report(observer_of(*kind), Routine, InvolvedObject::None),
            Self::Alive => report(ANY, Routine, InvolvedObject::None),
            Self::Outage => report(OBSERVERS, Warning, InvolvedObject::None),

            Self::Unhealthy { node, .. } => report(NODE_HEALTH, Warning, InvolvedObject::Node(node)),
            Self::Recovered { node } => report(NODE_HEALTH, Info, InvolvedObject::Node(node)),
            Self::RepairWanted { node, .. } => decision(NODE_HEALTH, Info, InvolvedObject::Node(node)),
            Self::RepairWithheld { node, .. } => report(NODE_HEALTH, Warning, InvolvedObject::Node(node)),
            Self::CircuitBreaker { why, .. } => {
                report(NODE_HEALTH, Severity::warning_if(why.is_some(), Info), InvolvedObject::None)
            }
            Self::Rebooting(machine) => decision(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Rebooted { machine, trouble } => {
                report(EXECUTOR, Severity::warning_if(trouble.is_some(), Info), InvolvedObject::Machine(machine))
            }
            Self::RebootOver { machine, .. } => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),

            Self::Buy(buy) => decision(SIZER, Info, InvolvedObject::Operations(slice::from_ref(&buy.id))),
            Self::Reserved { purchase, .. } => {
                decision(SIZER, Routine, InvolvedObject::Operations(slice::from_ref(purchase)))
            }
            Self::Pending { pods, .. } => decision(SIZER, Info, InvolvedObject::Pods(pods)),
            Self::TrialOver { used, .. } => decision(SIZER, Severity::warning_if(!used, Routine), InvolvedObject::None),
            Self::Approved { purchases } => decision(GATE, Info, InvolvedObject::Operations(purchases)),
            Self::Refused { purchases, .. } => report(GATE, Info, InvolvedObject::Operations(purchases)),
            Self::Ordered(order) => decision(EXECUTOR, Info, InvolvedObject::Operations(&order.purchases)),
            Self::OrderPlaced { node_pool } => report(EXECUTOR, Info, InvolvedObject::Order(node_pool)),
            Self::OrderUnclear { node_pool, .. } => report(EXECUTOR, Warning, InvolvedObject::Order(node_pool)),
            Self::OrderDropped { node_pool } => report(EXECUTOR, Info, InvolvedObject::Order(node_pool)),
            Self::OrderFailed { node_pool, .. } => report(EXECUTOR, Warning, InvolvedObject::Order(node_pool)),
            Self::Cordoned { .. } => report(EXECUTOR, Routine, InvolvedObject::None),
            Self::CordonLapsed { purchase, .. } => {
                report(EXECUTOR, Info, InvolvedObject::Operations(slice::from_ref(purchase)))
            }
            Self::Arrived { purchase, .. } => {
                report(EXECUTOR, Info, InvolvedObject::Operations(slice::from_ref(purchase)))
            }
            Self::Steered { purchase, .. } => {
                report(EXECUTOR, Info, InvolvedObject::Operations(slice::from_ref(purchase)))
            }
            Self::Delivered { purchase } => {
                report(EXECUTOR, Routine, InvolvedObject::Operations(slice::from_ref(purchase)))
            }
            Self::Failed { purchase, .. } => {
                report(EXECUTOR, Warning, InvolvedObject::Operations(slice::from_ref(purchase)))
            }
            Self::DryRunEnded { operations } => report(EXECUTOR, Info, InvolvedObject::Operations(operations)),

            Self::Sizes { .. } => report(EXECUTOR, Info, InvolvedObject::None),
            Self::NodePoolSeen(_) => report(EXECUTOR, Routine, InvolvedObject::None),
            Self::NodePoolGone(_) => report(EXECUTOR, Info, InvolvedObject::None),
            Self::CloudAnswers { .. } => report(EXECUTOR, Info, InvolvedObject::None),
            Self::CloudTrouble { .. } => report(EXECUTOR, Warning, InvolvedObject::None),
            Self::Retiring { .. } => report(EXECUTOR, Info, InvolvedObject::None),
            Self::Retired { .. } => report(EXECUTOR, Info, InvolvedObject::None),

            Self::Kept { node, .. } => decision(SIZER, Routine, InvolvedObject::Node(node)),
            Self::Unneeded { node } => decision(SIZER, Info, InvolvedObject::Node(node)),
            Self::Sweep { stopped } => {
                decision(SIZER, Severity::warning_if(stopped.is_some(), Info), InvolvedObject::None)
            }
            Self::Remove(removal) => {
                decision(SIZER_OR_EXECUTOR, Info, InvolvedObject::Operations(slice::from_ref(&removal.id)))
            }
            Self::Aborted { id, .. } => {
                report(SIZER_OR_EXECUTOR, Warning, InvolvedObject::Operations(slice::from_ref(id)))
            }
            Self::Vetted { .. } => report(EXECUTOR, Routine, InvolvedObject::None),
            Self::DisruptionStarted { id } => report(EXECUTOR, Info, InvolvedObject::Operations(slice::from_ref(id))),
            Self::Tainted(machine) => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Draining(machine) => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Released { machine, .. } => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Evicted { machine, .. } => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Emptied(_) => report(EXECUTOR, Info, InvolvedObject::None),
            Self::Excluded(_) => report(EXECUTOR, Routine, InvolvedObject::None),
            Self::Drained(machine) => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Deleting(machine) => decision(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::DeleteUnclear { machine, .. } => report(EXECUTOR, Warning, InvolvedObject::Machine(machine)),
            Self::TerminationAborted { machine, .. } => report(EXECUTOR, Warning, InvolvedObject::Machine(machine)),
            Self::Deleted(machine) => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Lingering(machine) => report(EXECUTOR, Info, InvolvedObject::Machine(machine)),
            Self::Untainted { .. } => report(EXECUTOR, Routine, InvolvedObject::None),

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

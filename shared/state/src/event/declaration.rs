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
        use EventSubject as About;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::TookOver { after_reset, .. } => report(ANY, Severity::warning_if(*after_reset, Info), About::None),
            Self::Checkpoint { after_gap, .. } => report(GATE, Severity::warning_if(*after_gap, Routine), About::None),
            Self::Told { .. } => report(EXECUTOR, Routine, About::None),

            Self::Shape(..) => report(POD_OBSERVER, Routine, About::None),
            Self::Seen(object) => report(observer_of(object.identity().0), Routine, About::None),
            Self::Gone(kind, _) => report(observer_of(*kind), Routine, About::None),
            Self::Listed(kind) => report(observer_of(*kind), Routine, About::None),
            Self::Alive => report(ANY, Routine, About::None),
            Self::Outage => report(OBSERVERS, Warning, About::None),

            Self::Sick { node, .. } => report(NODE_HEALTH, Warning, About::Node(node)),
            Self::Recovered { node } => report(NODE_HEALTH, Info, About::Node(node)),
            Self::RepairWanted { node, .. } => decision(NODE_HEALTH, Info, About::Node(node)),
            Self::RepairWithheld { node, .. } => report(NODE_HEALTH, Warning, About::Node(node)),
            Self::Breaker { why, .. } => report(NODE_HEALTH, Severity::warning_if(why.is_some(), Info), About::None),
            Self::Rebooting(machine) => decision(EXECUTOR, Info, About::Machine(machine)),
            Self::Rebooted { machine, trouble } => {
                report(EXECUTOR, Severity::warning_if(trouble.is_some(), Info), About::Machine(machine))
            }
            Self::RebootOver { machine, .. } => report(EXECUTOR, Info, About::Machine(machine)),

            Self::Buy(buy) => decision(SIZER, Info, About::Operations(slice::from_ref(&buy.id))),
            Self::Reserved { purchase, .. } => decision(SIZER, Routine, About::Operations(slice::from_ref(purchase))),
            Self::Waiting { pods, .. } => decision(SIZER, Info, About::Pods(pods)),
            Self::TrialOver { used, .. } => decision(SIZER, Severity::warning_if(!used, Routine), About::None),
            Self::Approved { purchases } => decision(GATE, Info, About::Operations(purchases)),
            Self::Refused { purchases, .. } => report(GATE, Info, About::Operations(purchases)),
            Self::Ordered(order) => decision(EXECUTOR, Info, About::Operations(&order.purchases)),
            Self::OrderPlaced { cloud_pool } => report(EXECUTOR, Info, About::Order(cloud_pool)),
            Self::OrderUnclear { cloud_pool, .. } => report(EXECUTOR, Warning, About::Order(cloud_pool)),
            Self::OrderDropped { cloud_pool } => report(EXECUTOR, Info, About::Order(cloud_pool)),
            Self::OrderFailed { cloud_pool, .. } => report(EXECUTOR, Warning, About::Order(cloud_pool)),
            Self::Held { .. } => report(EXECUTOR, Routine, About::None),
            Self::HoldLapsed { purchase, .. } => report(EXECUTOR, Info, About::Operations(slice::from_ref(purchase))),
            Self::Arrived { purchase, .. } => report(EXECUTOR, Info, About::Operations(slice::from_ref(purchase))),
            Self::Steered { purchase, .. } => report(EXECUTOR, Info, About::Operations(slice::from_ref(purchase))),
            Self::Delivered { purchase } => report(EXECUTOR, Routine, About::Operations(slice::from_ref(purchase))),
            Self::Failed { purchase, .. } => report(EXECUTOR, Warning, About::Operations(slice::from_ref(purchase))),
            Self::WouldDo { operations } => report(EXECUTOR, Info, About::Operations(operations)),

            Self::Sizes { .. } => report(EXECUTOR, Info, About::None),
            Self::CloudPoolSeen(_) => report(EXECUTOR, Routine, About::None),
            Self::CloudPoolGone(_) => report(EXECUTOR, Info, About::None),
            Self::CloudAnswers { .. } => report(EXECUTOR, Info, About::None),
            Self::CloudTrouble { .. } => report(EXECUTOR, Warning, About::None),
            Self::Retiring { .. } => report(EXECUTOR, Info, About::None),
            Self::Retired { .. } => report(EXECUTOR, Info, About::None),

            Self::Kept { node, .. } => decision(SIZER, Routine, About::Node(node)),
            Self::Unneeded { node } => decision(SIZER, Info, About::Node(node)),
            Self::Sweep { stopped } => decision(SIZER, Severity::warning_if(stopped.is_some(), Info), About::None),
            Self::Remove(removal) => decision(SIZER_OR_EXECUTOR, Info, About::Operations(slice::from_ref(&removal.id))),
            Self::CalledOff { id, .. } => report(SIZER_OR_EXECUTOR, Warning, About::Operations(slice::from_ref(id))),
            Self::Vetted { .. } => report(EXECUTOR, Routine, About::None),
            Self::MoveStarted { id } => report(EXECUTOR, Info, About::Operations(slice::from_ref(id))),
            Self::Tainted(machine) => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Draining(machine) => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Released { machine, .. } => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Evicted { machine, .. } => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Emptied(_) => report(EXECUTOR, Info, About::None),
            Self::Excluded(_) => report(EXECUTOR, Routine, About::None),
            Self::Drained(machine) => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Deleting(machine) => decision(EXECUTOR, Info, About::Machine(machine)),
            Self::DeleteUnclear { machine, .. } => report(EXECUTOR, Warning, About::Machine(machine)),
            Self::Spared { machine, .. } => report(EXECUTOR, Warning, About::Machine(machine)),
            Self::Deleted(machine) => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Lingering(machine) => report(EXECUTOR, Info, About::Machine(machine)),
            Self::Lifted { .. } => report(EXECUTOR, Routine, About::None),

            Self::Tenancy(event) => event.declaration(),
            Self::Demand(event) => event.declaration(),
            Self::Replicas(event) => event.declaration(),
        }
    }

    /// The sizer has no effects, so all that it writes as leader is a decision.
    pub fn needs_basis(&self, role: Role) -> bool {
        self.declaration().needs_basis || role == Role::Sizer && !matches!(self, Self::TookOver { .. })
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

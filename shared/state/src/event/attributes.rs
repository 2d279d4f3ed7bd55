//! The attributes that each kind of event declares: its writers, basis, severity and subject.

use loadline_types::{Key, MachineRef, ShapeId};

use crate::{OperationId, Role, replicas::AutoscalerId, tenancy::PodRef};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    /// One of the many small observations, which only a detailed view shows.
    Routine,
    Info,
    /// Something went wrong.
    Warning,
}

impl Severity {
    pub(crate) fn warning_if(is_warning: bool, otherwise: Self) -> Self {
        if is_warning { Self::Warning } else { otherwise }
    }
}

/// What an event is about, so that `explain` lists it in that thing's history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventSubject<'a> {
    /// The cluster as a whole, or a step too small to list.
    None,
    /// Purchases or disruptions.
    Operations(&'a [OperationId]),
    /// The purchases in this node pool's open order.
    Order(&'a str),
    /// The disruption that terminates this machine.
    Machine(&'a MachineRef),
    Node(&'a str),
    Pods(&'a [Key]),
    PodRefs(&'a [PodRef]),
    /// The pods of this shape that wait at the scheduling gate.
    GatedPods(ShapeId),
    PodsAndOperations(&'a [Key], &'a [OperationId]),
    Demand(&'a Key),
    Autoscaler(&'a AutoscalerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration<'a> {
    /// NATS permissions prove who wrote a message, so the fold ignores the event on any other service's subject.
    pub writers: &'static [Role],
    /// The event spends money, removes a node or admits a pod, so it must come from a decision that a replay can check.
    pub needs_basis: bool,
    pub severity: Severity,
    pub subject: EventSubject<'a>,
}

impl<'a> Declaration<'a> {
    /// An event that only a decision may write.
    pub(crate) fn decision(writers: &'static [Role], severity: Severity, subject: EventSubject<'a>) -> Self {
        Self { writers, needs_basis: true, severity, subject }
    }

    /// An event that may also be an observation, or the result of an effect.
    pub(crate) fn report(writers: &'static [Role], severity: Severity, subject: EventSubject<'a>) -> Self {
        Self { writers, needs_basis: false, severity, subject }
    }
}

//! The one declaration of each [`TenancyEvent`].

use super::{Answer, TenancyEvent};
use crate::{Declaration, EventSubject, Role, Severity};

const GATE: &[Role] = &[Role::QuotaGate];

impl TenancyEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as InvolvedObject;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Excused { pods, purchases, .. } => {
                report(GATE, Warning, InvolvedObject::PodsAndOperations(pods, purchases))
            }
            Self::Warned { .. } => report(GATE, Warning, InvolvedObject::None),
            Self::Priced { .. } => report(GATE, Routine, InvolvedObject::None),
            Self::HeldBack { shape, .. } => report(GATE, Info, InvolvedObject::GatedPods(*shape)),
            Self::Admitted { pods, .. } => decision(GATE, Info, InvolvedObject::PodRefs(pods)),
            Self::Ungated { .. } => report(GATE, Routine, InvolvedObject::None),
            Self::FailedOpen { .. } => report(GATE, Warning, InvolvedObject::None),
            Self::WebhookChecked { registered } => {
                report(GATE, Severity::warning_if(!registered, Info), InvolvedObject::None)
            }
            Self::Asking { .. } => report(GATE, Routine, InvolvedObject::None),
            Self::Answered { pods, answer, .. } => {
                report(GATE, Severity::warning_if(*answer != Answer::Allowed, Routine), InvolvedObject::PodRefs(pods))
            }
            Self::Rested { .. } => report(GATE, Routine, InvolvedObject::None),
            Self::Assigned { pods, .. } => decision(GATE, Info, InvolvedObject::PodRefs(pods)),
            Self::Bound { .. } => report(GATE, Routine, InvolvedObject::None),
            Self::NotBound { pods, .. } => report(GATE, Warning, InvolvedObject::PodRefs(pods)),
            Self::Parked { pods, .. } => report(GATE, Warning, InvolvedObject::PodRefs(pods)),
            Self::Marked { .. } => report(GATE, Routine, InvolvedObject::None),
            Self::Tried { .. } => report(GATE, Routine, InvolvedObject::None),
        }
    }
}

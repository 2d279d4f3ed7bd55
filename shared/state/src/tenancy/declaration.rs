//! The one declaration of each [`TenancyEvent`].

use super::{Answer, TenancyEvent};
use crate::{Declaration, EventSubject, Role, Severity};

const GATE: &[Role] = &[Role::QuotaGate];

impl TenancyEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as Subject;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Excused { pods, purchases, .. } => report(GATE, Warning, Subject::PodsAndOperations(pods, purchases)),
            Self::Warned { .. } => report(GATE, Warning, Subject::None),
            Self::Priced { .. } => report(GATE, Routine, Subject::None),
            Self::HeldBack { shape, .. } => report(GATE, Info, Subject::GatedPods(*shape)),
            Self::Admitted { pods, .. } => decision(GATE, Info, Subject::PodRefs(pods)),
            Self::Ungated { .. } => report(GATE, Routine, Subject::None),
            Self::FailedOpen { .. } => report(GATE, Warning, Subject::None),
            Self::WebhookChecked { registered } => report(GATE, Severity::warning_if(!registered, Info), Subject::None),
            Self::Asking { .. } => report(GATE, Routine, Subject::None),
            Self::Answered { pods, answer, .. } => {
                report(GATE, Severity::warning_if(*answer != Answer::Allowed, Routine), Subject::PodRefs(pods))
            }
            Self::BackoffExpired { .. } => report(GATE, Routine, Subject::None),
            Self::Assigned { pods, .. } => decision(GATE, Info, Subject::PodRefs(pods)),
            Self::Bound { .. } => report(GATE, Routine, Subject::None),
            Self::NotBound { pods, .. } => report(GATE, Warning, Subject::PodRefs(pods)),
            Self::Parked { pods, .. } => report(GATE, Warning, Subject::PodRefs(pods)),
            Self::Marked { .. } => report(GATE, Routine, Subject::None),
            Self::Tried { .. } => report(GATE, Routine, Subject::None),
        }
    }
}

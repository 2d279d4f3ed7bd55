//! The one declaration of each [`TenancyEvent`].

use super::{Answer, TenancyEvent};
use crate::{Declaration, EventSubject, Role, Severity};

const GATE: &[Role] = &[Role::QuotaGate];

impl TenancyEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as About;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Excused { pods, purchases, .. } => report(GATE, Warning, About::PodsAndOperations(pods, purchases)),
            Self::Warned { .. } => report(GATE, Warning, About::None),
            Self::Priced { .. } => report(GATE, Routine, About::None),
            Self::HeldBack { shape, .. } => report(GATE, Info, About::GatedPods(*shape)),
            Self::Admitted { pods, .. } => decision(GATE, Info, About::PodRefs(pods)),
            Self::Lifted { .. } => report(GATE, Routine, About::None),
            Self::FailedOpen { .. } => report(GATE, Warning, About::None),
            Self::WebhookChecked { registered } => report(GATE, Severity::warning_if(!registered, Info), About::None),
            Self::Asking { .. } => report(GATE, Routine, About::None),
            Self::Answered { pods, answer, .. } => {
                report(GATE, Severity::warning_if(*answer != Answer::Allowed, Routine), About::PodRefs(pods))
            }
            Self::Rested { .. } => report(GATE, Routine, About::None),
            Self::Assigned { pods, .. } => decision(GATE, Info, About::PodRefs(pods)),
            Self::Bound { .. } => report(GATE, Routine, About::None),
            Self::NotBound { pods, .. } => report(GATE, Warning, About::PodRefs(pods)),
            Self::Parked { pods, .. } => report(GATE, Warning, About::PodRefs(pods)),
            Self::Marked { .. } => report(GATE, Routine, About::None),
            Self::Tried { .. } => report(GATE, Routine, About::None),
        }
    }
}

//! The one declaration of each [`DemandEvent`].

use super::{DemandEvent, Progress};
use crate::{Declaration, EventSubject, Role, Severity};

const POD_OBSERVER: &[Role] = &[Role::PodObserver];
const SIZER: &[Role] = &[Role::Sizer];

impl DemandEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as InvolvedObject;
        use Severity::{Info, Routine};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Accepted { demand, .. } => report(POD_OBSERVER, Info, InvolvedObject::Demand(&demand.key)),
            Self::Withdrawn { demand, .. } => report(POD_OBSERVER, Info, InvolvedObject::Demand(demand)),
            Self::Read { refused, .. } => {
                report(POD_OBSERVER, Severity::warning_if(!refused.is_empty(), Routine), InvolvedObject::None)
            }
            Self::Expired { demand } => report(POD_OBSERVER, Info, InvolvedObject::Demand(demand)),
            Self::Answered { .. } => report(POD_OBSERVER, Routine, InvolvedObject::None),
            Self::Progress { demand, progress, .. } => {
                decision(SIZER, Severity::warning_if(progress.is_stuck(), Info), InvolvedObject::Demand(demand))
            }
            Self::Headroom(entries) => decision(
                SIZER,
                Severity::warning_if(entries.values().any(Progress::is_stuck), Info),
                InvolvedObject::None,
            ),
            Self::Packed(_) => decision(SIZER, Routine, InvolvedObject::None),
            Self::Holding(_) => decision(SIZER, Routine, InvolvedObject::None),
            Self::Released { .. } => decision(SIZER, Info, InvolvedObject::None),
        }
    }
}

//! The one declaration of each [`DemandEvent`].

use super::{DemandEvent, Progress};
use crate::{Declaration, EventSubject, Role, Severity};

const POD_OBSERVER: &[Role] = &[Role::PodObserver];
const SIZER: &[Role] = &[Role::Sizer];

impl DemandEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as Subject;
        use Severity::{Info, Routine};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Accepted { demand, .. } => report(POD_OBSERVER, Info, Subject::Demand(&demand.key)),
            Self::Withdrawn { demand, .. } => report(POD_OBSERVER, Info, Subject::Demand(demand)),
            Self::Read { refused, .. } => {
                report(POD_OBSERVER, Severity::warning_if(!refused.is_empty(), Routine), Subject::None)
            }
            Self::Expired { demand } => report(POD_OBSERVER, Info, Subject::Demand(demand)),
            Self::Answered { .. } => report(POD_OBSERVER, Routine, Subject::None),
            Self::Progress { demand, progress, .. } => {
                decision(SIZER, Severity::warning_if(progress.is_stuck(), Info), Subject::Demand(demand))
            }
            Self::Headroom(entries) => {
                decision(SIZER, Severity::warning_if(entries.values().any(Progress::is_stuck), Info), Subject::None)
            }
            Self::Packed(_) => decision(SIZER, Routine, Subject::None),
            Self::Holding(_) => decision(SIZER, Routine, Subject::None),
            Self::Released { .. } => decision(SIZER, Info, Subject::None),
        }
    }
}

//! The one declaration of each [`ReplicaEvent`].

use super::{AutoscalerId, Reachability, ReplicaEvent};
use crate::{Declaration, EventSubject, Role, Severity};

const FEDERATOR: &[Role] = &[Role::HpaFederator];

impl ReplicaEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as Subject;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Hub(_) => report(FEDERATOR, Routine, Subject::None),
            Self::Reached { reach, .. } => report(
                FEDERATOR,
                Severity::warning_if(matches!(reach, Reachability::Down(_) | Reachability::Barred(_)), Info),
                Subject::None,
            ),
            Self::Paused { .. } => report(FEDERATOR, Info, Subject::None),
            Self::Member { .. } => report(FEDERATOR, Routine, Subject::None),
            Self::Room { .. } => report(FEDERATOR, Routine, Subject::None),
            Self::Policy { .. } => report(FEDERATOR, Routine, Subject::None),
            Self::Autoscaler { id, .. } => report(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Shown { id, .. } => report(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Portrait { id, .. } => report(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Blueprint { id, .. } => report(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Site { id, .. } => report(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Measured { id, .. } => report(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Decided { id, .. } => decision(FEDERATOR, Info, Subject::Autoscaler(id)),
            Self::Halted { id, .. } => decision(FEDERATOR, Info, Subject::Autoscaler(id)),
            Self::Planned { id, .. } => decision(FEDERATOR, Routine, Subject::Autoscaler(id)),
            Self::Scaled { id, .. } => report(FEDERATOR, Info, Subject::Autoscaler(id)),
            Self::Wrote { id, .. } => report(FEDERATOR, Info, Subject::Autoscaler(id)),
            Self::WriteFailed { id, .. } => report(FEDERATOR, Warning, Subject::Autoscaler(id)),
            Self::Announced { id, .. } => report(FEDERATOR, Info, Subject::Autoscaler(id)),
        }
    }

    /// The autoscaler that the event is about.
    pub fn scaler(&self) -> Option<&AutoscalerId> {
        if let EventSubject::Autoscaler(id) = self.declaration().subject { Some(id) } else { None }
    }
}

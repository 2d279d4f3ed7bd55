//! The one declaration of each [`ReplicaEvent`].

use super::{Reach, ReplicaEvent, ScalerId};
use crate::{Declaration, EventSubject, Role, Severity};

const FEDERATOR: &[Role] = &[Role::HpaFederator];

impl ReplicaEvent {
    #[deny(clippy::wildcard_enum_match_arm)]
    pub(crate) fn declaration(&self) -> Declaration<'_> {
        use EventSubject as About;
        use Severity::{Info, Routine, Warning};
        let (decision, report) = (Declaration::decision, Declaration::report);
        match self {
            Self::Hub(_) => report(FEDERATOR, Routine, About::None),
            Self::Reached { reach, .. } => report(
                FEDERATOR,
                Severity::warning_if(matches!(reach, Reach::Down(_) | Reach::Barred(_)), Info),
                About::None,
            ),
            Self::Paused { .. } => report(FEDERATOR, Info, About::None),
            Self::Member { .. } => report(FEDERATOR, Routine, About::None),
            Self::Room { .. } => report(FEDERATOR, Routine, About::None),
            Self::Policy { .. } => report(FEDERATOR, Routine, About::None),
            Self::Autoscaler { id, .. } => report(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Shown { id, .. } => report(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Portrait { id, .. } => report(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Blueprint { id, .. } => report(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Site { id, .. } => report(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Measured { id, .. } => report(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Decided { id, .. } => decision(FEDERATOR, Info, About::Autoscaler(id)),
            Self::Halted { id, .. } => decision(FEDERATOR, Info, About::Autoscaler(id)),
            Self::Planned { id, .. } => decision(FEDERATOR, Routine, About::Autoscaler(id)),
            Self::Scaled { id, .. } => report(FEDERATOR, Info, About::Autoscaler(id)),
            Self::Wrote { id, .. } => report(FEDERATOR, Info, About::Autoscaler(id)),
            Self::WriteFailed { id, .. } => report(FEDERATOR, Warning, About::Autoscaler(id)),
            Self::Announced { id, .. } => report(FEDERATOR, Info, About::Autoscaler(id)),
        }
    }

    /// The autoscaler that it is about.
    pub fn scaler(&self) -> Option<&ScalerId> {
        if let EventSubject::Autoscaler(id) = self.declaration().subject { Some(id) } else { None }
    }
}

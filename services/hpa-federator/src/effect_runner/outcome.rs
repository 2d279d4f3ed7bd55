//! Builds the outcome that an effect returns to the runner.

use loadline_journal::{Again, Outcome};
use loadline_state::replicas::ReplicaEvent;

/// The events from one autoscaler's part of an effect, and whether it failed.
pub(super) type JobResult = (Vec<ReplicaEvent>, bool);

pub(super) fn outcome(events: Vec<ReplicaEvent>, failed: bool) -> Outcome {
    let again = if failed { Again::BackOff } else { Again::AsUsual };
    Outcome { facts: events.into_iter().map(Into::into).collect(), again }
}

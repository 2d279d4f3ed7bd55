//! Builds the outcome that an effect returns to the runner.

use loadline_journal::{Outcome, Requeue};
use loadline_state::replicas::ReplicaEvent;

/// The events from one autoscaler's part of an effect, and whether it failed.
pub(super) type JobResult = (Vec<ReplicaEvent>, bool);

pub(super) fn outcome(events: Vec<ReplicaEvent>, failed: bool) -> Outcome {
    let requeue = if failed { Requeue::BackOff } else { Requeue::AsUsual };
    Outcome { events: events.into_iter().map(Into::into).collect(), requeue }
}

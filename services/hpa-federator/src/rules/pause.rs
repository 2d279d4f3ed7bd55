//! Says which tasks `loadline pause` stops.

use loadline_state::replicas::Task;
use loadline_types::{Pause, Timestamp};

pub(crate) fn is_active(pause: &Pause, now: Timestamp) -> bool {
    pause.until.is_none_or(|until| now < until)
}

/// No pause stops a read, a status, or the withdrawal of a demand.
pub(crate) fn stops(pause: Pause, task: &Task) -> bool {
    match task {
        Task::Scale { from, to } if to < from => true,
        Task::DeleteWorkload | Task::DeleteAutoscaler => true,
        _ => !pause.removals_only && changes_cluster(task),
    }
}

/// Whether a task writes an object, or asks for nodes.
pub(crate) fn changes_cluster(task: &Task) -> bool {
    task.is_write() || matches!(task, Task::Announce(increase) if increase.count > 0)
}

//! The clock that the service loop reads: the system's, or the simulator's.

use std::time::SystemTime;

use loadline_types::{Period, Timestamp};
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// Follows tokio's clock, which the simulator pauses and advances.
    Virtual {
        began: Instant,
        epoch: Timestamp,
    },
}

impl Clock {
    pub fn now(self) -> Timestamp {
        match self {
            Self::System => Timestamp(0) + Period::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()),
            Self::Virtual { began, epoch } => epoch + Period::from(began.elapsed()),
        }
    }

    /// When to wake for `deadline`. That is within the hour, in case the wall clock is stepped.
    pub(crate) fn instant_of(self, deadline: Timestamp) -> Instant {
        Instant::now() + std::time::Duration::from((deadline - self.now()).min(Period::mins(60)))
    }

    pub(crate) fn is_virtual(self) -> bool {
        matches!(self, Self::Virtual { .. })
    }
}

//! The writer, sequence number and time of the message that an event is in.

use loadline_types::Timestamp;

use crate::Role;

#[derive(Clone, Copy)]
pub(crate) struct EventPosition {
    pub(crate) role: Role,
    pub(crate) seq: u64,
    pub(crate) now: Timestamp,
}

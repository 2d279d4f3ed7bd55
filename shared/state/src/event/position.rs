//! Where in the journal an event stands.

use loadline_types::Timestamp;

use crate::Role;

#[derive(Clone, Copy)]
pub(crate) struct At {
    pub(crate) role: Role,
    pub(crate) seq: u64,
    pub(crate) now: Timestamp,
}

//! The commands that ask the journal. They only read, and `docs/asking.md` describes them.

mod budgets;
pub mod cost;
pub mod demands;
pub mod events;
pub mod explain;
pub mod export;
mod journal;
mod json;
mod overview;
pub mod page;
mod reading;
mod rehearsal;
pub mod replay;
mod source;
mod spool;
pub mod status;
mod text;
mod under_way;
mod waiting;
mod warnings;
pub mod what_if;
pub mod when;

pub use self::{journal::Journal, source::Source, warnings::warn};

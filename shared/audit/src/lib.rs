//! The read-only commands that query the journal. `docs/reference/commands.md` describes them.

mod budgets;
mod changes;
pub mod cost;
pub mod demands;
mod dry_run;
pub mod events;
pub mod explain;
pub mod export;
mod in_progress;
mod journal;
mod json;
mod overview;
pub mod page;
mod pending;
mod reading;
pub mod replay;
mod source;
mod spool;
pub mod status;
mod text;
mod trouble;
mod warnings;
pub mod what_if;
pub mod when;

pub use self::{journal::Journal, source::Source, warnings::warn};

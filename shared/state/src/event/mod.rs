//! The events of the journal: their kinds, their declarations and their wording.

mod attributes;
mod declaration;
mod kinds;
mod position;
mod record;
mod sentence;
mod subjects;

pub use attributes::{Declaration, EventSubject, Severity};
pub use kinds::Event;
pub(crate) use position::EventPosition;
pub use record::{Basis, DecisionKind, Record};

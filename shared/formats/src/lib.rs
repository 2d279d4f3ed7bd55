//! The stored formats: journal messages, checkpoints and exports.

mod checkpoint;
mod codec;
mod envelope;
pub mod export;
mod unpack;

pub use checkpoint::Checkpoint;
pub use envelope::{Draft, Hash, Link, RecordEncoder, Stored, Unreadable, encode, hash};

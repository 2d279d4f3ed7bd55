//! Where a reader of the journal starts, and the state that it starts from.

use loadline_formats::Checkpoint;
use loadline_state::State;
use loadline_types::Timestamp;

use super::Chain;

/// Where to start reading the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// The first message or, if that has expired, the oldest checkpoint with no expired message after it.
    Oldest,
    /// The last checkpoint up to this time or message; with none, as `Oldest`.
    Before(Timestamp),
    BeforeMessage(u64),
    Latest,
}

/// The state that a reader starts from.
#[derive(Default)]
pub struct StartingState {
    pub state: State,
    pub checkpoint: Option<Checkpoint>,
    /// Messages after the state have expired, so the fold is not what the services saw.
    pub gap: bool,
    /// Why each preferable checkpoint was skipped.
    pub passed_over: Vec<String>,
}

impl StartingState {
    /// The message to read after, and the chain that what follows must continue.
    pub fn continuation(&self) -> (u64, Chain) {
        match self.checkpoint {
            Some(_) if !self.gap => (self.state.seq, Chain::after(&self.state)),
            _ => (0, Chain::default()),
        }
    }
}

//! The journal on JetStream, the loop that every service runs, and replay.

mod checkpoint;
mod clock;
mod codec;
mod effect_runner;
mod envelope;
pub mod export;
mod inbox;
mod jetstream;
mod log;
mod replay;
mod runner;
mod unpack;

pub use checkpoint::Checkpoint;
pub use clock::Clock;
pub use effect_runner::{Context, EffectRunner, NoEffects, Observing, Outcome, Requeue};
pub use envelope::{RecordEncoder, Stored};
pub use inbox::{Inbox, InboxMessage};
pub use jetstream::{
    Chain, JetStreamInbox, JetStreamLog, JournalStats, LoginFault, Nats, NatsConfig, Start, StartingState, Tls,
};
pub use log::{Draft, Entry, JournalWriter, Lease, Log, LogError, Resumed};
pub use replay::{Cause, Difference, Logic, Replay, Report};
pub use runner::{LeaderStatus, Monitor, Runner};

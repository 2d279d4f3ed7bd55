//! The journal on JetStream, the loop that every service runs, and replay.

mod clock;
mod effect_runner;
mod inbox;
mod jetstream;
mod log;
mod replay;
mod runner;

pub use clock::Clock;
pub use effect_runner::{Context, EffectRunner, NoEffects, Observing, Outcome, Requeue};
pub use inbox::{Inbox, InboxMessage};
pub use jetstream::{
    Chain, JetStreamInbox, JetStreamLog, JournalStats, LoginFault, Nats, NatsConfig, Start, StartingState, Tls,
};
pub use log::{Entry, JournalWriter, Lease, Log, LogError, Resumed};
pub use replay::{Cause, Difference, Logic, Replay, Report};
pub use runner::{LeaderStatus, Monitor, Runner};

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
pub use effect_runner::{Again, Context, EffectRunner, NoEffects, Observing, Outcome};
pub use envelope::{RecordEncoder, Stored};
pub use inbox::{Inbox, InboxMessage};
pub use jetstream::{Chain, Holdings, JetStreamInbox, JetStreamLog, LoginFault, Nats, NatsConfig, Opening, Start, Tls};
pub use log::{Draft, Entry, JournalWriter, Lease, Log, LogError, Resumed};
pub use replay::{Cause, Difference, Logic, Replay, Report};
pub use runner::{LeaderStatus, Monitor, Runner};

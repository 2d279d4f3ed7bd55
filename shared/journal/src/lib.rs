//! The journal on JetStream, the loop that every service runs, and replay.

mod checkpoint;
mod clock;
mod codec;
mod edge;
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
pub use edge::{Again, Context, Edge, NoEdge, Observing, Outcome};
pub use envelope::{Scribe, Stored};
pub use inbox::{Inbox, Letter};
pub use jetstream::{Chain, Holdings, JetStreamInbox, JetStreamLog, LoginFault, Nats, NatsConfig, Opening, Start, Tls};
pub use log::{Draft, Entry, Lease, Log, LogError, Pen, Resumed};
pub use replay::{Cause, Difference, Logic, Replay, Report};
pub use runner::{Monitor, Runner, Standing};

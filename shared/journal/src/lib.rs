//! The journal on JetStream, the loop that every service runs, and replay.

mod clock;
mod edge;
mod envelope;
mod jetstream;
mod log;
mod replay;
mod runner;

pub use clock::Clock;
pub use edge::{Again, Context, Edge, NoEdge, Observing, Outcome};
pub use envelope::Stored;
pub use jetstream::{Chain, JetStreamLog, Nats, NatsConfig, Tls};
pub use log::{Draft, Entry, Lease, Log, LogError, Pen};
pub use replay::{Cause, Difference, Logic, Replay, Report};
pub use runner::{Monitor, Runner, Standing};

//! The trait through which pod-observer reads demand events. JetStream and the simulator implement it.

use async_trait::async_trait;
use bytes::Bytes;
use loadline_state::demand::Position;
use tokio::sync::mpsc;

/// A message from another system, unchecked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InboxMessage {
    /// The last token of its subject.
    pub namespace: String,
    pub position: Position,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

#[async_trait]
pub trait Inbox: Send + Sync {
    /// Every message that has not been discarded, in order, and then each new one. It waits out any fault.
    fn open(&self) -> mpsc::Receiver<InboxMessage>;

    /// Sends each body to its namespace's subject for answers, in order.
    async fn answer(&self, answers: Vec<(String, Vec<u8>)>) -> anyhow::Result<()>;

    /// Removes this message and all before it.
    async fn discard(&self, through: Position) -> anyhow::Result<()>;
}

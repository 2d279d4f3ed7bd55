//! Reads a stream in order, and replaces its consumer whenever that breaks.
//!
//! The client's own ordered consumer is slow to notice a dead server, and would go on in a stream that was replaced.

use std::time::Duration;

use anyhow::anyhow;
use async_nats::{Message, StatusCode, Subscriber};
use bytes::Bytes;
use futures::StreamExt;
use loadline_formats::Stored;
use loadline_retry::Retry;
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::watch, time::Instant};

use super::{
    JetStreamLog,
    api::{CallError, RETRY_TIMEOUT, Stream, backoff},
    reset_detector::{JournalPosition, PositionStatus},
    stream_config::MAX_MESSAGE,
};
use crate::LogError;

/// One pull is open at a time, so these bound the memory that a slow reader takes.
const PULL_MESSAGES: usize = 2048;
const PULL_BYTES: usize = 4 * MAX_MESSAGE as usize;
const PULL_EXPIRY: Duration = Duration::from_secs(30);
/// A dead consumer shows after two missed heartbeats, which must be well within a lease. More would only cost CPU.
const MIN_HEARTBEAT: Duration = Duration::from_secs(1);
pub(super) const MAX_HEARTBEAT: Duration = Duration::from_secs(5);
/// How long the server keeps a consumer that nobody pulls from.
const INACTIVE_THRESHOLD: Duration = Duration::from_secs(30);

pub(super) struct Cursor {
    log: JetStreamLog,
    /// The last message read. It is hashed only when the stream may have been replaced.
    last: Option<(u64, Bytes)>,
    /// The sequence that the cursor started after.
    after: u64,
    consumer: Option<Consumer>,
    /// Whether a consumer broke while it may have been sending the next message.
    interrupted: bool,
    backoff: Retry,
}

struct Delivery {
    seq: u64,
    bytes: Bytes,
    /// `None` on a subject that belongs to no service.
    stored: Option<Stored>,
}

enum ReadError {
    Fault(CallError),
    Reset,
    /// Retention removed the first messages wanted, after they were seen to be there.
    Expired,
}

impl From<CallError> for ReadError {
    fn from(fault: CallError) -> Self {
        Self::Fault(fault)
    }
}

impl Cursor {
    pub(super) fn new(log: JetStreamLog, after: u64) -> Self {
        Self { log, last: None, after, consumer: None, interrupted: false, backoff: backoff() }
    }

    pub(super) fn position(&self) -> u64 {
        self.last.as_ref().map_or(self.after, |(seq, _)| *seq)
    }

    /// Returns the next message, retrying transient errors without end.
    pub(super) async fn next(&mut self) -> Result<Stored, LogError> {
        let mut warned: Option<Instant> = None;
        loop {
            match self.read_one().await {
                Ok(Some(Delivery { seq, bytes, stored })) => {
                    self.last = Some((seq, bytes));
                    match stored {
                        Some(stored) => return Ok(stored),
                        None => tracing::warn!(seq, "skipping a message on a subject that is no service's"),
                    }
                }
                Ok(None) => {}
                Err(ReadError::Fault(CallError::NoStream(_))) if self.last.is_some() => {
                    return Err(self.log.reset_detector.reset());
                }
                Err(ReadError::Reset) => return Err(self.log.reset_detector.reset()),
                Err(ReadError::Expired) => {
                    return Err(anyhow!("the messages after the checkpoint have just expired").into());
                }
                Err(ReadError::Fault(fault)) if fault.is_transient() => {
                    if warned.is_none_or(|at| at.elapsed() > RETRY_TIMEOUT) {
                        tracing::warn!(%fault, after = self.position(), "reading the journal was interrupted");
                        warned = Some(Instant::now());
                    }
                    self.interrupted |= self.consumer.take().is_some();
                    tokio::time::sleep(self.backoff.next_delay()).await;
                }
                Err(ReadError::Fault(fault)) => return Err(anyhow!(fault).context("cannot read the journal").into()),
            }
        }
    }

    async fn read_one(&mut self) -> Result<Option<Delivery>, ReadError> {
        let position = self.position();
        let Some(consumer) = &mut self.consumer else { return self.resume().await };
        let Some((seq, message)) = consumer.next().await? else {
            // A partitioned NATS replica still sends heartbeats, but no new messages.
            let stream_state = self.log.stream.info().await?.state;
            if stream_state.messages > 0 && stream_state.last_seq != position {
                self.consumer = None;
            }
            return Ok(None);
        };
        self.backoff.reset();
        // A consumer on a replica that lags starts earlier than it was asked to.
        if seq <= position {
            return Ok(None);
        }
        if position > 0 && seq > position + 1 {
            if self.last.is_none() && self.log.stream.info().await?.state.first_seq > position + 1 {
                return Err(ReadError::Expired);
            }
            self.check_position().await?;
            // The stream's leader may have a message that this NATS replica has lost.
            if self.log.stream.at(position + 1).await?.is_some() {
                return Err(CallError::Unanswered(format!("a NATS server left out message {}", position + 1)).into());
            }
            tracing::error!(from = position + 1, to = seq - 1, "messages are missing from the journal");
        }
        let stored = self.log.stored(seq, &message.subject, message.headers.as_ref(), message.payload.clone());
        Ok(Some(Delivery { seq, bytes: message.payload, stored }))
    }

    /// Reconnects. The position is checked last, so that whatever was fetched or opened belongs to the stream that
    /// passed the check.
    async fn resume(&mut self) -> Result<Option<Delivery>, ReadError> {
        let stream = &self.log.stream;
        if self.interrupted {
            // A message with malformed headers breaks the connection each time that a consumer sends it.
            let next = stream.next_on(">", self.position()).await?;
            self.check_position().await?;
            if self.last.is_none() && self.after > 0 && stream.info().await?.state.first_seq > self.after + 1 {
                return Err(ReadError::Expired);
            }
            self.interrupted = false;
            return Ok(next.map(|message| Delivery {
                seq: message.sequence,
                stored: self.log.stored(
                    message.sequence,
                    &message.subject,
                    Some(&message.headers),
                    message.payload.clone(),
                ),
                bytes: message.payload,
            }));
        }
        let heartbeat = (self.log.lease_period / 6).clamp(MIN_HEARTBEAT, MAX_HEARTBEAT);
        let consumer = Consumer::create(stream, self.position() + 1, heartbeat).await?;
        self.check_position().await?;
        self.consumer = Some(consumer);
        Ok(None)
    }

    async fn check_position(&self) -> Result<(), ReadError> {
        let Some((seq, bytes)) = &self.last else { return Ok(()) };
        match JournalPosition::of(*seq, bytes).status(&self.log.stream).await? {
            PositionStatus::Kept => Ok(()),
            PositionStatus::Expired { through } if through == *seq => Ok(()),
            PositionStatus::Expired { through } => {
                tracing::error!(from = seq + 1, through, "retention removed messages before they were read");
                Err(ReadError::Reset)
            }
            PositionStatus::Lost => {
                tracing::error!(seq, "the last message read is gone or changed: the journal was wiped or restored");
                Err(ReadError::Reset)
            }
        }
    }
}

/// A pull consumer that lives in one server's memory, and takes no acks.
pub(super) struct Consumer {
    stream: Stream,
    name: String,
    inbox: String,
    subscriber: Subscriber,
    disconnects: watch::Receiver<()>,
    heartbeat: Duration,
    delivered: u64,
    pulls: u64,
    /// The messages and bytes that the open pull may still bring.
    left: (usize, usize),
}

impl Consumer {
    pub(super) async fn create(stream: &Stream, from: u64, heartbeat: Duration) -> Result<Self, CallError> {
        #[derive(Deserialize)]
        struct Created {
            name: String,
        }
        let disconnects = stream.nats.disconnects();
        let config = json!({
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": from,
            "ack_policy": "none",
            "num_replicas": 1,
            "mem_storage": true,
            "inactive_threshold": INACTIVE_THRESHOLD.as_nanos() as u64,
        });
        let request = json!({ "stream_name": stream.name, "config": config });
        let Created { name } = stream.call("CONSUMER.CREATE", request).await?;
        let inbox = stream.nats.client().new_inbox();
        let subscriber = stream.nats.client().subscribe(format!("{inbox}.*")).await.map_err(broken)?;
        Ok(Self {
            stream: stream.clone(),
            name,
            inbox,
            subscriber,
            disconnects,
            heartbeat,
            delivered: 0,
            pulls: 0,
            left: (0, 0),
        })
    }

    /// The next message with its sequence in the stream, or `None` after a whole pull has brought nothing.
    pub(super) async fn next(&mut self) -> Result<Option<(u64, Message)>, CallError> {
        loop {
            if self.left.0 == 0 || self.left.1 == 0 {
                self.pull().await?;
            }
            let message = tokio::select! {
                biased;
                message = self.subscriber.next() => message.ok_or_else(|| broken("the connection is closed"))?,
                _ = self.disconnects.changed() => return Err(broken("the connection broke")),
                () = tokio::time::sleep(self.heartbeat * 2 + MIN_HEARTBEAT / 2) => return Err(broken("its heartbeats stopped")),
            };
            if let Some((seq, delivered)) = message.reply.as_deref().and_then(sequences) {
                self.delivered += 1;
                if delivered != self.delivered {
                    return Err(broken("a message was lost on the way"));
                }
                self.left = (self.left.0 - 1, self.left.1.saturating_sub(message.length));
                return Ok(Some((seq, message)));
            }
            if message.subject.as_str() != self.reply_subject() {
                continue;
            }
            let description = message.description.as_deref().unwrap_or("it is gone");
            match message.status {
                Some(StatusCode::IDLE_HEARTBEAT) => {}
                Some(StatusCode::TIMEOUT) => {
                    if std::mem::take(&mut self.left).0 == PULL_MESSAGES {
                        return Ok(None);
                    }
                }
                Some(StatusCode::REQUEST_TERMINATED) if description.contains("MaxBytes") => self.left = (0, 0),
                _ => return Err(broken(description)),
            }
        }
    }

    async fn pull(&mut self) -> Result<(), CallError> {
        self.pulls += 1;
        self.left = (PULL_MESSAGES, PULL_BYTES);
        let request = json!({
            "batch": PULL_MESSAGES,
            "max_bytes": PULL_BYTES,
            "expires": PULL_EXPIRY.as_nanos() as u64,
            "idle_heartbeat": self.heartbeat.as_nanos() as u64,
        });
        let subject = format!("$JS.API.CONSUMER.MSG.NEXT.{}.{}", self.stream.name, self.name);
        let client = self.stream.nats.client();
        client.publish_with_reply(subject, self.reply_subject(), request.to_string().into()).await.map_err(broken)
    }

    /// Differs for each pull, so that the end of an old pull is not taken for the end of this one.
    fn reply_subject(&self) -> String {
        format!("{}.{}", self.inbox, self.pulls)
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let client = self.stream.nats.client().clone();
        let subject = format!("$JS.API.CONSUMER.DELETE.{}.{}", self.stream.name, self.name);
        // If this fails, the server removes the consumer a little later by itself.
        runtime.spawn(async move { client.request(subject, Bytes::new()).await.is_ok() });
    }
}

fn broken(why: impl std::fmt::Display) -> CallError {
    CallError::Unanswered(format!("the consumer stopped: {why}"))
}

/// The stream's and the consumer's sequence, from an ack subject. Its longer form has two more tokens in front.
fn sequences(reply: &str) -> Option<(u64, u64)> {
    let tokens = reply.strip_prefix("$JS.ACK.")?.split('.');
    let before = if tokens.clone().count() == 7 { 3 } else { 5 };
    let mut numbers = tokens.skip(before).map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

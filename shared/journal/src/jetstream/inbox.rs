//! The inbox of demand events, a stream of its own for each cluster.
//!
//! The journal records how far the inbox has been read, so nothing is acknowledged: what has been answered is purged. A
//! durable consumer would duplicate that record, and would redeliver out of order.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::{HeaderMap, Request, Subscriber, jetstream::message::StreamMessage};
use async_trait::async_trait;
use bytes::Bytes;
use loadline_retry::Retry;
use loadline_state::{Role, demand::Position};
use loadline_types::{demand::DemandLimits, names};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::sync::{OnceCell, mpsc};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Nats, NatsConfig,
    api::{RETRY_TIMEOUT, Stream},
    cursor::Consumer,
    streams,
};
use crate::{Inbox, InboxMessage};

const READ_AHEAD: usize = 2_048;
/// The most unread messages of one namespace, so that a flood of small ones leaves room for other namespaces.
const BACKLOG: u32 = 200_000;
const DUPLICATE_WINDOW: Duration = Duration::from_secs(120);
/// How many messages are fetched singly after a broken connection, before a consumer is trusted again.
const FETCHED_SINGLY: usize = 1_000;

fn stream(nats: &Nats, cluster: &str) -> Stream {
    Stream { nats: nats.clone(), name: format!("loadline_inbox_{cluster}") }
}

fn subject(kind: &str, cluster: &str, namespace: &str) -> Result<String> {
    ensure!(names::is_dns_label(cluster), "{cluster:?} is not the name of a cluster");
    ensure!(names::is_dns_label(namespace), "{namespace:?} is not the name of a namespace");
    Ok(format!("loadline.{kind}.{cluster}.{namespace}"))
}

impl Nats {
    /// Stores a demand in a cluster's inbox, and gives its sequence there. It tries once.
    pub async fn send_demand(&self, cluster: &str, namespace: &str, body: Vec<u8>) -> Result<u64> {
        #[derive(Deserialize)]
        struct Ack {
            seq: std::num::NonZeroU64,
        }
        let (subject, request) = (subject("inbox", cluster, namespace)?, Request::new().payload(body.into()));
        let ack = stream(self, cluster).request::<Ack>(subject, request).await;
        Ok(ack.with_context(|| format!("cannot send to the inbox of {cluster}, which pod-observer creates"))?.seq.get())
    }

    /// The answers to a namespace's demands, from now on.
    pub async fn demand_answers(&self, cluster: &str, namespace: &str) -> Result<Subscriber> {
        Ok(self.client().subscribe(subject("demands", cluster, namespace)?).await?)
    }
}

/// The inbox has a connection of its own, because any publisher can break one with a malformed header.
#[derive(Clone)]
pub struct JetStreamInbox {
    config: NatsConfig,
    cluster: String,
    stream: Arc<OnceCell<Stream>>,
    stop: CancellationToken,
}

impl JetStreamInbox {
    /// Connects on first use, and delivers nothing after `stop`.
    pub fn new(config: NatsConfig, cluster: &str, stop: CancellationToken) -> Self {
        Self { config, cluster: cluster.to_owned(), stream: Arc::default(), stop }
    }

    async fn stream(&self) -> Result<&Stream> {
        let connect = async || Ok(stream(&Nats::connect(&self.config, Role::PodObserver.name()).await?, &self.cluster));
        self.stream.get_or_try_init(connect).await
    }

    fn settings(&self) -> Value {
        let nanos = |period: Duration| i64::try_from(period.as_nanos()).unwrap_or(i64::MAX);
        json!({
            "subjects": [format!("loadline.inbox.{}.*", self.cluster)],
            "storage": "file",
            "retention": "limits",
            "discard": "new",
            "discard_new_per_subject": true,
            "allow_rollup_hdrs": false,
            "max_msgs_per_subject": BACKLOG,
            // Above loadline's own limit, so that a message which is somewhat too large gets an answer.
            "max_msg_size": 4 * DemandLimits::MESSAGE_BYTES,
            "max_age": nanos(self.config.retention),
            "max_bytes": self.config.max_bytes / 4,
            "num_replicas": self.config.replicas,
            "duplicate_window": nanos(DUPLICATE_WINDOW.min(self.config.retention)),
        })
    }

    async fn deliver(&self, sender: mpsc::Sender<InboxMessage>) {
        let mut forwarder = Forwarder { sender, reached: Position::default() };
        let mut retry = Retry::new(Duration::from_millis(20), Duration::from_secs(2));
        let (mut interrupted, mut last_logged) = (false, String::new());
        loop {
            let before = forwarder.reached;
            let Err(error) = self.read(&mut forwarder, interrupted).await;
            if forwarder.reached != before {
                retry.reset();
            }
            let cause = format!("{error:#}");
            if cause != last_logged {
                tracing::warn!("reading the inbox was interrupted: {cause}");
            }
            (interrupted, last_logged) = (true, cause);
            tokio::time::sleep(retry.next_delay()).await;
        }
    }

    /// Starts at the inbox's first message every time, so that it need not know whether the stream is the same one.
    async fn read(&self, forwarder: &mut Forwarder, interrupted: bool) -> Result<std::convert::Infallible> {
        let stream = self.stream().await?;
        streams::ensure(stream, self.settings()).await?;
        let (mut after, mut singly) = (0, if interrupted { FETCHED_SINGLY } else { 0 });
        // A message with malformed headers breaks the connection each time that a consumer sends it.
        while singly > 0
            && let Some(message) = stream.next_on(">", after).await?
        {
            after = message.sequence;
            let position = position_of(&message);
            singly -= usize::from(!forwarder.reached.covers(position));
            forwarder.forward(&message.subject, position, Some(&message.headers), message.payload).await?;
        }
        let mut consumer = Consumer::create(stream, after + 1, super::cursor::MAX_HEARTBEAT).await?;
        loop {
            let Some((sequence, message)) = consumer.next().await? else {
                // A partitioned NATS replica still sends heartbeats, but no new messages.
                let stream_state = stream.info().await?.state;
                ensure!(stream_state.messages == 0 || stream_state.last_seq <= after, "its consumer has fallen behind");
                continue;
            };
            after = sequence;
            let nanos = message.reply.as_deref().and_then(stored_at).context("a message came without its time")?;
            let position = Position { sequence, nanos };
            forwarder.forward(&message.subject, position, message.headers.as_ref(), message.payload).await?;
        }
    }
}

struct Forwarder {
    sender: mpsc::Sender<InboxMessage>,
    reached: Position,
}

impl Forwarder {
    async fn forward(&mut self, subject: &str, at: Position, headers: Option<&HeaderMap>, body: Bytes) -> Result<()> {
        if self.reached.covers(at) {
            return Ok(());
        }
        self.reached.advance(at);
        let first_values = headers.into_iter().flat_map(HeaderMap::iter);
        let headers = first_values.filter_map(|(name, values)| Some((name.to_string(), values.first()?.to_string())));
        let namespace = subject.rsplit('.').next().unwrap_or_default().to_owned();
        let message = InboxMessage { namespace, position: at, headers: headers.collect(), body };
        self.sender.send(message).await.map_err(|_| anyhow!("nobody reads it any more"))
    }
}

fn position_of(message: &StreamMessage) -> Position {
    Position { sequence: message.sequence, nanos: message.time.unix_timestamp_nanos().try_into().unwrap_or(0) }
}

/// When a message was stored, from its ack subject. The subject's longer form has two more tokens in front.
fn stored_at(reply: &str) -> Option<i64> {
    let mut tokens = reply.strip_prefix("$JS.ACK.")?.split('.');
    let before = if tokens.clone().count() == 7 { 5 } else { 7 };
    tokens.nth(before)?.parse().ok()
}

#[async_trait]
impl Inbox for JetStreamInbox {
    fn open(&self) -> mpsc::Receiver<InboxMessage> {
        let (sender, receiver) = mpsc::channel(READ_AHEAD);
        let inbox = self.clone();
        let reading = async move {
            tokio::select! {
                biased;
                () = inbox.stop.cancelled() => {}
                () = sender.closed() => {}
                () = inbox.deliver(sender.clone()) => {}
            }
        };
        tokio::spawn(reading.in_current_span());
        receiver
    }

    async fn answer(&self, answers: Vec<(String, Vec<u8>)>) -> Result<()> {
        let nats = &self.stream().await?.nats;
        ensure!(nats.is_connected(), "there is no connection to NATS");
        // A subject that is too long would make the server hang up.
        let answerable = |token: &str| token.len() <= 253 && token.bytes().all(|byte| byte.is_ascii_graphic());
        let sending = async {
            for (namespace, body) in answers.into_iter().filter(|(namespace, _)| answerable(namespace)) {
                nats.client().publish(format!("loadline.demands.{}.{namespace}", self.cluster), body.into()).await?;
            }
            Ok(nats.client().flush().await?)
        };
        tokio::time::timeout(RETRY_TIMEOUT, sending).await.context("NATS takes no answers")?
    }

    async fn discard(&self, through: Position) -> Result<()> {
        let stream = self.stream().await?;
        // If the inbox was recreated, these sequences belong to unread messages.
        if stream.at(through.sequence).await?.is_some_and(|message| position_of(&message) == through) {
            stream.call::<IgnoredAny>("STREAM.PURGE", json!({ "seq": through.sequence + 1 })).await?;
        }
        Ok(())
    }
}

//! Single calls to JetStream. They are made by hand, so that the subjects used and the error codes are in plain view.

use std::time::Duration;

use anyhow::anyhow;
use async_nats::{
    HeaderMap, Request, RequestErrorKind,
    connection::State,
    jetstream::{message::StreamMessage, stream::RawMessage},
};
use bytes::Bytes;
use loadline_retry::Retry;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Nats;
use crate::LogError;

/// A call that arrives during an election is never answered, so it is better sent again soon.
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a call is retried: three NATS leader elections at their slowest.
pub(super) const RETRY_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const TRACE_HEADER: &str = "traceparent";

const NO_MESSAGE: u32 = 10037;
const NO_STREAM: u32 = 10059;
const WRONG_LAST_SEQUENCE: u32 = 10071;
/// No leader, no peers yet, or another write in flight.
const TRANSIENT_CODES: [u32; 7] = [10004, 10005, 10008, 10009, 10118, 10158, 10164];

#[derive(Debug, thiserror::Error)]
pub(super) enum CallError {
    #[error("the stream {0} does not exist yet; pod-observer creates it")]
    NoStream(String),
    #[error("NATS refuses: {description} (error {code})")]
    Refused { code: u32, description: String },
    /// The call may have taken effect, or may yet.
    #[error("{0}")]
    Unanswered(String),
}

impl CallError {
    pub(super) fn is_transient(&self) -> bool {
        match self {
            Self::NoStream(_) => false,
            Self::Refused { code, .. } => TRANSIENT_CODES.contains(code),
            Self::Unanswered(_) => true,
        }
    }
}

impl From<CallError> for LogError {
    fn from(fault: CallError) -> Self {
        Self::Unavailable(anyhow!(fault))
    }
}

/// Spaces out the retries of one operation, and ends them at a deadline.
pub(super) struct Attempts {
    retry: Retry,
    deadline: Instant,
}

impl Attempts {
    pub(super) fn new() -> Self {
        Self { retry: backoff(), deadline: Instant::now() + RETRY_TIMEOUT }
    }

    /// Sleeps until the next attempt, or returns the error if it is permanent or the deadline has passed.
    pub(super) async fn after(&mut self, fault: CallError) -> Result<(), CallError> {
        if !fault.is_transient() || Instant::now() >= self.deadline {
            return Err(fault);
        }
        tracing::debug!(%fault, "trying NATS again");
        tokio::time::sleep(self.retry.next_delay()).await;
        Ok(())
    }
}

pub(super) fn backoff() -> Retry {
    Retry::new(Duration::from_millis(10), Duration::from_millis(400))
}

/// Retries a call through transient errors.
pub(super) async fn with_retries<T, F: Future<Output = Result<T, CallError>>>(
    call: impl Fn() -> F,
) -> Result<T, CallError> {
    let mut attempts = Attempts::new();
    loop {
        match call().await {
            Ok(value) => return Ok(value),
            Err(fault) => attempts.after(fault).await?,
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Info {
    pub config: serde_json::Map<String, Value>,
    pub state: StreamState,
}

#[derive(Clone, Copy, Deserialize)]
pub(super) struct StreamState {
    pub messages: u64,
    pub bytes: u64,
    pub first_seq: u64,
    pub last_seq: u64,
}

/// One stream on the server.
#[derive(Clone, Debug)]
pub(super) struct Stream {
    pub nats: Nats,
    pub name: String,
}

impl Stream {
    pub(super) async fn info(&self) -> Result<Info, CallError> {
        self.call("STREAM.INFO", json!({})).await
    }

    pub(super) async fn at(&self, seq: u64) -> Result<Option<StreamMessage>, CallError> {
        self.get(json!({ "seq": seq })).await
    }

    pub(super) async fn last_on(&self, subject: &str) -> Result<Option<StreamMessage>, CallError> {
        self.get(json!({ "last_by_subj": subject })).await
    }

    pub(super) async fn next_on(&self, subject: &str, after: u64) -> Result<Option<StreamMessage>, CallError> {
        self.get(json!({ "seq": after + 1, "next_by_subj": subject })).await
    }

    /// Asks the stream's leader, since any other replica may lag.
    async fn get(&self, query: Value) -> Result<Option<StreamMessage>, CallError> {
        #[derive(Deserialize)]
        struct Found {
            message: RawMessage,
        }
        let raw = match self.call::<Found>("STREAM.MSG.GET", query).await {
            Ok(found) => found.message,
            Err(CallError::Refused { code: NO_MESSAGE, .. }) => return Ok(None),
            Err(fault) => return Err(fault),
        };
        // The server stores headers that the client cannot parse.
        let message = raw.clone().try_into().or_else(|_| RawMessage { headers: None, ..raw }.try_into());
        message.map(Some).map_err(|error| CallError::Unanswered(format!("NATS sent an unreadable message: {error}")))
    }

    /// Stores a message if the subject's last sequence is `expected`, and returns its sequence. Otherwise returns
    /// `None`.
    pub(super) async fn publish(
        &self,
        subject: &str,
        expected: u64,
        body: Bytes,
        trace: Option<&str>,
    ) -> Result<Option<u64>, CallError> {
        #[derive(Deserialize)]
        struct Ack {
            seq: std::num::NonZeroU64,
        }
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Expected-Last-Subject-Sequence", expected.to_string());
        if let Some(trace) = trace {
            headers.insert(TRACE_HEADER, trace);
        }
        match self.request::<Ack>(subject.into(), Request::new().headers(headers).payload(body)).await {
            Ok(ack) => Ok(Some(ack.seq.get())),
            Err(CallError::Refused { code: WRONG_LAST_SEQUENCE, .. }) => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub(super) async fn call<T: DeserializeOwned>(&self, verb: &str, body: Value) -> Result<T, CallError> {
        self.request(format!("$JS.API.{verb}.{}", self.name), Request::new().payload(body.to_string().into())).await
    }

    pub(super) async fn request<T: DeserializeOwned>(&self, subject: String, request: Request) -> Result<T, CallError> {
        #[derive(Deserialize)]
        struct Reply {
            error: Option<Refusal>,
        }
        #[derive(Deserialize)]
        struct Refusal {
            #[serde(default)]
            err_code: u32,
            #[serde(default)]
            description: String,
        }

        let (client, mut disconnects) = (self.nats.client(), self.nats.disconnects());
        // The client would queue the call, and send it long after it was given up.
        if client.connection_state() == State::Disconnected {
            return Err(CallError::Unanswered("there is no connection to NATS".into()));
        }
        let sent = client.send_request(subject.clone(), request.timeout(None));
        let answer = tokio::select! {
            biased;
            answer = tokio::time::timeout(CALL_TIMEOUT, sent) => answer,
            _ = disconnects.changed() => return Err(CallError::Unanswered("the connection to NATS broke".into())),
        };
        let reply = match answer {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) if error.kind() == RequestErrorKind::NoResponders => {
                return Err(CallError::Unanswered(format!(
                    "nothing serves {subject}: JetStream is off, or has no leader"
                )));
            }
            Ok(Err(error)) => return Err(CallError::Unanswered(format!("cannot send to {subject}: {error}"))),
            Err(_) => {
                let why = format!("no answer on {subject}: JetStream has no leader, or this user lacks a permission");
                return Err(CallError::Unanswered(why));
            }
        };
        let unreadable = |error| CallError::Unanswered(format!("the answer on {subject} is unreadable: {error}"));
        match serde_json::from_slice::<Reply>(&reply.payload).map_err(unreadable)?.error {
            None => serde_json::from_slice(&reply.payload).map_err(unreadable),
            Some(Refusal { err_code: NO_STREAM, .. }) => Err(CallError::NoStream(self.name.clone())),
            Some(Refusal { err_code, description }) => Err(CallError::Refused { code: err_code, description }),
        }
    }
}

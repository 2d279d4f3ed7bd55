//! Reports a journal's size and its leases' expiry, without reading its messages.

use loadline_formats::Stored;
use loadline_state::Role;
use loadline_types::{Period, Timestamp};
use serde::Deserialize;

use super::{JetStreamLog, api::with_retries, stream_config::LEASE_BUCKET};
use crate::LogError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JournalStats {
    pub messages: u64,
    pub bytes: u64,
    pub last_seq: u64,
    /// The time of the oldest message.
    pub since: Option<Timestamp>,
}

impl JetStreamLog {
    pub async fn stats(&self) -> Result<JournalStats, LogError> {
        self.check_name()?;
        let stream_state = with_retries(|| self.stream.info()).await?.state;
        let first = with_retries(|| self.stream.next_on(">", 0)).await?;
        let first =
            first.map(|message| Stored { seq: 0, role: Role::PodObserver, bytes: message.payload, trace: None });
        let since = first.and_then(|stored| stored.decode().ok()).map(|record| record.now);
        Ok(JournalStats {
            messages: stream_state.messages,
            bytes: stream_state.bytes,
            last_seq: stream_state.last_seq,
            since,
        })
    }

    /// When a service's lease runs out, by the server's clock; `None` if it is vacant. It asks only once, since a
    /// reader may lack the permission.
    pub async fn lease_ends(&self, role: Role) -> Result<Option<Timestamp>, LogError> {
        #[derive(Deserialize)]
        struct Holder {
            period_ms: i64,
        }
        let message = self.leases.last_on(&format!("$KV.{LEASE_BUCKET}.{}.{role}", self.cluster)).await?;
        Ok(message.and_then(|message| {
            let holder: Holder = serde_json::from_slice(&message.payload).ok()?;
            let renewed =
                Timestamp(message.time.unix_timestamp().saturating_mul(1_000) + i64::from(message.time.millisecond()));
            Some(renewed + Period::millis(holder.period_ms))
        }))
    }
}

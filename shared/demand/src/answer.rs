//! The reply that a publisher gets to a demand.

use loadline_state::demand::{Progress, RefusalReason, Status, StatusUpdate};
use loadline_types::WaitReason;
use serde::{Deserialize, Serialize};

use crate::Refusal;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// Missing only if the message had none that could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub status: Status,
    /// The message's sequence in the inbox, as JetStream's ack gives it.
    pub sequence: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// The CloudEvent's `id`, in the first answer to one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reason {
    Refused(RefusalReason),
    Waits(WaitReason),
}

impl Answer {
    pub fn new(id: Option<String>, status: Status, sequence: u64) -> Self {
        Self { id, status, sequence, revision: None, event_id: None, reason: None, field: None, detail: None }
    }

    #[must_use]
    pub fn refusing(self, refusal: Refusal) -> Self {
        let Refusal { reason, field, detail } = refusal;
        Self { status: Status::Refused, reason: Some(Reason::Refused(reason)), field, detail: Some(detail), ..self }
    }

    #[must_use]
    pub fn reporting(self, progress: &Progress) -> Self {
        let detail = Some(progress.detail.clone()).filter(|detail| !detail.is_empty());
        Self { status: progress.status, reason: progress.reason.map(Reason::Waits), detail, ..self }
    }

    pub fn from_json(body: &[u8]) -> serde_json::Result<Self> {
        serde_json::from_slice(body)
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).unwrap_or_default()
    }
}

impl From<&StatusUpdate> for Answer {
    fn from(update: &StatusUpdate) -> Self {
        let answer = Self::new(Some(update.demand.name().to_owned()), update.progress.status, update.sequence);
        Self { revision: update.revision, ..answer }.reporting(&update.progress)
    }
}

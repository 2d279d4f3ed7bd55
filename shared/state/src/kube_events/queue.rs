//! The Kubernetes Events that the journal calls for, queued until scaler-executor has recorded them.

use std::collections::VecDeque;

use loadline_types::Key;
use serde::{Deserialize, Serialize};

/// Beyond this many, the oldest Events are dropped. The journal still has what caused them.
const MAX_QUEUED_EVENTS: usize = 4_096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct KubeEvent {
    pub id: u64,
    pub about: InvolvedObject,
    pub reason: String,
    pub message: String,
    pub warning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum InvolvedObject {
    Pods(Vec<Key>),
    Node(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct KubeEventQueue {
    /// Oldest first.
    #[serde(rename = "notices")]
    pending_kube_events: VecDeque<KubeEvent>,
    #[serde(rename = "last_notice")]
    last_id: u64,
}

impl KubeEventQueue {
    pub(super) fn pending(&self) -> &VecDeque<KubeEvent> {
        &self.pending_kube_events
    }

    pub(super) fn push(&mut self, about: InvolvedObject, reason: &str, message: &str, warning: bool) {
        if self.pending_kube_events.len() >= MAX_QUEUED_EVENTS {
            self.pending_kube_events.pop_front();
        }
        self.last_id += 1;
        let (reason, message) = (reason.to_owned(), message.to_owned());
        self.pending_kube_events.push_back(KubeEvent { id: self.last_id, about, reason, message, warning });
    }

    pub(crate) fn drop_through(&mut self, id: u64) {
        self.pending_kube_events.retain(|event| event.id > id);
    }
}

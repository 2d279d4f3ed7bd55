//! The Kubernetes Events that the journal calls for, queued until scaler-executor has recorded them.

use std::collections::VecDeque;

use loadline_types::Key;
use serde::{Deserialize, Serialize};

/// Beyond this many, the oldest notices are dropped: the journal still has them.
const MOST_NOTICES: usize = 4_096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Notice {
    pub id: u64,
    pub about: About,
    pub reason: String,
    pub message: String,
    pub warning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum About {
    Pods(Vec<Key>),
    Node(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Notices {
    /// Oldest first.
    notices: VecDeque<Notice>,
    last_notice: u64,
}

impl Notices {
    pub(super) fn pending(&self) -> &VecDeque<Notice> {
        &self.notices
    }

    pub(super) fn push(&mut self, about: About, reason: &str, message: &str, warning: bool) {
        if self.notices.len() >= MOST_NOTICES {
            self.notices.pop_front();
        }
        self.last_notice += 1;
        let (reason, message) = (reason.to_owned(), message.to_owned());
        self.notices.push_back(Notice { id: self.last_notice, about, reason, message, warning });
    }

    pub(crate) fn drop_through(&mut self, id: u64) {
        self.notices.retain(|notice| notice.id > id);
    }
}

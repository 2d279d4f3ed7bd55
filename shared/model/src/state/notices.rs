//! The Kubernetes Events that the journal calls for, queued until the executor has written them.

use serde::{Deserialize, Serialize};

use super::State;
use crate::{Buy, Failure, Key, Leaving, RemoveReason, Wait, WaitReason};

/// Beyond this many, the oldest notices are dropped: the journal still has them.
const MOST_NOTICES: usize = 4_096;
const PODS_PER_NOTICE: usize = 50;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub id: u64,
    pub about: About,
    pub reason: String,
    pub message: String,
    pub warning: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum About {
    Pods(Vec<Key>),
    Node(String),
}

impl State {
    pub(crate) fn notice(&mut self, about: About, reason: &str, message: &str, warning: bool) {
        if self.is_dry_run() {
            return;
        }
        if self.notices.len() >= MOST_NOTICES {
            self.notices.pop_front();
        }
        self.last_notice += 1;
        let (reason, message) = (reason.to_owned(), message.to_owned());
        self.notices.push_back(Notice { id: self.last_notice, about, reason, message, warning });
    }

    pub(crate) fn notice_pods(
        &mut self,
        pods: impl IntoIterator<Item = Key>,
        reason: &str,
        message: &str,
        warning: bool,
    ) {
        for chunk in pods.into_iter().collect::<Vec<_>>().chunks(PODS_PER_NOTICE) {
            self.notice(About::Pods(chunk.to_vec()), reason, message, warning);
        }
    }

    pub(super) fn notice_wait(&mut self, pods: Vec<Key>, wait: &Wait) {
        // These pass within moments, and the scheduler's own Event says more.
        if !matches!(wait.reason, WaitReason::HasRoom | WaitReason::Nominated | WaitReason::TiedToNode) {
            let message = format!("No node is bought for this pod: {}", wait.detail);
            self.notice_pods(pods, &format!("{:?}", wait.reason), &message, wait.reason != WaitReason::Policy);
        }
    }

    pub(super) fn notice_bought(&mut self, buy: &Buy) {
        let Buy { id, size, pool, price, .. } = buy;
        let message = format!("Bought a node for this pod: {size} in pool {pool}, at {price} an hour (purchase {id})");
        self.notice_pods(buy.pods.clone(), "NodeBought", &message, false);
    }

    pub(super) fn notice_failure(&mut self, buy: &Buy, failure: &Failure) {
        let message = format!("Could not get a node of size {} for this pod: {}", buy.size, failure.detail);
        self.notice_pods(buy.pods.clone(), "PurchaseFailed", &message, true);
    }

    pub(super) fn notice_leaving(&mut self, leaving: &Leaving, reason: RemoveReason) {
        if let Some(node) = leaving.node.as_ref().filter(|_| reason == RemoveReason::Reboot) {
            self.notice_node(node, "Rebooting", "Rebooting this node, as it is sick");
        } else if let Some(node) = &leaving.node {
            let message =
                format!("Giving back this node, which costs {} an hour: {}", leaving.price, reason.sentence());
            self.notice(About::Node(node.clone()), "Removing", &message, false);
        }
    }

    pub(super) fn notice_node(&mut self, node: &str, reason: &str, warning: &str) {
        self.notice(About::Node(node.to_owned()), reason, warning, true);
    }

    pub(super) fn notice_orphan(&mut self, node: &str, detail: &str) {
        self.notice(About::Node(node.to_owned()), "Orphaned", &format!("This node is in no pool: {detail}"), true);
    }

    pub(super) fn notice_spared(&mut self, node: &str, why: &str) {
        self.notice(About::Node(node.to_owned()), "RemovalCalledOff", &format!("Keeping this node: {why}"), true);
    }
}

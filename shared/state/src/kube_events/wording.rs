//! The reason and the message of each Kubernetes Event.

use std::collections::VecDeque;

use loadline_types::{Key, RemoveReason, Wait, WaitReason};

use super::{InvolvedObject, KubeEvent};
use crate::{Buy, Candidate, Failure, State};

const PODS_PER_NOTICE: usize = 50;

impl State {
    pub fn pending_kube_events(&self) -> &VecDeque<KubeEvent> {
        self.kube_events.pending()
    }

    pub(crate) fn notice(&mut self, about: InvolvedObject, reason: &str, message: &str, warning: bool) {
        if self.is_dry_run() {
            return;
        }
        self.kube_events.push(about, reason, message, warning);
    }

    pub(crate) fn notice_pods(
        &mut self,
        pods: impl IntoIterator<Item = Key>,
        reason: &str,
        message: &str,
        warning: bool,
    ) {
        for chunk in pods.into_iter().collect::<Vec<_>>().chunks(PODS_PER_NOTICE) {
            self.notice(InvolvedObject::Pods(chunk.to_vec()), reason, message, warning);
        }
    }

    pub(crate) fn notice_wait(&mut self, pods: Vec<Key>, wait: &Wait) {
        // These pass within moments, and the scheduler's own Event says more.
        if !matches!(wait.reason, WaitReason::HasRoom | WaitReason::Nominated | WaitReason::TiedToNode) {
            let message = format!("No node is bought for this pod: {}", wait.detail);
            self.notice_pods(pods, &format!("{:?}", wait.reason), &message, wait.reason != WaitReason::Policy);
        }
    }

    pub(crate) fn notice_bought(&mut self, buy: &Buy) {
        let Buy { id, size, pool, price, .. } = buy;
        let message = format!("Bought a node for this pod: {size} in pool {pool}, at {price} an hour (purchase {id})");
        self.notice_pods(buy.pods.clone(), "NodeBought", &message, false);
    }

    pub(crate) fn notice_failure(&mut self, buy: &Buy, failure: &Failure) {
        let message = format!("Could not get a node of size {} for this pod: {}", buy.size, failure.detail);
        self.notice_pods(buy.pods.clone(), "PurchaseFailed", &message, true);
    }

    pub(crate) fn notice_leaving(&mut self, candidate: &Candidate, reason: RemoveReason) {
        if let Some(node) = candidate.node.as_ref().filter(|_| reason == RemoveReason::Reboot) {
            self.notice_node(node, "Rebooting", "Rebooting this node, as it is sick");
        } else if let Some(node) = &candidate.node {
            let message =
                format!("Giving back this node, which costs {} an hour: {}", candidate.price, reason.sentence());
            self.notice(InvolvedObject::Node(node.clone()), "Removing", &message, false);
        }
    }

    pub(crate) fn notice_node(&mut self, node: &str, reason: &str, warning: &str) {
        self.notice(InvolvedObject::Node(node.to_owned()), reason, warning, true);
    }

    pub(crate) fn notice_orphan(&mut self, node: &str, detail: &str) {
        self.notice(
            InvolvedObject::Node(node.to_owned()),
            "Orphaned",
            &format!("This node is in no pool: {detail}"),
            true,
        );
    }

    pub(crate) fn notice_spared(&mut self, node: &str, why: &str) {
        self.notice(
            InvolvedObject::Node(node.to_owned()),
            "RemovalCalledOff",
            &format!("Keeping this node: {why}"),
            true,
        );
    }
}

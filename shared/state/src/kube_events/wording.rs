//! The reason and the message of each Kubernetes Event.

use std::collections::VecDeque;

use loadline_types::{Key, PendingCause, RemoveReason, WaitReason};

use super::{InvolvedObject, KubeEvent};
use crate::{Candidate, Failure, PurchaseSpec, State};

const PODS_PER_EVENT: usize = 50;

impl State {
    pub fn pending_kube_events(&self) -> &VecDeque<KubeEvent> {
        self.kube_events.pending()
    }

    pub(crate) fn queue_kube_event(&mut self, about: InvolvedObject, reason: &str, message: &str, warning: bool) {
        if self.is_dry_run() {
            return;
        }
        self.kube_events.push(about, reason, message, warning);
    }

    pub(crate) fn queue_pod_event(
        &mut self,
        pods: impl IntoIterator<Item = Key>,
        reason: &str,
        message: &str,
        warning: bool,
    ) {
        for chunk in pods.into_iter().collect::<Vec<_>>().chunks(PODS_PER_EVENT) {
            self.queue_kube_event(InvolvedObject::Pods(chunk.to_vec()), reason, message, warning);
        }
    }

    pub(crate) fn queue_pending_event(&mut self, pods: Vec<Key>, wait: &PendingCause) {
        // These reasons pass within moments, and the scheduler's own Event says more.
        if !matches!(wait.reason, WaitReason::HasRoom | WaitReason::Nominated | WaitReason::TiedToNode) {
            let message = format!("No node is provisioned for this pod: {}", wait.detail);
            self.queue_pod_event(pods, &format!("{:?}", wait.reason), &message, wait.reason != WaitReason::Policy);
        }
    }

    pub(crate) fn queue_scale_up_event(&mut self, buy: &PurchaseSpec) {
        let PurchaseSpec { id, size, pool, price, .. } = buy;
        let message =
            format!("Provisioning a node for this pod: {size} in pool {pool}, at ${price} an hour (purchase {id})");
        self.queue_pod_event(buy.pods.clone(), "NodeBought", &message, false);
    }

    pub(crate) fn queue_failure_event(&mut self, buy: &PurchaseSpec, failure: &Failure) {
        let message = format!("Could not get a node of size {} for this pod: {}", buy.size, failure.detail);
        self.queue_pod_event(buy.pods.clone(), "PurchaseFailed", &message, true);
    }

    pub(crate) fn queue_disruption_event(&mut self, candidate: &Candidate, reason: RemoveReason) {
        if let Some(node) = candidate.node.as_ref().filter(|_| reason == RemoveReason::Reboot) {
            self.queue_node_warning(node, "Rebooting", "Rebooting this node, as it is unhealthy");
        } else if let Some(node) = &candidate.node {
            let message =
                format!("Removing this node, which costs ${} an hour: {}", candidate.price, reason.sentence());
            self.queue_kube_event(InvolvedObject::Node(node.clone()), "Removing", &message, false);
        }
    }

    pub(crate) fn queue_node_warning(&mut self, node: &str, reason: &str, warning: &str) {
        self.queue_kube_event(InvolvedObject::Node(node.to_owned()), reason, warning, true);
    }

    pub(crate) fn queue_orphan_event(&mut self, node: &str, detail: &str) {
        self.queue_kube_event(
            InvolvedObject::Node(node.to_owned()),
            "Orphaned",
            &format!("This node is in no pool: {detail}"),
            true,
        );
    }

    pub(crate) fn queue_aborted_event(&mut self, node: &str, why: &str) {
        self.queue_kube_event(
            InvolvedObject::Node(node.to_owned()),
            "RemovalCalledOff",
            &format!("Keeping this node: {why}"),
            true,
        );
    }
}

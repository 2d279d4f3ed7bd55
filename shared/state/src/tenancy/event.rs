//! What quota-gate records about tenants and their pods.

use loadline_types::{Key, Money, PendingCause, Pod, ShapeId, counted, tenant::TenantId};
use serde::{Deserialize, Serialize};

use crate::OperationId;

/// Identifies a pod by UID too, so that a later pod of the same name does not match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.PodRef")]
pub struct PodRef {
    pub key: Key,
    pub uid: String,
}

impl From<&Pod> for PodRef {
    fn from(pod: &Pod) -> Self {
        Self { key: pod.key.clone(), uid: pod.uid.clone() }
    }
}

/// The credit service's answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.Answer")]
pub enum Answer {
    Allowed,
    Refused(String),
    /// The service gave no answer, for this reason.
    FailedOpen(String),
    FailedClosed(String),
}

impl Answer {
    pub(super) fn refusal(&self) -> Option<String> {
        match self {
            Self::Allowed | Self::FailedOpen(_) => None,
            Self::Refused(why) => Some(format!("The credit service refuses this pod: {why}")),
            Self::FailedClosed(why) => Some(format!("This pod's credits cannot be checked: {why}")),
        }
    }
}

/// What a pod is taken to cost an hour. It is unknown if no node for the pod has a price.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.Estimate")]
pub enum Estimate {
    Hourly(Money),
    Unknown,
}

/// A pod's `PodScheduled=False` condition.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.Mark")]
pub struct PodCondition {
    pub reason: String,
    pub message: String,
}

impl PodCondition {
    /// The only reason for which a node is provisioned.
    pub const UNSCHEDULABLE: &str = "Unschedulable";
    pub const UNSUPPORTED: &str = "Unsupported";
    pub const CREDITS_REFUSED: &str = "CreditsRefused";

    pub fn new(reason: &str, message: impl Into<String>) -> Self {
        Self { reason: reason.to_owned(), message: message.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "tenancy.TenancyEvent")]
pub enum TenancyEvent {
    /// Pods, or purchases for them, go ahead although the budget or the limits do not allow it.
    Excused {
        tenant: TenantId,
        pods: Vec<Key>,
        purchases: Vec<OperationId>,
        why: String,
    },
    Warned {
        tenant: TenantId,
        why: String,
    },

    // The gate.
    Priced {
        shape: ShapeId,
        price: Estimate,
    },
    /// The gated pods of this shape stay gated, for this reason.
    HeldBack {
        tenant: TenantId,
        shape: ShapeId,
        wait: PendingCause,
    },
    Admitted {
        tenant: TenantId,
        pods: Vec<PodRef>,
    },
    #[serde(rename = "Lifted")]
    Ungated {
        pods: Vec<PodRef>,
    },
    /// These pods are ungated with no budget check, because pod-observer does not report them.
    FailedOpen {
        pods: Vec<PodRef>,
    },
    WebhookChecked {
        registered: bool,
    },

    // Credits.
    Asking {
        tenant: TenantId,
        pods: Vec<PodRef>,
    },
    Answered {
        tenant: TenantId,
        pods: Vec<PodRef>,
        answer: Answer,
    },
    /// These pods' backoff after a refusal or a failed binding is over.
    #[serde(rename = "Rested")]
    BackoffExpired {
        pods: Vec<PodRef>,
    },

    // The tenant scheduler.
    Assigned {
        node: String,
        pods: Vec<PodRef>,
    },
    Bound {
        node: String,
        pods: Vec<PodRef>,
    },
    NotBound {
        node: String,
        pods: Vec<PodRef>,
        why: String,
    },
    /// The tenant scheduler cannot place these pods.
    Parked {
        pods: Vec<PodRef>,
        mark: PodCondition,
    },
    /// The condition has been written in these pods' status.
    Marked {
        pods: Vec<PodRef>,
        mark: PodCondition,
    },
    /// The parked pods were tried against the journal up to this message.
    Tried {
        read: u64,
    },
}

fn describe_pods(pods: &[PodRef]) -> String {
    let named: Vec<&str> = pods.iter().take(3).map(|pod| pod.key.as_str()).collect();
    format!("{} ({}{})", counted(pods.len(), "pod"), named.join(", "), if pods.len() > 3 { ", …" } else { "" })
}

impl TenancyEvent {
    pub(crate) fn sentence(&self) -> String {
        match self {
            Self::Excused { tenant, pods, purchases, why } => {
                let (pods, purchases) = (counted(pods.len(), "pod"), counted(purchases.len(), "purchase"));
                format!("exception for {tenant}, with {pods} and {purchases}: {why}")
            }
            Self::Warned { why, .. } => why.clone(),
            Self::Priced { price: Estimate::Hourly(price), .. } => {
                format!("a kind of pod costs about ${price} an hour")
            }
            Self::Priced { .. } => "no node for a kind of pod has a price".to_owned(),
            Self::HeldBack { wait, .. } => format!("pods are gated: {:?}: {}", wait.reason, wait.detail),
            Self::Admitted { tenant, pods } => format!("admitted {} of {tenant}", describe_pods(pods)),
            Self::Ungated { pods } => format!("removed the gate of {}", describe_pods(pods)),
            Self::FailedOpen { pods } => {
                format!("pod-observer is down, so {} pass the gate unchecked", describe_pods(pods))
            }
            Self::WebhookChecked { registered: true } => "the webhook is registered".to_owned(),
            Self::WebhookChecked { registered: false } => {
                "the webhook is not registered, so no pod is gated".to_owned()
            }
            Self::Asking { tenant, pods } => format!("asking for credits for {} of {tenant}", describe_pods(pods)),
            Self::Answered { tenant, pods, answer } => {
                let pods = format!("{} of {tenant}", describe_pods(pods));
                match answer {
                    Answer::Allowed => format!("credits are granted for {pods}"),
                    Answer::Refused(why) => format!("credits are refused for {pods}: {why}"),
                    Answer::FailedOpen(why) => format!("credits are not checked for {pods}, which go ahead: {why}"),
                    Answer::FailedClosed(why) => format!("credits are not checked for {pods}, which wait: {why}"),
                }
            }
            Self::BackoffExpired { pods } => format!("trying {} again", describe_pods(pods)),
            Self::Assigned { node, pods } => format!("assigned {} to node {node}", describe_pods(pods)),
            Self::Bound { node, pods } => format!("bound {} to node {node}", describe_pods(pods)),
            Self::NotBound { node, pods, why } => format!("did not bind {} to node {node}: {why}", describe_pods(pods)),
            Self::Parked { pods, mark } => format!("cannot schedule {}: {}", describe_pods(pods), mark.message),
            Self::Marked { pods, mark } => format!("marked {} as {}", describe_pods(pods), mark.reason),
            Self::Tried { read } => format!("tried the unscheduled pods again, as of message {read}"),
        }
    }
}

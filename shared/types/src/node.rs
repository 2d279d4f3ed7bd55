//! A Kubernetes node.

use serde::{Deserialize, Serialize};

use crate::{Labels, Period, Protection, Resources, Taint, Timestamp, is_default, keys};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Node {
    pub name: String,
    pub provider_id: Option<String>,
    /// Unknown in a hand-written manifest.
    pub created: Option<Timestamp>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub readiness: Readiness,
    /// `spec.unschedulable`.
    pub cordoned: bool,
    /// Set if the cordon is loadline's own: when it lapses.
    #[serde(rename = "held_until")]
    pub cordoned_until: Option<Timestamp>,
    /// Set if loadline has tainted it for removal: when the taint lapses.
    #[serde(rename = "removing_until")]
    pub removal_taint_expires_at: Option<Timestamp>,
    pub protection: Option<Protection>,
    pub deleting: bool,
    /// The status of each condition but `Ready`, by type.
    pub conditions: Labels,
    pub boot_id: Option<String>,
    /// When loadline last rebooted it.
    pub rebooted: Option<Timestamp>,
    #[serde(rename = "request", skip_serializing_if = "is_default")]
    pub requested_disruption: Option<NodeRequest>,
    /// By DRA driver: how many usable devices its ResourceSlices list. `allocatable` counts them by DeviceClass.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: Resources,
}

/// What an operator has asked for a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum NodeRequest {
    /// A new node is bought in any case.
    Replace,
    /// A new node is bought only if its pods or `minNodes` need one.
    Remove,
}

/// A node that is not ready at this age is no longer just starting.
const LONGEST_START: Period = Period::mins(5);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Readiness {
    #[default]
    Ready,
    NotReady,
    /// The kubelet has stopped reporting.
    Unknown,
}

/// Taints that Kubernetes and common agents put on a new node, and later remove by themselves.
const STARTUP_TAINTS: [&str; 5] = [
    keys::NOT_READY,
    "node.cluster.x-k8s.io/uninitialized",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "node.cilium.io/agent-not-ready",
];
const STARTUP_PREFIXES: [&str; 3] = [
    "readiness.k8s.io/",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
];

pub(crate) fn is_startup_taint(taint: &Taint, declared: &[Taint]) -> bool {
    STARTUP_TAINTS.contains(&taint.key.as_str())
        || STARTUP_PREFIXES.iter().any(|prefix| taint.key.starts_with(prefix))
        || declared.iter().any(|known| known.key == taint.key && known.effect == taint.effect)
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    /// What the node still lacks before it can take pods, given its pool's startup taints and its size's resources.
    pub fn still_lacks(&self, startup_taints: &[Taint], expected: &Resources) -> Option<String> {
        if self.readiness != Readiness::Ready {
            return Some("is not ready".to_owned());
        }
        if let Some(taint) = self.taints.iter().find(|taint| is_startup_taint(taint, startup_taints)) {
            return Some(format!("still has the taint {taint}"));
        }
        // MIG advertises a GPU under other names of the same vendor, and a DRA driver publishes it in a ResourceSlice.
        let advertised = |wanted: &str| {
            if Resources::is_device_class(wanted) {
                return self.allocatable.get(wanted) > 0;
            }
            let vendor = wanted.split_inclusive('/').next().filter(|_| Resources::is_gpu(wanted)).unwrap_or(wanted);
            let is_its_driver = |driver: &str| driver.strip_prefix("gpu.") == vendor.strip_suffix('/');
            self.allocatable.iter().any(|(name, _)| name.starts_with(vendor))
                || Resources::is_gpu(wanted) && self.devices.iter().any(|(driver, _)| is_its_driver(driver))
        };
        let (missing, _) = expected.iter().find(|(name, _)| Resources::is_extended(name) && !advertised(name))?;
        Some(format!("does not advertise {missing}"))
    }

    /// Why the node runs no pods, if it should and nothing is removing it. It completes the sentence "This node …".
    pub fn why_down(&self, now: Timestamp) -> Option<&'static str> {
        match self.readiness {
            _ if self.deleting || self.removal_taint_expires_at.is_some() => None,
            Readiness::Ready => None,
            Readiness::NotReady => self.created.is_none_or(|at| at + LONGEST_START <= now).then_some("is not ready"),
            Readiness::Unknown => Some("has gone silent"),
        }
    }

    /// Whether it is young enough to be starting.
    pub fn is_new(&self, now: Timestamp) -> bool {
        self.created.is_none_or(|at| now < at + LONGEST_START)
    }

    pub fn is_cordoned_by_others(&self) -> bool {
        self.cordoned && self.cordoned_until.is_none()
    }

    /// The GPUs that device plugins advertise.
    pub fn gpus(&self) -> i64 {
        let gpus =
            self.allocatable.iter().filter(|(name, _)| Resources::is_gpu(name) && !Resources::is_device_class(name));
        gpus.fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn has_unneeded_taint(&self) -> bool {
        self.taints.iter().any(|taint| taint.key == keys::UNNEEDED)
    }

    /// The node without loadline's own cordon and taints.
    pub fn without_own_taints(&self) -> Self {
        let mut node = self.clone();
        if node.cordoned_until.take().is_some() {
            node.cordoned = false;
            node.taints.retain(|taint| taint.key != keys::UNSCHEDULABLE);
        }
        node.removal_taint_expires_at = None;
        node.taints.retain(|taint| taint.key != keys::REMOVING && taint.key != keys::UNNEEDED);
        node
    }

    /// The node as it will be once it has started.
    pub fn once_started(&self, startup_taints: &[Taint], expected: &Resources) -> Self {
        let mut node = self.without_own_taints();
        node.readiness = Readiness::Ready;
        node.taints.retain(|taint| !is_startup_taint(taint, startup_taints));
        for (name, amount) in expected.iter() {
            if node.allocatable.get(name) == 0 {
                node.allocatable.set(name, amount);
            }
        }
        node
    }
}

//! The controllers that own pods, and the PodDisruptionBudgets that cover them.

use serde::{Deserialize, Serialize};

use crate::{Key, PodShape, Resources, Selector, WorkloadKey, is_default};

/// A ReplicaSet, ReplicationController, StatefulSet or Job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Workload {
    pub id: WorkloadKey,
    /// How many unfinished pods it wants now.
    pub desired: u32,
    /// The controller creates each pod only once the previous one is ready.
    pub one_by_one: bool,
    /// The name of its Deployment, if that is a node autoscaler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaler: Option<String>,
    /// The name of a ReplicaSet's Deployment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployment: Option<String>,
    /// The requests in its template, which an evicted pod is recreated with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Resources,
    /// The workload is inferred from its pods in the files that were read, so it may have more pods elsewhere.
    #[serde(skip)]
    pub assumed: bool,
}

impl Workload {
    pub fn new(id: WorkloadKey, desired: u32) -> Self {
        let (autoscaler, deployment, requests) = Default::default();
        Self { id, desired, one_by_one: false, autoscaler, deployment, requests, assumed: false }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Deployment {
    pub key: Key,
    pub desired: u32,
    /// Its strategy lets a new pod run beside an old one.
    pub surges: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DaemonSet {
    pub key: Key,
    /// Its template, defaulted as a pod, with the tolerations that its controller adds.
    pub shape: PodShape,
    /// The `pod-template-generation` label of its current pods, whose requests are truer than the template's.
    pub generation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DisruptionBudget {
    pub key: Key,
    /// `None` covers no pod.
    pub selector: Option<Selector>,
    /// `disruptionsAllowed`, or zero while the PDB's status is behind its spec.
    pub allowed: u32,
    /// Whether an unready pod can be evicted now without using up a disruption.
    pub frees_unready: bool,
    /// Whether a pod may be evicted once its successor is ready. False if the PDB means "never", or is already
    /// violated.
    #[serde(rename = "frees_with_successor", default)]
    pub allows_disruption_after_surge: bool,
}

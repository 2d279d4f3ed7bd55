//! Pods, as a shape that replicas share plus the little that is each pod's own.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{Labels, NodeTerm, Resources, Selector, Timestamp, Toleration, digest, is_default, tenant::TenantId};

/// `namespace/name`. Shared, since a copy of the state has one for every pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(format!("{namespace}/{name}").into())
    }

    pub fn namespace(&self) -> &str {
        self.0.split_once('/').map_or("", |(namespace, _)| namespace)
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A hash of a [`Shape`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct ShapeId(u64);

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Pod {
    pub key: Key,
    pub uid: String,
    pub shape: ShapeId,
    pub created: Timestamp,
    pub placement: Placement,
    /// Labels that differ between replicas, such as a StatefulSet's index.
    #[serde(skip_serializing_if = "is_default")]
    pub own_labels: Labels,
    /// Volume claims, by name, generic ephemeral ones included.
    #[serde(skip_serializing_if = "is_default")]
    pub claims: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub nominated: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub ready: bool,
    /// Its `deletionTimestamp`: the end of its grace period.
    #[serde(skip_serializing_if = "is_default")]
    pub terminating: Option<Timestamp>,
    #[serde(skip_serializing_if = "is_default")]
    pub protection: Option<Protection>,
    /// It has loadline's scheduling gate.
    #[serde(rename = "held", skip_serializing_if = "is_default")]
    pub budget_gated: bool,
    /// The scheduler is ending it to make room for another pod.
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: bool,
    /// loadline has taken it from its ReplicaSet, so that its successor starts before it is evicted.
    #[serde(skip_serializing_if = "is_default")]
    pub released: bool,
}

impl Pod {
    pub fn node(&self) -> Option<&str> {
        match &self.placement {
            Placement::Bound { node } => Some(node),
            _ => None,
        }
    }

    /// Since when the scheduler has found no node for it.
    pub fn waiting_since(&self) -> Option<Timestamp> {
        match self.placement {
            Placement::Waiting { since } if self.terminating.is_none() => Some(since),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Placement {
    /// The scheduler has not answered yet.
    #[default]
    Undecided,
    Gated,
    Waiting {
        since: Timestamp,
    },
    Bound {
        node: String,
    },
}

/// An annotation that forbids disruption.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Protection {
    pub annotation: String,
    pub until: Option<Timestamp>,
}

impl Protection {
    pub fn applies_at(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

/// All that scheduling and eviction need to know of a pod, and no more: no environment, command or image.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Shape {
    pub namespace: String,
    pub labels: Labels,
    pub owner: Option<Owner>,
    pub role: PodRole,
    /// The effective request, without the pod slot.
    pub requests: Resources,
    pub priority: i32,
    pub node_selector: Labels,
    /// Required node affinity: one of the terms must match.
    pub node_affinity: Option<Vec<NodeTerm>>,
    pub preferred_nodes: Vec<Weighted<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub affinity: Vec<PodTerm>,
    pub anti_affinity: Vec<PodTerm>,
    pub preferred_affinity: Vec<Weighted<PodTerm>>,
    pub preferred_anti_affinity: Vec<Weighted<PodTerm>>,
    pub spread: Vec<Spread>,

    /// Local volumes whose loss no annotation has accepted.
    pub host_path: bool,
    pub empty_dir: bool,
    /// Marked as safe to evict, which lifts the blocks for having no owner and for local storage.
    pub safe_to_evict: bool,
    /// Its workload may be left with no ready pod while it moves.
    #[serde(skip_serializing_if = "is_default")]
    pub allows_downtime: bool,
    pub grace_seconds: i64,
    /// Why its fit cannot be modelled, naming the field.
    pub unsupported: Option<String>,

    /// The tenant that it names itself, where pods are trusted to.
    #[serde(skip_serializing_if = "is_default")]
    pub tenant: Option<TenantId>,
    /// Its `schedulerName` is loadline's.
    #[serde(skip_serializing_if = "is_default")]
    pub tenant_scheduled: bool,
    /// What its containers add to its price in credits.
    #[serde(skip_serializing_if = "is_default")]
    pub container_credits: i64,
    /// It is not ordinary, and yet its annotation keeps its node. So it pays for idle room.
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_node: bool,
}

impl Shape {
    pub fn id(&self) -> ShapeId {
        ShapeId(digest(self))
    }

    /// `system-cluster-critical` or `system-node-critical`.
    pub fn is_critical(&self) -> bool {
        self.priority >= 2_000_000_000
    }

    /// Below the priority at which a pod is worth a node.
    pub fn is_expendable(&self) -> bool {
        self.priority < -10
    }

    /// What the credit service is asked for.
    pub fn credits(&self) -> i64 {
        self.container_credits.saturating_add(10)
    }

    pub fn owner_key(&self) -> Option<WorkloadKey> {
        let owner = self.owner.as_ref()?;
        Some(WorkloadKey { kind: owner.kind.clone(), key: Key::new(&self.namespace, &owner.name) })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum PodRole {
    #[default]
    Ordinary,
    Daemon,
    Mirror,
}

/// A pod's controller.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Owner {
    /// The bare kind for Kubernetes' own controllers, and `Kind.group` for any other.
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Weighted{T}"))]
pub struct Weighted<T> {
    pub weight: i32,
    pub term: T,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct HostPort {
    pub port: u16,
    pub protocol: String,
    /// `None` is every address.
    pub ip: Option<String>,
}

/// A term of pod affinity or anti-affinity, with `matchLabelKeys` and the default namespace folded in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PodTerm {
    /// `None` selects no pod.
    pub selector: Option<Selector>,
    pub namespaces: Vec<String>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: String,
}

/// A topology spread constraint, with `matchLabelKeys` and the defaults folded in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Spread {
    pub topology_key: String,
    pub max_skew: u32,
    /// `DoNotSchedule`.
    pub hard: bool,
    pub selector: Option<Selector>,
    pub min_domains: u32,
    pub honour_affinity: bool,
    pub honour_taints: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct WorkloadKey {
    pub kind: String,
    pub key: Key,
}

/// A ReplicaSet, ReplicationController, StatefulSet or Job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Workload {
    pub id: WorkloadKey,
    /// How many unfinished pods it wants now.
    pub desired: u32,
    /// It creates each pod only once the one before is ready.
    pub one_by_one: bool,
    /// The name of its Deployment, if that is a node autoscaler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub autoscaler: Option<String>,
    /// The name of a ReplicaSet's Deployment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployment: Option<String>,
    /// What its template asks for, which is what an evicted pod comes back with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requests: Resources,
    /// Only its pods are in the files that were read, so it may have further ones elsewhere.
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
    pub shape: Shape,
    /// The `pod-template-generation` label of its current pods, whose requests are truer than the template's.
    pub generation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct DisruptionBudget {
    pub key: Key,
    /// `None` covers no pod.
    pub selector: Option<Selector>,
    /// Zero while its status is behind its spec.
    pub allowed: u32,
    /// Whether a pod that is not ready can be evicted at no charge now.
    pub frees_unready: bool,
    /// Whether a pod may go once its successor is ready. Not if the budget means "never", or is broken already.
    #[serde(default)]
    pub frees_with_successor: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Namespace {
    pub name: String,
    pub labels: Labels,
    #[serde(default, skip_serializing_if = "is_default")]
    pub pause: Option<Pause>,
}

/// An operator's brake.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Pause {
    /// Purchases go on.
    pub removals_only: bool,
    pub until: Option<Timestamp>,
}

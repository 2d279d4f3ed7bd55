//! A pod: the shape that replicas share, plus the few fields that are each pod's own.

use serde::{Deserialize, Serialize};

use crate::{
    Key, Labels, NodeTerm, Resources, Selector, Timestamp, Toleration, WorkloadKey, digest, is_default,
    tenant::TenantId,
};

/// A hash of a [`PodShape`].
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
    /// The pod has loadline's scheduling gate.
    #[serde(rename = "held", skip_serializing_if = "is_default")]
    pub budget_gated: bool,
    /// The scheduler is preempting the pod.
    #[serde(skip_serializing_if = "is_default")]
    pub preempted: bool,
    /// loadline has detached the pod from its ReplicaSet, so that its successor starts before it is evicted.
    #[serde(skip_serializing_if = "is_default")]
    pub released: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_cost: Option<DeletionCost>,
    /// It has a node, but its phase is still `Pending`. The API server evicts such a pod whatever a PDB says.
    #[serde(skip_serializing_if = "is_default")]
    pub not_started: bool,
    /// The devices that these ask for are in its shape's requests.
    #[serde(skip_serializing_if = "is_default")]
    pub device_claims: Vec<DeviceClaim>,
}

/// An entry of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct DeviceClaim {
    /// The ResourceClaim. For a template, it is known once it has been made.
    pub claim: Option<String>,
    pub template: Option<String>,
}

/// A pod's deletion cost, by who set it. A ReplicaSet that shrinks deletes the pods with the lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum DeletionCost {
    Loadline(i32),
    User(i32),
}

impl Pod {
    pub fn node(&self) -> Option<&str> {
        match &self.placement {
            Placement::Bound { node } => Some(node),
            _ => None,
        }
    }

    /// The ResourceClaims that it names, which its successor would name too.
    pub fn named_device_claims(&self) -> impl Iterator<Item = &str> {
        self.device_claims.iter().filter(|it| it.template.is_none()).filter_map(|it| it.claim.as_deref())
    }

    /// Since when the pod has been unschedulable.
    pub fn pending_since(&self) -> Option<Timestamp> {
        match self.placement {
            Placement::Waiting { since } if self.terminating.is_none() => Some(since),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Placement {
    /// The scheduler has not tried the pod yet.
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
#[serde(rename = "Shape", default)]
pub struct PodShape {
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
    /// The pod is annotated as safe to evict, so neither a missing owner nor local storage blocks its eviction.
    pub safe_to_evict: bool,
    /// The workload may have no ready pod while this pod is rescheduled.
    #[serde(skip_serializing_if = "is_default")]
    pub allows_downtime: bool,
    pub grace_seconds: i64,
    /// Why the planner cannot model where the pod fits, naming the field.
    pub unsupported: Option<String>,
    /// Its `schedulerName`, unless that is the default or loadline's.
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler: Option<String>,

    /// The tenant that the pod names for itself, where pods are trusted to.
    #[serde(skip_serializing_if = "is_default")]
    pub tenant: Option<TenantId>,
    /// Its `schedulerName` is loadline's.
    #[serde(skip_serializing_if = "is_default")]
    pub tenant_scheduled: bool,
    /// What its containers add to its price in credits.
    #[serde(skip_serializing_if = "is_default")]
    pub container_credits: i64,
    /// A DaemonSet or mirror pod whose annotation blocks its node's scale-down. Its tenant pays for the idle capacity.
    #[serde(skip_serializing_if = "is_default")]
    pub keeps_node: bool,
}

impl PodShape {
    pub fn id(&self) -> ShapeId {
        ShapeId(digest(self))
    }

    /// `system-cluster-critical` or `system-node-critical`.
    pub fn is_critical(&self) -> bool {
        self.priority >= 2_000_000_000
    }

    /// Whether the pod's priority is too low to scale up for.
    pub fn is_expendable(&self) -> bool {
        self.priority < -10
    }

    /// How many credits the credit service is asked for.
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
    /// Neither a DaemonSet's pod nor a static pod's mirror.
    #[default]
    #[serde(rename = "Ordinary")]
    Workload,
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

impl Owner {
    pub fn is_custom(&self) -> bool {
        self.kind.contains('.')
    }

    /// Controllers that run one pod on each node say so in their kind, as OpenKruise's and Datadog's do.
    pub fn runs_on_each_node(&self) -> bool {
        self.kind.split('.').next().is_some_and(|kind| kind.contains("DaemonSet"))
    }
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

//! What is known of every autoscaler and member cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_types::{Key, Pause, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Autoscaler, AutoscalerId, Change, FederatedWorkload, MemberCapacity, MemberCluster, MetricSample, Plan, Portrait,
    Propagation, Reachability, ScalingDecision, UpcomingIncrease, WorkloadInCluster,
};
use crate::forecast::Series;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Replicas {
    pub(super) hub: String,
    /// A cluster has no entry until the present leader has tried to reach it.
    pub(super) reach: BTreeMap<String, Reachability>,
    /// By cluster. A pause in here may have expired.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) pauses: BTreeMap<String, Pause>,
    pub(super) members: BTreeMap<String, MemberCluster>,
    #[serde(rename = "rooms")]
    pub(super) capacities: BTreeMap<String, MemberCapacity>,
    pub(super) policies: BTreeMap<Key, Arc<Propagation>>,
    #[serde(rename = "scalers")]
    pub(super) autoscalers: BTreeMap<AutoscalerId, Arc<AutoscalerState>>,

    /// The autoscalers of each [`super::Target::identity`].
    pub(super) by_target: Arc<BTreeMap<String, BTreeSet<AutoscalerId>>>,
    /// The autoscalers whose inputs have changed since their plan, so that a decision can skip the others.
    pub(super) touched: BTreeSet<AutoscalerId>,
    pub(super) wakes: BTreeSet<(Timestamp, AutoscalerId)>,
    /// The autoscalers whose plan has tasks, each with the plan's message.
    pub(super) busy: BTreeMap<AutoscalerId, u64>,
}

impl Replicas {
    pub fn hub(&self) -> &str {
        &self.hub
    }

    pub fn reach(&self) -> &BTreeMap<String, Reachability> {
        &self.reach
    }

    pub fn pauses(&self) -> &BTreeMap<String, Pause> {
        &self.pauses
    }

    pub fn members(&self) -> &BTreeMap<String, MemberCluster> {
        &self.members
    }

    pub fn capacities(&self) -> &BTreeMap<String, MemberCapacity> {
        &self.capacities
    }

    pub fn policies(&self) -> &BTreeMap<Key, Arc<Propagation>> {
        &self.policies
    }

    pub fn autoscalers(&self) -> &BTreeMap<AutoscalerId, Arc<AutoscalerState>> {
        &self.autoscalers
    }

    pub fn by_target(&self) -> &BTreeMap<String, BTreeSet<AutoscalerId>> {
        &self.by_target
    }

    pub fn touched(&self) -> &BTreeSet<AutoscalerId> {
        &self.touched
    }

    pub fn wakes(&self) -> &BTreeSet<(Timestamp, AutoscalerId)> {
        &self.wakes
    }

    pub fn busy(&self) -> &BTreeMap<AutoscalerId, u64> {
        &self.busy
    }
}

/// All that is known of one autoscaler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct AutoscalerState {
    /// `None` once the autoscaler is deleted, while its copies or demands are still to be cleaned up.
    pub spec: Option<Arc<Autoscaler>>,
    pub shown: u64,
    #[serde(rename = "blueprint")]
    pub federated_workload: Option<Arc<FederatedWorkload>>,
    /// By name.
    pub portraits: BTreeMap<String, Arc<Portrait>>,
    /// By provider.
    #[serde(rename = "gauges")]
    pub metric_samples: BTreeMap<String, MetricSample>,
    /// These four are by cluster.
    #[serde(rename = "sites")]
    pub in_clusters: BTreeMap<String, WorkloadInCluster>,
    pub announced: BTreeMap<String, UpcomingIncrease>,
    pub failures: BTreeMap<String, String>,
    /// The count that was last written, and when.
    pub written: BTreeMap<String, (u32, Timestamp)>,

    #[serde(rename = "ruling")]
    pub scaling_decision: Option<Arc<ScalingDecision>>,
    pub halted: Option<String>,
    pub plan: Arc<Plan>,
    /// Oldest first.
    pub changes: Vec<Change>,
    /// The count that the workload needed at the end of each slot. It is kept only for the built-in forecaster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needed: Option<Arc<Series>>,
}

impl Replicas {
    pub fn is_up(&self, cluster: &str) -> bool {
        self.reach.get(cluster) == Some(&Reachability::Up)
    }

    /// Whether an autoscaler may use a cluster. On the hub it touches only its own namespace's workload.
    pub fn allows(&self, cluster: &str, id: &AutoscalerId) -> bool {
        cluster == self.hub || self.members.get(cluster).is_some_and(|member| member.allows(id.key().namespace()))
    }
}

impl AutoscalerState {
    /// Whether the autoscaler has, or may have, any object in a member cluster.
    pub fn concerns_members(&self, hub: &str) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.federation.is_some())
            || self.federated_workload.as_ref().is_some_and(|federated_workload| federated_workload.policy.is_some())
            || self.in_clusters.keys().any(|cluster| cluster != hub)
    }
}

//! The one state of a cluster. Each state machine keeps its part private, and only the fold changes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use loadline_types::{CloudInventory, Cluster, Kind, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Cloud, Identity, Periods, Role, Settings, demand::Demands, disruption::Disruptions, forecast::Forecasts,
    kube_events::KubeEventQueue, provisioning::Provisioning, repair::Repairs, replicas::Replicas, tenancy::Tenancy,
};

/// A checkpoint is this struct, serialized, plus [`Self::to_events`]. The flattened parts are stored side by side.
#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct State {
    /// The last message folded.
    pub seq: u64,
    /// The last message that was more than a heartbeat.
    pub changed: u64,
    pub(crate) identity: Identity,
    #[serde(rename = "writers")]
    pub(crate) leaders: BTreeMap<Role, LeaderRecord>,
    /// The message in which quota-gate or scaler-executor last got a new leader.
    pub(crate) last_start: u64,
    #[serde(skip)]
    pub cluster: Cluster,

    #[serde(rename = "market")]
    pub inventory: CloudInventory,
    pub(crate) cloud: Cloud,

    #[serde(flatten)]
    pub(crate) provisioning: Provisioning,
    #[serde(flatten)]
    pub(crate) disruption: Disruptions,
    #[serde(flatten)]
    pub(crate) repair: Repairs,
    pub(crate) forecasts: Forecasts,
    pub(crate) tenancy: Tenancy,
    pub(crate) demands: Demands,
    pub(crate) replicas: Replicas,
    #[serde(flatten)]
    pub(crate) kube_events: KubeEventQueue,
}

// A derived `clone` is inline, so every crate that calls it would compile the copying of the whole state again.
impl Clone for State {
    fn clone(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            leaders: self.leaders.clone(),
            cluster: self.cluster.clone(),
            inventory: self.inventory.clone(),
            cloud: self.cloud.clone(),
            provisioning: self.provisioning.clone(),
            disruption: self.disruption.clone(),
            repair: self.repair.clone(),
            forecasts: self.forecasts.clone(),
            tenancy: self.tenancy.clone(),
            demands: self.demands.clone(),
            replicas: self.replicas.clone(),
            kube_events: self.kube_events.clone(),
            ..*self
        }
    }
}

/// What is known of a service's leader.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LeaderRecord {
    pub settings: Settings,
    /// Its last message.
    pub seq: u64,
    pub now: Timestamp,
    /// The kinds that it has listed in full since it became the leader.
    pub listed: BTreeSet<Kind>,
    /// When the API server last confirmed its watches.
    pub alive: Option<Timestamp>,
}

impl State {
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn leaders(&self) -> &BTreeMap<Role, LeaderRecord> {
        &self.leaders
    }

    pub fn cloud(&self) -> &Cloud {
        &self.cloud
    }

    pub fn tenancy(&self) -> &Tenancy {
        &self.tenancy
    }

    pub fn demands(&self) -> &Demands {
        &self.demands
    }

    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    pub fn settings(&self, role: Role) -> &Settings {
        static DEFAULT: LazyLock<Settings> = LazyLock::new(Settings::default);
        self.leaders.get(&role).map_or(&DEFAULT, |leader| &leader.settings)
    }

    pub(crate) fn periods(&self, role: Role) -> Periods {
        self.settings(role).periods
    }

    /// During a rollout the services may disagree, and then the cautious one wins.
    pub fn is_dry_run(&self) -> bool {
        self.settings(Role::Sizer).dry_run || self.settings(Role::ScalerExecutor).dry_run
    }

    /// Why a service with these settings may not write to this journal.
    pub fn refuses(&self, service: &Settings) -> Option<String> {
        // With copied values, the sizer of another cluster's dry run has this `clusterId`, and would stop all
        // purchases.
        let is_live = [Role::PodObserver, Role::ScalerExecutor].iter().all(|role| !self.settings(*role).dry_run);
        let unproven = service.identity.kubernetes.is_none() && self.identity.cloud.is_some();
        self.identity.refuses(&service.identity).or_else(|| {
            (unproven && service.dry_run && is_live)
                .then(|| "the journal is a live install's, and this service is in a dry run".to_owned())
        })
    }
}

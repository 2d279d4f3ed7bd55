//! How many replicas each workload gets, and where.

mod facts;
mod fold;
mod plan;
mod sentence;
mod spec;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

pub use self::{facts::*, plan::*, spec::*};
use crate::{Key, Pause, Timestamp};

/// `None` stands for an object that is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ReplicaEvent {
    /// This cluster's name in the configuration.
    Hub(String),
    Reached {
        cluster: String,
        reach: Reach,
    },
    /// hpa-federator reads the pause itself, as a member may run no pod-observer.
    Paused {
        cluster: String,
        pause: Option<Pause>,
    },
    Member {
        cluster: String,
        member: Option<MemberCluster>,
    },
    Room {
        cluster: String,
        room: Room,
    },
    Policy {
        key: Key,
        policy: Option<Arc<Propagation>>,
    },
    Autoscaler {
        id: ScalerId,
        spec: Option<Arc<Autoscaler>>,
    },
    /// A hash of the autoscaler's status or marks.
    Shown {
        id: ScalerId,
        digest: u64,
    },
    Portrait {
        id: ScalerId,
        name: String,
        portrait: Option<Arc<Portrait>>,
    },
    Blueprint {
        id: ScalerId,
        blueprint: Option<Arc<Blueprint>>,
    },
    /// It counts only if `target` is still the autoscaler's.
    Site {
        id: ScalerId,
        cluster: String,
        target: Option<Target>,
        site: Site,
    },
    Measured {
        id: ScalerId,
        provider: String,
        reading: Box<Reading>,
    },

    /// Written when the count, the winner or the reason changes.
    Decided {
        id: ScalerId,
        ruling: Arc<Ruling>,
    },
    /// Why an autoscaler does nothing, or with `None`, that it works again.
    Halted {
        id: ScalerId,
        target: Target,
        why: Option<String>,
    },
    /// Closes each look at an autoscaler.
    Planned {
        id: ScalerId,
        plan: Arc<Plan>,
    },

    Scaled {
        id: ScalerId,
        target: Target,
        cluster: String,
        from: u32,
        to: u32,
    },
    /// Any other write, as a sentence.
    Wrote {
        id: ScalerId,
        cluster: String,
        what: String,
    },
    WriteFailed {
        id: ScalerId,
        cluster: String,
        why: String,
    },
    Announced {
        id: ScalerId,
        cluster: String,
        rise: Box<Rise>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Replicas {
    pub hub: String,
    /// A cluster is missing until it has been tried since the last takeover.
    pub reach: BTreeMap<String, Reach>,
    /// By cluster. One may have run out.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub pauses: BTreeMap<String, Pause>,
    pub members: BTreeMap<String, MemberCluster>,
    pub rooms: BTreeMap<String, Room>,
    pub policies: BTreeMap<Key, Arc<Propagation>>,
    pub scalers: BTreeMap<ScalerId, Arc<Scaler>>,

    /// The autoscalers of each [`Target::identity`].
    pub by_target: BTreeMap<String, BTreeSet<ScalerId>>,
    /// Those whose facts have changed since their plan, so that no pass need look at the others.
    pub touched: BTreeSet<ScalerId>,
    pub wakes: BTreeSet<(Timestamp, ScalerId)>,
    /// Those whose plan has tasks, and the message that holds it.
    pub busy: BTreeMap<ScalerId, u64>,
}

/// All that is known of one autoscaler.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scaler {
    /// `None` once it is deleted, while something of it is still to be cleared away.
    pub spec: Option<Arc<Autoscaler>>,
    pub shown: u64,
    pub blueprint: Option<Arc<Blueprint>>,
    /// By name.
    pub portraits: BTreeMap<String, Arc<Portrait>>,
    /// By provider.
    pub gauges: BTreeMap<String, Gauge>,
    /// These four are by cluster.
    pub sites: BTreeMap<String, Site>,
    pub announced: BTreeMap<String, Rise>,
    pub failures: BTreeMap<String, String>,
    /// The count that was last written, and when.
    pub written: BTreeMap<String, (u32, Timestamp)>,

    pub ruling: Option<Arc<Ruling>>,
    pub halted: Option<String>,
    pub plan: Arc<Plan>,
    /// Oldest first.
    pub changes: Vec<Change>,
}

impl Replicas {
    pub fn is_up(&self, cluster: &str) -> bool {
        self.reach.get(cluster) == Some(&Reach::Up)
    }

    /// Whether an autoscaler may use a cluster. On the hub it touches only its own namespace's workload.
    pub fn allows(&self, cluster: &str, id: &ScalerId) -> bool {
        cluster == self.hub || self.members.get(cluster).is_some_and(|member| member.allows(id.key().namespace()))
    }
}

impl Scaler {
    /// Whether it has, or may have, anything in a member.
    pub fn concerns_members(&self, hub: &str) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.federation.is_some())
            || self.blueprint.as_ref().is_some_and(|blueprint| blueprint.policy.is_some())
            || self.sites.keys().any(|cluster| cluster != hub)
    }
}

impl ReplicaEvent {
    /// The autoscaler that it is about.
    pub fn scaler(&self) -> Option<&ScalerId> {
        match self {
            Self::Hub(_)
            | Self::Reached { .. }
            | Self::Paused { .. }
            | Self::Member { .. }
            | Self::Room { .. }
            | Self::Policy { .. } => None,
            Self::Autoscaler { id, .. }
            | Self::Shown { id, .. }
            | Self::Portrait { id, .. }
            | Self::Blueprint { id, .. }
            | Self::Site { id, .. }
            | Self::Measured { id, .. }
            | Self::Decided { id, .. }
            | Self::Halted { id, .. }
            | Self::Planned { id, .. }
            | Self::Scaled { id, .. }
            | Self::Wrote { id, .. }
            | Self::WriteFailed { id, .. }
            | Self::Announced { id, .. } => Some(id),
        }
    }

    /// The workload that it is about, where it names one.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Autoscaler { spec, .. } => spec.as_ref().map(|spec| &spec.target),
            Self::Site { target, .. } => target.as_ref(),
            Self::Decided { ruling, .. } => Some(&ruling.target),
            Self::Halted { target, .. } | Self::Scaled { target, .. } => Some(target),
            _ => None,
        }
    }
}

impl From<ReplicaEvent> for crate::Event {
    fn from(event: ReplicaEvent) -> Self {
        Self::Replicas(event)
    }
}

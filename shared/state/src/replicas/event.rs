//! What hpa-federator writes.

use std::sync::Arc;

use loadline_types::{Key, Pause};
use serde::{Deserialize, Serialize};

use super::{
    Autoscaler, Blueprint, MemberCluster, Plan, Portrait, Propagation, Reach, Reading, Rise, Room, Ruling, ScalerId,
    Site, Target,
};

/// `None` stands for an object that is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.ReplicaEvent")]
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

impl ReplicaEvent {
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

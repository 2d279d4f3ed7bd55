//! What hpa-federator writes.

use std::sync::Arc;

use loadline_types::{Key, Pause};
use serde::{Deserialize, Serialize};

use super::{
    Autoscaler, AutoscalerId, FederatedWorkload, MemberCapacity, MemberCluster, Plan, Portrait, Propagation,
    Reachability, Reading, ScalingDecision, Target, UpcomingIncrease, WorkloadInCluster,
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
        reach: Reachability,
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
        room: MemberCapacity,
    },
    Policy {
        key: Key,
        policy: Option<Arc<Propagation>>,
    },
    Autoscaler {
        id: AutoscalerId,
        spec: Option<Arc<Autoscaler>>,
    },
    /// A hash of the autoscaler's status, or of its `HpaAnnotations`.
    Shown {
        id: AutoscalerId,
        digest: u64,
    },
    Portrait {
        id: AutoscalerId,
        name: String,
        portrait: Option<Arc<Portrait>>,
    },
    Blueprint {
        id: AutoscalerId,
        #[serde(rename = "blueprint")]
        federated_workload: Option<Arc<FederatedWorkload>>,
    },
    /// The workload as seen in one cluster. It is ignored unless `target` is still the autoscaler's.
    Site {
        id: AutoscalerId,
        cluster: String,
        target: Option<Target>,
        site: WorkloadInCluster,
    },
    Measured {
        id: AutoscalerId,
        provider: String,
        reading: Box<Reading>,
    },

    /// Written when the count, the winner or the reason changes.
    Decided {
        id: AutoscalerId,
        #[serde(rename = "ruling")]
        scaling_decision: Arc<ScalingDecision>,
    },
    /// Why an autoscaler does nothing, or with `None`, that it works again.
    Halted {
        id: AutoscalerId,
        target: Target,
        why: Option<String>,
    },
    /// Ends each reconcile of an autoscaler.
    Planned {
        id: AutoscalerId,
        plan: Arc<Plan>,
    },

    Scaled {
        id: AutoscalerId,
        target: Target,
        cluster: String,
        from: u32,
        to: u32,
    },
    /// Any other write, as a sentence.
    Wrote {
        id: AutoscalerId,
        cluster: String,
        what: String,
    },
    WriteFailed {
        id: AutoscalerId,
        cluster: String,
        why: String,
    },
    Announced {
        id: AutoscalerId,
        cluster: String,
        rise: Box<UpcomingIncrease>,
    },
}

impl ReplicaEvent {
    /// The workload that the event is about, where it names one.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Autoscaler { spec, .. } => spec.as_ref().map(|spec| &spec.target),
            Self::Site { target, .. } => target.as_ref(),
            Self::Decided { scaling_decision, .. } => Some(&scaling_decision.target),
            Self::Halted { target, .. } | Self::Scaled { target, .. } => Some(target),
            _ => None,
        }
    }
}

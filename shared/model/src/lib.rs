//! Resources, money, pods, nodes, pools, events and the fold, with no I/O.

mod availability;
mod cluster;
pub mod demand;
mod event;
mod identity;
pub mod keys;
mod market;
mod money;
pub mod names;
mod node;
mod observation;
mod offer;
mod operation;
mod pod;
mod pool;
pub mod quantity;
mod reason;
mod repair;
pub mod replicas;
mod resources;
mod selector;
mod sentence;
mod service;
mod settings;
mod snapshot;
mod state;
pub mod tenancy;
mod time;
mod volume;
mod window;

pub use availability::{Controller, DEPLOYMENT, Deployment, KEEPERS, Siblings};
pub use cluster::{Cluster, Kind, Object};
pub use event::{Basis, Event, Pass, Record, Role};
pub use identity::{AnotherCluster, Identity, machines_among};
pub use market::{CloudPool, Conventions, Machine, MachineCount, MachineState, Market};
pub use money::{BadMoney, Money};
pub use node::{Node, Readiness};
pub use observation::Observation;
pub use offer::{Offer, cloud_labels};
pub use operation::{
    BoughtFor, Buy, Departure, Failure, FailureKind, Hold, Leaving, Move, OpId, OpenOrder, Order, Purchase, Purpose,
    Removal, SetAside, Stage, Step,
};
pub use pod::{
    DaemonSet, DisruptionBudget, HostPort, Key, Namespace, Owner, Pause, Placement, Pod, PodRole, PodTerm, Protection,
    Shape, ShapeId, Spread, Weighted, Workload, WorkloadKey,
};
pub use pool::{BadShare, Catalog, Condition, Policy, Pool, PoolStatus, ScaleDown, ScaleUp, Share, Size};
pub use reason::{Keep, KeepReason, RemoveReason, Wait, WaitReason};
pub use repair::{Health, NodeCondition, Repair, RepairStep, Sickness};
pub use resources::Resources;
pub use selector::{Labels, NodeTerm, Operator, Requirement, Selector, Taint, TaintEffect, Toleration};
pub use sentence::{counted, printable};
pub use service::{Decision, MESSAGE_BUDGET, Owed, Service, fitting};
pub use settings::{Periods, Settings};
pub use snapshot::{Host, MachineRef, Member, Phase, Snapshot};
pub use state::{About, Arrival, Cloud, Explained, Headroom, Notice, Quota, State, Trial, Trials, Writer};
pub use time::{BadPeriod, Period, Timestamp};
pub use volume::{AttachLimits, Claim, NodeDrivers, StorageClass, Volume};
pub use window::{BadWindow, Window};

/// A hash that is the same on every machine and in every release.
pub fn digest(value: &impl serde::Serialize) -> u64 {
    use sha2::Digest;
    let hash = sha2::Sha256::digest(encoded(value));
    hash.iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// How many bytes a value takes in the journal.
pub fn encoded_len(value: &impl serde::Serialize) -> usize {
    encoded(value).len()
}

/// The model's types hold nothing that MessagePack cannot encode.
fn encoded(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap_or_default()
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

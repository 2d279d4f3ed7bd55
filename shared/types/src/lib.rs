//! Money, time, pods, nodes, pools, sizes and selectors, with no I/O.

mod availability;
mod cluster;
pub mod demand;
mod encoding;
mod inventory;
pub mod keys;
mod money;
pub mod names;
mod node;
mod observation;
mod offer;
mod pod;
mod pool;
pub mod quantity;
mod reason;
mod repair;
mod resources;
mod selector;
mod share;
mod snapshot;
pub mod tenant;
mod text;
mod time;
mod volume;
mod window;

pub use availability::{Controller, DEPLOYMENT, RECREATING_KINDS, Siblings};
pub use cluster::{Cluster, Kind, Object};
pub use encoding::{digest, encoded_len, is_default};
pub use inventory::{CloudInventory, Conventions, Machine, MachineCount, MachineState, NodePool};
pub use money::{BadMoney, Money};
pub use node::{Node, Readiness};
pub use observation::Observation;
pub use offer::{Offer, OfferBuilder, cloud_labels, declared_keys};
pub use pod::{
    DaemonSet, Deployment, DisruptionBudget, HostPort, Key, Namespace, Owner, Pause, Placement, Pod, PodRole, PodTerm,
    Protection, Shape, ShapeId, Spread, Weighted, Workload, WorkloadKey,
};
pub use pool::{Catalog, Condition, Policy, Pool, PoolStatus, ScaleDown, ScaleUp, Size};
pub use reason::{Keep, KeepReason, RemoveReason, Wait, WaitReason};
pub use repair::{NodeCondition, Repair, RepairStep};
pub use resources::Resources;
pub use selector::{Labels, NodeTerm, Operator, Requirement, Selector, Taint, TaintEffect, Toleration};
pub use share::{BadShare, Share};
pub use snapshot::{Host, MachineIndex, MachineRef, Phase, PoolMember, Snapshot};
pub use text::{counted, printable};
pub use time::{BadPeriod, Period, Timestamp};
pub use volume::{AttachLimits, Claim, NodeDrivers, StorageClass, Volume};
pub use window::{BadWindow, Window};

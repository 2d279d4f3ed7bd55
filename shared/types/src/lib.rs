//! Money, time, pods, nodes, pools, sizes and selectors, with no I/O.

mod availability;
mod cluster;
pub mod demand;
mod devices;
mod encoding;
mod inventory;
mod key;
pub mod keys;
mod load;
mod money;
pub mod names;
mod namespace;
mod node;
mod node_template;
mod object;
mod observation;
mod offer;
mod pod;
mod pod_index;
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
mod workload;

pub use availability::{Controller, DEPLOYMENT, Siblings};
pub use cluster::Cluster;
pub use devices::Devices;
pub use encoding::{digest, encoded_len, is_default};
pub use inventory::{CloudInventory, Machine, MachineCount, MachineState, NodePool, ProviderCapabilities};
pub use key::{Key, WorkloadKey};
pub use load::Load;
pub use money::{BadMoney, Money};
pub use namespace::{Namespace, Pause};
pub use node::{Node, NodeRequest, Readiness};
pub use node_template::NodeTemplate;
pub use object::{Kind, Object};
pub use observation::Observation;
pub use offer::{Offer, OfferBuilder, cloud_labels, declared_keys};
pub use pod::{
    DeletionCost, DeviceClaim, HostPort, Owner, Placement, Pod, PodRole, PodShape, PodTerm, Protection, ShapeId,
    Spread, Weighted,
};
pub use pod_index::PlainLoad;
pub use pool::{Catalog, Condition, Policy, Pool, PoolStatus, ScaleDown, ScaleUp, Size, is_spot};
pub use reason::{KeepCause, KeepReason, PendingCause, RemoveReason, WaitReason};
pub use repair::{NodeCondition, Repair, RepairStep};
pub use resources::Resources;
pub use selector::{Labels, NodeTerm, Operator, Requirement, Selector, Taint, TaintEffect, Toleration};
pub use share::{BadShare, Share};
pub use snapshot::{Host, MachineIndex, MachineRef, Phase, PoolMember, Snapshot};
pub use text::{counted, printable};
pub use time::{BadPeriod, Period, Timestamp};
pub use volume::{AttachLimits, Claim, NodeDrivers, StorageClass, Volume};
pub use window::{BadWindow, Window};
pub use workload::{DaemonSet, Deployment, DisruptionBudget, Workload};

//! The traits through which services use Kubernetes. The real client and the simulator implement them.

use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use futures::stream::BoxStream;
use loadline_types::{
    Condition, Key, Kind, Node, Observation, Pod, PodShape, PoolStatus, Siblings, Timestamp, WorkloadKey,
};

pub trait Watch: Send + Sync {
    /// Lists and watches these kinds, without end: it relists after any gap, and retries after any error. `Alive` comes
    /// once all are listed, and then each `alive`, but only while the watches are up to date.
    fn observe(&self, kinds: &'static [Kind], alive: Duration) -> BoxStream<'static, Observation>;
}

/// Reads are live and consistent. Each write is safe to repeat, and succeeds if its object is gone.
#[async_trait]
pub trait KubeWriter: Send + Sync {
    async fn node(&self, name: &str) -> Result<Option<Node>>;

    async fn nodes(&self) -> Result<Vec<Node>>;

    /// The unfinished pods that are bound to a node.
    async fn pods_on(&self, node: &str) -> Result<Vec<(Pod, PodShape)>>;

    /// The volumes that are still attached to a node, and that no pod on it uses.
    async fn volumes_detaching(&self, node: &str) -> Result<Vec<String>>;

    /// Cordons a node and marks the cordon as loadline's. A node that is cordoned already is left as it is.
    async fn cordon(&self, node: &str, until: Timestamp) -> Result<()>;

    /// Taints a node for removal.
    async fn taint(&self, node: &str, until: Timestamp) -> Result<()>;

    /// Takes a node out of load balancers, if it still has that taint.
    async fn exclude(&self, node: &str) -> Result<()>;

    /// A workload and its pods, or `None` if it is gone.
    async fn siblings(&self, controller: &WorkloadKey) -> Result<Option<Siblings>>;

    /// Detaches a Deployment's pod from its ReplicaSet, which then starts another. Returns the reason instead, if that
    /// would do harm.
    async fn release(&self, pod: &Key, uid: &str) -> Result<Option<String>>;

    /// Why `release` would refuse. It changes nothing.
    async fn release_refusal(&self, pod: &Key, uid: &str) -> Result<Option<String>>;

    /// Why a dry run of the pod's eviction is refused, unless only a PodDisruptionBudget refuses it for now.
    async fn eviction_refusal(&self, pod: &Key, uid: &str) -> Result<Option<String>>;

    /// Sets loadline's deletion cost on a pod, or with `None` removes it. A cost that someone else set is left as it
    /// is. Returns the reason if the cluster refuses the write.
    async fn set_deletion_cost(&self, pod: &Key, cost: Option<i32>) -> Result<Option<String>>;

    /// Asks the scheduler to prefer other nodes.
    async fn soft_taint(&self, node: &str) -> Result<()>;

    /// Undoes `cordon`, `taint`, `exclude`, `soft_taint` and `release`, and nothing that anyone else did.
    async fn untaint(&self, node: &str) -> Result<()>;

    /// Records on a node that it is being rebooted.
    async fn note_reboot(&self, node: &str, at: Timestamp) -> Result<()>;

    /// Deletes a Node whose machine is gone, if it still has loadline's taint.
    async fn delete_node(&self, node: &str) -> Result<()>;

    /// False if the pod is gone or was bound first, or if the cluster does not allow the binding.
    async fn bind(&self, pod: &Key, uid: &str, node: &str) -> Result<bool>;

    async fn evict(&self, pod: &Key, uid: &str) -> Result<Eviction>;

    /// Writes a Kubernetes Event. The same one twice is written once.
    async fn record_event(&self, subject: Subject<'_>, reason: &str, message: &str, warning: bool) -> Result<()>;

    async fn set_pool_status(&self, pool: &str, status: &PoolStatus) -> Result<()>;

    async fn set_catalog_status(&self, catalog: &str, condition: &Condition) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Eviction {
    Accepted,
    /// That pod no longer exists.
    Gone,
    /// Refused for now, as when a PodDisruptionBudget allows no disruption.
    RefusedForNow(String),
    /// Retrying cannot help, as with overlapping PDBs.
    RefusedForGood(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject<'a> {
    Pod { key: &'a Key, uid: &'a str },
    Node(&'a str),
}

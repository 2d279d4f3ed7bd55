//! The trait that every cloud provider implements, and its errors.

use std::time::Duration;

use async_trait::async_trait;
use loadline_state::ResizeOrder;
use loadline_types::{Machine, NodePool, ProviderCapabilities, Size};

/// One cluster at one cloud. No method retries or waits for a rate limit: the caller decides, from the journal.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Every size that a node here could have, in name order. Cheap to call often.
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError>;

    /// Returns a fresh and complete list or an error, never a partial list.
    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError>;

    /// Reads again one pool of the last list, so that an order need not wait for every machine of a large cluster.
    /// `None` asks the caller to list them all, as when the pool is gone or has another name.
    async fn read_node_pool(&self, _listed: &NodePool) -> Result<Option<NodePool>, CloudError> {
        Ok(None)
    }

    /// Creates the node pool `order.node_pool`, with the order's size, labels, taints and `target_count`.
    async fn create_pool(&self, order: &ResizeOrder) -> Result<NodePool, CloudError>;

    /// Sets an absolute count, and nothing else. The pool that comes back has that target. It must refuse a count below
    /// the listed machines, or the cloud would choose which to delete: call `refuse_target_below_machines` first.
    async fn set_target(&self, pool: &NodePool, target: u32) -> Result<NodePool, CloudError>;

    /// Deletes one machine and lowers the target by one. A machine that is not there counts as deleted.
    async fn delete_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError>;

    /// Deletes a machine without the cloud's own drain, which would wait for pods that a dead node can never end.
    async fn delete_dead_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError> {
        self.delete_machine(pool, machine).await
    }

    /// Makes any write to the pool that is still on its way fail, and undoes what an unfinished delete has done to
    /// `machine`. Only a provider with compare-and-set can.
    async fn cancel_writes(&self, _pool: &NodePool, _machine: Option<&str>) -> Result<(), CloudError> {
        Ok(())
    }

    /// Cuts the power and restores it. Each call is another reboot.
    async fn reboot(&self, pool: &NodePool, machine: &Machine) -> Result<(), CloudError>;

    /// A pool that is not there counts as deleted.
    async fn delete_pool(&self, pool: &NodePool) -> Result<(), CloudError>;

    /// How many more machines of this size the account's quota allows; `u32::MAX` if it is not known.
    async fn machines_left(&self, size: &str) -> Result<u32, CloudError>;

    /// Each way in which the cloud has differed from what is assumed of it, and that the client has made up for.
    fn workarounds(&self) -> Vec<&'static str> {
        Vec::new()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudSnapshot {
    pub upgrading: bool,
    /// Their names are unique.
    pub pools: Vec<NodePool>,
    /// The cluster's machines that are in no node pool, such as those of its control plane.
    pub other_machines: Vec<Machine>,
}

impl CloudSnapshot {
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.pools.iter().flat_map(|pool| &pool.machines).chain(&self.other_machines)
    }
}

/// Each text is a whole sentence for an operator. It holds no secret, and is the same when the cause is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CloudError {
    /// A bad token, a missing scope or a wrong cluster ID. Nothing was changed, and only a person can help.
    #[error("{0}")]
    Denied(String),
    /// Nothing was changed.
    #[error("{detail}")]
    RateLimited { detail: String, retry_after: Duration },
    /// The client spaces out its own calls to stay within the rate limit. Nothing is wrong, and nothing was sent.
    #[error("Calls to the cloud are being spaced out, to stay within its rate limit.")]
    Paced { retry_after: Duration },
    /// The account can have no more machines. Nothing was changed.
    #[error("{0}")]
    Quota(String),
    /// Sold out, or otherwise refused. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// The request was not sent, or the cloud was busy. Nothing was changed, and a later try may work.
    #[error("{0}")]
    Unavailable(String),
    /// The pool has changed since it was listed, or is still changing. Nothing was changed: list it again.
    #[error("{0}")]
    Conflict(String),
    /// No reply, a server error or one that cannot be read. A write may have taken effect, or may yet.
    #[error("{0}")]
    Unclear(String),
}

/// A longer wait than this holds up work, so an operator should hear of it.
const LONGEST_PACING: Duration = Duration::from_secs(10);

impl CloudError {
    /// For a call that the client's own limiter holds back.
    pub(crate) fn held_back(wait: Duration, rate_limited: fn(Duration) -> Self) -> Self {
        if wait <= LONGEST_PACING { Self::Paced { retry_after: wait } } else { rate_limited(wait) }
    }

    /// Whether nothing was changed, and the same call may work later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Paced { .. } | Self::RateLimited { .. } | Self::Unavailable(_) | Self::Conflict(_))
    }
}

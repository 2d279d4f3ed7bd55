//! The pools, workloads and cost limit that every fault schedule uses.

use loadline_types::Money;

/// A pool and a workload whose pods each fill a node, so that the right number of nodes is known.
pub(super) const SOLO: &str = "solo";
pub(super) const SOLO_SIZE: &str = "s-4vcpu-8gb";

/// A pool and a workload whose pods share nodes, and are evicted under a PodDisruptionBudget.
pub(super) const WEB: &str = "web";
pub(super) const WEB_SIZE: &str = "s-2vcpu-4gb";
pub(super) const MIN_WEB: u32 = 2;

/// Pays for the system node, four nodes for `web`, and six for `solo`, which sometimes wants eight.
pub(super) const COST_LIMIT: Money = Money::from_millionths(590_000);

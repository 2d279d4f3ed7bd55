//! When a purchase, which is the provisioning of one node, times out. Every stage has its limit here.
//!
//! The names of stages are stored in journals and shown in metrics. The table says what each means.

use loadline_types::{NodePool, Period, ScaleUp, Timestamp};

use super::{Cordon, Purchase, Stage, UnconfirmedOrder};
use crate::{Role, State};

impl State {
    /// When the purchase has been at its stage for too long.
    ///
    /// | Stage | It waits for | Limit | Then |
    /// |---|---|---|---|
    /// | `Proposed` | quota-gate's approval | `periods.plan_valid_for` | quota-gate's `verdict.rs` refuses it |
    /// | `Approved` | An order to the cloud | `periods.plan_valid_for` | `orders.rs` fails it, and its pods are planned again |
    /// | `Ordering` | The cloud's answer | [`UnconfirmedOrder::times_out_at`] | `sending.rs` fails the order, once no earlier call can take effect. So does `effect_runner/cloud` if the cloud cannot be read. |
    /// | `Placed` | A ready Node; the order is placed | The pool's `scaleUp.timeout` | `arrivals.rs` fails it, and deletes its machine |
    /// | `Steering` | loadline to bind its pods | `periods.max_steering_cordon` | `arrivals.rs` leaves its pods to the scheduler |
    /// | `Landing` | Its pods to be scheduled | `periods.landing` | `arrivals.rs` ends it, and pods that are still pending are planned again |
    /// | `WouldDo` | Nothing: this is a dry run | None | It stays until it is not needed, a pool changes, or the dry run ends |
    ///
    /// `orders.rs`, `sending.rs` and `arrivals.rs` are in `services/scaler-executor/src/decide`.
    ///
    /// A late `Placed` purchase arrives after all if its node runs pods, or is for `minNodes` and lacks only its
    /// devices. `Placed` and `Landing` time out only while the watch cache is fresh.
    ///
    /// A machine with no Node and no purchase gets `scaleUp.timeout` too, in the sizer's `sweep.rs`.
    pub fn purchase_times_out_at(&self, purchase: &Purchase) -> Option<Timestamp> {
        let periods = self.periods(Role::ScalerExecutor);
        let limit = match purchase.stage {
            Stage::Proposed => self.periods(Role::QuotaGate).plan_valid_for,
            Stage::Approved => periods.plan_valid_for,
            Stage::Placed => {
                let pool = self.cluster.pools.get(&purchase.spec.pool);
                pool.map_or_else(|| ScaleUp::default().timeout, |pool| pool.scale_up.timeout)
            }
            Stage::Steering { .. } => periods.max_steering_cordon,
            Stage::Landing { .. } => periods.landing,
            // Purchases share an order, so it has the limit: `UnconfirmedOrder::times_out_at`, below.
            Stage::Ordering => return None,
            Stage::WouldDo => return None,
        };
        Some(purchase.since + limit)
    }

    /// When the cloud is no longer expected to build the machines of a node pool's target count that no purchase waits
    /// for. That is at once if they are left from a failed purchase.
    pub fn unfilled_target_times_out_at(&self, node_pool: &NodePool) -> Option<Timestamp> {
        let unfilled = self.cloud.unfilled().get(&node_pool.name).filter(|_| self.unfilled(node_pool) > 0)?;
        let timeout = node_pool.owner(&self.cluster).map_or(ScaleUp::default().timeout, |pool| pool.scale_up.timeout);
        Some(if unfilled.abandoned { unfilled.since } else { unfilled.since + timeout })
    }

    /// When the cordon on the purchase's starting node is removed, though the purchase goes on.
    pub fn cordon_times_out_at(&self, purchase: &Purchase) -> Option<Timestamp> {
        let Cordon::Since(since) = purchase.cordon else { return None };
        Some(since + self.periods(Role::ScalerExecutor).max_steering_cordon)
    }

    /// From when a placed purchase fails early, if the cloud neither lists a machine for it nor has one left to build.
    pub fn missing_machine_times_out_at(&self, purchase: &Purchase) -> Timestamp {
        purchase.since + self.periods(Role::ScalerExecutor).max_cloud_call_delay
    }
}

impl UnconfirmedOrder {
    /// `valid_for` is `periods.plan_valid_for`, or zero while a pause or a dry run forbids sending the order. It fails
    /// sooner if five calls get no clear answer.
    pub fn times_out_at(&self, valid_for: Period) -> Timestamp {
        self.since + valid_for
    }
}

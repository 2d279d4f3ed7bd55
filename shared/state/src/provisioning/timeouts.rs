//! When a purchase times out. Every stage has its limit here.

use loadline_types::{ScaleUp, Timestamp};

use super::{Cordon, Purchase, Stage};
use crate::{Role, State};

impl State {
    /// When the purchase has been at its stage for too long.
    ///
    /// | Stage | Limit | Then |
    /// |---|---|---|
    /// | `Proposed` | `periods.approval` | quota-gate refuses it |
    /// | `Approved` | `periods.approval` | scaler-executor fails it, and its pods are planned again |
    /// | `Ordering` | None of its own | Its order ends: placed, refused, or given up once `periods.doubt` has passed |
    /// | `Placed` | The pool's `scaleUp.timeout` | scaler-executor fails it, and deletes its machine |
    /// | `Steering` | `periods.hold` | Its pods are left to the scheduler |
    /// | `Landing` | `periods.landing` | It is complete, and pods that have not landed are planned again |
    pub fn purchase_times_out_at(&self, purchase: &Purchase) -> Option<Timestamp> {
        let periods = self.periods(Role::ScalerExecutor);
        let limit = match purchase.stage {
            Stage::Proposed => self.periods(Role::QuotaGate).approval,
            Stage::Approved => periods.approval,
            Stage::Placed => {
                let pool = self.cluster.pools.get(&purchase.buy.pool);
                pool.map_or_else(|| ScaleUp::default().timeout, |pool| pool.scale_up.timeout)
            }
            Stage::Steering { .. } => periods.hold,
            Stage::Landing { .. } => periods.landing,
            Stage::Ordering | Stage::WouldDo => return None,
        };
        Some(purchase.since + limit)
    }

    /// When the cordon on its starting node is removed, though the purchase goes on.
    pub fn cordon_times_out_at(&self, purchase: &Purchase) -> Option<Timestamp> {
        let Cordon::Since(since) = purchase.cordon else { return None };
        Some(since + self.periods(Role::ScalerExecutor).hold)
    }

    /// From when a placed purchase fails early, if the cloud neither lists a machine for it nor owes one.
    pub fn missing_machine_times_out_at(&self, purchase: &Purchase) -> Timestamp {
        purchase.since + self.periods(Role::ScalerExecutor).doubt
    }
}

//! The backoff that each kind of failed purchase starts.

use std::collections::BTreeMap;

use super::Quota;
use crate::{Backoff, Failure, FailureKind, PurchaseSpec, Role, State, backoff::reset_period, event::EventPosition};

impl State {
    /// Starts the backoff that the failure calls for. Returns whether the purchase's pods are to back off too.
    pub(crate) fn start_backoff(
        &mut self,
        buy: &PurchaseSpec,
        placed: bool,
        failure: &Failure,
        at: EventPosition,
    ) -> bool {
        let first = self.periods(Role::ScalerExecutor).initial_backoff;
        let next = |earlier: Option<&Backoff>| Backoff::after_failure(earlier, first, &failure.detail, at.now);
        let extend = |backoffs: &mut BTreeMap<String, Backoff>, key: &String| {
            let backoff = next(backoffs.get(key));
            backoffs.retain(|_, other| at.now < other.until + reset_period(first));
            backoffs.insert(key.clone(), backoff);
        };
        let (machines, cloud) = (self.billable_machines(), &mut self.cloud);
        let kind = match failure.kind {
            FailureKind::NeverJoined => {
                let blamed = cloud.never_joined.entry(buy.pool.clone()).or_insert_with(|| Some(buy.size.clone()));
                blamed.take_if(|size| *size != buy.size);
                if blamed.is_some() { FailureKind::Size } else { FailureKind::NotUsable }
            }
            // Someone has deleted the purchase's machine. Once may be chance, but twice is a loop.
            FailureKind::Void if placed && cloud.not_starting.contains_key(&buy.node_pool) => FailureKind::NotUsable,
            FailureKind::Void if placed => {
                let no_wait = Backoff { until: at.now, failures: 0, why: failure.detail.clone() };
                cloud.not_starting.insert(buy.node_pool.clone(), no_wait);
                FailureKind::Void
            }
            kind => kind,
        };
        match kind {
            FailureKind::Void => {}
            FailureKind::Size => extend(&mut cloud.size_backoff, &buy.size),
            FailureKind::NeverJoined | FailureKind::NotUsable => extend(&mut cloud.not_starting, &buy.node_pool),
            FailureKind::Denied => cloud.denied = Some(next(cloud.denied.as_ref())),
            FailureKind::Quota { left: 0 } if self.inventory.capabilities.quota_by_size => {
                extend(&mut cloud.over_quota, &buy.size);
            }
            FailureKind::Quota { left } => {
                let backoff = next(cloud.quota.as_ref().map(|quota| &quota.backoff));
                cloud.quota = Some(Quota { ceiling: machines.saturating_add(left), backoff });
            }
        }
        kind == FailureKind::NotUsable
    }

    /// The purchase's node has started, so the expired backoffs of its size and its node pool are forgotten.
    pub(crate) fn end_backoffs(&mut self, buy: &PurchaseSpec, at: EventPosition) {
        let cloud = &mut self.cloud;
        cloud.size_backoff.retain(|size, backoff| *size != buy.size || at.now < backoff.until);
        cloud.not_starting.retain(|name, backoff| *name != buy.node_pool || at.now < backoff.until);
        cloud.never_joined.remove(&buy.pool);
    }
}

//! The back-off that each kind of failed purchase starts.

use std::collections::BTreeMap;

use super::Quota;
use crate::{Backoff, Buy, Failure, FailureKind, Role, State, backoff::calm, event::At};

impl State {
    /// Starts the back-off that the failure calls for. True if its pods are to back off too.
    pub(crate) fn backoff(&mut self, buy: &Buy, placed: bool, failure: &Failure, at: At) -> bool {
        let first = self.periods(Role::ScalerExecutor).set_aside;
        let next = |earlier: Option<&Backoff>| Backoff::after_failure(earlier, first, &failure.detail, at.now);
        let extend = |all: &mut BTreeMap<String, Backoff>, key: &String| {
            let backoff = next(all.get(key));
            all.retain(|_, other| at.now < other.until + calm(first));
            all.insert(key.clone(), backoff);
        };
        let (machines, cloud) = (self.machines_in_the_cloud(), &mut self.cloud);
        let kind = match failure.kind {
            FailureKind::NeverJoined => {
                let blamed = cloud.never_joined.entry(buy.pool.clone()).or_insert_with(|| Some(buy.size.clone()));
                blamed.take_if(|size| *size != buy.size);
                if blamed.is_some() { FailureKind::Size } else { FailureKind::NotUsable }
            }
            // Someone has taken its machine away. Once is chance, and twice is a loop.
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
            FailureKind::Quota { left: 0 } if self.inventory.conventions.quota_by_size => {
                extend(&mut cloud.over_quota, &buy.size);
            }
            FailureKind::Quota { left } => {
                let backoff = next(cloud.quota.as_ref().map(|quota| &quota.backoff));
                cloud.quota = Some(Quota { ceiling: machines.saturating_add(left), backoff });
            }
        }
        kind == FailureKind::NotUsable
    }

    /// A node of this purchase has started, so its kind of failure is over, once any back-off has run out.
    pub(crate) fn end_backoffs(&mut self, buy: &Buy, at: At) {
        let cloud = &mut self.cloud;
        cloud.size_backoff.retain(|size, backoff| *size != buy.size || at.now < backoff.until);
        cloud.not_starting.retain(|name, backoff| *name != buy.node_pool || at.now < backoff.until);
        cloud.never_joined.remove(&buy.pool);
    }
}

//! Splits a price, so that the parts add up to it exactly.

use std::collections::BTreeMap;

use super::TenantId;
use crate::{Cluster, Key, Money, Resources};

/// OpenCost's base rates, in millionths an hour. Only their proportions matter.
const CORE: i128 = 31_611;
const GIBIBYTE: i128 = 4_237;
const GPU: i128 = 950_000;
/// About a thousand GPUs. It keeps an absurd request from overflowing a sum.
const MAX_WEIGHT: i128 = 1_000_000_000_000_000;

/// Who pays for a purchase, in proportion to these weights. If it is empty, the platform pays.
pub type Payers = BTreeMap<TenantId, i64>;

/// What these resources are worth at the base rates, in a unit of its own.
pub fn weight(resources: &Resources) -> i64 {
    let millicores = i128::from(resources.get(Resources::CPU)) * CORE + i128::from(resources.gpus()) * GPU * 1_000;
    let exact = (millicores << 30) + i128::from(resources.get(Resources::MEMORY)) * GIBIBYTE * 1_000;
    (exact >> 20).min(MAX_WEIGHT) as i64
}

/// Splits `total` by largest remainder, with ties going to the first. If no weight is positive, the parts are equal.
pub fn apportion(total: Money, weights: &[i64]) -> Vec<Money> {
    let even = weights.iter().all(|weight| *weight <= 0);
    let weights = weights.iter().map(|weight| if even { 1 } else { i128::from(*weight).max(0) });
    let (whole, total) = (weights.clone().sum::<i128>(), i128::from(total.millionths().max(0)));
    let mut parts: Vec<(i128, i128)> = weights.map(|weight| (total * weight / whole, total * weight % whole)).collect();
    let missing = total - parts.iter().map(|(part, _)| part).sum::<i128>();
    if missing > 0 {
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|index| -parts[*index].1);
        order.into_iter().take(missing as usize).for_each(|index| parts[index].0 += 1);
    }
    parts.into_iter().map(|(part, _)| Money::from_millionths(part as i64)).collect()
}

/// Each payer's part of a price.
pub fn shares(price: Money, payers: &Payers) -> impl Iterator<Item = (&TenantId, Money)> {
    payers.keys().zip(apportion(price, &payers.values().copied().collect::<Vec<_>>()))
}

impl Cluster {
    /// Who pays for a node that is provisioned in this pool for these pods: the pool's owner, or else the pods'
    /// tenants.
    pub fn payers<'a>(&self, pool: &str, pods: impl IntoIterator<Item = &'a Key>) -> Payers {
        if let Some(owner) = self.pools.get(pool).and_then(|pool| self.owner_of(pool)) {
            return Payers::from([(owner.id.clone(), 1)]);
        }
        let mut payers = Payers::new();
        for shape in pods.into_iter().filter_map(|pod| self.shape(self.pod(pod)?.shape)) {
            let sum = payers.entry(self.tenant_of(shape).clone()).or_default();
            *sum = sum.saturating_add(weight(&shape.requests).max(1));
        }
        payers
    }
}

//! Tracks the limits that the disruptions of one pass share. No disruption relies on what an earlier one frees, since
//! that one may be aborted.

use std::collections::BTreeMap;

use loadline_types::{KeepCause, KeepReason, Key, Phase};

use super::has_drifted;
use crate::{
    Scope,
    layout::Layout,
    place::{Allowance, OfferBlocker},
};

#[derive(Clone)]
pub(super) struct DisruptionLimits {
    allowance: Allowance,
    /// By pool: how many more nodes `atOnce` allows to be removed, and whether any has been.
    at_once: Vec<(usize, bool)>,
    /// How many more drifted nodes may have a replacement that exceeds `maxNodes` or the cost limit while both run.
    overshoots_left: usize,
    /// Evictions so far, by PodDisruptionBudget. `None` if the disruptions do not all start now.
    pub evictions: Option<BTreeMap<Key, u32>>,
}

impl DisruptionLimits {
    pub(super) fn new(layout: &Layout, scope: &Scope) -> Self {
        let world = layout.world;
        let at_once = |name| scope.at_once.as_ref().and_then(|most| most.get(name)).copied().unwrap_or(usize::MAX);
        let in_flux =
            world.node_infos.iter().any(|node_info| matches!(node_info.phase, Some(Phase::Coming | Phase::Leaving)));
        Self {
            allowance: Allowance::new(layout, scope.limits),
            at_once: world.pools.iter().map(|pool| (at_once(&pool.name), false)).collect(),
            overshoots_left: if scope.at_once.is_some() { usize::from(!in_flux) } else { usize::MAX },
            evictions: scope.at_once.as_ref().map(|_| BTreeMap::new()),
        }
    }

    /// A replacement may exceed `atOnce` if it is its pool's only disruption.
    pub(super) fn is_within_at_once(&self, layout: &Layout, group: &[usize]) -> bool {
        by_pool(group.iter().map(|node| layout.node_info(*node).pool)).into_iter().all(|(pool, count)| {
            let (left, used) = self.at_once[pool];
            count as usize <= left || (left > 0 && !used)
        })
    }

    /// What may be bought in place of these nodes, once they are gone.
    pub(super) fn in_place_of(&self, layout: &Layout, group: &[usize]) -> Allowance {
        let mut allowance = self.allowance.clone();
        allowance.below_min.iter_mut().for_each(|below_min| *below_min = (*below_min).min(0));
        allowance.below_max.iter_mut().for_each(|below_max| *below_max = (*below_max).max(0));
        for node_info in group.iter().map(|node| layout.node_info(*node)) {
            let Some(pool) = node_info.pool else { continue };
            allowance.below_min[pool] += 1;
            allowance.below_max[pool] += 1;
            allowance.money = allowance.money.map(|left| left.max(0).saturating_add(node_info.price.unwrap_or(0)));
        }
        allowance
    }

    /// Why the group is kept, if its replacements would exceed a limit while both run. Only drift may, and by one node.
    pub(super) fn limit_exceeded(&self, layout: &Layout, group: &[usize], offers: &[usize]) -> Option<KeepCause> {
        if self.overshoots_left > 0 && matches!(group, [node] if has_drifted(layout, *node)) {
            return None;
        }
        let (world, mut left) = (layout.world, self.allowance.clone());
        let limit = offers.iter().find_map(|offer| {
            let offer_blocker = left.offer_blocker(world, *offer);
            left.take(world, *offer, 1);
            Some(match (offer_blocker?, world.node_infos[*offer].pool.map(|pool| world.pools[pool])) {
                (OfferBlocker::MaxNodes, Some(pool)) => {
                    format!("the maxNodes of pool {}, {}", pool.name, pool.max_nodes)
                }
                _ => "maxHourlyCost".to_owned(),
            })
        })?;
        let detail = format!("it could be replaced, but while both run the new nodes would pass {limit}");
        Some(KeepCause::new(KeepReason::AtLimit, detail))
    }

    /// Whether the limits are met once the offers have replaced the group, and each pool then has its `minNodes`.
    pub(super) fn permits(&self, layout: &Layout, group: &[usize], offers: &[usize]) -> bool {
        let mut left = self.in_place_of(layout, group);
        let bought = offers.iter().all(|offer| {
            let free = left.offer_blocker(layout.world, *offer).is_none();
            left.take(layout.world, *offer, 1);
            free
        });
        bought && left.missing() == 0
    }

    pub(super) fn record(&mut self, layout: &Layout, group: &[usize], offers: &[usize]) {
        let world = layout.world;
        let mut left = self.allowance.clone();
        let mut overshoots = false;
        for offer in offers {
            overshoots |= left.offer_blocker(world, *offer).is_some();
            left.take(world, *offer, 1);
        }
        self.overshoots_left = self.overshoots_left.saturating_sub(overshoots.into());
        for (pool, count) in by_pool(group.iter().map(|node| layout.node_info(*node).pool)) {
            self.at_once[pool] = (self.at_once[pool].0.saturating_sub(count as usize), true);
            left.below_min[pool] += count;
        }
        left.below_min
            .iter_mut()
            .zip(&self.allowance.below_min)
            .for_each(|(after, before)| *after = (*after).max(*before));
        // When disruptions run one after another, each can use what the one before has freed.
        if self.evictions.is_none() {
            (left.below_max, left.money) = (self.allowance.below_max.clone(), self.allowance.money);
        }
        self.allowance = left;
    }
}

fn by_pool(pools: impl Iterator<Item = Option<usize>>) -> BTreeMap<usize, i64> {
    let mut counts = BTreeMap::new();
    pools.flatten().for_each(|pool| *counts.entry(pool).or_default() += 1);
    counts
}

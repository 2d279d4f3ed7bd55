//! What the moves of one answer may still use. No move counts on what an earlier one frees: that may be called off.

use std::collections::BTreeMap;

use loadline_types::{Keep, KeepReason, Key, Phase};

use super::has_drifted;
use crate::{
    Scope,
    layout::Layout,
    place::{Allowance, Barrier},
};

#[derive(Clone)]
pub(super) struct Ledger {
    allowance: Allowance,
    /// By pool: how many nodes may still go, and whether any has.
    pace: Vec<(usize, bool)>,
    /// Drifted nodes whose replacement may still pass `maxNodes` or the money limit while both old and new nodes run.
    overdrafts: usize,
    /// Evictions so far, by disruption budget. `None` if the moves are not all for now.
    pub evictions: Option<BTreeMap<Key, u32>>,
}

impl Ledger {
    pub(super) fn new(layout: &Layout, scope: &Scope) -> Self {
        let world = layout.world;
        let pace = |name| scope.at_once.as_ref().and_then(|most| most.get(name)).copied().unwrap_or(usize::MAX);
        let in_flux = world.sites.iter().any(|site| matches!(site.phase, Some(Phase::Coming | Phase::Leaving)));
        Self {
            allowance: Allowance::new(layout, scope.limits),
            pace: world.pools.iter().map(|pool| (pace(&pool.name), false)).collect(),
            overdrafts: if scope.at_once.is_some() { usize::from(!in_flux) } else { usize::MAX },
            evictions: scope.at_once.as_ref().map(|_| BTreeMap::new()),
        }
    }

    /// A replacement may pass the pace if it is its pool's only move.
    pub(super) fn has_turn(&self, layout: &Layout, group: &[usize]) -> bool {
        by_pool(group.iter().map(|spot| layout.site(*spot).pool)).into_iter().all(|(pool, count)| {
            let (left, used) = self.pace[pool];
            count as usize <= left || (left > 0 && !used)
        })
    }

    /// What may be bought in place of these nodes, once they are gone.
    pub(super) fn in_place_of(&self, layout: &Layout, group: &[usize]) -> Allowance {
        let mut allowance = self.allowance.clone();
        allowance.short.iter_mut().for_each(|short| *short = (*short).min(0));
        allowance.room.iter_mut().for_each(|room| *room = (*room).max(0));
        for site in group.iter().map(|spot| layout.site(*spot)) {
            let Some(pool) = site.pool else { continue };
            allowance.short[pool] += 1;
            allowance.room[pool] += 1;
            allowance.money = allowance.money.map(|left| left.max(0).saturating_add(site.price.unwrap_or(0)));
        }
        allowance
    }

    /// Why the group stays, if its replacements would pass a limit while both run. Only drift may, and by one node.
    pub(super) fn limit_passed(&self, layout: &Layout, group: &[usize], offers: &[usize]) -> Option<Keep> {
        if self.overdrafts > 0 && matches!(group, [spot] if has_drifted(layout, *spot)) {
            return None;
        }
        let (world, mut left) = (layout.world, self.allowance.clone());
        let limit = offers.iter().find_map(|offer| {
            let barrier = left.barrier(world, *offer);
            left.take(world, *offer, 1);
            Some(match (barrier?, world.sites[*offer].pool.map(|pool| world.pools[pool])) {
                (Barrier::MaxNodes, Some(pool)) => format!("the maxNodes of pool {}, {}", pool.name, pool.max_nodes),
                _ => "maxHourlyCost".to_owned(),
            })
        })?;
        let detail = format!("it could be replaced, but while both run the new nodes would pass {limit}");
        Some(Keep::new(KeepReason::AtLimit, detail))
    }

    /// Whether the limits hold once the offers have taken the group's place, and each pool then has its `minNodes`.
    pub(super) fn permits(&self, layout: &Layout, group: &[usize], offers: &[usize]) -> bool {
        let mut left = self.in_place_of(layout, group);
        let bought = offers.iter().all(|offer| {
            let free = left.barrier(layout.world, *offer).is_none();
            left.take(layout.world, *offer, 1);
            free
        });
        bought && left.missing() == 0
    }

    pub(super) fn record(&mut self, layout: &Layout, group: &[usize], offers: &[usize]) {
        let world = layout.world;
        let mut left = self.allowance.clone();
        let mut overdrawn = false;
        for offer in offers {
            overdrawn |= left.barrier(world, *offer).is_some();
            left.take(world, *offer, 1);
        }
        self.overdrafts = self.overdrafts.saturating_sub(overdrawn.into());
        for (pool, count) in by_pool(group.iter().map(|spot| layout.site(*spot).pool)) {
            self.pace[pool] = (self.pace[pool].0.saturating_sub(count as usize), true);
            left.short[pool] += count;
        }
        left.short.iter_mut().zip(&self.allowance.short).for_each(|(after, before)| *after = (*after).max(*before));
        // Moves that come one after another each find the room that the one before has given back.
        if self.evictions.is_none() {
            (left.room, left.money) = (self.allowance.room.clone(), self.allowance.money);
        }
        self.allowance = left;
    }
}

fn by_pool(pools: impl Iterator<Item = Option<usize>>) -> BTreeMap<usize, i64> {
    let mut counts = BTreeMap::new();
    pools.flatten().for_each(|pool| *counts.entry(pool).or_default() += 1);
    counts
}

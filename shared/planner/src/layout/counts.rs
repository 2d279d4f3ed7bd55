//! Counts pods per topology domain, and tracks the lowest count.

use std::collections::{BTreeMap, btree_map::Entry};

/// How many of something each key has. Zero is never stored.
#[derive(Clone, Default)]
pub(crate) struct Multiset(BTreeMap<u32, u32>);

impl Multiset {
    pub(crate) fn get(&self, key: u32) -> u32 {
        self.0.get(&key).copied().unwrap_or(0)
    }

    pub(crate) fn keys(&self) -> u32 {
        self.0.len() as u32
    }

    /// Returns the count before.
    pub(super) fn change(&mut self, key: u32, by: i32) -> u32 {
        match self.0.entry(key) {
            Entry::Vacant(vacant) => {
                vacant.insert(by.unsigned_abs());
                0
            }
            Entry::Occupied(mut occupied) => match occupied.get().saturating_add_signed(by) {
                0 => occupied.remove(),
                after => occupied.insert(after),
            },
        }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub by_domain: Multiset,
    /// How many domains have each count above zero. Kept only for a spread.
    levels: Multiset,
    pub total: u32,
}

impl Counts {
    pub(super) fn change(&mut self, domain: u32, by: i32, keep_levels: bool) {
        let before = self.by_domain.change(domain, by);
        self.total = self.total.saturating_add_signed(by);
        if keep_levels {
            for (level, by) in [(before, -1), (before.saturating_add_signed(by), 1)] {
                if level > 0 {
                    self.levels.change(level, by);
                }
            }
        }
    }

    /// The lowest count among so many domains.
    pub(super) fn least(&self, domains: u32) -> u32 {
        if self.by_domain.keys() < domains { 0 } else { self.levels.0.keys().next().copied().unwrap_or(0) }
    }
}

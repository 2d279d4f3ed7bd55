//! A bounded record of past messages, so that a repeated one does not reopen a demand.

use std::collections::{BTreeMap, VecDeque};

use loadline_types::digest;
use serde::{Deserialize, Serialize};

const MAX_ENTRIES: usize = 50_000;

/// The key of an entry. It is a hash, so that an entry is small however long the names are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Token(u64);

impl Token {
    /// The key under which a CloudEvent's sequence in the inbox is kept.
    pub fn of_event(source: &str, id: &str) -> Self {
        Self(digest(&("event", source, id)))
    }

    /// The key under which the last revision of an ended demand is kept.
    pub fn of_demand(id: &str) -> Self {
        Self(digest(&("demand", id)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Memory {
    namespaces: BTreeMap<String, History>,
    entries: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
struct History {
    values: BTreeMap<Token, u64>,
    oldest_first: VecDeque<Token>,
}

impl Memory {
    pub fn recall(&self, namespace: &str, token: Token) -> Option<u64> {
        self.namespaces.get(namespace)?.values.get(&token).copied()
    }

    pub(super) fn remember(&mut self, namespace: &str, token: Token, value: u64) {
        let history = self.namespaces.entry(namespace.to_owned()).or_default();
        if history.values.insert(token, value).is_none() {
            history.oldest_first.push_back(token);
            self.entries += 1;
        }
        if self.entries > MAX_ENTRIES {
            self.evict_oldest();
        }
    }

    /// Evicts from the namespaces that have more than their share, so that a flood in one costs the others nothing. It
    /// frees many entries at once, since it scans every namespace.
    fn evict_oldest(&mut self) {
        let share = MAX_ENTRIES * 9 / 10 / self.namespaces.len().max(1);
        let mut left_to_evict = MAX_ENTRIES / 100;
        for history in self.namespaces.values_mut() {
            let surplus = history.oldest_first.len().saturating_sub(share).min(left_to_evict);
            for token in history.oldest_first.drain(..surplus) {
                history.values.remove(&token);
            }
            left_to_evict -= surplus;
            self.entries -= surplus;
        }
        self.namespaces.retain(|_, history| !history.oldest_first.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_forgets_its_own_oldest_entries_and_nobody_elses() {
        let mut memory = Memory::default();
        memory.remember("calm", Token(0), 7);
        (0..200_000).for_each(|n| memory.remember("loud", Token(n), n));
        assert!(memory.entries <= MAX_ENTRIES);
        assert_eq!(memory.entries, memory.namespaces.values().map(|history| history.values.len()).sum::<usize>());
        assert_eq!(memory.recall("calm", Token(0)), Some(7));
        assert_eq!([0, 160_000].map(|n| memory.recall("loud", Token(n))), [None, Some(160_000)]);
    }

    #[test]
    fn countless_namespaces_are_bounded_too() {
        let mut memory = Memory::default();
        (0..60_000).for_each(|n| memory.remember(&n.to_string(), Token(n), n));
        assert!(memory.namespaces.len() <= MAX_ENTRIES);
    }
}

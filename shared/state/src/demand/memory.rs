//! What is remembered of past messages, so that a repeat brings nothing back.

use std::collections::{BTreeMap, VecDeque};

use loadline_types::digest;
use serde::{Deserialize, Serialize};

const MOST_ENTRIES: usize = 50_000;

/// A hash of what is remembered, so that an entry is small however long the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct Token(u64);

impl Token {
    /// It recalls the event's sequence in the inbox.
    pub fn of_event(source: &str, id: &str) -> Self {
        Self(digest(&("event", source, id)))
    }

    /// It recalls the last revision of a demand that has ended.
    pub fn of_demand(id: &str) -> Self {
        Self(digest(&("demand", id)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Memory {
    namespaces: BTreeMap<String, Past>,
    entries: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
struct Past {
    values: BTreeMap<Token, u64>,
    oldest_first: VecDeque<Token>,
}

impl Memory {
    pub fn recall(&self, namespace: &str, token: Token) -> Option<u64> {
        self.namespaces.get(namespace)?.values.get(&token).copied()
    }

    pub(super) fn note(&mut self, namespace: &str, token: Token, value: u64) {
        let past = self.namespaces.entry(namespace.to_owned()).or_default();
        if past.values.insert(token, value).is_none() {
            past.oldest_first.push_back(token);
            self.entries += 1;
        }
        if self.entries > MOST_ENTRIES {
            self.forget_some();
        }
    }

    /// From the namespaces with more than their share, so that a flood in one costs the others nothing. It frees
    /// many entries at once, since it looks at every namespace.
    fn forget_some(&mut self) {
        let share = MOST_ENTRIES * 9 / 10 / self.namespaces.len().max(1);
        let mut pending_effects = MOST_ENTRIES / 100;
        for past in self.namespaces.values_mut() {
            let surplus = past.oldest_first.len().saturating_sub(share).min(pending_effects);
            for token in past.oldest_first.drain(..surplus) {
                past.values.remove(&token);
            }
            pending_effects -= surplus;
            self.entries -= surplus;
        }
        self.namespaces.retain(|_, past| !past.oldest_first.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_forgets_its_own_oldest_entries_and_nobody_elses() {
        let mut memory = Memory::default();
        memory.note("calm", Token(0), 7);
        (0..200_000).for_each(|n| memory.note("loud", Token(n), n));
        assert!(memory.entries <= MOST_ENTRIES);
        assert_eq!(memory.entries, memory.namespaces.values().map(|past| past.values.len()).sum::<usize>());
        assert_eq!(memory.recall("calm", Token(0)), Some(7));
        assert_eq!([0, 160_000].map(|n| memory.recall("loud", Token(n))), [None, Some(160_000)]);
    }

    #[test]
    fn countless_namespaces_are_bounded_too() {
        let mut memory = Memory::default();
        (0..60_000).for_each(|n| memory.note(&n.to_string(), Token(n), n));
        assert!(memory.namespaces.len() <= MOST_ENTRIES);
    }
}

//! The differences between the hub's own resources and what the journal holds of them.

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::replicas::{Autoscaler, AutoscalerId, Forecast, Portrait, ReplicaEvent, Replicas, Source};

use super::mirror::{Held, News, Shelves, WatchedKind};

/// Each key whose value is new, changed or gone.
fn differences<K: Ord + Clone, V: PartialEq + Clone>(
    known: &BTreeMap<K, V>,
    seen: &BTreeMap<K, V>,
) -> Vec<(K, Option<V>)> {
    let gone = known.keys().filter(|key| !seen.contains_key(key)).map(|key| (key.clone(), None));
    let changed = seen.iter().filter(|(key, value)| known.get(key) != Some(value));
    gone.chain(changed.map(|(key, value)| (key.clone(), Some(value.clone())))).collect()
}

pub(super) fn compare(known: &Replicas, shelves: &Shelves, news: &News, facts: &mut Vec<ReplicaEvent>) {
    if news.settings {
        let (mut policies, mut members) = (BTreeMap::new(), BTreeMap::new());
        for (key, held) in [WatchedKind::Policies, WatchedKind::ClusterPolicies, WatchedKind::Members]
            .iter()
            .flat_map(|shelf| shelves.all(shelf))
        {
            match held {
                Held::Policy(policy) => drop(policies.insert(key.clone(), policy.clone())),
                Held::Member(member) => drop(members.insert(key.name().to_owned(), member.clone())),
                _ => {}
            }
        }
        let members = differences(known.members(), &members).into_iter();
        facts.extend(members.map(|(cluster, member)| ReplicaEvent::Member { cluster, member }));
        facts.extend(
            differences(known.policies(), &policies)
                .into_iter()
                .map(|(key, policy)| ReplicaEvent::Policy { key, policy }),
        );
    }
    for id in &news.scalers {
        let (before, held) = (known.scalers().get(id), shelves.autoscaler(id));
        let old = before.and_then(|scaler| scaler.spec.as_ref());
        if old != held.map(|(spec, _)| spec) {
            facts.push(ReplicaEvent::Autoscaler { id: id.clone(), spec: held.map(|(spec, _)| spec.clone()) });
        }
        let Some((spec, shown)) = held else { continue };
        // The fold starts afresh for another object, or another workload.
        let before = before.filter(|_| old.is_some_and(|old| (&old.uid, &old.target) == (&spec.uid, &spec.target)));
        if before.is_none_or(|scaler| scaler.shown != shown) {
            facts.push(ReplicaEvent::Shown { id: id.clone(), digest: shown });
        }
        let changes =
            differences(before.map_or(&BTreeMap::new(), |scaler| &scaler.portraits), &portraits(shelves, id, spec));
        facts.extend(changes.into_iter().map(|(name, portrait)| ReplicaEvent::Portrait {
            id: id.clone(),
            name,
            portrait,
        }));
    }
}

/// Those that it owns, and those that its providers name.
fn portraits(shelves: &Shelves, id: &AutoscalerId, spec: &Autoscaler) -> BTreeMap<String, Arc<Portrait>> {
    let (key, mut portraits) = (id.key(), BTreeMap::new());
    let providers = spec.scaling.iter().flat_map(|scaling| &scaling.providers);
    let wanted: Vec<String> = providers
        .filter(|one| matches!(one.source, Source::Portrait(_)))
        .map(|one| format!("{}-{}", key.name(), one.name))
        .collect();
    for (own_key, held) in shelves.portraits_of(&key) {
        let Held::Portrait(portrait, owner) = held else { continue };
        let portrait = match owner {
            Some((_, uid)) if *uid == spec.uid => Portrait { owned: true, ..Portrait::clone(portrait) },
            _ if !wanted.iter().any(|name| name == own_key.name()) => continue,
            Some((name, _)) => {
                let why = format!("the portrait {} belongs to another object, named {name}", own_key.name());
                Portrait { forecast: Some(Forecast::Invalid(why)), ..Portrait::default() }
            }
            None => Portrait::clone(portrait),
        };
        portraits.insert(own_key.name().to_owned(), Arc::new(portrait));
    }
    portraits
}

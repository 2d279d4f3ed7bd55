//! Compares the hub's autoscalers, portraits, policies and members with the journal's state.

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::replicas::{Autoscaler, AutoscalerId, Forecast, Portrait, ReplicaEvent, Replicas, Source};

use super::cache::{CachedObject, Changes, Store, WatchedKind};

/// Each key whose value is new, changed or gone.
fn differences<K: Ord + Clone, V: PartialEq + Clone>(
    known: &BTreeMap<K, V>,
    seen: &BTreeMap<K, V>,
) -> Vec<(K, Option<V>)> {
    let gone = known.keys().filter(|key| !seen.contains_key(key)).map(|key| (key.clone(), None));
    let changed = seen.iter().filter(|(key, value)| known.get(key) != Some(value));
    gone.chain(changed.map(|(key, value)| (key.clone(), Some(value.clone())))).collect()
}

pub(super) fn compare(known: &Replicas, store: &Store, changes: &Changes, events: &mut Vec<ReplicaEvent>) {
    if changes.policies_or_members {
        let (mut policies, mut members) = (BTreeMap::new(), BTreeMap::new());
        for (key, cached) in [WatchedKind::Policies, WatchedKind::ClusterPolicies, WatchedKind::Members]
            .iter()
            .flat_map(|watched| store.list(watched))
        {
            match cached {
                CachedObject::Policy(policy) => drop(policies.insert(key.clone(), policy.clone())),
                CachedObject::Member(member) => drop(members.insert(key.name().to_owned(), member.clone())),
                _ => {}
            }
        }
        let members = differences(known.members(), &members).into_iter();
        events.extend(members.map(|(cluster, member)| ReplicaEvent::Member { cluster, member }));
        events.extend(
            differences(known.policies(), &policies)
                .into_iter()
                .map(|(key, policy)| ReplicaEvent::Policy { key, policy }),
        );
    }
    for id in &changes.autoscalers {
        let (before, cached) = (known.autoscalers().get(id), store.autoscaler(id));
        let old = before.and_then(|autoscaler| autoscaler.spec.as_ref());
        if old != cached.map(|(spec, _)| spec) {
            events.push(ReplicaEvent::Autoscaler { id: id.clone(), spec: cached.map(|(spec, _)| spec.clone()) });
        }
        let Some((spec, status_digest)) = cached else { continue };
        // The fold resets an autoscaler's state when its UID or its target changes.
        let before = before.filter(|_| old.is_some_and(|old| (&old.uid, &old.target) == (&spec.uid, &spec.target)));
        if before.is_none_or(|autoscaler| autoscaler.shown != status_digest) {
            events.push(ReplicaEvent::Shown { id: id.clone(), digest: status_digest });
        }
        let changed_portraits = differences(
            before.map_or(&BTreeMap::new(), |autoscaler| &autoscaler.portraits),
            &portraits(store, id, spec),
        );
        events.extend(changed_portraits.into_iter().map(|(name, portrait)| ReplicaEvent::Portrait {
            id: id.clone(),
            name,
            portrait,
        }));
    }
}

/// The portraits that an autoscaler owns, and those that its providers name.
fn portraits(store: &Store, id: &AutoscalerId, spec: &Autoscaler) -> BTreeMap<String, Arc<Portrait>> {
    let (key, mut portraits) = (id.key(), BTreeMap::new());
    let providers = spec.scaling.iter().flat_map(|scaling| &scaling.providers);
    let wanted: Vec<String> = providers
        .filter(|provider| matches!(provider.source, Source::Portrait(_) | Source::Learned(_)))
        .map(|provider| format!("{}-{}", key.name(), provider.name))
        .collect();
    for (own_key, cached) in store.portraits_of(&key) {
        let CachedObject::Portrait(portrait, owner) = cached else { continue };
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

//! What the watches of one cluster have seen, and what of it has not been reported yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use loadline_state::replicas::{Autoscaler, AutoscalerId, MemberCluster, Portrait, Propagation, Target};
use loadline_types::{Key, Pause};
use serde_json::Value;
use tokio::sync::Notify;

use super::lock;
use crate::convert::{self, text};

/// One watched kind. Kinds are written as `Kind.group`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WatchedKind {
    Autoscalers {
        kind: String,
        path: String,
    },
    Portraits,
    Policies,
    ClusterPolicies,
    Members,
    /// The one Namespace that holds the pause.
    Pause,
    /// Only their versions are kept, as a sign of when to read one.
    Workloads(String),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Held {
    /// With the hash of what it shows.
    Autoscaler(Arc<Autoscaler>, u64),
    /// With its controller's name and UID.
    Portrait(Arc<Portrait>, Option<(String, String)>),
    Policy(Arc<Propagation>),
    Member(MemberCluster),
    Pause(Pause),
    Version(String),
}

impl WatchedKind {
    pub(super) fn workloads(like: &Target) -> Self {
        Self::Workloads(format!("{}.{}", like.kind, like.group()))
    }

    pub(super) fn kind(&self) -> &str {
        match self {
            Self::Autoscalers { kind, .. } | Self::Workloads(kind) => kind,
            Self::Portraits => "HorizontalPortrait.loadline.dev",
            Self::Policies => "PropagationPolicy.loadline.dev",
            Self::ClusterPolicies => "ClusterPropagationPolicy.loadline.dev",
            Self::Members => "MemberCluster.loadline.dev",
            Self::Pause => "Namespace",
        }
    }

    pub(super) fn hold(&self, object: &Value) -> Option<Held> {
        Some(match self {
            Self::Autoscalers { .. } if convert::is_deleting(object) => return None,
            Self::Autoscalers { kind, path } => {
                Held::Autoscaler(Arc::new(convert::autoscaler(kind, path, object)), convert::shown(kind, object))
            }
            Self::Portraits => {
                let owner = Some(convert::controller(object)).filter(|owner| !owner.is_null());
                let owner = owner.map(|owner| (text(&owner["name"]).to_owned(), text(&owner["uid"]).to_owned()));
                Held::Portrait(Arc::new(convert::portrait(object)), owner)
            }
            Self::Policies | Self::ClusterPolicies => Held::Policy(Arc::new(convert::policy(object)?)),
            Self::Members => Held::Member(convert::member(object)),
            Self::Pause => Held::Pause(convert::pause(object)?),
            Self::Workloads(_) => Held::Version(text(&object["metadata"]["resourceVersion"]).to_owned()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Health {
    Listing,
    Following,
    Failing(String),
}

#[derive(Default)]
pub(super) struct News {
    /// Autoscalers whose own objects have changed.
    pub(super) scalers: BTreeSet<AutoscalerId>,
    /// Workloads to read again, by identity.
    pub(super) targets: BTreeSet<String>,
    /// A policy or a member has changed.
    pub(super) settings: bool,
}

#[derive(Default)]
pub(super) struct Shelves {
    objects: BTreeMap<WatchedKind, BTreeMap<Key, Held>>,
    pub(super) health: BTreeMap<WatchedKind, Health>,
    pub(super) news: News,
}

#[derive(Default)]
pub(super) struct Cache {
    shelves: Mutex<Shelves>,
    pub(super) bell: Notify,
}

impl Cache {
    pub(super) fn shelves(&self) -> MutexGuard<'_, Shelves> {
        lock(&self.shelves)
    }

    pub(super) fn change(&self, change: impl FnOnce(&mut Shelves)) {
        change(&mut self.shelves());
        self.bell.notify_one();
    }
}

impl News {
    pub(super) fn is_empty(&self) -> bool {
        self.scalers.is_empty() && self.targets.is_empty() && !self.settings
    }
}

impl Shelves {
    pub(super) fn all(&self, shelf: &WatchedKind) -> impl Iterator<Item = (&Key, &Held)> + use<'_> {
        self.objects.get(shelf).into_iter().flatten()
    }

    pub(super) fn autoscalers(&self) -> impl Iterator<Item = (AutoscalerId, &Arc<Autoscaler>)> {
        let all = self.objects.iter().filter(|(shelf, _)| matches!(shelf, WatchedKind::Autoscalers { .. }));
        all.flat_map(|(shelf, objects)| {
            objects.iter().filter_map(|(key, held)| match held {
                Held::Autoscaler(spec, _) => Some((AutoscalerId::new(shelf.kind(), key), spec)),
                _ => None,
            })
        })
    }

    pub(super) fn autoscaler(&self, id: &AutoscalerId) -> Option<(&Arc<Autoscaler>, u64)> {
        let mut shelves = self.objects.iter().filter(|(shelf, _)| shelf.kind() == id.kind());
        shelves.find_map(|(_, objects)| match objects.get(&id.key())? {
            Held::Autoscaler(spec, shown) => Some((spec, *shown)),
            _ => None,
        })
    }

    pub(super) fn pause(&self) -> Option<Pause> {
        self.all(&WatchedKind::Pause)
            .find_map(|(_, held)| if let Held::Pause(pause) = held { Some(*pause) } else { None })
    }

    /// On the hub: whether a member may be used from a namespace.
    pub(super) fn allows(&self, member: &str, namespace: &str) -> bool {
        let held = self.objects.get(&WatchedKind::Members).and_then(|members| members.get(&Key::new("", member)));
        matches!(held, Some(Held::Member(member)) if member.allows(namespace))
    }

    /// Those whose name could be one of this autoscaler's.
    pub(super) fn portraits_of(&self, autoscaler: &Key) -> impl Iterator<Item = (&Key, &Held)> {
        let (from, to) = (Key::from(&*format!("{autoscaler}-")), Key::from(&*format!("{autoscaler}.")));
        self.objects.get(&WatchedKind::Portraits).map(|portraits| portraits.range(from..to)).into_iter().flatten()
    }

    /// The worst of them. A workload that cannot be watched is polled, so those do not count.
    pub(super) fn overall(&self) -> Health {
        let all = self
            .health
            .iter()
            .filter(|(shelf, _)| !matches!(shelf, WatchedKind::Workloads(_)))
            .map(|(_, health)| health);
        let rank = |health: &&Health| (matches!(health, Health::Failing(_)), **health == Health::Listing);
        all.max_by_key(rank).cloned().unwrap_or(Health::Listing)
    }

    pub(super) fn put(&mut self, shelf: &WatchedKind, key: &Key, held: Option<Held>) {
        let objects = self.objects.entry(shelf.clone()).or_default();
        let before = match &held {
            Some(held) => objects.insert(key.clone(), held.clone()),
            None => objects.remove(key),
        };
        if before == held {
            return;
        }
        match shelf {
            WatchedKind::Autoscalers { kind, .. } => {
                self.news.scalers.insert(AutoscalerId::new(kind, key));
                let specs = [before, held]
                    .map(|held| if let Some(Held::Autoscaler(spec, _)) = held { Some(spec) } else { None });
                if specs[0] != specs[1] {
                    self.news.targets.extend(specs.iter().flatten().map(|spec| spec.target.identity()));
                }
            }
            WatchedKind::Portraits => {
                let stems = key.name().match_indices('-').map(|(at, _)| Key::new(key.namespace(), &key.name()[..at]));
                self.news.scalers.extend(stems.map(|stem| AutoscalerId::new(AutoscalerId::OURS, &stem)));
            }
            WatchedKind::Policies | WatchedKind::ClusterPolicies | WatchedKind::Members => self.news.settings = true,
            // Every look compares it.
            WatchedKind::Pause => {}
            WatchedKind::Workloads(kind) => drop(self.news.targets.insert(format!("{kind}/{key}"))),
        }
    }

    pub(super) fn restock(&mut self, shelf: &WatchedKind, listed: BTreeMap<Key, Held>) {
        let gone: Vec<Key> =
            self.all(shelf).map(|(key, _)| key.clone()).filter(|key| !listed.contains_key(key)).collect();
        gone.iter().for_each(|key| self.put(shelf, key, None));
        listed.into_iter().for_each(|(key, held)| self.put(shelf, &key, Some(held)));
        self.health.insert(shelf.clone(), Health::Following);
    }
}

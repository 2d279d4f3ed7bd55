//! The watch cache of one cluster, and the changes in it that have not been reported yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
};

use loadline_state::replicas::{Autoscaler, AutoscalerId, MemberCluster, Portrait, Propagation, Target};
use loadline_types::{Key, Pause};
use serde_json::Value;
use tokio::sync::Notify;

use super::lock::lock;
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
    /// The one Namespace whose annotations store `loadline pause`.
    Pause,
    /// Only the workloads' resource versions are cached, to tell when one must be read again.
    Workloads(String),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum CachedObject {
    /// With the digest of its status.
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

    pub(super) fn to_cached(&self, object: &Value) -> Option<CachedObject> {
        Some(match self {
            Self::Autoscalers { .. } if convert::is_deleting(object) => return None,
            Self::Autoscalers { kind, path } => CachedObject::Autoscaler(
                Arc::new(convert::autoscaler(kind, path, object)),
                convert::status_digest(kind, object),
            ),
            Self::Portraits => {
                let owner = Some(convert::controller(object)).filter(|owner| !owner.is_null());
                let owner = owner.map(|owner| (text(&owner["name"]).to_owned(), text(&owner["uid"]).to_owned()));
                CachedObject::Portrait(Arc::new(convert::portrait(object)), owner)
            }
            Self::Policies | Self::ClusterPolicies => CachedObject::Policy(Arc::new(convert::policy(object)?)),
            Self::Members => CachedObject::Member(convert::member(object)),
            Self::Pause => CachedObject::Pause(convert::pause(object)?),
            Self::Workloads(_) => CachedObject::Version(text(&object["metadata"]["resourceVersion"]).to_owned()),
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum WatchStatus {
    Listing,
    Watching,
    Failing(String),
}

/// What has changed since the last sync.
#[derive(Default)]
pub(super) struct Changes {
    /// Autoscalers whose own objects have changed.
    pub(super) autoscalers: BTreeSet<AutoscalerId>,
    /// Workloads to read again, by identity.
    pub(super) targets: BTreeSet<String>,
    /// A policy or a member has changed.
    pub(super) policies_or_members: bool,
}

#[derive(Default)]
pub(super) struct Store {
    objects: BTreeMap<WatchedKind, BTreeMap<Key, CachedObject>>,
    pub(super) watch_status: BTreeMap<WatchedKind, WatchStatus>,
    pub(super) changes: Changes,
}

#[derive(Default)]
pub(super) struct Cache {
    store: Mutex<Store>,
    pub(super) changed: Notify,
}

impl Cache {
    pub(super) fn store(&self) -> MutexGuard<'_, Store> {
        lock(&self.store)
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut Store)) {
        change(&mut self.store());
        self.changed.notify_one();
    }
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.autoscalers.is_empty() && self.targets.is_empty() && !self.policies_or_members
    }
}

impl Store {
    pub(super) fn list(&self, watched: &WatchedKind) -> impl Iterator<Item = (&Key, &CachedObject)> + use<'_> {
        self.objects.get(watched).into_iter().flatten()
    }

    pub(super) fn autoscalers(&self) -> impl Iterator<Item = (AutoscalerId, &Arc<Autoscaler>)> {
        let all = self.objects.iter().filter(|(watched, _)| matches!(watched, WatchedKind::Autoscalers { .. }));
        all.flat_map(|(watched, objects)| {
            objects.iter().filter_map(|(key, cached)| match cached {
                CachedObject::Autoscaler(spec, _) => Some((AutoscalerId::new(watched.kind(), key), spec)),
                _ => None,
            })
        })
    }

    pub(super) fn autoscaler(&self, id: &AutoscalerId) -> Option<(&Arc<Autoscaler>, u64)> {
        let mut store = self.objects.iter().filter(|(watched, _)| watched.kind() == id.kind());
        store.find_map(|(_, objects)| match objects.get(&id.key())? {
            CachedObject::Autoscaler(spec, status_digest) => Some((spec, *status_digest)),
            _ => None,
        })
    }

    pub(super) fn pause(&self) -> Option<Pause> {
        self.list(&WatchedKind::Pause)
            .find_map(|(_, cached)| if let CachedObject::Pause(pause) = cached { Some(*pause) } else { None })
    }

    /// On the hub: whether a member may be used from a namespace.
    pub(super) fn allows(&self, member: &str, namespace: &str) -> bool {
        let cached = self.objects.get(&WatchedKind::Members).and_then(|members| members.get(&Key::new("", member)));
        matches!(cached, Some(CachedObject::Member(member)) if member.allows(namespace))
    }

    /// The portraits whose names start with this autoscaler's name and a dash.
    pub(super) fn portraits_of(&self, autoscaler: &Key) -> impl Iterator<Item = (&Key, &CachedObject)> {
        let (from, to) = (Key::from(&*format!("{autoscaler}-")), Key::from(&*format!("{autoscaler}.")));
        self.objects.get(&WatchedKind::Portraits).map(|portraits| portraits.range(from..to)).into_iter().flatten()
    }

    /// The worst status of all watches. Workloads do not count, since those that cannot be watched are polled.
    pub(super) fn overall_status(&self) -> WatchStatus {
        let all = self
            .watch_status
            .iter()
            .filter(|(watched, _)| !matches!(watched, WatchedKind::Workloads(_)))
            .map(|(_, watch_status)| watch_status);
        let rank = |watch_status: &&WatchStatus| {
            (matches!(watch_status, WatchStatus::Failing(_)), **watch_status == WatchStatus::Listing)
        };
        all.max_by_key(rank).cloned().unwrap_or(WatchStatus::Listing)
    }

    pub(super) fn put(&mut self, watched: &WatchedKind, key: &Key, cached: Option<CachedObject>) {
        let objects = self.objects.entry(watched.clone()).or_default();
        let before = match &cached {
            Some(cached) => objects.insert(key.clone(), cached.clone()),
            None => objects.remove(key),
        };
        if before == cached {
            return;
        }
        match watched {
            WatchedKind::Autoscalers { kind, .. } => {
                self.changes.autoscalers.insert(AutoscalerId::new(kind, key));
                let specs = [before, cached]
                    .map(|cached| if let Some(CachedObject::Autoscaler(spec, _)) = cached { Some(spec) } else { None });
                if specs[0] != specs[1] {
                    self.changes.targets.extend(specs.iter().flatten().map(|spec| spec.target.identity()));
                }
            }
            WatchedKind::Portraits => {
                let stems = key.name().match_indices('-').map(|(at, _)| Key::new(key.namespace(), &key.name()[..at]));
                self.changes.autoscalers.extend(stems.map(|stem| AutoscalerId::new(AutoscalerId::OURS, &stem)));
            }
            WatchedKind::Policies | WatchedKind::ClusterPolicies | WatchedKind::Members => {
                self.changes.policies_or_members = true
            }
            // Every sync compares the pause.
            WatchedKind::Pause => {}
            WatchedKind::Workloads(kind) => drop(self.changes.targets.insert(format!("{kind}/{key}"))),
        }
    }

    pub(super) fn replace(&mut self, watched: &WatchedKind, listed: BTreeMap<Key, CachedObject>) {
        let gone: Vec<Key> =
            self.list(watched).map(|(key, _)| key.clone()).filter(|key| !listed.contains_key(key)).collect();
        gone.iter().for_each(|key| self.put(watched, key, None));
        listed.into_iter().for_each(|(key, cached)| self.put(watched, &key, Some(cached)));
        self.watch_status.insert(watched.clone(), WatchStatus::Watching);
    }
}

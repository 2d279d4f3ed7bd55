//! Holds one cluster's client, watches and watch cache.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock},
};

use loadline_journal::Nats;
use loadline_state::{
    Periods,
    replicas::{Autoscaler, AutoscalerId},
};
use tokio::{sync::watch::Receiver, task::JoinSet, time::Instant};
use tracing::Instrument;

use super::{
    api::Api,
    cache::{Cache, WatchStatus, WatchedKind},
    fleet::Fleet,
    jobs::Jobs,
    lock::lock,
    member_journal::MemberJournal,
    read_request::ReadResult,
    reflector::Reflector,
};

const TARGET_PATH: &str = "spec.scaleTargetRef";

/// Watches one cluster for as long as this replica is the leader.
pub(super) struct ClusterWatcher {
    pub(super) name: String,
    pub(super) hub: String,
    pub(super) api: Arc<Api>,
    pub(super) cache: Arc<Cache>,
    pub(super) reads: Jobs<ReadResult>,
    /// The autoscalers whose workloads are to be read as soon as their running read ends.
    pub(super) postponed: Mutex<BTreeSet<AutoscalerId>>,
    /// The namespaces that the member allowed at the last sync.
    pub(super) namespaces: Mutex<BTreeSet<String>>,
    /// Why the configuration does not allow this cluster to be used.
    pub(super) unusable_reason: Option<String>,
    pub(super) periods: Periods,
    nats: Receiver<Option<Nats>>,
    member_journal: OnceLock<MemberJournal>,
    watches: Mutex<JoinSet<()>>,
    /// When the workloads that no watch covers are next read.
    pub(super) next_poll: Mutex<Instant>,
}

impl ClusterWatcher {
    pub(super) fn new(fleet: &Fleet, name: &str) -> Self {
        let (access, hub) = (fleet.clusters.get(name), fleet.clusters.get(&fleet.hub));
        let unusable_reason = match access {
            None => Some("loadline.yaml has no cluster of this name"),
            Some(access) if access.dry_run && hub.is_some_and(|hub| !hub.dry_run) => Some("it is in a dry run"),
            Some(_) => None,
        };
        let watcher = Self {
            name: name.to_owned(),
            hub: fleet.hub.clone(),
            api: Arc::new(Api::new(access.and_then(|access| access.kubeconfig.clone()))),
            cache: Arc::default(),
            reads: Jobs::default(),
            postponed: Mutex::default(),
            namespaces: Mutex::default(),
            unusable_reason: unusable_reason.map(str::to_owned),
            periods: fleet.periods,
            nats: fleet.nats.clone(),
            member_journal: OnceLock::new(),
            watches: Mutex::default(),
            next_poll: Mutex::new(Instant::now()),
        };
        let built_in = [AutoscalerId::OURS, AutoscalerId::HPA].map(|kind| (kind.to_owned(), TARGET_PATH.to_owned()));
        let configured = fleet
            .hpa_kinds
            .iter()
            .map(|hpa_kind| (format!("{}.{}", hpa_kind.kind, hpa_kind.group), hpa_kind.scale_target_ref_path.clone()));
        let autoscalers =
            built_in.into_iter().chain(configured).map(|(kind, path)| WatchedKind::Autoscalers { kind, path });
        let hub_only =
            [WatchedKind::Portraits, WatchedKind::Policies, WatchedKind::ClusterPolicies, WatchedKind::Members];
        if watcher.unusable_reason.is_none() {
            watcher.watch(WatchedKind::Pause);
            autoscalers
                .chain(hub_only.into_iter().filter(|_| watcher.is_hub()))
                .for_each(|watched| watcher.watch(watched));
        }
        watcher
    }

    pub(super) fn is_hub(&self) -> bool {
        self.name == self.hub
    }

    /// Does nothing for a kind that is watched already.
    pub(super) fn watch(&self, watched: WatchedKind) {
        let mut store = self.cache.store();
        if !store.watch_status.contains_key(&watched) {
            store.watch_status.insert(watched.clone(), WatchStatus::Listing);
            let reflector = Reflector {
                api: self.api.clone(),
                cache: self.cache.clone(),
                watched,
                timeout: self.periods.alive.into(),
            };
            lock(&self.watches).spawn(reflector.run().in_current_span());
        }
    }

    /// Queues a workload to be read again, even if its kind cannot be watched.
    pub(super) fn requeue(&self, spec: &Autoscaler) {
        self.cache.update(|store| store.changes.targets.extend([spec.target.identity()]));
    }

    pub(super) fn member_journal(&self) -> &MemberJournal {
        self.member_journal.get_or_init(|| MemberJournal::follow(self.nats.clone(), &self.name, self.periods.lease))
    }
}

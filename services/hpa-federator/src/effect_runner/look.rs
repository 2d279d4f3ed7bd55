//! Compares one cluster with what the journal knows of it, and reports the differences.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use loadline_journal::{Again, Clock, Nats, Outcome};
use loadline_state::{
    Periods,
    replicas::{Autoscaler, AutoscalerId, AutoscalerState, Reachability, ReplicaEvent, Replicas, Task},
};
use tokio::{sync::watch::Receiver, task::JoinSet, time::Instant};
use tracing::Instrument;

use super::{
    Fleet,
    api::{Api, VERSION, answers},
    fault::Fault,
    jobs::Jobs,
    lock,
    mirror::{Cache, Health, WatchedKind},
    neighbour::Neighbour,
    outcome,
    visit::Read,
    watch::Watch,
};

/// A look that has nothing to report ends after this long, and the next one starts from the journal's newest state.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// Lets changes that come together be read together.
const GATHERING: Duration = Duration::from_millis(20);
const TARGET_PATH: &str = "spec.scaleTargetRef";

/// One cluster, for one term.
pub(super) struct ClusterWatcher {
    pub(super) name: String,
    pub(super) hub: String,
    pub(super) api: Arc<Api>,
    pub(super) mirror: Arc<Cache>,
    pub(super) reads: Jobs<Read>,
    /// The autoscalers to visit as soon as no read of theirs is under way.
    pub(super) postponed: Mutex<BTreeSet<AutoscalerId>>,
    /// The namespaces that a member allowed at the last look.
    namespaces: Mutex<BTreeSet<String>>,
    /// Why the configuration does not let it be used.
    barred: Option<String>,
    periods: Periods,
    nats: Receiver<Option<Nats>>,
    neighbour: OnceLock<Neighbour>,
    watches: Mutex<JoinSet<()>>,
    /// When what cannot be watched is read again.
    next_poll: Mutex<Instant>,
}

impl ClusterWatcher {
    pub(super) fn open(fleet: &Fleet, name: &str) -> Self {
        let (access, hub) = (fleet.clusters.get(name), fleet.clusters.get(&fleet.hub));
        let barred = match access {
            None => Some("loadline.yaml has no cluster of this name"),
            Some(access) if access.dry_run && hub.is_some_and(|hub| !hub.dry_run) => Some("it is in a dry run"),
            Some(_) => None,
        };
        let eye = Self {
            name: name.to_owned(),
            hub: fleet.hub.clone(),
            api: Arc::new(Api::new(access.and_then(|access| access.kubeconfig.clone()))),
            mirror: Arc::default(),
            reads: Jobs::default(),
            postponed: Mutex::default(),
            namespaces: Mutex::default(),
            barred: barred.map(str::to_owned),
            periods: fleet.periods,
            nats: fleet.nats.clone(),
            neighbour: OnceLock::new(),
            watches: Mutex::default(),
            next_poll: Mutex::new(Instant::now()),
        };
        let usual = [AutoscalerId::OURS, AutoscalerId::HPA].map(|kind| (kind.to_owned(), TARGET_PATH.to_owned()));
        let further = fleet
            .hpa_kinds
            .iter()
            .map(|one| (format!("{}.{}", one.kind, one.group), one.scale_target_ref_path.clone()));
        let autoscalers = usual.into_iter().chain(further).map(|(kind, path)| WatchedKind::Autoscalers { kind, path });
        let own = [WatchedKind::Portraits, WatchedKind::Policies, WatchedKind::ClusterPolicies, WatchedKind::Members];
        if eye.barred.is_none() {
            eye.watch(WatchedKind::Pause);
            autoscalers.chain(own.into_iter().filter(|_| eye.is_hub())).for_each(|shelf| eye.watch(shelf));
        }
        eye
    }

    pub(super) fn is_hub(&self) -> bool {
        self.name == self.hub
    }

    /// Does nothing for a kind that is watched already.
    pub(super) fn watch(&self, shelf: WatchedKind) {
        let mut shelves = self.mirror.shelves();
        if !shelves.health.contains_key(&shelf) {
            shelves.health.insert(shelf.clone(), Health::Listing);
            let watch =
                Watch { api: self.api.clone(), mirror: self.mirror.clone(), shelf, term: self.periods.alive.into() };
            lock(&self.watches).spawn(watch.run().in_current_span());
        }
    }

    /// Has a workload read again, also if its kind cannot be watched.
    pub(super) fn revisit(&self, spec: &Autoscaler) {
        self.mirror.change(|shelves| shelves.news.targets.extend([spec.target.identity()]));
    }

    pub(super) fn neighbour(&self) -> &Neighbour {
        self.neighbour.get_or_init(|| Neighbour::follow(self.nats.clone(), &self.name, self.periods.lease))
    }

    pub(super) fn look(self: Arc<Self>, known: &Replicas, clock: Clock) -> BoxFuture<'static, Outcome> {
        let named = (known.hub() != self.hub).then(|| ReplicaEvent::Hub(self.hub.clone()));
        let reach = known.reach().get(&self.name);
        let is_down = matches!(reach, Some(Reachability::Down(_)));
        let report = |fact| std::future::ready(outcome(named.iter().cloned().chain([fact]).collect(), false)).boxed();
        let reached = |reach| ReplicaEvent::Reached { cluster: self.name.clone(), reach };
        let (health, has_news, pause) = {
            let shelves = self.mirror.shelves();
            let pause = (shelves.health.get(&WatchedKind::Pause) == Some(&Health::Following)).then(|| shelves.pause());
            (shelves.overall(), !shelves.news.is_empty(), pause)
        };
        if let Some(pause) = pause.filter(|pause| known.pauses().get(&self.name) != pause.as_ref()) {
            return report(ReplicaEvent::Paused { cluster: self.name.clone(), pause });
        }
        let late =
            if known.is_up(&self.name) && health == Health::Following { self.reads.take_late() } else { Vec::new() };
        self.follow_namespaces(known);
        let asked = self.asked(known);
        let polls = *lock(&self.next_poll) <= Instant::now();
        let has_work = has_news || polls || !asked.is_empty() || !late.is_empty() || reach != Some(&Reachability::Up);

        match (&self.barred, health) {
            (Some(why), _) if reach.is_none() => report(reached(Reachability::Barred(why.clone()))),
            (None, Health::Failing(why)) if !is_down => report(reached(Reachability::Down(why))),
            (None, Health::Following) if has_work => {
                let known = known.clone();
                async move {
                    let mut facts: Vec<ReplicaEvent> = named.into_iter().collect();
                    // Late reads are folded first, so that a newer read is compared with them.
                    let compared = match late.is_empty() {
                        true => self.compare(&known, asked, polls, clock, &mut facts).await,
                        false => self.late_facts(&known, late).map(|late| facts.extend(late)),
                    };
                    let Err(fault) = compared else { return outcome(facts, false) };
                    let reach = Reachability::Down(fault.to_string());
                    facts.extend((!is_down).then(|| ReplicaEvent::Reached { cluster: self.name.clone(), reach }));
                    Outcome { again: Again::After(LONGEST_WAIT * 2), ..outcome(facts, false) }
                }
                .boxed()
            }
            _ => async move {
                if tokio::time::timeout(LONGEST_WAIT, self.mirror.bell.notified()).await.is_ok() {
                    tokio::time::sleep(GATHERING).await;
                }
                Outcome::default()
            }
            .boxed(),
        }
    }

    /// A namespace that a member has just allowed has not been read, so everything is visited again.
    fn follow_namespaces(&self, known: &Replicas) {
        let Some(member) = known.members().get(&self.name).filter(|_| !self.is_hub()) else { return };
        let mut seen = lock(&self.namespaces);
        if *seen != member.namespaces {
            seen.clone_from(&member.namespaces);
            let found: Vec<AutoscalerId> = self.mirror.shelves().autoscalers().map(|(id, _)| id).collect();
            lock(&self.postponed).extend(known.scalers().keys().cloned().chain(found));
        }
    }

    /// The autoscalers that wait for a visit, and can have one.
    fn asked(&self, known: &Replicas) -> BTreeSet<AutoscalerId> {
        let asks = |scaler: &AutoscalerState| {
            scaler.plan.tasks.iter().any(|(at, task)| *at == self.name && *task == Task::Look)
        };
        let waiting = known
            .busy()
            .keys()
            .filter(|id| known.scalers().get(id).is_some_and(|one| asks(one) && !one.sites.contains_key(&self.name)));
        let postponed = lock(&self.postponed).clone();
        waiting.cloned().chain(postponed).filter(|id| !self.reads.is_running(id)).collect()
    }

    async fn compare(
        self: &Arc<Self>,
        known: &Replicas,
        asked: BTreeSet<AutoscalerId>,
        polls: bool,
        clock: Clock,
        facts: &mut Vec<ReplicaEvent>,
    ) -> Result<(), Fault> {
        let is_first = !known.is_up(&self.name);
        if is_first {
            self.reads.abort();
            // Slow reads are not waited for, so they cannot show that the cluster is there.
            if !answers(self.api.read_url(VERSION)).await {
                return Err(Fault::Unreachable(format!("it does not answer {VERSION}")));
            }
        }
        if polls {
            *lock(&self.next_poll) = Instant::now() + Duration::from(self.periods.metrics);
        }
        lock(&self.postponed).retain(|id| !asked.contains(id));
        let mut found = Vec::new();
        let visits = self.choose(known, asked, polls, &mut found);
        // If the cluster fails now, no autoscaler is reported without its workload.
        found.extend(self.visit_all(known, visits, clock).await?);
        facts.append(&mut found);

        let has_room = known.rooms().contains_key(&self.name);
        if known.members().contains_key(&self.name) && (polls || is_first || !has_room) {
            let room = self.neighbour().room(clock).await.filter(|room| known.rooms().get(&self.name) != Some(room));
            facts.extend(room.map(|room| ReplicaEvent::Room { cluster: self.name.clone(), room }));
        }
        facts.extend(is_first.then(|| ReplicaEvent::Reached { cluster: self.name.clone(), reach: Reachability::Up }));
        Ok(())
    }
}

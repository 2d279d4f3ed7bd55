//! Compares one cluster with what the journal knows of it, and reports the differences.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use loadline_journal::{Again, Clock, Nats, Outcome};
use loadline_model::{
    Periods,
    replicas::{Autoscaler, Presence, Reach, ReplicaEvent, Replicas, Scaler, ScalerId, Site, Task},
};
use tokio::{sync::watch::Receiver, task::JoinSet, time::Instant};
use tracing::Instrument;

use super::{
    AT_ONCE, Fleet,
    api::{Api, Fault},
    hub,
    locals::Locals,
    lock,
    mirror::{Health, Mirror, Shelf, Shelves},
    neighbour::Neighbour,
    outcome,
    site::Sighting,
    watch::Watch,
};

/// A look that has nothing to report ends after this long, and the next one starts from the journal's newest state.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
/// Lets changes that come together be read together.
const GATHERING: Duration = Duration::from_millis(20);
const TARGET_PATH: &str = "spec.scaleTargetRef";

/// One cluster, for one term.
pub(super) struct Eye {
    pub(super) name: String,
    pub(super) hub: String,
    pub(super) api: Arc<Api>,
    mirror: Arc<Mirror>,
    /// Why the configuration does not let it be used.
    barred: Option<String>,
    periods: Periods,
    nats: Receiver<Option<Nats>>,
    neighbour: OnceLock<Neighbour>,
    watches: Mutex<JoinSet<()>>,
    /// When what cannot be watched is read again.
    next_poll: Mutex<Instant>,
}

/// An autoscaler whose workload is to be read.
struct Visit {
    id: ScalerId,
    spec: Option<Arc<Autoscaler>>,
    /// All but the workload.
    site: Site,
}

impl Eye {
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
            barred: barred.map(str::to_owned),
            periods: fleet.periods,
            nats: fleet.nats.clone(),
            neighbour: OnceLock::new(),
            watches: Mutex::default(),
            next_poll: Mutex::new(Instant::now()),
        };
        let usual = [ScalerId::OURS, ScalerId::HPA].map(|kind| (kind.to_owned(), TARGET_PATH.to_owned()));
        let further = fleet
            .hpa_kinds
            .iter()
            .map(|one| (format!("{}.{}", one.kind, one.group), one.scale_target_ref_path.clone()));
        let autoscalers = usual.into_iter().chain(further).map(|(kind, path)| Shelf::Autoscalers { kind, path });
        let own = [Shelf::Portraits, Shelf::Policies, Shelf::ClusterPolicies, Shelf::Members];
        if eye.barred.is_none() {
            autoscalers.chain(own.into_iter().filter(|_| eye.is_hub())).for_each(|shelf| eye.watch(shelf));
        }
        eye
    }

    pub(super) fn is_hub(&self) -> bool {
        self.name == self.hub
    }

    /// Does nothing for a kind that is watched already.
    pub(super) fn watch(&self, shelf: Shelf) {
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
        let named = (known.hub != self.hub).then(|| ReplicaEvent::Hub(self.hub.clone()));
        let reach = known.reach.get(&self.name);
        let is_down = matches!(reach, Some(Reach::Down(_)));
        let report = |reach: Reach| {
            let facts = named.clone().into_iter().chain([ReplicaEvent::Reached { cluster: self.name.clone(), reach }]);
            std::future::ready(outcome(facts.collect(), false)).boxed()
        };
        let (health, has_news) = {
            let shelves = self.mirror.shelves();
            (shelves.overall(), !shelves.news.is_empty())
        };
        let asks = |scaler: &Scaler| scaler.plan.tasks.iter().any(|(at, task)| *at == self.name && *task == Task::Look);
        let waiting = known
            .busy
            .keys()
            .filter(|id| known.scalers.get(id).is_some_and(|one| asks(one) && !one.sites.contains_key(&self.name)));
        let asked: BTreeSet<ScalerId> = waiting.cloned().collect();
        let polls = *lock(&self.next_poll) <= Instant::now();

        match (&self.barred, health) {
            (Some(why), _) if reach.is_none() => report(Reach::Barred(why.clone())),
            (None, Health::Failing(why)) if !is_down => report(Reach::Down(why)),
            (None, Health::Following) if has_news || polls || !asked.is_empty() || reach != Some(&Reach::Up) => {
                let known = known.clone();
                async move {
                    let mut facts: Vec<ReplicaEvent> = named.into_iter().collect();
                    let Err(fault) = self.compare(&known, asked, polls, clock, &mut facts).await else {
                        return outcome(facts, false);
                    };
                    let reach = Reach::Down(fault.to_string());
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

    async fn compare(
        &self,
        known: &Replicas,
        asked: BTreeSet<ScalerId>,
        polls: bool,
        clock: Clock,
        facts: &mut Vec<ReplicaEvent>,
    ) -> Result<(), Fault> {
        let is_first = !known.is_up(&self.name);
        if polls {
            *lock(&self.next_poll) = Instant::now() + Duration::from(self.periods.metrics);
        }
        let mut found = Vec::new();
        let visits = self.choose(known, asked, polls, &mut found);
        let visits = stream::iter(visits).map(|visit| self.visit(known, visit, clock)).buffered(AT_ONCE);
        // An autoscaler and its workload are reported together, or not at all.
        found.extend(visits.boxed().try_concat().await?);
        facts.append(&mut found);

        let has_room = known.rooms.contains_key(&self.name);
        if known.members.contains_key(&self.name) && (polls || is_first || !has_room) {
            let room = self.neighbour().room(clock).await.filter(|room| known.rooms.get(&self.name) != Some(room));
            facts.extend(room.map(|room| ReplicaEvent::Room { cluster: self.name.clone(), room }));
        }
        facts.extend(is_first.then(|| ReplicaEvent::Reached { cluster: self.name.clone(), reach: Reach::Up }));
        Ok(())
    }

    /// Takes the mirror's news. On the hub, it reports on loadline's own resources too.
    fn choose(
        &self,
        known: &Replicas,
        mut ids: BTreeSet<ScalerId>,
        polls: bool,
        facts: &mut Vec<ReplicaEvent>,
    ) -> Vec<Visit> {
        let mut shelves = self.mirror.shelves();
        let mut news = std::mem::take(&mut shelves.news);
        if !known.is_up(&self.name) {
            ids.extend(known.scalers.keys().cloned().chain(shelves.autoscalers().map(|(id, _)| id)));
            news.scalers.extend(ids.iter().cloned());
            news.settings = true;
        }
        ids.extend(news.targets.iter().filter_map(|target| known.by_target.get(target)).flatten().cloned());
        if polls {
            ids.extend(
                known.scalers.iter().filter(|(_, one)| self.must_poll(known, &shelves, one)).map(|(id, _)| id.clone()),
            );
        }
        let spec_of = |id: &ScalerId| known.scalers.get(id).and_then(|scaler| scaler.spec.clone());
        if self.is_hub() {
            news.scalers.extend(ids.iter().cloned());
            hub::compare(known, &shelves, &news, facts);
            let held = news.scalers.into_iter().filter_map(|id| Some((shelves.autoscaler(&id)?.0.clone(), id)));
            let due = held.filter(|(spec, id)| ids.contains(id) || spec_of(id).as_ref() != Some(spec));
            return due.map(|(spec, id)| Visit { id, spec: Some(spec), site: Site::default() }).collect();
        }

        let locals = Locals::sort(&shelves, &self.hub);
        ids.extend(news.scalers);
        let visit = |id: ScalerId| {
            let spec = spec_of(&id);
            let site = locals.site(&id, spec.as_deref());
            let matters =
                site.follower.is_some() || known.scalers.get(&id).is_some_and(|one| one.concerns_members(&self.hub));
            matters.then_some(Visit { id, spec, site })
        };
        ids.into_iter().filter_map(visit).collect()
    }

    /// Whether no watch would tell of a change.
    fn must_poll(&self, known: &Replicas, shelves: &Shelves, scaler: &Scaler) -> bool {
        let (Some(spec), Some(site)) = (&scaler.spec, scaler.sites.get(&self.name)) else { return false };
        let may_lack_nodes = site.scale().is_some_and(|scale| scale.ready < scale.replicas || scale.capacity.is_some());
        spec.target.group() != "apps"
            || shelves.health.get(&Shelf::workloads(&spec.target)) != Some(&Health::Following)
            || matches!(site.workload, Presence::Unreadable(_))
            || (may_lack_nodes && super::site::migration_wait(known, scaler).is_some())
    }

    async fn visit(&self, known: &Replicas, visit: Visit, clock: Clock) -> Result<Vec<ReplicaEvent>, Fault> {
        let Visit { id, spec, mut site } = visit;
        let same =
            |old: &Autoscaler| spec.as_ref().is_some_and(|new| (&old.uid, &old.target) == (&new.uid, &new.target));
        let before = known.scalers.get(&id).filter(|scaler| !self.is_hub() || scaler.spec.as_deref().is_some_and(same));
        let mut facts = Vec::new();
        if let Some(spec) = &spec {
            let wait = before.and_then(|scaler| super::site::migration_wait(known, scaler));
            let Sighting { workload, blueprint, rival } = self.read_workload(&id, spec, wait, clock).await?;
            // Its labels are not forgotten merely because it cannot be read now.
            let is_known = matches!(workload, Presence::Unreadable(_))
                || before.and_then(|old| old.blueprint.as_deref()) == blueprint.as_ref();
            if self.is_hub() && !is_known {
                facts.push(ReplicaEvent::Blueprint { id: id.clone(), blueprint: blueprint.map(Arc::new) });
            }
            (site.workload, site.rival) = (workload, site.rival.or(rival));
        }
        if before.and_then(|scaler| scaler.sites.get(&self.name)) != Some(&site) {
            let target = spec.map(|spec| spec.target.clone());
            facts.push(ReplicaEvent::Site { id, cluster: self.name.clone(), target, site });
        }
        Ok(facts)
    }
}

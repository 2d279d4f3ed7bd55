//! Chooses the workloads that a look reads, and turns what it finds into facts.

use std::{collections::BTreeSet, sync::Arc};

use futures::FutureExt;
use loadline_journal::Clock;
use loadline_state::replicas::{
    Autoscaler, AutoscalerId, AutoscalerState, Presence, ReplicaEvent, Replicas, WorkloadInCluster,
};

use super::{
    fault::Fault,
    hub,
    jobs::Job,
    locals::Locals,
    lock,
    look::ClusterWatcher,
    mirror::{Health, Shelves, WatchedKind},
    site::{Sighting, migration_wait},
};

/// An autoscaler whose workload is to be read.
#[derive(Clone)]
pub(super) struct Visit {
    id: AutoscalerId,
    spec: Option<Arc<Autoscaler>>,
    /// All but the workload.
    site: WorkloadInCluster,
}

/// It fails only if the whole cluster is out of reach.
pub(super) type Read = Result<(Visit, Sighting), Fault>;

impl Visit {
    /// What the journal holds of it, unless that is about another object or another workload.
    fn known<'a>(&self, known: &'a Replicas) -> Option<&'a AutoscalerState> {
        let scaler = known.scalers().get(&self.id)?;
        let [old, new] = [&scaler.spec, &self.spec].map(|spec| spec.as_ref().map(|spec| (&spec.uid, &spec.target)));
        (old == new).then_some(scaler)
    }
}

impl ClusterWatcher {
    /// Takes the mirror's news. On the hub, it reports on loadline's own resources too.
    pub(super) fn choose(
        &self,
        known: &Replicas,
        mut ids: BTreeSet<AutoscalerId>,
        polls: bool,
        facts: &mut Vec<ReplicaEvent>,
    ) -> Vec<Visit> {
        let mut shelves = self.mirror.shelves();
        let mut news = std::mem::take(&mut shelves.news);
        if !known.is_up(&self.name) {
            ids.extend(known.scalers().keys().cloned().chain(shelves.autoscalers().map(|(id, _)| id)));
            news.scalers.extend(ids.iter().cloned());
            news.settings = true;
        }
        ids.extend(news.targets.iter().filter_map(|target| known.by_target().get(target)).flatten().cloned());
        if polls {
            ids.extend(
                known
                    .scalers()
                    .iter()
                    .filter(|(_, one)| self.must_poll(known, &shelves, one))
                    .map(|(id, _)| id.clone()),
            );
        }
        let spec_of = |id: &AutoscalerId| known.scalers().get(id).and_then(|scaler| scaler.spec.clone());
        if self.is_hub() {
            news.scalers.extend(ids.iter().cloned());
            hub::compare(known, &shelves, &news, facts);
            let held = news.scalers.into_iter().filter_map(|id| Some((shelves.autoscaler(&id)?.0.clone(), id)));
            let due = held.filter(|(spec, id)| ids.contains(id) || spec_of(id).as_ref() != Some(spec));
            return due.map(|(spec, id)| Visit { id, spec: Some(spec), site: WorkloadInCluster::default() }).collect();
        }

        let locals = Locals::sort(&shelves, &self.hub);
        ids.extend(news.scalers);
        let visit = |id: AutoscalerId| {
            let spec = spec_of(&id);
            let site = locals.site(&id, spec.as_deref());
            let matters =
                site.follower.is_some() || known.scalers().get(&id).is_some_and(|one| one.concerns_members(&self.hub));
            (matters && known.allows(&self.name, &id)).then_some(Visit { id, spec, site })
        };
        ids.into_iter().filter_map(visit).collect()
    }

    /// Whether no watch would tell of a change.
    fn must_poll(&self, known: &Replicas, shelves: &Shelves, scaler: &AutoscalerState) -> bool {
        let (Some(spec), Some(site)) = (&scaler.spec, scaler.sites.get(&self.name)) else { return false };
        let may_lack_nodes = site.scale().is_some_and(|scale| scale.ready < scale.replicas || scale.capacity.is_some());
        spec.target.group() != "apps"
            || shelves.health.get(&WatchedKind::workloads(&spec.target)) != Some(&Health::Following)
            || matches!(site.workload, Presence::Unreadable(_))
            || (may_lack_nodes && migration_wait(known, scaler).is_some())
    }

    /// Gives the facts of the reads that end promptly.
    pub(super) async fn visit_all(
        self: &Arc<Self>,
        known: &Replicas,
        mut visits: Vec<Visit>,
        clock: Clock,
    ) -> Result<Vec<ReplicaEvent>, Fault> {
        // A read that is under way may be older than the change that asks for this one.
        let busy: Vec<Visit> = visits.extract_if(.., |visit| self.reads.is_running(&visit.id)).collect();
        lock(&self.postponed).extend(busy.into_iter().map(|visit| visit.id));
        let jobs = visits.iter().map(|visit| self.job(known, visit.clone(), clock)).collect();
        let mut facts = Vec::new();
        for read in self.reads.run(jobs).await {
            let (visit, sighting) = read?;
            facts.extend(self.facts(known, visit, sighting));
        }
        if !known.is_up(&self.name) {
            // What the journal holds is from before this replica could see the cluster, and must not be acted on.
            let is_outdated = |visit: &Visit| {
                self.reads.is_running(&visit.id)
                    && visit.known(known).is_some_and(|old| old.sites.contains_key(&self.name))
            };
            for visit in visits.into_iter().filter(is_outdated) {
                let workload = Presence::Unreadable("the API server has not answered about it yet".to_owned());
                facts.extend(self.facts(known, visit, Sighting { workload, ..Sighting::default() }));
            }
        }
        Ok(facts)
    }

    pub(super) fn late_facts(&self, known: &Replicas, reads: Vec<Read>) -> Result<Vec<ReplicaEvent>, Fault> {
        let mut facts = Vec::new();
        for read in reads {
            let (visit, sighting) = read?;
            if visit.known(known).is_some() || visit.spec.is_none() {
                facts.extend(self.facts(known, visit, sighting));
            } else {
                lock(&self.postponed).insert(visit.id);
            }
        }
        Ok(facts)
    }

    fn job(self: &Arc<Self>, known: &Replicas, visit: Visit, clock: Clock) -> Job<Read> {
        let (eye, id) = (self.clone(), visit.id.clone());
        let wait = visit.known(known).and_then(|scaler| migration_wait(known, scaler));
        let read = async move {
            let sighting = match &visit.spec {
                Some(spec) => eye.read_workload(&visit.id, spec, wait, clock).await?,
                None => Sighting::default(),
            };
            Ok((visit, sighting))
        };
        (id, read.boxed())
    }

    fn facts(&self, known: &Replicas, visit: Visit, sighting: Sighting) -> Vec<ReplicaEvent> {
        let (before, mut facts) = (visit.known(known), Vec::new());
        let (Visit { id, spec, site }, Sighting { workload, blueprint, rival }) = (visit, sighting);
        // Its labels are not forgotten merely because it cannot be read now.
        let is_known = matches!(workload, Presence::Unreadable(_))
            || before.and_then(|old| old.blueprint.as_deref()) == blueprint.as_ref();
        if self.is_hub() && !is_known {
            facts.push(ReplicaEvent::Blueprint { id: id.clone(), blueprint: blueprint.map(Arc::new) });
        }
        let site = WorkloadInCluster { workload, rival: site.rival.or(rival), ..site };
        if before.and_then(|scaler| scaler.sites.get(&self.name)) != Some(&site) {
            let target = spec.map(|spec| spec.target.clone());
            facts.push(ReplicaEvent::Site { id, cluster: self.name.clone(), target, site });
        }
        facts
    }
}

//! Where the service meets the clusters. Only a look reports on objects, so its facts are always in order.

mod api;
mod fault;
mod hub;
mod jobs;
mod locals;
mod look;
mod measure;
mod mirror;
mod neighbour;
mod report;
mod samples;
mod site;
mod visit;
mod watch;
mod write;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use loadline_journal::{Again, Clock, Context, EffectRunner, Lease, Nats, Outcome};
use loadline_state::{
    Periods,
    replicas::{AutoscalerId, AutoscalerState, ReplicaEvent, Task},
};
use loadline_types::Observation;
use tokio::sync::watch::Receiver;

use self::{
    jobs::{Job, Jobs},
    look::ClusterWatcher,
};
use crate::{Effect, pending_effects, rules::pause};

/// The clusters of the configuration, as one of them sees them.
pub struct Fleet {
    pub hub: String,
    pub clusters: BTreeMap<String, Access>,
    pub hpa_kinds: Vec<HpaKind>,
    pub periods: Periods,
    /// `None` until NATS has first answered.
    pub nats: Receiver<Option<Nats>>,
}

pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub dry_run: bool,
}

/// A further kind of autoscaler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HpaKind {
    pub group: String,
    pub kind: String,
    /// Field names, joined by dots.
    pub scale_target_ref_path: String,
}

pub fn effect_runner(fleet: Fleet) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Federator(Arc::new(Shared { fleet, eyes: Mutex::default(), jobs: Mutex::default() })))
}

struct Federator(Arc<Shared>);

struct Shared {
    fleet: Fleet,
    /// By cluster. They last for one term, so that each takeover reads everything afresh.
    eyes: Mutex<BTreeMap<String, Arc<ClusterWatcher>>>,
    /// By lane. They end with the term too.
    jobs: Mutex<BTreeMap<String, Arc<Jobs<Done>>>>,
}

/// What one autoscaler's part of an effect has to report, and whether it failed.
type Done = (Vec<ReplicaEvent>, bool);

/// What an effect that writes is given.
struct Batch {
    shared: Arc<Shared>,
    effect: Effect,
    scalers: Vec<(AutoscalerId, Arc<AutoscalerState>)>,
    lease: Lease,
    clock: Clock,
}

/// Nothing can leave these values half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn outcome(facts: Vec<ReplicaEvent>, failed: bool) -> Outcome {
    let again = if failed { Again::BackOff } else { Again::AsUsual };
    Outcome { facts: facts.into_iter().map(Into::into).collect(), again }
}

impl Shared {
    fn eye(&self, cluster: &str) -> Arc<ClusterWatcher> {
        lock(&self.eyes)
            .entry(cluster.to_owned())
            .or_insert_with(|| Arc::new(ClusterWatcher::open(&self.fleet, cluster)))
            .clone()
    }

    fn hub(&self) -> Arc<ClusterWatcher> {
        self.eye(&self.fleet.hub)
    }

    async fn run(&self, effect: &Effect, jobs: Vec<Job<Done>>) -> Outcome {
        let queue = lock(&self.jobs).entry(effect.queue()).or_default().clone();
        let results = queue.run(jobs).await;
        let failed = results.iter().any(|(_, failed)| *failed);
        outcome(results.into_iter().flat_map(|(facts, _)| facts).collect(), failed)
    }

    /// The facts of the jobs that have outlasted their effects.
    fn late_facts(&self) -> Vec<ReplicaEvent> {
        lock(&self.jobs).values().flat_map(|queue| queue.take_late()).flat_map(|(facts, _)| facts).collect()
    }

    fn reset(&self) {
        std::mem::take(&mut *lock(&self.jobs)).values().for_each(|queue| queue.abort());
        std::mem::take(&mut *lock(&self.eyes)).values().for_each(|eye| eye.reads.abort());
    }
}

impl Batch {
    async fn for_each<F>(self, work: impl Fn(Arc<Self>, AutoscalerId, Arc<AutoscalerState>) -> F) -> Outcome
    where
        F: Future<Output = Done> + Send + 'static,
    {
        let (batch, mut jobs) = (Arc::new(self), Vec::new());
        for (id, scaler) in &batch.scalers {
            jobs.push((id.clone(), work(batch.clone(), id.clone(), scaler.clone()).boxed()));
        }
        batch.shared.run(&batch.effect, jobs).await
    }

    /// Asks the watches, which learn of a pause or of a member's namespaces before the plan does.
    fn is_permitted(&self, id: &AutoscalerId, cluster: &str, task: &Task) -> bool {
        if !pause::changes_cluster(task) {
            return true;
        }
        let hub = self.shared.hub();
        let is_paused = |eye: &ClusterWatcher| {
            let pause = eye.mirror.shelves().pause();
            pause.is_some_and(|pause| pause::in_force(&pause, self.clock.now()) && pause::stops(pause, task))
        };
        let is_allowed = cluster == hub.name || hub.mirror.shelves().allows(cluster, id.key().namespace());
        is_allowed && !is_paused(&hub) && !is_paused(&self.shared.eye(cluster))
    }
}

/// Ends the watches and the jobs together with the term.
struct Term(Arc<Shared>);

impl Drop for Term {
    fn drop(&mut self) {
        self.0.reset();
    }
}

impl EffectRunner<Effect> for Federator {
    fn observe(&self) -> BoxStream<'static, Observation> {
        self.0.reset();
        let term = Term(self.0.clone());
        futures::stream::poll_fn(move |_| {
            let _held = &term;
            std::task::Poll::Pending
        })
        .boxed()
    }

    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        let (shared, replicas) = (self.0.clone(), context.state.replicas());
        let batch = || {
            let concerned =
                pending_effects::ready(replicas).filter(|(_, scaler, _)| effect.tasks(scaler).next().is_some());
            let scalers = concerned.map(|(id, scaler, _)| (id.clone(), scaler.clone())).collect();
            Batch {
                shared: self.0.clone(),
                effect: effect.clone(),
                scalers,
                lease: context.lease.clone(),
                clock: context.clock,
            }
        };
        match &effect {
            Effect::Look(None) => {
                lock(&shared.eyes).retain(|name, _| *name == shared.fleet.hub || replicas.members().contains_key(name));
                // This effect is always owed, so it carries what the others have left behind.
                match shared.late_facts() {
                    facts if facts.is_empty() => shared.hub().look(replicas, context.clock),
                    facts => std::future::ready(outcome(facts, false)).boxed(),
                }
            }
            Effect::Look(Some(member)) => shared.eye(member).look(replicas, context.clock),
            Effect::MeasureNew => measure::round(shared, batch().scalers.iter().map(|(id, _)| id), &context),
            Effect::MeasureAll => measure::round(shared, replicas.scalers().keys(), &context),
            Effect::Write(_) => batch().write().boxed(),
            Effect::Report => batch().report().boxed(),
            Effect::Announce => batch().announce().boxed(),
            Effect::Tend(member) => {
                batch().tend(member.clone(), pending_effects::MemberStatus::of(replicas, member)).boxed()
            }
        }
    }
}

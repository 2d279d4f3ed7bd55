//! Runs the real services against one simulated world.

use std::{
    collections::BTreeMap,
    sync::{Arc, MutexGuard},
};

use loadline_cloud::{
    Provider,
    cluster_api::{self, ClusterApi},
};
use loadline_formats::Draft;
use loadline_journal::{Clock, EffectRunner, JournalWriter, Log, LogError, Logic, NoEffects, Replay, Report, Runner};
use loadline_state::{Event, Record, Role, Service, Settings, State};
use loadline_types::{
    Catalog, NodePool, Object, Period, PodShape, Pool, ProviderCapabilities, Resources, Size, Taint, Timestamp,
};
use node_health::NodeHealth;
use pod_observer::PodObserver;
use quota_gate::QuotaGate;
use scaler_executor::ScalerExecutor;
use sizer::Sizer;
use tokio::{sync::watch, task::JoinSet, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    log::MemoryLog,
    process::{FreezableEffectRunner, Process},
    world::{InMemory, SharedWorld, World},
};

/// Monday, 4 January 2027, at midnight UTC.
const EPOCH: Timestamp = Timestamp(1_799_020_800_000);
const SYSTEM_SIZE: &str = "s-1vcpu-2gb";
/// The label that each MachineDeployment gives its nodes, with its name.
pub(crate) const SIZE_LABEL: &str = "node.cluster.x-k8s.io/size";
pub(crate) const ROLES: [Role; 5] =
    [Role::PodObserver, Role::NodeHealth, Role::Sizer, Role::QuotaGate, Role::ScalerExecutor];

/// A pod in the namespace `shop` that asks for so many thousandths of a core and so many MiB.
pub fn shape(millicores: i64, mebibytes: i64) -> PodShape {
    let requests =
        Resources::from_iter([(Resources::CPU, millicores), (Resources::MEMORY, mebibytes.saturating_mul(1 << 20))]);
    PodShape { namespace: "shop".to_owned(), requests, grace_seconds: 5, ..PodShape::default() }
}

fn system_pool(name: &str) -> NodePool {
    let taints = vec![Taint::no_schedule("CriticalAddonsOnly", "true")];
    NodePool { name: name.into(), size: SYSTEM_SIZE.into(), target: 1, taints, ..NodePool::default() }
}

pub struct Simulation {
    /// The settings that a service gets when it is next started.
    pub settings: Settings,
    pub inbox: crate::MemoryInbox,
    clock: Clock,
    pub(crate) log: MemoryLog,
    world: SharedWorld,
    /// Oldest first.
    pub(crate) services: BTreeMap<Role, Vec<(Process, JoinSet<()>)>>,
    _world_task: JoinSet<()>,
}

impl Simulation {
    /// DigitalOcean's built-in sizes, and one system node that takes no ordinary pods.
    pub fn start(settings: Settings) -> Self {
        let cloud = loadline_cloud::static_prices("digitalocean").expect("DigitalOcean's sizes are built in");
        let mut simulation = Self::empty(settings, EPOCH, cloud.capabilities, cloud.sizes);
        let mut world = simulation.world();
        // A cluster has a node before anything is installed in it.
        let boot = std::mem::take(&mut world.behaviour.boot);
        world.create_pool(system_pool("system"));
        world.behaviour.boot = boot;
        drop(world);
        simulation.start_services();
        simulation
    }

    /// The same on Cluster API, with a priced MachineDeployment at zero for each of these sizes, named after it.
    pub fn on_cluster_api(settings: Settings, sizes: &[&str]) -> Self {
        let mut known = loadline_cloud::static_prices("digitalocean").expect("DigitalOcean's sizes are built in").sizes;
        known.retain(|size| size.name == SYSTEM_SIZE || sizes.contains(&size.name.as_str()));
        let prices = known.iter().map(|size| Size { name: size.name.clone(), price: size.price, ..Size::default() });
        let catalog = Catalog { name: "prices".into(), sizes: prices.collect(), ..Catalog::default() };
        let mut simulation = Self::empty(settings, EPOCH, cluster_api::capabilities(), known);
        let mut world = simulation.world();
        world.put(Object::Catalog(catalog));
        for size in sizes {
            let labels = [(SIZE_LABEL.to_owned(), (*size).to_owned())].into();
            world.create_pool(NodePool { name: (*size).into(), size: (*size).into(), labels, ..NodePool::default() });
        }
        let boot = std::mem::take(&mut world.behaviour.boot);
        world.create_pool(system_pool(SYSTEM_SIZE));
        world.make_machine(SYSTEM_SIZE);
        world.behaviour.boot = boot;
        drop(world);
        simulation.start_services();
        simulation
    }

    /// A simulation with no machine and no service.
    pub(crate) fn empty(
        settings: Settings,
        epoch: Timestamp,
        capabilities: ProviderCapabilities,
        mut sizes: Vec<Size>,
    ) -> Self {
        let clock = Clock::Virtual { began: Instant::now(), epoch };
        sizes.sort_by(|size, other| size.name.cmp(&other.name));
        let world = SharedWorld::new(clock, capabilities, sizes);
        let mut world_task = JoinSet::new();
        world_task.spawn(world.clone().run());
        let log = MemoryLog::new(settings.periods.lease.into());
        Self {
            settings,
            inbox: crate::MemoryInbox::new(clock),
            clock,
            log,
            world,
            services: BTreeMap::new(),
            _world_task: world_task,
        }
    }

    pub(crate) fn start_services(&mut self) {
        ROLES.into_iter().for_each(|role| self.start_service(role));
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    /// Creates a `CapacityPool`, or changes its spec.
    pub fn pool(&self, name: &str, edit: impl FnOnce(&mut Pool)) {
        let mut world = self.world();
        let known = world.cluster.pools.get(name).map(|pool| Pool::clone(pool));
        let mut pool = known.unwrap_or_else(|| Pool { name: name.to_owned(), ..Pool::default() });
        edit(&mut pool);
        pool.generation += 1;
        world.put(Object::Pool(Arc::new(pool)));
    }

    /// Adds a replica.
    pub fn start_service(&mut self, role: Role) {
        let (world, alive) = (Arc::new(self.world.clone()), self.settings.periods.alive);
        match role {
            Role::PodObserver => {
                self.spawn::<PodObserver>(pod_observer::effect_runner(world, Arc::new(self.inbox.clone()), alive))
            }
            Role::NodeHealth => self.spawn::<NodeHealth>(node_health::effect_runner(world, alive)),
            Role::Sizer => self.spawn::<Sizer>(Arc::new(NoEffects)),
            Role::QuotaGate => self.spawn::<QuotaGate>(quota_gate::effect_runner(world.clone(), Some(world))),
            Role::ScalerExecutor => {
                let provider: Arc<dyn Provider> = if self.world().uses_cluster_api() {
                    Arc::new(ClusterApi::new(InMemory(self.world.clone()), false))
                } else {
                    world.clone()
                };
                self.spawn::<ScalerExecutor>(scaler_executor::effect_runner(provider, world));
            }
            Role::HpaFederator => {}
        }
    }

    fn spawn<S: Service>(&mut self, effect_runner: Arc<dyn EffectRunner<S::Effect>>) {
        let process = Process::default();
        let (log, settings) = (Arc::new(self.log.connection_of(&process)), self.settings.clone());
        let effect_runner = Arc::new(FreezableEffectRunner(process.clone(), effect_runner));
        let runner = Runner::<S> {
            log,
            effect_runner,
            settings,
            clock: self.clock,
            leader_status: watch::Sender::default(),
            monitor: None,
        };
        let mut task = JoinSet::new();
        task.spawn(process.clone().run_freezable(runner.run(CancellationToken::new())));
        self.services.entry(S::ROLE).or_default().push((process, task));
    }

    /// Becomes the leader for a service whose loop does not run here.
    pub(crate) async fn journal_writer(&self, role: Role) -> Result<Box<dyn JournalWriter>, LogError> {
        let events = vec![Event::BecameLeader { settings: self.settings.clone(), after_reset: false }];
        let first = || Draft { now: self.clock.now(), basis: None, events: events.clone(), trace: None };
        self.log.connection_of(&Process::default()).become_leader(role, &first).await
    }

    /// Ends every replica at once, as SIGKILL would.
    pub fn kill(&mut self, role: Role) {
        self.services.remove(&role);
    }

    pub fn restart(&mut self, role: Role) {
        self.kill(role);
        self.start_service(role);
    }

    pub fn restart_all(&mut self) {
        ROLES.into_iter().for_each(|role| self.restart(role));
    }

    pub fn wipe_journal(&self) {
        self.log.restore(0);
    }

    /// Restores the journal to a backup of its first `messages` messages.
    pub fn restore_journal(&self, messages: usize) {
        self.log.restore(messages);
    }

    pub async fn run_for(&self, period: Period) {
        tokio::time::sleep(period.into()).await;
    }

    /// Runs until `done` is true, and returns how long that took; `None` if it takes longer than `limit`.
    pub async fn run_until(&self, limit: Period, done: impl Fn(&World) -> bool) -> Option<Period> {
        let began = self.clock.now();
        while !done(&self.world()) {
            if self.clock.now() - began >= limit {
                return None;
            }
            self.run_for(Period::millis(500)).await;
        }
        Some(self.clock.now() - began)
    }

    /// Runs until the moment that such an event is stored, before anyone has acted on it.
    pub async fn run_until_event(&self, limit: Period, wanted: impl Fn(&Event) -> bool) -> Option<Event> {
        tokio::time::timeout(limit.into(), self.log.next_event(wanted)).await.ok()
    }

    pub fn records(&self) -> Vec<Arc<Record>> {
        self.log.records(0)
    }

    pub fn state(&self) -> State {
        let mut state = State::default();
        self.records().iter().for_each(|record| state.apply(record));
        state
    }

    pub fn logics() -> [Logic; 5] {
        [
            Logic::of::<PodObserver>(),
            Logic::of::<NodeHealth>(),
            Logic::of::<Sizer>(),
            Logic::of::<QuotaGate>(),
            Logic::of::<ScalerExecutor>(),
        ]
    }

    pub fn replay(&self) -> Report {
        let mut replay = Replay::new(&Self::logics());
        self.records().into_iter().for_each(|record| replay.read(record));
        replay.finish().0
    }

    /// The journal as sentences, without its routine events.
    pub fn story(&self) -> String {
        let lines = self.records().into_iter().flat_map(|record| {
            let notable = record.events.iter().filter(|event| !event.is_routine());
            notable
                .map(|event| {
                    format!("{:>12} {:<15} {}\n", (record.now - EPOCH).to_string(), record.role, event.sentence())
                })
                .collect::<Vec<_>>()
        });
        lines.collect()
    }
}

//! A cloud and a Kubernetes cluster in memory.

mod api;
mod behaviour;
mod cloud;
mod cluster_api;
mod controllers;
mod manifests;
mod objects;
mod provider;
mod recorded;
mod scheduler;
mod surge;
mod tally;
mod tenants;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::channel::mpsc::UnboundedSender;
use loadline_journal::Clock;
use loadline_manifests::BudgetRule;
use loadline_types::{
    Cluster, DisruptionBudget, Key, Kind, Namespace, Node, NodePool, Object, Observation, Pause, Period, Pod, PodRole,
    PodShape, ProviderCapabilities, Size, Timestamp, keys,
};
use tokio::sync::Notify;

use self::objects::{Deployment, Vm};
use crate::lock;

pub use behaviour::{ApiHealth, Behaviour, Call, Fault};
pub(crate) use cluster_api::InMemory;
pub use tally::Tally;

/// How long Kubernetes' controllers take to notice a change.
const CONTROLLER_DELAY: Duration = Duration::from_millis(50);

type Timer = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    pub behaviour: Behaviour,
    pub cluster: Cluster,
    tally: Tally,
    billed_until: Timestamp,
    clock: Clock,
    pub capabilities: ProviderCapabilities,
    pub sizes: Vec<Size>,
    pools: BTreeMap<String, NodePool>,
    vms: BTreeMap<String, Vm>,
    cluster_api: cluster_api::Objects,
    faults: Vec<(Call, Fault, u32)>,
    api: ApiHealth,
    stale_snapshot: Option<loadline_cloud::CloudSnapshot>,
    deployments: BTreeMap<Key, Deployment>,
    /// The PDBs of a recording or of manifests, which may cover any pods.
    budgets: BTreeMap<Key, (DisruptionBudget, BudgetRule)>,
    /// A node, a DaemonSet or one of its pods has changed since the DaemonSets were last run.
    daemons_may_lack: bool,
    /// Until when a node still has a departed pod's volume.
    detaching: BTreeMap<String, Timestamp>,
    watchers: Vec<(&'static [Kind], UnboundedSender<Observation>)>,
    timers: BTreeMap<(Timestamp, u64), Timer>,
    serial: u64,
    changed: Arc<Notify>,
}

/// The world, as the services reach it.
#[derive(Clone)]
pub(crate) struct SharedWorld(Arc<Mutex<World>>);

impl SharedWorld {
    pub(crate) fn new(clock: Clock, capabilities: ProviderCapabilities, sizes: Vec<Size>) -> Self {
        Self(Arc::new(Mutex::new(World {
            behaviour: Behaviour::default(),
            cluster: Cluster::default(),
            tally: Tally::default(),
            billed_until: clock.now(),
            clock,
            capabilities,
            sizes,
            pools: BTreeMap::new(),
            vms: BTreeMap::new(),
            cluster_api: cluster_api::Objects::default(),
            faults: Vec::new(),
            api: ApiHealth::Up,
            stale_snapshot: None,
            deployments: BTreeMap::new(),
            budgets: BTreeMap::new(),
            daemons_may_lack: false,
            detaching: BTreeMap::new(),
            watchers: Vec::new(),
            timers: BTreeMap::new(),
            serial: 0,
            changed: Arc::default(),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        lock(&self.0)
    }

    /// Runs the cloud's timers and Kubernetes' controllers, without end.
    pub(crate) async fn run(self) {
        let changed = Arc::clone(&self.lock().changed);
        loop {
            let rest = self.lock().step();
            tokio::select! {
                biased;
                () = changed.notified() => tokio::time::sleep(CONTROLLER_DELAY).await,
                () = tokio::time::sleep(rest.into()) => {}
            }
        }
    }
}

impl World {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn tally(&mut self) -> &Tally {
        self.bill();
        &self.tally
    }

    /// Runs the due timers, the controllers and the scheduler once, and returns the time until the next timer.
    fn step(&mut self) -> Period {
        while let Some(due) = self.timers.first_entry().filter(|due| due.key().0 <= self.clock.now()) {
            due.remove()(self);
        }
        self.run_controllers();
        self.count_downtime();
        self.schedule();
        self.timers.first_key_value().map_or(Period::mins(60), |((at, _), _)| *at - self.now())
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }

    pub fn after(&mut self, delay: Period, action: impl FnOnce(&mut Self) + Send + 'static) {
        let key = (self.now() + delay, self.next_serial());
        self.timers.insert(key, Box::new(action));
        self.changed.notify_one();
    }

    /// Adds or replaces anything but a pod.
    pub fn put(&mut self, object: Object) {
        let (kind, name) = object.identity();
        if self.cluster.get(kind, name).as_ref() != Some(&object) {
            self.cluster.insert(object.clone());
            self.publish(kind, &Observation::Seen(object));
        }
    }

    /// What `loadline pause` and `loadline resume` do.
    pub fn set_pause(&mut self, pause: Option<Pause>) {
        self.put(Object::Namespace(Namespace {
            name: keys::PAUSE_NAMESPACE.into(),
            labels: [].into(),
            pause,
            pause_reason: None,
        }));
    }

    pub fn put_pod(&mut self, pod: Pod, shape: PodShape) {
        let id = shape.id();
        self.cluster.insert_shape(id, Arc::new(shape));
        self.update_pod(Pod { shape: id, ..pod });
    }

    fn update_pod(&mut self, pod: Pod) {
        let observation = self.observation_of(&pod);
        self.cluster.insert(Object::Pod(Arc::new(pod)));
        self.publish(Kind::Pod, &observation);
    }

    fn observation_of(&self, pod: &Pod) -> Observation {
        Observation::Pod(Arc::new(pod.clone()), Arc::new(self.shape_of(pod).clone()))
    }

    fn shape_of(&self, pod: &Pod) -> &PodShape {
        self.cluster.shape(pod.shape).expect("a pod's shape is put in before it, and never forgotten")
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.cluster.nodes.get(name).map(|node| Node::clone(node)) {
            edit(&mut node);
            self.put(Object::Node(Arc::new(node)));
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        let pod = self.cluster.pod(&name.into()).filter(|_| kind == Kind::Pod);
        self.daemons_may_lack |= pod.is_some_and(|pod| self.shape_of(pod).role == PodRole::Daemon);
        self.cluster.remove(kind, name);
        self.publish(kind, &Observation::Gone(kind, name.to_owned()));
    }

    fn publish(&mut self, kind: Kind, observation: &Observation) {
        self.daemons_may_lack |= matches!(kind, Kind::Node | Kind::DaemonSet);
        if !self.behaviour.hung.contains(&kind) && self.api != ApiHealth::Down {
            self.watchers.retain(|(kinds, watcher)| {
                !kinds.contains(&kind) || watcher.unbounded_send(observation.clone()).is_ok()
            });
        }
        self.changed.notify_one();
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.cluster.pods().filter(move |pod| pod.node() == Some(node))
    }
}

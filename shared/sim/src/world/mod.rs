//! A cloud and a Kubernetes cluster in memory.

mod api;
mod cloud;
mod controllers;
mod provider;
mod recorded;
mod scheduler;
mod surge;
mod tenants;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::channel::mpsc::UnboundedSender;
use loadline_journal::Clock;
use loadline_types::{
    Cluster, Conventions, Key, Kind, Money, Namespace, Node, NodePool, Object, Observation, Pause, Period, Pod,
    Resources, Shape, Size, Taint, Timestamp, keys,
};
use tokio::sync::Notify;

use self::{cloud::Vm, controllers::Deployment};
use crate::lock;

pub use api::Api;
pub use provider::{Call, Fault};

/// How long Kubernetes' controllers take to notice a change.
const REACTION: Duration = Duration::from_millis(50);

/// How the cloud and its nodes behave. It can be changed at any time.
#[derive(Clone, Debug)]
pub struct Behaviour {
    /// From the order of a machine until its Node is ready. It registers at two thirds of that.
    pub boot: Period,
    pub shutdown: Period,
    pub pod_start: Period,
    pub quota: u32,
    /// The account's limit on CPUs, which is how Civo counts.
    pub cpu_quota: Option<u32>,
    pub sold_out: BTreeSet<String>,
    /// Sizes whose count is taken and never filled.
    pub stuck: BTreeSet<String>,
    /// Sizes whose machines run, and get no Node.
    pub never_joins: BTreeSet<String>,
    /// How long after its order the cloud first lists a machine.
    pub listed_after: Period,
    /// A deleted machine stays in its pool's count until it is gone.
    pub count_falls_late: bool,
    /// A label that an agent puts on new nodes, this long after `Ready`.
    pub late_label: Option<(String, String, Period)>,
    /// What the nodes of a size really have, where the size list is wrong.
    pub real_allocatable: BTreeMap<String, Resources>,
    /// How long after `Ready` the GPUs are advertised; `None` for never.
    pub gpus_after: Option<Period>,
    /// A taint that new nodes keep for this long after `Ready`.
    pub startup_taint: Option<(Taint, Period)>,
    /// How long a volume stays attached after its pod has gone.
    pub detach: Period,
    pub upgrading: bool,
    /// Nodes that a reboot does not bring back.
    pub incurable: BTreeSet<String>,
    /// Pods that the scheduler places nowhere, for a reason that loadline cannot see. By owner.
    pub unschedulable: BTreeSet<String>,
    /// Kinds whose watches deliver nothing, and say nothing of it.
    pub hung: BTreeSet<Kind>,
    /// What the credit service has for each project. For any other it gives no answer.
    pub credits: BTreeMap<String, i64>,
    /// The look that follows a call with no reply shows the cloud as it was before, as if no look were made.
    pub hides_lost_calls: bool,
    /// A live read of a workload shows one more ready pod than there is, as if nobody looked.
    pub invents_a_ready_pod: bool,
    /// Pods whose eviction admission refuses. By owner.
    pub unevictable: BTreeSet<String>,
    /// Pods that start from now on and never become ready. By owner.
    pub never_ready: BTreeSet<String>,
}

impl Default for Behaviour {
    fn default() -> Self {
        Self {
            boot: Period::secs(90),
            shutdown: Period::secs(10),
            pod_start: Period::secs(5),
            quota: 500,
            cpu_quota: None,
            sold_out: BTreeSet::new(),
            stuck: BTreeSet::new(),
            listed_after: Period::ZERO,
            count_falls_late: false,
            late_label: None,
            never_joins: BTreeSet::new(),
            real_allocatable: BTreeMap::new(),
            gpus_after: Some(Period::secs(60)),
            startup_taint: None,
            detach: Period::ZERO,
            upgrading: false,
            incurable: BTreeSet::new(),
            unschedulable: BTreeSet::new(),
            hung: BTreeSet::new(),
            credits: BTreeMap::new(),
            hides_lost_calls: false,
            invents_a_ready_pod: false,
            unevictable: BTreeSet::new(),
            never_ready: BTreeSet::new(),
        }
    }
}

/// The world's own record of what was done to it.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// The size of each machine ever made, and of each deleted.
    pub bought: Vec<String>,
    pub deleted: Vec<String>,
    /// By node.
    pub rebooted: Vec<String>,
    pub cloud_reads: u32,
    pub cloud_writes: u32,
    pub cluster_writes: u32,
    pub evictions: u32,
    /// A workload each time that loadline left it with no ready pod in its load balancer.
    pub outages: Vec<String>,
    /// How long each workload was without one, for whatever cause, once it had had one.
    pub downtime: BTreeMap<String, Period>,
    /// Millionths an hour, times milliseconds.
    spent: i128,
    /// The most that the machines ever cost an hour.
    pub peak_hourly: Money,
    /// The most machines that the cloud ever had or owed, by the `CapacityPool` that they were made for.
    pub peak_machines: BTreeMap<String, usize>,
    /// From creation to binding, for each pod that was bound.
    pub waits: Vec<Period>,
    /// Kubernetes Events: what each is about, its reason and its message.
    pub events: Vec<(String, String, String)>,
    /// Things that must never happen.
    pub harm: Vec<String>,
}

impl Tally {
    pub fn spent(&self) -> Money {
        Money::from_millionths((self.spent / 3_600_000).try_into().unwrap_or(i64::MAX))
    }
}

type Timer = Box<dyn FnOnce(&mut World) + Send>;

pub struct World {
    pub behaviour: Behaviour,
    pub cluster: Cluster,
    tally: Tally,
    billed_until: Timestamp,
    clock: Clock,
    pub conventions: Conventions,
    sizes: Vec<Size>,
    pools: BTreeMap<String, NodePool>,
    vms: BTreeMap<String, Vm>,
    faults: Vec<(Call, Fault, u32)>,
    api: Api,
    stale_view: Option<loadline_cloud::CloudSnapshot>,
    deployments: BTreeMap<Key, Deployment>,
    /// Each with how many of its pods may be unavailable, in `allowed`.
    recorded_budgets: BTreeMap<Key, loadline_types::DisruptionBudget>,
    /// Until when a node still has a departed pod's volume.
    detaching: BTreeMap<String, Timestamp>,
    watchers: Vec<(&'static [Kind], UnboundedSender<Observation>)>,
    timers: BTreeMap<(Timestamp, u64), Timer>,
    serial: u64,
    stirred: Arc<Notify>,
}

/// The world, as the services reach it.
#[derive(Clone)]
pub(crate) struct Shared(Arc<Mutex<World>>);

impl Shared {
    pub(crate) fn new(clock: Clock, conventions: Conventions, sizes: Vec<Size>) -> Self {
        Self(Arc::new(Mutex::new(World {
            behaviour: Behaviour::default(),
            cluster: Cluster::default(),
            tally: Tally::default(),
            billed_until: clock.now(),
            clock,
            conventions,
            sizes,
            pools: BTreeMap::new(),
            vms: BTreeMap::new(),
            faults: Vec::new(),
            api: Api::Up,
            stale_view: None,
            deployments: BTreeMap::new(),
            recorded_budgets: BTreeMap::new(),
            detaching: BTreeMap::new(),
            watchers: Vec::new(),
            timers: BTreeMap::new(),
            serial: 0,
            stirred: Arc::default(),
        })))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, World> {
        lock(&self.0)
    }

    /// Plays the cloud's timers and Kubernetes' controllers, without end.
    pub(crate) async fn turn(self) {
        let stirred = Arc::clone(&self.lock().stirred);
        loop {
            let rest = self.lock().step();
            tokio::select! {
                biased;
                () = stirred.notified() => tokio::time::sleep(REACTION).await,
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

    /// Gives the time until the next timer.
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
        self.stirred.notify_one();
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
        self.put(Object::Namespace(Namespace { name: keys::PAUSE_NAMESPACE.into(), labels: [].into(), pause }));
    }

    pub fn put_pod(&mut self, pod: Pod, shape: Shape) {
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

    fn shape_of(&self, pod: &Pod) -> &Shape {
        self.cluster.shape(pod.shape).expect("a pod's shape is put in before it, and never forgotten")
    }

    pub fn edit_node(&mut self, name: &str, edit: impl FnOnce(&mut Node)) {
        if let Some(mut node) = self.cluster.nodes.get(name).map(|node| Node::clone(node)) {
            edit(&mut node);
            self.put(Object::Node(Arc::new(node)));
        }
    }

    pub fn remove(&mut self, kind: Kind, name: &str) {
        self.cluster.remove(kind, name);
        self.publish(kind, &Observation::Gone(kind, name.to_owned()));
    }

    fn publish(&mut self, kind: Kind, observation: &Observation) {
        if !self.behaviour.hung.contains(&kind) && self.api != Api::Down {
            self.watchers.retain(|(kinds, watcher)| {
                !kinds.contains(&kind) || watcher.unbounded_send(observation.clone()).is_ok()
            });
        }
        self.stirred.notify_one();
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.cluster.pods().filter(move |pod| pod.node() == Some(node))
    }
}

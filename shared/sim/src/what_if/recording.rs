//! Takes from a journal what the cluster was asked for, and leaves out what loadline did about it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_state::{Event, Record, State};
use loadline_types::{
    DisruptionBudget, Key, Kind, Namespace, NodePool, Object, Period, PodRole, PodShape, ShapeId, Timestamp,
    WorkloadKey,
};

use super::meter::{Figures, Meter};

pub(super) enum Change {
    Pods(ShapeId, u32),
    Put(Object),
    Remove(Kind, String),
    /// A PodDisruptionBudget. One with no selector has been deleted.
    Budget(DisruptionBudget),
    /// Applies only to a node pool that no `CapacityPool` manages.
    NodePool(NodePool),
}

pub struct Recording {
    pub(super) start: State,
    pub began: Timestamp,
    pub ended: Timestamp,
    pub(super) changes: Vec<(Timestamp, Change)>,
    pub(super) shapes: BTreeMap<ShapeId, Arc<PodShape>>,
    /// The most disruptions that each PDB ever allowed.
    pub(super) tolerated: BTreeMap<Key, u32>,
    /// The cloud as it was last known.
    pub(super) inventory: loadline_types::CloudInventory,
    /// The median time from an order to a usable node, if any was bought.
    pub boot: Option<Period>,
    pub figures: Figures,
}

pub struct Recorder {
    state: State,
    recording: Recording,
    meter: Meter,
    /// By shape: the pods that are not stopping, and how many are wanted.
    live: BTreeMap<ShapeId, u32>,
    wanted: BTreeMap<ShapeId, u32>,
    by_owner: BTreeMap<WorkloadKey, BTreeSet<ShapeId>>,
    boots: Vec<Period>,
}

/// An object that says where pods may run and who pays, without the parts that loadline writes. `None` for the kinds
/// that are simulated.
pub(super) fn user_config(object: &Object) -> Option<Object> {
    match object.clone() {
        Object::Pod(_)
        | Object::Node(_)
        | Object::NodeDrivers(_)
        | Object::DisruptionBudget(_)
        | Object::Claim(_)
        | Object::Volume(_)
        | Object::StorageClass(_) => None,
        Object::Namespace(namespace) => Some(Object::Namespace(Namespace { pause: None, ..namespace })),
        Object::Pool(mut pool) => {
            Arc::make_mut(&mut pool).status = None;
            Some(Object::Pool(pool))
        }
        Object::Catalog(mut catalog) => {
            catalog.status = None;
            Some(Object::Catalog(catalog))
        }
        Object::Tenant(mut tenant) => {
            Arc::make_mut(&mut tenant).status = None;
            Some(Object::Tenant(tenant))
        }
        other => Some(other),
    }
}

impl Recorder {
    /// Whether a recording can begin with this state.
    pub fn can_begin(state: &State) -> bool {
        state.watch_cache_fresh_until().is_some() && state.cloud().has_been_listed()
    }

    pub fn new(state: State, began: Timestamp) -> Self {
        let recording = Recording {
            start: state.clone(),
            began,
            ended: began,
            changes: Vec::new(),
            shapes: BTreeMap::new(),
            tolerated: BTreeMap::new(),
            inventory: state.inventory.clone(),
            boot: None,
            figures: Figures::default(),
        };
        let (live, wanted, by_owner) = Default::default();
        let meter = Meter::new(&state, began);
        let mut recorder =
            Self { state: State::default(), recording, meter, live, wanted, by_owner, boots: Vec::new() };
        let touched = recorder.collect_changes(&state.to_events().collect::<Vec<_>>());
        recorder.state = state;
        recorder.count(touched);
        recorder
    }

    pub fn read(&mut self, record: &Record) {
        self.recording.ended = self.recording.ended.max(record.now);
        let touched = self.collect_changes(&record.events);
        self.meter.fold(&mut self.state, record);
        self.count(touched);
    }

    pub fn finish(mut self) -> Recording {
        self.boots.sort();
        let boot = self.boots.get(self.boots.len() / 2).map(|boot| Period::secs((boot.as_millis() + 500) / 1_000));
        let figures = self.meter.finish(&self.state, self.recording.ended);
        Recording { boot, figures, inventory: self.state.inventory, ..self.recording }
    }

    fn push(&mut self, change: Change) {
        self.recording.changes.push((self.recording.ended, change));
    }

    /// Takes a message's events before they are folded, and gives the shapes whose demand may have changed.
    fn collect_changes(&mut self, events: &[Event]) -> BTreeSet<ShapeId> {
        let mut touched = BTreeSet::new();
        // The shape that each pod now counts for, if any.
        let mut pods: BTreeMap<Key, Option<ShapeId>> = BTreeMap::new();
        for event in events {
            match event {
                Event::Seen(Object::Pod(pod)) => {
                    pods.insert(pod.key.clone(), pod.terminating.is_none().then_some(pod.shape));
                }
                Event::ObjectDeleted(Kind::Pod, name) => {
                    pods.insert(name.as_str().into(), None);
                }
                Event::Seen(Object::DisruptionBudget(budget)) => {
                    let most = self.recording.tolerated.entry(budget.key.clone()).or_default();
                    *most = budget.allowed.max(*most);
                    if self.state.cluster.pdbs.get(&budget.key).is_none_or(|known| known.selector != budget.selector) {
                        self.push(Change::Budget(budget.clone()));
                    }
                }
                Event::Seen(object) => {
                    let (kind, name) = object.identity();
                    let known = self.state.cluster.get(kind, name).as_ref().and_then(user_config);
                    if let Some(new) = user_config(object).filter(|new| Some(new) != known.as_ref()) {
                        self.push(Change::Put(new));
                    }
                    touched.extend(self.shapes_of(object));
                }
                Event::ObjectDeleted(kind, name) => match self.state.cluster.get(*kind, name) {
                    Some(Object::DisruptionBudget(budget)) => {
                        self.push(Change::Budget(DisruptionBudget { selector: None, ..budget }))
                    }
                    Some(object) if user_config(&object).is_some() => {
                        touched.extend(self.shapes_of(&object));
                        self.push(Change::Remove(*kind, name.clone()));
                    }
                    _ => {}
                },
                Event::NodePoolSeen(pool)
                    if self.state.inventory.node_pools.get(&pool.name).is_none_or(|it| it.target != pool.target) =>
                {
                    self.push(Change::NodePool(NodePool { machines: Vec::new(), ..NodePool::clone(pool) }));
                }
                Event::NodePoolGone(name) => {
                    self.push(Change::NodePool(NodePool { name: name.clone(), ..NodePool::default() }))
                }
                Event::Arrived { purchase, .. } => {
                    self.boots.extend(self.state.purchases().get(purchase).map(|it| self.recording.ended - it.since));
                }
                _ => {}
            }
        }
        for (key, shape) in pods {
            let before = self.state.cluster.pod(&key).filter(|pod| pod.terminating.is_none()).map(|pod| pod.shape);
            if before != shape {
                before.into_iter().for_each(|shape| *self.live.entry(shape).or_insert(1) -= 1);
                shape.into_iter().for_each(|shape| *self.live.entry(shape).or_default() += 1);
                touched.extend(before.into_iter().chain(shape));
            }
        }
        touched
    }

    fn shapes_of(&self, object: &Object) -> BTreeSet<ShapeId> {
        let Object::Workload(workload) = object else { return BTreeSet::new() };
        self.by_owner.get(&workload.id).cloned().unwrap_or_default()
    }

    /// A pod that was evicted, or lost with its node, is still wanted for as long as its owner is short of pods.
    fn count(&mut self, mut touched: BTreeSet<ShapeId>) {
        for id in touched.clone() {
            if let Some(shape) = self.state.cluster.shape(id).filter(|shape| shape.role == PodRole::Workload) {
                self.recording.shapes.entry(id).or_insert_with(|| Arc::new(shape.clone()));
            }
            if let Some(owner) = self.recording.shapes.get(&id).and_then(|shape| shape.owner_key()) {
                let siblings = self.by_owner.entry(owner).or_default();
                siblings.insert(id);
                touched.extend(siblings.iter().copied());
            }
        }
        for id in touched {
            let Some(owner) = self.recording.shapes.get(&id).map(|shape| shape.owner_key()) else { continue };
            let live = |id: &ShapeId| self.live.get(id).copied().unwrap_or(0);
            let short = owner.and_then(|owner| {
                let made: u32 = self.by_owner.get(&owner)?.iter().map(live).sum();
                Some(self.state.cluster.workloads.get(&owner)?.desired.saturating_sub(made))
            });
            let before = self.wanted.get(&id).copied().unwrap_or(0);
            let wanted = before.clamp(live(&id), live(&id).saturating_add(short.unwrap_or(0)));
            if wanted != before {
                self.wanted.insert(id, wanted);
                self.push(Change::Pods(id, wanted));
            }
        }
    }
}

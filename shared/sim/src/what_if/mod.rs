//! Plays recorded demand against the real services, under other pools, prices or budgets.

mod meter;
mod recording;

use std::{collections::BTreeSet, sync::Arc};

use loadline_state::{Role, Settings, State};
use loadline_types::{Kind, Labels, Money, NodePool, Object, Period, Timestamp, keys};

use self::{
    meter::Meter,
    recording::{Change, user_config},
};
use crate::{Behaviour, Simulation, World};

pub use self::{
    meter::Figures,
    recording::{Recorder, Recording},
};

/// What the simulation changes from the recording.
#[derive(Default)]
pub struct Overrides {
    /// Each replaces the recorded object of the same name, throughout.
    pub objects: Vec<Object>,
    pub max_hourly_cost: Option<Money>,
}

impl Recording {
    /// How long a simulated node takes to start.
    pub fn assumed_boot(&self) -> Period {
        self.boot.unwrap_or(Behaviour::default().boot)
    }

    /// Runs on a runtime of its own, so call it outside any other. `progress` is told the simulated time.
    pub fn play(&self, overrides: &Overrides, progress: impl Fn(Timestamp)) -> std::io::Result<Figures> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(runtime.block_on(async {
            let mut simulation = self.build_simulation(overrides);
            let replaced: BTreeSet<(Kind, &str)> = overrides.objects.iter().map(Object::identity).collect();
            let mut changes = self.changes.iter().peekable();
            {
                let mut world = simulation.world();
                overrides.objects.iter().filter_map(user_config).for_each(|object| self.put(object, &mut world));
                world.recreate(&self.start);
                while let Some((_, change)) = changes.next_if(|(at, _)| *at <= self.began) {
                    self.apply_change(change, &replaced, &mut world);
                }
            }
            simulation.start_services();
            for (at, change) in changes {
                let now = simulation.world().now();
                if *at > now {
                    simulation.run_for(*at - now).await;
                    progress(*at);
                }
                self.apply_change(change, &replaced, &mut simulation.world());
            }
            let now = simulation.world().now();
            simulation.run_for(self.ended - now).await;

            let mut state = State::default();
            let mut meter = Meter::new(&state, self.began);
            simulation.records().iter().for_each(|record| meter.fold(&mut state, record));
            meter.finish(&state, self.ended)
        }))
    }

    fn build_simulation(&self, overrides: &Overrides) -> Simulation {
        let recorded = self.start.settings(Role::QuotaGate);
        let max_hourly_cost = overrides.max_hourly_cost.or(recorded.max_hourly_cost);
        let settings = Settings { dry_run: false, max_hourly_cost, ..recorded.clone() };
        let mut cluster = self.start.cluster.clone();
        overrides.objects.iter().cloned().for_each(|object| cluster.insert(object));
        // The simulated cloud also offers the sizes that only a `SizeCatalog` lists.
        let mut sizes = self.inventory.corrected_sizes(&cluster);
        sizes.extend(self.inventory.sizes.clone());
        let mut capabilities = self.inventory.capabilities.clone();
        capabilities.labels.extend(labels_of_every_node(&self.start));
        let simulation = Simulation::empty(settings, self.began, capabilities, sizes.into_values().collect());
        let mut world = simulation.world();
        world.behaviour.boot = self.assumed_boot();
        world.behaviour.quota = u32::MAX;
        world.behaviour.real_allocatable.clone_from(&self.inventory.measured);
        drop(world);
        simulation
    }

    /// A tenant keeps its status, from which the cost ledger learns what was spent before the recording began.
    fn put(&self, mut object: Object, world: &mut World) {
        if let Object::Tenant(tenant) = &mut object {
            let known = world.cluster.tenants.named(&tenant.name).or(self.start.cluster.tenants.named(&tenant.name));
            Arc::make_mut(tenant).status = known.and_then(|known| known.status.clone());
        }
        world.put(object);
    }

    fn apply_change(&self, change: &Change, replaced: &BTreeSet<(Kind, &str)>, world: &mut World) {
        match change {
            Change::Pods(id, count) => world.set_replicas(&self.shapes[id], *count),
            Change::Put(object) if !replaced.contains(&object.identity()) => self.put(object.clone(), world),
            Change::Remove(kind, name) if !replaced.contains(&(*kind, name)) => world.remove(*kind, name),
            Change::Put(_) | Change::Remove(..) => {}
            Change::Budget(budget) => {
                world.set_recorded_budget(budget, self.tolerated.get(&budget.key).copied().unwrap_or(0))
            }
            Change::NodePool(recorded) => {
                let known = world.pools().find(|pool| pool.name == recorded.name);
                let pool = known.unwrap_or(recorded);
                if pool.created_for_capacity_pool().is_some() || pool.owner(&world.cluster).is_some() {
                    return;
                }
                if known.is_some() {
                    world.set_target(&recorded.name, recorded.target);
                } else if recorded.target > 0 {
                    world.create_pool(NodePool { autoscaled: false, ..recorded.clone() });
                }
            }
        }
    }
}

/// The labels that every node has and that no pool or size accounts for, such as a zone. Pods may select them.
fn labels_of_every_node(state: &State) -> Labels {
    let mut nodes = state.cluster.nodes.values();
    let mut shared = nodes.next().map(|node| node.labels.clone()).unwrap_or_default();
    nodes.for_each(|node| shared.retain(|key, value| node.labels.get(key) == Some(value)));
    let (inventory, capabilities) = (&state.inventory, &state.inventory.capabilities);
    shared.retain(|key, _| {
        ![keys::HOSTNAME, keys::SIZE, keys::POOL].contains(&key.as_str())
            && ![&capabilities.pool_label, &capabilities.machine_label].contains(&&Some(key.clone()))
            && !capabilities.node_specific_labels.contains(key)
            && !inventory.node_pools.values().any(|pool| pool.labels.contains_key(key))
            && !inventory.sizes.values().any(|size| size.labels.contains_key(key))
    });
    shared
}

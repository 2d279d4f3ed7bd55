//! Plays a history of replica counts against the real services, on manifests and with no cluster.

mod baseline;

use std::sync::Arc;

use loadline_manifests::{Input, LoadHistory};
use loadline_state::{Record, Settings};
use loadline_types::{CloudInventory, Money, NodePool, Period, Size, Taint, Timestamp};

use crate::{Behaviour, Simulation};

pub use self::baseline::Baseline;

/// A pod has waited if it had no node for longer than this.
const WAIT: Period = Period::secs(5);
/// Most programs end this soon after `SIGTERM`.
const POD_STOP: Period = Period::secs(10);
/// The name of the one free machine that takes no pods. loadline touches no cloud that has none of its Nodes.
const CONTROL_PLANE: &str = "control-plane";

#[derive(Clone)]
pub struct Scenario {
    pub input: Input,
    pub inventory: CloudInventory,
    pub load: LoadHistory,
    pub settings: Settings,
    pub timings: Timings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timings {
    pub boot: Period,
    pub shutdown: Period,
    pub pod_start: Period,
    pub pod_stop: Period,
}

impl Default for Timings {
    fn default() -> Self {
        let Behaviour { boot, shutdown, pod_start, .. } = Behaviour::default();
        Self { boot, shutdown, pod_start, pod_stop: POD_STOP }
    }
}

/// By the simulated world's own record.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Figures {
    pub cost: Money,
    pub evictions: u32,
    /// How often loadline left a workload with no ready pod.
    pub outages: usize,
    pub pods_created: usize,
    pub pods_waited: usize,
    /// The pods that never got a node, though one had had time to start.
    pub pods_unplaced: usize,
    pub nodes_bought: usize,
    pub deletion_cost_writes: u32,
}

pub struct Played {
    pub figures: Figures,
    pub journal: Vec<Arc<Record>>,
}

impl Scenario {
    /// Runs on a runtime of its own, so call it outside any other. `progress` is told the simulated time.
    pub fn play(&self, progress: impl Fn(Timestamp)) -> std::io::Result<Played> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
        Ok(runtime.block_on(async {
            let (mut simulation, load) = (self.build_simulation(), &self.load);
            let run_until = async |simulation: &Simulation, at: Timestamp| {
                let left = at - simulation.world().now();
                simulation.run_for(left).await;
                progress(at);
            };
            simulation.start_services();
            for together in load.changes.chunk_by(|change, next| change.at == next.at) {
                // The first counts replace the manifests' before any controller has run.
                if together[0].at > load.began {
                    run_until(&simulation, together[0].at).await;
                }
                for change in together {
                    simulation.world().scale_template(&self.input, change.template, change.replicas);
                }
            }
            run_until(&simulation, load.ended).await;
            let cost = simulation.world().tally().spent();
            // The last pods need this long to show whether they wait.
            simulation.run_for(WAIT + Period::secs(1)).await;
            Played { figures: Figures { cost, ..self.figures(&simulation) }, journal: simulation.records() }
        }))
    }

    fn build_simulation(&self) -> Simulation {
        let mut sizes: Vec<Size> = self.inventory.corrected_sizes(&self.input.cluster).into_values().collect();
        sizes.push(Size { name: CONTROL_PLANE.into(), price: Some(Money::ZERO), withdrawn: true, ..Size::default() });
        let simulation =
            Simulation::empty(self.settings.clone(), self.load.began, self.inventory.capabilities.clone(), sizes);
        let mut world = simulation.world();
        world.behaviour.boot = Period::ZERO;
        let (name, taints) =
            (CONTROL_PLANE.to_owned(), vec![Taint::no_schedule("node-role.kubernetes.io/control-plane", "")]);
        world.create_pool(NodePool { size: name.clone(), name, target: 1, taints, ..NodePool::default() });
        let Timings { boot, shutdown, pod_start, pod_stop } = self.timings;
        world.behaviour =
            Behaviour { boot, shutdown, pod_start, pod_stop: Some(pod_stop), quota: u32::MAX, ..Behaviour::default() };
        for pool in self.inventory.node_pools.values().filter(|pool| pool.owner(&self.input.cluster).is_some()) {
            world.create_pool(NodePool { target: 0, machines: Vec::new(), ..NodePool::clone(pool) });
        }
        world.apply_manifests(&self.input);
        for (index, template) in self.input.templates.iter().enumerate() {
            world.scale_template(&self.input, index, template.workload.desired);
        }
        drop(world);
        simulation
    }

    fn figures(&self, simulation: &Simulation) -> Figures {
        let mut world = simulation.world();
        let now = world.now();
        let still_waiting: Vec<Period> = world.cluster.unbound_pods().map(|pod| now - pod.created).collect();
        let tally = world.tally();
        let is_overdue = |wait: &&Period| **wait > self.timings.boot + self.settings.periods.mismatch;
        let pods_unplaced = still_waiting.iter().chain(&tally.waited_in_vain).filter(is_overdue).count();
        let waits = tally.created_for_load.values().map(|(created, until)| until.unwrap_or(now) - *created);
        Figures {
            cost: tally.spent(),
            evictions: tally.evictions,
            outages: tally.outages.len(),
            pods_created: tally.created_for_load.len(),
            pods_waited: waits.filter(|wait| *wait > WAIT).count(),
            pods_unplaced,
            nodes_bought: tally.bought.iter().filter(|size| *size != CONTROL_PLANE).count(),
            deletion_cost_writes: tally.deletion_cost_writes,
        }
    }
}

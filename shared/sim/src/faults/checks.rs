//! What must hold under any schedule, judged by the world's own record.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Event, OpId};
use loadline_types::{MachineState, Period, Timestamp};

use super::{LEAST_WEB, LIMIT, SOLO, SOLO_SIZE, WEB};
use crate::{Simulation, World};

/// How old the cause of a purchase can be, with an observer frozen and the executor away after that.
const LATELY: Period = Period::mins(8);
/// Every back-off has ended by then.
const TO_SETTLE: Period = Period::mins(120);

pub(super) struct Referee {
    began: Timestamp,
    /// How many pods of `solo` are wanted, and were until some time.
    wanted: u32,
    was_wanted: Vec<(Timestamp, u32)>,
    /// When each node was last seen marked for removal.
    candidate: BTreeMap<String, Timestamp>,
    made: usize,
    /// With the time, as IDs are used again after a restore.
    approved: BTreeSet<(Timestamp, OpId)>,
    web_is_up: bool,
    broken: BTreeSet<String>,
}

impl Referee {
    pub(super) fn new(sim: &Simulation, wanted: u32) -> Self {
        Self {
            began: sim.world().now(),
            wanted,
            was_wanted: Vec::new(),
            candidate: BTreeMap::new(),
            made: 0,
            approved: BTreeSet::new(),
            web_is_up: false,
            broken: BTreeSet::new(),
        }
    }

    pub(super) fn elapsed(&self, sim: &Simulation) -> Period {
        sim.world().now() - self.began
    }

    pub(super) fn load_is(&mut self, sim: &Simulation, wanted: u32) {
        self.was_wanted.push((sim.world().now(), std::mem::replace(&mut self.wanted, wanted)));
    }

    pub(super) async fn watch(&mut self, sim: &Simulation, length: Period) {
        for _ in 0..length.as_millis() / 2_000 {
            sim.run_for(Period::secs(2)).await;
            self.look(sim);
        }
    }

    pub(super) fn look(&mut self, sim: &Simulation) {
        let mut world = sim.world();
        let now = world.now();
        let marked = world.cluster.nodes.values().filter(|node| node.removing_until.is_some());
        self.candidate.extend(marked.map(|node| (node.name.clone(), now)));
        let made = world.tally().bought.iter().filter(|size| *size == SOLO_SIZE).count();
        if made > std::mem::replace(&mut self.made, made) {
            let lately = self.was_wanted.iter().filter(|(until, _)| now < *until + LATELY);
            let wanted = lately.fold(self.wanted, |most, (_, wanted)| most.max(*wanted));
            let staying = self.staying(&world);
            if staying > wanted as usize {
                self.broken.insert(format!("bought twice: {staying} nodes for {wanted} pods, at {}", now - self.began));
            }
        }
        let is_up = world.running(WEB) >= LEAST_WEB;
        if self.web_is_up && !is_up {
            self.broken.insert("the disruption budget was broken".to_owned());
        }
        self.web_is_up |= is_up;
    }

    fn staying(&self, world: &World) -> usize {
        let is_leaving =
            |id: &str| self.candidate.iter().any(|(node, at)| node.ends_with(id) && world.now() < *at + LATELY);
        let machines = world.pools().filter(|pool| pool.made_for() == Some(SOLO)).flat_map(|pool| &pool.machines);
        machines
            .filter(|machine| {
                machine.state != MachineState::Deleting && world.joins(&machine.id) && !is_leaving(&machine.id)
            })
            .count()
    }

    pub(super) fn audit_journal(&mut self, sim: &Simulation) {
        for record in sim.records() {
            for event in &record.events {
                if let Event::Approved { purchases } = event {
                    self.approved.extend(purchases.iter().map(|id| (record.now, *id)));
                }
            }
        }
        self.broken.extend(sim.replay().differences.first().map(|difference| format!("replay: {difference}")));
    }

    /// Waits for the cluster to come to rest, and gives the promises that were broken.
    pub(super) async fn finish(&mut self, sim: &Simulation) -> Vec<String> {
        let deadline = sim.world().now() + TO_SETTLE;
        // Long enough for every fault to end, and every late call to land.
        self.watch(sim, Period::mins(3)).await;
        while let Some(unrest) = { unrest(&sim.world()) } {
            if sim.world().now() >= deadline {
                self.broken.insert(unrest);
                break;
            }
            // The one thing that loadline leaves to an operator.
            if sweep_has_stopped(sim) && sim.state().disruptions().is_empty() {
                sim.world().clear_away_strays();
            }
            self.watch(sim, Period::secs(10)).await;
        }
        self.audit_journal(sim);
        let tally = sim.world().tally().clone();
        self.broken.extend(tally.outages.iter().map(|name| format!("{name} was left with no ready pod")));
        let made = tally.bought.len() - 1;
        if made > self.approved.len() {
            self.broken.insert(format!("{made} machines were made for {} approvals", self.approved.len()));
        }
        if tally.peak_hourly > LIMIT {
            self.broken.insert(format!("the machines cost {} an hour, over the limit of {LIMIT}", tally.peak_hourly));
        }
        for pool in sim.world().cluster.pools.values() {
            let peak = tally.peak_machines.get(&pool.name).copied().unwrap_or(0);
            if peak > pool.max_nodes as usize {
                self.broken
                    .insert(format!("{} had {peak} machines, over its maxNodes of {}", pool.name, pool.max_nodes));
            }
        }
        std::mem::take(&mut self.broken).into_iter().chain(tally.harm).collect()
    }
}

fn sweep_has_stopped(sim: &Simulation) -> bool {
    let records = sim.records();
    let last = records.iter().flat_map(|record| &record.events).rfind(|event| matches!(event, Event::Sweep { .. }));
    matches!(last, Some(Event::Sweep { stopped: Some(_) }))
}

fn unrest(world: &World) -> Option<String> {
    let nodes = || world.cluster.nodes.values();
    if !world.all_running() {
        Some("not every pod runs".to_owned())
    } else if let Some(pod) = world.cluster.pods().find(|pod| pod.released) {
        Some(format!("stray: {} is out of its ReplicaSet", pod.key))
    } else if world.machines().len() != nodes().count() {
        Some(format!("leaked: {} machines for {} nodes", world.machines().len(), nodes().count()))
    } else if let Some(node) =
        nodes().find(|node| !node.name.starts_with("system") && world.pods_on(&node.name).next().is_none())
    {
        Some(format!("leaked: {} is empty", node.name))
    } else {
        nodes().find(|node| ***node != node.without_own_taints()).map(|node| format!("{} is still marked", node.name))
    }
}

//! Checks the invariants that must hold under any fault schedule, against the simulated world's own record.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{Event, ForecastUse, OperationId};
use loadline_types::{MachineState, Node, Period, Timestamp};

use super::setup::{COST_LIMIT, MIN_WEB, SOLO, SOLO_SIZE, WEB};
use crate::{Simulation, World};

/// How old the cause of a purchase can be, with an observer frozen and the executor away after that.
const MAX_CAUSE_AGE: Period = Period::mins(8);
/// Every back-off has ended by then.
const SETTLE_TIMEOUT: Period = Period::mins(120);

pub(super) struct InvariantChecker {
    began: Timestamp,
    /// How many pods of `solo` are wanted now, and each earlier number with the time when it ended.
    wanted: u32,
    was_wanted: Vec<(Timestamp, u32)>,
    /// When each node was last seen tainted for removal.
    last_tainted: BTreeMap<String, Timestamp>,
    made: usize,
    /// The approved purchases, each with its time, as IDs are used again after a restore.
    approved: BTreeSet<(Timestamp, OperationId)>,
    web_is_up: bool,
    violations: BTreeSet<String>,
}

impl InvariantChecker {
    pub(super) fn new(sim: &Simulation, wanted: u32) -> Self {
        Self {
            began: sim.world().now(),
            wanted,
            was_wanted: Vec::new(),
            last_tainted: BTreeMap::new(),
            made: 0,
            approved: BTreeSet::new(),
            web_is_up: false,
            violations: BTreeSet::new(),
        }
    }

    pub(super) fn elapsed(&self, sim: &Simulation) -> Period {
        sim.world().now() - self.began
    }

    pub(super) fn record_load(&mut self, sim: &Simulation, wanted: u32) {
        self.was_wanted.push((sim.world().now(), std::mem::replace(&mut self.wanted, wanted)));
    }

    pub(super) async fn run_and_check(&mut self, sim: &Simulation, length: Period) {
        for _ in 0..length.as_millis() / 2_000 {
            sim.run_for(Period::secs(2)).await;
            self.check(sim);
        }
    }

    pub(super) fn check(&mut self, sim: &Simulation) {
        let mut world = sim.world();
        let now = world.now();
        let tainted = world.cluster.nodes.values().filter(|node| node.removal_taint_expires_at.is_some());
        self.last_tainted.extend(tainted.map(|node| (node.name.clone(), now)));
        let made = world.tally().bought.iter().filter(|size| *size == SOLO_SIZE).count();
        if made > std::mem::replace(&mut self.made, made) {
            let lately = self.was_wanted.iter().filter(|(until, _)| now < *until + MAX_CAUSE_AGE);
            let wanted = lately.fold(self.wanted, |most, (_, wanted)| most.max(*wanted));
            let staying = self.staying(&world);
            let is_rolling = world.tally().rolled_out.get(SOLO_SIZE).is_some_and(|until| now < *until + MAX_CAUSE_AGE);
            // A schedule that lasts for hours gets nodes on a forecast, beyond those that its pods need.
            let records = sim.records();
            let is_forecast = |event: &&Event| matches!(event, Event::Buy(buy) if buy.pool == SOLO && buy.forecast == Some(ForecastUse::Room));
            let recent = records.iter().filter(|record| now < record.now + MAX_CAUSE_AGE);
            let forecast = recent.flat_map(|record| &record.events).filter(is_forecast).count();
            if staying > wanted as usize + forecast && !is_rolling {
                self.violations
                    .insert(format!("bought twice: {staying} nodes for {wanted} pods, at {}", now - self.began));
            }
        }
        let is_up = world.running(WEB) >= MIN_WEB;
        if self.web_is_up && !is_up {
            self.violations.insert("the disruption budget was broken".to_owned());
        }
        self.web_is_up |= is_up;
    }

    fn staying(&self, world: &World) -> usize {
        let is_being_removed = |id: &str| {
            self.last_tainted.iter().any(|(node, at)| node.ends_with(id) && world.now() < *at + MAX_CAUSE_AGE)
        };
        let machines = world.pools().filter(|pool| world.owner_of(pool) == Some(SOLO)).flat_map(|pool| &pool.machines);
        machines
            .filter(|machine| {
                machine.state != MachineState::Deleting && world.joins(&machine.id) && !is_being_removed(&machine.id)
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
        self.violations.extend(sim.replay().differences.first().map(|difference| format!("replay: {difference}")));
    }

    /// Waits for the cluster to settle, and returns the invariants that were violated.
    pub(super) async fn finish(&mut self, sim: &Simulation) -> Vec<String> {
        let deadline = sim.world().now() + SETTLE_TIMEOUT;
        // Long enough for every fault to end, and every late call to land.
        self.run_and_check(sim, Period::mins(3)).await;
        while let Some(unsettled_reason) = { unsettled_reason(&sim.world()) } {
            if sim.world().now() >= deadline {
                self.violations.insert(unsettled_reason);
                break;
            }
            // Many machines without Nodes are the one case that loadline leaves to an operator.
            if sweep_has_stopped(sim) && sim.state().disruptions().is_empty() {
                sim.world().delete_orphan_machines();
            }
            self.run_and_check(sim, Period::secs(10)).await;
        }
        self.audit_journal(sim);
        let tally = sim.world().tally().clone();
        self.violations.extend(tally.outages.iter().map(|name| format!("{name} was left with no ready pod")));
        let made = tally.bought.len() - 1;
        // No client can prevent a refill, as no cloud has compare-and-set. The limits below must hold even so.
        if made > self.approved.len() + tally.refills {
            self.violations.insert(format!("{made} machines were made for {} approvals", self.approved.len()));
        }
        // A rollout's surge is one machine that loadline does not order.
        let price = |size: &String| sim.world().sizes.iter().find(|it| it.name == *size).and_then(|it| it.price);
        if tally.peak_hourly > COST_LIMIT + tally.rolled_out.keys().filter_map(price).sum() {
            self.violations
                .insert(format!("the machines cost {} an hour, over the limit of {COST_LIMIT}", tally.peak_hourly));
        }
        for pool in sim.world().cluster.pools.values() {
            let peak = tally.peak_machines.get(&pool.name).copied().unwrap_or(0);
            if peak
                > pool.max_nodes as usize + pool.adopt.iter().filter(|it| tally.rolled_out.contains_key(*it)).count()
            {
                self.violations
                    .insert(format!("{} had {peak} machines, over its maxNodes of {}", pool.name, pool.max_nodes));
            }
        }
        std::mem::take(&mut self.violations).into_iter().chain(tally.safety_violations).collect()
    }
}

fn sweep_has_stopped(sim: &Simulation) -> bool {
    let records = sim.records();
    let last =
        records.iter().flat_map(|record| &record.events).rfind(|event| matches!(event, Event::MachineGcPaused { .. }));
    matches!(last, Some(Event::MachineGcPaused { stopped: Some(_) }))
}

fn is_system(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == "CriticalAddonsOnly")
}

fn unsettled_reason(world: &World) -> Option<String> {
    let nodes = || world.cluster.nodes.values();
    if !world.all_running() {
        Some("not every pod runs".to_owned())
    } else if let Some(pod) = world.cluster.pods().find(|pod| pod.released) {
        Some(format!("stray: {} is out of its ReplicaSet", pod.key))
    } else if world.machines().len() != nodes().count() {
        Some(format!("leaked: {} machines for {} nodes", world.machines().len(), nodes().count()))
    } else if let Some(node) = nodes().find(|node| !is_system(node) && world.pods_on(&node.name).next().is_none()) {
        Some(format!("leaked: {} is empty", node.name))
    } else {
        nodes().find(|node| ***node != node.without_own_taints()).map(|node| format!("{} is still marked", node.name))
    }
}

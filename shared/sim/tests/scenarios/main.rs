//! Scenarios that run the real services in virtual time. Each ends by replaying its own journal.

mod availability;
mod cloud_faults;
mod counting;
mod crashes;
mod demands;
mod draining;
mod eviction_cost;
mod forecast;
mod guidance;
mod identity;
mod limits;
mod node_requests;
mod operators;
mod purchase_loops;
mod repair;
mod scale_down;
mod scale_up;
mod schedules;
mod side_by_side;
mod tenants;

use loadline_formats::Checkpoint;
use loadline_sim::{Simulation, World, shape};
use loadline_state::{Event, Settings, State};
use loadline_types::{Key, PendingCause, Period, PodShape, Pool, Toleration};

const MINUTE: Period = Period::mins(1);
const HOUR: Period = Period::mins(60);
/// The size of the system node, which every simulation starts with.
const SYSTEM: &str = "s-1vcpu-2gb";
/// 3.9 CPUs and 6.5Gi, at 0.07143 an hour.
const MEDIUM: &str = "s-4vcpu-8gb";
/// 7.9 CPUs and 13.5Gi, at 0.14286 an hour.
const LARGE: &str = "s-8vcpu-16gb";

/// A settled cluster with one pool, `general`, of these sizes.
async fn cluster_with(settings: Settings, sizes: &[&str], edit: impl FnOnce(&mut Pool)) -> Simulation {
    let simulation = Simulation::start(settings);
    simulation.pool("general", |pool| {
        pool.sizes = sizes.iter().map(|size| (*size).to_owned()).collect();
        edit(pool);
    });
    simulation.run_for(MINUTE.times(2)).await;
    simulation
}

async fn cluster(sizes: &[&str]) -> Simulation {
    cluster_with(Settings::default(), sizes, |_| {}).await
}

fn with_cost_limit(hourly: &str) -> Settings {
    Settings { max_hourly_cost: Some(hourly.parse().unwrap()), ..Settings::default() }
}

/// The first node pool that loadline has made.
fn own_node_pool(world: &World) -> String {
    world.pools().find(|pool| pool.created_for_capacity_pool().is_some()).unwrap().name.clone()
}

/// A pod that needs one GPU.
fn training() -> PodShape {
    let mut train = shape(1_000, 1_024);
    train.requests.set("nvidia.com/gpu", 1);
    PodShape { tolerations: vec![Toleration { key: Some("nvidia.com/gpu".into()), ..Toleration::default() }], ..train }
}

trait Checks {
    async fn until(&self, limit: Period, done: impl Fn(&World) -> bool) -> Period;
    async fn until_event(&self, wanted: impl Fn(&Event) -> bool) -> Event;
    /// The sizes bought so far, and those that exist, without the system node.
    fn bought(&self) -> Vec<String>;
    fn machines(&self) -> Vec<String>;
    fn nodes(&self) -> Vec<String>;
    fn count(&self, wanted: impl Fn(&Event) -> bool) -> usize;
    /// Why the deployment's first pod that has a reason is pending.
    fn pending_reason_of(&self, deployment: &str) -> PendingCause;
    /// The message of the last Kubernetes Event with this reason.
    fn event_message(&self, reason: &str) -> String;
    fn finish(&self);
}

impl Checks for Simulation {
    async fn until(&self, limit: Period, done: impl Fn(&World) -> bool) -> Period {
        self.run_until(limit, done).await.unwrap_or_else(|| panic!("not so within {limit}:\n{}", self.story()))
    }

    async fn until_event(&self, wanted: impl Fn(&Event) -> bool) -> Event {
        self.run_until_event(HOUR, wanted).await.unwrap_or_else(|| panic!("no such event:\n{}", self.story()))
    }

    fn bought(&self) -> Vec<String> {
        self.world().tally().bought[1..].to_vec()
    }

    fn machines(&self) -> Vec<String> {
        let mut machines: Vec<String> = self.world().machines().into_iter().map(str::to_owned).collect();
        machines.remove(machines.iter().position(|size| size == SYSTEM).unwrap());
        machines
    }

    fn nodes(&self) -> Vec<String> {
        self.world().cluster.nodes.keys().filter(|name| !name.starts_with("system")).cloned().collect()
    }

    fn count(&self, wanted: impl Fn(&Event) -> bool) -> usize {
        self.records().iter().flat_map(|record| &record.events).filter(|event| wanted(event)).count()
    }

    fn pending_reason_of(&self, deployment: &str) -> PendingCause {
        let is_member = |pod: &Key| pod.name().starts_with(deployment);
        let wait = self.state().pending_reasons().clone().into_iter().find(|(pod, _)| is_member(pod));
        wait.unwrap_or_else(|| panic!("no pod of {deployment} has a reason:\n{}", self.story())).1.wait
    }

    fn event_message(&self, reason: &str) -> String {
        let found = self.world().tally().events.iter().rfind(|event| event.1 == reason).cloned();
        found.unwrap_or_else(|| panic!("no Event {reason}:\n{}", self.story())).2
    }

    fn finish(&self) {
        let safety_violations = self.world().tally().safety_violations.clone();
        assert!(safety_violations.is_empty(), "{safety_violations:?}\n{}", self.story());
        let report = self.replay();
        assert!(report.differences.is_empty() && report.messages > 0, "{report}");
        checkpoints_lose_nothing(self);
    }
}

/// Checks that a checkpoint restores the same state, after up to eight non-routine messages and at the end.
fn checkpoints_lose_nothing(sim: &Simulation) {
    let records = sim.records();
    let eventful =
        records.iter().filter(|record| !record.events.iter().all(Event::is_routine)).map(|record| record.seq);
    let eventful: Vec<u64> = eventful.collect();
    let chosen: Vec<u64> = eventful.iter().rev().step_by(eventful.len() / 8 + 1).copied().collect();
    let mut state = State::default();
    for record in &records {
        state.apply(record);
        if chosen.contains(&record.seq) || record.seq == records.len() as u64 {
            let restored = Checkpoint::of(&state).unwrap().restore().unwrap();
            assert!(restored == state, "after message {}:\n{restored:?}\nis not\n{state:?}", record.seq);
        }
    }
}

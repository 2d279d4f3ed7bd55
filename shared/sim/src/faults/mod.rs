//! Random schedules of load and faults, each repeatable from its number.

mod checks;
mod setup;

use std::time::Duration;

use loadline_cloud::CloudError;
use loadline_state::Settings;
use loadline_types::{Labels, Money, Pause, Period, PodShape, keys};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use self::{
    checks::InvariantChecker,
    setup::{COST_LIMIT, MIN_WEB, SOLO, SOLO_SIZE, WEB, WEB_SIZE},
};
use crate::{
    ApiHealth, Call, Fault, Simulation, World, shape,
    simulation::{ROLES, SIZE_LABEL},
};

const FAULTS_PER_SCHEDULE: usize = 24;

/// A safeguard that can be disabled, to show that the checks can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Safeguard {
    Fencing,
    /// Listing the node pools before a call with no reply is retried.
    LookBeforeRetry,
    WaitForReady,
}

pub struct ScheduleOutcome {
    /// The invariants that were violated.
    pub violations: Vec<String>,
    pub faults: u32,
    pub machines: usize,
    /// The journal as sentences, then the schedule.
    pub story: String,
    /// The hash of every message as it would be stored. A change that alters no behaviour leaves it the same.
    pub journal_hash: u64,
}

/// Plays one schedule on a runtime of its own.
pub fn play(number: u64, without: Option<Safeguard>) -> std::io::Result<ScheduleOutcome> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    Ok(runtime.block_on(async { Schedule::new(number, without).play().await }))
}

struct Schedule {
    rng: StdRng,
    sim: Simulation,
    checker: InvariantChecker,
    /// In one schedule of four, the journal is also wiped and restored.
    loses_journal: bool,
    faults: u32,
    step_log: Vec<String>,
}

impl Schedule {
    fn new(number: u64, without: Option<Safeguard>) -> Self {
        let mut rng = StdRng::seed_from_u64(number);
        let settings = Settings { max_hourly_cost: Some(COST_LIMIT), ..Settings::default() };
        let on_cluster_api = number % 5 == 4;
        let mut sim = if on_cluster_api {
            Simulation::on_cluster_api(settings, &[SOLO_SIZE, WEB_SIZE])
        } else {
            Simulation::start(settings)
        };
        let selector = |name: &str, size: &str| -> Labels {
            let (key, value) = if on_cluster_api { (SIZE_LABEL, size) } else { (keys::POOL, name) };
            [(key.to_owned(), value.to_owned())].into()
        };
        ROLES.into_iter().for_each(|role| sim.start_service(role));
        // Each pool can hold the last load, and at times less than is wanted before that.
        for (name, size, millicores, enough) in [(SOLO, SOLO_SIZE, 3_000, 5), (WEB, WEB_SIZE, 600, 3)] {
            sim.pool(name, |pool| {
                (pool.sizes, pool.max_nodes) = (vec![size.to_owned()], rng.random_range(enough..enough + 4));
                pool.adopt.extend(on_cluster_api.then(|| size.to_owned()));
                (pool.scale_up.timeout, pool.scale_down.after) = (Period::mins(4), Period::secs(30));
                // By default few nodes are drained, and the faults should meet many drains too.
                if number.is_multiple_of(3) {
                    (pool.scale_down.eviction_cost, pool.scale_down.guide_scale_in) = (Money::ZERO, false);
                }
            });
            let node_selector = selector(name, size);
            sim.world().deploy(name, 3, PodShape { node_selector, grace_seconds: 0, ..shape(millicores, 100) });
        }
        let mut world = sim.world();
        world.add_pdb(WEB, MIN_WEB);
        // These have no PodDisruptionBudget, and fit beside three pods of `web`.
        for (name, replicas) in [("lone", 1), ("other", 1), ("pair", 2)] {
            let node_selector = selector(WEB, WEB_SIZE);
            world.deploy(name, replicas, PodShape { node_selector, ..shape(20, 10) });
        }
        world.behaviour.pod_start = Period::secs(rng.random_range(1..40));
        world.behaviour.hides_workloads = without == Some(Safeguard::WaitForReady);
        world.behaviour.boot = Period::secs(rng.random_range(10..100));
        world.behaviour.shutdown = Period::secs(rng.random_range(1..150));
        world.behaviour.hides_lost_calls = without == Some(Safeguard::LookBeforeRetry);
        if on_cluster_api {
            world.behaviour.controller_delay = Period::millis(rng.random_range(500..8_000));
            // Either the hostname or an early provider ID tells a starting Node's Machine.
            world.behaviour.late_provider_ids = number % 7 < 4;
            world.capabilities.machine_label.take_if(|_| number % 7 >= 4);
        } else if rng.random_bool(0.5) {
            // Civo's rules. The quota is on CPUs, and enough for the last load.
            world.behaviour.listed_after = Period::secs(rng.random_range(0..world.behaviour.boot.as_millis() / 1_500));
            world.behaviour.cpu_quota = Some(rng.random_range(27..40));
            (world.capabilities.quota_by_size, world.capabilities.bills_by_hour) = (true, rng.random_bool(0.2));
            world.capabilities.machine_label = None;
        } else {
            world.behaviour.count_falls_late = rng.random_bool(0.3);
        }
        drop(world);
        if without == Some(Safeguard::Fencing) {
            sim.log.disable_fencing();
        }
        let checker = InvariantChecker::new(&sim, 3);
        Self { rng, sim, checker, loses_journal: number % 4 == 3, faults: 0, step_log: Vec::new() }
    }

    async fn play(mut self) -> ScheduleOutcome {
        for _ in 0..FAULTS_PER_SCHEDULE {
            if self.rng.random_bool(0.4) {
                self.change_load(8, 11);
            }
            self.wait_for_a_moment().await;
            let fault = self.inject_fault();
            self.log_step(&fault);
            self.faults += 1;
        }
        self.sim.world().clear_faults();
        self.change_load(5, 9);
        let violations = self.checker.finish(&self.sim).await;
        let story = self.sim.story() + &self.step_log.concat();
        let machines = self.sim.world().tally().bought.len();
        let journal_hash = loadline_types::digest(&self.sim.records());
        ScheduleOutcome { violations, faults: self.faults, machines, story, journal_hash }
    }

    fn log_step(&mut self, what: &str) {
        self.step_log.push(format!("{:>12} {what}\n", self.checker.elapsed(&self.sim).to_string()));
    }

    fn change_load(&mut self, most_solo: u32, most_web: u32) {
        let (solo, web) = (self.rng.random_range(0..=most_solo), self.rng.random_range(MIN_WEB + 1..=most_web));
        self.sim.world().scale(SOLO, solo);
        self.sim.world().scale(WEB, web);
        self.checker.record_load(&self.sim, solo);
        self.log_step(&format!("{solo} of {SOLO} and {web} of {WEB} are wanted"));
    }

    /// Half of the faults come just after something has been decided or done, while a call may be in flight.
    async fn wait_for_a_moment(&mut self) {
        let length = Period::secs(self.rng.random_range(0..90));
        if self.rng.random_bool(0.5) {
            return self.checker.run_and_check(&self.sim, length).await;
        }
        for _ in 0..self.rng.random_range(1..5) {
            self.sim.run_until_event(length.min(Period::secs(30)), |event| !event.is_routine()).await;
            self.checker.check(&self.sim);
        }
        self.sim.run_for(Period::millis(self.rng.random_range(0..450))).await;
    }

    fn inject_cluster_api_fault(&mut self, length: Duration) -> String {
        let (rng, mut world) = (&mut self.rng, self.sim.world());
        let size = if rng.random_bool(0.5) { SOLO_SIZE } else { WEB_SIZE };
        match rng.random_range(0..7) {
            0 => {
                world.roll_out(size);
                format!("{size} is rolled out")
            }
            writes @ (1 | 2) => {
                world.roll_out_after_writes(writes);
                format!("a rollout begins after write {writes} of the next scale-down")
            }
            3 | 4 => {
                // A write that carries a version may land at any time, however late.
                let (call, delay) = (*[Call::Mark, Call::Delete].choose(rng).unwrap_or(&Call::Mark), length * 4);
                world.inject(call, Fault::Unanswered(delay.into()), 1);
                format!("the next {call:?} gets no reply, and lands after {delay:?}")
            }
            5 => {
                world.inject(Call::Mark, Fault::Unanswered(Period::ZERO), 1);
                "the reply to the next mark is lost".to_owned()
            }
            _ => {
                world.behaviour.sold_out.insert(size.to_owned());
                world.after((length * 4).into(), move |world| _ = world.behaviour.sold_out.remove(size));
                format!("for {:?}, no Machine of {size} is made", length * 4)
            }
        }
    }

    fn inject_fault(&mut self) -> String {
        let rng = &mut self.rng;
        let role = *ROLES.choose(rng).unwrap_or(&ROLES[0]);
        let (replica, length) = (rng.random_range(0..2), Duration::from_secs(rng.random_range(1..100)));
        let call = if rng.random_bool(0.5) { Call::Grow } else { Call::Delete };
        let on_cluster_api = self.sim.world().uses_cluster_api();
        if on_cluster_api && rng.random_bool(0.15) {
            return self.inject_cluster_api_fault(length);
        }
        let replicas = self.sim.services.entry(role).or_default();
        match rng.random_range(0..if self.loses_journal { 14 } else { 13 }) {
            0 | 1 => {
                replicas.remove(replica);
                self.sim.start_service(role);
                format!("replica {replica} of {role} is killed")
            }
            2 => {
                replicas[replica].0.freeze(length);
                format!("replica {replica} of {role} freezes for {length:?}")
            }
            3 | 4 => {
                replicas[replica].0.freeze_at_next_write(length);
                format!("replica {replica} of {role} will freeze for {length:?} as it writes")
            }
            5 => {
                self.sim.log.go_down(length / 2);
                format!("NATS is down for {:?}", length / 2)
            }
            6 => {
                let api = if rng.random_bool(0.5) { ApiHealth::Down } else { ApiHealth::LosesReplies };
                let mut world = self.sim.world();
                world.set_api(api);
                world.after(length.into(), |world| world.set_api(ApiHealth::Up));
                format!("the API server is {api:?} for {length:?}")
            }
            7 | 8 => {
                // A call that lands later than `periods.doubt` is beyond what loadline promises.
                let delay = Period::secs(rng.random_range(0..2) * rng.random_range(0..55));
                self.sim.world().inject(call, Fault::Unanswered(delay), 1);
                format!("the next {call:?} gets no reply, and lands after {delay}")
            }
            9 => {
                let error = match rng.random_range(0..3) {
                    0 => CloudError::Unavailable("the cloud is down".to_owned()),
                    1 => CloudError::Unclear("the cloud answered 500".to_owned()),
                    _ => CloudError::Refused("the cloud answered 422".to_owned()),
                };
                let (call, times) = (if rng.random_bool(0.3) { Call::Read } else { call }, rng.random_range(1..4));
                let description = format!("{times} of {call:?} fail: {error}");
                self.sim.world().inject(call, Fault::Error(error), times);
                description
            }
            10 => {
                let (size, stuck) = (if rng.random_bool(0.5) { SOLO_SIZE } else { WEB_SIZE }, rng.random_bool(0.5));
                let set = move |world: &mut World, on: bool| {
                    let sizes = if stuck { &mut world.behaviour.stuck } else { &mut world.behaviour.never_joins };
                    _ = if on { sizes.insert(size.to_owned()) } else { sizes.remove(size) };
                };
                let mut world = self.sim.world();
                set(&mut world, true);
                world.after(length.into(), move |world| set(world, false));
                format!("for {length:?}, machines of {size} {}", if stuck { "are never built" } else { "never join" })
            }
            11 => {
                let (mut world, slow) = (self.sim.world(), Period::from(length * 20));
                world.behaviour.shutdown = slow;
                world.after(Period::mins(3), move |world| world.behaviour.shutdown = length.into());
                format!("for 3m, a delete takes {slow}")
            }
            12 => {
                let mut world = self.sim.world();
                let pause =
                    Pause { removals_only: rng.random_bool(0.7), until: Some(world.now() + (length * 4).into()) };
                world.set_pause(Some(pause));
                format!("{pause:?} for {:?}", length * 4)
            }
            _ => {
                let messages = self.sim.records().len();
                let kept = if rng.random_bool(0.3) { 0 } else { messages.saturating_sub(rng.random_range(1..60)) };
                self.checker.audit_journal(&self.sim);
                self.step_log.insert(0, format!("--- before a restore\n{}---\n", self.sim.story()));
                self.sim.restore_journal(kept);
                format!("the journal goes back from {messages} messages to {kept}")
            }
        }
    }
}

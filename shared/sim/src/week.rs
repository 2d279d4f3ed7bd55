//! A shop's daily load, for tests and samples that need days of history.

use loadline_state::Settings;
use loadline_types::Period;

use crate::{Simulation, shape};

/// Each service's name, its pod's CPU and memory, and its replicas at night and at the day's peak.
const SERVICES: [(&str, i64, i64, u32, u32); 8] = [
    ("web", 250, 384, 10, 90),
    ("api", 500, 768, 6, 50),
    ("cart", 200, 512, 4, 24),
    ("search", 1_000, 3_072, 2, 10),
    ("images", 1_500, 1_024, 1, 8),
    ("cache", 250, 4_096, 3, 3),
    ("mail", 100, 128, 2, 12),
    // Busy by night.
    ("reports", 2_000, 2_048, 6, 0),
];

/// The share of the peak at each hour of the day, in percent.
const DAY: [i64; 24] = [8, 3, 0, 0, 0, 3, 12, 30, 55, 75, 85, 90, 95, 90, 85, 80, 80, 85, 95, 100, 90, 65, 40, 20];
/// The share of that for each day from Monday, in percent.
const WEEK: [i64; 7] = [90, 85, 88, 92, 100, 70, 60];
const STEP_MINUTES: i64 = 10;

/// Starts a simulation with the shop's workloads, at zero replicas.
pub fn open() -> Simulation {
    let simulation = Simulation::start(Settings::default());
    simulation.pool("general", |pool| pool.max_nodes = 200);
    let mut world = simulation.world();
    world.daemon_set("network", shape(100, 128));
    world.daemon_set("logs", shape(100, 200));
    for (name, cpu, memory, ..) in SERVICES {
        world.deploy(name, 0, shape(cpu, memory));
    }
    world.add_pdb("cache", 2);
    drop(world);
    simulation
}

/// Plays the load from Monday midnight for so many hours, and leaves it as it then is.
pub async fn play(simulation: &Simulation, hours: i64) {
    for minute in (0..hours * 60).step_by(STEP_MINUTES as usize) {
        let at = |hour: i64| DAY[(hour % 24) as usize] * WEEK[(hour / 24 % 7) as usize];
        let (hour, past) = (minute / 60, minute % 60);
        let share = (at(hour) * (60 - past) + at(hour + 1) * past) / 60;
        for (name, _, _, night, peak) in SERVICES {
            let replicas = i64::from(night) + (i64::from(peak) - i64::from(night)) * share / 10_000;
            simulation.world().scale(name, replicas.try_into().unwrap_or(0));
        }
        simulation.run_for(Period::mins(STEP_MINUTES)).await;
    }
}

/// Holds the load steady for two hours, and gives how many machines are bought or deleted in the hour after that.
pub async fn changes_when_steady(simulation: &Simulation) -> usize {
    let changes = || {
        let mut world = simulation.world();
        world.tally().bought.len() + world.tally().deleted.len() + world.tally().evictions as usize
    };
    simulation.run_for(Period::mins(120)).await;
    let settled = changes();
    simulation.run_for(Period::mins(60)).await;
    changes() - settled
}

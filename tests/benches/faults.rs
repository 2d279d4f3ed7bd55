//! Times leader failovers, and then runs the fault test at length on each cloud. `-- 500 7` gives the number of faults,
//! and their seed.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use loadline_sandbox::{Provider, Signal};
use loadline_state::Role;
use loadline_tests::{
    Setup, World,
    faults::{self, replicas::Replicas},
};

const LEASE: Duration = Duration::from_secs(30);
const AFTER_CRASH: Duration = Duration::from_secs(40);
const AFTER_STOP: Duration = Duration::from_secs(2);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let mut numbers = std::env::args().skip(1).filter(|argument| argument != "--bench");
    let mut number = |usual: u64| numbers.next().map_or(usual, |text| text.parse().expect("a whole number"));
    let (count, seed) = (number(500), number(7));
    let in_time = time_failovers().await;
    for provider in [Provider::DigitalOcean, Provider::Civo] {
        println!("{provider:?}: {}", faults::run_storm(provider, count as usize, seed).await);
    }
    if in_time { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn time_failovers() -> bool {
    let world =
        World::without_services(Setup { nats_servers: 3, periods: &[("lease", "30s")], ..Setup::default() }).await;
    let mut replicas = Replicas::new(&world);
    Role::ALL.into_iter().for_each(|role| replicas.start((role, 0)));
    all_fail_over(&world, 0).await;
    let mut in_time = true;
    for (leader, (signal, limit)) in
        [(Signal::SIGTERM, AFTER_STOP), (Signal::SIGKILL, AFTER_CRASH)].into_iter().enumerate()
    {
        Role::ALL.into_iter().for_each(|role| replicas.start((role, leader + 1)));
        // Until just after a renewal, from which a crash takes longest to notice.
        tokio::time::sleep(LEASE / 3 + Duration::from_millis(200)).await;
        let (before, began) = (world.journal.last_seq(), Instant::now());
        Role::ALL.into_iter().for_each(|role| replicas.signal((role, leader), signal));
        all_fail_over(&world, before).await;
        println!(
            "after {signal}, the last of six services took over in {:.2?}; the limit is {limit:?}",
            began.elapsed()
        );
        in_time &= began.elapsed() <= limit;
    }
    drop(replicas);
    world.finish().await;
    in_time
}

async fn all_fail_over(world: &World, since: u64) {
    let all = async || Role::ALL.into_iter().all(|role| world.journal.became_leader_since(role, since));
    world.eventually("every service has taken over", all).await;
}

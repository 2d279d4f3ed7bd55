//! Runs hpa-federator with 250 autoscalers and then with 1,000, on a real API server, with nothing changing.
//! It must write nothing, and cost no more for each autoscaler at the larger size.
//!
//! An argument replaces the 1,000.

use std::{ops::Range, process::ExitCode, time::Duration};

use futures::{StreamExt, stream};
use loadline_sandbox::Process;
use loadline_state::Role;
use loadline_tests::{
    Setup, World,
    federation::{AUTOSCALERS, autoscaler, fixed, tiny},
    services::loadline,
};
use serde_json::json;

/// Three rounds of reading the metrics.
const WINDOW: Duration = Duration::from_secs(45);
/// Allows for the noise of a shared machine.
const MAX_GROWTH: f64 = 1.25;

struct Cost {
    /// CPU, in milliseconds, and the highest resident memory, in KiB.
    taking_on: f64,
    idle: f64,
    memory: f64,
    writes: u64,
    messages: usize,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let large = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(1_000_usize).max(4);
    let periods = &[("metrics", "15s"), ("alive", "30s"), ("lease", "30s"), ("review", "10s"), ("cloudIdle", "60s")];
    let world = World::without_services(Setup { periods, timeout: Duration::from_secs(900), ..Setup::default() }).await;
    world.sandbox.serve_metrics().await.unwrap();
    world.start_services().await;
    world.load("queue", json!({ "jobs": "0" })).await;

    let (mut sizes, mut before) = (Vec::new(), 0);
    for size in [large / 4, large] {
        add(&world, before..size).await;
        let cost = measure(&world, size).await;
        println!(
            "{size} autoscalers: {} writes and {} journal messages in {WINDOW:?} idle; CPU {:.0} ms to start and {:.0} ms idle; {:.0} MiB",
            cost.writes,
            cost.messages,
            cost.taking_on,
            cost.idle,
            cost.memory / 1_024.0
        );
        sizes.push((size as f64, cost));
        before = size;
    }
    let growth = |part: fn(&Cost) -> f64| (part(&sizes[1].1) / sizes[1].0) / (part(&sizes[0].1).max(1.0) / sizes[0].0);
    let growths = [growth(|cost| cost.taking_on), growth(|cost| cost.idle), growth(|cost| cost.memory)];
    println!("for each autoscaler, large over small: start, idle and memory {growths:.2?} (at most {MAX_GROWTH})");
    let passes = sizes.iter().all(|(_, cost)| cost.writes == 0) && growths.iter().all(|growth| *growth <= MAX_GROWTH);
    world.finish().await;
    if passes { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Each has all four kinds of provider. They agree on no replicas, so that no pod competes for the machine.
async fn add(world: &World, numbers: Range<usize>) {
    let rule = json!({ "start": "0 9 29 2 *", "end": "1 9 29 2 *", "timeZone": "Europe/Berlin", "replicas": 0 });
    let target = json!({ "type": "AverageValue", "averageValue": "1" });
    let metric = json!({ "type": "External", "external": { "metric": { "name": "jobs" }, "target": target } });
    let providers = json!([
        fixed(0),
        { "name": "leap", "cron": { "crons": [rule] } },
        { "name": "forecast", "portrait": { "generator": "none" } },
        { "name": "queue", "metrics": { "metrics": [metric] } },
    ]);
    let add_one = async |number: usize| {
        let mut object = autoscaler(&format!("app-{number}"), providers.clone());
        object["spec"]["minReplicas"] = 0.into();
        world.kube.create(tiny(&format!("app-{number}"), 0)).await;
        world.add(AUTOSCALERS, object).await;
    };
    stream::iter(numbers).for_each_concurrent(8, add_one).await;
}

async fn measure(world: &World, size: usize) -> Cost {
    let (since, log) = (world.journal.last_seq(), world.sandbox.dir().join("federator.log"));
    let process =
        Process::spawn(loadline(&["run", "hpa-federator", "--config"]).arg(world.sandbox.config()), &log).unwrap();
    let read = |file: &str| std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).unwrap();
    let cpu = || {
        read("stat").split_whitespace().skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() * 10.0).sum::<f64>()
    };

    let is_settled = async || {
        world.journal.became_leader_since(Role::HpaFederator, since) && {
            let state = world.journal.state();
            let replicas = state.replicas();
            let decided = replicas.autoscalers().values().filter(|autoscaler| {
                autoscaler.scaling_decision.as_ref().is_some_and(|r| r.recommendations[3].replicas == Some(0))
            });
            decided.count() == size && replicas.busy().is_empty() && replicas.touched().is_empty()
        }
    };
    world.eventually("every autoscaler has settled", is_settled).await;
    let (mut writes, taking_on) = (0, cpu());
    let is_quiet = async || {
        tokio::time::sleep(Duration::from_secs(2)).await;
        std::mem::replace(&mut writes, world.writes().await) == writes
    };
    world.eventually("Kubernetes' own controllers have finished", is_quiet).await;

    let (before, mark) = (cpu(), world.journal.last_seq());
    tokio::time::sleep(WINDOW).await;
    let (idle, status) = (cpu() - before, read("status"));
    let peak = status.lines().find(|line| line.starts_with("VmHWM")).and_then(|line| line.split_whitespace().nth(1));
    let stored = world.journal.stored().await;
    Cost {
        taking_on,
        idle,
        memory: peak.unwrap().parse().unwrap(),
        writes: world.writes().await - writes,
        messages: stored.iter().filter(|message| message.seq > mark && message.role == Role::HpaFederator).count(),
    }
}

//! The manual's publishers, with the official clients. `tests/clients/check` sets them up, and runs this.

use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use loadline_journal::Clock;
use loadline_state::Event;
use loadline_tests::{
    Setup, World,
    objects::{pool, workload},
    services::run_to_end,
};
use loadline_types::{Object, Period};
use serde_json::json;

const BOOT: Duration = Duration::from_secs(20);

/// Gives the statuses that it printed.
async fn publish(world: &World, program: PathBuf, script: &str, more: &[&str]) -> Vec<String> {
    let mut command = Command::new(program);
    command.arg(clients().join(script)).args([world.sandbox.clusters()[0].name(), "default"]).args(more);
    let ended = run_to_end(command.env("NATS_URL", world.sandbox.nats().url())).await;
    assert_eq!(ended.code, Some(0), "{}\n{}", ended.output, world.diagnostics());
    ended.output.split_whitespace().map(str::to_owned).collect()
}

fn clients() -> PathBuf {
    std::env::var_os("LOADLINE_CLIENTS").expect("run this through tests/clients/check").into()
}

/// From the creation of a Deployment of 40 pods until the last is bound.
async fn wait_of_forty(world: &World, app: &str) -> Duration {
    let began = Instant::now();
    world.kube.create(workload(app, 40, "900m", "1Gi")).await;
    let bound = async || world.kube.pods(app).await.iter().filter(|pod| pod["spec"]["nodeName"].is_string()).count();
    world.eventually("all are bound", async || bound().await == 40).await;
    began.elapsed()
}

#[tokio::test]
async fn forty_pods_that_were_announced_wait_for_no_node() {
    let world = World::start(Setup { boot: BOOT, ..Setup::default() }).await;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.medium] }))).await;
    let without = wait_of_forty(&world, "unannounced").await;
    world.settles().await;

    let from = Clock::System.now() + Period::secs(50);
    let start = from.to_string();
    let start = [start.as_str()];
    let (python, javascript) = tokio::join!(
        publish(&world, clients().join("venv/bin/python"), "publish.py", &start),
        publish(&world, "node".into(), "publish.mjs", &[]),
    );
    println!("the room was ready {} before `from`", from - Clock::System.now());
    for heard in [python, javascript] {
        assert_eq!([heard.first(), heard.last()].map(|status| status.unwrap().as_str()), ["Accepted", "Ready"]);
    }

    let mark = world.journal.last_seq();
    let with = wait_of_forty(&world, "render").await;
    world.runs("render", 40).await;
    let review = Duration::from(world.journal.state().settings(loadline_state::Role::Sizer).periods.review);
    world.throughout(review * 2, "nothing more is bought", async || world.journal.buys_since(mark).is_empty()).await;
    let waited = |event: &Event| matches!(event, Event::Seen(Object::Pod(pod)) if pod.key.name().starts_with("render") && pod.pending_since().is_some());
    assert!(!world.journal.events_since(mark).iter().any(waited), "{}", world.diagnostics());
    // Four pods fit on a node.
    assert_eq!(world.cloud.ever_made().len(), 10 + 10 + 1, "{}", world.diagnostics());
    println!("40 pods were bound in {without:.1?} without a demand, and in {with:.1?} with one");
    world.finish().await;
}

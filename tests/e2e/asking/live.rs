//! The commands on a live journal whose first messages have expired.

use std::fs;

use loadline_sandbox::Process;
use loadline_state::{Event, Role, State};
use loadline_tests::{
    Setup, TIMEOUT, World,
    kube::text,
    objects::{filling, pool, workload},
    services::loadline,
};
use serde_json::{Value, json};

use super::ask;

async fn answer(world: &World, args: &[&str]) -> String {
    let ended = world.services.command(args).await;
    assert_eq!(ended.code, Some(0), "{args:?}: {}", ended.output);
    ended.output
}

#[tokio::test]
async fn after_old_messages_expire_services_restart_whole_and_every_command_answers() {
    let world = World::start(Setup { periods: &[("checkpoint", "1s"), ("alive", "1s")], ..Setup::default() }).await;
    let (small, config, dir) = (world.cloud.small, world.sandbox.config(), tempfile::tempdir().unwrap());
    let start = |args: &[&str]| {
        Process::spawn(loadline(args).env("LOADLINE_CONFIG", &config), &dir.path().join(args[0])).unwrap()
    };
    let (following, page) = (start(&["events", "-f"]), start(&["ui", "--listen", "127.0.0.1:0"]));
    let printed = |process: &Process| fs::read_to_string(process.log()).unwrap();
    world.kube.create(pool("general", json!({ "sizes": [small] }))).await;
    world.kube.create(filling("web", 1)).await;
    world.kube.create(workload("huge", 1, "500", "1Gi")).await;
    world.runs("web", 1).await;
    world.settles().await;
    world
        .eventually("events -f tells of the purchase", async || printed(&following).contains("approved purchase #1"))
        .await;

    let node = world.kube.nodes_of("web").await.pop_first().unwrap();
    let story = answer(&world, &["explain", &format!("node/{node}")]).await;
    assert!(
        ["no room for 1 pod", "chosen", "approved purchase #1", "the cloud has taken"]
            .iter()
            .all(|part| story.contains(part)),
        "{story}"
    );
    let url = printed(&page)
        .split_whitespace()
        .find(|word| word.starts_with("http://"))
        .unwrap()
        .trim_end_matches(';')
        .to_owned();
    #[allow(deprecated, reason = "it is the provider that the binary uses")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    world
        .eventually("the page shows the node", async || {
            let view: Value = browser.get(format!("{url}api/view")).send().await.unwrap().json().await.unwrap();
            view["fleet"]["nodes"]
                .as_array()
                .unwrap()
                .iter()
                .any(|bar| bar["name"] == node.as_str() && bar["pool"] == "general")
        })
        .await;
    drop((following, page));

    // Lowering the stream's limit expires all but the last checkpoints' messages at once.
    let settled = world.journal.last_seq();
    let covers = |event: &Event| {
        if let Event::Checkpoint { seq, .. } = event { Some(*seq).filter(|seq| *seq > settled) } else { None }
    };
    let checkpoint = world.recorded(settled, "a checkpoint is recorded", covers).await;
    let mut messages = world.journal.stored().await;
    let jetstream = async_nats::jetstream::new(world.nats.client().clone());
    let name = format!("loadline_journal_{}", world.sandbox.cluster().name());
    let usual = jetstream.get_stream(&name).await.unwrap().cached_info().config.clone();
    let max_messages = (world.journal.last_seq() - checkpoint + 10).cast_signed();
    jetstream.update_stream(async_nats::jetstream::stream::Config { max_messages, ..usual.clone() }).await.unwrap();
    assert!(jetstream.update_stream(usual).await.unwrap().state.first_sequence > settled / 2);

    // The observers keep running, so these learn of the pool, the node and the completed lists from a checkpoint alone.
    for role in [Role::Sizer, Role::QuotaGate, Role::ScalerExecutor] {
        world.services.stop(role).await;
        let before = world.journal.last_seq();
        world.services.start(role);
        // A new leader has all that is not yet ordered planned again.
        world.eventually("it leads again", async || world.journal.became_leader_since(role, before)).await;
    }
    world.kube.scale("web", 2).await;
    world.runs("web", 2).await;
    world.settles().await;
    assert_eq!(world.journal.buys_since(0).iter().map(|buy| buy.id.0).collect::<Vec<_>>(), [1, 2]);
    let log = world.nats.journal(world.sandbox.cluster().name(), TIMEOUT, false);
    let starting_state = log.open(loadline_journal::Start::Latest).await.unwrap();
    let (read, mut folded) = (messages.len() as u64, State::default());
    messages.extend(world.journal.stored().await.into_iter().filter(|message| message.seq > read));
    messages
        .iter()
        .take(starting_state.state.seq as usize)
        .for_each(|message| folded.apply(&message.decode().unwrap()));
    assert!(starting_state.state == folded, "a checkpoint differs from the fold of all");

    let status = world
        .eventually("status shows every service alive", async || {
            let status: Value = serde_json::from_str(&answer(&world, &["status", "-o", "json"]).await).unwrap();
            let services = status["services"].as_array().unwrap();
            services.iter().take(5).all(|service| service["alive"] == true).then_some(status.clone())
        })
        .await;
    assert!(status["pools"][0]["nodes"] == 2 && status["waiting"][0]["reason"] == "TooLarge", "{status}");
    assert!(answer(&world, &["explain", &format!("node/{node}")]).await.contains("It is older than the journal"));
    let (exported, file) = (answer(&world, &["export"]).await, dir.path().join("export.jsonl"));
    assert!(exported.lines().next().unwrap().contains(r#""service":"checkpoint""#));
    fs::write(&file, exported).unwrap();
    assert!(ask(&file, &["replay", "-o", "json"]).json()["decisionsByService"]["sizer"].as_u64() > Some(0));

    world.services.stop(Role::Sizer).await;
    assert!(answer(&world, &["status"]).await.lines().any(|line| line.starts_with("sizer") && line.contains("NO")));

    let huge = format!("pod/default/{}", text(&world.kube.pods("huge").await[0]["metadata"]["name"]));
    assert!(answer(&world, &["explain", &huge]).await.contains("(TooLarge)"));
    world.services.stop_all().await;
    world.sandbox.nats().kill(0);
    let planned = answer(&world, &["explain", &huge]).await;
    assert!(
        ["TooLarge", "To unblock it", "the planner's answer"].iter().all(|part| planned.contains(part)),
        "{planned}"
    );
    world.sandbox.nats().restart(0).await.unwrap();
    world.finish().await;
}

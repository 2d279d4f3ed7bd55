//! Times pod-observer through a backlog of demands, a tenth of them bad, against a bare consumer that only reads and
//! acknowledges the same stream. An argument replaces the number of messages.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use async_nats::jetstream::{self, consumer::pull};
use futures::StreamExt;
use loadline_demand::Answer;
use loadline_journal::Clock;
use loadline_sandbox::Process;
use loadline_state::{
    Event, Role,
    demand::{DemandEvent, Status},
};
use loadline_tests::{Setup, TIMEOUT, World, services::loadline};
use serde_json::json;

const IDS: usize = 1_000;
const MIN_RATIO: f64 = 0.25;
/// From a quarter of the way to the end.
const MAX_GROWTH: f64 = 1.25;

fn body(index: usize) -> String {
    let good = json!({
        "id": format!("job-{}", (index - index / 10) % IDS), "count": 1 + index % 40, "ttl": "2h",
        "requests": { "cpu": "2", "memory": "4Gi" }, "selector": { "app": "render" },
    });
    match index % 30 {
        9 => good.to_string()[..40].to_owned(),
        19 => good.to_string().replace("4Gi", "4GB"),
        29 => good.to_string().replace("selector", "selecter"),
        _ => good.to_string(),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let total: usize = std::env::args().skip(1).find_map(|arg| arg.parse().ok()).unwrap_or(100_000);
    let world = World::without_services(Setup::default()).await;
    let cluster = world.sandbox.clusters()[0].name();
    world.services.configure(|config| {
        config["demands"] = json!({ "perMinute": 1_000_000 });
        config["nats"]["maxBytes"] = "1Gi".into();
    });
    let options = async_nats::ConnectOptions::new().subscription_capacity(total + 1);
    let client = options.connect(world.sandbox.nats().url()).await.unwrap();
    let jetstream = jetstream::new(client.clone());
    world.services.start(Role::PodObserver);
    let name = format!("loadline_inbox_{cluster}");
    let mut stream = world.eventually("the inbox is there", async || jetstream.get_stream(&name).await.ok()).await;
    world.services.stop(Role::PodObserver).await;

    for index in 0..total {
        client.publish(format!("loadline.inbox.{cluster}.default"), body(index).into()).await.unwrap();
    }
    world.eventually("all are stored", async || stream.info().await.unwrap().state.messages == total as u64).await;
    let bare = bare_consumer(&stream, &client, total).await;

    let mut answers = client.subscribe(format!("loadline.demands.{cluster}.default")).await.unwrap();
    let (config, log) = (world.sandbox.config(), tempfile::NamedTempFile::new().unwrap());
    let mut command = loadline(&["run", "pod-observer", "--config"]);
    let observer = Process::spawn(command.arg(config), log.path()).unwrap();
    let (mut heard, mut memory) = (Vec::with_capacity(total), Vec::new());
    while heard.len() < total {
        heard.push(tokio::time::timeout(TIMEOUT, answers.next()).await.expect("an answer").unwrap().payload);
        if heard.len() % (total / 4) == 0 {
            memory.push(resident_mebibytes(&observer));
        }
    }
    let ended = Clock::System.now();
    world
        .eventually("the journal is read", async || world.journal.state().demands().read().sequence == total as u64)
        .await;
    let took = Duration::from(ended - last_election(&world).await);

    let good = total - total / 10;
    let heard: Vec<Answer> = heard.iter().map(|body| Answer::from_json(body).unwrap()).collect();
    assert!(heard.iter().map(|answer| answer.sequence).eq(1..=total as u64), "each message has one answer, in order");
    assert_eq!(heard.iter().filter(|answer| answer.status == Status::Accepted).count(), good);
    let accepted = |event: &&Event| matches!(event, Event::Demand(DemandEvent::Accepted { .. }));
    assert_eq!(world.journal.events_since(0).iter().filter(accepted).count(), good);
    assert_eq!(world.journal.state().demands().open().len(), IDS.min(good));
    drop(observer);
    world.finish().await;

    let (ratio, growth) = (bare.div_duration_f64(took), memory[memory.len() - 1] / memory[0]);
    println!("{total} messages answered, {good} accepted and journalled");
    for (name, time) in [("bare consumer", bare), ("pod-observer", took)] {
        println!("{name:14} {:8.0} messages a second", total as f64 / time.as_secs_f64());
    }
    println!("{ratio:.2} of the bare rate; the aim is {MIN_RATIO}");
    println!("memory after each quarter: {memory:.1?} MiB, which grows {growth:.2} times; the limit is {MAX_GROWTH}");
    if ratio >= MIN_RATIO && growth <= MAX_GROWTH { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// The client's own durable pull consumer, with large batches, and an ack for each message that it does not wait for.
async fn bare_consumer(stream: &jetstream::stream::Stream, client: &async_nats::Client, total: usize) -> Duration {
    let config = pull::Config { durable_name: Some("bare".into()), max_ack_pending: -1, ..Default::default() };
    let consumer = stream.create_consumer(config).await.unwrap();
    let began = Instant::now();
    let mut messages = consumer.stream().max_messages_per_batch(2_048).messages().await.unwrap().take(total - 1);
    while let Some(message) = messages.next().await {
        message.unwrap().ack().await.unwrap();
    }
    // The server takes acks in order, so this one shows that it has them all.
    messages.into_inner().next().await.unwrap().unwrap().double_ack().await.unwrap();
    client.flush().await.unwrap();
    let took = began.elapsed();
    stream.delete_consumer("bare").await.unwrap();
    took
}

async fn last_election(world: &World) -> loadline_types::Timestamp {
    let mut records = world.journal.stored().await.into_iter().map(|stored| stored.decode().unwrap());
    records.rfind(|record| matches!(record.events[..], [Event::BecameLeader { .. }])).unwrap().now
}

fn resident_mebibytes(process: &Process) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

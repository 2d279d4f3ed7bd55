//! Times the way from "pod marked unschedulable" to "the cloud receives the order", against a floor: the same
//! deliveries with no loadline in between. The two alternate, so that both meet the same machine.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use async_nats::jetstream::{self, consumer::pull, stream};
use futures::{StreamExt, TryStreamExt};
use kube::api::{Patch, PatchParams, WatchEvent, WatchParams};
use loadline_sandbox::PoolSpec;
use loadline_state::Stage;
use loadline_tests::{
    Setup, World,
    cloud::Call,
    kube::text,
    objects::{filling, pool},
};
use loadline_types::Key;
use serde_json::json;

const WARM_UP: usize = 5;
const ROUNDS: usize = 51;
const MAX_TIMES_THE_FLOOR: f64 = 3.0;
/// Lets the servers finish with one measurement before the next begins.
const REST: Duration = Duration::from_millis(100);

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // With no batch window there is nothing to subtract, and no work can hide inside it. No node ever boots.
    let periods = &[("batchQuiet", "0s"), ("alive", "30s"), ("lease", "30s"), ("cloudBusy", "5s"), ("review", "10s")];
    let world = World::start(Setup { boot: Duration::from_secs(3_600), periods, ..Setup::default() }).await;
    world.cloud.create_pool(PoolSpec::new("workers", world.cloud.small, 0)).unwrap();
    world.kube.create(pool("general", json!({ "adopt": ["workers"], "maxNodes": WARM_UP + ROUNDS }))).await;
    world.pool_condition("general", "Ready").await;
    // The benchmark marks the pods itself, so that it knows the instant.
    world.sandbox.cluster().control_plane().freeze_scheduler(true).unwrap();

    let mut floor = Floor::new(&world).await;
    let mut rounds = Vec::new();
    for round in 0..WARM_UP + ROUNDS {
        let parts = [floor.watch(&format!("floor-{round}")).await, floor.hops().await, floor.calls().await];
        rounds.push((parts, react(&world, &format!("pod-{round}")).await));
    }
    drop(floor);
    world.finish().await;

    let rounds = &rounds[WARM_UP..];
    for (part, name) in ["one watch delivery", "four JetStream hops", "two emulator calls"].into_iter().enumerate() {
        report(name, rounds.iter().map(|(parts, _)| parts[part]));
    }
    let floor = report("floor", rounds.iter().map(|(parts, _)| parts.iter().sum()));
    let ratio = report("loadline", rounds.iter().map(|(_, reaction)| *reaction)) / floor;
    println!("{ratio:.2} times the floor, over {ROUNDS} rounds; the limit is {MAX_TIMES_THE_FLOOR}");
    if ratio <= MAX_TIMES_THE_FLOOR { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Prints a line, and gives the median.
fn report(name: &str, times: impl Iterator<Item = Duration>) -> f64 {
    let mut millis: Vec<f64> = times.map(|time| time.as_secs_f64() * 1e3).collect();
    millis.sort_by(f64::total_cmp);
    let (median, high) = (millis[millis.len() / 2], millis[millis.len() * 9 / 10]);
    println!("{name:20} median {median:6.2} ms, 90th percentile {high:6.2} ms");
    median
}

async fn create_unmarked(world: &World, name: &str) {
    world.kube.create(filling(name, 1).pod()).await;
    let key = Key::new("default", name);
    world.eventually("the pod is known", async || world.journal.state().cluster.pod(&key).is_some()).await;
}

async fn set_condition(world: &World, pod: &str, reason: &str) {
    let status =
        json!({ "status": { "conditions": [{ "type": "PodScheduled", "status": "False", "reason": reason }] } });
    world.kube.api("Pod").patch_status(pod, &PatchParams::default(), &Patch::Merge(status)).await.unwrap();
}

async fn react(world: &World, pod: &str) -> Duration {
    create_unmarked(world, pod).await;
    tokio::time::sleep(REST).await;
    let order = world.cloud.next_call(Call::GrowPool);
    let marked = Instant::now();
    set_condition(world, pod, "Unschedulable").await;
    let order = tokio::time::timeout(loadline_tests::TIMEOUT, order)
        .await
        .unwrap_or_else(|_| panic!("{}", world.diagnostics()));
    world
        .eventually("the purchase is placed and told", async || {
            let state = world.journal.state();
            state.pending_kube_events().is_empty()
                && state.purchases().values().all(|purchase| purchase.stage == Stage::Placed)
        })
        .await;
    order.received - marked
}

struct Floor<'a> {
    world: &'a World,
    jetstream: jetstream::Context,
    deliveries: pull::Stream,
    http: reqwest::Client,
    list_url: String,
}

impl<'a> Floor<'a> {
    async fn new(world: &'a World) -> Self {
        let jetstream = jetstream::new(async_nats::connect(world.sandbox.nats().url()).await.unwrap());
        let stream = jetstream.create_stream(stream::Config { name: "floor".into(), ..Default::default() }).await;
        let unacknowledged = pull::Config { ack_policy: jetstream::consumer::AckPolicy::None, ..Default::default() };
        let consumer = stream.unwrap().create_consumer(unacknowledged).await.unwrap();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let list_url = format!("{}{}", world.cloud.url(), world.cloud.calls(Call::ListNodePools)[0].path);
        Self { world, jetstream, deliveries: consumer.messages().await.unwrap(), http, list_url }
    }

    /// The same write that marks a pod unschedulable, with a reason that causes no scale-up, until a watch delivers it.
    async fn watch(&self, pod: &str) -> Duration {
        let world = self.world;
        create_unmarked(world, pod).await;
        let version = text(&world.kube.get("Pod", pod).await["metadata"]["resourceVersion"]);
        let mut changes = world.kube.api("Pod").watch(&WatchParams::default(), &version).await.unwrap().boxed();
        // The watch has taken the connection, and the write must not be timed with a new one's handshake.
        world.kube.get("Pod", pod).await;
        tokio::time::sleep(REST).await;
        let began = Instant::now();
        let delivered = async {
            while !matches!(changes.try_next().await.unwrap().unwrap(), WatchEvent::Modified(_)) {}
            began.elapsed()
        };
        tokio::join!(delivered, set_condition(world, pod, "SchedulerError")).0
    }

    /// Each from a publish until a consumer has the message, as for the pod, the plan, the verdict and the order.
    async fn hops(&mut self) -> Duration {
        tokio::time::sleep(REST).await;
        let began = Instant::now();
        for _ in 0..4 {
            drop(self.jetstream.publish("floor", vec![0; 400].into()).await.unwrap());
            self.deliveries.next().await.unwrap().unwrap();
        }
        began.elapsed()
    }

    /// One round trip, as for listing the node pools before an order, and one call until the cloud receives it.
    async fn calls(&self) -> Duration {
        tokio::time::sleep(REST).await;
        let cloud = &self.world.cloud;
        let list = async || {
            let reply = self.http.get(&self.list_url).bearer_auth(cloud.token()).send().await.unwrap();
            reply.error_for_status().unwrap().bytes().await.unwrap()
        };
        let began = Instant::now();
        list().await;
        let second = cloud.next_call(Call::ListNodePools);
        list().await;
        second.await.received.saturating_duration_since(began)
    }
}

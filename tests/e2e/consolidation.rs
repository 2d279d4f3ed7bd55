//! A cluster that is too large shrinks, and its service stays up.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use futures::{StreamExt, TryStreamExt};
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, ListParams, WatchEvent, WatchParams},
};
use loadline_sandbox::PoolSpec;
use loadline_state::{Event, State};
use loadline_tests::{
    Setup, TIMEOUT, World,
    kube::{is_ready, text},
    objects::{budget, pool, workload},
};
use loadline_types::{KeepReason, Money};
use serde_json::{Value, json};

const NODES: usize = 30;
const WEB: usize = 60;
const MIN_WEB: usize = 54;

#[tokio::test]
async fn thirty_nodes_consolidate_to_near_a_fresh_plan_and_never_break_the_budget() {
    // The scheduler may spoil a tight consolidation, whose node is then soon tried again.
    let periods = &[("setAside", "2s"), ("taintSettle", "1s")];
    let world = World::start(Setup { periods, timeout: TIMEOUT * 3, ..Setup::default() }).await;
    world.existing_pool(PoolSpec::new("old", world.cloud.small, NODES as u32)).await;
    let apps = [("web", WEB, "200m", "256Mi"), ("cache", 8, "100m", "768Mi"), ("worker", 6, "700m", "256Mi")];
    let mut manifests: Vec<Value> = Vec::new();
    for (name, replicas, cpu, memory) in apps {
        let app = workload(name, replicas, cpu, memory);
        manifests.push(app.clone().into());
        world.kube.create(app).await;
        world.runs(name, replicas).await;
    }
    world.kube.create(budget("web", MIN_WEB)).await;
    assert!(world.cloud.workers().iter().all(|machine| !machine.pods.is_empty()));

    let sizes = json!([world.cloud.basic_sizes]);
    manifests.push(pool("general", json!({ "sizes": sizes })));
    let fresh = cost_from_nothing(&world, manifests).await;
    let before = workers_cost(&world);

    let fewest = Arc::new(AtomicUsize::new(WEB));
    let watcher = tokio::spawn(watch_fewest_ready(world.kube.api("Pod"), Arc::clone(&fewest)).await);
    // An eviction is paid for with hours of idle time, which a test cannot wait out.
    let scale_down = json!({ "after": "1s", "atOnce": "30%", "evictionCost": "0" });
    world.kube.create(pool("general", json!({ "adopt": ["old"], "sizes": sizes, "scaleDown": scale_down }))).await;
    let kubeconfig = world.sandbox.cluster().kubeconfig();
    let after = world
        .eventually("every node that is left is needed", async || {
            let at_rest = || is_at_rest(&world.journal.state(), world.cloud.workers().len());
            // The reasons in the journal may be from before the last consolidation.
            let is_done =
                at_rest() && plan(&world, "--kubeconfig", kubeconfig).await["remove"] == json!([]) && at_rest();
            is_done.then(|| workers_cost(&world))
        })
        .await;
    for (name, replicas, ..) in apps {
        world.runs(name, replicas).await;
    }
    assert!(!watcher.is_finished(), "the watch on the pods broke");
    watcher.abort();

    let fewest = fewest.load(Relaxed);
    let evicted = |event: &Event| if let Event::Evicted { pods, .. } = event { pods.len() } else { 0 };
    println!(
        "{NODES} nodes at {before} an hour became {} at {after}: {:.3} times a fresh plan's {fresh}; \
         {} evictions; never fewer than {fewest} of {WEB} ready",
        world.cloud.workers().len(),
        after.millionths() as f64 / fresh.millionths() as f64,
        world.journal.events_since(0).iter().map(evicted).sum::<usize>(),
    );
    assert!((MIN_WEB..WEB).contains(&fewest), "{}", world.diagnostics());
    assert!(after.times(10) <= fresh.times(11), "{}", world.diagnostics());
    assert!(world.cloud.deleted_machines().iter().all(|machine| machine.pods_at_deletion.is_empty()));
    world.finish().await;
}

fn is_at_rest(state: &State, nodes: usize) -> bool {
    let needed = state.kept().values().filter(|keep| keep.reason == KeepReason::Needed).count();
    needed == nodes
        && state.disruptions().is_empty()
        && state.purchases().is_empty()
        && state.cluster.unbound_pods().count() == 0
}

fn workers_cost(world: &World) -> Money {
    let state = world.journal.state();
    world.cloud.workers().iter().map(|machine| state.inventory.price(&state.cluster, &machine.size).unwrap()).sum()
}

async fn cost_from_nothing(world: &World, manifests: Vec<Value>) -> Money {
    let file = world.sandbox.dir().join("manifests.json");
    std::fs::write(&file, json!({ "apiVersion": "v1", "kind": "List", "items": manifests }).to_string()).unwrap();
    let plan = plan(world, "-f", &file).await;
    assert_eq!(plan["unplaceable"], json!([]));
    text(&plan["addedHourlyCost"]).parse().unwrap()
}

async fn plan(world: &World, flag: &str, file: &Path) -> Value {
    let planned = world.services.command(&["plan", "-o", "json", flag, file.to_str().unwrap()]).await;
    serde_json::from_str(&planned.output).expect(&planned.output)
}

/// Lists now, and gives a watch that sees every change after that, so no dip is too short to count.
async fn watch_fewest_ready(pods: Api<DynamicObject>, fewest: Arc<AtomicUsize>) -> impl Future<Output = ()> {
    let listed = pods.list(&ListParams::default().labels("app=web")).await.unwrap();
    let mut version = listed.metadata.resource_version.clone().unwrap();
    let mut ready: BTreeSet<String> =
        listed.iter().filter(|pod| is_ready(&json!(pod))).map(ResourceExt::name_any).collect();
    async move {
        loop {
            let mut changes = pods.watch(&WatchParams::default().labels("app=web"), &version).await.unwrap().boxed();
            while let Some(change) = changes.try_next().await.unwrap() {
                let (pod, exists) = match change {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) => (pod, true),
                    WatchEvent::Deleted(pod) => (pod, false),
                    WatchEvent::Bookmark(_) => continue,
                    WatchEvent::Error(error) => panic!("{error}"),
                };
                if exists && is_ready(&json!(pod)) {
                    ready.insert(pod.name_any());
                } else {
                    ready.remove(&pod.name_any());
                }
                fewest.fetch_min(ready.len(), Relaxed);
                version = pod.resource_version().unwrap();
            }
        }
    }
}

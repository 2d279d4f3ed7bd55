//! Applies a packing instance to the sandbox, and compares what is finally bought with the best known packing.
//!
//! `cargo bench -p loadline --bench steering -- INSTANCE.json BEST_HOURLY_COST`, where the instance is a `List` of
//! `CapacityPool`s, `SizeCatalog`s, DaemonSets and Deployments.

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use loadline_state::{Event, State};
use loadline_tests::{Setup, TIMEOUT, World, kube::items};
use loadline_types::{Money, PodRole};
use serde_json::{Value, json};

const MAX_TIMES_THE_BEST: f64 = 1.05;
/// A node registers half way through, as on a real cloud, where all of this takes over a minute.
const BOOT: Duration = Duration::from_secs(20);
const APART: Duration = Duration::from_secs(1);

struct Case {
    name: &'static str,
    steer: bool,
    /// Between one node of an order and the next.
    stagger: Duration,
    /// The pools are made once every pod is pending, as the best known packing assumes. Otherwise each batch is planned
    /// without the pods that come later, and the cost depends on how fast the control plane makes them.
    all_wait: bool,
}

const CASES: [Case; 5] = [
    Case { name: "steered, together", steer: true, stagger: Duration::ZERO, all_wait: true },
    Case { name: "steered, 1 s apart", steer: true, stagger: APART, all_wait: true },
    Case { name: "not steered, together", steer: false, stagger: Duration::ZERO, all_wait: true },
    Case { name: "not steered, 1 s apart", steer: false, stagger: APART, all_wait: true },
    Case { name: "steered, bought as pods are created", steer: true, stagger: Duration::ZERO, all_wait: false },
];

#[tokio::main]
async fn main() -> ExitCode {
    let (objects, best) = match arguments() {
        Ok(arguments) => arguments,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::from(2);
        }
    };
    let mut within = true;
    println!("{:36}  nodes  plans  held  an hour  of the best known", "");
    for case in &CASES {
        let Bought { nodes, plans, held, cost } = apply(&objects, case).await;
        let ratio = cost.millionths() as f64 / best.millionths() as f64;
        println!("{:36}  {nodes:5}  {plans:5}  {held:4}  {:>7}  {ratio:.3}", case.name, cost.to_cents_string());
        within &= !(case.steer && case.all_wait) || ratio <= MAX_TIMES_THE_BEST;
    }
    if within { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn arguments() -> Result<(Vec<Value>, Money)> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [path, best] = &arguments[..] else { bail!("give the path of an instance, and its best known hourly cost") };
    let read = || anyhow::Ok(serde_json::from_slice::<Value>(&std::fs::read(path)?)?);
    let objects = items(&read().with_context(|| format!("cannot read {path}"))?["items"]).to_vec();
    ensure!(pods_in(&objects) > 0, "{path} is not a List with Deployments in it");
    let best: Money = best.parse()?;
    ensure!(best > Money::ZERO, "the best known cost must be above 0");
    Ok((objects, best))
}

fn pods_in(objects: &[Value]) -> usize {
    let deployments = objects.iter().filter(|object| object["kind"] == "Deployment");
    deployments.map(|deployment| deployment["spec"]["replicas"].as_u64().unwrap_or(1) as usize).sum()
}

struct Bought {
    nodes: usize,
    /// How many decisions bought them.
    plans: usize,
    /// How many were cordoned before they were ready.
    held: usize,
    cost: Money,
}

async fn apply(objects: &[Value], case: &Case) -> Bought {
    let periods = &[("landing", "20s"), ("mismatch", "30s"), ("cloudBusy", "5s"), ("review", "10s"), ("lease", "30s")];
    let world = World::start(Setup { boot: BOOT, periods, timeout: TIMEOUT * 5, ..Setup::default() }).await;
    world.cloud.set(|cloud| cloud.stagger = case.stagger);
    let namespaces: BTreeSet<_> =
        objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str()).collect();
    for name in namespaces.into_iter().filter(|name| *name != "default") {
        world.kube.create(json!({ "kind": "Namespace", "metadata": { "name": name } })).await;
    }
    let (pools, rest): (Vec<_>, Vec<_>) = objects.iter().cloned().partition(|object| object["kind"] == "CapacityPool");
    let create_pools = async || {
        for mut pool in pools.iter().cloned() {
            pool["spec"]["scaleUp"]["steer"] = case.steer.into();
            pool["spec"]["scaleDown"]["policy"] = "Never".into();
            world.kube.create(pool).await;
        }
    };
    if !case.all_wait {
        create_pools().await;
    }
    for object in rest {
        world.kube.create(object).await;
    }
    if case.all_wait {
        world
            .eventually("every pod waits", async || world.journal.state().pending_reasons().len() == pods_in(objects))
            .await;
        create_pools().await;
    }
    world.eventually("every pod runs", async || running(&world.journal.state()) == pods_in(objects)).await;
    world.settles().await;

    let sizes = world.cloud.ever_made();
    let price = |size: &String| {
        let state = world.journal.state();
        state.inventory.price(&state.cluster, size).unwrap()
    };
    let bought = Bought {
        nodes: sizes.len(),
        plans: world.journal.events_since(0).iter().filter(|event| matches!(event, Event::Approved { .. })).count(),
        held: world.journal.events_since(0).iter().filter(|event| matches!(event, Event::Cordoned { .. })).count(),
        cost: sizes.iter().map(price).sum(),
    };
    // Steering should have left no pod for a second plan.
    if case.steer && case.all_wait && bought.plans > 1 {
        eprintln!("{}", world.diagnostics());
    }
    world.finish().await;
    bought
}

fn running(state: &State) -> usize {
    let ordinary = |shape| state.cluster.shape(shape).is_some_and(|shape| shape.role == PodRole::Workload);
    state.cluster.pods().filter(|pod| pod.ready && ordinary(pod.shape)).count()
}

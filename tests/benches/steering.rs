//! Applies a packing instance to the sandbox, and compares what is finally bought with the best known packing.
//!
//! `cargo bench -p loadline --bench steering -- INSTANCE.json BEST_HOURLY_COST`, where the instance is a `List` of
//! `CapacityPool`s, `SizeCatalog`s, DaemonSets and Deployments.

#[allow(dead_code, reason = "shared with the end-to-end tests")]
#[path = "../e2e/harness/mod.rs"]
mod harness;

use std::{collections::BTreeSet, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use loadline_model::{Event, Money, PodRole, State};
use serde_json::{Value, json};

use self::harness::{PATIENCE, Setup, World, kube::items};

const MOST_TIMES_THE_BEST: f64 = 1.05;
/// A node registers half way through, as on a real cloud, where all of this takes over a minute.
const BOOT: Duration = Duration::from_secs(20);
const APART: Duration = Duration::from_secs(1);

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
    println!("steering  arrival   nodes  plans  held  an hour  of the best known");
    for (steer, stagger) in [(true, Duration::ZERO), (true, APART), (false, Duration::ZERO), (false, APART)] {
        let Bought { nodes, plans, held, cost } = apply(&objects, steer, stagger).await;
        let ratio = cost.millionths() as f64 / best.millionths() as f64;
        let (steering, arrival) =
            (if steer { "on" } else { "off" }, if stagger == APART { "apart" } else { "together" });
        println!(
            "{steering:8}  {arrival:8}  {nodes:5}  {plans:5}  {held:4}  {:>7}  {ratio:.3}",
            cost.to_cents_string()
        );
        within &= !steer || ratio <= MOST_TIMES_THE_BEST;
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

async fn apply(objects: &[Value], steer: bool, stagger: Duration) -> Bought {
    let periods = &[("landing", "20s"), ("mismatch", "30s"), ("cloudBusy", "5s"), ("review", "10s"), ("lease", "30s")];
    let world = World::start(Setup { boot: BOOT, periods, patience: PATIENCE * 5, ..Setup::default() }).await;
    world.cloud.set(|cloud| cloud.stagger = stagger);
    let namespaces: BTreeSet<_> =
        objects.iter().filter_map(|object| object["metadata"]["namespace"].as_str()).collect();
    for name in namespaces.into_iter().filter(|name| *name != "default") {
        world.kube.create(json!({ "kind": "Namespace", "metadata": { "name": name } })).await;
    }
    for mut object in objects.iter().cloned() {
        if object["kind"] == "CapacityPool" {
            object["spec"]["scaleUp"]["steer"] = steer.into();
            object["spec"]["scaleDown"]["policy"] = "Never".into();
        }
        world.kube.create(object).await;
    }
    world.eventually("every pod runs", async || running(&world.journal.state()) == pods_in(objects)).await;
    world.settles().await;

    let sizes = world.cloud.ever_made();
    let price = |size: &String| {
        let state = world.journal.state();
        state.market.price(&state.cluster, size).unwrap()
    };
    let bought = Bought {
        nodes: sizes.len(),
        plans: world.journal.events_since(0).iter().filter(|event| matches!(event, Event::Approved { .. })).count(),
        held: world.journal.events_since(0).iter().filter(|event| matches!(event, Event::Held { .. })).count(),
        cost: sizes.iter().map(price).sum(),
    };
    if std::env::var_os("STORY").is_some() {
        eprintln!("{}", world.story());
    }
    world.finish().await;
    bought
}

fn running(state: &State) -> usize {
    let ordinary = |shape| state.cluster.shape(shape).is_some_and(|shape| shape.role == PodRole::Ordinary);
    state.cluster.pods().filter(|pod| pod.ready && ordinary(pod.shape)).count()
}

//! Holds the simulator to the real thing. It plays the first day of a history, sixty times as fast, on the sandbox's
//! real scheduler and controllers and in the simulator, and exits 1 if the two differ by more than 10% in cost or 25%
//! in evictions. `-- MANIFESTS LOAD [SIZE]` plays the defaults, or with a size, the baseline of that size.

use std::{
    collections::BTreeMap,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use loadline_operator::simulate::{Options, Timings, read_scenario};
use loadline_sim::history::Scenario;
use loadline_state::{Event, Periods};
use loadline_tests::{Setup, World, objects::pool};
use loadline_types::{Money, Period, Timestamp};
use serde_json::{Value, json};

const SPEED: i64 = 60;
const DAY: Period = Period::mins(24 * 60);
/// `loadline.yaml` takes no shorter period.
const SHORTEST: Period = Period::millis(100);
/// These bound real calls and real failures, which do not get faster.
const UNCHANGED: [&str; 10] =
    ["stale", "lease", "approval", "doubt", "setAside", "landing", "mismatch", "hold", "drain", "checkpoint"];

fn faster(period: Period) -> Period {
    Period::millis(period.as_millis() / SPEED)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let [manifests, load, size @ ..] = &arguments[..] else { anyhow::bail!("usage: -- MANIFESTS LOAD [SIZE]") };
    let (files, load, timings) = (vec![manifests.into()], load.into(), Timings::default());
    let options = Options { files, load, provider: None, timings, compare: false, export: None, json: false };
    let (scenario, _) = read_scenario(&options, |level, message| eprintln!("{level}: {message}")).await?;
    let scenario = compressed(size.first().map_or(scenario.clone(), |size| scenario.with_one_size(size)));

    let to_play = scenario.clone();
    let simulated = tokio::task::spawn_blocking(move || to_play.play(|_| {})).await??.figures;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&std::fs::read_to_string(manifests)?)?;
    let (cost, evictions, bought) = play_on_the_sandbox(&scenario, objects).await;

    println!("{:<10} {:>12} {:>10} {:>13}", "", "cost a day", "evictions", "nodes bought");
    let simulator = ("simulator", simulated.cost, simulated.evictions as usize, simulated.nodes_bought);
    for (name, cost, evictions, bought) in [simulator, ("sandbox", cost, evictions, bought)] {
        println!("{name:<10} {:>12} {evictions:>10} {bought:>13}", cost.times(SPEED).to_cents_string());
    }
    let is_within = |real: i64, simulated: i64, percent: i64| (real - simulated).abs() * 100 <= real * percent;
    let agrees = is_within(cost.millionths(), simulated.cost.millionths(), 10)
        && is_within(evictions as i64, simulated.evictions.into(), 25);
    Ok(if agrees { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The first day, with every time shortened. Prices stay by the hour, so an eviction's cost shrinks with them.
fn compressed(mut scenario: Scenario) -> Scenario {
    let began = scenario.load.began;
    scenario.load.changes.retain(|change| change.at < began + DAY);
    scenario.load.changes.iter_mut().for_each(|change| change.at = began + faster(change.at - began));
    scenario.load.ended = began + faster(DAY);
    for (key, _) in Periods::KEYS.iter().filter(|(key, _)| !UNCHANGED.contains(key)) {
        scenario.settings.periods.by_key(key).into_iter().for_each(|period| *period = faster(*period).max(SHORTEST));
    }
    let Timings { boot, shutdown, pod_start, .. } = scenario.timings;
    // The sandbox's kubelets end a pod at once.
    let (shutdown, pod_stop) = (faster(shutdown), Period::ZERO);
    scenario.timings = Timings { boot: faster(boot), shutdown, pod_start: faster(pod_start), pod_stop };
    for settings in scenario.input.cluster.pools.values_mut().map(|pool| &mut Arc::make_mut(pool).scale_down) {
        settings.after = faster(settings.after);
        settings.eviction_cost = Money::from_millionths(settings.eviction_cost.millionths() / SPEED);
    }
    scenario
}

/// Returns the cost, the evictions and the nodes bought.
async fn play_on_the_sandbox(scenario: &Scenario, objects: Vec<Value>) -> (Money, usize, usize) {
    let world = World::without_services(Setup { boot: scenario.timings.boot.into(), ..Setup::default() }).await;
    let mut periods = scenario.settings.periods;
    world.services.configure(|config| {
        for (key, _) in Periods::KEYS {
            config["periods"][key] = periods.by_key(key).unwrap().to_string().into();
        }
    });
    world.cloud.set(|cloud| {
        (cloud.pod_start, cloud.deletion) = (scenario.timings.pod_start.into(), scenario.timings.shutdown.into());
    });
    world.start_services().await;
    let sizes = scenario.inventory.corrected_sizes(&scenario.input.cluster);
    for object in objects {
        world.kube.create(object).await;
    }
    // The first pods are all there before the pool is, as they are in the simulator.
    let pods: u32 = scenario.input.templates.iter().map(|template| template.workload.desired).sum();
    let is_made = async || world.journal.state().cluster.unbound_pods().count() + 10 >= pods as usize;
    world.eventually("the first pods are made", is_made).await;
    for it in scenario.input.cluster.pools.values() {
        let down = &it.scale_down;
        let scale_down = json!({
            "after": down.after.to_string(),
            "below": { "cpu": down.below_cpu, "memory": down.below_memory },
            "minSaving": down.min_saving,
            "evictionCost": down.eviction_cost.to_string(),
            "guideScaleIn": down.guide_scale_in,
        });
        let sizes: Vec<&String> = sizes.keys().filter(|size| it.sizes.is_empty() || it.names_size(size)).collect();
        let spec = json!({ "sizes": sizes, "scaleUp": { "forecast": it.scale_up.forecast }, "scaleDown": scale_down });
        world.kube.create(pool(&it.name, spec)).await;
    }

    let started = Instant::now();
    let until = |at: Timestamp| tokio::time::sleep_until((started + Duration::from(at - scenario.load.began)).into());
    for change in &scenario.load.changes {
        until(change.at).await;
        let name = scenario.input.templates[change.template].workload.id.key.name();
        world.kube.scale(name, change.replicas as usize).await;
    }
    until(scenario.load.ended).await;

    let (now, mut millis) = (Timestamp::from(jiff::Timestamp::now()), BTreeMap::<String, i64>::new());
    for machine in world.cloud.all_machines().into_iter().filter(|machine| machine.pool.starts_with("ll-")) {
        let lived = machine.deleted_at.map_or(now, Timestamp::from) - Timestamp::from(machine.created_at);
        *millis.entry(machine.size).or_default() += lived.as_millis();
    }
    let spent: Money = millis.iter().map(|(size, millis)| sizes[size].price.unwrap().times(*millis)).sum();
    let evicted = |event: &Event| if let Event::Evicted { pods, .. } = event { pods.len() } else { 0 };
    let (evictions, bought) = (world.journal.events_since(0).iter().map(evicted).sum(), world.cloud.ever_made().len());
    world.finish().await;
    (Money::from_millionths(spent.millionths() / 3_600_000), evictions, bought)
}

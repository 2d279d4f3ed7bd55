//! A pool's history chooses its sizes, and has room ready.

use loadline_sim::{Simulation, World, shape};
use loadline_state::{ForecastUse, PurchaseSpec};
use loadline_types::WaitReason;

use crate::*;

/// `web` gains a pod every five minutes, from so many.
async fn trickle(sim: &Simulation, from: u32, steps: u32) {
    for replicas in from..from + steps {
        sim.world().scale("web", replicas);
        sim.run_for(MINUTE.times(5)).await;
    }
}

/// Sixty pods of `web`, and a DaemonSet that takes much of a small node.
async fn shop(settings: Settings, edit: impl FnOnce(&mut Pool)) -> Simulation {
    let sim = cluster_with(settings, &["s-*"], edit).await;
    sim.world().daemon_set("agent", shape(400, 500));
    sim.world().deploy("web", 60, shape(450, 700));
    sim.until(HOUR, World::all_running).await;
    sim
}

fn buys(sim: &Simulation) -> Vec<PurchaseSpec> {
    let buy = |event: &Event| if let Event::Buy(buy) = event { Some(buy.clone()) } else { None };
    sim.records().iter().flat_map(|record| record.events.iter().filter_map(buy).collect::<Vec<_>>()).collect()
}

/// The purchases and the pods that waited for one, in three hours of a trickle that has gone on for two.
async fn later_in_a_trickle(sim: &Simulation) -> (Vec<PurchaseSpec>, usize) {
    trickle(sim, 61, 24).await;
    let (bought, bound) = (buys(sim).len(), sim.world().tally().waits.len());
    trickle(sim, 85, 36).await;
    let waited = sim.world().tally().waits[bound..].iter().filter(|wait| **wait > Period::secs(5)).count();
    (buys(sim).split_off(bought), waited)
}

#[tokio::test(start_paused = true)]
async fn a_trickle_gets_large_nodes_ahead_of_its_pods() {
    let sim = shop(Settings::default(), |_| {}).await;
    let (buys, waited) = later_in_a_trickle(&sim).await;
    assert!((2..=6).contains(&buys.len()) && waited == 0, "{waited} waited\n{}", sim.story());
    for buy in buys {
        assert!([MEDIUM, LARGE].contains(&buy.size.as_str()) && buy.forecast == Some(ForecastUse::Room), "{buy:?}");
        assert!(Event::Buy(buy).sentence().contains("on a forecast"));
    }
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn without_the_forecast_each_pod_waits_for_a_tiny_node() {
    let sim = shop(Settings::default(), |pool| pool.scale_up.forecast = false).await;
    let (buys, waited) = later_in_a_trickle(&sim).await;
    assert!(buys.len() > 10 && waited > 10 && buys.iter().all(|buy| buy.forecast.is_none()), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn under_a_cost_limit_the_forecast_takes_nothing_that_a_pod_needs() {
    let sim = shop(with_cost_limit("0.70"), |_| {}).await;
    trickle(&sim, 61, 30).await;
    assert!(sim.world().tally().peak_hourly <= "0.70".parse().unwrap());
    assert_eq!(sim.pending_reason_of("web").reason, WaitReason::OverBudget);
    // What is left would not buy the smallest node, and no node is empty.
    let world = sim.world();
    assert!(world.hourly_cost() > "0.68214".parse().unwrap(), "{:?}", world.machines());
    let nodes = world.cluster.nodes.keys().filter(|name| !name.starts_with("system"));
    assert!(nodes.into_iter().all(|node| world.pods_on(node).count() > 1));
    drop(world);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn steady_load_sees_no_move() {
    let sim = shop(Settings::default(), |_| {}).await;
    let bought = sim.bought();
    sim.run_for(HOUR.times(30)).await;
    assert_eq!((sim.bought(), sim.count(|event| matches!(event, Event::Unneeded { .. }))), (bought, 0));
    sim.finish();
}

//! Money, node counts and pace.

use loadline_sim::{World, shape};
use loadline_state::{Event, Role, Settings};
use loadline_types::{Period, PodShape, WaitReason};

use crate::*;

#[tokio::test(start_paused = true)]
async fn under_a_cost_limit_higher_priority_is_served_and_the_rest_is_told_why() {
    let mut sim = cluster_with(with_cost_limit("0.17"), &[MEDIUM], |_| {}).await;
    sim.world().deploy("batch", 3, shape(3_000, 100));
    sim.world().deploy("checkout", 2, PodShape { priority: 100, ..shape(3_000, 100) });
    sim.until(HOUR, |world| world.running("checkout") == 2).await;
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.pending_reason_of("batch").reason), (2, WaitReason::OverBudget));
    assert_eq!(sim.count(|event| matches!(event, Event::Refused { .. })), 1);
    assert!(sim.event_message("OverBudget").contains("maxHourlyCost is $0.17"));

    sim.settings = with_cost_limit("1");
    sim.restart(Role::QuotaGate);
    sim.until(MINUTE.times(5), World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn bursts_while_nodes_boot_overshoot_neither_the_cost_limit_nor_max_nodes() {
    for (settings, max_nodes, reason) in
        [(with_cost_limit("0.31"), 50, WaitReason::OverBudget), (Settings::default(), 4, WaitReason::MaxNodes)]
    {
        let sim = cluster_with(settings, &[MEDIUM], |pool| pool.max_nodes = max_nodes).await;
        sim.world().deploy("web", 0, shape(3_000, 100));
        for replicas in 1..=9 {
            sim.world().scale("web", replicas);
            sim.run_for(Period::millis(450)).await;
        }
        sim.run_for(HOUR).await;
        assert_eq!((sim.bought().len(), sim.pending_reason_of("web").reason), (4, reason));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_minimum_that_the_limit_cannot_pay_for_is_refused_once() {
    let sim = cluster_with(with_cost_limit("0.10"), &[MEDIUM], |pool| pool.min_nodes = 3).await;
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.count(|event| matches!(event, Event::Refused { .. }))), (1, 1));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_failed_purchase_reserves_its_money_until_its_machine_is_gone() {
    let sim = cluster_with(with_cost_limit("0.12"), &[MEDIUM, "g-2vcpu-8gb"], |_| {}).await;
    sim.world().behaviour.never_joins.insert(MEDIUM.into());
    sim.world().deploy("web", 1, shape(1_000, 100));
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.machines(), ["g-2vcpu-8gb"]);
    assert!(sim.world().tally().peak_hourly <= "0.12".parse().unwrap());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_cautious_pool_waits_before_it_scales_up_and_before_it_scales_down() {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| {
        (pool.min_nodes, pool.max_nodes) = (2, 50);
        (pool.scale_up.pending_for, pool.scale_up.cooldown) = (MINUTE, MINUTE.times(5));
        (pool.scale_down.cooldown, pool.scale_down.below_cpu, pool.scale_down.below_memory) =
            (MINUTE.times(10), 30, 40);
    })
    .await;
    sim.run_for(MINUTE.times(5)).await;
    let machines = |count: usize| move |world: &World| world.machines().len() == count + 1;

    sim.world().deploy("web", 9, shape(1_000, 512));
    assert!((MINUTE..Period::secs(75)).contains(&sim.until(HOUR, machines(3)).await));
    sim.world().scale("web", 15);
    assert!((Period::secs(299)..Period::secs(315)).contains(&sim.until(HOUR, machines(5)).await));
    sim.until(HOUR, World::all_running).await;

    // Half used, so over `below`, though the pods would fit on fewer nodes.
    sim.world().deploy("api", 0, shape(1_000, 512));
    for node in sim.nodes() {
        let pod = sim.world().pods_on(&node).next().unwrap().key.clone();
        sim.world().remove(loadline_types::Kind::Pod, pod.as_str());
    }
    sim.world().scale("web", 10);
    sim.run_for(HOUR).await;
    assert_eq!(sim.machines().len(), 5);

    sim.world().scale("web", 0);
    assert!(sim.until(HOUR, machines(4)).await >= MINUTE.times(10));
    assert!(sim.until(HOUR, machines(3)).await >= MINUTE.times(10));
    sim.run_for(HOUR.times(2)).await;
    assert_eq!(sim.machines().len(), 2);
    sim.finish();
}

//! Pods are moved only for a saving that is likely to pay for it.

use loadline_sim::{Simulation, World, shape};
use loadline_types::KeepReason;

use crate::*;

fn kept_for_cost(sim: &Simulation) -> Option<String> {
    let kept = sim.state().kept().clone();
    kept.into_values().find(|keep| keep.reason == KeepReason::EvictionCost).map(|keep| keep.detail)
}

/// A large node whose so many small pods a medium one would hold, from when the load has just fallen.
async fn after_a_fall(pods: u32, steady: Period, edit: impl FnOnce(&mut Pool)) -> Simulation {
    let sim = cluster_with(Settings::default(), &[MEDIUM, LARGE], edit).await;
    sim.world().deploy("web", pods, shape(10, 10));
    sim.world().deploy("filler", 1, shape(6_000, 100));
    sim.run_for(steady).await;
    sim.world().scale("filler", 0);
    sim
}

fn is_replaced(world: &World) -> bool {
    world.machines() == [SYSTEM, MEDIUM]
}

#[tokio::test(start_paused = true)]
async fn a_move_waits_until_its_saving_would_have_paid_for_its_evictions() {
    // It saves 0.07143 an hour, which pays for the new node and 4 evictions in 161 minutes, or 12 in 215.
    for (pods, minutes) in [(4, 161..168), (12, 215..222)] {
        let sim = after_a_fall(pods, HOUR.times(2), |_| {}).await;
        let took = sim.until(HOUR.times(4), is_replaced).await;
        assert!(minutes.contains(&(took.as_millis() / 60_000)), "{pods} pods: {took}\n{}", sim.story());
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_history_or_no_eviction_cost_only_the_usual_wait_applies() {
    let free = |pool: &mut Pool| pool.scale_down.eviction_cost = Default::default();
    for sim in [after_a_fall(12, MINUTE.times(10), |_| {}).await, after_a_fall(12, HOUR.times(2), free).await] {
        sim.until(MINUTE.times(16), is_replaced).await;
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_has_just_been_moved_costs_more_to_move_again() {
    let sim = after_a_fall(4, HOUR.times(2), |_| {}).await;
    sim.until(HOUR.times(3), is_replaced).await;
    sim.pool("general", |pool| pool.sizes.push("s-2vcpu-4gb".into()));
    // This saves 0.03572 an hour, which would have paid for a first move after 323 minutes.
    sim.run_for(HOUR.times(6)).await;
    assert_eq!((sim.machines(), sim.world().tally().evictions), (vec![MEDIUM.to_owned()], 4));
    sim.until(HOUR.times(4), |world| world.machines() == [SYSTEM, "s-2vcpu-4gb"]).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_about_to_reach_its_monthly_cap_is_replaced_only_next_month() {
    let mut sim = cluster(&[MEDIUM, LARGE]).await;
    sim.world().deploy("web", 2, shape(10, 10));
    sim.world().deploy("filler", 1, shape(6_000, 100));
    sim.until(HOUR, World::all_running).await;
    let node = sim.nodes().remove(0);
    let long_ago = sim.world().now() + HOUR.times(-500);
    sim.world().edit_node(&node, |node| node.created = Some(long_ago));
    // It is 4 January. Under this cap the old node has 28 hours left to pay, and a new one would have 100.
    sim.world().capabilities.monthly_hours = 100;
    sim.restart_all();
    sim.world().scale("filler", 0);
    sim.run_for(HOUR).await;
    assert_eq!(sim.machines(), [LARGE]);
    assert!(kept_for_cost(&sim).unwrap().ends_with("a cheaper node costs more until 2027-02-01T00:00:00Z"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn after_a_rollout_the_new_node_goes_and_not_an_old_one() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 6, shape(1_200, 100));
    sim.until(HOUR, World::all_running).await;
    let old = sim.nodes();
    sim.world().deploy("next", 2, shape(1_200, 100));
    sim.until(HOUR, World::all_running).await;
    sim.pool("general", |pool| pool.scale_down.guide_scale_in = false);
    sim.run_for(MINUTE).await;
    for replicas in [5, 4] {
        sim.world().scale("web", replicas);
        sim.run_for(MINUTE).await;
    }
    sim.run_for(HOUR).await;
    assert_eq!((sim.nodes(), sim.world().tally().evictions), (old, 2), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_workload_that_shrinks_after_a_move_has_not_been_moved_more_often_for_that() {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.scale_down.guide_scale_in = false).await;
    sim.world().deploy("web", 72, shape(300, 100));
    sim.run_for(HOUR.times(2)).await;
    for (replicas, nodes) in [(36, 3), (4, 2)] {
        sim.world().scale("web", replicas);
        sim.until(HOUR.times(2), |world| world.machines().len() - 1 <= nodes).await;
    }
    let web = sim.state().cluster.shapes().find_map(|(_, shape, _)| sim.state().cluster.controller_of(shape)).unwrap();
    assert!(sim.state().times_moved(&web) <= 1);
    sim.finish();
}

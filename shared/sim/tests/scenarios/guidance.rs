//! Scale-in empties whole nodes, through pod deletion costs.

use std::collections::BTreeSet;

use loadline_sim::{Simulation, World, shape};
use loadline_types::{DeletionCost, Pause, Pod, Policy};

use crate::*;

/// Sixteen pods of `web` on four nodes, of which only empty ones may go.
async fn four_nodes(settings: Settings, edit: impl FnOnce(&mut Pool)) -> Simulation {
    let sim = cluster_with(settings, &[MEDIUM], |pool| {
        pool.scale_down.policy = Policy::WhenEmpty;
        edit(pool);
    })
    .await;
    sim.world().deploy("web", 16, shape(900, 100));
    sim.until(HOUR, World::all_running).await;
    sim.run_for(MINUTE).await;
    sim
}

async fn nodes_after_scaling_to(sim: &Simulation, replicas: u32) -> usize {
    sim.world().scale("web", replicas);
    sim.run_for(MINUTE.times(30)).await;
    sim.machines().len()
}

fn with_cost(sim: &Simulation) -> Vec<DeletionCost> {
    sim.world().cluster.pods().filter_map(|pod| pod.deletion_cost).collect()
}

#[tokio::test(start_paused = true)]
async fn scale_in_empties_whole_nodes_with_one_write_a_pod_at_most() {
    let sim = four_nodes(Settings::default(), |_| {}).await;
    sim.run_for(HOUR).await;
    assert_eq!(sim.world().tally().deletion_cost_writes, 8);
    assert_eq!(nodes_after_scaling_to(&sim, 12).await, 3);
    assert_eq!(nodes_after_scaling_to(&sim, 8).await, 2);
    let tally = sim.world().tally().clone();
    assert!(tally.evictions == 0 && tally.deletion_cost_writes <= 16, "{}", tally.deletion_cost_writes);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_last_replicas_stay_on_two_nodes() {
    let sim = four_nodes(Settings::default(), |_| {}).await;
    for replicas in [8, 4, 2] {
        nodes_after_scaling_to(&sim, replicas).await;
    }
    let nodes: BTreeSet<String> = sim.world().cluster.pods().filter_map(|pod| Some(pod.node()?.to_owned())).collect();
    assert_eq!(nodes.len(), 2);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_workload_whose_owner_ranks_a_pod_gets_its_own_order_back() {
    let sim = four_nodes(Settings::default(), |_| {}).await;
    {
        let mut world = sim.world();
        let pod = world.cluster.pods().find(|pod| pod.deletion_cost.is_some()).unwrap().clone();
        let shape = world.cluster.shape(pod.shape).unwrap().clone();
        world.put_pod(Pod { deletion_cost: Some(DeletionCost::User(-1)), ..pod }, shape);
    }
    sim.run_for(MINUTE).await;
    assert_eq!(with_cost(&sim), [DeletionCost::User(-1)]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn turning_it_off_removes_the_costs_and_a_pause_writes_none() {
    let sim = four_nodes(Settings::default(), |_| {}).await;
    sim.pool("general", |pool| pool.scale_down.guide_scale_in = false);
    sim.run_for(MINUTE).await;
    assert_eq!(with_cost(&sim), []);

    sim.world().set_pause(Some(Pause { removals_only: true, until: None }));
    sim.pool("general", |pool| pool.scale_down.guide_scale_in = true);
    sim.run_for(MINUTE).await;
    assert_eq!(with_cost(&sim), []);
    sim.world().set_pause(None);
    sim.run_for(MINUTE).await;
    assert_eq!(with_cost(&sim).len(), 8);
    sim.finish();
}

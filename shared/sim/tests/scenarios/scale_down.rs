//! Which nodes are scaled down, and when.

use loadline_sim::{Simulation, World, shape, week};
use loadline_state::{Event, Settings};
use loadline_types::{KeepReason, Kind, NodePool, Policy, Share, Window, keys};

use crate::*;

fn is_removal(event: &Event) -> bool {
    matches!(event, Event::Remove(_))
}

/// One large node, whose one small pod a medium node would hold.
async fn oversized(settings: Settings, sizes: &[&str]) -> Simulation {
    let sim = cluster_with(settings, sizes, |pool| pool.max_nodes = 2).await;
    sim.world().deploy("web", 1, shape(1_000, 100));
    sim.world().deploy("filler", 1, shape(6_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("filler", 0);
    sim
}

#[tokio::test(start_paused = true)]
async fn an_empty_node_goes_after_its_wait_and_then_its_node_pool() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().daemon_set("logs", shape(100, 100));
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    // A short lull starts the wait anew.
    for replicas in [0, 1, 0, 1] {
        sim.world().scale("web", replicas);
        sim.run_for(MINUTE.times(8)).await;
    }
    sim.world().scale("web", 0);
    let took = sim.until(HOUR, |world| world.machines().len() == 1).await;
    assert!((MINUTE.times(10)..MINUTE.times(12)).contains(&took), "{took}");
    sim.until(HOUR, |world| world.pools().count() == 1).await;
    assert_eq!(sim.bought(), [MEDIUM]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_replacement_is_ready_before_the_drain() {
    let sim = oversized(with_cost_limit("0.24"), &[MEDIUM, LARGE]).await;
    sim.until(HOUR, |world| world.machines() == [SYSTEM, MEDIUM]).await;
    assert!(*sim.world().tally().waits.last().unwrap() < loadline_types::Period::secs(1));
    sim.run_for(HOUR).await;
    assert_eq!(sim.bought(), [LARGE, MEDIUM]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn when_the_cheaper_replacement_is_sold_out_no_pod_moves() {
    let sim = oversized(Settings::default(), &[MEDIUM, LARGE, "c-8"]).await;
    sim.world().behaviour.sold_out.insert(MEDIUM.into());
    sim.run_for(HOUR.times(2)).await;
    assert!(sim.count(is_removal) > 0);
    assert_eq!((sim.bought(), sim.world().tally().evictions), (vec![LARGE.to_owned()], 0));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_disruption_is_aborted_if_its_room_is_taken_while_its_replacement_boots() {
    let sim = oversized(Settings::default(), &[MEDIUM, LARGE]).await;
    sim.until_event(is_removal).await;
    sim.world().scale("filler", 1);
    sim.run_for(HOUR).await;
    assert_eq!((sim.machines(), sim.world().tally().evictions), (vec![LARGE.to_owned()], 0), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn many_nodes_consolidate_at_the_set_pace_within_a_pdb_and_nothing_is_bought_back() {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.scale_down.at_once = Share::Nodes(2)).await;
    sim.world().deploy("web", 20, shape(900, 100));
    sim.world().deploy("filler", 20, shape(3_000, 100));
    sim.world().add_pdb("web", 19);
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("filler", 0);
    let consolidated = |world: &World| {
        assert!(world.running("web") >= 19);
        assert!(world.cluster.nodes.values().filter(|node| node.removal_taint_expires_at.is_some()).count() <= 2);
        world.machines().len() == 6
    };
    sim.until(HOUR, consolidated).await;
    assert_eq!(sim.bought().len(), 20);
    assert!(sim.world().tally().evictions <= 18, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn nodes_go_only_within_a_window_and_never_under_policy_never() {
    let sim = crate::draining::two_half_empty_nodes().await;
    sim.pool("general", |pool| pool.scale_down.policy = Policy::Never);
    sim.run_for(HOUR).await;
    assert!(sim.state().kept().values().all(|keep| keep.reason == KeepReason::Policy));
    sim.pool("general", |pool| {
        pool.scale_down.policy = Policy::Consolidate;
        pool.scale_down.windows = vec![Window::new("0 4 * * *", "0 5 * * *", "Europe/Berlin").unwrap()];
    });
    sim.until(HOUR.times(3), |world| world.machines().len() == 2).await;
    assert!(sim.world().now().to_string().starts_with("2027-01-04T03:0"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn changed_labels_replace_the_nodes_one_at_a_time() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 3, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.pool("general", |pool| pool.labels.extend([("team".into(), "shop".into())]));
    let replaced = |world: &World| {
        assert!(world.running("web") >= 2);
        world
            .cluster
            .nodes
            .values()
            .filter(|node| node.label(keys::POOL).is_some())
            .all(|node| node.label("team").is_some())
    };
    sim.until(HOUR, replaced).await;
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (6, 3));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn adoption_is_no_drift_and_a_pool_that_is_not_adopted_is_never_touched() {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| {
        pool.adopt = vec!["old".into()];
        pool.labels.extend([("team".into(), "shop".into())]);
    })
    .await;
    let pool = |name: &str| NodePool { name: name.into(), size: MEDIUM.into(), target: 1, ..NodePool::default() };
    sim.world().create_pool(pool("old"));
    sim.run_for(MINUTE.times(2)).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    // The label alone does not make a node loadline's.
    let labels = [(keys::POOL.into(), "general".into())].into();
    sim.world().create_pool(NodePool {
        labels,
        taints: vec![loadline_types::Taint::no_schedule("theirs", "")],
        ..pool("theirs")
    });
    sim.run_for(HOUR.times(2)).await;
    assert_eq!((sim.count(is_removal), sim.world().tally().cloud_writes), (0, 0), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_nodes_of_a_deleted_pool_are_left_running_and_reported() {
    let sim = crate::draining::two_half_empty_nodes().await;
    sim.world().remove(Kind::Pool, "general");
    sim.world().scale("web", 0);
    sim.run_for(HOUR).await;
    assert_eq!(sim.machines().len(), 2);
    assert!(sim.event_message("Orphaned").contains("CapacityPool general is gone"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_says_once_what_it_would_scale_down() {
    let mut sim = oversized(Settings::default(), &[MEDIUM, LARGE]).await;
    sim.settings.dry_run = true;
    sim.restart_all();
    sim.run_for(MINUTE).await;
    let before = sim.world().tally().clone();
    sim.run_for(HOUR).await;
    let after = sim.world().tally().clone();
    assert_eq!(
        (sim.count(is_removal), after.cloud_writes, after.cluster_writes),
        (1, before.cloud_writes, before.cluster_writes)
    );
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn after_a_day_of_load_a_steady_hour_sees_no_disruption() {
    let sim = week::open();
    week::play(&sim, 24).await;
    assert!(sim.world().tally().deleted.len() > 5);
    assert_eq!(week::changes_when_steady(&sim).await, 0);
    assert!(sim.world().all_running());
    sim.finish();
}

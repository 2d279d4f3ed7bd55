//! Every limit counts what the cloud lists, is deleting, and has taken an order for.

use loadline_types::{KeepReason, Kind, Money, NodePool, Pause, WaitReason, keys};

use crate::*;

const SMALL: &str = "s-2vcpu-4gb";

fn peak(sim: &Simulation) -> usize {
    sim.world().tally().peak_machines["general"]
}

fn peak_hourly(sim: &Simulation) -> Money {
    sim.world().tally().peak_hourly
}

#[tokio::test(start_paused = true)]
async fn a_count_that_is_never_filled_does_not_rise_and_is_withdrawn() {
    for max_nodes in [1, 50] {
        let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.max_nodes = max_nodes).await;
        sim.world().behaviour.stuck.insert(MEDIUM.into());
        sim.world().deploy("web", 1, shape(3_000, 100));
        sim.run_for(HOUR).await;
        let until = Some(sim.world().now() + HOUR.times(2));
        sim.world().set_pause(Some(Pause { removals_only: true, until }));
        sim.run_for(HOUR.times(2)).await;
        assert_eq!(peak(&sim), 1, "{}", sim.story());
        sim.world().scale("web", 0);
        sim.until(HOUR, |world| world.pools().all(|pool| pool.name == "system")).await;
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn an_adopted_pools_unfilled_count_is_withdrawn_after_the_timeout_whoever_raised_it() {
    let sim = cluster_with(Settings::default(), &[], |pool| pool.adopt = vec!["old".into()]).await;
    sim.world().create_pool(NodePool { name: "old".into(), size: MEDIUM.into(), target: 1, ..NodePool::default() });
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().behaviour.stuck.insert(MEDIUM.into());
    sim.world().scale("web", 2);
    sim.until(HOUR, |world| world.machines().len() == 3).await;
    sim.world().scale("web", 1);
    sim.until(HOUR, |world| world.machines().len() == 2).await;

    sim.run_for(HOUR).await;
    sim.world().set_target("old", 2);
    assert!(sim.until(HOUR, |world| world.machines().len() == 2).await >= MINUTE.times(15));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn machines_that_never_joined_count_against_max_nodes_while_they_cannot_be_deleted() {
    let sim = cluster_with(Settings::default(), &[MEDIUM, LARGE], |pool| pool.max_nodes = 1).await;
    sim.world().behaviour.never_joins.extend([MEDIUM.into(), LARGE.into()]);
    sim.world().set_pause(Some(Pause { removals_only: true, until: None }));
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.run_for(HOUR.times(3)).await;
    assert_eq!((peak(&sim), sim.pending_reason_of("web").reason), (1, WaitReason::MaxNodes));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_is_being_deleted_does_not_hide_one_that_is_not_listed_yet() {
    // The system node and three more.
    let sim = cluster_with(with_cost_limit("0.24"), &[MEDIUM], |_| {}).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().behaviour.listed_after = Period::secs(55);
    sim.world().behaviour.shutdown = MINUTE.times(10);
    sim.pool("other", |pool| pool.sizes = vec![MEDIUM.into()]);
    sim.world().scale("web", 2);
    sim.until_event(|event| matches!(event, Event::OrderPlaced { .. })).await;
    let node = sim.nodes().remove(0);
    sim.world().delete_machine_of(&node);
    sim.run_for(Period::secs(10)).await;
    let node_selector = [(keys::POOL.to_owned(), "other".to_owned())].into();
    sim.world().deploy("api", 1, PodShape { node_selector: Clone::clone(&node_selector), ..shape(3_000, 100) });
    sim.run_for(Period::secs(10)).await;
    sim.world().deploy("batch", 1, PodShape { node_selector, ..shape(3_000, 100) });
    sim.run_for(HOUR).await;
    assert!(peak_hourly(&sim) <= "0.24".parse().unwrap(), "{}", sim.story());
    assert_eq!(sim.count(|event| matches!(event, Event::Failed { .. })), 0, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_failed_purchase_is_cleared_away_though_its_pool_is_deleted() {
    for stuck in [false, true] {
        let sim = cluster(&[MEDIUM]).await;
        sim.world().behaviour.never_joins.insert(MEDIUM.into());
        sim.world().behaviour.stuck.extend(stuck.then(|| MEDIUM.into()));
        sim.world().deploy("web", 1, shape(3_000, 100));
        sim.until_event(|event| matches!(event, Event::OrderPlaced { .. })).await;
        sim.world().remove(Kind::Pool, "general");
        sim.until(HOUR, |world| world.machines().len() == 1).await;
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_grows_while_a_delete_hangs_and_the_size_is_not_blamed() {
    for count_falls_late in [false, true] {
        let sim = cluster(&[MEDIUM, LARGE]).await;
        sim.world().deploy("web", 1, shape(3_000, 100));
        sim.until(HOUR, World::all_running).await;
        sim.world().behaviour.shutdown = HOUR.times(24);
        sim.world().behaviour.count_falls_late = count_falls_late;
        let node = sim.nodes().remove(0);
        sim.world().delete_machine_of(&node);
        sim.run_for(MINUTE.times(2)).await;
        sim.world().scale("web", 2);
        sim.until(MINUTE.times(3), World::all_running).await;
        sim.run_for(HOUR).await;
        assert_eq!(sim.bought(), [MEDIUM; 2]);
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_quota_on_cpus_that_refuses_a_large_size_leaves_the_small_ones() {
    let sim = cluster(&[SMALL, LARGE]).await;
    sim.world().behaviour.cpu_quota = Some(7);
    sim.world().capabilities.quota_by_size = true;
    sim.run_for(MINUTE).await;
    sim.world().deploy("wide", 1, shape(6_000, 100));
    sim.run_for(Period::secs(30)).await;
    sim.world().deploy("small", 1, shape(500, 100));
    sim.until(MINUTE.times(2), |world| world.running("small") == 1).await;
    assert_eq!((sim.bought(), sim.pending_reason_of("wide").reason), (vec![SMALL.to_owned()], WaitReason::CloudQuota));

    // With room for two of the three large ones, there is still some for a small one.
    sim.world().behaviour.cpu_quota = Some(21);
    sim.world().scale("wide", 3);
    sim.until(HOUR, |world| world.running("wide") == 2).await;
    sim.world().deploy("more", 3, shape(1_800, 100));
    sim.until(MINUTE.times(2), |world| world.running("more") == 3).await;
    sim.finish();
}

/// One large node for a pod that a small one could hold.
async fn oversized(settings: Settings, max_nodes: u32) -> Simulation {
    let sim = cluster_with(settings, &[SMALL, LARGE], |pool| pool.max_nodes = max_nodes).await;
    sim.world().deploy("wide", 1, shape(6_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().deploy("web", 1, shape(500, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("wide", 0);
    sim
}

#[tokio::test(start_paused = true)]
async fn a_move_that_only_saves_money_waits_at_a_limit_and_says_which() {
    for (settings, max_nodes, limit) in
        [(with_cost_limit("0.17"), 50, "maxHourlyCost"), (Settings::default(), 1, "maxNodes")]
    {
        let mut sim = oversized(settings, max_nodes).await;
        sim.run_for(HOUR).await;
        assert_eq!(sim.bought(), [LARGE]);
        let keep = sim.state().kept()[&sim.nodes()[0]].clone();
        assert!(keep.reason == KeepReason::AtLimit && keep.detail.contains(limit), "{keep:?}");

        sim.settings = with_cost_limit("0.20");
        sim.restart(loadline_state::Role::QuotaGate);
        sim.pool("general", |pool| pool.max_nodes = 2);
        sim.until(HOUR, |world| world.machines() == [SYSTEM, SMALL]).await;
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn drift_passes_the_limits_by_one_node() {
    let sim = cluster_with(with_cost_limit("0.24"), &[MEDIUM], |pool| pool.max_nodes = 3).await;
    sim.world().deploy("web", 3, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.pool("general", |pool| pool.labels = [("team".into(), "shop".into())].into());
    sim.run_for(HOUR.times(2)).await;
    assert_eq!((sim.bought().len(), sim.machines().len(), peak(&sim)), (6, 3, 4));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn no_replacement_is_bought_for_room_that_terminating_pods_are_about_to_free() {
    let sim = cluster_with(Settings::default(), &[SMALL], |pool| pool.scale_down.after = Period::secs(5)).await;
    sim.world().deploy("slow", 0, PodShape { grace_seconds: 600, ..shape(1_100, 100) });
    for replicas in 1..=2 {
        sim.world().scale("slow", replicas);
        sim.until(HOUR, World::all_running).await;
        sim.world().deploy(&format!("web{replicas}"), 1, shape(700, 100));
        sim.until(HOUR, World::all_running).await;
    }
    sim.world().scale("slow", 0);
    sim.until(HOUR, |world| world.machines().len() == 2).await;
    assert_eq!(sim.bought(), [SMALL; 2], "{}", sim.story());
    sim.finish();
}

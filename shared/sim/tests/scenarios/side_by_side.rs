//! One slow thing holds up nothing else.

use loadline_types::{KeepReason, Pause, keys};

use crate::*;

fn in_pool(pool: &str, shape: PodShape) -> PodShape {
    PodShape { node_selector: [(keys::POOL.to_owned(), pool.to_owned())].into(), ..shape }
}

/// Three full nodes in `general`, which may go as soon as they are empty.
async fn three_full_nodes() -> Simulation {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.scale_down.after = Period::secs(5)).await;
    sim.world().deploy("web", 3, in_pool("general", shape(3_000, 100)));
    sim.until(HOUR, World::all_running).await;
    sim
}

async fn web_nodes_go(sim: &Simulation) {
    sim.world().scale("web", 0);
    let left = sim.world().machines().len() - 3;
    sim.until(MINUTE.times(4), |world| world.machines().len() == left).await;
}

#[tokio::test(start_paused = true)]
async fn empty_nodes_do_not_wait_for_a_long_grace_period_in_any_pool() {
    for pool in ["slow", "general"] {
        let sim = three_full_nodes().await;
        sim.pool(pool, |pool| (pool.sizes, pool.scale_down.after) = (vec![MEDIUM.into()], Period::secs(5)));
        sim.world().deploy("encode", 1, in_pool(pool, PodShape { grace_seconds: 3_600, ..shape(3_000, 100) }));
        sim.until(HOUR, World::all_running).await;
        sim.world().scale("encode", 0);
        sim.until_event(|event| matches!(event, Event::Tainted(_))).await;
        web_nodes_go(&sim).await;
        assert_eq!(sim.machines().len(), 1);
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_cannot_reach_its_minimum_holds_up_no_other() {
    let sim = three_full_nodes().await;
    sim.world().behaviour.never_joins.insert(LARGE.into());
    sim.pool("broken", |pool| (pool.sizes, pool.min_nodes) = (vec![LARGE.into()], 1));
    sim.run_for(MINUTE).await;
    web_nodes_go(&sim).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_pending_pods_does_not_starve_scale_down() {
    let sim = three_full_nodes().await;
    sim.world().scale("web", 0);
    for _ in 0..1_200 {
        sim.world().run_job("huge", Period::secs(1), shape(64_000, 100));
        sim.run_for(Period::millis(200)).await;
    }
    assert_eq!(sim.machines().len(), 0);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_hangs_stops_no_repair() {
    let sim = three_full_nodes().await;
    sim.world().behaviour.shutdown = HOUR.times(24);
    for (node, deletes) in sim.nodes().into_iter().zip(1..=2) {
        let condition = ("KernelDeadlock".to_owned(), "True".to_owned());
        let sign = loadline_types::NodeCondition { kind: condition.0.clone(), status: condition.1.clone() };
        sim.pool("general", |pool| {
            pool.repair = Some(loadline_types::Repair {
                conditions: vec![sign],
                stop_above: loadline_types::Share::Percent(100),
                ..Default::default()
            })
        });
        sim.world().edit_node(&node, |node| node.conditions.extend([condition]));
        sim.run_for(HOUR).await;
        assert_eq!(sim.count(|event| matches!(event, Event::Deleted(_))), deletes, "{}", sim.story());
    }
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_kept_nodes_reason_is_renewed_even_while_nothing_may_be_removed() {
    let sim = three_full_nodes().await;
    sim.run_for(MINUTE.times(2)).await;
    assert!(sim.state().kept().values().all(|keep| keep.reason == KeepReason::Needed));
    sim.world().set_pause(Some(Pause { removals_only: true, until: None }));
    sim.world().scale("web", 0);
    sim.run_for(MINUTE).await;
    let kept = sim.state().kept().clone();
    assert!(kept.len() == 3 && kept.values().all(|keep| keep.detail.ends_with("loadline is paused")), "{kept:?}");
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_short_jobs_is_steered_onto_the_nodes_that_it_needs() {
    let sim = cluster(&[MEDIUM]).await;
    (0..6).for_each(|_| sim.world().run_job("burst", MINUTE.times(3), shape(3_000, 100)));
    sim.run_for(MINUTE.times(2)).await;
    assert_eq!(sim.machines().len(), 6);
    for _ in 0..150 {
        sim.world().run_job("short", Period::secs(70), shape(300, 100));
        sim.run_for(Period::secs(10)).await;
    }
    assert_eq!((sim.machines().len(), sim.bought().len(), sim.world().tally().evictions), (1, 6, 0), "{}", sim.story());
    sim.finish();
}

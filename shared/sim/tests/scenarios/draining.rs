//! A drain hurts no workload, whatever happens in the middle of it.

use loadline_sim::{Call, Fault, Simulation, World, shape};
use loadline_state::Event;
use loadline_types::{KeepReason, Kind, Period, PodShape, Protection, Toleration, keys};

use crate::*;

/// Two nodes with one such pod each, where one node would do for both. The pods are not replicas, which would be kept
/// apart.
pub(crate) async fn two_nodes_of(web: PodShape) -> Simulation {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 1, web.clone());
    sim.world().deploy("api", 1, web);
    sim.world().deploy("filler", 2, shape(2_800, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("filler", 0);
    sim
}

pub(crate) async fn two_half_empty_nodes() -> Simulation {
    two_nodes_of(shape(1_000, 100)).await
}

async fn next_to_go(sim: &Simulation) -> String {
    let Event::Remove(removal) = sim.until_event(|event| matches!(event, Event::Remove(_))).await else {
        unreachable!()
    };
    removal.nodes[0].node.clone().unwrap()
}

fn is_untainted(world: &World) -> bool {
    world.cluster.nodes.values().all(|node| node.taints.iter().all(|taint| taint.key != keys::REMOVING))
}

#[tokio::test(start_paused = true)]
async fn a_grace_period_is_kept_and_volumes_detach_before_the_delete() {
    let sim = two_nodes_of(PodShape { grace_seconds: 1_200, ..shape(1_000, 100) }).await;
    sim.world().behaviour.detach = MINUTE.times(3);
    sim.until_event(|event| matches!(event, Event::Evicted { .. })).await;
    assert!(sim.until(HOUR, |world| world.machines().len() == 2).await >= MINUTE.times(23));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_lands_after_the_decision_is_never_lost_with_the_node() {
    let steps: [fn(&Event) -> bool; 4] = [
        |event| matches!(event, Event::DisruptionStarted { .. }),
        |event| matches!(event, Event::Evicted { .. }),
        |event| matches!(event, Event::Drained(_)),
        |event| matches!(event, Event::Deleting(_)),
    ];
    for step in steps {
        let sim = two_half_empty_nodes().await;
        let node = next_to_go(&sim).await;
        sim.until_event(step).await;
        sim.world().place_pod("debug", &node, shape(100, 100));
        sim.run_for(MINUTE.times(2)).await;
        assert!(sim.nodes().contains(&node) && is_untainted(&sim.world()), "{}", sim.story());
        assert!(sim.event_message("RemovalCalledOff").contains("shop/debug"));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_protected_in_mid_drain_is_kept() {
    let sim = two_half_empty_nodes().await;
    let node = next_to_go(&sim).await;
    sim.until_event(|event| matches!(event, Event::Drained(_))).await;
    let protection = Protection { annotation: keys::DO_NOT_DISRUPT.into(), until: None };
    sim.world().edit_node(&node, |node| node.protection = Some(protection));
    sim.run_for(HOUR).await;
    assert!(sim.nodes().contains(&node) && is_untainted(&sim.world()));
    assert_eq!(sim.state().kept()[&node].reason, KeepReason::Protected);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_drain_that_stalls_is_aborted_and_names_its_blocker() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 6, shape(500, 100));
    sim.world().deploy("filler", 3, shape(2_800, 100));
    sim.world().add_pdb("web", 5);
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("filler", 0);
    sim.world().behaviour.pod_start = HOUR.times(24);
    sim.until_event(|event| matches!(event, Event::Aborted { .. })).await;
    sim.run_for(HOUR).await;
    assert!(sim.event_message("RemovalCalledOff").contains("shop/web allows no disruption"));
    assert!(is_untainted(&sim.world()));
    assert_eq!((sim.machines().len(), sim.world().running("web")), (3, 5));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn pods_that_tolerate_the_taint_are_not_evicted_over_and_over() {
    let sim = two_nodes_of(PodShape {
        tolerations: vec![Toleration { key: Some(keys::REMOVING.into()), ..Toleration::default() }],
        ..shape(1_000, 100)
    })
    .await;
    sim.run_for(MINUTE.times(20)).await;
    assert!(sim.world().tally().evictions <= 6 && is_untainted(&sim.world()), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn new_pods_get_a_draining_node_back_instead_of_a_new_one() {
    let sim = two_half_empty_nodes().await;
    sim.until_event(|event| matches!(event, Event::Drained(_))).await;
    sim.world().scale("filler", 1);
    assert!(sim.until(HOUR, World::all_running).await < Period::secs(10));
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (2, 2));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_delete_with_no_reply_never_takes_a_second_node() {
    for delay in [0, 3, 59].map(Period::secs) {
        let sim = two_half_empty_nodes().await;
        sim.world().behaviour.shutdown = MINUTE.times(3);
        sim.world().inject(Call::Delete, Fault::Unanswered(delay), 1);
        sim.run_for(HOUR).await;
        assert_eq!((sim.machines().len(), sim.world().tally().deleted.len()), (1, 1));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_drain_is_aborted_when_the_watch_cache_goes_stale_or_the_pool_is_deleted() {
    for trouble in [
        |world: &mut World| world.behaviour.hung.extend([Kind::Node]),
        |world: &mut World| world.remove(Kind::Pool, "general"),
    ] {
        let sim = two_nodes_of(PodShape { grace_seconds: 600, ..shape(1_000, 100) }).await;
        sim.until_event(|event| matches!(event, Event::Evicted { .. })).await;
        trouble(&mut sim.world());
        sim.run_for(HOUR).await;
        assert!(sim.machines().len() == 2 && is_untainted(&sim.world()), "{}", sim.story());
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn someone_elses_cordon_outlasts_a_drain_that_is_aborted() {
    let sim = two_half_empty_nodes().await;
    let node = next_to_go(&sim).await;
    sim.until_event(|event| matches!(event, Event::Drained(_))).await;
    sim.world().edit_node(&node, |node| node.cordoned = true);
    sim.world().place_pod("debug", &node, shape(100, 100));
    sim.run_for(HOUR).await;
    assert!(sim.world().cluster.nodes[&node].cordoned && is_untainted(&sim.world()));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_drain_is_aborted_when_its_node_pool_is_renamed_or_its_policy_becomes_never() {
    for renamed in [true, false] {
        let sim = two_nodes_of(PodShape { grace_seconds: 600, ..shape(1_000, 100) }).await;
        sim.until_event(|event| matches!(event, Event::Evicted { .. })).await;
        if renamed {
            let name = sim
                .world()
                .pools()
                .find_map(|pool| pool.created_for_capacity_pool().map(|_| pool.name.clone()))
                .unwrap();
            sim.world().rename_pool(&name, "theirs");
        } else {
            sim.pool("general", |pool| pool.scale_down.policy = loadline_types::Policy::Never);
        }
        sim.run_for(HOUR).await;
        assert_eq!((sim.machines().len(), sim.nodes().len()), (2, 2), "{}", sim.story());
        assert!(sim.world().cluster.nodes.values().all(|node| **node == node.without_own_taints()));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_never_gets_a_clear_answer_is_given_up_and_the_node_is_released() {
    let sim = two_half_empty_nodes().await;
    sim.world().inject(Call::Delete, Fault::Error(loadline_cloud::CloudError::Unclear("500".into())), u32::MAX);
    sim.until_event(|event| matches!(event, Event::TerminationAborted { .. })).await;
    sim.until(MINUTE, is_untainted).await;
    assert!(sim.event_message("RemovalCalledOff").contains("no clear answer"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_drain_outlasts_a_restart_of_every_service() {
    let mut sim = two_nodes_of(PodShape { grace_seconds: 240, ..shape(1_000, 100) }).await;
    sim.until_event(|event| matches!(event, Event::Evicted { .. })).await;
    sim.restart_all();
    sim.until(HOUR, |world| world.machines().len() == 2).await;
    let records = sim.records();
    let count = |wanted: fn(&Event) -> bool| records.iter().flat_map(|it| &it.events).filter(|it| wanted(it)).count();
    assert_eq!([count(|it| matches!(it, Event::Remove(_))), count(|it| matches!(it, Event::Aborted { .. }))], [1, 0]);
    sim.finish();
}

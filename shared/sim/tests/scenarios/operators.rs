//! Pauses, other autoscalers, and a cloud that bills by the hour.

use loadline_sim::{World, shape};
use loadline_state::Event;
use loadline_types::{Namespace, NodePool, Object, Pause, PodShape, WaitReason, Workload, WorkloadKey, keys};

use crate::*;

#[tokio::test(start_paused = true)]
async fn a_pause_of_removals_aborts_a_drain_still_buys_and_ends_by_itself() {
    let sim = crate::draining::two_half_empty_nodes().await;
    sim.until_event(|event| matches!(event, Event::Evicted { .. })).await;
    let until = Some(sim.world().now() + HOUR);
    sim.world().set_pause(Some(Pause { removals_only: true, until }));
    sim.run_for(MINUTE).await;
    assert!(sim.world().cluster.nodes.values().all(|node| **node == node.without_own_taints()));
    sim.world().scale("filler", 3);
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("filler", 0);
    assert!(sim.until(HOUR.times(2), |world| world.machines().len() == 2).await > HOUR);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_full_pause_buys_nothing_not_even_what_was_approved() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until_event(|event| matches!(event, Event::Buy(_))).await;
    sim.world().set_pause(Some(Pause { removals_only: false, until: None }));
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.pending_reason_of("web").reason), (0, WaitReason::Paused));
    sim.world().set_pause(None);
    sim.until(MINUTE.times(2), World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_bought_for_a_pod_that_another_autoscalers_pool_could_take() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    let theirs = NodePool {
        name: "theirs".into(),
        size: MEDIUM.into(),
        autoscaled: true,
        bounds: Some((0, 1)),
        ..NodePool::default()
    };
    sim.world().create_pool(theirs);
    sim.run_for(MINUTE.times(2)).await;
    sim.world().deploy("web", 2, shape(3_000, 100));
    sim.world().deploy("wide", 1, shape(7_000, 100));
    sim.run_for(HOUR).await;
    assert_eq!(
        (sim.bought(), sim.pending_reason_of("web").reason),
        (vec![LARGE.to_owned()], WaitReason::OtherAutoscaler)
    );

    // At its maximum, the other autoscaler can do no more.
    sim.world().set_target("theirs", 1);
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.bought(), [LARGE, MEDIUM, MEDIUM]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_autoscaler_that_shows_only_as_a_deployment_is_detected_too() {
    let sim = cluster_with(Default::default(), &[], |pool| pool.adopt = vec!["old".into()]).await;
    sim.world().capabilities.cloud_autoscaler_deployment = Some("cluster-autoscaler".into());
    sim.world().create_pool(NodePool { name: "old".into(), size: MEDIUM.into(), target: 1, ..NodePool::default() });
    sim.world().deploy("cluster-autoscaler-5d8f", 1, PodShape { namespace: "kube-system".into(), ..shape(100, 100) });
    sim.run_for(MINUTE.times(5)).await;
    sim.world().deploy("web", 2, shape(3_000, 100));
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.pending_reason_of("web").reason), (1, WaitReason::OtherAutoscaler));
    sim.world().scale("cluster-autoscaler-5d8f", 0);
    sim.until(MINUTE.times(5), World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn loadline_holds_off_beside_any_autoscaler_but_a_tenants() {
    let sim = cluster(&[MEDIUM]).await;
    let run = |namespace: &str, desired| {
        let id = WorkloadKey { kind: "ReplicaSet".into(), key: Key::new(namespace, "karpenter-5d8f") };
        let autoscaler = Some("karpenter".into());
        sim.world().put(Object::Workload(Workload { autoscaler, ..Workload::new(id, desired) }));
    };
    sim.world().tenant("shop", |_| {});
    run("shop", 1);
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(MINUTE.times(2), World::all_running).await;

    sim.world().scale("web", 0);
    run("nodes", 2);
    sim.run_for(HOUR).await;
    sim.world().scale("web", 2);
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (1, 1));
    assert!(sim.event_message("OtherAutoscaler").contains("nodes/karpenter"));

    let labels = [(keys::IGNORE_AUTOSCALERS.into(), "true".into())].into();
    sim.world().put(Object::Namespace(Namespace { name: "nodes".into(), labels, pause: None, pause_reason: None }));
    sim.until(MINUTE.times(5), World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn where_each_started_hour_is_billed_a_node_goes_near_the_end_of_one() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().capabilities.bills_by_hour = true;
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.run_for(MINUTE.times(65)).await;
    sim.world().scale("web", 0);
    let age = MINUTE.times(65) + sim.until(HOUR, |world| world.machines().len() == 1).await;
    assert!((MINUTE.times(105)..MINUTE.times(120)).contains(&age), "{age}");
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn what_a_dry_run_proposed_just_before_it_ended_holds_up_no_pod() {
    let mut sim = cluster_with(Settings { dry_run: true, ..Settings::default() }, &[MEDIUM], |_| {}).await;
    sim.kill(loadline_state::Role::QuotaGate);
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until_event(|event| matches!(event, Event::Buy(_))).await;
    sim.settings.dry_run = false;
    sim.restart(loadline_state::Role::Sizer);
    sim.restart(loadline_state::Role::ScalerExecutor);
    sim.run_for(MINUTE).await;
    sim.start_service(loadline_state::Role::QuotaGate);
    sim.until(MINUTE.times(5), World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_on_its_way_still_counts_when_its_size_leaves_the_pool() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until_event(|event| matches!(event, Event::OrderPlaced { .. })).await;
    sim.pool("general", |pool| pool.sizes = vec![LARGE.into()]);
    sim.until(MINUTE.times(2), World::all_running).await;
    assert_eq!(sim.bought(), [MEDIUM]);
    sim.finish();
}

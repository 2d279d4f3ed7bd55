//! Pending pods get nodes, once.

use std::sync::Arc;

use loadline_journal::Replay;
use loadline_sim::{Simulation, World, shape};
use loadline_state::{Event, Record, Settings};
use loadline_types::{Labels, NodePool, Object, Period, PodShape, Pool, Resources, Taint, Toleration, WaitReason};

use crate::*;

#[tokio::test(start_paused = true)]
async fn pods_that_come_while_nodes_boot_take_the_room_that_is_on_its_way() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 4, shape(1_000, 512));
    sim.run_for(Period::secs(20)).await;
    sim.world().scale("web", 6);
    let took = sim.until(HOUR, World::all_running).await;
    assert!(took < Period::secs(80), "{took}");
    assert_eq!(sim.bought(), [MEDIUM; 2]);
    assert!(sim.event_message("NodeBought").contains("s-4vcpu-8gb in pool general, at $0.07143 an hour"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_idle_cluster_writes_nothing_but_heartbeats() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 3, shape(1_000, 512));
    sim.world().deploy("huge", 1, shape(99_000, 512));
    sim.run_for(MINUTE.times(20)).await;
    let before = (sim.count(|event| *event != Event::Alive), sim.world().tally().clone());
    sim.run_for(HOUR).await;
    let after = (sim.count(|event| *event != Event::Alive), sim.world().tally().clone());
    assert_eq!(
        (after.0, after.1.cluster_writes, after.1.cloud_writes),
        (before.0, before.1.cluster_writes, before.1.cloud_writes)
    );
    assert!(
        after.1.cloud_reads - before.1.cloud_reads <= 60,
        "one read of the cloud a minute leaves its allowance for writes"
    );
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn pods_that_no_node_can_help_get_a_reason_and_hold_up_no_other() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("huge", 1, shape(100, i64::MAX));
    sim.world().deploy(
        "picky",
        1,
        PodShape { node_selector: [("disk".into(), "ssd".into())].into(), ..shape(100, 100) },
    );
    sim.world().deploy("web", 2, shape(1_000, 512));
    sim.until(HOUR, |world| world.running("web") == 2).await;
    assert_eq!(
        (sim.pending_reason_of("huge").reason, sim.pending_reason_of("picky").reason),
        (WaitReason::TooLarge, WaitReason::NoMatchingPool)
    );
    assert!(sim.event_message("TooLarge").contains("memory"));
    assert_eq!(sim.bought(), [MEDIUM]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn steering_keeps_a_tight_plan_that_the_scheduler_would_spoil() {
    let mut nodes = Vec::new();
    for steer in [true, false] {
        let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.scale_up.steer = steer).await;
        sim.world().deploy("small", 52, shape(300, 100));
        sim.world().deploy("wide", 4, shape(3_800, 100));
        sim.until(HOUR, World::all_running).await;
        assert!(sim.world().cluster.nodes.values().all(|node| !node.cordoned));
        nodes.push(sim.bought().len());
        sim.finish();
    }
    assert!(nodes[0] == 8 && nodes[1] > 8, "{nodes:?}");
}

#[tokio::test(start_paused = true)]
async fn on_cluster_api_a_node_that_is_ready_between_two_lists_is_steered_too() {
    for boot in 3..14 {
        for late_provider_ids in [false, true] {
            let sim = Simulation::on_cluster_api(Settings::default(), &[MEDIUM]);
            {
                let mut world = sim.world();
                (world.behaviour.boot, world.behaviour.late_provider_ids) = (Period::secs(boot), late_provider_ids);
                world.capabilities.machine_label.take_if(|_| !late_provider_ids);
                let pool = Pool { name: "general".into(), adopt: vec![MEDIUM.into()], ..Pool::default() };
                world.put(Object::Pool(Arc::new(pool)));
            }
            sim.run_for(MINUTE).await;
            sim.world().deploy("small", 52, shape(300, 100));
            sim.world().deploy("wide", 4, shape(3_800, 100));
            sim.until(HOUR, World::all_running).await;
            assert_eq!(sim.bought(), [MEDIUM; 8], "a boot of {boot} s, late provider IDs: {late_provider_ids}");
            sim.finish();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_size_that_is_smaller_than_listed_is_bought_in_vain_only_once() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    sim.world().behaviour.real_allocatable.insert(MEDIUM.into(), Resources::from_iter([("memory", 5 << 30)]));
    for _ in 0..2 {
        sim.world().deploy("db", 1, shape(1_000, 5_800));
        sim.until(HOUR, World::all_running).await;
        sim.world().scale("db", 0);
        sim.until(HOUR, |world| world.machines().len() == 1).await;
    }
    assert_eq!(sim.bought(), [MEDIUM, LARGE, LARGE]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_ready_before_its_gpus_or_its_network_is_not_bought_again() {
    let network = Taint::no_schedule("example.com/network", "");
    let sim = cluster_with(Settings::default(), &["gpu-*"], |pool| pool.startup_taints = vec![network.clone()]).await;
    sim.world().behaviour.startup_taint = Some((network.clone(), MINUTE.times(4)));
    sim.world().behaviour.gpus_after = Some(MINUTE.times(8));
    let mut train = shape(1_000, 1_024);
    train.requests.set("nvidia.com/gpu", 1);
    train.tolerations = vec![Toleration { key: Some("nvidia.com/gpu".into()), ..Toleration::default() }];
    sim.world().deploy("train", 1, train);
    sim.run_for(MINUTE.times(5)).await;
    assert!(sim.world().cluster.nodes.values().all(|node| !node.cordoned), "a hold has a limit");
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.bought().len(), 1);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn when_the_scheduler_disagrees_one_node_is_tried_and_then_ever_more_slowly() {
    let sim =
        cluster_with(Settings::default(), &[MEDIUM], |pool| (pool.min_nodes, pool.scale_up.steer) = (1, false)).await;
    sim.world().behaviour.unschedulable.insert("odd".into());
    sim.world().deploy("odd", 3, shape(500, 100));
    sim.run_for(MINUTE).await;
    assert_eq!((sim.pending_reason_of("odd").reason, sim.bought().len()), (WaitReason::HasRoom, 1));
    sim.run_for(MINUTE.times(2)).await;
    assert_eq!(sim.bought().len(), 2);
    sim.run_for(HOUR.times(3)).await;
    assert!(sim.bought().len() <= 11, "{}", sim.story());
    assert!(sim.event_message("NotLanding").contains("the scheduler did not put it on the node provisioned for it"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_adopted_pool_grows_with_its_own_labels_and_taints_unless_the_cloud_autoscales_it() {
    let sim = cluster_with(Settings::default(), &[], |pool| pool.adopt = vec!["db".into()]).await;
    let (labels, taints): (Labels, _) = ([("tier".into(), "db".into())].into(), vec![Taint::no_schedule("tier", "db")]);
    let db = NodePool {
        name: "db".into(),
        size: LARGE.into(),
        labels: labels.clone(),
        taints,
        autoscaled: true,
        ..NodePool::default()
    };
    sim.world().create_pool(db);
    sim.world().deploy(
        "db",
        1,
        PodShape { node_selector: labels, tolerations: vec![Toleration::default()], ..shape(2_000, 100) },
    );
    sim.world().deploy("web", 1, shape(100, 100));
    sim.run_for(MINUTE.times(3)).await;
    assert_eq!(sim.pending_reason_of("db").reason, WaitReason::OtherAutoscaler);
    assert_eq!(sim.world().cluster.pools["general"].status.as_ref().unwrap().condition.reason, "OtherAutoscaler");
    assert_eq!(sim.world().tally().cloud_writes, 0);

    sim.world().set_autoscaled("db", false);
    sim.until(HOUR, |world| world.running("db") == 1).await;
    assert_eq!(
        (sim.bought(), sim.pending_reason_of("web").reason),
        (vec![LARGE.to_owned()], WaitReason::NoMatchingPool)
    );
    assert_eq!(sim.world().pools().count(), 2);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_changes_nothing_says_each_thing_once_and_leaves_no_backlog() {
    let mut sim =
        cluster_with(Settings { dry_run: true, ..Settings::default() }, &[MEDIUM], |pool| pool.min_nodes = 1).await;
    sim.world().deploy("web", 9, shape(1_000, 512));
    sim.run_for(HOUR).await;
    let tally = sim.world().tally().clone();
    assert_eq!((tally.cloud_writes, tally.cluster_writes), (0, 0));
    assert_eq!(sim.count(|event| matches!(event, Event::Buy(_))), 3);
    assert_eq!(sim.state().hourly_cost().unwrap().to_string(), "0.01786");

    sim.world().scale("web", 2);
    sim.run_for(MINUTE).await;
    sim.settings.dry_run = false;
    sim.restart_all();
    sim.until(HOUR, World::all_running).await;
    sim.run_for(HOUR).await;
    assert_eq!(sim.bought(), [MEDIUM]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_altered_decision_fails_the_replay() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    sim.world().deploy("web", 1, shape(1_000, 512));
    sim.until(HOUR, World::all_running).await;
    let (records, mut replay) = (sim.records(), Replay::new(&Simulation::logics()));
    let plan = records.iter().find(|record| matches!(record.events[0], Event::Buy(_))).unwrap().seq;
    for record in &records {
        let mut record = Record::clone(record);
        if let Event::Buy(buy) = &mut record.events[0] {
            buy.size = LARGE.into();
        }
        replay.read(Arc::new(record));
    }
    let first = replay.finish().0.differences.remove(0);
    assert_eq!(first.seq, plan);
    assert!(first.to_string().contains("recorded: purchase #1: one s-8vcpu-16gb"), "{first}");
}

#[tokio::test(start_paused = true)]
async fn a_batch_too_large_for_one_message_is_bought_whole_and_once() {
    let sim = cluster_with(Settings::default(), &[LARGE], |pool| pool.max_nodes = 100).await;
    sim.world().deploy(&"w".repeat(240), 2_200, shape(10, 10));
    sim.run_for(MINUTE).await;
    assert!(sim.records().iter().all(|record| loadline_types::encoded_len(record) < 512_000));
    assert!(sim.records().iter().filter(|record| matches!(record.events[0], Event::Buy(_))).count() > 1);
    assert_eq!(sim.bought().len(), 20);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_purchase_whose_pods_have_gone_is_not_ordered() {
    let mut sim = cluster(&[MEDIUM]).await;
    sim.restart(loadline_state::Role::ScalerExecutor);
    sim.world().deploy("web", 3, shape(3_000, 100));
    sim.until_event(|event| matches!(event, loadline_state::Event::Approved { .. })).await;
    sim.world().scale("web", 1);
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.bought(), [MEDIUM]);
    sim.finish();
}

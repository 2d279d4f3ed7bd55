//! Nodes that are of no use are not bought again and again.

use loadline_types::{Kind, Resources, Taint, WaitReason};

use crate::*;

fn late_agent(sim: &Simulation, label_after: Period) {
    let (key, value) = ("example.com/inspected".to_owned(), "true".to_owned());
    sim.world().behaviour.late_label = Some((key.clone(), value.clone(), label_after));
    let node_selector = [(key, value)].into();
    sim.world().daemon_set("agent", PodShape { priority: 2_000_001_000, node_selector, ..shape(600, 128) });
}

#[tokio::test(start_paused = true)]
async fn gpus_that_never_show_lead_to_no_dearer_size_and_to_ever_fewer_tries() {
    let sim = cluster(&["gpu-*"]).await;
    sim.world().behaviour.gpus_after = None;
    sim.world().deploy("train", 1, training());
    sim.run_for(HOUR.times(4)).await;
    let bought = sim.bought();
    assert!(bought.len() <= 7 && bought.iter().all(|size| *size == bought[0]), "{bought:?}");

    sim.world().behaviour.gpus_after = Some(MINUTE);
    sim.until(HOUR, World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn machines_that_never_join_at_any_size_lead_to_one_dearer_machine_at_most() {
    let sizes = [MEDIUM, LARGE, "c-4", "c-8", "c-16"];
    let sim = cluster_with(Settings::default(), &sizes, |pool| pool.scale_up.timeout = MINUTE.times(2)).await;
    sim.world().behaviour.never_joins.extend(sizes.map(String::from));
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.run_for(HOUR.times(2)).await;
    let bought = sim.bought();
    assert!(bought.len() <= 8 && bought.iter().filter(|size| *size != MEDIUM).eq(["c-4"]), "{bought:?}");
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_that_has_never_shown_a_gpu_has_not_lost_one() {
    let sim = cluster_with(Settings::default(), &["gpu-h100x1*"], |pool| pool.min_nodes = 1).await;
    // As under a DRA driver.
    sim.world().behaviour.gpus_after = Some(HOUR.times(100));
    for node in sim.nodes() {
        sim.world().delete_machine_of(&node);
    }
    sim.run_for(HOUR.times(4)).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (2, 1), "{}", sim.story());
    assert_eq!(sim.count(|event| matches!(event, Event::Unhealthy { .. })), 0);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_label_that_nodes_gain_late_is_learned_and_its_daemon_set_gets_room() {
    let sim = cluster_with(Settings::default(), &["s-*"], |pool| pool.scale_down.after = Period::secs(5)).await;
    late_agent(&sim, Period::secs(20));
    sim.world().deploy("web", 1, shape(1_700, 128));
    sim.run_for(HOUR).await;
    assert!(sim.world().all_running() && sim.bought().len() == 2, "{}", sim.story());
    let node = sim.nodes().remove(0);
    assert!(sim.world().cluster.nodes[&node].allocatable.get(Resources::CPU) >= 2_300);
    sim.finish();
}

/// Does this to each node once it runs a pod, for an hour.
async fn spoiling_each_node(sim: &Simulation, spoil: impl Fn(&mut World, &str)) {
    for _ in 0..360 {
        sim.run_for(Period::secs(10)).await;
        for node in sim.nodes() {
            let mut world = sim.world();
            if world.pods_on(&node).any(|pod| pod.key.name().starts_with("web")) {
                spoil(&mut world, &node);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_lands_and_is_preempted_counts_as_not_landing() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    // An operator's own pod for each node, which no DaemonSet announces.
    let agent = PodShape { priority: 1_000, ..shape(2_000, 100) };
    spoiling_each_node(&sim, |world, node| {
        world.preempt_for(&agent, node);
        world.place_pod(&format!("agent-{node}"), node, agent.clone());
    })
    .await;
    assert!(sim.bought().len() <= 5, "{}", sim.story());
    let wait = sim.pending_reason_of("web");
    assert!(wait.reason == WaitReason::NotLanding && wait.detail.contains("preempted"), "{wait:?}");
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_pool_whose_new_nodes_go_unused_slows_down_and_still_serves_other_namespaces() {
    for deleted in [false, true] {
        let sim = cluster(&[MEDIUM]).await;
        sim.world().deploy("web", 1, shape(3_000, 100));
        spoiling_each_node(&sim, |world, node| {
            if deleted {
                return world.delete_machine_of(node);
            }
            world.edit_node(node, |node| node.taints.push(Taint::no_schedule("example.com/quarantine", "")));
            let pod = world.pods_on(node).next().unwrap().key.clone();
            world.remove(Kind::Pod, pod.as_str());
        })
        .await;
        assert!(sim.bought().len() <= 6, "{}", sim.story());
        assert_eq!(sim.pending_reason_of("web").reason, WaitReason::UnusedNodes);

        sim.world().deploy("api", 1, PodShape { namespace: "bank".into(), ..shape(3_000, 100) });
        sim.until(MINUTE.times(3), |world| world.running("api") == 1).await;
        sim.until(HOUR, World::all_running).await;
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn short_jobs_do_not_slow_their_pool() {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.scale_down.after = Period::secs(5)).await;
    sim.world().deploy("job", 0, shape(3_000, 100));
    for replicas in [1, 3, 2, 1, 4, 1, 2, 5] {
        sim.world().scale("job", replicas);
        sim.until(MINUTE.times(3), World::all_running).await;
        sim.world().scale("job", 0);
        sim.run_for(Period::secs(40).times(replicas.into())).await;
    }
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_count_that_someone_keeps_lowering_is_raised_ever_more_seldom() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    sim.world().behaviour.listed_after = MINUTE;
    sim.world().deploy("web", 1, shape(3_000, 100));
    for _ in 0..120 {
        sim.run_for(Period::secs(30)).await;
        let own =
            sim.world().pools().find(|pool| pool.created_for_capacity_pool().is_some()).map(|pool| pool.name.clone());
        if let Some(name) = own {
            sim.world().set_target(&name, 0);
        }
    }
    assert_eq!(sim.bought(), [MEDIUM; 5], "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn pods_that_find_room_before_their_node_is_there_do_not_slow_their_pool() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("v0", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    for version in 1..=5 {
        sim.world().deploy(&format!("v{version}"), 1, shape(3_000, 100));
        sim.run_for(Period::secs(20)).await;
        sim.world().scale(&format!("v{}", version - 1), 0);
        sim.run_for(MINUTE.times(14)).await;
    }
    assert_eq!((sim.bought().len(), sim.count(|event| matches!(event, Event::TrialOver { used: false, .. }))), (6, 0));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_is_always_aborted_is_bought_ever_more_seldom() {
    let sim = cluster_with(Settings::default(), &[MEDIUM, LARGE], |pool| {
        pool.scale_down.after = Period::secs(5);
        pool.scale_down.eviction_cost = Default::default();
    })
    .await;
    sim.world().deploy("web", 1, shape(1_000, 100));
    sim.world().deploy("filler", 1, shape(6_000, 100));
    sim.until(HOUR, World::all_running).await;
    // No successor gets ready, so each drain is aborted once its replacement is there.
    let usual = std::mem::replace(&mut sim.world().behaviour.pod_start, HOUR.times(1_000));
    sim.world().scale("filler", 0);
    sim.run_for(HOUR.times(12)).await;
    let wasted = sim.bought().iter().filter(|size| *size == MEDIUM).count();
    assert!((2..=5).contains(&wasted), "{wasted} replacements\n{}", sim.story());
    assert_eq!(sim.machines(), [LARGE]);

    sim.world().behaviour.pod_start = usual;
    sim.until(HOUR.times(24), |world| !world.machines().contains(&LARGE)).await;
    sim.finish();
}

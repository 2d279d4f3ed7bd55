//! Unhealthy nodes are rebooted once, then replaced, and never all at once.

use loadline_sim::{Call, Fault, Simulation, World, shape};
use loadline_state::{Event, Role, Settings};
use loadline_types::{
    Key, NodePool, NodeTerm, Object, Period, Protection, Repair, RepairStep, Requirement, Toleration, Volume, keys,
};

use crate::*;

fn both_steps() -> Option<Repair> {
    Some(Repair { steps: Some(vec![RepairStep::Reboot, RepairStep::Replace]), ..Repair::default() })
}

/// Four full nodes, at `maxNodes` and at the cost limit. Also returns the first node's name.
async fn full_pool(repair: Option<Repair>) -> (Simulation, String) {
    let settings = Settings { max_hourly_cost: Some("0.31".parse().unwrap()), ..Settings::default() };
    let sim = cluster_with(settings, &[MEDIUM], |pool| (pool.max_nodes, pool.repair) = (4, repair)).await;
    sim.world().deploy("web", 4, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    let node = sim.nodes().remove(0);
    (sim, node)
}

fn reboots(sim: &Simulation) -> usize {
    sim.world().tally().rebooted.len()
}

#[tokio::test(start_paused = true)]
async fn a_node_that_is_not_ready_is_rebooted_once_after_its_wait_and_takes_pods_again() {
    let (sim, node) = full_pool(both_steps()).await;
    sim.world().break_node(&node);
    sim.run_for(MINUTE.times(9)).await;
    assert_eq!(reboots(&sim), 0);
    sim.run_for(HOUR).await;
    assert_eq!((reboots(&sim), sim.bought().len()), (1, 4), "{}", sim.story());
    let node = sim.world().cluster.nodes[&node].clone();
    assert!(node.taints.is_empty() && node.rebooted.is_some());
    assert!(sim.story().contains("the reboot has cured"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_incurable_node_is_replaced_even_at_the_limits() {
    // With no steps given, this cloud does not reboot.
    for (repair, expected_reboots) in [(both_steps(), 1), (None, 0)] {
        let (sim, node) = full_pool(repair).await;
        sim.world().behaviour.incurable.insert(node.clone());
        sim.world().break_node(&node);
        sim.until(HOUR, |world| !world.cluster.nodes.contains_key(&node) && world.all_running()).await;
        sim.run_for(HOUR).await;
        assert_eq!((reboots(&sim), sim.bought().len(), sim.machines().len()), (expected_reboots, 5, 4));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_goes_at_a_deadline_though_a_pdb_or_a_sold_out_size_stands_in_the_way() {
    let (sim, node) = full_pool(None).await;
    sim.world().add_pdb("web", 4);
    sim.world().behaviour.sold_out.insert(MEDIUM.into());
    sim.world().break_node(&node);
    sim.until(HOUR, |world| !world.cluster.nodes.contains_key(&node)).await;
    sim.world().behaviour.sold_out.clear();
    sim.until(HOUR, World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_flapping_node_is_rebooted_only_once_even_if_the_journal_is_lost() {
    for wiped in [false, true] {
        let (sim, node) = full_pool(Some(Repair { steps: Some(vec![RepairStep::Reboot]), ..Repair::default() })).await;
        for _ in 0..4 {
            sim.world().break_node(&node);
            sim.run_for(MINUTE.times(40)).await;
            sim.world().fix_node(&node);
            sim.run_for(MINUTE.times(5)).await;
            if wiped {
                sim.wipe_journal();
            }
        }
        assert_eq!(reboots(&sim), 1);
        assert!(sim.event_message("RepairWithheld").contains("no further step"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_reboot_is_not_sent_again_after_a_crash_or_a_lost_reply() {
    for moment in [0, 210, 260, 350, 2_000] {
        let (mut sim, node) = full_pool(both_steps()).await;
        sim.world().inject(Call::Reboot, Fault::Unanswered(Period::ZERO), u32::from(moment == 2_000));
        sim.world().break_node(&node);
        sim.until_event(|event| matches!(event, Event::Rebooting(_))).await;
        sim.run_for(Period::millis(moment)).await;
        sim.restart(Role::ScalerExecutor);
        sim.run_for(HOUR).await;
        assert_eq!((reboots(&sim), sim.bought().len()), (1, 4), "{moment}\n{}", sim.story());
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_gpu_is_timed_from_its_loss_and_the_node_is_drained_before_its_reboot() {
    let sim = cluster_with(Settings::default(), &["gpu-h100x8*"], |pool| pool.repair = both_steps()).await;
    let mut train = shape(1_000, 1_024);
    train.requests.set("nvidia.com/gpu", 1);
    train.tolerations = vec![Toleration { key: Some("nvidia.com/gpu".into()), ..Toleration::default() }];
    sim.pool("general", |pool| pool.max_nodes = 1);
    sim.world().deploy("train", 2, train);
    sim.run_for(HOUR).await;
    let node = sim.nodes().remove(0);
    let gpus = |count| sim.world().edit_node(&node, |node| node.allocatable.set("nvidia.com/gpu", count));

    gpus(0);
    sim.run_for(MINUTE).await;
    gpus(8);
    sim.run_for(HOUR).await;
    assert_eq!(reboots(&sim), 0, "a restart of the device plugin is no fault");

    gpus(7);
    sim.until_event(|event| matches!(event, Event::Rebooting(_))).await;
    assert_eq!(sim.world().pods_on(&node).count(), 0);
    sim.until(HOUR, World::all_running).await;
    assert_eq!((reboots(&sim), sim.bought().len()), (1, 1));
    assert!(sim.story().contains("has 7 of 8 GPUs"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn with_half_the_nodes_sick_or_the_watch_cache_stale_repair_stops_and_says_so() {
    let (mut sim, node) = full_pool(both_steps()).await;
    let other = sim.nodes().remove(1);
    sim.world().break_node(&node);
    sim.world().break_node(&other);
    sim.run_for(HOUR).await;
    let condition = sim.world().cluster.pools["general"].status.clone().unwrap().condition;
    assert!(condition.reason == "RepairStopped" && condition.message.contains("more than 20%"), "{condition:?}");

    sim.kill(Role::PodObserver);
    sim.run_for(MINUTE.times(2)).await;
    sim.world().fix_node(&other);
    sim.run_for(HOUR).await;
    assert!(sim.state().circuit_breakers()["general"].contains("stale"));
    assert_eq!((reboots(&sim), sim.world().tally().deleted.len()), (0, 0));

    // One node is always allowed, though it is a quarter of the pool.
    sim.start_service(Role::PodObserver);
    sim.run_for(HOUR).await;
    assert_eq!(sim.world().tally().rebooted, [node]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_be_repaired_is_left_alone_and_holds_up_no_other() {
    let (sim, local) = full_pool(Some(Repair { stop_above: "100%".parse().unwrap(), ..Repair::default() })).await;
    let (protected, plain) = (sim.nodes().remove(1), sim.nodes().remove(2));
    let here = NodeTerm { labels: vec![Requirement::equals(keys::HOSTNAME, &local)], name: Vec::new() };
    let claim = Some(Key::new("shop", "data"));
    let volume =
        Volume { name: "disk".into(), claim, node_affinity: Some(vec![here]), node_local: true, ..Volume::default() };
    sim.world().put(Object::Volume(volume));
    let protection = Protection { annotation: keys::DO_NOT_DISRUPT.into(), until: None };
    sim.world().edit_node(&protected, |node| node.protection = Some(protection));
    [&local, &protected, &plain].into_iter().for_each(|node| sim.world().break_node(node));
    sim.run_for(HOUR.times(2)).await;
    let nodes = sim.nodes();
    assert!(nodes.contains(&local) && nodes.contains(&protected) && !nodes.contains(&plain), "{}", sim.story());
    assert!(sim.state().health_problem(&local).unwrap().withheld.as_ref().unwrap().contains("the volume disk"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_adopted_pool_is_repaired_only_once_repair_is_given() {
    let sim = cluster_with(Settings::default(), &[], |pool| {
        pool.adopt = vec!["old".into()];
        (pool.scale_up.enabled, pool.scale_down.policy) = (false, loadline_types::Policy::Never);
    })
    .await;
    sim.world().create_pool(NodePool { name: "old".into(), size: MEDIUM.into(), target: 2, ..NodePool::default() });
    sim.run_for(MINUTE.times(3)).await;
    let node = sim.nodes().remove(0);
    sim.world().behaviour.incurable.insert(node.clone());
    sim.world().break_node(&node);
    sim.run_for(HOUR).await;
    assert_eq!(sim.world().tally().cloud_writes, 0);

    sim.pool("general", |pool| pool.repair = both_steps());
    sim.run_for(HOUR).await;
    assert_eq!((reboots(&sim), sim.machines().len(), sim.nodes().contains(&node)), (1, 2, false), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_repair_that_keeps_being_aborted_buys_one_replacement_and_passes_the_limits_once() {
    let sign = loadline_types::NodeCondition { kind: "KernelDeadlock".into(), status: "True".into() };
    let repair = Repair { conditions: vec![sign], stop_above: "100%".parse().unwrap(), ..Repair::default() };
    let (sim, node) = full_pool(Some(repair)).await;
    sim.world().add_pdb("web", 9);
    sim.world().scale("web", 9);
    for node in [node, sim.nodes().remove(1)] {
        sim.world().edit_node(&node, |node| drop(node.conditions.insert("KernelDeadlock".into(), "True".into())));
    }
    sim.run_for(HOUR.times(4)).await;
    assert!(sim.count(|event| matches!(event, Event::Aborted { .. })) > 2);
    assert_eq!(sim.bought().len(), 5, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_reboot_at_min_nodes_buys_nothing() {
    let sim =
        cluster_with(Settings::default(), &[MEDIUM], |pool| (pool.min_nodes, pool.repair) = (2, both_steps())).await;
    sim.run_for(MINUTE.times(20)).await;
    let node = sim.nodes().remove(0);
    sim.world().break_node(&node);
    sim.run_for(HOUR).await;
    assert_eq!((reboots(&sim), sim.bought().len()), (1, 2), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_with_gpus_gets_forty_minutes_to_come_back_from_its_reboot() {
    let sim = cluster_with(Settings::default(), &["gpu-l40s*"], |pool| pool.repair = both_steps()).await;
    sim.world().deploy("train", 1, training());
    sim.until(HOUR, World::all_running).await;
    let node = sim.nodes().remove(0);
    sim.world().behaviour.incurable.insert(node.clone());
    sim.world().break_node(&node);
    sim.until_event(|event| matches!(event, Event::Rebooted { .. })).await;
    let took = sim.until(HOUR, |world| !world.cluster.nodes.contains_key(&node)).await;
    assert!(took >= MINUTE.times(40), "{took}\n{}", sim.story());
    sim.finish();
}

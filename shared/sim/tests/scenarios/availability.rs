//! Saving money takes no workload down.

use loadline_state::Role;
use loadline_types::KeepReason;

use crate::*;

/// Provisions `nodes` nodes, each with a filler pod and whatever `place` deploys, and then removes the fillers.
pub(crate) async fn thinned_out(
    nodes: u32,
    edit: impl FnOnce(&mut Pool),
    place: impl Fn(&mut World, u32),
) -> Simulation {
    let sim = cluster_with(Settings::default(), &[MEDIUM], edit).await;
    sim.world().behaviour.pod_start = Period::secs(20);
    sim.world().deploy("filler", 0, shape(2_500, 100));
    for node in 0..nodes {
        sim.world().scale("filler", node + 1);
        sim.until(HOUR, World::all_running).await;
        place(&mut sim.world(), node);
        sim.until(HOUR, World::all_running).await;
    }
    sim.world().scale("filler", 0);
    sim
}

fn lone(world: &mut World, node: u32) {
    world.deploy(&format!("lone{node}"), 1, shape(1_000, 100));
}

fn has_nodes(count: usize) -> impl Fn(&World) -> bool {
    move |world| world.machines().len() == count + 1
}

fn nobody_went_down(sim: &Simulation) {
    let tally = sim.world().tally().clone();
    assert!(tally.outages.is_empty() && tally.downtime.is_empty(), "{:?}\n{}", tally.outages, sim.story());
    assert!(sim.world().cluster.pods().all(|pod| !pod.released));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_lone_pod_is_evicted_once_its_successor_is_ready_even_under_a_minimum_of_one() {
    for guarded in [false, true] {
        let sim = thinned_out(3, |_| {}, lone).await;
        (0..3).filter(|_| guarded).for_each(|node| sim.world().add_pdb(&format!("lone{node}"), 1));
        sim.until(HOUR, has_nodes(1)).await;
        assert_eq!(sim.world().tally().evictions, 2, "{}", sim.story());
        nobody_went_down(&sim);
    }
}

#[tokio::test(start_paused = true)]
async fn replicas_go_one_at_a_time_across_disruptions_and_end_on_two_nodes() {
    let at_once = |pool: &mut Pool| pool.scale_down.at_once = loadline_types::Share::Percent(100);
    let sim = thinned_out(4, at_once, |world, node| world.deploy("web", node + 1, shape(800, 100))).await;
    let never_two_missing = |world: &World| {
        assert!(world.running("web") >= 3);
        has_nodes(2)(world)
    };
    sim.until(HOUR, never_two_missing).await;
    sim.run_for(HOUR).await;
    assert_eq!(sim.machines().len(), 2);
    assert!(
        sim.state().kept().values().any(|keep| keep.detail.contains("its other replicas")),
        "{:?}",
        sim.state().kept()
    );
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn a_disruption_whose_successor_is_never_ready_is_aborted_and_its_pod_returned_to_its_replica_set() {
    let sim = thinned_out(2, |_| {}, lone).await;
    sim.world().behaviour.never_ready.extend(["lone0".into(), "lone1".into()]);
    sim.until_event(|event| matches!(event, Event::Aborted { .. })).await;
    sim.run_for(Period::secs(30)).await;
    assert_eq!((sim.machines().len(), sim.world().tally().evictions), (2, 0));
    assert_eq!(sim.world().cluster.pods().len(), 2);
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn a_surge_survives_a_crash_or_a_wiped_journal_at_any_moment() {
    for (wipes, after) in
        [false, true].into_iter().flat_map(|wipes| [0, 12, 18, 30, 15_000, 21_500].map(|it| (wipes, it)))
    {
        let mut sim = thinned_out(2, |_| {}, lone).await;
        sim.until_event(|event| matches!(event, Event::DisruptionStarted { .. })).await;
        sim.run_for(Period::millis(after)).await;
        if wipes {
            sim.wipe_journal()
        } else {
            sim.restart(Role::ScalerExecutor)
        }
        sim.until(HOUR, has_nodes(1)).await;
        assert_eq!(sim.world().cluster.pods().len(), 2);
        nobody_went_down(&sim);
    }
}

fn database(world: &mut World, node: u32, allows_downtime: bool) {
    world.stateful_set(&format!("db{node}"), 1, PodShape { allows_downtime, grace_seconds: 30, ..shape(1_000, 100) });
}

#[tokio::test(start_paused = true)]
async fn a_lone_stateful_set_keeps_its_node_with_its_price_unless_it_allows_downtime() {
    let sim = thinned_out(2, |_| {}, |world, node| database(world, node, false)).await;
    sim.run_for(HOUR).await;
    let keep = sim.state().kept()[&sim.nodes()[0]].clone();
    assert_eq!((sim.machines().len(), keep.reason), (2, KeepReason::SingleReplica));
    assert!(keep.detail.contains("$48.00 a month") && keep.detail.contains("loadline.dev/allow-downtime"), "{keep:?}");
    nobody_went_down(&sim);

    let sim = thinned_out(2, |_| {}, |world, node| database(world, node, node == 1)).await;
    sim.until(HOUR, has_nodes(1)).await;
    assert_eq!(sim.world().tally().outages, ["db1"]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn drift_moves_a_lone_stateful_set_once_and_before_the_pods_beside_it() {
    let sim = cluster(&[MEDIUM]).await;
    database(&mut sim.world(), 0, false);
    sim.world().deploy("web", 2, shape(1_200, 100));
    sim.until(HOUR, World::all_running).await;
    sim.pool("general", |pool| pool.labels = [("team".into(), "shop".into())].into());
    let Event::Evicted { pods, .. } = sim.until_event(|event| matches!(event, Event::Evicted { .. })).await else {
        panic!()
    };
    assert!(pods.len() == 1 && pods[0].name().starts_with("db0"), "{pods:?}");
    sim.run_for(Period::secs(29)).await;
    assert_eq!(sim.world().tally().evictions, 1);
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (2, 1));
    assert_eq!(sim.world().tally().outages, ["db0"]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn nothing_is_bought_or_evicted_for_a_drain_that_admission_would_stop() {
    let sim = cluster(&["s-2vcpu-4gb", LARGE]).await;
    sim.world().deploy("pad", 1, shape(6_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().deploy("broker", 1, shape(300, 100));
    sim.world().deploy("web", 2, shape(300, 100));
    sim.world().behaviour.unevictable.insert("broker".into());
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("pad", 0);
    sim.run_for(HOUR.times(2)).await;
    assert!(sim.count(|event| matches!(event, Event::Aborted { why, .. } if why.contains("admission"))) > 0);
    assert_eq!((sim.bought().len(), sim.world().tally().evictions), (1, 0));
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn a_node_leaves_the_load_balancers_after_its_drain_and_well_before_its_delete() {
    let sim = thinned_out(2, |_| {}, lone).await;
    sim.until(HOUR, has_nodes(1)).await;
    let at = |wanted: fn(&Event) -> bool| sim.records().iter().find(|it| it.events.iter().any(wanted)).unwrap().now;
    let excluded = at(|event| matches!(event, Event::LeftLoadBalancers(_)));
    assert!(at(|event| matches!(event, Event::Evicted { .. })) < excluded);
    assert!(excluded + Period::secs(30) <= at(|event| matches!(event, Event::Deleting(_))));
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn a_tenant_at_its_limit_gets_the_successor_too() {
    let sim = thinned_out(2, |_| {}, lone).await;
    sim.world().tenant("shop", |tenant| tenant.limits = [("cpu".into(), 2_000)].into());
    sim.until(HOUR, has_nodes(1)).await;
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn replicas_that_were_together_move_to_one_cheaper_node() {
    let sim = cluster(&["s-2vcpu-4gb", LARGE]).await;
    sim.world().deploy("pad", 1, shape(6_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().deploy("web", 2, shape(300, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("pad", 0);
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.machines()), (2, vec!["s-2vcpu-4gb".to_owned()]), "{}", sim.story());
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn a_replica_that_stays_unready_keeps_its_siblings_node_and_no_other() {
    let place = |world: &mut World, node: u32| match node {
        0 => world.deploy("web", 1, shape(300, 100)),
        _ => world.deploy("big", 1, shape(1_300, 100)),
    };
    let sim = thinned_out(2, |_| {}, place).await;
    sim.world().behaviour.never_ready.insert("web".into());
    sim.world().scale("web", 2);
    sim.run_for(HOUR).await;
    let mut reasons: Vec<_> = sim.state().kept().values().map(|keep| keep.reason).collect();
    reasons.dedup();
    assert!(reasons.contains(&KeepReason::DisruptionBudget) && !reasons.contains(&KeepReason::Waiting), "{reasons:?}");
    assert!(sim.state().unneeded().is_empty());
    nobody_went_down(&sim);
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_is_slow_to_end_does_not_stall_the_drain_of_its_sibling() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().behaviour.pod_start = Period::secs(20);
    sim.world().stateful_set("db", 2, PodShape { grace_seconds: 600, ..shape(500, 100) });
    sim.until(HOUR, World::all_running).await;
    sim.pool("general", |pool| pool.labels = [("team".into(), "shop".into())].into());
    sim.run_for(HOUR).await;
    assert_eq!((sim.count(|event| matches!(event, Event::Aborted { .. })), sim.bought().len()), (0, 2));
    assert_eq!(sim.machines().len(), 1);
    nobody_went_down(&sim);
}

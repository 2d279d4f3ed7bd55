//! Nodes that an operator asks to go, or that are too old.

use loadline_sim::{Simulation, World, shape};
use loadline_types::{KeepReason, NodeRequest, Pause, Policy, Protection, RemoveReason, Repair};

use crate::*;

async fn three_busy_nodes(policy: Policy) -> (Simulation, Vec<String>) {
    let sim =
        cluster_with(Settings::default(), &[MEDIUM], |pool| (pool.scale_down.policy, pool.max_nodes) = (policy, 3))
            .await;
    sim.world().deploy("web", 3, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    let nodes = sim.nodes();
    (sim, nodes)
}

fn ask(sim: &Simulation, node: &str, request: Option<NodeRequest>) {
    sim.world().edit_node(node, |node| node.requested_disruption = request);
}

fn moves(sim: &Simulation, reason: RemoveReason) -> usize {
    sim.count(|event| matches!(event, Event::Remove(removal) if removal.reason == reason))
}

#[tokio::test(start_paused = true)]
async fn a_full_pool_is_replaced_one_node_at_a_time_whatever_its_policy() {
    for policy in [Policy::Consolidate, Policy::WhenEmpty, Policy::Never] {
        let (sim, old) = three_busy_nodes(policy).await;
        old.iter().for_each(|node| ask(&sim, node, Some(NodeRequest::Replace)));
        let is_done = |world: &World| {
            assert!(world.machines().len() <= 5, "the system node, three and one more");
            old.iter().all(|node| !world.cluster.nodes.contains_key(node))
        };
        sim.until(MINUTE.times(20), is_done).await;
        sim.run_for(HOUR).await;
        assert_eq!((sim.bought().len(), sim.machines().len(), moves(&sim, RemoveReason::Requested)), (6, 3, 3));
        assert!(sim.world().tally().outages.is_empty());
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_drained_node_is_removed_on_request_and_one_that_is_replaced_gets_a_successor_though_empty() {
    let (sim, old) = three_busy_nodes(Policy::Never).await;
    sim.world().scale("web", 0);
    sim.world().edit_node(&old[0], |node| node.cordoned = true);
    sim.run_for(HOUR).await;
    assert_eq!(sim.state().cluster.drained_nodes()[0].name, old[0]);
    ask(&sim, &old[0], Some(NodeRequest::Remove));
    ask(&sim, &old[1], Some(NodeRequest::Replace));
    sim.run_for(MINUTE.times(15)).await;
    assert!(sim.nodes().iter().all(|node| !old[..2].contains(node)), "{}", sim.story());
    assert_eq!((sim.bought().len(), sim.machines().len()), (4, 2));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_request_heeds_protection_and_can_be_withdrawn() {
    let (sim, old) = three_busy_nodes(Policy::Consolidate).await;
    sim.world().edit_node(&old[0], |node| node.protection = Some(Protection { annotation: "a".into(), until: None }));
    old[..2].iter().for_each(|node| ask(&sim, node, Some(NodeRequest::Replace)));
    sim.until_event(|event| matches!(event, Event::Remove(_))).await;
    ask(&sim, &old[1], None);
    sim.run_for(HOUR).await;
    assert_eq!((sim.nodes(), sim.world().tally().evictions), (old.clone(), 0));
    assert_eq!(sim.state().kept()[&old[0]].reason, KeepReason::Protected);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_is_replaced_once_it_is_older_than_its_pool_allows() {
    let (sim, old) = three_busy_nodes(Policy::WhenEmpty).await;
    sim.pool("general", |pool| pool.max_node_age = Some(HOUR.times(3)));
    sim.run_for(HOUR.times(2)).await;
    assert_eq!(sim.nodes(), old);
    sim.run_for(HOUR.times(3)).await;
    assert_eq!((sim.bought().len(), sim.machines().len(), moves(&sim, RemoveReason::Expired)), (6, 3, 3));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_is_called_off_buys_no_second_successor() {
    let steps: [fn(&Event) -> bool; 2] =
        [|event| matches!(event, Event::OrderPlaced { .. }), |event| matches!(event, Event::Arrived { .. })];
    for step in steps {
        let (sim, old) = three_busy_nodes(Policy::Never).await;
        ask(&sim, &old[0], Some(NodeRequest::Replace));
        sim.until_event(step).await;
        sim.world().set_pause(Some(Pause { removals_only: true, until: None }));
        sim.run_for(MINUTE.times(10)).await;
        assert!(sim.nodes().contains(&old[0]), "{}", sim.story());
        sim.world().set_pause(None);
        sim.run_for(HOUR.times(2)).await;
        assert!(!sim.nodes().contains(&old[0]), "{}", sim.story());
        assert_eq!((sim.bought().len(), sim.machines().len()), (4, 3));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_successor_is_of_the_same_size_though_a_cheaper_one_would_do() {
    let (sim, old) = three_busy_nodes(Policy::Never).await;
    sim.pool("general", |pool| pool.sizes.push("s-2vcpu-4gb".into()));
    sim.world().scale("web", 0);
    sim.world().deploy("small", 3, shape(100, 100));
    ask(&sim, &old[0], Some(NodeRequest::Replace));
    sim.until(HOUR, |world| !world.cluster.nodes.contains_key(&old[0])).await;
    assert_eq!(sim.machines(), [MEDIUM; 3]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_request_waits_is_not_taken_for_dead_while_it_reboots() {
    let (sim, old) = three_busy_nodes(Policy::Never).await;
    sim.world().place_pod("bare", &old[0], shape(10, 10));
    ask(&sim, &old[0], Some(NodeRequest::Replace));
    sim.run_for(MINUTE.times(5)).await;
    sim.world().break_node(&old[0]);
    sim.run_for(MINUTE.times(3)).await;
    sim.world().fix_node(&old[0]);
    sim.run_for(HOUR).await;
    assert_eq!((sim.nodes(), sim.bought().len()), (old, 3));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_dead_node_gets_a_successor_only_if_that_is_asked_for() {
    for (request, nodes) in [(NodeRequest::Replace, 3), (NodeRequest::Remove, 2)] {
        let (sim, old) = three_busy_nodes(Policy::Never).await;
        sim.pool("general", |pool| pool.repair = Some(Repair { steps: Some(Vec::new()), ..Repair::default() }));
        sim.world().scale("web", 0);
        sim.world().break_node(&old[0]);
        sim.run_for(MINUTE).await;
        ask(&sim, &old[0], Some(request));
        sim.run_for(HOUR).await;
        assert!(!sim.nodes().contains(&old[0]), "{}", sim.story());
        assert_eq!(sim.machines().len(), nodes, "{}", sim.story());
        sim.finish();
    }
}

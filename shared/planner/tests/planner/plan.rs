//! Waiting pods, removals and replacements, decided together.

use loadline_planner::plan;
use loadline_types::*;

use crate::{play::*, scene::*};

fn outline(scene: &Scene) -> (Vec<String>, Vec<(String, RemoveReason)>) {
    let snapshot = scene.snapshot();
    let plan = plan(&snapshot);
    assert_eq!(plan.unplaceable, []);
    let removed = plan.remove.iter().map(|(at, reason)| (snapshot.hosts[*at].node.name.clone(), *reason));
    (bought(&snapshot, &plan.add), removed.collect())
}

#[test]
fn a_full_node_is_traded_for_one_that_also_holds_the_waiting_pods() {
    let mut scene = Scene::new();
    scene.node("n1", "general", "small");
    scene.run(1, &app("api", 2_000), "n1");
    scene.wait(1, &app("web", 2_000));
    assert_eq!(outline(&scene), (vec!["general/medium".into()], vec![("n1".into(), RemoveReason::Replaced)]));
}

#[test]
fn a_pool_at_max_nodes_trades_up_to_place_more_pods() {
    let mut scene = Scene::new();
    scene.pool("general").max_nodes = 1;
    scene.node("n1", "general", "small");
    scene.run(1, &app("api", 2_000), "n1");
    scene.wait(1, &app("web", 5_000));
    assert_eq!(outline(&scene).0, ["general/large"]);
}

#[test]
fn a_poor_replacement_does_not_ride_on_a_good_removal() {
    let mut scene = Scene::new();
    scene.size("newer", 171_000, resources(4_000, 8_192));
    scene.node("n1", "general", "medium");
    scene.node("n2", "general", "large");
    scene.run(1, &app("web", 3_000), "n1");
    assert_eq!(outline(&scene), (vec![], vec![("n2".into(), RemoveReason::Empty)]));
}

#[test]
fn an_owner_that_is_not_in_the_input_is_taken_to_exist() {
    let mut scene = Scene::new();
    scene.node("n1", "general", "large");
    scene.run(1, &app("web", 100), "n1");
    scene.cluster.workloads.clear();
    assert_eq!(outline(&scene).0, ["general/small"]);
}

#[test]
fn a_large_cluster_is_planned_pass_by_pass_to_the_end() {
    let mut scene = Scene::new();
    for node in (0..40).map(|at| format!("n{at}")) {
        scene.node(&node, "general", "large");
        scene.run(3, &app("web", 500), &node);
    }
    scene.wait(8, &app("api", 500));
    let (added, removed) = outline(&scene);
    assert_eq!((added.len(), removed.len()), (0, 32));
}

/// The most pods that can run, and the least that they then cost, by dynamic programming over every subset of them.
fn optimum(scene: &Scene) -> (usize, i64) {
    let (snapshot, pods) = (scene.snapshot(), scene.cluster.pods().collect::<Vec<_>>());
    let sets = 1_usize << pods.len();
    let load = |name: &str| -> Vec<i64> {
        let amounts: Vec<i64> =
            pods.iter().map(|it| scene.cluster.shape(it.shape).unwrap().requests.get(name)).collect();
        (0..sets).map(|set| (0..pods.len()).filter(|at| set >> at & 1 == 1).map(|at| amounts[at]).sum()).collect()
    };
    let (cpu, memory) = (load("cpu"), load("memory"));
    let price = |set: usize, room: &Resources, price: Option<Money>| {
        price.filter(|_| cpu[set] <= room.get("cpu") && memory[set] <= room.get("memory")).map(Money::millionths)
    };
    let on = |node: &str| (0..pods.len()).filter(|at| pods[*at].node() == Some(node)).map(|at| 1 << at).sum::<usize>();
    // By set: the cheapest one node for it. An old node keeps its own pods, so no set can use it twice.
    let one_node: Vec<Option<i64>> = (0..sets)
        .map(|set| {
            let kept = snapshot.hosts.iter().filter(|host| set & on(&host.node.name) == on(&host.node.name));
            let old = kept.filter_map(|host| price(set, &host.node.allocatable, host.member.as_ref()?.price));
            old.chain(snapshot.offers.iter().filter_map(|offer| price(set, &offer.allocatable, offer.price))).min()
        })
        .collect();
    let mut cheapest = one_node.clone();
    for _ in 1..scene.cluster.pools["general"].max_nodes {
        for set in (1..sets).rev() {
            let parts = std::iter::successors(Some(set), |part| Some((part - 1) & set).filter(|part| *part > 0));
            cheapest[set] =
                parts.filter_map(|part| Some(one_node[part]? + cheapest[set ^ part]?)).chain(cheapest[set]).min();
        }
    }
    let running: usize = snapshot.hosts.iter().map(|host| on(&host.node.name)).sum();
    let answers = (0..sets).filter(|set| set & running == running);
    answers.filter_map(|set| Some((pods.len() - set.count_ones() as usize, cheapest[set]?))).min().unwrap()
}

#[test]
fn a_dozen_pods_and_a_handful_of_nodes_get_the_exact_optimum() {
    for seed in 0..60 {
        let dice = &mut Dice(seed);
        let mut scene = Scene::new();
        scene.size("compute", 260_000, resources(8_000, 8_192));
        scene.size("memory", 230_000, resources(3_000, 24_576));
        scene.size("old", 170_000, resources(4_000, 8_192));
        let pool = scene.pool("general");
        pool.sizes = ["small", "medium", "large", "compute", "memory"].map(Into::into).into();
        (pool.max_nodes, pool.scale_down.min_saving) = (dice.pick(&[4, 5, 12]), 0);
        let nodes = 1 + dice.below(4);
        for at in 0..12 {
            let mut shape = |cpu, memory| {
                let requests = resources(100 * (1 + dice.below(cpu) as i64), 256 * (1 + dice.below(memory) as i64));
                Shape { requests, ..app(&format!("app{at}"), 0) }
            };
            if at < nodes {
                scene.run(1, &shape(20, 16), &format!("n{at}"));
                scene.node(&format!("n{at}"), "general", dice.pick(&["small", "old", "old", "large"]));
            } else {
                scene.wait(1, &shape(60, 40));
            }
        }
        let snapshot = scene.snapshot();
        let plan = plan(&snapshot);
        let kept: Money = plan.kept.iter().filter_map(|(at, _)| snapshot.hosts[*at].member.as_ref()?.price).sum();
        let found = (plan.unplaceable.len(), kept.millionths() + cost(&snapshot, &plan.add));
        assert_eq!(found, optimum(&scene), "seed {seed}");
    }
}

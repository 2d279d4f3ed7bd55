//! Tests `plan`, which decides pending pods, removals and replacements together.

use loadline_planner::plan;
use loadline_types::*;

use crate::{fixture::*, simulate::*};

fn added_and_removed(fixture: &Fixture) -> (Vec<String>, Vec<(String, RemoveReason)>) {
    let snapshot = fixture.snapshot();
    let plan = plan(&snapshot);
    assert_eq!(plan.unplaceable, []);
    let removed = plan.remove.iter().map(|(index, reason)| (snapshot.hosts[*index].node.name.clone(), *reason));
    (size_names(&snapshot, &plan.add), removed.collect())
}

#[test]
fn a_full_node_is_traded_for_one_that_also_holds_the_pending_pods() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("api", 2_000), "n1");
    fixture.add_pending(1, &app("web", 2_000));
    assert_eq!(
        added_and_removed(&fixture),
        (vec!["general/medium".into()], vec![("n1".into(), RemoveReason::Replaced)])
    );
}

#[test]
fn a_pool_at_max_nodes_trades_up_to_place_more_pods() {
    let mut fixture = Fixture::new();
    fixture.pool("general").max_nodes = 1;
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("api", 2_000), "n1");
    fixture.add_pending(1, &app("web", 5_000));
    assert_eq!(added_and_removed(&fixture).0, ["general/large"]);
}

#[test]
fn a_poor_replacement_does_not_hide_behind_a_good_removal() {
    let mut fixture = Fixture::new();
    fixture.size("newer", 171_000, resources(4_000, 8_192));
    fixture.node("n1", "general", "medium");
    fixture.node("n2", "general", "large");
    fixture.add_running(1, &app("web", 3_000), "n1");
    assert_eq!(added_and_removed(&fixture), (vec![], vec![("n2".into(), RemoveReason::Empty)]));
}

#[test]
fn an_owner_that_is_not_in_the_input_is_taken_to_exist() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "large");
    fixture.add_running(1, &app("web", 100), "n1");
    fixture.cluster.workloads.clear();
    assert_eq!(added_and_removed(&fixture).0, ["general/small"]);
}

#[test]
fn a_large_cluster_is_planned_pass_by_pass_to_the_end() {
    let mut fixture = Fixture::new();
    for node in (0..40).map(|index| format!("n{index}")) {
        fixture.node(&node, "general", "large");
        fixture.add_running(3, &app("web", 500), &node);
    }
    fixture.add_pending(8, &app("api", 500));
    let (added, removed) = added_and_removed(&fixture);
    assert_eq!((added.len(), removed.len()), (0, 32));
}

/// The most pods that can run, and the least that they then cost, by dynamic programming over every subset of them.
fn optimum(fixture: &Fixture) -> (usize, i64) {
    let (snapshot, pods) = (fixture.snapshot(), fixture.cluster.pods().collect::<Vec<_>>());
    let sets = 1_usize << pods.len();
    let load = |name: &str| -> Vec<i64> {
        let amounts: Vec<i64> =
            pods.iter().map(|pod| fixture.cluster.shape(pod.shape).unwrap().requests.get(name)).collect();
        (0..sets)
            .map(|set| (0..pods.len()).filter(|index| set >> index & 1 == 1).map(|index| amounts[index]).sum())
            .collect()
    };
    let (cpu, memory) = (load("cpu"), load("memory"));
    let price = |set: usize, room: &Resources, price: Option<Money>| {
        price.filter(|_| cpu[set] <= room.get("cpu") && memory[set] <= room.get("memory")).map(Money::millionths)
    };
    let on = |node: &str| {
        (0..pods.len()).filter(|index| pods[*index].node() == Some(node)).map(|index| 1 << index).sum::<usize>()
    };
    // By set: the cheapest one node for it. An old node keeps its own pods, so no set can use it twice.
    let one_node: Vec<Option<i64>> = (0..sets)
        .map(|set| {
            let kept = snapshot.hosts.iter().filter(|host| set & on(&host.node.name) == on(&host.node.name));
            let old = kept.filter_map(|host| price(set, &host.node.allocatable, host.member.as_ref()?.price));
            old.chain(snapshot.offers.iter().filter_map(|offer| price(set, &offer.allocatable, offer.price))).min()
        })
        .collect();
    let mut cheapest = one_node.clone();
    for _ in 1..fixture.cluster.pools["general"].max_nodes {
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
        let rng = &mut Rng(seed);
        let mut fixture = Fixture::new();
        fixture.size("compute", 260_000, resources(8_000, 8_192));
        fixture.size("memory", 230_000, resources(3_000, 24_576));
        fixture.size("old", 170_000, resources(4_000, 8_192));
        let pool = fixture.pool("general");
        pool.sizes = ["small", "medium", "large", "compute", "memory"].map(Into::into).into();
        (pool.max_nodes, pool.scale_down.min_saving) = (rng.pick(&[4, 5, 12]), 0);
        let nodes = 1 + rng.below(4);
        for index in 0..12 {
            let mut shape = |cpu, memory| {
                let requests = resources(100 * (1 + rng.below(cpu) as i64), 256 * (1 + rng.below(memory) as i64));
                PodShape { requests, ..app(&format!("app{index}"), 0) }
            };
            if index < nodes {
                fixture.add_running(1, &shape(20, 16), &format!("n{index}"));
                fixture.node(&format!("n{index}"), "general", rng.pick(&["small", "old", "old", "large"]));
            } else {
                fixture.add_pending(1, &shape(60, 40));
            }
        }
        let snapshot = fixture.snapshot();
        let plan = plan(&snapshot);
        let kept: Money = plan.kept.iter().filter_map(|(index, _)| snapshot.hosts[*index].member.as_ref()?.price).sum();
        let found = (plan.unplaceable.len(), kept.millionths() + cost(&snapshot, &plan.add));
        assert_eq!(found, optimum(&fixture), "seed {seed}");
    }
}

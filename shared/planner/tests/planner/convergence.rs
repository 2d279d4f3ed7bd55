//! Checks that repeated consolidation, against a scheduler that spreads, makes a cluster cheap and then stable.

use loadline_planner::{PlannedDisruption, Scope, can_drain, consolidate};
use loadline_types::*;

use crate::{fixture::*, simulate::*};

/// Name, price in millionths, thousandths of a CPU and MiB, in the proportions of a real price list.
const SIZES: [(&str, i64, i64, i64); 8] = [
    ("basic-2", 35_710, 1_900, 2_560),
    ("basic-4", 71_430, 3_900, 6_144),
    ("basic-8", 142_860, 7_900, 13_312),
    ("compute-8", 250_000, 7_900, 13_312),
    ("compute-16", 500_000, 15_900, 28_672),
    ("general-8", 375_000, 7_900, 28_672),
    ("memory-2", 125_000, 1_900, 13_312),
    ("memory-4", 250_000, 3_900, 28_672),
];

impl Fixture {
    /// Binds the pod to the node that it leaves emptiest, as kube-scheduler's default scoring would.
    fn schedule(&mut self, pod: &Key, tainted: &[String]) -> bool {
        let requests = |pod: &Pod| &self.cluster.shape(pod.shape).expect("a shape").requests;
        let wanted = requests(self.cluster.pod(pod).expect("a pod"));
        let emptiness = |node: &Node| {
            let here = || self.cluster.pods().filter(|other| other.node() == Some(&node.name)).map(requests);
            let shares = [Resources::CPU, Resources::MEMORY].map(|name| {
                let free = node.allocatable.get(name) - here().chain([wanted]).map(|it| it.get(name)).sum::<i64>();
                (free >= 0).then(|| free * 10_000 / node.allocatable.get(name))
            });
            shares.into_iter().sum::<Option<i64>>()
        };
        let open = self.cluster.nodes.values().rev().filter(|node| !tainted.contains(&node.name));
        let best = open.filter_map(|node| Some((emptiness(node)?, node.name.clone()))).max_by_key(|(score, _)| *score);
        best.map(|(_, node)| self.bind(pod, &node)).is_some()
    }

    /// Finds the unneeded nodes, then disrupts some. Returns whether it disrupted any.
    fn consolidation_pass(&mut self, at_once: usize) -> bool {
        let before = self.clone();
        let snapshot = before.snapshot();
        let names = |disruption: &PlannedDisruption| {
            disruption.remove.iter().map(|index| snapshot.hosts[*index].node.name.clone()).collect::<Vec<_>>()
        };
        let first: Vec<String> = consolidate(&snapshot, &Scope::default()).disruptions.iter().flat_map(names).collect();
        let at_once = Some([("general".to_owned(), at_once)].into());
        let scope = Scope { only: Some(first.iter().cloned().collect()), at_once, first, ..Scope::default() };
        let disruptions = consolidate(&snapshot, &scope).disruptions;
        assert_eq!(disruptions.is_empty(), scope.first.is_empty(), "a node is unneeded, and never goes");
        let tainted: Vec<String> = disruptions.iter().flat_map(names).collect();
        disruptions.iter().flat_map(|it| &it.add).for_each(|node| drop(self.add_node_of(&snapshot.offers[node.offer])));
        if let [only] = &disruptions[..] {
            let leaving: Vec<&str> = tainted.iter().map(String::as_str).collect();
            assert!(can_drain(&self.snapshot(), &leaving), "the executor would abort {only:?}");
        }

        for node in &tainted {
            let mut pods = self.evict(node);
            pods.sort_by_key(|pod| {
                let requests =
                    &before.cluster.shape(before.cluster.pod(pod).expect("a pod").shape).expect("a shape").requests;
                (-requests.get(Resources::CPU), -requests.get(Resources::MEMORY))
            });
            assert!(pods.iter().all(|pod| self.schedule(pod, &tainted)), "a pod of {node} is stranded");
        }
        tainted.iter().for_each(|node| drop(self.cluster.nodes.remove(node)));
        !disruptions.is_empty()
    }
}

/// What thirty nodes end up costing, as a percentage of the cost of planning their pods from nothing.
fn converged_cost_percent(seed: u64) -> i64 {
    let rng = &mut Rng(seed);
    let mut fixture = Fixture::default();
    SIZES.iter().for_each(|&(name, price, cpu, memory)| fixture.size(name, price, resources(cpu, memory)));
    fixture.pool("general");
    for name in (0..12).map(|index| format!("app{index}")) {
        let requests = resources(rng.pick(&[100, 200, 250, 500, 1_000]), rng.pick(&[128, 256, 512, 1_024, 2_048]));
        fixture.add_pending(3 + rng.below(14), &PodShape { requests, ..app(&name, 0) });
    }
    let from_nothing = cost(&fixture.snapshot(), &fixture.plan_scale_up().add);
    let usual = rng.pick(&["basic-4", "basic-8", "compute-8"]);
    for name in (0..30).map(|index| format!("n{index}")) {
        fixture.node(&name, "general", if seed.is_multiple_of(2) { usual } else { rng.pick(&SIZES).0 });
    }
    assert!(request_for_all(&fixture.snapshot()).pods.iter().all(|pod| fixture.schedule(pod, &[])));
    assert!((0..80).any(|_| !fixture.consolidation_pass(1 + seed as usize / 2 % 2)), "seed {seed} never settles");
    (fixture.hourly_cost() * 100 + from_nothing - 1) / from_nothing
}

#[test]
fn thirty_nodes_strand_no_pod_and_settle_near_the_cost_of_starting_from_nothing() {
    let mut percents: Vec<i64> = (0..60).map(converged_cost_percent).collect();
    percents.sort_unstable();
    let within_a_tenth = percents.iter().filter(|percent| **percent <= 110).count();
    println!("median {}%, worst {}%, {within_a_tenth} of 60 within 110%", percents[30], percents[59]);
    assert!(percents[30] <= 105 && within_a_tenth >= 54 && percents[59] <= 120, "{percents:?}");
}

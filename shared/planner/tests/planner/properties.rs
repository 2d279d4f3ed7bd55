//! Tests the planner's invariants on seeded random clusters.

use std::collections::BTreeSet;

use loadline_planner::{NewNode, Scope, consolidate, fits, plan, plan_scale_up};
use loadline_types::{keys::HOSTNAME, *};

use crate::{fixture::*, simulate::*};

const APPS: [&str; 5] = ["api", "cache", "db", "queue", "web"];

fn random_shape(rng: &mut Rng, name: &str, with_spread: bool) -> PodShape {
    let requests = resources(rng.pick(&[200, 500, 900, 1_300, 2_500]), rng.pick(&[256, 1_024, 3_000]));
    let mut shape = PodShape { requests, priority: rng.pick(&[0, 0, 1]), ..app(name, 0) };
    let (other, key) = (rng.pick(&APPS), rng.pick(&[HOSTNAME, ZONE]));
    match rng.below(10) {
        0 => shape.anti_affinity.push(term(name, HOSTNAME)),
        1 => shape.anti_affinity.push(term(other, key)),
        2 => shape.node_selector = labels(ZONE, "b"),
        3 => shape.host_ports.push(HostPort { port: 80, protocol: "TCP".into(), ip: None }),
        4 if with_spread => shape.affinity.push(term(other, key)),
        5 | 6 if with_spread => shape.spread.push(Spread { min_domains: rng.pick(&[1, 2]), ..spread(name, key) }),
        _ => {}
    }
    shape
}

/// Each running pod passed the filters when it was bound. `ordered` admits the rules that depend on the order.
fn random_fixture(seed: u64, nodes: usize, pods: usize, ordered: bool) -> Fixture {
    let rng = &mut Rng(seed);
    let mut fixture = Fixture::new();
    fixture.zones(&["a", "b"]);
    fixture.pool("a").sizes = vec!["small".into(), "large".into()];
    fixture.pool("b").sizes = vec!["medium".into()];
    fixture.pool("a").max_nodes = rng.pick(&[nodes as u32 + 1, 50, 50]);
    fixture.pool("b").max_nodes = rng.pick(&[nodes as u32 + 1, 50]);
    let shapes = APPS.map(|name| random_shape(rng, name, ordered));
    for node in (0..nodes).map(|index| format!("n{index}")) {
        fixture.node(&node, rng.pick(&["a", "b"]), rng.pick(&["small", "medium", "large"]));
        for _ in 0..rng.below(4) {
            fixture.add_pending(1, &shapes[rng.below(shapes.len())]);
            let pod = request_for_all(&fixture.snapshot()).pods.remove(0);
            if !fixture.bind_all(vec![(pod.clone(), node.clone())]).is_empty() {
                fixture.cluster.remove(Kind::Pod, pod.as_str());
            }
        }
    }
    (0..pods).for_each(|_| fixture.add_pending(1, &shapes[rng.below(shapes.len())]));
    fixture
}

fn listed(add: &[NewNode], place: &[(Key, usize)], unplaceable: &[(Key, PendingCause)]) -> Vec<Key> {
    let assigned = add.iter().flat_map(|node| &node.pods).chain(place.iter().map(|(pod, _)| pod));
    let mut pods: Vec<Key> = assigned.chain(unplaceable.iter().map(|(pod, _)| pod)).cloned().collect();
    pods.sort();
    pods
}

#[test]
fn every_pod_is_accounted_for_once_and_passes_the_filters_on_its_node() {
    for seed in 0..120 {
        let fixture = random_fixture(seed, seed as usize % 6, [7, 60][seed as usize % 2], true);
        let (snapshot, answer) = (fixture.snapshot(), fixture.plan_scale_up());
        assert_eq!(
            listed(&answer.add, &answer.on_existing_nodes, &answer.unplaceable),
            request_for_all(&snapshot).pods,
            "seed {seed}"
        );
        // The scheduler fills the room that there is before the new nodes arrive, or after.
        let stranded = [true, false].map(|room_first| {
            let mut after = fixture.clone();
            let on_hosts = after.apply_plan(&snapshot, &[], &answer.on_existing_nodes);
            let mut assignments = if room_first { after.bind_all(on_hosts) } else { on_hosts };
            assignments.extend(after.apply_plan(&snapshot, &answer.add, &[]));
            after.bind_all(assignments).len()
        });
        assert!(stranded.contains(&0), "seed {seed}: {stranded:?}");
    }
}

#[test]
fn the_order_of_the_request_makes_no_difference() {
    for seed in 0..30 {
        let fixture = random_fixture(seed, 3, [7, 60][seed as usize % 2], true);
        let snapshot = fixture.snapshot();
        let mut request = request_for_all(&snapshot);
        let answer = plan_scale_up(&snapshot, &request);
        request.pods.reverse();
        request.pods.extend(request.pods.first().cloned());
        assert_eq!(plan_scale_up(&snapshot, &request), answer, "seed {seed}");
    }
}

#[test]
fn asking_again_while_the_nodes_are_coming_provisions_nothing_more() {
    for seed in 0..120 {
        let fixture = random_fixture(seed, seed as usize % 6, [7, 60][seed as usize % 2], true);
        let (answer, mut after) = (fixture.plan_scale_up(), fixture.clone());
        let on_hosts = after.apply_plan(&fixture.snapshot(), &[], &answer.on_existing_nodes);
        let pending = after.bind_all(on_hosts);
        let mut snapshot = after.snapshot();
        for (pod, node) in pending {
            snapshot
                .hosts
                .iter_mut()
                .filter(|host| host.node.name == node)
                .for_each(|it| it.reserved.push(pod.clone()));
        }
        for (index, node) in answer.add.iter().enumerate() {
            let host = Host::coming(&format!("c{index}"), &snapshot.offers[node.offer]);
            snapshot.hosts.push(Host { reserved: node.pods.clone(), ..host });
        }
        let mut request = request_for_all(&snapshot);
        request.pods.retain(|pod| answer.unplaceable.iter().all(|(left, _)| left != pod));
        assert_eq!(plan_scale_up(&snapshot, &request).add, [], "seed {seed}");
    }
}

#[test]
fn a_plan_is_reachable_and_planning_again_on_its_result_changes_nothing() {
    for seed in 0..80 {
        let fixture = random_fixture(seed, [3, 4, 4, 16][seed as usize % 4], seed as usize % 5, false);
        let (snapshot, mut after) = (fixture.snapshot(), fixture.clone());
        let answer = plan(&snapshot);
        let hosts: BTreeSet<usize> =
            answer.remove.iter().map(|it| it.0).chain(answer.kept.iter().map(|it| it.0)).collect();
        assert_eq!((hosts.len(), answer.remove.len() + answer.kept.len()), (snapshot.hosts.len(), hosts.len()));
        for (host, _) in &answer.remove {
            after.evict(&snapshot.hosts[*host].node.name);
            after.cluster.nodes.remove(&snapshot.hosts[*host].node.name);
        }
        let due = request_for_all(&after.snapshot()).pods;
        assert_eq!(listed(&answer.add, &answer.on_existing_nodes, &answer.unplaceable), due, "seed {seed}");
        let assignments = after.apply_plan(&snapshot, &answer.add, &answer.on_existing_nodes);
        assert_eq!(after.bind_all(assignments), [], "seed {seed}");
        let again = plan(&after.snapshot());
        assert_eq!((again.add, again.on_existing_nodes, again.remove), (vec![], vec![], vec![]), "seed {seed}");
    }
}

#[test]
fn the_disruptions_of_one_answer_are_valid_together_and_each_alone() {
    let mut tried = 0;
    for seed in 0..60 {
        let fixture = random_fixture(seed, 12, 0, true);
        let snapshot = fixture.snapshot();
        let answer = consolidate(&snapshot, &Scope::default());
        let removed = answer.disruptions.iter().flat_map(|it| it.remove.iter().copied());
        let mut hosts: Vec<usize> = removed.chain(answer.kept.iter().map(|it| it.0)).collect();
        hosts.sort_unstable();
        assert_eq!(hosts, (0..12).collect::<Vec<_>>(), "seed {seed}");
        for disruptions in answer.disruptions.chunks(1).chain([answer.disruptions.as_slice()]) {
            let mut after = fixture.clone();
            for disruption in disruptions {
                assert!(
                    disruption.saving > Money::ZERO
                        && disruption
                            .on_existing_nodes
                            .iter()
                            .all(|(_, index)| answer.kept.iter().any(|(kept, _)| kept == index))
                );
                let mut due: Vec<Key> =
                    disruption.remove.iter().flat_map(|index| after.evict(&snapshot.hosts[*index].node.name)).collect();
                due.sort();
                assert_eq!(listed(&disruption.add, &disruption.on_existing_nodes, &[]), due, "seed {seed}");
                let assignments = after.apply_plan(&snapshot, &disruption.add, &disruption.on_existing_nodes);
                assert_eq!(after.bind_all(assignments), [], "seed {seed}");
                tried += 1;
            }
        }
    }
    assert!(tried > 300, "{tried}");
}

/// The most pods by priority, then the least cost, over every set of new nodes and every order of binding.
fn brute_force(fixture: &Fixture) -> (Vec<i32>, i64) {
    fn bind_best(fixture: &Fixture, seen: &mut BTreeSet<Vec<Option<String>>>) -> Vec<i32> {
        let snapshot = fixture.snapshot();
        let pending = request_for_all(&snapshot).pods;
        let mut best = priorities(fixture, pending.iter());
        for (pod, host) in pending.iter().flat_map(|pod| (0..snapshot.hosts.len()).map(move |host| (pod, host))) {
            let name = &snapshot.hosts[host].node.name;
            let nodes =
                fixture.cluster.pods().map(|other| if other.key == *pod { Some(name.as_str()) } else { other.node() });
            let nodes: Vec<_> = nodes.map(|node| node.map(str::to_owned)).collect();
            if !best.is_empty() && !seen.contains(&nodes) && fits(&snapshot, pod, host).is_ok() {
                seen.insert(nodes);
                let mut after = fixture.clone();
                after.bind(pod, name);
                best = best.min(bind_best(&after, seen));
            }
        }
        best
    }
    let snapshot = fixture.snapshot();
    let most = snapshot.cluster.unbound_pods().count();
    let mut sets = vec![Vec::new()];
    for offer in &snapshot.offers {
        let more = |set: Vec<_>| (0..=most - set.len()).map(move |count| [set.clone(), vec![offer; count]].concat());
        sets = sets.into_iter().flat_map(more).collect();
    }
    let price = |set: &Vec<&Offer>| set.iter().filter_map(|offer| offer.price).sum::<Money>().millionths();
    sets.sort_by_key(price);
    let mut best = (vec![i32::MAX], 0);
    for set in sets {
        let mut after = fixture.clone();
        set.iter().for_each(|offer| drop(after.add_node_of(offer)));
        let size = |pool: &str| after.cluster.nodes.values().filter(|node| node.labels[keys::POOL] == pool).count();
        if !best.0.is_empty() && fixture.cluster.pools.values().all(|pool| size(&pool.name) <= pool.max_nodes as usize)
        {
            best = best.min((bind_best(&after, &mut BTreeSet::new()), price(&set)));
        }
    }
    best
}

fn priorities<'a>(fixture: &Fixture, pods: impl Iterator<Item = &'a Key>) -> Vec<i32> {
    let shapes = pods.filter_map(|pod| fixture.cluster.shape(fixture.cluster.pod(pod)?.shape));
    let mut priorities: Vec<i32> = shapes.map(|shape| shape.priority).collect();
    priorities.sort_by_key(|priority| -priority);
    priorities
}

#[test]
fn on_small_inputs_no_better_answer_exists() {
    for seed in 0..100 {
        let fixture = random_fixture(seed, seed as usize % 3, 4, true);
        let answer = fixture.plan_scale_up();
        let found =
            (priorities(&fixture, answer.unplaceable.iter().map(|it| &it.0)), cost(&fixture.snapshot(), &answer.add));
        let best = brute_force(&fixture);
        assert!(found <= best, "seed {seed}: {found:?} against {best:?}");
    }
}

//! Tests inter-pod constraints, as filters and in scale-up. Large pod counts keep the exact search out of it.

use loadline_planner::Rule;
use loadline_types::{keys::HOSTNAME, *};

use crate::{fixture::*, simulate::*};

fn three_zones() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.zones(&["a", "b", "c"]);
    fixture
}

fn with_nodes() -> Fixture {
    let mut fixture = three_zones();
    for (name, zone) in [("a1", "a"), ("a2", "a"), ("b1", "b")] {
        fixture.node(name, zone, "small");
    }
    fixture
}

fn refusals(fixture: &Fixture, pod: &str) -> [Option<Rule>; 3] {
    ["a1", "a2", "b1"].map(|node| fixture.refusal(pod, node))
}

fn cost_of_all(fixture: &Fixture) -> i64 {
    let answer = fixture.provision_reachably();
    assert_eq!(answer.unplaceable, []);
    cost(&fixture.snapshot(), &answer.add)
}

#[test]
fn anti_affinity_binds_in_both_directions_within_its_namespaces() {
    let mut fixture = with_nodes();
    fixture.add_running(1, &PodShape { anti_affinity: vec![term("web", HOSTNAME)], ..app("db", 100) }, "a1");
    fixture.add_running(1, &PodShape { namespace: "staging".into(), ..app("db", 100) }, "b1");
    fixture.add_pending(1, &app("web", 100));
    fixture.add_pending(1, &PodShape { anti_affinity: vec![term("db", ZONE)], ..app("batch", 100) });
    assert_eq!(refusals(&fixture, "web-0"), [Some(Rule::OthersAntiAffinity), None, None]);
    assert_eq!(refusals(&fixture, "batch-0"), [Some(Rule::PodAntiAffinity), Some(Rule::PodAntiAffinity), None]);
}

#[test]
fn the_first_of_a_group_goes_anywhere_and_the_rest_follow() {
    let shape = PodShape { affinity: vec![term("web", ZONE)], ..app("web", 100) };
    let mut fixture = with_nodes();
    fixture.add_pending(2, &shape);
    assert_eq!(refusals(&fixture, "web-1"), [None; 3]);
    fixture.bind(&key("web-0"), "a1");
    assert_eq!(refusals(&fixture, "web-1"), [None, None, Some(Rule::PodAffinity)]);
}

#[test]
fn affinity_counts_only_pods_that_match_all_its_terms() {
    let mut fixture = with_nodes();
    fixture.add_running(1, &app("db", 100), "a1");
    fixture.add_running(1, &app("cache", 100), "a1");
    fixture.add_pending(1, &PodShape { affinity: vec![term("db", ZONE), term("cache", ZONE)], ..app("web", 100) });
    assert_eq!(refusals(&fixture, "web-0"), [Some(Rule::PodAffinity); 3]);
}

#[test]
fn a_spread_counts_zones_that_have_nodes_and_pods_that_are_not_terminating() {
    let with =
        |min_domains| PodShape { spread: vec![Spread { min_domains, ..spread("web", ZONE) }], ..app("web", 100) };
    let mut fixture = with_nodes();
    fixture.add_running(1, &with(1), "a1");
    fixture.add_running(1, &with(1), "b1");
    fixture.add_pending(1, &with(1));
    fixture.add_pending(1, &with(3));
    assert_eq!((refusals(&fixture, "web-2"), refusals(&fixture, "web-3")), ([None; 3], [Some(Rule::Spread); 3]));
    fixture.edit_pod(&key("web-1"), |pod| pod.terminating = Some(Timestamp(1)));
    assert_eq!(refusals(&fixture, "web-2"), [Some(Rule::Spread), Some(Rule::Spread), None]);
}

#[test]
fn a_tainted_node_is_a_domain_unless_the_spread_honours_taints() {
    for (honour_taints, refusal) in [(false, Some(Rule::Spread)), (true, None)] {
        let shape = PodShape { spread: vec![Spread { honour_taints, ..spread("web", ZONE) }], ..app("web", 100) };
        let mut fixture = with_nodes();
        fixture.node("b1", "b", "small").taints.push(Taint::no_schedule("batch", ""));
        fixture.add_running(1, &shape, "a1");
        fixture.add_pending(1, &shape);
        assert_eq!(fixture.refusal("web-1", "a2"), refusal);
    }
}

#[test]
fn a_zone_that_has_no_node_and_can_get_none_does_not_hold_up_a_spread() {
    let mut fixture = three_zones();
    fixture.pool("c").max_nodes = 0;
    fixture.add_pending(64, &PodShape { spread: vec![spread("web", ZONE)], ..app("web", 1_000) });
    assert_eq!(cost_of_all(&fixture), 8 * 340_000);
}

#[test]
fn a_zone_that_has_nodes_and_can_get_no_more_holds_the_others_back() {
    let mut fixture = three_zones();
    fixture.pool("c").max_nodes = 1;
    fixture.node("c1", "c", "small");
    fixture.add_pending(60, &PodShape { spread: vec![spread("web", ZONE)], ..app("web", 1_000) });
    let answer = fixture.provision_reachably();
    assert_eq!(size_names(&fixture.snapshot(), &answer.add), ["a/medium", "b/medium"]);
    assert_eq!((answer.unplaceable.len(), answer.unplaceable[0].1.reason), (52, WaitReason::MaxNodes));
}

#[test]
fn room_that_new_nodes_open_up_to_a_spread_is_used() {
    let mut fixture = three_zones();
    (0..2).for_each(|index| _ = fixture.node(&format!("a{index}"), "a", "large"));
    fixture.add_pending(
        48,
        &PodShape { spread: vec![Spread { min_domains: 3, ..spread("web", ZONE) }], ..app("web", 1_000) },
    );
    assert_eq!(cost_of_all(&fixture), 4 * 340_000);
}

#[test]
fn a_new_node_takes_as_many_of_a_hostname_spread_as_the_old_ones_have() {
    let shape = PodShape { spread: vec![spread("web", HOSTNAME)], ..app("web", 500) };
    let mut fixture = Fixture::new();
    for name in ["n1", "n2"] {
        fixture.node(name, "general", "large");
        fixture.add_running(16, &shape, name);
    }
    fixture.add_pending(64, &shape);
    assert_eq!(cost_of_all(&fixture), 4 * 340_000);
}

#[test]
fn a_full_node_without_a_replica_holds_a_hostname_spread_to_its_skew() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("api", 2_000), "n1");
    fixture.add_pending(
        44,
        &PodShape { spread: vec![Spread { max_skew: 2, ..spread("web", HOSTNAME) }], ..app("web", 100) },
    );
    assert_eq!(cost_of_all(&fixture), 22 * 100_000);
}

#[test]
fn pods_that_each_need_a_node_share_it_with_others() {
    let mut fixture = Fixture::new();
    for name in ["db", "queue"] {
        fixture.add_pending(20, &PodShape { anti_affinity: vec![term(name, HOSTNAME)], ..app(name, 500) });
    }
    fixture.add_pending(20, &app("web", 1_000));
    assert_eq!(cost_of_all(&fixture), 20 * 100_000);
}

#[test]
fn each_pod_is_packed_with_the_pending_pod_that_it_must_join() {
    let mut fixture = Fixture::new();
    fixture.add_pending(25, &PodShape { anti_affinity: vec![term("cache", HOSTNAME)], ..app("cache", 1_000) });
    fixture.add_pending(75, &PodShape { affinity: vec![term("cache", HOSTNAME)], ..app("web", 1_000) });
    assert_eq!(cost_of_all(&fixture), 25 * 180_000);
}

#[test]
fn a_group_that_must_share_a_node_fills_the_largest() {
    let mut fixture = Fixture::new();
    fixture.add_pending(50, &PodShape { affinity: vec![term("mesh", HOSTNAME)], ..app("mesh", 200) });
    let answer = fixture.provision_reachably();
    assert_eq!((answer.add.len(), answer.unplaceable.len()), (1, 10));
    assert_eq!(answer.unplaceable[0].1.reason, WaitReason::Topology);
}

#[test]
fn pods_follow_a_pending_pod_to_the_only_zone_that_they_can_use() {
    let mut fixture = three_zones();
    fixture.add_pending(1, &app("db", 1_000));
    fixture.add_pending(
        47,
        &PodShape { affinity: vec![term("db", ZONE)], node_selector: labels(ZONE, "c"), ..app("web", 1_000) },
    );
    assert_eq!(cost_of_all(&fixture), 6 * 340_000);
}

#[test]
fn an_affinity_can_be_met_by_a_daemon_set_on_a_node_to_come() {
    let mut fixture = Fixture::new();
    fixture.daemon_set(&app("agent", 100));
    fixture.add_pending(1, &PodShape { affinity: vec![term("agent", HOSTNAME)], ..app("web", 100) });
    assert_eq!(fixture.provisioned(), ["general/small"]);
}

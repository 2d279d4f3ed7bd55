//! Tests each of kube-scheduler's filters on one pod and one node.

use loadline_planner::{Rule, fits};
use loadline_types::*;

use crate::fixture::*;

fn refusal_on_one_node(shape: &PodShape, edit: impl FnOnce(&mut Node)) -> Option<Rule> {
    let mut fixture = Fixture::new();
    edit(fixture.node("n1", "general", "small"));
    fixture.add_pending(1, shape);
    fixture.refusal("web-0", "n1")
}

#[test]
fn an_exact_fit_passes_and_a_thousandth_more_does_not() {
    assert_eq!(refusal_on_one_node(&app("web", 2_000), |_| {}), None);
    assert_eq!(refusal_on_one_node(&app("web", 2_001), |_| {}), Some(Rule::Resources));
}

#[test]
fn a_refusal_says_what_is_needed_and_what_is_left() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("api", 1_500), "n1");
    fixture.add_pending(1, &app("web", 1_000));
    let misfit = fits(&fixture.snapshot(), &key("web-0"), 0).unwrap_err();
    assert_eq!(misfit.to_string(), "it needs 1 CPU, with 0.5 CPUs left");
}

#[test]
fn a_resource_that_is_not_requested_is_not_checked_but_the_pod_count_is() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small").allocatable.set(Resources::PODS, 3);
    fixture.add_running(2, &PodShape { requests: Resources::from_iter([("memory", i64::MAX)]), ..app("hog", 0) }, "n1");
    fixture.add_pending(1, &app("web", 0));
    assert_eq!(fixture.refusal("web-0", "n1"), None);
    fixture.add_running(1, &app("api", 0), "n1");
    assert_eq!(fixture.refusal("web-0", "n1"), Some(Rule::PodCount));
}

#[test]
fn a_resource_that_the_node_lacks_counts_as_zero() {
    let shape = PodShape { requests: Resources::from_iter([("nvidia.com/gpu", 1)]), ..app("web", 0) };
    assert_eq!(refusal_on_one_node(&shape, |_| {}), Some(Rule::Resources));
    assert_eq!(refusal_on_one_node(&shape, |node| node.allocatable.set("nvidia.com/gpu", 1)), None);
}

#[test]
fn taints_and_cordons_need_a_toleration() {
    let tolerant = |key: &str| {
        let tolerations = vec![Toleration { key: Some(key.into()), ..Toleration::default() }];
        PodShape { tolerations, ..app("web", 100) }
    };
    let taint = |node: &mut Node| node.taints.push(Taint::no_schedule("batch", "yes"));
    assert_eq!(refusal_on_one_node(&tolerant("other"), taint), Some(Rule::Taint));
    assert_eq!(refusal_on_one_node(&tolerant("batch"), taint), None);
    assert_eq!(refusal_on_one_node(&tolerant("other"), |node| node.cordoned = true), Some(Rule::Cordon));
    assert_eq!(refusal_on_one_node(&tolerant(keys::UNSCHEDULABLE), |node| node.cordoned = true), None);
}

#[test]
fn a_selector_and_one_term_of_the_affinity_must_both_match() {
    let size = |size: &str| NodeTerm { labels: vec![Requirement::equals(keys::SIZE, size)], name: Vec::new() };
    let with = |terms| PodShape { node_affinity: Some(terms), ..app("web", 100) };
    assert_eq!(refusal_on_one_node(&with(vec![size("large"), size("small")]), |_| {}), None);
    assert_eq!(refusal_on_one_node(&with(vec![size("large"), NodeTerm::default()]), |_| {}), Some(Rule::NodeAffinity));
    let shape = PodShape { node_selector: labels("disk", "ssd"), ..with(vec![size("small")]) };
    assert_eq!(refusal_on_one_node(&shape, |_| {}), Some(Rule::NodeSelector));
}

#[test]
fn host_ports_clash_on_one_protocol_and_an_overlapping_address() {
    let port = |name: &str, protocol: &str, ip: Option<&str>| {
        let host_ports = vec![HostPort { port: 443, protocol: protocol.into(), ip: ip.map(Into::into) }];
        PodShape { host_ports, ..app(name, 100) }
    };
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &port("edge", "TCP", Some("10.0.0.1")), "n1");
    fixture.add_pending(1, &port("any", "TCP", None));
    fixture.add_pending(1, &port("other", "TCP", Some("10.0.0.2")));
    fixture.add_pending(1, &port("quic", "UDP", None));
    assert_eq!(
        ["any-0", "other-0", "quic-0"].map(|pod| fixture.refusal(pod, "n1")),
        [Some(Rule::HostPort), None, None]
    );
}

#[test]
fn a_nominated_pod_keeps_its_room_against_all_but_higher_priority() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_pending(1, &PodShape { priority: 5, ..app("nominee", 1_500) });
    fixture.edit_pod(&key("nominee-0"), |pod| pod.nominated = Some("n1".into()));
    fixture.add_pending(1, &PodShape { priority: 5, ..app("equal", 1_000) });
    fixture.add_pending(1, &PodShape { priority: 6, ..app("higher", 1_000) });
    let refusals = ["nominee-0", "equal-0", "higher-0"].map(|pod| fixture.refusal(pod, "n1"));
    assert_eq!(refusals, [None, Some(Rule::Resources), None]);
}

#[test]
fn a_starting_node_is_judged_as_it_is_now() {
    assert_eq!(
        refusal_on_one_node(&app("web", 1), |node| node.taints.push(Taint::no_schedule(keys::NOT_READY, ""))),
        Some(Rule::Taint)
    );
}

#[test]
fn what_cannot_be_modelled_is_not_guessed() {
    let shape = PodShape { unsupported: Some("spec.resourceClaims".into()), ..app("web", 100) };
    assert_eq!(refusal_on_one_node(&shape, |_| {}), Some(Rule::CannotTell));
    assert_eq!(fits(&Fixture::new().snapshot(), &key("none"), 7).unwrap_err().rule, Rule::CannotTell);
}

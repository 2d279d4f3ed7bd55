//! Tests which pods loadline may bind itself.

use loadline_planner::bindable_pods;
use loadline_types::*;

use crate::fixture::*;

fn one_node() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "medium");
    fixture
}

fn steered(fixture: &Fixture, pods: &[&str]) -> Vec<Key> {
    bindable_pods(&fixture.snapshot(), 0, &pods.iter().map(|pod| key(pod)).collect::<Vec<_>>())
}

#[test]
fn room_is_left_for_daemon_sets_still_to_come() {
    let mut fixture = one_node();
    fixture.daemon_set(&app("agent", 100));
    fixture.add_pending(2, &app("web", 2_000));
    assert_eq!(steered(&fixture, &["web-0", "web-1"]), [key("web-0")]);
}

#[test]
fn pods_whose_fit_depends_on_other_pods_or_unbound_claims_are_left_to_the_scheduler() {
    let mut fixture = one_node();
    fixture.add_pending(1, &PodShape { anti_affinity: vec![term("shunned", ZONE)], ..app("hard", 100) });
    fixture
        .add_pending(1, &PodShape { spread: vec![Spread { hard: false, ..spread("soft", ZONE) }], ..app("soft", 100) });
    ["shunned", "unbound", "bound"].into_iter().for_each(|name| fixture.add_pending(1, &app(name, 100)));
    fixture.claim("unbound-0", None);
    fixture.claim("bound-0", Some(Volume::default()));
    assert_eq!(steered(&fixture, &["hard-0", "soft-0", "shunned-0", "unbound-0", "bound-0"]), [key("bound-0")]);
}

#[test]
fn no_pod_is_bound_past_one_of_higher_priority_that_has_no_other_assignment() {
    let mut fixture = one_node();
    fixture.add_pending(1, &app("web", 1_000));
    fixture.add_pending(1, &app("equal", 1_000));
    fixture.add_pending(1, &PodShape { priority: 1, ..app("huge", 5_000) });
    assert_eq!(steered(&fixture, &["web-0"]), [key("web-0")]);
    fixture.add_pending(1, &PodShape { priority: 1, ..app("urgent", 1_000) });
    assert_eq!(steered(&fixture, &["web-0"]), []);
    assert_eq!(steered(&fixture, &["web-0", "urgent-0"]), [key("urgent-0"), key("web-0")]);

    let mut snapshot = fixture.snapshot();
    snapshot.hosts.push(Host { reserved: vec![key("urgent-0")], ..Host::coming("c1", &snapshot.offers[0]) });
    assert_eq!(bindable_pods(&snapshot, 0, &[key("web-0")]), [key("web-0")]);
}

#[test]
fn a_pod_that_is_bound_gated_or_unknown_is_not_steered() {
    let mut fixture = one_node();
    fixture.add_running(1, &app("api", 100), "n1");
    fixture.add_pending(1, &app("gated", 100));
    fixture.edit_pod(&key("gated-0"), |pod| pod.placement = Placement::Gated);
    assert_eq!(steered(&fixture, &["api-0", "gated-0", "none"]), []);
}

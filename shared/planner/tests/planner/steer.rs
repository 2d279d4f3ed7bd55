//! Which pods loadline may bind itself.

use loadline_planner::steerable;
use loadline_types::*;

use crate::scene::*;

fn one_node() -> Scene {
    let mut scene = Scene::new();
    scene.node("n1", "general", "medium");
    scene
}

fn steered(scene: &Scene, pods: &[&str]) -> Vec<Key> {
    steerable(&scene.snapshot(), 0, &pods.iter().map(|pod| key(pod)).collect::<Vec<_>>())
}

#[test]
fn room_is_left_for_daemon_sets_still_to_come() {
    let mut scene = one_node();
    scene.daemon_set(&app("agent", 100));
    scene.wait(2, &app("web", 2_000));
    assert_eq!(steered(&scene, &["web-0", "web-1"]), [key("web-0")]);
}

#[test]
fn pods_whose_fit_depends_on_other_pods_or_unbound_claims_are_left_to_the_scheduler() {
    let mut scene = one_node();
    scene.wait(1, &Shape { anti_affinity: vec![term("shunned", ZONE)], ..app("hard", 100) });
    scene.wait(1, &Shape { spread: vec![Spread { hard: false, ..spread("soft", ZONE) }], ..app("soft", 100) });
    ["shunned", "unbound", "bound"].into_iter().for_each(|name| scene.wait(1, &app(name, 100)));
    scene.claim("unbound-0", None);
    scene.claim("bound-0", Some(Volume::default()));
    assert_eq!(steered(&scene, &["hard-0", "soft-0", "shunned-0", "unbound-0", "bound-0"]), [key("bound-0")]);
}

#[test]
fn no_pod_is_bound_past_one_of_higher_priority_that_has_no_other_seat() {
    let mut scene = one_node();
    scene.wait(1, &app("web", 1_000));
    scene.wait(1, &app("equal", 1_000));
    scene.wait(1, &Shape { priority: 1, ..app("huge", 5_000) });
    assert_eq!(steered(&scene, &["web-0"]), [key("web-0")]);
    scene.wait(1, &Shape { priority: 1, ..app("urgent", 1_000) });
    assert_eq!(steered(&scene, &["web-0"]), []);
    assert_eq!(steered(&scene, &["web-0", "urgent-0"]), [key("urgent-0"), key("web-0")]);

    let mut snapshot = scene.snapshot();
    snapshot.hosts.push(Host { reserved: vec![key("urgent-0")], ..Host::coming("c1", &snapshot.offers[0]) });
    assert_eq!(steerable(&snapshot, 0, &[key("web-0")]), [key("web-0")]);
}

#[test]
fn a_pod_that_is_bound_gated_or_unknown_is_not_steered() {
    let mut scene = one_node();
    scene.run(1, &app("api", 100), "n1");
    scene.wait(1, &app("gated", 100));
    scene.edit_pod(&key("gated-0"), |pod| pod.placement = Placement::Gated);
    assert_eq!(steered(&scene, &["api-0", "gated-0", "none"]), []);
}

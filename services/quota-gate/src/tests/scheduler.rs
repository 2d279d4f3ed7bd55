//! Where the tenant scheduler puts pods.

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::{
    Event, Role, Settings,
    tenancy::{Admission, Answer, Mark, PodRef, TenancyEvent},
};
use loadline_types::{
    Claim, Key, Object, Period, Placement, PodTerm, Pool, Readiness, Requirement, Selector, Shape, Taint,
    tenant::CreditPolicy,
};

use super::scene::*;

fn ours(millicores: i64) -> Shape {
    Shape { tenant_scheduled: true, ..shape("shop", millicores, 0) }
}

/// Nodes a, b and so on, with so many of the tenant's pods on each.
fn loaded(loads: &[usize]) -> Scene {
    let mut scene = Scene::new();
    scene.tenant("shop", |_| {});
    for (node, load) in ["a", "b", "c"].into_iter().zip(loads) {
        scene.node(node);
        (0..*load).for_each(|number| _ = scene.run(&format!("{node}{number}"), &shape("shop", 0, 0), node));
    }
    scene
}

fn add(scene: &mut Scene, count: usize, shape: &Shape) -> Vec<Key> {
    (0..count).map(|number| scene.pod(&format!("p{number}"), shape, |_| {})).collect()
}

/// Each pod's node, or `-`.
fn nodes(scene: &mut Scene, pods: &[Key]) -> String {
    scene.decide();
    let node = |pod| match scene.state.tenancy().admissions().tickets.get(pod) {
        Some(Admission::Binding(node)) => node.as_str(),
        _ => "-",
    };
    pods.iter().map(node).collect()
}

fn with_credits(scene: &mut Scene) {
    let credits = Some(CreditPolicy { fail_closed: false, retry: Period::secs(30) });
    scene.configure(Settings { credits, ..Settings::default() });
}

fn answer(scene: &mut Scene, pods: &[Key], answer: Answer) {
    let pods = pods.iter().map(|pod| PodRef::from(scene.state.cluster.pod(pod).unwrap())).collect();
    scene.write(Role::QuotaGate, [Event::Tenancy(TenancyEvent::Answered { tenant: id("shop"), pods, answer })]);
}

#[test]
fn each_pod_goes_to_the_node_with_the_fewest_and_raises_its_load() {
    for (loads, expected) in [(&[2, 1][..], "b"), (&[1, 1], "a"), (&[2, 0, 1], "bbca")] {
        let mut scene = loaded(loads);
        let pods = add(&mut scene, expected.len(), &ours(0));
        assert_eq!(nodes(&mut scene, &pods), expected);
    }
}

#[test]
fn bindings_that_are_not_observed_yet_count_and_other_tenants_and_finished_pods_do_not() {
    let mut scene = loaded(&[0, 0]);
    scene.run("theirs", &shape("other", 0, 0), "a");
    let done = scene.run("done", &shape("shop", 0, 0), "a");
    scene.end(&done);
    let one_by_one = ["x", "y", "z"].map(|name| {
        let pod = scene.pod(name, &ours(0), |_| {});
        nodes(&mut scene, &[pod])
    });
    assert_eq!(one_by_one, ["a", "b", "a"]);
}

#[test]
fn fit_cordons_taints_selectors_and_readiness_come_before_the_load() {
    let flaws: [fn(&mut loadline_types::Node); 6] = [
        |node| node.allocatable.set("cpu", 50),
        |node| node.cordoned = true,
        |node| node.taints.push(Taint::no_schedule("theirs", "")),
        |node| node.labels.clear(),
        |node| node.readiness = Readiness::Unknown,
        |node| node.deleting = true,
    ];
    for flaw in flaws {
        let (mut scene, wanted) = (loaded(&[0, 5]), BTreeMap::from([("disk".to_owned(), "ssd".to_owned())]));
        scene.join("b", |node| node.labels = wanted.clone());
        scene.join("a", |node| {
            node.labels = wanted.clone();
            flaw(node);
        });
        let pods = add(&mut scene, 1, &Shape { node_selector: wanted, ..ours(100) });
        assert_eq!(nodes(&mut scene, &pods), "b");
    }
}

#[test]
fn gated_deleted_and_other_schedulers_pods_are_left_alone_and_so_is_all_while_facts_are_stale() {
    let mut scene = loaded(&[0]);
    scene.pod("gated", &ours(0), |pod| pod.placement = Placement::Gated);
    scene.pod("deleted", &ours(0), |pod| pod.terminating = Some(MID_MONTH));
    scene.pod("theirs", &shape("shop", 0, 0), |_| {});
    assert_eq!(scene.decide(), []);
    scene.now = scene.now + HOUR;
    let pods = add(&mut scene, 1, &ours(0));
    assert_eq!(scene.decide(), []);
    scene.pass(Period::secs(1));
    assert_eq!(nodes(&mut scene, &pods), "a");
}

#[test]
fn scarce_room_goes_by_priority_then_age_then_name() {
    let mut scene = loaded(&[0]);
    let older = ["y", "x"].map(|name| scene.pod(name, &ours(2_000), |_| {}));
    scene.pass(Period::secs(1));
    let newer = [scene.pod("a", &ours(2_000), |_| {}), scene.pod("z", &Shape { priority: 1, ..ours(2_000) }, |_| {})];
    assert_eq!(nodes(&mut scene, &[older, newer].concat()), "-a-a");
}

#[test]
fn a_pod_with_no_place_is_told_why_and_no_credits_are_asked_for() {
    let mut scene = loaded(&[]);
    with_credits(&mut scene);
    let pod = add(&mut scene, 1, &ours(5_000)).remove(0);
    let mark = |scene: &mut Scene, pod: &Key| {
        scene.pass(Period::secs(1));
        scene.decide();
        assert!(scene.state.tenancy().admissions().tickets.is_empty());
        scene.state.tenancy().admissions().marks[pod].clone()
    };
    assert_eq!(mark(&mut scene, &pod), Mark::new("Unschedulable", "tenant shop has no nodes"));
    scene.join("a", |node| node.readiness = Readiness::NotReady);
    assert_eq!(mark(&mut scene, &pod).message, "tenant shop has no ready nodes");
    scene.join("a", |_| {});
    assert_eq!(mark(&mut scene, &pod).message, "it fits no ready node of tenant shop: Resources");

    let odd = scene.pod("odd", &Shape { unsupported: Some("it claims a device".into()), ..ours(0) }, |_| {});
    scene.see(Object::Claim(Claim { key: "shop/data".into(), ..Claim::default() }));
    let unbound = scene.pod("unbound", &ours(0), |pod| pod.claims = vec!["data".into()]);
    assert_eq!([odd, unbound].map(|pod| mark(&mut scene, &pod).reason), ["Unsupported"; 2]);
}

#[test]
fn a_tenant_with_a_pool_is_kept_to_it_and_nobody_else_gets_in() {
    let mut scene = loaded(&[9]);
    let own = Pool { generation: 2, tenant: Some("shop".into()), adopt: vec![NODE_POOL.into()], ..Pool::default() };
    scene.see(Object::Pool(Arc::new(own)));
    scene.join("shared", |_| {});
    scene.run("busy", &shape("other", 0, 0), "shared");
    let pods =
        [scene.pod("p", &ours(0), |_| {}), scene.pod("q", &Shape { namespace: "other".into(), ..ours(0) }, |_| {})];
    assert_eq!(nodes(&mut scene, &pods), "ashared");
}

#[test]
fn a_refusal_skips_that_pod_alone_is_no_call_for_a_node_and_is_tried_again() {
    let mut scene = loaded(&[0, 0]);
    with_credits(&mut scene);
    let pods = add(&mut scene, 3, &ours(0));
    assert_eq!(nodes(&mut scene, &pods), "---");
    answer(&mut scene, &pods[..1], Answer::Refused("Quota exceeded".into()));
    answer(&mut scene, &pods[1..2], Answer::Allowed);
    answer(&mut scene, &pods[2..], Answer::FailedOpen("it was silent".into()));
    assert_eq!(nodes(&mut scene, &pods), "-ab");
    assert_eq!(scene.state.tenancy().admissions().marks[&pods[0]].reason, "CreditsRefused");
    assert!(scene.state.pending_kube_events()[0].message.ends_with("refuses this pod: Quota exceeded"));

    scene.pass(Period::secs(30));
    scene.decide();
    assert_eq!(scene.state.tenancy().admissions().tickets[&pods[0]], Admission::Asking);
}

#[test]
fn tenants_take_their_turns_by_name() {
    let mut scene = loaded(&[0]);
    scene.tenant("lab", |_| {});
    let older = scene.pod("p", &ours(3_000), |_| {});
    scene.pass(Period::secs(1));
    let newer = scene.pod("p", &Shape { namespace: "lab".into(), ..ours(3_000) }, |_| {});
    assert_eq!(nodes(&mut scene, &[older, newer]), "-a");
}

#[test]
fn anti_affinity_holds_against_the_load_and_within_one_pass() {
    let mut scene = loaded(&[0, 5]);
    for name in ["a", "b"] {
        scene.join(name, |node| node.labels = [("host".to_owned(), name.to_owned())].into());
    }
    let selector = Some(Selector(vec![Requirement::equals("app", "db")]));
    let apart =
        PodTerm { selector, namespaces: vec!["shop".into()], topology_key: "host".into(), ..PodTerm::default() };
    let labels = [("app".to_owned(), "db".to_owned())].into();
    let pods = add(&mut scene, 3, &Shape { labels, anti_affinity: vec![apart], ..ours(0) });
    assert_eq!(nodes(&mut scene, &pods), "ab-");
}

//! Where the tenant scheduler puts pods.

use std::{collections::BTreeMap, sync::Arc};

use loadline_state::{
    Event, Role, Settings,
    tenancy::{Admission, Answer, PodCondition, PodRef, TenancyEvent},
};
use loadline_types::{
    Claim, Key, Object, Period, Placement, PodShape, PodTerm, Pool, Readiness, Requirement, Selector, Taint,
    tenant::CreditPolicy,
};

use super::fixture::*;

fn tenant_scheduled(millicores: i64) -> PodShape {
    PodShape { tenant_scheduled: true, ..shape("shop", millicores, 0) }
}

/// Nodes a, b and so on, with so many of the tenant's pods on each.
fn loaded(loads: &[usize]) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |_| {});
    for (node, load) in ["a", "b", "c"].into_iter().zip(loads) {
        fixture.node(node);
        (0..*load).for_each(|number| _ = fixture.run(&format!("{node}{number}"), &shape("shop", 0, 0), node));
    }
    fixture
}

fn add(fixture: &mut Fixture, count: usize, shape: &PodShape) -> Vec<Key> {
    (0..count).map(|number| fixture.pod(&format!("p{number}"), shape, |_| {})).collect()
}

/// Each pod's node, or `-`.
fn nodes(fixture: &mut Fixture, pods: &[Key]) -> String {
    fixture.decide();
    let node = |pod| match fixture.state.tenancy().admissions().by_pod.get(pod) {
        Some(Admission::Binding(node)) => node.as_str(),
        _ => "-",
    };
    pods.iter().map(node).collect()
}

fn with_credits(fixture: &mut Fixture) {
    let credits = Some(CreditPolicy { fail_closed: false, retry: Period::secs(30) });
    fixture.configure(Settings { credits, ..Settings::default() });
}

fn answer(fixture: &mut Fixture, pods: &[Key], answer: Answer) {
    let pods = pods.iter().map(|pod| PodRef::from(fixture.state.cluster.pod(pod).unwrap())).collect();
    fixture.write(Role::QuotaGate, [Event::Tenancy(TenancyEvent::Answered { tenant: id("shop"), pods, answer })]);
}

#[test]
fn each_pod_goes_to_the_node_with_the_fewest_and_raises_its_load() {
    for (loads, expected) in [(&[2, 1][..], "b"), (&[1, 1], "a"), (&[2, 0, 1], "bbca")] {
        let mut fixture = loaded(loads);
        let pods = add(&mut fixture, expected.len(), &tenant_scheduled(0));
        assert_eq!(nodes(&mut fixture, &pods), expected);
    }
}

#[test]
fn bindings_that_are_not_observed_yet_count_and_other_tenants_and_finished_pods_do_not() {
    let mut fixture = loaded(&[0, 0]);
    fixture.run("theirs", &shape("other", 0, 0), "a");
    let done = fixture.run("done", &shape("shop", 0, 0), "a");
    fixture.end(&done);
    let one_by_one = ["x", "y", "z"].map(|name| {
        let pod = fixture.pod(name, &tenant_scheduled(0), |_| {});
        nodes(&mut fixture, &[pod])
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
        let (mut fixture, wanted) = (loaded(&[0, 5]), BTreeMap::from([("disk".to_owned(), "ssd".to_owned())]));
        fixture.join("b", |node| node.labels = wanted.clone());
        fixture.join("a", |node| {
            node.labels = wanted.clone();
            flaw(node);
        });
        let pods = add(&mut fixture, 1, &PodShape { node_selector: wanted, ..tenant_scheduled(100) });
        assert_eq!(nodes(&mut fixture, &pods), "b");
    }
}

#[test]
fn gated_deleted_and_other_schedulers_pods_are_left_alone_and_so_is_all_while_the_watch_cache_is_stale() {
    let mut fixture = loaded(&[0]);
    fixture.pod("gated", &tenant_scheduled(0), |pod| pod.placement = Placement::Gated);
    fixture.pod("deleted", &tenant_scheduled(0), |pod| pod.terminating = Some(MID_MONTH));
    fixture.pod("theirs", &shape("shop", 0, 0), |_| {});
    assert_eq!(fixture.decide(), []);
    fixture.now = fixture.now + HOUR;
    let pods = add(&mut fixture, 1, &tenant_scheduled(0));
    assert_eq!(fixture.decide(), []);
    fixture.advance(Period::secs(1));
    assert_eq!(nodes(&mut fixture, &pods), "a");
}

#[test]
fn scarce_capacity_goes_by_priority_then_age_then_name() {
    let mut fixture = loaded(&[0]);
    let older = ["y", "x"].map(|name| fixture.pod(name, &tenant_scheduled(2_000), |_| {}));
    fixture.advance(Period::secs(1));
    let newer = [
        fixture.pod("a", &tenant_scheduled(2_000), |_| {}),
        fixture.pod("z", &PodShape { priority: 1, ..tenant_scheduled(2_000) }, |_| {}),
    ];
    assert_eq!(nodes(&mut fixture, &[older, newer].concat()), "-a-a");
}

#[test]
fn an_unschedulable_pod_is_told_why_and_no_credits_are_asked_for() {
    let mut fixture = loaded(&[]);
    with_credits(&mut fixture);
    let pod = add(&mut fixture, 1, &tenant_scheduled(5_000)).remove(0);
    let condition = |fixture: &mut Fixture, pod: &Key| {
        fixture.advance(Period::secs(1));
        fixture.decide();
        assert!(fixture.state.tenancy().admissions().by_pod.is_empty());
        fixture.state.tenancy().admissions().marks[pod].clone()
    };
    assert_eq!(condition(&mut fixture, &pod), PodCondition::new("Unschedulable", "tenant shop has no nodes"));
    fixture.join("a", |node| node.readiness = Readiness::NotReady);
    assert_eq!(condition(&mut fixture, &pod).message, "tenant shop has no ready nodes");
    fixture.join("a", |_| {});
    assert_eq!(condition(&mut fixture, &pod).message, "it fits no ready node of tenant shop: Resources");

    let odd =
        fixture.pod("odd", &PodShape { unsupported: Some("it claims a device".into()), ..tenant_scheduled(0) }, |_| {});
    fixture.observe(Object::Claim(Claim { key: "shop/data".into(), ..Claim::default() }));
    let unbound = fixture.pod("unbound", &tenant_scheduled(0), |pod| pod.claims = vec!["data".into()]);
    assert_eq!([odd, unbound].map(|pod| condition(&mut fixture, &pod).reason), ["Unsupported"; 2]);
}

#[test]
fn a_tenant_with_a_pool_is_kept_to_it_and_nobody_else_gets_in() {
    let mut fixture = loaded(&[9]);
    let own = Pool { generation: 2, tenant: Some("shop".into()), adopt: vec![NODE_POOL.into()], ..Pool::default() };
    fixture.observe(Object::Pool(Arc::new(own)));
    fixture.join("shared", |_| {});
    fixture.run("busy", &shape("other", 0, 0), "shared");
    let pods = [
        fixture.pod("p", &tenant_scheduled(0), |_| {}),
        fixture.pod("q", &PodShape { namespace: "other".into(), ..tenant_scheduled(0) }, |_| {}),
    ];
    assert_eq!(nodes(&mut fixture, &pods), "ashared");
}

#[test]
fn a_refusal_skips_that_pod_alone_triggers_no_scale_up_and_is_tried_again() {
    let mut fixture = loaded(&[0, 0]);
    with_credits(&mut fixture);
    let pods = add(&mut fixture, 3, &tenant_scheduled(0));
    assert_eq!(nodes(&mut fixture, &pods), "---");
    answer(&mut fixture, &pods[..1], Answer::Refused("Quota exceeded".into()));
    answer(&mut fixture, &pods[1..2], Answer::Allowed);
    answer(&mut fixture, &pods[2..], Answer::FailedOpen("it was silent".into()));
    assert_eq!(nodes(&mut fixture, &pods), "-ab");
    assert_eq!(fixture.state.tenancy().admissions().marks[&pods[0]].reason, "CreditsRefused");
    assert!(fixture.state.pending_kube_events()[0].message.ends_with("refuses this pod: Quota exceeded"));

    fixture.advance(Period::secs(30));
    fixture.decide();
    assert_eq!(fixture.state.tenancy().admissions().by_pod[&pods[0]], Admission::Asking);
}

#[test]
fn tenants_take_their_turns_by_name() {
    let mut fixture = loaded(&[0]);
    fixture.tenant("lab", |_| {});
    let older = fixture.pod("p", &tenant_scheduled(3_000), |_| {});
    fixture.advance(Period::secs(1));
    let newer = fixture.pod("p", &PodShape { namespace: "lab".into(), ..tenant_scheduled(3_000) }, |_| {});
    assert_eq!(nodes(&mut fixture, &[older, newer]), "-a");
}

#[test]
fn anti_affinity_holds_against_the_load_and_within_one_decision() {
    let mut fixture = loaded(&[0, 5]);
    for name in ["a", "b"] {
        fixture.join(name, |node| node.labels = [("host".to_owned(), name.to_owned())].into());
    }
    let selector = Some(Selector(vec![Requirement::equals("app", "db")]));
    let apart =
        PodTerm { selector, namespaces: vec!["shop".into()], topology_key: "host".into(), ..PodTerm::default() };
    let labels = [("app".to_owned(), "db".to_owned())].into();
    let pods = add(&mut fixture, 3, &PodShape { labels, anti_affinity: vec![apart], ..tenant_scheduled(0) });
    assert_eq!(nodes(&mut fixture, &pods), "ab-");
}

//! Which gated pods are admitted.

use loadline_state::{
    Event, Settings,
    tenancy::{Admission, TenancyEvent},
};
use loadline_types::{Key, Owner, Period, Placement, PodShape, WaitReason};

use super::{fixture::*, of_tenancy};

pub(super) fn add_gated(fixture: &mut Fixture, names: &[&str], shape: &PodShape) {
    for name in names {
        fixture.pod(name, shape, |pod| (pod.budget_gated, pod.placement) = (true, Placement::Gated));
        fixture.advance(Period::secs(1));
    }
}

pub(super) fn admitted(events: &[Event]) -> Vec<&str> {
    let pods = of_tenancy(events)
        .filter_map(|it| if let TenancyEvent::Admitted { pods, .. } = it { Some(pods) } else { None });
    pods.flatten().map(|pod| pod.key.name()).collect()
}

pub(super) fn replica(hash: &str, millicores: i64) -> PodShape {
    let owner = Some(Owner { kind: "ReplicaSet".into(), name: format!("web-{hash}") });
    PodShape { owner, labels: [("pod-template-hash".into(), hash.into())].into(), ..shape("shop", millicores, 0) }
}

/// With three replicas running, and a budget that has been cut to nothing.
pub(super) fn overdrawn() -> (Fixture, [Key; 3]) {
    let mut fixture = Fixture::new();
    fixture.node("n");
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0")));
    let pods = ["a", "b", "c"].map(|name| fixture.run(name, &replica("old", 1_000), "n"));
    (fixture, pods)
}

#[test]
fn pods_pass_by_priority_and_then_age_and_the_rest_are_told_the_figures_once() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.65")));
    add_gated(&mut fixture, &["z-old", "m-newer", "a-newest"], &shape("shop", 3_000, 0));
    add_gated(&mut fixture, &["urgent"], &PodShape { priority: 9, ..shape("shop", 3_000, 0) });
    add_gated(&mut fixture, &["unbudgeted"], &shape("other", 3_000, 0));
    assert_eq!(admitted(&fixture.decide()), ["unbudgeted", "urgent", "z-old", "m-newer"]);
    let message = "This pod is gated: tenant shop is limited to $0.65 an hour (budget.hourly); $0.65 an hour is left; \
                this pod needs about $0.20 an hour, after $0.60 for pods ahead of it";
    assert_eq!(fixture.state.pending_kube_events().iter().map(|event| &event.message).collect::<Vec<_>>(), [message]);
    fixture.advance(HOUR);
    assert_eq!(fixture.decide(), []);

    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.80")));
    assert_eq!(admitted(&fixture.decide()), ["a-newest"]);
}

#[test]
fn capacity_that_the_tenant_pays_for_anyway_needs_no_budget() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.20")));
    fixture.node("n");
    fixture.run("first", &shape("shop", 1_000, 0), "n");
    add_gated(&mut fixture, &["a", "b", "c", "d"], &shape("shop", 1_000, 0));
    assert_eq!(admitted(&fixture.decide()), ["a", "b", "c"]);
}

#[test]
fn limits_count_what_runs_and_what_is_admitted_and_zero_means_none() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.limits = [("cpu".into(), 3_000), ("memory".into(), 0)].into());
    fixture.node("n");
    let first = fixture.run("first", &shape("shop", 1_000, 0), "n");
    add_gated(&mut fixture, &["hungry"], &shape("shop", 0, 1));
    add_gated(&mut fixture, &["a", "b", "c"], &shape("shop", 1_000, 0));
    assert_eq!(admitted(&fixture.decide()), ["a", "b"]);
    assert!(
        fixture
            .state
            .tenancy()
            .admissions()
            .queues
            .values()
            .all(|it| it.wait.as_ref().unwrap().reason == WaitReason::OverLimit)
    );
    fixture.end(&first);
    assert_eq!(admitted(&fixture.decide()), ["c"]);
}

#[test]
fn an_overdrawn_tenant_replaces_its_pods_and_adds_none_and_each_exception_is_reported() {
    let (mut fixture, pods) = overdrawn();
    add_gated(&mut fixture, &["more"], &replica("old", 1_000));
    assert!(admitted(&fixture.decide()).is_empty());

    fixture.end(&pods[0]);
    add_gated(&mut fixture, &["yet-more"], &replica("old", 1_000));
    fixture.tenant("shop", |it| it.namespaces.push("kube-system".into()));
    add_gated(&mut fixture, &["dns"], &PodShape { priority: 2_000_000_000, ..shape("kube-system", 100, 0) });
    let events = fixture.decide();
    assert_eq!(admitted(&events), ["dns", "more"]);
    assert!(of_tenancy(&events).any(|it| matches!(it, TenancyEvent::Excused { pods, .. } if pods.len() == 2)));
}

#[test]
fn a_rollout_passes_but_cannot_smuggle_in_more_or_much_larger_pods() {
    for (millicores, passing) in [(1_000, 3), (1_100, 3), (3_000, 1), (64_000, 0)] {
        let (mut fixture, _) = overdrawn();
        add_gated(&mut fixture, &["d", "e", "f", "g"], &replica("new", millicores));
        assert_eq!(admitted(&fixture.decide()).len(), passing);
    }
}

#[test]
fn the_successor_allowances_of_a_workload_that_was_scaled_down_or_a_job_that_is_done_lapse() {
    let (mut fixture, pods) = overdrawn();
    fixture.end(&pods[0]);
    fixture.advance(Period::mins(20));
    let job = PodShape { owner: Some(Owner { kind: "Job".into(), name: "batch".into() }), ..shape("shop", 100, 0) };
    let done = fixture.run("done", &job, "n");
    fixture.end(&done);
    add_gated(&mut fixture, &["again"], &replica("old", 1_000));
    add_gated(&mut fixture, &["next"], &job);
    assert!(admitted(&fixture.decide()).is_empty());
}

#[test]
fn a_grant_is_for_one_pod_and_not_its_name_and_a_dry_run_gates_nothing() {
    let mut fixture = Fixture::new();
    add_gated(&mut fixture, &["db-0"], &shape("shop", 100, 0));
    fixture.decide();
    assert_eq!(fixture.state.tenancy().admissions().by_pod.values().collect::<Vec<_>>(), [&Admission::Ungating]);
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0")));
    fixture.pod("db-0", &shape("shop", 100, 0), |pod| {
        (pod.uid, pod.budget_gated, pod.placement) = ("later".into(), true, Placement::Gated)
    });
    assert!(admitted(&fixture.decide()).is_empty() && fixture.state.tenancy().admissions().by_pod.is_empty());
    fixture.configure(Settings { dry_run: true, ..Settings::default() });
    assert_eq!(admitted(&fixture.decide()), ["db-0"]);
}

#[test]
fn the_successor_allowances_of_a_workload_that_was_scaled_down_lapse_though_its_pods_keep_changing() {
    let (mut fixture, pods) = overdrawn();
    fixture.end(&pods[0]);
    fixture.end(&pods[1]);
    for round in 0..3 {
        fixture.advance(Period::mins(10));
        let surge = fixture.pod(&format!("surge-{round}"), &replica("old", 1_000), |_| {});
        fixture.end(&surge);
    }
    add_gated(&mut fixture, &["again", "and-again"], &replica("old", 1_000));
    assert!(admitted(&fixture.decide()).is_empty());
}

//! Which held pods are let through.

use loadline_state::{
    Event, Settings,
    tenancy::{Admission, TenancyEvent},
};
use loadline_types::{Key, Owner, Period, Placement, Shape, WaitReason};

use super::{of_tenancy, scene::*};

pub(super) fn hold(scene: &mut Scene, names: &[&str], shape: &Shape) {
    for name in names {
        scene.pod(name, shape, |pod| (pod.budget_gated, pod.placement) = (true, Placement::Gated));
        scene.pass(Period::secs(1));
    }
}

pub(super) fn admitted(events: &[Event]) -> Vec<&str> {
    let pods = of_tenancy(events)
        .filter_map(|it| if let TenancyEvent::Admitted { pods, .. } = it { Some(pods) } else { None });
    pods.flatten().map(|pod| pod.key.name()).collect()
}

pub(super) fn replica(hash: &str, millicores: i64) -> Shape {
    let owner = Some(Owner { kind: "ReplicaSet".into(), name: format!("web-{hash}") });
    Shape { owner, labels: [("pod-template-hash".into(), hash.into())].into(), ..shape("shop", millicores, 0) }
}

/// With three replicas running, and a budget that has been cut to nothing.
pub(super) fn overdrawn() -> (Scene, [Key; 3]) {
    let mut scene = Scene::new();
    scene.node("n");
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0")));
    let pods = ["a", "b", "c"].map(|name| scene.run(name, &replica("old", 1_000), "n"));
    (scene, pods)
}

#[test]
fn pods_pass_by_priority_and_then_age_and_the_rest_are_told_the_figures_once() {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.65")));
    hold(&mut scene, &["z-old", "m-newer", "a-newest"], &shape("shop", 3_000, 0));
    hold(&mut scene, &["urgent"], &Shape { priority: 9, ..shape("shop", 3_000, 0) });
    hold(&mut scene, &["unbudgeted"], &shape("other", 3_000, 0));
    assert_eq!(admitted(&scene.decide()), ["unbudgeted", "urgent", "z-old", "m-newer"]);
    let told = "This pod is held: tenant shop has a budget of 0.65 an hour; it spends 0.00 an hour, which leaves 0.65 an hour; \
                this pod needs about 0.20, after 0.60 for pods ahead of it";
    assert_eq!(scene.state.pending_kube_events().iter().map(|notice| &notice.message).collect::<Vec<_>>(), [told]);
    scene.pass(HOUR);
    assert_eq!(scene.decide(), []);

    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.80")));
    assert_eq!(admitted(&scene.decide()), ["a-newest"]);
}

#[test]
fn room_that_the_tenant_pays_for_anyway_needs_no_budget() {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.20")));
    scene.node("n");
    scene.run("first", &shape("shop", 1_000, 0), "n");
    hold(&mut scene, &["a", "b", "c", "d"], &shape("shop", 1_000, 0));
    assert_eq!(admitted(&scene.decide()), ["a", "b", "c"]);
}

#[test]
fn limits_count_what_runs_and_what_is_let_through_and_zero_means_none() {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.limits = [("cpu".into(), 3_000), ("memory".into(), 0)].into());
    scene.node("n");
    let first = scene.run("first", &shape("shop", 1_000, 0), "n");
    hold(&mut scene, &["hungry"], &shape("shop", 0, 1));
    hold(&mut scene, &["a", "b", "c"], &shape("shop", 1_000, 0));
    assert_eq!(admitted(&scene.decide()), ["a", "b"]);
    assert!(
        scene
            .state
            .tenancy()
            .admissions()
            .queues
            .values()
            .all(|it| it.wait.as_ref().unwrap().reason == WaitReason::OverLimit)
    );
    scene.end(&first);
    assert_eq!(admitted(&scene.decide()), ["c"]);
}

#[test]
fn an_overdrawn_tenant_replaces_its_pods_and_adds_none_and_each_exception_is_reported() {
    let (mut scene, pods) = overdrawn();
    hold(&mut scene, &["more"], &replica("old", 1_000));
    assert!(admitted(&scene.decide()).is_empty());

    scene.end(&pods[0]);
    hold(&mut scene, &["yet-more"], &replica("old", 1_000));
    scene.tenant("shop", |it| it.namespaces.push("kube-system".into()));
    hold(&mut scene, &["dns"], &Shape { priority: 2_000_000_000, ..shape("kube-system", 100, 0) });
    let events = scene.decide();
    assert_eq!(admitted(&events), ["dns", "more"]);
    assert!(of_tenancy(&events).any(|it| matches!(it, TenancyEvent::Excused { pods, .. } if pods.len() == 2)));
}

#[test]
fn a_rollout_passes_but_cannot_smuggle_in_more_or_much_larger_pods() {
    for (millicores, passing) in [(1_000, 3), (1_100, 3), (3_000, 1), (64_000, 0)] {
        let (mut scene, _) = overdrawn();
        hold(&mut scene, &["d", "e", "f", "g"], &replica("new", millicores));
        assert_eq!(admitted(&scene.decide()).len(), passing);
    }
}

#[test]
fn the_places_of_a_workload_that_was_scaled_down_or_a_job_that_is_done_lapse() {
    let (mut scene, pods) = overdrawn();
    scene.end(&pods[0]);
    scene.pass(Period::mins(20));
    let job = Shape { owner: Some(Owner { kind: "Job".into(), name: "batch".into() }), ..shape("shop", 100, 0) };
    let done = scene.run("done", &job, "n");
    scene.end(&done);
    hold(&mut scene, &["again"], &replica("old", 1_000));
    hold(&mut scene, &["next"], &job);
    assert!(admitted(&scene.decide()).is_empty());
}

#[test]
fn a_grant_is_for_one_pod_and_not_its_name_and_a_dry_run_holds_nothing() {
    let mut scene = Scene::new();
    hold(&mut scene, &["db-0"], &shape("shop", 100, 0));
    scene.decide();
    assert_eq!(scene.state.tenancy().admissions().tickets.values().collect::<Vec<_>>(), [&Admission::Lifting]);
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0")));
    scene.pod("db-0", &shape("shop", 100, 0), |pod| {
        (pod.uid, pod.budget_gated, pod.placement) = ("later".into(), true, Placement::Gated)
    });
    assert!(admitted(&scene.decide()).is_empty() && scene.state.tenancy().admissions().tickets.is_empty());
    scene.configure(Settings { dry_run: true, ..Settings::default() });
    assert_eq!(admitted(&scene.decide()), ["db-0"]);
}

#[test]
fn the_places_of_a_workload_that_was_scaled_down_lapse_though_its_pods_keep_changing() {
    let (mut scene, pods) = overdrawn();
    scene.end(&pods[0]);
    scene.end(&pods[1]);
    for round in 0..3 {
        scene.pass(Period::mins(10));
        let surge = scene.pod(&format!("surge-{round}"), &replica("old", 1_000), |_| {});
        scene.end(&surge);
    }
    hold(&mut scene, &["again", "and-again"], &replica("old", 1_000));
    assert!(admitted(&scene.decide()).is_empty());
}

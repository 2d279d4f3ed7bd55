//! Budgets, holds and chargeback.

use std::sync::Arc;

use loadline_state::{
    Event, Failure, FailureKind, Role,
    tenancy::{DAY, Day, TenancyEvent, start_of_month},
};
use loadline_types::{
    Conventions, Labels, Money, Namespace, Object, Period, PodRole, Pool, Readiness, Requirement, Selector, Shape,
    Timestamp,
    tenant::{Budget, TenantId, TenantStatus},
};

use super::{of_tenancy, scene::*};

fn budget(hourly: &str, monthly: &str) -> Budget {
    Budget { hourly: hourly.parse().ok(), monthly: monthly.parse().ok(), ..Budget::default() }
}

fn days(scene: &Scene) -> Vec<Day> {
    scene.state.chargeback(Timestamp(0), Timestamp(i64::MAX))
}

fn total(days: &[Day]) -> Money {
    days.iter().map(|day| day.nodes).sum()
}

/// Direct and idle cost, in millionths. No name is the platform.
fn charged(scene: &Scene, name: Option<&str>) -> (i64, i64) {
    let charges = days(scene).into_iter().flat_map(|day| day.charges).filter(|it| it.line.tenant == name.map(id));
    charges.fold((0, 0), |(direct, idle), it| (direct + it.direct.millionths(), idle + it.idle.millionths()))
}

fn fail(scene: &mut Scene, purchase: loadline_state::OpId) {
    scene.write(
        Role::ScalerExecutor,
        [Event::Failed { purchase, failure: Failure::new(FailureKind::Size, "it timed out") }],
    );
}

#[test]
fn a_month_goes_as_the_manual_works_it_out() {
    let mut scene = Scene::new();
    let status = Some(TenantStatus { spent: money("70"), as_of: scene.now, ..TenantStatus::default() });
    scene.tenant("shop", |shop| (shop.budget, shop.status) = (budget("1.50", "100"), status));
    let stands = |scene: &Scene, spent, rate| {
        let standing = scene.budget_status("shop");
        assert_eq!((standing.spent, standing.rate), (money(spent), money(rate)));
    };
    let approved = scene.request(&[&["shop"] as &[&str]; 7]);
    assert_eq!(approved.len(), 6);
    stands(&scene, "70", "1.20");

    let machines: Vec<String> = approved[..5].iter().map(|id| scene.order(*id)).collect();
    machines.iter().for_each(|name| scene.join(name, |_| {}));
    fail(&mut scene, approved[5]);
    stands(&scene, "70", "1.00");

    scene.pass(HOUR.times(10));
    scene.propose(&[&["shop"]]);
    let [Event::Refused { why, money_left: headroom, .. }] = &scene.decide()[..] else { panic!("it is not refused") };
    let figures =
        "tenant shop has a budget of 1.50 an hour and 100.00 a month; it spends 1.00 an hour, has spent 80.00";
    assert!(why.starts_with(figures) && *headroom == Some(Money::ZERO), "{why}");
    stands(&scene, "80", "1.00");

    machines[..3].iter().for_each(|name| scene.delete(name));
    assert_eq!(scene.request(&[&["shop"]]).len(), 1);
    stands(&scene, "80", "0.60");
}

#[test]
fn the_horizon_ends_with_the_month_and_one_of_31_days_makes_it_firm() {
    let mut scene = Scene::new();
    scene.tenant("burst", |it| it.budget = budget("", "10"));
    scene.tenant("firm", |it| it.budget = Budget { horizon: DAY.times(31), ..budget("", "10") });
    assert_eq!([&["burst"], &["firm"]].map(|payer| scene.request(&[payer]).len()), [1, 0]);
    scene.pass(DAY.times(15));
    assert_eq!(scene.request(&[&["firm"], &["firm"]]).len(), 1);
}

#[test]
fn a_shared_node_is_held_for_all_its_payers_or_none_and_a_refusal_takes_no_other_with_it() {
    let mut scene = Scene::new();
    scene.tenant("poor", |it| it.budget = budget("0.15", ""));
    scene.tenant("rich", |it| it.budget = budget("9", ""));
    let ids = scene.propose(&[&["poor", "rich"], &["poor", "rich"], &["rich"]]);
    let events = scene.decide();
    assert!(events.contains(&Event::Approved { purchases: vec![ids[0], ids[2]] }), "{events:?}");
    assert_eq!([scene.budget_status("poor").held, scene.budget_status("rich").held], [money("0.10"), money("0.30")]);
}

#[test]
fn an_unknown_price_is_a_refusal_and_an_unenforced_budget_only_reports() {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget = Budget { enforce: false, ..budget("0.10", "") });
    scene.propose(&[&["shop"]]);
    let events = scene.decide();
    assert!(
        matches!(of_tenancy(&events).next(), Some(TenancyEvent::Excused { why, .. }) if why.contains("not enforced"))
    );
    assert!(scene.budget_status("shop").is_overdrawn());
    scene.price("", Conventions::default());
    assert_eq!(scene.request(&[&["shop"]]), []);
}

#[test]
fn a_timeout_holds_the_money_until_the_machine_is_gone_and_a_node_that_never_joins_is_free() {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget = budget("0.20", ""));
    let purchase = scene.request(&[&["shop"]])[0];
    let machine = scene.order(purchase);
    scene.join(&machine, |node| node.readiness = Readiness::NotReady);
    scene.pass(HOUR);
    fail(&mut scene, purchase);
    assert_eq!(scene.request(&[&["shop"]]), []);
    scene.delete(&machine);
    assert_eq!((scene.request(&[&["shop"]]).len(), total(&days(&scene))), (1, Money::ZERO));
}

#[test]
fn an_hour_of_a_shared_node_is_split_as_the_manual_works_it_out() {
    let mut scene = Scene::new();
    ["a", "b"].into_iter().for_each(|name| scene.tenant(name, |_| {}));
    scene.node("n");
    let pods = [scene.run("p", &shape("a", 1_000, 2 << 10), "n"), scene.run("p", &shape("b", 500, 8 << 10), "n")];
    scene.pass(HOUR);
    assert_eq!([charged(&scene, Some("a")), charged(&scene, Some("b"))], [(41_275, 48_016), (51_176, 59_533)]);
    assert_eq!(
        [scene.budget_status("a").spent, scene.budget_status("b").spent],
        [89_291, 110_709].map(Money::from_millionths)
    );

    pods.iter().for_each(|pod| scene.end(pod));
    scene.pass(HOUR);
    assert_eq!((charged(&scene, None), total(&days(&scene))), ((0, 200_000), money("0.40")));
}

#[test]
fn a_node_is_its_buyers_until_it_runs_a_pod_and_an_own_pools_idle_room_is_always_its_owners() {
    let mut scene = Scene::new();
    ["buyer", "other", "system"].into_iter().for_each(|name| scene.tenant(name, |_| {}));
    let purchase = scene.request(&[&["buyer"]])[0];
    let node = scene.order(purchase);
    scene.join(&node, |_| {});
    scene.run("agent", &Shape { role: PodRole::Daemon, ..shape("system", 400, 1_638) }, &node);
    let rates =
        |scene: &Scene| ["buyer", "other", "system"].map(|name| scene.budget_status(name).rate.to_cents_string());
    assert_eq!(rates(&scene), ["0.18", "0.00", "0.02"]);
    scene.run("p", &shape("other", 2_000, 8 << 10), &node);
    assert_eq!(rates(&scene), ["0.00", "0.18", "0.02"]);

    let own = Pool { generation: 2, tenant: Some("buyer".into()), adopt: vec![NODE_POOL.into()], ..Pool::default() };
    scene.see(Object::Pool(Arc::new(own)));
    assert_eq!(rates(&scene), ["0.08", "0.10", "0.02"]);
}

#[test]
fn requests_beyond_the_node_are_scaled_down_and_idle_is_never_negative() {
    let mut scene = Scene::new();
    scene.tenant("a", |_| {});
    scene.node("n");
    let mut absurd = shape("a", i64::MAX, 0);
    absurd.requests.set("memory", i64::MAX);
    let pods = ["p", "q"].map(|name| scene.run(name, &absurd, "n"));
    scene.pass(HOUR);
    pods.iter().for_each(|pod| scene.end(pod));
    assert_eq!((charged(&scene, Some("a")), scene.budget_status("a").rate), ((200_000, 0), Money::ZERO));
}

#[test]
fn the_cost_follows_a_namespace_to_its_tenant_and_two_claims_are_reported() {
    let mut scene = Scene::new();
    scene.node("n");
    scene.run("p", &shape("web", 100, 0), "n");
    let payer = |scene: &Scene| scene.state.budget_statuses().into_iter().find(|it| it.rate > Money::ZERO).unwrap().id;
    assert_eq!(payer(&scene), TenantId::new("default-org", "default-project"));

    scene.tenant("wide", |it| it.namespace_selector = Some(Selector(vec![Requirement::equals("team", "wide")])));
    let labels = Labels::from([("team".to_owned(), "wide".to_owned())]);
    scene.see(Object::Namespace(Namespace { name: "web".into(), labels, pause: None }));
    assert_eq!(payer(&scene), id("wide"));

    // The same project name in another organisation is another tenant.
    scene.pass(HOUR);
    scene.tenant("web", |it| it.id = TenantId::new("other", "wide"));
    assert_eq!(payer(&scene), TenantId::new("other", "wide"));
    let reasons: Vec<_> = crate::status::updates(&scene.state).into_iter().map(|it| it.status.ready.reason).collect();
    assert_eq!(reasons, ["Ready", "NamespaceClaimed"]);
    let credits = Some(loadline_types::tenant::CreditPolicy { fail_closed: false, retry: HOUR });
    scene.configure(loadline_state::Settings { credits, ..Default::default() });
    assert_eq!(crate::status::updates(&scene.state)[0].status.ready.reason, "ProjectNameShared");
}

#[test]
fn each_cloud_rounds_a_nodes_time_by_its_own_rule() {
    let by_second = Conventions { least_billed: (Period::secs(60), money("0.01")), ..Conventions::default() };
    let by_hour = Conventions { bills_by_hour: true, ..Conventions::default() };
    for (conventions, minutes, cost) in
        [(&by_second, 1, "0.01"), (&by_second, 90, "0.30"), (&by_hour, 1, "0.20"), (&by_hour, 90, "0.40")]
    {
        let mut scene = Scene::at(MID_MONTH, conventions.clone());
        scene.node("n");
        scene.pass(Period::mins(minutes));
        scene.delete("n");
        assert_eq!(total(&days(&scene)), money(cost), "{minutes} minutes of {conventions:?}");
    }
}

#[test]
fn a_pool_pays_for_its_672_busiest_hours_and_the_forecast_knows_it() {
    let mut scene =
        Scene::at(start_of_month(MID_MONTH, 0), Conventions { monthly_hours: 672, ..Conventions::default() });
    scene.tenant("a", |_| {});
    scene.node("first");
    scene.pass(DAY.times(10));
    scene.node("second");
    scene.run("p", &shape("a", 100, 0), "second");
    scene.pass(DAY);
    scene.delete("first");
    let expected = money("0.20").times(672 + 24);
    assert_eq!(total(&scene.state.forecast()), expected);

    scene.pass(DAY.times(20) + HOUR);
    assert_eq!(total(&scene.state.chargeback(Timestamp(0), start_of_month(scene.now, 0))), expected);
    assert_eq!(scene.budget_status("a").spent, money("0.20"));
}

#[test]
fn a_silence_is_a_gap_in_the_record_though_the_budget_runs_on_and_days_are_kept_for_25_months() {
    let mut scene = Scene::new();
    scene.tenant("a", |_| {});
    scene.node("n");
    scene.run("p", &shape("a", 100, 0), "n");
    scene.pass(HOUR);
    scene.now = scene.now + DAY.times(2);
    scene.write(Role::PodObserver, [Event::Alive]);
    scene.pass(HOUR);
    let recorded: Vec<_> = days(&scene).iter().map(|day| (day.start, day.recorded, day.nodes)).collect();
    assert_eq!(recorded, [MID_MONTH, MID_MONTH + DAY.times(2)].map(|start| (start, HOUR, money("0.20"))));
    assert_eq!(scene.budget_status("a").spent, money("10"));

    for (months, kept) in [(25, true), (26, false)] {
        scene.now = start_of_month(MID_MONTH, months);
        scene.pass(HOUR);
        assert_eq!(days(&scene)[0].start == MID_MONTH, kept);
    }
}

#[test]
fn a_new_journal_goes_on_from_the_status_but_not_from_last_months() {
    let status = |as_of| Some(TenantStatus { spent: money("40"), rate: money("1"), as_of, ..TenantStatus::default() });
    let mut scene = Scene::new();
    scene.tenant("lately", |it| it.status = status(MID_MONTH + HOUR.times(-2)));
    scene.tenant("long-ago", |it| it.status = status(MID_MONTH + DAY.times(-20)));
    scene.tenant("lately", |it| it.budget = budget("1", ""));
    assert_eq!(
        [scene.budget_status("lately").spent, scene.budget_status("long-ago").spent],
        [money("42"), money("336")]
    );
}

//! Budgets, reservations and chargeback.

use std::sync::Arc;

use loadline_state::{
    Event, Failure, FailureKind, Role,
    tenancy::{DAY, Day, TenancyEvent, start_of_month},
};
use loadline_types::{
    Labels, Money, Namespace, Object, Period, PodRole, PodShape, Pool, ProviderCapabilities, Readiness, Requirement,
    Selector, Timestamp,
    tenant::{Budget, TenantId, TenantStatus},
};

use super::{fixture::*, of_tenancy};

fn budget(hourly: &str, monthly: &str) -> Budget {
    Budget { hourly: hourly.parse().ok(), monthly: monthly.parse().ok(), ..Budget::default() }
}

fn days(fixture: &Fixture) -> Vec<Day> {
    fixture.state.chargeback(Timestamp(0), Timestamp(i64::MAX))
}

fn total(days: &[Day]) -> Money {
    days.iter().map(|day| day.nodes).sum()
}

/// Direct and idle cost, in millionths. `None` gives the platform's.
fn charged(fixture: &Fixture, name: Option<&str>) -> (i64, i64) {
    let charges = days(fixture).into_iter().flat_map(|day| day.charges).filter(|it| it.line.tenant == name.map(id));
    charges.fold((0, 0), |(direct, idle), it| (direct + it.direct.millionths(), idle + it.idle.millionths()))
}

fn fail(fixture: &mut Fixture, purchase: loadline_state::OperationId) {
    fixture.write(
        Role::ScalerExecutor,
        [Event::Failed { purchase, failure: Failure::new(FailureKind::Size, "it timed out") }],
    );
}

#[test]
fn a_month_goes_as_the_manual_works_it_out() {
    let mut fixture = Fixture::new();
    let status = Some(TenantStatus { spent: money("70"), as_of: fixture.now, ..TenantStatus::default() });
    fixture.tenant("shop", |shop| (shop.budget, shop.status) = (budget("1.50", "100"), status));
    let assert_spending = |fixture: &Fixture, spent, rate| {
        let status = fixture.budget_status("shop");
        assert_eq!((status.spent, status.rate), (money(spent), money(rate)));
    };
    let approved = fixture.request(&[&["shop"] as &[&str]; 7]);
    assert_eq!(approved.len(), 6);
    assert_spending(&fixture, "70", "1.20");

    let machines: Vec<String> = approved[..5].iter().map(|id| fixture.order(*id)).collect();
    machines.iter().for_each(|name| fixture.join(name, |_| {}));
    fail(&mut fixture, approved[5]);
    assert_spending(&fixture, "70", "1.00");

    fixture.advance(HOUR.times(10));
    fixture.propose(&[&["shop"]]);
    let [Event::Refused { why, money_left, .. }] = &fixture.decide()[..] else { panic!("it is not refused") };
    let figures = "tenant shop is limited to $100.00 a month (budget.monthly); $20.00 must last";
    assert!(why.starts_with(figures) && *money_left == Some(Money::ZERO), "{why}");
    assert_spending(&fixture, "80", "1.00");

    machines[..3].iter().for_each(|name| fixture.delete(name));
    assert_eq!(fixture.request(&[&["shop"]]).len(), 1);
    assert_spending(&fixture, "80", "0.60");
}

#[test]
fn the_horizon_ends_with_the_month_and_one_of_31_days_makes_it_firm() {
    let mut fixture = Fixture::new();
    fixture.tenant("burst", |it| it.budget = budget("", "10"));
    fixture.tenant("firm", |it| it.budget = Budget { horizon: DAY.times(31), ..budget("", "10") });
    assert_eq!([&["burst"], &["firm"]].map(|payer| fixture.request(&[payer]).len()), [1, 0]);
    fixture.advance(DAY.times(15));
    assert_eq!(fixture.request(&[&["firm"], &["firm"]]).len(), 1);
}

#[test]
fn a_shared_node_is_reserved_for_all_its_payers_or_none_and_a_refusal_takes_no_other_with_it() {
    let mut fixture = Fixture::new();
    fixture.tenant("poor", |it| it.budget = budget("0.15", ""));
    fixture.tenant("rich", |it| it.budget = budget("9", ""));
    let ids = fixture.propose(&[&["poor", "rich"], &["poor", "rich"], &["rich"]]);
    let events = fixture.decide();
    assert!(events.contains(&Event::Approved { purchases: vec![ids[0], ids[2]] }), "{events:?}");
    assert_eq!(
        [fixture.budget_status("poor").reserved, fixture.budget_status("rich").reserved],
        [money("0.10"), money("0.30")]
    );
}

#[test]
fn an_unknown_price_is_a_refusal_and_an_unenforced_budget_only_reports() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget = Budget { enforce: false, ..budget("0.10", "") });
    fixture.propose(&[&["shop"]]);
    let events = fixture.decide();
    assert!(
        matches!(of_tenancy(&events).next(), Some(TenancyEvent::Excused { why, .. }) if why.contains("not enforced"))
    );
    assert!(fixture.budget_status("shop").is_overdrawn());
    fixture.price("", ProviderCapabilities::default());
    assert_eq!(fixture.request(&[&["shop"]]), []);
}

#[test]
fn a_timeout_keeps_the_reservation_until_the_machine_is_gone_and_a_node_that_never_joins_is_free() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget = budget("0.20", ""));
    let purchase = fixture.request(&[&["shop"]])[0];
    let machine = fixture.order(purchase);
    fixture.join(&machine, |node| node.readiness = Readiness::NotReady);
    fixture.advance(HOUR);
    fail(&mut fixture, purchase);
    assert_eq!(fixture.request(&[&["shop"]]), []);
    fixture.delete(&machine);
    assert_eq!((fixture.request(&[&["shop"]]).len(), total(&days(&fixture))), (1, Money::ZERO));
}

#[test]
fn an_hour_of_a_shared_node_is_split_as_the_manual_works_it_out() {
    let mut fixture = Fixture::new();
    ["a", "b"].into_iter().for_each(|name| fixture.tenant(name, |_| {}));
    fixture.node("n");
    let pods = [fixture.run("p", &shape("a", 1_000, 2 << 10), "n"), fixture.run("p", &shape("b", 500, 8 << 10), "n")];
    fixture.advance(HOUR);
    assert_eq!([charged(&fixture, Some("a")), charged(&fixture, Some("b"))], [(41_275, 48_016), (51_176, 59_533)]);
    assert_eq!(
        [fixture.budget_status("a").spent, fixture.budget_status("b").spent],
        [89_291, 110_709].map(Money::from_millionths)
    );

    pods.iter().for_each(|pod| fixture.end(pod));
    fixture.advance(HOUR);
    assert_eq!((charged(&fixture, None), total(&days(&fixture))), ((0, 200_000), money("0.40")));
}

#[test]
fn a_node_is_its_buyers_until_it_runs_a_pod_and_an_own_pools_idle_capacity_is_always_its_owners() {
    let mut fixture = Fixture::new();
    ["buyer", "other", "system"].into_iter().for_each(|name| fixture.tenant(name, |_| {}));
    let purchase = fixture.request(&[&["buyer"]])[0];
    let node = fixture.order(purchase);
    fixture.join(&node, |_| {});
    fixture.run("agent", &PodShape { role: PodRole::Daemon, ..shape("system", 400, 1_638) }, &node);
    let rates =
        |fixture: &Fixture| ["buyer", "other", "system"].map(|name| fixture.budget_status(name).rate.to_cents_string());
    assert_eq!(rates(&fixture), ["0.18", "0.00", "0.02"]);
    fixture.run("p", &shape("other", 2_000, 8 << 10), &node);
    assert_eq!(rates(&fixture), ["0.00", "0.18", "0.02"]);

    let own = Pool { generation: 2, tenant: Some("buyer".into()), adopt: vec![NODE_POOL.into()], ..Pool::default() };
    fixture.observe(Object::Pool(Arc::new(own)));
    assert_eq!(rates(&fixture), ["0.08", "0.10", "0.02"]);
}

#[test]
fn requests_beyond_the_node_are_scaled_down_and_idle_is_never_negative() {
    let mut fixture = Fixture::new();
    fixture.tenant("a", |_| {});
    fixture.node("n");
    let mut absurd = shape("a", i64::MAX, 0);
    absurd.requests.set("memory", i64::MAX);
    let pods = ["p", "q"].map(|name| fixture.run(name, &absurd, "n"));
    fixture.advance(HOUR);
    pods.iter().for_each(|pod| fixture.end(pod));
    assert_eq!((charged(&fixture, Some("a")), fixture.budget_status("a").rate), ((200_000, 0), Money::ZERO));
}

#[test]
fn the_cost_follows_a_namespace_to_its_tenant_and_two_claims_are_reported() {
    let mut fixture = Fixture::new();
    fixture.node("n");
    fixture.run("p", &shape("web", 100, 0), "n");
    let payer =
        |fixture: &Fixture| fixture.state.budget_statuses().into_iter().find(|it| it.rate > Money::ZERO).unwrap().id;
    assert_eq!(payer(&fixture), TenantId::new("default-org", "default-project"));

    fixture.tenant("wide", |it| it.namespace_selector = Some(Selector(vec![Requirement::equals("team", "wide")])));
    let labels = Labels::from([("team".to_owned(), "wide".to_owned())]);
    fixture.observe(Object::Namespace(Namespace { name: "web".into(), labels, pause: None, pause_reason: None }));
    assert_eq!(payer(&fixture), id("wide"));

    // The same project name in another organisation is another tenant.
    fixture.advance(HOUR);
    fixture.tenant("web", |it| it.id = TenantId::new("other", "wide"));
    assert_eq!(payer(&fixture), TenantId::new("other", "wide"));
    let reasons: Vec<_> = crate::status::updates(&fixture.state).into_iter().map(|it| it.status.ready.reason).collect();
    assert_eq!(reasons, ["Ready", "NamespaceClaimed"]);
    let credits = Some(loadline_types::tenant::CreditPolicy { fail_closed: false, retry: HOUR });
    fixture.configure(loadline_state::Settings { credits, ..Default::default() });
    assert_eq!(crate::status::updates(&fixture.state)[0].status.ready.reason, "ProjectNameShared");
}

#[test]
fn each_cloud_rounds_a_nodes_time_by_its_own_rule() {
    let by_second =
        ProviderCapabilities { least_billed: (Period::secs(60), money("0.01")), ..ProviderCapabilities::default() };
    let by_hour = ProviderCapabilities { bills_by_hour: true, ..ProviderCapabilities::default() };
    for (capabilities, minutes, cost) in
        [(&by_second, 1, "0.01"), (&by_second, 90, "0.30"), (&by_hour, 1, "0.20"), (&by_hour, 90, "0.40")]
    {
        let mut fixture = Fixture::at(MID_MONTH, capabilities.clone());
        fixture.node("n");
        fixture.advance(Period::mins(minutes));
        fixture.delete("n");
        assert_eq!(total(&days(&fixture)), money(cost), "{minutes} minutes of {capabilities:?}");
    }
}

#[test]
fn a_pool_pays_for_its_672_busiest_hours_and_the_forecast_knows_it() {
    let mut fixture = Fixture::at(
        start_of_month(MID_MONTH, 0),
        ProviderCapabilities { monthly_hours: 672, ..ProviderCapabilities::default() },
    );
    fixture.tenant("a", |_| {});
    fixture.node("first");
    fixture.advance(DAY.times(10));
    fixture.node("second");
    fixture.run("p", &shape("a", 100, 0), "second");
    fixture.advance(DAY);
    fixture.delete("first");
    let expected = money("0.20").times(672 + 24);
    assert_eq!(total(&fixture.state.forecast()), expected);

    fixture.advance(DAY.times(20) + HOUR);
    assert_eq!(total(&fixture.state.chargeback(Timestamp(0), start_of_month(fixture.now, 0))), expected);
    assert_eq!(fixture.budget_status("a").spent, money("0.20"));
}

#[test]
fn a_silence_is_a_gap_in_the_record_though_the_budget_runs_on_and_days_are_kept_for_25_months() {
    let mut fixture = Fixture::new();
    fixture.tenant("a", |_| {});
    fixture.node("n");
    fixture.run("p", &shape("a", 100, 0), "n");
    fixture.advance(HOUR);
    fixture.now = fixture.now + DAY.times(2);
    fixture.write(Role::PodObserver, [Event::Alive]);
    fixture.advance(HOUR);
    let recorded: Vec<_> = days(&fixture).iter().map(|day| (day.start, day.recorded, day.nodes)).collect();
    assert_eq!(recorded, [MID_MONTH, MID_MONTH + DAY.times(2)].map(|start| (start, HOUR, money("0.20"))));
    assert_eq!(fixture.budget_status("a").spent, money("10"));

    for (months, kept) in [(25, true), (26, false)] {
        fixture.now = start_of_month(MID_MONTH, months);
        fixture.advance(HOUR);
        assert_eq!(days(&fixture)[0].start == MID_MONTH, kept);
    }
}

#[test]
fn a_new_journal_goes_on_from_the_status_but_not_from_last_months() {
    let status = |as_of| Some(TenantStatus { spent: money("40"), rate: money("1"), as_of, ..TenantStatus::default() });
    let mut fixture = Fixture::new();
    fixture.tenant("lately", |it| it.status = status(MID_MONTH + HOUR.times(-2)));
    fixture.tenant("long-ago", |it| it.status = status(MID_MONTH + DAY.times(-20)));
    fixture.tenant("lately", |it| it.budget = budget("1", ""));
    assert_eq!(
        [fixture.budget_status("lately").spent, fixture.budget_status("long-ago").spent],
        [money("42"), money("336")]
    );
}

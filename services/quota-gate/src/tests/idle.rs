//! Idle capacity that a tenant did not ask for.

use std::sync::Arc;

use loadline_state::{
    Event, OperationId, PurchaseSpec, Purpose, Role,
    tenancy::{DAY, Level},
};
use loadline_types::{Object, Period, Placement, Pool};

use super::{fixture::*, gate::*};

/// `shop` has three replicas on a node that it shares with `lab`, and is within its budget.
fn sharing() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.11")));
    fixture.tenant("lab", |_| {});
    fixture.node("old");
    fixture.run("train", &shape("lab", 1_500, 0), "old");
    ["a", "b", "c"].into_iter().for_each(|name| _ = fixture.run(name, &replica("v1", 500), "old"));
    assert_eq!(fixture.budget_status("shop").rate.to_cents_string(), "0.10");
    fixture
}

/// The successor runs before the evicted pod has gone.
fn evict(fixture: &mut Fixture, name: &str, from: &str, to: &str) {
    let (shape, now) = (replica("v1", 500), fixture.now);
    let pod = fixture.pod(name, &shape, |pod| {
        (pod.placement, pod.terminating) = (Placement::Bound { node: from.into() }, Some(now));
    });
    fixture.run(&format!("{name}-next"), &shape, to);
    fixture.end(&pod);
}

#[test]
fn a_cloud_upgrade_overdraws_no_tenant_and_its_own_growth_still_does() {
    let mut fixture = sharing();
    fixture.node("new");
    for name in ["a", "b", "c"] {
        evict(&mut fixture, name, "old", "new");
        assert_eq!(fixture.budget_status("shop").level(), Level::NearLimit, "after {name}");
    }
    fixture.advance(HOUR);
    assert_eq!(
        (fixture.budget_status("shop").rate, fixture.budget_status("shop").level()),
        (money("0.20"), Level::NearLimit)
    );

    add_gated(&mut fixture, &["held"], &replica("v1", 500));
    assert!(admitted(&fixture.decide()).is_empty(), "it grows into room that is past its budget");
    fixture.run("fourth", &replica("v1", 500), "new");
    assert_eq!(fixture.budget_status("shop").level(), Level::Overdrawn);
}

#[test]
fn a_repair_in_its_own_pool_overdraws_no_tenant() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.20")));
    let own = Pool { generation: 2, tenant: Some("shop".into()), adopt: vec![NODE_POOL.into()], ..Pool::default() };
    fixture.observe(Object::Pool(Arc::new(own)));
    let purchase = fixture.request(&[&["shop"]])[0];
    let unhealthy = fixture.order(purchase);
    fixture.join(&unhealthy, |_| {});
    fixture.run("a", &replica("v1", 500), &unhealthy);

    let buy = PurchaseSpec {
        id: OperationId(9),
        size: NODE_POOL.into(),
        node_pool: NODE_POOL.into(),
        purpose: Purpose::Replacement(OperationId(8)),
        payers: [(id("shop"), 1)].into(),
        ..PurchaseSpec::default()
    };
    fixture.write(Role::Sizer, [Event::Buy(buy)]);
    fixture.write(Role::QuotaGate, [Event::Approved { purchases: vec![OperationId(9)] }]);
    let rate_and_level =
        |fixture: &Fixture| (fixture.budget_status("shop").rate, fixture.budget_status("shop").level());
    assert_eq!(rate_and_level(&fixture), (money("0.40"), Level::NearLimit));
    let new = fixture.order(OperationId(9));
    fixture.join(&new, |_| {});
    evict(&mut fixture, "a", &unhealthy, &new);
    assert_eq!(rate_and_level(&fixture), (money("0.40"), Level::NearLimit));
}

#[test]
fn nor_does_such_idle_capacity_overdraw_the_month() {
    let mut fixture = sharing();
    fixture.tenant("shop", |it| it.budget.monthly = Some(money("3")));
    fixture.node("new");
    evict(&mut fixture, "a", "old", "new");
    fixture.advance(DAY);
    assert!(fixture.budget_status("shop").spent > money("3") && !fixture.budget_status("shop").is_overdrawn());
    fixture.advance(HOUR.times(7));
    assert!(fixture.budget_status("shop").is_overdrawn());
}

#[test]
fn an_overdrawn_tenant_stays_so_when_its_pods_are_replaced() {
    let (mut fixture, pods) = overdrawn();
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.19")));
    pods.iter().for_each(|pod| fixture.end(pod));
    fixture.advance(Period::mins(5));
    fixture.run("again", &replica("old", 1_000), "n");
    assert!(fixture.budget_status("shop").is_overdrawn());
}

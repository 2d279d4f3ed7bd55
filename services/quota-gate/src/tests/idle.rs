//! Idle room that a tenant did not ask for.

use std::sync::Arc;

use loadline_state::{
    Buy, Event, OpId, Purpose, Role,
    tenancy::{DAY, Level},
};
use loadline_types::{Object, Period, Placement, Pool};

use super::{gate::*, scene::*};

/// `shop` has three replicas on a node that it shares with `lab`, and is within its budget.
fn sharing() -> Scene {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.11")));
    scene.tenant("lab", |_| {});
    scene.node("old");
    scene.run("train", &shape("lab", 1_500, 0), "old");
    ["a", "b", "c"].into_iter().for_each(|name| _ = scene.run(name, &replica("v1", 500), "old"));
    assert_eq!(scene.budget_status("shop").rate.to_cents_string(), "0.10");
    scene
}

/// The successor runs before the evicted pod has gone.
fn evict(scene: &mut Scene, name: &str, from: &str, to: &str) {
    let (shape, now) = (replica("v1", 500), scene.now);
    let pod = scene.pod(name, &shape, |pod| {
        (pod.placement, pod.terminating) = (Placement::Bound { node: from.into() }, Some(now));
    });
    scene.run(&format!("{name}-next"), &shape, to);
    scene.end(&pod);
}

#[test]
fn a_cloud_upgrade_overdraws_no_tenant_and_its_own_growth_still_does() {
    let mut scene = sharing();
    scene.node("new");
    for name in ["a", "b", "c"] {
        evict(&mut scene, name, "old", "new");
        assert_eq!(scene.budget_status("shop").level(), Level::NearLimit, "after {name}");
    }
    scene.pass(HOUR);
    assert_eq!(
        (scene.budget_status("shop").rate, scene.budget_status("shop").level()),
        (money("0.20"), Level::NearLimit)
    );

    hold(&mut scene, &["held"], &replica("v1", 500));
    assert!(admitted(&scene.decide()).is_empty(), "it grows into room that is past its budget");
    scene.run("fourth", &replica("v1", 500), "new");
    assert_eq!(scene.budget_status("shop").level(), Level::Overdrawn);
}

#[test]
fn a_repair_in_its_own_pool_overdraws_no_tenant() {
    let mut scene = Scene::new();
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.20")));
    let own = Pool { generation: 2, tenant: Some("shop".into()), adopt: vec![NODE_POOL.into()], ..Pool::default() };
    scene.see(Object::Pool(Arc::new(own)));
    let purchase = scene.request(&[&["shop"]])[0];
    let sick = scene.order(purchase);
    scene.join(&sick, |_| {});
    scene.run("a", &replica("v1", 500), &sick);

    let buy = Buy {
        id: OpId(9),
        size: NODE_POOL.into(),
        node_pool: NODE_POOL.into(),
        purpose: Purpose::Replacement(OpId(8)),
        payers: [(id("shop"), 1)].into(),
        ..Buy::default()
    };
    scene.write(Role::Sizer, [Event::Buy(buy)]);
    scene.write(Role::QuotaGate, [Event::Approved { purchases: vec![OpId(9)] }]);
    let stands = |scene: &Scene| (scene.budget_status("shop").rate, scene.budget_status("shop").level());
    assert_eq!(stands(&scene), (money("0.40"), Level::NearLimit));
    let new = scene.order(OpId(9));
    scene.join(&new, |_| {});
    evict(&mut scene, "a", &sick, &new);
    assert_eq!(stands(&scene), (money("0.40"), Level::NearLimit));
}

#[test]
fn nor_does_such_room_overdraw_the_month() {
    let mut scene = sharing();
    scene.tenant("shop", |it| it.budget.monthly = Some(money("3")));
    scene.node("new");
    evict(&mut scene, "a", "old", "new");
    scene.pass(DAY);
    assert!(scene.budget_status("shop").spent > money("3") && !scene.budget_status("shop").is_overdrawn());
    scene.pass(HOUR.times(7));
    assert!(scene.budget_status("shop").is_overdrawn());
}

#[test]
fn an_overdrawn_tenant_stays_so_when_its_pods_are_replaced() {
    let (mut scene, pods) = overdrawn();
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.19")));
    pods.iter().for_each(|pod| scene.end(pod));
    scene.pass(Period::mins(5));
    scene.run("again", &replica("old", 1_000), "n");
    assert!(scene.budget_status("shop").is_overdrawn());
}

//! What may exceed a budget or a limit, and by how much.

use loadline_state::{Event, OperationId, PurchaseSpec, Role};
use loadline_types::{DaemonSet, Key, Money, Object, Owner, Placement, PodRole, PodShape};

use super::{fixture::*, gate::*};

/// Adds gated pods of these names, and runs those that are admitted.
fn start(fixture: &mut Fixture, names: &[&str], shape: &PodShape) -> Vec<Key> {
    add_gated(fixture, names, shape);
    let events = fixture.decide();
    admitted(&events).into_iter().map(|name| fixture.run(name, shape, "n")).collect()
}

/// Whether a node is approved that the sizer calls an exception for this pod.
fn buys_for(fixture: &mut Fixture, pod: Key) -> bool {
    let buy = PurchaseSpec {
        id: OperationId(fixture.state.last_op().0 + 1),
        size: NODE_POOL.into(),
        node_pool: NODE_POOL.into(),
        pods: [pod].into(),
        payers: [(id("shop"), 1)].into(),
        budget_exempt: true,
        ..PurchaseSpec::default()
    };
    fixture.write(Role::Sizer, [Event::Buy(buy)]);
    fixture.decide().iter().any(|event| matches!(event, Event::Approved { .. }))
}

fn pending(fixture: &mut Fixture, name: &str, shape: &PodShape) -> Key {
    let since = fixture.now;
    fixture.pod(name, shape, |pod| pod.placement = Placement::Waiting { since })
}

#[test]
fn a_critical_priority_excuses_nothing_in_a_tenants_namespace() {
    let (mut fixture, _) = overdrawn();
    let critical = PodShape { priority: 2_000_001_000, ..shape("shop", 100, 0) };
    assert_eq!(start(&mut fixture, &["held"], &critical), []);
    let pod = pending(&mut fixture, "ungated", &critical);
    assert!(!buys_for(&mut fixture, pod));
}

#[test]
fn rollout_after_rollout_does_not_raise_the_allowance() {
    for recreate in [false, true] {
        let (mut fixture, pods) = overdrawn();
        let mut running = pods.to_vec();
        for (hash, millicores, passing) in [("one", 1_300, 3), ("two", 1_300, 3), ("three", 1_700, 2)] {
            running.drain(..if recreate { 3 } else { 0 }).for_each(|pod| fixture.end(&pod));
            let names = [1, 2, 3].map(|index| format!("{hash}-{index}"));
            let shape = replica(hash, millicores);
            let started = start(&mut fixture, &names.each_ref().map(String::as_str), &shape);
            std::mem::replace(&mut running, started).iter().for_each(|pod| fixture.end(pod));
            running.extend(start(&mut fixture, &[], &shape));
            assert_eq!(running.len(), passing, "rollout {hash}");
        }
    }
}

#[test]
fn growth_within_the_budget_raises_the_allowance_after_an_exception_too() {
    let (mut fixture, pods) = overdrawn();
    fixture.end(&pods[0]);
    assert_eq!(start(&mut fixture, &["again"], &replica("old", 1_000)).len(), 1);
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("1")));
    let grown = start(&mut fixture, &["fourth"], &replica("old", 1_000));
    fixture.tenant("shop", |it| it.budget.hourly = Some(Money::ZERO));
    fixture.end(&grown[0]);
    assert_eq!(start(&mut fixture, &["its-successor", "fifth"], &replica("old", 1_000)).len(), 1);
}

#[test]
fn pods_that_leave_their_controller_and_run_on_are_replaced_up_to_twice_the_tenants_requests() {
    let (mut fixture, pods) = overdrawn();
    let (mut owned, mut all) = (pods.to_vec(), pods.len());
    for round in 0..12 {
        let Some(orphan) = owned.pop() else { break };
        fixture.run(orphan.name(), &shape("shop", 1_000, 0), "n");
        let started = start(&mut fixture, &[&format!("successor-{round}")], &replica("old", 1_000));
        all += started.len();
        owned.extend(started);
    }
    assert_eq!(all, 2 * 3 + 1);
}

#[test]
fn successors_get_nodes_for_twice_the_tenants_rate_and_one_more() {
    let mut fixture = Fixture::new();
    fixture.node("n");
    fixture.tenant("shop", |it| it.budget.hourly = Some(money("0.20")));
    (0..10).for_each(|index| _ = fixture.run(&format!("old-{index}"), &replica("old", 100), "n"));
    let mut bought = 0;
    for index in 0..10 {
        let pod = pending(&mut fixture, &format!("apart-{index}"), &replica("apart", 100));
        bought += usize::from(buys_for(&mut fixture, pod));
    }
    assert_eq!((bought, fixture.budget_status("shop").rate), (2, money("0.60")));
}

#[test]
fn pods_that_pass_for_a_daemon_sets_count_against_limits() {
    let mut fixture = Fixture::new();
    fixture.node("n");
    fixture.tenant("shop", |it| it.limits = [("cpu".into(), 2_000)].into());
    let daemon = PodShape { role: PodRole::Daemon, ..shape("shop", 1_000, 0) };
    assert_eq!(["a", "b", "c"].map(|name| start(&mut fixture, &[name], &daemon).len()), [1, 1, 0]);
}

#[test]
fn a_daemon_set_of_an_overdrawn_tenant_replaces_its_pods_and_follows_to_one_new_node() {
    let (mut fixture, _) = overdrawn();
    let owner = Some(Owner { kind: "DaemonSet".into(), name: "agent".into() });
    let shape = PodShape { owner, role: PodRole::Daemon, ..shape("shop", 100, 0) };
    let set = DaemonSet { key: "shop/agent".into(), shape: shape.clone(), generation: None };
    fixture.observe(Object::DaemonSet(set.into()));
    let pods = ["one", "two"].map(|name| fixture.run(name, &shape, "n"));
    fixture.end(&pods[0]);
    assert_eq!(start(&mut fixture, &["successor", "on-a-new-node", "further"], &shape).len(), 2);
}

#[test]
fn a_daemon_pod_that_keeps_its_node_pays_for_the_idle_capacity() {
    let mut fixture = Fixture::new();
    fixture.tenant("shop", |_| {});
    fixture.node("n");
    fixture.run("p", &PodShape { role: PodRole::Daemon, keeps_node: true, ..shape("shop", 1, 0) }, "n");
    assert_eq!(fixture.budget_status("shop").rate, money("0.20"));
}

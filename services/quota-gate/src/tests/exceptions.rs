//! What may pass a budget or a limit, and how far.

use loadline_state::{Buy, Event, OpId, Role};
use loadline_types::{DaemonSet, Key, Money, Object, Owner, Placement, PodRole, Shape};

use super::{gate::*, scene::*};

/// Holds pods of these names, and runs those that are let through.
fn start(scene: &mut Scene, names: &[&str], shape: &Shape) -> Vec<Key> {
    hold(scene, names, shape);
    let events = scene.decide();
    admitted(&events).into_iter().map(|name| scene.run(name, shape, "n")).collect()
}

/// Whether a node is approved that the sizer calls an exception for this pod.
fn buys_for(scene: &mut Scene, pod: Key) -> bool {
    let buy = Buy {
        id: OpId(scene.state.last_op().0 + 1),
        size: NODE_POOL.into(),
        node_pool: NODE_POOL.into(),
        pods: [pod].into(),
        payers: [(id("shop"), 1)].into(),
        excused: true,
        ..Buy::default()
    };
    scene.write(Role::Sizer, [Event::Buy(buy)]);
    scene.decide().iter().any(|event| matches!(event, Event::Approved { .. }))
}

fn pending(scene: &mut Scene, name: &str, shape: &Shape) -> Key {
    let since = scene.now;
    scene.pod(name, shape, |pod| pod.placement = Placement::Waiting { since })
}

#[test]
fn a_critical_priority_excuses_nothing_in_a_tenants_namespace() {
    let (mut scene, _) = overdrawn();
    let critical = Shape { priority: 2_000_001_000, ..shape("shop", 100, 0) };
    assert_eq!(start(&mut scene, &["held"], &critical), []);
    let pod = pending(&mut scene, "ungated", &critical);
    assert!(!buys_for(&mut scene, pod));
}

#[test]
fn rollout_after_rollout_does_not_raise_the_allowance() {
    for recreate in [false, true] {
        let (mut scene, pods) = overdrawn();
        let mut running = pods.to_vec();
        for (hash, millicores, passing) in [("one", 1_300, 3), ("two", 1_300, 3), ("three", 1_700, 2)] {
            running.drain(..if recreate { 3 } else { 0 }).for_each(|pod| scene.end(&pod));
            let names = [1, 2, 3].map(|index| format!("{hash}-{index}"));
            let shape = replica(hash, millicores);
            let started = start(&mut scene, &names.each_ref().map(String::as_str), &shape);
            std::mem::replace(&mut running, started).iter().for_each(|pod| scene.end(pod));
            running.extend(start(&mut scene, &[], &shape));
            assert_eq!(running.len(), passing, "rollout {hash}");
        }
    }
}

#[test]
fn growth_within_the_budget_raises_the_allowance_after_an_exception_too() {
    let (mut scene, pods) = overdrawn();
    scene.end(&pods[0]);
    assert_eq!(start(&mut scene, &["again"], &replica("old", 1_000)).len(), 1);
    scene.tenant("shop", |it| it.budget.hourly = Some(money("1")));
    let grown = start(&mut scene, &["fourth"], &replica("old", 1_000));
    scene.tenant("shop", |it| it.budget.hourly = Some(Money::ZERO));
    scene.end(&grown[0]);
    assert_eq!(start(&mut scene, &["its-successor", "fifth"], &replica("old", 1_000)).len(), 1);
}

#[test]
fn pods_that_leave_their_controller_and_run_on_are_replaced_up_to_twice_the_tenants_requests() {
    let (mut scene, pods) = overdrawn();
    let (mut owned, mut all) = (pods.to_vec(), pods.len());
    for round in 0..12 {
        let Some(orphan) = owned.pop() else { break };
        scene.run(orphan.name(), &shape("shop", 1_000, 0), "n");
        let started = start(&mut scene, &[&format!("successor-{round}")], &replica("old", 1_000));
        all += started.len();
        owned.extend(started);
    }
    assert_eq!(all, 2 * 3 + 1);
}

#[test]
fn successors_get_nodes_for_twice_the_tenants_rate_and_one_more() {
    let mut scene = Scene::new();
    scene.node("n");
    scene.tenant("shop", |it| it.budget.hourly = Some(money("0.20")));
    (0..10).for_each(|index| _ = scene.run(&format!("old-{index}"), &replica("old", 100), "n"));
    let mut bought = 0;
    for index in 0..10 {
        let pod = pending(&mut scene, &format!("apart-{index}"), &replica("apart", 100));
        bought += usize::from(buys_for(&mut scene, pod));
    }
    assert_eq!((bought, scene.budget_status("shop").rate), (2, money("0.60")));
}

#[test]
fn pods_that_pass_for_a_daemon_sets_count_against_limits() {
    let mut scene = Scene::new();
    scene.node("n");
    scene.tenant("shop", |it| it.limits = [("cpu".into(), 2_000)].into());
    let daemon = Shape { role: PodRole::Daemon, ..shape("shop", 1_000, 0) };
    assert_eq!(["a", "b", "c"].map(|name| start(&mut scene, &[name], &daemon).len()), [1, 1, 0]);
}

#[test]
fn a_daemon_set_of_an_overdrawn_tenant_replaces_its_pods_and_follows_to_one_new_node() {
    let (mut scene, _) = overdrawn();
    let owner = Some(Owner { kind: "DaemonSet".into(), name: "agent".into() });
    let shape = Shape { owner, role: PodRole::Daemon, ..shape("shop", 100, 0) };
    let set = DaemonSet { key: "shop/agent".into(), shape: shape.clone(), generation: None };
    scene.see(Object::DaemonSet(set.into()));
    let pods = ["one", "two"].map(|name| scene.run(name, &shape, "n"));
    scene.end(&pods[0]);
    assert_eq!(start(&mut scene, &["successor", "on-a-new-node", "further"], &shape).len(), 2);
}
#[test]
fn a_daemon_pod_that_keeps_its_node_pays_for_the_idle_room() {
    let mut scene = Scene::new();
    scene.tenant("shop", |_| {});
    scene.node("n");
    scene.run("p", &Shape { role: PodRole::Daemon, keeps_node: true, ..shape("shop", 1, 0) }, "n");
    assert_eq!(scene.budget_status("shop").rate, money("0.20"));
}

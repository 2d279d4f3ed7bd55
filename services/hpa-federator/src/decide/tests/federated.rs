//! Tests federation with a hub and two members.

use loadline_state::replicas::MemberCapacity;
use loadline_types::{Resources, TaintEffect};

use super::*;

pub(super) fn total(replicas: u32) -> Value {
    json!({ "federation": "centralized", "providers": fixed(replicas) })
}

pub(super) fn only(mode: &str, cluster: &str) -> Value {
    json!({ "schedulingMode": mode, "placement": [{ "cluster": cluster }] })
}

fn down() -> Reachability {
    Reachability::Down("it is silent".to_owned())
}

impl World {
    pub(super) fn federated(replicas: u32, spec: Value, policy: Value) -> Self {
        let mut world = Self::new(replicas, spec);
        world.set_labels(json!({ keys::POLICY: "eu" }));
        world.policy(policy);
        for name in ["east", "west"] {
            world.member(name, json!({ "namespaces": ["default"] }));
            world.set_reachability(name, Reachability::Up);
        }
        world
    }

    pub(super) fn divided(replicas: u32) -> Self {
        Self::federated(replicas, total(replicas), json!({ "schedulingMode": "Divide", "autoMigration": {} }))
    }

    pub(super) fn policy(&mut self, spec: Value) {
        let policy = convert::policy(&json!({ "spec": spec })).map(Arc::new);
        self.record(ReplicaEvent::Policy { key: "default/eu".into(), policy });
    }

    fn taint(&mut self, cluster: &str, effect: TaintEffect) {
        self.member(cluster, json!({ "namespaces": ["default"], "taints": [{ "key": "closed", "effect": effect }] }));
    }

    /// One read of the workload fails, and the next succeeds.
    fn fail_one_read(&mut self, cluster: &str) {
        let scale = self.scale(cluster).unwrap();
        self.edit(cluster, |observed| observed.workload = Presence::Unreadable("it is silent".to_owned()));
        self.settle().edit(cluster, |observed| observed.workload = Presence::Present(scale));
    }

    fn set_ready(&mut self, cluster: &str, ready: u32, capacity: Option<u32>) {
        let scale = Scale { ready, capacity, ..self.scale(cluster).unwrap() };
        self.edit(cluster, |observed| observed.workload = Presence::Present(scale));
    }
}

#[test]
fn the_hub_scales_down_only_as_the_members_pods_become_ready() {
    let mut world = World::divided(10);
    world.slow = vec!["east", "west"];
    assert_eq!(world.counts(), "east=5 hub=10 west=5");
    let interruptions: [fn(&mut World); 4] = [
        |world| world.set_spec(json!({ "federation": "centralized", "mode": "Paused" })),
        |world| world.set_spec(json!({ "federation": "centralized", "mode": "Preview" })),
        |world| {
            world.edit("east", |observed| observed.conflict = Some("HorizontalPodAutoscaler default/shop".to_owned()))
        },
        |world| world.policy(json!({ "schedulingMode": "Duplicate" })),
    ];
    for interrupt in interruptions {
        interrupt(&mut world);
        world.settle().edit("east", |observed| observed.conflict = None);
        world.policy(json!({ "schedulingMode": "Divide" }));
        // With no provider the total stays, which shows that no replica is counted twice.
        world.set_spec(json!({ "federation": "centralized" }));
        assert_eq!((world.counts().as_str(), world.status.desired), ("east=5 hub=10 west=5", Some(10)));
        assert_eq!((world.status.current, world.status.ready), (Some(20), Some(10)));
    }
    world.set_ready("east", 5, None);
    assert_eq!(world.counts(), "east=5 hub=5 west=5");
    world.set_ready("west", 5, None);
    assert_eq!(world.counts(), "east=5 hub=0 west=5");
    assert_eq!(world.status.current, Some(10));
}

#[test]
fn an_unreachable_member_keeps_its_share_until_it_is_tainted_no_execute() {
    let mut world = World::divided(10);
    world.settle().set_reachability("west", down());
    world.set_spec(total(14));
    assert_eq!(world.counts(), "east=9 hub=0 west=5");
    world.set_spec(total(3));
    assert_eq!(world.counts(), "east=1 hub=0 west=5");
    world.set_spec(total(10));
    world.taint("west", TaintEffect::NoExecute);
    assert_eq!(world.counts(), "east=10 hub=0 west=5");
    world.set_reachability("west", Reachability::Up);
    assert_eq!((world.counts().as_str(), world.status.current), ("east=10 hub=0", Some(10)));
}

#[test]
fn a_member_that_was_never_seen_brings_its_replicas_when_it_is() {
    let mut world = World::federated(0, json!({ "federation": "centralized" }), json!({ "schedulingMode": "Divide" }));
    world.set_reachability("west", down());
    world.set_replicas("east", 4, None);
    assert_eq!(world.counts(), "east=4 hub=0");
    world.set_replicas("west", 6, None);
    world.set_reachability("west", Reachability::Up);
    assert_eq!((world.counts().as_str(), world.status.current), ("east=4 hub=0 west=6", Some(10)));
}

#[test]
fn replicas_leave_a_member_without_nodes_and_come_back_without_a_pod_being_lost() {
    let mut world = World::divided(10);
    world.settle().slow = vec!["west"];
    world.set_ready("west", 2, Some(2));
    assert_eq!(world.advance_to("08:09:59").counts(), "east=8 hub=0 west=2");

    // The first try finds no nodes yet, and east never notices.
    assert_eq!(world.advance_to("08:10:00").counts(), "east=8 hub=0 west=5");
    world.advance_to("08:11:00").set_ready("west", 2, Some(2));
    assert_eq!(world.counts(), "east=8 hub=0 west=2");
    assert_eq!(world.advance_to("08:21:00").counts(), "east=8 hub=0 west=5");
    world.set_ready("west", 5, None);
    assert_eq!(world.advance_to("10:00:00").counts(), "east=5 hub=0 west=5");
    assert_eq!(
        world.writes.iter().filter(|(name, task)| name == "east" && matches!(task, Task::Scale { .. })).count(),
        2
    );
}

#[test]
fn each_member_gets_a_demand_for_its_own_share_of_an_increase() {
    let placement = json!([{ "cluster": "east", "weight": 4 }, { "cluster": "west", "weight": 1 }]);
    let spec = json!({ "federation": "centralized", "providers": office_hours(50) });
    let mut world = World::federated(5, spec, json!({ "schedulingMode": "Divide", "placement": placement }));
    let announced: Vec<_> =
        world.advance_to("08:50:00").announced.iter().map(|(name, increase)| (name.as_str(), increase.count)).collect();
    assert_eq!(announced, [("east", 40), ("west", 10)]);
    assert_eq!(world.advance_to("09:00:00").counts(), "east=40 hub=0 west=10");
}

#[test]
fn without_weights_free_cpu_decides_and_a_no_schedule_member_does_not_grow() {
    let mut world = World::divided(8);
    for (cluster, free) in [("east", 3_000), ("west", 1_000)] {
        let cpu = |amount| Resources::from_iter([("cpu", amount)]);
        world.record(ReplicaEvent::Room {
            cluster: cluster.to_owned(),
            room: MemberCapacity { allocatable: cpu(free), available: cpu(free) },
        });
    }
    assert_eq!(world.counts(), "east=6 hub=0 west=2");
    world.taint("east", TaintEffect::NoSchedule);
    world.set_spec(total(12));
    assert_eq!(world.counts(), "east=6 hub=0 west=6");
}

#[test]
fn what_cannot_work_says_why_and_changes_nothing() {
    let mut world = World::divided(10);
    let before = (world.counts(), world.writes.len());
    world.set_spec(total(2));
    for (policy, reason) in [
        (json!({ "schedulingMode": "Duplicate" }), "NotDivideMode"),
        (json!({ "schedulingMode": "Divide", "clusterSelector": { "region": "mars" } }), "NoClusters"),
    ] {
        world.policy(policy);
        assert_eq!(world.condition(keys::FEDERATED).reason, reason);
    }
    world.edit("east", |observed| observed.conflict = Some("HorizontalPodAutoscaler default/shop".to_owned()));
    world.policy(json!({ "schedulingMode": "Divide" }));
    assert_eq!(world.condition(keys::ACTIVE).reason, "Conflict");
    assert_eq!((world.counts(), world.writes.len()), before);
}

#[test]
fn only_a_copy_is_deleted_and_an_unchosen_members_own_workload_is_left_alone() {
    let only = |cluster| only("Divide", cluster);
    let mut world = World::federated(4, total(4), only("east"));
    world.set_replicas("west", 7, None);
    assert_eq!(world.counts(), "east=4 hub=0 west=7");
    world.policy(only("west"));
    assert_eq!(world.counts(), "hub=0 west=4");
    world.policy(only("east"));
    assert_eq!(world.counts(), "east=4 hub=0 west=0");
}

#[test]
fn a_distributed_autoscaler_follows_its_workload_and_takes_only_itself_away() {
    let mut world = World::federated(3, json!({ "providers": fixed(9) }), json!({ "schedulingMode": "Duplicate" }));
    assert_eq!(world.counts(), "east=3 hub=3 west=3");
    world.set_replicas("east", 9, world.scale("east").unwrap().copy);
    world.set_labels(json!({ keys::POLICY: "eu", "version": "2" }));
    world.set_spec(json!({ "providers": fixed(9), "mode": "Paused" }));
    let paused = world.settle().autoscaler().spec.as_ref().map(|spec| spec.digest);
    assert_eq!(world.autoscaler().in_clusters["west"].follower, paused);
    world.set_spec(json!({ "providers": fixed(9) }));
    assert_eq!(world.counts(), "east=9 hub=3 west=3");

    world.writes.clear();
    world.set_reachability("west", down());
    world.record(ReplicaEvent::Autoscaler { id: world.id.clone(), spec: None });
    world.settle().set_reachability("west", Reachability::Up);
    assert_eq!(world.settle().writes, ["east", "west"].map(|name| (name.to_owned(), Task::DeleteAutoscaler)));
    assert!(world.state.replicas().autoscalers().is_empty());
}

#[test]
fn copies_go_with_their_workload_but_not_because_a_new_hub_lacks_it() {
    for was_placed in [true, false] {
        let mut world = World::divided(4);
        match was_placed {
            true => drop(world.settle()),
            false => world.set_replicas("east", 2, Some(1)),
        }
        world.record(ReplicaEvent::Blueprint { id: world.id.clone(), federated_workload: None });
        world.edit(HUB, |observed| observed.workload = Presence::Absent);
        assert_eq!(world.counts(), if was_placed { "" } else { "east=2" });
    }
}

#[test]
fn a_migration_survives_a_failed_read_and_a_count_that_is_set_in_a_pause() {
    let mut world = World::federated(4, total(4), only("Divide", "east"));
    world.settle().slow = vec!["west"];
    world.policy(only("Divide", "west"));
    world.settle().fail_one_read("east");
    assert_eq!(world.counts(), "east=4 hub=0 west=4");

    world.set_spec(json!({ "federation": "centralized", "mode": "Paused" }));
    let copy = world.settle().scale("west").unwrap().copy;
    world.set_replicas("west", 20, copy);
    world.settle().set_spec(json!({ "federation": "centralized" }));
    assert_eq!(world.counts(), "east=4 hub=0 west=24");
}

#[test]
fn the_hub_of_a_centralized_hpa_is_left_to_kubernetes_until_it_can_go_to_zero() {
    let mut world = World::divided(10);
    let spec =
        loadline_state::replicas::Autoscaler { runs_hpa: true, ..(*world.autoscaler().spec.clone().unwrap()).clone() };
    world.record(ReplicaEvent::Autoscaler { id: world.id.clone(), spec: Some(Arc::new(spec)) });
    world.slow = vec!["east", "west"];
    world.settle().set_ready("east", 5, None);
    assert_eq!(world.counts(), "east=5 hub=10 west=5");
    world.set_replicas(HUB, 14, None);
    assert_eq!(world.counts(), "east=5 hub=14 west=5");
    world.set_ready("west", 5, None);
    assert_eq!(world.counts(), "east=5 hub=0 west=5");
}

#[test]
fn a_share_that_is_undone_is_written_again_only_after_a_period() {
    let mut world = World::divided(10);
    world.settle().set_spec(total(14));
    let copy = world.settle().scale("east").unwrap().copy;
    world.set_replicas("east", 1, copy);
    assert_eq!(world.advance_to("08:00:14").counts(), "east=1 hub=0 west=7");
    assert_eq!(world.advance_to("08:00:15").counts(), "east=7 hub=0 west=7");
}

#[test]
fn a_distributed_workload_leaves_a_member_only_once_it_runs_in_the_chosen_ones() {
    let mut world = World::federated(3, json!({ "providers": fixed(9) }), only("Duplicate", "east"));
    world.settle().slow = vec!["west"];
    world.writes.clear();
    world.policy(only("Duplicate", "west"));
    assert_eq!(world.counts(), "east=3 hub=3 west=3");
    assert!(world.writes.iter().all(|(name, _)| name == "west"), "{:?}", world.writes);

    world.set_spec(json!({ "providers": fixed(8) }));
    let digest = world.settle().autoscaler().spec.as_ref().map(|spec| spec.digest);
    assert_eq!(world.autoscaler().in_clusters["east"].follower, digest);
    world.set_ready("west", 1, None);
    assert_eq!(world.counts(), "hub=3 west=3");
    assert_eq!(world.autoscaler().in_clusters["east"].follower, None);
}

#[test]
fn a_failed_read_does_not_cost_a_member_its_place() {
    for (mode, spec) in [("Duplicate", json!({ "providers": fixed(3) })), ("Divide", total(3))] {
        let placement = json!([{ "cluster": "east", "priority": 1 }, { "cluster": "west" }]);
        let policy = json!({ "schedulingMode": mode, "maxClusters": 1, "placement": placement });
        let (mut world, mut paused) = (World::federated(3, spec.clone(), policy), spec.clone());
        let before = world.counts();
        assert!(before.starts_with("east=3") && !before.contains("west"), "{before}");
        world.fail_one_read("east");
        assert_eq!(world.counts(), before);

        paused["mode"] = "Paused".into();
        world.set_spec(paused);
        world.settle().set_spec(spec);
        world.fail_one_read("east");
        world.settle().taint("east", TaintEffect::NoSchedule);
        world.fail_one_read("east");
        assert_eq!(world.counts(), before);
        assert!(world.writes.iter().all(|(name, _)| name != "west"), "{:?}", world.writes);
    }
}

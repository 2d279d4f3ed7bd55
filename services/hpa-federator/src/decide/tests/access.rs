//! Tests which namespaces may use a member, and that a member's own objects are left alone.

use super::{
    federated::{only, total},
    *,
};

/// Centralized and distributed, each with the policy that it needs.
fn modes(providers: Value) -> [(Value, Value); 2] {
    [
        (json!({ "federation": "centralized", "providers": providers }), json!({ "schedulingMode": "Divide" })),
        (json!({ "providers": providers }), json!({ "schedulingMode": "Duplicate" })),
    ]
}

#[test]
fn a_member_that_names_no_namespace_gets_no_write_and_no_demand() {
    for (spec, policy) in modes(office_hours(50)) {
        let mut world = World::federated(5, spec, policy);
        world.member("east", json!({}));
        world.member("west", json!({ "namespaces": ["other"] }));
        assert_eq!(world.advance_to("09:30:00").counts(), "hub=5");
        assert!(world.writes.is_empty() && world.announced.is_empty(), "{:?}", world.writes);
        assert_eq!(world.condition(keys::FEDERATED).reason, "NamespaceNotAllowed");

        world.member("west", json!({ "namespaces": ["*"] }));
        assert!(world.counts().contains("west") && world.writes.iter().all(|(name, _)| name != "east"));
        assert!(world.condition(keys::FEDERATED).holds);
    }
}

#[test]
fn a_member_that_drops_a_namespace_keeps_what_it_has_and_its_share() {
    let mut world = World::divided(10);
    let west = world.settle().autoscaler().in_clusters["west"].clone();
    world.writes.clear();
    world.member("west", json!({}));
    world.set_spec(total(14));
    assert_eq!(world.condition(keys::FEDERATED).reason, "NamespaceNotAllowed");
    assert_eq!(world.writes, [("east".to_owned(), Task::Scale { from: 5, to: 9 })]);

    world.member("west", json!({ "namespaces": ["default"] }));
    world.edit("west", |observed| *observed = west);
    assert_eq!((world.counts().as_str(), world.status.current), ("east=9 hub=0 west=5", Some(14)));
}

#[test]
fn nothing_is_deleted_in_a_member_that_has_dropped_the_namespace() {
    for (spec, policy) in modes(fixed(4)) {
        let mut world = World::federated(4, spec, policy);
        world.settle().writes.clear();
        world.member("west", json!({}));
        world.settle().edit(HUB, |observed| observed.workload = Presence::Absent);
        let id = world.id.clone();
        world.settle().record(ReplicaEvent::Autoscaler { id, spec: None });
        assert!(world.settle().writes.contains(&("east".to_owned(), Task::DeleteWorkload)));
        assert!(world.writes.iter().all(|(name, _)| name == "east"), "{:?}", world.writes);
    }
}

#[test]
fn a_members_own_workload_neither_replaces_a_copy_nor_gets_its_cluster_chosen() {
    let mut world = World::federated(3, json!({ "providers": fixed(3) }), only("Duplicate", "east"));
    world.settle().set_replicas("west", 7, None);
    world.edit("west", |observed| observed.conflict = Some("Deployment default/shop".to_owned()));
    world.policy(only("Duplicate", "west"));
    assert_eq!(world.counts(), "east=3 hub=3 west=7");
    assert_eq!(world.condition(keys::FEDERATED).reason, "Conflict");

    let placement = json!([{ "cluster": "east", "priority": 1 }, { "cluster": "west" }]);
    let mut world =
        World::federated(3, total(3), json!({ "schedulingMode": "Divide", "maxClusters": 1, "placement": placement }));
    world.set_replicas("west", 7, None);
    world.edit("west", |observed| observed.conflict = Some("Deployment default/shop".to_owned()));
    assert_eq!(world.counts(), "east=3 hub=0 west=7");
}

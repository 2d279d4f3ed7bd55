//! `loadline pause`, of the hub and of a member.

use loadline_types::Pause;

use super::{
    federated::{only, total},
    *,
};

const ALL: Option<Pause> = Some(Pause { removals_only: false, until: None });
const REMOVALS: Option<Pause> = Some(Pause { removals_only: true, until: None });

impl World {
    fn brake(&mut self, cluster: &str, pause: Option<Pause>) -> &mut Self {
        self.settle().writes.clear();
        self.fact(ReplicaEvent::Paused { cluster: cluster.to_owned(), pause });
        self
    }
}

#[test]
fn a_pause_stops_counts_and_withdraws_demands_until_it_ends() {
    let mut world = World::new(5, json!({ "providers": office(50) }));
    world.until("08:50:00").brake(HUB, Some(Pause { removals_only: false, until: Some(at("09:30:00")) }));
    assert_eq!(world.until("09:29:59").condition(keys::ACTIVE).reason, "ScalingPaused");
    assert_eq!((world.replicas(), world.status.desired), (5, Some(50)));
    assert_eq!(world.announced.iter().map(|(_, rise)| rise.count).collect::<Vec<_>>(), [50, 0]);
    assert_eq!(world.until("09:30:00").replicas(), 50);
}

#[test]
fn a_pause_of_removals_lets_a_count_rise_and_not_fall() {
    let mut world = World::new(5, json!({ "providers": [office(50)[1]] }));
    assert_eq!(world.brake(HUB, REMOVALS).until("19:00:00").replicas(), 50);
    assert_eq!(world.condition(keys::LIMITED).reason, "ScaleDownPaused");
    assert_eq!(world.brake(HUB, None).replicas(), 5);
}

#[test]
fn a_paused_hub_writes_to_no_member_and_clears_up_afterwards() {
    for (mode, spec) in [("Divide", total(4)), ("Duplicate", json!({ "providers": fixed(4) }))] {
        let mut world = World::federated(4, spec, only(mode, "east"));
        world.brake(HUB, ALL).policy(only(mode, "west"));
        world.settle().edit(HUB, |site| site.workload = Presence::Absent);
        assert!(world.settle().writes.is_empty(), "{:?}", world.writes);
        assert_eq!(world.brake(HUB, None).counts(), "");
    }
}

#[test]
fn a_paused_member_keeps_its_share_and_the_others_take_the_change() {
    let mut world = World::divided(10);
    world.brake("west", ALL).set(total(14));
    world.label(json!({ keys::POLICY: "eu", "version": "2" }));
    assert_eq!(world.counts(), "east=9 hub=0 west=5");
    assert_eq!(world.condition(keys::FEDERATED).reason, "Paused");
    assert!(world.writes.iter().all(|(name, _)| name == "east"), "{:?}", world.writes);
    assert_eq!(world.brake("west", None).settle().writes, [("west".to_owned(), Task::CopyWorkload { replicas: 5 })]);
}

#[test]
fn the_hub_keeps_its_pods_while_every_member_is_paused() {
    let mut world = World::divided(10);
    for cluster in ["east", "west"] {
        world.fact(ReplicaEvent::Paused { cluster: cluster.to_owned(), pause: ALL });
    }
    assert_eq!((world.counts().as_str(), world.condition(keys::FEDERATED).reason.as_str()), ("hub=10", "Paused"));
}

#[test]
fn a_member_whose_removals_are_paused_loses_no_replica_and_no_copy() {
    for (mode, spec) in [("Divide", total(4)), ("Duplicate", json!({ "providers": fixed(4) }))] {
        let mut world = World::federated(4, spec, only(mode, "east"));
        world.brake("east", REMOVALS).policy(only(mode, "west"));
        let counts = world.counts();
        assert!(counts.contains("east=4") && counts.contains("west=4"), "{counts}");
        assert!(world.writes.iter().all(|(name, _)| name == "west"), "{:?}", world.writes);
        assert!(!world.brake("east", None).counts().contains("east"));
    }
}

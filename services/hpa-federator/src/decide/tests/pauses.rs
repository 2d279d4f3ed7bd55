//! Tests `loadline pause`, of the hub and of a member.

use loadline_types::Pause;

use super::{
    federated::{only, total},
    *,
};

const ALL: Option<Pause> = Some(Pause { removals_only: false, until: None });
const REMOVALS: Option<Pause> = Some(Pause { removals_only: true, until: None });

impl World {
    fn set_pause(&mut self, cluster: &str, pause: Option<Pause>) -> &mut Self {
        self.settle().writes.clear();
        self.record(ReplicaEvent::Paused { cluster: cluster.to_owned(), pause });
        self
    }
}

#[test]
fn a_pause_stops_counts_and_withdraws_demands_until_it_ends() {
    let mut world = World::new(5, json!({ "providers": office_hours(50) }));
    world.advance_to("08:50:00").set_pause(HUB, Some(Pause { removals_only: false, until: Some(at("09:30:00")) }));
    assert_eq!(world.advance_to("09:29:59").condition(keys::ACTIVE).reason, "ScalingPaused");
    assert_eq!((world.replicas(), world.status.desired), (5, Some(50)));
    assert_eq!(world.announced.iter().map(|(_, increase)| increase.count).collect::<Vec<_>>(), [50, 0]);
    assert_eq!(world.advance_to("09:30:00").replicas(), 50);
}

#[test]
fn a_pause_of_removals_lets_a_count_rise_and_not_fall() {
    let mut world = World::new(5, json!({ "providers": [office_hours(50)[1]] }));
    assert_eq!(world.set_pause(HUB, REMOVALS).advance_to("19:00:00").replicas(), 50);
    assert_eq!(world.condition(keys::LIMITED).reason, "ScaleDownPaused");
    assert_eq!(world.set_pause(HUB, None).replicas(), 5);
}

#[test]
fn a_paused_hub_writes_to_no_member_and_clears_up_afterwards() {
    for (mode, spec) in [("Divide", total(4)), ("Duplicate", json!({ "providers": fixed(4) }))] {
        let mut world = World::federated(4, spec, only(mode, "east"));
        world.set_pause(HUB, ALL).policy(only(mode, "west"));
        world.settle().edit(HUB, |observed| observed.workload = Presence::Absent);
        assert!(world.settle().writes.is_empty(), "{:?}", world.writes);
        assert_eq!(world.set_pause(HUB, None).counts(), "");
    }
}

#[test]
fn a_paused_member_keeps_its_share_and_the_others_take_the_change() {
    let mut world = World::divided(10);
    world.set_pause("west", ALL).set_spec(total(14));
    world.set_labels(json!({ keys::POLICY: "eu", "version": "2" }));
    assert_eq!(world.counts(), "east=9 hub=0 west=5");
    assert_eq!(world.condition(keys::FEDERATED).reason, "Paused");
    assert!(world.writes.iter().all(|(name, _)| name == "east"), "{:?}", world.writes);
    assert_eq!(
        world.set_pause("west", None).settle().writes,
        [("west".to_owned(), Task::CopyWorkload { replicas: 5 })]
    );
}

#[test]
fn the_hub_keeps_its_pods_while_every_member_is_paused() {
    let mut world = World::divided(10);
    for cluster in ["east", "west"] {
        world.record(ReplicaEvent::Paused { cluster: cluster.to_owned(), pause: ALL });
    }
    assert_eq!((world.counts().as_str(), world.condition(keys::FEDERATED).reason.as_str()), ("hub=10", "Paused"));
}

#[test]
fn a_member_whose_removals_are_paused_loses_no_replica_and_no_copy() {
    for (mode, spec) in [("Divide", total(4)), ("Duplicate", json!({ "providers": fixed(4) }))] {
        let mut world = World::federated(4, spec, only(mode, "east"));
        world.set_pause("east", REMOVALS).policy(only(mode, "west"));
        let counts = world.counts();
        assert!(counts.contains("east=4") && counts.contains("west=4"), "{counts}");
        assert!(world.writes.iter().all(|(name, _)| name == "west"), "{:?}", world.writes);
        assert!(!world.set_pause("east", None).counts().contains("east"));
    }
}

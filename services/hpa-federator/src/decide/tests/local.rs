//! Tests scaling in one cluster.

use super::*;

fn by_metrics(behavior: Value) -> Value {
    json!({ "providers": [{ "name": "cpu", "metrics": { "behavior": behavior } }] })
}

#[test]
fn a_cron_increase_is_announced_ahead_made_on_time_and_then_withdrawn() {
    let mut world = World::new(5, json!({ "providers": office_hours(50) }));
    assert!(world.advance_to("08:44:59").announced.is_empty());
    let (_, increase) = world.advance_to("08:45:00").announced[0].clone();
    assert_eq!((increase.count, increase.from, increase.until), (50, at("09:00:00"), at("09:10:00")));

    world.become_leader(Settings::default());
    assert_eq!(world.advance_to("08:59:59").replicas(), 5);
    assert_eq!(world.advance_to("09:00:00").replicas(), 50);
    assert_eq!(world.advance_to("18:00:00").replicas(), 5);
    assert_eq!(world.announced.iter().map(|(_, increase)| increase.count).collect::<Vec<_>>(), [50, 0]);
    assert_eq!(world.writes.len(), 2);
}

#[test]
fn a_change_of_mode_or_a_deletion_withdraws_the_demand() {
    for deletes in [false, true] {
        let mut world = World::new(5, json!({ "providers": office_hours(50) }));
        world.advance_to("08:50:00");
        match deletes {
            true => world.record(ReplicaEvent::Autoscaler { id: world.id.clone(), spec: None }),
            false => world.set_spec(json!({ "providers": office_hours(50), "mode": "Preview" })),
        }
        assert_eq!(world.advance_to("09:30:00").announced.last().unwrap().1.count, 0);
        assert!(world.writes.is_empty());
        assert_eq!(
            world.state.replicas().autoscalers().is_empty() && world.state.replicas().wakes().is_empty(),
            deletes
        );
    }
}

#[test]
fn a_gray_change_goes_in_steps_and_a_new_goal_does_not_hurry_it() {
    let gray = json!({ "gray": { "changePercent": 30, "changeIntervalSeconds": 60 } });
    let mut world = World::new(20, json!({ "providers": fixed(9), "scaleDown": gray }));
    assert_eq!(["08:00:59", "08:01:00"].map(|time| world.advance_to(time).replicas()), [17, 14]);
    world.advance_to("08:01:10").set_spec(json!({ "providers": fixed(4), "scaleDown": gray }));
    assert_eq!(["08:01:59", "08:02:00", "08:05:00"].map(|time| world.advance_to(time).replicas()), [14, 11, 4]);
}

#[test]
fn one_reading_is_applied_once() {
    let mut world = World::new(4, by_metrics(Value::Null));
    world.proposal = Ok(30);
    assert_eq!(world.replicas(), 8);
    assert_eq!(world.condition(keys::LIMITED).reason, "ScaleUpLimit");
    assert_eq!([(); 2].map(|()| world.read(Ok(30)).replicas()), [16, 30]);
}

#[test]
fn a_scaling_policy_counts_the_changes_of_its_period() {
    let policies = json!([{ "type": "Pods", "value": 2, "periodSeconds": 60 }]);
    let mut world =
        World::new(10, by_metrics(json!({ "scaleDown": { "stabilizationWindowSeconds": 0, "policies": policies } })));
    world.proposal = Ok(1);
    assert_eq!(world.replicas(), 8);
    assert_eq!([(); 5].map(|()| world.read(Ok(1)).replicas()), [8, 8, 8, 6, 6]);
}

#[test]
fn after_a_leader_election_a_scale_down_waits_for_a_full_window() {
    let mut world = World::new(10, by_metrics(json!({})));
    world.proposal = Ok(2);
    world.advance_to("08:04:00").become_leader(Settings::default());
    assert_eq!(world.advance_to("08:08:59").replicas(), 10);
    assert_eq!(world.advance_to("08:09:00").replicas(), 2);
}

#[test]
fn metrics_that_fail_stop_a_scale_down_and_not_a_scale_up() {
    let providers = |count| json!({ "providers": [fixed(count)[0], { "name": "cpu", "metrics": {} }] });
    let mut world = World::new(10, providers(4));
    assert_eq!(world.advance_to("09:00:00").replicas(), 10);
    assert_eq!(world.status.recommendations[1].error.as_deref(), Some("not read"));
    world.set_spec(providers(12));
    assert_eq!(world.replicas(), 12);
}

#[test]
fn an_hpa_on_the_same_workload_is_never_overridden() {
    let mut world = World::new(3, json!({ "providers": fixed(9) }));
    let (id, spec) =
        (AutoscalerId::new(AutoscalerId::HPA, &"default/old".into()), world.autoscaler().spec.clone().unwrap());
    let spec = Some(Arc::new(loadline_state::replicas::Autoscaler { scaling: None, ..(*spec).clone() }));
    world.record(ReplicaEvent::Autoscaler { id: id.clone(), spec });
    assert_eq!((world.replicas(), world.condition(keys::ACTIVE).reason.as_str()), (3, "Conflict"));
    world.record(ReplicaEvent::Autoscaler { id, spec: None });
    assert_eq!(world.replicas(), 9);
}

#[test]
fn a_dry_run_decides_and_writes_nothing() {
    let mut world = World::new(5, json!({ "providers": office_hours(50) }));
    world.become_leader(Settings { dry_run: true, ..Settings::default() });
    assert_eq!(world.advance_to("09:30:00").autoscaler().scaling_decision.as_ref().unwrap().desired, 50);
    assert!(world.writes.is_empty() && world.announced.is_empty() && world.status == Status::default());
}

#[test]
fn nothing_is_written_on_observations_from_before_a_leader_election() {
    let mut world = World::new(3, json!({ "providers": fixed(9) }));
    world.fold(super::super::decide(&world.state, world.now).events);
    world.fold(vec![Event::BecameLeader { settings: Settings::default(), after_reset: false }]);
    assert!(super::super::decide(&world.state, world.now).events.is_empty());
    let effects: Vec<_> =
        crate::pending_effects::pending_effects(&world.state).into_iter().map(|pending| pending.effect).collect();
    assert_eq!(effects, [crate::Effect::Look(None)]);
}

#[test]
fn a_count_that_is_undone_is_written_again_once_a_period_and_a_new_one_at_once() {
    let mut world = World::new(3, json!({ "providers": fixed(9) }));
    for (before, due) in [("08:00:14", "08:00:15"), ("08:00:29", "08:00:30")] {
        world.settle().set_replicas(HUB, 3, None);
        assert_eq!([before, due].map(|time| world.advance_to(time).replicas()), [3, 9]);
    }
    for count in [7, 9] {
        world.set_spec(json!({ "providers": fixed(count) }));
        assert_eq!(world.replicas(), count);
    }
    assert!(world.state.replicas().wakes().is_empty());
}

//! The built-in forecaster.

use super::*;

/// An autoscaler with a metric that may fall at once, and the built-in forecaster as its floor.
fn predictive() -> World {
    let target = json!({ "type": "AverageValue", "averageValue": "1" });
    let metric = json!({ "type": "External", "external": { "metric": { "name": "jobs" }, "target": target } });
    let at_once =
        json!({ "stabilizationWindowSeconds": 0, "policies": [{ "type": "Pods", "value": 100, "periodSeconds": 15 }] });
    let metrics = json!({ "metrics": [metric], "behavior": { "scaleUp": at_once, "scaleDown": at_once } });
    let providers =
        json!([{ "name": "jobs", "metrics": metrics }, { "name": "usual", "portrait": { "generator": "loadline" } }]);
    let mut world = World::new(2, json!({ "providers": providers }));
    world.now = at("00:00:00") + Period::mins(24 * 60);
    world
}

/// Plays one day from midnight, with this need from 09:00 to 17:00. Returns the replicas in the middle of each slot.
fn play_day(world: &mut World, by_day: u32) -> Vec<u32> {
    let midnight = world.now;
    let replicas = (0..288).map(|slot| {
        world.now = midnight + Period::mins(5 * slot + 2);
        world.read(Ok(if (108..204).contains(&slot) { by_day } else { 2 })).replicas()
    });
    let replicas = replicas.collect();
    world.now = midnight + Period::mins(24 * 60);
    replicas
}

#[test]
fn from_the_second_day_the_pods_and_their_nodes_come_before_the_load() {
    let mut world = predictive();
    assert_eq!(play_day(&mut world, 20)[106..109], [2, 2, 20]);
    assert!(world.announced.is_empty());
    for _ in 0..3 {
        let day = play_day(&mut world, 20);
        assert_eq!((&day[106..109], &day[203..205]), (&[2, 20, 20][..], &[20, 2][..]));
    }
    assert!(world.announced.iter().any(|(_, increase)| increase.count == 20));
    let writes = world.writes.iter().filter(|(_, task)| matches!(task, Task::WriteForecast { .. })).count();
    assert!(writes <= 4 * 24 + 4, "{writes}");
}

#[test]
fn it_stands_down_while_it_is_wrong_and_does_not_learn_its_own_counts() {
    let mut world = predictive();
    (0..2).for_each(|_| drop(play_day(&mut world, 20)));
    let held = play_day(&mut world, 4).into_iter().filter(|replicas| *replicas > 4).count();
    assert!((1..=4).contains(&held), "{held}");
    (0..2).for_each(|_| drop(play_day(&mut world, 4)));
    assert_eq!(play_day(&mut world, 4).into_iter().max(), Some(4));
}

#[test]
fn with_no_metrics_it_follows_the_other_providers_down() {
    let spec = |replicas| json!({ "providers": [fixed(replicas)[0], { "name": "usual", "portrait": { "generator": "loadline" } }] });
    let mut world = World::new(2, spec(50));
    let mut after_slots = |replicas: u32, slots: u32| {
        world.set_spec(spec(replicas));
        for _ in 0..slots {
            world.settle();
            world.now = world.now + Period::mins(5);
        }
        world.replicas()
    };
    assert_eq!([after_slots(50, 600), after_slots(10, 0), after_slots(10, 6)], [50, 50, 10]);
}

//! Tests the replica count after a cron window ends.

use super::*;

fn window(start: u32, end: u32, replicas: u32) -> Value {
    let rule = json!({ "start": format!("0 {start} * * *"), "end": format!("0 {end} * * *"), "replicas": replicas });
    json!({ "name": "window", "priority": 1, "cron": { "crons": [rule] } })
}

fn cpu() -> Value {
    json!({ "name": "cpu", "metrics": { "behavior": { "scaleDown": { "stabilizationWindowSeconds": 0 } } } })
}

fn no_sample() -> Result<u32, String> {
    Err("no ready pod has a sample".to_owned())
}

#[test]
fn a_lone_window_restores_the_count_that_it_found() {
    let mut ceiling = window(9, 18, 2);
    ceiling["ceiling"] = true.into();
    for (provider, inside) in [(window(9, 18, 20), 20), (window(9, 18, 0), 0), (ceiling, 2)] {
        let mut world = World::new(5, json!({ "minReplicas": 0, "providers": [provider] }));
        assert_eq!(world.advance_to("12:00:00").replicas(), inside);
        world.become_leader(Settings::default());
        assert_eq!(["17:59:59", "18:00:00"].map(|time| world.advance_to(time).replicas()), [inside, 5]);

        // Outside the window the count is the user's again.
        world.set_replicas(HUB, 7, None);
        assert_eq!(world.advance_to("20:00:00").replicas(), 7);
    }
}

#[test]
fn a_window_that_found_its_own_count_ends_at_the_minimum() {
    let mut world = World::new(20, json!({ "minReplicas": 2, "providers": [window(7, 18, 20)] }));
    assert_eq!(["17:59:59", "18:00:00"].map(|time| world.advance_to(time).replicas()), [20, 2]);
}

#[test]
fn the_baseline_survives_a_paused_mode_and_gray_steps() {
    let gray = json!({ "gray": { "changePercent": 50, "changeIntervalSeconds": 60 } });
    let spec = |mode: &str| json!({ "mode": mode, "scaleDown": gray, "providers": [window(9, 18, 20)] });
    let mut world = World::new(4, spec("Auto"));
    world.advance_to("17:00:00").set_spec(spec("Paused"));
    world.advance_to("19:00:00").set_spec(spec("Auto"));
    assert_eq!(["19:00:59", "19:01:00"].map(|time| world.advance_to(time).replicas()), [12, 4]);
}

#[test]
fn a_centralized_total_returns_too() {
    let spec = json!({ "federation": "centralized", "providers": [window(9, 18, 20)] });
    let mut world = World::federated(4, spec, json!({ "schedulingMode": "Divide" }));
    assert_eq!(world.advance_to("09:00:00").counts(), "east=10 hub=0 west=10");
    assert_eq!(world.advance_to("18:00:00").counts(), "east=2 hub=0 west=2");
}

#[test]
fn a_window_of_zero_beside_a_cpu_metric_ends_with_pods_and_their_nodes() {
    let mut world = World::new(6, json!({ "minReplicas": 0, "providers": [window(9, 18, 0), cpu()] }));
    world.proposal = Ok(6);
    assert_eq!(world.advance_to("09:00:00").read(no_sample()).replicas(), 0);
    assert_eq!(world.advance_to("17:45:00").announced.last().map(|(_, increase)| increase.count), Some(6));
    assert_eq!(world.advance_to("18:00:00").replicas(), 6);
    assert_eq!([no_sample(), Ok(3)].map(|proposal| world.read(proposal).replicas()), [6, 3]);
}

#[test]
fn a_provider_that_reads_pods_always_has_one() {
    let mut world = World::new(0, json!({ "minReplicas": 0, "providers": [fixed(0)[0], cpu()] }));
    world.proposal = no_sample();
    assert_eq!(world.replicas(), 1);
    assert_eq!([no_sample(), Ok(0), Ok(0)].map(|proposal| world.read(proposal).replicas()), [1, 1, 1]);
    assert_eq!(world.writes.len(), 1);
}

#[test]
fn a_provider_that_reads_a_queue_may_rest_at_zero() {
    let target = json!({ "type": "AverageValue", "averageValue": "1" });
    let mut provider = cpu();
    provider["metrics"]["metrics"] =
        json!([{ "type": "External", "external": { "metric": { "name": "jobs" }, "target": target } }]);
    let mut world = World::new(2, json!({ "minReplicas": 0, "providers": [provider] }));
    assert_eq!([Ok(0), Ok(0), Ok(3)].map(|proposal| world.read(proposal).replicas()), [0, 0, 3]);
}

#[test]
fn metrics_that_fail_stop_the_scale_down_at_the_end_of_a_window() {
    let mut world = World::new(5, json!({ "providers": [window(9, 18, 20), cpu()] }));
    assert_eq!(world.advance_to("19:00:00").replicas(), 20);
    assert_eq!(world.read(Ok(8)).replicas(), 8);
}

#[test]
fn a_window_that_cannot_be_read_shows_in_the_condition() {
    let mut world = World::new(4, json!({ "providers": [window(8, 30, 4), fixed(1)[0]] }));
    let active = world.condition(keys::ACTIVE);
    assert!(active.reason == "InvalidProvider" && active.message.contains("is no hour from 0 to 23"), "{active:?}");
    assert_eq!(world.replicas(), 4);
}

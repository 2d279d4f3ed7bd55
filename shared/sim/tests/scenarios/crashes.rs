//! Services die at the worst moments, and the journal is lost.

use loadline_sim::{World, shape};
use loadline_state::{Event, Role};
use loadline_types::{Kind, Period};

use crate::*;

const ROLES: [Role; 5] = [Role::PodObserver, Role::NodeHealth, Role::Sizer, Role::QuotaGate, Role::ScalerExecutor];
/// From an event until the call that it leads to has been sent, has arrived, and has been answered.
const MOMENTS: [i64; 3] = [0, 250, 350];

#[tokio::test(start_paused = true)]
async fn a_service_killed_at_any_step_of_a_purchase_still_buys_exactly_the_plan() {
    let steps: [fn(&Event) -> bool; 7] = [
        |event| matches!(event, Event::Shape(..)),
        |event| matches!(event, Event::Buy(_)),
        |event| matches!(event, Event::Approved { .. }),
        |event| matches!(event, Event::Ordered(_)),
        |event| matches!(event, Event::OrderPlaced { .. }),
        |event| matches!(event, Event::Cordoned { .. }),
        |event| matches!(event, Event::Arrived { .. }),
    ];
    for (role, step) in ROLES.into_iter().flat_map(|role| steps.map(|step| (role, step))) {
        for moment in MOMENTS.into_iter().filter(|moment| *moment == 0 || role == Role::ScalerExecutor) {
            let mut sim = cluster(&[MEDIUM]).await;
            for (name, total) in [("create", 2), ("grow", 4)] {
                sim.world().deploy(name, 2, shape(3_000, 100));
                let event = sim.until_event(step).await;
                sim.run_for(Period::millis(moment)).await;
                sim.restart(role);
                sim.until(MINUTE.times(5), World::all_running).await;
                sim.run_for(MINUTE).await;
                assert_eq!(sim.bought().len(), total, "{role} after {event:?}\n{}", sim.story());
            }
            assert!(sim.world().cluster.nodes.values().all(|node| !node.cordoned));
            sim.finish();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_executor_killed_at_any_step_of_a_removal_takes_exactly_one_node() {
    let steps: [fn(&Event) -> bool; 6] = [
        |event| matches!(event, Event::DisruptionStarted { .. }),
        |event| matches!(event, Event::Tainted(_)),
        |event| matches!(event, Event::Evicted { .. }),
        |event| matches!(event, Event::Drained(_)),
        |event| matches!(event, Event::Deleting(_)),
        |event| matches!(event, Event::Deleted(_)),
    ];
    for (step, moment) in steps.into_iter().flat_map(|step| MOMENTS.map(|moment| (step, moment))) {
        let mut sim = crate::draining::two_half_empty_nodes().await;
        sim.world().behaviour.shutdown = MINUTE.times(2);
        sim.until_event(step).await;
        sim.run_for(Period::millis(moment)).await;
        sim.restart(Role::ScalerExecutor);
        sim.run_for(MINUTE.times(10)).await;
        assert!(sim.machines().len() == 1 && sim.bought().len() == 2 && sim.world().all_running(), "{}", sim.story());
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn what_was_proposed_or_approved_long_ago_is_not_bought_when_a_service_returns() {
    for role in [Role::QuotaGate, Role::ScalerExecutor] {
        let mut sim = cluster(&[MEDIUM]).await;
        sim.kill(role);
        sim.world().deploy("web", 5, shape(3_000, 100));
        sim.run_for(MINUTE.times(10)).await;
        sim.world().scale("web", 1);
        sim.run_for(MINUTE).await;
        sim.start_service(role);
        sim.until(MINUTE.times(3), World::all_running).await;
        assert_eq!(sim.bought(), [MEDIUM]);
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn with_an_observer_stopped_or_its_watch_hung_nothing_is_removed() {
    for (role, hung) in [(Some(Role::PodObserver), None), (Some(Role::NodeHealth), None), (None, Some(Kind::Pod))] {
        let mut sim = crate::draining::two_half_empty_nodes().await;
        if let Some(role) = role {
            sim.kill(role);
        }
        sim.world().behaviour.hung.extend(hung);
        sim.run_for(HOUR).await;
        assert_eq!((sim.machines().len(), sim.world().tally().evictions), (2, 0));
        if let Some(role) = role {
            sim.start_service(role);
        }
        sim.world().behaviour.hung.clear();
        sim.until(HOUR, |world| world.machines().len() == 2).await;
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_that_seems_not_to_join_only_because_node_health_is_down_is_not_deleted() {
    let mut sim = cluster(&[MEDIUM]).await;
    sim.kill(Role::NodeHealth);
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.run_for(HOUR).await;
    assert!(sim.world().all_running());
    sim.start_service(Role::NodeHealth);
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (1, 1));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn after_the_journal_is_wiped_booting_nodes_are_not_bought_again_and_no_cordon_stays() {
    for step in [
        |event: &Event| matches!(event, Event::OrderPlaced { .. }),
        |event: &Event| matches!(event, Event::Cordoned { .. }),
    ] {
        let sim = cluster(&[MEDIUM]).await;
        sim.world().deploy("web", 3, shape(3_000, 100));
        sim.until_event(step).await;
        sim.wipe_journal();
        sim.until(MINUTE.times(3), World::all_running).await;
        assert_eq!(sim.bought().len(), 3);
        assert!(sim.story().contains("after the journal was wiped or restored"));
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_forgotten_machine_that_never_joins_is_swept_up() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().behaviour.never_joins.insert(MEDIUM.into());
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until_event(|event| matches!(event, Event::OrderPlaced { .. })).await;
    sim.wipe_journal();
    sim.world().scale("web", 0);
    sim.until(MINUTE.times(17), |world| world.machines().len() == 1).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_journal_restored_to_any_step_of_a_purchase_buys_nothing_twice_whether_or_not_anyone_notices() {
    let steps: [fn(&Event) -> bool; 4] = [
        |event| matches!(event, Event::Shape(..)),
        |event| matches!(event, Event::Buy(_)),
        |event| matches!(event, Event::Approved { .. }),
        |event| matches!(event, Event::Ordered(_)),
    ];
    for (step, noticed) in steps.into_iter().flat_map(|step| [(step, true), (step, false)]) {
        let mut sim = cluster(&[MEDIUM]).await;
        sim.world().deploy("web", 3, shape(3_000, 100));
        sim.until_event(step).await;
        let backup = sim.records().len();
        sim.run_for(Period::secs(20)).await;
        sim.restore_journal(backup);
        if !noticed {
            sim.restart_all();
        }
        sim.run_for(MINUTE.times(10)).await;
        assert!(sim.world().all_running() && sim.bought().len() == 3, "{}", sim.story());
        assert_eq!(sim.story().contains("wiped or restored"), noticed);
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_delete_a_lost_journal_has_forgotten_takes_no_pod() {
    let steps: [fn(&Event) -> bool; 4] = [
        |_| false,
        |event| matches!(event, Event::Cordoned { .. }),
        |event| matches!(event, Event::Arrived { .. }),
        |event| matches!(event, Event::Tainted(_)),
    ];
    for step in steps {
        let sim = crate::draining::two_half_empty_nodes().await;
        sim.world().inject(loadline_sim::Call::Delete, loadline_sim::Fault::Unanswered(Period::secs(55)), 1);
        sim.until_event(|event| matches!(event, Event::DeleteUnclear { .. })).await;
        let backup = sim.records().iter().rposition(|record| record.events.iter().any(step));
        sim.restore_journal(backup.map_or(0, |at| at + 1));
        sim.world().scale("filler", 1);
        sim.run_for(MINUTE.times(10)).await;
        assert!(sim.world().all_running() && sim.world().tally().deleted.len() == 1, "{}", sim.story());
        sim.finish();
    }
}

//! Nothing is changed in a cloud that is not this cluster's, or by what a journal once said of it.

use loadline_state::{Identity, Role};
use loadline_types::{Kind, NodePool, WaitReason, keys};

use crate::*;

fn made_for_general(machines: u32) -> NodePool {
    let labels = [(keys::POOL.to_owned(), "general".to_owned())].into();
    NodePool { name: "ll-general-old".into(), size: MEDIUM.into(), target: machines, labels, ..NodePool::default() }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_changed_in_a_cloud_whose_machines_are_another_clusters() {
    for dry_run in [false, true] {
        let mut sim = cluster_with(Settings { dry_run, ..Settings::default() }, &[MEDIUM], |_| {}).await;
        sim.kill(Role::ScalerExecutor);
        let own = sim.world().cluster.nodes.keys().next().unwrap().clone();
        sim.world().edit_node(&own, |node| node.provider_id = Some("sim://elsewhere".into()));
        sim.world().behaviour.never_joins.insert(MEDIUM.into());
        sim.world().create_pool(made_for_general(2));
        sim.start_service(Role::ScalerExecutor);
        sim.run_for(MINUTE).await;
        sim.world().deploy("web", 3, shape(3_000, 100));
        sim.run_for(HOUR).await;
        assert_eq!(sim.world().tally().cloud_writes, 0);
        let wait = sim.pending_reason_of("web");
        assert!(wait.reason == WaitReason::CloudUnavailable && wait.detail.contains("clusterId"), "{wait:?}");
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn the_sweep_of_machines_without_nodes_keeps_to_at_once() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().behaviour.never_joins.insert(MEDIUM.into());
    sim.world().behaviour.shutdown = MINUTE;
    sim.world().create_pool(made_for_general(2));
    sim.until(HOUR, |world| world.machines().len() < 3).await;
    assert!(sim.until(HOUR, |world| world.machines().len() == 1).await >= MINUTE);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_sweep_stops_when_many_machines_lack_nodes() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 6, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.run_for(HOUR).await;
    for node in &sim.nodes()[..4] {
        sim.world().remove(Kind::Node, node);
    }
    sim.run_for(HOUR).await;
    assert_eq!(sim.world().tally().deleted.len(), 0);
    sim.finish();
}

/// The length of the journal at such an event of a second purchase.
async fn backup_at(sim: &Simulation, wanted: impl Fn(&Event) -> bool) -> usize {
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("web", 2);
    sim.until_event(wanted).await;
    sim.records().len()
}

const SERVICES: [Role; 5] = [Role::QuotaGate, Role::Sizer, Role::ScalerExecutor, Role::NodeHealth, Role::PodObserver];

#[tokio::test(start_paused = true)]
async fn services_that_start_on_a_restored_journal_spend_nothing_before_they_have_read_anew() {
    let moments: [fn(&Event) -> bool; 3] = [
        |event| matches!(event, Event::Buy(_)),
        |event| matches!(event, Event::Approved { .. }),
        |event| matches!(event, Event::Ordered(_)),
    ];
    for moment in moments {
        let mut sim = cluster(&[MEDIUM]).await;
        let backup = backup_at(&sim, moment).await;
        SERVICES.into_iter().for_each(|role| sim.kill(role));
        sim.world().scale("web", 1);
        sim.restore_journal(backup);
        let approvals = sim.count(|event| matches!(event, Event::Approved { .. }));
        // The observers come last.
        for role in SERVICES {
            sim.start_service(role);
            sim.run_for(Period::secs(5)).await;
        }
        sim.run_for(MINUTE.times(5)).await;
        assert_eq!(sim.bought(), [MEDIUM], "{}", sim.story());
        assert_eq!(sim.count(|event| matches!(event, Event::Approved { .. })), approvals, "{}", sim.story());
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn observers_that_start_after_a_long_silence_assume_an_outage() {
    let mut sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.scale_down.after = Period::ZERO).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    SERVICES.into_iter().for_each(|role| sim.kill(role));
    sim.world().scale("web", 0);
    sim.run_for(MINUTE.times(5)).await;
    sim.restart_all();
    assert!(sim.until(HOUR, |world| world.machines().len() == 1).await >= MINUTE.times(3));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_journal_takes_no_message_from_another_clusters_services() {
    let of = |cluster: &str, role: Role| Settings {
        identity: Identity { kubernetes: (role != Role::Sizer).then(|| cluster.into()), cloud: Some(cluster.into()) },
        ..Settings::default()
    };
    let mut sim = cluster(&[MEDIUM]).await;
    let mut restart_as = async |cluster: &str| {
        let before = sim.records().len();
        for role in SERVICES {
            sim.settings = of(cluster, role);
            sim.restart(role);
        }
        sim.run_for(MINUTE.times(5)).await;
        sim.records().len() - before
    };
    assert!(restart_as("blue").await > 0);
    assert_eq!(restart_as("green").await, 0);
    assert!(restart_as("blue").await > 0);

    // Copied values, in a dry run.
    sim.settings = Settings { dry_run: true, ..of("blue", Role::Sizer) };
    sim.restart(Role::Sizer);
    sim.run_for(MINUTE).await;
    sim.settings.dry_run = false;
    sim.start_service(Role::Sizer);
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(MINUTE.times(2), World::all_running).await;
    sim.finish();
}

//! The cloud refuses, goes quiet, or does things by itself.

use std::time::Duration;

use loadline_cloud::CloudError;
use loadline_sim::{ApiHealth, Call, Fault, World, shape};
use loadline_state::Event;
use loadline_types::{Period, WaitReason};

use crate::*;

#[tokio::test(start_paused = true)]
async fn a_sold_out_size_gives_way_at_once_and_two_dead_sizes_are_not_hammered() {
    let sim = cluster(&[MEDIUM, LARGE, "c-8"]).await;
    sim.world().behaviour.sold_out.extend([MEDIUM.into(), LARGE.into()]);
    sim.world().deploy("web", 1, shape(3_000, 100));
    assert!(sim.until(HOUR, World::all_running).await < Period::secs(100));
    assert_eq!(sim.bought(), ["c-8"]);
    assert!(sim.event_message("PurchaseFailed").contains("sold out"));

    sim.world().behaviour.sold_out.insert("c-8".into());
    sim.world().scale("web", 5);
    sim.run_for(HOUR.times(2)).await;
    assert_eq!(sim.pending_reason_of("web").reason, WaitReason::SizeUnavailable);
    assert!(sim.world().tally().cloud_writes <= 24, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_never_joins_is_deleted_by_its_id_and_the_next_size_is_bought() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    sim.world().behaviour.never_joins.insert(MEDIUM.into());
    sim.world().deploy("web", 1, shape(3_000, 100));
    assert!(sim.until(HOUR, World::all_running).await < MINUTE.times(17));
    assert_eq!(sim.machines(), [LARGE]);
    assert!(sim.event_message("PurchaseFailed").contains("has not joined"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_that_never_gets_its_gpus_is_deleted() {
    let sim = cluster(&["gpu-h100x1*"]).await;
    sim.world().behaviour.gpus_after = None;
    sim.world().deploy("train", 1, training());
    sim.run_for(MINUTE.times(18)).await;
    assert_eq!((sim.bought().len(), sim.machines().len()), (1, 0), "{}", sim.story());
    assert!(sim.event_message("PurchaseFailed").contains("does not advertise nvidia.com/gpu"));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_exhausted_quota_buys_what_is_left_and_says_why_not_the_rest() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().behaviour.quota = 4;
    sim.world().deploy("web", 8, shape(3_000, 100));
    sim.run_for(MINUTE.times(3)).await;
    assert_eq!((sim.world().running("web"), sim.pending_reason_of("web").reason), (3, WaitReason::CloudQuota));
    assert!(sim.event_message("CloudQuota").contains("machine limit"));
    sim.world().behaviour.quota = 20;
    sim.until(MINUTE.times(5), World::all_running).await;
    assert_eq!(sim.world().tally().cloud_writes, 3);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_is_waited_out() {
    let sim = cluster(&[MEDIUM]).await;
    let with_cost_limit =
        CloudError::RateLimited { detail: "too many calls".into(), retry_after: Duration::from_secs(40) };
    sim.world().inject(Call::Grow, Fault::Error(with_cost_limit), 1);
    sim.world().deploy("web", 1, shape(3_000, 100));
    assert!(sim.until(HOUR, |world| world.machines().len() == 2).await >= Period::secs(40));
    assert_eq!(sim.world().tally().cloud_writes, 2);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn with_a_bad_token_or_failing_reads_nothing_is_written_and_pods_are_told() {
    for error in
        [CloudError::Denied("the token is refused".into()), CloudError::Unclear("the reply is cut short".into())]
    {
        let sim = cluster(&[MEDIUM]).await;
        sim.world().inject(Call::Read, Fault::Error(error.clone()), u32::MAX);
        sim.world().deploy("web", 1, shape(3_000, 100));
        sim.run_for(MINUTE.times(10)).await;
        assert_eq!((sim.world().tally().cloud_writes, sim.pending_reason_of("web").detail), (0, error.to_string()));
        assert!(sim.event_message("CloudUnavailable").ends_with(&error.to_string()));
        sim.world().clear_faults();
        sim.until(MINUTE.times(3), World::all_running).await;
        assert_eq!(sim.bought(), [MEDIUM]);
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_with_no_reply_is_never_doubled_however_late_it_lands() {
    for delay in [0, 2, 30, 59].map(Period::secs) {
        let sim = cluster(&[MEDIUM]).await;
        sim.world().deploy("web", 0, shape(3_000, 100));
        // First a create, then a new count. More pods come while each may still land.
        for replicas in [2, 5] {
            sim.world().inject(Call::Grow, Fault::Unanswered(delay), 1);
            sim.world().scale("web", replicas);
            sim.run_for(Period::secs(10)).await;
            sim.world().scale("web", replicas + 1);
            sim.until(MINUTE.times(5), World::all_running).await;
        }
        assert_eq!(sim.bought(), [MEDIUM; 6], "{delay}");
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_size_that_only_ever_gives_server_errors_gives_way() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    sim.world().inject(Call::Grow, Fault::Error(CloudError::Unclear("500".into())), 2);
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(MINUTE.times(5), World::all_running).await;
    assert_eq!(sim.bought(), [LARGE]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_count_raised_in_the_console_is_never_lowered() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("web", 2);
    sim.until_event(|event| matches!(event, Event::Ordered(_))).await;
    let pool = own_node_pool(&sim.world());
    sim.world().set_target(&pool, 4);
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.count(|event| matches!(event, Event::OrderDropped { .. })), 1);
    sim.until(HOUR, |world| world.machines().len() == 3).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_node_removed_in_the_console_is_not_put_back_unless_pods_need_it() {
    let sim = cluster_with(Default::default(), &[MEDIUM], |pool| pool.scale_down.after = HOUR.times(24)).await;
    sim.world().deploy("web", 3, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().scale("web", 2);
    for (machines, bought) in [(2, 3), (2, 4)] {
        let node = sim.nodes().remove(0);
        sim.world().delete_machine_of(&node);
        sim.run_for(MINUTE.times(10)).await;
        assert!(sim.world().all_running());
        assert_eq!((sim.machines().len(), sim.bought().len()), (machines, bought));
    }
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn during_an_upgrade_and_after_it_nothing_is_removed_and_the_surge_counts_as_room() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 2, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    sim.world().behaviour.upgrading = true;
    let pool = own_node_pool(&sim.world());
    (0..2).for_each(|_| sim.world().make_machine(&pool));
    sim.until_event(|event| *event == Event::CloudListed { upgrading: true }).await;
    sim.world().scale("web", 5);
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.bought().len(), 5);

    sim.world().scale("web", 1);
    sim.run_for(HOUR).await;
    sim.world().behaviour.upgrading = false;
    assert!(sim.until(HOUR, |world| world.machines().len() < 6).await >= MINUTE.times(15));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_of_the_api_server_nothing_is_removed_until_the_scheduler_has_caught_up() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("web", 2, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    let machines = sim.world().machines().len();
    sim.world().scale("web", 1);
    sim.until_event(|event| matches!(event, Event::DisruptionStarted { .. })).await;

    sim.world().set_api(ApiHealth::Down);
    sim.run_for(Period::secs(5)).await;
    sim.world().set_api(ApiHealth::Up);
    assert!(sim.until(HOUR, |world| world.machines().len() < machines).await >= MINUTE.times(3));
    assert_eq!(sim.count(|event| matches!(event, Event::Aborted { .. })), 1);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_clients_own_pacing_is_not_journalled_as_trouble() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().inject(Call::Read, Fault::Error(CloudError::Paced { retry_after: Duration::from_secs(10) }), 3);
    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.count(|event| matches!(event, Event::CloudCallFailed { .. })), 0, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_gpu_size_that_has_left_the_region_is_named() {
    let mut sim = cluster(&[MEDIUM, "gpu-l40s*"]).await;
    sim.world().sizes.iter_mut().for_each(|size| size.withdrawn = size.has_gpu());
    sim.restart_all();
    sim.run_for(MINUTE.times(2)).await;
    sim.world().deploy("train", 1, training());
    sim.run_for(MINUTE).await;
    let detail = "gpu-l40sx1-48gb would hold it, but the cloud has none to sell in this region now";
    assert_eq!(sim.pending_reason_of("train"), PendingCause::new(loadline_types::WaitReason::SizeUnavailable, detail));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_last_node_outside_the_clouds_autoscaler_is_not_drained_in_vain() {
    let sim = Simulation::start(Settings::default());
    sim.world().set_autoscaled("system", true);
    let old = loadline_types::NodePool { name: "old".into(), size: MEDIUM.into(), target: 2, ..Default::default() };
    sim.world().create_pool(old);
    sim.pool("old", |pool| pool.adopt = vec!["old".into()]);
    sim.run_for(HOUR).await;
    assert_eq!(sim.machines(), [MEDIUM], "{}", sim.story());
    assert!(sim.state().kept().values().any(|keep| keep.detail.contains("the cloud keeps one node")));
    sim.finish();
}

//! Capacity that is requested ahead of its pods.

use loadline_demand::{Message, Reason};
use loadline_sim::{Simulation, World, shape};
use loadline_state::{
    Event, Role, Settings,
    demand::{DemandEvent, Status},
};
use loadline_types::{
    KeepReason, Labels, Period, PodShape, Requirement, Resources, Selector, Taint, Timestamp, WaitReason, Window,
    demand::{HeadroomEntry, Room},
};

use crate::*;

/// Three of the usual pods fit on a `MEDIUM` node.
fn room(count: u32) -> Room {
    let selector = Some(Selector(vec![Requirement::equals("job", "render")]));
    Room { count, requests: render().requests, selector, ..Room::default() }
}

fn render() -> PodShape {
    PodShape { labels: Labels::from([("job".into(), "render".into())]), ..shape(1_200, 512) }
}

fn headroom_entry(count: u32, millicores: i64) -> HeadroomEntry {
    HeadroomEntry {
        room: Room { count, requests: shape(millicores, 100).requests, ..Room::default() },
        ..HeadroomEntry::default()
    }
}

trait Publisher {
    /// Publishes a demand, and returns its `from`.
    fn publish_demand(&self, id: &str, room: &Room, ahead: Period, length: Period) -> Timestamp;
    fn statuses_of(&self, id: &str) -> Vec<Status>;
    async fn wait_for_status(&self, id: &str, status: Status) -> loadline_demand::Answer;
}

impl Publisher for Simulation {
    fn publish_demand(&self, id: &str, room: &Room, ahead: Period, length: Period) -> Timestamp {
        let from = self.world().now() + ahead;
        self.inbox.send("shop", Message::new(id, room, from, from + length).to_json());
        from
    }

    fn statuses_of(&self, id: &str) -> Vec<Status> {
        self.inbox
            .answers()
            .iter()
            .filter(|answer| answer.id.as_deref() == Some(id))
            .map(|answer| answer.status)
            .collect()
    }

    async fn wait_for_status(&self, id: &str, status: Status) -> loadline_demand::Answer {
        self.run_for(Period::millis(1)).await;
        self.until(HOUR.times(12), |_| self.statuses_of(id).last() == Some(&status)).await;
        self.inbox.answers().into_iter().rfind(|answer| answer.id.as_deref() == Some(id)).unwrap()
    }
}

fn machines(count: usize) -> impl Fn(&World) -> bool {
    move |world| world.machines().len() == count + 1
}

#[tokio::test(start_paused = true)]
async fn room_is_bought_in_time_kept_used_up_and_scaled_down() {
    use Status::*;
    let sim = cluster(&[MEDIUM]).await;
    let from = sim.publish_demand("night", &room(12), HOUR.times(2), HOUR.times(2));
    sim.wait_for_status("night", Preparing).await;
    assert!(from - sim.world().now() < MINUTE.times(7));
    sim.wait_for_status("night", Ready).await;
    assert!(sim.world().now() < from);

    sim.run_for(HOUR).await;
    assert_eq!(sim.machines(), [MEDIUM; 4]);
    assert!(sim.state().kept().values().all(|keep| keep.detail == "it reserves room for shop/night"));
    sim.world().deploy("render", 5, render());
    sim.run_for(MINUTE).await;
    sim.world().scale("render", 12);
    sim.wait_for_status("night", UsedUp).await;
    assert!(sim.world().tally().waits.iter().all(|wait| *wait < Period::secs(1)));

    // Pods that have finished count no more.
    sim.world().scale("render", 0);
    sim.wait_for_status("night", Expired).await;
    assert_eq!(sim.machines().len(), 4);
    assert!(sim.until(HOUR, machines(0)).await >= MINUTE.times(10));
    assert_eq!(sim.statuses_of("night"), [Accepted, Scheduled, Preparing, Ready, UsedUp, Ready, Expired]);
    assert_eq!(sim.bought(), [MEDIUM; 4]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_lead_follows_how_long_the_size_has_been_taking() {
    for boot in [Period::secs(40), MINUTE.times(12)] {
        let sim = cluster(&[MEDIUM]).await;
        sim.world().behaviour.boot = boot;
        sim.world().deploy("web", 1, shape(3_500, 100));
        sim.until(HOUR, World::all_running).await;
        let from = sim.publish_demand("night", &room(3), HOUR, HOUR);
        sim.wait_for_status("night", Status::Ready).await;
        let early = from - sim.world().now();
        assert!(Period::ZERO < early && early < Period::millis(boot.as_millis() / 4) + MINUTE, "{boot}: {early}");
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_replaced_demand_buys_or_frees_only_the_difference_and_a_withdrawn_one_frees_the_rest() {
    let sim = cluster(&[MEDIUM]).await;
    for (count, nodes) in [(6, 2), (12, 4), (3, 1)] {
        sim.publish_demand("ci", &room(count), MINUTE.times(-5), HOUR.times(9));
        sim.run_for(HOUR).await;
        assert_eq!((sim.machines().len(), sim.statuses_of("ci").pop()), (nodes, Some(Status::Ready)));
    }
    sim.inbox.send("shop", Message::withdrawal("ci").to_json());
    sim.until(MINUTE.times(15), machines(0)).await;
    assert_eq!((sim.bought().len(), sim.statuses_of("ci").pop()), (4, Some(Status::Withdrawn)));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn pods_that_are_there_already_or_come_while_its_nodes_boot_count_toward_it() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().deploy("render", 3, render());
    sim.world().deploy("other", 3, PodShape { namespace: "other".into(), ..render() });
    sim.until(HOUR, World::all_running).await;
    sim.publish_demand("more", &room(9), Period::ZERO, HOUR);
    sim.wait_for_status("more", Status::Preparing).await;
    sim.world().scale("render", 7);
    sim.wait_for_status("more", Status::Ready).await;
    sim.run_for(MINUTE.times(30)).await;
    assert_eq!(sim.bought().len(), 4);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_demand_that_cannot_be_met_says_why_and_holds_up_no_other() {
    let sim =
        cluster_with(Settings { max_hourly_cost: "0.17".parse().ok(), ..Settings::default() }, &[MEDIUM], |_| {}).await;
    sim.publish_demand("huge", &Room { requests: shape(64_000, 1).requests, ..room(1) }, Period::ZERO, HOUR);
    sim.publish_demand("many", &room(9), Period::ZERO, HOUR);
    assert_eq!(sim.wait_for_status("huge", Status::Blocked).await.reason, Some(Reason::Waits(WaitReason::TooLarge)));
    let detail = sim.wait_for_status("many", Status::OverBudget).await.detail.unwrap();
    assert!(detail.starts_with("no room for 3 pods") && detail.contains("maxHourlyCost is $0.17"), "{detail}");
    sim.run_for(MINUTE.times(30)).await;
    assert_eq!((sim.bought().len(), sim.count(|event| matches!(event, Event::Refused { .. }))), (2, 0));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn real_pods_take_reserved_room_and_at_a_limit_its_nodes_too() {
    let sim = cluster_with(Settings::default(), &["s-2vcpu-4gb", LARGE], |pool| pool.max_nodes = 2).await;
    let small = Labels::from([(loadline_types::keys::SIZE.into(), "s-2vcpu-4gb".into())]);
    sim.publish_demand("ci", &Room { node_selector: small, ..room(2) }, Period::ZERO, HOUR.times(9));
    sim.wait_for_status("ci", Status::Ready).await;
    sim.world().deploy("web", 1, shape(1_000, 100));
    assert!(sim.until(HOUR, World::all_running).await < Period::secs(10));
    assert_eq!(sim.wait_for_status("ci", Status::Blocked).await.reason, Some(Reason::Waits(WaitReason::MaxNodes)));

    sim.world().deploy("big", 1, shape(7_000, 100));
    sim.until(MINUTE.times(20), World::all_running).await;
    sim.run_for(HOUR).await;
    assert_eq!(sim.bought(), ["s-2vcpu-4gb", "s-2vcpu-4gb", LARGE]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn permanent_headroom_stays_in_its_pool_is_never_used_up_and_moves_to_cheaper_nodes() {
    let sim = cluster(&[MEDIUM]).await;
    sim.pool("batch", |pool| {
        (pool.sizes, pool.taints) = (vec![MEDIUM.into(), LARGE.into()], vec![Taint::no_schedule("batch", "")]);
        pool.headroom = vec![headroom_entry(1, 7_000)];
    });
    sim.until(MINUTE, machines(1)).await;
    sim.run_for(MINUTE.times(5)).await;
    let tolerant = PodShape {
        tolerations: vec![loadline_types::Toleration { key: Some("batch".into()), ..Default::default() }],
        ..shape(7_000, 100)
    };
    sim.world().deploy("job", 1, tolerant);
    assert!(sim.until(HOUR, World::all_running).await < Period::secs(10));
    sim.run_for(HOUR).await;
    assert_eq!(sim.machines(), [LARGE; 2]);

    sim.world().scale("job", 0);
    sim.pool("batch", |pool| pool.headroom = vec![headroom_entry(1, 3_000)]);
    sim.run_for(HOUR.times(3)).await;
    assert_eq!(sim.bought(), [LARGE, LARGE, MEDIUM]);
    assert_eq!(
        (sim.machines(), sim.state().kept()[&sim.nodes()[0]].reason),
        (vec![MEDIUM.into()], KeepReason::Reserved)
    );
    assert!(sim.nodes()[0].contains("batch"));
    let messages = sim.count(|event| !matches!(event, Event::Alive));
    sim.run_for(HOUR).await;
    assert_eq!(sim.count(|event| !matches!(event, Event::Alive)), messages);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn scheduled_headroom_is_ready_when_its_window_opens_and_goes_after_it_closes() {
    // The simulation starts at midnight UTC, which is 01:00 in Berlin.
    let window = Window::new("0 3 * * *", "0 5 * * *", "Europe/Berlin").ok();
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| {
        pool.headroom = vec![HeadroomEntry { window, ..headroom_entry(2, 3_000) }]
    })
    .await;
    let ready = || sim.state().demands().headroom().values().all(|progress| progress.status == Status::Ready);
    for _ in 0..2 {
        sim.run_for(MINUTE.times(108)).await;
        assert_eq!((sim.machines().len(), ready()), (0, false));
        sim.run_for(MINUTE.times(10)).await;
        assert_eq!((sim.machines().len(), ready()), (2, true));
        sim.run_for(MINUTE.times(129)).await;
        assert_eq!(sim.machines().len(), 2);
        sim.run_for(MINUTE.times(6)).await;
        assert_eq!(sim.machines().len(), 0);
        sim.run_for(MINUTE.times(24 * 60 - 253)).await;
    }
    assert_eq!(sim.bought().len(), 4);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn no_pod_is_evicted_into_reserved_room_over_and_over() {
    let sim = cluster(&[MEDIUM]).await;
    for name in ["a", "b"] {
        sim.world().deploy(name, 1, shape(1_000, 100));
        sim.world().deploy(&format!("{name}-filler"), 1, shape(2_500, 100));
        sim.until(HOUR, World::all_running).await;
    }
    sim.pool("general", |pool| pool.headroom = vec![headroom_entry(1, 3_500)]);
    sim.run_for(MINUTE.times(5)).await;
    ["a-filler", "b-filler"].into_iter().for_each(|name| sim.world().scale(name, 0));
    sim.run_for(HOUR.times(3)).await;
    let evictions = sim.world().tally().evictions;
    assert!(sim.bought().len() == 3 && evictions <= 1, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn mixed_demands_settle_without_buying_twice() {
    let sim = cluster(&["s-*"]).await;
    for (index, (count, millicores, mebibytes)) in
        [(17, 700, 900), (9, 2_300, 1_500), (30, 150, 2_000), (4, 3_100, 5_000)].into_iter().enumerate()
    {
        let room = Room { count, requests: shape(millicores, mebibytes).requests, ..Room::default() };
        sim.publish_demand(&index.to_string(), &room, MINUTE.times(30), HOUR.times(9));
    }
    sim.until_event(|event| matches!(event, Event::Buy(_))).await;
    sim.run_for(Period::secs(8)).await;
    let planned = sim.count(|event| matches!(event, Event::Buy(_)));
    sim.run_for(HOUR.times(3)).await;
    assert_eq!(sim.bought().len(), planned, "{}", sim.story());
    assert!((0..4).all(|index| sim.statuses_of(&index.to_string()).pop() == Some(Status::Ready)));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn nodes_that_turn_out_not_to_fit_are_not_bought_without_end() {
    let sim = cluster(&[MEDIUM]).await;
    sim.publish_demand("ci", &room(3), Period::ZERO, HOUR);
    sim.wait_for_status("ci", Status::Ready).await;
    for _ in 0..50 {
        for node in sim.nodes() {
            sim.world().edit_node(&node, |node| node.taints = vec![Taint::no_schedule("surprise", "")]);
        }
        sim.run_for(Period::secs(10)).await;
    }
    assert_eq!(sim.wait_for_status("ci", Status::Blocked).await.reason, Some(Reason::Waits(WaitReason::NotLanding)));
    assert_eq!(sim.bought().len(), 1);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn each_message_is_journalled_once_whenever_the_observer_dies() {
    let mut sim = cluster(&[MEDIUM]).await;
    let accepted = |event: &Event| matches!(event, Event::Demand(DemandEvent::Accepted { .. }));
    sim.kill(Role::PodObserver);
    sim.publish_demand("while-down", &room(3), Period::ZERO, HOUR);
    sim.publish_demand("stale", &room(3), Period::ZERO, MINUTE);
    sim.run_for(MINUTE.times(5)).await;
    sim.start_service(Role::PodObserver);
    // The restart comes after the journal's write and before the answer.
    sim.until_event(accepted).await;
    sim.restart_all();
    sim.wait_for_status("while-down", Status::Ready).await;
    assert_eq!((sim.count(accepted), sim.bought().len()), (2, 1));
    assert!(
        sim.statuses_of("while-down").contains(&Status::Accepted)
            && sim.statuses_of("stale").contains(&Status::Expired)
    );
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_flood_delays_no_real_pod() {
    let sim = cluster(&[MEDIUM]).await;
    let tiny = Room { count: 1, requests: Resources::from_iter([("cpu", 1)]), ..Room::default() };
    for index in 0..8_000 {
        sim.inbox.send("loud", "junk");
        sim.publish_demand(&(index % 100).to_string(), &tiny, HOUR, HOUR);
    }
    sim.world().deploy("web", 1, shape(1_000, 100));
    assert!(sim.until(HOUR, machines(1)).await <= Period::secs(1));
    sim.run_for(MINUTE).await;
    let count = |status| sim.inbox.answers().iter().filter(|answer| answer.status == status).count();
    assert_eq!((count(Status::Accepted), count(Status::Refused)), (6_000, 10_000));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_says_once_what_it_would_buy_and_forgets_it_afterwards() {
    let sim = cluster_with(Settings { dry_run: true, ..Settings::default() }, &[MEDIUM], |_| {}).await;
    sim.publish_demand("ci", &room(6), Period::ZERO, HOUR);
    sim.run_for(MINUTE.times(59)).await;
    assert_eq!((sim.count(|event| matches!(event, Event::Buy(_))), sim.state().purchases().len()), (2, 2));
    sim.run_for(MINUTE.times(2)).await;
    let writes = sim.world().tally().cloud_writes;
    assert_eq!((sim.state().purchases().len(), writes), (0, 0));
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_tenant_pays_for_its_demand_within_its_budget_and_its_real_pods_come_first() {
    let sim = cluster(&["s-2vcpu-4gb", MEDIUM]).await;
    sim.world().tenant("shop", |tenant| tenant.budget.hourly = "0.11".parse().ok());
    sim.world().tenant("lab", |tenant| tenant.budget.hourly = "5".parse().ok());
    let small =
        Room { node_selector: Labels::from([(loadline_types::keys::SIZE.into(), "s-2vcpu-4gb".into())]), ..room(5) };
    let from = sim.publish_demand("ours", &small, Period::ZERO, HOUR.times(9));
    sim.inbox.send("lab", Message::new("theirs", &Room { count: 2, ..small }, from, from + HOUR.times(9)).to_json());
    let detail = sim.wait_for_status("ours", Status::OverBudget).await.detail.unwrap();
    assert!(detail.starts_with("no room for 2 pods: tenant shop is limited to $0.11 an hour"), "{detail}");
    sim.wait_for_status("theirs", Status::Ready).await;
    sim.run_for(HOUR).await;
    let rate =
        |tenant| sim.state().budget_status(&loadline_types::tenant::TenantId::new("acme", tenant)).rate.to_string();
    assert_eq!(
        (sim.bought().len(), rate("shop"), rate("lab")),
        (5, "0.10713".into(), "0.07142".into()),
        "{}",
        sim.story()
    );
    assert_eq!(sim.statuses_of("theirs").pop(), Some(Status::Ready));

    sim.world().deploy("web", 1, shape(3_000, 100));
    sim.until(MINUTE.times(30), World::all_running).await;
    sim.run_for(HOUR).await;
    assert_eq!(sim.statuses_of("theirs").pop(), Some(Status::Ready), "{}", sim.story());
    assert_eq!(sim.machines().len(), 4, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_tenant_goes_on_paying_for_reserved_room_after_its_pods_have_come_and_gone() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().tenant("shop", |_| {});
    sim.publish_demand("ours", &room(6), Period::ZERO, HOUR.times(9));
    sim.wait_for_status("ours", Status::Ready).await;
    sim.world().deploy("render", 6, render());
    sim.wait_for_status("ours", Status::UsedUp).await;
    sim.world().scale("render", 0);
    sim.run_for(HOUR).await;
    let rate = sim.state().budget_status(&loadline_types::tenant::TenantId::new("acme", "shop")).rate;
    assert_eq!((sim.machines().len(), rate.to_string()), (2, "0.14286".into()), "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_demand_and_headroom_get_room_in_their_tenants_own_pool() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().tenant("shop", |_| {});
    let taint = Taint::no_schedule(loadline_types::keys::TENANT, "shop");
    sim.pool("general", |pool| {
        (pool.tenant, pool.taints, pool.headroom) = (Some("shop".into()), vec![taint], vec![headroom_entry(1, 3_500)])
    });
    sim.until(HOUR, machines(1)).await;
    sim.publish_demand("ours", &room(3), Period::ZERO, HOUR);
    sim.wait_for_status("ours", Status::Ready).await;
    assert_eq!(sim.machines().len(), 2);
    sim.finish();
}

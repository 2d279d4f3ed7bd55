//! Tenants: budgets, gates, pools of their own, the tenant scheduler and credits.

use loadline_sim::{Simulation, World, shape};
use loadline_state::{
    Event, Role, Settings,
    tenancy::{Answer, BudgetStatus, TenancyEvent},
};
use loadline_types::{
    HostPort, Money, Period, PodShape, Taint, Timestamp, Toleration, WaitReason, keys,
    tenant::{CreditPolicy, ExemptNamespaces, TenantId, WebhookPolicy},
};

use crate::*;

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

/// Each needs a medium node to itself.
fn large(namespace: &str) -> PodShape {
    PodShape { namespace: namespace.to_owned(), ..shape(3_000, 100) }
}

fn hourly(sim: &Simulation, tenant: &str, amount: &str) {
    sim.world().tenant(tenant, |tenant| tenant.budget.hourly = Some(money(amount)));
}

fn budget_status(sim: &Simulation, tenant: &str) -> BudgetStatus {
    sim.state().budget_status(&TenantId::new("acme", tenant))
}

fn gated_count(world: &World) -> usize {
    world.cluster.pods().filter(|pod| pod.budget_gated).count()
}

#[tokio::test(start_paused = true)]
async fn a_tenant_that_runs_out_delays_no_other_and_a_raised_budget_frees_it() {
    let sim = cluster(&[MEDIUM, LARGE]).await;
    hourly(&sim, "shop", "0.22");
    hourly(&sim, "lab", "5");
    sim.world().deploy("web", 8, large("shop"));
    sim.world().deploy("checkout", 1, PodShape { priority: 100, ..large("shop") });
    sim.world().deploy("train", 6, large("lab"));
    let took = sim.until(HOUR, |world| world.running("train") == 6 && world.running("checkout") == 1).await;
    assert!(took < sim.world().behaviour.boot + Period::secs(20), "{took}");
    sim.run_for(HOUR.times(3)).await;
    assert_eq!(
        (sim.world().running("web"), sim.pending_reason_of("web").reason),
        (2, WaitReason::OverBudget),
        "{}",
        sim.story()
    );
    assert_eq!(budget_status(&sim, "shop").rate, money("0.21429"));
    assert!(
        sim.event_message("OverBudget")
            .contains("tenant shop is limited to $0.22 an hour (budget.hourly); $0.00571 an hour is left")
    );
    assert_eq!(
        sim.count(|event| matches!(event, Event::Pending { wait, .. } if wait.reason == WaitReason::OverBudget)),
        1
    );
    assert!(sim.event_message("NearLimit").contains("0.22"));
    let status = sim.world().cluster.tenants.named("shop").unwrap().status.clone().unwrap();
    assert_eq!((status.rate, status.enforced.reason.as_str()), (money("0.21429"), "SharedNodes"));

    hourly(&sim, "shop", "1");
    sim.until(MINUTE.times(3), World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn gated_pods_buy_nothing_and_an_overdrawn_tenant_keeps_and_replaces_what_it_has() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().gate_pods_in("shop");
    hourly(&sim, "shop", "0.15");
    sim.world().deploy("web", 5, large("shop"));
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), gated_count(&sim.world())), (2, 3), "{}", sim.story());
    assert!(sim.event_message("OverBudget").contains("This pod is gated: tenant shop is limited to $0.15"));

    hourly(&sim, "shop", "0.01");
    let lost = sim.nodes().remove(0);
    sim.world().break_node(&lost);
    let pod = sim.world().pods_on(&lost).next().unwrap().key.clone();
    sim.world().remove(loadline_types::Kind::Pod, pod.as_str());
    sim.until(MINUTE.times(3), |world| world.running("web") == 2).await;
    assert!(sim.event_message("BudgetException").contains("replace others"));
    sim.run_for(HOUR).await;
    assert_eq!((sim.machines().len(), gated_count(&sim.world())), (2, 3), "{}", sim.story());

    sim.world().scale("web", 0);
    sim.until(HOUR, |world| world.machines().len() == 1).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn the_months_spending_stops_purchases_and_outlives_the_journal() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().tenant("shop", |shop| shop.budget.monthly = Some(money("4")));
    sim.world().deploy("web", 1, large("shop"));
    sim.run_for(HOUR.times(10)).await;
    let before = budget_status(&sim, "shop").spent;
    sim.wipe_journal();
    sim.run_for(MINUTE.times(2)).await;
    let gained = budget_status(&sim, "shop").spent - before;
    assert!(before > money("0.70") && (money("0.0015")..money("0.0035")).contains(&gained), "{before}, then {gained}");

    // Two nodes for a day cost 3.43, and less than that is left.
    sim.world().scale("web", 2);
    sim.run_for(HOUR).await;
    assert_eq!((sim.world().running("web"), sim.pending_reason_of("web").reason), (1, WaitReason::OverBudget));
    let writes = sim.world().tally().cluster_writes;
    sim.run_for(HOUR.times(5)).await;
    assert!(
        sim.world().tally().cluster_writes - writes <= 10,
        "the status is written for each hundredth of the budget"
    );
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn limits_stop_purchases_and_an_unenforced_budget_only_warns() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().tenant("shop", |shop| shop.limits = [("cpu".into(), 7_000)].into());
    sim.world().tenant("lab", |lab| (lab.budget.hourly, lab.budget.enforce) = (Some(money("0.01")), false));
    sim.world().deploy("web", 4, large("shop"));
    sim.world().deploy("train", 2, large("lab"));
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), sim.pending_reason_of("web").reason), (4, WaitReason::OverLimit));
    assert!(
        sim.event_message("OverLimit").contains("a limit of 7 CPUs; it has 6 CPUs")
            && sim.event_message("Overdrawn").contains("tenant lab")
    );

    let days = sim.state().chargeback(Timestamp(0), Timestamp(i64::MAX));
    let (charged, billed) = (days[0].nodes, sim.world().tally().spent());
    assert!(charged <= billed && charged.times(100) > billed.times(95), "{charged} against the cloud's {billed}");
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn an_own_pool_is_labelled_and_paid_by_its_tenant_and_another_cannot_buy_in_it() {
    let sim = cluster(&[MEDIUM]).await;
    sim.pool("own", |pool| {
        (pool.tenant, pool.sizes, pool.min_nodes) = (Some("shop".into()), vec![MEDIUM.into()], 3);
        pool.taints = vec![Taint::no_schedule(keys::TENANT, "shop")];
    });
    sim.run_for(MINUTE).await;
    assert_eq!(sim.world().cluster.pools["own"].status.as_ref().unwrap().condition.reason, "TenantMissing");
    hourly(&sim, "shop", "0.15");
    let node_selector = [(keys::POOL.to_owned(), "own".to_owned())].into();
    sim.world().deploy(
        "intruder",
        1,
        PodShape {
            namespace: "lab".into(),
            node_selector,
            tolerations: vec![Toleration::default()],
            ..shape(3_950, 0)
        },
    );
    sim.run_for(HOUR).await;
    assert_eq!((sim.bought().len(), budget_status(&sim, "shop").rate), (2, money("0.14286")), "{}", sim.story());
    assert_eq!(sim.pending_reason_of("intruder").reason, WaitReason::NoMatchingPool);
    assert_eq!(sim.count(|event| matches!(event, Event::Refused { .. })), 0);
    let node = sim.nodes().remove(0);
    let labels = sim.world().cluster.nodes[&node].labels.clone();
    assert_eq!([keys::TENANT, keys::ORG, keys::PROJECT].map(|key| labels[key].as_str()), ["shop", "acme", "shop"]);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_critical_priority_buys_nothing_past_a_budget_outside_the_exempt_namespaces() {
    let exempt_namespaces = ExemptNamespaces(["monitoring".to_owned()].into());
    let sim = cluster_with(Settings { exempt_namespaces, ..Settings::default() }, &[MEDIUM], |_| {}).await;
    hourly(&sim, "shop", "0.08");
    sim.world().deploy("web", 5, PodShape { priority: 2_000_000_000, ..large("shop") });
    sim.run_for(HOUR).await;
    assert_eq!(
        (sim.bought().len(), sim.pending_reason_of("web").reason),
        (1, WaitReason::OverBudget),
        "{}",
        sim.story()
    );

    sim.world().tenant("shop", |shop| shop.namespaces.extend(["kube-system".into(), "monitoring".into()]));
    sim.world().deploy("dns", 1, large("kube-system"));
    sim.world().deploy("metrics", 4, large("monitoring"));
    sim.until(HOUR, |world| world.running("dns") == 1 && world.running("metrics") == 4).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_rollout_to_pods_that_each_need_a_node_stops_at_twice_the_rate_and_one_node() {
    let sim = cluster(&[MEDIUM]).await;
    hourly(&sim, "shop", "0.08");
    let release = |hash: &str| PodShape {
        namespace: "shop".into(),
        labels: [("pod-template-hash".into(), hash.into())].into(),
        node_selector: [(keys::POOL.into(), "general".into())].into(),
        ..shape(100, 100)
    };
    sim.world().deploy("web-a", 10, release("a"));
    sim.until(HOUR, World::all_running).await;
    let host_ports = vec![HostPort { port: 80, protocol: "TCP".into(), ip: None }];
    sim.world().deploy("web-b", 10, PodShape { host_ports, ..release("b") });
    sim.run_for(HOUR).await;
    assert_eq!(
        (sim.bought().len(), sim.pending_reason_of("web-b").reason),
        (3, WaitReason::OverBudget),
        "{}",
        sim.story()
    );
    assert_eq!(sim.count(|event| matches!(event, Event::Refused { .. })), 0);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_pod_that_the_webhook_missed_gets_its_toleration() {
    let sim = cluster(&[MEDIUM]).await;
    sim.world().tenant("shop", |_| {});
    sim.world().gate_pods_in("shop");
    sim.pool("own", |pool| {
        (pool.tenant, pool.sizes) = (Some("shop".into()), vec![MEDIUM.into()]);
        pool.taints = vec![Taint::no_schedule(keys::TENANT, "shop")];
    });
    let node_selector = [(keys::POOL.to_owned(), "own".to_owned())].into();
    sim.world().deploy("web", 2, PodShape { node_selector, ..large("shop") });
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.bought().len(), 2, "{}", sim.story());
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn new_pods_are_not_gated_while_pod_observer_is_down_unless_that_is_chosen() {
    for (fail_closed, running) in [(false, 2), (true, 0)] {
        let settings = Settings { webhook: Some(WebhookPolicy { fail_closed }), ..Settings::default() };
        let mut sim = cluster_with(settings, &[MEDIUM], |pool| pool.min_nodes = 1).await;
        sim.world().gate_pods_in("shop");
        hourly(&sim, "shop", "0");
        sim.world().deploy("refused", 1, large("shop"));
        sim.run_for(MINUTE).await;
        sim.kill(Role::PodObserver);
        sim.world().deploy("web", 2, PodShape { namespace: "shop".into(), ..shape(10, 10) });
        sim.run_for(MINUTE.times(3)).await;
        assert_eq!(sim.world().running("web"), running, "{}", sim.story());
        assert_eq!(gated_count(&sim.world()), 3 - running as usize, "the pod that was refused stays held");
        sim.finish();
    }
}

#[tokio::test(start_paused = true)]
async fn a_repair_overdraws_no_tenant_on_shared_nodes_or_its_own() {
    for tenant in [None, Some("shop".to_owned())] {
        let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.tenant = tenant).await;
        hourly(&sim, "shop", "0.15");
        sim.world().deploy("web", 2, large("shop"));
        sim.until(HOUR, World::all_running).await;
        let node = sim.nodes().remove(0);
        sim.world().break_node(&node);
        sim.until(HOUR, |world| !world.cluster.nodes.contains_key(&node) && world.all_running()).await;
        sim.run_for(MINUTE).await;
        assert_eq!(sim.bought().len(), 3, "{}", sim.story());
        let mut state = State::default();
        for record in sim.records() {
            state.apply(&record);
            assert!(!state.budget_status(&TenantId::new("acme", "shop")).is_overdrawn(), "{record:?}\n{}", sim.story());
        }
        sim.finish();
    }
}

fn with_credits(fail_closed: bool) -> Settings {
    Settings { credits: Some(CreditPolicy { fail_closed, retry: MINUTE }), ..Settings::default() }
}

fn answers(sim: &Simulation, wanted: impl Fn(&Answer) -> bool) -> usize {
    sim.count(|event| matches!(event, Event::Tenancy(TenancyEvent::Answered { answer, .. }) if wanted(answer)))
}

#[tokio::test(start_paused = true)]
async fn the_tenant_scheduler_has_nodes_bought_and_one_decision_cannot_spend_the_same_credits_twice() {
    let mut sim = cluster_with(with_credits(false), &[MEDIUM], |_| {}).await;
    sim.world().tenant("shop", |_| {});
    let ours = PodShape { tenant_scheduled: true, container_credits: 150, ..shape(1_000, 1_024) };
    sim.world().deploy("web", 6, ours.clone());
    sim.run_for(Period::secs(30)).await;
    sim.restart(Role::QuotaGate);
    sim.until(HOUR, World::all_running).await;
    assert!(sim.bought().len() == 2 && answers(&sim, |answer| matches!(answer, Answer::FailedOpen(_))) > 0);

    sim.world().behaviour.credits.insert("shop".into(), 200);
    sim.world().deploy("api", 10, PodShape { requests: Default::default(), ..ours });
    sim.run_for(Period::secs(30)).await;
    assert_eq!(sim.world().running("api"), 1, "{}", sim.story());
    assert!(sim.event_message("CreditsRefused").contains("too few credits"));
    sim.world().behaviour.credits.insert("shop".into(), 0);
    sim.run_for(HOUR).await;
    assert_eq!(sim.bought().len(), 2);
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn a_gate_stays_while_credits_cannot_be_checked_if_that_is_chosen() {
    let sim = cluster_with(with_credits(true), &[MEDIUM], |_| {}).await;
    sim.world().gate_pods_in("shop");
    sim.world().tenant("shop", |_| {});
    sim.world().deploy("web", 2, large("shop"));
    sim.run_for(MINUTE.times(10)).await;
    assert!(
        sim.bought().is_empty()
            && gated_count(&sim.world()) == 2
            && sim.event_message("CreditsRefused").contains("cannot be checked")
    );
    sim.world().behaviour.credits.insert("shop".into(), 1_000);
    sim.until(HOUR, World::all_running).await;
    sim.finish();
}

#[tokio::test(start_paused = true)]
async fn no_pod_is_bound_to_a_node_whose_drain_the_journal_does_not_show_yet() {
    let sim = cluster_with(Settings::default(), &[MEDIUM], |pool| pool.min_nodes = 2).await;
    sim.run_for(MINUTE).await;
    let first = sim.nodes().remove(0);
    sim.world().behaviour.hung.insert(loadline_types::Kind::Node);
    sim.world().edit_node(&first, |node| node.cordoned = true);
    sim.world().deploy("web", 2, PodShape { tenant_scheduled: true, ..shape(100, 100) });
    sim.run_for(Period::secs(20)).await;
    assert_eq!(sim.world().running("web"), 1);
    sim.world().behaviour.hung.clear();
    sim.until(HOUR, World::all_running).await;
    assert_eq!(sim.world().pods_on(&first).count(), 0);
    sim.finish();
}

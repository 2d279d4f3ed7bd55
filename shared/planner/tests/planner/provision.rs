//! Tests which nodes are provisioned, and the reasons when none is.

use loadline_planner::{Request, ScaleUpLimits, plan_scale_up};
use loadline_types::*;

use crate::{fixture::*, simulate::*};

fn with_gpus(fixture: &mut Fixture, price: i64) -> PodShape {
    let mut allocatable = resources(8_000, 32_768);
    allocatable.set("nvidia.com/gpu", 1);
    fixture.size("gpu", price, allocatable);
    fixture.pool("general").sizes = vec!["*".into()];
    PodShape { requests: Resources::from_iter([("nvidia.com/gpu", 1)]), ..app("train", 0) }
}

#[test]
fn room_is_used_first_and_the_rest_gets_the_cheapest_mix_of_sizes() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_pending(12, &app("web", 1_000));
    assert_eq!(fixture.provisioned(), ["general/large", "general/small"]);
    assert_eq!(fixture.plan_scale_up().on_existing_nodes.len(), 2);
}

#[test]
fn room_is_shared_out_so_that_nothing_need_be_provisioned() {
    let mut fixture = Fixture::new();
    ["n1", "n2"].into_iter().for_each(|name| _ = fixture.node(name, "general", "small"));
    fixture.add_pending(2, &app("large", 800));
    fixture.add_pending(4, &app("small", 600));
    assert_eq!(fixture.provision_reachably().on_existing_nodes.len(), 6);
}

#[test]
fn a_tight_earlier_plan_is_kept_as_it_was_made() {
    let mut fixture = Fixture::new();
    fixture.add_pending(40, &app("large", 800));
    fixture.add_pending(80, &app("small", 600));
    let mut snapshot = fixture.snapshot();
    let small = snapshot.offers.iter().find(|offer| offer.size == "small").unwrap().clone();
    for index in 0..40 {
        let reserved = [format!("large-{index}"), format!("small-{index}"), format!("small-{}", index + 40)];
        snapshot
            .hosts
            .push(Host { reserved: reserved.map(|it| key(&it)).into(), ..Host::coming(&format!("c{index}"), &small) });
    }
    let answer = plan_scale_up(&snapshot, &request_for_all(&snapshot));
    assert_eq!(answer.on_existing_nodes.len(), 120);
    assert!(answer.on_existing_nodes.iter().all(|(pod, host)| snapshot.hosts[*host].reserved.contains(pod)));
}

#[test]
fn daemon_sets_are_charged_as_their_live_pods_are_not_as_their_templates() {
    let mut fixture = Fixture::new();
    let template = fixture.daemon_set(&app("agent", 100));
    fixture.add_pending(1, &app("web", 1_800));
    assert_eq!(fixture.provisioned(), ["general/small"]);
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &PodShape { requests: resources(300, 300), ..template }, "n1");
    assert_eq!(fixture.provisioned(), ["general/medium"]);
}

#[test]
fn a_node_that_has_not_advertised_its_gpu_yet_is_not_provisioned_again() {
    let mut fixture = Fixture::new();
    let train = with_gpus(&mut fixture, 1_000_000);
    fixture.node("n1", "general", "gpu").allocatable.set("nvidia.com/gpu", 0);
    fixture.add_pending(1, &train);
    assert_eq!(fixture.plan_scale_up().on_existing_nodes, [(key("train-0"), 0)]);
}

#[test]
fn a_node_with_a_startup_taint_is_room_less_the_daemon_sets_to_come() {
    let mut fixture = Fixture::new();
    fixture.pool("general").startup_taints = vec![Taint::no_schedule("warming", "")];
    fixture.node("n1", "general", "medium").taints.push(Taint::no_schedule("warming", ""));
    fixture.daemon_set(&app("agent", 500));
    fixture.add_pending(4, &app("web", 1_000));
    assert_eq!(
        (fixture.plan_scale_up().on_existing_nodes.len(), fixture.provisioned()),
        (3, vec!["general/small".to_owned()])
    );
}

#[test]
fn an_empty_pool_grows_for_a_pod_that_needs_its_labels_and_tolerates_its_taints() {
    let mut fixture = Fixture::new();
    fixture.pool("batch").labels = labels("work", "batch");
    fixture.pool("batch").taints = vec![Taint::no_schedule("batch", "")];
    let picky = PodShape { node_selector: labels("work", "batch"), ..app("crunch", 100) };
    fixture.add_pending(1, &picky);
    let wait = &fixture.plan_scale_up().unplaceable[0].1;
    assert_eq!(wait.detail, "no pool suits it; in pool batch, it does not tolerate the taint batch:NoSchedule");
    fixture.add_pending(1, &PodShape { tolerations: vec![Toleration::default()], ..picky });
    assert_eq!(fixture.provisioned(), ["batch/small"]);
}

#[test]
fn pods_that_no_node_can_help_each_get_a_reason_and_hold_up_nobody() {
    let mut fixture = Fixture::new();
    let daemon = fixture.daemon_set(&app("agent", 0));
    let dra = PodShape { unsupported: Some("spec.resourceClaims".into()), ..app("dra", 3_000) };
    let filler = PodShape { priority: -11, ..app("filler", 3_000) };
    for shape in [daemon, app("claims", 3_000), dra, filler, app("gated", 3_000), app("huge", 96_000), app("web", 100)]
    {
        fixture.add_pending(1, &shape);
    }
    fixture.edit_pod(&key("claims-0"), |pod| pod.claims.push("missing".into()));
    fixture.edit_pod(&key("gated-0"), |pod| pod.placement = Placement::Gated);
    let answer = fixture.plan_scale_up();
    use WaitReason::*;
    let found: Vec<_> = answer.unplaceable.iter().map(|(_, wait)| wait.reason).collect();
    assert_eq!(found, [TiedToNode, Volume, Unsupported, LowPriority, Gated, TooLarge]);
    assert_eq!(answer.unplaceable[5].1.detail, "needs 96 CPUs; the largest size has 8");
    assert_eq!(fixture.provisioned(), ["general/small"]);
}

#[test]
fn a_nomination_lasts_only_while_its_victims_do() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("victim", 1_000), "n1");
    fixture.add_pending(1, &app("web", 2_000));
    for node in ["gone", "n1"] {
        fixture.edit_pod(&key("web-0"), |pod| pod.nominated = Some(node.into()));
        assert_eq!(fixture.provisioned(), ["general/small"]);
    }
    fixture.edit_pod(&key("victim-0"), |pod| pod.terminating = Some(Timestamp(30_000)));
    fixture.add_pending(1, &app("other", 500));
    let answer = fixture.plan_scale_up();
    assert_eq!(reasons(&answer.unplaceable), [("web-0", WaitReason::Nominated)]);
    assert_eq!(answer.add[0].pods, [key("other-0")]);
}

#[test]
fn a_pod_that_the_scheduler_refused_the_room_gets_a_new_node() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "large");
    fixture.add_pending(2, &app("web", 100));
    let snapshot = fixture.snapshot();
    let answer =
        plan_scale_up(&snapshot, &Request { not_on_running: [key("web-1")].into(), ..request_for_all(&snapshot) });
    assert_eq!((answer.on_existing_nodes, &answer.add[0].pods), (vec![(key("web-0"), 0)], &vec![key("web-1")]));
}

#[test]
fn nodes_that_are_arriving_or_leaving_count_toward_max_nodes() {
    let mut fixture = Fixture::new();
    fixture.pool("general").max_nodes = 3;
    fixture.node("n1", "general", "large").deleting = true;
    fixture.add_pending(100, &app("web", 1_000));
    let mut snapshot = fixture.snapshot();
    snapshot.hosts.push(Host::coming("c1", &snapshot.offers[0]));
    let answer = plan_scale_up(&snapshot, &request_for_all(&snapshot));
    assert_eq!((answer.add.len(), answer.unplaceable.len()), (1, 84));
    assert_eq!(
        answer.unplaceable[0].1,
        PendingCause::new(WaitReason::MaxNodes, "pool general is at its maxNodes of 3")
    );
}

#[test]
fn under_a_limit_higher_priority_is_served_first() {
    let money = ScaleUpLimits { hourly: Some(Money::from_millionths(350_000)), nodes: None };
    for (limits, reason) in
        [(money, WaitReason::OverBudget), (ScaleUpLimits { hourly: None, nodes: Some(1) }, WaitReason::CloudQuota)]
    {
        for crowd in [8, 80] {
            let mut fixture = Fixture::new();
            fixture.add_pending(crowd, &app("batch", 1_000));
            fixture.add_pending(1, &PodShape { priority: 1, ..app("web", 7_000) });
            let snapshot = fixture.snapshot();
            let answer = plan_scale_up(&snapshot, &Request { limits, ..request_for_all(&snapshot) });
            assert_eq!(answer.add[0].pods, [key("batch-0"), key("web-0")]);
            assert!(answer.unplaceable.iter().all(|(_, wait)| wait.reason == reason));
        }
    }
}

#[test]
fn a_size_that_cannot_be_provisioned_is_skipped_or_gives_its_reason() {
    let mut fixture = Fixture::new();
    fixture.add_pending(1, &app("big", 5_000));
    fixture.add_pending(1, &app("web", 100));
    let sold_out = PendingCause::new(WaitReason::SizeUnavailable, "sold out");
    let mut snapshot = fixture.snapshot();
    let others = |offer: &&mut Offer| offer.size != "medium";
    snapshot.offers.iter_mut().filter(others).for_each(|offer| offer.unavailable = Some(sold_out.clone()));
    let answer = plan_scale_up(&snapshot, &request_for_all(&snapshot));
    assert_eq!(size_names(&snapshot, &answer.add), ["general/medium"]);
    assert_eq!(answer.unplaceable, [(key("big-0"), sold_out)]);
    snapshot.offers.iter_mut().filter(others).for_each(|offer| (offer.unavailable, offer.price) = (None, None));
    assert_eq!(
        reasons(&plan_scale_up(&snapshot, &request_for_all(&snapshot)).unplaceable),
        [("big-0", WaitReason::NoPrice)]
    );
    fixture.pool("general").scale_up.enabled = false;
    assert_eq!(
        reasons(&fixture.plan_scale_up().unplaceable),
        [("big-0", WaitReason::Policy), ("web-0", WaitReason::Policy)]
    );
}

#[test]
fn min_nodes_are_met_with_the_cheapest_size_and_hold_pending_pods() {
    let mut fixture = Fixture::new();
    fixture.pool("general").min_nodes = 3;
    assert_eq!(fixture.provisioned(), ["general/small"; 3]);
    fixture.add_pending(6, &app("web", 1_000));
    assert_eq!(fixture.provisioned(), ["general/small"; 3]);
}

#[test]
fn pods_without_a_gpu_never_cause_a_gpu_node_however_cheap() {
    for count in [8, 80] {
        let mut fixture = Fixture::new();
        with_gpus(&mut fixture, 50_000);
        fixture.add_pending(count, &app("web", 1_000));
        assert_eq!(fixture.provisioned(), vec!["general/large"; count / 8]);
    }
}

#[test]
fn a_preference_picks_between_pools_of_one_price() {
    let mut fixture = Fixture::new();
    fixture.zones(&["a", "b"]);
    let term = NodeTerm { labels: vec![Requirement::equals(ZONE, "b")], name: Vec::new() };
    fixture.add_pending(2, &PodShape { preferred_nodes: vec![Weighted { weight: 1, term }], ..app("web", 1_000) });
    assert_eq!(fixture.provisioned(), ["b/small"]);
}

#[test]
fn replicas_are_spread_over_the_new_nodes_where_that_is_free() {
    let mut fixture = Fixture::new();
    fixture.add_pending(2, &app("api", 4_000));
    fixture.add_pending(2, &app("web", 4_000));
    fixture.pool("general").sizes = vec!["large".into()];
    for node in fixture.plan_scale_up().add {
        assert_eq!(node.pods.iter().map(|pod| &pod.name()[..3]).collect::<Vec<_>>(), ["api", "web"]);
    }
}

#[test]
fn thousands_of_pending_pods_are_all_placed_with_little_waste() {
    let mut fixture = Fixture::new();
    fixture.pool("general").max_nodes = 5_000;
    (1..=10).for_each(|index| fixture.add_pending(800, &app(&format!("app{index}"), index * 100)));
    let answer = fixture.plan_scale_up();
    assert_eq!(answer.add.iter().map(|node| node.pods.len()).sum::<usize>(), 8_000);
    assert!(cost(&fixture.snapshot(), &answer.add) <= 550 * 340_000 * 101 / 100);
}

#[test]
fn a_pod_that_only_a_tainted_pool_could_hold_is_told_of_the_taint() {
    let mut fixture = Fixture::new();
    fixture.pool("general").sizes = vec!["small".into()];
    fixture.pool("batch").taints = vec![Taint::no_schedule("batch", "")];
    fixture.add_pending(1, &app("crunch", 6_000));
    let detail = &fixture.plan_scale_up().unplaceable[0].1.detail;
    assert!(
        detail.ends_with("Pool batch could hold it, but it does not tolerate the taint batch:NoSchedule"),
        "{detail}"
    );
}

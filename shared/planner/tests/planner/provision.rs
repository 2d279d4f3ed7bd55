//! What is bought, what is not, and why.

use loadline_planner::{ProvisionLimits, Request, provision};
use loadline_types::*;

use crate::{play::*, scene::*};

fn with_gpus(scene: &mut Scene, price: i64) -> Shape {
    let mut allocatable = resources(8_000, 32_768);
    allocatable.set("nvidia.com/gpu", 1);
    scene.size("gpu", price, allocatable);
    scene.pool("general").sizes = vec!["*".into()];
    Shape { requests: Resources::from_iter([("nvidia.com/gpu", 1)]), ..app("train", 0) }
}

#[test]
fn room_is_used_first_and_the_rest_gets_the_cheapest_mix_of_sizes() {
    let mut scene = Scene::new();
    scene.node("n1", "general", "small");
    scene.wait(12, &app("web", 1_000));
    assert_eq!(scene.buys(), ["general/large", "general/small"]);
    assert_eq!(scene.provision().place.len(), 2);
}

#[test]
fn room_is_shared_out_so_that_nothing_need_be_bought() {
    let mut scene = Scene::new();
    ["n1", "n2"].into_iter().for_each(|name| _ = scene.node(name, "general", "small"));
    scene.wait(2, &app("large", 800));
    scene.wait(4, &app("small", 600));
    assert_eq!(scene.provision_reachably().place.len(), 6);
}

#[test]
fn a_tight_earlier_plan_is_kept_as_it_was_made() {
    let mut scene = Scene::new();
    scene.wait(40, &app("large", 800));
    scene.wait(80, &app("small", 600));
    let mut snapshot = scene.snapshot();
    let small = snapshot.offers.iter().find(|offer| offer.size == "small").unwrap().clone();
    for at in 0..40 {
        let reserved = [format!("large-{at}"), format!("small-{at}"), format!("small-{}", at + 40)];
        snapshot
            .hosts
            .push(Host { reserved: reserved.map(|it| key(&it)).into(), ..Host::coming(&format!("c{at}"), &small) });
    }
    let answer = provision(&snapshot, &everyone(&snapshot));
    assert_eq!(answer.place.len(), 120);
    assert!(answer.place.iter().all(|(pod, host)| snapshot.hosts[*host].reserved.contains(pod)));
}

#[test]
fn daemon_sets_are_charged_as_their_live_pods_are_not_as_their_templates() {
    let mut scene = Scene::new();
    let template = scene.daemon_set(&app("agent", 100));
    scene.wait(1, &app("web", 1_800));
    assert_eq!(scene.buys(), ["general/small"]);
    scene.node("n1", "general", "small");
    scene.run(1, &Shape { requests: resources(300, 300), ..template }, "n1");
    assert_eq!(scene.buys(), ["general/medium"]);
}

#[test]
fn a_node_that_has_not_advertised_its_gpu_yet_is_not_bought_again() {
    let mut scene = Scene::new();
    let train = with_gpus(&mut scene, 1_000_000);
    scene.node("n1", "general", "gpu").allocatable.set("nvidia.com/gpu", 0);
    scene.wait(1, &train);
    assert_eq!(scene.provision().place, [(key("train-0"), 0)]);
}

#[test]
fn a_node_with_a_startup_taint_is_room_less_the_daemon_sets_to_come() {
    let mut scene = Scene::new();
    scene.pool("general").startup_taints = vec![Taint::no_schedule("warming", "")];
    scene.node("n1", "general", "medium").taints.push(Taint::no_schedule("warming", ""));
    scene.daemon_set(&app("agent", 500));
    scene.wait(4, &app("web", 1_000));
    assert_eq!((scene.provision().place.len(), scene.buys()), (3, vec!["general/small".to_owned()]));
}

#[test]
fn an_empty_pool_grows_for_a_pod_that_needs_its_labels_and_tolerates_its_taints() {
    let mut scene = Scene::new();
    scene.pool("batch").labels = labels("work", "batch");
    scene.pool("batch").taints = vec![Taint::no_schedule("batch", "")];
    let picky = Shape { node_selector: labels("work", "batch"), ..app("crunch", 100) };
    scene.wait(1, &picky);
    let wait = &scene.provision().unplaceable[0].1;
    assert_eq!(wait.detail, "no pool suits it; in pool batch, it does not tolerate the taint batch:NoSchedule");
    scene.wait(1, &Shape { tolerations: vec![Toleration::default()], ..picky });
    assert_eq!(scene.buys(), ["batch/small"]);
}

#[test]
fn pods_that_no_node_can_help_each_get_a_reason_and_hold_up_nobody() {
    let mut scene = Scene::new();
    let daemon = scene.daemon_set(&app("agent", 0));
    let dra = Shape { unsupported: Some("spec.resourceClaims".into()), ..app("dra", 3_000) };
    let filler = Shape { priority: -11, ..app("filler", 3_000) };
    for shape in [daemon, app("claims", 3_000), dra, filler, app("gated", 3_000), app("huge", 96_000), app("web", 100)]
    {
        scene.wait(1, &shape);
    }
    scene.edit_pod(&key("claims-0"), |pod| pod.claims.push("missing".into()));
    scene.edit_pod(&key("gated-0"), |pod| pod.placement = Placement::Gated);
    let answer = scene.provision();
    use WaitReason::*;
    let found: Vec<_> = answer.unplaceable.iter().map(|(_, wait)| wait.reason).collect();
    assert_eq!(found, [TiedToNode, Volume, Unsupported, LowPriority, Gated, TooLarge]);
    assert_eq!(answer.unplaceable[5].1.detail, "needs 96 CPUs; the largest size has 8");
    assert_eq!(scene.buys(), ["general/small"]);
}

#[test]
fn a_nomination_lasts_only_while_its_victims_do() {
    let mut scene = Scene::new();
    scene.node("n1", "general", "small");
    scene.run(1, &app("victim", 1_000), "n1");
    scene.wait(1, &app("web", 2_000));
    for node in ["gone", "n1"] {
        scene.edit_pod(&key("web-0"), |pod| pod.nominated = Some(node.into()));
        assert_eq!(scene.buys(), ["general/small"]);
    }
    scene.edit_pod(&key("victim-0"), |pod| pod.terminating = Some(Timestamp(30_000)));
    scene.wait(1, &app("other", 500));
    let answer = scene.provision();
    assert_eq!(reasons(&answer.unplaceable), [("web-0", WaitReason::Nominated)]);
    assert_eq!(answer.add[0].pods, [key("other-0")]);
}

#[test]
fn a_pod_that_the_scheduler_refused_the_room_gets_a_new_node() {
    let mut scene = Scene::new();
    scene.node("n1", "general", "large");
    scene.wait(2, &app("web", 100));
    let snapshot = scene.snapshot();
    let answer = provision(&snapshot, &Request { not_on_running: [key("web-1")].into(), ..everyone(&snapshot) });
    assert_eq!((answer.place, &answer.add[0].pods), (vec![(key("web-0"), 0)], &vec![key("web-1")]));
}

#[test]
fn nodes_that_are_arriving_or_leaving_count_toward_max_nodes() {
    let mut scene = Scene::new();
    scene.pool("general").max_nodes = 3;
    scene.node("n1", "general", "large").deleting = true;
    scene.wait(100, &app("web", 1_000));
    let mut snapshot = scene.snapshot();
    snapshot.hosts.push(Host::coming("c1", &snapshot.offers[0]));
    let answer = provision(&snapshot, &everyone(&snapshot));
    assert_eq!((answer.add.len(), answer.unplaceable.len()), (1, 84));
    assert_eq!(answer.unplaceable[0].1, Wait::new(WaitReason::MaxNodes, "pool general is at its maxNodes of 3"));
}

#[test]
fn under_a_limit_higher_priority_is_served_first() {
    let money = ProvisionLimits { hourly: Some(Money::from_millionths(350_000)), nodes: None };
    for (limits, reason) in
        [(money, WaitReason::OverBudget), (ProvisionLimits { hourly: None, nodes: Some(1) }, WaitReason::CloudQuota)]
    {
        for crowd in [8, 80] {
            let mut scene = Scene::new();
            scene.wait(crowd, &app("batch", 1_000));
            scene.wait(1, &Shape { priority: 1, ..app("web", 7_000) });
            let snapshot = scene.snapshot();
            let answer = provision(&snapshot, &Request { limits, ..everyone(&snapshot) });
            assert_eq!(answer.add[0].pods, [key("batch-0"), key("web-0")]);
            assert!(answer.unplaceable.iter().all(|(_, wait)| wait.reason == reason));
        }
    }
}

#[test]
fn a_size_that_cannot_be_bought_gives_way_or_gives_its_reason() {
    let mut scene = Scene::new();
    scene.wait(1, &app("big", 5_000));
    scene.wait(1, &app("web", 100));
    let sold_out = Wait::new(WaitReason::SizeUnavailable, "sold out");
    let mut snapshot = scene.snapshot();
    let others = |offer: &&mut Offer| offer.size != "medium";
    snapshot.offers.iter_mut().filter(others).for_each(|offer| offer.unavailable = Some(sold_out.clone()));
    let answer = provision(&snapshot, &everyone(&snapshot));
    assert_eq!(bought(&snapshot, &answer.add), ["general/medium"]);
    assert_eq!(answer.unplaceable, [(key("big-0"), sold_out)]);
    snapshot.offers.iter_mut().filter(others).for_each(|offer| (offer.unavailable, offer.price) = (None, None));
    assert_eq!(reasons(&provision(&snapshot, &everyone(&snapshot)).unplaceable), [("big-0", WaitReason::NoPrice)]);
    scene.pool("general").scale_up.enabled = false;
    assert_eq!(reasons(&scene.provision().unplaceable), [("big-0", WaitReason::Policy), ("web-0", WaitReason::Policy)]);
}

#[test]
fn min_nodes_are_met_with_the_cheapest_size_and_hold_waiting_pods() {
    let mut scene = Scene::new();
    scene.pool("general").min_nodes = 3;
    assert_eq!(scene.buys(), ["general/small"; 3]);
    scene.wait(6, &app("web", 1_000));
    assert_eq!(scene.buys(), ["general/small"; 3]);
}

#[test]
fn pods_without_a_gpu_never_cause_a_gpu_node_however_cheap() {
    for count in [8, 80] {
        let mut scene = Scene::new();
        with_gpus(&mut scene, 50_000);
        scene.wait(count, &app("web", 1_000));
        assert_eq!(scene.buys(), vec!["general/large"; count / 8]);
    }
}

#[test]
fn a_preference_picks_between_pools_of_one_price() {
    let mut scene = Scene::new();
    scene.zones(&["a", "b"]);
    let term = NodeTerm { labels: vec![Requirement::equals(ZONE, "b")], name: Vec::new() };
    scene.wait(2, &Shape { preferred_nodes: vec![Weighted { weight: 1, term }], ..app("web", 1_000) });
    assert_eq!(scene.buys(), ["b/small"]);
}

#[test]
fn replicas_are_spread_over_the_new_nodes_where_that_is_free() {
    let mut scene = Scene::new();
    scene.wait(2, &app("api", 4_000));
    scene.wait(2, &app("web", 4_000));
    scene.pool("general").sizes = vec!["large".into()];
    for node in scene.provision().add {
        assert_eq!(node.pods.iter().map(|pod| &pod.name()[..3]).collect::<Vec<_>>(), ["api", "web"]);
    }
}

#[test]
fn thousands_of_waiting_pods_are_all_placed_with_little_waste() {
    let mut scene = Scene::new();
    scene.pool("general").max_nodes = 5_000;
    (1..=10).for_each(|at| scene.wait(800, &app(&format!("app{at}"), at * 100)));
    let answer = scene.provision();
    assert_eq!(answer.add.iter().map(|node| node.pods.len()).sum::<usize>(), 8_000);
    assert!(cost(&scene.snapshot(), &answer.add) <= 550 * 340_000 * 101 / 100);
}

#[test]
fn a_pod_that_only_a_tainted_pool_could_hold_is_told_of_the_taint() {
    let mut scene = Scene::new();
    scene.pool("general").sizes = vec!["small".into()];
    scene.pool("batch").taints = vec![Taint::no_schedule("batch", "")];
    scene.wait(1, &app("crunch", 6_000));
    let detail = &scene.provision().unplaceable[0].1.detail;
    assert!(
        detail.ends_with("Pool batch could hold it, but it does not tolerate the taint batch:NoSchedule"),
        "{detail}"
    );
}

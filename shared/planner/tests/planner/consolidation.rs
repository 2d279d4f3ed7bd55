//! Tests which nodes consolidation removes, and why it keeps the others.

use loadline_planner::{Consolidation, ScaleUpLimits, Scope, blocker_before_drain, blocker_during_drain, consolidate};
use loadline_types::{keys::HOSTNAME, *};

use crate::{fixture::*, simulate::*};

/// `anchor`, which cannot go and has 3 CPUs free, then small nodes `n1` and on.
fn anchored(nodes: usize) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.node("anchor", "general", "large");
    fixture.add_running(1, &app("search", 5_000), "anchor");
    (1..=nodes).for_each(|index| _ = fixture.node(&format!("n{index}"), "general", "small"));
    fixture
}

fn disruptions(snapshot: &Snapshot, answer: &Consolidation) -> Vec<String> {
    let describe = |disruption: &loadline_planner::PlannedDisruption| {
        let nodes: Vec<&str> =
            disruption.remove.iter().map(|index| snapshot.hosts[*index].node.name.as_str()).collect();
        format!("{:?} {} {}", disruption.reason, nodes.join("+"), size_names(snapshot, &disruption.add).join("+"))
            .trim()
            .to_owned()
    };
    answer.disruptions.iter().map(describe).collect()
}

fn at_once(count: usize) -> Scope {
    Scope { at_once: Some([("general".into(), count)].into()), ..Scope::default() }
}

impl Fixture {
    fn disruptions_in(&self, scope: &Scope) -> Vec<String> {
        let snapshot = self.snapshot();
        disruptions(&snapshot, &consolidate(&snapshot, scope))
    }

    fn disruptions(&self) -> Vec<String> {
        self.disruptions_in(&Scope::default())
    }

    fn keeps(&self, node: &str) -> Option<KeepReason> {
        let snapshot = self.snapshot();
        let mut kept = consolidate(&snapshot, &Scope::default()).kept.into_iter();
        kept.find(|(index, _)| snapshot.hosts[*index].node.name == node).map(|(_, keep)| keep.reason)
    }

    fn budget(&mut self, name: &str, app: &str, allowed: u32) {
        let budget = DisruptionBudget {
            key: key(name),
            selector: selector(app),
            allowed,
            frees_unready: true,
            allows_disruption_after_surge: false,
        };
        self.cluster.insert(Object::DisruptionBudget(budget));
    }
}

#[test]
fn empty_nodes_go_first_and_daemon_and_terminating_pods_do_not_count() {
    let mut fixture = anchored(2);
    let agent = fixture.daemon_set(&app("agent", 100));
    fixture.add_running(1, &app("web", 500), "n1");
    fixture.add_running(1, &agent, "n2");
    fixture.add_running(1, &PodShape { owner: None, ..app("old", 100) }, "n2");
    fixture.edit_pod(&key("old-0"), |pod| pod.terminating = Some(Timestamp(1)));
    assert_eq!(fixture.disruptions(), ["Empty n2", "Consolidated n1"]);
}

#[test]
fn each_kind_of_pod_that_would_be_hurt_keeps_its_node() {
    let web = || app("web", 100);
    let job = Some(Owner { kind: "Job".into(), name: "web".into() });
    for (shape, reason) in [
        (PodShape { owner: None, ..web() }, Some(KeepReason::UnmanagedPod)),
        (PodShape { owner: job, ..web() }, Some(KeepReason::UnmanagedPod)),
        (PodShape { host_path: true, ..web() }, Some(KeepReason::LocalStorage)),
        (PodShape { empty_dir: true, ..web() }, Some(KeepReason::LocalStorage)),
        (PodShape { owner: None, host_path: true, safe_to_evict: true, ..web() }, None),
        (PodShape { unsupported: Some("spec.resourceClaims".into()), ..web() }, Some(KeepReason::Unsupported)),
        (PodShape { namespace: "kube-system".into(), ..web() }, None),
    ] {
        let mut fixture = anchored(1);
        fixture.add_running(1, &shape, "n1");
        assert_eq!(
            (fixture.keeps("n1"), blocker_before_drain(&fixture.snapshot(), 1).map(|keep| keep.reason)),
            (reason, reason)
        );
    }
}

#[test]
fn a_pod_whose_owner_is_gone_keeps_its_node() {
    let mut fixture = anchored(1);
    fixture.add_running(1, &app("web", 100), "n1");
    fixture.cluster.remove(Kind::ReplicaSet, "shop/web");
    assert_eq!(fixture.keeps("n1"), Some(KeepReason::UnmanagedPod));
}

#[test]
fn a_protection_holds_until_it_lapses() {
    let mut fixture = anchored(1);
    fixture.add_running(1, &app("web", 100), "n1");
    for (until, reason) in [(Timestamp(1), Some(KeepReason::Protected)), (Timestamp(0), None)] {
        let protection = Protection { annotation: keys::DO_NOT_DISRUPT.into(), until: Some(until) };
        fixture.edit_pod(&key("web-0"), |pod| pod.protection = Some(protection));
        assert_eq!(fixture.keeps("n1"), reason);
    }
}

#[test]
fn a_claimed_local_volume_keeps_a_node_with_no_pod() {
    let mut fixture = anchored(2);
    let here = NodeTerm { labels: vec![Requirement::equals(HOSTNAME, "n1")], name: Vec::new() };
    let volume =
        Volume { claim: Some(key("data")), node_affinity: Some(vec![here]), node_local: true, ..Volume::default() };
    fixture.cluster.insert(Object::Volume(volume));
    assert_eq!((fixture.keeps("n1"), fixture.keeps("n2")), (Some(KeepReason::LocalStorage), None));
}

#[test]
fn a_drain_that_would_hang_is_seen_beforehand() {
    let mut fixture = anchored(3);
    fixture.add_running(1, &app("spent", 100), "n1");
    fixture.add_running(1, &app("doubled", 100), "n2");
    fixture.add_running(1, &PodShape { tolerations: vec![Toleration::default()], ..app("stubborn", 100) }, "n3");
    fixture.budget("spent", "spent", 0);
    fixture.budget("one", "doubled", 5);
    fixture.budget("two", "doubled", 5);
    assert_eq!(fixture.disruptions(), [""; 0]);
    let snapshot = fixture.snapshot();
    assert_eq!(blocker_before_drain(&snapshot, 1).unwrap().detail, "shop/spent allows no disruption");
    let lasting = [1, 2, 3].map(|host| blocker_during_drain(&snapshot, host).map(|keep| keep.reason));
    assert_eq!(lasting, [None, Some(KeepReason::DisruptionBudget), Some(KeepReason::Unsupported)]);
    fixture.edit_pod(&key("spent-0"), |pod| pod.ready = false);
    assert_eq!(fixture.disruptions(), ["Consolidated n1"]);
}

#[test]
fn disruptions_that_start_together_share_a_pdb() {
    let mut fixture = anchored(3);
    ["n1", "n2", "n3"].into_iter().for_each(|node| fixture.add_running(1, &app("web", 100), node));
    fixture.budget("web", "web", 2);
    assert_eq!((fixture.disruptions().len(), fixture.disruptions_in(&at_once(3)).len()), (3, 2));
}

#[test]
fn each_scale_down_setting_keeps_what_it_says() {
    let with = |edit: fn(&mut Pool)| {
        let mut fixture = anchored(2);
        fixture.add_running(1, &PodShape { empty_dir: true, ..app("web", 1_000) }, "n1");
        fixture.pool("general").scale_down.evict_empty_dir = true;
        edit(fixture.pool("general"));
        (fixture.keeps("n1"), fixture.keeps("n2"))
    };
    let policy = Some(KeepReason::Policy);
    assert_eq!(with(|_| {}), (None, None));
    assert_eq!(with(|pool| pool.scale_down.policy = Policy::Never), (policy, policy));
    assert_eq!(with(|pool| pool.scale_down.policy = Policy::WhenEmpty), (policy, None));
    assert_eq!(with(|pool| pool.scale_down.below_cpu = 50), (None, None));
    assert_eq!(with(|pool| pool.scale_down.below_cpu = 49), (policy, None));
    assert_eq!(with(|pool| pool.scale_down.keep_single_replicas = true), (policy, None));
    assert_eq!(with(|pool| pool.min_nodes = 2), (Some(KeepReason::MinNodes), None));
    assert_eq!(with(|pool| pool.invalid = Some("bad".into())), (policy, policy));
}

#[test]
fn pods_that_request_nothing_are_not_piled_onto_one_node() {
    let mut fixture = Fixture::new();
    fixture.pool("general").sizes = vec!["small".into()];
    for node in ["n1", "n2"] {
        fixture.node(node, "general", "small");
        fixture.add_running(11, &app("idle", 0), node);
    }
    assert_eq!(fixture.disruptions(), [""; 0]);
    fixture.pool("general").scale_down.assumed_requests = resources(50, 50);
    assert_eq!(fixture.disruptions(), ["Consolidated n1"]);
}

#[test]
fn nodes_that_are_starting_down_or_cordoned_stay_and_take_no_evicted_pods() {
    let mut fixture = Fixture::new();
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("web", 100), "n1");
    fixture.node("n2", "general", "small").readiness = Readiness::NotReady;
    fixture.node("n3", "general", "small").readiness = Readiness::Unknown;
    fixture.node("n4", "general", "small").cordoned = true;
    use KeepReason::*;
    assert_eq!(
        ["n1", "n2", "n3", "n4"].map(|node| fixture.keeps(node)),
        [Needed, Starting, Unavailable, Unavailable].map(Some)
    );
}

#[test]
fn removals_do_not_count_on_the_same_room_nor_on_room_that_others_need() {
    let mut fixture = anchored(3);
    fixture.pool("general").sizes = vec!["small".into()];
    ["n1", "n2", "n3"].into_iter().for_each(|node| fixture.add_running(1, &app("web", 1_400), node));
    assert_eq!(fixture.disruptions(), ["Consolidated n1", "Consolidated n2"]);
    fixture.add_pending(1, &app("new", 1_400));
    assert_eq!(fixture.disruptions(), ["Consolidated n1"]);
    fixture.node("n3", "general", "small").removal_taint_expires_at = Some(Timestamp(1));
    assert_eq!(fixture.disruptions(), [""; 0]);
}

#[test]
fn a_disruption_that_works_only_if_the_scheduler_packs_tightly_is_not_made() {
    let mut fixture = Fixture::new();
    fixture.pool("general").sizes = vec!["medium".into()];
    for (node, taken) in [("n1", 2_200), ("n2", 2_800)] {
        fixture.node(node, "general", "medium");
        fixture.add_running(1, &app(node, taken), node);
    }
    fixture.node("n3", "general", "medium");
    fixture.add_running(1, &app("api", 1_200), "n3");
    fixture.add_running(2, &app("web", 900), "n3");
    assert_eq!(fixture.disruptions(), [""; 0]);
}

#[test]
fn no_disruption_breaks_a_soft_rule_that_holds() {
    let apart = PodShape {
        preferred_anti_affinity: vec![Weighted { weight: 1, term: term("web", HOSTNAME) }],
        ..app("web", 100)
    };
    let even = PodShape { spread: vec![Spread { hard: false, ..spread("web", HOSTNAME) }], ..app("web", 100) };
    for shape in [apart, even] {
        let mut fixture = anchored(1);
        fixture.add_running(1, &shape, "anchor");
        fixture.add_running(1, &shape, "n1");
        assert_eq!(fixture.disruptions(), [""; 0]);
        fixture.add_running(2, &shape, "n1");
        assert_eq!(fixture.disruptions(), ["Consolidated n1"]);
    }
}

#[test]
fn a_disruption_does_not_depend_on_an_earlier_one_that_may_be_aborted() {
    let mut fixture = Fixture::new();
    fixture.zones(&["a", "b", "c"]);
    fixture.cluster.pools.clone().keys().for_each(|zone| fixture.pool(zone).scale_up.enabled = false);
    let apart = PodShape { anti_affinity: vec![term("db", ZONE)], ..app("db", 100) };
    for zone in ["a", "c"] {
        fixture.node(&format!("{zone}0"), zone, "large");
        fixture.add_running(
            1,
            &PodShape { owner: None, ..app(zone, if zone == "a" { 7_800 } else { 100 }) },
            &format!("{zone}0"),
        );
    }
    fixture.node("a1", "a", "small");
    fixture.node("b1", "b", "small");
    fixture.add_running(1, &PodShape { requests: resources(500, 500), ..apart.clone() }, "a1");
    fixture.add_running(1, &apart, "b1");
    let scope = Scope { first: vec!["a1".into()], ..Scope::default() };
    assert_eq!(fixture.disruptions_in(&scope), ["Consolidated a1"]);
}

#[test]
fn a_node_is_replaced_only_for_its_pools_min_saving() {
    let mut fixture = Fixture::new();
    fixture.size("newer", 171_000, resources(4_000, 8_192));
    fixture.node("n1", "general", "medium");
    fixture.add_running(1, &app("web", 3_000), "n1");
    assert_eq!(fixture.disruptions(), [""; 0]);
    fixture.pool("general").scale_down.min_saving = 5;
    assert_eq!(fixture.disruptions(), ["Replaced n1 general/newer"]);
    fixture.pool("general").scale_down.min_saving = 0;
    fixture.node("n1", "general", "newer");
    assert_eq!(fixture.disruptions(), [""; 0]);
}

#[test]
fn several_nodes_become_one_even_with_an_at_once_of_one_but_not_past_the_limits() {
    let mut fixture = Fixture::new();
    fixture.pool("general").max_nodes = 4;
    fixture.pool("general").sizes = vec!["small".into(), "large".into()];
    for node in ["n1", "n2", "n3", "n4"] {
        fixture.node(node, "general", "small");
        fixture.add_running(1, &app("web", 1_900), node);
    }
    let no_money = Scope { limits: ScaleUpLimits { hourly: Some(Money::ZERO), nodes: None }, ..at_once(1) };
    assert_eq!(fixture.disruptions_in(&at_once(1)), [""; 0]);
    fixture.pool("general").max_nodes = 5;
    assert_eq!(fixture.disruptions_in(&no_money), [""; 0]);
    assert_eq!(fixture.disruptions_in(&at_once(1)), ["Replaced n1+n2+n3+n4 general/large"]);
    assert_eq!(fixture.disruptions_in(&at_once(0)), [""; 0]);
    assert_eq!(
        fixture.disruptions_in(&Scope { limits: ScaleUpLimits { hourly: None, nodes: Some(0) }, ..at_once(1) }),
        [""; 0]
    );
}

#[test]
fn one_node_becomes_several_cheaper_ones() {
    let mut fixture = Fixture::new();
    fixture.size("dear", 900_000, resources(16_000, 32_768));
    fixture.node("n1", "general", "dear");
    fixture.add_running(2, &app("web", 7_000), "n1");
    assert_eq!(fixture.disruptions(), ["Replaced n1 general/large+general/large"]);
}

#[test]
fn a_node_that_only_min_nodes_keeps_becomes_the_cheapest_size() {
    let mut fixture = Fixture::new();
    fixture.pool("general").min_nodes = 1;
    fixture.node("n1", "general", "large");
    assert_eq!(fixture.disruptions(), ["Replaced n1 general/small"]);
}

#[test]
fn a_drifted_node_is_replaced_even_at_a_loss() {
    let mut fixture = Fixture::new();
    fixture.pool("general").sizes = vec!["medium".into()];
    fixture.node("n1", "general", "small");
    fixture.add_running(1, &app("web", 1_500), "n1");
    let mut snapshot = fixture.snapshot();
    snapshot.hosts[0].member.as_mut().unwrap().drift = Some(RemoveReason::Drifted);
    let answer = consolidate(&snapshot, &Scope::default());
    assert_eq!(disruptions(&snapshot, &answer), ["Drifted n1 general/medium"]);
    assert_eq!(answer.disruptions[0].saving, Money::from_millionths(-80_000));
    let poor = ScaleUpLimits { hourly: Some(Money::from_millionths(79_999)), nodes: None };
    assert_eq!(consolidate(&snapshot, &Scope { limits: poor, ..Scope::default() }).disruptions, []);
}

#[test]
fn the_caller_chooses_which_nodes_may_go_and_in_what_order() {
    let fixture = anchored(3);
    assert_eq!(fixture.disruptions_in(&at_once(1)), ["Empty n1"]);
    assert_eq!(fixture.disruptions_in(&Scope { first: vec!["n3".into()], ..at_once(1) }), ["Empty n3"]);
    let blocked = [("n2".to_owned(), KeepCause::new(KeepReason::DrainFailed, "a drain stalled"))].into();
    let scope = Scope { only: Some(["n2".into(), "n3".into()].into()), blocked, ..Scope::default() };
    assert_eq!(fixture.disruptions_in(&scope), ["Empty n3"]);
}

#[test]
fn a_pod_that_was_resized_is_planned_by_its_owners_template() {
    for (template, keeps) in [(3_000, None), (3_500, Some(KeepReason::Needed))] {
        let mut fixture = anchored(0);
        fixture.pool("general").sizes = vec!["medium".into(), "large".into()];
        fixture.edit_pod(&key("search-0"), |pod| {
            pod.protection = Some(Protection { annotation: "kept".into(), until: None })
        });
        fixture.node("n1", "general", "medium");
        let shrunk = app("ledger", 200);
        fixture.add_running(1, &shrunk, "n1");
        fixture.cluster.workloads.get_mut(&shrunk.owner_key().unwrap()).unwrap().requests = resources(template, 200);
        assert_eq!(fixture.keeps("n1"), keeps);
    }
}

#[test]
fn pods_that_share_a_claim_which_one_node_can_mount_are_not_parted() {
    for (single_node, keeps) in [(false, None), (true, Some(KeepReason::Unsupported))] {
        let mut fixture = anchored(1);
        fixture.add_running(1, &app("blog", 500), "n1");
        fixture.add_running(1, &app("thumbs", 500), "n1");
        fixture.share_claim(["blog-0", "thumbs-0"], single_node);
        assert_eq!(fixture.keeps("n1"), keeps);
    }
}

#[test]
fn a_drain_passes_its_recheck_only_while_the_room_is_there() {
    let mut fixture = Fixture::new();
    for node in ["a", "b"] {
        fixture.node(node, "general", "small");
    }
    fixture.add_running(1, &app("web", 1_200), "a");
    assert!(loadline_planner::can_drain(&fixture.snapshot(), &["a"]));
    fixture.add_running(1, &app("api", 1_200), "b");
    assert!(!loadline_planner::can_drain(&fixture.snapshot(), &["a"]));
}

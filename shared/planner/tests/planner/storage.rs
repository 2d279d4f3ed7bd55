//! Tests volume topology and attach limits.

use loadline_planner::{Rule, plan_scale_up};
use loadline_types::*;

use crate::{fixture::*, simulate::*};

const DRIVER: &str = "block.example.com";

fn only_in(key: &str, value: &str) -> Vec<NodeTerm> {
    vec![NodeTerm { labels: vec![Requirement::equals(key, value)], name: Vec::new() }]
}

impl Fixture {
    /// Gives the pod a claim of its own name, of the class `disk`.
    pub(crate) fn claim(&mut self, pod: &str, volume: Option<Volume>) {
        self.edit_pod(&key(pod), |it| it.claims.push(pod.into()));
        let bound = volume.as_ref().map(|_| pod.to_owned());
        let claim = Claim { key: key(pod), volume: bound, class: Some("disk".into()), ..Claim::default() };
        self.cluster.insert(Object::Claim(claim));
        if let Some(volume) = volume {
            self.cluster.insert(Object::Volume(Volume { name: pod.into(), claim: Some(key(pod)), ..volume }));
        }
    }

    pub(crate) fn share_claim(&mut self, [first, second]: [&str; 2], single_node: bool) {
        self.claim(first, Some(Volume::default()));
        self.cluster.claims.get_mut(&key(first)).unwrap().single_node = single_node;
        self.edit_pod(&key(second), |pod| pod.claims.push(first.into()));
    }

    fn class(&mut self, provisioner: Option<&str>, allowed_topologies: Vec<NodeTerm>) {
        let provisioner = provisioner.map(Into::into);
        let class = StorageClass { name: "disk".into(), provisioner, waits_for_pod: true, allowed_topologies };
        self.cluster.insert(Object::StorageClass(class));
    }
}

fn two_zones() -> Fixture {
    let mut fixture = Fixture::new();
    fixture.zones(&["a", "b"]);
    fixture.node("a1", "a", "small");
    fixture.node("b1", "b", "small");
    fixture.add_pending(1, &app("db", 100));
    fixture
}

#[test]
fn a_bound_volume_or_a_class_ties_its_pod_to_a_zone() {
    let by_affinity = Volume { node_affinity: Some(only_in(ZONE, "b")), ..Volume::default() };
    let by_label = Volume { zones: [(ZONE.to_owned(), vec!["b".into(), "c".into()])].into(), ..Volume::default() };
    for volume in [Some(by_affinity), Some(by_label), None] {
        let mut fixture = two_zones();
        fixture.class(Some(DRIVER), only_in(ZONE, "b"));
        fixture.claim("db-0", volume);
        assert_eq!(["a1", "b1"].map(|node| fixture.refusal("db-0", node)), [Some(Rule::VolumeZone), None]);
    }
}

#[test]
fn a_free_volume_serves_one_claim() {
    let mut fixture = two_zones();
    fixture.add_pending(1, &app("db", 100));
    fixture.class(None, Vec::new());
    let node_affinity = Some(only_in(keys::HOSTNAME, "b1"));
    let free = Volume { name: "free".into(), class: Some("disk".into()), node_affinity, ..Volume::default() };
    fixture.cluster.insert(Object::Volume(free));
    ["db-0", "db-1"].into_iter().for_each(|pod| fixture.claim(pod, None));
    let answer = fixture.plan_scale_up();
    assert_eq!((answer.on_existing_nodes, answer.add, answer.unplaceable.len()), (vec![(key("db-0"), 1)], vec![], 1));
}

#[test]
fn a_claim_for_one_pod_gets_a_node_for_one_pod() {
    let mut fixture = Fixture::new();
    fixture.add_pending(2, &app("db", 1_500));
    fixture.claim("db-0", Some(Volume::default()));
    fixture.edit_pod(&key("db-1"), |pod| pod.claims.push("db-0".into()));
    fixture.cluster.claims.values_mut().for_each(|claim| claim.single_pod = true);
    assert_eq!(fixture.provisioned(), ["general/small"]);
    assert_eq!(reasons(&fixture.plan_scale_up().unplaceable), [("db-1", WaitReason::Volume)]);
}

#[test]
fn a_volume_that_pods_share_is_attached_once() {
    let mut fixture = two_zones();
    fixture.cluster.insert(Object::NodeDrivers(NodeDrivers { node: "a1".into(), limits: [(DRIVER.into(), 1)].into() }));
    let volume = Volume { driver: Some(DRIVER.into()), ..Volume::default() };
    fixture.add_running(1, &app("writer", 100), "a1");
    fixture.add_pending(1, &app("reader", 100));
    fixture.claim("writer-0", Some(volume.clone()));
    fixture.edit_pod(&key("reader-0"), |pod| pod.claims.push("writer-0".into()));
    fixture.claim("db-0", Some(volume));
    assert_eq!(["reader-0", "db-0"].map(|pod| fixture.refusal(pod, "a1")), [None, Some(Rule::AttachLimit)]);
}

#[test]
fn volume_slots_are_packed_like_any_resource_on_future_nodes_too() {
    let mut fixture = Fixture::new();
    fixture.class(Some(DRIVER), Vec::new());
    fixture.add_pending(60, &app("db", 10));
    (0..60).for_each(|index| fixture.claim(&format!("db-{index}"), None));
    let mut snapshot = fixture.snapshot();
    snapshot.offers.iter_mut().for_each(|offer| offer.attach_limits = [(DRIVER.into(), 15)].into());
    let answer = plan_scale_up(&snapshot, &request_for_all(&snapshot));
    assert_eq!(answer.add.iter().map(|node| node.pods.len()).collect::<Vec<_>>(), [15; 4]);
}

#[test]
fn a_spread_that_conflicts_with_the_volumes_zone_is_explained_and_provisions_nothing() {
    let shape = PodShape { spread: vec![spread("web", ZONE)], ..app("web", 100) };
    let mut fixture = two_zones();
    fixture.add_running(1, &shape, "a1");
    fixture.add_pending(1, &shape);
    fixture.claim("web-1", Some(Volume { node_affinity: Some(only_in(ZONE, "a")), ..Volume::default() }));
    let answer = fixture.plan_scale_up();
    assert_eq!((reasons(&answer.unplaceable), answer.add.len()), (vec![("web-1", WaitReason::Topology)], 0));
    assert!(answer.unplaceable[0].1.detail.contains("spread over topology.kubernetes.io/zone"));
}

#[test]
fn pods_that_share_a_claim_which_one_node_can_mount_get_one_node() {
    for (single_node, sizes) in [(false, ["general/small"]), (true, ["general/medium"])] {
        let mut fixture = Fixture::new();
        fixture.node("n1", "general", "small");
        fixture.add_pending(1, &app("blog", 1_500));
        fixture.add_pending(1, &app("thumbs", 1_500));
        fixture.share_claim(["blog-0", "thumbs-0"], single_node);
        let snapshot = fixture.snapshot();
        let request = loadline_planner::Request { pods: vec![key("blog-0"), key("thumbs-0")], ..Default::default() };
        assert_eq!(size_names(&snapshot, &plan_scale_up(&snapshot, &request).add), sizes);
    }
}

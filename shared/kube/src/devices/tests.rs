use loadline_types::{Cluster, Key, Kind, Node, Object, Observation, Resources};
use serde_json::{Value, json};

use super::{DeviceJoin, DeviceKind, selector::DeviceSelector};
use crate::convert;

const GPU: &str = "gpu.nvidia.com";
const WHOLE: &str = "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'";

/// A join, and the cluster that its observations build.
#[derive(Default)]
struct Fixture(DeviceJoin, Cluster);

fn class(expression: &str) -> Value {
    json!({ "spec": { "selectors": [{ "cel": { "expression": expression } }] } })
}

fn slice(generation: i64, models: &[&str]) -> Value {
    let device = |model| json!({ "attributes": { "type": { "string": "gpu" }, "model": { "string": model } } });
    let (pool, devices) = (json!({ "name": "n", "generation": generation }), Vec::from_iter(models.iter().map(device)));
    json!({ "spec": { "driver": GPU, "nodeName": "n", "pool": pool, "devices": devices } })
}

fn claim(exactly: Value) -> Value {
    json!({ "spec": { "devices": { "requests": [{ "name": "r", "exactly": exactly }] } } })
}

impl Fixture {
    fn new() -> Self {
        let mut fixture = Self::default();
        fixture.set(DeviceKind::Class, GPU, class(WHOLE));
        fixture.observe(Observation::Seen(Object::Node(Node { name: "n".into(), ..Node::default() }.into())));
        fixture
    }

    fn set(&mut self, kind: DeviceKind, name: &str, object: Value) {
        let object = Some(&object).filter(|object| !object.is_null());
        self.0.set(kind, name, object).into_iter().for_each(|it| it.add_to(&mut self.1));
    }

    fn observe(&mut self, observation: Observation) {
        self.0.observe(observation).into_iter().for_each(|it| it.add_to(&mut self.1));
    }

    fn pod(&mut self, name: &str, node: &str, field: &str, claim: &str) {
        let spec = json!({ "nodeName": node, "containers": [], "resourceClaims": [{ "name": "c", field: claim }] });
        let raw = serde_json::from_value(json!({ "metadata": { "name": name }, "spec": spec })).unwrap();
        let (pod, shape) = convert::pod(&raw).unwrap();
        self.observe(Observation::Pod(pod.into(), shape.into()));
    }

    /// The pod's devices of the class, and why it is unsupported.
    fn asks(&self, pod: &str, class: &str) -> (i64, &str) {
        let shape = self.1.shape(self.1.pod(&Key::new("default", pod)).unwrap().shape).unwrap();
        (shape.requests.get(&Resources::of_device_class(class)), shape.unsupported.as_deref().unwrap_or_default())
    }

    fn has(&self, class: &str) -> i64 {
        self.1.nodes["n"].allocatable.get(&Resources::of_device_class(class))
    }
}

#[test]
fn only_equalities_joined_by_and_are_read() {
    let read = |expression: &str| DeviceSelector::of(&class(expression)["spec"]);
    assert_eq!(read(WHOLE).unwrap().attributes, [("gpu.nvidia.com/type".to_owned(), json!("gpu"))].into());
    assert!(read("(device.driver == \"a\")\n && (device.attributes[\"a\"].index == 0)").is_ok());
    for other in [
        "true",
        "device.driver == 'a' || device.driver == 'b'",
        "device.driver == 'a' && device.driver == 'b'",
        "!(device.driver == 'a' && device.attributes['a'].x == 1)",
        "device.driver == 'a' && device.attributes['a'].x != 1",
        "device.driver == 'a' && device.attributes['a'].x.lowerAscii() == 'x'",
        "device.attributes['a'].x == 1",
    ] {
        assert!(read(other).is_err(), "{other}");
    }
}

#[test]
fn a_node_has_the_untainted_devices_of_its_pools_newest_generation() {
    let mut fixture = Fixture::new();
    fixture.set(DeviceKind::Slice, "old", slice(1, &["a", "a", "a"]));
    assert_eq!(fixture.has(GPU), 3);
    let mut new = slice(2, &["a", "a"]);
    new["spec"]["devices"][0]["taints"] = json!([{ "key": "failed", "effect": "NoSchedule" }]);
    fixture.set(DeviceKind::Slice, "new", new);
    assert_eq!((fixture.has(GPU), fixture.1.nodes["n"].devices.get(GPU)), (1, 1));
    fixture.set(DeviceKind::Class, GPU, Value::Null);
    assert_eq!((fixture.has(GPU), fixture.1.nodes["n"].devices.get(GPU)), (0, 1), "no device is lost with its class");
}

#[test]
fn a_pod_follows_its_template_and_a_narrower_class_counts_in_the_wider_too() {
    let mut fixture = Fixture::new();
    fixture.pod("train", "", "resourceClaimTemplateName", "two");
    assert_eq!(fixture.asks("train", GPU), (0, "spec.resourceClaims[0]: the ResourceClaimTemplate two does not exist"));
    let template = json!({ "spec": claim(json!({ "deviceClassName": "h100", "count": 2 })) });
    fixture.set(DeviceKind::Template, "default/two", template);
    fixture.set(DeviceKind::Class, "h100", class(&format!("{WHOLE} && device.attributes['{GPU}'].model == 'h100'")));
    assert_eq!([fixture.asks("train", "h100"), fixture.asks("train", GPU)], [(2, ""); 2]);

    fixture.set(DeviceKind::Slice, "mixed", slice(1, &["h100", "l4"]));
    assert!(fixture.asks("train", GPU).1.ends_with("shares some of its devices with the DeviceClass gpu.nvidia.com"));
    assert_eq!(fixture.has(GPU), 2);
}

#[test]
fn what_is_more_than_a_count_is_named_and_still_takes_its_devices() {
    let mut fixture = Fixture::new();
    fixture.pod("train", "n", "resourceClaimName", "c");
    for (field, value) in
        [("selectors", json!([{}])), ("allocationMode", json!("All")), ("capacity", json!({})), ("count", json!(33))]
    {
        let mut claim = claim(json!({ "deviceClassName": GPU, field: value }));
        claim["status"] = json!({ "allocation": { "devices": { "results": [{ "driver": GPU }, { "driver": GPU }] } } });
        fixture.set(DeviceKind::Claim, "default/c", claim);
        let (devices, why) = fixture.asks("train", GPU);
        assert!(devices == 2 && why.contains(&format!("devices.requests[0].exactly.{field}")), "{why}");
    }
}

#[test]
fn a_shared_claim_counts_once_and_is_unsupported_until_one_pod_is_left() {
    let mut fixture = Fixture::new();
    fixture.set(DeviceKind::Claim, "default/c", claim(json!({ "deviceClassName": GPU })));
    fixture.pod("b", "n", "resourceClaimName", "c");
    assert_eq!(fixture.asks("b", GPU), (1, ""));
    fixture.pod("a", "", "resourceClaimName", "c");
    let shared = "spec.resourceClaims[0]: the ResourceClaim c is shared by several pods";
    assert_eq!([fixture.asks("a", GPU), fixture.asks("b", GPU)], [(0, shared), (1, shared)]);
    fixture.observe(Observation::Gone(Kind::Pod, "default/b".into()));
    assert_eq!(fixture.asks("a", GPU), (1, ""));
}

#[test]
fn the_claim_that_the_scheduler_makes_for_an_extended_resource_takes_its_devices() {
    let mut fixture = Fixture::new();
    fixture.set(DeviceKind::Claim, "default/made", claim(json!({ "deviceClassName": GPU, "count": 2 })));
    let status = json!({ "extendedResourceClaimStatus": { "resourceClaimName": "made", "requestMappings": [] } });
    let raw = json!({ "metadata": { "name": "old" }, "spec": { "nodeName": "n", "containers": [] }, "status": status });
    let (pod, shape) = convert::pod(&serde_json::from_value(raw).unwrap()).unwrap();
    fixture.observe(Observation::Pod(pod.into(), shape.into()));
    assert_eq!(fixture.asks("old", GPU), (2, ""));
}

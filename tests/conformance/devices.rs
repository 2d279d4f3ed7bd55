//! Puts the same pods with device claims to the planner and to kube-scheduler. A pod that fits keeps its devices.

use std::time::{Duration, Instant};

use loadline_manifests::Reader;
use loadline_planner::Rule;
use loadline_types::{CloudInventory, Key, Snapshot, Timestamp};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    plane::{Plane, for_all, name, pick, until, with_plane},
    world::{container, object},
};

const VERSION: &str = "resource.k8s.io/v1";
const NAMESPACE: &str = "devices";
const NODES: usize = 50;
const ROUNDS: usize = 6;
const TEMPLATES: usize = 24;
const PATIENCE: Duration = Duration::from_secs(45);
/// A class's name, its driver, and the attribute `type` that it selects. `a-big` is a part of the first class.
const CLASSES: [(&str, &str, Option<&str>); 4] = [
    ("a.example.com", "a.example.com", None),
    ("a-big", "a.example.com", Some("big")),
    ("b.example.com", "b.example.com", Some("big")),
    ("b-small", "b.example.com", Some("small")),
];

#[test]
fn the_planner_and_the_scheduler_agree_on_pods_with_device_claims() {
    with_plane(async |plane| {
        let seed = std::env::var("LOADLINE_SEED").map_or(1, |seed| seed.parse().unwrap());
        let random = &mut StdRng::seed_from_u64(seed);
        let devices = build_cluster(plane, random).await;
        let (mut fitting, mut disagreements) = (0, Vec::new());
        for round in 0..ROUNDS {
            let mut cluster = loadline_kube::list_all(plane.control.client()).await.unwrap();
            let mut templates = || (0..pick(random, &[1, 1, 2])).map(|_| random.random_range(0..TEMPLATES)).collect();
            let pods: Vec<_> = (0..NODES).map(|node| pod(round, node, templates())).collect();
            let pods = for_all(&pods, async |pod| plane.create(pod).await).await;

            let mut reader = Reader::default();
            reader.read("probes", json!([&devices[..], &pods[..]].concat()).to_string().as_bytes()).unwrap();
            let converted = reader.finish().unwrap().cluster;
            converted
                .pods()
                .for_each(|pod| cluster.insert_pod(pod.clone(), converted.shape(pod.shape).unwrap().clone()));
            let snapshot = Snapshot::new(&cluster, &CloudInventory::default(), Timestamp(0));
            for (node, pod) in pods.iter().enumerate() {
                let host = snapshot.hosts.iter().position(|host| host.node.name == node_name(node)).unwrap();
                let planned = loadline_planner::fits(&snapshot, &Key::new(NAMESPACE, name(pod)), host);
                let is_bound = ask_scheduler(plane, pod).await;
                fitting += usize::from(is_bound);
                if planned.as_ref().map_err(|misfit| misfit.rule).copied()
                    != if is_bound { Ok(()) } else { Err(Rule::Resources) }
                {
                    disagreements.push(format!("planner: {planned:?}, bound: {is_bound}, {pod}"));
                }
                if !is_bound {
                    plane.delete(pod, 0).await;
                }
            }
        }
        println!("{} pods with claims, of which {fitting} fit", NODES * ROUNDS);
        assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
        assert!((20..80).contains(&(fitting * 100 / (NODES * ROUNDS))), "{fitting} fit");
    });
}

fn node_name(node: usize) -> String {
    format!("devices-{node}")
}

fn namespaced(kind: &str, name: &str, spec: Value) -> Value {
    let version = if kind == "Pod" { "v1" } else { VERSION };
    object(version, kind, name, json!({ "metadata": { "namespace": NAMESPACE }, "spec": spec }))
}

fn pod(round: usize, node: usize, templates: Vec<usize>) -> Value {
    let claim =
        |(index, template)| json!({ "name": format!("c{index}"), "resourceClaimTemplateName": format!("t{template}") });
    let spec = json!({
        "containers": [container("main", json!({}))],
        "tolerations": [{ "operator": "Exists" }],
        "nodeSelector": { "devices": node_name(node) },
        "resourceClaims": templates.into_iter().enumerate().map(claim).collect::<Value>(),
    });
    namespaced("Pod", &format!("probe-{round}-{node}"), spec)
}

fn template(number: usize, requests: &[(&str, u32)]) -> Value {
    let request = |(index, (class, count)): (usize, &(&str, u32))| json!({ "name": format!("r{index}"), "exactly": { "deviceClassName": class, "count": count } });
    let devices = json!({ "requests": requests.iter().enumerate().map(request).collect::<Value>() });
    namespaced("ResourceClaimTemplate", &format!("t{number}"), json!({ "spec": { "devices": devices } }))
}

fn slice(node: usize, driver: &str, kinds: &[&str]) -> Value {
    let device = |(index, kind)| json!({ "name": format!("d{index}"), "attributes": { "type": { "string": kind } } });
    let spec = json!({
        "driver": driver,
        "nodeName": node_name(node),
        "pool": { "name": node_name(node), "generation": 1, "resourceSliceCount": 1 },
        "devices": kinds.iter().enumerate().map(device).collect::<Value>(),
    });
    object(VERSION, "ResourceSlice", &format!("{}.{driver}", node_name(node)), json!({ "spec": spec }))
}

/// Returns the classes, slices and templates, once the scheduler knows them all.
async fn build_cluster(plane: &Plane, random: &mut StdRng) -> Vec<Value> {
    plane.create(&object("v1", "Namespace", NAMESPACE, json!({}))).await;
    let status = json!({ "allocatable": { "pods": 110 }, "conditions": [{ "type": "Ready", "status": "True" }] });
    let node = |name: String| {
        object("v1", "Node", &name, json!({ "metadata": { "labels": { "devices": name } }, "status": status }))
    };
    for_all((0..=NODES).map(node_name).map(node), async |node| plane.create(&node).await).await;

    let class = |(name, driver, kind): (&str, &str, Option<&str>)| {
        let of_kind = kind.map(|kind| format!(" && device.attributes['{driver}'].type == '{kind}'"));
        let expression = format!("device.driver == '{driver}'{}", of_kind.unwrap_or_default());
        object(
            VERSION,
            "DeviceClass",
            name,
            json!({ "spec": { "selectors": [{ "cel": { "expression": expression } }] } }),
        )
    };
    let mut objects = Vec::from(CLASSES.map(class));
    for node in 0..NODES {
        objects.push(slice(node, CLASSES[0].1, &vec![pick(random, &["big", "small"]); random.random_range(0..=8)]));
        let mixed: Vec<_> = (0..random.random_range(0..=10)).map(|_| pick(random, &["big", "small"])).collect();
        objects.push(slice(node, CLASSES[2].1, &mixed));
    }
    for number in 0..TEMPLATES {
        let requests = (0..pick(random, &[1, 1, 2])).map(|_| (pick(random, &CLASSES).0, pick(random, &[1, 1, 2, 3])));
        objects.push(template(number, &requests.collect::<Vec<_>>()));
    }
    let created = for_all(&objects, async |object| plane.create(object).await).await;

    plane.create(&slice(NODES, CLASSES[0].1, &["small"])).await;
    plane.create(&template(TEMPLATES, &[(CLASSES[0].0, 1)])).await;
    let last = plane.create(&pod(0, NODES, vec![TEMPLATES])).await;
    until_answered(plane, &last, |pod| pod["spec"].get("nodeName").map(drop)).await;
    created
}

async fn ask_scheduler(plane: &Plane, pod: &Value) -> bool {
    until_answered(plane, pod, |pod| {
        let is_refused = pod["status"]["conditions"].to_string().contains("cannot allocate all claims");
        pod["spec"].get("nodeName").map(|_| true).or(is_refused.then_some(false))
    })
    .await
}

/// kube-controller-manager at times records only one of a pod's two claims in its status. The scheduler then waits for
/// the other for minutes, so a pod that gets no answer is created again.
async fn until_answered<T>(plane: &Plane, pod: &Value, answer: impl Fn(&Value) -> Option<T>) -> T {
    let mut created = Instant::now();
    until(&format!("the scheduler has answered for {}", name(pod)), async || {
        let seen = plane.get(pod).await;
        let found = answer(&seen);
        if found.is_none() && created.elapsed() > PATIENCE {
            println!("{} is created again, after {}", name(pod), seen["status"]);
            plane.delete(pod, 0).await;
            plane.create(&namespaced("Pod", name(pod), pod["spec"].clone())).await;
            created = Instant::now();
        }
        found
    })
    .await
}

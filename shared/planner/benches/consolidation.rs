//! Times one pass of consolidation over clusters of 30 pods a node, and the placing of one pod on the same clusters.

use std::{
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use loadline_planner::{Request, Scope, consolidate, plan_scale_up};
use loadline_types::{
    CloudInventory, Cluster, Key, Labels, Money, Node, Owner, Placement, Pod, PodShape, PodTerm, Pool, Requirement,
    Resources, Selector, Size, Snapshot, Spread, Timestamp, Workload, keys,
};

const PODS_PER_NODE: usize = 30;
const NAMESPACE: &str = "shop";
const ZONE: &str = "topology.kubernetes.io/zone";
const ZONES: [&str; 3] = ["a", "b", "c"];
/// Ten times the nodes may take this many times as long: each pod is tried on up to ten times as many.
const GROWTH: u32 = 60;

/// Nodes of 8 CPUs, about `percent` requested. Each workload has 30 replicas, and a fifth have inter-pod constraints.
fn cluster(nodes: usize, percent: i64) -> Cluster {
    let mut cluster = Cluster::default();
    let large = size("large", 340_000, 8, 2);
    let sizes = &mut cluster.catalogs.entry("prices".into()).or_default().sizes;
    sizes.extend([size("small", 100_000, 2, 2), size("medium", 180_000, 4, 2), large.clone()]);
    for cpus in [2, 4, 8, 16, 32] {
        for (family, price_per_cpu, gib_per_cpu) in
            [("compute", 41_000, 1), ("general", 55_000, 4), ("memory", 70_000, 8)]
        {
            sizes.push(size(&format!("{family}-{cpus}"), price_per_cpu * cpus, cpus, gib_per_cpu));
        }
    }
    for zone in ZONES {
        let pool = Pool { name: zone.into(), labels: labels(&[(ZONE, zone)]), max_nodes: 5_000, ..Pool::default() };
        cluster.pools.insert(zone.into(), Arc::new(pool));
    }
    for index in 0..nodes {
        let (name, zone) = (format!("n{index}"), ZONES[index % 3]);
        let labels = labels(&[(ZONE, zone), (keys::HOSTNAME, &name), (keys::POOL, zone), (keys::SIZE, &large.name)]);
        let node = Node { name: name.clone(), labels, allocatable: large.allocatable.clone(), ..Node::default() };
        cluster.nodes.insert(name, Arc::new(node));
    }
    for workload in 0..nodes {
        let shape = workload_shape(workload, percent);
        for replica in 0..PODS_PER_NODE {
            let node = format!("n{}", (workload + replica) % nodes);
            add_replica(&mut cluster, &shape, Placement::Bound { node });
        }
    }
    cluster
}

fn workload_shape(workload: usize, percent: i64) -> PodShape {
    let (name, thirds) = (format!("app{workload}"), [1, 2, 3, 4, 5][workload % 5]);
    let millicpus = 8_000 * percent / 100 / PODS_PER_NODE as i64 * thirds / 3;
    let mib = millicpus * (1 + workload as i64 % 3) * 3 / 4;
    let mut shape = app(&name, Resources::from_iter([(Resources::CPU, millicpus), (Resources::MEMORY, mib << 20)]));
    let selector = Some(Selector(vec![Requirement::equals("app", &name)]));
    match workload % 10 {
        0 => shape.anti_affinity.push(PodTerm {
            selector,
            namespaces: vec![NAMESPACE.into()],
            topology_key: keys::HOSTNAME.into(),
            ..PodTerm::default()
        }),
        1 => shape.spread.push(Spread {
            topology_key: ZONE.into(),
            max_skew: 2,
            hard: true,
            selector,
            min_domains: 1,
            honour_affinity: true,
            honour_taints: false,
        }),
        _ => {}
    }
    shape
}

fn app(name: &str, requests: Resources) -> PodShape {
    let owner = Some(Owner { kind: "ReplicaSet".into(), name: name.into() });
    PodShape { namespace: NAMESPACE.into(), labels: labels(&[("app", name)]), owner, requests, ..PodShape::default() }
}

fn add_replica(cluster: &mut Cluster, shape: &PodShape, placement: Placement) -> Key {
    let id = shape.owner_key().expect("the shape has an owner");
    let workload = cluster.workloads.entry(id.clone()).or_insert(Workload { assumed: true, ..Workload::new(id, 0) });
    let key = Key::new(NAMESPACE, &format!("{}-{}", shape.labels["app"], workload.desired));
    workload.desired += 1;
    cluster.insert_pod(Pod { key: key.clone(), placement, ready: true, ..Pod::default() }, shape.clone());
    key
}

fn size(name: &str, millionths: i64, cpus: i64, gib_per_cpu: i64) -> Size {
    let amounts =
        [(Resources::CPU, cpus * 1_000), (Resources::MEMORY, (cpus * gib_per_cpu) << 30), (Resources::PODS, 110)];
    let price = Some(Money::from_millionths(millionths));
    Size { name: name.into(), price, allocatable: Resources::from_iter(amounts), ..Size::default() }
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect()
}

fn snapshot_of(cluster: &Cluster) -> Snapshot<'_> {
    Snapshot::new(cluster, &CloudInventory::default(), Timestamp(0))
}

fn best_of_three<T>(mut work: impl FnMut() -> T) -> (Duration, T) {
    let mut timed = || {
        let start = Instant::now();
        let answer = work();
        (start.elapsed(), answer)
    };
    let first = timed();
    (first.0.min(timed().0).min(timed().0), first.1)
}

fn main() -> ExitCode {
    let mut passed = true;
    println!("{:>6} {:>8} {:>10} {:>10} {:>8} {:>10}", "nodes", "pods", "requested", "pass", "removed", "one pod");
    for percent in [30, 60, 90, 99] {
        let mut times = Vec::new();
        for nodes in [100, 1_000].into_iter().chain([10, 5_000].into_iter().filter(|_| percent == 90)) {
            let mut cluster = cluster(nodes, percent);
            let snapshot = snapshot_of(&cluster);
            let (pass, answer) = best_of_three(|| consolidate(&snapshot, &Scope::default()));
            let removed: usize = answer.disruptions.iter().map(|it| it.remove.len()).sum();
            let shape = app("new", Resources::from_iter([(Resources::CPU, 6_000)]));
            let pod = add_replica(&mut cluster, &shape, Placement::Waiting { since: Timestamp(0) });
            let (snapshot, request) = (snapshot_of(&cluster), Request { pods: vec![pod], ..Request::default() });
            let (one_pod, _) = best_of_three(|| plan_scale_up(&snapshot, &request));
            let pods = nodes * PODS_PER_NODE;
            println!("{nodes:>6} {pods:>8} {percent:>9}% {pass:>10.1?} {removed:>8} {one_pod:>10.1?}");
            times.push(pass);
        }
        if times[1] > times[0] * GROWTH {
            println!("1,000 nodes took over {GROWTH} times as long as 100");
            passed = false;
        }
    }
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

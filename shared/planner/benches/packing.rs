//! The planner beside the `narrowing` baseline, on one fit code. Exits 1 if a target is missed.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    collections::{BTreeMap, BTreeSet},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use loadline_planner::{NewNode, Request, baseline, plan_scale_up};
use loadline_types::{
    CloudInventory, Cluster, DaemonSet, Key, Labels, Money, Object, Pod, PodRole, PodShape, PodTerm, Pool, Requirement,
    Resources, Selector, Size, Snapshot, Spread, Timestamp, keys,
};

const ZONE: &str = "topology.kubernetes.io/zone";
const ZONES: [&str; 3] = ["a", "b", "c"];
const WORKLOADS: usize = 50;
const RUNS: usize = 5;

#[derive(Clone, Copy)]
enum Class {
    Plain,
    ZoneSpread,
    HostnameSpread,
    ZoneAffinity,
    HostnameAntiAffinity,
}

/// How the pods' rules relate them.
#[derive(Clone, Copy, PartialEq)]
enum Mix {
    /// No rules.
    Plain,
    /// A rule binds its whole class, so that a fifth of the pods need a node each, as in Karpenter's benchmark.
    ByClass,
    /// A rule binds one workload, so that there are far fewer nodes.
    ByWorkload,
}

const CLASSES: [Class; 5] =
    [Class::Plain, Class::ZoneSpread, Class::HostnameSpread, Class::ZoneAffinity, Class::HostnameAntiAffinity];

/// The most that a ratio may be.
const COST: f64 = 1.0;
const TIME: f64 = 0.2;
const GROWTH: f64 = 12.0;

fn main() -> ExitCode {
    println!("{:<20}{:<11}{:>7}{:>12}{:>10}{:>10}", "pods", "method", "nodes", "cost/hour", "ms", "peak MiB");
    let mixes =
        [("by class", Mix::ByClass, 20_000), ("by workload", Mix::ByWorkload, 20_000), ("plain", Mix::Plain, 50_000)];
    let mut ratios = Vec::new();
    for (name, mix, pods) in mixes {
        let [(small, small_baseline), (large, large_baseline)] =
            [pods / 10, pods].map(|pods| compare(&format!("{pods} {name}"), pods, mix));
        let cost = |ours: &Figures, theirs: &Figures| ours.cost.millionths() as f64 / theirs.cost.millionths() as f64;
        let time = large.time.div_duration_f64(large_baseline.time);
        ratios.extend([
            (format!("{} {name}: cost over narrowing's", pods / 10), cost(&small, &small_baseline), Some(COST)),
            (format!("{pods} {name}: cost over narrowing's"), cost(&large, &large_baseline), Some(COST)),
            (format!("{pods} {name}: time over narrowing's"), time, (mix == Mix::ByClass).then_some(TIME)),
            (format!("{pods} {name}: time over a tenth's"), large.time.div_duration_f64(small.time), Some(GROWTH)),
            (format!("{pods} {name}: memory over a tenth's"), large.peak as f64 / small.peak as f64, Some(GROWTH)),
        ]);
    }
    println!();
    let mut exit = ExitCode::SUCCESS;
    for (name, ratio, most) in ratios {
        let verdict = match most {
            None => String::new(),
            Some(most) if ratio <= most => format!("  ok: at most {most}"),
            Some(most) => {
                exit = ExitCode::FAILURE;
                format!("  MISSED: at most {most}")
            }
        };
        println!("{name:<44}{ratio:>7.3}{verdict}");
    }
    exit
}

struct Figures {
    nodes: usize,
    cost: Money,
    /// The best of the runs, which is the least disturbed by other work on the machine.
    time: Duration,
    /// Bytes of heap, beyond the input.
    peak: usize,
}

/// The planner's figures and the baseline's. Their runs take turns, so that both meet the same load.
fn compare(name: &str, pods: usize, mix: Mix) -> (Figures, Figures) {
    let cluster = cluster(pods, mix);
    let snapshot = Snapshot::new(&cluster, &inventory(), Timestamp::default());
    let request = Request { pods: cluster.pods().map(|pod| pod.key.clone()).collect(), ..Request::default() };
    let run = |_| {
        (
            measure(&snapshot, || plan_scale_up(&snapshot, &request).add),
            measure(&snapshot, || baseline::narrowing(&snapshot)),
        )
    };
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..RUNS).map(run).unzip();
    let report = |method: &str, runs: Vec<Figures>| {
        let best = runs.into_iter().min_by_key(|run| run.time).expect("there is a run");
        let (cost, ms) = (best.cost.to_cents_string(), best.time.as_secs_f64() * 1e3);
        let peak = best.peak as f64 / f64::from(1 << 20);
        println!("{name:<20}{method:<11}{:>7}{cost:>12}{ms:>10.1}{peak:>10.1}", best.nodes);
        best
    };
    (report("planner", ours), report("narrowing", theirs))
}

fn measure(snapshot: &Snapshot, plan: impl Fn() -> Vec<NewNode>) -> Figures {
    let before = ALLOCATED.load(Relaxed);
    PEAK.store(before, Relaxed);
    let began = Instant::now();
    let nodes = plan();
    let (time, peak) = (began.elapsed(), PEAK.load(Relaxed) - before);
    check(snapshot, &nodes);
    let prices = nodes.iter().filter_map(|node| snapshot.offers[node.offer].price).map(Money::millionths);
    Figures { nodes: nodes.len(), cost: Money::from_millionths(prices.sum()), time, peak }
}

/// A plan counts only if it places every pod once and keeps every rule, by this file's own arithmetic.
fn check(snapshot: &Snapshot, nodes: &[NewNode]) {
    let cluster = snapshot.cluster;
    let placed: Vec<&Key> = nodes.iter().flat_map(|node| &node.pods).collect();
    assert_eq!(placed.len(), cluster.pods().len(), "every pod is placed");
    assert_eq!(placed.iter().collect::<BTreeSet<_>>().len(), placed.len(), "no pod is placed twice");
    let mut counts = BTreeMap::<_, BTreeMap<usize, u32>>::new();
    for (index, node) in nodes.iter().enumerate() {
        let mut used = Resources::from_iter([(Resources::PODS, (node.pods.len() + cluster.daemon_sets.len()) as i64)]);
        cluster.daemon_sets.values().for_each(|set| used.add(&set.shape.requests));
        for pod in node.pods.iter().map(|key| cluster.pod(key).expect("the pod is known")) {
            let shape = cluster.shape(pod.shape).expect("the shape is known");
            used.add(&shape.requests);
            *counts.entry(&shape.labels).or_default().entry(index).or_default() += 1;
        }
        let room = &snapshot.offers[node.offer].allocatable;
        assert!(used.iter().all(|(name, amount)| amount <= room.get(name)), "{used} is more than {room}");
    }
    for (_, shape, _) in cluster.shapes() {
        let by_node = &counts[&shape.labels];
        let in_zone =
            |zone| by_node.iter().filter(move |(index, _)| snapshot.offers[nodes[**index].offer].pool == zone);
        let mut by_zone = ZONES.map(|zone| in_zone(zone).map(|(_, count)| count).sum::<u32>());
        by_zone.sort_unstable();
        let most = by_node.values().copied().max().unwrap_or(0);
        assert!(shape.anti_affinity.is_empty() || most == 1, "anti-affinity holds");
        assert!(shape.affinity.is_empty() || by_zone[1] == 0, "affinity holds");
        // A spread by hostname is not checked here: what it allows depends on the nodes at each pod's turn.
        let over_zones = shape.spread.iter().any(|spread| spread.topology_key == ZONE);
        assert!(!over_zones || by_zone[2] - by_zone[0] <= 1, "the zone spread holds");
    }
}

/// 20 families of 20 sizes, from 1 to 96 CPUs and from 1 to 16 GiB a CPU, at made-up prices.
fn inventory() -> CloudInventory {
    const CPUS: [i64; 20] = [1, 2, 3, 4, 6, 8, 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 80, 96];
    let size = |family: i64, cpus: i64| {
        let gib = cpus << (family % 5);
        let percent = 90 + family * 13 % 40 + (cpus * 5 + family * 3) % 7;
        let allocatable = [("cpu", cpus * 1_000 - 100), ("memory", (gib * 940 - 270) << 20), ("pods", 110)];
        Size {
            name: format!("f{family}-{cpus}"),
            price: Some(Money::from_millionths((cpus * 200 + gib * 30) * percent)),
            allocatable: allocatable.into_iter().collect(),
            ..Size::default()
        }
    };
    let sizes = (0..20).flat_map(|family| CPUS.map(|cpus| size(family, cpus)));
    CloudInventory { sizes: sizes.map(|size| (size.name.clone(), size)).collect(), ..CloudInventory::default() }
}

/// A pool in each zone, a DaemonSet, and workloads of equal size that take the classes in turn.
fn cluster(pods: usize, mix: Mix) -> Cluster {
    let mut cluster = Cluster::default();
    for zone in ZONES {
        let labels = Labels::from([(ZONE.to_owned(), zone.to_owned())]);
        cluster.insert(Object::Pool(Arc::new(Pool { name: zone.into(), labels, max_nodes: 5_000, ..Pool::default() })));
    }
    let shape = PodShape { role: PodRole::Daemon, requests: requests(200, 328), ..PodShape::default() };
    cluster.insert(Object::DaemonSet(Arc::new(DaemonSet {
        key: Key::new("system", "agent"),
        shape,
        generation: None,
    })));
    for workload in 0..WORKLOADS {
        let shape = workload_shape(workload, mix);
        let id = shape.id();
        cluster.insert_shape(id, Arc::new(shape));
        for replica in 0..pods / WORKLOADS {
            let key = Key::new("shop", &format!("app{workload}-{replica}"));
            cluster.insert(Object::Pod(Arc::new(Pod { key, shape: id, ..Pod::default() })));
        }
    }
    cluster
}

fn workload_shape(workload: usize, mix: Mix) -> PodShape {
    let class = if mix == Mix::Plain { Class::Plain } else { CLASSES[workload % CLASSES.len()] };
    let app = format!("app{}", if mix == Mix::ByClass { workload % CLASSES.len() } else { workload });
    let selector = Some(Selector(vec![Requirement::equals("app", &app)]));
    let spread = |key: &str, min_domains| Spread {
        topology_key: key.to_owned(),
        max_skew: 1,
        hard: true,
        selector: selector.clone(),
        min_domains,
        honour_affinity: true,
        honour_taints: false,
    };
    let term = |key: &str| PodTerm {
        selector: selector.clone(),
        namespaces: vec!["shop".to_owned()],
        topology_key: key.to_owned(),
        ..PodTerm::default()
    };
    let cpu = [100, 250, 500, 750, 1_000, 1_500, 2_000][workload % 7];
    let memory = [128, 256, 512, 1_024, 2_048, 4_096][workload % 6];
    let mut shape = PodShape {
        namespace: "shop".to_owned(),
        labels: Labels::from([("app".to_owned(), app)]),
        requests: requests(cpu, memory),
        ..PodShape::default()
    };
    match class {
        Class::Plain => {}
        Class::ZoneSpread => shape.spread.push(spread(ZONE, ZONES.len() as u32)),
        Class::HostnameSpread => shape.spread.push(spread(keys::HOSTNAME, 1)),
        Class::ZoneAffinity => shape.affinity.push(term(ZONE)),
        Class::HostnameAntiAffinity => shape.anti_affinity.push(term(keys::HOSTNAME)),
    }
    shape
}

fn requests(millicpus: i64, mib: i64) -> Resources {
    Resources::from_iter([(Resources::CPU, millicpus), (Resources::MEMORY, mib << 20)])
}

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

/// Counts the heap. There is one thread, so a load and a store will do, and they cost next to nothing.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count(freed: usize, taken: usize) {
    let allocated = ALLOCATED.load(Relaxed) - freed + taken;
    ALLOCATED.store(allocated, Relaxed);
    PEAK.store(PEAK.load(Relaxed).max(allocated), Relaxed);
}

// SAFETY: every call goes to the system's allocator unchanged.
#[expect(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(0, layout.size());
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        count(layout.size(), 0);
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(layout.size(), size);
        unsafe { System.realloc(pointer, layout, size) }
    }
}

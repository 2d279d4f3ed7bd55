//! One pass of consolidation over clusters of 30 pods a node, and what placing one pod costs on the same clusters.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use loadline_planner::{Request, Scope, consolidate, provision};
use loadline_types::{Resources, Shape, Spread, keys::HOSTNAME};
use scene::{Scene, ZONE, app, key, resources, spread, term};

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/planner/scene.rs"]
mod scene;

const PODS_PER_NODE: usize = 30;
const ZONES: [&str; 3] = ["a", "b", "c"];
/// Ten times the nodes may take this many times as long: each pod is tried on up to ten times as many.
const GROWTH: u32 = 60;

/// Nodes of 8 CPUs, about `percent` requested. Each workload has 30 replicas, and a fifth have rules between pods.
fn cluster(nodes: usize, percent: i64) -> Scene {
    let mut scene = Scene::new();
    for cpus in [2, 4, 8, 16, 32] {
        scene.size(&format!("compute-{cpus}"), 41_000 * cpus, resources(cpus * 1_000, cpus * 1_024));
        scene.size(&format!("general-{cpus}"), 55_000 * cpus, resources(cpus * 1_000, cpus * 4_096));
        scene.size(&format!("memory-{cpus}"), 70_000 * cpus, resources(cpus * 1_000, cpus * 8_192));
    }
    scene.zones(&ZONES);
    ZONES.iter().for_each(|zone| scene.pool(zone).max_nodes = 5_000);
    (0..nodes).for_each(|at| _ = scene.node(&format!("n{at}"), ZONES[at % 3], "large"));
    for workload in 0..nodes {
        let (name, thirds) = (format!("app{workload}"), [1, 2, 3, 4, 5][workload % 5]);
        let millicpus = 8_000 * percent / 100 / PODS_PER_NODE as i64 * thirds / 3;
        let mut shape =
            Shape { requests: resources(millicpus, millicpus * (1 + workload as i64 % 3) * 3 / 4), ..app(&name, 0) };
        match workload % 10 {
            0 => shape.anti_affinity.push(term(&name, HOSTNAME)),
            1 => shape.spread.push(Spread { max_skew: 2, ..spread(&name, ZONE) }),
            _ => {}
        }
        (0..PODS_PER_NODE).for_each(|replica| scene.run(1, &shape, &format!("n{}", (workload + replica) % nodes)));
    }
    scene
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
            let mut scene = cluster(nodes, percent);
            let snapshot = scene.snapshot();
            let (pass, answer) = best_of_three(|| consolidate(&snapshot, &Scope::default()));
            let removed: usize = answer.disruptions.iter().map(|it| it.remove.len()).sum();
            scene.wait(1, &Shape { requests: Resources::from_iter([(Resources::CPU, 6_000)]), ..app("new", 0) });
            let (snapshot, request) = (scene.snapshot(), Request { pods: vec![key("new-0")], ..Request::default() });
            let (one_pod, _) = best_of_three(|| provision(&snapshot, &request));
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

//! The six services at 500 nodes and at 5,000, idle and then under churn, and idle on 100 small clusters.
//!
//! `-- one` and `-- many` run only the first or the second part. `-- real` has 500 nodes on a real API server.

mod generated;
mod install;
mod objects;
mod store;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use loadline_journal::Log;
use loadline_sandbox::{ControlPlane, Emulator, PoolSpec, Settings};
use loadline_state::{Periods, State};
use serde_json::{Value, json};
use tokio::{sync::watch, task::JoinSet, time::MissedTickBehavior};

use self::{
    generated::Generated,
    install::Install,
    objects::{PODS_PER_NODE, SIZE},
    store::Store,
};

const NODES_PER_POOL: usize = 250;
const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_secs(5);
/// An operator asks for a node to be drained in every this many rounds.
const ROUNDS_PER_DRAIN: usize = 4;
const IDLE: Duration = Duration::from_secs(60);
const TIMEOUT: Duration = Duration::from_secs(600);
const MAX_GROWTH: f64 = 2.0;
const MAX_MIB: f64 = 256.0;
const MAX_IDLE_PERCENT: f64 = 1.0;
const MAX_IDLE_PERCENT_OF_MANY: f64 = 5.0;

enum Kubernetes {
    Generated(Arc<Generated>),
    Real(Box<ControlPlane>),
}

struct Cluster {
    kubernetes: Kubernetes,
    kubeconfig: PathBuf,
    cloud: Emulator,
}

#[derive(Default)]
struct Figures {
    /// In milliseconds, with the batch window.
    reaction: f64,
    most_mib: f64,
    idle_percent: f64,
    idle_writes: usize,
}

#[tokio::main]
async fn main() -> ExitCode {
    let asks_for = |part: &str| std::env::args().any(|argument| argument == part);
    if asks_for("real") {
        let real = measure(1, 500, true).await;
        return if real.most_mib <= MAX_MIB && real.idle_writes == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let mut targets = Vec::new();
    if !asks_for("many") {
        let (small, large) = (measure(1, 500, false).await, measure(1, 5_000, false).await);
        let window = Periods::default().batch_quiet.as_millis() as f64;
        targets.extend([
            ("growth of the reaction time", large.reaction / small.reaction, MAX_GROWTH),
            ("the same, less the batch window", (large.reaction - window) / (small.reaction - window), MAX_GROWTH),
            ("MiB of the largest service", large.most_mib, MAX_MIB),
            ("percent of a core when idle", large.idle_percent.max(small.idle_percent), MAX_IDLE_PERCENT),
            ("writes when idle", (large.idle_writes + small.idle_writes) as f64, 0.0),
        ]);
    }
    if !asks_for("one") {
        let many = measure(100, 5, false).await;
        targets.push(("percent of a core for 100 idle clusters", many.idle_percent, MAX_IDLE_PERCENT_OF_MANY));
    }
    for (name, value, limit) in targets.iter().copied() {
        println!("{name}: {value:.2}, {} {limit}", if value <= limit { "within" } else { "OVER" });
    }
    if targets.iter().all(|(_, value, limit)| value <= limit) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn measure(count: usize, nodes: usize, real: bool) -> Figures {
    let (dir, pods) = (tempfile::tempdir().unwrap(), nodes * PODS_PER_NODE);
    let mut clusters = Vec::new();
    for number in 0..count {
        clusters.push(Cluster::start(&dir.path().join(number.to_string()), nodes, real).await);
    }
    let began = Instant::now();
    let places: Vec<_> = clusters.iter().map(|cluster| (cluster.kubeconfig.as_path(), &cluster.cloud)).collect();
    let mut install = Install::start(dir.path(), &places).await;
    let mut views: Vec<_> = (0..count).map(|number| follow(&install, number)).collect();
    for view in &mut views {
        let settled = |state: &State| {
            state.cluster.pods().len() == pods
                && state.kept().len() >= nodes
                && state.cluster.pools.values().any(|pool| pool.status.is_some())
        };
        until(&install, view, "every node has been judged", settled).await;
    }
    println!("{count} × {nodes} nodes and {pods} pods: judged {:.1?} after the start", began.elapsed());
    let bytes = install.journal_bytes().await;

    // The pass that follows the last change is not idleness.
    tokio::time::sleep(Duration::from(Periods::default().review) * 2).await;
    let writes = || clusters.iter().map(Cluster::writes).sum::<usize>();
    let (before, idle_percent) = (writes(), install.load_over(IDLE).await);
    let idle_writes = writes() - before;

    println!("  idle: {idle_percent:.2}% of a core for all six, {idle_writes} writes");

    let reaction = if count == 1 { reaction_under_churn(&install, &clusters[0], &mut views[0]).await } else { 0.0 };
    install.check();
    let peaks = install.peaks();
    let most_mib = peaks.iter().map(|(_, mib)| *mib).fold(0.0, f64::max);
    println!(
        "  peak MiB: {}",
        peaks.iter().map(|(role, mib)| format!("{role} {mib:.0}")).collect::<Vec<_>>().join(", ")
    );
    println!(
        "  for each pod: {:.0} bytes of the largest service, {} of journal",
        most_mib * 1_048_576.0 / (pods * count) as f64,
        bytes / pods as u64
    );
    Figures { reaction, most_mib, idle_percent, idle_writes }
}

/// The median, in milliseconds. In a generated cluster 1% of the pods are replaced a minute, each new node joins and
/// gets its pod, and other nodes are drained and deleted.
async fn reaction_under_churn(install: &Install, cluster: &Cluster, view: &mut watch::Receiver<State>) -> f64 {
    let mut churn = JoinSet::new();
    let server = if let Kubernetes::Generated(server) = &cluster.kubernetes { Some(server) } else { None };
    if let Some(server) = server {
        cluster.cloud.set(|settings| settings.boot = ROUND);
        server.edit(Store::guide_scale_in);
        let (pods, cloud) = (server.edit(|store| store.pod_count()), cluster.cloud.clone());
        let replace = move |store: &mut Store, turn: usize| store.replace_pod(turn * 7_919 % pods, false);
        churn.spawn(Arc::clone(server).every(Duration::from_secs(6_000) / pods as u32, replace));
        churn.spawn(Arc::clone(server).every(ROUND * 3 / 5, move |store, _| store.follow(&cloud.machines())));
    }
    let (mut times, mut rounds) = (Vec::new(), tokio::time::interval(ROUND + Duration::from_millis(70)));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for round in 0..ROUNDS {
        rounds.tick().await;
        let order = cluster.cloud.next_exchange("PUT", "/node_pools/");
        let marked = cluster.add_pending_pod(round).await;
        let order = tokio::time::timeout(TIMEOUT, order).await.unwrap_or_else(|_| panic!("{}", install.log_tails()));
        times.push((order.received - marked).as_secs_f64() * 1e3);
        if let Some(server) = server.filter(|_| round % ROUNDS_PER_DRAIN == 0) {
            server.edit(Store::request_drain);
        }
    }
    let deleted = || cluster.cloud.deleted_machines().len();
    until(install, view, "a drained node is deleted", |_| server.is_none() || deleted() > 0).await;
    times.sort_by(f64::total_cmp);
    println!("  reaction: median {:.0} ms, of {times:.0?}", times[ROUNDS / 2]);
    println!("  {} nodes were drained and deleted meanwhile", deleted());
    times[ROUNDS / 2]
}

fn follow(install: &Install, cluster: usize) -> watch::Receiver<State> {
    let (log, (state, view)) =
        (install.nats.journal(&format!("c{cluster}"), TIMEOUT, false), watch::channel(State::default()));
    tokio::spawn(async move {
        while !state.is_closed() {
            if let Ok(mut entries) = log.follow().await {
                state.send_replace(State::default());
                while let Some(Ok(entry)) = entries.recv().await.filter(|_| !state.is_closed()) {
                    state.send_modify(|state| state.apply(&entry.record));
                }
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    view
}

async fn until(install: &Install, view: &mut watch::Receiver<State>, what: &str, holds: impl Fn(&State) -> bool) {
    let held = tokio::time::timeout(TIMEOUT, view.wait_for(holds)).await.is_ok();
    assert!(held, "{}timed out waiting until {what}", install.log_tails());
}

impl Cluster {
    async fn start(dir: &Path, nodes: usize, real: bool) -> Self {
        std::fs::create_dir_all(dir).unwrap();
        let settings = Settings { quota: 10_000, most_nodes: 10_000, boot: Duration::ZERO, ..Settings::default() };
        let plane = if real { Some(ControlPlane::start(dir).await.unwrap()) } else { None };
        let cloud = match &plane {
            Some(plane) => Emulator::start_with(settings, plane).await.unwrap(),
            None => Emulator::start(settings).await.unwrap(),
        };
        let names: Vec<String> =
            (0..nodes.div_ceil(NODES_PER_POOL)).map(|number| format!("workers-{number}")).collect();
        for name in &names {
            cloud.create_pool(PoolSpec::new(name, SIZE, nodes.min(NODES_PER_POOL) as u32)).unwrap();
        }
        cloud.set(|settings| settings.boot = Duration::from_secs(3_600));
        let workers: Vec<_> = cloud.machines().into_iter().filter(|machine| machine.size == SIZE).collect();
        let Some(plane) = plane else {
            let (server, kubeconfig) = (Generated::start(workers, objects::pool(&names)).await, dir.join("kubeconfig"));
            let file = json!({
                "current-context": "it",
                "contexts": [{ "name": "it", "context": { "cluster": "it", "user": "it" } }],
                "clusters": [{ "name": "it", "cluster": { "server": server.url } }],
                "users": [{ "name": "it", "user": {} }],
            });
            std::fs::write(&kubeconfig, file.to_string()).unwrap();
            return Self { kubernetes: Kubernetes::Generated(server), kubeconfig, cloud };
        };
        fill(&plane, &workers, objects::pool(&names)).await;
        while cloud.machines().iter().map(|machine| machine.pods.len()).sum::<usize>() < nodes * PODS_PER_NODE {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        Self { kubeconfig: plane.kubeconfig().to_owned(), kubernetes: Kubernetes::Real(plane.into()), cloud }
    }

    /// A real API server's are not counted.
    fn writes(&self) -> usize {
        let to_kubernetes = match &self.kubernetes {
            Kubernetes::Generated(server) => server.writes.load(Relaxed),
            Kubernetes::Real(_) => 0,
        };
        self.cloud.writes().len() + to_kubernetes
    }

    /// Gives the instant from which the reaction is timed. On a real cluster, that is before the scheduler's attempt.
    async fn add_pending_pod(&self, number: usize) -> Instant {
        let began = Instant::now();
        match &self.kubernetes {
            Kubernetes::Generated(server) => {
                server.edit(|store| store.changes.push(("pods", "ADDED", objects::pending_pod(number))));
            }
            Kubernetes::Real(plane) => create_pod(plane, objects::pending_pod(number)).await,
        }
        began
    }
}

async fn create_pod(plane: &ControlPlane, mut pod: Value) {
    // With no owner, since a real controller would delete a pod whose owner is made up.
    pod["metadata"]["ownerReferences"].take();
    let pods = Api::<Pod>::namespaced(plane.client(), pod["metadata"]["namespace"].as_str().unwrap());
    pods.create(&PostParams::default(), &serde_json::from_value(pod).unwrap()).await.unwrap();
}

async fn fill(plane: &ControlPlane, workers: &[loadline_sandbox::Machine], mut pool: Value) {
    plane.install_crds(&loadline_kube::crds()).await.unwrap();
    for team in 0..objects::NAMESPACES {
        let namespace = serde_json::from_value(json!({ "metadata": { "name": format!("team-{team}") } })).unwrap();
        Api::<Namespace>::all(plane.client()).create(&PostParams::default(), &namespace).await.unwrap();
    }
    let pods =
        (0..workers.len() * PODS_PER_NODE).map(|at| objects::running_pod(at, 0, &workers[at % workers.len()].name));
    futures::stream::iter(pods).for_each_concurrent(16, |pod| create_pod(plane, pod)).await;
    pool["metadata"] = json!({ "name": "general" });
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("loadline.dev", "v1alpha1", "CapacityPool"));
    let pools = Api::<DynamicObject>::all_with(plane.client(), &resource);
    pools.create(&PostParams::default(), &serde_json::from_value(pool).unwrap()).await.unwrap();
}

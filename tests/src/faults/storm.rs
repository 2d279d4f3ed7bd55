//! Two replicas of each service on three NATS servers, under changing load and random faults.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use loadline_sandbox::{Effect, Provider, Signal, When};
use loadline_state::{Event, Role};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::{
    checks,
    replicas::{Replica, Replicas},
};
use crate::{
    Setup, TIMEOUT, World,
    cloud::Call,
    objects::{budget, pool, workload},
};

const PDB_REPLICAS: usize = 4;
const PDB_MIN_AVAILABLE: usize = 3;
/// Workloads with no PodDisruptionBudget, which must never be without a ready pod.
const WITHOUT_PDB: [(&str, usize); 3] = [("lone", 1), ("other", 1), ("pair", 2)];
const PERIODS: &[(&str, &str)] = &[
    ("stale", "15s"),
    ("approval", "20s"),
    ("doubt", "6s"),
    ("setAside", "3s"),
    ("landing", "15s"),
    ("hold", "30s"),
    ("drain", "20s"),
    ("billingHour", "4s"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Service(Replica),
    /// One at a time, so that most of them are up.
    Nats,
    ApiServer,
}

struct Outage {
    killed: bool,
    server: usize,
    ends: Instant,
}

struct Storm<'a> {
    world: &'a World,
    rng: StdRng,
    replicas: Replicas,
    outages: BTreeMap<Target, Outage>,
    injected: BTreeMap<String, usize>,
    fewest_pdb_pods: usize,
}

/// The system node, three small ones, and four of the five medium ones that `solo` sometimes wants.
fn limit(provider: Provider) -> &'static str {
    match provider {
        Provider::DigitalOcean => "0.43",
        Provider::Civo => "0.36",
        Provider::ClusterApi => "0.24",
    }
}

/// Runs the storm. Panics if a guarantee is broken, and otherwise returns a summary.
pub async fn run_storm(provider: Provider, faults: usize, seed: u64) -> String {
    let world = World::without_services(Setup {
        nats_servers: 3,
        periods: PERIODS,
        timeout: TIMEOUT * 2,
        ..Setup::on(provider)
    })
    .await;
    world.services.configure(|config| config["clusters"][0]["maxHourlyCost"] = limit(provider).into());
    let mut replicas = Replicas::new(&world);
    Role::ALL.into_iter().for_each(|role| (0..2).for_each(|number| replicas.start((role, number))));
    for (name, size) in [("solo", world.cloud.medium), ("shared", world.cloud.small)] {
        let spec = json!({ world.cloud.sizes_field: [size], "scaleDown": { "after": "1s", "atOnce": "50%" } });
        world.kube.create(pool(name, spec)).await;
    }
    world.kube.create(workload("solo", 4, "3", "1Gi").in_pool("solo")).await;
    world.kube.create(workload("web", 3, "500m", "64Mi").in_pool("shared")).await;
    world.kube.create(workload("guarded", PDB_REPLICAS, "200m", "64Mi").in_pool("shared")).await;
    world.kube.create(budget("guarded", PDB_MIN_AVAILABLE)).await;
    world.runs("guarded", PDB_REPLICAS).await;
    // They are spread over more nodes than the last load needs, so some must move.
    world.runs("solo", 4).await;
    for (name, replicas) in WITHOUT_PDB {
        world.kube.create(workload(name, replicas, "200m", "512Mi").in_pool("solo")).await;
        world.runs(name, replicas).await;
    }
    world.cloud.set(|cloud| cloud.pod_start = Duration::from_secs(2));

    let rng = StdRng::seed_from_u64(seed);
    let mut storm = Storm {
        world: &world,
        rng,
        replicas,
        outages: BTreeMap::new(),
        injected: BTreeMap::new(),
        fewest_pdb_pods: PDB_REPLICAS,
    };
    for fault in 0..faults {
        if fault % 10 == 0 {
            storm.restore(Target::ApiServer).await;
            world.kube.scale("solo", storm.rng.random_range(0..=5)).await;
            world.kube.scale("web", storm.rng.random_range(0..=8)).await;
        }
        while !storm.inject_fault() {}
        let pause = Duration::from_millis(storm.rng.random_range(100..1_800));
        storm.wait(pause).await;
    }
    while !storm.outages.is_empty() {
        storm.wait(Duration::from_millis(100)).await;
    }
    world.cloud.clear_faults();
    world.kube.scale("solo", 2).await;
    world.kube.scale("web", 2).await;
    world
        .eventually("every pod runs, and no node is spare or marked", async || {
            storm.count_pdb_pods();
            let medium = world.cloud.workers().iter().filter(|it| it.size == world.cloud.medium).count();
            medium == 2
                && checks::is_at_rest(
                    &world,
                    &[[("solo", 2), ("web", 2), ("guarded", PDB_REPLICAS)], WITHOUT_PDB].concat(),
                )
                .await
        })
        .await;

    let Storm { replicas, injected, fewest_pdb_pods, .. } = storm;
    replicas.stop_all().await;
    assert!(fewest_pdb_pods >= PDB_MIN_AVAILABLE, "the disruption budget was broken\n{}", world.diagnostics());
    let surged =
        world.journal.events_since(0).iter().any(|event| matches!(event, Event::DetachedFromReplicaSet { .. }));
    assert!(surged, "no lone pod was moved\n{}", world.diagnostics());
    let mut downtime = world.cloud.downtime();
    // The test itself scales these to zero.
    downtime.retain(|workload, _| !["default/solo", "default/web"].contains(&workload.as_str()));
    assert!(downtime.is_empty(), "{}\nworkloads had no ready pod: {downtime:?}", world.diagnostics());
    let summary = checks::check_invariants(&world, limit(provider).parse().unwrap());
    world.finish().await;
    format!("{faults} faults: {injected:?}\n{summary}")
}

impl Storm<'_> {
    /// Injects one random fault. Returns false if its target is down already.
    fn inject_fault(&mut self) -> bool {
        let (rng, sandbox) = (&mut self.rng, &self.world.sandbox);
        let (killed, server) = (rng.random_bool(0.5), rng.random_range(0..3));
        let ends = Instant::now() + Duration::from_millis(rng.random_range(500..9_000));
        let (target, name) = match rng.random_range(0..100) {
            0..58 => {
                (Target::Service((Role::ALL[rng.random_range(0..Role::ALL.len())], rng.random_range(0..2))), "service")
            }
            58..70 => (Target::Nats, "NATS"),
            70..74 => (Target::ApiServer, "API server"),
            _ => return self.inject_cloud_fault(),
        };
        if self.outages.contains_key(&target) {
            return false;
        }
        match (target, killed) {
            (Target::Service(replica), true) => self.replicas.kill(replica),
            (Target::Service(replica), false) => self.replicas.signal(replica, Signal::SIGSTOP),
            (Target::Nats, true) => sandbox.nats().kill(server),
            (Target::Nats, false) => sandbox.nats().freeze(server, true).unwrap(),
            (Target::ApiServer, true) => sandbox.cluster().control_plane().stop_api_server(),
            (Target::ApiServer, false) => sandbox.cluster().control_plane().freeze_api_server(true).unwrap(),
        }
        self.outages.insert(target, Outage { killed, server, ends });
        *self.injected.entry(format!("{name} {}", if killed { "SIGKILL" } else { "SIGSTOP" })).or_default() += 1;
        true
    }

    fn inject_cloud_fault(&mut self) -> bool {
        let call = [Call::ListNodePools, Call::ListNodePools, Call::CreatePool, Call::GrowPool, Call::DeleteNode]
            [self.rng.random_range(0..5)];
        let (effect, name) = match self.rng.random_range(0..4) {
            0 => (Effect::error(500, When::Before), "cloud error"),
            1 => (Effect::error(502, When::After), "cloud error"),
            _ => (Effect::LoseReply, "lost reply"),
        };
        self.world.cloud.inject_once(call, effect);
        *self.injected.entry(name.to_owned()).or_default() += 1;
        true
    }

    async fn wait(&mut self, length: Duration) {
        let until = Instant::now() + length;
        while Instant::now() < until {
            tokio::time::sleep(Duration::from_millis(25)).await;
            self.count_pdb_pods();
            let due = self.outages.iter().find(|(_, outage)| outage.ends <= Instant::now());
            if let Some(target) = due.map(|(target, _)| *target) {
                self.restore(target).await;
            }
        }
    }

    fn count_pdb_pods(&mut self) {
        let pods = self.world.cloud.workers().into_iter().flat_map(|machine| machine.pods);
        self.fewest_pdb_pods = self.fewest_pdb_pods.min(pods.filter(|pod| pod.starts_with("default/guarded")).count());
    }

    async fn restore(&mut self, target: Target) {
        let Some(Outage { killed, server, .. }) = self.outages.remove(&target) else { return };
        let (nats, control_plane) = (self.world.sandbox.nats(), self.world.sandbox.cluster().control_plane());
        match (target, killed) {
            (Target::Service(replica), true) => self.replicas.start(replica),
            (Target::Service(replica), false) => self.replicas.signal(replica, Signal::SIGCONT),
            (Target::Nats, true) => nats.restart(server).await.unwrap(),
            (Target::Nats, false) => nats.freeze(server, false).unwrap(),
            (Target::ApiServer, true) => {
                control_plane.restart_api_server().await.unwrap();
                // The scheduler can take over a minute to see taints again. A real `afterOutage` covers that, but here
                // it would leave no time for removals.
                control_plane.restart_scheduler().unwrap();
            }
            (Target::ApiServer, false) => control_plane.freeze_api_server(false).unwrap(),
        }
    }
}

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
    PATIENCE, Setup, World,
    cloud::Call,
    objects::{budget, pool, workload},
};

const GUARDED: usize = 4;
const LEAST_GUARDED: usize = 3;
/// Workloads with no PodDisruptionBudget, which must never be without a ready pod.
const UNGUARDED: [(&str, usize); 3] = [("lone", 1), ("other", 1), ("pair", 2)];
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
enum Victim {
    Service(Replica),
    /// One at a time, so that most of them are up.
    Nats,
    ApiServer,
}

struct Wound {
    killed: bool,
    server: usize,
    heals: Instant,
}

struct Storm<'a> {
    world: &'a World,
    dice: StdRng,
    replicas: Replicas,
    wounds: BTreeMap<Victim, Wound>,
    struck: BTreeMap<String, usize>,
    fewest_guarded: usize,
}

/// The system node, three small ones, and four of the five medium ones that `solo` sometimes wants.
fn limit(provider: Provider) -> &'static str {
    match provider {
        Provider::DigitalOcean => "0.43",
        Provider::Civo => "0.36",
    }
}

/// Panics if a promise is broken, and otherwise says what happened.
pub async fn weather(provider: Provider, faults: usize, seed: u64) -> String {
    let world = World::without_services(Setup {
        nats_servers: 3,
        periods: PERIODS,
        patience: PATIENCE * 2,
        ..Setup::on(provider)
    })
    .await;
    world.services.configure(|config| config["clusters"][0]["maxHourlyCost"] = limit(provider).into());
    let mut replicas = Replicas::new(&world);
    Role::ALL.into_iter().for_each(|role| (0..2).for_each(|number| replicas.start((role, number))));
    for (name, size) in [("solo", world.cloud.medium), ("shared", world.cloud.small)] {
        world
            .kube
            .create(pool(name, json!({ "sizes": [size], "scaleDown": { "after": "1s", "atOnce": "50%" } })))
            .await;
    }
    world.kube.create(workload("solo", 4, "3", "1Gi").in_pool("solo")).await;
    world.kube.create(workload("web", 3, "500m", "64Mi").in_pool("shared")).await;
    world.kube.create(workload("guarded", GUARDED, "200m", "64Mi").in_pool("shared")).await;
    world.kube.create(budget("guarded", LEAST_GUARDED)).await;
    world.runs("guarded", GUARDED).await;
    // They are spread over more nodes than the last load needs, so some must move.
    world.runs("solo", 4).await;
    for (name, replicas) in UNGUARDED {
        world.kube.create(workload(name, replicas, "200m", "512Mi").in_pool("solo")).await;
        world.runs(name, replicas).await;
    }
    world.cloud.set(|cloud| cloud.pod_start = Duration::from_secs(2));

    let dice = StdRng::seed_from_u64(seed);
    let mut storm = Storm {
        world: &world,
        dice,
        replicas,
        wounds: BTreeMap::new(),
        struck: BTreeMap::new(),
        fewest_guarded: GUARDED,
    };
    for fault in 0..faults {
        if fault % 10 == 0 {
            storm.heal(Victim::ApiServer).await;
            world.kube.scale("solo", storm.dice.random_range(0..=5)).await;
            world.kube.scale("web", storm.dice.random_range(0..=8)).await;
        }
        while !storm.strike() {}
        let lull = Duration::from_millis(storm.dice.random_range(100..1_800));
        storm.wait(lull).await;
    }
    while !storm.wounds.is_empty() {
        storm.wait(Duration::from_millis(100)).await;
    }
    world.cloud.clear_faults();
    world.kube.scale("solo", 2).await;
    world.kube.scale("web", 2).await;
    world
        .eventually("every pod runs, and no node is spare or marked", async || {
            storm.count_guarded();
            let medium = world.cloud.workers().iter().filter(|it| it.size == world.cloud.medium).count();
            medium == 2
                && checks::is_at_rest(&world, &[[("solo", 2), ("web", 2), ("guarded", GUARDED)], UNGUARDED].concat())
                    .await
        })
        .await;

    let Storm { replicas, struck, fewest_guarded, .. } = storm;
    replicas.stop_all().await;
    assert!(fewest_guarded >= LEAST_GUARDED, "the disruption budget was broken\n{}", world.story());
    let surged = world.journal.events_since(0).iter().any(|event| matches!(event, Event::Released { .. }));
    assert!(surged, "no lone pod was moved\n{}", world.story());
    let mut downtime = world.cloud.downtime();
    // The test itself scales these to zero.
    downtime.retain(|workload, _| !["default/solo", "default/web"].contains(&workload.as_str()));
    assert!(downtime.is_empty(), "{}\nworkloads had no ready pod: {downtime:?}", world.story());
    let summary = checks::against_the_cloud(&world, limit(provider).parse().unwrap());
    world.finish().await;
    format!("{faults} faults: {struck:?}\n{summary}")
}

impl Storm<'_> {
    /// False if the victim is down already.
    fn strike(&mut self) -> bool {
        let (dice, sandbox) = (&mut self.dice, &self.world.sandbox);
        let (killed, server) = (dice.random_bool(0.5), dice.random_range(0..3));
        let heals = Instant::now() + Duration::from_millis(dice.random_range(500..9_000));
        let (victim, name) = match dice.random_range(0..100) {
            0..58 => (
                Victim::Service((Role::ALL[dice.random_range(0..Role::ALL.len())], dice.random_range(0..2))),
                "service",
            ),
            58..70 => (Victim::Nats, "NATS"),
            70..74 => (Victim::ApiServer, "API server"),
            _ => return self.strike_the_cloud(),
        };
        if self.wounds.contains_key(&victim) {
            return false;
        }
        match (victim, killed) {
            (Victim::Service(replica), true) => self.replicas.kill(replica),
            (Victim::Service(replica), false) => self.replicas.signal(replica, Signal::SIGSTOP),
            (Victim::Nats, true) => sandbox.nats().kill(server),
            (Victim::Nats, false) => sandbox.nats().freeze(server, true).unwrap(),
            (Victim::ApiServer, true) => sandbox.cluster().control_plane().stop_api_server(),
            (Victim::ApiServer, false) => sandbox.cluster().control_plane().freeze_api_server(true).unwrap(),
        }
        self.wounds.insert(victim, Wound { killed, server, heals });
        *self.struck.entry(format!("{name} {}", if killed { "SIGKILL" } else { "SIGSTOP" })).or_default() += 1;
        true
    }

    fn strike_the_cloud(&mut self) -> bool {
        let call =
            [Call::Look, Call::Look, Call::CreatePool, Call::GrowPool, Call::DeleteNode][self.dice.random_range(0..5)];
        let (effect, name) = match self.dice.random_range(0..4) {
            0 => (Effect::error(500, When::Before), "cloud error"),
            1 => (Effect::error(502, When::After), "cloud error"),
            _ => (Effect::LoseReply, "lost reply"),
        };
        self.world.cloud.strike(call, effect);
        *self.struck.entry(name.to_owned()).or_default() += 1;
        true
    }

    async fn wait(&mut self, length: Duration) {
        let until = Instant::now() + length;
        while Instant::now() < until {
            tokio::time::sleep(Duration::from_millis(25)).await;
            self.count_guarded();
            let due = self.wounds.iter().find(|(_, wound)| wound.heals <= Instant::now());
            if let Some(victim) = due.map(|(victim, _)| *victim) {
                self.heal(victim).await;
            }
        }
    }

    fn count_guarded(&mut self) {
        let pods = self.world.cloud.workers().into_iter().flat_map(|machine| machine.pods);
        self.fewest_guarded = self.fewest_guarded.min(pods.filter(|pod| pod.starts_with("default/guarded")).count());
    }

    async fn heal(&mut self, victim: Victim) {
        let Some(Wound { killed, server, .. }) = self.wounds.remove(&victim) else { return };
        let (nats, control_plane) = (self.world.sandbox.nats(), self.world.sandbox.cluster().control_plane());
        match (victim, killed) {
            (Victim::Service(replica), true) => self.replicas.start(replica),
            (Victim::Service(replica), false) => self.replicas.signal(replica, Signal::SIGCONT),
            (Victim::Nats, true) => nats.restart(server).await.unwrap(),
            (Victim::Nats, false) => nats.freeze(server, false).unwrap(),
            (Victim::ApiServer, true) => {
                control_plane.restart_api_server().await.unwrap();
                // It can take over a minute to see taints again. A real `afterOutage` covers that, and here it would
                // leave no time for removals.
                control_plane.restart_scheduler().unwrap();
            }
            (Victim::ApiServer, false) => control_plane.freeze_api_server(false).unwrap(),
        }
    }
}

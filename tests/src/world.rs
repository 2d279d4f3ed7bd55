//! A running sandbox with its services.

use std::{ops::Deref, time::Duration};

use loadline_journal::{Nats, NatsConfig};
use loadline_sandbox::{Options, SECRET_MARK, Sandbox};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    Setup,
    cloud::Cloud,
    journal::Journal,
    kube::Kube,
    services::{self, Services},
};

/// In place of the sandbox's short periods, so that a starved CPU makes nothing lapse. A test that is about one of
/// these shortens it again.
const PERIODS: [(&str, &str); 9] = [
    ("stale", "90s"),
    ("approval", "2m"),
    ("doubt", "60s"),
    ("setAside", "5m"),
    ("landing", "60s"),
    ("mismatch", "2m"),
    ("hold", "3m"),
    ("cloudIdle", "1s"),
    ("cloudBusy", "500ms"),
];

/// A permit to run a sandbox. More than two at once would only starve each other.
pub async fn turn() -> SemaphorePermit<'static> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    TURNS.acquire().await.unwrap()
}

/// A sandbox and its services. It dereferences to its first cluster.
pub struct World {
    pub services: Services,
    pub clusters: Vec<Cluster>,
    pub nats: Nats,
    pub sandbox: Sandbox,
    pub(crate) timeout: Duration,
    _dir: TempDir,
    _turn: SemaphorePermit<'static>,
}

pub struct Cluster {
    pub kube: Kube,
    pub cloud: Cloud,
    pub journal: Journal,
}

impl Deref for World {
    type Target = Cluster;

    fn deref(&self) -> &Cluster {
        &self.clusters[0]
    }
}

impl World {
    /// Returns once every service is at work.
    pub async fn start(setup: Setup) -> Self {
        let world = Self::without_services(setup).await;
        world.start_services().await;
        world
    }

    pub async fn without_services(setup: Setup) -> Self {
        let turn = turn().await;
        let dir = tempfile::Builder::new().prefix("loadline-e2e-").tempdir().unwrap();
        let Setup { provider, boot, clusters, nats_servers, periods, log, timeout } = setup;
        let options =
            Options { dir: dir.path().to_owned(), provider, boot, clusters, nats_servers, crds: loadline_kube::crds() };
        let sandbox = Sandbox::start(options).await.unwrap();

        let services = Services::new(sandbox.config(), log);
        services.configure(|config| {
            PERIODS.iter().chain(periods).for_each(|(key, period)| config["periods"][key] = (*period).into());
        });
        let config = NatsConfig { url: sandbox.nats().url(), max_bytes: 16 << 20, ..NatsConfig::default() };
        let nats = Nats::connect(&config, "test").await.unwrap();
        let cluster = |cluster: &loadline_sandbox::Cluster| Cluster {
            kube: Kube::new(cluster.client()),
            cloud: Cloud::new(cluster.emulator().clone()),
            journal: Journal::follow(&nats, cluster.name()),
        };
        let clusters = sandbox.clusters().iter().map(cluster).collect();
        Self { services, clusters, nats, sandbox, timeout, _dir: dir, _turn: turn }
    }

    /// Starts every service, and waits until the first cluster and its cloud are known.
    pub async fn start_services(&self) {
        let before = self.journal.state().seq;
        services::ALL.into_iter().for_each(|role| self.services.start(role));
        self.eventually("every service is at work", async || {
            services::ALL.into_iter().all(|role| self.journal.became_leader_since(role, before)) && {
                let state = self.journal.state();
                state.watch_cache_fresh_until().is_some() && state.cloud().has_been_listed()
            }
        })
        .await;
    }

    /// Restarts the services with an edit to `loadline.yaml`.
    pub async fn reconfigure(&self, edit: impl FnOnce(&mut Value)) {
        self.services.stop_all().await;
        self.services.configure(edit);
        self.start_services().await;
    }

    /// The end of every test: the services stop cleanly, the journal replays, and no secret has leaked.
    pub async fn finish(self) {
        self.services.stop_all().await;
        let replay = self.services.command(&["replay"]).await;
        assert_eq!(replay.code, Some(0), "the replay failed: {}", replay.output);
        self.assert_never_written(&self.cloud.token()).await;
        self.assert_never_written(SECRET_MARK).await;
        assert!(!self.services.logs().contains("panicked"), "a service panicked\n{}", self.diagnostics());
        self.sandbox.check().unwrap();
    }

    /// Searches the stored bytes of every journal, and every log.
    pub async fn assert_never_written(&self, secret: &str) {
        for cluster in &self.clusters {
            for message in cluster.journal.stored().await {
                let leaks = String::from_utf8_lossy(&message.bytes).contains(secret);
                assert!(!leaks, "message {} of {} holds {secret}", message.seq, message.role);
            }
        }
        assert_eq!(self.services.logs().lines().find(|line| line.contains(secret)), None);
    }

    /// Each journal as sentences and the end of each log, for a failure's message.
    pub fn diagnostics(&self) -> String {
        let journals: String = self.clusters.iter().map(|cluster| cluster.journal.diagnostics()).collect();
        journals + &self.services.log_tails()
    }
}

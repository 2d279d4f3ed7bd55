//! Everything that loadline needs, in one folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use tokio::sync::OnceCell;

use crate::folder::{Folder, quoted, write_private};
use crate::metrics::MetricsServer;
use crate::{CLUSTER_NAME, CLUSTER_NAMESPACE, ControlPlane, Emulator, Nats, Provider, Settings};

/// Each cluster takes over 400 MB, so a larger number is probably a mistake.
const MAX_CLUSTERS: usize = 16;

const PERIODS: &str = "periods: { alive: 3s, stale: 15s, lease: 5s, approval: 15s, doubt: 5s, setAside: 5s, \
    cloudIdle: 5s, cloudBusy: 1s, landing: 15s, mismatch: 20s, hold: 30s, review: 1s, taintSettle: 2s, drain: 60s, \
    afterUpgrade: 5s, afterOutage: 5s, afterReset: 5s, billingHour: 5s, reboot: 20s, metrics: 2s, \
    migration: 60s }\n";

#[derive(Clone, Debug)]
pub struct Options {
    /// Created if it is missing. What an earlier sandbox left in it is cleared.
    pub dir: PathBuf,
    pub provider: Provider,
    /// From the order of a machine until its Node is ready.
    pub boot: Duration,
    pub clusters: usize,
    /// 1 or 3.
    pub nats_servers: usize,
    /// Installed in every cluster.
    pub crds: Vec<CustomResourceDefinition>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dir: PathBuf::new(),
            provider: Provider::default(),
            boot: Settings::default().boot,
            clusters: 1,
            nats_servers: 1,
            crds: Vec::new(),
        }
    }
}

/// NATS and one or more clusters. Dropping it kills every program, and leaves the files.
pub struct Sandbox {
    clusters: Vec<Cluster>,
    nats: Nats,
    folder: Folder,
}

/// A control plane, and the emulated cloud account that its nodes come from.
pub struct Cluster {
    name: String,
    metrics: OnceCell<MetricsServer>,
    emulator: Emulator,
    control_plane: ControlPlane,
}

impl Sandbox {
    /// Returns when every server answers, the CRDs are served and each cluster's system node is ready.
    pub async fn start(options: Options) -> Result<Self> {
        ensure!(!options.dir.as_os_str().is_empty(), "the sandbox needs a folder");
        let count = options.clusters;
        ensure!((1..=MAX_CLUSTERS).contains(&count), "a sandbox has 1 to {MAX_CLUSTERS} clusters, not {count}");
        let folder = Folder::claim(&options.dir)?;
        let settings = Settings { provider: options.provider, boot: options.boot, ..Settings::default() };
        let clusters = (1..=count).map(|number| Cluster::start(&folder, number, &settings, &options.crds));
        let nats_dir = folder.state().join("nats");
        let (nats, clusters) = tokio::try_join!(
            Box::pin(Nats::start(&nats_dir, options.nats_servers)),
            futures::future::try_join_all(clusters)
        )?;

        let sandbox = Self { clusters, nats, folder };
        write_private(&sandbox.token_file(), &settings.token)?;
        for cluster in sandbox.clusters.iter().filter(|_| options.provider == Provider::ClusterApi) {
            write_private(&cluster.management_kubeconfig(), &cluster.emulator.management_kubeconfig())?;
        }
        write_private(&sandbox.config(), &sandbox.config_text())?;
        Ok(sandbox)
    }

    fn config_text(&self) -> String {
        let (url, replicas) = (self.nats.url(), self.nats.urls().len());
        let mut text = format!("nats: {{ url: \"{url}\", replicas: {replicas}, maxBytes: 256Mi }}\nclusters:\n");
        for cluster in &self.clusters {
            let (emulator, provider) = (&cluster.emulator, cluster.emulator.provider());
            let (name, kubeconfig, key) = (&cluster.name, quoted(cluster.kubeconfig()), provider.key());
            text += &format!("  - name: {name}\n    kubeconfig: {kubeconfig}\n    provider:\n      {key}:\n");
            let fields = if provider == Provider::ClusterApi {
                let kubeconfig = quoted(&cluster.management_kubeconfig());
                [
                    ("clusterName", CLUSTER_NAME.to_owned()),
                    ("namespace", CLUSTER_NAMESPACE.to_owned()),
                    ("kubeconfig", kubeconfig),
                ]
            } else {
                let (id, url) = (format!("{:?}", emulator.cluster_id()), format!("{:?}", emulator.url()));
                [("clusterId", id), ("tokenFile", quoted(&self.token_file())), ("apiUrl", url)]
            };
            let region = provider.region().map(|region| ("region", region.to_owned()));
            text.extend(fields.into_iter().chain(region).map(|(key, value)| format!("        {key}: {value}\n")));
        }
        text + PERIODS
    }

    /// The folder, as an absolute path.
    pub fn dir(&self) -> &Path {
        self.folder.path()
    }

    /// The path of `loadline.yaml`.
    pub fn config(&self) -> PathBuf {
        self.dir().join("loadline.yaml")
    }

    /// The file with the token that every emulator starts with.
    pub fn token_file(&self) -> PathBuf {
        self.dir().join("token")
    }

    pub fn nats(&self) -> &Nats {
        &self.nats
    }

    pub fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    /// The first cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.clusters[0]
    }

    /// Adds the resource, custom and external metrics APIs to every cluster.
    pub async fn serve_metrics(&self) -> Result<()> {
        let started = self
            .clusters
            .iter()
            .map(|cluster| cluster.metrics.get_or_try_init(|| MetricsServer::start(&cluster.control_plane)));
        futures::future::try_join_all(started).await.map(drop)
    }

    /// Fails, with the end of its log, if a program has died by itself.
    pub fn check(&self) -> Result<()> {
        self.nats.check()?;
        self.clusters.iter().try_for_each(|cluster| cluster.control_plane.check())
    }

    /// Waits until a program dies by itself.
    pub async fn failure(&self) -> anyhow::Error {
        loop {
            if let Err(error) = self.check() {
                return error;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
}

impl Cluster {
    async fn start(
        folder: &Folder,
        number: usize,
        settings: &Settings,
        crds: &[CustomResourceDefinition],
    ) -> Result<Self> {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        let name = format!("sandbox{suffix}");
        let kubeconfig = folder.path().join(format!("kubeconfig{suffix}"));
        let control_plane = ControlPlane::launch(&name, &folder.state().join(&name), kubeconfig).await?;
        control_plane.install_crds(crds).await?;
        let emulator = Emulator::start_with(settings.clone(), &control_plane).await?;

        let nodes = Api::<Node>::all(control_plane.client());
        let system_node_is_there = || async {
            let machine = emulator.machines().pop().context("the system pool has no machine")?;
            let taints = nodes.get(&machine.name).await?.spec.and_then(|spec| spec.taints).unwrap_or_default();
            ensure!(taints.len() == 1, "the system node is not ready");
            Ok(())
        };
        control_plane.api_server.until_ready(system_node_is_there).await?;
        Ok(Self { name, metrics: OnceCell::new(), emulator, control_plane })
    }

    /// Its name in `loadline.yaml`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn client(&self) -> kube::Client {
        self.control_plane.client()
    }

    pub fn kubeconfig(&self) -> &Path {
        self.control_plane.kubeconfig()
    }

    fn management_kubeconfig(&self) -> PathBuf {
        self.kubeconfig().with_extension("management")
    }

    pub fn emulator(&self) -> &Emulator {
        &self.emulator
    }

    pub fn control_plane(&self) -> &ControlPlane {
        &self.control_plane
    }
}

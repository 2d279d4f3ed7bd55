//! A real Kubernetes control plane on loopback.

mod credentials;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Patch, PatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, ResourceExt};

use crate::folder::{Folder, write_private};
use crate::process::Server;
use crate::{Port, Tool};

/// There is no node lifecycle controller: the emulator sets the conditions and taints of nodes.
const CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,daemonset,statefulset,job,disruption,\
    garbagecollector,namespace,podgc,horizontalpodautoscaling,persistentvolume-binder,pvc-protection,pv-protection,\
    clusterrole-aggregation,resourceclaim-controller";

/// etcd, kube-apiserver, kube-scheduler and kube-controller-manager. Dropping it kills them.
pub struct ControlPlane {
    scheduler: Server,
    controller_manager: Server,
    pub(crate) api_server: Arc<Server>,
    etcd: Server,
    client: Client,
    kubeconfig: PathBuf,
    _ports: [Port; 5],
    folder: Option<Folder>,
}

impl ControlPlane {
    /// Starts an empty cluster with no nodes and no kubelets, and writes `dir/kubeconfig`.
    pub async fn start(dir: &Path) -> Result<Self> {
        let folder = Folder::claim(dir)?;
        let mut plane = Self::launch("sandbox", &folder.state(), folder.path().join("kubeconfig")).await?;
        plane.folder = Some(folder);
        Ok(plane)
    }

    pub(crate) async fn launch(name: &str, dir: &Path, kubeconfig: PathBuf) -> Result<Self> {
        let (etcd, api_server, scheduler, controller_manager) = tokio::try_join!(
            Tool::Etcd.find(),
            Tool::ApiServer.find(),
            Tool::Scheduler.find(),
            Tool::ControllerManager.find()
        )?;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [etcd_port, peer_port, api_port, scheduler_port, manager_port] = &ports;
        std::fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        write_private(&kubeconfig, &credentials::write(dir, name, api_port)?)?;
        let client = connect(&kubeconfig).await?;
        let authority = reqwest::Certificate::from_pem(&std::fs::read(dir.join("ca.crt"))?)?;
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([authority]).build()?;
        let answers = async |url: &str| Ok(http.get(url).send().await?.error_for_status().map(drop)?);
        let start = |tool: Tool, mut command: Command| {
            command.current_dir(dir);
            Server::start(command, dir.join(format!("{}.log", tool.name())))
        };

        let etcd = start(Tool::Etcd, etcd_command(&etcd, etcd_port, peer_port))?;
        let health = format!("http://{}/health", etcd_port.address());
        etcd.until_ready(|| answers(&health)).await?;

        let api_server = Arc::new(start(Tool::ApiServer, api_server_command(&api_server, api_port, etcd_port))?);
        api_server.until_ready(|| serves(&client)).await?;

        let scheduler = start(Tool::Scheduler, controller_command(&scheduler, scheduler_port, &kubeconfig))?;
        let mut command = controller_command(&controller_manager, manager_port, &kubeconfig);
        command.arg(format!("--controllers={CONTROLLERS}")).arg("--horizontal-pod-autoscaler-sync-period=3s");
        let controller_manager = start(Tool::ControllerManager, command)?;
        let health = format!("https://{}/readyz", scheduler_port.address());
        scheduler.until_ready(|| answers(&health)).await?;
        let health = format!("https://{}/healthz", manager_port.address());
        controller_manager.until_ready(|| answers(&health)).await?;

        Ok(Self { scheduler, controller_manager, api_server, etcd, client, kubeconfig, _ports: ports, folder: None })
    }

    /// An administrator's client. It does not retry by itself.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Applies the definitions, and waits until their resources are served.
    pub async fn install_crds(&self, crds: &[CustomResourceDefinition]) -> Result<()> {
        let api = Api::<CustomResourceDefinition>::all(self.client());
        for crd in crds {
            let name = crd.name_any();
            api.patch(&name, &PatchParams::apply("loadline-sandbox").force(), &Patch::Apply(crd))
                .await
                .with_context(|| format!("cannot install the CRD {name}"))?;
        }
        for crd in crds {
            let established = || async {
                let name = crd.name_any();
                let conditions = api.get(&name).await?.status.and_then(|status| status.conditions).unwrap_or_default();
                let done = conditions.iter().any(|c| c.type_ == "Established" && c.status == "True");
                ensure!(done, "the CRD {name} is not established: {conditions:?}");
                for version in crd.spec.versions.iter().filter(|version| version.served) {
                    let group = format!("{}/{}", crd.spec.group, version.name);
                    let served = self.client.list_api_group_resources(&group);
                    let listed = served.await?.resources.iter().any(|resource| resource.name == crd.spec.names.plural);
                    ensure!(listed, "the CRD {name} is not served");
                }
                Ok(())
            };
            self.api_server.until_ready(established).await?;
        }
        Ok(())
    }

    /// Ends the API server with SIGKILL. Its port and the cluster's objects are kept.
    pub fn stop_api_server(&self) {
        self.api_server.stop();
    }

    /// Sends the API server SIGSTOP, or SIGCONT.
    pub fn freeze_api_server(&self, frozen: bool) -> Result<()> {
        self.api_server.freeze(frozen)
    }

    /// Starts the API server again, killing it first if it runs, and waits until it is ready.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.api_server.restart()?;
        self.api_server.until_ready(|| serves(&self.client)).await
    }

    /// Sends the scheduler SIGSTOP, or SIGCONT.
    pub fn freeze_scheduler(&self, frozen: bool) -> Result<()> {
        self.scheduler.freeze(frozen)
    }

    /// Kills the scheduler and starts it again, so that it lists everything before it binds a pod.
    pub fn restart_scheduler(&self) -> Result<()> {
        self.scheduler.restart()
    }

    /// Fails, with the end of its log, if a program has died by itself.
    pub fn check(&self) -> Result<()> {
        [&self.etcd, &*self.api_server, &self.scheduler, &self.controller_manager]
            .into_iter()
            .try_for_each(Server::check)
    }
}

pub(crate) async fn connect(kubeconfig: &Path) -> Result<Client> {
    crate::install_tls_provider();
    let file = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    // An eviction that a PDB refuses is a 429, which must reach the caller.
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

pub(crate) async fn serves(client: &Client) -> Result<()> {
    client.request_text(axum::http::Request::get("/readyz").body(Vec::new())?).await?;
    Api::<Namespace>::all(client.clone()).get("default").await?;
    Ok(())
}

fn etcd_command(program: &Path, port: &Port, peer: &Port) -> Command {
    let (url, peer) = (format!("http://{}", port.address()), format!("http://{}", peer.address()));
    let mut command = Command::new(program);
    command.args(["--data-dir=etcd", "--unsafe-no-fsync", "--heartbeat-interval=20", "--election-timeout=200"]);
    command.args(["--listen-client-urls", &url, "--advertise-client-urls", &url]);
    command.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &peer]);
    command.arg(format!("--initial-cluster=default={peer}"));
    if cfg!(target_arch = "aarch64") {
        // etcd 3.4 refuses to start there without it.
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    command
}

fn serving_command(program: &Path, port: &Port) -> Command {
    let mut command = Command::new(program);
    command.args(["--bind-address=127.0.0.1", "--tls-cert-file=server.crt", "--tls-private-key-file=server.key"]);
    command.args(["--profiling=false", &format!("--secure-port={}", port.number())]);
    command
}

fn api_server_command(program: &Path, port: &Port, etcd: &Port) -> Command {
    let mut command = serving_command(program, port);
    command.arg(format!("--etcd-servers=http://{}", etcd.address())).args([
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-account-key-file=accounts.pub",
        "--service-account-signing-key-file=accounts.key",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-cluster-ip-range=10.245.0.0/16",
        "--disable-admission-plugins=ServiceAccount",
        "--allow-privileged=true",
    ]);
    command
}

fn controller_command(program: &Path, port: &Port, kubeconfig: &Path) -> Command {
    let mut command = serving_command(program, port);
    command.args(["--leader-elect=false", "--kube-api-qps=2000", "--kube-api-burst=4000"]);
    command.arg("--kubeconfig").arg(kubeconfig);
    command
}

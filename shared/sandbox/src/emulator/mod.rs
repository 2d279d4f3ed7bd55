//! An emulated cloud: its API, its machines and their kubelets.
//!
//! `cloud` and `kubelet` are the same for every cloud; a `Dialect` adds one cloud's wire format, sizes and labels.

mod actions;
mod civo;
mod cloud;
mod cluster_api;
mod dialect;
mod digitalocean;
mod endpoint;
mod faults;
pub(crate) mod kubelet;
mod limits;
mod provider;
mod records;
mod serve;
mod settings;
mod shared;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::serve::ListenerExt;
use tokio::runtime::Runtime;

use self::actions::Action;
pub use self::civo::SECRET_MARK;
use self::cloud::Cloud;
pub use self::cloud::{AutoScale, Machine, MachineState, Pool, PoolSpec, Removal, Sickness, Taint};
pub use self::cluster_api::{CLUSTER_NAME, CLUSTER_NAMESPACE};
use self::dialect::Dialect;
pub use self::faults::{Effect, Fault, Injected, When};
pub use self::limits::Window;
pub use self::provider::Provider;
pub use self::records::Exchange;
pub use self::settings::{Allocatable, Settings, SoldOut};
use self::shared::{Kubernetes, Shared};
use crate::{ControlPlane, lock};

const TICK: Duration = Duration::from_millis(20);

/// A cloud's API on loopback, for one account with one cluster. It stops when the last clone is dropped.
#[derive(Clone)]
pub struct Emulator {
    shared: Arc<Shared>,
    _threads: Arc<Threads>,
}

/// A runtime of its own, so that a test which blocks its thread or pauses its clock does not stop the cloud.
struct Threads(Option<Runtime>);

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Emulator {
    /// Starts with no Kubernetes: machines come and go, but there are no Nodes.
    pub async fn start(settings: Settings) -> Result<Self> {
        Self::launch(settings, None).await
    }

    /// Starts, and emulates the kubelets of this control plane.
    pub async fn start_with(settings: Settings, control_plane: &ControlPlane) -> Result<Self> {
        Self::launch(settings, Some(control_plane)).await
    }

    async fn launch(settings: Settings, control_plane: Option<&ControlPlane>) -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder.worker_threads(2).thread_name("emulator").enable_all().build()?;
        let handle = runtime.handle().clone();
        let threads = Arc::new(Threads(Some(runtime)));

        let mut kubernetes = None;
        let has_controllers = settings.provider == Provider::ClusterApi;
        anyhow::ensure!(!has_controllers || control_plane.is_some(), "Cluster API needs a control plane");
        if let Some(plane) = control_plane {
            if has_controllers {
                plane.install_crds(&cluster_api::crds()?).await?;
            }
            let kubeconfig = plane.kubeconfig().to_owned();
            let client = handle.spawn(async move { crate::control_plane::connect(&kubeconfig).await }).await??;
            kubernetes = Some(Kubernetes { client, api_server: Arc::downgrade(&plane.api_server) });
        }
        let listener = handle.spawn(tokio::net::TcpListener::bind("127.0.0.1:0")).await??;
        let dialect = dialect_of(settings.provider);
        let shared = Arc::new(Shared {
            url: format!("http://{}", listener.local_addr()?),
            dialect,
            kubernetes,
            runtime: handle.clone(),
            downtime: Mutex::default(),
            cloud: Cloud::new(settings, dialect.rules(), Instant::now())?.into(),
            faults: Mutex::default(),
            limiter: Mutex::default(),
            records: Mutex::default(),
            queued_actions: has_controllers.then(Mutex::default),
        });
        if let Some(kubernetes) = shared.kubernetes.as_ref().filter(|_| has_controllers) {
            handle.spawn(cluster_api::start(shared.clone(), kubernetes.client.clone())).await??;
        }

        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let routes = endpoint::routes().fallback(serve::handle).with_state(shared.clone());
        handle.spawn(axum::serve(listener, routes).into_future());
        handle.spawn(tick(shared.clone()));
        Ok(Self { shared, _threads: threads })
    }

    /// The base of both the cloud's API and the fault endpoint, such as `http://127.0.0.1:40123`.
    pub fn url(&self) -> &str {
        &self.shared.url
    }

    pub fn provider(&self) -> Provider {
        self.shared.cloud().settings.provider
    }

    pub fn cluster_id(&self) -> String {
        self.shared.cloud().cluster_id.clone()
    }

    pub fn token(&self) -> String {
        self.shared.cloud().settings.token.clone()
    }

    /// For Cluster API: a kubeconfig that reaches the API server through this emulator, with its faults and records.
    pub fn management_kubeconfig(&self) -> String {
        cluster_api::kubeconfig(self.url(), &self.token())
    }

    /// Changes how the cloud behaves from now on: `emulator.set(|cloud| cloud.quota = 3)`.
    pub fn set<T>(&self, change: impl FnOnce(&mut Settings) -> T) {
        let mut cloud = self.shared.cloud();
        change(&mut cloud.settings);
        cloud.changed = true;
    }

    pub fn inject(&self, fault: Fault) -> Injected {
        lock(&self.shared.faults).add(fault)
    }

    /// Ends every injected fault, and lets held calls go on. Settings stay as they are.
    pub fn clear_faults(&self) {
        self.shared.clear_faults();
    }

    fn act(&self, action: Action) -> Result<()> {
        Ok(action.apply(&self.shared)?)
    }

    /// As someone would in the cloud's console, like the four methods after it. The cloud's rules apply.
    pub fn create_pool(&self, spec: PoolSpec) -> Result<()> {
        self.act(Action::CreatePool(spec))
    }

    pub fn set_count(&self, pool: &str, count: u32) -> Result<()> {
        self.act(Action::SetCount { pool: pool.to_owned(), count })
    }

    pub fn set_auto_scale(&self, pool: &str, bounds: Option<AutoScale>) -> Result<()> {
        self.act(Action::SetAutoScale { pool: pool.to_owned(), bounds })
    }

    pub fn delete_pool(&self, pool: &str) -> Result<()> {
        self.act(Action::DeletePool { pool: pool.to_owned() })
    }

    pub fn remove_node(&self, node: &str) -> Result<()> {
        self.act(Action::RemoveNode { node: node.to_owned() })
    }

    pub fn sicken(&self, node: &str, sickness: Sickness) -> Result<()> {
        self.act(Action::Sicken { node: node.to_owned(), sickness })
    }

    pub fn cure(&self, node: &str) -> Result<()> {
        self.act(Action::Cure { node: node.to_owned() })
    }

    /// Begins an upgrade: the API server is down for `outage`, unless that is zero, and then every node is replaced.
    pub fn upgrade(&self, outage: Duration) -> Result<()> {
        self.act(Action::Upgrade { outage })
    }

    pub fn is_upgrading(&self) -> bool {
        self.shared.cloud().upgrade.is_some()
    }

    pub fn pools(&self) -> Vec<Pool> {
        self.shared.cloud().pools.clone()
    }

    pub fn pool(&self, name: &str) -> Option<Pool> {
        self.shared.cloud().pool_named(name).ok().cloned()
    }

    /// The machines that exist now, with the system node and those that are starting or being deleted.
    pub fn machines(&self) -> Vec<Machine> {
        self.shared.cloud().machines().cloned().collect()
    }

    /// By `namespace/name`: how long each Deployment or StatefulSet was without a ready pod before it had one again.
    pub fn downtime(&self) -> std::collections::BTreeMap<String, Duration> {
        lock(&self.shared.downtime).by_workload()
    }

    /// The machines that are gone, in the order that they went.
    pub fn deleted_machines(&self) -> Vec<Machine> {
        self.shared.cloud().deleted.clone()
    }

    /// Every machine that was ever made, oldest first.
    pub fn all_machines(&self) -> Vec<Machine> {
        let cloud = self.shared.cloud();
        let mut machines: Vec<_> = cloud.machines().chain(&cloud.deleted).cloned().collect();
        machines.sort_by_key(|machine| machine.number);
        machines
    }

    /// What the cloud would charge so far, in millionths of a dollar.
    pub fn bill(&self) -> u64 {
        self.shared.bill()
    }

    /// The last 100,000 calls to the cloud's API.
    pub fn exchanges(&self) -> Vec<Exchange> {
        lock(&self.shared.records).exchanges.iter().cloned().collect()
    }

    /// The calls that were not reads, carried out or not.
    pub fn writes(&self) -> Vec<Exchange> {
        lock(&self.shared.records).exchanges.iter().filter(|exchange| exchange.is_write()).cloned().collect()
    }

    /// The first exchange after this call, not after the first poll, that matches as a [`Fault`] would.
    pub fn next_exchange(&self, method: &str, path: &str) -> impl Future<Output = Exchange> + use<> {
        let (receiver, emulator) = (lock(&self.shared.records).wait(method, path), self.clone());
        async move {
            let _keeps_the_sender = emulator;
            receiver.await.expect("a waiter is dropped only after it has been sent its exchange")
        }
    }
}

fn dialect_of(provider: Provider) -> &'static dyn Dialect {
    match provider {
        Provider::DigitalOcean => &digitalocean::DigitalOcean,
        Provider::Civo => &civo::Civo,
        Provider::ClusterApi => &cluster_api::ClusterApi,
    }
}

async fn tick(shared: Arc<Shared>) {
    let mut kubelets = shared.kubernetes.as_ref().map(|k| kubelet::Kubelets::start(shared.clone(), k.client.clone()));
    loop {
        {
            let mut cloud = shared.cloud();
            if std::mem::take(&mut cloud.changed)
                && let Some(kubelets) = &mut kubelets
            {
                kubelets.follow(&cloud);
            }
        }
        tokio::time::sleep(TICK).await;
    }
}

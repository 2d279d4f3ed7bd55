//! Starts an emulated cloud, and a client of it.

use std::{fs, path::PathBuf, time::Duration};

use axum::{Router, http::Uri, response::Response};
use loadline_cloud::{Provider, Token};
use loadline_sandbox::{ControlPlane, Effect, Emulator, Fault, Settings};
use loadline_state::ResizeOrder;
use loadline_types::{MachineState, NodePool, Taint, TaintEffect, keys};
use tempfile::TempDir;

use crate::cluster_api;

/// What the contract needs to know of one cloud.
pub(crate) struct Cloud {
    pub(crate) provider: loadline_sandbox::Provider,
    pub(crate) size: &'static str,
    /// Sizes that the emulator sells, and the client knows only from its API.
    pub(crate) not_built_in: &'static [&'static str],
    /// A word in the failure message of a machine that could not be provisioned.
    pub(crate) failure: &'static str,
    /// Takes the API's URL and the cluster's ID.
    pub(crate) connect: fn(&str, &str, Token) -> Box<dyn Provider>,
}

pub(crate) struct Fixture {
    pub(crate) cloud: &'static Cloud,
    pub(crate) emulator: Emulator,
    pub(crate) provider: Box<dyn Provider>,
    pub(crate) token_file: PathBuf,
    /// Cluster API's objects are there.
    pub(crate) plane: Option<ControlPlane>,
    _folder: TempDir,
}

impl Fixture {
    pub(crate) async fn start(cloud: &'static Cloud) -> Self {
        let settings = Settings {
            provider: cloud.provider,
            boot: Duration::ZERO,
            deletion: Duration::ZERO,
            ..Settings::default()
        };
        let folder = TempDir::new().unwrap();
        let token_file = folder.path().join("token");
        let (emulator, plane) = if cloud.provider == loadline_sandbox::Provider::ClusterApi {
            let plane = ControlPlane::start(&folder.path().join("plane")).await.unwrap();
            (Emulator::start_with(settings, &plane).await.unwrap(), Some(plane))
        } else {
            (Emulator::start(settings).await.unwrap(), None)
        };
        fs::write(&token_file, if plane.is_some() { emulator.management_kubeconfig() } else { emulator.token() })
            .unwrap();
        let provider = (cloud.connect)(emulator.url(), &emulator.cluster_id(), Token::File(token_file.clone()));
        Self { cloud, emulator, provider, token_file, plane, _folder: folder }
    }

    /// Another client with the same token.
    pub(crate) fn connect(&self, url: &str, cluster: &str) -> Box<dyn Provider> {
        (self.cloud.connect)(url, cluster, Token::File(self.token_file.clone()))
    }

    /// A client of a stub server, for replies that the emulator never gives.
    pub(crate) async fn with_stub_server(
        &self,
        answer: impl Fn(Uri) -> Response + Clone + Send + Sync + 'static,
    ) -> Box<dyn Provider> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = Router::new().fallback(move |uri: Uri| async move { answer(uri) });
        tokio::spawn(axum::serve(listener, routes).into_future());
        self.connect(&url, &self.emulator.cluster_id())
    }

    /// An order for a new pool named `web`.
    pub(crate) fn order(&self, count: u32) -> ResizeOrder {
        ResizeOrder {
            node_pool: "web".to_owned(),
            target_count: count,
            size: self.cloud.size.to_owned(),
            labels: [(keys::POOL.to_owned(), "general".to_owned())].into(),
            taints: vec![Taint { key: "tier".to_owned(), value: String::new(), effect: TaintEffect::NoExecute }],
            ..ResizeOrder::default()
        }
    }

    pub(crate) async fn create(&self, count: u32) -> NodePool {
        let order = self.order(count);
        if self.plane.is_some() {
            self.emulator.create_pool(cluster_api::machine_deployment(order)).unwrap();
            return self.wait_for_pool(all_running).await;
        }
        let made = self.provider.create_pool(&order).await.unwrap();
        assert_eq!(made.size, order.size);
        made
    }

    pub(crate) async fn web_pool(&self) -> Option<NodePool> {
        self.provider.list_node_pools().await.unwrap().pools.into_iter().find(|pool| pool.name == "web")
    }

    pub(crate) async fn wait_for_pool(&self, condition: impl Fn(&NodePool) -> bool) -> NodePool {
        eventually(async || {
            if let Some(plane) = &self.plane {
                cluster_api::is_at_rest(plane).await.then_some(())?;
            }
            self.web_pool().await.filter(&condition)
        })
        .await
    }

    pub(crate) fn fail_next_call(&self, effect: Effect) {
        self.emulator.inject(Fault::new("*", "", effect).times(1));
    }

    /// Each machine that was rebooted, and how often.
    pub(crate) fn reboots(&self) -> Vec<(String, u32)> {
        self.emulator.all_machines().into_iter().filter(|m| m.reboots > 0).map(|m| (m.id, m.reboots)).collect()
    }

    pub(crate) fn calls(&self) -> usize {
        self.emulator.exchanges().len()
    }
}

pub(crate) fn all_running(pool: &NodePool) -> bool {
    pool.machines.len() == pool.target as usize && pool.machines.iter().all(|m| m.state == MachineState::Running)
}

pub(crate) async fn eventually<T>(probe: impl AsyncFn() -> Option<T>) -> T {
    let polling = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(Duration::from_secs(60), polling).await.expect("the condition never held")
}

//! Helpers for waiting, and for calling an emulator.

use std::time::{Duration, Instant};

use loadline_sandbox::{Emulator, MachineState, Settings};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(180);

pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !holds().await {
        assert!(started.elapsed() < TIMEOUT, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Machines start and go at once.
pub(crate) fn instant() -> Settings {
    Settings { boot: Duration::ZERO, deletion: Duration::ZERO, gpu_delay: Duration::ZERO, ..Settings::default() }
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Value,
}

impl Reply {
    pub(crate) fn header(&self, name: &str) -> Option<u64> {
        Some(self.headers.get(name)?.to_str().unwrap().parse().unwrap())
    }

    pub(crate) fn refusal(&self) -> &str {
        assert_eq!((self.status, self.body["id"].as_str()), (422, Some("unprocessable_entity")));
        self.body["message"].as_str().unwrap()
    }
}

/// A bare HTTP client of an emulator. A path that does not start with a slash is under the cluster's.
#[derive(Clone)]
pub(crate) struct Caller {
    pub cloud: Emulator,
    token: String,
    http: reqwest::Client,
}

impl Caller {
    pub(crate) async fn standalone() -> Self {
        Self::new(Emulator::start(instant()).await.unwrap())
    }

    pub(crate) fn new(cloud: Emulator) -> Self {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Self { token: cloud.token(), cloud, http }
    }

    pub(crate) async fn try_call(&self, method: &str, path: &str, body: Value) -> reqwest::Result<Reply> {
        let cluster = format!("/v2/kubernetes/clusters/{}/", self.cloud.cluster_id());
        let url = format!("{}{}{path}", self.cloud.url(), if path.starts_with('/') { "" } else { &cluster });
        let request = self.http.request(method.parse().unwrap(), url.trim_end_matches('/')).bearer_auth(&self.token);
        let reply = if body.is_null() { request } else { request.json(&body) }.send().await?;
        let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
        Ok(Reply { status, headers, body: reply.json().await.unwrap_or_default() })
    }

    pub(crate) async fn call(&self, method: &str, path: &str, body: Value) -> Reply {
        self.try_call(method, path, body).await.unwrap()
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        self.call("GET", path, Value::Null).await
    }

    pub(crate) async fn delete(&self, path: &str) -> Reply {
        self.call("DELETE", path, Value::Null).await
    }

    pub(crate) async fn create(&self, name: &str, size: &str, count: u32) -> Reply {
        self.call("POST", "node_pools", json!({ "name": name, "size": size, "count": count })).await
    }

    pub(crate) async fn resize(&self, name: &str, count: u32) -> Reply {
        self.call("PUT", &self.pool_path(name), json!({ "name": name, "count": count })).await
    }

    pub(crate) fn pool_path(&self, name: &str) -> String {
        format!("node_pools/{}", self.cloud.pool(name).unwrap().id)
    }

    pub(crate) fn node_path(&self, pool: &str, index: usize) -> String {
        format!("{}/nodes/{}", self.pool_path(pool), self.cloud.pool(pool).unwrap().machines[index].id)
    }

    pub(crate) fn count(&self, pool: &str) -> u32 {
        self.cloud.pool(pool).unwrap().spec.count
    }

    pub(crate) async fn settled(&self, name: &str, count: usize) {
        eventually(&format!("{name} has {count} running machines"), async || {
            let machines = self.cloud.pool(name).unwrap().machines;
            machines.len() == count && machines.iter().all(|machine| machine.state == MachineState::Running)
        })
        .await;
    }
}

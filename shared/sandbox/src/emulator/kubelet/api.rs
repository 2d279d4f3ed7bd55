//! The kubelets' calls to the API server.

use std::time::Duration;

use axum::http::{Request, header};
use serde_json::Value;
use tokio::sync::Semaphore;

pub(super) const RETRY: Duration = Duration::from_millis(200);
/// Each call in flight needs a connection, and each connection a TLS handshake.
const CALLS_AT_ONCE: usize = 64;

pub(super) struct Api {
    pub client: kube::Client,
    permits: Semaphore,
}

impl Api {
    pub(super) fn new(client: kube::Client) -> Self {
        Self { client, permits: Semaphore::new(CALLS_AT_ONCE) }
    }

    /// Gives the reply unparsed, or none if the object is missing or, for a POST, is there already.
    pub(super) async fn call(&self, method: &str, path: &str, body: &Value) -> anyhow::Result<Option<String>> {
        let kind = if method == "PATCH" { "application/strategic-merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request = Request::builder().method(method).uri(path).header(header::CONTENT_TYPE, kind);
        let request = request.header(header::USER_AGENT, "kubelet").body(body)?;
        let _permit = self.permits.acquire().await?;
        match self.client.request_text(request).await {
            Ok(reply) => Ok(Some(reply)),
            Err(kube::Error::Api(status)) if status.code == 404 || status.reason == "AlreadyExists" => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

pub(super) fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

pub(super) fn condition_status(holds: bool) -> &'static str {
    if holds { "True" } else { "False" }
}

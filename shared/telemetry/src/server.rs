//! `/metrics`, `/healthz` and `/readyz`.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus::{TEXT_FORMAT, TextEncoder, proto::MetricFamily};
use tokio::net::TcpListener;

use crate::health::{self, Check};

/// What the endpoints report. Neither method may wait for a loop, which could be stuck.
pub trait Source: Send + Sync {
    fn checks(&self) -> Vec<Check>;

    fn metrics(&self) -> prometheus::Result<Vec<MetricFamily>>;
}

type Shared = State<Arc<dyn Source>>;

/// Serves until the process ends.
pub async fn listen(address: SocketAddr, source: Arc<dyn Source>) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("serving /metrics, /healthz and /readyz on {}", listener.local_addr()?);
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(async |State(source): Shared| probe(&source.checks(), health::is_healthy)))
        .route("/readyz", get(async |State(source): Shared| probe(&source.checks(), health::is_ready)))
        .with_state(source);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

fn probe(checks: &[Check], passes: fn(&[Check]) -> bool) -> (StatusCode, String) {
    (if passes(checks) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }, health::report(checks))
}

async fn metrics(State(source): Shared) -> Response {
    match source.metrics().and_then(|families| TextEncoder::new().encode_to_string(&families)) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

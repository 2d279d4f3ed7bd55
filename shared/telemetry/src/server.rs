//! `/metrics`, `/healthz` and `/readyz`.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
    routing::get,
};
use prometheus::{TEXT_FORMAT, TextEncoder, proto::MetricFamily};
use tokio::net::TcpListener;

use crate::{
    TokenFile,
    health::{self, Check},
};

/// What the endpoints report. Neither method may wait for a loop, which could be stuck.
pub trait Source: Send + Sync {
    fn checks(&self) -> Vec<Check>;

    fn metrics(&self) -> prometheus::Result<Vec<MetricFamily>>;
}

struct Server {
    source: Arc<dyn Source>,
    access: Access,
}

type Shared = State<Arc<Server>>;

/// Who gets the metrics, which show what tenants spend, and the probes' reasons. Anyone gets a probe's status.
enum Access {
    Token(TokenFile),
    /// Only this machine can connect.
    Loopback,
    Nobody,
}

impl Access {
    /// It goes by the address listened on, and not by the caller's: behind a service mesh, every caller is on loopback.
    fn new(address: SocketAddr, token: Option<TokenFile>) -> Self {
        match token {
            Some(token) => Self::Token(token),
            None if address.ip().is_loopback() => Self::Loopback,
            None => Self::Nobody,
        }
    }

    fn check(&self, headers: &HeaderMap) -> Result<(), (StatusCode, String)> {
        match self {
            Self::Loopback => Ok(()),
            Self::Nobody => Err((StatusCode::FORBIDDEN, format!("{NEEDS_TOKEN_FILE}\n"))),
            Self::Token(token) => match token.admits(headers) {
                Ok(true) => Ok(()),
                Ok(false) => {
                    Err((StatusCode::UNAUTHORIZED, "send the metrics token as Authorization: Bearer\n".into()))
                }
                Err(error) => Err((StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}\n"))),
            },
        }
    }
}

const NEEDS_TOKEN_FILE: &str = "on an address that is not loopback, /metrics needs --metrics-token-file";

/// Serves until the process ends.
pub async fn listen(address: SocketAddr, token: Option<TokenFile>, source: Arc<dyn Source>) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    tracing::info!("serving /metrics, /healthz and /readyz on {}", listener.local_addr()?);
    let access = Access::new(address, token);
    if let Access::Nobody = access {
        tracing::warn!("{NEEDS_TOKEN_FILE}");
    }
    let probe =
        |passes| get(move |State(server): Shared, headers: HeaderMap| async move { server.probe(&headers, passes) });
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", probe(health::is_healthy as fn(&[Check]) -> bool))
        .route("/readyz", probe(health::is_ready))
        .with_state(Arc::new(Server { source, access }));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

impl Server {
    fn probe(&self, headers: &HeaderMap, passes: fn(&[Check]) -> bool) -> (StatusCode, String) {
        let checks = self.source.checks();
        let (status, brief) = match passes(&checks) {
            true => (StatusCode::OK, "ok\n"),
            false => (StatusCode::SERVICE_UNAVAILABLE, "failing: the log says why, as does this page with the token\n"),
        };
        (status, if self.access.check(headers).is_ok() { health::report(&checks) } else { brief.to_owned() })
    }
}

async fn metrics(State(server): Shared, headers: HeaderMap) -> Response {
    if let Err(refusal) = server.access.check(&headers) {
        return refusal.into_response();
    }
    match server.source.metrics().and_then(|families| TextEncoder::new().encode_to_string(&families)) {
        Ok(text) => ([(CONTENT_TYPE, TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_a_token_file_only_a_server_on_loopback_shows_its_metrics() {
        let status = |address: &str| {
            Access::new(address.parse().unwrap(), None).check(&HeaderMap::new()).map_err(|(status, _)| status)
        };
        assert_eq!(["127.0.0.1:9090", "[::1]:9090"].map(status), [Ok(()); 2]);
        assert_eq!(["0.0.0.0:9090", "[::]:9090", "192.0.2.1:9090"].map(status), [Err(StatusCode::FORBIDDEN); 3]);
    }
}

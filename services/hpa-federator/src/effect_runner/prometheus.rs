//! Asks the Prometheus servers that the operator has named for one number.

use std::{path::PathBuf, sync::OnceLock, time::Duration};

use reqwest::{Client, Url, redirect};
use serde_json::Value;

use crate::convert::{items, text};

const TIMEOUT: Duration = Duration::from_secs(10);
/// One series is wanted, and takes far less.
const MAX_BYTES: usize = 64 << 10;
const SUM_THEM: &str = "the query gives several series; combine them, as with sum()";

#[derive(Clone, Debug)]
pub struct PrometheusServer {
    name: String,
    query_url: Url,
    token_file: Option<PathBuf>,
    /// Whose autoscalers may ask it. `None` is every namespace.
    namespaces: Option<Vec<String>>,
}

impl PrometheusServer {
    pub fn new(
        name: String,
        url: &str,
        token_file: Option<PathBuf>,
        namespaces: Option<Vec<String>>,
    ) -> Result<Self, &'static str> {
        let query_url = Url::parse(&format!("{}/api/v1/query", url.trim_end_matches('/'))).ok();
        let is_plain = |url: &Url| {
            ["http", "https"].contains(&url.scheme())
                && url.username().is_empty()
                && url.password().is_none()
                && url.path().ends_with("/query")
        };
        let query_url =
            query_url.filter(is_plain).ok_or("its url must be http://HOST or https://HOST, with no login")?;
        Ok(Self { name, query_url, token_file, namespaces })
    }
}

pub struct Prometheus {
    servers: Vec<PrometheusServer>,
    /// Most installs ask no server, and need not load the certificate authorities.
    client: OnceLock<Result<Client, String>>,
}

impl Prometheus {
    pub fn new(servers: Vec<PrometheusServer>) -> Self {
        Self { servers, client: OnceLock::new() }
    }

    /// The query's value in thousandths. An error goes to the namespace's users, so it names no address.
    pub(super) async fn query(&self, server: &str, namespace: &str, query: &str) -> Result<i64, String> {
        let is_allowed =
            |it: &&PrometheusServer| it.namespaces.as_ref().is_none_or(|all| all.iter().any(|it| it == namespace));
        let server = self.servers.iter().filter(is_allowed).find(|it| it.name == server);
        let server = server.ok_or("loadline's configuration has no such Prometheus server for this namespace")?;
        let build = || Client::builder().redirect(redirect::Policy::none()).timeout(TIMEOUT).no_proxy().build();
        let client = self.client.get_or_init(|| build().map_err(|error| error.to_string())).clone()?;
        let mut request = client.get(server.query_url.clone()).query(&[("query", query), ("timeout", "10s")]);
        if let Some(file) = &server.token_file {
            let token = tokio::fs::read_to_string(file).await.map_err(|_| "the server's token cannot be read")?;
            request = request.bearer_auth(token.trim());
        }
        let unanswered = |_| "the server does not answer";
        let (mut response, mut body) = (request.send().await.map_err(unanswered)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(unanswered)? {
            body.extend(chunk);
            if body.len() > MAX_BYTES {
                return Err(SUM_THEM.to_owned());
            }
        }
        value_of(&serde_json::from_slice(&body).map_err(|_| format!("the server answered {}", response.status()))?)
    }
}

/// Anything but one sound number is an error, since zero would stop the workload.
fn value_of(answer: &Value) -> Result<i64, String> {
    if answer["status"] != "success" {
        return Err(format!("the query failed: {}", text(&answer["error"])));
    }
    // Thanos and its like warn of an answer that lacks some of their stores.
    if let Some(warning) = items(&answer["warnings"]).iter().map(text).find(|it| !it.starts_with("PromQL ")) {
        return Err(format!("the answer may be partial: {warning}"));
    }
    let sample = match (text(&answer["data"]["resultType"]), items(&answer["data"]["result"])) {
        ("scalar", [_, value]) => value,
        ("vector", [series]) => &series["value"][1],
        ("vector", []) => {
            return Err("the query gives no series; if that means no load, end it with `or vector(0)`".to_owned());
        }
        ("vector", _) => return Err(SUM_THEM.to_owned()),
        _ => return Err("the query must give a scalar or an instant vector".to_owned()),
    };
    let value = text(sample).parse::<f64>().ok().filter(|value| value.is_finite() && *value >= 0.0);
    // The least load still counts as some.
    let thousandths = |value: f64| ((value * 1_000.0).round() as i64).max((value > 0.0).into());
    value.map(thousandths).ok_or_else(|| format!("the query gives {}, which is no load", text(sample)))
}

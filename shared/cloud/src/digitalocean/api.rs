//! Calls DigitalOcean's API and classifies its errors.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use loadline_types::digest;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::rate_limit::{CallKind, DigitalOceanRateLimiter, RateLimitHeaders};
use crate::{
    CloudError, Token,
    http::{Http, Reply, sanitized},
    lock::lock,
};

/// One limiter for each API URL and token, by their hash.
static LIMITERS: Mutex<BTreeMap<u64, DigitalOceanRateLimiter>> = Mutex::new(BTreeMap::new());

pub(super) struct Api {
    pub(super) http: Http,
    pub(super) token: Token,
    pub(super) cluster: String,
}

pub(super) struct Request<'a> {
    call: CallKind,
    method: Method,
    path: Vec<&'a str>,
    query: &'a [(&'a str, &'a str)],
    body: Option<Value>,
    /// The scope that the token needs for this request.
    scope: &'static str,
}

impl<'a> Request<'a> {
    pub(super) fn read(path: &[&'a str], scope: &'static str) -> Self {
        Self {
            call: CallKind::Read,
            method: Method::GET,
            path: [&["v2"], path].concat(),
            query: &[],
            body: None,
            scope,
        }
    }

    pub(super) fn cluster(cluster: &'a str, call: CallKind) -> Self {
        Self { call, ..Self::read(&["kubernetes", "clusters", cluster], "kubernetes:read and actions:read") }
    }

    pub(super) fn node_pool(cluster: &'a str, pool: &'a str) -> Self {
        let path = ["kubernetes", "clusters", cluster, "node_pools", pool];
        Self { call: CallKind::ListNodePools, ..Self::read(&path, "kubernetes:read") }
    }

    /// `path` is relative to the cluster's `node_pools`.
    pub(super) fn write(method: Method, cluster: &'a str, path: &[&'a str], body: Option<Value>) -> Self {
        let path = [&["kubernetes", "clusters", cluster, "node_pools"], path].concat();
        Self { call: CallKind::Write, method, body, ..Self::read(&path, "kubernetes:update") }
    }

    pub(super) fn power_cycle(droplet: &'a str) -> Self {
        let body = Some(serde_json::json!({ "type": "power_cycle" }));
        Self {
            call: CallKind::Write,
            method: Method::POST,
            body,
            ..Self::read(&["droplets", droplet, "actions"], "droplet:update")
        }
    }

    pub(super) fn query(self, query: &'a [(&'a str, &'a str)]) -> Self {
        Self { query, ..self }
    }
}

/// A successful reply, and the token, which must be kept out of any text that is taken from it.
pub(super) struct Response<T>(pub(super) T, pub(super) SecretString);

impl Api {
    pub(super) async fn fetch<T: DeserializeOwned>(&self, request: Request<'_>) -> Result<Response<T>, CloudError> {
        let Response(body, token) = self.send(&request).await?;
        // The parser's message may quote the reply.
        let unreadable =
            |_| CloudError::Unclear(format!("DigitalOcean's reply to {} cannot be read.", describe(&request)));
        Ok(Response(serde_json::from_str(&body).map_err(unreadable)?, token))
    }

    pub(super) async fn execute(&self, request: Request<'_>) -> Result<(), CloudError> {
        self.send(&request).await.map(drop)
    }

    async fn send(&self, request: &Request<'_>) -> Result<Response<String>, CloudError> {
        let url = self.http.url(&request.path, request.query)?;
        let token = self.token.read().await?;
        let key = digest(&(self.http.base(), token.expose_secret()));
        with_limiter(key, |limiter| limiter.admit(&self.cluster, request.call, Instant::now()))
            .map_err(|wait| CloudError::held_back(wait, rate_limited))?;

        let reply = self.http.send(request.method.clone(), url, &token, request.body.as_ref()).await?;
        let headers = RateLimitHeaders::of(&reply.headers, Timestamp::now());
        if reply.status == 429 {
            return Err(rate_limited(with_limiter(key, |limiter| limiter.record_429(&headers, Instant::now()))));
        }
        with_limiter(key, |limiter| limiter.record_reply(&headers, Instant::now()));
        match reply.status {
            200..300 => Ok(Response(reply.body, token)),
            404 if request.method == Method::DELETE => Ok(Response(String::new(), token)),
            _ => Err(self.classify_error(request, &reply, &token)),
        }
    }

    fn classify_error(&self, request: &Request<'_>, reply: &Reply, token: &SecretString) -> CloudError {
        // A body that is not JSON comes from a proxy, and is not quoted.
        let body: Value = serde_json::from_str(&reply.body).unwrap_or_default();
        let (message, id) = (body["message"].as_str().unwrap_or_default(), body["request_id"].as_str());
        let detail = Some(sanitized(message, &[token.expose_secret(), id.unwrap_or_default()]))
            .filter(|detail| !detail.is_empty());
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        let (status, source) = (reply.status, &self.token);
        match status {
            401 => CloudError::Denied(format!("DigitalOcean does not accept the token in {source} (401).")),
            400..500 if message.to_ascii_lowercase().contains("droplet limit") => CloudError::Quota(
                "The account's droplet limit allows no more nodes; ask DigitalOcean to raise it.".to_owned(),
            ),
            403 => CloudError::Denied(format!(
                "DigitalOcean forbids a call, for which the token in {source} needs {} (403){detail}.",
                request.scope
            )),
            402 => CloudError::Denied(format!("DigitalOcean asks for payment (402){detail}.")),
            404 if request.method == Method::PUT => {
                CloudError::Unavailable("The node pool is no longer there at DigitalOcean (404).".to_owned())
            }
            404 if request.path.contains(&"actions") => {
                CloudError::Refused("The droplet is no longer there at DigitalOcean (404).".to_owned())
            }
            404 if request.path.contains(&"clusters") => CloudError::Denied(format!(
                "DigitalOcean has no cluster {} for the token in {source}; check clusterId (404).",
                self.cluster
            )),
            300..400 | 404 => CloudError::Denied(format!(
                "{} does not serve DigitalOcean's API, and no redirect is followed; check apiUrl ({status}).",
                self.http.base()
            )),
            408 | 409 | 423 => CloudError::Unavailable(format!("DigitalOcean is busy ({status}){detail}.")),
            400..500 => CloudError::Refused(format!("DigitalOcean refused ({status}){detail}.")),
            _ => CloudError::Unclear(format!("DigitalOcean failed ({status}){detail}.")),
        }
    }
}

fn with_limiter<T>(key: u64, work: impl FnOnce(&mut DigitalOceanRateLimiter) -> T) -> T {
    work(lock(&LIMITERS).entry(key).or_default())
}

fn rate_limited(retry_after: Duration) -> CloudError {
    let detail = "DigitalOcean's rate limit for this token is reached, or nearly; calls must wait.".to_owned();
    CloudError::RateLimited { detail, retry_after }
}

fn describe(request: &Request<'_>) -> String {
    format!("{} /{}", request.method, request.path.join("/"))
}

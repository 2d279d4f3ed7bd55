//! Calls Civo's API and classifies its errors. Its replies hold passwords, so only an error code is ever quoted.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use loadline_types::digest;
use reqwest::{Method, header::RETRY_AFTER};
use secrecy::ExposeSecret;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::rate_limit::CivoRateLimiter;
use crate::{CloudError, Token, http::Http, lock::lock};

const MAX_CODE_LENGTH: usize = 100;
const NO_POOL: &str = "database_cluster_pool_not_found";
const NO_INSTANCE: [&str; 3] =
    ["database_cluster_pool_instance_not_found", "database_kubernetes_node_not_found", "database_instance_find"];

/// One limiter for each API URL and key, by their hash.
static LIMITERS: Mutex<BTreeMap<u64, CivoRateLimiter>> = Mutex::new(BTreeMap::new());

pub(super) struct Api {
    pub(super) http: Http,
    pub(super) token: Token,
    pub(super) cluster: String,
    pub(super) region: String,
}

#[derive(Default, Deserialize)]
struct ReplyStatus {
    code: Option<String>,
    result: Option<String>,
}

impl Api {
    /// Appends `rest` to the cluster's path.
    pub(super) fn in_cluster<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["kubernetes", "clusters", &self.cluster], rest].concat()
    }

    pub(super) async fn read<T: DeserializeOwned>(&self, path: &[&str]) -> Result<T, CloudError> {
        let body = self.send(Method::GET, path, None).await?;
        // The parser's message may quote the reply.
        serde_json::from_str(&body)
            .map_err(|_| CloudError::Unclear(format!("Civo's reply to GET /v2/{} cannot be read.", path.join("/"))))
    }

    /// Adds the region to the body. The reply is dropped: it is an acknowledgement, or the pool as it was before.
    pub(super) async fn write(&self, method: Method, path: &[&str], mut body: Option<Value>) -> Result<(), CloudError> {
        if let Some(body) = &mut body {
            body["region"] = self.region.as_str().into();
        }
        self.send(method, path, body.as_ref()).await.map(drop)
    }

    async fn send(&self, method: Method, path: &[&str], body: Option<&Value>) -> Result<String, CloudError> {
        let url = self.http.url(&[&["v2"], path].concat(), &[("region", &self.region)])?;
        let token = self.token.read().await?;
        let key = digest(&(self.http.base(), token.expose_secret()));
        with_limiter(key, |limiter| limiter.admit(method != Method::GET, Instant::now()))
            .map_err(|wait| CloudError::held_back(wait, rate_limited))?;

        let reply = self.http.send(method.clone(), url, &token, body).await?;
        if reply.status == 429 {
            let retry_after = reply.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok());
            return Err(rate_limited(with_limiter(key, |limiter| limiter.record_429(retry_after, Instant::now()))));
        }
        let reply_status: ReplyStatus = serde_json::from_str(&reply.body).unwrap_or_default();
        let code = reply_status.code.or(reply_status.result.filter(|result| result != "success"));
        if (200..300).contains(&reply.status) && code.as_ref().is_none_or(String::is_empty) {
            return Ok(reply.body);
        }
        let code = code.filter(|code| is_code(code) && !code.contains(token.expose_secret())).unwrap_or_default();
        if method == Method::DELETE && (code == NO_POOL || NO_INSTANCE.contains(&code.as_str())) {
            return Ok(String::new());
        }
        Err(self.classify_error(reply.status, &code))
    }

    /// Classifies by the error code first, since it is not known which HTTP status goes with each code.
    fn classify_error(&self, status: u16, code: &str) -> CloudError {
        let detail = if code.is_empty() { status.to_string() } else { format!("{status}, {code}") };
        let Self { token, cluster, region, .. } = self;
        let bad_key = || CloudError::Denied(format!("Civo does not accept the token in {token} ({detail})."));
        let forbidden = || CloudError::Denied(format!("Civo forbids the call; look at the account ({detail})."));
        let busy = || CloudError::Unavailable(format!("Civo is busy ({detail})."));
        let refused = || CloudError::Refused(format!("Civo refused ({detail})."));
        let failed = || CloudError::Unclear(format!("Civo failed ({detail})."));
        match code {
            "authentication_failed" | "authentication_invalid_key" | "requires_authentication" => bad_key(),
            "authentication_access_denied" | "account_not_enabled_inc_card" | "account_not_enabled_without_card" => {
                forbidden()
            }
            "quota_limit_reached" => {
                CloudError::Quota("The account's quota allows no more nodes; ask Civo to raise the limit.".to_owned())
            }
            "out_of_capacity" | "region_unavailable" => {
                CloudError::Refused(format!("Civo has no capacity in {region} ({detail})."))
            }
            "cannot_scale_already_rescaling_cluster"
            | "database_quota_lock_failed"
            | "instance_state_must_be_active_or_shutoff" => busy(),
            "database_kubernetes_cluster_not_found" => CloudError::Denied(format!(
                "Civo has no cluster {cluster} in {region} for the token in {token}; check clusterId and region."
            )),
            NO_POOL => CloudError::Unavailable("The node pool is no longer there at Civo.".to_owned()),
            "database_size_not_found"
            | "database_cluster_pool_no_sufficient_instances_available"
            | "database_kubernetes_cluster_no_pools"
            | "database_cannot_manage_cluster_instance" => refused(),
            _ if NO_INSTANCE.contains(&code) => refused(),
            "database_cluster_pool_instance_delete_failed" | "openstack_instance_reboot" => failed(),
            _ => match status {
                401 => bad_key(),
                402 | 403 => forbidden(),
                404 if !code.is_empty() => refused(),
                300..400 | 404 => CloudError::Denied(format!(
                    "{} does not serve Civo's API, and no redirect is followed; check apiUrl ({detail}).",
                    self.http.base()
                )),
                408 | 409 | 423 => busy(),
                400..500 => refused(),
                _ => failed(),
            },
        }
    }
}

/// Lower-case words joined by underscores, which no password or key looks like.
fn is_code(text: &str) -> bool {
    text.len() <= MAX_CODE_LENGTH
        && text.contains('_')
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

fn with_limiter<T>(key: u64, work: impl FnOnce(&mut CivoRateLimiter) -> T) -> T {
    work(lock(&LIMITERS).entry(key).or_default())
}

fn rate_limited(retry_after: Duration) -> CloudError {
    let detail = "The rate limit for calls to Civo with this token is reached; calls must wait.".to_owned();
    CloudError::RateLimited { detail, retry_after }
}

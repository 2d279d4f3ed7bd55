//! The HTTP client for every cloud. It sends a token to one host, and only over TLS or loopback.

use std::{error::Error, net::IpAddr, time::Duration};

use loadline_types::printable;
use reqwest::{
    Client, Method, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderMap, HeaderValue},
    redirect, retry,
};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use tracing::{Instrument, field};

use crate::CloudError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);
/// A write on a connection that the other side has dropped has no clear outcome, so none is kept for long.
const IDLE_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_REPLY_BYTES: usize = 16 << 20;
const MAX_MESSAGE_BYTES: usize = 240;

/// A setting that cannot work.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadConfig(pub(crate) String);

pub(crate) struct Http {
    cloud: &'static str,
    /// The authorization scheme, such as `Bearer`.
    scheme: &'static str,
    client: Client,
    base: Url,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Http {
    pub(crate) fn new(cloud: &'static str, base: &str) -> Result<Self, BadConfig> {
        let base = parse_base_url(base).map_err(|why| BadConfig(format!("apiUrl {why}")))?;
        install_tls_provider();
        let mut builder = Client::builder()
            .user_agent(concat!("loadline/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(CALL_TIMEOUT)
            .pool_idle_timeout(IDLE_TIMEOUT);
        if is_loopback(&base) {
            builder = builder.no_proxy();
        }
        if base.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        let client =
            builder.build().map_err(|error| BadConfig(format!("HTTPS cannot be set up: {}", root_cause(&error))))?;
        Ok(Self { cloud, scheme: "Bearer", client, base })
    }

    pub(crate) fn with_scheme(self, scheme: &'static str) -> Self {
        Self { scheme, ..self }
    }

    pub(crate) fn base(&self) -> &str {
        self.base.as_str()
    }

    /// An empty or dotted part would name the object above it, such as a whole cluster for one of its pools.
    pub(crate) fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Url, CloudError> {
        if let Some(part) = path.iter().find(|part| !is_id(part)) {
            return Err(CloudError::Refused(format!("{part:?} is not an ID at {}.", self.cloud)));
        }
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{}", self.base.path().trim_end_matches('/'), path.join("/")));
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        Ok(url)
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        url: Url,
        token: &SecretString,
        body: Option<&Value>,
    ) -> Result<Reply, CloudError> {
        let span =
            tracing::info_span!("cloud call", cloud = self.cloud, %method, path = url.path(), status = field::Empty);
        let mut authorization = HeaderValue::try_from(format!("{} {}", self.scheme, token.expose_secret()))
            .map_err(|_| CloudError::Denied("The cloud's token cannot be sent in a header.".to_owned()))?;
        authorization.set_sensitive(true);
        let mut request = self.client.request(method, url).header(AUTHORIZATION, authorization);
        if let Some(body) = body {
            request = request.json(body);
        }
        let exchange = async {
            let mut response =
                request.header(ACCEPT, "application/json").send().await.map_err(|error| self.failed(&error))?;
            let status = response.status().as_u16();
            span.record("status", status);
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(|error| self.failed(&error))? {
                if body.len() + chunk.len() > MAX_REPLY_BYTES {
                    return Err(CloudError::Unclear(format!("{} sent a reply of over 16 MiB.", self.cloud)));
                }
                body.extend_from_slice(&chunk);
            }
            let headers = std::mem::take(response.headers_mut());
            Ok(Reply { status, headers, body: String::from_utf8_lossy(&body).into_owned() })
        };
        exchange.instrument(span.clone()).await
    }

    fn failed(&self, error: &reqwest::Error) -> CloudError {
        let (cloud, place) = (self.cloud, self.base.authority());
        if error.is_connect() {
            CloudError::Unavailable(format!("{cloud} cannot be reached at {place}: {}.", root_cause(error)))
        } else if error.is_timeout() {
            CloudError::Unclear(format!("{cloud} did not answer within {} s.", CALL_TIMEOUT.as_secs()))
        } else {
            CloudError::Unclear(format!("The connection to {cloud} broke before its reply was complete."))
        }
    }
}

pub(crate) fn is_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// Makes a cloud's message safe to log: short, on one line, with no full stop, and without any of `hidden`.
pub(crate) fn sanitized(message: &str, hidden: &[&str]) -> String {
    let hide = |text: String, part: &&str| text.replace(part, "[hidden]");
    let message = hidden.iter().filter(|part| !part.is_empty()).fold(message.to_owned(), hide);
    let message = printable(&message.split_whitespace().collect::<Vec<_>>().join(" "));
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].trim_end_matches(['.', ' ']).to_owned()
}

/// The reason never repeats the URL, which may hold a password.
fn parse_base_url(base: &str) -> Result<Url, String> {
    let url = Url::parse(base).map_err(|error| format!("is not a URL: {error}"))?;
    if url.scheme() != "https" && !(url.scheme() == "http" && is_loopback(&url)) {
        return Err("must start with https://, as the token is sent to it; http:// is for loopback only".to_owned());
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() || url.fragment().is_some() {
        return Err("must have no login, query or fragment".to_owned());
    }
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    sanitized(&error.to_string(), &[])
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider needs a large C build")]
fn install_tls_provider() {
    // Fails only if one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for base in ["https://api.example.com", "http://127.0.0.1:80/do/", "http://[::1]:80", "http://localhost"] {
            assert!(parse_base_url(base).is_ok(), "{base}");
        }
        for base in ["http://api.example.com", "http://127.0.0.1.example.com", "ftp://127.0.0.1", "example.com", ""] {
            assert!(parse_base_url(base).is_err(), "{base}");
        }
    }

    #[test]
    fn a_login_in_the_url_is_refused_and_not_repeated() {
        assert_eq!(
            parse_base_url("https://me:hunter2@example.com").unwrap_err(),
            "must have no login, query or fragment"
        );
    }

    #[test]
    fn a_path_goes_below_the_base_and_no_part_can_leave_it() {
        let http = Http::new("Cloud", "http://127.0.0.1:1/do/").unwrap();
        assert_eq!(http.url(&["v2", "a"], &[("b", "c")]).unwrap().as_str(), "http://127.0.0.1:1/do/v2/a?b=c");
        for part in ["", "..", "a/b", "a?b", "%2e%2e"] {
            assert!(http.url(&["v2", part], &[]).is_err(), "{part}");
        }
    }

    #[test]
    fn a_secret_is_hidden_before_the_message_is_cut() {
        let message = sanitized(&format!("{}\n\u{1b}secret-token.", "é".repeat(112)), &["secret-token", ""]);
        assert!(message.ends_with(r"é \u{1b}[hidden]"), "{message}");
        assert_eq!(sanitized(&"é".repeat(999), &[]).len(), MAX_MESSAGE_BYTES);
    }
}

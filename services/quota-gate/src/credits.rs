//! The credit service, and a gRPC client for its one call. The contract is `schemas/credits.proto`.

use std::{
    error::Error,
    iter::successors,
    panic::AssertUnwindSafe,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use async_trait::async_trait;
use futures::FutureExt;
use http::{Uri, uri::PathAndQuery};
use loadline_types::{Period, printable, tenant::TenantId};
use prost::Message;
use tonic::{
    Request, Status, TimeoutExpired,
    transport::{Channel, ClientTlsConfig, Endpoint},
};
use tonic_prost::ProstCodec;

const METHOD: &str = "/loadline.credits.v1.CreditService/CheckQuota";
const K8S_NODE: i32 = 1;
const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REASON_BYTES: usize = 400;

#[async_trait]
pub trait Credits: Send + Sync {
    /// The reason, if the tenant may not spend so many. An error means that there is no answer.
    async fn check(&self, tenant: &TenantId, credits: i64) -> Result<Option<String>>;
}

#[derive(Clone, Message)]
struct CheckQuotaRequest {
    #[prost(string, tag = "1")]
    project_id: String,
    #[prost(int32, tag = "2")]
    resource_type: i32,
    #[prost(int32, tag = "3")]
    quantity: i32,
    #[prost(int64, tag = "4")]
    estimated_cost: i64,
    #[prost(string, tag = "5")]
    org_id: String,
}

#[derive(Message)]
struct CheckQuotaResponse {
    #[prost(bool, tag = "1")]
    allowed: bool,
    #[prost(string, tag = "2")]
    reason: String,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("it cannot be reached: {0}")]
    Connect(String),
    /// The connection failed during the call.
    #[error("{0}")]
    Transport(String),
    #[error("it answered gRPC status {0}: {1}")]
    Status(i32, String),
    #[error("its reply cannot be read")]
    Unreadable,
    #[error("it was silent for {0}")]
    Timeout(Period),
}

/// Calls share one connection, and never wait for each other. It is opened at the first call, and again
/// after any failure.
pub struct Grpc {
    origin: Uri,
    deadline: Duration,
    channel: Mutex<Option<Channel>>,
}

impl Grpc {
    /// `http://host:port`, `https://host:port` or `host:port`. It makes no call.
    pub fn new(endpoint: &str, deadline: Duration) -> Result<Self> {
        // It is not quoted, in case it holds a password.
        let wrong = || anyhow!("it is not an address such as http://credits:50051 or https://credits.example.com");
        let uri: Uri = endpoint.parse().map_err(|_| wrong())?;
        let (scheme, authority) = (uri.scheme_str().unwrap_or("http"), uri.authority().ok_or_else(wrong)?);
        let plain = !authority.as_str().contains('@') && matches!(uri.path(), "" | "/") && uri.query().is_none();
        let has_port = authority.as_str().len() > authority.host().len();
        ensure!(plain && matches!(scheme, "http" | "https") && has_port == uri.port_u16().is_some(), wrong());
        let origin = format!("{scheme}://{authority}").parse().map_err(|_| wrong())?;
        Ok(Self { origin, deadline, channel: Mutex::default() })
    }

    fn channel(&self) -> MutexGuard<'_, Option<Channel>> {
        self.channel.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn connect(&self) -> Result<Channel, tonic::transport::Error> {
        let mut endpoint = Endpoint::from(self.origin.clone());
        if self.origin.scheme_str() == Some("https") {
            // A proxy that only terminates TLS may not negotiate ALPN.
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots().assume_http2(true))?;
        }
        endpoint.connect().await
    }

    /// A kept connection may have been closed meanwhile. The call is read-only, so it is then retried.
    async fn call(&self, message: CheckQuotaRequest) -> Result<CheckQuotaResponse, CallError> {
        let kept = self.channel().clone();
        if let Some(kept) = kept {
            match self.unary(kept, message.clone()).await {
                Err(CallError::Transport(_)) => {}
                answered => return answered,
            }
        }
        let fresh = self.connect().await.map_err(|error| CallError::Connect(root_cause(&error).to_string()))?;
        *self.channel() = Some(fresh.clone());
        self.unary(fresh, message).await
    }

    async fn unary(&self, channel: Channel, message: CheckQuotaRequest) -> Result<CheckQuotaResponse, CallError> {
        let mut client = tonic::client::Grpc::new(channel).max_decoding_message_size(MAX_REPLY_BYTES);
        client.ready().await.map_err(|error| CallError::Transport(root_cause(&error).to_string()))?;
        let mut request = Request::new(message);
        request.set_timeout(self.deadline);
        let call = client.unary(request, PathAndQuery::from_static(METHOD), ProstCodec::default());
        // tonic panics on a `grpc-status-details-bin` that is not base64.
        let reply = AssertUnwindSafe(call).catch_unwind().await.map_err(|_| CallError::Unreadable)?;
        reply.map(tonic::Response::into_inner).map_err(|status| self.call_error(&status))
    }

    /// Only a status that tonic made from a failure on this side has a source.
    fn call_error(&self, status: &Status) -> CallError {
        match status.source().map(root_cause) {
            None => CallError::Status(status.code().into(), quoted(status.message())),
            Some(cause) if cause.is::<TimeoutExpired>() => CallError::Timeout(self.deadline.into()),
            Some(cause) => CallError::Transport(cause.to_string()),
        }
    }
}

fn root_cause<'a>(error: &'a (dyn Error + 'static)) -> &'a (dyn Error + 'static) {
    successors(Some(error), |&error| error.source()).last().unwrap_or(error)
}

fn quoted(text: &str) -> String {
    printable(&text[..text.floor_char_boundary(MAX_REASON_BYTES)])
}

#[async_trait]
impl Credits for Grpc {
    async fn check(&self, tenant: &TenantId, credits: i64) -> Result<Option<String>> {
        let request = CheckQuotaRequest {
            project_id: tenant.project().to_owned(),
            resource_type: K8S_NODE,
            quantity: 1,
            estimated_cost: credits,
            org_id: tenant.org().to_owned(),
        };
        let reply = tokio::time::timeout(self.deadline, self.call(request)).await;
        let reply = reply.unwrap_or(Err(CallError::Timeout(self.deadline.into())));
        if matches!(reply, Err(CallError::Timeout(_))) {
            // The connection may have died silently.
            *self.channel() = None;
        }
        let CheckQuotaResponse { allowed, reason } = reply.context("the credit service gave no answer")?;
        Ok((!allowed).then(|| if reason.is_empty() { "Quota exceeded".to_owned() } else { quoted(&reason) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_an_address_and_a_bad_one_is_not_quoted() {
        let origin = |text| Grpc::new(text, Duration::ZERO).map(|client| client.origin.to_string());
        assert_eq!(origin("credits:50051").unwrap(), "http://credits:50051/");
        assert_eq!(origin("https://[::1]/").unwrap(), "https://[::1]/");
        for bad in ["", "ftp://a:1", "http://a:99999", "http://user:hunter2@a:1", "http://a:1/path", "a b"] {
            assert!(!origin(bad).unwrap_err().to_string().contains("hunter2"), "{bad}");
        }
    }
}

//! The credit service, and a gRPC client for its one call. The contract is `schemas/credits.proto`.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use bytes::{BufMut, Bytes};
use h2::client::SendRequest;
use http::{HeaderMap, Request, Uri};
use loadline_model::{printable, tenancy::TenantId};
use prost::Message;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::{TlsConnector, rustls};

const METHOD: &str = "/loadline.credits.v1.CreditService/CheckQuota";
const K8S_NODE: i32 = 1;
const MOST_REPLY_BYTES: usize = 64 << 10;
const REASON_BYTES: usize = 400;
/// A flag for compression, and the length.
const PREFIX_BYTES: usize = 5;

#[async_trait]
pub trait Credits: Send + Sync {
    /// The reason, if the tenant may not spend so many. An error means that there is no answer.
    async fn check(&self, tenant: &TenantId, credits: i64) -> Result<Option<String>>;
}

#[derive(Message)]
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

/// Calls share one connection, and never wait for each other. It connects when it is called, and again after any failure.
pub struct Grpc {
    host: String,
    port: u16,
    method: Uri,
    secure: bool,
    deadline: Duration,
    connection: Mutex<Option<SendRequest<Bytes>>>,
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
        Ok(Self {
            host: authority.host().trim_matches(['[', ']']).to_owned(),
            port: uri.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 }),
            method: format!("{scheme}://{authority}{METHOD}").parse().map_err(|_| wrong())?,
            secure: scheme == "https",
            deadline,
            connection: Mutex::default(),
        })
    }

    fn connection(&self) -> MutexGuard<'_, Option<SendRequest<Bytes>>> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn connect(&self) -> Result<SendRequest<Bytes>> {
        let stream = TcpStream::connect((self.host.as_str(), self.port)).await?;
        stream.set_nodelay(true)?;
        if !self.secure {
            return handshake(stream).await;
        }
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let builder = rustls::ClientConfig::builder_with_provider(crate::tls_provider()?)
            .with_safe_default_protocol_versions()?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".to_vec()];
        handshake(TlsConnector::from(Arc::new(config)).connect(self.host.clone().try_into()?, stream).await?).await
    }

    /// A kept connection may have been closed meanwhile. The question changes nothing, so it is then asked again.
    async fn call(&self, question: Bytes) -> Result<CheckQuotaResponse> {
        let kept = self.connection().clone();
        if let Some(kept) = kept {
            match self.exchange(kept, question.clone()).await {
                Err(error) if error.is::<h2::Error>() => {}
                answered => return answered,
            }
        }
        let fresh = self.connect().await.context("it cannot be reached")?;
        *self.connection() = Some(fresh.clone());
        self.exchange(fresh, question).await
    }

    async fn exchange(&self, connection: SendRequest<Bytes>, question: Bytes) -> Result<CheckQuotaResponse> {
        let request = Request::post(&self.method)
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("grpc-timeout", format!("{}m", self.deadline.as_millis().min(99_999_999)));
        let (response, mut sending) = connection.ready().await?.send_request(request.body(())?, false)?;
        sending.send_data(question, true)?;
        let (head, mut body) = response.await?.into_parts();
        ensure!(head.status.is_success(), "it answered HTTP {}", head.status);
        let mut reply = Vec::new();
        while let Some(chunk) = body.data().await.transpose()? {
            body.flow_control().release_capacity(chunk.len())?;
            reply.extend_from_slice(&chunk);
            ensure!(reply.len() <= MOST_REPLY_BYTES, "its reply is over 64 KB");
        }
        // With no message, the status comes in the headers.
        check_status(&body.trailers().await?.unwrap_or(head.headers))?;
        match reply.split_first_chunk::<PREFIX_BYTES>() {
            Some(([0, length @ ..], message)) if u32::from_be_bytes(*length) as usize == message.len() => {
                CheckQuotaResponse::decode(message).map_err(|_| anyhow!("its reply cannot be read"))
            }
            _ => bail!("its reply is not one uncompressed message"),
        }
    }
}

async fn handshake(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<SendRequest<Bytes>> {
    let (sender, connection) = h2::client::handshake(stream).await?;
    tokio::spawn(connection);
    Ok(sender)
}

fn check_status(headers: &HeaderMap) -> Result<()> {
    let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
    match text("grpc-status") {
        Some("0") => Ok(()),
        Some(code) => bail!(
            "it answered gRPC status {}: {}",
            quoted(code),
            quoted(&text("grpc-message").unwrap_or_default().replace("%20", " "))
        ),
        None => bail!("its reply has no gRPC status"),
    }
}

fn quoted(text: &str) -> String {
    printable(&text[..text.floor_char_boundary(REASON_BYTES)])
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
        let mut question = vec![0];
        question.put_u32(request.encoded_len().try_into()?);
        request.encode(&mut question)?;
        let reply = tokio::time::timeout(self.deadline, self.call(question.into())).await.unwrap_or_else(|_| {
            // The connection may be dead without a word.
            *self.connection() = None;
            Err(anyhow!("it was silent for {}", loadline_model::Period::from(self.deadline)))
        });
        let CheckQuotaResponse { allowed, reason } = reply.context("the credit service gave no answer")?;
        Ok((!allowed).then(|| if reason.is_empty() { "Quota exceeded".to_owned() } else { quoted(&reason) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_is_an_address_and_a_bad_one_is_not_quoted() {
        let place = |text| Grpc::new(text, Duration::ZERO).map(|client| (client.host, client.port, client.secure));
        assert_eq!(place("credits:50051").unwrap(), ("credits".to_owned(), 50_051, false));
        assert_eq!(place("https://[::1]/").unwrap(), ("::1".to_owned(), 443, true));
        for bad in ["", "ftp://a:1", "http://a:99999", "http://user:hunter2@a:1", "http://a:1/path", "a b"] {
            assert!(!place(bad).unwrap_err().to_string().contains("hunter2"), "{bad}");
        }
    }
}

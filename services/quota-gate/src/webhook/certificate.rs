//! Loads the webhook's certificate from files that someone else renews, or makes a self-signed one.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use loadline_kube::Kubernetes;
use tokio_rustls::rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Certificate {
    /// Each replica makes its own, and adds it to the `caBundle` of this `MutatingWebhookConfiguration`. So no key
    /// ever leaves its process.
    Own {
        configuration: String,
    },
    Files {
        certificate: PathBuf,
        key: PathBuf,
    },
}

/// The hosts that it is for, the certificate and the key.
pub(super) type SelfSigned = Option<(Vec<String>, String, String)>;

impl Certificate {
    /// It is called periodically, to pick up a renewal and to refill a `caBundle` that an upgrade has emptied.
    pub(super) async fn current(
        &self,
        cluster: &Kubernetes,
        self_signed: &mut SelfSigned,
    ) -> Result<Arc<ServerConfig>> {
        match self {
            Self::Files { certificate, key } => {
                let read = async |path: &PathBuf| {
                    tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))
                };
                server_config(&read(certificate).await?, &read(key).await?)
            }
            Self::Own { configuration } => {
                let hosts = cluster.webhook_hosts(configuration).await?;
                ensure!(!hosts.is_empty(), "there is no MutatingWebhookConfiguration {configuration} with a webhook");
                let (_, certificate, key) = match self_signed.take().filter(|(known, ..)| *known == hosts) {
                    Some(known) => self_signed.insert(known),
                    None => {
                        let pair = rcgen::generate_simple_self_signed(hosts.clone())?;
                        self_signed.insert((hosts, pair.cert.pem(), pair.signing_key.serialize_pem()))
                    }
                };
                cluster.trust_webhook(configuration, certificate).await?;
                server_config(certificate.as_bytes(), key.as_bytes())
            }
        }
    }
}

fn server_config(chain: &[u8], key: &[u8]) -> Result<Arc<ServerConfig>> {
    let chain =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().ok().context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not PEM")?;
    let provider = CryptoProvider::get_default().cloned().context("no TLS provider is installed")?;
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?))
}

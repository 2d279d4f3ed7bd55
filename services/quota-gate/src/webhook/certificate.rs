//! The webhook's certificate: from files that someone else renews, or made here.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use loadline_kube::Kubernetes;
use tokio_rustls::rustls::{
    ServerConfig,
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
pub(super) type Made = Option<(Vec<String>, String, String)>;

impl Certificate {
    /// Called again and again, so that a renewal, or a `caBundle` that an upgrade has emptied, is made good.
    pub(super) async fn current(&self, cluster: &Kubernetes, made: &mut Made) -> Result<Arc<ServerConfig>> {
        match self {
            Self::Files { certificate, key } => {
                let read = async |path: &PathBuf| {
                    tokio::fs::read(path).await.with_context(|| format!("cannot read {}", path.display()))
                };
                server(&read(certificate).await?, &read(key).await?)
            }
            Self::Own { configuration } => {
                let hosts = cluster.webhook_hosts(configuration).await?;
                ensure!(!hosts.is_empty(), "there is no MutatingWebhookConfiguration {configuration} with a webhook");
                let (_, certificate, key) = match made.take().filter(|(known, ..)| *known == hosts) {
                    Some(known) => made.insert(known),
                    None => {
                        let pair = rcgen::generate_simple_self_signed(hosts.clone())?;
                        made.insert((hosts, pair.cert.pem(), pair.signing_key.serialize_pem()))
                    }
                };
                cluster.trust_webhook(configuration, certificate).await?;
                server(certificate.as_bytes(), key.as_bytes())
            }
        }
    }
}

fn server(chain: &[u8], key: &[u8]) -> Result<Arc<ServerConfig>> {
    let chain =
        CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().ok().context("the certificate is not PEM")?;
    let key = PrivateKeyDer::from_pem_slice(key).ok().context("the key is not PEM")?;
    let builder = ServerConfig::builder_with_provider(crate::tls_provider()?).with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_single_cert(chain, key)?))
}

//! Makes the passwords and the certificate that a template cannot, for the chart's Jobs.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Api, api::PostParams};
use loadline_kube::Kubernetes;
use rand::distr::{Alphabetic, SampleString};
use rcgen::{BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};

/// Over 240 bits. Letters alone, since NATS would read a variable that starts with a digit as a number.
const PASSWORD_LETTERS: usize = 43;
const TIMEOUT: Duration = Duration::from_secs(60);
const CERTIFICATE_KEYS: [&str; 3] = ["ca.crt", "tls.crt", "tls.key"];

pub struct Request {
    pub namespace: String,
    pub secret: String,
    /// The component that a new Secret is labelled with.
    pub component: String,
    pub users: Vec<String>,
    /// The Service of the NATS servers, if they are to get a certificate.
    pub certificate_for: Option<String>,
}

/// Adds what the Secret lacks, and returns the new keys.
pub async fn generate(request: &Request) -> Result<Vec<&str>> {
    let secrets = Api::namespaced(Kubernetes::connect(None).await?.client(), &request.namespace);
    let filled = async { tokio::time::timeout(TIMEOUT, fill(&secrets, request)).await.context("no answer")? };
    filled.await.with_context(|| format!("cannot fill the Secret {}/{}", request.namespace, request.secret))
}

/// If another run writes first, this write is refused, so no password is ever replaced. The Job then runs again.
async fn fill<'a>(secrets: &Api<Secret>, request: &'a Request) -> Result<Vec<&'a str>> {
    let found = secrets.get_opt(&request.secret).await?;
    let exists = found.is_some();
    let mut secret = found.unwrap_or_default();
    let data = secret.data.get_or_insert_default();
    let mut added = add_missing(data, &request.users);
    let is_complete = CERTIFICATE_KEYS.iter().all(|key| data.get(*key).is_some_and(|value| !value.0.is_empty()));
    if let Some(service) = request.certificate_for.as_ref().filter(|_| !is_complete) {
        let files = certificate(service, &request.namespace)?.map(|pem| ByteString(pem.into_bytes()));
        data.extend(CERTIFICATE_KEYS.map(str::to_owned).into_iter().zip(files));
        added.extend(CERTIFICATE_KEYS);
    }
    if !exists {
        secret.metadata.name = Some(request.secret.clone());
        let labels = [("app.kubernetes.io/part-of", "loadline"), ("app.kubernetes.io/component", &request.component)];
        secret.metadata.labels = Some(labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into());
        secrets.create(&PostParams::default(), &secret).await?;
    } else if !added.is_empty() {
        secrets.replace(&request.secret, &PostParams::default(), &secret).await?;
    }
    Ok(added)
}

/// The values of `CERTIFICATE_KEYS`. The authority's key is dropped, so it signs nothing else. Nothing expires, since
/// nothing would renew it.
fn certificate(service: &str, namespace: &str) -> Result<[String; 3]> {
    let (authority_key, key) = (KeyPair::generate()?, KeyPair::generate()?);
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "loadline NATS authority");
    let authority_pem = authority.self_signed(&authority_key)?.pem();

    let mut server = CertificateParams::new([
        service.to_owned(),
        format!("{service}.{namespace}"),
        format!("{service}.{namespace}.svc"),
        format!("{service}.{namespace}.svc.cluster.local"),
        format!("*.{service}-routes.{namespace}.svc"),
        // For a forwarded port.
        "localhost".to_owned(),
        "127.0.0.1".to_owned(),
    ])?;
    server.distinguished_name.push(DnType::CommonName, service);
    // The servers are each other's clients too.
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    let signed = server.signed_by(&key, &Issuer::new(authority, authority_key))?;
    Ok([authority_pem, signed.pem(), key.serialize_pem()])
}

fn add_missing<'a>(passwords: &mut BTreeMap<String, ByteString>, users: &'a [String]) -> Vec<&'a str> {
    let mut added = Vec::new();
    for user in users {
        let ByteString(password) = passwords.entry(user.clone()).or_default();
        if password.is_empty() {
            *password = Alphabetic.sample_string(&mut rand::rng(), PASSWORD_LETTERS).into_bytes();
            added.push(user.as_str());
        }
    }
    added
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_absent_and_empty_passwords_are_made_and_each_is_different() {
        let given = [("kept", "old"), ("empty", ""), ("other", "theirs")];
        let mut passwords = given.map(|(user, password)| (user.to_owned(), ByteString(password.into()))).into();
        let users = ["kept", "empty", "new"].map(str::to_owned);
        assert_eq!(add_missing(&mut passwords, &users), ["empty", "new"]);
        assert_eq!((&passwords["kept"].0[..], &passwords["other"].0[..]), (&b"old"[..], &b"theirs"[..]));
        assert_ne!(passwords["empty"], passwords["new"]);
        assert_eq!(passwords["new"].0.iter().filter(|byte| byte.is_ascii_alphabetic()).count(), PASSWORD_LETTERS);
    }
}

//! The keys, certificates and token of one control plane.

use std::path::Path;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::Port;
use crate::folder::{quoted, write_private};

/// Writes the credentials to `dir`, and returns a kubeconfig for the administrator.
pub(super) fn write(dir: &Path, name: &str, port: &Port) -> Result<String> {
    let authority_key = KeyPair::generate()?;
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "loadline sandbox");
    write_private(&dir.join("ca.crt"), &authority.self_signed(&authority_key)?.pem())?;

    let server_key = KeyPair::generate()?;
    let server = CertificateParams::new(["127.0.0.1".to_owned(), "localhost".to_owned()])?;
    let certificate = server.signed_by(&server_key, &Issuer::new(authority, authority_key))?;
    write_private(&dir.join("server.crt"), &certificate.pem())?;
    write_private(&dir.join("server.key"), &server_key.serialize_pem())?;

    let accounts_key = KeyPair::generate()?;
    write_private(&dir.join("accounts.key"), &accounts_key.serialize_pem())?;
    write_private(&dir.join("accounts.pub"), &accounts_key.public_key_pem())?;

    let token = hex::encode(rand::random::<[u8; 24]>());
    write_private(&dir.join("tokens.csv"), &format!("{token},admin,admin,system:masters\n"))?;

    let (address, authority) = (port.address(), quoted(&dir.join("ca.crt")));
    Ok(format!(
        r#"apiVersion: v1
kind: Config
current-context: {name}
contexts:
  - name: {name}
    context: {{ cluster: {name}, user: {name} }}
clusters:
  - name: {name}
    cluster:
      server: https://{address}
      certificate-authority: {authority}
users:
  - name: {name}
    user: {{ token: "{token}" }}
"#
    ))
}

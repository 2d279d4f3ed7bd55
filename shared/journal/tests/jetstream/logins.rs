//! A connection outlives the renewal of its password, its `.creds` file and its certificates.

use std::{fs, path::PathBuf, process::Command};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use loadline_journal::{LoginFault, Nats, NatsConfig, Tls};
use loadline_sandbox::{Port, Process, Tool};
use nkeys::KeyPair;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::eventually;

struct Server {
    process: Option<Process>,
    port: Port,
    dir: TempDir,
}

impl Server {
    fn new() -> Self {
        Self { process: None, port: Port::reserve().unwrap(), dir: tempfile::tempdir().unwrap() }
    }

    fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.dir.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    fn config(&self) -> NatsConfig {
        NatsConfig { url: self.port.address().to_string(), ..NatsConfig::default() }
    }

    fn stop(&mut self) {
        self.process.take().iter_mut().for_each(Process::kill);
    }

    async fn restart(&mut self, mut settings: Value) {
        self.stop();
        settings["listen"] = self.port.address().to_string().into();
        let mut command = Command::new(Tool::NatsServer.find().await.unwrap());
        command.arg("--config").arg(self.write("nats.conf", &format!("{settings:#}")));
        self.process = Some(Process::spawn(&command, &self.dir.path().join("log")).unwrap());
    }
}

async fn connect(config: &NatsConfig) -> Nats {
    eventually(async || Nats::connect(config, "test").await.ok()).await
}

async fn fails_with(nats: &Nats, cause: &str) {
    eventually(async || nats.login_fault().filter(|fault| fault.to_string().contains(cause))).await;
}

async fn reconnects(nats: &Nats) {
    eventually(async || nats.is_connected().then_some(())).await;
    assert_eq!(nats.login_fault(), None);
}

#[tokio::test]
async fn a_renewed_password_is_used_and_a_refused_one_is_told_from_an_outage() {
    let settings = |password: &str| json!({ "authorization": { "user": "sizer", "password": password } });
    let mut server = Server::new();
    let file = server.write("password", "old\n");
    let config = NatsConfig { user: Some("sizer".into()), password_file: Some(file.clone()), ..server.config() };
    server.restart(settings("old")).await;
    let nats = connect(&config).await;

    server.restart(settings("new")).await;
    fails_with(&nats, &format!("NATS refuses the login in {}", file.display())).await;
    assert!(Nats::connect(&config, "test").await.unwrap_err().is::<LoginFault>());
    server.stop();
    eventually(async || nats.login_fault().is_none().then_some(())).await;
    assert!(!Nats::connect(&config, "test").await.unwrap_err().is::<LoginFault>());

    server.write("password", &"x".repeat(2 << 20));
    server.restart(settings("new")).await;
    fails_with(&nats, "it is over the limit of 1 MiB").await;
    server.write("password", "new\r\n");
    reconnects(&nats).await;
}

fn jwt(issuer: &KeyPair, subject: &KeyPair, nats: Value) -> String {
    let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
    let claims = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "iat": 1, "nats": nats });
    let signed = format!("{}.{}", encode(json!({ "typ": "JWT", "alg": "ed25519-nkey" })), encode(claims));
    format!("{signed}.{}", URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

/// The settings of a server that knows one new account, and a `.creds` file for it as `nsc` lays one out.
fn new_account() -> (Value, String) {
    let (operator, account, user) = (KeyPair::new_operator(), KeyPair::new_account(), KeyPair::new_user());
    let limits = json!({ "subs": -1, "conn": -1, "data": -1, "payload": -1, "wildcards": true });
    let account_jwt = jwt(&operator, &account, json!({ "type": "account", "version": 2, "limits": limits }));
    let settings = json!({
        "operator": jwt(&operator, &operator, json!({ "type": "operator", "version": 2 })),
        "resolver": "MEMORY",
        "resolver_preload": { account.public_key(): account_jwt },
    });
    let user_jwt = jwt(&account, &user, json!({ "type": "user", "version": 2, "subs": -1, "data": -1, "payload": -1 }));
    let credentials = format!(
        "-----BEGIN NATS USER JWT-----\n{user_jwt}\n------END NATS USER JWT------\n\n\
         **** IMPORTANT ****\nKeep the seed secret.\n\n\
         -----BEGIN USER NKEY SEED-----\n{}\n------END USER NKEY SEED------\n\n****\n",
        user.seed().unwrap()
    );
    (settings, credentials)
}

#[tokio::test]
async fn a_renewed_creds_file_is_used() {
    let (mut server, (settings, credentials)) = (Server::new(), new_account());
    let config = NatsConfig { credentials_file: Some(server.write("user.creds", &credentials)), ..server.config() };
    server.restart(settings).await;
    let nats = connect(&config).await;

    let (settings, credentials) = new_account();
    server.restart(settings).await;
    fails_with(&nats, "NATS refuses the login").await;
    server.write("user.creds", &credentials[..credentials.len() / 2]);
    fails_with(&nats, "user.creds: it does not hold a user's JWT and then a seed").await;
    server.write("user.creds", &credentials.replace('\n', "\r\n"));
    reconnects(&nats).await;
}

fn new_certificate(server: &Server, side: &str, issuer: &Issuer<'_, rcgen::KeyPair>) -> [PathBuf; 2] {
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, issuer).unwrap();
    [
        server.write(&format!("{side}.crt"), &certificate.pem()),
        server.write(&format!("{side}.key"), &key.serialize_pem()),
    ]
}

/// Writes a new authority and both sides' certificates over the old ones.
fn new_authority(server: &Server) -> (Value, Tls) {
    let (key, mut authority) = (rcgen::KeyPair::generate().unwrap(), CertificateParams::default());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let ca_file = server.write("ca.crt", &authority.self_signed(&key).unwrap().pem());
    let issuer = Issuer::new(authority, key);
    let [cert_file, key_file] = new_certificate(server, "server", &issuer);
    let settings =
        json!({ "tls": { "cert_file": cert_file, "key_file": key_file, "ca_file": ca_file, "verify": true } });
    let [cert_file, key_file] = new_certificate(server, "client", &issuer).map(Some);
    (settings, Tls { ca_file: Some(ca_file), cert_file, key_file })
}

#[tokio::test]
async fn a_renewed_authority_and_client_certificate_are_used() {
    let mut server = Server::new();
    let (settings, tls) = new_authority(&server);
    server.restart(settings).await;
    let nats = connect(&NatsConfig { tls: Some(tls), ..server.config() }).await;

    server.stop();
    eventually(async || (!nats.is_connected()).then_some(())).await;
    let (settings, _) = new_authority(&server);
    server.restart(settings).await;
    reconnects(&nats).await;
}

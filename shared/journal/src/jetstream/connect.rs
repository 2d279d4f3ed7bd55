//! The connection to NATS.

use std::{
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use tokio::sync::watch;

use super::{
    JetStreamLog,
    login::{Login, LoginFault, UrlLogin},
    streams::Limits,
};

#[derive(Clone, PartialEq, Eq)]
pub struct NatsConfig {
    /// One URL, or several separated by commas.
    pub url: String,
    pub credentials_file: Option<PathBuf>,
    pub user: Option<String>,
    pub password_file: Option<PathBuf>,
    pub tls: Option<Tls>,
    pub replicas: usize,
    pub retention: Duration,
    /// For each cluster.
    pub max_bytes: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tls {
    /// Without it, the system's authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
}

impl Default for NatsConfig {
    fn default() -> Self {
        Self {
            url: "nats://127.0.0.1:4222".into(),
            credentials_file: None,
            user: None,
            password_file: None,
            tls: None,
            replicas: 1,
            retention: Duration::from_secs(90 * 24 * 3600),
            max_bytes: 1 << 30,
        }
    }
}

/// Leaves out the URL, which may hold a password.
impl std::fmt::Debug for NatsConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("NatsConfig")
            .field("user", &self.user)
            .field("replicas", &self.replicas)
            .field("retention", &self.retention)
            .field("max_bytes", &self.max_bytes)
            .finish_non_exhaustive()
    }
}

/// A connection that mends itself for as long as a handle is left.
#[derive(Clone, Debug)]
pub struct Nats {
    client: Client,
    disconnects: Arc<watch::Sender<()>>,
    login: Arc<Login>,
    pub(super) limits: Limits,
}

impl Nats {
    /// Tries each server once. `name` is what the servers' monitoring shows.
    pub async fn connect(config: &NatsConfig, name: &str) -> Result<Self> {
        let limits = Limits::new(config)?;
        let Servers { addresses, login } = Servers::parse(&config.url)?;
        let shown = addresses.iter().map(|at| format!("{}:{}", at.host(), at.port())).collect::<Vec<_>>().join(", ");
        let disconnects = Arc::new(watch::Sender::new(()));
        let login = Login::new(config, login)?;
        let (signal, observer) = (disconnects.clone(), login.clone());
        let client = options(config, name, &login)
            .await?
            .connection_timeout(Duration::from_secs(3))
            // A frozen server is left after three unanswered pings.
            .ping_interval(Duration::from_secs(3))
            .reconnect_delay_callback(|attempts| Duration::from_millis(50 * attempts.saturating_sub(1).min(10) as u64))
            .event_callback(move |event| {
                observer.observe(&event);
                report(&event, &signal);
                std::future::ready(())
            })
            .connect(addresses)
            .await
            .map_err(|error| {
                login.attempt_failed(&error.kind().to_string());
                // The client's message already includes its cause.
                login.fault().map_or_else(|| anyhow!("{error}"), anyhow::Error::new)
            })
            .with_context(|| format!("cannot connect to NATS at {shown}"))?;

        let server = client.server_info();
        ensure!(
            client.is_server_compatible(2, 10, 27),
            "NATS at {shown} is version {:?}, and loadline needs 2.10.27 or later",
            server.version
        );
        Ok(Self { client, disconnects, login, limits })
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn is_connected(&self) -> bool {
        self.client.connection_state() == async_nats::connection::State::Connected
    }

    /// Why it cannot reconnect, if the login is the cause. [`Self::connect`] fails with the same type.
    pub fn login_fault(&self) -> Option<LoginFault> {
        self.login.fault().filter(|_| !self.is_connected())
    }

    /// A cluster's journal. Only the service that `creates` makes the streams and keeps their configuration.
    pub fn journal(&self, cluster: &str, lease: Duration, creates: bool) -> JetStreamLog {
        JetStreamLog::new(self.clone(), cluster, lease, creates)
    }

    /// Changes whenever the connection breaks.
    pub(super) fn disconnects(&self) -> watch::Receiver<()> {
        self.disconnects.subscribe()
    }

    /// How many times it has connected.
    pub(super) fn connects(&self) -> u64 {
        self.client.statistics().connects.load(Ordering::Relaxed)
    }
}

fn report(event: &Event, disconnects: &watch::Sender<()>) {
    match event {
        Event::Connected => tracing::info!("connected to NATS"),
        Event::Disconnected => {
            disconnects.send_replace(());
            tracing::warn!("lost the connection to NATS");
        }
        Event::Draining | Event::Closed => tracing::debug!(%event, "the connection to NATS is ending"),
        // A missing permission shows only here.
        _ => tracing::warn!(%event, "trouble with NATS"),
    }
}

async fn options(config: &NatsConfig, name: &str, login: &Arc<Login>) -> Result<ConnectOptions> {
    let user = login.user().or(config.user.as_deref()).unwrap_or(name);
    let inbox = user.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    let mut options = login.clone().options().name(name).custom_inbox_prefix(format!("_INBOX_{inbox}"));

    // The client itself reads these files again at each handshake.
    if let Some(tls) = &config.tls {
        for file in [&tls.ca_file, &tls.cert_file, &tls.key_file].into_iter().flatten() {
            tokio::fs::File::open(file)
                .await
                .with_context(|| format!("cannot read {} for nats.tls", file.display()))?;
        }
        options = options.require_tls(true);
        if let Some(file) = &tls.ca_file {
            options = options.add_root_certificates(file.clone());
        }
        match (&tls.cert_file, &tls.key_file) {
            (Some(cert), Some(key)) => options = options.add_client_certificate(cert.clone(), key.clone()),
            (None, None) => {}
            _ => bail!("nats.tls needs both certFile and keyFile, or neither"),
        }
    }
    Ok(options)
}

/// Addresses with the login taken out, so that no log or error can show it.
struct Servers {
    addresses: Vec<ServerAddr>,
    login: Option<UrlLogin>,
}

impl Servers {
    fn parse(urls: &str) -> Result<Self> {
        let mut servers = Self { addresses: Vec::new(), login: None };
        for (index, url) in urls.split(',').map(str::trim).enumerate() {
            let bad = || {
                anyhow!(
                    "URL {} of nats.url is not like nats://HOST:PORT (a login goes in the first, percent-encoded)",
                    index + 1
                )
            };
            let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
            let (login, host) = rest.rsplit_once('@').map_or((None, rest), |(login, host)| (Some(login), host));
            // A comma in a password would make its first part look like a host.
            let split_login = index > 0 && login.is_some() && servers.login.is_none();
            if split_login || host.is_empty() || !matches!(scheme, "nats" | "tls") {
                return Err(bad());
            }
            servers.addresses.push(format!("{scheme}://{host}").parse().map_err(|_| bad())?);
            if let (0, Some(login)) = (index, login) {
                servers.login = Some(match login.split_once(':') {
                    Some((user, password)) => {
                        UrlLogin::User(unescape(user).ok_or_else(bad)?, unescape(password).ok_or_else(bad)?)
                    }
                    None => UrlLogin::Token(unescape(login).ok_or_else(bad)?),
                });
            }
        }
        Ok(servers)
    }
}

fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.extend(hex::decode(code).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}

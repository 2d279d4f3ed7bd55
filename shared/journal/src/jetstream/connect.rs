//! Connects to NATS, and tracks the connection's state.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_nats::{Client, ConnectOptions, Event, ServerAddr};
use tokio::sync::watch;

use super::{
    NatsConfig,
    login::{Login, LoginFault, UrlLogin},
    stream_config::StreamLimits,
};

/// A connection that reconnects by itself for as long as a handle to it exists.
#[derive(Clone, Debug)]
pub struct Nats {
    client: Client,
    disconnects: Arc<watch::Sender<()>>,
    login: Arc<Login>,
    pub(super) limits: StreamLimits,
}

impl Nats {
    /// Tries each server once. `name` is what the servers' monitoring shows.
    pub async fn connect(config: &NatsConfig, name: &str) -> Result<Self> {
        let limits = StreamLimits::new(config)?;
        let Servers { addresses, login } = Servers::parse(&config.url)?;
        let shown = addresses.iter().map(|at| format!("{}:{}", at.host(), at.port())).collect::<Vec<_>>().join(", ");
        let disconnects = Arc::new(watch::Sender::new(()));
        let login = Login::new(config, login)?;
        let (signal, observer) = (disconnects.clone(), login.clone());
        let client = options(config, name, &login)
            .await?
            .connection_timeout(Duration::from_secs(3))
            // The client drops a frozen server after three unanswered pings.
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

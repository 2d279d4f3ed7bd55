//! Logging in to NATS. Files are read at each attempt, so a renewed one needs no restart.
//!
//! async-nats reads a `.creds` file only once and does not export its parser, so the file is parsed here.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::{Context, Result, bail, ensure};
use async_nats::{Auth, AuthError, ClientError, ConnectErrorKind, ConnectOptions, Event};
use nkeys::KeyPair;
use tokio::{fs::File, io::AsyncReadExt};

use super::NatsConfig;

const MAX_BYTES: u64 = 1 << 20;

/// NATS is reachable, but the credentials are refused or cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct LoginFault(String);

/// A login that is part of a URL.
pub(super) enum UrlLogin {
    User(String, String),
    Token(String),
}

pub(super) struct Login {
    /// The parts that are not in files.
    fixed: Auth,
    password_file: Option<PathBuf>,
    credentials_file: Option<PathBuf>,
    /// Why the last login failed, if it did.
    fault: Mutex<Option<LoginFault>>,
}

/// Leaves out the secrets.
impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Login").field("user", &self.user()).finish_non_exhaustive()
    }
}

impl Login {
    pub(super) fn new(config: &NatsConfig, in_url: Option<UrlLogin>) -> Result<Arc<Self>> {
        let mut fixed = Auth::new();
        match (&config.user, &config.password_file, in_url) {
            (Some(user), Some(_), _) => fixed.username = Some(user.clone()),
            (None, Some(_), _) => bail!("nats.passwordFile needs nats.user"),
            (_, None, Some(UrlLogin::User(user, password))) => {
                (fixed.username, fixed.password) = (Some(user), Some(password));
            }
            (_, None, Some(UrlLogin::Token(token))) => fixed.token = Some(token),
            (_, None, None) => {}
        }
        let (password_file, credentials_file) = (config.password_file.clone(), config.credentials_file.clone());
        Ok(Arc::new(Self { fixed, password_file, credentials_file, fault: Mutex::default() }))
    }

    pub(super) fn user(&self) -> Option<&str> {
        self.fixed.username.as_deref()
    }

    pub(super) fn options(self: Arc<Self>) -> ConnectOptions {
        ConnectOptions::with_auth_callback(move |nonce| {
            let login = self.clone();
            async move {
                login.read(&nonce).await.map_err(|error| {
                    let why = format!("{error:#}");
                    login.set_fault(Some(LoginFault(why.clone())));
                    AuthError::new(why)
                })
            }
        })
    }

    async fn read(&self, nonce: &[u8]) -> Result<Auth> {
        let mut auth = self.fixed.clone();
        if let Some(file) = &self.password_file {
            let text =
                read(file).await.with_context(|| format!("cannot read the NATS password from {}", file.display()))?;
            auth.password = Some(text.trim_end_matches(['\r', '\n']).to_owned());
        }
        if let Some(file) = &self.credentials_file {
            let signed = read(file).await.and_then(|text| sign(&text, nonce));
            let (jwt, signature) =
                signed.with_context(|| format!("cannot read NATS credentials from {}", file.display()))?;
            (auth.jwt, auth.signature) = (Some(jwt), Some(signature));
        }
        Ok(auth)
    }

    pub(super) fn fault(&self) -> Option<LoginFault> {
        self.fault.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn set_fault(&self, fault: Option<LoginFault>) {
        *self.fault.lock().unwrap_or_else(PoisonError::into_inner) = fault;
    }

    /// Follows the attempts to reconnect, whose errors the client gives only as text.
    pub(super) fn observe(&self, event: &Event) {
        match event {
            Event::Connected => self.set_fault(None),
            Event::ClientError(ClientError::Other(kind)) => self.attempt_failed(kind),
            _ => {}
        }
    }

    /// `kind` is the text of a [`ConnectErrorKind`].
    pub(super) fn attempt_failed(&self, kind: &str) {
        if kind == ConnectErrorKind::AuthorizationViolation.to_string() {
            let file = self.credentials_file.as_ref().or(self.password_file.as_ref());
            let source = file.map(|file| format!(" in {}", file.display())).unwrap_or_default();
            self.set_fault(Some(LoginFault(format!("NATS refuses the login{source} ({kind})"))));
        } else if kind != ConnectErrorKind::Authentication.to_string() {
            // No server got as far as the login, so nothing is known against it.
            self.set_fault(None);
        }
    }
}

async fn read(file: &Path) -> Result<String> {
    let mut text = String::new();
    File::open(file).await?.take(MAX_BYTES + 1).read_to_string(&mut text).await?;
    ensure!(text.len() as u64 <= MAX_BYTES, "it is over the limit of {} MiB", MAX_BYTES >> 20);
    Ok(text)
}

/// Returns the JWT of a `.creds` file, and the nonce signed with its seed. In the file, each is on a line of its own
/// between two lines of dashes.
fn sign(credentials: &str, nonce: &[u8]) -> Result<(String, Vec<u8>)> {
    let lines: Vec<&str> = credentials.lines().map(str::trim).collect();
    let is_word = |line: &str| !line.is_empty() && !line.contains(' ');
    let mut blocks = lines.windows(3).filter_map(|lines| {
        (lines[0].contains("---") && is_word(lines[1]) && lines[2].starts_with("---")).then_some(lines[1])
    });
    let (jwt, seed) = blocks.next().zip(blocks.next()).context("it does not hold a user's JWT and then a seed")?;
    // The library's own message may quote a part of the seed.
    let key = KeyPair::from_seed(seed).ok().context("its seed is not an NKey seed")?;
    Ok((jwt.to_owned(), key.sign(nonce)?))
}

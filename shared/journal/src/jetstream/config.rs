//! The settings for connecting to NATS and for sizing its streams.

use std::{path::PathBuf, time::Duration};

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

//! What differs from cloud to cloud.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::cloud::{Cloud, Habits, Machine, Pool, Taint};
use super::limits::Allowance;

pub(crate) struct Call {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    pub authorization: Option<String>,
    pub is_json: bool,
    pub body: Vec<u8>,
    /// The emulator's own URL, for links.
    pub base_url: String,
}

pub(crate) struct Reply {
    pub status: u16,
    /// Null for none, and a string for plain text.
    pub body: Value,
}

/// What the cloud itself puts on a Node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub provider_id: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub csi_driver: &'static str,
    pub most_volumes: u32,
}

pub(crate) trait Dialect: Send + Sync {
    fn habits(&self) -> &'static Habits;
    fn identity(&self, pool: &Pool, machine: &Machine) -> Identity;
    /// In millionths of a dollar.
    fn charge(&self, machine: &Machine, until: Timestamp) -> u64;

    fn is_authorized(&self, call: &Call, token: &str) -> bool;
    fn answer(&self, cloud: &mut Cloud, call: &Call) -> Reply;
    /// An error in the cloud's shape, with its usual message unless one is given.
    fn error(&self, status: u16, message: Option<&str>) -> Reply;
    fn limit_headers(&self, allowance: &Allowance) -> Vec<(&'static str, u64)>;
}

pub(super) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add((duration.subsec_nanos() > 0).into())
}

//! The trait for what differs between emulated clouds: wire format, labels and billing.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::cloud::{Cloud, CloudRules, Machine, Pool, Taint};
use super::limits::RateLimitStatus;

pub(crate) struct Call {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// The path and the query, as they were sent.
    pub target: String,
    pub authorization: Option<String>,
    pub content_type: Option<String>,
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
pub(crate) struct NodeIdentity {
    pub provider_id: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub csi_driver: &'static str,
    pub max_volumes: u32,
}

pub(crate) trait Dialect: Send + Sync {
    fn rules(&self) -> &'static CloudRules;
    fn identity(&self, pool: &Pool, machine: &Machine) -> NodeIdentity;
    /// What the machine has cost so far, in millionths of a dollar.
    fn charge(&self, machine: &Machine, until: Timestamp) -> u64;

    fn is_authorized(&self, call: &Call, token: &str) -> bool;
    /// Whether the API server answers the calls, in place of [`Self::answer`].
    fn is_kubernetes(&self) -> bool {
        false
    }
    fn answer(&self, cloud: &mut Cloud, call: &Call) -> Reply;
    /// An error in the cloud's shape, with its usual message unless one is given.
    fn error(&self, status: u16, message: Option<&str>) -> Reply;
    fn limit_headers(&self, rate_limit: &RateLimitStatus) -> Vec<(&'static str, u64)>;
}

pub(super) fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs().saturating_add((duration.subsec_nanos() > 0).into())
}

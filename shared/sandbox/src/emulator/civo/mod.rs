//! Civo, written from the calls that its own tools make.

mod bodies;
mod constants;
mod routes;
mod sizes;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

pub(crate) use self::constants::REGION;
pub use self::constants::SECRET_MARK;
use self::routes::coded;
use super::cloud::{Cloud, CloudRules, Machine, MachineState, Pool, Taint};
use super::dialect::{Call, Dialect, NodeIdentity, Reply, whole_seconds};
use super::limits::RateLimitStatus;

pub(super) struct Civo;

static RULES: CloudRules = CloudRules {
    sizes: &sizes::SIZES,
    system_size: Some("g4s.kube.small"),
    drains: false,
    names_are_ids: true,
    frees_quota_late: true,
    // So that one name is often the start of another, as `web-1` is of `web-10`.
    name_suffix: |_, nth| nth.to_string(),
    removal_priority: |machine| {
        usize::from(machine.state != MachineState::Running) + usize::from(!machine.lifecycle.stage.ready)
    },
};

impl Dialect for Civo {
    fn rules(&self) -> &'static CloudRules {
        &RULES
    }

    fn identity(&self, pool: &Pool, machine: &Machine) -> NodeIdentity {
        let region = REGION.to_lowercase();
        let labels = [
            ("kubernetes.civo.com/civo-node-pool", pool.id.as_str()),
            ("kubernetes.civo.com/civo-node-size", &machine.size),
            ("node.kubernetes.io/instance-type", &machine.size),
            ("topology.kubernetes.io/region", &region),
            ("region", &region),
        ];
        let shut_down = || Taint::no_schedule("node.cloudprovider.kubernetes.io/shutdown", "");
        NodeIdentity {
            provider_id: format!("civo://{}", machine.id),
            labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            taints: machine.lifecycle.stage.rebooting.then(shut_down).into_iter().collect(),
            csi_driver: "csi.civo.com",
            max_volumes: 1024,
        }
    }

    /// For each hour that has begun since the machine was ordered, whether or not it ever joined.
    fn charge(&self, machine: &Machine, until: Timestamp) -> u64 {
        let age = Duration::try_from(until.duration_since(machine.created_at)).unwrap_or_default();
        let hours = if machine.lifecycle.stage.named { age.as_secs() / 3600 + 1 } else { 0 };
        machine.lifecycle.size.monthly_price / sizes::HOURS_A_MONTH * hours
    }

    fn is_authorized(&self, call: &Call, token: &str) -> bool {
        call.authorization.as_deref().and_then(|header| header.strip_prefix("bearer ")) == Some(token)
    }

    fn answer(&self, cloud: &mut Cloud, call: &Call) -> Reply {
        routes::answer(cloud, call).map_or_else(|refusal| refusal, |body| Reply { status: 200, body })
    }

    /// Civo has four shapes of error. A message that looks like one of its codes is sent as the code.
    fn error(&self, status: u16, message: Option<&str>) -> Reply {
        let is_code = |text: &str| text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        match (status, message) {
            (_, Some(code)) if is_code(code) => coded(status, code, "The request failed"),
            (_, Some(reason)) => coded(status, "unknown_error", reason),
            (401, None) => Reply { status, body: json!({ "result": "requires_authentication" }) },
            (403, None) => coded(status, "authentication_access_denied", "Access is denied"),
            (404, None) => routes::no_such_page(),
            (429, None) => Reply { status, body: json!("Too Many Requests") },
            (_, None) => Reply { status, body: json!({ "status": status, "error": "Internal Server Error" }) },
        }
    }

    fn limit_headers(&self, rate_limit: &RateLimitStatus) -> Vec<(&'static str, u64)> {
        rate_limit.refused.map(|(_, wait)| ("retry-after", whole_seconds(wait))).into_iter().collect()
    }
}

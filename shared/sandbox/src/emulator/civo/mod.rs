//! Civo, written from the calls that its own tools make.

mod bodies;
mod routes;
mod sizes;

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::cloud::{Cloud, Habits, Machine, MachineState, Pool, Taint};
use super::dialect::{Call, Dialect, Identity, Reply, whole_seconds};
use super::limits::Allowance;

pub(crate) const REGION: &str = "LON1";

/// Every secret in an emulated reply holds this text, so that a leak can be searched for.
pub const SECRET_MARK: &str = "sandbox-secret";

pub(super) struct Civo;

static HABITS: Habits = Habits {
    sizes: &sizes::SIZES,
    system_size: "g4s.kube.small",
    drains: false,
    names_are_ids: true,
    frees_quota_late: true,
    // So that one name is often the start of another, as `web-1` is of `web-10`.
    name_suffix: |_, nth| nth.to_string(),
    dispensable: |machine| usize::from(machine.state != MachineState::Running) + usize::from(!machine.life.stage.ready),
};

fn coded(status: u16, code: &str, reason: &str) -> Reply {
    Reply { status, body: json!({ "code": code, "reason": reason }) }
}

impl Dialect for Civo {
    fn habits(&self) -> &'static Habits {
        &HABITS
    }

    fn identity(&self, pool: &Pool, machine: &Machine) -> Identity {
        let region = REGION.to_lowercase();
        let labels = [
            ("kubernetes.civo.com/civo-node-pool", pool.id.as_str()),
            ("kubernetes.civo.com/civo-node-size", &machine.size),
            ("node.kubernetes.io/instance-type", &machine.size),
            ("topology.kubernetes.io/region", &region),
            ("region", &region),
        ];
        let shut_down = || Taint::no_schedule("node.cloudprovider.kubernetes.io/shutdown", "");
        Identity {
            provider_id: format!("civo://{}", machine.id),
            labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            taints: machine.life.stage.rebooting.then(shut_down).into_iter().collect(),
            csi_driver: "csi.civo.com",
            most_volumes: 1024,
        }
    }

    /// For each hour that has begun since the machine was ordered, whether or not it ever joined.
    fn charge(&self, machine: &Machine, until: Timestamp) -> u64 {
        let age = Duration::try_from(until.duration_since(machine.created_at)).unwrap_or_default();
        let hours = if machine.life.stage.named { age.as_secs() / 3600 + 1 } else { 0 };
        machine.life.size.monthly_price / sizes::HOURS_A_MONTH * hours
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

    fn limit_headers(&self, allowance: &Allowance) -> Vec<(&'static str, u64)> {
        allowance.refused.map(|(_, wait)| ("retry-after", whole_seconds(wait))).into_iter().collect()
    }
}

//! DigitalOcean Kubernetes, written from its API description.

mod bodies;
mod routes;
mod sizes;

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use serde_json::json;

use self::bodies::{REGION, version};
use super::cloud::{Cloud, CloudRules, Machine, Pool, Refusal, Taint};
use super::dialect::{Call, Dialect, NodeIdentity, Reply, whole_seconds};
use super::limits::{RateLimitStatus, Window};

pub(super) struct DigitalOcean;

static RULES: CloudRules = CloudRules {
    sizes: &sizes::SIZES,
    system_size: Some("s-1vcpu-2gb"),
    drains: true,
    names_are_ids: false,
    frees_quota_late: false,
    // Multiplying by an odd number scatters the suffixes and repeats none.
    name_suffix: |number, _| format!("{:05x}", number.wrapping_mul(0x9e377) & 0xfffff),
    // The busiest go: the worst choice for a client that hopes for another.
    removal_priority: |machine| machine.pods.len(),
};

impl Dialect for DigitalOcean {
    fn rules(&self) -> &'static CloudRules {
        &RULES
    }

    fn identity(&self, pool: &Pool, machine: &Machine) -> NodeIdentity {
        let version = version(machine.lifecycle.release);
        let mut labels = vec![
            ("doks.digitalocean.com/node-id", machine.id.as_str()),
            ("doks.digitalocean.com/node-pool-id", &pool.id),
            ("doks.digitalocean.com/node-pool", &pool.spec.name),
            ("doks.digitalocean.com/version", &version),
            ("node.kubernetes.io/instance-type", &machine.size),
            ("beta.kubernetes.io/instance-type", &machine.size),
            ("topology.kubernetes.io/region", REGION),
            ("failure-domain.beta.kubernetes.io/region", REGION),
            ("region", REGION),
        ];
        let mut taints = Vec::new();
        if let Some(gpus) = &pool.size.gpus {
            labels.push(("doks.digitalocean.com/gpu-brand", gpus.vendor));
            labels.push(("doks.digitalocean.com/gpu-model", gpus.model));
            taints.push(Taint::no_schedule(&gpus.resource(), ""));
        }
        if machine.size.ends_with("-spot") {
            labels.push(("doks.digitalocean.com/capacity-type", "spot"));
        }
        NodeIdentity {
            provider_id: format!("digitalocean://{}", machine.number),
            labels: labels.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
            taints,
            csi_driver: "dobs.csi.digitalocean.com",
            max_volumes: 15,
        }
    }

    /// By the second from when it was ready, but at least a minute and at least a cent.
    fn charge(&self, machine: &Machine, until: Timestamp) -> u64 {
        let Some(ready_at) = machine.ready_at else { return 0 };
        let used = Duration::try_from(until.duration_since(ready_at)).unwrap_or_default();
        (machine.lifecycle.size.monthly_price * whole_seconds(used).max(60) / (sizes::HOURS_A_MONTH * 3600)).max(10_000)
    }

    fn is_authorized(&self, call: &Call, token: &str) -> bool {
        call.authorization.as_deref().and_then(|header| header.strip_prefix("Bearer ")) == Some(token)
    }

    fn answer(&self, cloud: &mut Cloud, call: &Call) -> Reply {
        if routes::scopes(call).into_iter().any(|scope| cloud.settings.missing_scopes.contains(scope)) {
            return self.error(403, None);
        }
        routes::answer(cloud, call).unwrap_or_else(|refusal| match refusal {
            Refusal::NotFound(_) => self.error(404, None),
            Refusal::Quota { wanted } => self.error(
                422,
                Some(&format!("cannot create {wanted} additional nodes: not enough available droplet limit")),
            ),
            Refusal::Invalid(_) | Refusal::SoldOut(_) | Refusal::LastWorker => {
                self.error(422, Some(&refusal.to_string()))
            }
        })
    }

    fn error(&self, status: u16, message: Option<&str>) -> Reply {
        let (id, usual) = match status {
            400 => ("bad_request", "The request could not be understood."),
            401 => ("unauthorized", "Unable to authenticate you."),
            403 => ("forbidden", "You are not authorized to perform this operation."),
            404 => ("not_found", "The resource you requested could not be found."),
            422 => ("unprocessable_entity", "The request is not valid."),
            429 => ("too_many_requests", "API rate limit exceeded."),
            503 => ("service_unavailable", "The service is unavailable."),
            _ => ("server_error", "Unexpected server-side error."),
        };
        Reply { status, body: json!({ "id": id, "message": message.unwrap_or(usual) }) }
    }

    fn limit_headers(&self, rate_limit: &RateLimitStatus) -> Vec<(&'static str, u64)> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut headers = vec![
            ("ratelimit-limit", rate_limit.hourly.into()),
            ("ratelimit-remaining", rate_limit.remaining as u64),
            ("ratelimit-reset", whole_seconds(now.saturating_add(rate_limit.reset))),
        ];
        if let Some((Window::Minute, wait)) = rate_limit.refused {
            headers.push(("retry-after", whole_seconds(wait)));
        }
        headers
    }
}

//! How the emulated cloud behaves.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Provider;
use super::cloud::Taint;

/// The defaults are a healthy cloud. Settings about new machines leave those that exist as they are.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// It is read once, at the start.
    pub provider: Provider,
    /// The only token that is accepted.
    pub token: String,
    /// The scopes that the token lacks on DigitalOcean.
    #[serde(default)]
    pub missing_scopes: BTreeSet<String>,
    /// The most machines that the account may have.
    pub quota: u32,
    /// The most machines that one cluster may have.
    pub most_nodes: u32,
    /// The most CPUs that the account's machines may have together.
    pub cpu_quota: u32,
    /// How long a deleted machine still counts against Civo's quota.
    #[serde(with = "duration")]
    pub quota_freed_after: Duration,
    pub calls_per_minute: u32,
    pub calls_per_hour: u32,
    /// The most entries on a page, whatever the caller asks for.
    pub page_size: usize,

    /// From the order of a machine until its Node is ready. The Node registers half way.
    #[serde(with = "duration")]
    pub boot: Duration,
    /// How much longer each machine of an order takes than the one before it.
    #[serde(with = "duration")]
    pub stagger: Duration,
    /// How each sold-out size behaves, by its name.
    #[serde(default)]
    pub sold_out: BTreeMap<String, SoldOut>,
    /// Sizes, or `*`, whose new machines run but never register a Node.
    #[serde(default)]
    pub never_join: BTreeSet<String>,
    /// By size: what new Nodes have, in place of the documented figures.
    #[serde(default)]
    pub allocatable: BTreeMap<String, Allocatable>,
    /// From a ready Node until it shows its GPUs.
    #[serde(with = "duration")]
    pub gpu_delay: Duration,
    pub gpus_never_show: bool,
    /// The cluster has DRA drivers in place of device plugins, so GPUs show in ResourceSlices.
    pub gpus_by_claims: bool,
    /// Put on new Nodes, and removed `startup_taint_for` after they are ready.
    pub startup_taint: Option<Taint>,
    #[serde(with = "duration")]
    pub startup_taint_for: Duration,
    #[serde(with = "duration")]
    pub reboot: Duration,

    /// How long the cloud's own drain respects PodDisruptionBudgets.
    #[serde(with = "duration")]
    pub drain_timeout: Duration,
    /// From a drained machine until it is gone.
    #[serde(with = "duration")]
    pub deletion: Duration,
    pub deletions_hang: bool,
    /// Whether deleting a node lowers its pool's count only once the machine is gone.
    pub count_falls_late: bool,

    /// Pods whose `namespace/name` starts with one of these run, but are not ready.
    #[serde(default)]
    pub unready_pods: BTreeSet<String>,
    /// How long a pod runs before it is ready.
    #[serde(with = "duration")]
    pub pod_start: Duration,
    /// How long a deleted pod takes to stop, up to its grace period.
    #[serde(with = "duration")]
    pub pod_termination: Duration,

    /// Whether a pool update that leaves out labels or tags clears them.
    pub wipe_omitted: bool,
    pub refuse_duplicate_names: bool,
    pub refuse_empty_new_pools: bool,
    /// Whether Civo refuses to make or scale a pool while any machine is being built or deleted.
    pub refuse_while_scaling: bool,
    /// Whether pools that the cloud does not scale have a node template.
    pub templates: bool,
    /// Whether replies carry fields that no client knows.
    pub unknown_fields: bool,
}

/// How it shows that a size is sold out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SoldOut {
    /// The order is refused.
    Refused,
    /// The order is refused, and the list of sizes says so beforehand.
    Unavailable,
    /// The order is taken, and its machines stay in provisioning.
    Stuck,
    /// The order is taken, and its machines fall into a state that the cloud does not document.
    Failed,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Allocatable {
    pub cpu_millis: Option<u32>,
    pub memory_mib: Option<u32>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            provider: Provider::default(),
            token: format!("sandbox_{}", hex::encode(rand::random::<[u8; 24]>())),
            missing_scopes: BTreeSet::new(),
            quota: 500,
            most_nodes: 512,
            cpu_quota: 1_000_000,
            quota_freed_after: Duration::from_secs(2),
            calls_per_minute: 1_000_000,
            calls_per_hour: 1_000_000,
            page_size: 200,
            boot: Duration::from_secs(2),
            stagger: Duration::ZERO,
            sold_out: BTreeMap::new(),
            never_join: BTreeSet::new(),
            allocatable: BTreeMap::new(),
            gpu_delay: Duration::from_millis(500),
            gpus_never_show: false,
            gpus_by_claims: false,
            startup_taint: None,
            startup_taint_for: Duration::from_secs(2),
            reboot: Duration::from_secs(2),
            drain_timeout: Duration::from_secs(120),
            deletion: Duration::from_millis(500),
            deletions_hang: false,
            count_falls_late: false,
            unready_pods: BTreeSet::new(),
            pod_start: Duration::ZERO,
            pod_termination: Duration::ZERO,
            wipe_omitted: false,
            refuse_duplicate_names: true,
            refuse_empty_new_pools: false,
            refuse_while_scaling: false,
            templates: true,
            unknown_fields: false,
        }
    }
}

/// Durations as text, such as `1m 30s`.
pub(super) mod duration {
    use std::time::Duration;

    use jiff::SignedDuration;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub(crate) fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer
            .collect_str(&format_args!("{:#}", SignedDuration::try_from(*duration).unwrap_or(SignedDuration::MAX)))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let text = String::deserialize(deserializer)?;
        let duration = text.parse::<SignedDuration>().ok().and_then(|duration| duration.try_into().ok());
        duration.ok_or_else(|| D::Error::custom(format!("{text:?} is not a duration such as 2s or 500ms")))
    }
}

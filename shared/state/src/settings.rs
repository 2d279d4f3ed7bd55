//! The settings that decisions depend on. Each service journals its own, so a replay needs no configuration.

use loadline_types::{
    Money, Period, is_default,
    tenant::{CreditPolicy, ExemptNamespaces, WebhookPolicy},
};
use serde::{Deserialize, Serialize};

use crate::Identity;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Settings {
    pub identity: Identity,
    pub dry_run: bool,
    pub max_hourly_cost: Option<Money>,
    pub periods: Periods,
    pub demands: loadline_types::demand::DemandLimits,
    /// `None` with no credit service.
    pub credits: Option<CreditPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub webhook: Option<WebhookPolicy>,
    #[serde(skip_serializing_if = "is_default")]
    pub exempt_namespaces: ExemptNamespaces,
}

macro_rules! periods {
    ($($(#[doc = $doc:literal])+ $field:ident $(stored_as $stored:literal)?, $key:literal = $default:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(default)]
        pub struct Periods {
            $($(#[doc = $doc])+ $(#[serde(rename = $stored)])? pub $field: Period,)+
        }

        impl Periods {
            const DEFAULT: Self = Self { $($field: $default,)+ };
            /// Each period's key in `loadline.yaml`, with what it means.
            pub const KEYS: &[(&str, &str)] = &[$(($key, concat!($($doc),+)),)+];

            pub fn by_key(&mut self, key: &str) -> Option<&mut Period> {
                match key {
                    $($key => Some(&mut self.$field),)+
                    _ => None,
                }
            }
        }
    };
}

// Each is a field, then its name in journals if that differs, then its key in `loadline.yaml`.
periods! {
    /// How often an observer says that its watches are up to date.
    alive, "alive" = Period::secs(30);
    /// How long after that its watch cache can be trusted.
    stale, "stale" = Period::secs(90);
    /// How long a replica waits for a silent leader before it becomes the leader.
    lease, "lease" = Period::secs(30);
    /// The quiet that closes a batch of pending pods.
    batch_quiet, "batchQuiet" = Period::millis(250);
    /// The same, while an owner is still creating its pods.
    batch_creating, "batchCreating" = Period::secs(2);
    /// The longest that a batch stays open.
    batch_max, "batchMax" = Period::secs(10);
    /// How long a proposal or an approval is valid, if it is not acted on.
    plan_valid_for stored_as "approval", "approval" = Period::mins(2);
    /// How long a cloud call with no clear answer may still take effect.
    max_cloud_call_delay stored_as "doubt", "doubt" = Period::secs(60);
    /// The first back-off for a size, a drain or a pod that failed. It doubles, up to six times this.
    initial_backoff stored_as "set_aside", "setAside" = Period::mins(5);
    /// How often the cloud is read when nothing is under way.
    cloud_idle, "cloudIdle" = Period::secs(60);
    /// How often it is read while something is.
    cloud_busy, "cloudBusy" = Period::secs(5);
    /// How long pods get to land on the node that was provisioned for them.
    landing, "landing" = Period::secs(60);
    /// How long a pod may wait beside room that seems to fit it, before the scheduler is believed.
    mismatch, "mismatch" = Period::mins(2);
    /// The longest that a new node is kept cordoned for steering.
    max_steering_cordon stored_as "hold", "hold" = Period::mins(3);
    /// The least time between two passes over the whole cluster.
    review, "review" = Period::secs(10);
    /// How long a node's taint stands before it is deleted, plus a thirtieth of this for each 50 unbound pods.
    taint_settle, "taintSettle" = Period::secs(30);
    /// How long a drain may make no progress before it is aborted.
    drain, "drain" = Period::mins(5);
    /// How long nothing is removed after a cloud upgrade.
    after_upgrade, "afterUpgrade" = Period::mins(15);
    /// How long nothing is removed after the API server was out of reach.
    after_outage, "afterOutage" = Period::mins(3);
    /// How long nothing is removed after the journal was wiped or restored.
    after_reset, "afterReset" = Period::mins(10);
    /// The unit that a cloud which bills by the started hour really bills by.
    billing_hour, "billingHour" = Period::mins(60);
    /// How long a rebooted node gets to work again.
    reboot, "reboot" = Period::mins(10);
    /// The longest time between two checkpoints.
    checkpoint, "checkpoint" = Period::mins(24 * 60);
    /// A node that turns unhealthy within this of its reboot moves on to the next step.
    relapse, "relapse" = Period::mins(24 * 60);
    /// How often the metrics of workloads are read.
    metrics, "metrics" = Period::secs(15);
    /// How long a member that could not get nodes for a workload is given no more of it.
    migration, "migration" = Period::mins(10);
    /// How long a size is taken to need to start, until one has been seen to.
    assumed_start, "assumedStart" = Period::mins(5);
    /// The length of the day whose rhythm is learned. Only a test or a demonstration changes it.
    day, "day" = Period::mins(24 * 60);
}

impl Periods {
    /// How long a new node is watched, to see whether it is used.
    pub fn trial(&self) -> Period {
        self.initial_backoff.times(2)
    }
}

impl Default for Periods {
    fn default() -> Self {
        Self::DEFAULT
    }
}

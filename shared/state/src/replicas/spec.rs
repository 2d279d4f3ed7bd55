//! What an autoscaler asks for.

use std::{fmt, sync::Arc};

use loadline_types::{Key, Period, Timestamp};
use serde::{Deserialize, Serialize};

/// An autoscaler of any kind, as `Kind.group/namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(transparent)]
pub struct AutoscalerId(Arc<str>);

impl AutoscalerId {
    pub const OURS: &str = "WorkloadAutoscaler.loadline.dev";
    pub const HPA: &str = "HorizontalPodAutoscaler.autoscaling";

    pub fn new(kind: &str, key: &Key) -> Self {
        Self(format!("{kind}/{key}").into())
    }

    /// `Kind.group`.
    pub fn kind(&self) -> &str {
        self.0.split_once('/').map_or("", |(kind, _)| kind)
    }

    pub fn key(&self) -> Key {
        self.0.split_once('/').map_or("", |(_, key)| key).into()
    }
}

impl fmt::Display for AutoscalerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind().split('.').next().unwrap_or_default(), self.key())
    }
}

/// An object in the autoscaler's namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Target", default)]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub key: Key,
}

impl Target {
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    /// The same for every version of its API.
    pub fn identity(&self) -> String {
        format!("{}.{}/{}", self.kind, self.group(), self.key)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Autoscaler", default)]
pub struct Autoscaler {
    pub uid: String,
    pub created: Timestamp,
    pub generation: i64,
    pub target: Target,
    pub min: u32,
    /// The federation mode, as it was written.
    pub federation: Option<String>,
    pub refuses_to_follow: bool,
    /// The hub that made this autoscaler, if it is a copy.
    pub hub: Option<String>,
    /// The UID of the object that controls it.
    pub controller: Option<String>,
    /// The autoscaler was created to run the centralized HPA of the same name.
    pub runs_hpa: bool,
    /// A hash of the content that a copy in a member must have.
    pub digest: u64,
    /// For an autoscaler that loadline created, the digest of its original.
    pub made_from: Option<u64>,
    /// `None` for the kinds that another controller runs.
    pub scaling: Option<Scaling>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Scaling", default)]
pub struct Scaling {
    pub min: u32,
    pub max: u32,
    pub mode: Mode,
    pub lead: Period,
    pub up: Direction,
    pub down: Direction,
    pub providers: Vec<Provider>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Mode")]
pub enum Mode {
    #[default]
    Auto,
    Preview,
    Paused,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Direction", default)]
pub struct Direction {
    pub disabled: bool,
    pub gray: Option<Gray>,
}

/// A gradual rollout of a change: `percent` of it at once, and as much again each `interval`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Gray")]
pub struct Gray {
    pub percent: u32,
    pub interval: Period,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Provider")]
pub struct Provider {
    pub name: String,
    pub priority: i32,
    pub ceiling: bool,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Source")]
pub enum Source {
    Static(u32),
    Cron(Vec<CronRule>),
    /// With a hash of the spec that its `HorizontalPortrait` should have.
    Portrait(u64),
    /// The same, for a portrait that the built-in forecaster fills in.
    Learned(u64),
    Metrics(Metrics),
    Invalid(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.CronRule", default)]
pub struct CronRule {
    pub name: String,
    pub start: String,
    /// With `None`, the rule is a step and not a window.
    pub end: Option<String>,
    pub time_zone: Option<String>,
    pub replicas: u32,
}

/// A `HorizontalPortrait`: a forecast of the replica count, which another controller writes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Portrait", default)]
pub struct Portrait {
    /// The autoscaler is this object's controller.
    pub owned: bool,
    /// A hash of its spec.
    pub digest: u64,
    pub forecast: Option<Forecast>,
    pub expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Forecast")]
pub enum Forecast {
    Static(u32),
    Cron(Vec<CronRule>),
    /// In the order given.
    Series(Vec<(Timestamp, u32)>),
    Invalid(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Metrics", default)]
pub struct Metrics {
    pub metrics: Vec<Metric>,
    pub behavior: Option<Behavior>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Metric")]
pub struct Metric {
    pub name: String,
    pub source: MetricSource,
    pub goal: Goal,
    /// `None` leaves it to the kind of source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub across_clusters: Option<Aggregation>,
}

impl Metric {
    /// Whether the metric is sampled from the workload's own pods, and so has no value without one.
    pub fn is_about_pods(&self) -> bool {
        matches!(self.source, MetricSource::Resource { .. } | MetricSource::Pods { .. })
    }

    /// Whether the workload's pods must be listed. The average of any other value goes by the scale's replicas.
    pub fn needs_pod_list(&self) -> bool {
        self.is_about_pods() || !matches!(self.goal, Goal::Average(_))
    }
}

/// How the values that several clusters have for one metric become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Aggregation")]
pub enum Aggregation {
    Max,
    Sum,
}

/// Selectors are in the form that a query takes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.MetricSource")]
pub enum MetricSource {
    Resource {
        container: Option<String>,
    },
    Pods {
        selector: String,
    },
    Object {
        selector: String,
        object: Target,
    },
    External {
        selector: String,
    },
    /// The metric's name is the server's.
    Prometheus {
        query: String,
    },
}

/// Values are in thousandths, and above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Goal")]
pub enum Goal {
    Utilization(u32),
    Average(i64),
    Value(i64),
}

/// An HPA's `behavior`, with its defaults filled in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Behavior")]
pub struct Behavior {
    pub up: Pace,
    pub down: Pace,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Pace")]
pub struct Pace {
    pub window: Period,
    /// In thousandths.
    pub tolerance: i64,
    pub select: Select,
    pub limits: Vec<PaceLimit>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.Select")]
pub enum Select {
    Max,
    Min,
    Disabled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "replicas.PaceLimit")]
pub struct PaceLimit {
    pub percent: bool,
    pub value: u32,
    pub period: Period,
}

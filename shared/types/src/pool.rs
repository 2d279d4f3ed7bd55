//! The `CapacityPool` and `SizeCatalog` resources, validated and with their defaults filled in.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{
    Labels, Money, Node, Period, RemoveReason, Repair, Resources, Share, Taint, Timestamp, Window,
    demand::HeadroomEntry, is_default,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Pool {
    pub name: String,
    pub generation: i64,
    /// What is wrong with the spec. An invalid pool scales neither up nor down.
    pub invalid: Option<String>,
    /// Globs of size names. If empty: the adopted node pools' sizes, or else every size without a GPU.
    pub sizes: Vec<String>,
    /// Globs of size names that are never bought.
    #[serde(skip_serializing_if = "is_default")]
    pub exclude_sizes: Vec<String>,
    /// The least and the most CPU and memory of a size. An amount that is left out has no bound.
    #[serde(skip_serializing_if = "is_default")]
    pub min_size: Resources,
    #[serde(skip_serializing_if = "is_default")]
    pub max_size: Resources,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub startup_taints: Vec<Taint>,
    pub min_nodes: u32,
    pub max_nodes: u32,
    pub adopt: Vec<String>,
    /// The name of the `Tenant` that has its nodes to itself.
    pub tenant: Option<String>,
    pub headroom: Vec<HeadroomEntry>,
    /// Further controllers, as `Kind.group`, that recreate an evicted pod. One pool's word holds for the whole cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub owner_kinds: Vec<String>,
    /// Further schedulers that place pods as kube-scheduler does. One pool's word holds for the whole cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler_names: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub max_node_age: Option<Period>,
    /// The field manager that last wrote its spec.
    #[serde(skip_serializing_if = "is_default")]
    pub manager: Option<String>,
    pub scale_up: ScaleUp,
    pub scale_down: ScaleDown,
    /// If unset, loadline's own node pools get the defaults, and adopted ones get no repair.
    pub repair: Option<Repair>,
    /// The status that the resource shows now.
    pub status: Option<PoolStatus>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            name: "default".to_owned(),
            generation: 0,
            invalid: None,
            sizes: Vec::new(),
            exclude_sizes: Vec::new(),
            min_size: Resources::default(),
            max_size: Resources::default(),
            labels: Labels::new(),
            taints: Vec::new(),
            startup_taints: Vec::new(),
            min_nodes: 0,
            max_nodes: 50,
            adopt: Vec::new(),
            tenant: None,
            headroom: Vec::new(),
            owner_kinds: Vec::new(),
            scheduler_names: Vec::new(),
            max_node_age: None,
            manager: None,
            scale_up: ScaleUp::default(),
            scale_down: ScaleDown::default(),
            repair: None,
            status: None,
        }
    }
}

impl Pool {
    /// Why the node must go, whatever the `scaleDown` policy.
    pub fn must_lose(&self, node: &Node, now: Timestamp) -> Option<RemoveReason> {
        let has_expired = node.created.zip(self.max_node_age).is_some_and(|(created, age)| created + age <= now);
        node.requested_disruption.map(|_| RemoveReason::Requested).or(has_expired.then_some(RemoveReason::Expired))
    }

    /// Whether the size passes `sizes`, if there are any, and the guard rails.
    pub fn allows_size(&self, size: &Size) -> bool {
        (self.sizes.is_empty() || self.names_size(&size.name))
            && !self.exclude_sizes.iter().any(|glob| WildMatch::new(glob).matches(&size.name))
            && self.min_size.iter().all(|(name, least)| size.nominal(name) >= least)
            && self.max_size.iter().all(|(name, most)| size.nominal(name) <= most)
    }

    /// A spot size can be taken away at any time, so only a glob that says `spot` matches one.
    pub fn names_size(&self, size: &str) -> bool {
        let may_match = |glob: &&String| !is_spot(size) || glob.contains("spot");
        self.sizes.iter().filter(may_match).any(|glob| WildMatch::new(glob).matches(size))
    }
}

pub fn is_spot(size: &str) -> bool {
    size.ends_with("-spot")
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ScaleUp {
    pub enabled: bool,
    pub pending_for: Period,
    pub cooldown: Period,
    pub timeout: Period,
    pub steer: bool,
    pub forecast: bool,
}

impl Default for ScaleUp {
    fn default() -> Self {
        Self {
            enabled: true,
            pending_for: Period::ZERO,
            cooldown: Period::ZERO,
            timeout: Period::mins(15),
            steer: true,
            forecast: true,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Policy {
    #[default]
    Consolidate,
    WhenEmpty,
    Never,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ScaleDown {
    pub policy: Policy,
    /// How long a node must have been unneeded.
    pub after: Period,
    /// How long scale-down waits after the pool's last scale-up or removal.
    pub cooldown: Period,
    pub below_cpu: u32,
    pub below_memory: u32,
    pub min_saving: u32,
    pub at_once: Share,
    pub windows: Vec<Window>,
    pub evict_empty_dir: bool,
    pub keep_single_replicas: bool,
    pub assumed_requests: Resources,
    pub eviction_cost: Money,
    pub guide_scale_in: bool,
}

impl Default for ScaleDown {
    fn default() -> Self {
        Self {
            policy: Policy::Consolidate,
            after: Period::mins(10),
            cooldown: Period::ZERO,
            below_cpu: 100,
            below_memory: 100,
            min_saving: 10,
            at_once: Share::Percent(10),
            windows: Vec::new(),
            evict_empty_dir: false,
            keep_single_replicas: false,
            assumed_requests: Resources::from_iter([(Resources::CPU, 100), (Resources::MEMORY, 200 << 20)]),
            eviction_cost: Money::from_millionths(8_000),
            guide_scale_in: true,
        }
    }
}

/// A `Ready` condition, without its timestamp.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Condition {
    pub generation: i64,
    pub ready: bool,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PoolStatus {
    pub condition: Condition,
    pub nodes: u32,
    /// Nodes that are being provisioned, and cannot take pods yet.
    pub arriving: u32,
    pub hourly_cost: Money,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Catalog {
    pub name: String,
    pub generation: i64,
    /// What is wrong with its spec. Such a catalogue has no sizes.
    pub invalid: Option<String>,
    /// Each field that is set overrides the provider's.
    pub sizes: Vec<Size>,
    pub status: Option<Condition>,
}

/// A machine size, or instance type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Size {
    pub name: String,
    pub price: Option<Money>,
    pub allocatable: Resources,
    /// The CPU and memory that it is sold with, if the provider tells them.
    #[serde(skip_serializing_if = "is_default")]
    pub capacity: Resources,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The cloud does not sell it here now; its price still counts for the nodes that have it.
    pub withdrawn: bool,
}

impl Size {
    fn nominal(&self, resource: &str) -> i64 {
        Some(self.capacity.get(resource)).filter(|amount| *amount > 0).unwrap_or_else(|| self.allocatable.get(resource))
    }

    /// A size's GPUs may show only in its taint.
    pub fn has_gpu(&self) -> bool {
        self.allocatable.has_gpu() || self.taints.iter().any(|taint| Resources::is_gpu(&taint.key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_glob_that_spells_it_out_matches_a_spot_size() {
        let matches =
            |glob: &str| Pool { sizes: vec![glob.to_owned()], ..Pool::default() }.names_size("gpu-b300x1-spot");
        assert_eq!(["*", "gpu-*", "gpu-*-spot", "gpu-b300x1-spot"].map(matches), [false, false, true, true]);
    }

    #[test]
    fn guard_rails_go_by_what_a_size_is_sold_with_and_else_by_its_allocatable() {
        let cpus = |count: i64| Resources::from_iter([(Resources::CPU, count * 1_000)]);
        let pool =
            Pool { min_size: cpus(2), max_size: cpus(8), exclude_sizes: vec!["*-amd".to_owned()], ..Pool::default() };
        let sold = |name: &str, count| Size { name: name.into(), capacity: cpus(count), ..Size::default() };
        let allowed = [1, 2, 8, 16].map(|count| pool.allows_size(&Size { allocatable: cpus(1), ..sold("s", count) }));
        assert_eq!(allowed, [false, true, true, false]);
        assert!(pool.allows_size(&Size { allocatable: cpus(4), ..Size::default() }));
        assert!(!pool.allows_size(&sold("s-amd", 4)));
    }
}

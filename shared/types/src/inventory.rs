//! What the cloud reports: its machine sizes, its node pools, and how it names and bills them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    AttachLimits, Cluster, Labels, Money, Node, NodeTemplate, Pool, Resources, Size, Taint, digest, is_default, keys,
};

/// How one provider names and bills things, in one region.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "Conventions", default)]
pub struct ProviderCapabilities {
    /// The name to display, such as `DigitalOcean`.
    pub provider: String,
    /// The labels that every node gets, such as its region.
    pub labels: Labels,
    /// The label that holds the name of a node's node pool.
    pub pool_label: Option<String>,
    /// The label that holds the ID of a node's machine.
    pub machine_label: Option<String>,
    /// Further labels that differ from node to node, and so are not copied from a running node to a planned one.
    #[serde(rename = "unshared_labels")]
    pub node_specific_labels: Vec<String>,
    /// The limits that are assumed until a real node reports its own.
    pub attach_limits: AttachLimits,
    /// The most hours that a month is billed for.
    pub monthly_hours: u32,
    /// Each started hour is paid in full.
    pub bills_by_hour: bool,
    /// The least that a node is billed for, in time and in money.
    pub least_billed: (crate::Period, Money),
    /// The account's quota is on CPUs and memory too, so a refusal of one size says nothing of smaller ones.
    pub quota_by_size: bool,
    /// A reboot is a supported repair, and so the first step by default.
    pub reboots_first: bool,
    /// The Deployment in `kube-system` that is the cloud's own autoscaler, where no flag on a pool shows it.
    #[serde(rename = "rival_deployment")]
    pub cloud_autoscaler_deployment: Option<String>,
    /// One node must stay in some node pool that the cloud's own autoscaler does not manage.
    #[serde(rename = "keeps_a_fixed_node", skip_serializing_if = "is_default")]
    pub needs_a_non_autoscaled_node: bool,
    /// loadline cannot create node pools. Each is a size of its own, and no label on a Node names it.
    #[serde(skip_serializing_if = "is_default")]
    pub adopts_only: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub cannot_reboot: bool,
    /// The count falls before a machine's deletion begins, so it never includes one that is being deleted.
    #[serde(rename = "count_falls_first", skip_serializing_if = "is_default")]
    pub target_drops_before_delete: bool,
    /// An upgrade replaces one node pool's machines at a time, and only that one has a `shrink_blocker` meanwhile.
    #[serde(skip_serializing_if = "is_default")]
    pub upgrades_by_node_pool: bool,
}

/// A group of identical machines, as the cloud reports it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename = "CloudPool", default)]
pub struct NodePool {
    pub id: String,
    pub name: String,
    pub size: String,
    /// How many machines the cloud is aiming for.
    pub target: u32,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    /// The cloud's own autoscaler manages this node pool.
    pub autoscaled: bool,
    /// That autoscaler's minimum and maximum, if the cloud tells them.
    pub bounds: Option<(u32, u32)>,
    pub machines: Vec<Machine>,
    /// Changes whenever its next machine would be made differently. Empty where that cannot happen.
    #[serde(rename = "template", skip_serializing_if = "is_default")]
    pub template_hash: String,
    /// Why loadline must not change its count now. It follows "because".
    #[serde(rename = "hands_off", skip_serializing_if = "is_default")]
    pub provider_resize_blocker: Option<String>,
    /// Why a lower count could take another machine than the chosen one. It follows "because".
    #[serde(skip_serializing_if = "is_default")]
    pub shrink_blocker: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Machine {
    /// The ID that the cloud's delete call takes.
    pub id: String,
    /// Its Node's `spec.providerID`, once the cloud knows it.
    pub provider_id: Option<String>,
    pub state: MachineState,
    /// Set only by the providers whose bill depends on it.
    pub created: Option<crate::Timestamp>,
    /// What the provider says of a machine that is not built yet.
    #[serde(skip_serializing_if = "is_default")]
    pub delay: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum MachineState {
    #[default]
    Provisioning,
    Running,
    Deleting,
    Failed(String),
}

const NAME_PREFIX: &str = "ll-";

impl NodePool {
    /// The name for a pool's machines of one size. A change of labels or taints gives another name.
    pub fn name_for(pool: &str, size: &str, labels: &Labels, taints: &[Taint]) -> String {
        let mut taints = taints.to_vec();
        taints.sort();
        // The cloud adds a suffix to make a hostname, which holds 63 characters.
        let part = |text: &str| -> String {
            text.chars()
                .take(20)
                .map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' })
                .collect()
        };
        format!("{NAME_PREFIX}{}-{}-{:08x}", part(pool), part(size), digest(&(pool, size, labels, taints)) >> 32)
    }

    /// The `CapacityPool` that loadline made it for.
    pub fn created_for_capacity_pool(&self) -> Option<&str> {
        self.labels.get(keys::POOL).filter(|_| self.name.starts_with(NAME_PREFIX)).map(String::as_str)
    }

    /// The `CapacityPool` that it belongs to. Of several that adopt it, the first by name has it.
    pub fn owner<'a>(&self, cluster: &'a Cluster) -> Option<&'a Pool> {
        let maker = self.created_for_capacity_pool().and_then(|name| cluster.pools.get(name));
        maker.or_else(|| cluster.pools.values().find(|pool| pool.adopt.contains(&self.name))).map(Arc::as_ref)
    }

    /// Why loadline must not change its count now: the provider says so, or another autoscaler has it.
    pub fn resize_blocker(&self) -> Option<String> {
        match &self.provider_resize_blocker {
            Some(why) => Some(format!("the node pool {} is left alone because {why}", self.name)),
            None => self.autoscaled.then(|| format!("the cloud's own autoscaler manages the node pool {}", self.name)),
        }
    }

    pub fn machine(&self, id: &str) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.id == id)
    }

    /// Counts only what the cloud reports. `State::machines_by_pool` adds the purchases that are under way.
    pub fn count(&self) -> MachineCount {
        let deleting = self.machines.iter().filter(|machine| machine.state == MachineState::Deleting).count() as u32;
        let listed = self.machines.len() as u32 - deleting;
        MachineCount { listed, deleting, not_yet_listed: self.target.saturating_sub(listed), approved: 0 }
    }

    /// The machines that cost money now, or will.
    pub fn billable(&self) -> u32 {
        self.count().total()
    }
}

/// How many machines a node pool has, or has on order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MachineCount {
    /// Listed by the cloud, and not being deleted.
    pub listed: u32,
    pub deleting: u32,
    /// Ordered, and not listed. A cloud that lowers its count late shows a machine here too while it is being deleted.
    pub not_yet_listed: u32,
    /// Approved, and not known to be ordered.
    pub approved: u32,
}

impl MachineCount {
    /// The count that every limit applies to.
    pub fn total(self) -> u32 {
        [self.deleting, self.not_yet_listed, self.approved].into_iter().fold(self.listed, u32::saturating_add)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CloudInventory {
    #[serde(rename = "conventions")]
    pub capabilities: ProviderCapabilities,
    /// The provider's own list, before any `SizeCatalog`.
    pub sizes: BTreeMap<String, Size>,
    /// By name. A checkpoint stores them as events.
    #[serde(skip)]
    pub node_pools: BTreeMap<String, Arc<NodePool>>,
    /// The allocatable resources of the newest real node of each size.
    pub measured: BTreeMap<String, Resources>,
    /// The volume attach limits that real nodes report.
    pub attach_limits: AttachLimits,
    /// By pool: the labels that its new nodes get only after they have joined, and that a DaemonSet selects by.
    pub gained_labels: BTreeMap<String, Labels>,
    /// By node pool: the most devices of each DeviceClass that a real node has published.
    pub devices: BTreeMap<String, Resources>,
    /// By node pool, where the provider does not tell what its nodes get.
    pub node_templates: BTreeMap<String, NodeTemplate>,
}

impl CloudInventory {
    /// Why none of the node pool's machines can be deleted now. It follows "because".
    pub fn delete_blocker<'a>(&self, node_pool: &'a NodePool) -> Option<&'a str> {
        // The missing machine would absorb the lower count.
        let is_short = self.capabilities.target_drops_before_delete && node_pool.count().not_yet_listed > 0;
        node_pool.shrink_blocker.as_deref().or(is_short.then_some("it has fewer machines than it wants"))
    }

    /// Corrects the estimate for a node's size. Devices are kept apart, as they depend on what else is installed.
    pub fn learn(&mut self, node: &Node) {
        let Some(size) = self.size_of(node).map(str::to_owned) else { return };
        let part = |wanted: fn(&str) -> bool| node.allocatable.iter().filter(|(name, _)| wanted(name)).collect();
        let (own, devices): (Resources, Resources) =
            (part(|name| !Resources::is_extended(name)), part(Resources::is_device_class));
        if !devices.is_empty()
            && let Some(node_pool) = self.node_pool_name_of(node)
        {
            self.devices.entry(node_pool).or_default().raise_to(&devices);
        }
        if own.get(Resources::CPU) > 0 && own.get(Resources::MEMORY) > 0 {
            self.measured.insert(size, own);
        }
    }

    fn node_pool_name_of(&self, node: &Node) -> Option<String> {
        let labelled = self.capabilities.pool_label.as_ref().and_then(|key| node.label(key));
        labelled.or_else(|| Some(&self.pool_of(node)?.name)).map(str::to_owned)
    }

    pub fn size_of<'a>(&'a self, node: &'a Node) -> Option<&'a str> {
        self.pool_of(node).map(|pool| pool.size.as_str()).or_else(|| node.label(keys::SIZE))
    }

    /// Goes by the Node's label where there is one, so it also works for a Node whose machine is not listed.
    pub fn pool_of(&self, node: &Node) -> Option<&NodePool> {
        let found = if self.capabilities.adopts_only {
            let id = Some(node.provider_id.as_ref()?);
            self.node_pools.values().find(|pool| pool.machines.iter().any(|machine| machine.provider_id.as_ref() == id))
        } else {
            self.node_pools.get(node.label(self.capabilities.pool_label.as_ref()?)?)
        };
        found.map(Arc::as_ref)
    }

    /// Whether the cloud would refuse to delete this node pool's machine, as the last one outside its own autoscaler.
    pub fn has_last_fixed_machine(&self, node_pool: &str) -> bool {
        let mut fixed = self.node_pools.values().filter(|pool| !pool.autoscaled);
        self.capabilities.needs_a_non_autoscaled_node
            && fixed.all(|pool| pool.count().listed == u32::from(pool.name == node_pool))
    }

    /// The `CapacityPool` that a node belongs to.
    pub fn owner_of<'a>(&self, cluster: &'a Cluster, node: &Node) -> Option<&'a Pool> {
        let labelled = || cluster.pools.get(node.label(keys::POOL)?).map(Arc::as_ref);
        labelled().or_else(|| self.pool_of(node)?.owner(cluster))
    }

    /// The provider's sizes, corrected by the catalogues in name order, and then by real nodes.
    pub fn corrected_sizes(&self, cluster: &Cluster) -> BTreeMap<String, Size> {
        let mut sizes = self.sizes.clone();
        for entry in cluster.catalogs.values().flat_map(|catalog| &catalog.sizes) {
            let size = sizes.entry(entry.name.clone()).or_insert_with(|| entry.clone());
            size.price = entry.price.or(size.price);
            size.allocatable.overlay(&entry.allocatable);
            size.labels.extend(entry.labels.clone());
        }
        for size in sizes.values_mut() {
            if let Some(measured) = self.measured.get(&size.name) {
                size.allocatable.overlay(measured);
            }
            if size.allocatable.get(Resources::PODS) == 0 {
                size.allocatable.set(Resources::PODS, KUBELET_MAX_PODS);
            }
        }
        sizes
    }

    /// The price in [`Self::corrected_sizes`].
    pub fn price(&self, cluster: &Cluster, size: &str) -> Option<Money> {
        let entries = cluster.catalogs.values().flat_map(|catalog| &catalog.sizes);
        entries.rev().chain(self.sizes.get(size)).filter(|entry| entry.name == size).find_map(|entry| entry.price)
    }
}

/// The kubelet's default.
const KUBELET_MAX_PODS: i64 = 110;

//! The kinds of node that can be provisioned, each modelled from its pool and the size catalogue.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    AttachLimits, CloudInventory, Cluster, Labels, Money, Node, NodePool, Pool, Resources, Size, Taint, is_spot, keys,
    node::is_startup_taint,
};

/// Deprecated labels that nodes still get, and that older manifests select by. Each has the value of the second.
const BETA_LABELS: [(&str, &str); 3] = [
    ("beta.kubernetes.io/os", keys::OS),
    ("beta.kubernetes.io/arch", keys::ARCH),
    ("beta.kubernetes.io/instance-type", keys::SIZE),
];

/// One size in one pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Offer {
    pub pool: String,
    pub size: String,
    /// The node pool to grow or create.
    pub node_pool: String,
    pub adopted: bool,
    pub price: Option<Money>,
    /// Every label of such a node but its hostname.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub attach_limits: AttachLimits,
    /// Why no such node can be provisioned now.
    pub unavailable: Option<crate::PendingCause>,
}

impl Offer {
    /// A node of this offer, as it will be once it has started.
    pub fn node(&self, name: &str) -> Node {
        let mut labels = self.labels.clone();
        labels.insert(keys::HOSTNAME.to_owned(), name.to_owned());
        Node {
            name: name.to_owned(),
            labels,
            taints: self.taints.clone(),
            allocatable: self.allocatable.clone(),
            ..Node::default()
        }
    }
}

/// The labels that loadline asks the cloud to put on a pool's nodes of one size.
pub fn cloud_labels(cluster: &Cluster, pool: &Pool, size: &str) -> Labels {
    let entries = cluster.catalogs.values().flat_map(|catalog| &catalog.sizes).filter(|entry| entry.name == size);
    let mut labels: Labels = entries.flat_map(|entry| entry.labels.clone()).collect();
    labels.extend(pool.labels.clone());
    labels.insert(keys::POOL.to_owned(), pool.name.clone());
    if let Some(owner) = cluster.owner_of(pool) {
        let own =
            [(keys::TENANT, owner.name.as_str()), (keys::ORG, owner.id.org()), (keys::PROJECT, owner.id.project())];
        labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }
    labels
}

pub(crate) fn node_pool_name(cluster: &Cluster, pool: &Pool, size: &str) -> String {
    NodePool::name_for(&pool.name, size, &cloud_labels(cluster, pool, size), &pool.taints)
}

/// Whether the pool's spec lets loadline make a node pool of this size.
pub(crate) fn may_create_size(pool: &Pool, size: &Size) -> bool {
    pool.allows_size(size)
        && (!pool.sizes.is_empty() || pool.adopt.is_empty() && !size.has_gpu() && !is_spot(&size.name))
}

pub struct OfferBuilder<'a> {
    cluster: &'a Cluster,
    inventory: &'a CloudInventory,
    pub(crate) sizes: BTreeMap<String, Size>,
    common: Labels,
    attach_limits: AttachLimits,
}

impl<'a> OfferBuilder<'a> {
    pub fn new(cluster: &'a Cluster, inventory: &'a CloudInventory) -> Self {
        let sizes = inventory.corrected_sizes(cluster);
        let mut common = shared_labels(cluster, inventory, &sizes);
        common.insert(keys::OS.to_owned(), "linux".to_owned());
        common.insert(keys::ARCH.to_owned(), "amd64".to_owned());
        common.extend(inventory.capabilities.labels.clone());
        let mut attach_limits = inventory.capabilities.attach_limits.clone();
        attach_limits.extend(inventory.attach_limits.clone());
        let mut live = AttachLimits::new();
        for (driver, limit) in cluster.node_drivers.values().flat_map(|drivers| &drivers.limits) {
            live.entry(driver.clone()).and_modify(|least| *least = (*least).min(*limit)).or_insert(*limit);
        }
        attach_limits.extend(live);
        Self { cluster, inventory, sizes, common, attach_limits }
    }

    /// The offers in pool order, with each pool's adopted node pools first.
    pub(crate) fn offers(&self) -> Vec<Offer> {
        let mut offers = Vec::new();
        for pool in self.cluster.pools.values().filter(|pool| pool.invalid.is_none() && !self.cluster.lacks_owner(pool))
        {
            let adopted: Vec<&NodePool> = (pool.adopt.iter().collect::<BTreeSet<_>>().into_iter())
                .filter_map(|name| self.inventory.node_pools.get(name).map(AsRef::as_ref))
                .filter(|node_pool| node_pool.owner(self.cluster).is_some_and(|owner| owner.name == pool.name))
                .collect();
            let is_available = |node_pool: &&&NodePool| {
                self.sizes.get(&node_pool.size).is_some_and(|size| !size.withdrawn && pool.allows_size(size))
            };
            offers
                .extend(adopted.iter().filter(is_available).filter_map(|node_pool| self.of_node_pool(pool, node_pool)));
            if self.inventory.capabilities.adopts_only {
                continue;
            }
            // A node pool of our own beside an adopted one is only worth having for the pool's labels and taints.
            let covered = |size: &Size| {
                pool.labels.is_empty()
                    && pool.taints.is_empty()
                    && adopted.iter().any(|node_pool| node_pool.size == size.name)
            };
            for size in
                self.sizes.values().filter(|size| !size.withdrawn && may_create_size(pool, size) && !covered(size))
            {
                let labels = cloud_labels(self.cluster, pool, &size.name);
                let name = NodePool::name_for(&pool.name, &size.name, &labels, &pool.taints);
                offers.push(self.build_offer(&pool.name, size, name, &labels, &pool.taints));
            }
        }
        offers
    }

    /// The offer for one more node in an existing node pool.
    pub fn of_node_pool(&self, pool: &Pool, node_pool: &NodePool) -> Option<Offer> {
        let mut size = self.sizes.get(&node_pool.size)?.clone();
        // A catalogue's labels reach only the node pools that are made with them. Where none is made, they describe.
        if !self.inventory.capabilities.adopts_only {
            size.labels = self.inventory.sizes.get(&node_pool.size).map(|size| size.labels.clone()).unwrap_or_default();
        }
        if let Some(learned) = self.inventory.node_templates.get(&node_pool.name) {
            size.labels.extend(learned.labels.clone());
            size.taints.extend(learned.taints.iter().filter(|it| !is_startup_taint(it, &pool.startup_taints)).cloned());
        }
        let offer = self.build_offer(&pool.name, &size, node_pool.name.clone(), &node_pool.labels, &node_pool.taints);
        Some(Offer { adopted: node_pool.created_for_capacity_pool() != Some(&pool.name), ..offer })
    }

    fn build_offer(
        &self,
        pool: &str,
        size: &Size,
        node_pool: String,
        own_labels: &Labels,
        own_taints: &[Taint],
    ) -> Offer {
        let mut labels = self.common.clone();
        labels.extend(self.inventory.capabilities.pool_label.clone().map(|key| (key, node_pool.clone())));
        if !self.inventory.capabilities.adopts_only {
            labels.insert(keys::SIZE.to_owned(), size.name.clone());
        }
        labels.extend(size.labels.clone());
        labels.extend(own_labels.clone());
        for (beta, current) in BETA_LABELS {
            labels.extend(labels.get(current).map(|value| (beta.to_owned(), value.clone())));
        }
        let overridden =
            |taint: &Taint| own_taints.iter().any(|own| own.key == taint.key && own.effect == taint.effect);
        let taints = size.taints.iter().filter(|taint| !overridden(taint)).chain(own_taints).cloned().collect();
        Offer {
            pool: pool.to_owned(),
            size: size.name.clone(),
            node_pool,
            adopted: false,
            price: size.price,
            labels,
            taints,
            allocatable: size.allocatable.clone(),
            attach_limits: self.attach_limits.clone(),
            unavailable: None,
        }
    }
}

/// Labels that every real node has, and that no pool or size accounts for.
fn shared_labels(cluster: &Cluster, inventory: &CloudInventory, sizes: &BTreeMap<String, Size>) -> Labels {
    let mut nodes = cluster.nodes.values();
    let Some(first) = nodes.next() else { return Labels::new() };
    let mut shared = first.labels.clone();
    for node in nodes {
        shared.retain(|key, value| node.labels.get(key) == Some(value));
    }
    let declared = declared_keys(cluster, inventory, sizes);
    // One node is no evidence that a label comes with every node, unless Kubernetes itself sets it.
    let credible = |key: &str| cluster.nodes.len() > 1 || key.contains("kubernetes.io/");
    let is_node_specific = |key: &str| key.starts_with("node-role.") || key.ends_with("/instance-type");
    shared.retain(|key, _| !declared.contains(key.as_str()) && credible(key) && !is_node_specific(key));
    shared
}

/// The keys of the labels that come with a pool, a size or one node, and so say nothing of other nodes.
pub fn declared_keys<'a>(
    cluster: &'a Cluster,
    inventory: &'a CloudInventory,
    sizes: &'a BTreeMap<String, Size>,
) -> BTreeSet<&'a str> {
    let capabilities = &inventory.capabilities;
    (cluster.pools.values().map(|pool| &pool.labels))
        .chain(inventory.node_pools.values().map(|pool| &pool.labels))
        .chain(sizes.values().map(|size| &size.labels))
        .flat_map(Labels::keys)
        .chain(
            capabilities.pool_label.iter().chain(&capabilities.machine_label).chain(&capabilities.node_specific_labels),
        )
        .map(String::as_str)
        .chain([keys::HOSTNAME, keys::POOL, keys::SIZE, keys::EXCLUDE_FROM_BALANCERS])
        .collect()
}

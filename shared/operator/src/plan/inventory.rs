//! What the cloud's API would say, pieced together from a built-in list of sizes and the nodes' labels.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::Context;
use loadline_cloud::{DEFAULT_PROVIDER, PROVIDERS, StaticPriceList, keys_with_static_prices, provider_of_nodes};
use loadline_types::{
    CloudInventory, Cluster, Labels, Machine, MachineState, Node, NodePool, Object, Pool, ProviderCapabilities, Size,
    Taint, is_spot, keys,
};

const SIZE_LABELS: [&str; 2] = [keys::SIZE, "beta.kubernetes.io/instance-type"];
const REGION_LABELS: [&str; 3] =
    ["region", "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"];

pub(super) fn provider(name: &str) -> anyhow::Result<StaticPriceList> {
    loadline_cloud::static_prices(name).with_context(|| {
        format!(
            "--provider: there are no built-in sizes for {name:?}; use {}, or give a SizeCatalog",
            keys_with_static_prices()
        )
    })
}

/// The provider that the nodes name, else the default.
pub(super) fn provider_of(cluster: &Cluster) -> StaticPriceList {
    let known =
        provider_of_nodes(cluster).into_iter().chain([DEFAULT_PROVIDER]).find_map(|provider| provider.static_prices);
    known.map_or_else(StaticPriceList::default, |static_prices| static_prices())
}

/// Builds the inventory, and adds to the cluster the `CapacityPool`s that a plan assumes.
pub(super) fn build(
    cluster: &mut Cluster,
    provider: StaticPriceList,
    with_built_in: bool,
    all_nodes: bool,
) -> CloudInventory {
    let mut inventory = CloudInventory { capabilities: provider.capabilities, ..CloudInventory::default() };
    if with_built_in {
        inventory.sizes = provider.sizes.into_iter().map(|size| (size.name.clone(), size)).collect();
    }
    add_node_pools(cluster, &mut inventory);
    learn_sizes(cluster, &mut inventory);
    if all_nodes {
        adopt_all(cluster, &inventory);
    }
    if cluster.pools.is_empty() {
        cluster.insert(Object::Pool(Arc::default()));
    }
    // A node with a `CapacityPool`'s label is in that pool, whatever its node pool is called.
    inventory
        .node_pools
        .retain(|_, node_pool| node_pool.owner(cluster).is_some() || !node_pool.labels.contains_key(keys::POOL));
    inventory
}

fn add_node_pools(cluster: &mut Cluster, inventory: &mut CloudInventory) {
    let Some(pool_label) = inventory.capabilities.pool_label.clone() else { return };
    let mut groups: BTreeMap<String, Vec<&Node>> = BTreeMap::new();
    for node in cluster.nodes.values_mut() {
        let Some(name) = node.label(&pool_label).map(str::to_owned) else { continue };
        let node = Arc::make_mut(node);
        node.provider_id.get_or_insert_with(|| format!("node://{}", node.name));
        groups.entry(name).or_default().push(node);
    }
    let region = shared_labels(groups.values().flatten().copied());
    inventory.capabilities.labels.extend(region.into_iter().filter(|(key, _)| REGION_LABELS.contains(&key.as_str())));
    for (name, nodes) in groups {
        inventory.node_pools.insert(name.clone(), Arc::new(node_pool(name, &nodes, &inventory.capabilities)));
    }
}

fn shared_labels<'a>(mut nodes: impl Iterator<Item = &'a Node>) -> Labels {
    let mut shared = nodes.next().map(|node| node.labels.clone()).unwrap_or_default();
    nodes.for_each(|node| shared.retain(|key, value| node.labels.get(key) == Some(value)));
    shared
}

/// A node pool is assumed to set the labels and taints that all its nodes have, and that nothing else explains.
fn node_pool(name: String, nodes: &[&Node], capabilities: &ProviderCapabilities) -> NodePool {
    let mut labels = shared_labels(nodes.iter().copied());
    let mut size_labels = PROVIDERS.iter().filter_map(|provider| provider.size_label).chain(SIZE_LABELS);
    let size = size_labels.find_map(|key| labels.get(key)).cloned();
    let domain = capabilities.pool_label.as_deref().and_then(|key| key.split_inclusive('/').next());
    labels.retain(|key, _| {
        let is_providers =
            domain.is_some_and(|domain| key.starts_with(domain)) || capabilities.labels.contains_key(key);
        let is_kubelets = key.contains("kubernetes.io/") && !key.starts_with("node-role.") && !key.ends_with("/zone");
        !is_providers && !is_kubelets && !capabilities.node_specific_labels.contains(key)
    });
    let lasting = |taint: &&Taint| !taint.is_transient() && nodes.iter().all(|node| node.taints.contains(taint));
    let machine = |node: &&Node| Machine {
        id: node.name.clone(),
        provider_id: node.provider_id.clone(),
        state: MachineState::Running,
        ..Machine::default()
    };
    NodePool {
        id: name.clone(),
        name,
        size: size.unwrap_or_default(),
        target: nodes.len().try_into().unwrap_or(u32::MAX),
        labels,
        taints: nodes.iter().take(1).flat_map(|node| &node.taints).filter(lasting).cloned().collect(),
        machines: nodes.iter().map(machine).collect(),
        ..NodePool::default()
    }
}

/// Real nodes correct the built-in estimates, newest last. A SizeCatalog's figures win, since the user is asking about
/// those.
fn learn_sizes(cluster: &Cluster, inventory: &mut CloudInventory) {
    let mut nodes: Vec<_> = cluster.nodes.values().collect();
    nodes.sort_by_key(|node| node.created);
    nodes.into_iter().for_each(|node| inventory.learn(node));
    for stated in cluster.catalogs.values().flat_map(|catalog| &catalog.sizes) {
        if let Some(measured) = inventory.measured.get_mut(&stated.name) {
            stated.allocatable.iter().for_each(|(name, _)| measured.set(name, 0));
        }
    }
}

/// Creates a `CapacityPool` for each node pool that has none.
pub(super) fn adopt_all(cluster: &mut Cluster, inventory: &CloudInventory) {
    let sizes = inventory.corrected_sizes(cluster);
    for node_pool in inventory.node_pools.values() {
        let labelled = node_pool.labels.get(keys::POOL).is_some_and(|pool| cluster.pools.contains_key(pool));
        if labelled || node_pool.owner(cluster).is_some() {
            continue;
        }
        let mut name = node_pool.name.clone();
        while cluster.pools.contains_key(&name) {
            name.push_str("-adopted");
        }
        let mut labels = node_pool.labels.clone();
        labels.remove(keys::POOL);
        let usual = Pool::default();
        cluster.insert(Object::Pool(Arc::new(Pool {
            name,
            sizes: relatives(&sizes, node_pool).collect(),
            labels,
            taints: node_pool.taints.clone(),
            max_nodes: usual.max_nodes.max(node_pool.target.saturating_mul(2)),
            adopt: vec![node_pool.name.clone()],
            ..usual
        })));
    }
}

/// The sizes of the node pool's family.
pub(super) fn relatives<'a>(
    sizes: &'a BTreeMap<String, Size>,
    node_pool: &'a NodePool,
) -> impl Iterator<Item = String> {
    let own = sizes.get(&node_pool.size).map(family);
    let is_related = move |size: &&Size| Some(family(size)) == own && is_spot(&size.name) == is_spot(&node_pool.size);
    sizes.values().filter(is_related).map(|size| size.name.clone())
}

/// Sizes of one family start alike, as `s-2vcpu-4gb` and `s-8vcpu-16gb` do, and have the same model of GPU, if any.
fn family(size: &Size) -> (&str, Option<&Labels>) {
    let prefix = size.name.split_once(['-', '.']).map_or("", |(prefix, _)| prefix);
    (prefix, size.has_gpu().then_some(&size.labels))
}

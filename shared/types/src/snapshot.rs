//! The planner's input: the cluster, the offers, and every node with its phase and pool.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use crate::{
    AttachLimits, CloudInventory, Cluster, Key, Labels, Machine, MachineState, Money, Node, NodePool, Offer, Pool,
    Readiness, RemoveReason, Resources, Size, Timestamp,
    devices::Devices,
    keys,
    offer::{OfferBuilder, may_create_size, node_pool_name},
};

#[derive(Clone, Debug)]
pub struct Snapshot<'a> {
    pub cluster: &'a Cluster,
    pub offers: Vec<Offer>,
    /// Every size that is known, whether or not a pool offers it.
    pub sizes: Arc<BTreeMap<String, Size>>,
    /// Real nodes in name order, then the nodes that are being provisioned.
    pub hosts: Vec<Host>,
    /// By pool: the machines that count against `maxNodes` but are not in `hosts`, such as those that never joined.
    pub hostless: BTreeMap<String, u32>,
    /// By pool: the labels that a new node is expected to gain. They count for DaemonSets, but not for placing a pod.
    pub gained_labels: BTreeMap<String, Labels>,
    /// The most hours that a month is billed for.
    pub monthly_hours: u32,
    pub now: Timestamp,
}

/// A node that exists, or is being provisioned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// In the phases `Starting` and `Coming`, this is the node as it will be once it has started.
    pub node: Arc<Node>,
    pub phase: Phase,
    pub attach_limits: AttachLimits,
    /// `None` for a node outside every pool.
    pub member: Option<PoolMember>,
    /// Pending pods that an earlier plan has assigned to this node.
    pub reserved: Vec<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Proposed or ordered, with no Node yet. It counts as free capacity, less what its DaemonSets need.
    Coming,
    /// Registered but not yet usable. It counts as free capacity, less what its missing DaemonSet pods need.
    Starting,
    Running,
    /// Not ready. It takes no pods.
    Down,
    /// Being removed. It takes no pods.
    Leaving,
}

/// The pool that a node belongs to, with the node's size and price.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolMember {
    pub pool: String,
    pub size: String,
    pub price: Option<Money>,
    /// What a node of its size should have.
    pub expected: Arc<Resources>,
    pub machine: Option<MachineRef>,
    /// Why the node must go, even if that saves nothing.
    pub drift: Option<RemoveReason>,
    /// A node was bought in its place, for a disruption that was then aborted.
    pub is_already_replaced: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MachineRef {
    #[serde(rename = "cloud_pool")]
    pub node_pool: String,
    pub id: String,
}

impl MachineRef {
    pub fn parts(&self) -> (&str, &str) {
        (&self.node_pool, &self.id)
    }
}

impl Host {
    /// A node of this offer that has not registered yet.
    pub fn coming(name: &str, offer: &Offer) -> Self {
        let member = PoolMember {
            pool: offer.pool.clone(),
            size: offer.size.clone(),
            price: offer.price,
            expected: offer.allocatable.clone().into(),
            ..PoolMember::default()
        };
        Self {
            node: Arc::new(offer.node(name)),
            phase: Phase::Coming,
            attach_limits: offer.attach_limits.clone(),
            member: Some(member),
            reserved: Vec::new(),
        }
    }
}

/// This map is never iterated, so hash order cannot affect a decision.
type Index<'a> = HashMap<&'a str, (&'a NodePool, &'a Machine)>;

/// Finds a Node's machine by exact ID, never by part of a name.
pub struct MachineIndex<'a> {
    inventory: &'a CloudInventory,
    by_id: OnceCell<Index<'a>>,
    by_provider_id: Index<'a>,
}

fn index<'a>(inventory: &'a CloudInventory, key: impl Fn(&'a Machine) -> Option<&'a str>) -> Index<'a> {
    let mut index = Index::with_capacity(inventory.node_pools.values().map(|pool| pool.machines.len()).sum());
    for pool in inventory.node_pools.values() {
        index.extend(pool.machines.iter().filter_map(|machine| Some((key(machine)?, (pool.as_ref(), machine)))));
    }
    index
}

impl<'a> MachineIndex<'a> {
    pub fn new(inventory: &'a CloudInventory) -> Self {
        Self {
            inventory,
            by_id: OnceCell::new(),
            by_provider_id: index(inventory, |machine| machine.provider_id.as_deref()),
        }
    }

    pub fn of(&self, node: &Node) -> Option<(&'a NodePool, &'a Machine)> {
        let exact = node.provider_id.as_deref().and_then(|id| self.by_provider_id.get(id));
        // The label serves only until both sides know the provider ID: a kubelet can set its own labels.
        let labelled = || {
            let id = node.label(self.inventory.capabilities.machine_label.as_deref()?)?;
            let found = self.by_id.get_or_init(|| index(self.inventory, |machine| Some(&machine.id))).get(id)?;
            (found.1.provider_id.is_none() || node.provider_id.is_none()).then_some(found)
        };
        exact.or_else(labelled).copied()
    }
}

impl<'a> Snapshot<'a> {
    pub fn new(cluster: &'a Cluster, inventory: &CloudInventory, now: Timestamp) -> Self {
        let offer_builder = OfferBuilder::new(cluster, inventory);
        let (mut offers, devices) = (offer_builder.offers(), Devices::learn(cluster, inventory, now));
        offers
            .iter_mut()
            .for_each(|offer| devices.add_to(&mut offer.allocatable, &offer.pool, &offer.size, &offer.node_pool));
        let machines = MachineIndex::new(inventory);
        let default_limits = offers.first().map(|offer| offer.attach_limits.clone()).unwrap_or_default();
        let of_node_pool = |node_pool: &'_ NodePool| {
            let pool = node_pool.owner(cluster)?;
            Some((pool, pool_member(cluster, &offer_builder, pool, &node_pool.size, Some(node_pool))))
        };
        let members: BTreeMap<&str, (&Pool, PoolMember)> = inventory
            .node_pools
            .values()
            .filter_map(|node_pool| Some((node_pool.name.as_str(), of_node_pool(node_pool)?)))
            .collect();
        let mut hosts = Vec::with_capacity(cluster.nodes.len());
        for node in cluster.nodes.values() {
            let machine = machines.of(node);
            let (pool, member) = match machine {
                Some((node_pool, machine)) => members.get(node_pool.name.as_str()).map(|(pool, member)| {
                    let machine = Some(MachineRef { node_pool: node_pool.name.clone(), id: machine.id.clone() });
                    (*pool, PoolMember { machine, ..member.clone() })
                }),
                None => node.label(keys::POOL).and_then(|name| cluster.pools.get(name)).map(|pool| {
                    (
                        pool.as_ref(),
                        pool_member(cluster, &offer_builder, pool, node.label(keys::SIZE).unwrap_or_default(), None),
                    )
                }),
            }
            .unzip();
            let asked = pool.filter(|pool| pool.invalid.is_none()).and_then(|pool| pool.must_lose(node, now));
            let member = member.map(|member| PoolMember { drift: asked.or(member.drift), ..member });
            let mut host = Host {
                node: Arc::clone(node),
                phase: if node.readiness == Readiness::Ready { Phase::Running } else { Phase::Down },
                attach_limits: cluster
                    .node_drivers
                    .get(&node.name)
                    .map(|drivers| drivers.limits.clone())
                    .unwrap_or_default(),
                member,
                reserved: Vec::new(),
            };
            let deleted = machine.is_some_and(|(_, machine)| machine.state == MachineState::Deleting);
            if node.deleting || node.removal_taint_expires_at.is_some() || deleted {
                host.phase = Phase::Leaving;
            } else if let Some(started) = once_started(node, pool, host.member.as_ref(), &devices, now) {
                host.node = Arc::new(started);
                host.phase = Phase::Starting;
                host.attach_limits = default_limits.clone().into_iter().chain(host.attach_limits).collect();
            }
            hosts.push(host);
        }
        let (gained_labels, monthly_hours) = (inventory.gained_labels.clone(), inventory.capabilities.monthly_hours);
        let sizes = Arc::new(offer_builder.sizes);
        Self { cluster, offers, sizes, hosts, hostless: BTreeMap::new(), gained_labels, monthly_hours, now }
    }

    /// A copy with another cluster and other hosts, and with no offers.
    pub fn with<'b>(&self, cluster: &'b Cluster, hosts: Vec<Host>) -> Snapshot<'b> {
        let (hostless, gained_labels) = (self.hostless.clone(), self.gained_labels.clone());
        Snapshot {
            cluster,
            offers: Vec::new(),
            sizes: Arc::clone(&self.sizes),
            hosts,
            hostless,
            gained_labels,
            monthly_hours: self.monthly_hours,
            now: self.now,
        }
    }

    pub fn pool_of(&self, host: &Host) -> Option<&'a Pool> {
        self.cluster.pools.get(&host.member.as_ref()?.pool).map(Arc::as_ref)
    }
}

/// The node as it will be, if it is still starting. It counts as starting until its pool's `scaleUp.timeout` has
/// passed.
fn once_started(
    node: &Node,
    pool: Option<&Pool>,
    member: Option<&PoolMember>,
    devices: &Devices<'_>,
    now: Timestamp,
) -> Option<Node> {
    let (pool, member) = pool.zip(member)?;
    let is_young = node.created.is_none_or(|created| now < created + pool.scale_up.timeout);
    if !is_young || node.readiness == Readiness::Unknown {
        return None;
    }
    let mut expected = Resources::clone(&member.expected);
    let node_pool = member.machine.as_ref().map_or("", |machine| &machine.node_pool);
    devices.add_to(&mut expected, &pool.name, &member.size, node_pool);
    let unfinished = node.cordoned_until.is_some() || node.still_lacks(&pool.startup_taints, &expected).is_some();
    unfinished.then(|| node.once_started(&pool.startup_taints, &expected))
}

/// The part of a `PoolMember` that all nodes of one size, or of one node pool, have in common.
fn pool_member(
    cluster: &Cluster,
    offer_builder: &OfferBuilder<'_>,
    pool: &Pool,
    name: &str,
    node_pool: Option<&NodePool>,
) -> PoolMember {
    let size = offer_builder.sizes.get(name);
    let own = node_pool.filter(|node_pool| node_pool.created_for_capacity_pool() == Some(&pool.name));
    let has_drifted = own.zip(size).is_some_and(|(node_pool, size)| {
        let is_outdated = !may_create_size(pool, size) || node_pool_name(cluster, pool, name) != node_pool.name;
        is_outdated && pool.invalid.is_none() && !cluster.lacks_owner(pool) && !pool.adopt.contains(&node_pool.name)
    });
    PoolMember {
        pool: pool.name.clone(),
        size: name.to_owned(),
        price: size.and_then(|size| size.price),
        expected: size.map(|size| size.allocatable.clone()).unwrap_or_default().into(),
        machine: None,
        drift: has_drifted.then_some(RemoveReason::Drifted),
        is_already_replaced: false,
    }
}

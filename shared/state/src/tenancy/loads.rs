//! What the pods on each node request, and whose they are.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::{Arc, LazyLock},
};

use loadline_types::{
    Cluster, Money, Node, Pod, PodRole, PodShape, Resources,
    tenant::{Payers, TenantId, Tenants, apportion, shares, weight},
};
use serde::{Deserialize, Serialize};

use super::{Charge, Line, ledger::CostLedger};

/// Far more than any node has. It keeps sums from saturating, after which a pod could not be subtracted again.
const MAX_POD_REQUEST: i64 = 1 << 46;

/// A namespace, and the tenant that its pods name themselves. Unlike a pod's tenant, it never changes.
type Origin = (Arc<str>, Option<TenantId>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Load {
    pods: i64,
    weight: i64,
    /// Pods that come with every node. They pay for what they request, and for no idle capacity.
    daemons: i64,
    daemon_weight: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct NodeLoad {
    by_origin: BTreeMap<Origin, Load>,
    requested: BTreeMap<String, i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Usage {
    /// The tenant whose account these requests are counted in.
    tenant: TenantId,
    requested: BTreeMap<String, i64>,
    nodes: BTreeSet<Arc<str>>,
}

/// It has nearly one entry for each pod, so its names are shared, and its parts are shared with the copy that a review
/// runs on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct Loads {
    nodes: BTreeMap<Arc<str>, Arc<NodeLoad>>,
    origins: BTreeMap<Origin, Arc<Usage>>,
}

/// What a pod counts for against limits, its pod slot included.
pub fn counted_requests(requests: &Resources) -> impl Iterator<Item = (&str, i64)> {
    requests.iter().map(|(name, amount)| (name, amount.min(MAX_POD_REQUEST))).chain([(Resources::PODS, 1)])
}

fn add<'a>(sums: &mut BTreeMap<String, i64>, amounts: impl Iterator<Item = (&'a str, i64)>, sign: i64) {
    for (name, amount) in amounts {
        match sums.get_mut(name) {
            Some(sum) if sum.wrapping_add(sign * amount) == 0 => drop(sums.remove(name)),
            Some(sum) => *sum = sum.wrapping_add(sign * amount),
            None => drop(sums.insert(name.to_owned(), sign * amount)),
        }
    }
}

fn tenant_of<'a>(origin: &'a Origin, tenants: &'a Tenants) -> &'a TenantId {
    origin.1.as_ref().unwrap_or_else(|| tenants.of_namespace(&origin.0))
}

fn origin_of(pod: &Pod, shape: &PodShape) -> Origin {
    (pod.key.namespace().into(), shape.tenant.clone())
}

fn counts_against_limits(pod: &Pod, shape: &PodShape) -> bool {
    shape.role == PodRole::Workload && pod.terminating.is_none()
}

pub(super) fn shape_of<'a>(cluster: &'a Cluster, pod: &Pod) -> &'a PodShape {
    static UNKNOWN: LazyLock<PodShape> = LazyLock::new(PodShape::default);
    cluster.shape(pod.shape).unwrap_or(&UNKNOWN)
}

impl Usage {
    fn add(&mut self, ledger: &mut CostLedger, shape: &PodShape, sign: i64) {
        add(&mut self.requested, counted_requests(&shape.requests), sign);
        add(&mut ledger.account(&self.tenant).requested, counted_requests(&shape.requests), sign);
    }
}

impl Loads {
    /// Follows one pod as it is created, changed or deleted.
    pub(super) fn update(&mut self, ledger: &mut CostLedger, cluster: &Cluster, old: Option<&Pod>, new: Option<&Pod>) {
        // A pod that keeps its node and its shape, as when it begins to terminate, takes the same room as before.
        if let Some((old, new)) = old.zip(new).filter(|(old, new)| (old.node(), old.shape) == (new.node(), new.shape)) {
            let shape = shape_of(cluster, new);
            let sign = i64::from(counts_against_limits(new, shape)) - i64::from(counts_against_limits(old, shape));
            if sign != 0
                && new.node().is_some()
                && let Some(usage) = self.origins.get_mut(&origin_of(new, shape))
            {
                Arc::make_mut(usage).add(ledger, shape, sign);
            }
            return;
        }
        old.into_iter().for_each(|old| self.count(ledger, cluster, old, -1));
        new.into_iter().for_each(|new| self.count(ledger, cluster, new, 1));
    }

    /// Puts a pod on its node, or with a `sign` of -1, takes it off.
    fn count(&mut self, ledger: &mut CostLedger, cluster: &Cluster, pod: &Pod, sign: i64) {
        let Some(name) = pod.node() else { return };
        let shape = shape_of(cluster, pod);
        let mut usage = match self.origins.entry(origin_of(pod, shape)) {
            Entry::Occupied(known) => known,
            Entry::Vacant(new) => {
                let tenant = tenant_of(new.key(), &cluster.tenants).clone();
                new.insert_entry(Arc::new(Usage { tenant, requested: BTreeMap::new(), nodes: BTreeSet::new() }))
            }
        };
        let mut node = match self.nodes.entry(name.into()) {
            Entry::Occupied(known) => known,
            Entry::Vacant(new) => new.insert_entry(Arc::default()),
        };

        let on_node = Arc::make_mut(node.get_mut());
        add(&mut on_node.requested, counted_requests(&shape.requests), sign);
        let load = match on_node.by_origin.get_mut(usage.key()) {
            Some(load) => load,
            None => on_node.by_origin.entry(usage.key().clone()).or_default(),
        };
        let first = *load == Load::default();
        let (pods, sum) = if shape.role == PodRole::Workload || shape.keeps_node {
            (&mut load.pods, &mut load.weight)
        } else {
            (&mut load.daemons, &mut load.daemon_weight)
        };
        (*pods, *sum) = (*pods + sign, sum.wrapping_add(sign * weight(&shape.requests)));
        let last = !first && *load == Load::default();
        if last {
            on_node.by_origin.remove(usage.key());
        }

        let used = Arc::make_mut(usage.get_mut());
        if counts_against_limits(pod, shape) {
            used.add(ledger, shape, sign);
        }
        if first {
            used.nodes.insert(Arc::clone(node.key()));
        } else if last {
            used.nodes.remove(name);
            if used.nodes.is_empty() {
                usage.remove();
            }
            if node.get().by_origin.is_empty() {
                node.remove();
            }
        }
    }

    /// Follows a change of tenant in one namespace, or in any. Returns the affected nodes.
    pub(super) fn reassign(
        &mut self,
        ledger: &mut CostLedger,
        tenants: &Tenants,
        namespace: Option<&str>,
    ) -> Vec<String> {
        let mut nodes = Vec::new();
        let from: Origin = (namespace.unwrap_or_default().into(), None);
        for (origin, usage) in self.origins.range_mut(from..).take(if namespace.is_some() { 1 } else { usize::MAX }) {
            let tenant = tenant_of(origin, tenants);
            if *tenant != usage.tenant {
                for (account, sign) in [(&usage.tenant, -1), (tenant, 1)] {
                    let amounts = usage.requested.iter().map(|(name, amount)| (name.as_str(), *amount));
                    add(&mut ledger.account(account).requested, amounts, sign);
                }
                Arc::make_mut(usage).tenant = tenant.clone();
                nodes.extend(usage.nodes.iter().map(ToString::to_string));
            }
        }
        nodes
    }

    pub(super) fn is_in_use(&self, node: &str) -> bool {
        self.nodes.get(node).is_some_and(|node| node.by_origin.values().any(|load| load.pods > 0))
    }

    pub(super) fn requested(&self, node: &str, resource: &str) -> i64 {
        self.nodes.get(node).and_then(|node| node.requested.get(resource)).copied().unwrap_or(0)
    }

    /// Splits a node's price by line, in order. Idle capacity goes to its `owners`, else to its pods' tenants in
    /// proportion to their direct cost, else to the platform.
    pub(super) fn split(
        &self,
        tenants: &Tenants,
        node: Option<&Node>,
        (pool, price): (&Arc<str>, Money),
        owners: &Payers,
    ) -> Vec<Charge> {
        let loads =
            node.and_then(|node| self.nodes.get(node.name.as_str())).into_iter().flat_map(|node| &node.by_origin);
        let mut weights: Vec<i64> = loads.clone().flat_map(|(_, load)| [load.weight, load.daemon_weight]).collect();
        let used = weights.iter().fold(0, |sum: i64, weight| sum.saturating_add(*weight.max(&0)));
        weights.push((node.map_or(0, |node| weight(&node.allocatable)) - used).max((used == 0).into()));
        let mut direct = apportion(price, &weights);
        let idle = direct.pop().unwrap_or_default();

        let mut users: Vec<i64> = direct.iter().step_by(2).map(|cost| cost.millionths()).collect();
        if users.iter().all(|cost| *cost == 0) {
            users = loads.clone().map(|(_, load)| load.pods).collect();
        }
        let shared = owners.is_empty() && users.iter().any(|user| *user > 0);
        let idle_parts = apportion(if shared { idle } else { Money::ZERO }, &users);
        let line = |namespace: &Arc<str>, tenant: Option<&TenantId>| Line {
            namespace: Arc::clone(namespace),
            tenant: tenant.cloned(),
            pool: Arc::clone(pool),
        };
        let mut charges = Vec::with_capacity(users.len() + 1);
        if !shared {
            let unused = |tenant, idle| Charge { line: line(&Arc::default(), tenant), direct: Money::ZERO, idle };
            charges.extend(shares(idle, owners).map(|(tenant, idle)| unused(Some(tenant), idle)));
            charges.extend(owners.is_empty().then(|| unused(None, idle)));
        }
        for (((origin, _), direct), idle) in loads.zip(direct.chunks(2)).zip(idle_parts) {
            let line = line(&origin.0, Some(tenant_of(origin, tenants)));
            charges.push(Charge { line, direct: direct[0] + direct[1], idle });
        }
        charges
    }
}

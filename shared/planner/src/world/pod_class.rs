//! Groups pods into classes that are alike in all that decides where they fit, and numbers the resources they use.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Cluster, Labels, Pod, PodShape, Resources, Selector};

use super::{Check, NodeInfo, Storage};

pub(crate) const PODS: usize = 0;
pub(crate) const CPU: usize = 1;
pub(crate) const MEMORY: usize = 2;

/// The attach capacity of a CSI driver that reports no limit.
const NO_ATTACH_LIMIT: i64 = 1 << 30;

pub(crate) struct PodInfo<'a> {
    pub pod: &'a Pod,
    /// The host that it is bound to.
    pub bound_host: Option<usize>,
    /// Its class on any node that the planner assigns it to.
    pub class: usize,
    /// Its class on the node that it is bound to. This differs only if the pod would be recreated with other requests,
    /// or some are assumed for it.
    pub bound_class: usize,
}

pub(crate) struct PodClass<'a> {
    pub shape: &'a PodShape,
    /// Why it cannot be told where the class fits.
    pub unsupported: Option<String>,
    /// The per-pod labels that some inter-pod constraint selects by.
    pub own_labels: Labels,
    pub storage: Storage<'a>,
    pub terminating: bool,
    /// kube-scheduler has not bound it although it seems to fit, so running nodes are ruled out.
    pub not_on_running: bool,
    /// The tenant scheduler confines it to its tenant's own nodes.
    pub confined: bool,
    /// Checks are compiled only for a class that may be placed.
    pub movable: bool,
    /// By dimension, without shared volumes.
    pub demand: Vec<i64>,
    /// Classes in one group pass the same node-level filters, and so share an entry of the filter cache.
    pub filter_group: usize,
    pub checks: Vec<Check>,
    /// Preferences, with their weights.
    pub soft: Vec<(Check, i64)>,
    pub counted_in: Vec<usize>,
}

impl<'a> PodClass<'a> {
    pub(super) fn new(shape: &'a PodShape, demand: Vec<i64>) -> Self {
        Self {
            shape,
            unsupported: None,
            own_labels: Labels::new(),
            storage: Storage::default(),
            terminating: false,
            not_on_running: false,
            confined: false,
            movable: false,
            demand,
            filter_group: 0,
            checks: Vec::new(),
            soft: Vec::new(),
            counted_in: Vec::new(),
        }
    }

    pub(super) fn has_labels(&self, selector: &Selector) -> bool {
        selector.matches_pod(&self.shape.labels, &self.own_labels)
    }

    /// A check with a weight is a preference.
    pub(super) fn add_check(&mut self, check: Check, weight: Option<i64>) {
        match weight {
            Some(weight) => self.soft.push((check, weight)),
            None => self.checks.push(check),
        }
    }

    pub(crate) fn has_preferences(&self) -> bool {
        !self.soft.is_empty() || !self.shape.preferred_nodes.is_empty()
    }

    pub(crate) fn clashes_with(&self, other: &Self) -> bool {
        self.shape.host_ports.iter().any(|ours| {
            other.shape.host_ports.iter().any(|theirs| {
                (ours.port, &ours.protocol) == (theirs.port, &theirs.protocol)
                    && (ours.ip.is_none() || theirs.ip.is_none() || ours.ip == theirs.ip)
            })
        })
    }
}

/// What is counted on a node: the resources that some pod requests, then the drivers that some node limits.
pub(crate) struct Dimensions<'a> {
    pub resources: Vec<&'a str>,
    pub drivers: Vec<&'a str>,
}

impl<'a> Dimensions<'a> {
    pub(super) fn new(cluster: &'a Cluster, node_infos: &[NodeInfo<'a>]) -> Self {
        let templates = cluster.daemon_sets.values().map(|set| &set.shape);
        let shapes = cluster.shapes().map(|(_, shape, _)| shape).chain(templates);
        let requested: BTreeSet<_> = shapes.flat_map(|shape| shape.requests.iter()).map(|(name, _)| name).collect();
        let usual = [Resources::PODS, Resources::CPU, Resources::MEMORY];
        let resources = usual.into_iter().chain(requested.into_iter().filter(|name| !usual.contains(name))).collect();
        let limited =
            node_infos.iter().map(|node_info| node_info.attach_limits).flat_map(BTreeMap::keys).map(String::as_str);
        Self { resources, drivers: limited.collect::<BTreeSet<_>>().into_iter().collect() }
    }

    pub(crate) fn len(&self) -> usize {
        self.resources.len() + self.drivers.len()
    }

    pub(crate) fn of_driver(&self, driver: &str) -> Option<usize> {
        self.drivers.binary_search(&driver).ok().map(|index| self.resources.len() + index)
    }

    pub(super) fn capacity(&self, node_info: &NodeInfo) -> Vec<i64> {
        let limit =
            |driver: &&str| node_info.attach_limits.get(*driver).map_or(NO_ATTACH_LIMIT, |most| i64::from(*most));
        self.resources
            .iter()
            .map(|name| node_info.allocatable.get(name))
            .chain(self.drivers.iter().map(limit))
            .collect()
    }

    /// Inline CSI volumes take no attach slot: kube-scheduler counts only claims.
    pub(super) fn demand(&self, requests: &Resources, storage: &Storage) -> Vec<i64> {
        let mut demand: Vec<i64> = self.resources.iter().map(|name| requests.get(name)).collect();
        demand[PODS] = 1;
        demand.resize(self.len(), 0);
        let drivers = storage.own.iter().copied();
        drivers.filter_map(|driver| self.of_driver(driver)).for_each(|dimension| demand[dimension] += 1);
        demand
    }

    /// Formats an amount for a message.
    pub(crate) fn describe(&self, dimension: usize, amount: i64) -> String {
        let plural = if amount == 1 { "" } else { "s" };
        match dimension.checked_sub(self.resources.len()) {
            Some(driver) => format!("{amount} volume{plural} of {}", self.drivers[driver]),
            None if dimension == PODS => format!("{amount} pod slot{plural}"),
            None => Resources::describe(self.resources[dimension], amount),
        }
    }
}

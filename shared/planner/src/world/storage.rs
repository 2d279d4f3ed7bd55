//! Works out what a pod's volumes require of a node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Claim, Cluster, Key, NodeTerm, Pod, Volume};

use super::{NodeInfo, NodeView};

/// Each topology label of a volume, with the label that stands in for it on a node.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// A pod's storage requirements. They name no claim unless they must, so that a StatefulSet's replicas share a class.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Storage<'a> {
    /// A problem with a claim that no node can fix.
    pub problem: Option<String>,
    pub topologies: Vec<VolumeTopology<'a>>,
    /// Unbound claims that a free volume could serve, smallest first.
    pub unbound_claims: Vec<UnboundClaim<'a>>,
    /// The driver of each volume that no other pod uses.
    pub own: Vec<&'a str>,
    /// The driver and claim of each that others use too: it is attached once for all of them.
    pub shared: Vec<(&'a str, &'a Key)>,
    /// The claims that it shares, and that only one node can mount.
    pub together: Vec<&'a Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum VolumeTopology<'a> {
    Terms(&'a [NodeTerm]),
    Zones(&'a BTreeMap<String, Vec<String>>),
    Node(&'a str),
}

impl VolumeTopology<'_> {
    pub(crate) fn includes(&self, node_info: &NodeInfo) -> bool {
        match self {
            Self::Terms(terms) => node_info.matches_any(terms),
            Self::Node(name) => node_info.name == *name,
            Self::Zones(zones) => {
                let within = |(key, stand_in): &(&str, &str)| {
                    let value = node_info.label(key).or_else(|| node_info.label(stand_in));
                    zones.get(*key).is_none_or(|allowed| allowed.iter().any(|zone| Some(zone.as_str()) == value))
                };
                ZONE_LABELS.iter().all(|(key, _)| node_info.label(key).is_none()) || ZONE_LABELS.iter().all(within)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct UnboundClaim<'a> {
    bytes: i64,
    /// The name and node affinity of each volume that would do, smallest first.
    pub free: Vec<(&'a str, Option<&'a [NodeTerm]>)>,
    /// Where its StorageClass can provision one instead; anywhere, if there are no terms.
    provisionable_in: Option<&'a [NodeTerm]>,
}

impl UnboundClaim<'_> {
    pub(crate) fn can_be_provisioned_for(&self, node_info: &NodeInfo) -> bool {
        self.provisionable_in.is_some_and(|terms| terms.is_empty() || node_info.matches_any(terms))
    }
}

#[derive(Clone, Copy, Default)]
struct Users {
    all: u32,
    bound: u32,
}

pub(super) struct Claims<'a> {
    cluster: &'a Cluster,
    users: BTreeMap<Key, Users>,
    /// Volumes that no bound claim names, smallest first.
    unbound: Vec<&'a Volume>,
}

fn claims_of(pod: &Pod) -> BTreeSet<Key> {
    pod.claims.iter().map(|name| Key::new(pod.key.namespace(), name)).collect()
}

impl<'a> Claims<'a> {
    pub(super) fn new(cluster: &'a Cluster) -> Self {
        let mut users = BTreeMap::<Key, Users>::new();
        for pod in cluster.pods_with_claims() {
            for key in claims_of(pod) {
                let users = users.entry(key).or_default();
                users.all += 1;
                users.bound += u32::from(pod.node().is_some());
            }
        }
        let awaits = |key: &Key| cluster.claims.get(key).is_some_and(|claim| claim.volume.is_none());
        let mut unbound: Vec<_> =
            cluster.volumes.values().filter(|volume| volume.claim.as_ref().is_none_or(awaits)).collect();
        unbound.sort_by_key(|volume| volume.bytes);
        Self { cluster, users, unbound }
    }

    pub(super) fn storage_of(&self, pod: &Pod, node_view: NodeView) -> Storage<'a> {
        let mut storage = Storage::default();
        for key in claims_of(pod) {
            let problem = match self.cluster.claims.get(&key) {
                Some(claim) => self.add(claim, pod, &mut storage).err(),
                None => Some("does not exist"),
            };
            storage.problem = storage.problem.or(problem.map(|problem| format!("its claim {key} {problem}")));
        }
        // The scheduler has no such filter.
        if node_view == NodeView::Now || pod.is_terminating_or_released() {
            storage.together.clear();
        }
        storage.topologies.sort();
        storage.topologies.dedup();
        storage.unbound_claims.sort();
        storage.own.sort_unstable();
        storage
    }

    fn add(&self, claim: &'a Claim, pod: &Pod, storage: &mut Storage<'a>) -> Result<(), &'static str> {
        let users = self.users.get(&claim.key).copied().unwrap_or_default();
        let class = claim.class.as_ref().and_then(|name| self.cluster.storage_classes.get(name));
        let volume = claim.volume.as_ref().and_then(|name| self.cluster.volumes.get(name));
        let driver = volume.map_or(class.and_then(|class| class.provisioner.as_deref()), |it| it.driver.as_deref());
        match driver {
            Some(driver) if users.all > 1 => storage.shared.push((driver, &claim.key)),
            Some(driver) => storage.own.push(driver),
            None => {}
        }
        if claim.single_node && !claim.single_pod && users.all > 1 {
            storage.together.push(&claim.key);
        }
        if claim.deleting {
            return Err("is being deleted");
        }
        if claim.single_pod && users.bound > u32::from(pod.node().is_some()) {
            return Err("is ReadWriteOncePod, and another pod uses it");
        }
        // A running pod can only be placed as its successor, which gets a new claim.
        let is_renewed = claim.ephemeral && pod.node().is_some();
        if is_renewed && !class.is_some_and(|class| class.waits_for_pod) {
            return Ok(());
        }
        if claim.volume.is_some() && !is_renewed {
            let volume = volume.ok_or("is bound to a volume that does not exist")?;
            storage.topologies.extend(volume.node_affinity.as_deref().map(VolumeTopology::Terms));
            storage.topologies.extend((!volume.zones.is_empty()).then_some(VolumeTopology::Zones(&volume.zones)));
            return Ok(());
        }
        let class = class.filter(|class| class.waits_for_pod).ok_or("is not bound yet")?;
        let provisionable_in = class.provisioner.as_ref().map(|_| class.allowed_topologies.as_slice());
        let selected_node = claim.selected_node.as_deref().filter(|_| !is_renewed);
        storage.topologies.extend(selected_node.map(VolumeTopology::Node));
        let free = if selected_node.is_some() { Vec::new() } else { self.free_for(claim) };
        match provisionable_in {
            _ if !free.is_empty() => {
                storage.unbound_claims.push(UnboundClaim { bytes: claim.bytes, free, provisionable_in })
            }
            None => return Err("has no free volume, and its class makes none"),
            Some([]) => {}
            Some(terms) => storage.topologies.push(VolumeTopology::Terms(terms)),
        }
        Ok(())
    }

    /// A volume that is pre-bound to the claim rules out all others.
    fn free_for(&self, claim: &Claim) -> Vec<(&'a str, Option<&'a [NodeTerm]>)> {
        let bound_to = |claim_key: Option<&Key>| -> Vec<_> {
            (self.unbound.iter())
                .filter(|volume| {
                    volume.claim.as_ref() == claim_key && volume.class == claim.class && volume.bytes >= claim.bytes
                })
                .map(|volume| (volume.name.as_str(), volume.node_affinity.as_deref()))
                .collect()
        };
        Some(bound_to(Some(&claim.key))).filter(|own| !own.is_empty()).unwrap_or_else(|| bound_to(None))
    }
}

//! What a pod's volumes ask of a node.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Claim, Cluster, Key, NodeTerm, Pod, Volume};

use super::{Moment, NodeInfo};

/// Each topology label of a volume, with the label that stands in for it on a node.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

/// It names no claim unless it must, so that the replicas of a StatefulSet stay alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Storage<'a> {
    /// What no node can help.
    pub problem: Option<String>,
    pub reach: Vec<Reach<'a>>,
    /// Unbound claims that a free volume could serve, smallest first.
    pub wants: Vec<Want<'a>>,
    /// The driver of each volume that no other pod uses.
    pub own: Vec<&'a str>,
    /// The driver and claim of each that others use too: it is attached once for all of them.
    pub shared: Vec<(&'a str, &'a Key)>,
    /// The claims that it shares, and that only one node can mount.
    pub together: Vec<&'a Key>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach<'a> {
    Terms(&'a [NodeTerm]),
    Zones(&'a BTreeMap<String, Vec<String>>),
    Node(&'a str),
}

impl Reach<'_> {
    pub(crate) fn includes(&self, site: &NodeInfo) -> bool {
        match self {
            Self::Terms(terms) => site.matches_any(terms),
            Self::Node(name) => site.name == *name,
            Self::Zones(zones) => {
                let within = |(key, stand_in): &(&str, &str)| {
                    let value = site.label(key).or_else(|| site.label(stand_in));
                    zones.get(*key).is_none_or(|allowed| allowed.iter().any(|zone| Some(zone.as_str()) == value))
                };
                ZONE_LABELS.iter().all(|(key, _)| site.label(key).is_none()) || ZONE_LABELS.iter().all(within)
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Want<'a> {
    bytes: i64,
    /// The name and node affinity of each volume that would do, smallest first.
    pub free: Vec<(&'a str, Option<&'a [NodeTerm]>)>,
    /// Where its class can make one instead; anywhere, if there are no terms.
    made_in: Option<&'a [NodeTerm]>,
}

impl Want<'_> {
    pub(crate) fn can_be_made_for(&self, site: &NodeInfo) -> bool {
        self.made_in.is_some_and(|terms| terms.is_empty() || site.matches_any(terms))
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

    pub(super) fn storage_of(&self, pod: &Pod, moment: Moment) -> Storage<'a> {
        let mut storage = Storage::default();
        for key in claims_of(pod) {
            let problem = match self.cluster.claims.get(&key) {
                Some(claim) => self.add(claim, pod, &mut storage).err(),
                None => Some("does not exist"),
            };
            storage.problem = storage.problem.or(problem.map(|problem| format!("its claim {key} {problem}")));
        }
        // The scheduler has no such filter.
        if moment == Moment::Now || pod.is_ending() {
            storage.together.clear();
        }
        storage.reach.sort();
        storage.reach.dedup();
        storage.wants.sort();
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
        if claim.volume.is_some() {
            let volume = volume.ok_or("is bound to a volume that does not exist")?;
            storage.reach.extend(volume.node_affinity.as_deref().map(Reach::Terms));
            storage.reach.extend((!volume.zones.is_empty()).then_some(Reach::Zones(&volume.zones)));
            return Ok(());
        }
        let class = class.filter(|class| class.waits_for_pod).ok_or("is not bound yet")?;
        let made_in = class.provisioner.as_ref().map(|_| class.allowed_topologies.as_slice());
        storage.reach.extend(claim.selected_node.as_deref().map(Reach::Node));
        let free = if claim.selected_node.is_some() { Vec::new() } else { self.free_for(claim) };
        match made_in {
            _ if !free.is_empty() => storage.wants.push(Want { bytes: claim.bytes, free, made_in }),
            None => return Err("has no free volume, and its class makes none"),
            Some([]) => {}
            Some(terms) => storage.reach.push(Reach::Terms(terms)),
        }
        Ok(())
    }

    /// A volume that is set aside for the claim rules out all others.
    fn free_for(&self, claim: &Claim) -> Vec<(&'a str, Option<&'a [NodeTerm]>)> {
        let held_by = |holder: Option<&Key>| -> Vec<_> {
            (self.unbound.iter())
                .filter(|it| it.claim.as_ref() == holder && it.class == claim.class && it.bytes >= claim.bytes)
                .map(|volume| (volume.name.as_str(), volume.node_affinity.as_deref()))
                .collect()
        };
        Some(held_by(Some(&claim.key))).filter(|own| !own.is_empty()).unwrap_or_else(|| held_by(None))
    }
}

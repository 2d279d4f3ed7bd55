//! What forbids draining a node, whatever room there is elsewhere.

use std::collections::BTreeMap;

use loadline_model::{
    DisruptionBudget, Keep, KeepReason, Key, Node, Operator, Pod, PodRole, Protection, ScaleDown, Shape, ShapeId,
    Snapshot, Taint, Volume, keys,
};

/// The controllers that bring an evicted pod back. A Job would start its work again.
const KEEPERS: [&str; 3] = ["ReplicaSet", "ReplicationController", "StatefulSet"];

/// What forbids draining this host now.
pub fn blocker(snapshot: &Snapshot, host: usize) -> Option<Keep> {
    Blockers::new(snapshot).of_host(host)
}

/// As [`blocker`], for the middle of a drain, when its own evictions may have used up a disruption budget.
pub fn lasting_blocker(snapshot: &Snapshot, host: usize) -> Option<Keep> {
    Blockers { budgets_refill: true, ..Blockers::new(snapshot) }.of_host(host)
}

pub(crate) struct Blockers<'a> {
    snapshot: &'a Snapshot<'a>,
    budgets_refill: bool,
    /// Whether an owner that is not on record is taken to exist.
    trusts_owners: bool,
    covering: BTreeMap<ShapeId, Vec<&'a DisruptionBudget>>,
    /// Claimed volumes on a node's own disk, under the hostname that they demand, if they do.
    local_volumes: BTreeMap<Option<&'a str>, Vec<&'a Volume>>,
}

impl<'a> Blockers<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let mut local_volumes = BTreeMap::<_, Vec<_>>::new();
        for volume in snapshot.cluster.volumes.values().filter(|volume| volume.node_local && volume.claim.is_some()) {
            for term in volume.node_affinity.iter().flatten() {
                match term.labels.iter().find(|rule| rule.key == keys::HOSTNAME && rule.operator == Operator::In) {
                    Some(rule) => rule.values.iter().map(|name| Some(name.as_str())).collect(),
                    None => vec![None],
                }
                .into_iter()
                .for_each(|hostname| local_volumes.entry(hostname).or_default().push(volume));
            }
        }
        Self { snapshot, budgets_refill: false, trusts_owners: false, covering: BTreeMap::new(), local_volumes }
    }

    /// For input that may be a part of a cluster.
    pub(crate) fn trusting(snapshot: &'a Snapshot<'a>) -> Self {
        Self { trusts_owners: true, ..Self::new(snapshot) }
    }

    fn of_host(&mut self, host: usize) -> Option<Keep> {
        let Some(host) = self.snapshot.hosts.get(host) else {
            return Some(Keep::new(KeepReason::Unavailable, "it is not known"));
        };
        let usual = ScaleDown::default();
        let settings = self.snapshot.pool_of(host).map_or(&usual, |pool| &pool.scale_down);
        let pods = self.snapshot.cluster.pods().filter(|pod| pod.node() == Some(&host.node.name));
        self.of_node(&host.node, settings, pods)
    }

    /// Of several, the one that comes first among the reasons.
    pub(crate) fn of_node(
        &mut self,
        node: &Node,
        settings: &ScaleDown,
        pods: impl Iterator<Item = &'a Pod>,
    ) -> Option<Keep> {
        let own = self.protected(node.protection.as_ref(), "it").or_else(|| self.holds_data(node));
        pods.filter_map(|pod| self.of_pod(pod, settings)).chain(own).min()
    }

    fn protected(&self, protection: Option<&Protection>, subject: &str) -> Option<Keep> {
        let annotation = &protection.filter(|protection| protection.holds_at(self.snapshot.now))?.annotation;
        Some(Keep::new(KeepReason::Protected, format!("{subject} has the annotation {annotation}")))
    }

    fn holds_data(&self, node: &Node) -> Option<Keep> {
        let filed = [node.label(keys::HOSTNAME), None].map(|hostname| self.local_volumes.get(&hostname));
        let is_here =
            |it: &&&Volume| it.node_affinity.iter().flatten().any(|term| term.matches(&node.name, &node.labels));
        let volume = filed.into_iter().flatten().flatten().find(is_here)?;
        Some(Keep::new(KeepReason::LocalStorage, format!("the volume {} is on its own disk", volume.name)))
    }

    fn of_pod(&mut self, pod: &'a Pod, settings: &ScaleDown) -> Option<Keep> {
        let shape = self.snapshot.cluster.shape(pod.shape).filter(|_| pod.terminating.is_none())?;
        let protected = self.protected(pod.protection.as_ref(), pod.key.as_str());
        if protected.is_some() || shape.role != PodRole::Ordinary {
            return protected;
        }
        let keep = |reason, detail: &str| Some(Keep::new(reason, format!("{} {detail}", pod.key)));
        if let [first, second, ..] = self.budgets(pod, shape)[..] {
            let detail = format!("is under both {} and {}, so it cannot be evicted", first.key, second.key);
            return keep(KeepReason::DisruptionBudget, &detail);
        }
        if let Some(budget) = self.charged(pod).filter(|budget| budget.allowed == 0 && !self.budgets_refill) {
            return Some(Keep::new(KeepReason::DisruptionBudget, format!("{} allows no disruption", budget.key)));
        }
        if !shape.safe_to_evict {
            if let Some(detail) = self.unmanaged(shape) {
                return keep(KeepReason::UnmanagedPod, &detail);
            }
            if shape.host_path {
                return keep(KeepReason::LocalStorage, "has a hostPath volume");
            }
            if shape.empty_dir && !settings.evict_empty_dir {
                return keep(KeepReason::LocalStorage, "has an emptyDir on disk, and evictEmptyDir is not set");
            }
        }
        if let Some(cause) = &shape.unsupported {
            return keep(KeepReason::Unsupported, &format!("may fit nowhere else: {cause}"));
        }
        if !Taint::no_schedule(keys::REMOVING, "").repels(&shape.tolerations) {
            return keep(KeepReason::Unsupported, "tolerates the taint of a drain, so it would come back");
        }
        if settings.keep_single_replicas && self.replicas(shape) == 1 {
            return keep(KeepReason::Policy, "is a single replica, and keepSingleReplicas is set");
        }
        None
    }

    fn unmanaged(&self, shape: &Shape) -> Option<String> {
        let Some(owner) = &shape.owner else { return Some("has no controller to bring it back".to_owned()) };
        if !KEEPERS.contains(&owner.kind.as_str()) {
            return Some(format!("belongs to the {} {}, which may not bring it back", owner.kind, owner.name));
        }
        let known = || shape.owner_key().is_some_and(|key| self.snapshot.cluster.workloads.contains_key(&key));
        (!self.trusts_owners && !known())
            .then(|| format!("belongs to the {} {}, which is gone", owner.kind, owner.name))
    }

    fn replicas(&self, shape: &Shape) -> u32 {
        let cluster = self.snapshot.cluster;
        let Some(key) = shape.owner_key() else { return 1 };
        let is_sibling = |other: &Shape| other.owner == shape.owner && other.namespace == shape.namespace;
        let siblings = || cluster.shapes().filter(|(_, other, _)| is_sibling(other)).map(|(.., pods)| pods).sum();
        cluster.workloads.get(&key).map_or_else(siblings, |workload| workload.desired)
    }

    /// The budget that evicting the pod draws on.
    pub(crate) fn charged(&mut self, pod: &'a Pod) -> Option<&'a DisruptionBudget> {
        let shape = self.snapshot.cluster.shape(pod.shape)?;
        self.budgets(pod, shape).first().copied().filter(|budget| pod.ready || !budget.frees_unready)
    }

    fn budgets(&mut self, pod: &Pod, shape: &Shape) -> Vec<&'a DisruptionBudget> {
        let cluster = self.snapshot.cluster;
        let find = || {
            let namespace = pod.key.namespace();
            let from_here = cluster.budgets.range(Key::new(namespace, "")..).map(|(_, budget)| budget);
            (from_here.take_while(|budget| budget.key.namespace() == namespace))
                .filter(|budget| {
                    budget.selector.as_ref().is_some_and(|it| it.matches_pod(&shape.labels, &pod.own_labels))
                })
                .collect()
        };
        if pod.own_labels.is_empty() { self.covering.entry(pod.shape).or_insert_with(find).clone() } else { find() }
    }
}

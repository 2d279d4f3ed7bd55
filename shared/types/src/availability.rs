//! What it takes to evict a pod without leaving its workload with no ready pod.

use std::collections::BTreeMap;

use crate::{Cluster, DisruptionBudget, Key, Pod, PodRole, PodShape, PodTerm, Timestamp, WorkloadKey, keys};

/// The controllers that recreate an evicted pod. A Job is not one, as it would start its work again.
const RECREATING_KINDS: [&str; 6] = [
    "ReplicaSet",
    "ReplicationController",
    "StatefulSet",
    "CloneSet.apps.kruise.io",
    "StatefulSet.apps.kruise.io",
    "Rollout.argoproj.io",
];
pub const DEPLOYMENT: &str = "Deployment";

/// A workload as its users see it: a Deployment with all its ReplicaSets, or any other controller that recreates pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Controller {
    pub id: WorkloadKey,
    pub desired: u32,
    pub surges: bool,
}

/// A workload with all its pods.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Siblings {
    pub controller: Controller,
    pub pods: Vec<Pod>,
    /// Since when each pod has been ready, where that is known.
    pub ready_since: BTreeMap<Key, Timestamp>,
}

impl Controller {
    /// How many pods may be unavailable in a workload with no PDB: one pod, or a quarter of them.
    pub fn most_unavailable(&self) -> u32 {
        (self.desired / 4).max(1)
    }
}

impl Pod {
    /// Whether the pod is terminating, or its ReplicaSet already has a successor for it.
    pub fn is_terminating_or_released(&self) -> bool {
        self.terminating.is_some() || self.released
    }
}

impl PodShape {
    /// Whether the pod is a server of loadline's own NATS, of which a majority must be up.
    pub fn needs_quorum(&self) -> bool {
        let has = |key: &str, value: &str| self.labels.get(key).is_some_and(|it| it == value);
        has("app.kubernetes.io/part-of", "loadline") && has("app.kubernetes.io/component", "nats")
    }

    /// Whether the pod's owner allows its eviction, whatever that does to its workload.
    pub fn accepts_downtime(&self) -> bool {
        self.allows_downtime || self.safe_to_evict || self.is_expendable()
    }
}

impl Cluster {
    /// Whether an owner of this kind brings back a pod that is evicted.
    pub fn recreates_pods(&self, kind: &str) -> bool {
        RECREATING_KINDS.contains(&kind) || self.pools.values().flat_map(|pool| &pool.owner_kinds).any(|it| it == kind)
    }

    /// `None` for a pod that nothing recreates, or whose owner is only assumed.
    pub fn controller_of(&self, shape: &PodShape) -> Option<Controller> {
        let owner = shape.owner_key().filter(|it| shape.role == PodRole::Workload && self.recreates_pods(&it.kind))?;
        let Some(workload) = self.workloads.get(&owner) else {
            return self.pods_of_custom_owner(&owner).map(|desired| Controller { id: owner, desired, surges: false });
        };
        if workload.assumed {
            return None;
        }
        let Some(name) = &workload.deployment else {
            return Some(Controller { id: owner, desired: workload.desired, surges: false });
        };
        let key = Key::new(&shape.namespace, name);
        // A Deployment that is not in the watch cache is taken to have the default strategy.
        let (desired, surges) =
            self.deployments.get(&key).map_or((workload.desired, true), |it| (it.desired, it.surges));
        Some(Controller { id: WorkloadKey { kind: DEPLOYMENT.to_owned(), key }, desired, surges })
    }

    /// Each workload with the pods that it has.
    pub fn siblings(&self, wanted: impl Fn(&Controller) -> bool) -> BTreeMap<WorkloadKey, (Controller, Vec<&Pod>)> {
        let controller = |(id, shape, _)| Some((id, self.controller_of(shape).filter(&wanted)?));
        let by_shape: BTreeMap<_, _> = self.shapes().filter_map(controller).collect();
        let mut pods_by_shape: BTreeMap<_, Vec<&Pod>> = BTreeMap::new();
        for pod in self.pods().filter(|pod| by_shape.contains_key(&pod.shape)) {
            pods_by_shape.entry(pod.shape).or_default().push(pod);
        }
        let mut siblings = BTreeMap::new();
        for (shape, controller) in by_shape {
            let (_, pods) = siblings.entry(controller.id.clone()).or_insert((controller, Vec::new()));
            pods.extend(pods_by_shape.remove(&shape).unwrap_or_default());
        }
        siblings
    }

    /// The PodDisruptionBudgets that cover a pod.
    pub fn pdbs_of<'a>(&'a self, pod: &Pod, shape: &PodShape) -> Vec<&'a DisruptionBudget> {
        let namespace = pod.key.namespace();
        let from_namespace = self.pdbs.range(Key::new(namespace, "")..).map(|(_, pdb)| pdb);
        (from_namespace.take_while(|pdb| pdb.key.namespace() == namespace))
            .filter(|pdb| pdb.selector.as_ref().is_some_and(|it| it.matches_pod(&shape.labels, &pod.own_labels)))
            .collect()
    }

    /// Why the pod's successor cannot run beside it. It completes the sentence "It cannot start first, as …".
    pub fn why_no_surge(&self, pod: &Pod, shape: &PodShape, controller: &Controller) -> Option<String> {
        // The successor gets ephemeral volumes of its own.
        let mut shared = pod.claims.iter().filter(|name| !name.starts_with(pod.key.name()));
        let is_exclusive = |name: &&String| {
            self.claims
                .get(&Key::new(pod.key.namespace(), name))
                .is_some_and(|claim| claim.single_node || claim.single_pod)
        };
        let repels_own_replicas = |term: &&PodTerm| {
            term.topology_key != keys::HOSTNAME && term.selector.as_ref().is_some_and(|it| it.matches(&shape.labels))
        };
        if controller.id.kind != DEPLOYMENT {
            Some(format!("a {} never runs one pod more", controller.id.kind))
        } else if !controller.surges {
            Some("its Deployment's strategy allows no surge".to_owned())
        } else if let Some(claim) = shared.find(is_exclusive) {
            Some(format!("only one node can mount its claim {claim}"))
        } else if let Some(claim) = pod.named_device_claims().next() {
            Some(format!("its ResourceClaim {claim} holds the devices of one node"))
        } else if let Some(term) = shape.anti_affinity.iter().find(repels_own_replicas) {
            Some(format!("its anti-affinity allows one pod in each {}", term.topology_key))
        } else {
            let pdb = self.pdbs_of(pod, shape).into_iter().find(|pdb| !pdb.allows_disruption_after_surge)?;
            Some(format!("{} allows no disruption even then", pdb.key))
        }
    }

    /// The pod's workload and why it cannot surge, if evicting the pod takes that workload down.
    pub fn goes_down_with(&self, pod: &Pod, shape: &PodShape) -> Option<(Controller, String)> {
        let controller = self.controller_of(shape).filter(|it| it.desired == 1 && !pod.is_terminating_or_released())?;
        self.why_no_surge(pod, shape, &controller).map(|why| (controller, why))
    }
}

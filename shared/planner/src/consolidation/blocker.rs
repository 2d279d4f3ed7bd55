//! Finds what forbids draining a node, whatever capacity there is elsewhere.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use loadline_types::{
    Cluster, Controller, DisruptionBudget, Host, KeepCause, KeepReason, Key, Node, Operator, Period, Phase, Pod,
    PodRole, PodShape, Protection, ScaleDown, ShapeId, Snapshot, Taint, Volume, WorkloadKey, keys,
};

/// A pod that is not ready at this age is taken to stay so.
const SLOW_START: Period = Period::mins(5);

/// What forbids draining this host now.
pub fn blocker_before_drain(snapshot: &Snapshot, host: usize) -> Option<KeepCause> {
    Blockers::new(snapshot).of_host(host)
}

/// As [`blocker_before_drain`], but allows for a PodDisruptionBudget that the drain itself has used up.
pub fn blocker_during_drain(snapshot: &Snapshot, host: usize) -> Option<KeepCause> {
    Blockers { ignore_spent_budgets: true, ..Blockers::new(snapshot) }.of_host(host)
}

/// What holds for every pod of one shape, so that it is worked out once for all the replicas.
struct ShapeInfo<'a> {
    shape: &'a PodShape,
    controller: Option<Controller>,
    /// The PDBs of those pods that have no labels beyond the shape's.
    pdbs: OnceCell<Rc<[&'a DisruptionBudget]>>,
    /// Why nothing would bring an evicted pod back.
    unmanaged: Option<String>,
    tolerates_drain: bool,
}

impl<'a> ShapeInfo<'a> {
    fn pdbs(&self, cluster: &'a Cluster, pod: &Pod) -> Rc<[&'a DisruptionBudget]> {
        let find = || cluster.pdbs_of(pod, self.shape).into();
        if pod.own_labels.is_empty() { Rc::clone(self.pdbs.get_or_init(find)) } else { find() }
    }
}

/// Which of a pod's PDBs its eviction counts against.
fn charged_of<'a>(pod: &Pod, pdbs: &[&'a DisruptionBudget]) -> Option<&'a DisruptionBudget> {
    pdbs.first().copied().filter(|pdb| !pod.not_started && (pod.ready || !pdb.frees_unready))
}

pub(crate) struct Blockers<'a> {
    snapshot: &'a Snapshot<'a>,
    ignore_spent_budgets: bool,
    /// The PDBs that a drain in progress may have used up.
    in_use: BTreeSet<&'a Key>,
    /// How many ready pods each workload has.
    ready: Option<BTreeMap<WorkloadKey, u32>>,
    /// Whether an owner that is not on record is taken to exist.
    assumes_owners: bool,
    shapes: BTreeMap<ShapeId, Rc<ShapeInfo<'a>>>,
    /// How many pods run with each claim that only one node can mount.
    claim_users: BTreeMap<Key, u32>,
    /// Claimed volumes on a node's own disk, by the hostname that they require, if any.
    local_volumes: BTreeMap<Option<&'a str>, Vec<&'a Volume>>,
}

impl<'a> Blockers<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>) -> Self {
        let mut local_volumes = BTreeMap::<_, Vec<_>>::new();
        for volume in snapshot.cluster.local_volumes() {
            for term in volume.node_affinity.iter().flatten() {
                match term.labels.iter().find(|rule| rule.key == keys::HOSTNAME && rule.operator == Operator::In) {
                    Some(rule) => rule.values.iter().map(|name| Some(name.as_str())).collect(),
                    None => vec![None],
                }
                .into_iter()
                .for_each(|hostname| local_volumes.entry(hostname).or_default().push(volume));
            }
        }
        let mut claim_users = BTreeMap::new();
        for pod in
            snapshot.cluster.pods_with_claims().filter(|pod| pod.node().is_some() && !pod.is_terminating_or_released())
        {
            let claims = pod.claims.iter().map(|name| Key::new(pod.key.namespace(), name));
            for key in claims.filter(|key| snapshot.cluster.claims.get(key).is_some_and(|claim| claim.single_node)) {
                *claim_users.entry(key).or_default() += 1;
            }
        }
        Self {
            snapshot,
            claim_users,
            ignore_spent_budgets: false,
            in_use: BTreeSet::new(),
            ready: None,
            assumes_owners: false,
            shapes: BTreeMap::new(),
            local_volumes,
        }
    }

    /// For input that may be only part of a cluster: an owner that is missing from it is assumed to exist.
    pub(crate) fn assuming_owners(snapshot: &'a Snapshot<'a>) -> Self {
        Self { assumes_owners: true, ..Self::new(snapshot) }
    }

    /// Also keeps the nodes of a workload that has no PodDisruptionBudget, while too many of its pods are not ready.
    /// With `ignore_transient`, pods that are only starting or terminating do not count as not ready.
    pub(super) fn require_readiness(&mut self, ignore_transient: bool) {
        let is_transient = |pod: &Pod| {
            ignore_transient && (pod.is_terminating_or_released() || self.snapshot.now < pod.created + SLOW_START)
        };
        let counts = |pod: &&&Pod| pod.ready && !pod.is_terminating_or_released() || is_transient(pod);
        let all = self.snapshot.cluster.siblings(|controller| controller.desired > 1).into_iter();
        self.ready = Some(all.map(|(id, (_, pods))| (id, pods.iter().filter(counts).map(|_| 1).sum())).collect());
    }

    /// Ignores the PDBs that a drain in progress uses up. That is brief, and says nothing about which nodes are needed.
    pub(super) fn ignore_drains_in_progress(&mut self) {
        let (hosts, cluster) = (self.snapshot.hosts.iter(), self.snapshot.cluster);
        let leaving: BTreeSet<&str> =
            hosts.filter(|host| host.phase == Phase::Leaving).map(|host| &*host.node.name).collect();
        if leaving.is_empty() {
            return;
        }
        for pod in cluster.pods().filter(|pod| !pod.ready || pod.node().is_some_and(|node| leaving.contains(node))) {
            let Some(info) = self.shape_info(pod) else { continue };
            self.in_use.extend(info.pdbs(cluster, pod).iter().map(|pdb| &pdb.key));
        }
    }

    fn of_host(&mut self, host: usize) -> Option<KeepCause> {
        let Some(host) = self.snapshot.hosts.get(host) else {
            return Some(KeepCause::new(KeepReason::Unavailable, "it is not known"));
        };
        let usual = ScaleDown::default();
        let settings = self.snapshot.pool_of(host).map_or(&usual, |pool| &pool.scale_down);
        let pods = self.snapshot.cluster.pods().filter(|pod| pod.node() == Some(&host.node.name));
        self.of_node(host, settings, pods)
    }

    /// If there are several blockers, returns the one whose reason sorts first.
    pub(crate) fn of_node(
        &mut self,
        host: &Host,
        settings: &ScaleDown,
        pods: impl Iterator<Item = &'a Pod>,
    ) -> Option<KeepCause> {
        let own = self.protected(host.node.protection.as_ref(), "it").or_else(|| self.local_volume_blocker(&host.node));
        pods.filter_map(|pod| self.of_pod(pod, host, settings)).chain(own).min()
    }

    fn protected(&self, protection: Option<&Protection>, subject: &str) -> Option<KeepCause> {
        let annotation = &protection.filter(|protection| protection.applies_at(self.snapshot.now))?.annotation;
        Some(KeepCause::new(KeepReason::Protected, format!("{subject} has the annotation {annotation}")))
    }

    fn local_volume_blocker(&self, node: &Node) -> Option<KeepCause> {
        let filed = [node.label(keys::HOSTNAME), None].map(|hostname| self.local_volumes.get(&hostname));
        let is_here = |volume: &&&Volume| {
            volume.node_affinity.iter().flatten().any(|term| term.matches(&node.name, &node.labels))
        };
        let volume = filed.into_iter().flatten().flatten().find(is_here)?;
        Some(KeepCause::new(KeepReason::LocalStorage, format!("the volume {} is on its own disk", volume.name)))
    }

    fn of_pod(&mut self, pod: &'a Pod, host: &Host, settings: &ScaleDown) -> Option<KeepCause> {
        let info = self.shape_info(pod).filter(|_| pod.terminating.is_none())?;
        let (cluster, shape, controller) = (self.snapshot.cluster, info.shape, info.controller.as_ref());
        let protected = self.protected(pod.protection.as_ref(), pod.key.as_str());
        if protected.is_some() || shape.role != PodRole::Workload {
            return protected;
        }
        let keep = |reason, detail: &str| Some(KeepCause::new(reason, format!("{} {detail}", pod.key)));
        let pdbs = info.pdbs(cluster, pod);
        if !pod.not_started
            && let [first, second, ..] = pdbs[..]
        {
            let detail = format!("is under both {} and {}, so it cannot be evicted", first.key, second.key);
            return keep(KeepReason::DisruptionBudget, &detail);
        }
        let single_replica = controller.filter(|controller| controller.desired == 1);
        let surges = || single_replica.is_some_and(|controller| cluster.why_no_surge(pod, shape, controller).is_none());
        let will_recover = |budget: &DisruptionBudget| self.ignore_spent_budgets || self.in_use.contains(&budget.key);
        if let Some(budget) =
            charged_of(pod, &pdbs).filter(|budget| budget.allowed == 0 && !will_recover(budget) && !surges())
        {
            return Some(KeepCause::new(KeepReason::DisruptionBudget, format!("{} allows no disruption", budget.key)));
        }
        if !shape.safe_to_evict {
            let unless_annotated = |reason, why: &str| {
                keep(
                    reason,
                    &format!("{why}. The annotation {}: \"true\" on the pod lets it be evicted", keys::SAFE_TO_EVICT),
                )
            };
            if let Some(why) = &info.unmanaged {
                return unless_annotated(KeepReason::UnmanagedPod, why);
            }
            if let Some(why) = self.data_at_risk(pod, shape, settings) {
                return unless_annotated(KeepReason::LocalStorage, why);
            }
        }
        if let Some(cause) = cluster.why_unsupported(shape) {
            return keep(KeepReason::Unsupported, &format!("may fit nowhere else: {cause}"));
        }
        if info.tolerates_drain {
            return keep(KeepReason::Unsupported, "tolerates the taint of a drain, so it would come back");
        }
        if settings.keep_single_replicas && self.replicas(shape) == 1 {
            return keep(KeepReason::Policy, "is a single replica, and keepSingleReplicas is set");
        }
        if let Some(claim) = pod.claims.iter().find(|claim| self.is_shared_on_one_node(pod, claim)) {
            return keep(KeepReason::Unsupported, &format!("shares its claim {claim}, which only one node can mount"));
        }
        // A PodDisruptionBudget or an annotation says how much disruption the owner accepts, so no default applies.
        if shape.accepts_downtime() || !pdbs.is_empty() {
            return None;
        }
        self.too_few_ready(pod, controller?)
            .or_else(|| single_replica.and_then(|_| self.only_replica(pod, shape, host)))
    }

    fn data_at_risk(&self, pod: &Pod, shape: &PodShape, settings: &ScaleDown) -> Option<&'static str> {
        let cluster = self.snapshot.cluster;
        let volume = |name: &String| cluster.volumes.get(cluster.ephemeral_claim(pod, name)?.volume.as_ref()?);
        if shape.host_path {
            Some("has a hostPath volume")
        } else if settings.evict_empty_dir {
            None
        } else if shape.empty_dir {
            Some("has an emptyDir on disk, and evictEmptyDir is not set")
        } else {
            let is_local = pod.claims.iter().filter_map(volume).any(|volume| volume.node_local);
            is_local.then_some("has an ephemeral volume on the node's disk, and evictEmptyDir is not set")
        }
    }

    /// kube-scheduler ignores ReadWriteOnce, and could put the pods that share the claim on different nodes.
    fn is_shared_on_one_node(&self, pod: &Pod, claim: &str) -> bool {
        let key = Key::new(pod.key.namespace(), claim);
        self.claim_users.get(&key).is_some_and(|users| *users > 1)
    }

    fn too_few_ready(&self, pod: &Pod, controller: &Controller) -> Option<KeepCause> {
        let all = self.ready.as_ref().filter(|_| pod.ready)?;
        (controller.desired.saturating_sub(*all.get(&controller.id)?) >= controller.most_unavailable()).then(|| {
            let detail = format!("too many pods of the {} {} are not ready", controller.id.kind, controller.id.key);
            KeepCause::new(KeepReason::DisruptionBudget, detail)
        })
    }

    /// Keeps the node of a workload's only pod, unless the node has drifted.
    fn only_replica(&self, pod: &Pod, shape: &PodShape, host: &Host) -> Option<KeepCause> {
        let (controller, why) = self.snapshot.cluster.goes_down_with(pod, shape)?;
        let member = host.member.as_ref().filter(|member| member.drift.is_none())?;
        // Manifests may leave out the Deployment that owns a ReplicaSet.
        if self.assumes_owners && controller.id.kind == "ReplicaSet" {
            return None;
        }
        let monthly = member.price.map(|price| price.times(self.snapshot.monthly_hours).to_cents_string());
        let cost = monthly.map(|monthly| format!(" The node costs ${monthly} a month.")).unwrap_or_default();
        let detail = format!(
            "{} is its workload's only pod, and its successor cannot start first, as {why}.{cost} The annotation {}: \"true\" on the pod lets it be evicted",
            pod.key,
            keys::ALLOW_DOWNTIME
        );
        Some(KeepCause::new(KeepReason::SingleReplica, detail))
    }

    fn unmanaged(&self, shape: &PodShape) -> Option<String> {
        let Some(owner) = &shape.owner else { return Some("has no controller to bring it back".to_owned()) };
        if owner.kind == "Job" {
            return Some(format!("belongs to the Job {}, which would have to start again", owner.name));
        }
        if !self.snapshot.cluster.recreates_pods(&owner.kind) {
            let remedy = if owner.is_custom() { "; if it does, list that kind in a pool's ownerKinds" } else { "" };
            return Some(format!("belongs to the {} {}, which may not bring it back{remedy}", owner.kind, owner.name));
        }
        let is_watched = |key: WorkloadKey| self.snapshot.cluster.workloads.contains_key(&key);
        let known = || owner.is_custom() || shape.owner_key().is_some_and(is_watched);
        (!self.assumes_owners && !known())
            .then(|| format!("belongs to the {} {}, which is gone", owner.kind, owner.name))
    }

    fn replicas(&self, shape: &PodShape) -> u32 {
        let cluster = self.snapshot.cluster;
        let Some(key) = shape.owner_key() else { return 1 };
        let is_sibling = |other: &PodShape| other.owner == shape.owner && other.namespace == shape.namespace;
        let siblings = || cluster.shapes().filter(|(_, other, _)| is_sibling(other)).map(|(.., pods)| pods).sum();
        cluster.workloads.get(&key).map_or_else(siblings, |workload| workload.desired)
    }

    /// The PDB that evicting the pod counts against.
    pub(crate) fn charged(&mut self, pod: &'a Pod) -> Option<&'a DisruptionBudget> {
        charged_of(pod, &self.shape_info(pod)?.pdbs(self.snapshot.cluster, pod))
    }

    fn shape_info(&mut self, pod: &Pod) -> Option<Rc<ShapeInfo<'a>>> {
        if let Some(known) = self.shapes.get(&pod.shape) {
            return Some(Rc::clone(known));
        }
        let shape = self.snapshot.cluster.shape(pod.shape)?;
        let info = Rc::new(ShapeInfo {
            shape,
            controller: self.snapshot.cluster.controller_of(shape),
            pdbs: OnceCell::new(),
            unmanaged: self.unmanaged(shape),
            tolerates_drain: !Taint::no_schedule(keys::REMOVING, "").repels(&shape.tolerations),
        });
        self.shapes.insert(pod.shape, Rc::clone(&info));
        Some(info)
    }
}

//! Fills in what a live cluster would have, and a set of files leaves out.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    api::{core::v1 as core, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::{apis::meta::v1::ObjectMeta, util::intstr::IntOrString},
};
use loadline_kube::convert;
use loadline_types::{Claim, Cluster, Key, Pod, PodRole, Share, StorageClass, Volume, Workload, WorkloadKey};

use crate::{BudgetRule, Input};

pub(crate) fn assume_owners_and_namespaces(cluster: &mut Cluster) {
    let mut owners: BTreeMap<WorkloadKey, u32> = BTreeMap::new();
    let mut namespaces = BTreeSet::new();
    for (_, shape, pods) in cluster.shapes().filter(|(_, _, pods)| *pods > 0) {
        namespaces.insert(shape.namespace.clone());
        let is_workload = |id: &WorkloadKey| id.kind == "Job" || cluster.recreates_pods(&id.kind);
        if let Some(id) = shape.owner_key().filter(is_workload) {
            *owners.entry(id).or_default() += pods;
        }
    }
    for (id, desired) in owners {
        cluster.workloads.entry(id.clone()).or_insert(Workload { assumed: true, ..Workload::new(id, desired) });
    }
    for name in namespaces {
        let metadata = ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() };
        cluster
            .namespaces
            .entry(name)
            .or_insert_with(|| convert::namespace(&core::Namespace { metadata, ..Default::default() }));
    }
}

pub(crate) fn budget_rule(written: &PodDisruptionBudget) -> Option<BudgetRule> {
    let share = |amount: &IntOrString| match amount {
        IntOrString::Int(count) => u32::try_from(*count).ok().map(Share::Nodes),
        IntOrString::String(share) => share.parse().ok().filter(|_| share.ends_with('%')),
    };
    let spec = written.spec.as_ref()?;
    match &spec.max_unavailable {
        Some(most) => share(most).map(BudgetRule::MaxUnavailable),
        None => share(spec.min_available.as_ref()?).map(BudgetRule::MinAvailable),
    }
}

/// Computes the disruptions that a PodDisruptionBudget without a status allows, as its controller would.
pub(crate) fn compute_pdb_status(written: &PodDisruptionBudget, cluster: &mut Cluster) {
    let (Some(_), None) = (&written.spec, &written.status) else { return };
    let mut budget = convert::disruption_budget(written);
    let covered = |pod: &&Pod| {
        pod.key.namespace() == budget.key.namespace()
            && (budget.selector.as_ref().zip(cluster.shape(pod.shape)))
                .is_some_and(|(selector, shape)| selector.matches_pod(&shape.labels, &pod.own_labels))
    };
    let pods: Vec<&Pod> = cluster.pods().filter(covered).collect();
    let healthy = pods.iter().filter(|pod| pod.ready && pod.terminating.is_none()).count() as u32;
    budget.allowed = budget_rule(written).map_or(0, |rule| healthy.saturating_sub(rule.least_ready(pods.len() as u32)));
    cluster.pdbs.insert(budget.key.clone(), budget);
}

pub(crate) fn missing_nodes(cluster: &Cluster) -> Option<String> {
    let is_ordinary = |pod: &&Pod| cluster.shape(pod.shape).is_some_and(|shape| shape.role == PodRole::Workload);
    let orphans = cluster.pods().filter(|pod| pod.node().is_some_and(|node| !cluster.nodes.contains_key(node)));
    let mut orphans = orphans.filter(is_ordinary);
    let first = orphans.next()?;
    let others = match orphans.count() {
        0 => String::new(),
        count => format!(", like {count} more"),
    };
    Some(format!("pod {} is left out{others}: its node, {}, is not in the input", first.key, first.node()?))
}

impl Input {
    /// Assumes that storage which the input does not describe is provided by `driver`, and reachable from every node.
    ///
    /// Otherwise a chart that relies on the cluster's storage classes could not be planned.
    pub fn assume_storage(&mut self, driver: &str) {
        self.warnings.extend(assume_storage(&mut self.cluster, driver));
        self.at_maximum.iter_mut().for_each(|cluster| drop(assume_storage(cluster, driver)));
    }
}

/// Returns a warning, if a claim had to be assumed.
fn assume_storage(cluster: &mut Cluster, driver: &str) -> Option<String> {
    const DEFAULT_CLASS: &str = "(default)";
    let wanted = cluster.pods().flat_map(|pod| pod.claims.iter().map(|name| Key::new(pod.key.namespace(), name)));
    let missing: BTreeSet<Key> = wanted.filter(|key| !cluster.claims.contains_key(key)).collect();
    let warning = missing
        .first()
        .map(|first| format!("claims not in the input are taken to suit any node: {first} ({} in all)", missing.len()));
    cluster.claims.extend(missing.into_iter().map(|key| (key.clone(), Claim { key, ..Claim::default() })));

    let holders = cluster.volumes.values().filter_map(|volume| Some((volume.claim.clone()?, volume.name.clone())));
    let reserved: BTreeMap<Key, String> = holders.collect();
    let free = cluster.volumes.values().filter(|volume| volume.claim.is_none());
    let with_free_volumes: BTreeSet<String> = free.filter_map(|volume| volume.class.clone()).collect();
    for claim in cluster.claims.values_mut() {
        claim.volume = claim.volume.take().or_else(|| reserved.get(&claim.key).cloned());
        if let Some(name) = &claim.volume {
            let volume = cluster.volumes.entry(name.clone()).or_insert_with(|| Volume {
                name: name.clone(),
                driver: Some(driver.to_owned()),
                ..Volume::default()
            });
            volume.claim.get_or_insert_with(|| claim.key.clone());
            continue;
        }
        let name = claim.class.get_or_insert_with(|| DEFAULT_CLASS.to_owned());
        let class = cluster.storage_classes.entry(name.clone()).or_insert_with(|| StorageClass {
            name: name.clone(),
            provisioner: (!with_free_volumes.contains(name)).then(|| driver.to_owned()),
            ..StorageClass::default()
        });
        // A class that binds at once will have done so by the time a node is needed.
        class.waits_for_pod = true;
    }
    warning
}

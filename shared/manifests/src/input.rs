//! The result of reading manifests.

use std::collections::BTreeMap;

use loadline_types::{
    Cluster, Key, Owner, Pod, PodRole, PodShape, Protection, Share, Timestamp, Workload, WorkloadKey, keys,
};

/// Everything that was read.
#[derive(Clone, Default)]
pub struct Input {
    pub cluster: Cluster,
    /// The same with every autoscaler at its maximum, if that means more pods.
    pub at_maximum: Option<Cluster>,
    /// The resources that may run pods which are not in `cluster`.
    pub not_counted: Vec<WorkloadKey>,
    /// It has nodes and the namespace `kube-system`, so nothing that runs on a node is missing.
    pub is_whole_dump: bool,
    pub warnings: Vec<String>,
    /// The latest time that a pod or node mentions, which for a dump is about when it was taken.
    pub taken_at: Option<Timestamp>,
    /// Every controller that is not another's, with or without pods.
    pub templates: Vec<Template>,
    /// What each PodDisruptionBudget's spec asks for.
    pub budget_rules: BTreeMap<Key, BudgetRule>,
}

/// A controller, and the pods that it makes.
#[derive(Clone, Debug)]
pub struct Template {
    /// For a Deployment, the ReplicaSet that it would make, under the Deployment's name.
    pub workload: Workload,
    pub shape: PodShape,
    /// The claims that all its pods mount.
    pub claims: Vec<String>,
    pub protection: Option<Protection>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BudgetRule {
    MinAvailable(Share),
    MaxUnavailable(Share),
}

impl BudgetRule {
    /// How many of so many pods must be ready.
    pub fn least_ready(self, pods: u32) -> u32 {
        let count = |share: Share| match share {
            Share::Nodes(count) => count,
            Share::Percent(percent) => pods.saturating_mul(percent).div_ceil(100),
        };
        match self {
            Self::MinAvailable(share) => count(share),
            Self::MaxUnavailable(share) => pods.saturating_sub(count(share)),
        }
    }

    pub fn means_never(self) -> bool {
        matches!(
            self,
            Self::MinAvailable(Share::Percent(100)) | Self::MaxUnavailable(Share::Nodes(0) | Share::Percent(0))
        )
    }
}

impl Input {
    /// The ordinary pods that none of the templates accounts for, such as those with no controller.
    pub fn pods_without_template(&self) -> impl Iterator<Item = (&Pod, &PodShape)> {
        let has_template = |shape: &PodShape| {
            let Some(owner) = shape.owner_key() else { return false };
            // A Deployment's ReplicaSet has the Deployment's name, and a hash.
            let hash = shape.labels.get(keys::TEMPLATE_HASH);
            let deployment = hash.and_then(|hash| owner.key.as_str().strip_suffix(hash)?.strip_suffix('-'));
            let ids = self.templates.iter().map(|template| &template.workload.id);
            let is_custom = shape.owner.as_ref().is_some_and(Owner::is_custom);
            ids.filter(|id| is_custom || id.kind == owner.kind)
                .any(|id| id.key == owner.key || Some(id.key.as_str()) == deployment)
        };
        let shapes =
            self.cluster.shapes().filter(|(_, shape, _)| shape.role == PodRole::Workload && !has_template(shape));
        let shapes: BTreeMap<_, _> = shapes.map(|(id, shape, _)| (id, shape)).collect();
        let pods = self.cluster.pods().filter(|pod| pod.terminating.is_none());
        pods.filter_map(move |pod| Some((pod, *shapes.get(&pod.shape)?)))
    }
}

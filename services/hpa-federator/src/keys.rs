//! The labels, annotations and condition types of federation.

pub(crate) const PREFIX: &str = "loadline.dev/";

pub(crate) const MODE: &str = "loadline.dev/hpa-mode";
pub(crate) const DISABLE_FOLLOWING: &str = "loadline.dev/disable-following";
/// Stands in for `acrossClusters`, which a centralized HPA's `External` metrics cannot have.
pub(crate) const EXTERNAL_METRICS: &str = "loadline.dev/external-metrics";
pub(crate) const CENTRALIZED: &str = "loadline.dev/centralized-hpa-enabled";
pub(crate) const NOT_WORKING: &str = "loadline.dev/fed-hpa-not-work-reason";

pub(crate) const POLICY: &str = "loadline.dev/propagation-policy-name";
pub(crate) const CLUSTER_POLICY: &str = "loadline.dev/cluster-propagation-policy-name";
pub(crate) const RETAIN_REPLICAS: &str = "loadline.dev/retain-replicas";
pub(crate) const FOLLOWERS: &str = "loadline.dev/followers";

/// The label on a copy. Nothing without it is ever replaced or deleted.
pub(crate) const HUB: &str = "loadline.dev/hub";
/// The label by which a member lets the hub that it names scale a workload of the member's own. No copy carries it.
pub(crate) const ADOPT: &str = "loadline.dev/adopt";
/// The annotation that says which version of the hub's object a copy was made from.
pub(crate) const DIGEST: &str = "copy.loadline.dev/digest";
/// Keeps a deleted `MemberCluster` until its copies are gone.
pub(crate) const FINALIZER: &str = "loadline.dev/copies";

pub(crate) const ACTIVE: &str = "ScalingActive";
pub(crate) const LIMITED: &str = "ScalingLimited";
pub(crate) const FEDERATED: &str = "Federated";
/// The reason of the condition `Federated` when nothing is wrong, and nothing is federated.
pub(crate) const LOCAL: &str = "Local";

/// The `generator` of the portraits that hpa-federator fills in itself.
pub(crate) const BUILT_IN_GENERATOR: &str = "loadline";

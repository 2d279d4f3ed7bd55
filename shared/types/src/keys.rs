//! The labels, taints and annotations that loadline reads or writes.

pub const POOL: &str = "loadline.dev/pool";
/// No Node can have this label. The planner answers it with a node's pool, for placeholder pods.
pub const MEMBER_OF: &str = "(pool)";
pub const SIZE: &str = "node.kubernetes.io/instance-type";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const OS: &str = "kubernetes.io/os";
pub const ARCH: &str = "kubernetes.io/arch";

/// The taint on a node that is being scaled down.
pub const REMOVING: &str = "loadline.dev/removing";
/// The `PreferNoSchedule` taint on a node that is not needed or is to empty next, so that new pods go elsewhere.
pub const UNNEEDED: &str = "loadline.dev/unneeded";
/// The annotation that marks a cordon as loadline's. Its value is the time at which the cordon lapses.
pub const HELD_UNTIL: &str = "loadline.dev/held-until";
/// The annotation beside the [`REMOVING`] taint. Its value is the time at which the taint lapses.
pub const REMOVING_UNTIL: &str = "loadline.dev/removing-until";
/// The annotation that records a reboot on its Node, so that a lost journal does not repeat it. Its value is the time.
pub const REBOOTED: &str = "loadline.dev/rebooted";
/// The annotation on the [`PAUSE_NAMESPACE`] that pauses loadline: `removals`, or `all`.
pub const PAUSE: &str = "loadline.dev/pause";
pub const PAUSE_UNTIL: &str = "loadline.dev/pause-until";
pub const PAUSE_REASON: &str = "loadline.dev/pause-reason";
/// Every cluster has this namespace, and no GitOps sync owns it.
pub const PAUSE_NAMESPACE: &str = "kube-system";
/// The label of a Namespace whose Deployments only look like node autoscalers, or scale another cluster.
pub const IGNORE_AUTOSCALERS: &str = "loadline.dev/ignore-autoscalers";
/// The annotation by which an operator asks for a node to go: `replace`, or `remove`.
pub const REQUEST: &str = "loadline.dev/request";
pub const DO_NOT_DISRUPT: &str = "loadline.dev/do-not-disrupt";
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The annotation that lets a workload's only pod be evicted to save money, though its successor cannot start first.
pub const ALLOW_DOWNTIME: &str = "loadline.dev/allow-downtime";
/// The label by which a ReplicaSet of a Deployment knows its pods.
pub const TEMPLATE_HASH: &str = "pod-template-hash";
/// The label that holds the [`TEMPLATE_HASH`] of a pod that loadline has released from its ReplicaSet.
pub const RELEASED: &str = "loadline.dev/released";
/// The annotation that says which pods a shrinking ReplicaSet deletes first.
pub const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
/// The annotation that repeats a [`DELETION_COST`] that loadline wrote. If the two differ, the cost is someone else's.
pub const OWN_DELETION_COST: &str = "loadline.dev/deletion-cost";

pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
pub const EXCLUDE_FROM_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// The label and the taint of a tenant's own nodes. Their value is the `Tenant`'s name.
pub const TENANT: &str = "loadline.dev/tenant";
pub const ORG: &str = "loadline.dev/org";
pub const PROJECT: &str = "loadline.dev/project";
/// The scheduling gate that stays on a pod until its tenant can pay for it.
pub const BUDGET_GATE: &str = "loadline.dev/budget";
/// The label by which a namespace opts in to the webhook: `gate`, or `tolerate`.
pub const ADMISSION: &str = "loadline.dev/admission";
/// The `schedulerName` of the tenant scheduler.
pub const SCHEDULER: &str = "loadline";

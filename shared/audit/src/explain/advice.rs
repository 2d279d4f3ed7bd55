//! Advice on what would unblock a pending pod, or a node that is not scaled down.

use loadline_types::{KeepCause, KeepReason, WaitReason};

pub(super) const DRY_RUN: &str = "this is a dry run, which changes nothing; set `dryRun: false` and a `maxHourlyCost`.";

pub(super) const WAITING: &str = "wait, or shorten the pool's `scaleDown.after` or `cooldown`, or widen its `windows`.";

pub(super) fn for_wait(reason: WaitReason) -> Option<&'static str> {
    Some(match reason {
        WaitReason::TooLarge => "lower the pod's requests, or add a larger size to a pool's `sizes`.",
        WaitReason::NoMatchingPool => {
            "give a CapacityPool the labels that the pod selects, or give the pod a toleration for the pool's taints."
        }
        WaitReason::Topology => "loosen the pod's affinity or spread, or add a pool in the domain that it needs.",
        WaitReason::MaxNodes => "raise the pool's `maxNodes`, or let it use larger sizes.",
        WaitReason::OverBudget => "raise the limit that is named, or free money by removing other pods.",
        WaitReason::OverLimit => "raise the Tenant's `limits`, or remove other pods of that tenant.",
        WaitReason::NoPrice => "give the size an `hourlyPrice` in a SizeCatalog.",
        WaitReason::Gated => "whoever set its `schedulingGates` must remove them.",
        WaitReason::Unsupported => "remove the field that is named, or add a node for the pod by hand.",
        WaitReason::Volume => "fix its claim, which no node can help; see `kubectl describe pvc`.",
        WaitReason::TiedToNode => "make room on the one node that it can run on, or raise its priority.",
        WaitReason::LowPriority => "give it a priority of -10 or more.",
        WaitReason::Nominated => "nothing is needed: it starts once the pods that it preempts have stopped.",
        WaitReason::HasRoom => {
            "see `kubectl describe pod` for the scheduler's view. After `periods.mismatch`, it gets a new node anyway."
        }
        WaitReason::Policy => "wait, or change the pool's `scaleUp`.",
        WaitReason::SizeUnavailable => "add other sizes to the pool's `sizes`, or wait until the size is tried again.",
        WaitReason::CloudQuota => "ask the cloud to raise the account's limit, or delete machines that are not used.",
        WaitReason::CloudUnavailable => "check the cloud's token and status with `loadline doctor`.",
        WaitReason::OtherAutoscaler => "turn off the autoscaler that is named; `loadline doctor` shows how.",
        WaitReason::NotLanding => "see `kubectl describe pod` for why the scheduler refuses its new nodes.",
        WaitReason::NotStarting => "see why new nodes lack what is named, such as a device plugin or a network agent.",
        WaitReason::UnusedNodes => {
            "see what takes pods off the pool's new nodes. Any change to the pool ends the wait."
        }
        WaitReason::Paused => "run `loadline resume`.",
        #[allow(unreachable_patterns, reason = "a reason with no advice is still explained")]
        _ => return None,
    })
}

pub(super) fn for_keep(keep: &KeepCause) -> Option<&'static str> {
    Some(match keep.reason {
        KeepReason::UnmanagedPod if keep.detail.contains(" belongs to the Job ") => "wait for the Job to finish.",
        KeepReason::DisruptionBudget if keep.detail.ends_with("are not ready") => {
            "find out why those pods are not ready."
        }
        KeepReason::MinNodes => "lower the pool's `minNodes`.",
        KeepReason::Policy => "change the pool's `scaleDown`.",
        KeepReason::Protected => "remove the annotation that is named.",
        KeepReason::DisruptionBudget => {
            "loosen that PodDisruptionBudget; under `minAvailable`, another replica helps too."
        }
        KeepReason::UnmanagedPod => {
            "give the pod a controller, or the annotation cluster-autoscaler.kubernetes.io/safe-to-evict: \"true\"."
        }
        KeepReason::LocalStorage => "move the data, or for an emptyDir, set the pool's `scaleDown.evictEmptyDir`.",
        KeepReason::Reserved => {
            "withdraw the demand, or lower the pool's `headroom`. A demand `workload-NAME` is an autoscaler's, for a rise within its `leadSeconds`."
        }
        KeepReason::Unsupported => "evict the pod that is named by hand.",
        KeepReason::Unavailable => "uncordon the node, fix it, or run `loadline node remove`.",
        KeepReason::Waiting => WAITING,
        KeepReason::DrainFailed => "fix what stopped the drain, which is then tried again.",
        KeepReason::OtherAutoscaler => "turn off the autoscaler that is named; `loadline doctor` shows how.",
        KeepReason::AtLimit => "raise the limit that is named by enough for the new nodes.",
        KeepReason::SingleReplica => "give the workload a second replica, or the annotation that is named.",
        KeepReason::EvictionCost => "lower the pool's `scaleDown.evictionCost`, to allow more evictions.",
        KeepReason::Forecast => "set the pool's `scaleUp.forecast` to false, if new pods may wait for their nodes.",
        KeepReason::Orphaned => "create its CapacityPool again, or delete its node pool by hand.",
        _ => return None,
    })
}

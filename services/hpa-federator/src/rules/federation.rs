//! Checks that an autoscaler, its workload and their policy fit the federation mode.

use loadline_state::replicas::{Autoscaler, FederatedWorkload, Propagation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FederationMode {
    Local,
    Centralized,
    Distributed,
}

/// The variants' names are printed as reason codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MismatchReason {
    InvalidMode,
    RetainReplicasOff,
    NotFollowing,
    NoPolicy,
    PolicyNotFound,
    NotDivideMode,
    NotDuplicateMode,
    FollowerSchedulingDisabled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FederationCheck {
    /// `None` for a mode that is not known.
    pub mode: Option<FederationMode>,
    /// The mode works if there are none.
    pub reasons: Vec<MismatchReason>,
}

pub fn check_federation(
    autoscaler: &Autoscaler,
    workload: Option<&FederatedWorkload>,
    policy: Option<&Propagation>,
) -> FederationCheck {
    let is_bound = workload.is_some_and(|workload| workload.policy.is_some());
    let mode = match autoscaler.federation.as_deref().unwrap_or_default() {
        _ if autoscaler.hub.is_some() => FederationMode::Local,
        "centralized" => FederationMode::Centralized,
        "distributed" => FederationMode::Distributed,
        "" if is_bound => FederationMode::Distributed,
        "" => FederationMode::Local,
        _ => return FederationCheck { mode: None, reasons: vec![MismatchReason::InvalidMode] },
    };
    let Some(workload) = workload.filter(|_| mode != FederationMode::Local) else {
        return FederationCheck { mode: Some(mode), reasons: Vec::new() };
    };
    let distributed = mode == FederationMode::Distributed;
    let policy_matches = |test: fn(&Propagation) -> bool| policy.is_some_and(test);
    let checks = [
        (MismatchReason::RetainReplicasOff, distributed && !workload.retains_replicas),
        (MismatchReason::NotFollowing, distributed && (!workload.followed || autoscaler.refuses_to_follow)),
        (MismatchReason::NoPolicy, !is_bound),
        (MismatchReason::PolicyNotFound, is_bound && policy.is_none()),
        (MismatchReason::NotDivideMode, !distributed && policy_matches(|policy| !policy.divide)),
        (MismatchReason::NotDuplicateMode, distributed && policy_matches(|policy| policy.divide)),
        (MismatchReason::FollowerSchedulingDisabled, distributed && policy_matches(|policy| policy.no_followers)),
    ];
    FederationCheck {
        mode: Some(mode),
        reasons: checks.into_iter().filter_map(|(reason, applies)| applies.then_some(reason)).collect(),
    }
}

impl MismatchReason {
    pub(crate) fn sentence(self) -> &'static str {
        match self {
            Self::InvalidMode => "the federation mode is neither centralized nor distributed",
            Self::RetainReplicasOff => "the workload lacks the annotation loadline.dev/retain-replicas: \"true\"",
            Self::NotFollowing => {
                "the autoscaler is not in the workload's annotation loadline.dev/followers, or has \
                 loadline.dev/disable-following"
            }
            Self::NoPolicy => {
                "the workload has neither the label loadline.dev/propagation-policy-name nor \
                 loadline.dev/cluster-propagation-policy-name"
            }
            Self::PolicyNotFound => "the policy that the workload names does not exist",
            Self::NotDivideMode => "centralized mode needs a policy with schedulingMode Divide",
            Self::NotDuplicateMode => "distributed mode needs a policy with schedulingMode Duplicate",
            Self::FollowerSchedulingDisabled => "the policy has disableFollowerScheduling",
        }
    }
}

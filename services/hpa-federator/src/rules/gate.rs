//! Whether an autoscaler, its workload and their policy fit the federation mode.

use loadline_state::replicas::{Autoscaler, FederatedWorkload, Propagation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Federation {
    Local,
    Centralized,
    Distributed,
}

/// Each code is printed by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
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
pub struct Gate {
    /// `None` for a mode that is not known.
    pub mode: Option<Federation>,
    /// The mode works if there are none.
    pub reasons: Vec<Reason>,
}

pub fn gate(autoscaler: &Autoscaler, workload: Option<&FederatedWorkload>, policy: Option<&Propagation>) -> Gate {
    let is_bound = workload.is_some_and(|workload| workload.policy.is_some());
    let mode = match autoscaler.federation.as_deref().unwrap_or_default() {
        _ if autoscaler.hub.is_some() => Federation::Local,
        "centralized" => Federation::Centralized,
        "distributed" => Federation::Distributed,
        "" if is_bound => Federation::Distributed,
        "" => Federation::Local,
        _ => return Gate { mode: None, reasons: vec![Reason::InvalidMode] },
    };
    let Some(workload) = workload.filter(|_| mode != Federation::Local) else {
        return Gate { mode: Some(mode), reasons: Vec::new() };
    };
    let distributed = mode == Federation::Distributed;
    let policy_is = |test: fn(&Propagation) -> bool| policy.is_some_and(test);
    let faults = [
        (Reason::RetainReplicasOff, distributed && !workload.retains_replicas),
        (Reason::NotFollowing, distributed && (!workload.followed || autoscaler.refuses_to_follow)),
        (Reason::NoPolicy, !is_bound),
        (Reason::PolicyNotFound, is_bound && policy.is_none()),
        (Reason::NotDivideMode, !distributed && policy_is(|policy| !policy.divide)),
        (Reason::NotDuplicateMode, distributed && policy_is(|policy| policy.divide)),
        (Reason::FollowerSchedulingDisabled, distributed && policy_is(|policy| policy.no_followers)),
    ];
    Gate {
        mode: Some(mode),
        reasons: faults.into_iter().filter_map(|(reason, holds)| holds.then_some(reason)).collect(),
    }
}

impl Reason {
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

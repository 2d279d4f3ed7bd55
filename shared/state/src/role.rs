//! The six services, each the one writer of its subject.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A service, as the one writer of its subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Role {
    PodObserver,
    NodeHealth,
    Sizer,
    QuotaGate,
    ScalerExecutor,
    HpaFederator,
}

impl Role {
    pub const ALL: [Self; 6] =
        [Self::PodObserver, Self::NodeHealth, Self::Sizer, Self::QuotaGate, Self::ScalerExecutor, Self::HpaFederator];

    pub fn name(self) -> &'static str {
        match self {
            Self::PodObserver => "pod-observer",
            Self::NodeHealth => "node-health",
            Self::Sizer => "sizer",
            Self::QuotaGate => "quota-gate",
            Self::ScalerExecutor => "scaler-executor",
            Self::HpaFederator => "hpa-federator",
        }
    }

    /// The last token of its subject.
    pub fn subject(self) -> &'static str {
        match self {
            Self::PodObserver => "pods",
            Self::NodeHealth => "nodes",
            Self::Sizer => "plans",
            Self::QuotaGate => "verdicts",
            Self::ScalerExecutor => "actions",
            Self::HpaFederator => "replicas",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

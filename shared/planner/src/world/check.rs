//! Defines an inter-pod constraint, compiled to a check on one counter of pods per domain.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Check {
    pub counter: usize,
    pub constraint: Constraint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Constraint {
    /// The domain has no pod that this pod's term selects.
    AntiAffinity,
    /// The domain has no pod whose term selects this pod.
    OthersAntiAffinity,
    /// The domain has a pod that matches all the terms, whose counters are `group.0..group.1`.
    Affinity {
        group: (usize, usize),
        counts_itself: bool,
    },
    Spread {
        max_skew: u32,
        min_domains: u32,
        counts_itself: bool,
    },
}

impl Check {
    /// Whether placing other pods can turn a refusal into a pass.
    pub(crate) fn depends_on_order(&self) -> bool {
        matches!(self.constraint, Constraint::Affinity { .. } | Constraint::Spread { .. })
    }
}

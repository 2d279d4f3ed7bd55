//! Holds what the steps of one run of the sizer share.

use std::collections::BTreeSet;

use loadline_state::{Decision, OperationId, Periods, Role, State};
use loadline_types::{Key, Timestamp};

/// The inputs of one run of the sizer, and the decision that it builds.
pub(crate) struct SizerPass<'a> {
    pub state: &'a State,
    pub now: Timestamp,
    pub periods: Periods,
    last_op: OperationId,
    /// The pods whose nodes may exceed their tenant's budget.
    pub budget_exempt: BTreeSet<Key>,
    /// The last plan was sized by its pools' history.
    pub is_for_the_day: bool,
    pub decision: Decision,
}

impl<'a> SizerPass<'a> {
    pub(crate) fn new(state: &'a State, now: Timestamp) -> Self {
        let periods = state.settings(Role::Sizer).periods;
        Self {
            state,
            now,
            periods,
            last_op: state.last_op(),
            budget_exempt: BTreeSet::new(),
            is_for_the_day: false,
            decision: Decision::default(),
        }
    }

    /// A stale watch cache of nodes does not stop scale-up: a node that is provisioned meanwhile still counts as
    /// coming.
    pub(crate) fn can_plan(&self) -> bool {
        let state = self.state;
        state.fresh_until(Role::PodObserver).is_some_and(|until| self.now < until)
            && state.fresh_until(Role::NodeHealth).is_some()
            && (state.cloud().has_been_listed() && state.has_synced_since_election()
                || state.cloud().last_error().is_some())
    }

    pub(crate) fn next_op(&mut self) -> OperationId {
        self.last_op = OperationId(self.last_op.0.saturating_add(1));
        self.last_op
    }

    /// Asks for another pass at `deadline`, unless that has passed.
    pub(crate) fn wake_at(&mut self, deadline: Timestamp) {
        self.decision.wake_at(deadline, self.now);
    }

    /// Whether `deadline` has come. If not, the pass is run again then.
    pub(crate) fn is_due(&mut self, deadline: Timestamp) -> bool {
        self.decision.is_due(deadline, self.now)
    }
}

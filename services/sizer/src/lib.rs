//! Decides which nodes to buy and to give back.

mod batch;
mod buy;
mod demands;
mod give_back;
mod pace;
mod removal_pace;
mod repair;
mod sweep;
mod tenants;
mod trials;

use std::{collections::BTreeSet, convert::Infallible};

use loadline_state::{Decision, OpId, Role, Service, State};
use loadline_types::{Key, Timestamp};

pub use self::tenants::within_budgets;

pub struct Sizer;

impl Service for Sizer {
    type Effect = Infallible;

    const ROLE: Role = Role::Sizer;
    const LOGIC: u32 = 2;
    const REVIEWS: bool = true;

    /// Answers the pods that have just begun to wait, once their batch has closed, and then new demands.
    fn decide(state: &State, now: Timestamp) -> Decision {
        let mut pass = Pass::new(state, now);
        if state.unplanned_pods().is_empty() {
            demands::answer_new(&mut pass);
        } else if pass.can_plan() && batch::is_closed(&mut pass) {
            let buys = buy::for_waiting_pods(&mut pass);
            // A steady stream of waiting pods would leave no review to do these.
            if !repair::propose(&mut pass) && !buys {
                demands::plan_if_small(&mut pass);
            }
        }
        pass.decision
    }

    /// Looks again at every waiting pod and demand, and then, if nothing more is to be bought, at every node.
    fn review(state: &State, now: Timestamp) -> Decision {
        let mut pass = Pass::new(state, now);
        if !pass.can_plan() {
            return pass.decision;
        }
        trials::end_those_due(&mut pass);
        // Pods whose batch is still open are for `decide` to answer. A stream of them must not keep nodes for ever.
        if !(state.unplanned_pods().is_empty() && buy::for_waiting_pods(&mut pass))
            && !repair::propose(&mut pass)
            && let Some(held) = demands::review(&mut pass)
        {
            give_back::review(&mut pass, &held);
        }
        pass.decision
    }
}

/// One decision in the making.
struct Pass<'a> {
    state: &'a State,
    now: Timestamp,
    periods: loadline_state::Periods,
    last_op: OpId,
    /// The pods whose nodes may pass their tenant's budget.
    excused: BTreeSet<Key>,
    decision: Decision,
}

impl<'a> Pass<'a> {
    fn new(state: &'a State, now: Timestamp) -> Self {
        let periods = state.settings(Role::Sizer).periods;
        Self { state, now, periods, last_op: state.last_op(), excused: BTreeSet::new(), decision: Decision::default() }
    }

    /// Stale facts about nodes do not stop purchases: what is bought meanwhile still counts as on its way.
    fn can_plan(&self) -> bool {
        let state = self.state;
        state.fresh_until(Role::PodObserver).is_some_and(|until| self.now < until)
            && state.fresh_until(Role::NodeHealth).is_some()
            && (state.cloud().known() && state.is_read_since_start() || state.cloud().trouble().is_some())
    }

    fn next_op(&mut self) -> OpId {
        self.last_op = OpId(self.last_op.0.saturating_add(1));
        self.last_op
    }

    /// Whether `deadline` has come. If not, the pass is run again then.
    fn is_due(&mut self, deadline: Timestamp) -> bool {
        self.decision.is_due(deadline, self.now)
    }
}

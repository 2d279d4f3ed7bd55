//! The next step of each operation.

mod arrivals;
mod disruptions;
pub(crate) mod eviction;
mod orders;
pub(crate) mod sending;

use loadline_state::{Decision, Event, Periods, Purchase, Role, State};
use loadline_types::Timestamp;

pub(crate) fn decide(state: &State, now: Timestamp) -> Decision {
    let settings = state.settings(Role::ScalerExecutor);
    let mut pass =
        Pass { state, now, periods: settings.periods, dry_run: state.is_dry_run(), decision: Decision::default() };
    orders::order_approved(&mut pass);
    orders::withdraw_unfilled(&mut pass);
    arrivals::follow(&mut pass);
    disruptions::advance(&mut pass);
    disruptions::retire_empty_pools(&mut pass);
    pass.decision
}

/// One decision in the making.
struct Pass<'a> {
    state: &'a State,
    now: Timestamp,
    periods: Periods,
    dry_run: bool,
    decision: Decision,
}

impl Pass<'_> {
    fn push(&mut self, cause: u64, event: Event) {
        self.decision.caused_by(cause);
        self.decision.push(event);
    }

    /// Whether `deadline` has come. If not, the pass is run again then.
    fn is_due(&mut self, deadline: Timestamp) -> bool {
        self.decision.is_due(deadline, self.now)
    }

    fn has_timed_out(&mut self, purchase: &Purchase) -> bool {
        self.state.purchase_times_out_at(purchase).is_some_and(|deadline| self.is_due(deadline))
    }

    fn is_fresh(&self, observer: Role) -> bool {
        self.state.fresh_until(observer).is_some_and(|until| self.now < until)
    }

    /// Whether no count is on its way to this cloud pool, or may still be.
    fn is_settled(&mut self, node_pool: &str) -> bool {
        let state = self.state;
        !state.orders().contains_key(node_pool)
            && state.cloud().forgotten_calls().is_none()
            && state.cloud().unsettled().get(node_pool).is_none_or(|until| self.is_due(*until))
    }
}

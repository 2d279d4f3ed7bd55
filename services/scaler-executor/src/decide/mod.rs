//! Decides the next step of each purchase and each disruption.

mod arrivals;
mod context;
mod disruptions;
pub(crate) mod eviction;
mod orders;
pub(crate) mod sending;

use loadline_state::{Decision, State};
use loadline_types::Timestamp;

use self::context::ExecutorContext;

pub(crate) fn decide(state: &State, now: Timestamp) -> Decision {
    let mut context = ExecutorContext::new(state, now);
    orders::order_approved(&mut context);
    orders::lower_unfilled_targets(&mut context);
    arrivals::follow(&mut context);
    disruptions::advance(&mut context);
    disruptions::delete_empty_node_pools(&mut context);
    context.decision
}

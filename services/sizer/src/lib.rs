//! The sizer decides when to scale up and down, and by which nodes.

mod abort_drain;
mod batch;
mod demands;
mod eviction_cost;
mod guidance;
mod pass;
mod repair;
mod scale_down;
mod scale_down_pacing;
mod scale_up;
mod scale_up_pacing;
mod sizing;
mod sweep;
mod tenants;
mod trials;

use std::convert::Infallible;

use loadline_state::{Decision, Role, Service, State};
use loadline_types::Timestamp;

use self::pass::SizerPass;

pub use self::tenants::within_budgets;

pub struct Sizer;

impl Service for Sizer {
    type Effect = Infallible;

    const ROLE: Role = Role::Sizer;
    const LOGIC: u32 = 6;
    const REVIEWS: bool = true;

    /// Plans for newly pending pods, once their batch has closed, and then for new demands.
    fn decide(state: &State, now: Timestamp) -> Decision {
        let mut pass = SizerPass::new(state, now);
        if state.unplanned_pods().is_empty() {
            demands::plan_new(&mut pass);
        } else if pass.can_plan() && batch::is_closed(&mut pass) {
            let scales_up = scale_up::for_pending_pods(&mut pass);
            // A steady stream of pending pods could keep the review from running, so these are done here too.
            if !repair::propose(&mut pass) && !scales_up {
                demands::plan_if_small(&mut pass);
            }
        }
        pass.decision
    }

    /// Replans every pending pod and demand, and then, if no scale-up is needed, looks for nodes to scale down.
    fn review(state: &State, now: Timestamp) -> Decision {
        let mut pass = SizerPass::new(state, now);
        if !pass.can_plan() {
            return pass.decision;
        }
        trials::end_those_due(&mut pass);
        // Pods whose batch is still open are left to `decide`. A stream of them must not block scale-down for ever.
        let has_scaled_up = state.unplanned_pods().is_empty() && scale_up::for_pending_pods(&mut pass);
        if !has_scaled_up
            && !repair::propose(&mut pass)
            && let Some(placeholders) = demands::review(&mut pass)
        {
            scale_down::review(&mut pass, &placeholders);
        }
        pass.decision
    }
}

//! Approves or refuses each purchase, keeps pods gated that their tenant cannot pay for, and schedules
//! tenants' pods.

mod budget;
mod credits;
mod effect_runner;
mod events;
mod fallback;
mod gate;
mod pending_effects;
mod remaining_budget;
mod scheduler;
mod status;
#[cfg(test)]
mod tests;
mod verdict;
pub mod webhook;

use loadline_state::{
    Decision, PendingEffect, Role, Service, State,
    tenancy::{PodRef, TenancyEvent},
};
use loadline_types::Timestamp;

pub use self::{
    credits::{Credits, Grpc},
    effect_runner::effect_runner,
    pending_effects::Effect,
};

pub struct QuotaGate;

impl Service for QuotaGate {
    type Effect = Effect;

    const ROLE: Role = Role::QuotaGate;
    const LOGIC: u32 = 3;

    fn decide(state: &State, now: Timestamp) -> Decision {
        let mut decision = verdict::decide_purchases(state, now);
        // Approvals change what tenants have left, so pods are admitted only once those are folded.
        if decision.events.is_empty() {
            end_backoffs(state, now, &mut decision);
            gate::admit(state, &mut decision);
            scheduler::schedule(state, now, &mut decision);
        }
        decision
    }

    fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
        pending_effects::pending_effects(state)
    }
}

/// Retries the pods whose back-off, after a refused credit check or binding, has run out.
fn end_backoffs(state: &State, now: Timestamp, decision: &mut Decision) {
    let due = state.tenancy().admissions().wakes.iter().take_while(|(until, _)| decision.is_due(*until, now));
    let pods: Vec<PodRef> = due.filter_map(|(_, key)| state.cluster.pod(key)).map(PodRef::from).collect();
    events::push_chunked(decision, &pods, |pods| TenancyEvent::BackoffExpired { pods });
}

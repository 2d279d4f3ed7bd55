//! Approves or refuses each purchase, holds pods that their tenant cannot pay for, and schedules tenants' pods.

mod budget;
mod credits;
mod effect_runner;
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

use std::sync::Arc;

use anyhow::{Context, Result};
use loadline_state::{
    Decision, Event, PendingEffect, Role, Service, State,
    tenancy::{PodRef, TenancyEvent},
};
use loadline_types::Timestamp;
use tokio_rustls::rustls::crypto::CryptoProvider;

pub use self::{
    credits::{Credits, Grpc},
    effect_runner::effect_runner,
    pending_effects::Effect,
};

/// Keeps one event well within a message, however long the names.
const PODS_PER_EVENT: usize = 500;

pub struct QuotaGate;

impl Service for QuotaGate {
    type Effect = Effect;

    const ROLE: Role = Role::QuotaGate;
    const LOGIC: u32 = 3;

    fn decide(state: &State, now: Timestamp) -> Decision {
        let mut decision = verdict::judge(state, now);
        // Approvals change what tenants have left, so pods are judged once those are folded.
        if decision.events.is_empty() {
            end_rests(state, now, &mut decision);
            gate::admit(state, &mut decision);
            scheduler::schedule(state, now, &mut decision);
        }
        decision
    }

    fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
        pending_effects::pending_effects(state)
    }
}

fn end_rests(state: &State, now: Timestamp, decision: &mut Decision) {
    let due = state.tenancy().admissions().wakes.iter().take_while(|(until, _)| decision.is_due(*until, now));
    let pods: Vec<PodRef> = due.filter_map(|(_, key)| state.cluster.pod(key)).map(PodRef::from).collect();
    record(decision, &pods, |pods| TenancyEvent::Rested { pods });
}

/// As many events as the pods need, and none for none.
fn record<T: Clone>(decision: &mut Decision, pods: &[T], event: impl Fn(Vec<T>) -> TenancyEvent) {
    decision.events.extend(pods.chunks(PODS_PER_EVENT).map(|pods| Event::Tenancy(event(pods.to_vec()))));
}

fn tls_provider() -> Result<Arc<CryptoProvider>> {
    CryptoProvider::get_default().cloned().context("no TLS provider is installed")
}

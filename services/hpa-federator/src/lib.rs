//! Decides how many replicas each workload has, and in which clusters.
//!
//! `rules` is the arithmetic. `decide` applies it to the journal's state and makes a plan for each autoscaler.
//! `effect_runner` watches the clusters and carries the plans out.

pub mod convert;
mod decide;
mod effect_runner;
mod keys;
mod pending_effects;
pub mod rules;

use loadline_state::{Decision, PendingEffect, Role, Service, State};
use loadline_types::Timestamp;

pub use self::{
    effect_runner::{Access, Fleet, HpaKind, Prometheus, PrometheusServer, effect_runner},
    pending_effects::Effect,
};

pub struct HpaFederator;

impl Service for HpaFederator {
    type Effect = Effect;

    const ROLE: Role = Role::HpaFederator;
    const LOGIC: u32 = 3;
    const READS_PODS: bool = false;

    fn decide(state: &State, now: Timestamp) -> Decision {
        decide::decide(state, now)
    }

    fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
        pending_effects::pending_effects(state)
    }
}

//! Carries out purchases and disruptions: resizes node pools, and taints, drains, deletes and reboots nodes.

mod abort;
mod decide;
mod effect_runner;
mod janitor;
mod live_node;
mod pending_effects;
mod status;

use loadline_state::{Decision, PendingEffect, Role, Service, State};
use loadline_types::Timestamp;

pub use self::{effect_runner::effect_runner, janitor::remove_lapsed_taints, pending_effects::Effect};

pub struct ScalerExecutor;

impl Service for ScalerExecutor {
    type Effect = Effect;

    const ROLE: Role = Role::ScalerExecutor;
    const LOGIC: u32 = 5;

    fn decide(state: &State, now: Timestamp) -> Decision {
        decide::decide(state, now)
    }

    fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
        pending_effects::pending_effects(state)
    }
}

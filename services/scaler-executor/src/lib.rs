//! Carries out operations in the cloud and the cluster.

mod decide;
mod effect_runner;
mod janitor;
mod pending_effects;
mod status;

pub use effect_runner::effect_runner;
pub use janitor::remove_lapsed_taints;
use loadline_state::{Decision, PendingEffect, Role, Service, State};
use loadline_types::Timestamp;

pub use pending_effects::Effect;

pub struct ScalerExecutor;

impl Service for ScalerExecutor {
    type Effect = Effect;

    const ROLE: Role = Role::ScalerExecutor;
    const LOGIC: u32 = 2;

    fn decide(state: &State, now: Timestamp) -> Decision {
        decide::decide(state, now)
    }

    fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
        pending_effects::pending_effects(state)
    }
}

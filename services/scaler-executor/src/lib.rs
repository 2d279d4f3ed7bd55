//! Carries out operations in the cloud and the cluster.

mod decide;
mod edge;
mod janitor;
mod owed;
mod status;

pub use edge::edge;
pub use janitor::lift_lapsed_marks;
use loadline_state::{Decision, Owed, Role, Service, State};
use loadline_types::Timestamp;

pub use owed::Effect;

pub struct ScalerExecutor;

impl Service for ScalerExecutor {
    type Effect = Effect;

    const ROLE: Role = Role::ScalerExecutor;
    const LOGIC: u32 = 2;

    fn decide(state: &State, now: Timestamp) -> Decision {
        decide::decide(state, now)
    }

    fn owed(state: &State) -> Vec<Owed<Effect>> {
        owed::owed(state)
    }
}

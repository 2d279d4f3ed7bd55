//! Decides how many replicas each workload has, and in which clusters.
//!
//! `rules` is the arithmetic, `decide` applies it to the journal's facts and leaves a plan for each autoscaler, and
//! `edge` gathers those facts and carries the plans out.

pub mod convert;
mod decide;
mod edge;
mod keys;
mod owed;
pub mod rules;

use loadline_state::{Decision, Owed, Role, Service, State};
use loadline_types::Timestamp;

pub use self::{
    edge::{Access, Fleet, HpaKind, edge},
    owed::Effect,
};

pub struct HpaFederator;

impl Service for HpaFederator {
    type Effect = Effect;

    const ROLE: Role = Role::HpaFederator;
    const LOGIC: u32 = 2;

    fn decide(state: &State, now: Timestamp) -> Decision {
        decide::decide(state, now)
    }

    fn owed(state: &State) -> Vec<Owed<Effect>> {
        owed::owed(state)
    }
}

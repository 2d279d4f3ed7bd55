//! Journals pods and what constrains them, and the demands that other systems send.

mod effect_runner;
mod judge;
mod rate;

use loadline_state::{Decision, Event, PendingEffect, Role, Service, State, demand::DemandEvent};
use loadline_types::{Period, Timestamp};

pub use self::effect_runner::effect_runner;

pub struct PodObserver;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Takes the inbox one step further. It is always owed.
    Read,
    /// Tells publishers how their demands stand.
    Tell,
}

impl Service for PodObserver {
    type Effect = Effect;

    const ROLE: Role = Role::PodObserver;
    const LOGIC: u32 = 1;

    fn decide(state: &State, now: Timestamp) -> Decision {
        let mut decision = Decision::default();
        for (until, demand) in state.demands().ends() {
            if !decision.is_due(*until, now) {
                break;
            }
            decision.push(Event::Demand(DemandEvent::Expired { demand: demand.clone() }));
        }
        decision
    }

    fn pending_effects(state: &State) -> Vec<PendingEffect<Effect>> {
        let pending_effects = |effect, name: &str| PendingEffect {
            effect,
            key: name.into(),
            queue: name.into(),
            pause: Period::ZERO,
            cause: None,
        };
        let tell = (!state.demands().news().is_empty()).then(|| pending_effects(Effect::Tell, "tell"));
        [pending_effects(Effect::Read, "inbox")].into_iter().chain(tell).collect()
    }
}

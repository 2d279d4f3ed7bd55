//! Records in the journal the pods, the objects that constrain them, and the demands that other systems send.

mod batch;
mod effect_runner;
mod rate_limit;

use loadline_state::{Decision, Event, PendingEffect, Role, Service, State, demand::DemandEvent};
use loadline_types::{Period, Timestamp};

pub use self::effect_runner::{Effect, effect_runner};

pub struct PodObserver;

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
        let pending = |effect, name: &str| PendingEffect {
            effect,
            key: name.into(),
            queue: name.into(),
            pause: Period::ZERO,
            cause: None,
        };
        let progress = (!state.demands().unsent_updates().is_empty()).then(|| pending(Effect::SendProgress, "tell"));
        [pending(Effect::ReadInbox, "inbox")].into_iter().chain(progress).collect()
    }
}

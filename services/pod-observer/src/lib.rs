//! Journals pods and what constrains them, and the demands that other systems send.

mod edge;
mod judge;
mod rate;

use loadline_state::{Decision, Event, Owed, Role, Service, State, demand::DemandEvent};
use loadline_types::{Period, Timestamp};

pub use self::edge::edge;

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

    fn owed(state: &State) -> Vec<Owed<Effect>> {
        let owed =
            |effect, name: &str| Owed { effect, key: name.into(), lane: name.into(), pause: Period::ZERO, cause: None };
        let tell = (!state.demands().news().is_empty()).then(|| owed(Effect::Tell, "tell"));
        [owed(Effect::Read, "inbox")].into_iter().chain(tell).collect()
    }
}

//! The one trait that every service implements.

use loadline_types::{Period, Timestamp};

use crate::{DecisionKind, Event, FOLD_VERSION, Role, State};

/// The most bytes of events in one message. With its envelope, a message stays under 512 KB.
pub const MESSAGE_BUDGET: usize = 480_000;

pub trait Service: Send + Sync + 'static {
    /// Work for the service's effect runner.
    type Effect: Send + 'static;

    const ROLE: Role;
    /// Raised whenever the same state would lead to another decision.
    const LOGIC: u32;

    /// What a decision records, and a replay compares. Both of its parts only ever rise.
    const VERSION: u32 = Self::LOGIC + FOLD_VERSION;

    /// If not, a replica folds no pod, which saves most of its memory. Its decisions must not depend on pods, on
    /// purchases or on costs, as a replay folds everything.
    const READS_PODS: bool = true;

    /// Runs after every message, so it is quick when there is nothing to do.
    fn decide(_state: &State, _now: Timestamp) -> Decision {
        Decision::default()
    }

    /// Whether the service has a [`Self::review`].
    const REVIEWS: bool = false;

    /// A decision about the whole cluster. It runs in the background, on a copy of the state, so that it never delays
    /// `decide`. Its result is dropped if the service has written anything meanwhile.
    fn review(_state: &State, _now: Timestamp) -> Decision {
        Decision::default()
    }

    /// The effects still to be carried out, most urgent first. Their results return to the journal as events.
    fn pending_effects(_state: &State) -> Vec<PendingEffect<Self::Effect>> {
        Vec::new()
    }

    /// Makes one decision, cut to what fits in a message. What is cut off is decided again once the rest is folded.
    fn pass(pass: DecisionKind, state: &State, now: Timestamp) -> Decision {
        let mut decision = match pass {
            DecisionKind::Decide => Self::decide(state, now),
            DecisionKind::Review => Self::review(state, now),
        };
        decision.events.truncate(events_that_fit(&decision.events));
        decision
    }
}

/// How many of these events, from the first, go into one message. Never none, so that there is always progress.
pub fn events_that_fit<'a>(events: impl IntoIterator<Item = &'a Event>) -> usize {
    let mut bytes = 0;
    let within = |(index, event): &(usize, &Event)| {
        bytes += event.encoded_len();
        *index == 0 || bytes <= MESSAGE_BUDGET
    };
    events.into_iter().enumerate().take_while(within).count()
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Decision {
    pub events: Vec<Event>,
    /// When to decide again, even if nothing is written meanwhile.
    pub wake: Option<Timestamp>,
    /// The oldest message that led to the decision, whose trace it continues.
    pub cause: Option<u64>,
}

impl Decision {
    pub fn push(&mut self, event: Event) {
        self.events.push(event);
    }

    pub fn caused_by(&mut self, seq: u64) {
        self.cause = Some(self.cause.map_or(seq, |known| known.min(seq)));
    }

    /// Asks to decide again at `deadline`, unless that has passed.
    pub fn wake_at(&mut self, deadline: Timestamp, now: Timestamp) {
        if deadline > now {
            self.wake = Some(self.wake.map_or(deadline, |wake| wake.min(deadline)));
        }
    }

    /// Whether `deadline` has come. If not, asks to be woken then.
    pub fn is_due(&mut self, deadline: Timestamp, now: Timestamp) -> bool {
        self.wake_at(deadline, now);
        deadline <= now
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PendingEffect<E> {
    pub effect: E,
    /// Stays the same for as long as the same work is pending.
    pub key: String,
    /// A queue runs one effect at a time, and the next starts only once the last one's results are folded.
    pub queue: String,
    /// The delay before the effect is run again, if it is still pending.
    pub pause: Period,
    /// The message that led to the effect, whose trace it continues.
    pub cause: Option<u64>,
}

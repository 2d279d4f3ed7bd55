//! The inputs of one decision, and the events and the wake-up that it has produced so far.

use loadline_state::{Decision, Event, Periods, Purchase, Role, State};
use loadline_types::Timestamp;

pub(super) struct ExecutorContext<'a> {
    pub(super) state: &'a State,
    pub(super) now: Timestamp,
    pub(super) periods: Periods,
    pub(super) dry_run: bool,
    pub(super) decision: Decision,
}

impl<'a> ExecutorContext<'a> {
    pub(super) fn new(state: &'a State, now: Timestamp) -> Self {
        let periods = state.settings(Role::ScalerExecutor).periods;
        Self { state, now, periods, dry_run: state.is_dry_run(), decision: Decision::default() }
    }

    pub(super) fn push(&mut self, cause: u64, event: Event) {
        self.decision.caused_by(cause);
        self.decision.push(event);
    }

    /// Asks to decide again at `deadline`, if there is one and it has not passed.
    pub(super) fn wake_at(&mut self, deadline: Option<Timestamp>) {
        if let Some(deadline) = deadline {
            self.decision.wake_at(deadline, self.now);
        }
    }

    /// Whether `deadline` has come. If not, asks to decide again then.
    pub(super) fn is_due(&mut self, deadline: Timestamp) -> bool {
        self.decision.is_due(deadline, self.now)
    }

    /// [`Self::is_due`], for the time limit of the purchase's stage.
    pub(super) fn has_timed_out(&mut self, purchase: &Purchase) -> bool {
        self.state.purchase_times_out_at(purchase).is_some_and(|deadline| self.is_due(deadline))
    }

    pub(super) fn watch_cache_is_fresh(&self, observer: Role) -> bool {
        self.state.fresh_until(observer).is_some_and(|until| self.now < until)
    }

    /// Whether no resize of this node pool is in flight. If one may still take effect, asks to decide again when it
    /// no longer can.
    pub(super) fn has_no_resize_in_flight(&mut self, node_pool: &str) -> bool {
        let state = self.state;
        !state.orders().contains_key(node_pool)
            && state.cloud().unknown_calls_until().is_none()
            && state.cloud().calls_in_flight().get(node_pool).is_none_or(|until| self.is_due(*until))
    }
}

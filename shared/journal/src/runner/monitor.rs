//! The hooks through which the service loop reports metrics and traces. None can change a decision.

use loadline_state::{Record, State};
use loadline_types::Period;
use tracing::Span;

/// Watches one replica of one service in one cluster. The loop waits for each call, so all must be quick.
pub trait Monitor: Send + Sync {
    /// Called about once a second while this replica is the leader and its loop is not stuck. `review_age` is how long
    /// the state has had changes that no review has seen.
    fn sample(&self, state: &State, review_age: Period);

    /// A message that this replica has written, and the state just before it.
    fn wrote(&self, state: &State, record: &Record);

    /// Whether tracing is on. If not, [`Self::step`] is never called.
    fn traces(&self) -> bool;

    /// Opens a span under the `traceparent` given, or as a root, and gives its own `traceparent`.
    fn start_span(&self, name: &str, parent: Option<&str>, links: &[&str]) -> (Span, Option<String>);
}

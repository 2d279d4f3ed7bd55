//! Events as JSON.

use loadline_state::Event;
use serde_json::Value;

/// Not generic, and the only way that an answer shows an event, so that this large encoder is compiled once.
pub(crate) fn event_json(event: &Event) -> serde_json::Result<Value> {
    serde_json::to_value(event)
}

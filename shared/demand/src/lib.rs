//! The public messages of demand events, and their decoder. `docs/demands.md` has the contract.

mod answer;
mod envelope;
mod fields;
mod message;
#[cfg(test)]
mod tests;

use loadline_state::demand::{RefusalReason, Token};
use loadline_types::{
    Key, Timestamp,
    demand::{Demand, DemandLimits},
    names,
};

pub use self::{
    answer::{Answer, Reason},
    fields::FIELDS,
    message::Message,
};

/// The `type` of a CloudEvent that holds a demand.
pub const EVENT_TYPE: &str = "dev.loadline.demand.v1";

/// One message of the inbox, as far as it could be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    /// For the answer, also of a message that is refused.
    pub id: Option<String>,
    pub event: Option<CloudEvent>,
    /// A `count` of 0 withdraws, and then only the key and the revision mean anything.
    pub demand: Result<Demand, Refusal>,
}

/// What identifies a CloudEvent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudEvent {
    pub id: String,
    pub token: Token,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: RefusalReason,
    pub field: Option<String>,
    pub detail: String,
}

impl Refusal {
    pub fn new(reason: RefusalReason, detail: impl Into<String>) -> Self {
        Self { reason, field: None, detail: detail.into() }
    }

    pub fn at(self, field: &str) -> Self {
        Self { field: Some(clipped(field).to_owned()), ..self }
    }

    fn invalid(field: &str, detail: impl Into<String>) -> Self {
        Self::new(RefusalReason::Invalid, detail).at(field)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.field.iter().try_for_each(|field| write!(f, "{field}: "))?;
        f.write_str(&self.detail)
    }
}

/// Checks a message that was sent to `namespace` at the time `sent`. It never panics, whatever it is given.
pub fn read(
    namespace: &str,
    headers: &[(String, String)],
    body: &[u8],
    sent: Timestamp,
    limits: DemandLimits,
) -> Reading {
    let mut event = None;
    let content = envelope::open(headers, body, &mut event);
    let id = content.as_ref().ok().and_then(|content| fields::id(content).ok()).map(str::to_owned);
    let demand = content.and_then(|content| {
        if !names::is_dns_label(namespace) {
            return Err(Refusal::new(RefusalReason::Invalid, "the subject does not end in the name of a namespace"));
        }
        fields::demand(Key::new(namespace, fields::id(&content)?), &content, sent, limits)
    });
    Reading { id, event, demand }
}

/// As much of a publisher's text as an answer quotes.
fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}

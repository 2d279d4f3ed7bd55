//! The public messages of demand events, and their decoder. `docs/reference/demands.md` has the contract.

mod answer;
mod envelope;
mod fields;
mod message;
mod refusal;
#[cfg(test)]
mod tests;

use loadline_state::demand::RefusalReason;
use loadline_types::{
    Key, Timestamp,
    demand::{Demand, DemandLimits},
    names,
};

pub use self::{
    answer::{Answer, Reason},
    envelope::{CloudEvent, EVENT_TYPE},
    fields::FIELDS,
    message::Message,
    refusal::Refusal,
};

/// One message of the inbox, as far as it could be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    /// The demand's ID for the answer, even if the message is refused.
    pub id: Option<String>,
    pub event: Option<CloudEvent>,
    /// A `count` of 0 withdraws, and then only the key and the revision mean anything.
    pub demand: Result<Demand, Refusal>,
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

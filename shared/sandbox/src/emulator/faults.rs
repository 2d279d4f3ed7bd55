//! Faults that are injected into chosen calls to the cloud's API.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::limits::Window;
use super::settings::duration;

/// Before or after the call has had its effect.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum When {
    #[default]
    Before,
    After,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Effect {
    Error {
        status: u16,
        #[serde(default)]
        when: When,
        message: Option<String>,
    },
    /// A 429 whose headers ask the caller to wait this long.
    RateLimit {
        window: Window,
        #[serde(with = "duration")]
        wait: Duration,
    },
    /// The call has its effect, and the connection is closed with no reply.
    LoseReply,
    /// The call has its effect at once, and the reply comes this much later.
    Slow(#[serde(with = "duration")] Duration),
    /// The call waits until the fault is cleared. It then goes on, even if its caller has died.
    Hold(When),
}

impl Effect {
    pub fn error(status: u16, when: When) -> Self {
        Self::Error { status, when, message: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Fault {
    /// One method, several as `POST|PUT`, or any if it is empty or `*`.
    #[serde(default)]
    pub method: String,
    /// A part of the path.
    #[serde(default)]
    pub path: String,
    /// How many matching calls pass before the first is affected.
    #[serde(default)]
    pub skip: u32,
    /// How many calls are affected. With `None`, all are until the fault is cleared.
    pub times: Option<u32>,
    pub effect: Effect,
}

impl Fault {
    pub fn new(method: &str, path: &str, effect: Effect) -> Self {
        Self { method: method.to_owned(), path: path.to_owned(), skip: 0, times: None, effect }
    }

    #[must_use]
    pub fn times(self, times: u32) -> Self {
        Self { times: Some(times), ..self }
    }

    #[must_use]
    pub fn skip(self, skip: u32) -> Self {
        Self { skip, ..self }
    }
}

pub(super) fn matches(methods: &str, part: &str, method: &str, path: &str) -> bool {
    path.contains(part) && methods.split('|').any(|m| m.is_empty() || m == "*" || m.eq_ignore_ascii_case(method))
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Progress {
    /// How many calls have reached the point where the fault applies.
    pub hits: u32,
    pub ended: Option<End>,
}

/// What becomes of held calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum End {
    Released,
    Dropped,
}

/// A fault that was injected. Dropping this leaves it in place.
#[derive(Clone, Debug)]
pub struct Injected {
    pub(super) id: u64,
    pub(super) progress: watch::Sender<Progress>,
}

impl Injected {
    /// Waits until the fault has affected a call. A held call is then blocked.
    pub async fn hit(&self) {
        // Cannot fail: `self` keeps the channel open.
        let _ = self.progress.subscribe().wait_for(|progress| progress.hits > 0).await;
    }

    pub fn hits(&self) -> u32 {
        self.progress.borrow().hits
    }

    /// Ends the fault, and lets held calls go on.
    pub fn clear(&self) {
        self.end(End::Released);
    }

    /// Ends the fault, and drops held calls with no reply. One that was held before its effect never has it.
    pub fn discard(&self) {
        self.end(End::Dropped);
    }

    fn end(&self, end: End) {
        self.progress.send_modify(|progress| progress.ended = progress.ended.or(Some(end)));
    }

    pub(super) fn count_hit(&self) {
        self.progress.send_modify(|progress| progress.hits = progress.hits.saturating_add(1));
    }

    pub(super) async fn ended(&self) -> Option<End> {
        self.progress.subscribe().wait_for(|progress| progress.ended.is_some()).await.ok()?.ended
    }
}

#[derive(Default)]
pub(super) struct Faults {
    faults: Vec<(Fault, Injected)>,
    last_id: u64,
}

impl Faults {
    pub(super) fn add(&mut self, fault: Fault) -> Injected {
        self.last_id += 1;
        let injected = Injected { id: self.last_id, progress: watch::Sender::default() };
        self.faults.push((fault, injected.clone()));
        injected
    }

    pub(super) fn active(&mut self) -> &mut [(Fault, Injected)] {
        self.faults.retain(|(_, injected)| injected.progress.borrow().ended.is_none());
        &mut self.faults
    }

    /// The oldest fault that applies to this call, which is counted against its `skip` or `times`.
    pub(super) fn next_effect(&mut self, method: &str, path: &str) -> Option<(Effect, Injected)> {
        for (fault, injected) in self.active() {
            if fault.times == Some(0) || !matches(&fault.method, &fault.path, method, path) {
                continue;
            }
            if fault.skip > 0 {
                fault.skip -= 1;
                continue;
            }
            fault.times = fault.times.map(|times| times - 1);
            return Some((fault.effect.clone(), injected.clone()));
        }
        None
    }
}

//! The record of every call to the cloud's API.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;
use serde_json::Value;
use tokio::sync::oneshot;

use super::faults::matches;

/// Bounds the memory of a sandbox that runs for weeks.
const MAX_KEPT: usize = 100_000;

/// A call and its answer. It is recorded once the answer is settled, even if that is then delayed or lost.
#[derive(Clone, Debug, Serialize)]
pub struct Exchange {
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// Null if there was no body, and a string if it was not JSON.
    pub request: Value,
    pub status: u16,
    /// Null if there was no body.
    pub reply: Arc<Value>,
    /// Whether the cloud carried the call out, whatever the caller was told.
    pub applied: bool,
    #[serde(skip)]
    pub received: Instant,
}

impl Exchange {
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }
}

struct Waiter {
    method: String,
    path: String,
    sender: oneshot::Sender<Exchange>,
}

#[derive(Default)]
pub(super) struct Records {
    pub exchanges: VecDeque<Exchange>,
    waiters: Vec<Waiter>,
}

impl Records {
    pub(super) fn push(&mut self, mut exchange: Exchange) {
        let wanted = |waiter: &mut Waiter| matches(&waiter.method, &waiter.path, &exchange.method, &exchange.path);
        for waiter in self.waiters.extract_if(.., wanted) {
            // The waiter may have given up.
            let _ = waiter.sender.send(exchange.clone());
        }
        // Polling gets the same large reply again and again.
        if let Some(last) = self.exchanges.iter().rev().take(32).find(|last| last.path == exchange.path)
            && last.reply == exchange.reply
        {
            exchange.reply = last.reply.clone();
        }
        if self.exchanges.len() == MAX_KEPT {
            self.exchanges.pop_front();
        }
        self.exchanges.push_back(exchange);
    }

    pub(super) fn wait(&mut self, method: &str, path: &str) -> oneshot::Receiver<Exchange> {
        let (sender, receiver) = oneshot::channel();
        self.waiters.push(Waiter { method: method.to_owned(), path: path.to_owned(), sender });
        receiver
    }
}

//! Prints warnings on standard error.

use std::{
    collections::BTreeSet,
    fmt::Display,
    io::Write,
    sync::{Arc, Mutex, PoisonError},
};

use loadline_types::printable;

const MAX_WARNINGS: usize = 10;

pub fn warn(message: impl Display) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "warning: {}", printable(&message.to_string()));
}

/// Warns of each of a journal's faults once, however many passes meet it.
#[derive(Clone)]
pub(crate) struct Warnings {
    cluster: String,
    warned: Arc<Mutex<BTreeSet<String>>>,
}

impl Warnings {
    pub(crate) fn new(cluster: &str) -> Self {
        Self { cluster: cluster.to_owned(), warned: Arc::default() }
    }

    pub(crate) fn warn(&self, fault: &str) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.len() < MAX_WARNINGS && warned.insert(fault.to_owned()) {
            warn(format_args!("{}: {fault}", self.cluster));
        }
    }
}

//! The result of a check, and how it is printed.

use std::fmt;

use loadline_types::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Ok,
    /// Worth knowing but perhaps intended, or a check that could not be made.
    Note,
    Wrong,
}

#[derive(Debug)]
pub struct Finding {
    pub(super) level: Level,
    pub(super) topic: &'static str,
    pub(super) found: String,
    /// How to fix it, line by line.
    pub(super) fix: Vec<String>,
}

impl Finding {
    pub(super) fn ok(topic: &'static str, found: impl Into<String>) -> Self {
        Self { level: Level::Ok, topic, found: found.into(), fix: Vec::new() }
    }

    pub(super) fn note(topic: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Note, topic, found: found.into(), fix: vec![fix.into()] }
    }

    pub(super) fn wrong(topic: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Wrong, ..Self::note(topic, found, fix) }
    }

    pub(super) fn unchecked(topic: &'static str, why: &anyhow::Error) -> Self {
        Self::note(topic, format!("not checked: {why:#}"), "Run this again with a kubeconfig that may do that.")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Note => "note",
            Level::Wrong => "WRONG",
        };
        write!(f, "{level:6}{:10}{}", self.topic, printable(&self.found))?;
        self.fix.iter().try_for_each(|line| write!(f, "\n{:16}{}", "", printable(line)))
    }
}

/// Shows each finding as it comes, since a check may wait for a timeout.
pub(super) struct Report {
    pub(super) show: fn(&Finding),
    pub(super) wrong: usize,
}

impl Report {
    pub(super) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.wrong += usize::from(finding.level == Level::Wrong);
            (self.show)(&finding);
        }
    }
}

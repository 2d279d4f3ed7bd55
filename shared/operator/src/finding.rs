//! The result of a check, and how it is printed.

use std::fmt;

use loadline_types::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Ok,
    /// Worth knowing but perhaps intended, or a check that could not be made.
    Note,
    Wrong,
}

#[derive(Debug)]
pub struct Finding {
    pub(crate) level: Level,
    pub(crate) topic: &'static str,
    pub(crate) found: String,
    /// How to fix it, line by line.
    pub(crate) fix: Vec<String>,
}

impl Finding {
    pub(crate) fn ok(topic: &'static str, found: impl Into<String>) -> Self {
        Self { level: Level::Ok, topic, found: found.into(), fix: Vec::new() }
    }

    pub(crate) fn note(topic: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Note, topic, found: found.into(), fix: vec![fix.into()] }
    }

    pub(crate) fn wrong(topic: &'static str, found: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Wrong, ..Self::note(topic, found, fix) }
    }

    pub(crate) fn unchecked(topic: &'static str, why: &anyhow::Error) -> Self {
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
pub(crate) struct Report {
    pub(crate) show: fn(&Finding),
    pub(crate) wrong: usize,
}

impl Report {
    pub(crate) fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.wrong += usize::from(finding.level == Level::Wrong);
            (self.show)(&finding);
        }
    }
}

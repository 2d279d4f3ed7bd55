//! What a check has found.

use std::fmt;

use loadline_types::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Level {
    Ok,
    /// Worth knowing, and perhaps meant; or a check that could not be made.
    Note,
    Wrong,
}

#[derive(Debug)]
pub struct Finding {
    pub(super) level: Level,
    pub(super) topic: &'static str,
    pub(super) found: String,
    /// Lines.
    pub(super) mend: Vec<String>,
}

impl Finding {
    pub(super) fn ok(topic: &'static str, found: impl Into<String>) -> Self {
        Self { level: Level::Ok, topic, found: found.into(), mend: Vec::new() }
    }

    pub(super) fn note(topic: &'static str, found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { level: Level::Note, topic, found: found.into(), mend: vec![mend.into()] }
    }

    pub(super) fn wrong(topic: &'static str, found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { level: Level::Wrong, ..Self::note(topic, found, mend) }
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
        self.mend.iter().try_for_each(|line| write!(f, "\n{:16}{}", "", printable(line)))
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

//! Reads a history of replica counts, from CSV or from the answer to a Prometheus range query.

mod csv_rows;
mod prometheus;
#[cfg(test)]
mod tests;
mod times;

use std::{collections::BTreeMap, io::Read};

use loadline_types::{Key, Period, Timestamp};

use crate::{Diagnostic, Template, read_text};

const MAX_BYTES: u64 = 256 << 20;
const MAX_DAYS: i64 = 92;
/// The simulated scheduler tries every node for every pod, so more than this would take hours.
const MAX_PODS: u64 = 20_000;

/// One count, and the line that it stands on.
struct Row {
    line: usize,
    at: Timestamp,
    workload: Key,
    replicas: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReplicaChange {
    pub at: Timestamp,
    /// An index into the templates.
    pub template: usize,
    pub replicas: u32,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadHistory {
    pub began: Timestamp,
    pub ended: Timestamp,
    /// In order of time. Until its first change, a workload has the count of its manifest.
    pub changes: Vec<ReplicaChange>,
}

impl LoadHistory {
    /// `name` stands for the file in messages.
    pub fn read(name: &str, source: impl Read, templates: &[Template]) -> Result<Self, Diagnostic> {
        let read = || {
            let text = read_text(source, MAX_BYTES)?;
            let is_json = text.trim_start().starts_with(['{', '[']);
            Self::of(if is_json { prometheus::rows(&text)? } else { csv_rows::rows(&text)? }, templates)
        };
        read().map_err(|diagnostic| diagnostic.in_file(name))
    }

    fn of(mut rows: Vec<Row>, templates: &[Template]) -> Result<Self, Diagnostic> {
        let mut by_name: BTreeMap<&Key, Vec<usize>> = BTreeMap::new();
        for (index, template) in templates.iter().enumerate().filter(|(_, it)| it.workload.id.kind != "Job") {
            by_name.entry(&template.workload.id.key).or_default().push(index);
        }
        rows.sort_by_key(|row| row.at);
        let (began, ended) = match (rows.first(), rows.last()) {
            (Some(first), Some(last)) if last.at - first.at > Period::mins(MAX_DAYS * 24 * 60) => {
                let (from, line) = (first.at, first.line);
                let cause = format!("{} is over the limit of {MAX_DAYS} days after {from}, on line {line}", last.at);
                return Err(Diagnostic::new(cause).at_line(last.line));
            }
            (Some(first), Some(last)) => (first.at, last.at),
            _ => return Err(Diagnostic::new("it has no replica counts")),
        };
        let mut counts: Vec<(u32, Option<&Row>)> = templates.iter().map(|it| (it.workload.desired, None)).collect();
        let (mut total, mut changes) = (counts.iter().map(|(count, _)| u64::from(*count)).sum::<u64>(), Vec::new());
        for together in rows.chunk_by(|row, next| row.at == next.at) {
            for row in together {
                let template = template_of(row, &by_name)?;
                let (before, last) = std::mem::replace(&mut counts[template], (row.replicas, Some(row)));
                if let Some(last) = last.filter(|last| last.at == row.at && last.replicas != row.replicas) {
                    let (workload, line) = (&row.workload, last.line);
                    let cause = format!(
                        "{workload} has {} replicas here, and {before} at the same time on line {line}",
                        row.replicas
                    );
                    return Err(Diagnostic::new(cause).at_line(row.line));
                }
                total = total - u64::from(before) + u64::from(row.replicas);
                changes.extend((before != row.replicas).then_some(ReplicaChange {
                    at: row.at,
                    template,
                    replicas: row.replicas,
                }));
            }
            if let Some(largest) = together.iter().max_by_key(|row| row.replicas).filter(|_| total > MAX_PODS) {
                let cause = format!("this brings the pods to {total}, over the limit of {MAX_PODS}");
                return Err(Diagnostic::new(cause).at_line(largest.line));
            }
        }
        Ok(Self { began, ended, changes })
    }
}

fn template_of(row: &Row, by_name: &BTreeMap<&Key, Vec<usize>>) -> Result<usize, Diagnostic> {
    let workload = &row.workload;
    let cause = match by_name.get(workload).map(Vec::as_slice) {
        Some([only]) => return Ok(*only),
        Some(_) => format!("two workloads in the manifests are named {workload}; leave one out"),
        None => match by_name.keys().find(|other| other.name() == workload.name()) {
            Some(other) => format!("the manifests have no workload {workload}, but they have {other}"),
            None => format!("the manifests have no workload {workload}; add it with -f, or leave out its counts"),
        },
    };
    Err(Diagnostic::new(cause).at_line(row.line))
}

/// A whole number, which a spreadsheet may have given decimal places or an exponent. `1.000` could mean a thousand, and is refused.
fn replicas(text: &str) -> Result<u32, String> {
    let digits = match text.split_once(['.', ',']) {
        Some((whole, places)) if places.len() != 3 && places.bytes().all(|digit| digit == b'0') => whole,
        _ => text,
    };
    let is_count = |number: &f64| text.contains(['e', 'E']) && *number == f64::from(*number as u32);
    let scientific = || text.parse::<f64>().ok().filter(is_count).map(|number| number as u32);
    digits
        .parse()
        .ok()
        .or_else(scientific)
        .ok_or_else(|| format!("{:?} is not a number of replicas: write a whole number, such as 12", cut(text)))
}

/// Enough of a value to find it by.
fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}

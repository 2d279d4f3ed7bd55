//! Reads the answer to a range query on `kube_deployment_spec_replicas`.

use std::collections::BTreeMap;

use loadline_types::{Key, Timestamp};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Row, replicas, times};
use crate::Diagnostic;

#[derive(Deserialize)]
struct Answer<'a> {
    error: Option<String>,
    #[serde(borrow)]
    data: Option<Data<'a>>,
}

#[derive(Deserialize)]
struct Data<'a> {
    #[serde(borrow)]
    result: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Series<'a> {
    metric: BTreeMap<String, String>,
    #[serde(borrow)]
    values: Option<Vec<&'a RawValue>>,
}

/// Finds the line of each part of a text, in the order in which they stand in it.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    fn of(&mut self, part: &RawValue) -> usize {
        let offset = part.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}

pub(super) fn rows(text: &str) -> Result<Vec<Row>, Diagnostic> {
    const NOT_AN_ANSWER: &str = "this is not the answer to a Prometheus range query";
    let answer: Answer<'_> = serde_json::from_str(text)
        .map_err(|error| Diagnostic::new(format!("{NOT_AN_ANSWER}: {error}")).at_line(error.line()))?;
    let data = match answer {
        Answer { error: Some(error), .. } => {
            return Err(Diagnostic::new(format!("the query failed: {error}")).at_line(1));
        }
        Answer { data, .. } => {
            data.ok_or_else(|| Diagnostic::new(format!("{NOT_AN_ANSWER}: it has no data")).at_line(1))?
        }
    };
    let mut lines = Lines { text, offset: 0, line: 1 };
    // Each replica of kube-state-metrics has a series of its own, and one may be a scrape behind the other.
    let mut largest: BTreeMap<(Timestamp, Key), (u32, usize)> = BTreeMap::new();
    for (index, raw) in data.result.into_iter().enumerate() {
        let error =
            |line, cause: String| Diagnostic::new(cause).under_field(&format!("data.result[{index}]")).at_line(line);
        let line = lines.of(raw);
        let Series { metric, values } = serde_json::from_str(raw.get())
            .map_err(|_| error(line, "it is not a series with a metric and values".into()))?;
        let label = |names: [&str; 2]| {
            let missing = || error(line, format!("it has no label {}", names.join(" or ")));
            names.iter().find_map(|name| metric.get(*name)).ok_or_else(missing)
        };
        // Without `honor_labels`, `namespace` is that of kube-state-metrics itself.
        let workload = Key::new(label(["exported_namespace", "namespace"])?, label(["deployment", "statefulset"])?);
        let values =
            values.ok_or_else(|| error(line, "it has no values: ask /api/v1/query_range, not /api/v1/query".into()))?;
        for raw in values {
            let line = lines.of(raw);
            let (time, count): (&RawValue, String) =
                serde_json::from_str(raw.get()).map_err(|_| error(line, "a value is not [time, \"count\"]".into()))?;
            let at = times::of_number(time.get()).ok_or_else(|| error(line, times::not_a_time(time.get())))?;
            let count = replicas(&count).map_err(|cause| error(line, cause))?;
            let known = largest.entry((at, workload.clone())).or_insert((count, line));
            known.0 = known.0.max(count);
        }
    }
    Ok(largest.into_iter().map(|((at, workload), (replicas, line))| Row { line, at, workload, replicas }).collect())
}

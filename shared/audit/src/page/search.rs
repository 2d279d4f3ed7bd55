//! Finds the workloads and pods that a text names, and the nodes that they run on.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::State;
use loadline_types::counted;
use serde::Serialize;

use crate::{pending::why_pending, text::workload};

const MAX_HITS: usize = 50;

#[derive(Default, Serialize)]
pub(super) struct Found {
    /// Each a subject to explain, and a note.
    hits: Vec<(String, String)>,
    more: usize,
    nodes: BTreeSet<String>,
}

/// A pending pod is also found by its reason.
pub(super) fn search(state: &State, text: &str) -> Found {
    let (cluster, text, mut found) = (&state.cluster, text.trim().to_lowercase(), Found::default());
    if text.is_empty() {
        return found;
    }
    let mut workloads: BTreeMap<String, usize> = BTreeMap::new();
    for (_, shape, pods) in cluster.shapes().filter(|(_, shape, _)| shape.owner.is_some()) {
        *workloads.entry(workload(shape)).or_default() += pods as usize;
    }
    workloads.retain(|name, _| name.contains(&text));
    found.hits.extend(workloads.iter().map(|(name, pods)| (format!("workload/{name}"), counted(*pods, "pod"))));
    for pod in cluster.pods() {
        let reason = pod.node().is_none().then(|| why_pending(state, pod).0);
        if !pod.key.as_str().contains(&text) && !reason.as_ref().is_some_and(|it| it.to_lowercase().contains(&text)) {
            continue;
        }
        found.nodes.extend(pod.node().map(str::to_owned));
        if found.hits.len() < MAX_HITS {
            let note = reason.unwrap_or_else(|| format!("on {}", pod.node().unwrap_or_default()));
            found.hits.push((format!("pod/{}", pod.key), note));
        } else {
            found.more += 1;
        }
    }
    found.more += found.hits.drain(MAX_HITS.min(found.hits.len())..).count();
    found
}

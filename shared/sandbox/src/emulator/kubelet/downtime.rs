//! How long each workload has been without a ready pod.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::pod::Pod;

#[derive(Default)]
pub(crate) struct Downtime(BTreeMap<String, Workload>);

#[derive(Default)]
struct Workload {
    /// By UID.
    serving: BTreeSet<String>,
    down_since: Option<Instant>,
    total: Duration,
}

impl Downtime {
    pub(super) fn note(&mut self, pod: &Pod, exists: bool) {
        let Some(workload) = pod.workload().map(|name| self.0.entry(name).or_default()) else { return };
        if exists && pod.serves() {
            workload.serving.insert(pod.metadata.uid.clone());
            workload.total += workload.down_since.take().map(|since| since.elapsed()).unwrap_or_default();
        } else if workload.serving.remove(&pod.metadata.uid) && workload.serving.is_empty() {
            workload.down_since = Some(Instant::now());
        }
    }

    /// The gaps between a workload's last ready pod and its next, added up. A scale to zero and back is one too.
    pub(crate) fn by_workload(&self) -> BTreeMap<String, Duration> {
        self.0.iter().filter(|(_, it)| !it.total.is_zero()).map(|(name, it)| (name.clone(), it.total)).collect()
    }
}

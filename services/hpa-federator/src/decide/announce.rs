//! Tells each cluster of a rise that is known ahead, so that its nodes are there first.

use loadline_state::replicas::{Task, UpcomingIncrease};
use loadline_types::Period;

use super::case::Case;
use crate::rules::choice::Peak;

/// How long after the peak the room is still asked for.
const GRACE: Period = Period::mins(10);

impl Case<'_> {
    pub(super) fn foresee(&mut self, cluster: &str, count: u32, peak: Peak) {
        let Some(template) = self.scaler.blueprint.as_ref().and_then(|blueprint| blueprint.template.clone()) else {
            return;
        };
        let mut rise = UpcomingIncrease { count, from: peak.from, until: peak.reached + GRACE, template };
        // "Now" moves on with every decision, and that is no change.
        if let Some(told) = self.scaler.announced.get(cluster).filter(|told| told.from <= self.now) {
            if rise.from <= self.now {
                rise.from = told.from;
            }
            if peak.reached <= self.now && self.now < told.until && told.count == count {
                rise.until = told.until;
            }
        }
        self.wake_at(rise.until);
        self.rises.insert(cluster.to_owned(), rise);
    }

    pub(super) fn announce(&mut self) {
        for cluster in self.scaler.announced.keys() {
            // The room is held until the rise has been written.
            let is_writing = self.plan.tasks.iter().any(|(at, task)| at == cluster && task.is_write());
            if !self.rises.contains_key(cluster) && !is_writing {
                self.order(cluster, Task::Announce(Box::default()));
            }
        }
        for (cluster, rise) in std::mem::take(&mut self.rises) {
            if self.scaler.announced.get(&cluster) != Some(&rise) {
                self.order(&cluster, Task::Announce(Box::new(rise)));
            }
        }
    }
}

//! Announces an upcoming increase to each cluster, so that its nodes are provisioned before the pods come.

use loadline_state::replicas::{Task, UpcomingIncrease};
use loadline_types::Period;

use super::reconciler::Reconciler;
use crate::rules::choice::Peak;

/// How long after the peak the capacity is still requested.
const GRACE: Period = Period::mins(10);

impl Reconciler<'_> {
    pub(super) fn plan_increase(&mut self, cluster: &str, count: u32, peak: Peak) {
        let Some(template) =
            self.autoscaler.federated_workload.as_ref().and_then(|hub_workload| hub_workload.template.clone())
        else {
            return;
        };
        let mut increase = UpcomingIncrease { count, from: peak.from, until: peak.reached + GRACE, template };
        // A time of "now" advances with every decision, which must not count as a change.
        if let Some(announced) = self.autoscaler.announced.get(cluster).filter(|announced| announced.from <= self.now) {
            if increase.from <= self.now {
                increase.from = announced.from;
            }
            if peak.reached <= self.now && self.now < announced.until && announced.count == count {
                increase.until = announced.until;
            }
        }
        self.wake_at(increase.until);
        self.upcoming_increases.insert(cluster.to_owned(), increase);
    }

    pub(super) fn announce(&mut self) {
        for cluster in self.autoscaler.announced.keys() {
            // The demand is withdrawn only once the increase has been written.
            let is_writing = self.plan.tasks.iter().any(|(name, task)| name == cluster && task.is_write());
            if !self.upcoming_increases.contains_key(cluster) && !is_writing {
                self.add_task(cluster, Task::Announce(Box::default()));
            }
        }
        for (cluster, increase) in std::mem::take(&mut self.upcoming_increases) {
            if self.autoscaler.announced.get(&cluster) != Some(&increase) {
                self.add_task(&cluster, Task::Announce(Box::new(increase)));
            }
        }
    }
}

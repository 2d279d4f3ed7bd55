//! `loadline pause`. The hub's holds for every cluster that the hub writes to, and a member's for that member.

use loadline_state::replicas::Task;
use loadline_types::Pause;

use super::case::Case;
use crate::{
    keys,
    rules::{
        gate::Federation,
        pause::{in_force, stops},
    },
};

impl Case<'_> {
    pub(super) fn pause(&self, cluster: &str) -> Option<Pause> {
        self.replicas.pauses().get(cluster).copied().filter(|pause| in_force(pause, self.now))
    }

    /// Whether a member's share can be changed. A pause of the hub changes no share, as it withholds the whole decision.
    pub(super) fn takes_changes(&self, cluster: &str) -> bool {
        let is_paused = cluster != self.hub && self.pause(cluster).is_some_and(|pause| !pause.removals_only);
        self.site(cluster).is_some() && !is_paused
    }

    pub(super) fn wake_after_pauses(&mut self) {
        for (cluster, pause) in self.replicas.pauses() {
            if let Some(until) = pause.until.filter(|_| cluster == self.hub || self.scaler.concerns_members(self.hub)) {
                self.wake_at(until);
            }
        }
    }

    /// The cluster whose pause stops a task.
    pub(super) fn paused_by(&self, cluster: &str, task: &Task) -> Option<String> {
        let stops_it = |name: &&str| self.pause(name).is_some_and(|pause| stops(pause, task));
        [self.hub, cluster].into_iter().find(stops_it).map(str::to_owned)
    }

    /// A fault that the condition shows already goes first.
    pub(super) fn report_pause(&mut self, cluster: &str) {
        let has_fault = self.status.conditions.iter().any(|finding| finding.kind == keys::FEDERATED && !finding.holds);
        if !has_fault && self.gate.mode != Some(Federation::Local) {
            self.find(keys::FEDERATED, false, "Paused", format!("loadline is paused in {cluster}"));
        }
    }
}

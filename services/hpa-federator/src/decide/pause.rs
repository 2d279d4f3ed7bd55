//! Applies `loadline pause`. The hub's pause covers every cluster that it writes to, and a member's only that member.

use loadline_state::replicas::Task;
use loadline_types::Pause;

use super::reconciler::Reconciler;
use crate::{
    keys,
    rules::{
        federation::FederationMode,
        pause::{is_active, stops},
    },
};

impl Reconciler<'_> {
    pub(super) fn pause(&self, cluster: &str) -> Option<Pause> {
        self.replicas.pauses().get(cluster).copied().filter(|pause| is_active(pause, self.now))
    }

    /// Whether a member's share can be changed. A pause of the hub changes no share, as it withholds the whole decision.
    pub(super) fn is_adjustable(&self, cluster: &str) -> bool {
        let is_paused = cluster != self.hub && self.pause(cluster).is_some_and(|pause| !pause.removals_only);
        self.readable_in(cluster).is_some() && !is_paused
    }

    pub(super) fn wake_after_pauses(&mut self) {
        for (cluster, pause) in self.replicas.pauses() {
            if let Some(until) =
                pause.until.filter(|_| cluster == self.hub || self.autoscaler.concerns_members(self.hub))
            {
                self.wake_at(until);
            }
        }
    }

    /// The cluster whose pause stops a task.
    pub(super) fn paused_by(&self, cluster: &str, task: &Task) -> Option<String> {
        let stops_it = |name: &&str| self.pause(name).is_some_and(|pause| stops(pause, task));
        [self.hub, cluster].into_iter().find(stops_it).map(str::to_owned)
    }

    /// Reports the pause in the `Federated` condition, unless that already shows a failure.
    pub(super) fn report_pause(&mut self, cluster: &str) {
        let has_failure =
            self.status.conditions.iter().any(|condition| condition.kind == keys::FEDERATED && !condition.holds);
        if !has_failure && self.federation.mode != Some(FederationMode::Local) {
            self.set_condition(keys::FEDERATED, false, "Paused", format!("loadline is paused in {cluster}"));
        }
    }
}

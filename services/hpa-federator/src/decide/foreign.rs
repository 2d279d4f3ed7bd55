//! An HPA, or an autoscaler of a kind in `hpaKinds`. Another controller runs it, unless it is a centralized HPA.

use loadline_state::replicas::{AutoscalerId, HpaAnnotations, Presence, Task};

use super::case::{Case, NotYet};
use crate::{convert, keys, rules::gate::Federation};

impl Case<'_> {
    pub(super) fn run_foreign(&mut self) -> Result<(), NotYet> {
        let is_hpa = self.id.kind() == AutoscalerId::HPA;
        let twin = self.replicas.scalers().get(&AutoscalerId::new(AutoscalerId::OURS, &self.id.key()));
        let twin = twin.and_then(|twin| twin.spec.as_deref()).filter(|_| is_hpa);
        if self.gate.mode != Some(Federation::Centralized) && twin.is_some_and(|twin| twin.runs_hpa) {
            self.order(self.hub, Task::StopCentrally);
        }
        let is_open = self.passes_gate();
        match (self.gate.mode, self.scaler.sites.get(self.hub).map(|site| &site.workload)) {
            _ if !is_open => {}
            (Some(Federation::Centralized), _) if twin.is_some_and(|twin| !twin.runs_hpa) => {
                self.refuse("Conflict", "a WorkloadAutoscaler of the same name exists already".to_owned());
            }
            (Some(Federation::Centralized), _) => {
                self.delete_followers();
                if is_hpa && twin.is_none_or(|twin| twin.made_from != Some(self.spec.digest)) {
                    self.order(self.hub, Task::RunCentrally);
                }
            }
            (_, Some(Presence::Unreadable(_))) => {
                (self.plan.memory, self.plan.places) = (self.scaler.plan.memory.clone(), self.scaler.plan.places);
            }
            (_, Some(Presence::Absent)) => self.delete_copies(),
            (Some(Federation::Distributed), _) => drop(self.distribute(true)?),
            _ => self.delete_followers(),
        }

        if let Some(why) = self.failure() {
            self.find(keys::FEDERATED, false, "WriteFailed", why);
        }
        let trouble = self.status.conditions.iter().find(|finding| finding.kind == keys::FEDERATED && !finding.holds);
        let marks = HpaAnnotations {
            centralized: self.gate.mode == Some(Federation::Centralized) && trouble.is_none(),
            reasons: trouble.map(|finding| finding.reason.clone()).unwrap_or_default(),
            message: trouble.map(|finding| finding.message.clone()).unwrap_or_default(),
        };
        if convert::marks_digest(marks.centralized, &marks.reasons) != self.scaler.shown {
            self.order(self.hub, Task::Mark(marks));
        }
        Ok(())
    }
}

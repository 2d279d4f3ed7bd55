//! Reconciles an HPA or a kind in `hpaKinds`. Another controller runs it, unless it is a centralized HPA.

use loadline_state::replicas::{AutoscalerId, HpaAnnotations, Presence, Task};

use super::reconciler::{AwaitingData, Reconciler};
use crate::{convert, keys, rules::federation::FederationMode};

impl Reconciler<'_> {
    pub(super) fn reconcile_other_kind(&mut self) -> Result<(), AwaitingData> {
        let is_hpa = self.id.kind() == AutoscalerId::HPA;
        let central_autoscaler =
            self.replicas.autoscalers().get(&AutoscalerId::new(AutoscalerId::OURS, &self.id.key()));
        let central_autoscaler = central_autoscaler.and_then(|it| it.spec.as_deref()).filter(|_| is_hpa);
        if self.federation.mode != Some(FederationMode::Centralized) && central_autoscaler.is_some_and(|it| it.runs_hpa)
        {
            self.add_task(self.hub, Task::StopCentrally);
        }
        self.halt_on_mismatch();
        let mode_works = self.federation.reasons.is_empty();
        match (self.federation.mode, self.autoscaler.in_clusters.get(self.hub).map(|observed| &observed.workload)) {
            _ if !mode_works => {}
            (Some(FederationMode::Centralized), _) if central_autoscaler.is_some_and(|it| !it.runs_hpa) => {
                self.halt_federation("Conflict", "a WorkloadAutoscaler of the same name exists already".to_owned());
            }
            (Some(FederationMode::Centralized), _) => {
                self.delete_followers();
                if is_hpa && central_autoscaler.is_none_or(|it| it.made_from != Some(self.spec.digest)) {
                    self.add_task(self.hub, Task::RunCentrally);
                }
            }
            (_, Some(Presence::Unreadable(_))) => {
                (self.plan.memory, self.plan.places) =
                    (self.autoscaler.plan.memory.clone(), self.autoscaler.plan.places);
            }
            (_, Some(Presence::Absent)) => self.delete_copies(),
            (Some(FederationMode::Distributed), _) => drop(self.distribute(true)?),
            _ => self.delete_followers(),
        }

        if let Some(why) = self.write_failure() {
            self.set_condition(keys::FEDERATED, false, "WriteFailed", why);
        }
        let failure =
            self.status.conditions.iter().find(|condition| condition.kind == keys::FEDERATED && !condition.holds);
        let annotations = HpaAnnotations {
            centralized: self.federation.mode == Some(FederationMode::Centralized) && failure.is_none(),
            reasons: failure.map(|condition| condition.reason.clone()).unwrap_or_default(),
            message: failure.map(|condition| condition.message.clone()).unwrap_or_default(),
        };
        if convert::annotations_digest(annotations.centralized, &annotations.reasons) != self.autoscaler.shown {
            self.add_task(self.hub, Task::Annotate(annotations));
        }
        Ok(())
    }
}

//! Distributed mode: the workload and its autoscaler are copied, and each member keeps its own count.

use loadline_state::replicas::{Scale, Task, WorkloadInCluster};

use super::{
    placement::Placement,
    reconciler::{AwaitingData, Reconciler},
};
use crate::keys;

impl Reconciler<'_> {
    /// Returns whether the hub is among the chosen clusters.
    pub(super) fn distribute(&mut self, may_write: bool) -> Result<bool, AwaitingData> {
        self.require_members_read()?;
        let Some(placement) = self.usable_placement() else { return Ok(false) };
        self.plan.places = may_write;
        self.remember_chosen(&placement);
        let digest = self.autoscaler.federated_workload.as_ref().map(|hub_workload| hub_workload.digest);
        // A copy with no replicas would switch its autoscaler off.
        let replicas = self.current_share(self.hub).filter(|count| *count > 0).unwrap_or(self.spec.min);

        for (name, observed) in self.readable_members() {
            let (is_placed, copy) = (placement.has(name), observed.scale().and_then(|scale| scale.copy));
            if let Some(conflict) = observed.conflict.as_ref().filter(|_| is_placed) {
                self.set_condition(keys::FEDERATED, false, "Conflict", format!("{name} has its own {conflict}"));
            }
            let follows = is_placed && observed.conflict.is_none();
            let stays = is_placed || observed.scale().is_some_and(|scale| !self.is_replaced(scale, &placement));
            let keeps_follower = stays && observed.conflict.is_none();
            let wants_follower = follows || (keeps_follower && observed.follower.is_some());
            let tasks = [
                (
                    follows && (observed.scale().is_none() || (copy.is_some() && copy != digest)),
                    Task::CopyWorkload { replicas },
                ),
                (wants_follower && observed.follower != Some(self.spec.digest), Task::CopyAutoscaler),
                (!keeps_follower && observed.follower.is_some(), Task::DeleteAutoscaler),
                (!stays && copy.is_some(), Task::DeleteWorkload),
            ];
            tasks
                .into_iter()
                .filter(|(is_due, _)| may_write && *is_due)
                .for_each(|(_, task)| self.add_task(name, task));
        }

        let counts = placement
            .clusters
            .iter()
            .filter_map(|cluster| Some((cluster.name.clone(), self.current_share(&cluster.name)?)));
        self.status.clusters = counts.collect();
        if !placement.has(self.hub) {
            self.report_replicas(placement.clusters.iter().map(|cluster| &cluster.name));
            self.set_condition(keys::ACTIVE, true, "Distributed", "its copies decide, each in its member");
            self.halted = Some("it is distributed, and its copies decide in the members".to_owned());
        }
        Ok(placement.has(self.hub))
    }

    /// Whether the chosen members run the workload, so that the `outgoing` copy can be deleted.
    fn is_replaced(&self, outgoing: &Scale, placement: &Placement) -> bool {
        let chosen = || placement.clusters.iter().filter_map(|cluster| self.readable_in(&cluster.name));
        // A member with a conflicting object gets no copy, so there is nothing to wait for.
        let is_set_up = |observed: &WorkloadInCluster| {
            observed.conflict.is_some() || observed.scale().is_some_and(|scale| scale.ready > 0 || scale.replicas == 0)
        };
        let serves = |observed: &WorkloadInCluster| observed.hubs_scale().is_some_and(|scale| scale.ready > 0);
        chosen().all(is_set_up) && (outgoing.replicas == 0 || chosen().any(serves))
    }

    /// A pause or a preview must reach the copies, or they would go on scaling.
    pub(super) fn update_followers(&mut self) {
        for (name, observed) in self.readable_members() {
            if observed.conflict.is_none() && observed.follower.is_some_and(|digest| digest != self.spec.digest) {
                self.add_task(name, Task::CopyAutoscaler);
            }
        }
    }
}

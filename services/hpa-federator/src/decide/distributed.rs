//! Distributed mode: the workload and its autoscaler are copied, and each member keeps its own count.

use loadline_state::replicas::{Scale, Task, WorkloadInCluster};

use super::{
    case::{Case, NotYet},
    placement::Placement,
};
use crate::{keys, rules::count};

impl Case<'_> {
    /// Gives whether the hub is among the chosen.
    pub(super) fn distribute(&mut self, may_write: bool) -> Result<bool, NotYet> {
        self.know_members()?;
        let Some(placement) = self.usable_placement() else { return Ok(false) };
        self.plan.places = may_write;
        self.remember(&placement);
        let digest = self.scaler.blueprint.as_ref().map(|blueprint| blueprint.digest);
        // A copy with no replicas would switch its autoscaler off.
        let replicas = self.present(self.hub).filter(|count| *count > 0).unwrap_or(self.spec.min);

        for (name, site) in self.other_sites() {
            let (is_placed, copy) = (placement.has(name), site.scale().and_then(|scale| scale.copy));
            if let Some(rival) = site.rival.as_ref().filter(|_| is_placed) {
                self.find(keys::FEDERATED, false, "Conflict", format!("{name} has its own {rival}"));
            }
            let follows = is_placed && site.rival.is_none();
            let stays = is_placed || site.scale().is_some_and(|scale| !self.is_relieved(scale, &placement));
            let keeps_follower = stays && site.rival.is_none();
            let wants_follower = follows || (keeps_follower && site.follower.is_some());
            let tasks = [
                (
                    follows && (site.scale().is_none() || (copy.is_some() && copy != digest)),
                    Task::CopyWorkload { replicas },
                ),
                (wants_follower && site.follower != Some(self.spec.digest), Task::CopyAutoscaler),
                (!keeps_follower && site.follower.is_some(), Task::DeleteAutoscaler),
                (!stays && copy.is_some(), Task::DeleteWorkload),
            ];
            tasks.into_iter().filter(|(is_due, _)| may_write && *is_due).for_each(|(_, task)| self.order(name, task));
        }

        let counts = placement.clusters.iter().filter_map(|one| Some((one.name.clone(), self.present(&one.name)?)));
        self.status.clusters = counts.collect();
        if !placement.has(self.hub) {
            self.status.current =
                Some(count(self.status.clusters.values().map(|count| i128::from(*count)).sum::<i128>()));
            self.find(keys::ACTIVE, true, "Distributed", "its copies decide, each in its member");
            self.halted = Some("it is distributed, and its copies decide in the members".to_owned());
        }
        Ok(placement.has(self.hub))
    }

    /// Whether the chosen members have taken over from a workload that is to go.
    fn is_relieved(&self, leaving: &Scale, placement: &Placement) -> bool {
        let chosen = || placement.clusters.iter().filter_map(|one| self.site(&one.name));
        // A member with a rival gets no copy, so there is nothing to wait for.
        let is_set_up = |site: &WorkloadInCluster| {
            site.rival.is_some() || site.scale().is_some_and(|scale| scale.ready > 0 || scale.replicas == 0)
        };
        let serves = |site: &WorkloadInCluster| site.hubs_scale().is_some_and(|scale| scale.ready > 0);
        chosen().all(is_set_up) && (leaving.replicas == 0 || chosen().any(serves))
    }

    /// A pause or a preview must reach the copies, or they would go on scaling.
    pub(super) fn update_followers(&mut self) {
        for (name, site) in self.other_sites() {
            if site.rival.is_none() && site.follower.is_some_and(|digest| digest != self.spec.digest) {
                self.order(name, Task::CopyAutoscaler);
            }
        }
    }
}

//! Reconciles a `WorkloadAutoscaler`: checks its federation mode, scales its workload and sets its status.

use loadline_state::{
    Role,
    replicas::{AutoscalerId, Forecast, Mode, Portrait, Presence, Scaling, Source, Task},
};
use loadline_types::digest;

use super::reconciler::{AwaitingData, Reconciler, federation_of};
use crate::{
    keys,
    rules::{
        federation::FederationMode,
        forecast::{Prediction, predict},
    },
};

impl<'a> Reconciler<'a> {
    pub(super) fn reconcile_workload_autoscaler(&mut self, scaling: &'a Scaling) -> Result<(), AwaitingData> {
        match self.federation.mode {
            Some(FederationMode::Local) | None => {
                self.set_condition(keys::FEDERATED, false, keys::LOCAL, "it scales this cluster alone")
            }
            Some(mode) => {
                self.set_condition(keys::FEDERATED, true, &format!("{mode:?}"), "its workload and policy fit this mode")
            }
        }
        if scaling.mode != Mode::Paused {
            self.sync_portraits(scaling);
        }
        self.halt_on_mismatch();
        let mode_works = self.federation.reasons.is_empty();
        if mode_works && scaling.mode != Mode::Auto && self.federation.mode == Some(FederationMode::Distributed) {
            self.update_followers();
        }
        if scaling.mode == Mode::Paused {
            self.halt("ScalingPaused", "it is paused");
        } else if mode_works {
            self.scale(scaling)?;
        }

        if let Some(why) = self.write_failure() {
            let kind = if self.plan.places { keys::FEDERATED } else { keys::ACTIVE };
            self.set_condition(kind, false, "WriteFailed", why);
        }
        self.status.conditions.sort_by_key(|condition| condition.kind != keys::ACTIVE);
        if digest(&self.status) != self.autoscaler.shown {
            self.add_task(self.hub, Task::WriteStatus(Box::new(self.status.clone())));
        }
        Ok(())
    }

    fn scale(&mut self, scaling: &'a Scaling) -> Result<(), AwaitingData> {
        let current = match self.autoscaler.in_clusters.get(self.hub).map(|observed| &observed.workload) {
            Some(Presence::Present(scale)) => scale.replicas,
            Some(Presence::Unreadable(why)) => {
                (self.plan.memory, self.plan.places) =
                    (self.autoscaler.plan.memory.clone(), self.autoscaler.plan.places);
                self.halt("TargetNotFound", format!("{} cannot be read: {why}", self.spec.target));
                return Ok(());
            }
            Some(Presence::Absent) | None => {
                self.halt("TargetNotFound", format!("{} does not exist", self.spec.target));
                if scaling.mode == Mode::Auto {
                    self.delete_copies();
                }
                return Ok(());
            }
        };
        let conflict = self.conflict();
        let may_write = scaling.mode == Mode::Auto && conflict.is_none();
        match self.federation.mode {
            Some(FederationMode::Centralized) => return self.centralize(scaling, conflict),
            Some(FederationMode::Distributed) => {
                let hub_is_chosen = self.distribute(may_write)?;
                if !hub_is_chosen {
                    conflict.into_iter().for_each(|why| self.halt("Conflict", why));
                    return Ok(());
                }
            }
            _ if may_write => self.delete_followers(),
            _ => {}
        }
        let count = self.compute_count(scaling, current, conflict)?;
        if count.should_write {
            if count.replicas != current {
                self.add_task(self.hub, Task::Scale { from: current, to: count.replicas });
            }
            count.peak.into_iter().for_each(|peak| self.plan_increase(self.hub, peak.count, peak));
        }
        Ok(())
    }

    /// Describes another autoscaler on the hub that scales the same workload and has precedence.
    fn conflict(&self) -> Option<String> {
        let same_target = self.replicas.by_target().get(&self.spec.target.identity())?;
        same_target.iter().filter(|id| *id != self.id).find_map(|id| {
            let other = self.replicas.autoscalers().get(id)?;
            let spec = other.spec.as_ref()?;
            let yields = match id.kind() {
                AutoscalerId::OURS => (self.spec.created, self.id) < (spec.created, id),
                // A centralized HPA is run by its own WorkloadAutoscaler, whose age then decides.
                AutoscalerId::HPA => {
                    let (federation, _) = federation_of(self.replicas, other, spec);
                    federation.mode == Some(FederationMode::Centralized) && federation.reasons.is_empty()
                }
                _ => false,
            };
            (!yields).then(|| format!("{id} scales the same workload"))
        })
    }

    pub(super) fn portrait_name(&self, provider: &str) -> String {
        format!("{}-{provider}", self.id.key().name())
    }

    fn write_forecast(&mut self, scaling: &Scaling, provider: &str, portrait: &Portrait) {
        let periods = self.state.settings(Role::HpaFederator).periods;
        let (history, is_early) = (self.autoscaler.needed.as_deref(), self.autoscaler.has_metrics());
        let Prediction { points, expires, renew } = predict(history, is_early, scaling.lead, &periods, self.now);
        self.wake_at(renew);
        let is_written = matches!(&portrait.forecast, Some(Forecast::Series(written)) if *written == points);
        if !is_written || portrait.expires != Some(expires) {
            self.add_task(self.hub, Task::WriteForecast { portrait: self.portrait_name(provider), points, expires });
        }
    }

    fn sync_portraits(&mut self, scaling: &Scaling) {
        let mut leftovers: std::collections::BTreeMap<_, _> = self.autoscaler.portraits.iter().collect();
        for provider in &scaling.providers {
            let (Source::Portrait(digest) | Source::Learned(digest)) = provider.source else { continue };
            let portrait = leftovers.remove(&self.portrait_name(&provider.name));
            if portrait.is_none_or(|portrait| portrait.owned && portrait.digest != digest) {
                self.add_task(self.hub, Task::KeepPortrait(provider.name.clone()));
            } else if let (Source::Learned(_), Some(portrait)) = (&provider.source, portrait.filter(|it| it.owned)) {
                self.write_forecast(scaling, &provider.name, portrait);
            }
        }
        for (name, _) in leftovers.into_iter().filter(|(_, portrait)| portrait.owned) {
            self.add_task(self.hub, Task::DeletePortrait(name.clone()));
        }
    }
}

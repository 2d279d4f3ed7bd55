//! A `WorkloadAutoscaler`, from its gate to its status.

use loadline_state::replicas::{AutoscalerId, Mode, Presence, Scaling, Source, Task};
use loadline_types::digest;

use super::case::{Case, NotYet, gate_of};
use crate::{keys, rules::gate::Federation};

impl<'a> Case<'a> {
    pub(super) fn run_ours(&mut self, scaling: &'a Scaling) -> Result<(), NotYet> {
        match self.gate.mode {
            Some(Federation::Local) | None => {
                self.find(keys::FEDERATED, false, keys::LOCAL, "it scales this cluster alone")
            }
            Some(mode) => {
                self.find(keys::FEDERATED, true, &format!("{mode:?}"), "its workload and policy fit this mode")
            }
        }
        if scaling.mode != Mode::Paused {
            self.keep_portraits(scaling);
        }
        let is_open = self.passes_gate();
        if is_open && scaling.mode != Mode::Auto && self.gate.mode == Some(Federation::Distributed) {
            self.update_followers();
        }
        if scaling.mode == Mode::Paused {
            self.halt("ScalingPaused", "it is paused");
        } else if is_open {
            self.scale(scaling)?;
        }

        if let Some(why) = self.failure() {
            let kind = if self.plan.places { keys::FEDERATED } else { keys::ACTIVE };
            self.find(kind, false, "WriteFailed", why);
        }
        self.status.conditions.sort_by_key(|finding| finding.kind != keys::ACTIVE);
        if digest(&self.status) != self.scaler.shown {
            self.order(self.hub, Task::Show(Box::new(self.status.clone())));
        }
        Ok(())
    }

    fn scale(&mut self, scaling: &'a Scaling) -> Result<(), NotYet> {
        let current = match self.scaler.sites.get(self.hub).map(|site| &site.workload) {
            Some(Presence::Present(scale)) => scale.replicas,
            Some(Presence::Unreadable(why)) => {
                (self.plan.memory, self.plan.places) = (self.scaler.plan.memory.clone(), self.scaler.plan.places);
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
        match self.gate.mode {
            Some(Federation::Centralized) => return self.centralize(scaling, conflict),
            Some(Federation::Distributed) => {
                let hub_is_chosen = self.distribute(may_write)?;
                if !hub_is_chosen {
                    conflict.into_iter().for_each(|why| self.halt("Conflict", why));
                    return Ok(());
                }
            }
            _ if may_write => self.delete_followers(),
            _ => {}
        }
        let count = self.count(scaling, current, conflict)?;
        if count.acts {
            if count.replicas != current {
                self.order(self.hub, Task::Scale { from: current, to: count.replicas });
            }
            count.peak.into_iter().for_each(|peak| self.foresee(self.hub, peak.count, peak));
        }
        Ok(())
    }

    /// Another autoscaler on the hub that writes the same count, and goes first.
    fn conflict(&self) -> Option<String> {
        let kin = self.replicas.by_target().get(&self.spec.target.identity())?;
        kin.iter().filter(|id| *id != self.id).find_map(|id| {
            let other = self.replicas.scalers().get(id)?;
            let spec = other.spec.as_ref()?;
            let yields = match id.kind() {
                AutoscalerId::OURS => (self.spec.created, self.id) < (spec.created, id),
                // Such an HPA leaves the count to its own WorkloadAutoscaler, whose age then decides.
                AutoscalerId::HPA => {
                    let (gate, _) = gate_of(self.replicas, other, spec);
                    gate.mode == Some(Federation::Centralized) && gate.reasons.is_empty()
                }
                _ => false,
            };
            (!yields).then(|| format!("{id} scales the same workload"))
        })
    }

    pub(super) fn portrait_name(&self, provider: &str) -> String {
        format!("{}-{provider}", self.id.key().name())
    }

    fn keep_portraits(&mut self, scaling: &Scaling) {
        let mut leftovers: std::collections::BTreeMap<_, _> = self.scaler.portraits.iter().collect();
        for provider in &scaling.providers {
            let Source::Portrait(digest) = provider.source else { continue };
            let portrait = leftovers.remove(&self.portrait_name(&provider.name));
            if portrait.is_none_or(|portrait| portrait.owned && portrait.digest != digest) {
                self.order(self.hub, Task::KeepPortrait(provider.name.clone()));
            }
        }
        for (name, _) in leftovers.into_iter().filter(|(_, portrait)| portrait.owned) {
            self.order(self.hub, Task::DeletePortrait(name.clone()));
        }
    }
}

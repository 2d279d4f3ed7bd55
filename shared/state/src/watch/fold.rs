//! Folding what the observers report, and telling how far it can be trusted.

use loadline_types::{Kind, MachineIndex, Node, Object, Timestamp, WaitReason, keys};

use crate::{Role, State, event::At};

impl State {
    /// Until when an observer's facts can be trusted; `None` while it has not listed everything.
    pub fn fresh_until(&self, observer: Role) -> Option<Timestamp> {
        let kinds = if observer == Role::NodeHealth { Kind::OF_NODES } else { Kind::OF_PODS };
        let writer = self.leaders.get(&observer)?;
        // A journal of format 1 lists no Deployments. No observer says `Alive` before it has listed all that it watches.
        let complete = kinds.iter().all(|kind| *kind == Kind::Deployment || writer.listed.contains(kind));
        writer.alive.filter(|_| complete).map(|alive| alive + writer.settings.periods.stale)
    }

    /// Until when both observers' facts can be trusted.
    pub fn all_fresh_until(&self) -> Option<Timestamp> {
        Some(self.fresh_until(Role::PodObserver)?.min(self.fresh_until(Role::NodeHealth)?))
    }

    pub(crate) fn seen(&mut self, object: &Object, at: At) {
        match object {
            Object::Pod(pod) => {
                self.disruption.track_released(&pod.key, Some(pod));
                self.track_pod(pod, at);
            }
            Object::Node(node) => self.track_node(node, at),
            Object::Namespace(namespace) if namespace.name == keys::PAUSE_NAMESPACE => {
                self.reopen(|wait| wait.reason == WaitReason::Paused);
                // So that their taints are lifted, and their waits begin anew afterwards.
                if namespace.pause.is_some_and(|pause| pause.until.is_none_or(|until| at.now < until)) {
                    self.disruption.forget_unneeded_nodes();
                }
            }
            Object::NodeDrivers(drivers) => self.inventory.attach_limits.extend(drivers.limits.clone()),
            Object::Workload(workload) => {
                let kind = object.identity().0;
                if self.leaders.get(&at.role).is_some_and(|writer| writer.listed.contains(&kind)) {
                    self.track_growth(workload, at);
                }
            }
            Object::Pool(pool)
                if self.cluster.pools.get(&pool.name).is_none_or(|known| known.generation != pool.generation) =>
            {
                self.forget_rehearsals();
                self.forget_lessons_of(&pool.name);
                self.reopen(|wait| wait.reason == WaitReason::NoMatchingPool);
            }
            _ => {}
        }
        self.cluster.insert(object.clone());
    }

    pub(crate) fn gone(&mut self, kind: Kind, name: &str, at: At) {
        match kind {
            Kind::Pod => {
                self.disruption.track_released(&name.into(), None);
                self.stop_waiting(&name.into());
            }
            Kind::Node => {
                // Its kubelet may register it again, so its machine gets as long for that as a new one.
                let machine = self.cluster.nodes.get(name).and_then(|node| MachineIndex::new(&self.inventory).of(node));
                if let Some((_, machine)) = machine {
                    self.cloud.machine_lost_its_node(&machine.id, at.now);
                }
                self.end_trial_of_gone(name, at);
                self.repair.forget_node(name);
                self.node_gone(name);
            }
            Kind::Pool => {
                self.forget_rehearsals();
                self.forget_lessons_of(name);
                self.provisioning.forget_pool(name);
                self.disruption.forget_pool(name);
                self.repair.set_breaker(name, None);
            }
            _ => {}
        }
        self.cluster.remove(kind, name);
    }

    /// A node says what it has to give as soon as it registers.
    fn track_node(&mut self, node: &Node, at: At) {
        self.track_health(node);
        self.learn_gained_labels(node, at);
        if !self.cloud.abandoned().is_empty()
            && self.cluster.nodes.get(&node.name).is_none_or(|known| known.provider_id != node.provider_id)
            && let Some((_, machine)) = MachineIndex::new(&self.inventory).of(node)
        {
            self.cloud.machine_joined(&machine.id);
        }
        let known = self.cluster.nodes.get(&node.name);
        if known.is_none_or(|known| known.allocatable != node.allocatable) {
            self.inventory.learn(node);
        }
    }
}

//! Folds what the observers report into the watch cache, and tells until when the cache is fresh.

use std::{collections::BTreeSet, sync::Arc};

use loadline_types::{Key, Kind, MachineIndex, Node, NodePool, Object, Pod, Readiness, Timestamp, WaitReason, keys};

use crate::{Role, State, event::EventPosition};

impl State {
    /// Until when an observer's part of the watch cache is fresh; `None` while it has not listed everything.
    pub fn fresh_until(&self, observer: Role) -> Option<Timestamp> {
        let kinds = if observer == Role::NodeHealth { Kind::OF_NODES } else { Kind::OF_PODS };
        let leader = self.leaders.get(&observer)?;
        // A journal of format 1 lists no Deployments. No observer says `Alive` before it has listed all that it
        // watches.
        let complete = kinds.iter().all(|kind| *kind == Kind::Deployment || leader.listed.contains(kind));
        leader.alive.filter(|_| complete).map(|alive| alive + leader.settings.periods.stale)
    }

    /// Until when the whole watch cache is fresh.
    pub fn watch_cache_fresh_until(&self) -> Option<Timestamp> {
        Some(self.fresh_until(Role::PodObserver)?.min(self.fresh_until(Role::NodeHealth)?))
    }

    pub(crate) fn on_seen(&mut self, object: &Object, at: EventPosition) {
        match object {
            Object::Pod(pod) => self.before_pod_is_stored(pod, at),
            Object::Node(node) => return self.on_node_seen(node, at),
            Object::Namespace(namespace) if namespace.name == keys::PAUSE_NAMESPACE => {
                self.replan_pods_if(|wait| wait.reason == WaitReason::Paused);
                // Unneeded nodes lose their taints during a pause, and their waits start again after it.
                if namespace.pause.is_some_and(|pause| pause.until.is_none_or(|until| at.now < until)) {
                    self.disruption.forget_unneeded_nodes();
                    self.disruption.stop_guiding();
                }
            }
            Object::NodeDrivers(drivers) => self.inventory.attach_limits.extend(drivers.limits.clone()),
            Object::Workload(workload) => {
                let kind = object.identity().0;
                if self.leaders.get(&at.role).is_some_and(|leader| leader.listed.contains(&kind)) {
                    self.track_growth(workload, at);
                }
            }
            Object::Pool(pool)
                if self.cluster.pools.get(&pool.name).is_none_or(|known| known.generation != pool.generation) =>
            {
                self.forget_dry_run_operations();
                self.reset_pool_history(&pool.name);
                self.replan_pods_if(|wait| wait.reason == WaitReason::NoMatchingPool);
            }
            _ => {}
        }
        self.cluster.insert(object.clone());
    }

    pub(crate) fn on_gone(&mut self, kind: Kind, name: &str, at: EventPosition) {
        match kind {
            Kind::Pod => self.before_pod_is_removed(&name.into()),
            Kind::Node => {
                // The kubelet may register the Node again, so the machine gets as long for that as a new one.
                let machine = self.cluster.nodes.get(name).and_then(|node| MachineIndex::new(&self.inventory).of(node));
                if let Some((_, machine)) = machine {
                    self.cloud.machine_lost_its_node(&machine.id, at.now);
                }
                self.end_trial_of_deleted_node(name, at);
                self.repair.forget_node(name);
                self.forget_disruption_of_node(name);
            }
            Kind::Pool => {
                self.forget_dry_run_operations();
                self.reset_pool_history(name);
                self.provisioning.forget_pool(name);
                self.disruption.forget_pool(name);
                self.forecasts.forget_pool(name);
                self.repair.set_circuit_breaker(name, None);
            }
            _ => {}
        }
        self.cluster.remove(kind, name);
    }

    /// Most events are about pods, so the known pod is looked up once for all the state machines.
    fn before_pod_is_stored(&mut self, pod: &Pod, at: EventPosition) {
        let known = self.cluster.shared_pod(&pod.key);
        let known = known.as_deref();
        self.before_pod_change(known, Some(pod));
        self.disruption.track_released(&pod.key, Some(pod));
        self.disruption.track_deletion_cost(&pod.key, Some(pod));
        self.track_arrival(known, pod);
        self.track_pod(known, pod, at);
    }

    fn before_pod_is_removed(&mut self, key: &Key) {
        if let Some(known) = self.cluster.shared_pod(key) {
            self.before_pod_change(Some(&known), None);
            self.track_departure(&known);
        }
        self.disruption.track_released(key, None);
        self.disruption.track_deletion_cost(key, None);
        self.forget_pending_pod(key);
    }

    /// A node reports its allocatable resources as soon as it registers.
    fn on_node_seen(&mut self, node: &Arc<Node>, at: EventPosition) {
        let was_ready = self.health().get(&node.name).is_some_and(|health| health.was_ready);
        self.track_health(node);
        self.learn_gained_labels(node, at);
        if !self.cloud.abandoned().is_empty()
            && self.cluster.nodes.get(&node.name).is_none_or(|known| known.provider_id != node.provider_id)
            && let Some((_, machine)) = MachineIndex::new(&self.inventory).of(node)
        {
            self.cloud.machine_joined(&machine.id);
        }
        let known = self.cluster.nodes.insert(node.name.clone(), Arc::clone(node));
        let is_newly_linked = self.inventory.capabilities.adopts_only
            && known.as_ref().is_none_or(|known| known.provider_id != node.provider_id);
        if is_newly_linked || known.as_ref().is_none_or(|known| known.allocatable != node.allocatable) {
            self.inventory.learn(node);
        }
        let has_started = node.readiness == Readiness::Ready && (is_newly_linked || !was_ready);
        if self.inventory.capabilities.adopts_only
            && (has_started || known.is_some_and(|known| known.labels != node.labels || known.taints != node.taints))
            && let Some(name) = self.inventory.pool_of(node).map(|node_pool| node_pool.name.clone())
        {
            self.inventory.learn_template(&self.cluster, &name, has_started && node.is_new(at.now));
        }
    }

    /// Where only its machine tells a Node's node pool, the Node may be known first.
    pub(crate) fn learn_from_linked_nodes(&mut self, pool: &NodePool, before: &NodePool, now: Timestamp) {
        // A node pool keeps its name when its template changes, and its next nodes are then unlike the last.
        let is_remade = (&pool.template_hash, &pool.labels, &pool.taints)
            != (&before.template_hash, &before.labels, &before.taints);
        if is_remade && pool.name == before.name {
            self.inventory.forget_size(&pool.name);
        }
        let ids = |pool: &'_ NodePool| -> BTreeSet<String> {
            pool.machines.iter().filter_map(|machine| machine.provider_id.clone()).collect()
        };
        let new = &ids(pool) - &ids(before);
        let nodes = self.cluster.nodes.values();
        let mut linked: Vec<_> =
            nodes.filter(|node| node.provider_id.as_ref().is_some_and(|id| new.contains(id))).collect();
        linked.sort_by_key(|node| node.created);
        linked.iter().for_each(|node| self.inventory.learn(node));
        if !linked.is_empty() {
            let has_new_node = linked.iter().any(|node| node.readiness == Readiness::Ready && node.is_new(now));
            self.inventory.learn_template(&self.cluster, &pool.name, has_new_node);
        }
    }
}

#[cfg(test)]
mod tests {
    use loadline_types::{Machine, Period, Resources, Taint};

    use super::*;

    fn see_node(state: &mut State, readiness: Readiness, taints: &[&str], minute: i64) {
        let node = Node {
            name: "n".into(),
            provider_id: Some("id".into()),
            created: Some(Timestamp(0)),
            readiness,
            taints: taints.iter().map(|key| Taint::no_schedule(key, "")).collect(),
            allocatable: [(Resources::CPU, 2), (Resources::MEMORY, 2)].into_iter().collect(),
            ..Node::default()
        };
        state.on_node_seen(&node.into(), at(minute));
    }

    fn at(minute: i64) -> EventPosition {
        EventPosition { role: Role::NodeHealth, seq: 1, now: Timestamp(0) + Period::mins(minute) }
    }

    fn see_pool(state: &mut State, template: &str) {
        state.inventory.capabilities.adopts_only = true;
        let machines = vec![Machine { provider_id: Some("id".into()), ..Machine::default() }];
        let pool = NodePool {
            name: "web".into(),
            size: "web".into(),
            template_hash: template.into(),
            machines,
            ..NodePool::default()
        };
        state.on_node_pool_seen(&pool.into(), at(0));
    }

    fn taints(state: &State) -> Vec<&str> {
        state.inventory.node_templates["web"].taints.iter().map(|taint| taint.key.as_str()).collect()
    }

    #[test]
    fn only_a_node_that_has_just_started_teaches_a_taint_and_a_new_template_is_learned_anew() {
        let mut state = State::default();
        see_pool(&mut state, "one");
        see_node(&mut state, Readiness::Ready, &["gpu"], 1);
        for readiness in [Readiness::Ready, Readiness::NotReady, Readiness::Ready] {
            see_node(&mut state, readiness, &["gpu", "maintenance"], 2);
        }
        assert_eq!((taints(&state), state.inventory.measured.len()), (vec!["gpu"], 1));
        see_pool(&mut state, "two");
        assert!(state.inventory.node_templates.is_empty() && state.inventory.measured.is_empty());

        let mut installed_later = State::default();
        see_pool(&mut installed_later, "one");
        see_node(&mut installed_later, Readiness::Ready, &["maintenance"], 600);
        assert_eq!(taints(&installed_later), [""; 0]);
    }
}

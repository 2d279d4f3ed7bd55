//! The controllers of MachineDeployments, MachineSets and Machines.

use loadline_cloud::cluster_api::DELETE_MARK;
use loadline_types::{Machine, MachineState, Period, PodRole, Readiness, Timestamp};

use crate::World;

/// A MachineHealthCheck deletes a new Machine that holds up a rollout for this long.
const STARTUP_TIMEOUT: Period = Period::mins(10);

impl World {
    pub(crate) fn uses_cluster_api(&self) -> bool {
        self.capabilities.adopts_only
    }

    /// Changes the MachineDeployment's template, so that each of its machines is replaced.
    pub fn roll_out(&mut self, name: &str) {
        let staying = self.staying(name);
        if !staying.is_empty() {
            self.cluster_api.outdated.extend(staying.into_iter().map(|machine| machine.id));
            self.cluster_api.rollouts.insert(name.to_owned(), self.now());
            self.tally.refills += 1;
            self.tally.rolled_out.insert(name.to_owned(), Timestamp(i64::MAX));
        }
        self.spec_changed(name);
    }

    /// A rollout begins just after this many further writes by loadline.
    pub fn roll_out_after_writes(&mut self, writes: u32) {
        self.cluster_api.rolls_after_write = Some(writes);
    }

    pub(super) fn bump(&mut self, name: &str) -> u64 {
        let version = self.next_serial();
        self.cluster_api.versions.insert(name.to_owned(), version);
        version
    }

    pub(in crate::world) fn spec_changed(&mut self, name: &str) {
        self.cluster_api.unobserved.insert(name.to_owned());
        self.status_changed(name);
    }

    pub(in crate::world) fn status_changed(&mut self, name: &str) {
        self.bump(name);
        self.queue_reconcile(name);
    }

    fn queue_reconcile(&mut self, name: &str) {
        if self.cluster_api.queued.insert(name.to_owned()) {
            let name = name.to_owned();
            self.after(self.behaviour.controller_delay, move |world| world.reconcile(&name));
        }
    }

    fn staying(&self, name: &str) -> Vec<Machine> {
        let machines = self.pools.get(name).into_iter().flat_map(|pool| &pool.machines);
        machines.filter(|machine| machine.state != MachineState::Deleting).cloned().collect()
    }

    fn is_available(&self, machine: &Machine) -> bool {
        self.cluster.nodes.get(&self.vms[&machine.id].name).is_some_and(|node| node.readiness == Readiness::Ready)
    }

    fn is_marked(&self, machine: &Machine) -> bool {
        self.cluster_api.annotations.get(&machine.id).is_some_and(|it| it.contains_key(DELETE_MARK))
    }

    fn reconcile(&mut self, name: &str) {
        self.cluster_api.queued.remove(name);
        if self.cluster_api.unobserved.remove(name) {
            self.bump(name);
        }
        let Some(pool) = self.pools.get(name) else { return };
        let (replicas, existing) = (pool.target as usize, pool.machines.len());
        let is_rolling = pool.machines.iter().any(|machine| self.cluster_api.outdated.contains(&machine.id));
        let is_sold_out = self.behaviour.sold_out.contains(&pool.size);
        let mut staying = self.staying(name);
        // After those that are being deleted already: the marked, the unhealthy, and then by name.
        staying.sort_by_key(|machine| (!self.is_marked(machine), self.is_available(machine), machine.id.clone()));
        let missing = if is_rolling {
            self.roll(name, replicas, &staying).min((replicas + 1).saturating_sub(existing))
        } else {
            if self.cluster_api.rollouts.remove(name).is_some() {
                self.tally.rolled_out.insert(name.to_owned(), self.now());
            }
            staying.iter().take(staying.len().saturating_sub(replicas)).for_each(|it| self.delete_surplus(name, it));
            replicas.saturating_sub(existing)
        };
        if missing > 0 && !is_sold_out {
            (0..missing).for_each(|_| self.make_machine(name));
            self.bump(name);
        }
        self.continue_drains(name);
        if is_rolling || missing > 0 || !self.cluster_api.draining.is_empty() {
            self.queue_reconcile(name);
        }
    }

    fn delete_surplus(&mut self, name: &str, machine: &Machine) {
        let node = self.vms[&machine.id].name.clone();
        // A decrement that met a rollout leaves its mark behind, and the rollout its surge.
        if self.tally.rolled_out.contains_key(name) && !self.is_marked(machine) {
            self.drain_and_delete(name, &machine.id);
        } else if self.is_marked(machine) {
            self.check_deletion(&machine.id);
            self.drain_and_delete(name, &machine.id);
        } else {
            let has_joined = self.cluster.nodes.contains_key(&node);
            self.tally.safety_violations.extend(has_joined.then(|| format!("Cluster API chose {node}")));
            self.drain_and_delete(name, &machine.id);
        }
    }

    /// One step of a rolling update. Returns how many machines the new MachineSet lacks.
    fn roll(&mut self, name: &str, replicas: usize, staying: &[Machine]) -> usize {
        let (old, new): (Vec<&Machine>, Vec<&Machine>) =
            staying.iter().partition(|machine| self.cluster_api.outdated.contains(&machine.id));
        let available = staying.iter().filter(|machine| self.is_available(machine)).count();
        let has_stalled =
            self.cluster_api.rollouts.get(name).is_some_and(|since| *since + STARTUP_TIMEOUT <= self.now());
        let next_old = old.iter().find(|machine| available > replicas || !self.is_available(machine));
        let stuck = new.iter().find(|machine| has_stalled && !self.is_available(machine));
        if let Some(machine) = next_old.or(stuck).or(new.first().filter(|_| new.len() > replicas)) {
            self.cluster_api.rollouts.insert(name.to_owned(), self.now());
            self.tally.refills += 1;
            self.drain_and_delete(name, &machine.id);
        }
        replicas.saturating_sub(new.len())
    }

    fn drain_and_delete(&mut self, name: &str, id: &str) {
        if let Some(machine) = self.machine_mut(id) {
            machine.state = MachineState::Deleting;
        }
        self.edit_node(&self.vms[id].name.clone(), |node| (node.cordoned, node.cordoned_until) = (true, None));
        self.cluster_api.draining.insert(id.to_owned());
        self.bump(id);
        self.bump(name);
    }

    fn continue_drains(&mut self, name: &str) {
        let draining = self.cluster_api.draining.iter().filter(|id| self.vms[*id].pool == name);
        for id in draining.cloned().collect::<Vec<_>>() {
            let pods = self.pods_on(&self.vms[&id].name).filter(|pod| self.shape_of(pod).role == PodRole::Workload);
            let pods: Vec<_> = pods.map(|pod| (pod.key.clone(), pod.uid.clone())).collect();
            // An outage that Cluster API's own drain causes is not loadline's.
            let outages = self.tally.outages.len();
            pods.iter().for_each(|(pod, uid)| drop(self.evict(pod, uid)));
            self.tally.outages.truncate(outages);
            if pods.is_empty() {
                self.cluster_api.draining.remove(&id);
                self.shut_down(&id);
            }
        }
    }
}

//! Simulates machines, from their order to their deletion, and the bill for them.

use std::sync::Arc;

use loadline_types::{
    Kind, Machine, MachineState, Money, Node, NodePool, Object, Period, PodRole, Readiness, Resources, Taint, keys,
};

use super::{World, objects::Vm};

impl World {
    /// Makes a pool as someone would in the cloud's console, with `target` machines on their way.
    pub fn create_pool(&mut self, pool: NodePool) {
        let (name, target) = (pool.name.clone(), pool.target);
        self.pools.insert(name.clone(), NodePool { id: format!("id-{name}"), target: 0, ..pool });
        self.set_target(&name, target);
    }

    /// Lowering the count removes unlisted machines first and then the busiest, since a cloud cannot be trusted to
    /// choose well.
    pub fn set_target(&mut self, name: &str, target: u32) {
        let Some(before) = self.pools.get(name).map(|pool| pool.target) else { return };
        if self.uses_cluster_api() {
            self.pools.entry(name.to_owned()).and_modify(|pool| pool.target = target);
            return self.spec_changed(name);
        }
        for _ in before..target {
            self.make_machine(name);
        }
        for _ in target..before {
            let alive = self.pools[name].machines.iter().filter(|machine| machine.state != MachineState::Deleting);
            let rank = |id: &str| (!self.is_listed(id), self.pods_on(&self.vms[id].name).count());
            let Some(id) = alive.map(|machine| machine.id.clone()).max_by_key(|id| rank(id)) else { continue };
            if self.is_listed(&id) {
                self.tally.safety_violations.push(format!("the count of {name} was lowered, and the cloud chose {id}"));
                self.shut_down(&id);
            } else {
                self.destroy(&id);
            }
        }
        self.pools.entry(name.to_owned()).and_modify(|pool| pool.target = target);
    }

    /// The node pools, including the machines that the cloud does not list yet.
    pub fn pools(&self) -> impl Iterator<Item = &NodePool> {
        self.pools.values()
    }

    fn is_listed(&self, id: &str) -> bool {
        self.vms[id].listed.is_some_and(|from| from <= self.now())
    }

    /// Whether the machine has a Node, or will have one.
    pub fn joins(&self, id: &str) -> bool {
        self.vms[id].joins
    }

    /// Deletes the running machines that have no Node, as an operator would in the cloud's console.
    pub fn delete_orphan_machines(&mut self) {
        let running =
            self.pools.values().flat_map(|pool| &pool.machines).filter(|it| it.state == MachineState::Running);
        for id in running.map(|machine| machine.id.clone()).filter(|id| !self.joins(id)).collect::<Vec<_>>() {
            self.lower_and_shut_down(&id);
        }
    }

    /// A node pool as the cloud's API shows it.
    pub(super) fn listed(&self, pool: &NodePool) -> NodePool {
        let machines = pool.machines.iter().filter(|machine| self.is_listed(&machine.id)).cloned().collect();
        NodePool { machines, ..pool.clone() }
    }

    pub fn rename_pool(&mut self, name: &str, to: &str) {
        if let Some(pool) = self.pools.remove(name) {
            self.pools.insert(to.to_owned(), NodePool { name: to.to_owned(), ..pool });
        }
        self.vms.values_mut().filter(|vm| vm.pool == name).for_each(|vm| to.clone_into(&mut vm.pool));
    }

    pub fn set_autoscaled(&mut self, name: &str, autoscaled: bool) {
        self.pools.entry(name.to_owned()).and_modify(|pool| pool.autoscaled = autoscaled);
    }

    /// The sizes of the machines that exist, in order.
    pub fn machines(&self) -> Vec<&str> {
        let mut sizes: Vec<&str> = self.vms.values().map(|vm| vm.size.as_str()).collect();
        sizes.sort_unstable();
        sizes
    }

    pub fn hourly_cost(&self) -> Money {
        self.vms.values().map(|vm| vm.price).sum()
    }

    /// A machine is billed from its order, which is a little more than a real cloud does.
    pub(super) fn bill(&mut self) {
        let (now, hourly) = (self.now(), self.hourly_cost());
        self.tally.spent += i128::from(hourly.millionths()) * i128::from((now - self.billed_until).as_millis());
        self.tally.peak_hourly = self.tally.peak_hourly.max(hourly);
        self.billed_until = now;
    }

    /// Adds a machine without raising the target, as an upgrade's surge does.
    pub fn make_machine(&mut self, pool: &str) {
        self.bill();
        let id = format!("m{:06}", self.next_serial());
        let Some(node_pool) = self.pools.get_mut(pool) else { return };
        node_pool.machines.push(Machine { id: id.clone(), created: Some(self.clock.now()), ..Machine::default() });
        let size = node_pool.size.clone();
        let price = self.sizes.iter().find(|known| known.name == size).and_then(|size| size.price).unwrap_or_default();
        let owner = self.owner_of(&self.pools[pool]).map(str::to_owned);
        let owned = self.pools().filter(|it| self.owner_of(it) == owner.as_deref()).map(|it| it.machines.len()).sum();
        let peak = self.tally.peak_machines.entry(owner.unwrap_or_default()).or_default();
        *peak = (*peak).max(owned);
        self.tally.bought.push(size.clone());
        let listed = (!self.behaviour.stuck.contains(&size)).then(|| self.now() + self.behaviour.listed_after);
        let joins = listed.is_some() && !self.behaviour.never_joins.contains(&size);
        if listed.is_some() {
            let (joining, boot) = (id.clone(), self.behaviour.boot.as_millis());
            self.after(Period::millis(boot * 2 / 3), move |world| {
                world.start(&joining, Period::millis(boot - boot * 2 / 3))
            });
        }
        let name = format!("{pool}-{id}");
        self.vms.insert(id, Vm { pool: pool.to_owned(), size, price, name, listed, lowers_count: false, joins });
    }

    /// The name of its `CapacityPool`.
    pub(crate) fn owner_of<'a>(&'a self, pool: &'a NodePool) -> Option<&'a str> {
        pool.created_for_capacity_pool().or_else(|| Some(&pool.owner(&self.cluster)?.name))
    }

    pub(super) fn machine_mut(&mut self, id: &str) -> Option<&mut Machine> {
        self.pools.get_mut(&self.vms.get(id)?.pool)?.machines.iter_mut().find(|machine| machine.id == id)
    }

    fn set_provider_id(&mut self, id: &str) {
        let Some(machine) = self.machine_mut(id) else { return };
        machine.provider_id = Some(format!("sim://{id}"));
        if self.uses_cluster_api() {
            self.status_changed(&self.vms[id].pool.clone());
        }
    }

    fn start(&mut self, id: &str, ready_in: Period) {
        let Some(machine) = self.machine_mut(id).filter(|machine| machine.state == MachineState::Provisioning) else {
            return;
        };
        machine.state = MachineState::Running;
        if self.behaviour.late_provider_ids {
            let id = id.to_owned();
            self.after(ready_in, move |world| world.set_provider_id(&id));
        } else {
            self.set_provider_id(id);
        }
        let vm = &self.vms[id];
        if !vm.joins {
            return;
        }
        let (pool, name) = (&self.pools[&vm.pool], vm.name.clone());
        let size = self.sizes.iter().find(|size| size.name == vm.size).cloned().unwrap_or_default();
        let mut allocatable = size.allocatable.clone();
        allocatable.overlay(self.behaviour.real_allocatable.get(&vm.size).unwrap_or(&Resources::default()));

        let mut labels = self.capabilities.labels.clone();
        let own = [
            (keys::HOSTNAME, name.as_str()),
            (keys::OS, "linux"),
            (keys::ARCH, "amd64"),
            (keys::SIZE, &vm.size),
            ("beta.kubernetes.io/os", "linux"),
            ("beta.kubernetes.io/arch", "amd64"),
            ("beta.kubernetes.io/instance-type", &vm.size),
        ];
        labels.extend(own.map(|(key, value)| (key.to_owned(), value.to_owned())));
        labels.extend(self.capabilities.pool_label.clone().map(|key| (key, pool.name.clone())));
        labels.extend(self.capabilities.machine_label.clone().map(|key| (key, id.to_owned())));
        labels.extend(size.labels.into_iter().chain(pool.labels.clone()));
        let startup = self.behaviour.startup_taint.clone();
        let taints = [size.taints, pool.taints.clone(), vec![Taint::no_schedule(keys::NOT_READY, "")]].concat();
        self.put(Object::Node(Arc::new(Node {
            name: name.clone(),
            provider_id: Some(format!("sim://{id}")),
            created: Some(self.now()),
            labels,
            taints: taints.into_iter().chain(startup.iter().map(|(taint, _)| taint.clone())).collect(),
            allocatable: allocatable.iter().filter(|(name, _)| !Resources::is_extended(name)).collect(),
            readiness: Readiness::NotReady,
            ..Node::default()
        })));

        let later = |world: &mut Self, delay: Period, edit: Box<dyn FnOnce(&mut Node) + Send>| {
            let name = name.clone();
            world.after(ready_in + delay, move |world| world.edit_node(&name, edit));
        };
        let become_ready = |node: &mut Node| {
            node.readiness = Readiness::Ready;
            node.taints.retain(|taint| taint.key != keys::NOT_READY);
        };
        later(self, Period::ZERO, Box::new(become_ready));
        if let Some((startup_taint, delay)) = startup {
            later(self, delay, Box::new(move |node| node.taints.retain(|taint| *taint != startup_taint)));
        }
        if let Some((key, value, delay)) = self.behaviour.late_label.clone() {
            later(self, delay, Box::new(move |node| drop(node.labels.insert(key, value))));
        }
        if let Some(delay) = self.behaviour.gpus_after.filter(|_| allocatable.has_gpu()) {
            later(self, delay, Box::new(move |node| node.allocatable = allocatable));
        }
    }

    /// Makes a node NotReady, as the node lifecycle controller would.
    pub fn break_node(&mut self, node: &str) {
        self.edit_node(node, |node| {
            node.readiness = Readiness::NotReady;
            node.taints.retain(|taint| taint.key != keys::NOT_READY);
            node.taints.push(Taint::no_schedule(keys::NOT_READY, ""));
        });
    }

    pub fn fix_node(&mut self, node: &str) {
        let size = self
            .vms
            .values()
            .find(|vm| vm.name == node)
            .and_then(|vm| self.sizes.iter().find(|size| size.name == vm.size));
        let allocatable = size.map(|size| size.allocatable.clone()).unwrap_or_default();
        self.edit_node(node, |node| {
            (node.readiness, node.allocatable) = (Readiness::Ready, allocatable);
            node.taints.retain(|taint| taint.key != keys::NOT_READY);
        });
    }

    pub(super) fn reboot(&mut self, id: &str) {
        let Some(node) = self.vms.get(id).map(|vm| vm.name.clone()) else { return };
        self.tally.rebooted.push(node.clone());
        self.break_node(&node);
        self.after(Period::secs(60), move |world| {
            let boot = world.next_serial().to_string();
            world.edit_node(&node, |node| node.boot_id = Some(boot));
            if !world.behaviour.incurable.contains(&node) {
                world.fix_node(&node);
            }
        });
    }

    /// Deletes a node's machine as someone would in the cloud's console.
    pub fn delete_machine_of(&mut self, node: &str) {
        if let Some(id) = self.vms.iter().find(|(_, vm)| vm.name == node).map(|(id, _)| id.clone()) {
            self.lower_and_shut_down(&id);
        }
    }

    /// A second delete of a machine that is shutting down lowers the count again, as a careless cloud might.
    pub(super) fn delete_machine(&mut self, id: &str) {
        let Some(vm) = self.vms.get(id) else { return };
        let (node, pool) = (vm.name.clone(), vm.pool.clone());
        self.check_deletion(id);
        if self.machine_mut(id).is_some_and(|machine| machine.state == MachineState::Deleting) {
            self.tally.safety_violations.push(format!("{node} was deleted twice"));
            return self.set_target(&pool, self.pools[&pool].target.saturating_sub(1));
        }
        self.lower_and_shut_down(id);
    }

    /// Records it if loadline has a machine deleted that is still in use.
    pub(super) fn check_deletion(&mut self, id: &str) {
        let node = self.vms[id].name.clone();
        let running =
            self.pods_on(&node).find(|pod| self.shape_of(pod).role == PodRole::Workload).map(|pod| pod.key.clone());
        let running =
            running.filter(|_| self.cluster.nodes.get(&node).is_none_or(|node| node.readiness == Readiness::Ready));
        self.tally.safety_violations.extend(running.map(|pod| format!("{node} was deleted with {pod} on it")));
        if self.detaching.get(&node).is_some_and(|until| self.now() < *until) {
            self.tally.safety_violations.push(format!("{node} was deleted with a volume attached"));
        }
    }

    fn lower_and_shut_down(&mut self, id: &str) {
        if self.behaviour.count_falls_late {
            self.vms.entry(id.to_owned()).and_modify(|vm| vm.lowers_count = true);
        } else {
            self.pools.entry(self.vms[id].pool.clone()).and_modify(|pool| pool.target = pool.target.saturating_sub(1));
        }
        self.shut_down(id);
    }

    pub(super) fn shut_down(&mut self, id: &str) {
        if let Some(machine) = self.machine_mut(id) {
            machine.state = MachineState::Deleting;
        }
        let id = id.to_owned();
        self.after(self.behaviour.shutdown, move |world| world.destroy(&id));
    }

    fn destroy(&mut self, id: &str) {
        self.bill();
        let Some(vm) = self.vms.remove(id) else { return };
        if let Some(pool) = self.pools.get_mut(&vm.pool) {
            pool.machines.retain(|machine| machine.id != id);
            pool.target = pool.target.saturating_sub(vm.lowers_count.into());
        }
        if self.uses_cluster_api() {
            self.status_changed(&vm.pool);
        }
        *self.tally.late_falls.entry(vm.pool).or_default() += u32::from(vm.lowers_count);
        self.tally.deleted.push(vm.size);
        self.remove(Kind::Node, &vm.name);
        for pod in self.pods_on(&vm.name).map(|pod| pod.key.clone()).collect::<Vec<_>>() {
            self.remove(Kind::Pod, pod.as_str());
        }
    }
}

//! Keeps each node's free capacity, and the counts per topology domain, up to date as the layout changes.

use super::{Layout, NodeState, SimulatedNode};

impl Layout<'_> {
    pub(super) fn push_node(&mut self, node_info: usize, state: NodeState) -> usize {
        self.nodes.push(SimulatedNode {
            node_info,
            state,
            free: self.world.node_infos[node_info].capacity.iter().map(|amount| i128::from(*amount)).collect(),
            pods: Vec::new(),
            daemons: &[],
            with_ports: Vec::new(),
            shared_claims: Vec::new(),
        });
        self.count_domains(self.nodes.len() - 1, 1);
        self.nodes.len() - 1
    }

    pub(super) fn add_pod(&mut self, pod: usize, node: usize, class: usize) {
        self.assignments[pod] = Some((node as u32, class as u32));
        self.nodes[node].pods.push(pod);
        self.charge(class, node, 1);
    }

    pub(super) fn remove_pod(&mut self, pod: usize) -> Option<(usize, usize)> {
        let (node, class) = self.assignments[pod].take().map(|(node, class)| (node as usize, class as usize))?;
        remove_last(&mut self.nodes[node].pods, &pod);
        self.charge(class, node, -1);
        Some((node, class))
    }

    pub(super) fn charge(&mut self, class: usize, index: usize, by: i32) {
        let (pod_class, node) = (&self.world.classes[class], &mut self.nodes[index]);
        for (free, amount) in node.free.iter_mut().zip(&pod_class.demand) {
            *free -= i128::from(*amount) * i128::from(by);
        }
        if !pod_class.shape.host_ports.is_empty() {
            if by > 0 { node.with_ports.push(class) } else { remove_last(&mut node.with_ports, &class) }
        }
        for (driver, claim) in &pod_class.storage.shared {
            if by < 0 {
                remove_last(&mut node.shared_claims, claim);
            }
            let alone = !node.shared_claims.contains(claim);
            if let Some(dimension) = self.world.dimensions.of_driver(driver).filter(|_| alone) {
                node.free[dimension] -= i128::from(by);
            }
            if by > 0 {
                node.shared_claims.push(claim);
            }
        }
        self.count(class, index, by);
    }

    pub(super) fn apply_state(&mut self, node: usize, state: NodeState) {
        self.recount(node, -1);
        self.nodes[node].state = state;
        self.recount(node, 1);
    }

    fn recount(&mut self, node: usize, by: i32) {
        if self.counts.is_empty() {
            return;
        }
        let assigned =
            self.nodes[node].pods.iter().filter_map(|pod| self.assignments[*pod]).map(|(_, class)| class as usize);
        for class in assigned.chain(self.nodes[node].daemons.iter().copied()).collect::<Vec<_>>() {
            self.count(class, node, by);
        }
        self.count_domains(node, by);
    }

    fn count(&mut self, class: usize, node: usize, by: i32) {
        for &counter_index in &self.world.classes[class].counted_in {
            let counter = &self.world.topology.counters[counter_index];
            let present = self.nodes[node].state != NodeState::Gone;
            if counter.node_set.map_or(present, |node_set| self.in_node_set(node_set, node))
                && let Some(domain) = self.domain(counter.topology_key, node)
            {
                self.counts[counter_index].change(domain, by, counter.node_set.is_some());
            }
        }
    }

    fn count_domains(&mut self, node: usize, by: i32) {
        for (index, node_set) in self.world.topology.node_sets.iter().enumerate() {
            if let Some(domain) = self.domain(node_set.topology_key, node).filter(|_| self.in_node_set(index, node)) {
                self.domains[index].change(domain, by);
            }
        }
    }

    fn in_node_set(&self, node_set: usize, node: usize) -> bool {
        let (node_set, node) = (&self.world.topology.node_sets[node_set], &self.nodes[node]);
        let tainted = node.state == NodeState::Draining && node_set.honours_taints;
        node_set.is_eligible[node.node_info] && node.state != NodeState::Gone && !tainted
    }

    pub(crate) fn domain(&self, topology_key: usize, node: usize) -> Option<u32> {
        let topology_key = &self.world.topology.topology_keys[topology_key];
        if topology_key.per_node && node >= self.world.hosts() {
            return Some((self.world.node_infos.len() + node) as u32);
        }
        topology_key.domain_by_node_info[self.nodes[node].node_info]
    }
}

fn remove_last<T: PartialEq>(list: &mut Vec<T>, value: &T) {
    if let Some(index) = list.iter().rposition(|item| item == value) {
        list.remove(index);
    }
}

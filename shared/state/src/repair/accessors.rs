//! Read-only access to the state of repair.

use std::collections::BTreeMap;

use loadline_types::{Period, Size};

use super::Health;
use crate::{Role, State};

/// A node with GPUs takes this many times as long to reboot. Civo's own agent gives one 40 minutes.
const GPU_REBOOT: i64 = 4;

impl State {
    pub fn health(&self) -> &BTreeMap<String, Health> {
        &self.repair.health
    }

    pub fn circuit_breakers(&self) -> &BTreeMap<String, String> {
        &self.repair.circuit_breakers
    }

    /// How long the node gets to work again after a reboot.
    pub fn reboot_timeout(&self, role: Role, node: &str) -> Period {
        let size =
            self.cluster.nodes.get(node).and_then(|node| self.inventory.sizes.get(self.inventory.size_of(node)?));
        self.periods(role).reboot.times(if size.is_some_and(Size::has_gpu) { GPU_REBOOT } else { 1 })
    }
}

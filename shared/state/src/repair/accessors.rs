//! Read-only access to the state of repair.

use std::collections::BTreeMap;

use super::Health;
use crate::State;

impl State {
    pub fn health(&self) -> &BTreeMap<String, Health> {
        &self.repair.health
    }

    pub fn circuit_breakers(&self) -> &BTreeMap<String, String> {
        &self.repair.circuit_breakers
    }
}

//! Tenants, and the ledger of what each spends.

use serde::{Deserialize, Serialize};

use crate::{Role, State, event::Topic, state::At};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TenancyEvent {}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tenancy {}

impl Topic for TenancyEvent {
    fn writer(&self) -> Role {
        Role::QuotaGate
    }

    fn sentence(&self) -> String {
        match *self {}
    }
}

impl State {
    pub(crate) fn apply_tenancy(&mut self, event: &TenancyEvent, _at: At) {
        match *event {}
    }
}

//! Tenants, and the ledger of what each spends.

mod directory;
mod shares;
mod tenant;

use serde::{Deserialize, Serialize};

pub use self::{
    directory::Tenants,
    shares::{Payers, apportion, shares, weight},
    tenant::{Budget, CreditPolicy, PodIdentity, Tenant, TenantId, TenantStatus},
};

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

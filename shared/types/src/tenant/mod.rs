//! Tenants, their budgets, and how a price is split between them.

mod directory;
mod ownership;
mod shares;
mod spec;

pub use directory::Tenants;
pub use shares::{Payers, apportion, shares, weight};
pub use spec::{Budget, CreditPolicy, ExemptNamespaces, PodIdentity, Tenant, TenantId, TenantStatus, WebhookPolicy};

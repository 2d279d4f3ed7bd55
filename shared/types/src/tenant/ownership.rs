//! Which tenant a pod or a pool belongs to.

use std::sync::Arc;

use crate::{
    Cluster, Pool, Shape, keys,
    tenant::{Tenant, TenantId},
};

impl Cluster {
    /// Who pays for pods of this shape.
    pub fn tenant_of<'a>(&'a self, shape: &'a Shape) -> &'a TenantId {
        shape.tenant.as_ref().unwrap_or_else(|| self.tenants.of_namespace(&shape.namespace))
    }

    /// The tenant that has this pool to itself.
    pub fn owner_of(&self, pool: &Pool) -> Option<&Tenant> {
        self.tenants.named(pool.tenant.as_ref()?).map(Arc::as_ref)
    }

    /// Whether the pool names a `Tenant` that does not exist. Then the labels of its nodes cannot be told.
    pub fn lacks_owner(&self, pool: &Pool) -> bool {
        pool.tenant.is_some() && self.owner_of(pool).is_none()
    }

    /// Whether a Deployment here that looks like a node autoscaler is taken for one. A tenant's is not, or any tenant
    /// could stop loadline.
    pub fn heeds_autoscalers_in(&self, namespace: &str) -> bool {
        let ignored = self.namespaces.get(namespace).is_some_and(|it| it.labels.contains_key(keys::IGNORE_AUTOSCALERS));
        !ignored && (namespace == keys::PAUSE_NAMESPACE || self.tenants.holder(namespace).is_none())
    }
}

//! Which tenant a pod or a pool belongs to.

use std::sync::Arc;

use crate::{
    Cluster, PodShape, Pool, keys,
    tenant::{Tenant, TenantId},
};

impl Cluster {
    /// Who pays for pods of this shape.
    pub fn tenant_of<'a>(&'a self, shape: &'a PodShape) -> &'a TenantId {
        shape.tenant.as_ref().unwrap_or_else(|| self.tenants.of_namespace(&shape.namespace))
    }

    /// The tenant that has this pool to itself.
    pub fn owner_of(&self, pool: &Pool) -> Option<&Tenant> {
        self.tenants.named(pool.tenant.as_ref()?).map(Arc::as_ref)
    }

    /// Whether the pool names a `Tenant` that does not exist, so that its nodes' labels cannot be worked out.
    pub fn lacks_owner(&self, pool: &Pool) -> bool {
        pool.tenant.is_some() && self.owner_of(pool).is_none()
    }

    /// Whether a Deployment in this namespace that looks like a node autoscaler counts as one. A tenant's does not, or
    /// any tenant could stop loadline.
    pub fn heeds_autoscalers_in(&self, namespace: &str) -> bool {
        let ignored = self.namespaces.get(namespace).is_some_and(|it| it.labels.contains_key(keys::IGNORE_AUTOSCALERS));
        !ignored && (namespace == keys::PAUSE_NAMESPACE || self.tenants.namespace_owner(namespace).is_none())
    }
}

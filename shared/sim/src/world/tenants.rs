//! Simulates the webhook, the credit service, and the Kubernetes calls that quota-gate makes.

use std::sync::Arc;

use anyhow::{Context, Result};
use async_trait::async_trait;
use loadline_kube::TenantKubeWriter;
use loadline_state::tenancy::{PodCondition, PodRef};
use loadline_types::{
    Namespace, Object, Placement, Pod, TaintEffect, Toleration, keys,
    tenant::{Tenant, TenantId, TenantStatus},
};
use quota_gate::Credits;

use super::{SharedWorld, World};

impl World {
    /// Creates the `Tenant` `acme/<name>`, which has the namespace of its name, or changes its spec.
    pub fn tenant(&mut self, name: &str, edit: impl FnOnce(&mut Tenant)) {
        let (id, namespaces) = (TenantId::new("acme", name), vec![name.to_owned()]);
        let fresh = Tenant { name: name.to_owned(), id, namespaces, created: self.now(), ..Tenant::default() };
        let mut tenant = self.cluster.tenants.named(name).map_or(fresh, |known| Tenant::clone(known));
        edit(&mut tenant);
        tenant.generation += 1;
        self.put(Object::Tenant(Arc::new(tenant)));
    }

    /// New pods of deployments in this namespace get the gate.
    pub fn gate_pods_in(&mut self, namespace: &str) {
        let labels = [(keys::ADMISSION.to_owned(), "gate".to_owned())].into();
        self.put(Object::Namespace(Namespace { name: namespace.to_owned(), labels, pause: None, pause_reason: None }));
    }

    pub(super) fn admitted(&self, pod: Pod) -> Pod {
        let is_gated =
            self.cluster.namespaces.get(pod.key.namespace()).is_some_and(|it| it.labels.contains_key(keys::ADMISSION));
        if is_gated { Pod { budget_gated: is_gated, placement: Placement::Gated, ..pod } } else { pod }
    }

    /// A deployment knows its pods by their shape, so they all change together.
    fn tolerate(&mut self, pod: &PodRef, tenant: &str) {
        let Some((old, mut shape)) = self.cluster.pod(&pod.key).map(|it| (it.shape, self.shape_of(it).clone())) else {
            return;
        };
        let (key, value) = (Some(keys::TENANT.to_owned()), Some(tenant.to_owned()));
        let toleration = Toleration { key, value, effect: Some(TaintEffect::NoSchedule) };
        if shape.tolerations.contains(&toleration) {
            return;
        }
        shape.tolerations.push(toleration);
        self.deployments
            .values_mut()
            .filter(|deployment| deployment.shape == old)
            .for_each(|deployment| deployment.shape = shape.id());
        let alike: Vec<Pod> = self.cluster.pods().filter(|it| it.shape == old).cloned().collect();
        alike.into_iter().for_each(|pod| self.put_pod(pod, shape.clone()));
    }

    fn edit_unbound(&mut self, pod: &PodRef, edit: impl FnOnce(&mut Pod)) {
        if let Some(mut found) =
            self.cluster.pod(&pod.key).filter(|it| it.uid == pod.uid && it.node().is_none()).cloned()
        {
            edit(&mut found);
            self.update_pod(found);
        }
    }
}

#[async_trait]
impl TenantKubeWriter for SharedWorld {
    async fn ungate(&self, pod: &PodRef) -> Result<()> {
        let ungate = |pod: &mut Pod| {
            if std::mem::take(&mut pod.budget_gated) {
                pod.placement = Placement::Undecided;
            }
        };
        self.write(|world| world.edit_unbound(pod, ungate)).await
    }

    async fn gated_pods(&self) -> Result<Vec<Pod>> {
        self.read(|world| world.cluster.unbound_pods().filter(|pod| pod.budget_gated).cloned().collect()).await
    }

    async fn tolerate(&self, pod: &PodRef, tenant: &str) -> Result<()> {
        self.write(|world| world.tolerate(pod, tenant)).await
    }

    async fn has_gate_webhook(&self) -> Result<bool> {
        self.read(|world| world.cluster.namespaces.values().any(|it| it.labels.contains_key(keys::ADMISSION))).await
    }

    async fn mark(&self, pod: &PodRef, mark: &PodCondition) -> Result<()> {
        let mark = |world: &mut World| {
            let pending =
                (mark.reason == PodCondition::UNSCHEDULABLE).then(|| Placement::Waiting { since: world.now() });
            world.edit_unbound(pod, |pod| pod.placement = pending.unwrap_or_default());
        };
        self.write(mark).await
    }

    async fn set_tenant_status(&self, tenant: &str, status: &TenantStatus) -> Result<()> {
        let set = |world: &mut World| {
            if let Some(known) = world.cluster.tenants.named(tenant) {
                world.put(Object::Tenant(Arc::new(Tenant { status: Some(status.clone()), ..Tenant::clone(known) })));
            }
        };
        self.write(set).await
    }

    async fn warn_tenant(&self, tenant: &str, reason: &str, message: &str) -> Result<()> {
        self.write(|world| world.tally.events.push((tenant.to_owned(), reason.to_owned(), message.to_owned()))).await
    }
}

#[async_trait]
impl Credits for SharedWorld {
    async fn check(&self, tenant: &TenantId, credits: i64) -> Result<Option<String>> {
        let balance = self.read(|world| world.behaviour.credits.get(tenant.project()).copied()).await?;
        Ok((credits > balance.context("no answer")?).then(|| "too few credits".to_owned()))
    }
}

//! Changes a MachineDeployment's count so that its controllers never choose a machine.
//!
//! A MachineSet deletes `machines - replicas`: first those that are being deleted, then the marked, then its own choice.
//! So a machine is marked, and the count lowered by one, only while the others are exactly `replicas` less one and
//! none has a mark.
//!
//! A write carries the versions of the last list, which the caller makes before it checks its lease. No write reads
//! again, so a process that was frozen meanwhile cannot act on what has changed since.

use std::{collections::BTreeMap, sync::Mutex};

use async_trait::async_trait;
use loadline_state::ResizeOrder;
use loadline_types::{Machine, MachineState, NodePool, ProviderCapabilities, Size};

use super::management::{
    AnnotationEdits, DELETE_MARK, MachineDeployment, MachineObject, Management, Rollout, SKIP_DRAIN,
};
use crate::{CloudError, CloudSnapshot, Provider, lock::lock, pools::refuse_target_below_machines};

/// The start of loadline's own mark. The count that the mark was made for follows, and then a version.
const OWN: &str = "loadline:";
/// Written when a delete is given up, so that the Machine gets a new version even if it had no mark yet.
const KEPT: &str = "loadline.dev/kept-at-version";

pub struct ClusterApi<M> {
    management: M,
    ignores_autoscaler: bool,
    last_listed: Mutex<BTreeMap<String, MachineDeployment>>,
}

impl MachineObject {
    fn has_others_mark(&self) -> bool {
        self.annotations.contains_key(DELETE_MARK) && self.marked_for().is_none()
    }

    /// The count that loadline's mark was made for.
    fn marked_for(&self) -> Option<u32> {
        self.annotations.get(DELETE_MARK)?.strip_prefix(OWN)?.split(':').next()?.parse().ok()
    }

    fn read(&self, is_leaving: bool) -> Machine {
        let state = match &self.provider_id {
            _ if self.is_deleting || is_leaving => MachineState::Deleting,
            Some(_) if self.delay.is_none() => MachineState::Running,
            // No failure is final, so a machine is given up only at its pool's timeout.
            _ => MachineState::Provisioning,
        };
        let delay = self.delay.clone().filter(|_| state == MachineState::Provisioning);
        Machine { id: self.name.clone(), provider_id: self.provider_id.clone(), state, created: None, delay }
    }
}

impl MachineDeployment {
    fn staying(&self) -> impl Iterator<Item = &MachineObject> {
        self.machines.iter().filter(|machine| !machine.is_deleting)
    }

    /// Whether the count was lowered for this machine, and the controllers have yet to act.
    fn is_leaving(&self, machine: &MachineObject) -> bool {
        !machine.is_deleting
            && machine.marked_for().is_some_and(|count| self.replicas <= count)
            && (self.rollout.is_some() || self.staying().count() > self.replicas as usize)
    }

    fn shrink_blocker(&self) -> Option<String> {
        match self.staying().find(|machine| machine.has_others_mark()) {
            Some(marked) => Some(format!("its Machine {} has the annotation {DELETE_MARK}", marked.name)),
            None => self.rollout.map(|_| "it has machines of an older MachineSet".to_owned()),
        }
    }

    fn conflict(&self, why: &str) -> CloudError {
        CloudError::Conflict(format!("The MachineDeployment {} {why}.", self.name))
    }

    fn refusal(&self, why: &str) -> CloudError {
        CloudError::Refused(format!("The MachineDeployment {} is left as it is because {why}.", self.name))
    }
}

impl<M: Management> ClusterApi<M> {
    pub fn new(management: M, ignores_autoscaler: bool) -> Self {
        Self { management, ignores_autoscaler, last_listed: Mutex::default() }
    }

    fn read(&self, deployment: &MachineDeployment) -> NodePool {
        NodePool {
            id: deployment.name.clone(),
            name: deployment.name.clone(),
            size: deployment.name.clone(),
            target: deployment.replicas,
            labels: deployment.labels.clone(),
            taints: deployment.taints.clone(),
            autoscaled: deployment.bounds.is_some() && !self.ignores_autoscaler,
            bounds: deployment.bounds,
            machines: deployment.machines.iter().map(|it| it.read(deployment.is_leaving(it))).collect(),
            provider_resize_blocker: deployment.provider_resize_blocker.clone(),
            template_hash: deployment.template.clone(),
            shrink_blocker: deployment.shrink_blocker(),
        }
    }

    fn as_listed(&self, pool: &NodePool) -> Result<MachineDeployment, CloudError> {
        let listed = lock(&self.last_listed).get(&pool.name).filter(|it| it.replicas == pool.target).cloned();
        listed.ok_or_else(|| CloudError::Conflict(format!("The MachineDeployment {} has changed.", pool.name)))
    }

    /// Returns once a lower count can take no machine but `chosen`.
    async fn prepare_to_shrink(&self, deployment: &MachineDeployment, chosen: Option<&str>) -> Result<(), CloudError> {
        if let Some(why) = deployment.provider_resize_blocker.clone().or_else(|| deployment.shrink_blocker()) {
            return Err(deployment.refusal(&why));
        }
        // A missing machine would absorb the decrement, and a surplus one would go with the chosen.
        let (staying, replicas) = (deployment.staying().count(), deployment.replicas as usize);
        if !deployment.is_observed || staying > replicas || staying < replicas && chosen.is_some() {
            return Err(deployment.conflict("does not have the number of machines that it wants"));
        }
        let is_stale = |it: &&MachineObject| it.marked_for().is_some() && Some(it.name.as_str()) != chosen;
        let Some(stale) = deployment.staying().find(is_stale) else { return Ok(()) };
        self.cancel(deployment, Some(stale)).await?;
        Err(deployment.conflict("had a Machine annotated by an earlier delete"))
    }

    /// The count's write is fenced first: without its mark, it would let the controllers choose.
    async fn cancel(&self, deployment: &MachineDeployment, machine: Option<&MachineObject>) -> Result<(), CloudError> {
        self.management.touch(deployment).await?;
        match machine {
            Some(machine) => self.unmark(deployment, machine).await,
            None => Ok(()),
        }
    }

    async fn unmark(&self, deployment: &MachineDeployment, machine: &MachineObject) -> Result<(), CloudError> {
        let is_own = |key: &&str| machine.annotations.get(*key).is_some_and(|value| value.starts_with(OWN));
        let own = SKIP_DRAIN.into_iter().chain([DELETE_MARK]).filter(is_own).map(|key| (key, None));
        let edits = own.chain([(KEPT, Some(deployment.version.clone()))]).collect();
        self.management.annotate(&machine.name, &machine.version, edits).await.map(drop)
    }

    async fn delete(&self, pool: &NodePool, name: &str, skips_drain: bool) -> Result<(), CloudError> {
        let is_gone = |listed: &MachineDeployment| listed.staying().all(|machine| machine.name != name);
        if pool.machine(name).is_none_or(|machine| machine.state == MachineState::Deleting)
            || lock(&self.last_listed).get(&pool.name).is_some_and(is_gone)
        {
            return Ok(());
        }
        let deployment = self.as_listed(pool)?;
        let Some(machine) = deployment.staying().find(|it| it.name == name && !deployment.is_leaving(it)) else {
            return Ok(());
        };
        self.prepare_to_shrink(&deployment, Some(name)).await?;

        let replicas = deployment.replicas - 1;
        let mark = format!("{OWN}{replicas}:{}", deployment.version);
        let skips = SKIP_DRAIN.into_iter().filter(|key| skips_drain && !machine.annotations.contains_key(*key));
        let edits: AnnotationEdits = skips.chain([DELETE_MARK]).map(|key| (key, Some(mark.clone()))).collect();
        let mut marked = machine.clone();
        marked.annotations.extend(edits.keys().map(|key| ((*key).to_owned(), mark.clone())));
        marked.version = self.management.annotate(name, &machine.version, edits).await?;
        // An earlier try may have lowered the count after all, and then the mark must stay. So it comes off only in
        // `cancel_writes`, after another list.
        let is_retry = machine.marked_for().is_some();
        let reply = self.management.scale(&deployment, replicas).await;
        if matches!(reply, Err(CloudError::Conflict(_) | CloudError::Denied(_) | CloudError::Refused(_)))
            && !is_retry
            && let Err(error) = self.unmark(&deployment, &marked).await
        {
            tracing::warn!("the Machine {name} keeps its delete annotation for now: {error}");
        }
        reply
    }
}

#[async_trait]
impl<M: Management> Provider for ClusterApi<M> {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        self.management.capabilities_and_sizes().await
    }

    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError> {
        let listing = self.management.list().await?;
        let snapshot = CloudSnapshot {
            upgrading: listing.deployments.iter().any(|it| it.rollout == Some(Rollout::RollingUpdate)),
            pools: listing.deployments.iter().map(|deployment| self.read(deployment)).collect(),
            other_machines: listing.other_machines.iter().map(|machine| machine.read(false)).collect(),
        };
        *lock(&self.last_listed) = listing.deployments.into_iter().map(|it| (it.name.clone(), it)).collect();
        Ok(snapshot)
    }

    async fn create_pool(&self, order: &ResizeOrder) -> Result<NodePool, CloudError> {
        Err(CloudError::Refused(format!("There is no MachineDeployment {}, and loadline makes none.", order.node_pool)))
    }

    async fn set_target(&self, pool: &NodePool, target: u32) -> Result<NodePool, CloudError> {
        refuse_target_below_machines("Cluster API", pool, target)?;
        let deployment = self.as_listed(pool)?;
        if target < deployment.replicas {
            self.prepare_to_shrink(&deployment, None).await?;
        } else if let Some(why) = &deployment.provider_resize_blocker {
            return Err(deployment.refusal(why));
        } else if deployment.machines.iter().any(|machine| deployment.is_leaving(machine)) {
            // The higher count would keep the drained machine, and make no new one.
            return Err(deployment.conflict("is about to delete a machine"));
        }
        self.management.scale(&deployment, target).await?;
        Ok(NodePool { target, ..pool.clone() })
    }

    async fn delete_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError> {
        self.delete(pool, machine, false).await
    }

    async fn delete_dead_machine(&self, pool: &NodePool, machine: &str) -> Result<(), CloudError> {
        self.delete(pool, machine, true).await
    }

    async fn cancel_writes(&self, pool: &NodePool, machine: Option<&str>) -> Result<(), CloudError> {
        let deployment = self.as_listed(pool)?;
        self.cancel(&deployment, deployment.staying().find(|it| Some(it.name.as_str()) == machine)).await
    }

    async fn reboot(&self, _: &NodePool, _: &Machine) -> Result<(), CloudError> {
        Err(CloudError::Refused("Cluster API cannot reboot a machine.".to_owned()))
    }

    async fn delete_pool(&self, pool: &NodePool) -> Result<(), CloudError> {
        Err(CloudError::Refused(format!("loadline deletes no MachineDeployment, so {} stays.", pool.name)))
    }

    /// A count above the quota is accepted, and its machines hang.
    async fn machines_left(&self, _: &str) -> Result<u32, CloudError> {
        Ok(u32::MAX)
    }
}

//! Cluster API's objects as the API server serves them, with resource versions and injected faults.

use async_trait::async_trait;
use loadline_cloud::{
    CloudError,
    cluster_api::{AnnotationEdits, Listing, MachineDeployment, MachineObject, Management, Rollout},
};
use loadline_types::{Machine, MachineState, NodePool, ProviderCapabilities, Size};

use crate::{Call, World, world::SharedWorld};

pub(crate) struct InMemory(pub(crate) SharedWorld);

impl World {
    fn version(&self, name: &str) -> String {
        self.cluster_api.versions.get(name).copied().unwrap_or(0).to_string()
    }

    fn require_version(&self, name: &str, version: &str) -> Result<(), CloudError> {
        if self.version(name) == version { Ok(()) } else { Err(CloudError::Conflict(format!("{name} has changed"))) }
    }

    fn machine_deployment(&self, pool: &NodePool) -> MachineDeployment {
        let machine = |machine: &Machine| MachineObject {
            name: machine.id.clone(),
            version: self.version(&machine.id),
            annotations: self.cluster_api.annotations.get(&machine.id).cloned().unwrap_or_default(),
            provider_id: machine.provider_id.clone(),
            is_deleting: machine.state == MachineState::Deleting,
            delay: None,
        };
        let is_rolling = pool.machines.iter().any(|machine| self.cluster_api.outdated.contains(&machine.id));
        let is_observed = !self.cluster_api.unobserved.contains(&pool.name);
        MachineDeployment {
            name: pool.name.clone(),
            version: self.version(&pool.name),
            replicas: pool.target,
            is_observed,
            rollout: is_rolling.then_some(Rollout::RollingUpdate),
            labels: pool.labels.clone(),
            taints: pool.taints.clone(),
            machines: pool.machines.iter().map(machine).collect(),
            ..MachineDeployment::default()
        }
    }

    fn count_write(&mut self, pool: &str) {
        match self.cluster_api.rolls_after_write.take() {
            Some(..=1) => self.roll_out(pool),
            left => self.cluster_api.rolls_after_write = left.map(|writes| writes - 1),
        }
    }
}

#[async_trait]
impl Management for InMemory {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        let world = self.0.lock();
        let sizes = world.sizes.iter().filter(|size| world.pools.contains_key(&size.name));
        Ok((world.capabilities.clone(), sizes.map(|size| Size { price: None, ..size.clone() }).collect()))
    }

    async fn list(&self) -> Result<Listing, CloudError> {
        let list = |world: &mut World| {
            Ok(Listing {
                deployments: world.pools().map(|pool| world.machine_deployment(pool)).collect(),
                ..Listing::default()
            })
        };
        self.0.call(Call::Read, list).await
    }

    async fn annotate(&self, machine: &str, version: &str, edits: AnnotationEdits) -> Result<String, CloudError> {
        let (id, version) = (machine.to_owned(), version.to_owned());
        let annotate = move |world: &mut World| {
            let pool = world.vms.get(&id).map(|vm| vm.pool.clone());
            let pool = pool.ok_or_else(|| CloudError::Conflict(format!("{id} is gone")))?;
            world.require_version(&id, &version)?;
            let annotations = world.cluster_api.annotations.entry(id.clone()).or_default();
            for (key, value) in edits {
                annotations.remove(key);
                annotations.extend(value.map(|value| (key.to_owned(), value)));
            }
            let version = world.bump(&id).to_string();
            world.count_write(&pool);
            Ok(version)
        };
        self.0.call(Call::Mark, annotate).await
    }

    async fn scale(&self, deployment: &MachineDeployment, replicas: u32) -> Result<(), CloudError> {
        let (name, version) = (deployment.name.clone(), deployment.version.clone());
        let shrinks = replicas < deployment.replicas;
        let scale = move |world: &mut World| {
            world.require_version(&name, &version)?;
            world.set_target(&name, replicas);
            if shrinks {
                world.count_write(&name);
            }
            Ok(())
        };
        self.0.call(if shrinks { Call::Delete } else { Call::Grow }, scale).await
    }

    async fn touch(&self, deployment: &MachineDeployment) -> Result<(), CloudError> {
        let (name, version) = (deployment.name.clone(), deployment.version.clone());
        let touch = move |world: &mut World| world.require_version(&name, &version).map(|()| _ = world.bump(&name));
        self.0.call(Call::Mark, touch).await
    }
}

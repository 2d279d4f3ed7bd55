//! Simulates the cloud's API, and injects faults into it.

use std::time::Duration;

use async_trait::async_trait;
use loadline_cloud::{CloudError, CloudSnapshot, Provider};
use loadline_state::ResizeOrder;
use loadline_types::{NodePool, ProviderCapabilities, Resources, Size};

use super::{Call, Fault, SharedWorld, World};

/// The time that a call takes to reach the cloud, and its reply to come back.
const ONE_WAY: Duration = Duration::from_millis(100);

impl World {
    /// The next `times` such calls meet the fault.
    pub fn inject(&mut self, call: Call, fault: Fault, times: u32) {
        self.faults.push((call, fault, times));
    }

    pub fn clear_faults(&mut self) {
        self.faults.clear();
    }

    fn take_fault(&mut self, call: Call) -> Option<Fault> {
        let (_, fault, times) = self.faults.iter_mut().find(|(kind, _, times)| *kind == call && *times > 0)?;
        *times -= 1;
        Some(fault.clone())
    }

    fn snapshot(&self) -> CloudSnapshot {
        CloudSnapshot {
            upgrading: self.behaviour.upgrading,
            pools: self.pools().map(|pool| self.listed(pool)).collect(),
            ..CloudSnapshot::default()
        }
    }

    fn machines_left(&self, size: &str) -> u32 {
        let cpus = |name: &str| {
            let size = self.sizes.iter().find(|size| size.name == name);
            size.map_or(1, |size| u32::try_from(size.allocatable.get(Resources::CPU)).unwrap_or(1).div_ceil(1_000))
        };
        let machines = self.machines();
        let by_count = self.behaviour.quota.saturating_sub(machines.len().try_into().unwrap_or(u32::MAX));
        let used = machines.into_iter().map(cpus).sum();
        self.behaviour.cpu_quota.map_or(by_count, |quota| by_count.min(quota.saturating_sub(used) / cpus(size)))
    }

    fn may_add(&self, size: &str, count: u32) -> Result<(), CloudError> {
        if count > self.machines_left(size) {
            Err(CloudError::Quota("the account's machine limit is reached".to_owned()))
        } else if count > 0 && self.behaviour.sold_out.contains(size) {
            Err(CloudError::Refused(format!("{size} is sold out")))
        } else {
            Ok(())
        }
    }

    fn pool(&self, name: &str) -> Result<NodePool, CloudError> {
        let pool = self.pools.get(name).map(|pool| self.listed(pool));
        pool.ok_or_else(|| CloudError::Unavailable(format!("there is no pool {name}")))
    }
}

impl SharedWorld {
    /// A call that has been sent arrives even if its caller dies meanwhile.
    pub(super) async fn call<T: Send + 'static>(
        &self,
        call: Call,
        act: impl FnOnce(&mut World) -> Result<T, CloudError> + Send + 'static,
    ) -> Result<T, CloudError> {
        let shared = self.clone();
        let arrival = tokio::spawn(async move {
            tokio::time::sleep(ONE_WAY).await;
            let mut world = shared.lock();
            *if call == Call::Read { &mut world.tally.cloud_reads } else { &mut world.tally.cloud_writes } += 1;
            if call != Call::Read {
                world.stale_snapshot = None;
            }
            match world.take_fault(call) {
                None => act(&mut world),
                Some(Fault::Error(error)) => Err(error),
                Some(Fault::Unanswered(delay)) => {
                    world.stale_snapshot = world.behaviour.hides_lost_calls.then(|| world.snapshot());
                    world.after(delay, |world| drop(act(world)));
                    Err(CloudError::Unclear("the cloud did not reply".to_owned()))
                }
            }
        });
        let reply = arrival.await.unwrap_or_else(|error| Err(CloudError::Unclear(error.to_string())));
        tokio::time::sleep(ONE_WAY).await;
        reply
    }
}

#[async_trait]
impl Provider for SharedWorld {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError> {
        let world = self.lock();
        Ok((world.capabilities.clone(), world.sizes.clone()))
    }

    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError> {
        self.call(Call::Read, |world| Ok(world.stale_snapshot.clone().unwrap_or_else(|| world.snapshot()))).await
    }

    async fn create_pool(&self, order: &ResizeOrder) -> Result<NodePool, CloudError> {
        let ResizeOrder { node_pool, size, target_count: to, labels, taints, .. } = order.clone();
        let create = move |world: &mut World| {
            world.may_add(&size, to)?;
            let mut name = node_pool;
            if world.pools.contains_key(&name) {
                world.tally.safety_violations.push(format!("the node pool {name} was made twice"));
                name += "-again";
            }
            world.create_pool(NodePool { name: name.clone(), size, target: to, labels, taints, ..NodePool::default() });
            world.pool(&name)
        };
        self.call(Call::Grow, create).await
    }

    async fn set_target(&self, pool: &NodePool, target: u32) -> Result<NodePool, CloudError> {
        let name = pool.name.clone();
        let late_falls = |world: &World, name: &str| world.tally.late_falls.get(name).copied().unwrap_or(0);
        let falls_before = late_falls(&self.lock(), &name);
        let set = move |world: &mut World| {
            let pool = world.pool(&name)?;
            let added = target.saturating_sub(pool.target);
            world.may_add(&pool.size, added)?;
            world.tally.refills += added.min(late_falls(world, &name) - falls_before) as usize;
            world.set_target(&name, target);
            world.pool(&name)
        };
        self.call(Call::Grow, set).await
    }

    async fn delete_machine(&self, _: &NodePool, machine: &str) -> Result<(), CloudError> {
        let machine = machine.to_owned();
        let delete = move |world: &mut World| {
            world.delete_machine(&machine);
            Ok(())
        };
        self.call(Call::Delete, delete).await
    }

    async fn reboot(&self, _: &NodePool, machine: &loadline_types::Machine) -> Result<(), CloudError> {
        let machine = machine.id.clone();
        let reboot = move |world: &mut World| {
            world.reboot(&machine);
            Ok(())
        };
        self.call(Call::Reboot, reboot).await
    }

    async fn delete_pool(&self, pool: &NodePool) -> Result<(), CloudError> {
        let name = pool.name.clone();
        let delete = move |world: &mut World| {
            if world.pools.get(&name).is_some_and(|pool| pool.billable() > 0) {
                world.tally.safety_violations.push(format!("the node pool {name} was deleted with machines in it"));
            } else {
                world.pools.remove(&name);
            }
            Ok(())
        };
        self.call(Call::Delete, delete).await
    }

    async fn machines_left(&self, size: &str) -> Result<u32, CloudError> {
        let size = size.to_owned();
        self.call(Call::Read, move |world| Ok(world.machines_left(&size))).await
    }
}

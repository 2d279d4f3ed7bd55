//! The cloud as plain infrastructure, whose machines are made and deleted one at a time by a controller.

use std::time::Duration;

use super::{Cloud, Machine, Pool, PoolSpec, Refusal, Removal};

impl Cloud {
    /// Adds or changes a pool. Its count makes no machine.
    pub(crate) fn describe_pool(&mut self, spec: PoolSpec) -> Result<(), Refusal> {
        let size = self.size_named(&spec.size)?;
        match self.pools.iter_mut().find(|pool| pool.id == spec.name) {
            Some(pool) => (pool.spec, pool.size, pool.deleting) = (spec, size, false),
            None => self.pools.push(Pool { id: spec.name.clone(), spec, machines: Vec::new(), deleting: false, size }),
        }
        Ok(())
    }

    pub(crate) fn build_machine(&mut self, pool: &str, name: &str) -> Result<(), Refusal> {
        let (index, machines) = (self.pool_index(pool)?, self.machines().count());
        if machines >= self.settings.quota as usize {
            return Err(Refusal::Quota { wanted: 1 });
        }
        // A cluster has its first node from the start.
        let boot = if machines == 0 && self.deleted.is_empty() { Duration::ZERO } else { self.settings.boot };
        let (size, number) = (self.pools[index].size, self.next_number);
        let machine = Machine::new((pool, size), number, name.to_owned(), self.release, boot, &self.settings, self.now);
        self.pools[index].machines.push(machine);
        (self.next_number, self.changed) = (number + 1, true);
        Ok(())
    }

    pub(crate) fn remove_machine(&mut self, name: &str, why: Removal, drain: bool) {
        let now = self.now;
        if let Some(machine) = self.machine_mut(|machine| machine.name == name && machine.removal.is_none()) {
            machine.remove(why, drain && machine.lifecycle.stage.registered, now);
            self.changed = true;
        }
    }
}

//! Pools and machines, as any cloud has them. Nothing here knows of HTTP or of Kubernetes' API.

mod controlled;
mod machine;
mod pool;
mod refusal;
mod size;
mod taint;
mod upgrade;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;

pub(crate) use self::machine::Stage;
pub use self::machine::{Machine, MachineState, Removal, Sickness};
pub use self::pool::{AutoScale, Pool, PoolSpec};
pub(crate) use self::refusal::Refusal;
pub(crate) use self::size::{Gpus, MAX_PODS, Size};
pub use self::taint::Taint;
use super::settings::{Settings, SoldOut};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Upgrade {
    ControlPlane,
    Machines,
}

#[derive(Clone, Debug)]
pub(crate) struct Reboot {
    pub machine: u64,
    pub hard: bool,
    pub started_at: Timestamp,
    pub completed_at: Option<Timestamp>,
}

/// How one cloud treats pools and machines, where clouds differ.
pub(crate) struct CloudRules {
    pub sizes: &'static [Size],
    /// The size of the pool that it starts with. `None` if controllers make the pools and their machines.
    pub system_size: Option<&'static str>,
    /// Whether it drains a machine before deleting it.
    pub drains: bool,
    /// Whether a pool's name is its ID.
    pub names_are_ids: bool,
    pub frees_quota_late: bool,
    /// The end of a machine's name, from its number and its place among all that its pool has had.
    pub name_suffix: fn(u64, u32) -> String,
    /// Lowering a pool's count removes the machines with the highest value, oldest first.
    pub removal_priority: fn(&Machine) -> usize,
}

/// One account with one cluster.
pub(crate) struct Cloud {
    pub cluster_id: String,
    pub created_at: Timestamp,
    pub settings: Settings,
    pub rules: &'static CloudRules,
    pub pools: Vec<Pool>,
    pub deleted: Vec<Machine>,
    pub reboots: Vec<Reboot>,
    pub upgrade: Option<Upgrade>,
    pub release: u32,
    /// Whether anything has changed since the kubelets were last synced.
    pub changed: bool,
    now: Instant,
    next_number: u64,
    /// How many machines have been named with each stem.
    named: BTreeMap<String, u32>,
}

impl Cloud {
    /// Starts with a running node that takes no ordinary pods, since a cluster must have a worker.
    pub(crate) fn new(settings: Settings, rules: &'static CloudRules, now: Instant) -> Result<Self, Refusal> {
        let mut cloud = Self {
            cluster_id: uuid::Uuid::new_v4().to_string(),
            created_at: Timestamp::now(),
            settings: Settings { boot: Duration::ZERO, ..Settings::default() },
            rules,
            pools: Vec::new(),
            deleted: Vec::new(),
            reboots: Vec::new(),
            upgrade: None,
            release: 0,
            changed: true,
            now,
            // No two clusters have a machine in common.
            next_number: rand::random_range(400_000..4_000_000_000) * 100_000 + 1,
            named: BTreeMap::new(),
        };
        if let Some(size) = rules.system_size {
            cloud.create_pool(PoolSpec::system(size))?;
        }
        cloud.advance(now);
        cloud.settings = settings;
        Ok(cloud)
    }

    pub(crate) fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.pools.iter().flat_map(|pool| &pool.machines)
    }

    /// The size of each machine that counts against the quota.
    pub(crate) fn in_quota(&self) -> impl Iterator<Item = &'static Size> {
        let lingers = |machine: &&Machine| {
            let gone_for = machine.deleted_at.and_then(|at| Timestamp::now().duration_since(at).try_into().ok());
            self.rules.frees_quota_late && gone_for.is_none_or(|time: Duration| time < self.settings.quota_freed_after)
        };
        self.machines().chain(self.deleted.iter().rev().take_while(lingers)).map(|machine| machine.lifecycle.size)
    }

    pub(crate) fn machine_mut(&mut self, matches: impl Fn(&Machine) -> bool) -> Option<&mut Machine> {
        self.pools.iter_mut().flat_map(|pool| &mut pool.machines).find(|machine| matches(machine))
    }

    pub(crate) fn pool(&self, id: &str) -> Result<&Pool, Refusal> {
        Ok(&self.pools[self.pool_index(id)?])
    }

    pub(crate) fn pool_named(&self, name: &str) -> Result<&Pool, Refusal> {
        self.pools.iter().find(|pool| pool.spec.name == name).ok_or_else(|| Refusal::NotFound(format!("pool {name:?}")))
    }

    fn pool_index(&self, id: &str) -> Result<usize, Refusal> {
        self.pools.iter().position(|pool| pool.id == id).ok_or_else(|| Refusal::NotFound(format!("pool {id:?}")))
    }

    pub(crate) fn size_named(&self, name: &str) -> Result<&'static Size, Refusal> {
        let size = self.rules.sizes.iter().find(|size| size.name == name);
        size.ok_or_else(|| Refusal::Invalid(format!("invalid size {name:?}")))
    }

    /// Returns the new pool's id.
    pub(crate) fn create_pool(&mut self, mut spec: PoolSpec) -> Result<String, Refusal> {
        let size = self.size_named(&spec.size)?;
        if spec.count == 0 && self.settings.refuse_empty_new_pools {
            return Err(Refusal::Invalid("a new pool needs a count of at least 1".to_owned()));
        }
        self.admit(&mut spec, &PoolSpec::default(), size)?;
        let id = if self.rules.names_are_ids { spec.name.clone() } else { uuid::Uuid::new_v4().to_string() };
        self.pools.push(Pool { id: id.clone(), spec, machines: Vec::new(), deleting: false, size });
        self.reconcile_count(self.pools.len() - 1);
        Ok(id)
    }

    pub(crate) fn update_pool(&mut self, id: &str, mut spec: PoolSpec) -> Result<(), Refusal> {
        let index = self.pool_index(id)?;
        let pool = &self.pools[index];
        if pool.deleting {
            return Err(Refusal::Invalid("the pool is being deleted".to_owned()));
        }
        self.admit(&mut spec, &pool.spec, pool.size)?;
        if spec.count <= terminating_in_count(pool) {
            self.ensure_a_worker_remains(|other, _| other.id == id)?;
        }
        self.pools[index].spec = spec;
        self.reconcile_count(index);
        Ok(())
    }

    pub(crate) fn delete_pool(&mut self, id: &str) -> Result<(), Refusal> {
        let index = self.pool_index(id)?;
        self.ensure_a_worker_remains(|pool, _| pool.id == id)?;
        let pool = &mut self.pools[index];
        pool.deleting = true;
        pool.spec.count = 0;
        for machine in pool.machines.iter_mut().filter(|machine| machine.removal.is_none()) {
            machine.remove(Removal::PoolDeleted, self.rules.drains, self.now);
        }
        self.changed = true;
        Ok(())
    }

    /// Asking again while the machine is on its way out changes nothing.
    pub(crate) fn delete_machine(&mut self, pool: &str, id: &str, why: Removal, drain: bool) -> Result<(), Refusal> {
        let index = self.pool_index(pool)?;
        let position = self.pools[index].machines.iter().position(|machine| machine.id == id);
        let position = position.ok_or_else(|| Refusal::NotFound(format!("node {id:?}")))?;
        let machine = &self.pools[index].machines[position];
        if machine.removal.is_some() {
            return Ok(());
        }
        let lowers_count = why != Removal::Replaced && machine.counts();
        if lowers_count {
            self.ensure_a_worker_remains(|_, machine| machine.id == id)?;
        }
        let pool = &mut self.pools[index];
        pool.machines[position].remove(why, drain && self.rules.drains, self.now);
        if lowers_count && self.settings.count_falls_late {
            pool.machines[position].lifecycle.lowers_count_when_gone = true;
        } else if lowers_count {
            pool.spec.count = pool.spec.count.saturating_sub(1);
        }
        self.reconcile_count(index);
        Ok(())
    }

    /// Returns the reboot's place in `reboots`.
    pub(crate) fn reboot(&mut self, number: u64, hard: bool) -> Result<usize, Refusal> {
        let (takes, now) = (self.settings.reboot, self.now);
        let machine = self.machine_mut(|machine| machine.number == number && machine.lifecycle.stage.named);
        let machine = machine.ok_or_else(|| Refusal::NotFound(format!("machine {number}")))?;
        if machine.state != MachineState::Running {
            return Err(Refusal::Invalid("the machine is starting or being deleted".to_owned()));
        }
        machine.reboot(takes, now);
        self.reboots.push(Reboot { machine: number, hard, started_at: Timestamp::now(), completed_at: None });
        self.changed = true;
        Ok(self.reboots.len() - 1)
    }

    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = now;
        for index in 0..self.pools.len() {
            let pool = &mut self.pools[index];
            for machine in &mut pool.machines {
                self.changed |= machine.advance(&self.settings, now);
            }
            let deleted_before = self.deleted.len();
            for machine in pool.machines.extract_if(.., |machine| machine.state == MachineState::Deleted) {
                pool.spec.count = pool.spec.count.saturating_sub(machine.lifecycle.lowers_count_when_gone.into());
                self.deleted.push(machine);
            }
            if self.deleted.len() > deleted_before && self.rules.system_size.is_some() {
                self.reconcile_count(index);
            }
        }
        self.pools.retain(|pool| !pool.deleting || !pool.machines.is_empty());
        for reboot in self.reboots.iter_mut().filter(|reboot| reboot.completed_at.is_none()) {
            let mut machines = self.pools.iter().flat_map(|pool| &pool.machines);
            if !machines.any(|machine| machine.number == reboot.machine && machine.lifecycle.stage.rebooting) {
                reboot.completed_at = Some(Timestamp::now());
            }
        }
        self.advance_upgrade();
    }

    /// Checks a change from `old` to `spec`, and brings the count within the autoscaler's bounds.
    fn admit(&self, spec: &mut PoolSpec, old: &PoolSpec, size: &Size) -> Result<(), Refusal> {
        spec.validate()?;
        let unique = self.settings.refuse_duplicate_names || self.rules.names_are_ids;
        if spec.name != old.name && unique && self.pool_named(&spec.name).is_ok() {
            return Err(Refusal::Invalid(format!("a node pool named {:?} already exists", spec.name)));
        }
        let mut most = spec.count;
        if let Some(bounds) = spec.auto_scale {
            spec.count = spec.count.clamp(bounds.min, bounds.max);
            most = bounds.max;
        }
        let wanted = most.saturating_sub(old.count);
        let total = self.in_quota().count() as u64 + u64::from(wanted);
        let cpus =
            self.in_quota().map(|size| u64::from(size.cpus)).sum::<u64>() + u64::from(wanted) * u64::from(size.cpus);
        if wanted > 0 && (total > self.settings.quota.into() || cpus > self.settings.cpu_quota.into()) {
            return Err(Refusal::Quota { wanted });
        }
        if wanted > 0 && total > self.settings.most_nodes.into() {
            return Err(Refusal::Invalid(format!("a cluster can have at most {} nodes", self.settings.most_nodes)));
        }
        let refused = matches!(self.settings.sold_out.get(&spec.size), Some(SoldOut::Refused | SoldOut::Unavailable));
        if refused && spec.count > old.count {
            return Err(Refusal::SoldOut(spec.size.clone()));
        }
        Ok(())
    }

    fn ensure_a_worker_remains(&self, goes: impl Fn(&Pool, &Machine) -> bool) -> Result<(), Refusal> {
        let stays = |pool: &Pool| pool.machines.iter().any(|machine| machine.counts() && !goes(pool, machine));
        if self.pools.iter().any(stays) { Ok(()) } else { Err(Refusal::LastWorker) }
    }

    fn reconcile_count(&mut self, index: usize) {
        self.changed = true;
        let pool = &mut self.pools[index];
        if let Some(bounds) = pool.spec.auto_scale.filter(|_| !pool.deleting) {
            pool.spec.count = pool.spec.count.max(bounds.min);
        }
        let wanted = pool.spec.count.saturating_sub(terminating_in_count(pool)) as usize;
        let mut present: Vec<_> = pool.machines.iter_mut().filter(|machine| machine.counts()).collect();
        let missing = wanted.saturating_sub(present.len());
        present.sort_by_key(|machine| ((self.rules.removal_priority)(machine), std::cmp::Reverse(machine.number)));
        for machine in present.into_iter().skip(wanted) {
            machine.remove(Removal::LowerCount, self.rules.drains, self.now);
        }
        for position in (0..).take(missing) {
            self.add_machine(index, position);
        }
    }

    fn add_machine(&mut self, pool: usize, position: u32) -> &mut Machine {
        let boot = self.settings.boot.saturating_add(self.settings.stagger.saturating_mul(position));
        // The name must fit a label.
        let stem = format!("{:.57}", self.pools[pool].spec.name);
        let nth = *self.named.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
        let name = format!("{stem}-{}", (self.rules.name_suffix)(self.next_number, nth));
        let machine = Machine::new(
            (&self.pools[pool].spec.name, self.pools[pool].size),
            self.next_number,
            name,
            self.release,
            boot,
            &self.settings,
            self.now,
        );
        self.next_number += 1;
        self.changed = true;
        self.pools[pool].machines.push_mut(machine)
    }
}

/// Machines that are being deleted, but are still in the pool's count.
fn terminating_in_count(pool: &Pool) -> u32 {
    pool.machines.iter().map(|machine| u32::from(machine.lifecycle.lowers_count_when_gone)).sum()
}

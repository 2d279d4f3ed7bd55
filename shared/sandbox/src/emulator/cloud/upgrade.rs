//! A surge upgrade: the control plane first, then every machine is replaced.

use super::{Cloud, Machine, Refusal, Removal, Upgrade};

const MAX_SURGE: usize = 10;

impl Cloud {
    pub(crate) fn begin_upgrade(&mut self) -> Result<(), Refusal> {
        if self.upgrade.is_some() {
            return Err(Refusal::Invalid("an upgrade is under way".to_owned()));
        }
        self.upgrade = Some(Upgrade::ControlPlane);
        self.release += 1;
        Ok(())
    }

    pub(super) fn advance_upgrade(&mut self) {
        if self.upgrade != Some(Upgrade::Machines) {
            return;
        }
        let (release, now) = (self.release, self.now);
        for pool in &mut self.pools {
            for index in 0..pool.machines.len() {
                let surge = &pool.machines[index];
                let Some(number) = surge.lifecycle.surge_for.filter(|_| surge.removal.is_none()) else { continue };
                let ready = surge.lifecycle.stage.ready;
                match pool.machines.iter_mut().find(|old| old.number == number && old.counts()) {
                    Some(old) if ready => {
                        old.remove(Removal::Upgrade, true, now);
                        pool.machines[index].lifecycle.surge_for = None;
                    }
                    Some(_) => continue,
                    None => pool.machines[index].remove(Removal::Upgrade, true, now),
                }
                self.changed = true;
            }
        }

        let is_old = |machine: &Machine| machine.lifecycle.release < release;
        let is_extra =
            |machine: &&Machine| machine.lifecycle.surge_for.is_some() || machine.removal == Some(Removal::Upgrade);
        let room = MAX_SURGE.saturating_sub(self.machines().filter(is_extra).count());
        let covered: Vec<_> = self.machines().filter_map(|machine| machine.lifecycle.surge_for).collect();
        let machines = self.pools.iter().enumerate().flat_map(|(pool, p)| p.machines.iter().map(move |m| (pool, m)));
        let next: Vec<_> = machines
            .filter(|(_, machine)| is_old(machine) && machine.counts() && !covered.contains(&machine.number))
            .map(|(pool, machine)| (pool, machine.number))
            .take(room)
            .collect();
        for (position, (pool, number)) in (0..).zip(next) {
            self.add_machine(pool, position).lifecycle.surge_for = Some(number);
        }
        if !self.machines().any(|machine| is_old(machine) || machine.lifecycle.surge_for.is_some()) {
            self.upgrade = None;
        }
    }
}

//! Node pool conversions and safety checks that all providers share.

use loadline_types as types;
use loadline_types::{Machine, MachineState, NodePool, Resources, TaintEffect};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::CloudError;

/// A taint as the clouds' APIs write it.
#[derive(Deserialize)]
pub(crate) struct Taint {
    key: String,
    value: Option<String>,
    effect: Option<String>,
}

pub(crate) fn capacity(cpus: u32, memory_mib: u32) -> Resources {
    [(Resources::CPU, i64::from(cpus) * 1_000), (Resources::MEMORY, i64::from(memory_mib) << 20)].into_iter().collect()
}

impl Taint {
    pub(crate) fn read(self) -> types::Taint {
        let effect = match self.effect.as_deref() {
            Some("PreferNoSchedule") => TaintEffect::PreferNoSchedule,
            Some("NoExecute") => TaintEffect::NoExecute,
            _ => TaintEffect::NoSchedule,
        };
        types::Taint { key: self.key, value: self.value.unwrap_or_default(), effect }
    }
}

pub(crate) fn taints_json(taints: &[types::Taint]) -> Value {
    let effect = |effect| match effect {
        TaintEffect::NoSchedule => "NoSchedule",
        TaintEffect::PreferNoSchedule => "PreferNoSchedule",
        TaintEffect::NoExecute => "NoExecute",
    };
    taints
        .iter()
        .map(|taint| json!({ "key": taint.key, "value": taint.value, "effect": effect(taint.effect) }))
        .collect()
}

pub(crate) fn count_not_deleting(machines: &[Machine]) -> u32 {
    machines.iter().filter(|machine| machine.state != MachineState::Deleting).count().try_into().unwrap_or(u32::MAX)
}

/// Callers skip such a machine, as a second delete might lower the count a second time.
pub(crate) fn is_deleting(pool: &NodePool, machine: &str) -> bool {
    pool.machine(machine).is_some_and(|machine| machine.state == MachineState::Deleting)
}

pub(crate) fn refuse_target_below_machines(cloud: &str, pool: &NodePool, target: u32) -> Result<(), CloudError> {
    if target < pool.target.min(count_not_deleting(&pool.machines)) {
        let name = &pool.name;
        return Err(CloudError::Refused(format!("A lower count would let {cloud} choose which nodes of {name} go.")));
    }
    Ok(())
}

/// The call for a reboot names no pool or cluster, so it could reach any machine of the account.
pub(crate) fn ensure_machine_in_pool(pool: &NodePool, machine: &Machine) -> Result<(), CloudError> {
    let known = pool.machine(&machine.id).is_some_and(|known| known.provider_id == machine.provider_id);
    if !known || is_deleting(pool, &machine.id) {
        return Err(CloudError::Refused(format!("The machine is not in the pool {}, or is leaving it.", pool.name)));
    }
    Ok(())
}

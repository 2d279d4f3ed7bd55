//! The parts of Civo's replies that loadline reads. They also hold passwords and the cluster's admin kubeconfig, which
//! must never get a field here. What is optional may be absent or null.

use std::collections::BTreeMap;

use loadline_types::{Labels, Machine, MachineState, NodePool};
use serde::Deserialize;

use super::sizes::Hardware;
use crate::pools::{Taint, count_not_deleting};

const CIVO_LABEL_PREFIX: &str = "kubernetes.civo.com/";

#[derive(Deserialize)]
pub(super) struct Cluster {
    status: Option<String>,
    /// What was asked for.
    required_pools: Option<Vec<Pool>>,
    /// What exists. A pool with no instance is missing.
    pools: Option<Vec<Pool>>,
    instances: Option<Vec<Instance>>,
}

#[derive(Default, Deserialize)]
struct Pool {
    id: String,
    size: Option<String>,
    count: Option<u32>,
    labels: Option<Labels>,
    taints: Option<Vec<Taint>>,
    instance_names: Option<Vec<String>>,
    instances: Option<Vec<Instance>>,
}

#[derive(Deserialize)]
struct Instance {
    id: Option<String>,
    hostname: Option<String>,
    status: Option<String>,
    created_at: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Size {
    #[serde(rename = "type")]
    product: Option<String>,
    name: Option<String>,
    cpu_cores: Option<u32>,
    ram_mb: Option<u32>,
    disk_gb: Option<u32>,
    gpu_count: Option<u32>,
    selectable: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct Quota {
    instance_count_limit: Option<u64>,
    instance_count_usage: Option<u64>,
    cpu_core_limit: Option<u64>,
    cpu_core_usage: Option<u64>,
    ram_mb_limit: Option<u64>,
    ram_mb_usage: Option<u64>,
    disk_gb_limit: Option<u64>,
    disk_gb_usage: Option<u64>,
}

impl Cluster {
    pub(super) fn status(&self) -> String {
        self.status.as_deref().unwrap_or_default().to_ascii_uppercase()
    }

    /// In ID order. `None` if either list is missing: every cluster has a pool and a node, so the reply is partial.
    pub(super) fn pools(self) -> Option<Vec<NodePool>> {
        let mut joined: BTreeMap<String, (Pool, Pool)> = BTreeMap::new();
        for pool in self.required_pools.filter(|pools| !pools.is_empty())? {
            joined.insert(pool.id.clone(), (pool, Pool::default()));
        }
        for pool in self.pools? {
            let id = pool.id.clone();
            joined.entry(id).or_default().1 = pool;
        }
        let all = self.instances.unwrap_or_default();
        let pools: Vec<_> =
            joined.into_iter().map(|(id, (required, actual))| join(id, required, actual, &all)).collect();
        pools.iter().any(|pool| !pool.machines.is_empty()).then_some(pools)
    }
}

fn join(id: String, required: Pool, actual: Pool, all: &[Instance]) -> NodePool {
    let names = actual.instance_names.unwrap_or_default();
    // Whole names are compared, since a prefix would match `web-10` for `web-1`.
    let named = all.iter().filter(|instance| instance.hostname.as_ref().is_some_and(|name| names.contains(name)));
    let instances = named.chain(actual.instances.iter().flatten()).filter_map(Instance::read);
    let by_id: BTreeMap<_, _> = instances.map(|machine| (machine.id.clone(), machine)).collect();
    let mut machines: Vec<Machine> = by_id.into_values().collect();
    machines.sort_by_key(|machine| (machine.created.is_none(), machine.created));

    let mut labels = required.labels.or(actual.labels).unwrap_or_default();
    labels.retain(|key, _| !key.starts_with(CIVO_LABEL_PREFIX));
    NodePool {
        name: id.clone(),
        id,
        size: required.size.or(actual.size).unwrap_or_default(),
        // Taking a missing count for 0 would make the next order shrink the pool.
        target: required.count.unwrap_or_else(|| count_not_deleting(&machines)),
        labels,
        taints: required.taints.or(actual.taints).into_iter().flatten().map(Taint::read).collect(),
        machines,
        ..NodePool::default()
    }
}

impl Instance {
    /// `None` for an instance that has no ID yet.
    fn read(&self) -> Option<Machine> {
        let id = self.id.as_deref().map(str::trim).filter(|id| !id.is_empty())?;
        let state = match self.status.as_deref().unwrap_or_default().to_ascii_uppercase().as_str() {
            // Whether a machine that has been built also works is for its Node to say.
            "ACTIVE" | "REBOOTING" | "STOPPING" | "SHUTOFF" | "MIGRATING" => MachineState::Running,
            "DELETING" => MachineState::Deleting,
            "ERROR" | "FAILED" => MachineState::Failed("Civo reports an error on the instance".to_owned()),
            // The set is open, and a failed machine is deleted, so one in an unknown state is given time.
            _ => MachineState::Provisioning,
        };
        let created = self.created_at.as_ref().and_then(|at| at.parse::<jiff::Timestamp>().ok());
        // Go writes a time that is not set as the year 1.
        let created = created.filter(|at| at.as_second() > 0).map(Into::into);
        Some(Machine { id: id.to_owned(), provider_id: Some(format!("civo://{id}")), state, created, delay: None })
    }
}

impl Size {
    /// `None` for a size of another product.
    pub(super) fn hardware(&self) -> Option<Hardware<'_>> {
        self.product.as_ref().filter(|product| product.eq_ignore_ascii_case("kubernetes"))?;
        Some(Hardware {
            name: self.name.as_deref()?,
            cpus: self.cpu_cores.unwrap_or(0),
            memory_mib: self.ram_mb.unwrap_or(0),
            disk_gib: self.disk_gb.unwrap_or(0),
            gpus: self.gpu_count.unwrap_or(0),
        })
    }

    pub(super) fn is_sold(&self) -> bool {
        self.selectable.unwrap_or(true)
    }
}

impl Quota {
    /// How many more machines of this size fit under the tightest limit. `None` if the reply has no limit.
    pub(super) fn machines_left(&self, size: &Hardware<'_>) -> Option<u64> {
        let limits = [
            (self.instance_count_limit, self.instance_count_usage, 1),
            (self.cpu_core_limit, self.cpu_core_usage, size.cpus),
            (self.ram_mb_limit, self.ram_mb_usage, size.memory_mib),
            (self.disk_gb_limit, self.disk_gb_usage, size.disk_gib),
        ];
        let remaining = |(limit, used, each): (Option<u64>, Option<u64>, u32)| {
            limit?.saturating_sub(used.unwrap_or(0)).checked_div(each.into())
        };
        limits.into_iter().filter_map(remaining).min()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn pools(cluster: Value) -> Option<Vec<NodePool>> {
        serde_json::from_value::<Cluster>(cluster).unwrap().pools()
    }

    #[test]
    fn targets_are_what_was_asked_for_and_no_pool_is_lost_in_the_join() {
        let with = |pool: &str, status: &str| json!({ "id": pool, "count": 7, "instances": [{ "id": pool, "status": status }] });
        let cluster = json!({
            "required_pools": [{ "id": "growing", "count": 3 }, { "id": "empty", "taints": null }, { "id": "uncounted" }],
            "pools": [with("growing", "ACTIVE"), with("uncounted", "ACTIVE"), with("deleted", "DELETING")],
        });
        let pools = pools(cluster).unwrap();
        let read: Vec<_> = pools.iter().map(|pool| (&*pool.name, pool.target, pool.machines.len())).collect();
        assert_eq!(read, [("deleted", 0, 1), ("empty", 0, 0), ("growing", 3, 1), ("uncounted", 1, 1)]);
    }

    #[test]
    fn a_reply_that_lacks_either_list_is_not_an_empty_cluster() {
        let (asked, there) = (json!([{ "id": "a", "count": 1 }]), json!([{ "id": "a", "instances": [{ "id": "1" }] }]));
        let (null, none) = (Value::Null, json!([]));
        for (required, actual) in [(&asked, &null), (&asked, &none), (&asked, &asked), (&null, &there), (&none, &there)]
        {
            assert_eq!(pools(json!({ "required_pools": required, "pools": actual })), None, "{required} {actual}");
        }
    }

    #[test]
    fn an_instance_that_a_pool_only_names_is_found_by_its_whole_name() {
        let cluster = json!({
            "required_pools": [{ "id": "a", "count": 2 }],
            "pools": [{ "id": "a", "instance_names": ["node-1", "node-2"] }],
            "instances": [{ "id": "ten", "hostname": "node-10" }, { "id": "two", "hostname": "node-2" }],
        });
        let ids: Vec<_> = pools(cluster).unwrap().remove(0).machines.into_iter().map(|machine| machine.id).collect();
        assert_eq!(ids, ["two"]);
    }

    #[test]
    fn machines_come_oldest_first_and_an_unknown_status_is_no_failure() {
        let instances = json!([
            { "id": "a", "status": "WARMING", "created_at": "0001-01-01T00:00:00Z" },
            { "id": "b", "status": "shutoff", "created_at": "1970-01-01T00:00:09Z" },
            { "id": "c", "status": "DELETING", "created_at": "1970-01-01T00:00:02Z" },
            { "id": "", "status": "BUILDING" },
        ]);
        let cluster = json!({ "required_pools": [{ "id": "p" }], "pools": [{ "id": "p", "instances": instances }] });
        let machines = pools(cluster).unwrap().remove(0).machines;
        let read: Vec<_> = machines.iter().map(|m| (&*m.id, m.created.map(|at| at.0), m.state.clone())).collect();
        let expected = [
            ("c", Some(2_000), MachineState::Deleting),
            ("b", Some(9_000), MachineState::Running),
            ("a", None, MachineState::Provisioning),
        ];
        assert_eq!(read, expected);
    }
}

//! All that the tests know of each provider: its calls, sizes and labels. The rest is the same for every emulator.

use std::ops::Deref;

use loadline_sandbox::{Effect, Emulator, Exchange, Fault, Injected, Machine, Provider};
use serde_json::Value;

/// The node pool that every cluster starts with.
const SYSTEM_POOL: &str = "system";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    ListNodePools,
    CreatePool,
    GrowPool,
    DeleteNode,
    /// Its path is a part of `DeleteNode`'s, so it matches that too.
    DeletePool,
}

impl Call {
    fn route(self, provider: Provider) -> (&'static str, &'static str) {
        let (pools, pool, node) = match provider {
            Provider::DigitalOcean => ("/node_pools", "/node_pools/", "/nodes/"),
            Provider::Civo => ("/pools", "/pools/", "/instances/"),
            Provider::ClusterApi if self == Self::ListNodePools => return ("GET", "/machinedeployments"),
            // Every order and every delete ends in a write of the count.
            Provider::ClusterApi => return ("PATCH", "/scale"),
        };
        match self {
            Self::ListNodePools => ("GET", "/kubernetes/clusters/"),
            Self::CreatePool => ("POST", pools),
            Self::GrowPool => ("PUT", pool),
            Self::DeleteNode => ("DELETE", node),
            Self::DeletePool => ("DELETE", pool),
        }
    }
}

pub struct Cloud {
    emulator: Emulator,
    /// The field of a `CapacityPool` that makes sizes available to it.
    pub sizes_field: &'static str,
    /// 2 CPUs and 4 GiB: room for one [`crate::objects::filling`] pod.
    pub small: &'static str,
    /// As many CPUs, at a higher price.
    pub small_dearer: &'static str,
    /// 4 CPUs and 8 GiB, for twice the price of `small`.
    pub medium: &'static str,
    /// A glob for the cheapest family of sizes.
    pub basic_sizes: &'static str,
    /// The label in which the cloud names a node's node pool.
    pub pool_label: &'static str,
    /// The label, and its value, that the cloud's volumes require of a node.
    pub volume_topology: (&'static str, &'static str),
    pub volume_driver: &'static str,
    /// A word in its refusal of a size that is sold out.
    pub sold_out_says: &'static str,
}

impl Deref for Cloud {
    type Target = Emulator;

    fn deref(&self) -> &Emulator {
        &self.emulator
    }
}

impl Cloud {
    pub(crate) fn new(emulator: Emulator) -> Self {
        match emulator.provider() {
            Provider::DigitalOcean => Self {
                emulator,
                sizes_field: "sizes",
                small: "s-2vcpu-4gb",
                small_dearer: "c-2",
                medium: "s-4vcpu-8gb",
                basic_sizes: "s-*",
                pool_label: "doks.digitalocean.com/node-pool",
                volume_topology: ("region", "fra1"),
                volume_driver: "dobs.csi.digitalocean.com",
                sold_out_says: "422",
            },
            Provider::Civo => Self {
                emulator,
                sizes_field: "sizes",
                small: "g4s.kube.medium",
                small_dearer: "g4m.kube.small",
                medium: "g4s.kube.large",
                basic_sizes: "g4s.*",
                pool_label: "kubernetes.civo.com/civo-node-pool",
                volume_topology: ("region", "lon1"),
                volume_driver: "csi.civo.com",
                sold_out_says: "out_of_capacity",
            },
            Provider::ClusterApi => Self {
                emulator,
                sizes_field: "adopt",
                small: "small",
                small_dearer: "medium",
                medium: "medium",
                basic_sizes: "*",
                pool_label: "node.kubernetes.io/instance-type",
                volume_topology: ("topology.kubernetes.io/zone", "a"),
                volume_driver: "csi.sandbox.invalid",
                sold_out_says: "out of stock",
            },
        }
    }

    /// This provider's part of a cluster's entry in `loadline.yaml`.
    pub fn config<'a>(&self, cluster: &'a mut Value) -> &'a mut Value {
        &mut cluster["provider"][self.provider().key()]
    }

    /// Injects a fault into the next such call.
    pub fn inject_once(&self, call: Call, effect: Effect) -> Injected {
        let (method, path) = call.route(self.provider());
        self.inject(Fault::new(method, path, effect).times(1))
    }

    pub fn calls(&self, call: Call) -> Vec<Exchange> {
        let (method, path) = call.route(self.provider());
        self.exchanges().into_iter().filter(|call| call.method == method && call.path.contains(path)).collect()
    }

    pub fn next_call(&self, call: Call) -> impl Future<Output = Exchange> + use<> {
        let (method, path) = call.route(self.provider());
        self.next_exchange(method, path)
    }

    /// The machines that there are now, but for the system node.
    pub fn workers(&self) -> Vec<Machine> {
        self.machines().into_iter().filter(|machine| machine.pool != SYSTEM_POOL).collect()
    }

    /// The size of every machine that there has ever been, oldest first, but for the system node.
    pub fn ever_made(&self) -> Vec<String> {
        self.all_machines()
            .into_iter()
            .filter(|machine| machine.pool != SYSTEM_POOL)
            .map(|machine| machine.size)
            .collect()
    }
}

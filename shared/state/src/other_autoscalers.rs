//! Detects other node autoscalers, whose node pools loadline leaves alone.

use std::sync::Arc;

use loadline_types::{Key, Machine, NodePool, Offer, OfferBuilder, Owner, Pool, Timestamp};

use crate::State;

impl State {
    /// A Deployment that scales nodes too. Nothing tells which node pools it has, so it is taken to have them all.
    pub fn other_autoscaler(&self) -> Option<Key> {
        let running = self.cluster.workloads.values().filter(|workload| workload.desired > 0);
        let mut autoscalers =
            running.filter_map(|workload| Some(Key::new(workload.id.key.namespace(), workload.autoscaler.as_ref()?)));
        autoscalers.find(|key| self.cluster.heeds_autoscalers_in(key.namespace())).or_else(|| self.cloud_autoscaler())
    }

    fn cloud_autoscaler(&self) -> Option<Key> {
        let deployment = self.inventory.capabilities.cloud_autoscaler_deployment.as_ref()?;
        let is_its_replica_set =
            |owner: &Owner| owner.name.rsplit_once('-').is_some_and(|(name, _)| name == deployment);
        (self.cluster.shapes())
            .any(|(_, shape, _)| {
                shape.namespace == "kube-system" && shape.owner.as_ref().is_some_and(is_its_replica_set)
            })
            .then(|| Key::new("kube-system", deployment))
    }

    /// Returns a function that says why loadline leaves a node pool alone. A dry run ignores other autoscalers, to show
    /// what loadline would do by itself.
    pub fn managed_by_others(&self) -> impl Fn(&str) -> Option<String> {
        let (live, deployment) = (!self.is_dry_run(), self.other_autoscaler());
        move |node_pool| match &deployment {
            _ if !live => None,
            Some(deployment) => Some(format!("the Deployment {deployment} scales nodes too, so loadline does not")),
            None => self.inventory.node_pools.get(node_pool)?.resize_blocker(),
        }
    }

    /// The next node of each node pool that another autoscaler manages, and may still grow or is growing.
    pub fn other_autoscalers_offers(&self, now: Timestamp) -> Vec<Offer> {
        let mut autoscaled = self.inventory.node_pools.values().filter(|node_pool| node_pool.autoscaled).peekable();
        if autoscaled.peek().is_none() {
            return Vec::new();
        }
        let (offer_builder, nodes, default_pool) =
            (OfferBuilder::new(&self.cluster, &self.inventory), self.nodes_by_machine(), Pool::default());
        let is_starting = |machine: &Machine| {
            let young = self
                .cloud
                .machines()
                .get(&machine.id)
                .is_some_and(|since| now < *since + default_pool.scale_up.timeout);
            young
                && nodes
                    .get(machine.id.as_str())
                    .is_none_or(|node| node.still_lacks(&[], &Default::default()).is_some())
        };
        let grows = |node_pool: &&Arc<NodePool>| {
            node_pool.bounds.is_none_or(|(_, max)| node_pool.target < max) || node_pool.machines.iter().any(is_starting)
        };
        autoscaled.filter(grows).filter_map(|node_pool| offer_builder.of_node_pool(&default_pool, node_pool)).collect()
    }
}

//! The other autoscalers that loadline must not act beside.

use std::sync::Arc;

use loadline_types::{Key, Machine, NodePool, Offer, OfferBuilder, Owner, Pool, Timestamp};

use crate::State;

impl State {
    /// A Deployment that scales nodes too. Nothing tells which cloud pools it has, so it is taken to have them all.
    pub fn other_autoscaler(&self) -> Option<Key> {
        let wanted = self.cluster.workloads.values().filter(|workload| workload.desired > 0);
        let mut known = wanted.filter_map(|it| Some(Key::new(it.id.key.namespace(), it.autoscaler.as_ref()?)));
        known.find(|key| self.cluster.heeds_autoscalers_in(key.namespace())).or_else(|| self.clouds_own_autoscaler())
    }

    fn clouds_own_autoscaler(&self) -> Option<Key> {
        let deployment = self.inventory.conventions.cloud_autoscaler_deployment.as_ref()?;
        let of_it = |owner: &Owner| owner.name.rsplit_once('-').is_some_and(|(name, _)| name == deployment);
        (self.cluster.shapes())
            .any(|(_, shape, _)| shape.namespace == "kube-system" && shape.owner.as_ref().is_some_and(of_it))
            .then(|| Key::new("kube-system", deployment))
    }

    /// Gives, for a cloud pool, why loadline leaves it alone. A dry run shows what loadline would do by itself.
    pub fn managed_by_others(&self) -> impl Fn(&str) -> Option<String> {
        let (live, deployment) = (!self.is_dry_run(), self.other_autoscaler());
        move |node_pool| match &deployment {
            _ if !live => None,
            Some(deployment) => Some(format!("the Deployment {deployment} scales nodes too, so loadline holds off")),
            None => (self.inventory.pools.get(node_pool).filter(|cloud| cloud.autoscaled))
                .map(|_| format!("the cloud's own autoscaler manages the cloud pool {node_pool}")),
        }
    }

    /// The next node of each cloud pool that another autoscaler manages, and may still grow or is growing.
    pub fn other_autoscalers_offers(&self, now: Timestamp) -> Vec<Offer> {
        let mut rivals = self.inventory.pools.values().filter(|cloud| cloud.autoscaled).peekable();
        if rivals.peek().is_none() {
            return Vec::new();
        }
        let (offer_builder, nodes, usual) =
            (OfferBuilder::new(&self.cluster, &self.inventory), self.nodes_by_machine(), Pool::default());
        let is_starting = |machine: &Machine| {
            let young =
                self.cloud.machines().get(&machine.id).is_some_and(|since| now < *since + usual.scale_up.timeout);
            young
                && nodes
                    .get(machine.id.as_str())
                    .is_none_or(|node| node.still_lacks(&[], &Default::default()).is_some())
        };
        let grows = |cloud: &&Arc<NodePool>| {
            cloud.bounds.is_none_or(|(_, most)| cloud.target < most) || cloud.machines.iter().any(is_starting)
        };
        rivals.filter(grows).filter_map(|cloud| offer_builder.of_node_pool(&usual, cloud)).collect()
    }
}

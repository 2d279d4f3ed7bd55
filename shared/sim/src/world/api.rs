//! Simulates the Kubernetes API, as the services use it.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use loadline_kube::{Eviction, KubeWriter, Subject, Watch};
use loadline_types::{
    Condition, DeletionCost, Key, Kind, Node, Object, Observation, Pod, PodShape, Pool, PoolStatus, Siblings, Taint,
    TaintEffect, Timestamp, WorkloadKey, keys,
};

use super::{ApiHealth, SharedWorld, World};

const LATENCY: Duration = Duration::from_millis(5);

impl Watch for SharedWorld {
    fn observe(&self, kinds: &'static [Kind], alive: Duration) -> BoxStream<'static, Observation> {
        let (sender, receiver) = futures::channel::mpsc::unbounded();
        let mut world = self.lock();
        let listing: Vec<Observation> = kinds.iter().flat_map(|kind| world.list(*kind)).collect();
        world.watchers.push((kinds, sender.clone()));
        let shared = self.clone();
        tokio::spawn(async move {
            let mut was_hung = false;
            while !sender.is_closed() {
                {
                    let world = shared.lock();
                    let hung =
                        world.api == ApiHealth::Down || kinds.iter().any(|kind| world.behaviour.hung.contains(kind));
                    let relisting = kinds.iter().filter(|_| was_hung && !hung).flat_map(|kind| world.list(*kind));
                    let outage = (world.api == ApiHealth::Down).then_some(Observation::Outage);
                    for observation in relisting.chain((!hung).then_some(Observation::Alive)).chain(outage) {
                        let _ = sender.unbounded_send(observation);
                    }
                    was_hung = hung;
                }
                tokio::time::sleep(alive).await;
            }
        });
        futures::stream::iter(listing).chain(receiver).boxed()
    }
}

impl World {
    pub fn set_api(&mut self, api: ApiHealth) {
        if api == ApiHealth::Down {
            self.watchers.iter().for_each(|(_, watcher)| drop(watcher.unbounded_send(Observation::Outage)));
        }
        if std::mem::replace(&mut self.api, api) == ApiHealth::Down && api != ApiHealth::Down {
            for (kinds, watcher) in &self.watchers {
                kinds.iter().flat_map(|kind| self.list(*kind)).for_each(|seen| drop(watcher.unbounded_send(seen)));
            }
        }
    }

    fn list(&self, kind: Kind) -> Vec<Observation> {
        let names = self.cluster.names(kind);
        let seen = names.iter().filter_map(|name| self.cluster.get(kind, name)).map(|object| match object {
            Object::Pod(pod) => self.observation_of(&pod),
            other => Observation::Seen(other),
        });
        seen.chain([Observation::Listed(kind, names.iter().map(|name| (*name).to_owned()).collect())]).collect()
    }

    pub(super) fn evict(&mut self, key: &Key, uid: &str) -> Eviction {
        let Some(pod) = self.cluster.pod(key).filter(|pod| pod.uid == uid).cloned() else { return Eviction::Gone };
        self.update_budgets();
        match self.cluster.pdbs_of(&pod, self.shape_of(&pod))[..] {
            _ if pod.terminating.is_some() => return Eviction::Accepted,
            _ if self.is_unevictable(key) => return Eviction::RefusedForNow("admission refuses it".to_owned()),
            _ if pod.not_started => {}
            [_, _, ..] => return Eviction::RefusedForGood("it has more than one disruption budget".to_owned()),
            [budget] if budget.allowed == 0 && (pod.ready || !budget.frees_unready) => {
                return Eviction::RefusedForNow(format!("{} allows no disruption", budget.key));
            }
            _ => {}
        }
        self.tally.evictions += 1;
        self.tracking_outages(|world| world.terminate(&pod));
        Eviction::Accepted
    }

    fn is_unevictable(&self, key: &Key) -> bool {
        let owner = self.cluster.pod(key).and_then(|pod| self.shape_of(pod).owner.as_ref());
        owner.is_some_and(|owner| self.behaviour.unevictable.contains(&owner.name))
    }
}

impl SharedWorld {
    pub(super) async fn read<T>(&self, read: impl FnOnce(&mut World) -> T) -> Result<T> {
        tokio::time::sleep(LATENCY).await;
        let mut world = self.lock();
        ensure!(world.api != ApiHealth::Down, "the API server is down");
        Ok(read(&mut world))
    }

    pub(super) async fn write<T>(&self, write: impl FnOnce(&mut World) -> T) -> Result<T> {
        self.lock().tally.cluster_writes += 1;
        let reply = self.read(write).await?;
        ensure!(self.lock().api != ApiHealth::LosesReplies, "the API server did not reply");
        Ok(reply)
    }
}

#[async_trait]
impl KubeWriter for SharedWorld {
    async fn node(&self, name: &str) -> Result<Option<Node>> {
        self.read(|world| world.cluster.nodes.get(name).map(|node| Node::clone(node))).await
    }

    async fn nodes(&self) -> Result<Vec<Node>> {
        self.read(|world| world.cluster.nodes.values().map(|node| Node::clone(node)).collect()).await
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<(Pod, PodShape)>> {
        self.read(|world| world.pods_on(node).map(|pod| (pod.clone(), world.shape_of(pod).clone())).collect()).await
    }

    async fn volumes_detaching(&self, node: &str) -> Result<Vec<String>> {
        let attached = |world: &mut World| world.detaching.get(node).is_some_and(|until| world.now() < *until);
        Ok(self.read(attached).await?.then(|| "volume".to_owned()).into_iter().collect())
    }

    async fn cordon(&self, node: &str, until: Timestamp) -> Result<()> {
        let cordon = |node: &mut Node| {
            if !node.cordoned {
                (node.cordoned, node.cordoned_until) = (true, Some(until));
            }
        };
        self.write(|world| world.edit_node(node, cordon)).await
    }

    async fn taint(&self, node: &str, until: Timestamp) -> Result<()> {
        let taint = |node: &mut Node| {
            if node.removal_taint_expires_at.replace(until).is_none() {
                node.taints.push(Taint::no_schedule(keys::REMOVING, ""));
            }
        };
        self.write(|world| world.edit_node(node, taint)).await
    }

    async fn set_deletion_cost(&self, pod: &Key, cost: Option<i32>) -> Result<Option<String>> {
        let set = |world: &mut World| {
            let pod = world.cluster.pod(pod).filter(|pod| !matches!(pod.deletion_cost, Some(DeletionCost::User(_))));
            if let Some(pod) = pod.cloned() {
                world.tally.deletion_cost_writes += 1;
                world.update_pod(Pod { deletion_cost: cost.map(DeletionCost::Loadline), ..pod });
            }
        };
        self.write(set).await.map(|()| None)
    }

    async fn soft_taint(&self, node: &str) -> Result<()> {
        let soft_taint = |node: &mut Node| {
            if !node.has_unneeded_taint() {
                node.taints
                    .push(Taint { effect: TaintEffect::PreferNoSchedule, ..Taint::no_schedule(keys::UNNEEDED, "") });
            }
        };
        self.write(|world| world.edit_node(node, soft_taint)).await
    }

    async fn untaint(&self, node: &str) -> Result<()> {
        let untaint = |world: &mut World| {
            for pod in world.pods_on(node).map(|pod| pod.key.clone()).collect::<Vec<_>>() {
                world.set_released(&pod, false);
            }
            world.edit_node(node, |node| {
                *node = node.without_own_taints();
                node.labels.remove(keys::EXCLUDE_FROM_BALANCERS);
            });
        };
        self.write(untaint).await
    }

    async fn exclude(&self, node: &str) -> Result<()> {
        let exclude = |node: &mut Node| {
            node.labels.extend(
                node.removal_taint_expires_at.map(|_| (keys::EXCLUDE_FROM_BALANCERS.to_owned(), String::new())),
            );
        };
        self.write(|world| world.tracking_outages(|world| world.edit_node(node, exclude))).await
    }

    async fn siblings(&self, controller: &WorkloadKey) -> Result<Option<Siblings>> {
        self.read(|world| world.siblings(controller)).await
    }

    async fn release(&self, pod: &Key, _: &str) -> Result<Option<String>> {
        self.write(|world| world.set_released(pod, true)).await.map(|()| None)
    }

    async fn release_refusal(&self, _: &Key, _: &str) -> Result<Option<String>> {
        self.read(|_| None).await
    }

    async fn eviction_refusal(&self, pod: &Key, _: &str) -> Result<Option<String>> {
        self.read(|world| world.is_unevictable(pod).then(|| "admission refuses it".to_owned())).await
    }

    async fn note_reboot(&self, node: &str, at: Timestamp) -> Result<()> {
        self.write(|world| world.edit_node(node, |node| node.rebooted = Some(at))).await
    }

    async fn delete_node(&self, node: &str) -> Result<()> {
        self.write(|world| world.remove(Kind::Node, node)).await
    }

    async fn bind(&self, pod: &Key, uid: &str, node: &str) -> Result<bool> {
        let bind = |world: &mut World| {
            let unbound = world.cluster.pod(pod).filter(|pod| pod.uid == uid && pod.node().is_none()).cloned();
            let Some(unbound) = unbound else { return false };
            world.bind_unchecked(&unbound, node);
            true
        };
        self.write(bind).await
    }

    async fn evict(&self, pod: &Key, uid: &str) -> Result<Eviction> {
        self.write(|world| world.evict(pod, uid)).await
    }

    async fn record_event(&self, subject: Subject<'_>, reason: &str, message: &str, _: bool) -> Result<()> {
        let about = match subject {
            Subject::Pod { key, .. } => key.to_string(),
            Subject::Node(node) => node.to_owned(),
        };
        self.write(|world| world.tally.events.push((about, reason.to_owned(), message.to_owned()))).await
    }

    async fn set_pool_status(&self, pool: &str, status: &PoolStatus) -> Result<()> {
        let set = |world: &mut World| {
            if let Some(pool) = world.cluster.pools.get(pool) {
                world.put(Object::Pool(Arc::new(Pool { status: Some(status.clone()), ..Pool::clone(pool) })));
            }
        };
        self.write(set).await
    }

    async fn set_catalog_status(&self, catalog: &str, condition: &Condition) -> Result<()> {
        let set = |world: &mut World| {
            if let Some(mut catalog) = world.cluster.catalogs.get(catalog).cloned() {
                catalog.status = Some(condition.clone());
                world.put(Object::Catalog(catalog));
            }
        };
        self.write(set).await
    }
}

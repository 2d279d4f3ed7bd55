//! Makes the calls. Each future owns what it needs of the state, since the state moves on while it runs.

mod cloud;
mod drain;
mod evict;
mod ownership;
mod report;
mod steer;

use std::sync::Arc;

use anyhow::Result;
use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use loadline_cloud::Provider;
use loadline_journal::{Again, Context, EffectRunner, Outcome};
use loadline_kube::KubeWriter;
use loadline_state::{Event, Role, State};
use loadline_types::{Node, Object, Pod, PodRole, Shape};
use tokio::sync::Mutex;

use self::{cloud::CloudCall, ownership::Ownership};
use crate::Effect;

pub fn effect_runner(provider: Arc<dyn Provider>, cluster: Arc<dyn KubeWriter>) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Actuator {
        evicting: Arc::default(),
        provider,
        ownership: Arc::new(Ownership::new(Arc::clone(&cluster))),
        cluster,
    })
}

struct Actuator {
    /// Held by the drain that is evicting.
    evicting: Arc<Mutex<()>>,
    ownership: Arc<Ownership>,
    provider: Arc<dyn Provider>,
    cluster: Arc<dyn KubeWriter>,
}

impl EffectRunner<Effect> for Actuator {
    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        let (state, clock) = (context.state, context.clock);
        let periods = state.settings(Role::ScalerExecutor).periods;
        let cluster = Arc::clone(&self.cluster);
        let cloud = || CloudCall::new(Arc::clone(&self.provider), Arc::clone(&self.ownership), &context);
        let termination = |machine: &loadline_types::MachineRef| {
            state.terminations().map(|(_, one)| one).find(|one| one.candidate.machine == *machine).cloned()
        };
        let work: BoxFuture<'static, Result<Vec<Event>>> = match effect {
            Effect::ListNodePools => return cloud().refresh(state).boxed(),
            Effect::Order(name) => return cloud().order(state.orders().get(&name).cloned()).boxed(),
            Effect::Retire(name) => return cloud().retire(name).boxed(),
            Effect::Delete(machine) => return cloud().delete(termination(&machine), cluster).boxed(),
            Effect::Reboot(machine) => return cloud().reboot(termination(&machine), cluster).boxed(),
            Effect::Hold(purchase, node) => async move {
                cluster.cordon(&node, clock.now() + periods.hold).await?;
                Ok(vec![Event::Cordoned { purchase }])
            }
            .boxed(),
            Effect::Steer(purchase, node) => {
                // The node's own pods are read live. Of those elsewhere, few bear on what it may take.
                let matters = |pod: &Pod, shape: &Shape| {
                    pod.node().is_none() || shape.role == PodRole::Daemon || !shape.anti_affinity.is_empty()
                };
                steer::steer(cluster, state.subset(matters), purchase, node, clock).boxed()
            }
            Effect::Taint(machine, node) => async move {
                cluster.taint(&node, clock.now() + periods.drain).await?;
                Ok(vec![Event::Tainted(machine)])
            }
            .boxed(),
            Effect::Vet(id) => {
                let one = state.disruptions().get(&id).map(|one| (one.clone(), evict::surging(state, one)));
                async move {
                    let Some((one, surging)) = one else { return Ok(Vec::new()) };
                    Ok(vec![evict::vet(cluster.as_ref(), &one, &surging).await?])
                }
                .boxed()
            }
            Effect::Exclude(machine, node) => {
                async move { cluster.exclude(&node).await.map(|()| vec![Event::Excluded(machine)]) }.boxed()
            }
            Effect::SoftTaint(node) => async move { cluster.soft_taint(&node).await.map(|()| Vec::new()) }.boxed(),
            Effect::Drain(id) => drain::drain(
                cluster,
                state.subset(|_, _| true),
                id,
                Arc::clone(&self.evicting),
                context.lease.clone(),
                clock,
            )
            .boxed(),
            Effect::Untaint(node) => {
                let asked = state.pending_untaint().contains(&node);
                let evicting = state.released().values().any(|it| *it == node).then(|| Arc::clone(&self.evicting));
                async move {
                    // Giving a pod back ends its successor, which a round that is under way may be counting on.
                    let _turn = OptionFuture::from(evicting.map(Mutex::lock_owned)).await;
                    cluster.untaint(&node).await?;
                    Ok(if asked { vec![Event::Untainted { node }] } else { Vec::new() })
                }
                .boxed()
            }
            Effect::DeleteNode(node) => async move { cluster.delete_node(&node).await.map(|()| Vec::new()) }.boxed(),
            Effect::Tell => report::tell(cluster, state).boxed(),
            Effect::PoolStatus(name, status) => {
                async move { cluster.set_pool_status(&name, &status).await.map(|()| Vec::new()) }.boxed()
            }
            Effect::CatalogStatus(name, condition) => {
                async move { cluster.set_catalog_status(&name, &condition).await.map(|()| Vec::new()) }.boxed()
            }
        };
        let lease = context.lease.clone();
        async move {
            if !lease.is_valid() {
                return Outcome { facts: Vec::new(), again: Again::BackOff };
            }
            match work.await {
                Ok(facts) => Outcome { facts, again: Again::AsUsual },
                Err(error) => {
                    tracing::warn!("{error:#}");
                    Outcome { facts: Vec::new(), again: Again::BackOff }
                }
            }
        }
        .boxed()
    }
}

/// Puts what the API server says of a node now in the place of what the observers last said.
fn overlay(state: &mut State, node: Node, pods: &[(Pod, Shape)]) {
    let on_it = state.cluster.pods().filter(|pod| pod.node() == Some(&node.name));
    for key in on_it.map(|pod| pod.key.clone()).collect::<Vec<_>>() {
        state.cluster.remove(loadline_types::Kind::Pod, key.as_str());
    }
    for (pod, shape) in pods {
        state.cluster.insert_pod(pod.clone(), shape.clone());
    }
    state.cluster.insert(Object::Node(Arc::new(node)));
}

//! Carries out each effect. Each future owns what it needs of the state, since the state changes while it runs.

mod cloud;
mod deletion_costs;
mod drain;
mod evict;
mod eviction_dry_run;
mod kube_events;
mod live_state;
mod ownership;
mod steer;

use std::sync::Arc;

use anyhow::Result;
use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use loadline_cloud::Provider;
use loadline_journal::{Context, EffectRunner, Outcome, Requeue};
use loadline_kube::KubeWriter;
use loadline_state::{Event, Role};
use loadline_types::{MachineRef, Pod, PodRole, PodShape};
use tokio::sync::Mutex;

use self::{cloud::CloudCall, ownership::Ownership};
use crate::Effect;

pub fn effect_runner(provider: Arc<dyn Provider>, cluster: Arc<dyn KubeWriter>) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Actuator {
        eviction_lock: Arc::default(),
        provider,
        ownership: Arc::new(Ownership::new(Arc::clone(&cluster))),
        cluster,
    })
}

struct Actuator {
    /// Lets only one drain evict at a time.
    eviction_lock: Arc<Mutex<()>>,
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
        let termination = |machine: &MachineRef| {
            state.terminations().map(|(_, it)| it).find(|it| it.candidate.machine == *machine).cloned()
        };
        let work: BoxFuture<'static, Result<Vec<Event>>> = match effect {
            Effect::ListNodePools | Effect::FindMachine(_) => return cloud().refresh(state).boxed(),
            Effect::Order(name) => return cloud().order(state.orders().get(&name).cloned()).boxed(),
            Effect::Retire(name) => return cloud().delete_node_pool(name).boxed(),
            Effect::Delete(machine) => return cloud().delete(termination(&machine), cluster).boxed(),
            Effect::Reboot(machine) => return cloud().reboot(termination(&machine), cluster).boxed(),
            Effect::Hold(purchase, node) => async move {
                cluster.cordon(&node, clock.now() + periods.max_steering_cordon).await?;
                Ok(vec![Event::Cordoned { purchase }])
            }
            .boxed(),
            Effect::Steer(purchase, node) => {
                // The node's own pods are read live. Of the other pods, only these affect what fits on it.
                let affects_fit = |pod: &Pod, shape: &PodShape| {
                    pod.node().is_none() || shape.role == PodRole::Daemon || !shape.anti_affinity.is_empty()
                };
                steer::steer(cluster, state.subset(affects_fit), purchase, node, clock).boxed()
            }
            Effect::Taint(machine, node) => async move {
                cluster.taint(&node, clock.now() + periods.drain).await?;
                Ok(vec![Event::Tainted(machine)])
            }
            .boxed(),
            Effect::Vet(id) => {
                let disruption = state
                    .disruptions()
                    .get(&id)
                    .map(|disruption| (disruption.clone(), eviction_dry_run::surging_pods(state, disruption)));
                async move {
                    let Some((disruption, surging)) = disruption else { return Ok(Vec::new()) };
                    Ok(vec![eviction_dry_run::run(cluster.as_ref(), &disruption, &surging).await?])
                }
                .boxed()
            }
            Effect::Exclude(machine, node) => {
                async move { cluster.exclude(&node).await.map(|()| vec![Event::LeftLoadBalancers(machine)]) }.boxed()
            }
            Effect::SoftTaint(node) => async move { cluster.soft_taint(&node).await.map(|()| Vec::new()) }.boxed(),
            Effect::WriteDeletionCosts => deletion_costs::write(cluster, state).boxed(),
            Effect::Drain(id) => drain::drain(
                cluster,
                state.copy_for_planning(),
                id,
                Arc::clone(&self.eviction_lock),
                context.lease.clone(),
                clock,
            )
            .boxed(),
            Effect::Untaint(node) => {
                let requested = state.pending_untaint().contains(&node);
                let eviction_lock =
                    state.released().values().any(|it| *it == node).then(|| Arc::clone(&self.eviction_lock));
                async move {
                    // Returning a released pod to its ReplicaSet deletes its successor, which a round of evictions
                    // in progress may be counting on.
                    let _guard = OptionFuture::from(eviction_lock.map(Mutex::lock_owned)).await;
                    cluster.untaint(&node).await?;
                    Ok(if requested { vec![Event::Untainted { node }] } else { Vec::new() })
                }
                .boxed()
            }
            Effect::DeleteNode(node) => async move { cluster.delete_node(&node).await.map(|()| Vec::new()) }.boxed(),
            Effect::WriteKubeEvents => kube_events::record(cluster, state).boxed(),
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
                return Outcome { events: Vec::new(), requeue: Requeue::BackOff };
            }
            match work.await {
                Ok(events) => Outcome { events, requeue: Requeue::AsUsual },
                Err(error) => {
                    tracing::warn!("{error:#}");
                    Outcome { events: Vec::new(), requeue: Requeue::BackOff }
                }
            }
        }
        .boxed()
    }
}

//! Binds the planned pods to a new node, and uncordons it.

use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use loadline_journal::Clock;
use loadline_kube::KubeWriter;
use loadline_planner::bindable_pods;
use loadline_state::{Event, OperationId, State};
use loadline_types::{Key, Readiness};

use super::live_state::apply_live_node;

const BINDINGS_AT_ONCE: usize = 8;

pub(super) async fn steer(
    cluster: Arc<dyn KubeWriter>,
    mut state: State,
    purchase: OperationId,
    node: String,
    clock: Clock,
) -> Result<Vec<Event>> {
    let (live, pods) = tokio::try_join!(cluster.node(&node), cluster.pods_on(&node))?;
    let mut chosen: Vec<(Key, String)> = Vec::new();
    if let Some(live) = live.filter(|live| live.readiness == Readiness::Ready) {
        let usable = Arc::new(live.without_own_taints());
        apply_live_node(&mut state, live, &pods);
        let mut snapshot = state.projected_snapshot(clock.now());
        if let Some(host) = snapshot.hosts.iter().position(|host| host.node.name == node) {
            // A binding skips the scheduler's checks, so the pods must fit the node as it is, not as it will be.
            snapshot.hosts[host].node = usable;
            let uid = |pod: Key| state.cluster.pod(&pod).map(|known| (pod, known.uid.clone()));
            let mut planned = snapshot.hosts[host].reserved.clone();
            planned.retain(|pod| state.cluster.pod(pod).is_some_and(|pod| pod.pending_since().is_some()));
            chosen = bindable_pods(&snapshot, host, &planned).into_iter().filter_map(uid).collect();
        }
    }
    drop(state);
    let bindings = stream::iter(chosen).map(|(pod, uid)| {
        let (cluster, node) = (Arc::clone(&cluster), node.clone());
        async move { cluster.bind(&pod, &uid, &node).await }
    });
    let bound = bindings.buffered(BINDINGS_AT_ONCE).try_fold(0, async |sum, bound| Ok(sum + u32::from(bound))).await?;
    cluster.untaint(&node).await?;
    Ok(vec![Event::Steered { purchase, bound }, Event::Untainted { node }])
}

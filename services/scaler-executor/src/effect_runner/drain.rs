//! Runs one round of a disruption's drain. It reads the nodes and their pods from the API server, not the watch cache.

use std::sync::Arc;

use anyhow::Result;
use loadline_journal::{Clock, Lease};
use loadline_kube::KubeWriter;
use loadline_state::{Event, NodeTermination, OperationId, Role, State, TerminationStep};
use loadline_types::RemoveReason;
use tokio::sync::Mutex;

use super::{
    evict::{EvictionRound, Evictor},
    live_state::apply_live_node,
};
use crate::{
    abort,
    live_node::{LiveNode, still_running},
};

pub(super) async fn drain(
    cluster: Arc<dyn KubeWriter>,
    mut state: State,
    id: OperationId,
    eviction_lock: Arc<Mutex<()>>,
    lease: Lease,
    clock: Clock,
) -> Result<Vec<Event>> {
    let Some(disruption) = state.disruptions().get(&id).cloned() else { return Ok(Vec::new()) };
    let aborted = |why: String| Event::Aborted { id, why };
    // Before the first eviction every node of the disruption is checked, so that it is not left half done.
    let untouched = disruption.terminations.iter().all(|termination| termination.evicted == 0);
    let mut nodes: Vec<LiveNode<'_>> = Vec::new();
    for termination in &disruption.terminations {
        let is_checked = is_draining(termination) || untouched && termination.step == TerminationStep::Tainted;
        let Some(name) = termination.candidate.node.as_deref().filter(|_| is_checked) else { continue };
        let (node, mut pods) = tokio::try_join!(cluster.node(name), cluster.pods_on(name))?;
        if disruption.reason == RemoveReason::Reboot {
            // Nothing would recreate a pod with no owner, and it survives a reboot. A dead node has nothing to drain.
            pods.retain(|(pod, shape)| {
                pod.protection.is_some() || shape.owner.is_some() && !termination.candidate.was_not_ready
            });
        }
        if let Some(node) = node {
            if let Some(why) = abort::taint_removed(&node) {
                return Ok(vec![aborted(why)]);
            }
            apply_live_node(&mut state, node.without_own_taints(), &pods);
        }
        nodes.push(LiveNode { termination, name, pods });
    }
    if let Some(why) = abort::before_evictions(&state, disruption.reason, &nodes, untouched, clock.now()) {
        return Ok(vec![aborted(why)]);
    }
    let timeout = state.settings(Role::ScalerExecutor).periods.drain;
    nodes.retain(|node| is_draining(node.termination));

    // Two drains that each read a workload's pods before the other evicted would both evict one.
    let guard = eviction_lock.lock().await;
    let EvictionRound { mut events, refusal } =
        Evictor::new(cluster.as_ref(), &state, &disruption, clock.now()).run(&nodes, &lease).await;
    drop((guard, state));
    let was_not_ready = disruption.terminations.iter().any(|termination| termination.candidate.was_not_ready);
    if let Some(why) = abort::after_evictions(refusal.as_ref(), was_not_ready) {
        events.push(aborted(why));
        return Ok(events);
    }
    let progressed = !events.is_empty();
    for node in &nodes {
        let (termination, now) = (node.termination, clock.now());
        let is_empty = still_running(&node.pods, now).next().is_none();
        let machine = termination.candidate.machine.clone();
        // A dead node's kubelet never confirms that a pod has ended, and detaches no volume.
        let done_waiting = was_not_ready && (is_empty || termination.tainted_at.is_some_and(|at| at + timeout <= now));
        if done_waiting || disruption.reason == RemoveReason::Reboot && is_empty {
            events.push(Event::Drained(machine));
        } else if is_empty {
            let detached = cluster.volumes_detaching(node.name).await.is_ok_and(|volumes| volumes.is_empty());
            if detached
                || termination.step == TerminationStep::DetachingVolumes
                    && termination.no_progress_deadline(timeout) <= now
            {
                events.push(Event::Drained(machine));
            } else if termination.step == TerminationStep::Draining {
                events.push(Event::Emptied(machine));
            }
        } else if let Some(why) = abort::drain_stalled(node, refusal.as_ref(), was_not_ready, progressed, timeout, now)
        {
            events.push(aborted(why));
            break;
        }
    }
    Ok(events)
}

fn is_draining(termination: &NodeTermination) -> bool {
    matches!(termination.step, TerminationStep::Draining | TerminationStep::DetachingVolumes)
}

//! One round of a move's drain, and the last check before a delete. Both go by the live API, not by the observers.

use std::sync::Arc;

use anyhow::Result;
use loadline_journal::{Clock, Lease};
use loadline_kube::{Eviction, KubeWriter};
use loadline_planner::{blocker, lasting_blocker};
use loadline_state::{Candidate, Event, NodeTermination, OpId, Role, State, TerminationStep};
use loadline_types::{Period, Pod, PodRole, Readiness, RemoveReason, Shape, Snapshot, Timestamp};
use tokio::sync::Mutex;

use super::evict::{Evictor, Round};

/// How long past its grace period a pod counts as running. After that only a finalizer keeps it.
const OVERSTAY: Period = Period::secs(60);

pub(super) type Pods = Vec<(Pod, Shape)>;

pub(super) async fn drain(
    cluster: Arc<dyn KubeWriter>,
    mut state: State,
    id: OpId,
    turn: Arc<Mutex<()>>,
    lease: Lease,
    clock: Clock,
) -> Result<Vec<Event>> {
    let Some(one) = state.disruptions().get(&id).cloned() else { return Ok(Vec::new()) };
    let called_off = |why: String| Event::Aborted { id, why };
    // Before the first eviction every node of the move is checked, so that it is not left half done.
    let untouched = one.terminations.iter().all(|termination| termination.evicted == 0);
    let draining = |termination: &NodeTermination| {
        matches!(termination.step, TerminationStep::Draining | TerminationStep::Emptied)
    };
    let mut nodes: Vec<(&NodeTermination, &str, Pods)> = Vec::new();
    for termination in
        one.terminations.iter().filter(|one| draining(one) || untouched && one.step == TerminationStep::Tainted)
    {
        let Some(name) = termination.candidate.node.as_deref() else { continue };
        let (node, mut pods) = tokio::try_join!(cluster.node(name), cluster.pods_on(name))?;
        if one.reason == RemoveReason::Reboot {
            // Nothing would bring these back, and they outlive a reboot. A dead node has nothing to drain.
            pods.retain(|(pod, shape)| {
                pod.protection.is_some() || shape.owner.is_some() && !termination.candidate.dead
            });
        }
        if let Some(node) = node {
            if node.removing_until.is_none() {
                return Ok(vec![called_off(format!("someone has lifted the taint from {name}"))]);
            }
            super::overlay(&mut state, node.without_own_taints(), &pods);
        }
        nodes.push((termination, name, pods));
    }
    let objection = if one.reason.is_repair() {
        nodes.iter().find_map(|(termination, name, pods)| {
            objection_to_repair(&state, termination, name, pods, one.reason, clock.now())
        })
    } else {
        let surging = nodes.iter().flat_map(|(.., pods)| pods).any(|(pod, _)| pod.released);
        objection(&state, &nodes, untouched && !surging, clock.now())
    };
    if let Some(why) = objection {
        return Ok(vec![called_off(why)]);
    }
    let patience = state.settings(Role::ScalerExecutor).periods.drain;
    nodes.retain(|(termination, ..)| draining(termination));

    // Two drains that each read a workload's pods before the other evicted would both take one.
    let turn = turn.lock().await;
    let Round { mut facts, refusal } =
        Evictor::new(cluster.as_ref(), &state, &one, clock.now()).run(&nodes, &lease).await;
    drop((turn, state));
    let dead = one.terminations.iter().any(|termination| termination.candidate.dead);
    if let Some(Eviction::Never(why)) = refusal.clone().filter(|_| !dead) {
        facts.push(called_off(why));
        return Ok(facts);
    }
    let progressed = !facts.is_empty();
    for (termination, name, pods) in &nodes {
        let now = clock.now();
        let stalled = termination.stalls_at(patience) <= now;
        let running: Vec<&Pod> = still_running(pods, now).collect();
        let machine = termination.candidate.machine.clone();
        // A dead node confirms no pod's end and detaches nothing.
        let given_up = dead && (running.is_empty() || termination.tainted_at.is_some_and(|at| at + patience <= now));
        if given_up || one.reason == RemoveReason::Reboot && running.is_empty() {
            facts.push(Event::Drained(machine));
        } else if running.is_empty() {
            let detached = cluster.volumes_detaching(name).await.is_ok_and(|volumes| volumes.is_empty());
            if detached || termination.step == TerminationStep::Emptied && stalled {
                facts.push(Event::Drained(machine));
            } else if termination.step == TerminationStep::Draining {
                facts.push(Event::Emptied(machine));
            }
        } else if !dead && stalled && !progressed && running.iter().all(|pod| pod.terminating.is_none()) {
            let cause = if let Some(Eviction::Later(why)) = &refusal { why.as_str() } else { "its pods do not leave" };
            facts.push(called_off(format!("the drain of {name} made no progress in {patience}: {cause}")));
            break;
        }
    }
    Ok(facts)
}

/// DaemonSet and mirror pods run to the end, so that the storage and network agents outlast those that need them.
fn still_running(pods: &Pods, now: Timestamp) -> impl Iterator<Item = &Pod> {
    let ordinary = pods.iter().filter(|(_, shape)| shape.role == PodRole::Ordinary).map(|(pod, _)| pod);
    ordinary.filter(move |pod| pod.terminating.is_none_or(|grace_ends| now < grace_ends + OVERSTAY))
}

/// As pods do that tolerate every taint.
fn keep_coming_back(termination: &NodeTermination) -> bool {
    termination.evicted > termination.candidate.pods.saturating_mul(2).saturating_add(2)
}

/// A pod that has landed since the drain. One with no owner stays, and starts again after the reboot.
pub(super) async fn last_objection_to_reboot(
    cluster: &dyn KubeWriter,
    candidate: &Candidate,
    now: Timestamp,
) -> Result<Option<String>> {
    let mut pods = cluster.pods_on(candidate.name()).await?;
    pods.retain(|(pod, shape)| {
        pod.protection.as_ref().is_some_and(|one| one.applies_at(now)) || shape.owner.is_some() && !candidate.dead
    });
    Ok(still_running(&pods, now).next().map(|pod| format!("{} is running on {}", pod.key, candidate.name())))
}

/// A sick node is no place to keep a pod, so less holds back a repair than a removal.
fn objection_to_repair(
    state: &State,
    termination: &NodeTermination,
    name: &str,
    pods: &Pods,
    reason: RemoveReason,
    now: Timestamp,
) -> Option<String> {
    let node = state.cluster.nodes.get(name)?;
    let staying = || pods.iter().filter(|(pod, _)| pod.terminating.is_none());
    let protections = staying().filter_map(|(pod, _)| Some((pod.key.as_str(), pod.protection.as_ref()?)));
    let mut protections = node.protection.iter().map(|protection| (name, protection)).chain(protections);
    if let Some((holder, protection)) = protections.find(|(_, protection)| protection.applies_at(now)) {
        return Some(format!("{holder} has the annotation {}", protection.annotation));
    }
    if let Some(volume) = state.cluster.local_volume_on(node).filter(|_| reason == RemoveReason::Sick) {
        return Some(format!("the volume {} is on the disk of {name}", volume.name));
    }
    if termination.candidate.dead {
        return (node.readiness == Readiness::Ready).then(|| format!("{name} is ready again"));
    }
    if let Some((pod, _)) =
        staying().find(|(_, shape)| shape.role == PodRole::Ordinary && keep_coming_back(termination))
    {
        return Some(format!("pods such as {} keep coming back to {name}", pod.key));
    }
    let (bare, _) = staying()
        .find(|(_, shape)| shape.role == PodRole::Ordinary && shape.owner.is_none() && !shape.safe_to_evict)?;
    Some(format!("nothing would bring back {}", bare.key))
}

fn objection(
    state: &State,
    nodes: &[(&NodeTermination, &str, Pods)],
    untouched: bool,
    now: Timestamp,
) -> Option<String> {
    let snapshot = Snapshot::new(&state.cluster, &state.inventory, now);
    nodes.iter().find_map(|(termination, name, pods)| {
        let staying = still_running(pods, now).find(|pod| pod.terminating.is_none());
        if let Some(pod) = staying.filter(|_| termination.candidate.pods == 0) {
            return Some(format!("{} has landed on {name}", pod.key));
        }
        if let Some(pod) = staying.filter(|_| keep_coming_back(termination)) {
            return Some(format!("pods such as {} keep coming back to {name}", pod.key));
        }
        let host = snapshot.hosts.iter().position(|host| host.node.name == *name)?;
        let keep = if untouched { blocker(&snapshot, host) } else { lasting_blocker(&snapshot, host) }?;
        Some(format!("{name}: {}", keep.detail))
    })
}

/// Why the machine must not be deleted after all.
pub(super) async fn last_objection(
    cluster: &dyn KubeWriter,
    candidate: &Candidate,
    provider_id: Option<&str>,
    machine_label: Option<&str>,
    clock: Clock,
) -> Result<Option<String>> {
    let Some(name) = &candidate.node else {
        let joined = cluster.nodes().await?.into_iter().find(|node| {
            provider_id.is_some_and(|id| node.provider_id.as_deref() == Some(id))
                || machine_label.is_some_and(|key| node.label(key) == Some(&candidate.machine.id))
        });
        return Ok(joined.map(|node| format!("it has joined after all, as {}", node.name)));
    };
    if let Some(node) = cluster.node(name).await? {
        if node.removing_until.is_none() {
            return Ok(Some(format!("someone has lifted the taint from {name}")));
        }
        if let Some(protection) = node.protection.filter(|protection| protection.applies_at(clock.now())) {
            return Ok(Some(format!("{name} now has the annotation {}", protection.annotation)));
        }
        if candidate.dead && node.readiness == Readiness::Ready {
            return Ok(Some(format!("{name} is ready again")));
        }
        if node.provider_id.as_deref().zip(provider_id).is_some_and(|(of_node, of_machine)| of_node != of_machine) {
            return Ok(Some(format!("{name} is now another machine's node")));
        }
    }
    let pods = cluster.pods_on(name).await?;
    let now = clock.now();
    let protected = pods.iter().map(|(pod, _)| pod).find(|pod| {
        pod.terminating.is_none() && pod.protection.as_ref().is_some_and(|protection| protection.applies_at(now))
    });
    Ok(still_running(&pods, now)
        .find(|_| !candidate.dead)
        .or(protected)
        .map(|pod| format!("{} is running on {name}", pod.key)))
}

//! Admits, runs and ends the pods of one node.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::{Value, json};

use super::api::{Api, condition_status, now};
use super::desired::DesiredState;
use super::pod::{Amounts, Pod, add, amounts};

/// What the kubelet remembers of a pod.
#[derive(Default)]
struct Run {
    /// The pod's admitted requests, or the resource that it was rejected for.
    admission: Option<Result<Amounts, String>>,
    /// The readiness that was last written. Someone else's edit of the status is left to stand.
    reported: Option<bool>,
    /// When it can first be ready.
    started_at: Option<Instant>,
    deleted_since: Option<Instant>,
    stopped: bool,
    removed: bool,
}

#[derive(Default)]
pub(super) struct PodRunner {
    runs: BTreeMap<String, Run>,
}

impl PodRunner {
    /// Decides which pods start and stop, and returns those that would be lost with the machine.
    pub(super) fn observe(&mut self, pods: &[Arc<Pod>], desired: &DesiredState) -> BTreeSet<String> {
        let present: BTreeSet<_> = pods.iter().map(|pod| &pod.metadata.uid).collect();
        self.runs.retain(|uid, _| present.contains(uid));
        let stage = desired.node.stage;
        let mut used = Amounts::new();
        let mut arrivals = Vec::new();
        for pod in pods {
            let run = self.runs.entry(pod.metadata.uid.clone()).or_default();
            if let Some(grace) = pod.metadata.deletion_grace_period_seconds {
                let takes = desired.pod_termination.min(Duration::from_secs(grace));
                let due = run.deleted_since.get_or_insert_with(Instant::now).elapsed() >= takes;
                run.stopped |= stage.alive && (due || run.reported.is_none() || pod.is_finished());
            }
            match &run.admission {
                _ if run.stopped || pod.is_finished() => {}
                Some(Ok(requests)) => add(&mut used, requests),
                None if stage.ready => arrivals.push(pod),
                _ => {}
            }
        }
        if !arrivals.is_empty() {
            let room = amounts(&desired.node.allocatable());
            for pod in arrivals {
                self.runs.entry(pod.metadata.uid.clone()).or_default().admission = Some(admit(pod, &room, &mut used));
            }
        }
        let lives = |run: &Run| !run.stopped && !matches!(run.admission, Some(Err(_)));
        pods.iter()
            .filter(|pod| {
                !pod.belongs_to_node() && !pod.is_finished() && self.runs.get(&pod.metadata.uid).is_some_and(lives)
            })
            .map(|pod| pod.full_name())
            .collect()
    }

    /// Writes what was decided. Returns whether something is left to try again, or to wait for.
    pub(super) async fn report(&mut self, api: &Api, pods: &[Arc<Pod>], desired: &DesiredState) -> bool {
        let mut unfinished = false;
        for pod in pods {
            let Some(run) = self.runs.get_mut(&pod.metadata.uid) else { continue };
            // Checked first, so that a start which ends during the call is not missed.
            unfinished |= run.admission.is_some()
                && !run.stopped
                && run.started_at.map_or(!desired.pod_start.is_zero(), |at| Instant::now() < at);
            if let Err(error) = run.report(api, pod, desired).await {
                tracing::debug!(pod = pod.full_name(), "a kubelet's write failed: {error:#}");
                unfinished = true;
            }
            unfinished |= run.deleted_since.is_some() && !run.removed;
        }
        unfinished
    }
}

/// Like a kubelet, it ignores resources that the node does not have at all.
fn admit(pod: &Pod, room: &Amounts, used: &mut Amounts) -> Result<Amounts, String> {
    let requests = pod.requests();
    for (resource, amount) in requests.iter().filter(|(_, amount)| **amount > 0) {
        let total = used.get(resource).unwrap_or(&0).saturating_add(*amount);
        if room.get(resource).is_some_and(|room| total > *room) {
            return Err(resource.clone());
        }
    }
    add(used, &requests);
    Ok(requests)
}

impl Run {
    async fn report(&mut self, api: &Api, pod: &Pod, desired: &DesiredState) -> Result<()> {
        if self.stopped {
            if !self.removed {
                remove(api, pod).await?;
                self.removed = true;
            }
            return Ok(());
        }
        let Some(admission) = self.admission.as_ref().filter(|_| !pod.is_finished()) else { return Ok(()) };
        let forced_unready = desired.unready_pods.iter().any(|prefix| pod.full_name().starts_with(prefix));
        let started = *self.started_at.get_or_insert_with(|| Instant::now() + desired.pod_start) <= Instant::now();
        let ready = admission.is_ok() && desired.node.stage.ready && started && !forced_unready;
        if self.reported != Some(ready) {
            let status = match admission {
                Ok(_) => running(pod, ready, self.reported.is_none()),
                Err(resource) => json!({
                    "phase": "Failed",
                    "reason": format!("OutOf{resource}"),
                    "message": format!("Pod was rejected: the node has too little {resource}"),
                }),
            };
            let patch = json!({ "metadata": { "resourceVersion": pod.metadata.resource_version }, "status": status });
            api.call("PATCH", &format!("{}/status", pod.path()), &patch).await?;
            self.reported = Some(ready);
        }
        if desired.draining && admission.is_ok() && self.deleted_since.is_none() && !pod.belongs_to_node() {
            let eviction = json!({
                "apiVersion": "policy/v1",
                "kind": "Eviction",
                "metadata": { "name": pod.metadata.name },
                "deleteOptions": { "preconditions": { "uid": pod.metadata.uid } },
            });
            api.call("POST", &format!("{}/eviction", pod.path()), &eviction).await?;
        }
        Ok(())
    }
}

fn running(pod: &Pod, ready: bool, first: bool) -> Value {
    let now = now();
    let condition = |kind, holds| json!({ "type": kind, "status": condition_status(holds), "lastTransitionTime": now });
    let containers = pod.spec.containers.iter().map(|container| {
        json!({ "name": container.name, "image": container.image, "imageID": "", "restartCount": 0,
                "ready": ready, "started": true, "state": { "running": { "startedAt": now } } })
    });
    let mut conditions = vec![condition("ContainersReady", ready), condition("Ready", ready)];
    let mut status = json!({ "phase": "Running", "containerStatuses": containers.collect::<Value>() });
    if first {
        conditions.extend([condition("PodScheduled", true), condition("Initialized", true)]);
        status["startTime"] = now.as_str().into();
    }
    status["conditions"] = conditions.into();
    status
}

pub(super) async fn remove(api: &Api, pod: &Pod) -> Result<()> {
    let options = json!({ "gracePeriodSeconds": 0, "preconditions": { "uid": pod.metadata.uid } });
    api.call("DELETE", &pod.path(), &options).await.map(drop)
}

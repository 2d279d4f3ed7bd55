//! Writes statuses, annotations, Kubernetes Events and demand events.

use json_patch::{AddOperation, PatchOperation, TestOperation, jsonptr::PointerBuf};
use k8s_openapi::api::core::v1::Event;
use kube::api::Patch;
use loadline_journal::Outcome;
use loadline_kube::client::{Collection, ObjectPath};
use loadline_state::replicas::{AutoscalerId, AutoscalerState, ReplicaEvent, StatusCondition, Task};
use loadline_types::{Key, digest, printable};
use serde_json::{Value, json};

use super::{batch::Batch, cache::WatchedKind, error::CallError, outcome::outcome};
use crate::{
    convert::{self, items},
    keys,
    pending_effects::MemberStatus,
};

/// The reasons of `ScalingActive` that need an operator's attention.
const WARNING_REASONS: [&str; 4] = ["Conflict", "InvalidProvider", "TargetNotFound", "WriteFailed"];

/// The reason of the Event that says that a mode does not work.
fn not_working_reason(autoscaler: &AutoscalerState) -> &'static str {
    match autoscaler.spec.as_ref().and_then(|spec| spec.federation.as_deref()) {
        Some("centralized") => "CentralizedHPANotWork",
        None | Some("distributed") => "DistributedHPANotWork",
        Some(_) => "InvalidMode",
    }
}

fn log_failure(what: impl std::fmt::Display, result: &Result<(), CallError>) {
    if let Err(error) = result {
        tracing::warn!("{}", printable(&format!("cannot write {what}: {error}")));
    }
}

impl Batch {
    pub(super) async fn report(self) -> Outcome {
        self.for_each(|batch, id, autoscaler| async move {
            let result = batch.report_on(&id, &autoscaler).await;
            log_failure(format_args!("the status of {id}"), &result);
            (Vec::new(), result.is_err())
        })
        .await
    }

    async fn report_on(&self, id: &AutoscalerId, autoscaler: &AutoscalerState) -> Result<(), CallError> {
        let (api, uid) = (&self.runner_state.hub().api, autoscaler.spec.as_ref().map_or("", |spec| &spec.uid));
        let path = api.path(id.kind(), &id.key()).await?;
        let Some(object) = api.get(&path).await?.filter(|object| object["metadata"]["uid"] == uid) else {
            return Ok(());
        };
        let current_digest = convert::status_digest(id.kind(), &object);
        match self.effect.tasks(autoscaler).next() {
            Some((_, Task::WriteStatus(status))) if digest(status) != current_digest => {
                let is_shown = |condition: &StatusCondition| {
                    let same = |old: &Value| old["type"] == *condition.kind && old["message"] == *condition.message;
                    items(&object["status"]["conditions"]).iter().any(same)
                };
                for condition in status.conditions.iter().filter(|condition| !condition.holds && !is_shown(condition)) {
                    if condition.kind == keys::FEDERATED && condition.reason != keys::LOCAL {
                        self.record_event(
                            id,
                            autoscaler,
                            "Warning",
                            not_working_reason(autoscaler),
                            &condition.message,
                        )
                        .await;
                    } else if WARNING_REASONS.contains(&condition.reason.as_str()) {
                        self.record_event(id, autoscaler, "Warning", &condition.reason, &condition.message).await;
                    }
                }
                self.set_status(&path, &object, convert::status(status, &object, self.clock.now())).await
            }
            Some((_, Task::Annotate(annotations)))
                if convert::annotations_digest(annotations.centralized, &annotations.reasons) != current_digest =>
            {
                let reasons = Some(&annotations.reasons).filter(|reasons| !reasons.is_empty());
                if reasons.is_some() {
                    self.record_event(id, autoscaler, "Warning", not_working_reason(autoscaler), &annotations.message)
                        .await;
                }
                let labels = json!({ keys::CENTRALIZED: annotations.centralized.then_some("true") });
                let patch = json!({ "metadata": { "uid": uid, "labels": labels, "annotations": { keys::NOT_WORKING: reasons } } });
                Ok(api.client_for_write(&self.lease).await?.patch(&path, &Patch::Merge(patch)).await?)
            }
            _ => Ok(()),
        }
    }

    async fn set_status(&self, path: &ObjectPath, object: &Value, status: Value) -> Result<(), CallError> {
        let uid = object["metadata"]["uid"].clone();
        let patch = Patch::Json(json_patch::Patch(vec![
            PatchOperation::Test(TestOperation { path: PointerBuf::from_tokens(["metadata", "uid"]), value: uid }),
            PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(["status"]), value: status }),
        ]));
        let api = &self.runner_state.hub().api;
        match api
            .client_for_write(&self.lease)
            .await?
            .patch(&path.subresource("status"), &patch)
            .await
            .map_err(CallError::from)
        {
            Err(CallError::Missing(_)) => Ok(()),
            sent => sent,
        }
    }

    pub(super) async fn record_scaled_event(
        &self,
        id: &AutoscalerId,
        autoscaler: &AutoscalerState,
        cluster: &str,
        from: u32,
        to: u32,
    ) {
        let why = autoscaler
            .scaling_decision
            .as_ref()
            .map(|decision| format!(": {}", decision.sentence()))
            .unwrap_or_default();
        self.record_event(id, autoscaler, "Normal", "Scaled", &format!("From {from} to {to} in {cluster}{why}")).await;
    }

    /// Creates a Kubernetes Event. The journal records the same, so a failure is only logged.
    async fn record_event(
        &self,
        id: &AutoscalerId,
        autoscaler: &AutoscalerState,
        level: &str,
        reason: &str,
        message: &str,
    ) {
        let (key, now, message) = (id.key(), self.clock.now(), printable(message));
        let (kind, group) = id.kind().split_once('.').unwrap_or_default();
        let uid = autoscaler.spec.as_ref().map(|spec| &spec.uid);
        let stem = key.name()[..key.name().floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let api = &self.runner_state.hub().api;
        let version = api.resource_named(id.kind()).await.map(|resource| resource.version).unwrap_or_default();
        let event = json!({
            // The name is a hash of the content, so that a retry creates no duplicate.
            "metadata": { "name": format!("{stem}.{:016x}", digest(&(uid, reason, &message, now.0 / 60_000))) },
            "involvedObject": {
                "apiVersion": format!("{group}/{version}"), "kind": kind, "namespace": key.namespace(), "name": key.name(), "uid": uid,
            },
            "type": level,
            "reason": reason,
            "message": message[..message.floor_char_boundary(1_024)],
            "source": { "component": "loadline" },
            "reportingComponent": "loadline",
            "firstTimestamp": now.to_string(),
            "lastTimestamp": now.to_string(),
            "count": 1,
        });
        let events = Collection::of::<Event>(Some(key.namespace()));
        let sent: Result<(), CallError> =
            async { Ok(api.client_for_write(&self.lease).await?.create(&events, &event).await?) }.await;
        let result = sent.or_else(|error| if error.has_status(409) { Ok(()) } else { Err(error) });
        log_failure(format_args!("an Event on {id}"), &result);
    }

    pub(super) async fn update_member(self, member: String, member_status: Option<MemberStatus>) -> Outcome {
        let update = async {
            let api = &self.runner_state.hub().api;
            let path = api.path(WatchedKind::Members.kind(), &Key::new("", &member)).await?;
            let (Some(member_status), Some(object)) = (member_status, api.get(&path).await?) else { return Ok(()) };
            let (seen, meta) = (convert::member(&object), &object["metadata"]);
            if seen.has_finalizer != member_status.needs_finalizer && !(seen.leaving && member_status.needs_finalizer) {
                let others = items(&meta["finalizers"]).iter().filter(|name| *name != keys::FINALIZER).cloned();
                let finalizers: Vec<Value> =
                    others.chain(member_status.needs_finalizer.then(|| keys::FINALIZER.into())).collect();
                let patch =
                    json!({ "metadata": { "resourceVersion": meta["resourceVersion"], "finalizers": finalizers } });
                api.client_for_write(&self.lease).await?.patch(&path, &Patch::Merge(patch)).await?;
            }
            if seen.shown != member_status.digest() && !seen.leaving {
                self.set_status(&path, &object, convert::member_status(&member_status, &object, self.clock.now()))
                    .await?;
            }
            Ok(())
        };
        let result = update.await;
        log_failure(format_args!("MemberCluster {member}"), &result);
        outcome(Vec::new(), result.is_err())
    }

    pub(super) async fn announce(self) -> Outcome {
        let Some(nats) = self.runner_state.fleet.nats.borrow().clone() else { return outcome(Vec::new(), true) };
        let (mut events, mut failed_clusters) = (Vec::new(), Vec::new());
        for (id, autoscaler) in &self.autoscalers {
            for (cluster, task) in self.effect.tasks(autoscaler) {
                let Task::Announce(increase) = task else { continue };
                if failed_clusters.contains(&cluster) || !self.lease.is_valid() || !self.is_permitted(id, cluster, task)
                {
                    continue;
                }
                let key = id.key();
                // Nothing can be sent to a cluster that is no longer configured, and its demand expires by itself.
                let sent = match self.runner_state.fleet.clusters.contains_key(cluster) {
                    true => nats
                        .send_demand(cluster, key.namespace(), convert::demand(key.name(), increase))
                        .await
                        .map(drop),
                    false => Ok(()),
                };
                match sent {
                    Ok(()) => events.push(ReplicaEvent::Announced {
                        id: id.clone(),
                        cluster: cluster.clone(),
                        rise: increase.clone(),
                    }),
                    Err(error) => {
                        tracing::warn!("cannot announce a rise of {id}: {error:#}");
                        failed_clusters.push(cluster);
                    }
                }
            }
        }
        outcome(events, !failed_clusters.is_empty())
    }
}

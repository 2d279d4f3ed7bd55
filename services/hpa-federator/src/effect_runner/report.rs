//! Statuses, marks, Events and demands: what the service tells others.

use json_patch::{AddOperation, PatchOperation, TestOperation, jsonptr::PointerBuf};
use k8s_openapi::api::core::v1::Event;
use kube::api::Patch;
use loadline_journal::Outcome;
use loadline_kube::client::{Collection, ObjectPath};
use loadline_state::replicas::{AutoscalerId, AutoscalerState, Finding, ReplicaEvent, Task};
use loadline_types::{Key, digest, printable};
use serde_json::{Value, json};

use super::{Batch, fault::Fault, mirror::WatchedKind, outcome};
use crate::{
    convert::{self, items},
    keys,
    pending_effects::MemberStatus,
};

/// The reasons of `ScalingActive` that call for a person.
const ALARMS: [&str; 3] = ["Conflict", "TargetNotFound", "WriteFailed"];

/// The reason of the Event that says that a mode does not work.
fn not_working(scaler: &AutoscalerState) -> &'static str {
    match scaler.spec.as_ref().and_then(|spec| spec.federation.as_deref()) {
        Some("centralized") => "CentralizedHPANotWork",
        None | Some("distributed") => "DistributedHPANotWork",
        Some(_) => "InvalidMode",
    }
}

fn logged(what: impl std::fmt::Display, result: Result<(), Fault>) -> bool {
    result.inspect_err(|fault| tracing::warn!("{}", printable(&format!("cannot write {what}: {fault}")))).is_err()
}

impl Batch {
    pub(super) async fn report(self) -> Outcome {
        self.for_each(|batch, id, scaler| async move {
            let result = batch.report_on(&id, &scaler).await;
            (Vec::new(), logged(format_args!("the status of {id}"), result))
        })
        .await
    }

    async fn report_on(&self, id: &AutoscalerId, scaler: &AutoscalerState) -> Result<(), Fault> {
        let (api, uid) = (&self.shared.hub().api, scaler.spec.as_ref().map_or("", |spec| &spec.uid));
        let path = api.path(id.kind(), &id.key()).await?;
        let Some(object) = api.get(&path).await?.filter(|object| object["metadata"]["uid"] == uid) else {
            return Ok(());
        };
        let shown = convert::shown(id.kind(), &object);
        match self.effect.tasks(scaler).next() {
            Some((_, Task::Show(status))) if digest(status) != shown => {
                let is_shown = |finding: &Finding| {
                    let same = |old: &Value| old["type"] == *finding.kind && old["message"] == *finding.message;
                    items(&object["status"]["conditions"]).iter().any(same)
                };
                for finding in status.conditions.iter().filter(|finding| !finding.holds && !is_shown(finding)) {
                    if finding.kind == keys::FEDERATED && finding.reason != keys::LOCAL {
                        self.tell(id, scaler, "Warning", not_working(scaler), &finding.message).await;
                    } else if ALARMS.contains(&finding.reason.as_str()) {
                        self.tell(id, scaler, "Warning", &finding.reason, &finding.message).await;
                    }
                }
                self.set_status(&path, &object, convert::status(status, &object, self.clock.now())).await
            }
            Some((_, Task::Mark(marks))) if convert::marks_digest(marks.centralized, &marks.reasons) != shown => {
                let reasons = Some(&marks.reasons).filter(|reasons| !reasons.is_empty());
                if reasons.is_some() {
                    self.tell(id, scaler, "Warning", not_working(scaler), &marks.message).await;
                }
                let labels = json!({ keys::CENTRALIZED: marks.centralized.then_some("true") });
                let patch = json!({ "metadata": { "uid": uid, "labels": labels, "annotations": { keys::NOT_WORKING: reasons } } });
                Ok(api.writer(&self.lease).await?.patch(&path, &Patch::Merge(patch)).await?)
            }
            _ => Ok(()),
        }
    }

    async fn set_status(&self, path: &ObjectPath, object: &Value, status: Value) -> Result<(), Fault> {
        let uid = object["metadata"]["uid"].clone();
        let patch = Patch::Json(json_patch::Patch(vec![
            PatchOperation::Test(TestOperation { path: PointerBuf::from_tokens(["metadata", "uid"]), value: uid }),
            PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(["status"]), value: status }),
        ]));
        let api = &self.shared.hub().api;
        match api.writer(&self.lease).await?.patch(&path.subresource("status"), &patch).await.map_err(Fault::from) {
            Err(Fault::Missing(_)) => Ok(()),
            sent => sent,
        }
    }

    pub(super) async fn tell_scaled(
        &self,
        id: &AutoscalerId,
        scaler: &AutoscalerState,
        cluster: &str,
        from: u32,
        to: u32,
    ) {
        let why = scaler.ruling.as_ref().map(|ruling| format!(": {}", ruling.sentence())).unwrap_or_default();
        self.tell(id, scaler, "Normal", "Scaled", &format!("From {from} to {to} in {cluster}{why}")).await;
    }

    /// A Kubernetes Event. The journal has the same, so one that cannot be written holds nothing up.
    async fn tell(&self, id: &AutoscalerId, scaler: &AutoscalerState, level: &str, reason: &str, message: &str) {
        let (key, now, message) = (id.key(), self.clock.now(), printable(message));
        let (kind, group) = id.kind().split_once('.').unwrap_or_default();
        let uid = scaler.spec.as_ref().map(|spec| &spec.uid);
        let stem = key.name()[..key.name().floor_char_boundary(200)].trim_end_matches(['.', '-']);
        let api = &self.shared.hub().api;
        let version = api.resource_named(id.kind()).await.map(|resource| resource.version).unwrap_or_default();
        let event = json!({
            // Its name follows from what it says, so that a write which is tried again makes no second one.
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
        let sent: Result<(), Fault> = async { Ok(api.writer(&self.lease).await?.create(&events, &event).await?) }.await;
        logged(format_args!("an Event on {id}"), sent.or_else(|fault| if fault.is(409) { Ok(()) } else { Err(fault) }));
    }

    pub(super) async fn tend(self, member: String, member_status: Option<MemberStatus>) -> Outcome {
        let tend = async {
            let api = &self.shared.hub().api;
            let path = api.path(WatchedKind::Members.kind(), &Key::new("", &member)).await?;
            let (Some(member_status), Some(object)) = (member_status, api.get(&path).await?) else { return Ok(()) };
            let (seen, meta) = (convert::member(&object), &object["metadata"]);
            if seen.held != member_status.held && !(seen.leaving && member_status.held) {
                let others = items(&meta["finalizers"]).iter().filter(|name| *name != keys::FINALIZER).cloned();
                let finalizers: Vec<Value> = others.chain(member_status.held.then(|| keys::FINALIZER.into())).collect();
                let patch =
                    json!({ "metadata": { "resourceVersion": meta["resourceVersion"], "finalizers": finalizers } });
                api.writer(&self.lease).await?.patch(&path, &Patch::Merge(patch)).await?;
            }
            if seen.shown != member_status.digest() && !seen.leaving {
                self.set_status(&path, &object, convert::member_status(&member_status, &object, self.clock.now()))
                    .await?;
            }
            Ok(())
        };
        let result = tend.await;
        outcome(Vec::new(), logged(format_args!("MemberCluster {member}"), result))
    }

    pub(super) async fn announce(self) -> Outcome {
        let Some(nats) = self.shared.fleet.nats.borrow().clone() else { return outcome(Vec::new(), true) };
        let (mut facts, mut refusing) = (Vec::new(), Vec::new());
        for (id, scaler) in &self.scalers {
            for (cluster, task) in self.effect.tasks(scaler) {
                let Task::Announce(rise) = task else { continue };
                if refusing.contains(&cluster) || !self.lease.is_valid() || !self.is_permitted(id, cluster, task) {
                    continue;
                }
                let key = id.key();
                // A cluster that has left the configuration can be told nothing, and its demand runs out by itself.
                let sent = match self.shared.fleet.clusters.contains_key(cluster) {
                    true => {
                        nats.send_demand(cluster, key.namespace(), convert::demand(key.name(), rise)).await.map(drop)
                    }
                    false => Ok(()),
                };
                match sent {
                    Ok(()) => facts.push(ReplicaEvent::Announced {
                        id: id.clone(),
                        cluster: cluster.clone(),
                        rise: rise.clone(),
                    }),
                    Err(error) => {
                        tracing::warn!("cannot announce a rise of {id}: {error:#}");
                        refusing.push(cluster);
                    }
                }
            }
        }
        outcome(facts, !refusing.is_empty())
    }
}

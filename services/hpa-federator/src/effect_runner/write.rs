//! Scales, copies and deletes. Every write follows a fresh read, and is conditional on the version that was read.

use kube::api::{DeleteParams, Patch, Preconditions};
use loadline_journal::{Lease, Outcome};
use loadline_kube::client::ObjectPath;
use loadline_state::replicas::{Autoscaler, AutoscalerId, AutoscalerState, ReplicaEvent, Task};
use loadline_types::Key;
use serde_json::{Value, json};

use super::{api::Api, batch::Batch, cache::WatchedKind, error::CallError, member_autoscalers, outcome::JobResult};
use crate::{
    convert::{self, number},
    keys,
};

/// A workload's controller writes to it all the time, so a write may well meet a newer version.
const MAX_ATTEMPTS: usize = 4;

/// One autoscaler's writes to one cluster.
struct TaskWriter<'a> {
    hub: &'a Api,
    api: &'a Api,
    hub_name: &'a str,
    is_hub: bool,
    lease: &'a Lease,
    id: &'a AutoscalerId,
    spec: &'a Autoscaler,
}

impl Batch {
    pub(super) async fn write(self) -> Outcome {
        self.for_each(|batch, id, autoscaler| async move { batch.write_for(&id, &autoscaler).await }).await
    }

    async fn write_for(&self, id: &AutoscalerId, autoscaler: &AutoscalerState) -> JobResult {
        let (hub, empty_spec, mut events, mut first_error) =
            (self.runner_state.hub(), Autoscaler::default(), Vec::new(), None);
        let spec = autoscaler.spec.as_deref().unwrap_or(&empty_spec);
        for (cluster, task) in self.effect.tasks(autoscaler) {
            if !self.is_permitted(id, cluster, task) {
                continue;
            }
            let (watcher, is_hub) = (self.runner_state.watcher(cluster), *cluster == hub.name);
            let writer = TaskWriter {
                hub: &hub.api,
                api: &watcher.api,
                hub_name: &hub.name,
                is_hub,
                lease: &self.lease,
                id,
                spec,
            };
            let mut result = writer.carry_out(task).await;
            for _ in 1..MAX_ATTEMPTS {
                if result.as_ref().is_err_and(|error| error.has_status(409)) {
                    result = writer.carry_out(task).await;
                }
            }
            watcher.requeue(spec);
            let (id, cluster, (done, to_do)) = (id.clone(), cluster.clone(), describe(task, spec));
            match (result, task) {
                (Ok(false), _) => {}
                (Ok(true), &Task::Scale { from, to }) => {
                    self.record_scaled_event(&id, autoscaler, &cluster, from, to).await;
                    events.push(ReplicaEvent::Scaled { id, target: spec.target.clone(), cluster, from, to });
                }
                (Ok(true), _) => events.push(ReplicaEvent::Wrote { id, cluster, what: done }),
                (Err(error), _) => {
                    first_error.get_or_insert((cluster, format!("it cannot {to_do}: {error}")));
                    // The autoscaler must not be copied before its workload.
                    if matches!(task, Task::CopyWorkload { .. }) {
                        break;
                    }
                }
            }
        }
        let failed = first_error.is_some();
        let new_error = first_error.filter(|(cluster, why)| autoscaler.failures.get(cluster) != Some(why));
        events.extend(new_error.map(|(cluster, why)| ReplicaEvent::WriteFailed { id: id.clone(), cluster, why }));
        (events, failed)
    }
}

/// Describes a task in the past tense and in the infinitive.
fn describe(task: &Task, spec: &Autoscaler) -> (String, String) {
    let (done, to_do, what) = match task {
        Task::CopyWorkload { .. } => ("wrote", "write", format!("a copy of {}", spec.target)),
        Task::DeleteWorkload => ("deleted", "delete", format!("the copy of {}", spec.target)),
        Task::CopyAutoscaler => ("wrote", "write", "a copy of the autoscaler".to_owned()),
        Task::DeleteAutoscaler => ("deleted", "delete", "the copy of the autoscaler".to_owned()),
        Task::KeepPortrait(provider) => ("wrote", "write", format!("the portrait of {provider}")),
        Task::WriteForecast { portrait, .. } => ("wrote", "write", format!("the forecast in the portrait {portrait}")),
        Task::DeletePortrait(name) => ("deleted", "delete", format!("the portrait {name}")),
        Task::RunCentrally => ("wrote", "write", "the WorkloadAutoscaler that runs the HPA".to_owned()),
        Task::StopCentrally => ("deleted", "delete", "the WorkloadAutoscaler that ran the HPA".to_owned()),
        _ => ("scaled", "scale", spec.target.to_string()),
    };
    (format!("{done} {what}"), format!("{to_do} {what}"))
}

impl TaskWriter<'_> {
    /// Returns whether anything was written.
    async fn carry_out(&self, task: &Task) -> Result<bool, CallError> {
        let (key, target) = (self.id.key(), &self.spec.target);
        let (is_copy, is_owned) = (|object: &Value| self.is_copy(object), |object: &Value| self.is_owned(object));
        let is_follower = |object: &Value| member_autoscalers::is_follower(object, self.hub_name);
        match task {
            Task::Scale { from, to } => self.scale(&self.api.workload_path(target).await?, Some(*from), *to).await,
            Task::CopyWorkload { replicas } => self.copy_workload(*replicas).await,
            Task::DeleteWorkload => self.delete(&self.api.workload_path(target).await?, is_copy).await,
            Task::CopyAutoscaler => {
                // Not every kind has a generation, and the copy must name the workload that is checked here.
                let original = self.original().await?.filter(|original| convert::digest(original) == self.spec.digest);
                let Some(original) = original else { return Ok(false) };
                if self.is_members_own(&self.api.workload_path(target).await?).await? {
                    return Ok(false);
                }
                let path = self.api.path(self.id.kind(), &key).await?;
                self.put(&path, is_follower, |existing| convert::copy_of(&original, self.hub_name, existing)).await
            }
            Task::DeleteAutoscaler => self.delete(&self.api.path(self.id.kind(), &key).await?, is_follower).await,
            Task::KeepPortrait(provider) => {
                self.apply_owned(WatchedKind::Portraits.kind(), |own| convert::portrait_for(own, provider)).await
            }
            Task::WriteForecast { portrait, points, expires } => {
                let path = self.api.path(WatchedKind::Portraits.kind(), &Key::new(key.namespace(), portrait)).await?;
                let Some(object) = self.api.get(&path).await?.filter(is_owned) else { return Ok(false) };
                let metadata = json!({ "resourceVersion": object["metadata"]["resourceVersion"] });
                let patch = json!({ "metadata": metadata, "status": convert::portrait_status(points, *expires) });
                let client = self.api.client_for_write(self.lease).await?;
                client.patch(&path.subresource("status"), &Patch::Merge(patch)).await?;
                Ok(true)
            }
            Task::DeletePortrait(name) => {
                self.delete(
                    &self.api.path(WatchedKind::Portraits.kind(), &Key::new(key.namespace(), name)).await?,
                    is_owned,
                )
                .await
            }
            Task::RunCentrally => self.apply_owned(AutoscalerId::OURS, convert::central_autoscaler_for).await,
            Task::StopCentrally => self.delete(&self.api.path(AutoscalerId::OURS, &key).await?, is_owned).await,
            Task::ReadWorkload | Task::Measure | Task::WriteStatus(_) | Task::Annotate(_) | Task::Announce(_) => {
                Ok(false)
            }
        }
    }

    fn is_copy(&self, object: &Value) -> bool {
        convert::label(object, keys::HUB) == Some(self.hub_name)
    }

    async fn is_members_own(&self, workload: &ObjectPath) -> Result<bool, CallError> {
        let conflicts = |object: Value| member_autoscalers::workload_conflict(&object, self.hub_name).is_some();
        Ok(!self.is_hub && self.api.get(workload).await?.is_some_and(conflicts))
    }

    fn is_owned(&self, object: &Value) -> bool {
        convert::controller(object)["uid"] == *self.spec.uid
    }

    /// The autoscaler on the hub, unless it has gone or changed since the decision.
    async fn original(&self) -> Result<Option<Value>, CallError> {
        let object = self.hub.get(&self.hub.path(self.id.kind(), &self.id.key()).await?).await?;
        let is_same = |meta: &Value| {
            meta["uid"] == *self.spec.uid && meta["generation"].as_i64().unwrap_or(0) == self.spec.generation
        };
        Ok(object.filter(|object| is_same(&object["metadata"]) && !convert::is_deleting(object)))
    }

    async fn scale(&self, workload: &ObjectPath, from: Option<u32>, to: u32) -> Result<bool, CallError> {
        let path = workload.subresource("scale");
        let Some(mut scale) = self.api.get(&path).await? else { return Ok(false) };
        let present = number(&scale["spec"]["replicas"]);
        if present == to || from.is_some_and(|from| from != present) || !scale.is_object() {
            return Ok(false);
        }
        // The labels are read after the scale, whose version then refuses the write if they have changed since.
        if self.is_members_own(workload).await? {
            return Ok(false);
        }
        scale["spec"] = json!({ "replicas": to });
        self.api.client_for_write(self.lease).await?.replace(&path, &scale).await?;
        Ok(true)
    }

    async fn copy_workload(&self, replicas: u32) -> Result<bool, CallError> {
        let target = &self.spec.target;
        let original = self.hub.get(&self.hub.workload_path(target).await?).await?;
        let Some(original) = original.filter(|original| !convert::is_deleting(original)) else { return Ok(false) };
        let path = self.api.workload_path(target).await?;
        // A custom kind may keep its count in any field, and only its scale knows which.
        let has_spec_replicas = original["spec"].get("replicas").is_some();
        let kept = if has_spec_replicas { None } else { self.api.get(&path.subresource("scale")).await? };
        let body = |existing: Option<&Value>| {
            let mut copy = convert::copy_of(&original, self.hub_name, existing);
            if has_spec_replicas && existing.is_none() {
                copy["spec"]["replicas"] = replicas.into();
            }
            copy
        };
        let wrote = self.put(&path, |object| self.is_copy(object), body).await?;
        if wrote && !has_spec_replicas {
            self.scale(&path, None, kept.map_or(replicas, |scale| number(&scale["spec"]["replicas"]))).await?;
        }
        Ok(wrote)
    }

    /// Creates or updates an object that the autoscaler owns, and keeps the fields that others have set.
    async fn apply_owned(&self, kind: &str, wanted: impl Fn(&Value) -> Value) -> Result<bool, CallError> {
        let Some(wanted) = self.original().await?.map(|original| wanted(&original)) else { return Ok(false) };
        let body = |existing: Option<&Value>| {
            let mut object = existing.unwrap_or(&wanted).clone();
            object["spec"] = wanted["spec"].clone();
            if let Some(digest) = wanted["metadata"]["annotations"].get(keys::DIGEST) {
                object["metadata"]["annotations"][keys::DIGEST] = digest.clone();
            }
            object
        };
        self.put(&self.api.path(kind, &convert::key(&wanted)).await?, |object| self.is_owned(object), body).await
    }

    async fn put(
        &self,
        path: &ObjectPath,
        is_ours: impl Fn(&Value) -> bool,
        body: impl Fn(Option<&Value>) -> Value,
    ) -> Result<bool, CallError> {
        let Some(existing) = self.api.get(path).await? else {
            self.api.client_for_write(self.lease).await?.create(&path.collection(), &body(None)).await?;
            return Ok(true);
        };
        if !is_ours(&existing) {
            return Ok(false);
        }
        let body = body(Some(&existing));
        let is_current = convert::made_from(&body).is_some_and(|digest| convert::made_from(&existing) == Some(digest));
        if is_current || body == existing {
            return Ok(false);
        }
        self.api.client_for_write(self.lease).await?.replace(path, &body).await?;
        Ok(true)
    }

    async fn delete(&self, path: &ObjectPath, is_ours: impl Fn(&Value) -> bool) -> Result<bool, CallError> {
        let object = self.api.get(path).await?;
        let Some(object) = object.filter(|object| is_ours(object) && !convert::is_deleting(object)) else {
            return Ok(false);
        };
        let field = |name: &str| object["metadata"][name].as_str().map(str::to_owned);
        let unchanged = Preconditions { uid: field("uid"), resource_version: field("resourceVersion") };
        let params = DeleteParams::background().preconditions(unchanged);
        match self.api.client_for_write(self.lease).await?.delete(path, params).await.map_err(CallError::from) {
            Err(CallError::Missing(_)) => Ok(false),
            sent => sent.map(|()| true),
        }
    }
}

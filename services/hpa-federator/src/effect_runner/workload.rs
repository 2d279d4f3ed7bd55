//! Reads one workload in one cluster.

use k8s_openapi::api::core::v1::Pod;
use loadline_journal::Clock;
use loadline_kube::client::{Collection, DiscoveredResource, ObjectPath, parse};
use loadline_state::replicas::{Autoscaler, AutoscalerId, AutoscalerState, Presence, Replicas, Scale, Target};
use loadline_types::Period;
use serde_json::Value;

use super::{
    api::{Api, VERSION, is_reachable, object_path},
    cache::WatchedKind,
    error::CallError,
    member_autoscalers::workload_conflict,
    read_request::WorkloadRead,
    watcher::ClusterWatcher,
};
use crate::{
    convert::{self, items, number, text},
    keys,
};

/// How long a workload's pods may stay pending, if its policy has `autoMigration`.
pub(super) fn migration_wait(known: &Replicas, autoscaler: &AutoscalerState) -> Option<Period> {
    known
        .policies()
        .get(autoscaler.federated_workload.as_ref()?.policy.as_ref()?)
        .filter(|policy| policy.divide)?
        .migrate_after
}

impl Api {
    /// The path of a workload, whose kind has a `scale`.
    pub(super) async fn workload_path(&self, target: &Target) -> Result<ObjectPath, CallError> {
        if target.kind.is_empty() || target.key.name().is_empty() {
            return Err(CallError::Unusable("the autoscaler names no workload".to_owned()));
        }
        let DiscoveredResource { resource, has_scale } = self.resource_of(target).await?;
        if !has_scale {
            self.forget(&resource);
            return Err(CallError::Unusable(format!("a {} has no scale subresource", target.kind)));
        }
        Ok(object_path(&resource, &target.key))
    }

    /// The pods that a scale selects, from the API server's cache.
    pub(super) async fn pods(&self, namespace: &str, scale: &Value) -> Result<Value, CallError> {
        let pods = Collection::of::<Pod>(Some(namespace)).labels(selector_of(scale)?);
        Ok(parse(&self.client().await?.list_unpaged(&pods, Some("0")).await?)?)
    }
}

pub(super) fn selector_of(scale: &Value) -> Result<&str, CallError> {
    let selector = Some(text(&scale["status"]["selector"])).filter(|selector| !selector.is_empty());
    selector.ok_or_else(|| CallError::Unusable("the workload's scale has no selector".to_owned()))
}

pub(super) fn ready_condition(pod: &Value) -> &Value {
    items(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
}

/// What a failed read says about the workload. The cluster counts as unreachable only if `probe` fails too.
async fn presence_after(
    error: CallError,
    probe: impl Future<Output = Result<Value, CallError>>,
) -> Result<Presence, CallError> {
    match error {
        CallError::Missing(_) => Ok(Presence::Absent),
        CallError::Unreachable(why) => match is_reachable(probe).await {
            true => Ok(Presence::Unreadable(format!("the API server answers, but not about it: {why}"))),
            false => Err(CallError::Unreachable(why)),
        },
        error => Ok(Presence::Unreadable(error.to_string())),
    }
}

impl ClusterWatcher {
    /// Fails only if the whole cluster is unreachable.
    pub(super) async fn read_workload(
        &self,
        id: &AutoscalerId,
        spec: &Autoscaler,
        migration_wait: Option<Period>,
        clock: Clock,
    ) -> Result<WorkloadRead, CallError> {
        match self.read_scale(spec, migration_wait, clock).await {
            Ok((scale, object)) => Ok(WorkloadRead {
                workload: Presence::Present(scale),
                hub_workload: self.is_hub().then(|| convert::federated_workload(&object, id)),
                conflict: workload_conflict(&object, &self.hub).filter(|_| !self.is_hub()),
            }),
            Err(error) => {
                let workload = presence_after(error, self.api.read_url(VERSION)).await?;
                Ok(WorkloadRead { workload, hub_workload: None, conflict: None })
            }
        }
    }

    async fn read_scale(
        &self,
        spec: &Autoscaler,
        wait: Option<Period>,
        clock: Clock,
    ) -> Result<(Scale, Value), CallError> {
        let (target, api) = (&spec.target, &self.api);
        let path = api.workload_path(target).await?;
        self.watch(WatchedKind::workloads(target));
        let read_scale = async || api.read(&path.subresource("scale")).await;
        let (is_built_in, is_centralized) =
            (target.group() == "apps", spec.federation.as_deref() == Some("centralized"));
        let object = match api.read(&path).await {
            // Scaling within one cluster needs RBAC only for the scale subresource.
            Err(error) if error.has_status(403) && !is_built_in && self.is_hub() && spec.federation.is_none() => {
                Value::Null
            }
            object => object?,
        };
        let is_copy = !self.is_hub() && convert::label(&object, keys::HUB) == Some(&self.hub);
        let has_policy = [keys::POLICY, keys::CLUSTER_POLICY].iter().any(|key| convert::label(&object, key).is_some());
        let is_federated = is_centralized || has_policy || !self.is_hub();
        let mut scale = Scale { copy: is_copy.then(|| convert::made_from(&object).unwrap_or(0)), ..Scale::default() };
        if is_built_in {
            scale.replicas = number(&object["spec"]["replicas"]);
            scale.ready = if is_federated { number(&object["status"]["readyReplicas"]) } else { 0 };
        } else {
            let subresource = read_scale().await?;
            scale.replicas = number(&subresource["spec"]["replicas"]);
            scale.ready = match (is_federated, selector_of(&subresource)) {
                (false, _) => 0,
                (true, Err(_)) => number(&subresource["status"]["replicas"]),
                (true, Ok(_)) => {
                    let pods = api.pods(target.key.namespace(), &subresource).await?;
                    let serves = |pod: &&Value| !convert::is_deleting(pod) && ready_condition(pod)["status"] == "True";
                    crate::rules::clamp_count(items(&pods["items"]).iter().filter(serves).count() as u64)
                }
            };
        }
        if let Some(wait) = wait.filter(|_| is_centralized && scale.ready < scale.replicas)
            && let Ok(selector) = selector_of(&read_scale().await?)
        {
            let schedulable = self.member_journal().schedulable_pods(
                target.key.namespace(),
                &convert::parse_selector(selector),
                wait,
                clock.now(),
            );
            scale.capacity = schedulable.map(|pods| pods.max(scale.ready)).filter(|pods| *pods < scale.replicas);
        }
        Ok((scale, object))
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use serde_json::json;

    use super::*;

    #[tokio::test]
    async fn a_cluster_is_unreachable_only_if_the_version_probe_fails_too() {
        let silence = || CallError::Unreachable("it was silent".to_owned());
        for answer in [Ok(json!({})), Err(CallError::Status(403, "forbidden".to_owned()))] {
            assert!(matches!(presence_after(silence(), ready(answer)).await, Ok(Presence::Unreadable(_))));
        }
        assert!(matches!(presence_after(silence(), ready(Err(silence()))).await, Err(CallError::Unreachable(_))));
        let missing = CallError::Missing("not found".to_owned());
        assert!(matches!(presence_after(missing, ready(Err(silence()))).await, Ok(Presence::Absent)));
    }
}

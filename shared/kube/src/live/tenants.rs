//! What quota-gate changes in a cluster: gates, tolerations, pods' and tenants' status, and its webhook's `caBundle`.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result};
use async_trait::async_trait;
use http::Uri;
use k8s_openapi::{ByteString, api::admissionregistration::v1::MutatingWebhookConfiguration};
use loadline_state::tenancy::{PodCondition, PodRef};
use loadline_types::{Kind, Money, Observation, Pod, keys, tenant::TenantStatus};
use serde_json::{Value, json};

use super::{
    KubeWriter, Kubernetes, Subject,
    edit::{self, Edit, items},
    event::{create_event, event},
    kinds::{self, named, namespaced},
    kubernetes::now,
    list,
};
use crate::{
    client::{ApiError, Collection, cut, parse, segment, unless_gone},
    crd::{ENFORCED, READY, WITHIN_BUDGET},
};

const PEM_END: &str = "-----END CERTIFICATE-----";
/// Each start of a replica adds a certificate. One that is pushed out while still in use is added again.
const MAX_CERTIFICATES: usize = 16;

/// Each write is safe to repeat, and succeeds if its object is gone.
#[async_trait]
pub trait TenantKubeWriter: KubeWriter {
    /// Removes loadline's gate, and no other.
    async fn ungate(&self, pod: &PodRef) -> Result<()>;

    /// The pods that have loadline's gate.
    async fn gated_pods(&self) -> Result<Vec<Pod>>;

    /// Lets a pod that has no node yet onto this `Tenant`'s own nodes.
    async fn tolerate(&self, pod: &PodRef, tenant: &str) -> Result<()>;

    /// Whether the API server calls the webhook that adds the gate.
    async fn has_gate_webhook(&self) -> Result<bool>;

    /// Sets the `PodScheduled` condition to say why a pod is not scheduled, unless it has a node by now.
    async fn mark(&self, pod: &PodRef, mark: &PodCondition) -> Result<()>;

    async fn set_tenant_status(&self, tenant: &str, status: &TenantStatus) -> Result<()>;

    /// Writes a Kubernetes Event.
    async fn warn_tenant(&self, tenant: &str, reason: &str, message: &str) -> Result<()>;
}

#[async_trait]
impl TenantKubeWriter for Kubernetes {
    async fn ungate(&self, pod: &PodRef) -> Result<()> {
        let edited = edit::apply(&self.client, &namespaced(Kind::Pod, &pod.key)?, |found| {
            let gates = items(&found["spec"]["schedulingGates"]);
            let others: Vec<&Value> = gates.iter().filter(|gate| gate["name"] != keys::BUDGET_GATE).collect();
            let is_gated = found["metadata"]["uid"] == pod.uid && others.len() < gates.len();
            if is_gated { Edit::Patch(json!({ "spec": { "schedulingGates": others } })) } else { Edit::None }
        })
        .await;
        edited.with_context(|| format!("cannot remove the gate of pod {}", pod.key))
    }

    async fn gated_pods(&self) -> Result<Vec<Pod>> {
        let fields = format!("spec.nodeName=,{}", kinds::UNFINISHED);
        let unbound = list::observations(&self.client, Kind::Pod, &kinds::collection(Kind::Pod).fields(&fields))
            .await
            .context("cannot list unbound pods")?;
        let gated = |observation| match observation {
            Observation::Pod(pod, _) if pod.budget_gated => Some(Arc::unwrap_or_clone(pod)),
            _ => None,
        };
        Ok(unbound.into_iter().filter_map(gated).collect())
    }

    async fn tolerate(&self, pod: &PodRef, tenant: &str) -> Result<()> {
        let edited = edit::apply(&self.client, &namespaced(Kind::Pod, &pod.key)?, |found| {
            let (known, added) = (items(&found["spec"]["tolerations"]), tenant_toleration(tenant));
            if found["metadata"]["uid"] != pod.uid || !found["spec"]["nodeName"].is_null() || known.contains(&added) {
                return Edit::None;
            }
            Edit::Patch(json!({ "spec": { "tolerations": ([known, &[added]].concat()) } }))
        })
        .await;
        edited.with_context(|| format!("cannot add a toleration to pod {}", pod.key))
    }

    async fn has_gate_webhook(&self) -> Result<bool> {
        let listed = unless_gone(self.client.list_unpaged(&webhook_configurations(), None).await)
            .context("cannot list MutatingWebhookConfigurations")?;
        let listed: Value = parse(listed.as_deref().unwrap_or("null"))?;
        Ok(items(&listed["items"])
            .iter()
            .flat_map(|configuration| items(&configuration["webhooks"]))
            .any(adds_the_gate))
    }

    async fn mark(&self, pod: &PodRef, mark: &PodCondition) -> Result<()> {
        let path = namespaced(Kind::Pod, &pod.key)?.subresource("status");
        let edited = edit::apply(&self.client, &path, |found| {
            if found["metadata"]["uid"] != pod.uid || !found["spec"]["nodeName"].is_null() {
                return Edit::None;
            }
            let (ours, mut conditions): (Vec<Value>, Vec<Value>) = items(&found["status"]["conditions"])
                .iter()
                .cloned()
                .partition(|condition| condition["type"] == "PodScheduled");
            let since =
                ours.iter().find(|old| old["reason"] == mark.reason).and_then(|old| old["lastTransitionTime"].as_str());
            conditions.push(json!({
                "type": "PodScheduled",
                "status": "False",
                "reason": mark.reason,
                "message": cut(&mark.message, 1_024),
                "lastTransitionTime": since.map_or_else(now, str::to_owned),
            }));
            Edit::Patch(json!({ "status": { "conditions": conditions } }))
        })
        .await;
        edited.with_context(|| format!("cannot set the status of pod {}", pod.key))
    }

    async fn set_tenant_status(&self, tenant: &str, status: &TenantStatus) -> Result<()> {
        let text = |amount: Option<Money>| amount.map(|amount| amount.to_string());
        let fields = json!({
            "spent": status.spent.to_string(),
            "rate": status.rate.to_string(),
            "left": text(status.left),
            "hourlyLeft": text(status.hourly_left),
            "asOf": status.as_of.to_string(),
        });
        let conditions = [(READY, &status.ready), (ENFORCED, &status.enforced), (WITHIN_BUDGET, &status.within_budget)];
        let path = named(Kind::Tenant, tenant)?.subresource("status");
        let edited =
            edit::apply(&self.client, &path, |found| edit::status(found, fields.clone(), &conditions, &now())).await;
        edited.with_context(|| format!("cannot set the status of tenants/{tenant}"))
    }

    async fn warn_tenant(&self, tenant: &str, reason: &str, message: &str) -> Result<()> {
        let written = async {
            let path = named(Kind::Tenant, tenant)?.subresource("status");
            let Some(found) = self.client.get(&path).await? else { return Ok(()) };
            let found: Value = parse(&found)?;
            let (namespace, mut event) = event(Subject::Node(tenant), reason, message, true, &now());
            event["involvedObject"] = json!({ "apiVersion": found["apiVersion"], "kind": "Tenant", "name": tenant, "uid": found["metadata"]["uid"] });
            match create_event(&self.client, namespace, &event).await {
                Err(ApiError::Status { code: 409, .. }) => Ok(()),
                other => other,
            }
        };
        written.await.with_context(|| format!("cannot write an Event about tenant {tenant}"))
    }
}

impl Kubernetes {
    /// The names by which the API server calls the webhooks of a `MutatingWebhookConfiguration`.
    pub async fn webhook_hosts(&self, configuration: &str) -> Result<Vec<String>> {
        let found = self.client.get(&webhook_configurations().object(segment(configuration)?)).await?;
        let found: Value = parse(found.as_deref().unwrap_or("null"))?;
        let host =
            |webhook: &Value| match (&webhook["clientConfig"]["service"], webhook["clientConfig"]["url"].as_str()) {
                (_, Some(url)) => Some(url.parse::<Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned()),
                (service, None) => {
                    Some(format!("{}.{}.svc", service["name"].as_str()?, service["namespace"].as_str()?))
                }
            };
        Ok(items(&found["webhooks"]).iter().filter_map(host).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// Adds a certificate to each `caBundle` that lacks it.
    pub async fn trust_webhook(&self, configuration: &str, certificate: &str) -> Result<()> {
        let path = webhook_configurations().object(segment(configuration)?);
        let edited = edit::apply(&self.client, &path, |found| {
            let mut webhooks = items(&found["webhooks"]).to_vec();
            for bundle in webhooks.iter_mut().map(|webhook| &mut webhook["clientConfig"]["caBundle"]) {
                let ByteString(known) = serde_json::from_value(bundle.clone()).unwrap_or_default();
                *bundle =
                    json!(ByteString(with_certificate(&String::from_utf8_lossy(&known), certificate).into_bytes()));
            }
            if webhooks == items(&found["webhooks"]) {
                Edit::None
            } else {
                Edit::Patch(json!({ "webhooks": webhooks }))
            }
        })
        .await;
        edited.with_context(|| format!("cannot set the caBundle of {configuration}"))
    }
}

fn webhook_configurations() -> Collection {
    Collection::of::<MutatingWebhookConfiguration>(None)
}

/// The toleration for a `Tenant`'s own nodes.
pub fn tenant_toleration(tenant: &str) -> Value {
    json!({ "key": keys::TENANT, "operator": "Equal", "value": tenant, "effect": "NoSchedule" })
}

/// Recognises the gate's webhook by its path, and by its name or the label that it selects. With no `caBundle`, every
/// call to a Service fails.
fn adds_the_gate(webhook: &Value) -> bool {
    let client = &webhook["clientConfig"];
    let path = client["url"].as_str().or(client["service"]["path"].as_str().filter(|_| client["caBundle"].is_string()));
    path.is_some_and(|path| path.ends_with("/gate"))
        && (webhook["name"] == "gate.loadline.dev"
            || webhook["namespaceSelector"].to_string().contains(keys::ADMISSION))
}

fn with_certificate(bundle: &str, certificate: &str) -> String {
    let mut all: Vec<&str> =
        bundle.split_inclusive(PEM_END).map(str::trim).filter(|pem| pem.ends_with(PEM_END)).collect();
    if !all.contains(&certificate.trim()) {
        all.push(certificate.trim());
    }
    all[all.len().saturating_sub(MAX_CERTIFICATES)..].join("\n") + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bundle_keeps_the_newest_certificates_and_is_unchanged_once_it_has_ours() {
        let pem = |serial: usize| format!("-----BEGIN CERTIFICATE-----\n{serial}\n{PEM_END}\n");
        let bundle = (0..20).fold(String::new(), |bundle, serial| with_certificate(&bundle, &pem(serial)));
        assert_eq!(bundle, (4..20).map(pem).collect::<String>());
        assert_eq!(with_certificate(&bundle, &pem(7)), bundle);
    }
}

//! The stand-in's calls to the API server, and the passing on of loadline's.

use anyhow::{Context, Result};
use axum::http::{Request, header};
use kube::Client;
use serde_json::{Value, json};

use super::{CLUSTER_NAME, CLUSTER_NAMESPACE};
use crate::emulator::dialect::{Call, Reply};

pub(super) const CORE: &str = "cluster.x-k8s.io";
pub(super) const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
pub(super) const TEMPLATE: &str = "SandboxMachineTemplate";

pub(super) fn failure(status: u16, message: &str) -> Reply {
    Reply { status, body: json!({ "kind": "Status", "status": "Failure", "code": status, "message": message }) }
}

pub(in crate::emulator) async fn forward(client: &Client, call: &Call) -> Reply {
    let mut request = Request::builder().method(call.method.as_str()).uri(&call.target);
    if let Some(kind) = &call.content_type {
        request = request.header(header::CONTENT_TYPE, kind);
    }
    let Ok(request) = request.body(call.body.clone()) else { return failure(400, "the request cannot be passed on") };
    match client.request(request).await {
        Ok(body) => Reply { status: 200, body },
        Err(kube::Error::Api(status)) => Reply { status: status.code, body: json!(status) },
        Err(_) => failure(502, "the API server does not answer"),
    }
}

fn api_version(kind: &str) -> String {
    format!("{}/v1beta2", if kind == TEMPLATE { INFRASTRUCTURE } else { CORE })
}

pub(super) fn url(kind: &str) -> String {
    format!("/apis/{}/namespaces/{CLUSTER_NAMESPACE}/{}s", api_version(kind), kind.to_lowercase())
}

/// A new object of the sandbox's cluster.
pub(super) fn object(kind: &str, name: &str, owner: Option<&Value>, spec: Value) -> Value {
    let mut metadata = json!({ "name": name, "labels": { "cluster.x-k8s.io/cluster-name": CLUSTER_NAME } });
    if let Some(owner) = owner {
        let (version, kind, own) = (&owner["apiVersion"], &owner["kind"], &owner["metadata"]);
        metadata["ownerReferences"] = json!([{ "apiVersion": version, "kind": kind, "name": own["name"], "uid": own["uid"], "controller": true }]);
    }
    json!({ "apiVersion": api_version(kind), "kind": kind, "metadata": metadata, "spec": spec })
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

pub(super) fn replicas(object: &Value) -> usize {
    object["spec"]["replicas"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0)
}

pub(super) fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub(super) fn is_paused(object: &Value) -> bool {
    object["spec"]["paused"] == true || annotation(object, "cluster.x-k8s.io/paused").is_some()
}

pub(super) fn owned_by<'a>(owner: &'a Value, all: &'a [Value]) -> impl Iterator<Item = &'a Value> {
    all.iter().filter(|object| object["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"])
}

/// Five characters, as a generated name ends.
pub(super) fn suffix() -> String {
    hex::encode(rand::random::<[u8; 3]>())[1..].to_owned()
}

/// Its writes are strict, so a field that the schemas lack is an error.
#[derive(Clone)]
pub(super) struct Api(pub(super) Client);

impl Api {
    pub(super) async fn call(&self, method: &str, target: &str, kind: &str, body: &Value) -> Result<Value> {
        let request = Request::builder().method(method).uri(target).header(header::CONTENT_TYPE, kind);
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        self.0.request(request.body(body)?).await.with_context(|| format!("{method} {target}"))
    }

    pub(super) async fn list(&self, kind: &str) -> Result<Vec<Value>> {
        let mut list = self.call("GET", &url(kind), "application/json", &Value::Null).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub(super) async fn create(&self, object: &Value) -> Result<()> {
        let target = format!("{}?fieldValidation=Strict", url(text(&object["kind"])));
        self.call("POST", &target, "application/json", object).await.map(drop)
    }

    /// `name` may end in a subresource.
    pub(super) async fn patch(&self, kind: &str, name: &str, patch: Value) -> Result<()> {
        let target = format!("{}/{name}?fieldValidation=Strict", url(kind));
        self.call("PATCH", &target, "application/merge-patch+json", &patch).await.map(drop)
    }

    /// Writes only if one of these fields differs.
    pub(super) async fn set_status(&self, object: &Value, status: Value) -> Result<()> {
        if status.as_object().into_iter().flatten().all(|(field, value)| object["status"][field] == *value) {
            return Ok(());
        }
        self.patch(text(&object["kind"]), &format!("{}/status", name(object)), json!({ "status": status })).await
    }

    pub(super) async fn delete(&self, kind: &str, name: &str) -> Result<()> {
        self.call("DELETE", &format!("{}/{name}", url(kind)), "application/json", &Value::Null).await.map(drop)
    }
}

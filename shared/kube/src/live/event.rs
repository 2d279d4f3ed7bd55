//! Builds and creates Kubernetes Events.

use k8s_openapi::api::core::v1::Event;
use loadline_types::{digest, printable};
use serde_json::{Value, json};

use super::Subject;
use crate::client::{ApiClient, ApiError, Collection, MANAGER, cut};

const MESSAGE_BYTES: usize = 1_024;
const REASON_BYTES: usize = 128;
/// A name holds 253 bytes, of which the hash and its dot take 17.
const STEM_BYTES: usize = 236;

/// Returns the namespace and the Event. Its name is a hash of its content, so a repeat is refused as a duplicate.
pub(super) fn event<'a>(
    subject: Subject<'a>,
    reason: &str,
    message: &str,
    warning: bool,
    now: &str,
) -> (&'a str, Value) {
    let (kind, namespace, name, uid) = match subject {
        Subject::Pod { key, uid } => ("Pod", Some(key.namespace()), key.name(), uid),
        // The name serves as the UID, as in the kubelet's Events, so that `kubectl describe node` finds it.
        Subject::Node(name) => ("Node", None, name, name),
    };
    let stem = cut(name, STEM_BYTES).trim_end_matches(['.', '-']);
    let event = json!({
        "metadata": { "name": format!("{stem}.{:016x}", digest(&(kind, name, uid, reason, message, warning))) },
        "involvedObject": { "apiVersion": "v1", "kind": kind, "namespace": namespace, "name": name, "uid": uid },
        "type": if warning { "Warning" } else { "Normal" },
        "reason": cut(reason, REASON_BYTES),
        "message": shortened(printable(message)),
        "source": { "component": MANAGER },
        "reportingComponent": MANAGER,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    });
    (namespace.unwrap_or("default"), event)
}

pub(super) async fn create_event(client: &ApiClient, namespace: &str, event: &Value) -> Result<(), ApiError> {
    client.create(&Collection::of::<Event>(Some(namespace)), event).await
}

fn shortened(message: String) -> String {
    if message.len() <= MESSAGE_BYTES { message } else { format!("{}...", cut(&message, MESSAGE_BYTES - 3)) }
}

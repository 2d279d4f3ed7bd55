//! Builds a member's copy of one of the hub's objects.

use serde_json::{Map, Value, json};

use super::{annotation, digest_of};
use crate::keys;

/// Annotations that each cluster's own tools and controllers keep.
const LOCAL_ANNOTATIONS: [&str; 2] =
    ["kubectl.kubernetes.io/last-applied-configuration", "deployment.kubernetes.io/revision"];

fn entries_where(object: &Value, is_kept: fn(&str) -> bool) -> Map<String, Value> {
    let kept = object.as_object().into_iter().flatten().filter(|(key, _)| is_kept(key));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// The object without its replicas, and without anything that belongs to one cluster.
fn portable_fields(original: &Value) -> Value {
    let meta = &original["metadata"];
    let is_shared =
        |key: &str| !key.starts_with(keys::PREFIX) && key != keys::DIGEST && !LOCAL_ANNOTATIONS.contains(&key);
    // The items of a list have no apiVersion or kind, and must get the same digest.
    let mut fields = entries_where(original, |field| !matches!(field, "status" | "apiVersion" | "kind" | "metadata"));
    if let Some(spec) = fields.get_mut("spec").and_then(Value::as_object_mut) {
        spec.remove("replicas");
        if spec.contains_key("providers") {
            spec.remove("federation");
        }
    }
    let (labels, annotations) =
        (entries_where(&meta["labels"], is_shared), entries_where(&meta["annotations"], is_shared));
    let metadata =
        json!({ "name": meta["name"], "namespace": meta["namespace"], "labels": labels, "annotations": annotations });
    fields.insert("metadata".to_owned(), metadata);
    fields.into()
}

pub(crate) fn digest(original: &Value) -> u64 {
    match annotation(original, keys::EXTERNAL_METRICS) {
        // No copy has it, but the autoscaler that runs a centralized HPA is made from it.
        Some(aggregation) => digest_of(json!([portable_fields(original), aggregation])),
        None => digest_of(portable_fields(original)),
    }
}

pub(crate) fn made_from(copy: &Value) -> Option<u64> {
    u64::from_str_radix(annotation(copy, keys::DIGEST)?, 16).ok()
}

/// An `existing` copy keeps its replicas and what its own cluster has put on it, and is replaced only if unchanged.
pub(crate) fn copy_of(original: &Value, hub: &str, existing: Option<&Value>) -> Value {
    let mut copy = portable_fields(original);
    (copy["apiVersion"], copy["kind"]) = (original["apiVersion"].clone(), original["kind"].clone());
    copy["metadata"]["labels"][keys::HUB] = hub.into();
    copy["metadata"]["annotations"][keys::DIGEST] = format!("{:016x}", digest(original)).into();
    let Some(existing) = existing else { return copy };
    for field in ["resourceVersion", "uid", "finalizers", "ownerReferences"] {
        copy["metadata"][field] = existing["metadata"][field].clone();
    }
    for (key, value) in LOCAL_ANNOTATIONS.into_iter().filter_map(|key| Some((key, annotation(existing, key)?))) {
        copy["metadata"]["annotations"][key] = value.into();
    }
    if let (Some(spec), Some(replicas)) = (copy["spec"].as_object_mut(), existing["spec"].get("replicas")) {
        spec.insert("replicas".to_owned(), replicas.clone());
    }
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    fn original(replicas: u32, image: &str) -> Value {
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {
                "name": "shop", "namespace": "default", "uid": "hub", "resourceVersion": replicas.to_string(),
                "labels": { "team": "a", keys::POLICY: "eu" },
                "annotations": { keys::RETAIN_REPLICAS: "true", "deployment.kubernetes.io/revision": "7" },
                "ownerReferences": [{ "uid": "an owner that only the hub has" }],
            },
            "spec": { "replicas": replicas, "template": { "image": image } },
            "status": { "replicas": replicas },
        })
    }

    #[test]
    fn a_copy_loses_the_hubs_keys_and_keeps_its_own_replicas() {
        let mut copy = copy_of(&original(3, "v1"), "hub", None);
        assert_eq!(copy["metadata"]["labels"], json!({ "team": "a", keys::HUB: "hub" }));
        assert_eq!(copy["metadata"]["annotations"].as_object().unwrap().len(), 1);
        assert!(copy["metadata"]["ownerReferences"].is_null() && copy["status"].is_null());

        copy["spec"]["replicas"] = 9.into();
        let updated = copy_of(&original(3, "v2"), "hub", Some(&copy));
        assert_eq!(updated["spec"], json!({ "replicas": 9, "template": { "image": "v2" } }));
        assert_eq!(made_from(&copy), Some(digest(&original(8, "v1"))));
        assert_ne!(made_from(&copy), made_from(&updated));
    }
}

//! The custom resources' schemas on a real API server.

use loadline_manifests::Reader;
use loadline_types::{Cluster, Pool};
use serde_json::{Value, json};

use crate::{plane::with_plane, world::object};

fn pool(spec: Value) -> Value {
    object("loadline.dev/v1alpha1", "CapacityPool", "general", json!({ "spec": spec }))
}

fn catalog(sizes: Value) -> Value {
    object("loadline.dev/v1alpha1", "SizeCatalog", "prices", json!({ "spec": { "sizes": sizes } }))
}

fn read(object: &Value) -> Result<Cluster, String> {
    let mut reader = Reader::default();
    let input = reader.read("object", object.to_string().as_bytes()).and_then(|()| reader.finish());
    input.map(|input| input.cluster).map_err(|fault| fault.to_string())
}

#[test]
fn the_api_server_fills_in_the_defaults_that_loadline_assumes() {
    with_plane(async |plane| {
        for spec in [json!({}), json!({ "scaleUp": {}, "scaleDown": { "below": {} } })] {
            let stored = plane.try_out(&pool(spec)).await.unwrap();
            assert_eq!(stored["spec"]["scaleDown"]["below"], json!({ "cpu": 100, "memory": 100 }));
            let expected = Pool { name: "general".to_owned(), generation: 1, ..Pool::default() };
            assert_eq!(*read(&stored).unwrap().pools["general"], expected);
        }
    });
}

#[test]
fn every_setting_survives_the_api_server() {
    let full = pool(json!({
        "sizes": ["s-*"], "labels": { "example.com/tier": "web" }, "adopt": ["old"], "minNodes": 2, "maxNodes": 2,
        "taints": [{ "key": "example.com/spot", "value": "x", "effect": "NoExecute" }],
        "startupTaints": [{ "key": "booting", "effect": "NoSchedule" }],
        "tenant": "shop", "headroom": [{ "count": 2, "requests": { "cpu": "1" }, "namespace": "shop" }],
        "scaleUp": {
            "enabled": false, "pendingFor": "1m30s", "cooldown": "1.5h", "timeout": "250ms", "steer": false,
            "forecast": false,
        },
        "scaleDown": {
            "policy": "WhenEmpty", "after": "1d", "cooldown": "0", "below": { "cpu": 30, "memory": 0 }, "minSaving": 0,
            "atOnce": 3, "windows": [{ "start": "0 22 * * *", "end": "0 6 * * *", "timeZone": "Europe/Berlin" }],
            "evictEmptyDir": true, "keepSingleReplicas": true, "assumedRequests": { "cpu": 1 },
            "evictionCost": "0.02", "guideScaleIn": false,
        },
    }));
    let prices = catalog(json!([{
        "name": "g4s.kube.small", "hourlyPrice": "0.07143", "labels": { "disk": "ssd" },
        "allocatable": { "cpu": "3900m", "memory": "6.5Gi", "pods": 110, "nvidia.com/gpu": "1" },
    }]));
    with_plane(async |plane| {
        for mut written in [full, prices] {
            let stored = plane.try_out(&written).await.unwrap();
            assert_eq!(stored["spec"], written["spec"]);
            written["metadata"]["generation"] = 1.into();
            assert_eq!(read(&stored).unwrap(), read(&written).unwrap());
        }
    });
}

#[test]
fn the_api_server_and_the_manifest_reader_both_refuse_a_wrong_field_by_name() {
    let taint = |key: &str, effect: &str| json!({ "taints": [{ "key": key, "effect": effect }] });
    let cases = [
        (pool(json!({ "minNodes": 51 })), "spec.minNodes"),
        (pool(json!({ "minNodes": 3, "maxNodes": 2 })), "spec.minNodes"),
        (pool(json!({ "maxNodes": -1 })), "spec.maxNodes"),
        (pool(json!({ "maxNodes": 5_000_000_000_u64 })), "spec.maxNodes"),
        (pool(json!({ "sizes": [""] })), "spec.sizes[0]"),
        (pool(json!({ "labels": { "tier": "two words" } })), "spec.labels.tier"),
        (pool(taint("spot", "Never")), "spec.taints[0].effect"),
        (pool(taint("a/b/c", "NoSchedule")), "spec.taints[0].key"),
        (pool(json!({ "scaleUp": { "timeout": "15" } })), "spec.scaleUp.timeout"),
        (pool(json!({ "scaleDown": { "after": "-1m" } })), "spec.scaleDown.after"),
        (pool(json!({ "scaleDown": { "policy": "Always" } })), "spec.scaleDown.policy"),
        (pool(json!({ "scaleDown": { "below": { "cpu": 101 } } })), "spec.scaleDown.below.cpu"),
        (pool(json!({ "scaleDown": { "atOnce": "101%" } })), "spec.scaleDown.atOnce"),
        (pool(json!({ "scaleDown": { "atOnce": -1 } })), "spec.scaleDown.atOnce"),
        (pool(json!({ "scaleDown": { "windows": [{ "start": "0 0 * * *" }] } })), "spec.scaleDown.windows[0]"),
        (catalog(json!([{ "name": "a", "hourlyPrice": "$1" }])), "spec.sizes[0].hourlyPrice"),
        (catalog(json!([{ "name": "a", "hourlyPrice": "0.0000001" }])), "spec.sizes[0].hourlyPrice"),
        (catalog(json!([{ "name": "a", "allocatable": { "memory": "4GB" } }])), "spec.sizes[0].allocatable.memory"),
        (catalog(json!([{ "name": "a", "allocatable": { "cpu": -1 } }])), "spec.sizes[0].allocatable.cpu"),
        (catalog(json!([{ "name": "a" }, { "name": "a" }])), "spec.sizes[1]"),
    ];
    with_plane(async |plane| {
        for (object, field) in cases {
            let (code, theirs) = plane.try_out(&object).await.expect_err(field);
            assert!(code == 422 && theirs.contains(field), "{field}: {theirs}");
            let ours = read(&object).expect_err(field);
            assert!(ours.contains(field), "{field}: {ours}");
        }
    });
}

#[test]
fn what_the_schema_cannot_catch_marks_the_pool_invalid_and_its_status_is_read_back() {
    let window = json!({ "start": "0 22 * * *", "end": "0 6 * * *", "timeZone": "Mars/Olympus" });
    let mut written = pool(json!({ "adopt": ["old"], "scaleDown": { "windows": [window] } }));
    written["metadata"]["name"] = "martian".into();
    let ready = json!({
        "type": "Ready", "status": "False", "reason": "Invalid", "message": "no such zone",
        "observedGeneration": 1, "lastTransitionTime": "2027-01-01T00:00:00Z",
    });
    with_plane(async |plane| {
        plane.create(&written).await;
        plane.patch(&written, &json!({ "status": { "conditions": [ready], "nodes": 2, "hourlyCost": "0.20" } })).await;
        let cluster = loadline_kube::list_all(plane.control.client()).await.unwrap();
        let Pool { invalid, adopt, status, .. } = cluster.pools["martian"].as_ref().clone();
        assert!(invalid.unwrap().starts_with("spec.scaleDown.windows[0].timeZone: "));
        assert_eq!(adopt, ["old"]);
        let status = status.unwrap();
        assert_eq!(
            (status.nodes, status.hourly_cost.to_string(), status.condition.reason),
            (2, "0.20".into(), "Invalid".into())
        );
    });
}

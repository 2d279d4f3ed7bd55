//! A workload that the API server cannot read, because its kind's conversion webhook never answers.

use std::time::{Duration, Instant};

use loadline_tests::{
    Setup,
    federation::{AUTOSCALERS, autoscaler, by_cpu, fixed, reason, start, tiny},
};
use serde_json::json;
use tokio::net::TcpListener;

/// How long hpa-federator waits for one call.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[tokio::test]
async fn a_hanging_workload_holds_up_no_other_autoscaler() {
    let world = start(Setup::default()).await;
    let webhook = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let version = |name: &str| {
        let scale = json!({ "specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas" });
        let spec = json!({ "type": "object", "properties": { "replicas": { "type": "integer" } } });
        let schema = json!({ "openAPIV3Schema": { "type": "object", "properties": { "spec": spec } } });
        json!({ "name": name, "served": true, "storage": name == "v1", "subresources": { "scale": scale }, "schema": schema })
    };
    let spec = json!({
        "group": "example.com", "scope": "Namespaced", "names": { "kind": "Gadget", "plural": "gadgets" },
        "versions": [version("v1"), version("v2")],
    });
    let crd = serde_json::from_value(json!({ "metadata": { "name": "gadgets.example.com" }, "spec": spec })).unwrap();
    world.sandbox.cluster().control_plane().install_crds(&[crd]).await.unwrap();
    let gadget = json!({ "apiVersion": "example.com/v1", "kind": "Gadget", "metadata": { "name": "stuck" }, "spec": { "replicas": 1 } });
    world.add("/apis/example.com/v1/namespaces/default/gadgets", gadget).await;
    let mut stuck = autoscaler("stuck", json!([{ "name": "cpu", "metrics": by_cpu() }]));
    stuck["spec"]["scaleTargetRef"] = json!({ "apiVersion": "example.com/v2", "kind": "Gadget", "name": "stuck" });
    world.add(AUTOSCALERS, stuck).await;
    world.kube.create(tiny("shop", 1)).await;
    world.add(AUTOSCALERS, autoscaler("shop", json!([fixed(1)]))).await;
    let shown = async || reason(&world.read(AUTOSCALERS, "stuck").await, "ScalingActive");
    world.eventually("the workload is read", async || shown().await == "NoValidPortraitValue").await;

    let client = json!({ "url": format!("https://{}", webhook.local_addr().unwrap()) });
    let conversion =
        json!({ "strategy": "Webhook", "webhook": { "clientConfig": client, "conversionReviewVersions": ["v1"] } });
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    world.change(definitions, "gadgets.example.com", json!({ "spec": { "conversion": conversion } })).await;
    world.eventually("the workload hangs", async || shown().await == "TargetNotFound").await;

    // Behind the hanging read, each of these would wait for a whole timeout.
    let began = Instant::now();
    for replicas in 2..8 {
        world.change(AUTOSCALERS, "shop", json!({ "spec": { "providers": [fixed(replicas)] } })).await;
        world.eventually("shop is scaled", async || world.replicas("shop").await == Some(replicas.into())).await;
    }
    assert!(began.elapsed() < CALL_TIMEOUT * 3, "six changes took {:?}", began.elapsed());
    assert_eq!(shown().await, "TargetNotFound");
    world.finish().await;
}

//! Node pools that were there before loadline.

use loadline_sandbox::{AutoScale, PoolSpec, Provider, Taint};
use loadline_tests::{
    Setup, World,
    cloud::Call,
    kube::text,
    objects::{filling, pool},
    on_each_cloud,
};
use serde_json::json;

on_each_cloud!(an_adopted_pool_grows_from_zero_and_keeps_its_own_labels_and_taints);
async fn an_adopted_pool_grows_from_zero_and_keeps_its_own_labels_and_taints(provider: Provider) {
    let world = World::start(Setup::on(provider)).await;
    let small = world.cloud.small;
    let batch = PoolSpec {
        labels: [("team".into(), "data".into())].into(),
        taints: vec![Taint::no_schedule("dedicated", "batch")],
        tags: vec!["billing".into()],
        ..PoolSpec::new("batch", small, 0)
    };
    let others = PoolSpec::new("others", small, 0);
    for spec in [&batch, &others, &PoolSpec::new("plain", small, 0)] {
        world.cloud.create_pool(spec.clone()).unwrap();
    }
    world.kube.create(pool("old", json!({ "adopt": ["batch", "plain"] }))).await;
    world.pool_condition("old", "Ready").await;

    world.kube.create(filling("by-cloud-label", 1).selecting(world.cloud.pool_label, "plain")).await;
    world.kube.create(filling("by-own-label", 2).selecting("team", "data").tolerating("dedicated")).await;
    world.kube.create(filling("intolerant", 1).selecting("team", "data")).await;
    world.kube.create(filling("not-adopted", 1).selecting(world.cloud.pool_label, "others")).await;
    world.runs("by-cloud-label", 1).await;
    world.runs("by-own-label", 2).await;
    world.kube_event("intolerant", "NoMatchingPool").await;
    world.kube_event("not-adopted", "NoMatchingPool").await;
    world.settles().await;

    assert_eq!(world.cloud.pool("batch").unwrap().spec, PoolSpec { count: 2, ..batch });
    assert_eq!(world.cloud.pool("others").unwrap().spec, others);
    assert_eq!(world.cloud.ever_made(), [small; 3]);
    assert!(world.cloud.calls(Call::CreatePool).is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_pool_that_cannot_buy_says_why_and_one_that_the_cloud_scales_is_left_alone() {
    let world = World::start(Setup::default()).await;
    let auto_scale = Some(AutoScale { min: 0, max: 5 });
    world.cloud.create_pool(PoolSpec { auto_scale, ..PoolSpec::new("theirs", world.cloud.small, 0) }).unwrap();
    let window = json!({ "start": "0 2 * * *", "end": "0 4 * * *", "timeZone": "Mars/Olympus" });
    for (name, spec, reason, cause) in [
        ("scaled", json!({ "adopt": ["theirs"] }), "OtherAutoscaler", "own autoscaler manages theirs"),
        ("misspelt", json!({ "sizes": ["z-*"] }), "NoSizes", "spec.sizes"),
        ("lost", json!({ "adopt": ["gone"] }), "CloudPoolMissing", "gone"),
        ("invalid", json!({ "scaleDown": { "windows": [window] } }), "Invalid", "Mars/Olympus"),
    ] {
        world.kube.create(pool(name, spec)).await;
        let condition = world.pool_condition(name, reason).await;
        assert!(condition["status"] == "False" && text(&condition["message"]).contains(cause), "{condition}");
    }

    world.kube.create(filling("web", 1)).await;
    let message = world.kube_event("web", "OtherAutoscaler").await;
    assert!(message.contains("own autoscaler manages the node pool theirs"), "{message}");
    assert!(world.cloud.writes().is_empty());

    world.cloud.set_auto_scale("theirs", None).unwrap();
    world.runs("web", 1).await;
    assert_eq!(world.pool_condition("scaled", "Ready").await["status"], "True");
    assert_eq!(world.cloud.pool("theirs").unwrap().spec.count, 1);
    world.finish().await;
}

//! Pods that get no node get a reason, and hold up no other.

use loadline_tests::{
    Setup, World,
    objects::{filling, pool, workload},
};
use serde_json::json;

#[tokio::test]
async fn pods_that_are_too_large_too_dear_or_extreme_get_a_reason_and_others_go_on() {
    let world = World::without_services(Setup::default()).await;
    world.services.configure(|config| config["clusters"][0]["maxHourlyCost"] = "0.25".into());
    world.start_services().await;
    world.kube.create(pool("general", json!({}))).await;

    let hosts: Vec<String> = (0..10_500).map(|number| format!("host-{number:058}")).collect();
    let terms =
        json!([{ "matchExpressions": [{ "key": "kubernetes.io/hostname", "operator": "NotIn", "values": hosts }] }]);
    let affinity =
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } });
    assert!(affinity.to_string().len() > 675_000);
    let refused = [
        ("huge", workload("huge", 1, "500", "1Gi"), "TooLarge", "500"),
        ("dear", workload("dear", 1, "12", "1Gi"), "OverBudget", "maxHourlyCost is $0.25"),
        ("boundless", workload("boundless", 1, "1", "1e30"), "TooLarge", "memory"),
        ("wordy", filling("wordy", 1).with("affinity", affinity), "Unsupported", "too large"),
    ];
    for (_, workload, ..) in &refused {
        world.kube.create(workload.clone().pod()).await;
    }
    for (name, _, reason, cause) in refused {
        let message = world.kube_event(name, reason).await;
        assert!(message.contains(cause), "{message}");
    }
    assert!(world.cloud.writes().is_empty(), "{}", world.diagnostics());

    // Its node is too small for any of the others.
    world.kube.create(workload("web", 1, "800m", "512Mi")).await;
    world.runs("web", 1).await;
    world.settles().await;
    assert_eq!(world.cloud.ever_made().len(), 1);

    world.reconfigure(|config| config["clusters"][0]["maxHourlyCost"] = "5".into()).await;
    world.runs("dear", 1).await;
    world.finish().await;
}

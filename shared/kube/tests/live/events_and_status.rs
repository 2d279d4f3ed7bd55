//! Events and status.

use loadline_kube::{KubeWriter, Subject, list_all};
use loadline_types::{Condition, PoolStatus};
use serde_json::{Value, json};

use crate::support::{World, shared};

/// Selected as `kubectl describe` selects them.
async fn events(world: &World, kind: &str, name: &str, uid: &str) -> Vec<Value> {
    let fields = format!("involvedObject.kind={kind},involvedObject.name={name},involvedObject.uid={uid}");
    let list = world.get(&format!("/api/v1/namespaces/default/events?fieldSelector={fields},source=loadline")).await;
    list["items"].as_array().unwrap().clone()
}

#[test]
fn the_same_event_is_written_once_and_another_is_written_too() {
    shared(async |world| {
        let pod = world.pod("told", json!({})).await;
        let subject = Subject::Pod { key: &pod.key, uid: &pod.uid };
        for (message, warning) in [("bought a node", false), ("bought a node", false), ("too large", true)] {
            world.cluster.record_event(subject, "Reason", message, warning).await.unwrap();
        }
        let events = events(world, "Pod", "told", &pod.uid).await;
        let mut messages: Vec<_> =
            events.iter().map(|event| format!("{} {}", event["type"], event["message"])).collect();
        messages.sort();
        assert_eq!(messages, [r#""Normal" "bought a node""#, r#""Warning" "too large""#]);
    });
}

#[test]
fn an_event_fits_the_limits_whatever_its_subject_and_message() {
    shared(async |world| {
        let name = format!("{}.{}", "a".repeat(235), "b".repeat(17));
        world
            .cluster
            .record_event(Subject::Node(&name), "Long", &format!("\u{1b}{}", "é".repeat(9_000)), false)
            .await
            .unwrap();
        let events = events(world, "Node", &name, &name).await;
        let message = events[0]["message"].as_str().unwrap();
        assert!(message.len() <= 1_024 && message.starts_with(r"\u{1b}é") && message.ends_with("é..."), "{message}");
    });
}

#[test]
fn an_event_for_a_namespace_that_is_going_or_gone_is_no_error() {
    shared(async |world| {
        let namespace = json!({ "metadata": { "name": "going", "finalizers": ["example.com/stay"] } });
        world.create("/api/v1/namespaces", namespace).await;
        world.delete("/api/v1/namespaces/going").await;
        for key in ["going/pod", "gone/pod"] {
            let subject = Subject::Pod { key: &key.into(), uid: "uid" };
            world.cluster.record_event(subject, "Reason", "message", false).await.unwrap();
            assert!(world.unauthorized().await.record_event(subject, "Reason", "message", false).await.is_err());
        }
    });
}

#[test]
fn a_pools_status_reads_back_and_its_time_moves_only_with_readiness() {
    shared(async |world| {
        let path = world.custom("CapacityPool", "judged", json!({})).await;
        let long_ago = "2020-01-01T00:00:00Z";
        let old = |kind| json!({ "type": kind, "status": "True", "reason": "Old", "message": "", "lastTransitionTime": long_ago });
        world
            .patch(&format!("{path}/status"), json!({ "status": { "conditions": [old("Ready"), old("Theirs")] } }))
            .await;

        let condition = Condition { generation: 1, ready: true, reason: "Ready".into(), message: "It can buy.".into() };
        let mut status = PoolStatus { condition, nodes: 3, arriving: 0, hourly_cost: "0.21429".parse().unwrap() };
        world.cluster.set_pool_status("judged", &status).await.unwrap();
        assert_eq!(list_all(world.cluster.client()).await.unwrap().pools["judged"].status.as_ref(), Some(&status));
        let conditions = async || world.get(&path).await["status"]["conditions"].clone();
        assert_eq!(conditions().await[1]["lastTransitionTime"], long_ago);

        status.condition.ready = false;
        world.cluster.set_pool_status("judged", &status).await.unwrap();
        assert_ne!(conditions().await[1]["lastTransitionTime"], long_ago);
        assert_eq!(conditions().await[0], old("Theirs"));
        world.cluster.set_pool_status("absent", &status).await.unwrap();
    });
}

#[test]
fn a_catalogues_status_reads_back() {
    shared(async |world| {
        world.custom("SizeCatalog", "judged", json!({ "sizes": [] })).await;
        let condition = Condition { generation: 1, ready: false, reason: "Invalid".into(), message: "No.".into() };
        world.cluster.set_catalog_status("judged", &condition).await.unwrap();
        assert_eq!(list_all(world.cluster.client()).await.unwrap().catalogs["judged"].status, Some(condition));
    });
}

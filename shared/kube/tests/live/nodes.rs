//! Cordoning, tainting, untainting and deleting nodes that others write to as well.

use futures::future::join_all;
use loadline_kube::KubeWriter;
use loadline_types::{Node, Timestamp, keys};
use serde_json::json;

use crate::support::{World, shared};

const UNTIL: Timestamp = Timestamp(1_800_000_000_123);

async fn read(world: &World, name: &str) -> Node {
    world.cluster.node(name).await.unwrap().unwrap()
}

#[test]
fn untaint_undoes_a_cordon_and_a_taint_however_often_each_is_made() {
    shared(async |world| {
        let path = world.node("marked").await;
        let before = read(world, "marked").await;
        world.cluster.exclude("marked").await.unwrap();
        assert_eq!(read(world, "marked").await, before, "only a tainted node leaves the load balancers");
        for _ in 0..2 {
            world.cluster.cordon("marked", UNTIL).await.unwrap();
            world.cluster.taint("marked", UNTIL).await.unwrap();
            world.cluster.exclude("marked").await.unwrap();
        }
        let node = read(world, "marked").await;
        assert_eq!(
            (node.cordoned, node.cordoned_until, node.removal_taint_expires_at),
            (true, Some(UNTIL), Some(UNTIL))
        );
        assert_eq!(node.label(keys::EXCLUDE_FROM_BALANCERS), Some("loadline"));
        assert!(world.cluster.nodes().await.unwrap().contains(&node));

        for _ in 0..2 {
            world.cluster.untaint("marked").await.unwrap();
        }
        assert_eq!(read(world, "marked").await, before);
        assert!(!world.get(&path).await["metadata"]["annotations"].to_string().contains("loadline"));
    });
}

#[test]
fn someone_elses_cordon_taint_and_label_stay() {
    shared(async |world| {
        let theirs = json!({
            "metadata": { "labels": { keys::EXCLUDE_FROM_BALANCERS: "" } },
            "spec": { "unschedulable": true, "taints": [{ "key": "theirs", "value": "a", "effect": "NoExecute" }] },
        });
        world.patch(&world.node("theirs").await, theirs).await;
        let before = read(world, "theirs").await;
        world.cluster.cordon("theirs", UNTIL).await.unwrap();
        world.cluster.taint("theirs", UNTIL).await.unwrap();
        let node = read(world, "theirs").await;
        assert_eq!((node.cordoned_until, node.taints.len()), (None, 2));
        world.cluster.untaint("theirs").await.unwrap();
        assert_eq!(read(world, "theirs").await, before);
    });
}

#[test]
fn a_cordon_that_someone_removed_and_set_again_is_theirs() {
    shared(async |world| {
        let path = world.node("recordoned").await;
        world.cluster.cordon("recordoned", UNTIL).await.unwrap();
        for unschedulable in [json!(null), json!(true)] {
            world.patch(&path, json!({ "spec": { "unschedulable": unschedulable } })).await;
        }
        world.cluster.untaint("recordoned").await.unwrap();
        let node = read(world, "recordoned").await;
        assert_eq!((node.cordoned, node.cordoned_until), (true, None));
    });
}

#[test]
fn no_taint_is_lost_in_a_race() {
    shared(async |world| {
        let path = world.node("raced").await;
        let add = async |index: usize| loop {
            let mut node = world.get(&path).await;
            node["spec"]["taints"]
                .as_array_mut()
                .unwrap()
                .push(json!({ "key": format!("t{index}"), "effect": "NoSchedule" }));
            if world.call("PUT", &path, node).await.is_ok() {
                break;
            }
        };
        let before = read(world, "raced").await.taints.len();
        for round in 0..5 {
            let ours = async {
                world.cluster.taint("raced", UNTIL).await.unwrap();
                world.cluster.untaint("raced").await.unwrap();
            };
            tokio::join!(ours, join_all((0..4).map(|index| add(round * 4 + index))));
        }
        let node = read(world, "raced").await;
        assert_eq!((node.taints.len(), node.removal_taint_expires_at), (before + 20, None));
    });
}

#[test]
fn only_a_tainted_node_is_deleted_and_every_write_to_a_missing_one_succeeds() {
    shared(async |world| {
        let cluster = &world.cluster;
        world.node("doomed").await;
        cluster.delete_node("doomed").await.unwrap();
        assert!(cluster.node("doomed").await.unwrap().is_some());
        cluster.taint("doomed", UNTIL).await.unwrap();
        cluster.delete_node("doomed").await.unwrap();

        let writes = [
            cluster.cordon("doomed", UNTIL),
            cluster.taint("doomed", UNTIL),
            cluster.untaint("doomed"),
            cluster.delete_node("doomed"),
        ];
        assert!(join_all(writes).await.iter().all(Result::is_ok));
        assert_eq!(cluster.node("doomed").await.unwrap(), None);
        assert!(cluster.delete_node("").await.is_err());
    });
}

#[test]
fn a_volume_is_detaching_while_it_is_attached_and_no_pod_there_uses_it() {
    shared(async |world| {
        world.node("disks").await;
        let attachments = "/apis/storage.k8s.io/v1/volumeattachments";
        for (volume, node, attached) in
            [("used", "disks", true), ("left", "disks", true), ("off", "disks", false), ("far", "other", true)]
        {
            let spec = json!({ "attacher": "csi.example.com", "nodeName": node, "source": { "persistentVolumeName": volume } });
            world.create(attachments, json!({ "metadata": { "name": volume }, "spec": spec })).await;
            world.patch(&format!("{attachments}/{volume}/status"), json!({ "status": { "attached": attached } })).await;
        }
        let spec = json!({ "volumeName": "used", "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
        world
            .create(
                "/api/v1/namespaces/default/persistentvolumeclaims",
                json!({ "metadata": { "name": "data" }, "spec": spec }),
            )
            .await;
        let volumes = json!([{ "name": "v", "persistentVolumeClaim": { "claimName": "data" } }]);
        let user = world.pod("disk-user", json!({ "nodeName": "disks", "volumes": volumes })).await;

        assert_eq!(world.cluster.volumes_detaching("disks").await.unwrap(), ["left"]);
        world.set_status(&user, json!({ "phase": "Failed" })).await;
        assert_eq!(world.cluster.volumes_detaching("disks").await.unwrap(), ["left", "used"]);
    });
}

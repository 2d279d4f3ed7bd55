//! One install, several clusters.

use loadline_tests::{
    Setup, World,
    objects::{filling, pool},
};
use serde_json::json;

#[tokio::test]
async fn a_cluster_that_is_down_or_misconfigured_holds_up_no_other() {
    let world = World::without_services(Setup { clusters: 2, ..Setup::default() }).await;
    let (second, second_plane) = (&world.clusters[1], world.sandbox.clusters()[1].control_plane());
    for cluster in &world.clusters {
        cluster.kube.create(pool("general", json!({ "sizes": [cluster.cloud.small] }))).await;
    }
    second.kube.create(filling("web", 2)).await;
    second_plane.stop_api_server();
    world.services.configure(|config| {
        let (mut no_kubeconfig, mut bad_cloud) = (config["clusters"][1].clone(), config["clusters"][1].clone());
        (no_kubeconfig["name"], no_kubeconfig["kubeconfig"]) = ("no-kubeconfig".into(), "missing-file".into());
        bad_cloud["name"] = "bad-cloud".into();
        world.cloud.config(&mut bad_cloud)["clusterId"] = "not an id".into();
        config["clusters"].as_array_mut().unwrap().splice(..0, [no_kubeconfig, bad_cloud]);
    });
    world.start_services().await;

    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;
    let logs = world.services.logs();
    for (cluster, cause) in [("no-kubeconfig", "missing-file"), ("bad-cloud", "clusterId")] {
        assert!(logs.lines().any(|line| line.contains(cluster) && line.contains(cause)), "{logs}");
    }
    assert!(second.cloud.writes().is_empty());

    second_plane.restart_api_server().await.unwrap();
    world.eventually("the second cluster's pods run", async || second.kube.running("web").await == 2).await;
    assert_eq!((world.cloud.ever_made().len(), second.cloud.ever_made().len()), (1, 2));

    // A cluster that could never be read has no journal to replay.
    world.services.configure(|config| drop(config["clusters"].as_array_mut().unwrap().remove(0)));
    world.finish().await;
}

//! An install that is given another cluster's `clusterId`, or another cluster's journal.

use loadline_sandbox::{PoolSpec, Provider};
use loadline_state::Role;
use loadline_tests::{
    Setup, World,
    objects::{filling, pool},
    on_each_cloud, services,
};
use serde_json::json;

on_each_cloud!(another_clusters_machines_are_left_alone_and_every_command_says_why);
async fn another_clusters_machines_are_left_alone_and_every_command_says_why(provider: Provider) {
    let mut world = World::without_services(Setup { clusters: 2, ..Setup::on(provider) }).await;
    let other = world.clusters.remove(1);
    let labels = [("loadline.dev/pool".to_owned(), "general".to_owned())].into();
    other.cloud.create_pool(PoolSpec { labels, ..PoolSpec::new("ll-general", other.cloud.small, 2) }).unwrap();
    let spec = json!({ "sizes": [world.cloud.small], "scaleUp": { "timeout": "1s" } });
    world.kube.create(pool("general", spec)).await;
    world.services.configure(|config| {
        let theirs = config["clusters"].as_array_mut().unwrap().remove(1);
        config["clusters"][0]["provider"] = theirs["provider"].clone();
    });
    services::ALL.into_iter().for_each(|role| world.services.start(role));
    world.kube.create(filling("web", 1)).await;

    let sentence = "None of the cloud's machines is a Node of this cluster";
    assert!(world.kube_event("web", "CloudUnavailable").await.contains(sentence));
    assert!(world.services.command(&["status"]).await.output.contains(sentence));
    let doctor = world.services.command(&["doctor"]).await;
    assert!(
        doctor.code == Some(1) && doctor.output.contains(&format!("WRONG identity  {sentence}")),
        "{}",
        doctor.output
    );
    assert!(other.cloud.writes().is_empty() && other.cloud.workers().len() == 2);
    world.finish().await;
}

#[tokio::test]
async fn a_journal_refuses_the_services_of_another_cluster() {
    let mut world = World::without_services(Setup { clusters: 2, ..Setup::default() }).await;
    let other = world.clusters.remove(1);
    let mut theirs = json!(null);
    world.services.configure(|config| theirs = config["clusters"].as_array_mut().unwrap().remove(1));
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    world.start_services().await;
    world.services.stop_all().await;
    world
        .eventually("the journal is read", async || {
            world.journal.stored().await.len() as u64 == world.journal.last_seq()
        })
        .await;
    let written = world.journal.last_seq();

    // With every lease free, and a retention that would empty the journal.
    let mut own = json!(null);
    world.services.configure(|config| {
        own = config.clone();
        theirs["name"] = config["clusters"][0]["name"].clone();
        (config["clusters"][0], config["nats"]["retention"]) = (theirs, "1s".into());
    });
    other.kube.create(filling("web", 1)).await;
    Role::ALL.into_iter().for_each(|role| world.services.start(role));
    let refusals = || world.services.logs().matches("the journal belongs to another cluster").count();
    world.eventually("each service is refused", async || refusals() >= Role::ALL.len()).await;
    let doctor = world.services.command(&["doctor"]).await.output;
    assert!(doctor.contains("WRONG journal   the journal belongs to another cluster"), "{doctor}");
    assert_eq!(world.journal.stored().await.len() as u64, written);
    assert!(world.cloud.writes().is_empty() && other.cloud.writes().is_empty());

    world.reconfigure(|config| *config = own).await;
    world.kube.create(filling("web", 1)).await;
    world.runs("web", 1).await;
    world.finish().await;
}

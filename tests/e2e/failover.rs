//! Replicas balance the leadership of the clusters, and fail over to each other.

mod lost_journal;

use futures::StreamExt;
use loadline_state::Role;
use loadline_tests::{
    Setup, TIMEOUT, World,
    faults::{self, replicas::Replicas},
    kube::items,
    on_each_cloud,
};
use serde_json::Value;

on_each_cloud!(every_guarantee_holds_through_a_short_storm_of_faults);
async fn every_guarantee_holds_through_a_short_storm_of_faults(provider: loadline_sandbox::Provider) {
    println!("{}", faults::run_storm(provider, 30, 1).await);
}

#[tokio::test]
async fn replicas_share_out_six_clusters_evenly_as_they_come_and_go() {
    let world = World::without_services(Setup { periods: &[("lease", "2s")], ..Setup::default() }).await;
    world.services.configure(|config| {
        config["nats"]["maxBytes"] = "8Mi".into();
        for number in 1..6 {
            let mut cluster = config["clusters"][0].clone();
            cluster["name"] = format!("also-{number}").into();
            config["clusters"].as_array_mut().unwrap().push(cluster);
        }
    });
    let mut replicas = Replicas::new(&world);
    replicas.start((Role::PodObserver, 0));
    for (number, shares) in [vec![6], vec![3, 3], vec![2, 2, 2]].into_iter().enumerate() {
        replicas.start((Role::Sizer, number));
        sizers_have(&world, &shares).await;
    }
    replicas.kill((Role::Sizer, 0));
    sizers_have(&world, &[3, 3]).await;
    replicas.stop_all().await;
    world.finish().await;
}

/// Waits until each replica leads so many clusters, according to their announcements.
async fn sizers_have(world: &World, shares: &[usize]) {
    let heard = world.nats.client().subscribe("loadline.peers.sizer").await.unwrap();
    let mut rounds =
        heard.map(|message| serde_json::from_slice::<Value>(&message.payload).unwrap()).chunks(shares.len());
    let even = async {
        while let Some(round) = rounds.next().await {
            let mut clusters: Vec<_> =
                round.iter().flat_map(|peer| items(&peer["active"])).map(Value::as_str).collect();
            clusters.sort_unstable();
            clusters.dedup();
            if clusters.len() == 6 && round.iter().map(|peer| items(&peer["active"]).len()).eq(shares.iter().copied()) {
                return;
            }
        }
        panic!("NATS has gone");
    };
    tokio::time::timeout(TIMEOUT, even).await.unwrap_or_else(|_| panic!("{}\nnever {shares:?}", world.diagnostics()));
}

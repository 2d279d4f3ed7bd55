//! The journal is restored from a backup, wiped, and filled, each in the middle of a purchase.

use std::{path::Path, process::Command, time::Duration};

use kube::{
    Api,
    api::{ApiResource, DynamicObject, PostParams},
};
use loadline_kube::crd::Tenant;
use loadline_sandbox::{PoolSpec, Sickness};
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, World,
    objects::{filling, pool},
};
use loadline_types::Money;
use serde_json::{Map, Value, json};

#[tokio::test]
async fn a_journal_that_is_restored_wiped_or_full_says_so_and_costs_no_node_reboot_or_spending() {
    let periods = &[("doubt", "2s"), ("reboot", "2s")];
    let world = World::start(Setup { periods, ..Setup::default() }).await;
    let unhealthy = open_shop(&world).await;
    world.cloud.set(|cloud| cloud.boot = Duration::from_secs(12));
    let (nats, backup) = (world.sandbox.nats(), world.sandbox.dir().join("backup"));
    let store = nats.store(0).unwrap();

    // The backup holds an approval that is carried out just after it.
    world.services.pause(Role::ScalerExecutor);
    let before = world.journal.last_seq();
    world.kube.scale("web", 2).await;
    world.recorded(before, "a purchase is approved", |event| matches!(event, Event::Approved { .. })).await;
    nats.kill(0);
    copy(store, &backup);
    nats.restart(0).await.unwrap();
    world.services.resume(Role::ScalerExecutor);
    // Only the executor is sure to have read past the backup. A service that has not has lost nothing.
    survives(&world, 2, 1, || {
        std::fs::remove_dir_all(store).unwrap();
        copy(&backup, store);
    })
    .await;

    world.kube.scale("web", 3).await;
    survives(&world, 3, 5, || std::fs::remove_dir_all(store).unwrap()).await;

    let spent = spent_by_status(&world).await;
    world.reconfigure(|config| config["nats"]["maxBytes"] = "1Mi".into()).await;
    world.kube.scale("web", 4).await;
    fill_the_journal(&world).await;
    world.reconfigure(|_| {}).await;
    ends_well(&world, 4, spent).await;

    assert_eq!(world.cloud.machines().iter().find(|machine| machine.name == unhealthy).unwrap().reboots, 1);
    assert!(world.cloud.deleted_machines().is_empty());
    world.finish().await;
}

/// A tenant with one dear node, beside a node that its one reboot has not cured. Gives that node.
async fn open_shop(world: &World) -> String {
    let sizes = json!([{ "name": world.cloud.small, "hourlyPrice": "3600" }]);
    world
        .kube
        .create(json!({ "kind": "SizeCatalog", "metadata": { "name": "dear" }, "spec": { "sizes": sizes } }))
        .await;
    // Its status is written whenever a hundredth of this has been spent, which is each second.
    let budget = json!({ "monthly": "100", "enforce": false });
    let spec = json!({ "org": "acme", "project": "shop", "namespaces": ["default"], "budget": budget });
    let tenant = json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "Tenant", "metadata": { "name": "shop" }, "spec": spec });
    tenants(world).create(&PostParams::default(), &serde_json::from_value(tenant).unwrap()).await.unwrap();
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small] }))).await;
    world.kube.create(filling("web", 1).in_pool("general")).await;

    let unhealthy = world.existing_pool(PoolSpec::new("ward", world.cloud.medium, 1)).await.remove(0);
    let repair = json!({ "after": "1s", "steps": ["Reboot"] });
    world
        .kube
        .create(pool("ward", json!({ "adopt": ["ward"], "scaleDown": { "policy": "Never" }, "repair": repair })))
        .await;
    world
        .eventually("it is seen well", async || {
            world.journal.state().health().get(&unhealthy).is_some_and(|health| health.was_ready)
        })
        .await;
    world.cloud.sicken(&unhealthy, Sickness { not_ready: true, lost_gpus: 0, cured_by_reboot: false }).unwrap();
    world.kube_event(&unhealthy, "RepairWithheld").await;
    world.runs("web", 1).await;
    unhealthy
}

fn tenants(world: &World) -> Api<DynamicObject> {
    Api::all_with(world.kube.client.clone(), &ApiResource::erase::<Tenant>(&()))
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-R").args([from, to]).status().unwrap().success());
}

async fn spent_by_status(world: &World) -> Money {
    let spent = async || {
        let spent: Money = tenants(world).get("shop").await.unwrap().data["status"]["spent"].as_str()?.parse().ok()?;
        (spent > Money::ZERO).then_some(spent)
    };
    world.eventually("the tenant has spent something", spent).await
}

/// Does harm to NATS's files while the last of so many nodes is booting. At least so many services must notice.
async fn survives(world: &World, nodes: usize, services: usize, harm: impl FnOnce()) {
    world.eventually("the node is ordered", async || bought(world) == nodes).await;
    let said = || world.services.logs().matches("became the leader, after the journal was wiped or restored").count();
    let (spent, said_before) = (spent_by_status(world).await, said());
    world.sandbox.nats().kill(0);
    harm();
    world.sandbox.nats().restart(0).await.unwrap();
    world.eventually("the services say so", async || said() >= said_before + services).await;
    ends_well(world, nodes, spent).await;
}

async fn ends_well(world: &World, nodes: usize, spent: Money) {
    world.runs("web", nodes).await;
    world.settles().await;
    let rested = async || {
        let state = world.journal.state();
        let withheld = state
            .health()
            .values()
            .any(|health| health.health_problem.as_ref().is_some_and(|it| it.withheld.is_some()));
        withheld && state.cloud().unknown_calls_until().is_none()
    };
    world.eventually("the cloud is trusted again, and the reboot is withheld", rested).await;
    assert_eq!(bought(world), nodes, "{}", world.diagnostics());
    let now = world
        .eventually("the status is written again", async || {
            Some(spent_by_status(world).await).filter(|now| *now != spent)
        })
        .await;
    assert!(now > spent, "the month's spending fell from {spent} to {now}\n{}", world.diagnostics());
}

fn bought(world: &World) -> usize {
    world.cloud.ever_made().iter().filter(|size| *size == world.cloud.small).count()
}

/// Each change of the namespace is some 40 KB of journal.
async fn fill_the_journal(world: &World) {
    let log = world.nats.journal(world.sandbox.cluster().name(), loadline_tests::TIMEOUT, false);
    let mut round = 0;
    world
        .eventually("the journal says that it is full, and has lost every takeover", async || {
            round += 1;
            let labels: Map<String, Value> =
                (0..300).map(|n| (format!("k{n:060}"), format!("v{round:060}").into())).collect();
            world.kube.patch("Namespace", "kube-public", json!({ "metadata": { "labels": labels } })).await;
            let stats = log.stats().await.unwrap();
            round > 40 && stats.messages < stats.last_seq && world.services.logs().contains("the journal is full")
        })
        .await;
}

//! Cluster API: a real API server, with a stand-in for the controllers.

use std::time::Duration;

use loadline_sandbox::{AutoScale, Effect, PoolSpec, Provider, Removal, Sickness, SoldOut, When};
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, World,
    cloud::Call,
    kube::text,
    objects::{filling, pool, workload},
};
use loadline_types::keys;
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const MARK: &str = "cluster.x-k8s.io/delete-machine";

async fn replicas(world: &World, deployment: &str) -> Value {
    world.kube.get("MachineDeployment", deployment).await["spec"]["replicas"].take()
}

/// Outside a rollout, each deleted machine was marked by loadline, and was empty.
fn assert_the_controllers_chose_nothing(world: &World) {
    for machine in world.cloud.deleted_machines().iter().filter(|it| it.removal != Some(Removal::Upgrade)) {
        let is_ours = machine.removal == Some(Removal::ById) && machine.pods_at_deletion.is_empty();
        assert!(is_ours, "{machine:?}\n{}", world.diagnostics());
    }
}

#[tokio::test]
async fn the_cheapest_machine_deployment_that_fits_grows_from_zero_and_goes_back() {
    let world = World::start(Setup::on(Provider::ClusterApi)).await;
    world.existing_pool(PoolSpec::new("arm", "arm", 0)).await;
    let labels = [(ZONE.to_owned(), "b".to_owned())].into();
    world.existing_pool(PoolSpec { labels, ..PoolSpec::new("zone-b", "medium", 0) }).await;
    let is_arm = async || world.journal.state().inventory.sizes.get("arm").is_some_and(|size| !size.labels.is_empty());
    world.eventually("its template has a status", is_arm).await;
    // Only a catalogue tells this one's label.
    let labels = [("disk".to_owned(), "ssd".to_owned())].into();
    world.existing_pool(PoolSpec { labels, ..PoolSpec::new("ssd", "large", 0) }).await;
    let annotations = json!({ "capacity.cluster-autoscaler.kubernetes.io/labels": null });
    world.kube.patch("MachineDeployment", "ssd", json!({ "metadata": { "annotations": annotations } })).await;
    let stated = json!({ "sizes": [{ "name": "ssd", "labels": { "disk": "ssd" } }] });
    world.kube.create(json!({ "kind": "SizeCatalog", "metadata": { "name": "stated" }, "spec": stated })).await;
    let adopt = ["small", "medium", "large", "arm", "zone-b", "ssd"];
    let eager = json!({ "policy": "WhenEmpty", "after": "1s", "atOnce": 4 });
    world.kube.create(pool("general", json!({ "adopt": adopt, "scaleDown": eager }))).await;

    let apps = [
        ("web", filling("web", 1), "small"),
        ("port", filling("port", 1).selecting(keys::ARCH, "arm64"), "arm"),
        ("zonal", filling("zonal", 1).selecting(ZONE, "b"), "zone-b"),
        ("big", workload("big", 1, "6", "4Gi").selecting("disk", "ssd"), "ssd"),
    ];
    for (app, deployment, cheapest) in apps.clone() {
        world.kube.create(deployment).await;
        world.runs(app, 1).await;
        let node = world.kube.nodes_of(app).await.pop_first().unwrap();
        assert!(node.starts_with(cheapest), "{app} is on {node}\n{}", world.diagnostics());
    }
    world.settles().await;
    assert_eq!(world.cloud.ever_made(), ["small", "arm", "medium", "large"], "{}", world.diagnostics());

    for (app, ..) in apps {
        world.kube.scale(app, 0).await;
    }
    world.eventually("only the system node is left", async || world.cloud.workers().is_empty()).await;
    for deployment in adopt {
        assert_eq!(replicas(&world, deployment).await, 0);
    }
    assert_the_controllers_chose_nothing(&world);
    world.finish().await;
}

#[tokio::test]
async fn a_machine_that_hangs_is_given_up_and_a_dead_one_is_replaced() {
    let world = World::start(Setup { periods: &[("drain", "10s")], ..Setup::on(Provider::ClusterApi) }).await;
    world.cloud.set(|cloud| cloud.sold_out.insert("small".into(), SoldOut::Stuck));
    let spec = json!({ "adopt": ["small", "medium"], "scaleUp": { "timeout": "15s" }, "repair": { "after": "1s" } });
    world.kube.create(pool("general", spec)).await;
    world.kube.create(filling("web", 1)).await;
    let message = world.kube_event("web", "PurchaseFailed").await;
    assert!(message.contains(world.cloud.sold_out_says), "{message}");
    world.runs("web", 1).await;
    world.eventually("the hanging machine is gone", async || world.cloud.workers().len() == 1).await;
    assert_eq!(replicas(&world, "small").await, 0);
    world.settles().await;

    let node = world.cloud.workers().remove(0).name;
    world.cloud.sicken(&node, Sickness { not_ready: true, lost_gpus: 0, cured_by_reboot: true }).unwrap();
    let is_gone = async || world.cloud.workers().iter().all(|machine| machine.name != node);
    world.eventually("the dead machine is deleted", is_gone).await;
    world.runs("web", 1).await;
    world.settles().await;
    assert_eq!(world.cloud.ever_made(), ["small", "medium", "medium"], "{}", world.diagnostics());
    assert!(world.cloud.deleted_machines().iter().all(|machine| machine.removal == Some(Removal::ById)));

    // A Machine that stays would take the place of a new one, so the next pod gets another MachineDeployment.
    world.cloud.set(|cloud| cloud.deletions_hang = true);
    let spec = json!({ "adopt": ["medium", "large"], "scaleDown": { "after": "0s" } });
    let before = world.journal.last_seq();
    world.kube.patch("CapacityPool", "general", json!({ "spec": spec })).await;
    world.kube.scale("web", 0).await;
    world.recorded(before, "the delete is taken", |event| matches!(event, Event::Deleted(_))).await;
    world.throughout(Duration::from_secs(11), "the machine stays", async || world.cloud.workers().len() == 1).await;
    world.kube.scale("web", 1).await;
    world.runs("web", 1).await;
    assert_eq!((replicas(&world, "medium").await, replicas(&world, "large").await), (0.into(), 1.into()));
    world.finish().await;
}

#[tokio::test]
async fn a_lost_reply_a_late_call_and_a_rollout_in_a_scale_down_take_no_second_node() {
    let periods = &[("doubt", "2s"), ("afterUpgrade", "1s")];
    let world = World::start(Setup { periods, ..Setup::on(Provider::ClusterApi) }).await;
    world.cloud.set(|cloud| cloud.deletion = Duration::from_secs(3));
    world.existing_pool(PoolSpec::new("old", "small", 5)).await;
    world.kube.create(filling("web", 4)).await;
    world.runs("web", 4).await;
    let has = async |count: usize| {
        world.eventually(&format!("{count} machines are left"), async || world.cloud.workers().len() == count).await;
        world.runs("web", count).await;
        world.settles().await;
        assert_eq!(replicas(&world, "old").await, count, "{}", world.diagnostics());
        assert_the_controllers_chose_nothing(&world);
    };

    world.cloud.inject_once(Call::DeleteNode, Effect::LoseReply);
    world.kube.create(pool("old", json!({ "adopt": ["old"], "scaleDown": { "after": "0s" } }))).await;
    world.recorded(0, "the delete is in doubt", |event| matches!(event, Event::DeleteUnclear { .. })).await;
    has(4).await;

    // The call outlives its process, and arrives when the count is wanted again.
    let late = world.cloud.inject_once(Call::DeleteNode, Effect::Hold(When::Before));
    world.kube.scale("web", 3).await;
    late.hit().await;
    world.services.kill(Role::ScalerExecutor);
    world.services.start(Role::ScalerExecutor);
    has(3).await;
    world.kube.scale("web", 4).await;
    world.runs("web", 4).await;
    world.settles().await;
    let arrival = world.cloud.next_call(Call::DeleteNode);
    late.clear();
    assert_eq!(arrival.await.status, 409);
    has(4).await;

    // The rollout begins between the mark and the count.
    let held = world.cloud.inject_once(Call::DeleteNode, Effect::Hold(When::Before));
    world.kube.scale("web", 3).await;
    held.hit().await;
    let template = json!({ "spec": { "version": "v1.34.4" } });
    world.kube.patch("MachineDeployment", "old", json!({ "spec": { "template": template } })).await;
    let arrival = world.cloud.next_call(Call::DeleteNode);
    held.clear();
    assert_eq!(arrival.await.status, 409);
    let is_done = async || {
        let machines = world.kube.list("Machine").await;
        let own: Vec<_> = machines.iter().filter(|it| text(&it["metadata"]["name"]).starts_with("old")).collect();
        own.len() == 3 && own.iter().all(|machine| machine["spec"]["version"] == "v1.34.4")
    };
    world.eventually("the rollout and the scale-down are over", is_done).await;
    has(3).await;
    assert!(world.kube.list("Machine").await.iter().all(|it| it["metadata"]["annotations"][MARK].is_null()));
    world.finish().await;
}

#[tokio::test]
async fn an_operator_fills_in_the_prices_and_switches_over_from_cluster_autoscaler() {
    let world = World::start(Setup::on(Provider::ClusterApi)).await;
    let bounds = Some(AutoScale { min: 1, max: 4 });
    world.existing_pool(PoolSpec { auto_scale: bounds, ..PoolSpec::new("web", "small", 1) }).await;
    world.kube.delete("SizeCatalog", "sandbox").await;
    world.kube.create(filling("web", 2)).await;

    let printed = world.services.command(&["init"]).await.output;
    let draft = r#"- { name: "web", hourlyPrice: "?" }"#;
    assert!(printed.contains(draft) && printed.contains("ignoreAutoscalerAnnotations=true"), "{printed}");
    assert!(printed.contains("adopt: [\"web\"]\n  minNodes: 1\n  maxNodes: 4"), "{printed}");
    let doctor = world.services.command(&["doctor"]).await.output;
    assert!(doctor.contains(draft), "{doctor}");
    for object in serde_saphyr::from_multiple::<Value>(&printed.replace("\"?\"", "\"0.02\"")).unwrap() {
        if object["kind"] == "SizeCatalog" || object["metadata"]["name"] == "web" {
            world.kube.create(object).await;
        }
    }
    world.kube_event("web", "OtherAutoscaler").await;
    assert!(world.cloud.writes().is_empty());

    let cut_over = |config: &mut Value| {
        world.cloud.config(&mut config["clusters"][0])["ignoreAutoscalerAnnotations"] = true.into();
    };
    world.reconfigure(cut_over).await;
    world.runs("web", 2).await;
    assert_eq!(replicas(&world, "web").await, 2);
    let doctor = world.services.command(&["doctor"]).await;
    assert_eq!(doctor.code, Some(0), "{}", doctor.output);
    world.finish().await;
}

//! The emulator's API, with no Kubernetes.

use std::collections::BTreeSet;
use std::time::Duration;

use loadline_sandbox::{AutoScale, MachineState, PoolSpec, Removal, Sickness, SoldOut};
use serde_json::json;

use crate::support::{Caller, eventually};

const SMALL: &str = "s-2vcpu-4gb";
const NEVER: Duration = Duration::MAX;

#[tokio::test]
async fn it_starts_with_one_tainted_system_node_and_a_quota_of_500() {
    let api = Caller::standalone().await;
    let cluster = api.get("").await.body["kubernetes_cluster"].take();
    assert_eq!(cluster["status"]["state"], "running");
    let [pool] = cluster["node_pools"].as_array().unwrap().as_slice() else { panic!("{cluster}") };
    assert_eq!(
        [&pool["name"], &pool["size"], &pool["nodes"][0]["status"]["state"]],
        ["system", "s-1vcpu-2gb", "running"]
    );
    assert_eq!(pool["taints"], json!([{ "key": "CriticalAddonsOnly", "value": "true", "effect": "NoSchedule" }]));
    assert_eq!(api.get("/v2/account").await.body["account"]["droplet_limit"], 500);
    assert_eq!(api.get("/v2/droplets?per_page=1").await.body["meta"]["total"], 1);
    assert_eq!(api.get("/v2/kubernetes/clusters/other/node_pools").await.body["id"], "not_found");
    assert_eq!(api.cloud.bill(), 10_000, "a node costs at least a cent");
}

#[tokio::test]
async fn sizes_span_pages_even_when_200_are_asked_for() {
    let api = Caller::standalone().await;
    assert_eq!(api.get("/v2/sizes").await.body["sizes"].as_array().unwrap().len(), 20);
    api.cloud.set(|cloud| cloud.page_size = 7);
    let (mut sizes, mut pages, mut next) = (Vec::new(), 0, Some("/v2/sizes?per_page=200".to_owned()));
    while let Some(path) = next {
        let page = api.get(&path).await.body;
        sizes.extend(page["sizes"].as_array().unwrap().clone());
        next = page["links"]["pages"]["next"].as_str().map(|url| url.replace(api.cloud.url(), ""));
        pages += 1;
    }
    assert_eq!((pages, sizes.len()), (4, 27));
    let hourly = |slug: &str| sizes.iter().find(|size| size["slug"] == slug).unwrap()["price_hourly"].clone();
    assert_eq!([hourly(SMALL), hourly("s-4vcpu-8gb"), hourly("gpu-h100x8-640gb")], [0.03571, 0.07143, 31.12]);
    assert_eq!(api.get("/v2/kubernetes/options").await.body["options"]["sizes"].as_array().unwrap().len(), 26);
}

#[tokio::test]
async fn a_new_machine_has_no_name_or_droplet_id_and_an_order_can_arrive_staggered() {
    let api = Caller::standalone().await;
    api.cloud.set(|cloud| cloud.stagger = NEVER);
    let created = api.create("web", SMALL, 3).await;
    assert_eq!(created.status, 201);
    for node in created.body["node_pool"]["nodes"].as_array().unwrap() {
        assert_eq!(node["status"]["state"], "provisioning");
        assert_eq!([&node["name"], &node["droplet_id"]].map(|text| text.as_str().unwrap().trim()), ["", ""]);
    }
    let nodes = api.get(&api.pool_path("web")).await.body["node_pool"]["nodes"].take();
    assert_eq!([0, 1].map(|index| &nodes[index]["status"]["state"]), ["running", "provisioning"]);
    let droplet = api.get(&format!("/v2/droplets/{}", nodes[0]["droplet_id"].as_str().unwrap())).await;
    assert_eq!(droplet.body["droplet"]["name"], nodes[0]["name"]);
}

#[tokio::test]
async fn an_update_replaces_what_it_sends_and_keeps_the_rest() {
    let api = Caller::standalone().await;
    let taints = json!([{ "key": "tier", "value": "web", "effect": "NoSchedule" }]);
    let pool = json!({ "name": "web", "size": SMALL, "count": 1, "labels": { "tier": "web" }, "taints": taints });
    api.call("POST", "node_pools", pool).await;
    let template = api.get("node_pools_template/web").await.body["template"].take();
    assert_eq!(template["taints"], json!(["tier=web:NoSchedule"]));
    assert_eq!(template["allocatable"], json!({ "cpu": 2, "cpu_milli_cores": 1900, "memory": "3003Mi", "pods": 110 }));

    let grown = api.resize("web", 2).await;
    assert_eq!((grown.status, &grown.body["node_pool"]["taints"]), (202, &taints));
    assert_eq!(grown.body["node_pool"]["labels"]["tier"], "web");
    api.cloud.set(|cloud| cloud.wipe_omitted = true);
    api.call("PUT", &api.pool_path("web"), json!({ "taints": [] })).await;
    assert_eq!(api.cloud.pool("web").unwrap().spec, PoolSpec::new("web", SMALL, 2));
}

#[tokio::test]
async fn a_bad_pool_is_refused_and_changes_nothing() {
    let api = Caller::standalone().await;
    api.cloud.set(|cloud| cloud.refuse_empty_new_pools = true);
    let cases = [
        ("name", json!("system"), "already exists"),
        ("name", json!("Wéb"), "invalid pool name"),
        ("size", json!("s-1vcpu-1gb"), "invalid size"),
        ("count", json!(-1), "invalid request body"),
        ("count", json!(0), "at least 1"),
        ("count", json!(null), "required"),
        ("count", json!(u32::MAX), "droplet limit"),
        ("tags", json!(["k8s:mine"]), "invalid tag"),
        ("labels", json!({ "a": "b c" }), "invalid label"),
        ("taints", json!([{ "key": "a", "effect": "Maybe" }]), "invalid taint"),
    ];
    for (field, value, expected) in cases {
        let mut pool = json!({ "name": "web", "size": SMALL, "count": 1 });
        pool[field] = value;
        let reply = api.call("POST", "node_pools", pool).await;
        assert!(reply.refusal().contains(expected), "{field}: {reply:?}");
    }
    assert_eq!(api.cloud.all_machines().len(), 1);
}

#[tokio::test]
async fn the_quota_counts_every_machine_of_the_account() {
    let api = Caller::standalone().await;
    api.cloud.set(|cloud| cloud.quota = 3);
    assert_eq!(api.create("web", SMALL, 2).await.status, 201);
    assert!(api.resize("web", 5).await.refusal().contains("3 additional nodes: not enough available droplet limit"));
    api.cloud.set(|cloud| cloud.quota = 1);
    assert_eq!(api.resize("web", 1).await.status, 202, "shrinking needs no quota");
}

#[tokio::test]
async fn a_sold_out_size_is_refused_or_never_arrives() {
    let api = Caller::standalone().await;
    let sold_out = [("c-2", SoldOut::Refused), ("c-4", SoldOut::Stuck), ("c-8", SoldOut::Failed)];
    api.cloud.set(|cloud| cloud.sold_out = sold_out.map(|(size, how)| (size.to_owned(), how)).into());
    assert!(api.create("refused", "c-2", 1).await.refusal().contains("c-2 is not available"));
    api.create("stuck", "c-4", 1).await;
    api.create("failed", "c-8", 1).await;
    let pools = api.get("node_pools").await.body["node_pools"].take();
    assert_eq!([1, 2].map(|index| &pools[index]["nodes"][0]["status"]["state"]), ["provisioning", "error"]);
    assert!(api.get("status_messages").await.body["messages"][0]["message"].as_str().unwrap().contains("c-8"));
    api.delete(&api.node_path("stuck", 0)).await;
    api.settled("stuck", 0).await;
}

#[tokio::test]
async fn deleting_a_node_lowers_the_count_once_and_replacing_one_keeps_it() {
    let api = Caller::standalone().await;
    api.create("web", SMALL, 3).await;
    api.cloud.set(|cloud| cloud.deletions_hang = true);
    let first = api.node_path("web", 0);
    for _ in 0..2 {
        assert_eq!((api.delete(&first).await.status, api.count("web")), (202, 2));
    }
    api.delete(&format!("{}?replace=1&skip_drain=1", api.node_path("web", 1))).await;
    assert_eq!((api.count("web"), api.cloud.pool("web").unwrap().machines.len()), (2, 4));

    api.cloud.set(|cloud| cloud.deletions_hang = false);
    api.settled("web", 2).await;
    assert_eq!(api.delete(&first).await.status, 404);
    let removals: Vec<_> = api.cloud.all_machines().iter().map(|machine| machine.removal).collect();
    assert_eq!(removals, [None, Some(Removal::ById), Some(Removal::Replaced), None, None]);
}

#[tokio::test]
async fn where_the_count_falls_late_lowering_it_meanwhile_takes_a_second_node() {
    let api = Caller::standalone().await;
    api.create("web", SMALL, 3).await;
    api.cloud.set(|cloud| (cloud.count_falls_late, cloud.deletions_hang) = (true, true));
    api.delete(&api.node_path("web", 0)).await;
    assert_eq!((api.count("web"), api.cloud.all_machines().len()), (3, 4));
    api.resize("web", 2).await;
    api.cloud.set(|cloud| cloud.deletions_hang = false);
    api.settled("web", 1).await;
    assert_eq!(api.count("web"), 1);
}

#[tokio::test]
async fn the_last_worker_cannot_be_removed_in_any_way() {
    let api = Caller::standalone().await;
    let (node, pool) = (api.node_path("system", 0), api.pool_path("system"));
    for reply in [api.delete(&node).await, api.delete(&pool).await, api.resize("system", 0).await] {
        assert!(reply.refusal().contains("at least one worker"));
    }
    api.create("web", SMALL, 1).await;
    assert_eq!(api.delete(&pool).await.status, 204);
    eventually("the pool is gone", async || api.get(&pool).await.status == 404).await;
}

#[tokio::test]
async fn the_console_changes_pools_without_a_call_and_the_autoscaler_keeps_its_bounds() {
    let api = Caller::standalone().await;
    let auto_scale = Some(AutoScale { min: 2, max: 4 });
    api.cloud.create_pool(PoolSpec { auto_scale, ..PoolSpec::new("auto", SMALL, 0) }).unwrap();
    api.settled("auto", 2).await;
    api.cloud.set_count("auto", 9).unwrap();
    api.cloud.remove_node(&api.cloud.machines()[1].name).unwrap();
    api.settled("auto", 3).await;
    assert!(api.cloud.exchanges().is_empty());
    let pool = api.get(&api.pool_path("auto")).await.body["node_pool"].take();
    assert_eq!(json!([pool["auto_scale"], pool["min_nodes"], pool["max_nodes"]]), json!([true, 2, 4]));
    assert_eq!(api.cloud.remove_node("auto").unwrap_err().to_string(), "there is no node \"auto\"");
}

#[tokio::test]
async fn a_power_cycle_can_be_polled_and_cures_only_what_it_can() {
    let api = Caller::standalone().await;
    let machine = api.cloud.machines().remove(0);
    let actions = format!("/v2/droplets/{}/actions", machine.number);
    api.cloud.set(|cloud| cloud.reboot = Duration::from_millis(100));
    for cured_by_reboot in [false, true] {
        api.cloud.sicken(&machine.name, Sickness { not_ready: true, cured_by_reboot, ..Default::default() }).unwrap();
        let action = api.call("POST", &actions, json!({ "type": "power_cycle" })).await.body["action"].take();
        assert_eq!((&action["status"], &action["completed_at"]), (&json!("in-progress"), &json!(null)));
        let poll = format!("{actions}/{}", action["id"]);
        eventually("it is done", async || api.get(&poll).await.body["action"]["status"] == "completed").await;
        assert_eq!(api.cloud.machines()[0].sickness.not_ready, !cured_by_reboot);
    }
    assert_eq!(api.cloud.machines()[0].reboots, 2);
}

#[tokio::test]
async fn an_upgrade_replaces_every_machine_with_at_most_ten_extra() {
    let api = Caller::standalone().await;
    api.create("web", SMALL, 24).await;
    api.cloud.set(|cloud| cloud.deletions_hang = true);
    api.cloud.upgrade(Duration::ZERO).unwrap();
    let deleting = || api.cloud.machines().iter().filter(|machine| machine.state == MachineState::Deleting).count();
    eventually("the first ten are replaced", async || deleting() == 10).await;
    assert_eq!((api.cloud.machines().len(), api.count("web")), (35, 24));
    assert_eq!(api.get("").await.body["kubernetes_cluster"]["status"]["state"], "upgrading");

    api.cloud.set(|cloud| cloud.deletions_hang = false);
    eventually("the upgrade is over", async || !api.cloud.is_upgrading()).await;
    api.settled("web", 24).await;
    assert_eq!(api.cloud.deleted_machines().len(), 25);
    assert_eq!(api.cloud.all_machines().into_iter().map(|machine| machine.name).collect::<BTreeSet<_>>().len(), 50);
}

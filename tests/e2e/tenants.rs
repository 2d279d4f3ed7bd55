//! Budgets with the API server calling the webhook.

mod scheduler;

use std::collections::BTreeMap;

use k8s_openapi::api::{
    admissionregistration::v1::MutatingWebhookConfiguration,
    core::v1::{Event as KubeEvent, Pod},
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, ListParams, Patch, PatchParams, PostParams},
};
use loadline_kube::crd::Tenant;
use loadline_sandbox::Port;
use loadline_state::{Event, Role, tenancy::TenancyEvent};
use loadline_tests::{
    Setup, World,
    kube::{is_ready, items, text},
    objects::{filling, pool, workload},
};
use loadline_types::{Money, keys, tenant::TenantId};
use serde_json::{Value, json};

fn tenants(world: &World) -> Api<DynamicObject> {
    Api::all_with(world.kube.client.clone(), &ApiResource::erase::<Tenant>(&()))
}

/// `acme/<name>`, with the namespace of its name, which opts in to the webhook.
async fn add_tenant(world: &World, name: &str, budget: Value) {
    world
        .kube
        .create(json!({ "kind": "Namespace", "metadata": { "name": name, "labels": { keys::ADMISSION: "gate" } } }))
        .await;
    let spec = json!({ "org": "acme", "project": name, "namespaces": [name], "budget": budget });
    let tenant =
        json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "Tenant", "metadata": { "name": name }, "spec": spec });
    tenants(world).create(&PostParams::default(), &serde_json::from_value(tenant).unwrap()).await.unwrap();
}

async fn set_hourly(world: &World, tenant: &str, hourly: Money) {
    let patch = Patch::Merge(json!({ "spec": { "budget": { "hourly": hourly.to_string() } } }));
    tenants(world).patch(tenant, &PatchParams::default(), &patch).await.unwrap();
}

fn within(namespace: &str, object: impl Into<Value>) -> Value {
    let mut object = object.into();
    object["metadata"]["namespace"] = namespace.into();
    object
}

async fn pods(world: &World, namespace: &str, app: &str) -> Vec<Value> {
    let api = Api::<Pod>::namespaced(world.kube.client.clone(), namespace);
    api.list(&ListParams::default().labels(&format!("app={app}"))).await.unwrap().iter().map(|pod| json!(pod)).collect()
}

async fn runs(world: &World, namespace: &str, app: &str, count: usize) {
    let running = async || pods(world, namespace, app).await.iter().filter(|pod| is_ready(pod)).count() == count;
    world.eventually(&format!("{count} of {namespace}/{app} run"), running).await;
}

async fn kube_event(world: &World, namespace: &str, reason: &str) -> String {
    let (api, params) = (
        Api::<KubeEvent>::namespaced(world.kube.client.clone(), namespace),
        ListParams::default().fields(&format!("reason={reason}")),
    );
    world
        .eventually(&format!("{namespace} has the Event {reason}"), async || {
            api.list(&params).await.unwrap().items.pop()?.message
        })
        .await
}

/// The pod as the API server would store it.
async fn admitted(world: &World, namespace: &str) -> Option<Value> {
    let pod = serde_json::from_value(filling("probe", 1).pod()).unwrap();
    let params = PostParams { dry_run: true, ..PostParams::default() };
    Api::<Pod>::namespaced(world.kube.client.clone(), namespace).create(&params, &pod).await.ok().map(|pod| json!(pod))
}

async fn register_webhook(world: &World, port: &Port) {
    let webhook = json!({
        "name": "gate.loadline.dev",
        "clientConfig": { "url": format!("https://{}/gate", port.address()) },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"] }],
        "namespaceSelector": { "matchLabels": { keys::ADMISSION: "gate" } },
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 30,
    });
    let configuration =
        serde_json::from_value(json!({ "metadata": { "name": "loadline" }, "webhooks": [webhook] })).unwrap();
    Api::<MutatingWebhookConfiguration>::all(world.kube.client.clone())
        .create(&PostParams::default(), &configuration)
        .await
        .unwrap();
    let webhook = json!({ "listen": port.address().to_string(), "configuration": "loadline" });
    world.services.configure(|config| config["clusters"][0]["tenants"] = json!({ "webhook": webhook }));
}

async fn webhook_answers(world: &World) {
    let complete = async || {
        let spec = admitted(world, "lab").await.unwrap_or_default()["spec"].take();
        spec["schedulingGates"][0]["name"] == keys::BUDGET_GATE
            && items(&spec["tolerations"]).iter().any(|it| it["value"] == "lab")
    };
    world.eventually("the webhook adds the gate and the toleration", complete).await;
}

fn rate(world: &World, project: &str) -> Money {
    world.journal.state().budget_status(&TenantId::new("acme", project)).rate
}

#[tokio::test]
async fn one_tenant_runs_out_and_waits_while_the_other_runs_and_no_budget_causes_an_outage() {
    let (world, port) = (World::without_services(Setup::default()).await, Port::reserve().unwrap());
    register_webhook(&world, &port).await;
    add_tenant(&world, "shop", json!({ "hourly": "0.08", "monthly": "500" })).await;
    add_tenant(&world, "lab", json!({ "hourly": "5" })).await;
    let small = world.cloud.small;
    world.kube.create(pool("general", json!({ "sizes": [small] }))).await;
    world.kube.create(pool("own", json!({ "sizes": [small], "tenant": "lab" }))).await;
    assert!(
        admitted(&world, "lab").await.unwrap()["spec"]["schedulingGates"].is_null(),
        "loadline is down, and pods are made"
    );
    world.start_services().await;
    webhook_answers(&world).await;
    let price = world.journal.state().inventory.sizes[small].price.unwrap();

    // Both burst. The pods of lab claim to be shop's.
    let mut train = within("lab", filling("train", 3).in_pool("own"));
    train["spec"]["template"]["metadata"]["labels"] =
        json!({ "app": "train", keys::ORG: "acme", keys::PROJECT: "shop", keys::TENANT: "shop" });
    let mut web = within("shop", filling("web", 4));
    web["spec"]["strategy"] = json!({ "rollingUpdate": { "maxSurge": 2, "maxUnavailable": 0 } });
    tokio::join!(world.kube.create(web), world.kube.create(train));
    runs(&world, "lab", "train", 3).await;
    runs(&world, "shop", "web", 2).await;
    let message = kube_event(&world, "shop", "OverBudget").await;
    let figures = ["limited to $0.08 an hour (budget.hourly)", &format!("this pod needs about ${price} an hour")];
    assert!(figures.iter().all(|figure| message.contains(figure)), "{message}");
    world.settles().await;
    let gated =
        pods(&world, "shop", "web").await.iter().filter(|pod| !pod["spec"]["schedulingGates"].is_null()).count();
    assert_eq!((gated, world.cloud.ever_made().len()), (2, 5), "{}", world.diagnostics());
    assert_eq!([rate(&world, "shop"), rate(&world, "lab")], [price.times(2), price.times(3)]);
    assert!(kube_event(&world, "default", "NearLimit").await.contains("tenant shop"));
    let shown = async || {
        let status = tenants(&world).get("shop").await.unwrap().data["status"].take();
        (status["rate"] == price.times(2).to_string()).then_some(status)
    };
    let status = world.eventually("the status shows the rate", shown).await;
    let reasons: Vec<String> =
        items(&status["conditions"]).iter().map(|condition| text(&condition["reason"])).collect();
    assert_eq!(reasons, ["Ready", "Gated", "NearLimit"]);
    assert_eq!(
        [&status["spent"], &status["left"]].map(|it| text(it).parse::<Money>().unwrap()).into_iter().sum::<Money>(),
        "500".parse().unwrap()
    );
    let own = world.journal.buys_since(0).into_iter().find(|buy| buy.pool == "own").unwrap().node_pool;
    assert_eq!(world.cloud.pool(&own).unwrap().spec.tags, ["loadline", "loadline-org:acme", "loadline-project:lab"]);

    set_hourly(&world, "shop", price.times(4)).await;
    runs(&world, "shop", "web", 4).await;

    set_hourly(&world, "shop", Money::ZERO).await;
    kube_event(&world, "default", "Overdrawn").await;
    let deployments = Api::<k8s_openapi::api::apps::v1::Deployment>::namespaced(world.kube.client.clone(), "shop");
    let release = json!({ "spec": { "template": { "metadata": { "labels": { "release": "2" } } } } });
    deployments.patch("web", &PatchParams::default(), &Patch::Merge(release)).await.unwrap();
    let rolled_out = async || {
        let pods = pods(&world, "shop", "web").await;
        pods.len() == 4 && pods.iter().all(|pod| is_ready(pod) && pod["metadata"]["labels"]["release"] == "2")
    };
    world.eventually("the overdrawn tenant's rollout is complete", rolled_out).await;
    kube_event(&world, "shop", "BudgetException").await;

    let cost = world.services.command(&["cost", "-o", "json"]).await;
    let report: Value = serde_json::from_str(&cost.output).expect(&cost.output);
    let total = |row: &Value| text(&row["total"]).parse::<Money>().unwrap();
    let rows: BTreeMap<String, Money> =
        items(&report["rows"]).iter().map(|row| (text(&row["name"]), total(row))).collect();
    assert!(rows["acme/shop"] > Money::ZERO && rows["acme/lab"] > Money::ZERO, "{rows:?}");
    assert_eq!(rows.into_values().sum::<Money>(), total(&report["sum"]));

    // Once pods are trusted, their labels count. The new replica's certificate needs no step either.
    world.reconfigure(|config| config["clusters"][0]["tenants"]["trustPods"] = json!({ "enabled": true })).await;
    world.eventually("lab pays only for its idle room", async || rate(&world, "lab") < price).await;
    webhook_answers(&world).await;

    // As cert-manager would do it: files, and a caBundle that someone else keeps.
    let (issued, folder) =
        (rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap(), tempfile::tempdir().unwrap());
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| folder.path().join(name));
    let webhook = json!({ "listen": port.address().to_string(), "certFile": certificate, "keyFile": key });
    world.services.stop(Role::QuotaGate).await;
    world.services.configure(|config| config["clusters"][0]["tenants"]["webhook"] = webhook);
    world.services.start(Role::QuotaGate);
    let bundle = k8s_openapi::ByteString(issued.cert.pem().into_bytes());
    let patch = Patch::Strategic(
        json!({ "webhooks": [{ "name": "gate.loadline.dev", "clientConfig": { "caBundle": bundle } }] }),
    );
    Api::<MutatingWebhookConfiguration>::all(world.kube.client.clone())
        .patch("loadline", &PatchParams::default(), &patch)
        .await
        .unwrap();
    std::fs::write(certificate, issued.cert.pem()).unwrap();
    std::fs::write(key, issued.signing_key.serialize_pem()).unwrap();
    webhook_answers(&world).await;
    world.finish().await;
}

async fn enforced_is(world: &World, tenant: &str, reason: &str) {
    let shown = async || {
        let status = tenants(world).get(tenant).await.unwrap().data["status"].take();
        items(&status["conditions"]).iter().any(|it| it["type"] == "Enforced" && it["reason"] == reason)
    };
    world.eventually(&format!("Enforced has the reason {reason}"), shown).await;
}

#[tokio::test]
async fn no_pod_is_stranded_while_the_webhook_or_the_observer_is_away_and_a_missing_webhook_shows() {
    let setup = Setup { periods: &[("stale", "10s")], ..Setup::default() };
    let (world, port) = (World::without_services(setup).await, Port::reserve().unwrap());
    register_webhook(&world, &port).await;
    add_tenant(&world, "lab", json!({ "hourly": "5" })).await;
    world.kube.create(pool("own", json!({ "sizes": [world.cloud.small], "tenant": "lab" }))).await;
    world.kube.create(within("lab", filling("early", 1).in_pool("own").pod())).await;
    world.start_services().await;
    runs(&world, "lab", "early", 1).await;
    webhook_answers(&world).await;
    enforced_is(&world, "lab", "OwnPool").await;

    // Neither its priority nor its size in a review, where each `<` takes six bytes, keeps the gate off.
    let bulky = workload("bulky", 1, "1m", "1Mi").with_container("args", json!(["<".repeat(1 << 20)]));
    let bulky = serde_json::from_value(bulky.with("priorityClassName", "system-node-critical".into()).pod()).unwrap();
    let params = PostParams { dry_run: true, ..PostParams::default() };
    let stored = Api::<Pod>::namespaced(world.kube.client.clone(), "lab").create(&params, &bulky).await.unwrap();
    assert_eq!(json!(stored)["spec"]["schedulingGates"][0]["name"], keys::BUDGET_GATE);

    let mark = world.journal.last_seq();
    world.services.stop(Role::PodObserver).await;
    world.kube.create(within("lab", workload("unseen", 2, "1m", "1Mi"))).await;
    runs(&world, "lab", "unseen", 2).await;
    let failed_open = |event: &Event| matches!(event, Event::Tenancy(TenancyEvent::FailedOpen { .. }));
    world.recorded(mark, "the unchecked pods are journalled", failed_open).await;
    world.services.start(Role::PodObserver);

    let webhooks = Api::<MutatingWebhookConfiguration>::all(world.kube.client.clone());
    webhooks.delete("loadline", &Default::default()).await.unwrap();
    enforced_is(&world, "lab", "NoWebhook").await;
    world.finish().await;
}

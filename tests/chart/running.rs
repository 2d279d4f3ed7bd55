//! The installed chart at work.

use std::collections::BTreeSet;

use async_nats::{ConnectOptions, Event};
use loadline_sandbox::{Machine, Options, PoolSpec, Provider, Removal};
use loadline_state::Role;
use loadline_tests::objects::{filling, pool};
use loadline_types::keys;
use serde_json::{Value, json};

use crate::{
    component,
    helm::{NAMESPACE, RELEASE, helm},
    install::{CREDENTIALS, Install, METRICS_TOKEN, TIMEOUT, http, is_job, is_ready},
    items,
    kubelet::Kubelet,
    text,
};

/// Two of each of six services, and three NATS servers.
const PODS: usize = 15;
const JOBS: usize = 3;
const SMALL: &str = "s-2vcpu-4gb";

fn workers(install: &Install) -> Vec<Machine> {
    install.cloud().machines().into_iter().filter(|machine| machine.pool != "system").collect()
}

async fn buy_two_nodes(install: &Install, sizes: &str) {
    // An adopted node pool's nodes do not get the pool's label.
    let (field, web) = match install.cloud().provider() {
        Provider::ClusterApi => ("adopt", filling("web", 2)),
        _ => ("sizes", filling("web", 2).in_pool("general")),
    };
    let eager = json!({ field: [sizes], "scaleDown": { "policy": "WhenEmpty", "after": "1s" } });
    install.create(pool("general", eager)).await.unwrap();
    let apart = json!([{ "containerPort": 80, "hostPort": 80 }]);
    let mut web = Value::from(web.with_container("ports", apart));
    web["metadata"]["namespace"] = "default".into();
    install.create(web).await.unwrap();
    install.ready_pods("default", 2).await;

    let pools = install.api("loadline.dev/v1alpha1", "CapacityPool", None);
    let counted = async || (pools.get("general").await.unwrap().data["status"]["nodes"] == 2).then_some(());
    install.eventually("the pool's status counts both nodes", counted).await;
}

#[tokio::test]
async fn the_charts_pods_buy_and_remove_nodes_with_only_their_own_rbac() {
    let install = Install::prepare(Options::default()).await;
    let mut careless = filling("careless", 1).pod();
    (careless["apiVersion"], careless["metadata"]["namespace"]) = ("v1".into(), NAMESPACE.into());
    let refusal = install.create(careless).await.unwrap_err().to_string();
    assert!(refusal.contains("restricted"), "{refusal}");

    install.cloud().create_pool(PoolSpec::new("old", SMALL, 3)).unwrap();
    let nodes = install.api("v1", "Node", None);
    let ready = async || nodes.list(&Default::default()).await.unwrap().iter().filter(|n| is_ready(&json!(n))).count();
    install.eventually("four nodes are ready", async || (ready().await == 4).then_some(())).await;
    install.helm_upgrade(json!({ "dryRun": false, "maxHourlyCost": "25" }));
    let pods = install.ready_pods(NAMESPACE, PODS + JOBS).await;
    let kubelet = install.run(&pods).await;

    buy_two_nodes(&install, SMALL).await;
    let deployments = install.api("apps/v1", "Deployment", Some("default"));
    deployments.delete("web", &Default::default()).await.unwrap();
    install.eventually("the bought nodes are gone", async || (workers(&install).len() == 3).then_some(())).await;

    // Its own PDBs and spreading rules must let it drain a node that it runs on, and keep NATS on three.
    install.create(pool("old", json!({ "adopt": ["old"], "scaleDown": { "after": "0s" } }))).await.unwrap();
    install.eventually("one of its own nodes is gone", async || (workers(&install).len() == 2).then_some(())).await;
    let servers = install.ready_pods(NAMESPACE, PODS).await.into_iter().filter(|pod| component(pod) == "nats");
    assert_eq!(servers.map(|pod| text(&pod["spec"]["nodeName"]).to_owned()).collect::<BTreeSet<_>>().len(), 3);
    let deleted = install.cloud().deleted_machines();
    assert_eq!(deleted.len(), 3, "{deleted:?}");
    assert!(
        deleted.iter().all(|machine| machine.removal == Some(Removal::ById) && machine.pods_at_deletion.is_empty())
    );

    install.replay_as_operator(&kubelet).await;
    install.assert_nothing_was_refused_or_leaked(&kubelet).await;
    only_the_executor_may_change_the_cluster(&install).await;
    nobody_may_write_for_another(&kubelet, &pods).await;
    the_services_and_the_routes_use_tls(&kubelet, &pods).await;
    another_pod_learns_only_whether_probes_pass(&kubelet, &pods).await;
}

/// The sandbox enforces no NetworkPolicy, like some clusters.
async fn another_pod_learns_only_whether_probes_pass(kubelet: &Kubelet, pods: &[Value]) {
    let token = &kubelet.secret(METRICS_TOKEN).await["token"];
    let mut scraped = String::new();
    for pod in pods.iter().filter(|pod| !is_job(pod)) {
        let get = async |port: &str, path: &str, token: Option<&str>| {
            let request = http().get(format!("http://{}{path}", kubelet.address(pod, &json!(port))));
            let reply =
                token.into_iter().fold(request, |request, token| request.bearer_auth(token)).send().await.unwrap();
            (reply.status().as_u16(), reply.text().await.unwrap())
        };
        if component(pod) == "nats" {
            for (path, status) in [("/alive", 200), ("/connz", 404), ("/jsz", 404), ("/subsz", 404), ("/varz", 404)] {
                assert_eq!(get("health", path, None).await, (status, String::new()), "{path}");
            }
            continue;
        }
        for given in [None, Some("a-guess-at-the-token")] {
            let (status, body) = get("http", "/metrics", given).await;
            assert!(status == 401 && !body.contains("loadline_"), "{status} {body}");
            assert_eq!(get("http", "/healthz", given).await, (200, "ok\n".to_owned()));
        }
        assert!(get("http", "/healthz", Some(token)).await.1.starts_with(&format!("{} main: ", component(pod))));
        scraped += &get("http", "/metrics", Some(token)).await.1;
    }
    assert!(scraped.contains("loadline_hourly_cost_limit{cluster=\"main\"} 25"), "{scraped}");
}

async fn only_the_executor_may_change_the_cluster(install: &Install) {
    for service in ["pod-observer", "node-health", "sizer", "quota-gate", "scaler-executor", "nats"] {
        for (verb, resource, part) in [("patch", "nodes", ""), ("delete", "nodes", ""), ("create", "pods", "eviction")]
        {
            let allowed = install.may(service, verb, "", resource, part).await;
            assert_eq!(allowed, service == "scaler-executor", "{service} and {verb} {resource} {part}");
        }
        for (verb, resource) in [("get", "secrets"), ("list", "secrets"), ("create", "pods"), ("delete", "pods")] {
            assert!(!install.may(service, verb, "", resource, "").await, "{service} may {verb} {resource}");
        }
    }
}

async fn the_services_and_the_routes_use_tls(kubelet: &Kubelet, pods: &[Value]) {
    let mut services = 0;
    for pod in pods.iter().filter(|pod| component(pod) == "nats") {
        let get = async |path: &str| {
            let reply = http().get(format!("http://{}{path}", kubelet.address(pod, &json!("monitor")))).send().await;
            reply.unwrap().json::<Value>().await.unwrap()
        };
        assert_eq!(get("/varz").await["cluster"]["tls_verify"], true);
        let connections = get("/connz?auth=true").await;
        let is_service =
            |connection: &&Value| Role::ALL.iter().any(|role| connection["authorized_user"] == role.name());
        for connection in items(&connections["connections"]).iter().filter(is_service) {
            assert_eq!(connection["tls_version"], "1.3", "{connection}");
            services += 1;
        }
    }
    assert!(services >= 12, "{services}");
}

async fn nobody_may_write_for_another(kubelet: &Kubelet, pods: &[Value]) {
    let server = kubelet.address(pods.iter().find(|pod| component(pod) == "nats").unwrap(), &json!("client"));
    assert!(async_nats::connect(&server).await.is_err(), "NATS needs no login");
    let passwords = kubelet.secret(CREDENTIALS).await;
    for (user, subject) in [
        ("sizer", "loadline.v1.main.verdicts"),
        ("sizer", "$KV.loadline_leases.main.quota-gate"),
        ("sizer", "$JS.API.STREAM.UPDATE.loadline_journal_main"),
        ("scaler-executor", "loadline.v1.main.verdicts"),
        ("quota-gate", "loadline.v1.main.plans"),
        ("pod-observer", "$JS.API.STREAM.DELETE.loadline_journal_main"),
        ("reader", "loadline.v1.main.verdicts"),
        ("reader", "loadline.inbox.main.default"),
        ("publisher", "loadline.demands.main.default"),
        ("publisher", "$JS.API.STREAM.MSG.GET.loadline_journal_main"),
    ] {
        let (errors, mut heard) = tokio::sync::mpsc::unbounded_channel();
        let options = ConnectOptions::with_user_and_password(user.into(), passwords[user].clone());
        let options = options.event_callback(move |event| {
            if let Event::ServerError(error) = event {
                errors.send(error.to_string()).unwrap();
            }
            std::future::ready(())
        });
        let client = options.connect(&server).await.unwrap();
        client.publish(subject, "approved".into()).await.unwrap();
        let error = tokio::time::timeout(TIMEOUT, heard.recv()).await.ok().flatten().unwrap_or_default();
        let refusal = format!("permissions violation for publish to \"{subject}\"").to_lowercase();
        assert!(error.to_lowercase().contains(&refusal), "{user} may publish to {subject}: {error}");
    }
}

#[tokio::test]
async fn a_compact_install_starts_on_a_cordoned_node_and_upgrades_and_uninstalls_without_loss() {
    let install = Install::prepare(Options { provider: Provider::Civo, ..Options::default() }).await;
    let system = install.cloud().machines().remove(0).name;
    install.cordon(&system, true).await;
    let small = |compact: bool| json!({ "dryRun": false, "maxHourlyCost": "none", "compact": compact, "replicas": 1, "nats": { "replicas": 1 } });
    install.helm_upgrade(small(true));
    let only_the_services_run = async || {
        let pods = install.unfinished_pods(NAMESPACE).await;
        let ready: Vec<_> = pods.iter().filter(|pod| is_ready(pod)).map(component).collect();
        (pods.len() == 2 + JOBS && ready == ["all"]).then_some(())
    };
    install.eventually("only the pod that can remove a cordon runs", only_the_services_run).await;
    install.cordon(&system, false).await;
    let pods = install.ready_pods(NAMESPACE, 2 + JOBS).await;
    for pod in &pods {
        assert_eq!(pod["spec"]["priority"], 1_000_000_000);
        assert_eq!(pod["metadata"]["annotations"][keys::DO_NOT_DISRUPT] == "true", component(pod) == "nats");
    }
    let kubelet = install.run(&pods).await;
    buy_two_nodes(&install, "*").await;
    install.assert_nothing_was_refused_or_leaked(&kubelet).await;

    let before = kubelet.secret(CREDENTIALS).await;
    install.helm_upgrade(small(false));
    install.run_jobs(&kubelet, &install.ready_pods(NAMESPACE, 8).await).await;
    let after = kubelet.secret(CREDENTIALS).await;
    assert!(before.iter().all(|(user, password)| after[user] == *password), "a password has changed");
    assert!(!before.contains_key("sizer") && after.contains_key("sizer"));

    let kubeconfig = install.sandbox.cluster().kubeconfig().to_owned();
    let uninstall = tokio::task::spawn_blocking(move || helm(&["uninstall", RELEASE], Some(&kubeconfig)));
    install.uninstall(uninstall).await.unwrap().unwrap();
    install.ready_pods(NAMESPACE, 0).await;
    install.api("loadline.dev/v1alpha1", "CapacityPool", None).get("general").await.unwrap();
    install.api("v1", "PersistentVolumeClaim", Some(NAMESPACE)).get("journal-trial-loadline-nats-0").await.unwrap();
    assert_eq!((workers(&install).len(), install.cloud().deleted_machines().len()), (2, 0));
}

#[tokio::test]
async fn on_cluster_api_the_charts_pods_scale_up_and_down_with_only_their_own_rbac() {
    let options = Options { provider: Provider::ClusterApi, crds: loadline_kube::crds(), ..Options::default() };
    let install = Install::prepare(options).await;
    let (nats, limit) = (json!({ "replicas": 1 }), "none");
    install
        .helm_upgrade(json!({ "dryRun": false, "maxHourlyCost": limit, "compact": true, "replicas": 1, "nats": nats }));
    let kubelet = install.run(&install.ready_pods(NAMESPACE, 2 + JOBS).await).await;

    buy_two_nodes(&install, "small").await;
    install.api("apps/v1", "Deployment", Some("default")).delete("web", &Default::default()).await.unwrap();
    install.eventually("both nodes are gone", async || workers(&install).is_empty().then_some(())).await;
    assert!(install.cloud().deleted_machines().iter().all(|machine| machine.removal == Some(Removal::ById)));
    install.assert_nothing_was_refused_or_leaked(&kubelet).await;
}

//! A dry run changes nothing, and an upgrade leads into and out of one.

use std::collections::BTreeSet;

use loadline_journal::{Nats, NatsConfig};
use loadline_kube::quantity::Quantity;
use loadline_sandbox::Options;
use loadline_state::{Event, Role, State, replicas::ReplicaEvent};
use loadline_tests::objects::workload;
use serde_json::{Value, json};

use crate::{
    helm::{CHART, NAMESPACE, RELEASE, RELEASED_CHART, helm},
    install::{Install, TIMEOUT, is_ready},
    items, text,
};

/// One of each of six services, and three NATS servers.
const LASTING_PODS: usize = 9;
const LIVE_CLASS: &str = "trial-loadline";
const DRY_RUN_CLASS: &str = "trial-loadline-dry-run";

async fn deploy(install: &Install, replicas: usize, cpu: &str) -> Vec<Value> {
    let mut web = Value::from(workload("web", replicas, cpu, "1Mi").tolerating("CriticalAddonsOnly"));
    web["metadata"]["namespace"] = "default".into();
    install.create(web).await.unwrap();
    install.ready_pods("default", replicas).await
}

/// Six pods that leave the one node less CPU than any pod of loadline's asks for.
async fn fill_the_node(install: &Install) -> Vec<Value> {
    let millicores = |cpu: &Value| cpu.as_str().map_or(0, |cpu| cpu.parse::<Quantity>().unwrap().millis());
    let node = install.api("v1", "Node", None).list(&Default::default()).await.unwrap().items.remove(0);
    let others = install.api("v1", "Pod", None).list(&Default::default()).await.unwrap();
    let containers = others.iter().flat_map(|pod| items(&pod.data["spec"]["containers"]));
    let taken: i64 = containers.map(|container| millicores(&container["resources"]["requests"]["cpu"])).sum();
    deploy(install, 6, &format!("{}m", (millicores(&node.data["status"]["allocatable"]["cpu"]) - taken) / 6)).await
}

fn uids(pods: &[Value]) -> BTreeSet<&str> {
    pods.iter().filter(|pod| is_ready(pod)).map(|pod| text(&pod["metadata"]["uid"])).collect()
}

/// The chart's pods, once it has so many and one for each Job, and all are as wanted.
async fn pods_once(install: &Install, lasting: usize, what: &str, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
    let all = async || {
        let jobs = install.api("batch/v1", "Job", Some(NAMESPACE)).list(&Default::default()).await.unwrap();
        let pods = install.unfinished_pods(NAMESPACE).await;
        (pods.len() == lasting + jobs.items.len() && pods.iter().all(&wanted)).then_some(pods)
    };
    install.eventually(&format!("every pod {what}"), all).await
}

async fn all_run_in_class(install: &Install, class: &str) {
    let is_new = |pod: &Value| is_ready(pod) && pod["spec"]["priorityClassName"] == class;
    pods_once(install, LASTING_PODS, &format!("runs in the class {class}"), is_new).await;
}

async fn may_write(install: &Install) -> [bool; 4] {
    [
        install.may("scaler-executor", "delete", "", "nodes", "").await,
        install.may("scaler-executor", "create", "", "pods", "binding").await,
        install.may("quota-gate", "create", "", "pods", "binding").await,
        install.may("hpa-federator", "update", "apps", "deployments", "scale").await,
    ]
}

/// As the manual upgrades.
fn upgrade(install: &Install, values: &str) -> Result<String, String> {
    let args = ["upgrade", RELEASE, CHART, "--reuse-values", "--set", values];
    helm(&args, Some(install.sandbox.cluster().kubeconfig()))
}

#[tokio::test]
async fn a_dry_run_preempts_nothing_on_a_full_cluster_and_a_live_run_makes_room() {
    let install = Install::prepare(Options::default()).await;
    let web = fill_the_node(&install).await;
    install.helm_upgrade(json!({ "replicas": 1 }));
    // The scheduler sets the condition only after it has looked for pods to preempt.
    let is_judged =
        |pod: &Value| items(&pod["status"]["conditions"]).iter().any(|condition| condition["type"] == "PodScheduled");
    let pods = pods_once(&install, LASTING_PODS, "has been before the scheduler", is_judged).await;
    assert_eq!(uids(&install.unfinished_pods("default").await), uids(&web), "a pod was preempted");
    for pod in &pods {
        assert!(pod["spec"]["nodeName"].is_null() && pod["status"]["nominatedNodeName"].is_null(), "{pod}");
        assert_eq!((&pod["spec"]["preemptionPolicy"], &pod["spec"]["priority"]), (&json!("Never"), &json!(0)));
    }

    assert_eq!(may_write(&install).await, [false; 4]);

    upgrade(&install, "dryRun=false,maxHourlyCost=25").unwrap();
    all_run_in_class(&install, LIVE_CLASS).await;
    assert_eq!(may_write(&install).await, [true; 4]);
    assert!(uids(&install.unfinished_pods("default").await).len() < web.len());

    install.api("apps/v1", "Deployment", Some("default")).delete("web", &Default::default()).await.unwrap();
    upgrade(&install, "dryRun=true").unwrap();
    all_run_in_class(&install, DRY_RUN_CLASS).await;
}

#[tokio::test]
async fn the_released_chart_upgrades_with_its_own_values_and_goes_live_only_with_a_cost_limit() {
    let install = Install::prepare(Options::default()).await;
    install.helm_upgrade_to(RELEASED_CHART, json!({ "replicas": 1 }));
    all_run_in_class(&install, LIVE_CLASS).await;
    upgrade(&install, "dryRun=true").unwrap();
    all_run_in_class(&install, DRY_RUN_CLASS).await;

    install.helm_upgrade_to(RELEASED_CHART, json!({ "replicas": 1, "dryRun": false }));
    let refusal = upgrade(&install, "replicas=1").unwrap_err();
    assert!(refusal.contains("dryRun=false needs maxHourlyCost"), "{refusal}");
    upgrade(&install, "maxHourlyCost=none").unwrap();
    all_run_in_class(&install, LIVE_CLASS).await;
}

#[tokio::test]
async fn the_charts_dry_run_holds_for_a_federation_whose_own_configuration_is_live() {
    let install = Install::prepare(Options::default()).await;
    let url = install.sandbox.nats().url();
    let provider = json!({ "digitalocean": { "clusterId": "unused" } });
    let config =
        json!({ "nats": { "url": url }, "clusters": [{ "name": "main", "dryRun": false, "provider": provider }] });
    let (metadata, data) =
        (json!({ "name": "federation", "namespace": NAMESPACE }), json!({ "loadline.yaml": config.to_string() }));
    install
        .create(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data }))
        .await
        .unwrap();
    let nats = json!({ "replicas": 1, "external": { "url": url, "login": "none" } });
    install.helm_upgrade(json!({ "replicas": 1, "nats": nats, "workloads": { "configSecret": "federation" } }));
    install.run(&pods_once(&install, Role::ALL.len(), "runs", is_ready).await).await;

    deploy(&install, 1, "1m").await;
    let spec = json!({
        "scaleTargetRef": { "apiVersion": "apps/v1", "kind": "Deployment", "name": "web" },
        "maxReplicas": 9,
        "providers": [{ "name": "base", "static": { "replicas": 3 } }],
    });
    let metadata = json!({ "name": "web", "namespace": "default" });
    let autoscaler = json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "WorkloadAutoscaler", "metadata": metadata, "spec": spec });
    install.create(autoscaler).await.unwrap();

    let nats = Nats::connect(&NatsConfig { url, ..NatsConfig::default() }, "test").await.unwrap();
    let journal = nats.journal("main", TIMEOUT, false);
    let decided = async || {
        let (mut state, mut messages) = (State::default(), journal.read_all().await.ok()?.1);
        while let Some(message) = messages.recv().await {
            let record = message.unwrap().decode().unwrap();
            state.apply(&record);
            if record.events.iter().any(|event| matches!(event, Event::Replicas(ReplicaEvent::Decided { .. }))) {
                return Some(state);
            }
        }
        None
    };
    let state = install.eventually("hpa-federator has decided", decided).await;
    assert!(state.settings(Role::HpaFederator).dry_run, "hpa-federator is live");
    let web = install.api("apps/v1", "Deployment", Some("default")).get("web").await.unwrap();
    assert_eq!(web.data["spec"]["replicas"], 1);
}

//! What the services show of themselves: traces, metrics and health.

mod collector;

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    process::Command,
    time::Duration,
};

use loadline_sandbox::{PoolSpec, Port, Process, Signal, SoldOut, Tool};
use loadline_state::{Event, Role};
use loadline_tests::{
    Setup, TIMEOUT, World,
    kube::{items, text},
    objects::{filling, pool, workload},
    services::{ALL, end_of, loadline, run_to_end},
};
use serde_json::{Value, json};

use self::collector::{Collector, Span};

const ALERTS: &str = include_str!("../../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../../deploy/monitoring/dashboard.json");
/// The metrics in the rules that kube-state-metrics and hpa-federator serve. The Prometheus test reads the latter.
const FOREIGN: [&str; 2] = ["kube_pod_status_unschedulable", "loadline_autoscalers"];

#[tokio::test]
async fn the_services_show_one_trace_true_metrics_and_their_health() {
    let world = World::without_services(Setup { periods: &[("lease", "5s")], ..Setup::default() }).await;
    let collector = Collector::start().await;
    let endpoints: BTreeMap<Role, Endpoint> = ALL.map(|role| (role, Endpoint::reserve())).into();
    for (role, endpoint) in &endpoints {
        world.services.set_env(*role, "LOADLINE_LISTEN", endpoint.0.address());
        world.services.set_env(*role, "OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
        world.services.set_env(*role, "OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
        // So that only a stop sends the spans.
        world.services.set_env(*role, "OTEL_BSP_SCHEDULE_DELAY", "3600000");
    }
    world.services.set_env(Role::NodeHealth, "OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    world.services.configure(|config| config["clusters"][0]["maxHourlyCost"] = "25".into());
    world.start_services().await;

    scale_up_and_down(&world).await;
    metrics_tell_the_story(&world, &endpoints).await;
    a_standby_with_one_bad_cluster_is_ready(&world, &endpoints[&Role::ScalerExecutor]).await;
    readiness_follows_nats(&world, &endpoints).await;

    world.services.stop_all().await;
    one_trace_reaches_the_cloud(&world, &collector);
    let logs = world.services.logs();
    assert!(logs.contains("OTEL_EXPORTER_OTLP_PROTOCOL asks for gRPC"), "{logs}");
    for line in logs.lines().filter(|line| line.contains(r#""seq":"#)) {
        let spans = &serde_json::from_str::<Value>(line).unwrap()["spans"];
        assert!(spans[0]["service"].is_string() && spans[1]["cluster"].is_string() && spans[2].is_null(), "{line}");
    }
    protobuf_is_the_default(&world, &collector).await;
    world.finish().await;
}

#[tokio::test]
async fn health_fails_while_nats_refuses_the_login_and_a_renewed_password_needs_no_restart() {
    let (dir, port, endpoint) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap(), Endpoint::reserve());
    let (path, program) = (|name: &str| dir.path().join(name), Tool::NatsServer.find().await.unwrap());
    let start_nats = |password: &str| {
        let mut command = Command::new(&program);
        command.args([
            "--addr",
            "127.0.0.1",
            "--port",
            &port.number().to_string(),
            "--user",
            "sizer",
            "--pass",
            password,
        ]);
        Process::spawn(&command, &path("nats.log")).unwrap()
    };
    let config = json!({
        "nats": { "url": port.address().to_string(), "user": "sizer", "passwordFile": "password" },
        "clusters": [{ "name": "prod", "provider": { "digitalocean": { "clusterId": "unused" } } }],
    });
    fs::write(path("loadline.yaml"), config.to_string()).unwrap();
    fs::write(path("password"), "wrong").unwrap();
    let mut command = loadline(&["run", "sizer", "--listen", &endpoint.0.address().to_string(), "--config"]);
    let sizer = Process::spawn(command.arg(path("loadline.yaml")), &path("sizer.log")).unwrap();
    let health_is = async |wanted: u16, says: &str| {
        let wait = async {
            while !matches!(endpoint.get("/healthz").await, (status, body) if status == wanted && body.contains(says)) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        let reached = tokio::time::timeout(TIMEOUT, wait).await.is_ok();
        assert!(reached, "/healthz is {:?}, not {wanted}\n{}", endpoint.get("/healthz").await, sizer.log_tail());
    };

    // It is refused first at its start, and then after it has been connected.
    for password in ["first", "second"] {
        let mut nats = start_nats(password);
        health_is(503, "sizer prod: Cut: NATS refuses the login in ").await;
        fs::write(path("password"), password).unwrap();
        health_is(200, "sizer prod: ").await;
        nats.kill();
        health_is(200, "the connection to NATS is down").await;
    }
}

/// One purchase fails and one arrives, one pod is too large, and one node is drained and deleted.
async fn scale_up_and_down(world: &World) {
    let (cheap, dearer) = (world.cloud.small, world.cloud.small_dearer);
    world.cloud.set(|cloud| cloud.sold_out.insert(cheap.into(), SoldOut::Refused));
    let spec = json!({ "sizes": [cheap, dearer], "scaleDown": { "policy": "Never" } });
    world.kube.create(pool("general", spec)).await;
    world.pool_condition("general", "Ready").await;
    world.kube.create(filling("web", 1).in_pool("general")).await;
    world.runs("web", 1).await;
    world.kube.create(workload("huge", 1, "500", "1Gi").in_pool("general")).await;

    let node = world.existing_pool(PoolSpec::new("old", world.cloud.medium, 1)).await.remove(0);
    let mut guest = workload("guest", 1, "10m", "16Mi").with("nodeName", json!(node)).owned_by("ReplicaSet");
    guest["spec"]["template"]["metadata"]["annotations"] = json!({ loadline_types::keys::ALLOW_DOWNTIME: "true" });
    world.kube.create(guest).await;
    world.runs("guest", 1).await;
    world.kube.patch("ReplicaSet", "guest", json!({ "spec": { "template": { "spec": { "nodeName": null } } } })).await;
    world.kube.create(pool("old", json!({ "adopt": ["old"], "scaleDown": { "after": "0s" } }))).await;
    world.recorded(0, "the old node is deleted", |event| matches!(event, Event::Deleted(_))).await;
    world.settles().await;
}

async fn metrics_tell_the_story(world: &World, endpoints: &BTreeMap<Role, Endpoint>) {
    let price = world.journal.buys_since(0).last().unwrap().price.to_string().parse().unwrap();
    // Added up over all the services, so a figure that two of them report is wrong.
    let expected = [
        ("loadline_standing", r#"standing="Active""#, ALL.len() as f64),
        ("loadline_waiting_pods", "", 1.0),
        ("loadline_waiting_pods", "TooLarge", 1.0),
        ("loadline_nodes", r#"pool="general""#, 1.0),
        ("loadline_nodes", r#"pool="old""#, 0.0),
        ("loadline_hourly_cost", r#"pool="general""#, price),
        ("loadline_hourly_cost_limit", "", 25.0),
        ("loadline_kept_nodes", "Policy", 1.0),
        ("loadline_open_purchases", "", 0.0),
        ("loadline_purchases_total", "Approved", 2.0),
        ("loadline_purchases_total", "Arrived", 1.0),
        ("loadline_purchase_failures_total", "", 1.0),
        ("loadline_removals_total", "Consolidated", 1.0),
        ("loadline_evictions_total", "", 1.0),
        ("loadline_wait_to_order_seconds_count", "", 2.0),
        ("loadline_cloud_trouble", "Size", 1.0),
        ("loadline_facts_fresh", "", 2.0),
        ("loadline_dry_run", "", 0.0),
        ("loadline_demands", "Ready", 0.0),
    ];
    let mut served = String::new();
    for (name, label, value) in expected {
        let holds = async || {
            served.clear();
            for endpoint in endpoints.values() {
                served += &endpoint.get("/metrics").await.1;
            }
            sum(&served, name, label) == Some(value)
        };
        world.eventually(&format!("{name} {label} is {value}"), holds).await;
    }

    let rules: Value = serde_saphyr::from_str(ALERTS).unwrap();
    let (rules, dashboard) = (items(&rules["groups"][0]["rules"]), serde_json::from_str::<Value>(DASHBOARD).unwrap());
    let targets = items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"]));
    let mut queries: Vec<String> = rules.iter().chain(targets).map(|query| text(&query["expr"])).collect();
    queries.push(text(&dashboard["templating"]["list"][1]["query"]));
    let named: BTreeSet<&str> = queries.iter().flat_map(|query| metric_names(query)).collect();
    assert!(named.len() > expected.len(), "{named:?}");
    let recorded = |name: &str| rules.iter().any(|rule| rule["record"] == name);
    let missing: Vec<_> =
        named.into_iter().filter(|name| !recorded(name) && sum(&served, name, "").is_none()).collect();
    assert_eq!(missing, FOREIGN);
}

/// Over the series of a metric whose labels hold this text. `None` if there is no such series.
fn sum(served: &str, name: &str, label: &str) -> Option<f64> {
    let series = served.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.split_once("} "));
    series
        .filter(|(labels, _)| labels.contains(label))
        .map(|(_, value)| value.parse().unwrap())
        .reduce(|a: f64, b| a + b)
}

/// The words of a query that have a `_` or a `:`, but for functions. No label or keyword in these queries has either.
fn metric_names(query: &str) -> impl Iterator<Item = &str> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "_:".contains(c);
    let words = query.split_inclusive(move |c| !in_name(c)).filter(|word| !word.ends_with('('));
    words.map(move |word| word.trim_end_matches(|c| !in_name(c))).filter(|word| word.contains(['_', ':']))
}

async fn a_standby_with_one_bad_cluster_is_ready(world: &World, active: &Endpoint) {
    let config = world.services.variant("standby", |config| {
        let mut bad = config["clusters"][0].clone();
        (bad["name"], bad["kubeconfig"]) = ("bad".into(), "missing-file".into());
        config["clusters"].as_array_mut().unwrap().push(bad);
    });
    let on = |endpoint: &Endpoint| {
        let mut command = loadline(&["run", "scaler-executor", "--listen", &endpoint.0.address().to_string()]);
        command.env("LOADLINE_CONFIG", &config);
        command
    };
    let clash = run_to_end(&on(active)).await;
    assert!(clash.code == Some(2) && clash.output.contains("cannot listen on 127.0.0.1:"), "{}", clash.output);

    let endpoint = Endpoint::reserve();
    let mut standby = Process::spawn(&on(&endpoint), &config.with_extension("log")).unwrap();
    let ready = async || {
        let (status, body) = endpoint.get("/readyz").await;
        let says_why = |line: &str| line.starts_with("scaler-executor bad: Cut: ") && line.contains("missing-file");
        status == 200 && body.contains(": Standby\n") && body.lines().any(says_why)
    };
    world.eventually("the standby is ready, and says what is wrong with one cluster", ready).await;
    let served = endpoint.get("/metrics").await.1;
    assert_eq!(sum(&served, "loadline_standing", "Standby"), Some(1.0), "{served}");
    assert_eq!(sum(&served, "loadline_purchases_total", ""), Some(0.0), "it counted what it only read");
    assert_eq!(sum(&served, "loadline_nodes", ""), None);
    standby.signal(Signal::SIGTERM).unwrap();
    assert_eq!(end_of(standby).await.code, Some(0));
}

async fn readiness_follows_nats(world: &World, endpoints: &BTreeMap<Role, Endpoint>) {
    let cluster = world.sandbox.cluster().name();
    let all_say = async |status: u16, leader_status: &str| {
        for (role, endpoint) in endpoints {
            let expected = (status, format!("{role} {cluster}: {leader_status}\n"));
            world
                .eventually(&format!("/readyz is {expected:?}"), async || endpoint.get("/readyz").await == expected)
                .await;
            assert_eq!(endpoint.get("/healthz").await.0, 200, "{role}");
        }
    };
    all_say(200, "Active").await;
    world.sandbox.nats().kill(0);
    all_say(503, "Cut: the connection to NATS is down").await;
    let served = endpoints[&Role::PodObserver].get("/metrics").await.1;
    assert_eq!(
        (sum(&served, "loadline_standing", "Cut"), sum(&served, "loadline_waiting_pods", "")),
        (Some(1.0), None)
    );
    world.sandbox.nats().restart(0).await.unwrap();
    all_say(200, "Active").await;
}

fn one_trace_reaches_the_cloud(world: &World, collector: &Collector) {
    let spans = collector.spans();
    let parent = |span: &&Span| spans.iter().find(|other| other.trace == span.trace && other.id == span.parent);
    let paths: Vec<Vec<String>> = (spans.iter())
        .map(|span| {
            let ancestors: Vec<&Span> = std::iter::successors(Some(span), parent).collect();
            assert_eq!(ancestors.last().unwrap().parent, "", "the parent of a span is missing: {ancestors:?}");
            ancestors.iter().rev().map(|span| format!("{} {}", span.service, span.name)).collect()
        })
        .collect();
    let to_the_cloud = [
        "pod-observer pods wait",
        "sizer decide",
        "quota-gate decide",
        "scaler-executor decide",
        "scaler-executor order",
        "scaler-executor cloud call",
    ];
    let mut calls = spans.iter().zip(&paths).filter(|(_, path)| **path == to_the_cloud);
    assert!(calls.any(|(span, _)| span.whole.contains("POST")), "{paths:#?}");
    let ends_in = |root: &str, name: &str| paths.iter().any(|path| path[0] == root && path.last().unwrap() == name);
    assert!(
        ends_in("pod-observer pods wait", "scaler-executor steer"),
        "the trace stops short of the node: {paths:#?}"
    );
    assert!(ends_in("sizer decide", "scaler-executor delete"), "the removal has no trace: {paths:#?}");
    assert!(
        paths.iter().all(|path| to_the_cloud[..2].contains(&path[0].as_str())),
        "routine work is traced: {paths:#?}"
    );
    assert!(spans.iter().any(|span| span.name == "pods wait" && span.whole.contains("default/web-")));
    assert!(spans.iter().all(|span| !span.whole.contains(&world.cloud.token())));
}

async fn protobuf_is_the_default(world: &World, collector: &Collector) {
    world.services.set_env(Role::PodObserver, "OTEL_EXPORTER_OTLP_PROTOCOL", "");
    world.services.start(Role::PodObserver);
    world.kube.create(workload("vast", 1, "600", "1Gi").pod()).await;
    let seen = async || world.journal.state().unplanned_pods().keys().any(|pod| pod.name() == "vast");
    world.eventually("the pod is seen to wait", seen).await;
    world.services.stop(Role::PodObserver).await;
    let (kind, body) = collector.requests.lock().unwrap().pop().unwrap();
    assert_eq!(kind, "application/x-protobuf");
    assert!(String::from_utf8_lossy(&body).contains("default/vast"));
}

struct Endpoint(Port, reqwest::Client);

impl Endpoint {
    fn reserve() -> Self {
        #[allow(deprecated, reason = "it is the provider that the binary uses")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Self(Port::reserve().unwrap(), reqwest::Client::builder().no_proxy().timeout(TIMEOUT).build().unwrap())
    }

    /// Status 0 while nothing listens.
    async fn get(&self, path: &str) -> (u16, String) {
        match self.1.get(format!("http://{}{path}", self.0.address())).send().await {
            Ok(reply) => (reply.status().as_u16(), reply.text().await.unwrap()),
            Err(error) => (0, error.to_string()),
        }
    }
}

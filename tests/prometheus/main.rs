//! Scales a workload by the answers of a real Prometheus.

use std::{
    io::{Write, read_to_string},
    net::TcpStream,
    process::Command,
    time::Duration,
};

use loadline_sandbox::{Port, Process};
use loadline_state::Role;
use loadline_tests::{
    Setup, World,
    federation::{AUTOSCALERS, autoscaler, tiny},
};
use serde_json::json;

async fn ask(world: &World, server: &str, query: &str) {
    let target = json!({ "type": "AverageValue", "averageValue": "10" });
    let metric = json!({ "type": "Prometheus", "prometheus": { "server": server, "query": query, "target": target } });
    let behavior = json!({ "scaleDown": { "stabilizationWindowSeconds": 0 } });
    let provider = json!({ "name": "queue", "metrics": { "metrics": [metric], "behavior": behavior } });
    world.change(AUTOSCALERS, "worker", json!({ "spec": { "minReplicas": 0, "providers": [provider] } })).await;
}

async fn has(world: &World, replicas: u64) {
    world.eventually(&format!("it has {replicas}"), async || world.replicas("worker").await == Some(replicas)).await;
}

async fn fails_and_keeps_its_pods(world: &World, why: &str) {
    let says =
        async || world.read(AUTOSCALERS, "worker").await["status"]["providers"][0]["error"].to_string().contains(why);
    world.eventually(why, says).await;
    world.throughout(Duration::from_secs(1), why, async || world.replicas("worker").await == Some(3)).await;
}

fn metrics(port: &Port) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(port.address())?;
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
    read_to_string(stream)
}

#[tokio::test]
async fn a_query_scales_to_zero_and_back_and_no_failure_counts_as_zero() {
    let world = World::without_services(Setup::default()).await;
    let (folder, address) = (world.sandbox.dir(), Port::reserve().unwrap());
    std::fs::write(folder.join("prometheus.yml"), "{}").unwrap();
    let mut command = Command::new("prometheus");
    command.current_dir(folder).args(["--config.file=prometheus.yml", "--storage.tsdb.path=samples"]);
    let mut prometheus = Process::spawn(
        command.arg(format!("--web.listen-address={}", address.address())),
        &folder.join("prometheus.log"),
    )
    .unwrap();
    let url = format!("http://{}", address.address());
    let servers = json!([{ "name": "main", "url": url }, { "name": "billing", "url": url, "namespaces": ["billing"] }]);
    world.services.configure(|config| config["prometheus"] = servers);
    world.start_services().await;
    let listen = Port::reserve().unwrap();
    world.services.set_env(Role::HpaFederator, "LOADLINE_LISTEN", listen.address());
    world.services.start(Role::HpaFederator);
    world.kube.create(tiny("worker", 1)).await;
    world.add(AUTOSCALERS, autoscaler("worker", json!([]))).await;

    for (query, replicas) in [("vector(20)", 2), ("sum(jobs) or vector(0)", 0), ("0.0001", 1), ("vector(30)", 3)] {
        ask(&world, "main", query).await;
        has(&world, replicas).await;
    }
    for (server, query, why) in [
        ("main", "sum(jobs)", "gives no series"),
        ("main", "vector(0) / 0", "gives NaN"),
        ("main", "vector(-1)", "gives -1"),
        ("main", "sum(jobs", "parse error"),
        ("main", r#"vector(0) or label_replace(vector(0), "a", "b", "", "")"#, "several series"),
        ("billing", "vector(0)", "no such Prometheus server"),
    ] {
        ask(&world, server, query).await;
        fails_and_keeps_its_pods(&world, why).await;
    }
    prometheus.kill();
    ask(&world, "main", "vector(0)").await;
    fails_and_keeps_its_pods(&world, "does not answer").await;
    let is_failing =
        |line: &str| line.starts_with("loadline_autoscalers{") && line.contains("Failing") && line.ends_with(" 1");
    world.eventually("its metric says so", async || metrics(&listen).unwrap().lines().any(is_failing)).await;
    world.finish().await;
}

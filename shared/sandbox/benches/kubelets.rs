//! Whether the emulated kubelets keep up with the real scheduler, for 1,000 pods on 100 nodes.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use loadline_sandbox::{Options, PoolSpec, Sandbox};
use serde_json::json;

const NODES: u32 = 100;
const PODS: u32 = 1000;

#[tokio::main]
async fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let started = Instant::now();
    let sandbox =
        Sandbox::start(Options { dir: dir.path().into(), boot: Duration::ZERO, ..Options::default() }).await?;
    println!("sandbox ready after {:.1?}", started.elapsed());
    let cluster = sandbox.cluster();

    let container = json!({ "name": "main", "image": "app", "resources": { "requests": { "cpu": "190m" } } });
    let template = json!({ "metadata": { "labels": { "app": "web" } }, "spec": { "containers": [container] } });
    let spec = json!({ "replicas": PODS, "selector": { "matchLabels": { "app": "web" } }, "template": template });
    let deployment: Deployment = serde_json::from_value(json!({ "metadata": { "name": "web" }, "spec": spec }))?;
    let started = Instant::now();
    cluster.emulator().create_pool(PoolSpec::new("web", "s-2vcpu-4gb", NODES))?;
    Api::default_namespaced(cluster.client()).create(&Default::default(), &deployment).await?;

    let pods = Api::<Pod>::default_namespaced(cluster.client());
    let until_none = async |selector: &str| {
        loop {
            let first = pods.list(&ListParams::default().limit(1)).await?;
            let all_made = first.metadata.remaining_item_count == Some(i64::from(PODS) - 1);
            if all_made && pods.list(&ListParams::default().fields(selector).limit(1)).await?.items.is_empty() {
                return Ok(started.elapsed());
            }
            ensure!(started.elapsed() < Duration::from_secs(600), "there are still pods with {selector}");
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    };
    let (bound, running) = (until_none("spec.nodeName=").await?, until_none("status.phase!=Running").await?);
    let ratio = running.as_secs_f64() / bound.as_secs_f64();
    println!("{PODS} pods on {NODES} nodes: bound after {bound:.1?}, running after {running:.1?} ({ratio:.2} times)");
    ensure!(ratio <= 1.5, "the kubelets fall behind the scheduler");
    Ok(())
}

//! `loadline handback`: takes every mark of loadline's off the cluster, with the API server alone.

use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    core::Request,
};
use loadline_kube::{KubeWriter, Kubernetes};
use loadline_types::{Node, keys};
use serde_json::{Value, json};

use crate::{Target, api::call, pause};

const OUR_GATES: &str = "loadline.dev/";
const AT_ONCE: usize = 16;
const PAGE: u32 = 500;
/// Services that are running need a moment to learn of the pause, and may set a mark meanwhile.
const SETTLE: Duration = Duration::from_secs(2);
const MOST_PASSES: usize = 4;

pub struct Outcome {
    pub failures: Vec<anyhow::Error>,
    /// Even the last pass found something to remove.
    pub still_changing: bool,
}

/// `report` hears of each change as it is made.
pub async fn run(target: &Target, report: fn(&str)) -> Result<Outcome> {
    let server = target.server_alone().await?;
    // Whatever fails, the rest is still done.
    let paused = pause::everything(&server).await.map(|sentence| report(&sentence));
    let cluster = Kubernetes::new(server.client);
    let mut last = Pass::new(report);
    for pass in 0..MOST_PASSES {
        if pass > 0 {
            tokio::time::sleep(SETTLE).await;
        }
        last = Pass::new(report);
        last.lift_marks(&cluster, pass == 0).await;
        last.remove_gates(&cluster.client()).await;
        // The first failures may be lost races, which the second pass settles.
        if pass > 0 && last.freed == 0 {
            break;
        }
    }
    last.name_released_pods(&cluster.client()).await;
    let failures = paused.err().into_iter().chain(last.failures).collect();
    Ok(Outcome { failures, still_changing: last.freed > 0 })
}

struct Pass {
    report: fn(&str),
    freed: usize,
    failures: Vec<anyhow::Error>,
}

impl Pass {
    fn new(report: fn(&str)) -> Self {
        Self { report, freed: 0, failures: Vec::new() }
    }

    /// A label or an annotation may have outlived its taint, so the first pass goes to `every` node.
    async fn lift_marks(&mut self, cluster: &Kubernetes, every: bool) {
        let nodes = match cluster.nodes().await {
            Ok(nodes) => nodes,
            Err(error) => return self.failures.push(error),
        };
        let is_marked = |node: &Node| node.without_own_taints() != *node;
        let lifts = nodes.iter().filter(|node| every || is_marked(node));
        let mut lifts =
            stream::iter(lifts).map(|node| async move { (node, cluster.untaint(&node.name).await) }).buffered(AT_ONCE);
        while let Some((node, lifted)) = lifts.next().await {
            if lifted.is_err() || is_marked(node) {
                self.record(format!("node {}: marks lifted", node.name), lifted);
            }
        }
    }

    async fn remove_gates(&mut self, client: &Client) {
        let pods = Api::<Pod>::all(client.clone());
        let mut params = ListParams::default().fields("spec.nodeName=").limit(PAGE);
        loop {
            let page = match call("list unbound pods", pods.list(&params)).await {
                Ok(page) => page,
                Err(error) => return self.failures.push(error),
            };
            let gated = page.items.iter().filter_map(|pod| Some((pod, ungating(pod)?)));
            let mut patches = stream::iter(gated).map(|(pod, steps)| patch(client, pod, steps)).buffered(AT_ONCE);
            while let Some((pod, patched)) = patches.next().await {
                self.record(format!("pod {pod}: gate removed"), patched);
            }
            match page.metadata.continue_.as_deref().filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(token),
                None => return,
            }
        }
    }

    /// One is left alone while a rollout has no other ready pod.
    async fn name_released_pods(&mut self, client: &Client) {
        let (pods, params) = (Api::<Pod>::all(client.clone()), ListParams::default().labels(keys::RELEASED));
        match call("list released pods", pods.list(&params)).await {
            Ok(left) => self.failures.extend(left.iter().filter(|pod| pod.meta().deletion_timestamp.is_none()).map(|pod| {
                let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
                anyhow!("pod {namespace}/{name} is out of its ReplicaSet, and stays until its Deployment has another ready pod")
            })),
            Err(error) => self.failures.push(error),
        }
    }

    fn record(&mut self, done: String, outcome: Result<()>) {
        match outcome {
            Ok(()) => {
                self.freed += 1;
                (self.report)(&done);
            }
            Err(error) => self.failures.push(error),
        }
    }
}

/// A JSON patch. Its tests make it fail if the list has shifted, so that it never takes another's gate.
fn ungating(pod: &Pod) -> Option<Value> {
    let mut steps = vec![json!({ "op": "test", "path": "/metadata/uid", "value": pod.metadata.uid })];
    let gates = pod.spec.as_ref()?.scheduling_gates.as_ref()?;
    for (index, gate) in gates.iter().enumerate().rev().filter(|(_, gate)| gate.name.starts_with(OUR_GATES)) {
        let path = format!("/spec/schedulingGates/{index}");
        steps.push(json!({ "op": "test", "path": format!("{path}/name"), "value": gate.name }));
        steps.push(json!({ "op": "remove", "path": path }));
    }
    (steps.len() > 1).then(|| steps.into())
}

async fn patch(client: &Client, pod: &Pod, steps: Value) -> (String, Result<()>) {
    let (namespace, name) = (pod.namespace().unwrap_or_default(), pod.name_any());
    let send = async {
        // kube has a type for JSON patches only behind a further feature.
        let pods = Request::new(Pod::url_path(&(), Some(&namespace)));
        let mut request = pods.patch(&name, &PatchParams::default(), &Patch::Merge(steps))?;
        request.headers_mut().insert("content-type", "application/json-patch+json".parse()?);
        call(format!("remove the gate of pod {namespace}/{name}"), client.request_text(request)).await.map(drop)
    };
    (format!("{namespace}/{name}"), send.await)
}

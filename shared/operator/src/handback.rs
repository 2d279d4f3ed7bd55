//! `loadline handback`: removes loadline's taints, cordons, scheduling gates and deletion costs, using only the API
//! server.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use futures::{StreamExt, stream};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Pod};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams},
    core::Request,
};
use loadline_kube::{KubeWriter, Kubernetes, convert};
use loadline_types::{Key, Node, counted, keys};
use serde_json::{Value, json};

use crate::{
    Target,
    api::{call, chart_objects},
    pause,
};

const OUR_GATES: &str = "loadline.dev/";
const AT_ONCE: usize = 16;
const PAGE: u32 = 500;
/// Running services need a moment to learn of the pause, and may add a taint or gate meanwhile.
const SETTLE: Duration = Duration::from_secs(2);
const MAX_ATTEMPTS: usize = 4;
/// Twice their grace period.
const SERVICES_END_WITHIN: Duration = Duration::from_secs(60);

pub struct Outcome {
    pub failures: Vec<anyhow::Error>,
    /// Even the last attempt found something to remove.
    pub still_changing: bool,
}

/// `report` is called for each change as it is made.
pub async fn run(target: &Target, report: fn(&str)) -> Result<Outcome> {
    let server = target.server_without_install().await?;
    // Whatever fails, the rest is still done.
    let paused = pause::everything(&server).await.map(|sentence| report(&sentence));
    let mut outcome = clean(&Kubernetes::new(server.client), report).await;
    outcome.failures.splice(..0, paused.err());
    Ok(outcome)
}

/// Needs no pause, which would outlive the install, since it waits for the services to end. `None` if the namespace
/// has an install, as when the chart's hook is applied with its other manifests.
pub async fn after_uninstall(namespace: &str, report: fn(&str)) -> Result<Option<Outcome>> {
    let cluster = Kubernetes::connect(None).await?;
    let deployments = Api::<Deployment>::namespaced(cluster.client(), namespace);
    let deployments = call("list loadline's Deployments", deployments.list(&chart_objects())).await?;
    if deployments.iter().any(|deployment| deployment.meta().deletion_timestamp.is_none()) {
        return Ok(None);
    }
    let pods = Api::<Pod>::namespaced(cluster.client(), namespace);
    let is_service = |pod: &Pod| pod.owner_references().iter().any(|owner| owner.kind == "ReplicaSet");
    // A pod on a dead node never ends.
    let deadline = Instant::now() + SERVICES_END_WITHIN;
    while Instant::now() < deadline
        && call("list loadline's pods", pods.list(&chart_objects())).await?.iter().any(is_service)
    {
        tokio::time::sleep(SETTLE).await;
    }
    Ok(Some(clean(&cluster, report).await))
}

async fn clean(cluster: &Kubernetes, report: fn(&str)) -> Outcome {
    let mut last = Cleanup::new(report);
    for attempt in 0..MAX_ATTEMPTS {
        if attempt > 0 {
            tokio::time::sleep(SETTLE).await;
        }
        last = Cleanup::new(report);
        last.untaint_nodes(cluster, attempt == 0).await;
        last.clean_pods(cluster).await;
        // The first failures may be write conflicts, which the second attempt settles.
        if attempt > 0 && last.changes == 0 {
            break;
        }
    }
    last.report_released_pods(&cluster.client()).await;
    Outcome { failures: last.failures, still_changing: last.changes > 0 }
}

struct Cleanup {
    report: fn(&str),
    changes: usize,
    failures: Vec<anyhow::Error>,
}

impl Cleanup {
    fn new(report: fn(&str)) -> Self {
        Self { report, changes: 0, failures: Vec::new() }
    }

    /// A label or an annotation may have outlived its taint, so the first attempt patches `every` node.
    async fn untaint_nodes(&mut self, cluster: &Kubernetes, every: bool) {
        let nodes = match cluster.nodes().await {
            Ok(nodes) => nodes,
            Err(error) => return self.failures.push(error),
        };
        let has_own_taints = |node: &Node| node.without_own_taints() != *node;
        let untaints = nodes.iter().filter(|node| every || has_own_taints(node));
        let mut untaints = stream::iter(untaints)
            .map(|node| async move { (node, cluster.untaint(&node.name).await) })
            .buffered(AT_ONCE);
        while let Some((node, result)) = untaints.next().await {
            if result.is_err() || has_own_taints(node) {
                self.record(format!("node {}: taints and cordons removed", node.name), result);
            }
        }
    }

    async fn clean_pods(&mut self, cluster: &Kubernetes) {
        let client = &cluster.client();
        let pods = Api::<Pod>::all(client.clone());
        let mut params = ListParams::default().limit(PAGE);
        loop {
            let page = match call("list pods", pods.list(&params)).await {
                Ok(page) => page,
                Err(error) => return self.failures.push(error),
            };
            let gated = page.items.iter().filter_map(|pod| Some((pod, ungate_patch(pod)?)));
            let mut patches = stream::iter(gated).map(|(pod, steps)| patch(client, pod, steps)).buffered(AT_ONCE);
            while let Some((pod, patched)) = patches.next().await {
                self.record(format!("pod {pod}: gate removed"), patched);
            }
            let guided = page.items.iter().filter(|pod| pod.annotations().contains_key(keys::OWN_DELETION_COST));
            let clear = async |key: Key| match cluster.set_deletion_cost(&key, None).await? {
                Some(why) => Err(anyhow!("cannot remove the deletion cost of pod {key}: {why}")),
                None => Ok(()),
            };
            let guided: Vec<Key> = guided.map(|pod| convert::key(&pod.metadata)).collect();
            if !guided.is_empty() {
                let done = format!("{}: deletion cost removed", counted(guided.len(), "pod"));
                let results: Vec<Result<()>> = stream::iter(guided).map(clear).buffered(AT_ONCE).collect().await;
                self.record(done, results.into_iter().collect());
            }
            match page.metadata.continue_.as_deref().filter(|token| !token.is_empty()) {
                Some(token) => params = params.continue_token(token),
                None => return,
            }
        }
    }

    /// Reports each pod that a surge took out of its ReplicaSet and that still runs. Such a pod is left alone while its
    /// Deployment has no other ready pod.
    async fn report_released_pods(&mut self, client: &Client) {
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
                self.changes += 1;
                (self.report)(&done);
            }
            Err(error) => self.failures.push(error),
        }
    }
}

/// A JSON patch that removes our gates. Its `test` steps fail if the list has shifted, so it never removes someone
/// else's gate.
fn ungate_patch(pod: &Pod) -> Option<Value> {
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

//! Emulates the kubelet of every machine, and the controllers that a cloud runs for its nodes.

mod api;
mod desired;
mod devices;
pub(super) mod downtime;
mod node;
pub(crate) mod pod;
mod runner;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::api::{Api, RETRY};
use self::desired::DesiredState;
use self::node::{DesiredNode, NodeSyncer};
use self::runner::PodRunner;
use self::watch::BoundPods;
use super::cloud::{Cloud, MachineState};
use super::shared::Shared;
use crate::lock;

type DesiredStateFeed = tokio::sync::watch::Receiver<Arc<DesiredState>>;

struct Context {
    shared: Arc<Shared>,
    api: Api,
    pods: BoundPods,
}

pub(super) struct Kubelets {
    context: Arc<Context>,
    by_machine: BTreeMap<u64, tokio::sync::watch::Sender<Arc<DesiredState>>>,
    has_device_classes: bool,
}

impl Kubelets {
    pub(super) fn start(shared: Arc<Shared>, client: kube::Client) -> Self {
        let context = Arc::new(Context { shared, api: Api::new(client), pods: BoundPods::default() });
        let watcher = context.clone();
        tokio::spawn(async move { watcher.pods.follow(&watcher.api.client, &watcher.shared.downtime).await });
        Self { context, by_machine: BTreeMap::new(), has_device_classes: false }
    }

    /// Starts, updates and ends kubelets to match the cloud's machines.
    pub(super) fn follow(&mut self, cloud: &Cloud) {
        if cloud.settings.gpus_by_claims && !std::mem::replace(&mut self.has_device_classes, true) {
            tokio::spawn(devices::install_classes(self.context.clone()));
        }
        let mut before = std::mem::take(&mut self.by_machine);
        for pool in &cloud.pools {
            for machine in pool.machines.iter().filter(|machine| machine.lifecycle.stage.registered) {
                let desired = Arc::new(DesiredState {
                    node: DesiredNode::new(self.context.shared.dialect, pool, machine),
                    draining: machine.state == MachineState::Draining,
                    unready_pods: cloud.settings.unready_pods.clone(),
                    pod_start: cloud.settings.pod_start,
                    pod_termination: cloud.settings.pod_termination,
                });
                let sender = match before.remove(&machine.number) {
                    Some(sender) => {
                        sender.send_if_modified(|old| *std::mem::replace(old, desired.clone()) != *desired);
                        sender
                    }
                    None => {
                        let (sender, feed) = tokio::sync::watch::channel(desired);
                        tokio::spawn(run(self.context.clone(), machine.number, machine.name.clone(), feed));
                        sender
                    }
                };
                self.by_machine.insert(machine.number, sender);
            }
        }
    }
}

async fn run(context: Arc<Context>, number: u64, name: String, mut feed: DesiredStateFeed) {
    let Context { shared, api, pods: bound } = &*context;
    let (mut node, mut runner) = (NodeSyncer::new(name.clone()), PodRunner::default());
    let changes = bound.changes(&name);
    loop {
        let desired = feed.borrow_and_update().clone();
        let synced = node.sync(api, &desired.node).await;
        let pods = bound.on(&name);
        let workload_pods = runner.observe(&pods, &desired);
        if let Some(machine) = lock(&shared.cloud).machine_mut(|machine| machine.number == number) {
            machine.set_pods(workload_pods);
        }
        // Evictions must not begin before the cordon is in place.
        let again = match synced {
            Ok(()) => runner.report(api, &pods, &desired).await,
            Err(error) => {
                tracing::debug!(node = name, "a kubelet's write failed: {error:#}");
                true
            }
        };
        tokio::select! {
            changed = feed.changed() => if changed.is_err() { break },
            () = changes.notified() => {}
            () = tokio::time::sleep(RETRY), if again => {}
        }
    }

    // Kubernetes would collect the pods of a missing node by itself, but only after a minute.
    let clean_up = async || {
        node.remove(api).await?;
        for pod in bound.on(&name) {
            runner::remove(api, &pod).await?;
        }
        anyhow::Ok(())
    };
    while clean_up().await.is_err() {
        tokio::time::sleep(RETRY).await;
    }
}

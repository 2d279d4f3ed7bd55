//! Plays the kubelet of every machine, and the controllers that a cloud runs for its nodes.

mod api;
pub(super) mod downtime;
mod node;
pub(crate) mod pod;
mod runner;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use self::api::Api;
use self::node::{NodeKeeper, Wanted};
use self::runner::PodRunner;
use self::watch::BoundPods;
use super::Shared;
use super::cloud::{Cloud, MachineState};
use crate::lock;

pub(super) const MOST_PODS: u32 = 110;
const RETRY: Duration = Duration::from_millis(200);

/// What the cloud wants of one kubelet. The channel that carries them closes when the machine is gone.
#[derive(PartialEq)]
struct Orders {
    node: Wanted,
    draining: bool,
    unready_pods: BTreeSet<String>,
    pod_start: Duration,
    pod_termination: Duration,
}

type OrdersFeed = tokio::sync::watch::Receiver<Arc<Orders>>;

struct Context {
    shared: Arc<Shared>,
    api: Api,
    pods: BoundPods,
}

pub(super) struct Kubelets {
    context: Arc<Context>,
    by_machine: BTreeMap<u64, tokio::sync::watch::Sender<Arc<Orders>>>,
}

impl Kubelets {
    pub(super) fn start(shared: Arc<Shared>, client: kube::Client) -> Self {
        let context = Arc::new(Context { shared, api: Api::new(client), pods: BoundPods::default() });
        let watcher = context.clone();
        tokio::spawn(async move { watcher.pods.follow(&watcher.api.client, &watcher.shared.downtime).await });
        Self { context, by_machine: BTreeMap::new() }
    }

    /// Starts, updates and ends kubelets to match the cloud's machines.
    pub(super) fn follow(&mut self, cloud: &Cloud) {
        let mut before = std::mem::take(&mut self.by_machine);
        for pool in &cloud.pools {
            for machine in pool.machines.iter().filter(|machine| machine.life.stage.registered) {
                let orders = Arc::new(Orders {
                    node: Wanted::new(self.context.shared.dialect, pool, machine),
                    draining: machine.state == MachineState::Draining,
                    unready_pods: cloud.settings.unready_pods.clone(),
                    pod_start: cloud.settings.pod_start,
                    pod_termination: cloud.settings.pod_termination,
                });
                let sender = match before.remove(&machine.number) {
                    Some(sender) => {
                        sender.send_if_modified(|old| *std::mem::replace(old, orders.clone()) != *orders);
                        sender
                    }
                    None => {
                        let (sender, feed) = tokio::sync::watch::channel(orders);
                        tokio::spawn(run(self.context.clone(), machine.number, machine.name.clone(), feed));
                        sender
                    }
                };
                self.by_machine.insert(machine.number, sender);
            }
        }
    }
}

async fn run(context: Arc<Context>, number: u64, name: String, mut feed: OrdersFeed) {
    let Context { shared, api, pods: bound } = &*context;
    let (mut node, mut runner) = (NodeKeeper::new(name.clone()), PodRunner::default());
    let news = bound.news(&name);
    loop {
        let orders = feed.borrow_and_update().clone();
        let synced = node.sync(api, &orders.node).await;
        let pods = bound.on(&name);
        let at_stake = runner.observe(&pods, &orders);
        if let Some(machine) = lock(&shared.cloud).machine_mut(|machine| machine.number == number) {
            machine.set_pods(at_stake);
        }
        // Evictions must not begin before the cordon is in place.
        let again = match synced {
            Ok(()) => runner.report(api, &pods, &orders).await,
            Err(error) => {
                tracing::debug!(node = name, "a kubelet's write failed: {error:#}");
                true
            }
        };
        tokio::select! {
            changed = feed.changed() => if changed.is_err() { break },
            () = news.notified() => {}
            () = tokio::time::sleep(RETRY), if again => {}
        }
    }

    // Kubernetes would collect the pods of a missing node by itself, but only after a minute.
    let clear_away = async || {
        node.remove(api).await?;
        for pod in bound.on(&name) {
            runner::remove(api, &pod).await?;
        }
        anyhow::Ok(())
    };
    while clear_away().await.is_err() {
        tokio::time::sleep(RETRY).await;
    }
}

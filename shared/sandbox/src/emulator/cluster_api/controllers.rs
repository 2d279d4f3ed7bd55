//! Runs the controllers whenever an object or a machine has changed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use kube::api::WatchParams;
use serde_json::Value;

use super::api::{Api, TEMPLATE, is_deleting, is_paused, name, owned_by, url};
use super::{CLUSTER_NAME, console, deployments, machines, sets};
use crate::emulator::cloud::Removal;
use crate::emulator::shared::Shared;
use crate::lock;

/// Each controller acts on what the one before it wrote only after this long.
const DELAY: Duration = Duration::from_millis(100);
/// For what no watch reports, such as a raised quota.
const RESYNC: Duration = Duration::from_secs(2);

/// What one pass has read.
pub(super) struct Objects {
    pub(super) sets: Vec<Value>,
    pub(super) machines: Vec<Value>,
    pub(super) templates: Vec<Value>,
}

pub(in crate::emulator) async fn start(shared: Arc<Shared>, client: kube::Client) -> Result<()> {
    let (api, changed) = (Api(client), Arc::new(AtomicBool::new(true)));
    console::seed(&api).await?;
    // So that nobody reads a template before it has its status.
    let mut chosen = BTreeMap::new();
    pass(&shared, &api, &mut chosen).await?;
    for kind in ["MachineDeployment", "MachineSet", "Machine"] {
        tokio::spawn(watch(api.clone(), kind, changed.clone()));
    }
    tokio::spawn(async move {
        let (mut last_seen, mut last_pass) = (Vec::new(), Instant::now());
        loop {
            tokio::time::sleep(DELAY).await;
            for action in
                shared.queued_actions.iter().flat_map(|queue| std::mem::take(&mut *lock(queue))).collect::<Vec<_>>()
            {
                if let Err(error) = console::apply(&api, action).await {
                    tracing::error!("an action on Cluster API failed: {error:#}");
                }
            }
            let seen: Vec<_> = shared.cloud().machines().map(|it| (it.number, it.state, it.lifecycle.stage)).collect();
            if changed.swap(false, Relaxed) || seen != last_seen || last_pass.elapsed() >= RESYNC {
                (last_seen, last_pass) = (seen, Instant::now());
                if let Err(error) = pass(&shared, &api, &mut chosen).await {
                    tracing::debug!("a pass of Cluster API's stand-in failed: {error:#}");
                    changed.store(true, Relaxed);
                }
            }
        }
    });
    Ok(())
}

async fn watch(api: Api, kind: &'static str, changed: Arc<AtomicBool>) {
    let follow = async || {
        let request = kube::core::Request::new(url(kind)).watch(&WatchParams::default(), "0")?;
        api.0.request_events::<Value>(request).await?.for_each(async |_| changed.store(true, Relaxed)).await;
        anyhow::Ok(())
    };
    loop {
        if let Err(error) = follow().await {
            tracing::debug!("the watch of {kind}s broke: {error:#}");
        }
        tokio::time::sleep(RESYNC).await;
    }
}

/// `chosen` has the Machines that a MachineSet has deleted, each with the cause.
async fn pass(shared: &Shared, api: &Api, chosen: &mut BTreeMap<String, Removal>) -> Result<()> {
    if api.list("Cluster").await?.iter().any(|cluster| name(cluster) == CLUSTER_NAME && is_paused(cluster)) {
        return Ok(());
    }
    let all = api.list("MachineDeployment").await?;
    let (sets, machines, templates) =
        (api.list("MachineSet").await?, api.list("Machine").await?, api.list(TEMPLATE).await?);
    let objects = Objects { sets, machines, templates };
    for template in &objects.templates {
        machines::describe_template(shared, api, template).await?;
    }
    for pool in &mut shared.cloud().pools {
        pool.deleting = all.iter().all(|deployment| name(deployment) != pool.id);
    }
    for deployment in all.iter().filter(|deployment| !is_deleting(deployment)) {
        machines::describe_pool(shared, deployment, &objects);
        if is_paused(deployment) {
            continue;
        }
        deployments::reconcile(api, deployment, &objects).await?;
        for set in owned_by(deployment, &objects.sets) {
            sets::reconcile(shared, api, deployment, set, &objects, chosen).await?;
        }
    }
    for machine in &objects.machines {
        machines::reconcile(shared, api, machine, chosen).await?;
    }
    Ok(())
}

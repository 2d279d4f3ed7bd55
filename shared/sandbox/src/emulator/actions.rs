//! Changes to the emulated cloud that bypass its API: console edits, node failures and upgrades.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use super::cloud::{AutoScale, Cloud, PoolSpec, Refusal, Removal, Sickness, Upgrade};
use super::settings::duration;
use super::shared::Shared;
use crate::lock;

/// Pools and nodes are given by name.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) enum Action {
    CreatePool(PoolSpec),
    SetCount {
        pool: String,
        count: u32,
    },
    SetAutoScale {
        pool: String,
        bounds: Option<AutoScale>,
    },
    DeletePool {
        pool: String,
    },
    RemoveNode {
        node: String,
    },
    Sicken {
        node: String,
        sickness: Sickness,
    },
    Cure {
        node: String,
    },
    Upgrade {
        #[serde(with = "duration")]
        outage: Duration,
    },
}

impl Action {
    pub(super) fn apply(self, shared: &Arc<Shared>) -> Result<(), Refusal> {
        let mut cloud = shared.cloud();
        if let Some(queue) =
            shared.queued_actions.as_ref().filter(|_| !matches!(self, Self::Sicken { .. } | Self::Cure { .. }))
        {
            self.check_names(&cloud)?;
            lock(queue).push(self);
            return Ok(());
        }
        match self {
            Self::CreatePool(spec) => cloud.create_pool(spec).map(drop),
            Self::SetCount { pool, count } => edit(&mut cloud, &pool, |spec| spec.count = count),
            Self::SetAutoScale { pool, bounds } => edit(&mut cloud, &pool, |spec| spec.auto_scale = bounds),
            Self::DeletePool { pool } => {
                let id = cloud.pool_named(&pool)?.id.clone();
                cloud.delete_pool(&id)
            }
            Self::RemoveNode { node } => {
                let found = cloud.pools.iter().find_map(|pool| {
                    Some((pool.id.clone(), pool.machines.iter().find(|machine| machine.name == node)?.id.clone()))
                });
                let (pool, id) = found.ok_or_else(|| no_node(&node))?;
                cloud.delete_machine(&pool, &id, Removal::Console, true)
            }
            Self::Sicken { node, sickness } => set_sickness(&mut cloud, &node, sickness),
            Self::Cure { node } => set_sickness(&mut cloud, &node, Sickness::default()),
            Self::Upgrade { outage } => {
                cloud.begin_upgrade()?;
                shared.runtime.spawn(upgrade_control_plane(shared.clone(), outage));
                Ok(())
            }
        }
    }

    fn check_names(&self, cloud: &Cloud) -> Result<(), Refusal> {
        match self {
            Self::CreatePool(spec) => spec.validate().and(cloud.size_named(&spec.size).map(drop)),
            Self::SetCount { pool, .. } | Self::SetAutoScale { pool, .. } | Self::DeletePool { pool } => {
                cloud.pool_named(pool).map(drop)
            }
            Self::RemoveNode { node } => {
                cloud.machines().find(|it| it.name == *node).map(drop).ok_or_else(|| no_node(node))
            }
            Self::Sicken { .. } | Self::Cure { .. } | Self::Upgrade { .. } => Ok(()),
        }
    }
}

fn no_node(name: &str) -> Refusal {
    Refusal::NotFound(format!("node {name:?}"))
}

fn edit(cloud: &mut Cloud, name: &str, change: impl FnOnce(&mut PoolSpec)) -> Result<(), Refusal> {
    let pool = cloud.pool_named(name)?;
    let (id, mut spec) = (pool.id.clone(), pool.spec.clone());
    change(&mut spec);
    cloud.update_pool(&id, spec)
}

fn set_sickness(cloud: &mut Cloud, node: &str, sickness: Sickness) -> Result<(), Refusal> {
    cloud.machine_mut(|machine| machine.name == node).ok_or_else(|| no_node(node))?.sickness = sickness;
    Ok(())
}

async fn upgrade_control_plane(shared: Arc<Shared>, outage: Duration) {
    match &shared.kubernetes {
        Some(kubernetes) if !outage.is_zero() => {
            if let Some(server) = kubernetes.api_server.upgrade() {
                server.stop();
            }
            tokio::time::sleep(outage).await;
            if let Some(Err(error)) = kubernetes.api_server.upgrade().map(|server| server.restart()) {
                tracing::error!("the API server did not start after the upgrade: {error:#}");
            }
            while crate::control_plane::serves(&kubernetes.client).await.is_err() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        _ => tokio::time::sleep(outage).await,
    }
    shared.cloud().upgrade = Some(Upgrade::Machines);
}

//! Keeps each service running for every cluster of the configuration.

use std::{sync::Arc, time::Duration};

use loadline_journal::{LeaderStatus, LoginFault, Nats, NatsConfig};
use loadline_retry::Retry;
use loadline_state::Role;
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    config::Config,
    metrics::MetricsRegistry,
    services::ServiceTask,
    sharing::{Election, balance_leaders},
};

/// Time for another replica to see that a lease is free.
const HEAD_START: Duration = Duration::from_millis(2_500);

/// Returns once every service has stopped.
pub async fn serve(config: &Config, roles: &[Role], registry: Option<&MetricsRegistry>, stop: CancellationToken) {
    spawn(config, roles, registry, stop).join_all().await;
}

/// Each cluster has tasks of its own, so that one that is down or misconfigured holds up no other.
///
/// It is not `async`, so that the services' loops are compiled in this crate and not in each caller.
fn spawn(config: &Config, roles: &[Role], registry: Option<&MetricsRegistry>, stop: CancellationToken) -> JoinSet<()> {
    let (mut tasks, shared_config) = (JoinSet::new(), Arc::new(config.clone()));
    for role in roles {
        let span = tracing::info_span!("service", service = role.name());
        let (connection, nats) = watch::channel(None);
        let (failed, first_login) = watch::channel(None);
        tasks.spawn(connect(config.nats.clone(), *role, connection, failed, stop.clone()).instrument(span.clone()));
        let mut elections = Vec::new();
        for cluster in &config.clusters {
            let span = tracing::info_span!(parent: &span, "cluster", cluster = cluster.name);
            let leader_status = watch::Sender::new(LeaderStatus::Starting);
            let election = Election::new(&cluster.name, leader_status.subscribe());
            let step_down = election.step_down.clone();
            elections.push(election);
            let task = ServiceTask {
                role: *role,
                cluster: cluster.clone(),
                config: shared_config.clone(),
                nats_config: config.nats.clone(),
                nats: nats.clone(),
                leader_status,
                monitor: None,
                stop: stop.clone(),
            };
            match registry.map(|registry| registry.register(&task, first_login.clone())) {
                Some(monitor) => {
                    let task = ServiceTask { monitor: Some(monitor.clone()), ..task };
                    tasks.spawn(monitor.with_heartbeat(serve_cluster(task, step_down)).instrument(span))
                }
                None => tasks.spawn(serve_cluster(task, step_down).instrument(span)),
            };
        }
        if let [first, _, ..] = &config.clusters[..] {
            let (sharing, stop) =
                (balance_leaders(*role, elections, nats, first.settings.periods.lease.into()), stop.clone());
            let task = async move {
                if let Some(Err(error)) = stop.run_until_cancelled(sharing).await {
                    tracing::warn!("the replicas cannot share out the clusters: {error:#}");
                }
            };
            tasks.spawn(task.instrument(span));
        }
    }
    tasks
}

fn backoff() -> Retry {
    Retry::new(Duration::from_millis(250), Duration::from_secs(10))
}

/// Connects to NATS, with retries. Until it succeeds, `failed` says whether the login is the cause.
async fn connect(
    config: NatsConfig,
    role: Role,
    connection: watch::Sender<Option<Nats>>,
    failed: watch::Sender<Option<LoginFault>>,
    stop: CancellationToken,
) {
    let mut retry = backoff();
    let connected = async {
        loop {
            match Nats::connect(&config, role.name()).await {
                Ok(nats) => return connection.send_replace(Some(nats)),
                Err(error) => {
                    tracing::error!("{error:#}");
                    failed.send_replace(error.downcast().ok());
                }
            }
            tokio::time::sleep(retry.next_delay()).await;
        }
    };
    stop.run_until_cancelled(connected).await;
}

/// Serves a cluster until stopped. When asked to step down, it releases the lease and restarts as a standby.
async fn serve_cluster(mut task: ServiceTask, step_down: Arc<Notify>) {
    let stop = task.stop.clone();
    loop {
        task.stop = stop.child_token();
        let asked = async {
            task.stop.run_until_cancelled(step_down.notified()).await;
            task.stop.cancel();
        };
        tokio::join!(serve_with_retries(&task), asked);
        task.leader_status.send_replace(LeaderStatus::Standby);
        if stop.run_until_cancelled(tokio::time::sleep(HEAD_START)).await.is_none() {
            return;
        }
    }
}

async fn serve_with_retries(task: &ServiceTask) {
    let mut retry = backoff();
    while let Err(error) = task.serve().await {
        let cut = LeaderStatus::Cut(format!("{error:#}"));
        if task.leader_status.send_replace(cut.clone()) != cut {
            tracing::error!("this cluster cannot be served until its set-up is fixed: {error:#}");
        }
        if task.stop.run_until_cancelled(tokio::time::sleep(retry.next_delay())).await.is_none() {
            return;
        }
    }
}

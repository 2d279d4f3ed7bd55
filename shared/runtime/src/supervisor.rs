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
    sharing::{Seat, share},
};

/// Time for another replica to see that a lease is free.
const HEAD_START: Duration = Duration::from_millis(2_500);

/// Returns once every service has stopped.
pub async fn serve(config: &Config, roles: &[Role], board: Option<&MetricsRegistry>, stop: CancellationToken) {
    spawn(config, roles, board, stop).join_all().await;
}

/// Each cluster has tasks of its own, so that one that is down or misconfigured holds up no other.
///
/// It is not `async`, so that the services' loops are compiled in this crate and not in each caller.
fn spawn(config: &Config, roles: &[Role], board: Option<&MetricsRegistry>, stop: CancellationToken) -> JoinSet<()> {
    let (mut tasks, whole) = (JoinSet::new(), Arc::new(config.clone()));
    for role in roles {
        let span = tracing::info_span!("service", service = role.name());
        let (connection, nats) = watch::channel(None);
        let (failed, first_login) = watch::channel(None);
        tasks.spawn(connect(config.nats.clone(), *role, connection, failed, stop.clone()).instrument(span.clone()));
        let mut seats = Vec::new();
        for cluster in &config.clusters {
            let span = tracing::info_span!(parent: &span, "cluster", cluster = cluster.name);
            let leader_status = watch::Sender::new(LeaderStatus::Starting);
            let seat = Seat::new(&cluster.name, leader_status.subscribe());
            let give_way = seat.give_way.clone();
            seats.push(seat);
            let duty = ServiceTask {
                role: *role,
                cluster: cluster.clone(),
                config: whole.clone(),
                nats_config: config.nats.clone(),
                nats: nats.clone(),
                leader_status,
                monitor: None,
                stop: stop.clone(),
            };
            match board.map(|board| board.post(&duty, first_login.clone())) {
                Some(post) => {
                    let duty = ServiceTask { monitor: Some(post.clone()), ..duty };
                    tasks.spawn(post.beside(take_turns(duty, give_way)).instrument(span))
                }
                None => tasks.spawn(take_turns(duty, give_way).instrument(span)),
            };
        }
        if let [first, _, ..] = &config.clusters[..] {
            let (sharing, stop) = (share(*role, seats, nats, first.settings.periods.lease.into()), stop.clone());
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

fn patience() -> Retry {
    Retry::new(Duration::from_millis(250), Duration::from_secs(10))
}

/// Until there is a connection to ask, `failed` says whether the login is what keeps it out.
async fn connect(
    config: NatsConfig,
    role: Role,
    connection: watch::Sender<Option<Nats>>,
    failed: watch::Sender<Option<LoginFault>>,
    stop: CancellationToken,
) {
    let mut retry = patience();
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

/// Serves a cluster until stopped. Asked to give way, it stops cleanly, and comes back as a standby.
async fn take_turns(mut duty: ServiceTask, give_way: Arc<Notify>) {
    let stop = duty.stop.clone();
    loop {
        duty.stop = stop.child_token();
        let asked = async {
            duty.stop.run_until_cancelled(give_way.notified()).await;
            duty.stop.cancel();
        };
        tokio::join!(keep_serving(&duty), asked);
        duty.leader_status.send_replace(LeaderStatus::Standby);
        if stop.run_until_cancelled(tokio::time::sleep(HEAD_START)).await.is_none() {
            return;
        }
    }
}

async fn keep_serving(duty: &ServiceTask) {
    let mut retry = patience();
    while let Err(error) = duty.serve().await {
        let cut = LeaderStatus::Cut(format!("{error:#}"));
        if duty.leader_status.send_replace(cut.clone()) != cut {
            tracing::error!("this cluster cannot be served until its set-up is mended: {error:#}");
        }
        if duty.stop.run_until_cancelled(tokio::time::sleep(retry.next_delay())).await.is_none() {
            return;
        }
    }
}

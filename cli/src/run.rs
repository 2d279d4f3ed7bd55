//! `loadline run`: the services, for every cluster of the configuration.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use loadline_journal::{LoginFault, Nats, NatsConfig, Standing};
use loadline_model::Role;
use loadline_retry::Retry;
use loadline_telemetry::{LogFormat, TokenFile};
use tokio::{
    sync::{Notify, watch},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    config::{Config, ConfigArg},
    monitor::Board,
    services::{Duty, ROLES},
    sharing::{Seat, share},
    signals::stop_on_signal,
};

/// Time for another replica to see that a lease is free.
const HEAD_START: Duration = Duration::from_millis(2_500);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The service to run
    #[arg(value_parser = service_names())]
    service: Services,
    /// With `all`, leave out hpa-federator, which scales workloads
    #[arg(long)]
    nodes_only: bool,
    /// Put every cluster in a dry run, whatever the configuration says
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    config: ConfigArg,
    /// [default: text on a terminal, else json]
    #[arg(long, env = "LOADLINE_LOG_FORMAT", value_parser = ["json", "text"])]
    log_format: Option<String>,
    /// Serve /metrics, /healthz and /readyz on this address, such as 0.0.0.0:8080
    #[arg(long, env = "LOADLINE_LISTEN", value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// A file with the bearer token for /metrics, which needs one on any address but loopback
    #[arg(long, env = "LOADLINE_METRICS_TOKEN_FILE", value_name = "FILE", requires = "listen")]
    metrics_token_file: Option<PathBuf>,
}

#[derive(Clone)]
struct Services(Vec<Role>);

fn service_names() -> impl TypedValueParser<Value = Services> {
    PossibleValuesParser::new(ROLES.map(Role::name).into_iter().chain(["all"]))
        .map(|name| Services(ROLES.into_iter().filter(|role| name == "all" || role.name() == name).collect()))
}

pub(crate) async fn run(mut args: Args) -> Result<ExitCode> {
    args.service.0.retain(|role| !args.nodes_only || *role != Role::HpaFederator);
    anyhow::ensure!(!args.service.0.is_empty(), "--nodes-only leaves no service to run");
    let text = args.log_format.map_or_else(|| std::io::stderr().is_terminal(), |format| format == "text");
    let format = if text { LogFormat::Text } else { LogFormat::Json };
    let name = if let [role] = args.service.0[..] { role.name() } else { "loadline" };
    let traces = loadline_telemetry::init_with_traces(format, "info", name);
    let (mut config, stop) = (args.config.load()?, stop_on_signal()?);
    for cluster in &mut config.clusters {
        cluster.settings.dry_run |= args.dry_run;
    }
    let board = Arc::new(Board::new(traces.are_on())?);
    if let Some(address) = args.listen {
        loadline_telemetry::listen(address, args.metrics_token_file.map(TokenFile), board.clone()).await?;
    }
    let watched = args.listen.is_some() || traces.are_on();
    serve(&config, &args.service.0, watched.then_some(&board), stop).await;
    traces.flush().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// Each cluster has tasks of its own, so that one that is down or misconfigured holds up no other.
pub(crate) async fn serve(config: &Config, roles: &[Role], board: Option<&Board>, stop: CancellationToken) {
    let (mut tasks, whole) = (JoinSet::new(), Arc::new(config.clone()));
    for role in roles {
        let span = tracing::info_span!("service", service = role.name());
        let (connection, nats) = watch::channel(None);
        let (failed, first_login) = watch::channel(None);
        tasks.spawn(connect(config.nats.clone(), *role, connection, failed, stop.clone()).instrument(span.clone()));
        let mut seats = Vec::new();
        for cluster in &config.clusters {
            let span = tracing::info_span!(parent: &span, "cluster", cluster = cluster.name);
            let standing = watch::Sender::new(Standing::Starting);
            let seat = Seat::new(&cluster.name, standing.subscribe());
            let give_way = seat.give_way.clone();
            seats.push(seat);
            let duty = Duty {
                role: *role,
                cluster: cluster.clone(),
                config: whole.clone(),
                nats_config: config.nats.clone(),
                nats: nats.clone(),
                standing,
                monitor: None,
                stop: stop.clone(),
            };
            match board.map(|board| board.post(&duty, first_login.clone())) {
                Some(post) => {
                    let duty = Duty { monitor: Some(post.clone()), ..duty };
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
    tasks.join_all().await;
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
async fn take_turns(mut duty: Duty, give_way: Arc<Notify>) {
    let stop = duty.stop.clone();
    loop {
        duty.stop = stop.child_token();
        let asked = async {
            duty.stop.run_until_cancelled(give_way.notified()).await;
            duty.stop.cancel();
        };
        tokio::join!(keep_serving(&duty), asked);
        duty.standing.send_replace(Standing::Standby);
        if stop.run_until_cancelled(tokio::time::sleep(HEAD_START)).await.is_none() {
            return;
        }
    }
}

async fn keep_serving(duty: &Duty) {
    let mut retry = patience();
    while let Err(error) = duty.serve().await {
        let cut = Standing::Cut(format!("{error:#}"));
        if duty.standing.send_replace(cut.clone()) != cut {
            tracing::error!("this cluster cannot be served until its set-up is mended: {error:#}");
        }
        if duty.stop.run_until_cancelled(tokio::time::sleep(retry.next_delay())).await.is_none() {
            return;
        }
    }
}

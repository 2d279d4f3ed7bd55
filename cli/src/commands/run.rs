//! `loadline run`: the services, for every cluster of the configuration.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use loadline_runtime::{MetricsRegistry, ROLES, config::Config, serve};
use loadline_state::Role;
use loadline_telemetry::{LogFormat, TokenFile};

use crate::signals::stop_on_signal;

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
    /// The configuration file
    #[arg(long, env = "LOADLINE_CONFIG", value_name = "FILE", default_value = "loadline.yaml", global = true)]
    config: PathBuf,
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
    let (mut config, stop) = (Config::load(&args.config)?, stop_on_signal()?);
    for cluster in &mut config.clusters {
        cluster.settings.dry_run |= args.dry_run;
    }
    let registry = Arc::new(MetricsRegistry::new(traces.are_on())?);
    if let Some(address) = args.listen {
        loadline_telemetry::listen(address, args.metrics_token_file.map(TokenFile), registry.clone()).await?;
    }
    let watched = args.listen.is_some() || traces.are_on();
    serve(&config, &args.service.0, watched.then_some(&registry), stop).await;
    traces.flush().await;
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

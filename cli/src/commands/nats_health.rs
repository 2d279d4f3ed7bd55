//! `loadline nats-health`: answers the probes of the chart's NATS pods.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::Result;
use loadline_runtime::nats_health::{Options, serve};

use crate::signals::stop_on_signal;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, value_name = "ADDR")]
    listen: SocketAddr,
    /// NATS's monitoring port
    #[arg(long, value_name = "ADDR")]
    monitor: SocketAddr,
    /// This server's name in the cluster's DNS
    #[arg(long, value_name = "HOST:PORT")]
    own: String,
    /// Each server's, this one included
    #[arg(value_name = "HOST:PORT")]
    servers: Vec<String>,
}

pub(crate) async fn run(Args { listen, monitor, own, servers }: Args) -> Result<ExitCode> {
    serve(Options { listen, monitor, own, servers }, stop_on_signal()?).await?;
    Ok(ExitCode::SUCCESS)
}

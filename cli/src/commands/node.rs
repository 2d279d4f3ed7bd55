//! `loadline node`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_operator::node_requests::{Nodes, ask};
use loadline_types::NodeRequest;

use crate::{args::TargetArgs, output::say};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Provision a new node for each, then drain and delete the old one
    Replace(Args),
    /// Drain and delete each, and provision only what its pods or minNodes need
    Remove(Args),
    /// Withdraw a request to replace or remove
    Keep(Args),
}

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The nodes
    #[arg(value_name = "NAME", required_unless_present = "pool", conflicts_with = "pool")]
    names: Vec<String>,
    /// Every node that this CapacityPool has now
    #[arg(long, value_name = "NAME")]
    pool: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

pub(crate) async fn run(command: Command) -> Result<ExitCode> {
    let (Args { names, pool, target }, request) = match command {
        Command::Replace(args) => (args, Some(NodeRequest::Replace)),
        Command::Remove(args) => (args, Some(NodeRequest::Remove)),
        Command::Keep(args) => (args, None),
    };
    say(ask(&target.into(), pool.map_or(Nodes::Named(names), Nodes::OfPool), request).await?);
    Ok(ExitCode::SUCCESS)
}

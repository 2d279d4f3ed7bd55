//! The list of commands.

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{args::TargetArgs, commands::*};

#[derive(Parser)]
#[command(name = "loadline", version, about)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch pods get nodes, on a local control plane and an emulated cloud
    #[cfg(feature = "sandbox")]
    Demo(demo::Args),
    /// Show which nodes would be added and removed, for manifests or the current cluster
    Plan(plan::Args),
    /// Show what a history of replica counts would have cost, with no cluster
    Simulate(simulate::Args),
    /// Run one service, or all of them
    Run(run::Args),
    /// Ask for room before its pods exist
    #[command(subcommand)]
    Demand(demand::Command),
    /// Check an install with read-only calls, and exit 1 if something is wrong
    Doctor(TargetArgs),
    /// Prove the cloud on your own account, with a scratch pool that costs cents, and exit 1 at a difference
    Verify(verify::Args),
    /// Print CapacityPools that mirror today's node pools, and the commands to cut over and go back
    Init(TargetArgs),
    /// Replace or remove nodes, at the safe pace
    #[command(subcommand)]
    Node(node::Command),
    /// Stop scaling nodes and workloads, and abort drains
    Pause(pause::Args),
    /// End a pause
    Resume(TargetArgs),
    /// Pause, and remove every taint, cordon and gate of loadline's; it needs no NATS
    Handback(TargetArgs),
    /// Show pools, cost, pending pods, budgets and work under way, now or at a past moment
    Status(status::Args),
    /// Show what the nodes have cost, by tenant, pool, day or workload, and what has changed
    Cost(cost::Args),
    /// Print the journal as sentences
    Events(events::Args),
    /// Tell why a pod is pending, a node was provisioned or a workload was scaled, and what else was possible
    Explain(explain::Args),
    /// Make every recorded decision again, and exit 1 if one comes out otherwise; or ask what if
    Replay(replay::Args),
    /// Print the journal as JSON Lines, to archive or to query
    Export(export::Args),
    /// Serve a read-only page, live from the journal
    Ui(ui::Args),
    /// Run a local control plane, NATS and an emulated cloud, until stopped
    #[cfg(feature = "sandbox")]
    Sandbox(sandbox::Args),
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds,
    /// Print a shell's completion script
    Completions(completions::Args),
    /// Make the passwords that a Secret lacks, as the chart's Jobs do
    #[command(hide = true)]
    GenerateSecret(generate_secret::Args),
    /// Once an uninstalled release's pods have ended, remove its taints, cordons and gates, as the chart's Job does
    #[command(hide = true)]
    AfterUninstall(handback::AfterUninstall),
    /// Answer the probes of a NATS server whose monitoring listens on loopback, as in the chart
    #[command(hide = true)]
    NatsHealth(nats_health::Args),
}

impl Cli {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        match self.command {
            #[cfg(feature = "sandbox")]
            Command::Demo(args) => demo::run(args).await,
            Command::Plan(args) => Ok(plan::run(args).await),
            Command::Simulate(args) => simulate::run(args).await,
            Command::Run(args) => run::run(args).await,
            Command::Demand(command) => demand::run(command).await,
            Command::Doctor(target) => doctor::run(target).await,
            Command::Verify(args) => verify::run(args).await,
            Command::Init(target) => init::run(target).await,
            Command::Node(command) => node::run(command).await,
            Command::Pause(args) => pause::run(args).await,
            Command::Resume(target) => pause::resume(target).await,
            Command::Handback(target) => handback::run(target).await,
            Command::Status(args) => status::run(args).await,
            Command::Cost(args) => cost::run(args).await,
            Command::Events(args) => events::run(args).await,
            Command::Explain(args) => explain::run(args).await,
            Command::Replay(args) => replay::run(args).await,
            Command::Export(args) => export::run(args).await,
            Command::Ui(args) => ui::run(args).await,
            Command::Completions(args) => Ok(completions::run(&args, Self::command())),
            #[cfg(feature = "sandbox")]
            Command::Sandbox(args) => sandbox::run(args).await,
            Command::Crds => Ok(crds::run()),
            Command::GenerateSecret(args) => generate_secret::run(args).await,
            Command::AfterUninstall(args) => handback::after_uninstall(args).await,
            Command::NatsHealth(args) => nats_health::run(args).await,
        }
    }
}

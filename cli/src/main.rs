//! The `loadline` command.

mod audit;
mod config;
mod cost;
mod credentials;
mod demand;
mod demo;
mod help;
mod monitor;
mod nats_health;
mod operator;
mod plan;

mod run;
mod sandbox;
#[cfg(test)]
#[path = "../../tests/schemas/mod.rs"]
mod schemas;
mod services;
mod sharing;
mod signals;
mod ui;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use loadline_model::printable;

/// For bad input, and for work that could not be done. 1 is kept for a check that ran and found a fault.
const FAILED: u8 = 2;

#[derive(Parser)]
#[command(name = "loadline", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch pods get nodes, on a local control plane and an emulated cloud
    Demo(demo::Args),
    /// Show which nodes would be bought and given back, for manifests or the current cluster
    Plan(plan::Args),
    /// Run one service, or all of them
    Run(run::Args),
    /// Ask for room before its pods exist
    #[command(subcommand)]
    Demand(demand::Command),
    /// Check an install with read-only calls, and exit 1 if something is wrong
    Doctor(operator::Target),
    /// Print CapacityPools that mirror today's cloud pools, and the commands to cut over and go back
    Init(operator::Target),
    /// Stop buying and removing nodes and scaling workloads, and call off drains
    Pause(operator::pause::Args),
    /// End a pause
    Resume(operator::Target),
    /// Pause, and lift every taint, cordon and gate of loadline's; it needs no NATS
    Handback(operator::Target),
    /// Show pools, cost, waiting pods, budgets and work under way, now or at a past moment
    Status(audit::status::Args),
    /// Show what the nodes have cost, by tenant, namespace or pool
    Cost(cost::Args),
    /// Print the journal as sentences
    Events(audit::events::Args),
    /// Tell why a pod waits, a node was bought or a workload was scaled, and what else was possible
    Explain(audit::explain::Args),
    /// Make every recorded decision again, and exit 1 if one comes out otherwise; or ask what if
    Replay(audit::replay::Args),
    /// Print the journal as JSON Lines, to archive or to query
    Export(audit::export::Args),
    /// Serve a read-only page, live from the journal
    Ui(ui::Args),
    /// Run a local control plane, NATS and an emulated cloud, until stopped
    Sandbox(sandbox::Args),
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds,
    /// Print a shell's completion script
    Completions(help::Completions),
    /// Make the passwords that a Secret lacks, as the chart's Jobs do
    #[command(hide = true)]
    GenerateSecret(credentials::Args),
    /// Answer the probes of a NATS server whose monitoring listens on loopback, as in the chart
    #[command(hide = true)]
    NatsHealth(nats_health::Args),
}

// At least two threads, so that a long decision cannot keep a lease from being renewed.
#[tokio::main(worker_threads = 4)]
async fn main() -> ExitCode {
    install_tls_provider();
    let matches = help::with_examples(Cli::command()).get_matches();
    let result = match Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Demo(args) => demo::run(args).await,
        Command::Plan(args) => Ok(plan::run(args).await),
        Command::Run(args) => run::run(args).await,
        Command::Demand(command) => demand::run(command).await,
        Command::Doctor(target) => operator::doctor::run(target).await,
        Command::Init(target) => operator::init::run(target).await,
        Command::Pause(args) => operator::pause::run(args).await,
        Command::Resume(target) => operator::pause::resume(target).await,
        Command::Handback(target) => operator::handback::run(target).await,
        Command::Status(args) => audit::status::run(args).await,
        Command::Cost(args) => cost::run(args).await,
        Command::Events(args) => audit::events::run(args).await,
        Command::Explain(args) => audit::explain::run(args).await,
        Command::Replay(args) => audit::replay::run(args).await,
        Command::Export(args) => audit::export::run(args).await,
        Command::Ui(args) => ui::run(args).await,
        Command::Completions(args) => Ok(help::completions(&args, Cli::command())),
        Command::Sandbox(args) => sandbox::run(args).await,
        Command::Crds => Ok(plan::crds()),
        Command::GenerateSecret(args) => credentials::run(args).await,
        Command::NatsHealth(args) => nats_health::run(args).await,
    };
    result.unwrap_or_else(|error| {
        let lines: Vec<String> = format!("{error:#}").lines().map(printable).collect();
        eprintln!("error: {}", lines.join("\n"));
        ExitCode::from(FAILED)
    })
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but the other provider needs a large C build")]
fn install_tls_provider() {
    // It fails only if a provider is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Prints a line. A reader that has gone away, such as `head`, is no error.
fn say(line: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stdout(), "{line}");
}

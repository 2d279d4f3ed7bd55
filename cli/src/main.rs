//! The `loadline` command.

mod plan;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "loadline", version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show which nodes would be bought and given back, for manifests or the current cluster
    Plan(plan::Args),
    /// Print the CustomResourceDefinitions, for `kubectl apply -f -`
    Crds,
}

#[tokio::main]
async fn main() -> ExitCode {
    // It fails only if a provider is installed already.
    #[allow(deprecated)]
    let _ = rustls::crypto::ring::default_provider().install_default();
    match Cli::parse().command {
        Command::Plan(args) => plan::run(args).await,
        Command::Crds => plan::crds(),
    }
}

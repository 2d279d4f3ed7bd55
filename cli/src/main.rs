//! The `loadline` command.

mod args;
mod cli;
mod commands;
mod help;
mod output;
mod signals;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use loadline_types::printable;

use self::cli::Cli;

/// For bad input, and for work that could not be done. 1 is kept for a check that ran and found a fault.
const FAILED: u8 = 2;

// At least two threads, so that a long decision cannot keep a lease from being renewed.
#[tokio::main(worker_threads = 4)]
async fn main() -> ExitCode {
    install_tls_provider();
    let matches = help::with_examples(Cli::command()).get_matches();
    let result = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).run().await;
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

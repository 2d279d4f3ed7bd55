//! The subcommands of `loadline demand`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_demand::Message;

use super::{add, common::Common, list, send};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Ask for room, or replace the demand of this ID; exit 1 if it is refused
    Add(Box<add::Args>),
    /// Show the open demands and the pools' headroom; it reads the journal
    List(list::Args),
    /// Give up a demand; exit 1 if none of this ID is open
    Withdraw(Withdraw),
}

#[derive(clap::Args)]
pub(crate) struct Withdraw {
    id: String,
    /// Needed if the demand has one, and must be higher
    #[arg(long, value_name = "N")]
    revision: Option<u64>,
    /// The demand's namespace
    #[arg(short = 'n', long = "namespace", value_name = "NAME", default_value = "default")]
    within: String,
    #[command(flatten)]
    common: Common,
}

pub(crate) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Add(args) => add::run(*args).await,
        Command::List(args) => list::run(args).await,
        Command::Withdraw(Withdraw { id, revision, within, common }) => {
            send::run(&common, &within, &Message::withdrawal(&id).with("revision", revision), false, None).await
        }
    }
}

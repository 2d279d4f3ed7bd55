//! `loadline demand`: asks for room ahead of time, from a script or by hand.

mod add;
mod list;
mod send;

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use loadline_demand::Message;
use loadline_journal::{Nats, NatsConfig};

use crate::operator::{Connection, Target};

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

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.short(None).long("install-namespace")))]
struct Common {
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// Use this NATS server, and no configuration or kubeconfig; a login goes in the URL
    #[arg(long, env = "LOADLINE_NATS_URL", hide_env_values = true, value_name = "URL", requires = "cluster")]
    nats: Option<String>,
    /// A NATS credentials file, for --nats
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_credentials: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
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

impl Common {
    /// Gives the cluster's name too. `chart_user` is who to log in as, if the install is the chart's.
    async fn connect(&self, chart_user: &str) -> Result<(Connection, String)> {
        if let Some(url) = self.nats.clone() {
            let cluster = self.target.cluster.clone().context("--nats needs --cluster")?;
            let config = NatsConfig { url, credentials_file: self.nats_credentials.clone(), ..NatsConfig::default() };
            return Ok((Nats::connect(&config, "demand").await?.into(), cluster));
        }
        let install = self.target.install().await?.logging_in_as(chart_user);
        let cluster = self.target.one_of(&install.config)?.name.clone();
        Ok((install.nats("demand").await?, cluster))
    }
}

//! The flags of every subcommand, and the connection that they lead to.

use std::path::PathBuf;

use anyhow::{Context, Result};
use loadline_journal::{Nats, NatsConfig};
use loadline_operator::{Connection, Target};

use crate::args::TargetArgs;

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.short(None).long("install-namespace")))]
pub(super) struct Common {
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    pub(super) output: Format,
    /// Use this NATS server, and no configuration or kubeconfig; a login goes in the URL
    #[arg(long, env = "LOADLINE_NATS_URL", hide_env_values = true, value_name = "URL", requires = "cluster")]
    nats: Option<String>,
    /// A NATS credentials file, for --nats
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_credentials: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

impl Common {
    /// Connects to NATS, and returns the cluster's name too. `chart_user` is the login, if the install is the chart's.
    pub(super) async fn connect(&self, chart_user: &str) -> Result<(Connection, String)> {
        let target = Target::from(self.target.clone());
        if let Some(url) = self.nats.clone() {
            let cluster = target.cluster.clone().context("--nats needs --cluster")?;
            let config = NatsConfig { url, credentials_file: self.nats_credentials.clone(), ..NatsConfig::default() };
            return Ok((Nats::connect(&config, "demand").await?.into(), cluster));
        }
        let install = target.install().await?.logging_in_as(chart_user);
        let cluster = target.one_of(&install.config)?.name.clone();
        Ok((install.nats("demand").await?, cluster))
    }
}

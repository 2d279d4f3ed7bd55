//! `loadline replay`: checks each cluster's hash chain, and makes its decisions again.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result};
use loadline_journal::{Chain, JetStreamLog, Nats, Replay};
use loadline_model::printable;

use crate::{config::ConfigArg, say, services::logics};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// [default: every cluster]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let config = args.config.load()?;
    let clusters = config.select(args.cluster.as_deref())?;
    let nats = Nats::connect(&config.nats, "replay").await?;
    let mut all_agree = true;
    for cluster in clusters {
        let log = nats.journal(&cluster.name, cluster.settings.periods.lease.into(), false);
        all_agree &= replay(&cluster.name, &log).await.with_context(|| format!("cluster {}", cluster.name))?;
    }
    Ok(if all_agree { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn replay(cluster: &str, log: &JetStreamLog) -> Result<bool> {
    let (_, mut messages) = log.read_all().await?;
    let (mut chain, mut replay) = (Chain::default(), Replay::new(&logics()));
    let mut intact = true;
    while let Some(stored) = messages.recv().await {
        let stored = stored?;
        let (record, damage) = chain.examine(&stored)?;
        if let Some(damage) = damage {
            say(format_args!("{cluster}: {}", printable(&damage.to_string())));
            intact = false;
        }
        replay.read(Arc::new(record));
    }
    let (report, _) = replay.finish();
    say(format_args!("{cluster}: {report}"));
    Ok(intact && report.differences.is_empty())
}

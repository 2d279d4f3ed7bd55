//! `loadline replay`: checks each cluster's hash chain, and makes its decisions again.

use std::{process::ExitCode, sync::Arc};

use anyhow::{Context, Result};
use loadline_journal::{Chain, JetStreamLog, Replay};
use loadline_model::printable;

use crate::{operator::Target, say, services::logics};

pub(crate) async fn run(target: Target) -> Result<ExitCode> {
    let install = target.install().await?;
    let clusters = install.config.select(target.cluster.as_deref())?;
    let connection = install.nats("replay").await?;
    let mut all_agree = true;
    for cluster in clusters {
        let log = connection.nats.journal(&cluster.name, cluster.settings.periods.lease.into(), false);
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

//! `loadline replay`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use loadline_audit::{
    Source,
    replay::{as_json, replay},
    what_if,
    when::Range,
};
use loadline_types::Money;

use crate::{
    args::{Output, RangeArgs, SourceArgs},
    output::say,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    range: RangeArgs,
    #[command(flatten)]
    changes: Changes,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(clap::Args)]
struct Changes {
    /// Play the recorded demand with this file's CapacityPools, SizeCatalogs and Tenants in place of those of the same
    /// names, and compare
    #[arg(long, value_name = "FILE")]
    what_if: Option<PathBuf>,
    /// The same, with this limit on the cluster's hourly cost
    #[arg(long, value_name = "AMOUNT")]
    max_hourly_cost: Option<Money>,
}

pub(crate) async fn run(Args { range, changes, output, source }: Args) -> Result<ExitCode> {
    let (range, source) = (Range::from(range), Source::from(source));
    if let Some(overrides) = what_if::overrides(changes.what_if.as_deref(), changes.max_hourly_cost)? {
        let comparison = what_if::compare(&source.journal("replay").await?, range, overrides).await?;
        output.print(&comparison, what_if::render)?;
        return Ok(ExitCode::SUCCESS);
    }
    let journals = source.journals("replay").await?;
    let (several, mut failed) = (journals.len() > 1, Vec::new());
    for journal in journals {
        let cluster = journal.cluster.clone();
        let (report, faults) = replay(journal, range).await.with_context(|| format!("cluster {cluster}"))?;
        if output.is_json() {
            say(format_args!("{:#}", as_json(&cluster, &report, &faults)));
        } else {
            faults.iter().for_each(|fault| say(format_args!("{cluster}: {fault}")));
            say(format_args!("{cluster}: {report}"));
        }
        if report.damaged || !report.differences.is_empty() {
            failed.push(cluster);
        }
    }
    // The output must not end with a passing cluster's line if another has failed.
    if several && !failed.is_empty() && !output.is_json() {
        say(format_args!("The check failed for {}.", failed.join(", ")));
    }
    Ok(if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

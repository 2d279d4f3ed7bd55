//! `loadline status`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use loadline_audit::{
    Source,
    status::{render, status},
    when,
};
use loadline_types::Timestamp;

use crate::args::{Output, SourceArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Show a past moment: 2h (ago), yesterday, tuesday, 14:30, 2027-01-05, "2027-01-05 14:30", or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = when::time)]
    at: Option<Timestamp>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    for (index, journal) in Source::from(args.source).journals("status").await?.iter().enumerate() {
        let status = status(journal, args.at).await.with_context(|| format!("cluster {}", journal.cluster))?;
        args.output.print(&status, |status| format!("{}{}", if index > 0 { "\n" } else { "" }, render(status)))?;
    }
    Ok(ExitCode::SUCCESS)
}

//! `loadline explain`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_audit::{
    explain::{self, Subject},
    when,
};
use loadline_types::Timestamp;

use crate::args::{Output, SourceArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// pod/NAMESPACE/NAME, node/NAME, workload/NAMESPACE/NAME (or deployment/…), pool/NAME, tenant/NAME, demand/NAMESPACE/ID, purchase/N or move/N
    #[arg(value_name = "WHAT")]
    subject: Subject,
    /// Explain it as it stood at this time: 2h (ago), yesterday, "2027-01-05 14:30", or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = when::time)]
    at: Option<Timestamp>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let explanation = explain::ask(&args.source.into(), &args.subject, args.at).await?;
    args.output.print(&explanation, explain::render)?;
    Ok(ExitCode::SUCCESS)
}

//! `loadline demand list`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_audit::{
    Journal,
    demands::{rows, table},
};
use loadline_state::Periods;

use super::common::{Common, Format};
use crate::output::say;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this namespace's
    #[arg(short = 'n', long = "namespace", value_name = "NAME")]
    within: Option<String>,
    #[command(flatten)]
    common: Common,
}

pub(super) async fn run(args: Args) -> Result<ExitCode> {
    let (connection, cluster) = args.common.connect("reader").await?;
    let log = connection.nats.journal(&cluster, Periods::default().lease.into(), false);
    let (state, _) = Journal::of_log(&cluster, log).state(None).await?;
    let mut rows = rows(&state);
    rows.retain(|row| args.within.is_none() || row.namespace == args.within.as_deref());
    match args.common.output {
        Format::Json => say(serde_json::to_string_pretty(&rows)?),
        Format::Text if rows.is_empty() => say("No demand is open."),
        Format::Text => say(table(rows)),
    }
    Ok(ExitCode::SUCCESS)
}

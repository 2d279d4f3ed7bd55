//! `loadline events`.

use std::{
    io::{self, BufWriter, IsTerminal},
    process::ExitCode,
};

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use loadline_audit::events::{self, Options};
use loadline_state::Role;

use crate::args::{Output, RangeArgs, SourceArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Go on as things happen; without --since, begin 15 minutes ago
    #[arg(short, long, conflicts_with_all = ["until", "from_file"])]
    follow: bool,
    #[command(flatten)]
    range: RangeArgs,
    /// Include the routine observations, such as each change to a pod
    #[arg(long)]
    all: bool,
    /// Show only what went wrong
    #[arg(long, conflicts_with = "all")]
    warnings: bool,
    /// Show only what this service wrote; it can be repeated
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(Role::ALL.map(Role::name)))]
    service: Vec<String>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) async fn run(Args { follow, range, all, warnings, service, output, source }: Args) -> Result<ExitCode> {
    let options = Options {
        range: range.into(),
        follow,
        all,
        warnings,
        services: service,
        json: output.is_json(),
        shows_progress: !follow && !io::stdout().is_terminal(),
    };
    events::write(&source.into(), options, &mut BufWriter::new(io::stdout())).await?;
    Ok(ExitCode::SUCCESS)
}

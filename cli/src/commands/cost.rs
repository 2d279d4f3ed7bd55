//! `loadline cost`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_audit::{
    cost::{self, Days, Report, days, render},
    warn,
};

use crate::{args::SourceArgs, output::say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What each row is for
    #[arg(long, value_enum, default_value_t = By::Tenant)]
    by: By,
    /// The first day, in UTC: 2027-01-05, or 2027-01 for the start of a month [default: the start of the month of --to]
    #[arg(long, value_name = "DAY", value_parser = days)]
    from: Option<Days>,
    /// The last day, which is included: 2027-01-31, or 2027-01 for the end of a month [default: today]
    #[arg(long, value_name = "DAY", value_parser = days)]
    to: Option<Days>,
    /// How to print it
    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Table)]
    output: Format,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum By {
    Tenant,
    Namespace,
    Pool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let by = match args.by {
        By::Tenant => cost::By::Tenant,
        By::Namespace => cost::By::Namespace,
        By::Pool => cost::By::Pool,
    };
    let report = Report::read(&args.source.into(), by, args.from, args.to).await?;
    match args.output {
        Format::Table => say(render::table(&report)),
        Format::Json => say(format_args!("{:#}", render::json(&report))),
        Format::Csv => {
            render::caveats(&report).iter().for_each(warn);
            say(render::csv(&report));
        }
    }
    Ok(ExitCode::SUCCESS)
}

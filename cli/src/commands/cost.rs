//! `loadline cost`.

use std::{collections::BTreeSet, process::ExitCode};

use anyhow::{Result, ensure};
use loadline_audit::{
    cost::{By, Days, Report, compare, days, render},
    warn,
};

use crate::{args::SourceArgs, output::say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What each row is for: tenant, namespace, pool, day, workload or label:KEY
    #[arg(long, default_value = "tenant")]
    by: By,
    /// Show what has changed since as many days before; or since this month, or as many days from this day
    #[arg(long, value_name = "DAY", value_parser = days)]
    compare: Option<Option<Days>>,
    /// The first day, in UTC: 7d (ago), monday, 2027-01-05, or 2027-01 for the start of a month [default: the start of the month of --to]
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

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    ensure!(args.by != By::Day || args.compare.is_none(), "two periods have no day in common; choose another --by");
    let (report, earlier) = Report::read(&args.source.into(), args.by, (args.from, args.to), args.compare).await?;
    match (args.output, &earlier) {
        (Format::Table, None) => say(render::table(&report)),
        (Format::Table, Some(earlier)) => say(compare::table(earlier, &report)),
        (Format::Json, None) => say(format_args!("{:#}", render::json(&report))),
        (Format::Json, Some(earlier)) => say(format_args!("{:#}", compare::json(earlier, &report))),
        (Format::Csv, _) => {
            let reports: Vec<&Report> = earlier.iter().chain([&report]).collect();
            reports.iter().flat_map(|report| render::caveats(report)).collect::<BTreeSet<_>>().iter().for_each(warn);
            say(render::csv(&reports));
        }
    }
    Ok(ExitCode::SUCCESS)
}

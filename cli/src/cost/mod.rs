//! `loadline cost`: what the nodes have cost, and whom.

mod render;
mod report;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use jiff::{civil::Date, tz::TimeZone};
use loadline_journal::Clock;
use loadline_model::{
    Timestamp,
    tenancy::{DAY, start_of_month},
};

use self::report::{Report, Section};
use crate::{audit, say};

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
    source: audit::Source,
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

/// Whole days. The end is not included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Days {
    start: Timestamp,
    end: Timestamp,
}

fn days(text: &str) -> Result<Days, String> {
    let start = |text: &str| Some(text.parse::<Date>().ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp().into());
    let days = match text.len() {
        10 => start(text).map(|start| Days { start, end: start + DAY }),
        7 => start(&format!("{text}-01")).map(|start| Days { start, end: start_of_month(start, 1) }),
        _ => None,
    };
    days.ok_or_else(|| "write a day (2027-01-05) or a month (2027-01); costs are kept by the day, in UTC".to_owned())
}

impl Args {
    fn range(&self, now: Timestamp) -> Result<Days> {
        let end = self.to.map_or(loadline_model::tenancy::start_of_day(now) + DAY, |to| to.end);
        let start = self.from.map_or(start_of_month(end + DAY.times(-1), 0), |from| from.start);
        ensure!(start <= now, "the range starts in the future, on {}", render::day(start));
        ensure!(start < end, "--from is after --to");
        Ok(Days { start, end })
    }
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let mut range = args.range(Clock::System.now())?;
    let mut sections = Vec::new();
    for journal in args.source.journals("cost").await? {
        let (state, now) = journal.state(None).await.with_context(|| format!("cluster {}", journal.cluster))?;
        if args.source.is_file() {
            range = args.range(now)?;
        }
        sections.push(Section::of(&journal.cluster, &state, now, range, args.by));
    }
    let report = Report::new(args.by, range, sections);
    match args.output {
        Format::Table => say(render::table(&report)),
        Format::Json => say(format_args!("{:#}", render::json(&report))),
        Format::Csv => {
            render::caveats(&report).iter().for_each(audit::warn);
            say(render::csv(&report));
        }
    }
    Ok(ExitCode::SUCCESS)
}

//! `loadline events`: the journal as sentences.

use std::{
    io::{self, BufWriter, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use loadline_journal::{Clock, Start};
use loadline_model::{Event, Period, Record, Role};
use serde_json::json;

use super::{
    Output, Source,
    when::{self, Range},
};

/// How much of the past `--follow` shows first.
const RECENT: Period = Period::mins(15);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Go on as things happen; without --since, begin 15 minutes ago
    #[arg(short, long, conflicts_with_all = ["until", "from_file"])]
    follow: bool,
    #[command(flatten)]
    range: Range,
    /// Include the routine facts, such as each change to a pod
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
    source: Source,
}

pub(crate) async fn run(mut args: Args) -> Result<ExitCode> {
    if args.follow {
        args.range.since.get_or_insert(when::before(Clock::System.now(), RECENT));
    }
    let (times, mut journal) = (args.range.times()?, args.source.journal("events").await?);
    let mut out = BufWriter::new(io::stdout());
    journal.shows_progress = !args.follow && !io::IsTerminal::is_terminal(out.get_ref());
    let mut reading = journal.begin(args.range.since.map(Start::Before), args.follow).await?;
    if journal.live().is_some() && reading.opening.checkpoint.as_ref().is_some_and(|it| it.now > *times.start()) {
        // Messages older than the oldest checkpoint can still be told.
        reading = journal.begin(None, args.follow).await?;
    }
    drop(reading.take_state());
    let mut day = String::new();
    while let Some(record) = reading.next().await?.filter(|record| record.now <= *times.end()) {
        if record.now < *times.start() {
            continue;
        }
        match args.tell(&record, &mut day, &mut out).and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
            written => written.context("cannot write the output")?,
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn wants(&self, role: Role, event: &Event) -> bool {
        (self.service.is_empty() || self.service.iter().any(|name| name == role.name()))
            && if self.warnings { event.is_warning() } else { self.all || !event.is_routine() }
    }

    fn tell(&self, record: &Record, day: &mut String, out: &mut impl Write) -> io::Result<()> {
        let Record { seq, role, now, .. } = *record;
        for event in record.events.iter().filter(|event| self.wants(role, event)) {
            let (text, warning) = (event.sentence(), event.is_warning());
            if self.output.is_json() {
                let (time, service, event) = (now.to_string(), role.name(), serde_json::to_value(event)?);
                let line = json!({ "seq": seq, "time": time, "service": service, "text": text, "warning": warning, "event": event });
                writeln!(out, "{line}")?;
                continue;
            }
            if *day != when::day(now) {
                *day = when::day(now);
                writeln!(out, "{day}")?;
            }
            writeln!(out, "{} {} {role:<15}  {text}", when::clock(now), if warning { '!' } else { ' ' })?;
        }
        Ok(())
    }
}

//! `loadline events`: the journal as sentences.

use std::io::{self, Write};

use anyhow::{Context, Result};
use loadline_journal::{Clock, Start};
use loadline_state::{Event, Record, Role, State};
use loadline_types::Period;
use serde_json::json;

use crate::{
    Source,
    changes::{change, lapsed_pause},
    json::event_json,
    when::{self, Range},
};

/// How much of the past `--follow` shows first.
const RECENT: Period = Period::mins(15);

pub struct Options {
    pub range: Range,
    /// Keep printing new events.
    pub follow: bool,
    /// Include the routine events.
    pub all: bool,
    /// Only what went wrong.
    pub warnings: bool,
    /// Only the events of these services, or of all if it is empty.
    pub services: Vec<String>,
    pub json: bool,
    pub shows_progress: bool,
}

/// Prints the events. A closed pipe ends the output, and is not an error.
pub async fn write(source: &Source, mut options: Options, out: &mut dyn Write) -> Result<()> {
    if options.follow {
        options.range.since.get_or_insert(when::before(Clock::System.now(), RECENT));
    }
    let (times, mut journal) = (options.range.times()?, source.journal("events").await?);
    journal.shows_progress = options.shows_progress;
    let mut reading = journal.begin(options.range.since.map(Start::Before), options.follow).await?;
    if journal.live().is_some() && reading.starting_state.checkpoint.as_ref().is_some_and(|it| it.now > *times.start())
    {
        // Messages older than the oldest checkpoint can still be printed, though with less known of their context.
        reading = journal.begin(None, options.follow).await?;
    }
    let (mut state, mut day) = (reading.take_state(), String::new());
    while let Some(record) = reading.next().await?.filter(|record| record.now <= *times.end()) {
        if *times.start() <= record.now {
            match options.print_record(&record, &state, &mut day, out).and_then(|()| out.flush()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => break,
                written => written.context("cannot write the output")?,
            }
        }
        state.apply(&record);
    }
    Ok(())
}

impl Options {
    fn wants(&self, role: Role, event: &Event, is_change: bool) -> bool {
        (self.services.is_empty() || self.services.iter().any(|name| name == role.name()))
            && if self.warnings { event.is_warning() } else { self.all || is_change || !event.is_routine() }
    }

    fn print_record(&self, record: &Record, state: &State, day: &mut String, out: &mut dyn Write) -> io::Result<()> {
        let Record { seq, role, now, .. } = *record;
        let lapse = lapsed_pause(record, state).map(|text| (&Event::Alive, Some(text)));
        let told = lapse.into_iter().chain(record.events.iter().map(|event| (event, change(event, state))));
        for (event, change) in told.filter(|(event, change)| self.wants(role, event, change.is_some())) {
            let (text, warning) = (change.unwrap_or_else(|| state.sentence(event)), event.is_warning());
            if self.json {
                let (time, service, event) = (now.to_string(), role.name(), event_json(event)?);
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

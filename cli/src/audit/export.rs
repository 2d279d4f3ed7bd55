//! `loadline export`: the journal as JSON Lines.

use std::{
    io::{self, BufWriter},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use loadline_journal::export::Writer;
use loadline_model::Event;

use super::{
    Source,
    when::{Range, shown},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    range: Range,
    /// An export is always JSON Lines
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"], hide = true)]
    output: Option<String>,
    #[command(flatten)]
    source: Source,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    match export(&args).await {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) => {}
        other => other?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn export(args: &Args) -> Result<()> {
    const CANNOT: &str = "cannot write the export";
    let (times, journal) = (args.range.times()?, args.source.journal("export").await?);
    let mut reading = journal.read(args.range.start()).await?;
    let mut writer = Writer::new(BufWriter::with_capacity(1 << 16, io::stdout()), &journal.cluster);
    let (mut unrecorded, mut any) = (None, false);
    let state = reading.take_state();
    if let Some(checkpoint) = &reading.opening.checkpoint {
        ensure!(checkpoint.now <= *times.end(), "the journal begins at {}, after --until", shown(checkpoint.now));
        writer.checkpoint(checkpoint, &state).context(CANNOT)?;
        unrecorded = Some(checkpoint.seq).filter(|_| !reading.opening.gap);
    }
    drop(state);
    while let Some((record, stored)) = reading.next_with_bytes().await? {
        // It goes on at least to the message that vouches for its checkpoint.
        if record.now > *times.end() && unrecorded.is_none() {
            ensure!(any, "the journal begins at {}, after --until", shown(record.now));
            break;
        }
        unrecorded.take_if(|wanted| matches!(record.events[..], [Event::Checkpoint { seq, .. }] if seq == *wanted));
        writer.message(stored).context(CANNOT)?;
        any = true;
    }
    ensure!(any, "the journal holds no message");
    writer.finish().context(CANNOT).map(drop)
}

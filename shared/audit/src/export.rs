//! `loadline export`: the journal as JSON Lines.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use loadline_formats::export::Writer;
use loadline_state::Event;

use crate::{
    Source,
    when::{Range, shown},
};

pub async fn write(source: &Source, range: Range, out: impl Write) -> Result<()> {
    const CANNOT: &str = "cannot write the export";
    let (times, journal) = (range.times()?, source.journal("export").await?);
    let mut reading = journal.read(range.start()).await?;
    let mut writer = Writer::new(out, &journal.cluster);
    let (mut unrecorded, mut any) = (None, false);
    let state = reading.take_state();
    if let Some(checkpoint) = &reading.starting_state.checkpoint {
        ensure!(checkpoint.now <= *times.end(), "the journal begins at {}, after --until", shown(checkpoint.now));
        writer.checkpoint(checkpoint, &state).context(CANNOT)?;
        unrecorded = Some(checkpoint.seq).filter(|_| !reading.starting_state.gap);
    }
    drop(state);
    while let Some((record, stored)) = reading.next_with_bytes().await? {
        // The export continues at least to the message that records its checkpoint's hash.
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

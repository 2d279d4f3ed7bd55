//! Writes and reads the journal as JSON Lines. Each line holds a message's stored bytes and their decoded form.

use std::{
    borrow::Cow,
    io::{self, BufRead, BufReader, BufWriter, Read, Write},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use loadline_state::{Basis, Event, Record, Role, State};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    Checkpoint, Stored, codec,
    envelope::hash,
    unpack::{BytesRead, gunzip},
};

/// A checkpoint of 150,000 pods makes a line of about 50 MB.
const MAX_FIRST_LINE: u64 = 512 << 20;
/// A message is under 512 KB, and its line holds it as Base64 and as JSON.
const MAX_LINE: u64 = 8 << 20;
/// An export has no blank lines, but an editor may add a few.
const MAX_BLANK_BYTES: usize = 4 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// The value of `service` in a checkpoint's line.
const CHECKPOINT: &str = "checkpoint";

#[derive(Serialize, Deserialize)]
struct Line<'a, E> {
    cluster: Cow<'a, str>,
    seq: u64,
    time: Cow<'a, str>,
    now: loadline_types::Timestamp,
    service: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
    events: E,
    sha256: String,
    #[serde(borrow)]
    stored: Cow<'a, str>,
    /// Marks the last line, so that a file that was cut short is noticed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    last: bool,
}

enum LineEvents<'a> {
    Events(&'a [Event]),
    Checkpoint(&'a State),
}

impl Serialize for LineEvents<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Events(events) => events.serialize(serializer),
            Self::Checkpoint(state) => serializer.collect_seq(state.to_events()),
        }
    }
}

/// Not generic, so that the JSON encoder of events is compiled once.
fn write_line(out: &mut dyn Write, line: &Line<'_, LineEvents<'_>>) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    serde_json::to_writer(&mut out, line)?;
    out.write_all(b"\n")?;
    out.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
}

pub struct Writer<W> {
    out: W,
    cluster: String,
    /// The latest message, kept until it is known whether it is the last.
    buffered: Option<(Stored, Option<Record>)>,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, cluster: &str) -> Self {
        Self { out, cluster: cluster.to_owned(), buffered: None }
    }

    /// Writes a checkpoint, which must be the first line. `state` is what it restores to.
    pub fn checkpoint(&mut self, checkpoint: &Checkpoint, state: &State) -> std::io::Result<()> {
        let Checkpoint { seq, now, bytes } = checkpoint;
        self.line(*seq, *now, CHECKPOINT, None, LineEvents::Checkpoint(state), bytes, false)
    }

    /// Writes a message. One that cannot be decoded is kept as it is, with no events.
    pub fn message(&mut self, stored: Stored) -> std::io::Result<()> {
        self.write_buffered(false)?;
        let record = stored.decode().ok();
        self.buffered = Some((stored, record));
        Ok(())
    }

    pub fn finish(mut self) -> std::io::Result<W> {
        self.write_buffered(true)?;
        self.out.flush().map(|()| self.out)
    }

    fn write_buffered(&mut self, last: bool) -> std::io::Result<()> {
        let Some((stored, record)) = self.buffered.take() else { return Ok(()) };
        let (now, basis, events) = record.map(|record| (record.now, record.basis, record.events)).unwrap_or_default();
        self.line(stored.seq, now, stored.role.name(), basis, LineEvents::Events(&events), &stored.bytes, last)
    }

    #[allow(clippy::too_many_arguments, reason = "they are the line's fields")]
    fn line(
        &mut self,
        seq: u64,
        now: loadline_types::Timestamp,
        service: &str,
        basis: Option<Basis>,
        events: LineEvents<'_>,
        bytes: &[u8],
        last: bool,
    ) -> std::io::Result<()> {
        let (cluster, time, service) = (self.cluster.as_str().into(), now.to_string().into(), service.into());
        let (sha256, stored) = (hex::encode(hash(bytes)), STANDARD.encode(bytes).into());
        write_line(&mut self.out, &Line { cluster, seq, time, now, service, basis, events, sha256, stored, last })
    }
}

pub enum Item {
    Checkpoint(Checkpoint, Box<State>),
    Message(Stored),
}

pub struct Reader<'a> {
    input: Box<dyn BufRead + Send + 'a>,
    /// Counts the file's bytes before decompression.
    file_read: BytesRead,
    line: Vec<u8>,
    number: usize,
    verifies: bool,
    cluster: Option<String>,
    ended: bool,
    /// Integrity problems in the lines read so far. An unreadable line is an error instead.
    pub faults: Vec<String>,
}

impl<'a> Reader<'a> {
    /// `file` is plain or gzipped. With `verifies`, what each line shows is compared with its stored bytes, which
    /// doubles the work.
    pub fn new(mut file: impl Read + Send + 'a, verifies: bool) -> io::Result<Self> {
        let mut start = Vec::new();
        file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut start)?;
        let (is_gzip, file_read) = (start == GZIP_MAGIC, BytesRead::default());
        let file = file_read.counting(io::Cursor::new(start).chain(file));
        let text: Box<dyn Read + Send> = if is_gzip { Box::new(gunzip(file)) } else { Box::new(file) };
        let input = Box::new(BufReader::with_capacity(1 << 16, text));
        Ok(Self {
            input,
            file_read,
            line: Vec::new(),
            number: 0,
            verifies,
            cluster: None,
            ended: false,
            faults: Vec::new(),
        })
    }

    /// Known after the first line.
    pub fn cluster(&self) -> Option<&str> {
        self.cluster.as_deref()
    }

    pub fn read(&mut self) -> Result<Option<Item>> {
        let mut blank = 0;
        loop {
            self.number += 1;
            self.read_line().with_context(|| format!("cannot read line {}", self.number))?;
            if self.line.is_empty() {
                ensure!(self.cluster.is_some(), "it is empty");
                if !std::mem::replace(&mut self.ended, true) {
                    self.faults.push(format!("the export was cut short after line {}", self.number - 1));
                }
                return Ok(None);
            }
            if !self.line.trim_ascii().is_empty() {
                return self.parse().map(Some).with_context(|| format!("line {}", self.number));
            }
            blank += self.line.len();
            ensure!(
                blank <= MAX_BLANK_BYTES,
                "line {}: blank lines in a row are over the limit of {} KiB",
                self.number,
                MAX_BLANK_BYTES >> 10
            );
        }
    }

    fn read_line(&mut self) -> Result<()> {
        self.line.clear();
        // Frees the memory that a checkpoint's long line took.
        self.line.shrink_to(MAX_LINE as usize);
        let mut limit = MAX_LINE;
        let mut fits = self.extend_line(limit)?;
        if !fits && self.cluster.is_none() && without_bom(&self.line).starts_with(b"{") {
            limit = MAX_FIRST_LINE;
            fits = self.extend_line(limit)?;
        }
        ensure!(fits, "it is over the limit of {} MiB for a line", limit >> 20);
        Ok(())
    }

    /// Reads on to the end of the line, and says whether that came within `limit`.
    fn extend_line(&mut self, limit: u64) -> io::Result<bool> {
        (&mut self.input).take(limit - self.line.len() as u64).read_until(b'\n', &mut self.line)?;
        Ok(self.line.ends_with(b"\n") || (self.line.len() as u64) < limit)
    }

    fn parse(&mut self) -> Result<Item> {
        let line: Line<'_, &RawValue> = serde_json::from_slice(without_bom(&self.line)).map_err(|error| {
            // serde counts from the start of this line, and may quote all of it.
            let cause: String = error.to_string().replace(" line 1", "").chars().take(200).collect();
            anyhow::anyhow!("it is not a line of `loadline export`: {cause}")
        })?;
        let first = self.cluster.is_none();
        let cluster = self.cluster.get_or_insert_with(|| line.cluster.to_string());
        ensure!(*cluster == line.cluster, "it is of another cluster than the first line");
        self.ended |= line.last;
        let bytes = STANDARD.decode(line.stored.as_bytes()).context("`stored` is not Base64")?.into();
        let (seq, now) = (line.seq, line.now);
        let (item, bytes, agrees) = if line.service == CHECKPOINT {
            ensure!(first, "a checkpoint can only come first: exports cannot be joined");
            let checkpoint = Checkpoint { seq, now, bytes };
            // Gzip inside gzip could multiply the two limits, so the file's own size bounds this too.
            let mut unpacked = self.file_read.limiting(gunzip(&checkpoint.bytes[..]));
            let state = checkpoint.restore_from(&mut unpacked).context("the checkpoint is damaged")?;
            drop(unpacked);
            let agrees = !self.verifies || state.now() == now && shows(line.events, &mut state.to_events());
            let bytes = checkpoint.bytes.clone();
            (Item::Checkpoint(checkpoint, Box::new(state)), bytes, agrees)
        } else {
            let Some(role) = Role::ALL.into_iter().find(|role| role.name() == line.service) else {
                bail!("`service` names none of the six");
            };
            let stored = Stored { seq, role, bytes, trace: None };
            let matches_line = |record: Record| {
                (record.now, record.basis) == (now, line.basis) && shows(line.events, &mut record.events.into_iter())
            };
            // A message that cannot be decoded is reported by `Chain`, not here.
            let agrees = !self.verifies || stored.decode().map_or(true, matches_line);
            (Item::Message(stored.clone()), stored.bytes, agrees)
        };
        if self.verifies && hex::encode(hash(&bytes)) != line.sha256 {
            self.faults
                .push(format!("message {seq} (line {}) was changed: its bytes do not have its SHA-256", self.number));
        } else if !agrees || self.verifies && line.time != now.to_string() {
            self.faults
                .push(format!("message {seq} (line {}) was changed: it shows other than its bytes say", self.number));
        }
        Ok(item)
    }
}

/// Whether a line's `events` are these. Another release, or a tool that has rewritten the line, may spell them
/// otherwise, so they are compared as values.
fn shows(text: &RawValue, events: &mut dyn Iterator<Item = Event>) -> bool {
    let decode = |shown: &RawValue| codec::from_json::<Event>(shown.get());
    serde_json::from_str::<Vec<&RawValue>>(text.get())
        .is_ok_and(|shown| shown.into_iter().map(decode).eq(events.map(Some)))
}

fn without_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

#[cfg(test)]
mod tests;

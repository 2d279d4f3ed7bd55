//! Copies an export from a pipe to a temporary file, since some questions take several passes.

use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use loadline_formats::export::Reader;
use tempfile::NamedTempFile;

/// Several times the export of a full journal of the default size.
const MAX_BYTES: u64 = 16 << 30;

/// The input is parsed while it is copied, so that anything but an export is refused before it fills the disk.
pub(crate) fn spool(pipe: impl Read + Send) -> Result<NamedTempFile> {
    let mut copy = NamedTempFile::new().context("cannot make a temporary file")?;
    let mut reader = Reader::new(Tee { pipe, copy: &mut copy, room: MAX_BYTES }, false)?;
    while reader.read()?.is_some() {}
    drop(reader);
    Ok(copy)
}

struct Tee<R, W> {
    pipe: R,
    copy: W,
    room: u64,
}

impl<R: Read, W: Write> Read for Tee<R, W> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.pipe.read(buffer)?;
        self.room = self.room.checked_sub(read as u64).ok_or_else(|| {
            io::Error::other(format!("it is over the limit of {} GiB for a pipe: save it to a file", MAX_BYTES >> 30))
        })?;
        let copied = self.copy.write_all(&buffer[..read]);
        copied.map_err(|error| io::Error::other(format!("cannot copy it to a temporary file: {error}")))?;
        Ok(read)
    }
}

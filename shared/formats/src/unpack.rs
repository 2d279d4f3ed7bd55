//! Decompresses untrusted gzip, in time and memory proportional to the file's size.

use std::{
    io::{self, BufReader, Read},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use flate2::bufread::MultiGzDecoder;

/// Exports and checkpoints pack to about a tenth, and gzip can reach a thousandth.
const MAX_RATIO: u64 = 200;
/// Room for a stretch that packs unusually well, such as a namespace's demands that are all alike.
const ALLOWANCE: u64 = 32 << 20;

/// How many bytes have been read from an input.
#[derive(Clone, Default)]
pub(crate) struct BytesRead(Arc<AtomicU64>);

impl BytesRead {
    pub(crate) fn counting<R: Read>(&self, input: R) -> impl Read + use<R> {
        let count = self.0.clone();
        checked(input, move |total| {
            count.store(total, Ordering::Relaxed);
            Ok(())
        })
    }

    /// Fails `unpacked` once it has given more than these bytes can plausibly hold.
    pub(crate) fn limiting<R: Read>(&self, unpacked: R) -> impl Read + use<R> {
        let count = self.0.clone();
        checked(unpacked, move |total| {
            if total <= count.load(Ordering::Relaxed).saturating_mul(MAX_RATIO).saturating_add(ALLOWANCE) {
                return Ok(());
            }
            Err(format!(
                "it unpacks to over {} MiB plus {MAX_RATIO} times its size, which is the limit",
                ALLOWANCE >> 20
            ))
        })
    }
}

pub(crate) fn gunzip(packed: impl Read) -> impl Read {
    let read = BytesRead::default();
    read.limiting(MultiGzDecoder::new(BufReader::new(read.counting(packed))))
}

/// Unlike `take`, it fails at the limit and says so.
pub(crate) fn at_most(input: impl Read, most: u64) -> impl Read {
    checked(
        input,
        move |total| {
            if total <= most { Ok(()) } else { Err(format!("it is over the limit of {} MiB", most >> 20)) }
        },
    )
}

/// `check` is given the number of bytes so far, after each read.
fn checked<R, F: FnMut(u64) -> Result<(), String>>(input: R, check: F) -> Checked<R, F> {
    Checked { input, total: 0, check }
}

struct Checked<R, F> {
    input: R,
    total: u64,
    check: F,
}

impl<R: Read, F: FnMut(u64) -> Result<(), String>> Read for Checked<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.input.read(buffer)?;
        self.total += read as u64;
        (self.check)(self.total).map_err(io::Error::other)?;
        Ok(read)
    }
}

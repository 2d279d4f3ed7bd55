//! Encodes and restores checkpoints. One is a gzip of MessagePack values: a header, the state's small fields, and then
//! the events that rebuild the rest.

use std::io::{BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use loadline_state::{Event, State};
use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    codec::{self, Values},
    envelope::{FORMAT, OLDEST_READER, hash},
    unpack,
};

/// Thirty times the unpacked size of a checkpoint with 150,000 pods.
const MAX_UNPACKED: u64 = 1 << 30;

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    reader: u32,
}

/// A cluster's state after one message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub seq: u64,
    pub now: Timestamp,
    pub bytes: Bytes,
}

impl Checkpoint {
    /// Encodes the events one by one, so that it needs little memory beyond the compressed bytes.
    pub fn of(state: &State) -> Result<Self> {
        let mut out = BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::fast()));
        out.write_all(&codec::encode(&Head { format: FORMAT, reader: OLDEST_READER })?)?;
        out.write_all(&codec::encode(state)?)?;
        for event in state.to_events().map(Some).chain([None]) {
            out.write_all(&codec::encode(&event)?)?;
        }
        let bytes = out.into_inner().map_err(|error| error.into_error())?.finish()?;
        Ok(Self { seq: state.seq, now: state.now(), bytes: bytes.into() })
    }

    /// In hexadecimal, as the journal records it.
    pub fn sha256(&self) -> String {
        hex::encode(hash(&self.bytes))
    }

    /// Restores a checkpoint that a service stored. Its compression ratio is not limited, because refusing it would
    /// lose the cost ledger.
    pub fn restore(&self) -> Result<State> {
        self.restore_from(&mut GzDecoder::new(&self.bytes[..]))
    }

    /// Restores from `unpacked`, which decompresses this checkpoint's bytes within the caller's own limits.
    pub(crate) fn restore_from(&self, unpacked: &mut dyn Read) -> Result<State> {
        let mut values = Values::new(unpack::at_most(unpacked, MAX_UNPACKED));
        let head: Head = values.next()?;
        ensure!(head.reader <= FORMAT, "it needs a newer loadline (reader {})", head.reader);
        let mut state: State = values.next().context("in the state")?;
        while let Some(event) = values.next::<Option<Event>>()? {
            state.restore(event);
        }
        ensure!(state.seq == self.seq, "it is of message {}, and is filed under {}", state.seq, self.seq);
        Ok(state)
    }
}

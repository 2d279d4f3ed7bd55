//! The one MessagePack encoder and the one decoder.
//!
//! serde compiles every stored type anew for each kind of reader and writer. With only byte slices, that happens once.

use std::io::{self, Read};

use loadline_types::printable;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

/// Far deeper than any event, and shallow enough that junk cannot overflow the stack.
const MAX_DEPTH: usize = 64;

#[derive(Debug, thiserror::Error)]
#[error("it cannot be decoded: {0}")]
pub(crate) struct DecodeError(String);

impl From<rmp_serde::decode::Error> for DecodeError {
    /// Clips and escapes the message, since the decoder quotes whatever it found.
    fn from(error: rmp_serde::decode::Error) -> Self {
        Self(printable(&error.to_string().chars().take(200).collect::<String>()))
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
    rmp_serde::to_vec_named(value)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    let mut decoder = rmp_serde::Deserializer::from_read_ref(bytes);
    decoder.set_max_depth(MAX_DEPTH);
    Ok(T::deserialize(&mut decoder)?)
}

/// Goes by way of MessagePack, as a second decoder of every event would add a fifth to this crate's build time.
pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    decode(&encode(&serde_json::from_str::<serde_json::Value>(text).ok()?).ok()?).ok()
}

/// Decodes a stream of values, and holds only the bytes of one at a time.
pub(crate) struct Values<R> {
    input: R,
    value: Vec<u8>,
}

impl<R: Read> Values<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { input, value: Vec::new() }
    }

    pub(crate) fn next<T: DeserializeOwned>(&mut self) -> Result<T, DecodeError> {
        self.value.clear();
        let mut skipper = rmp_serde::Deserializer::new(&mut *self);
        skipper.set_max_depth(MAX_DEPTH);
        IgnoredAny::deserialize(&mut skipper)?;
        decode(&self.value)
    }
}

impl<R: Read> Read for Values<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.input.read(buffer)?;
        self.value.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}

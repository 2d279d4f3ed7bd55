//! The one MessagePack encoder and the one decoder.
//!
//! serde compiles every stored type anew for each kind of reader and writer. With only byte slices, that happens once.

mod decoder;

use std::{
    fmt,
    io::{self, Read},
};

use loadline_types::printable;
use rmp_serde::decode::Error;
use serde::{Serialize, de::DeserializeOwned};

use self::decoder::Decoder;

/// How much of a stream is read at a time, unless one value needs more.
const CHUNK: usize = 1 << 18;

/// Boxed, as every decoded field passes through a `Result` with it.
#[derive(Debug)]
pub(crate) struct DecodeError(Box<Error>);

impl DecodeError {
    fn cut_short() -> Self {
        Error::InvalidDataRead(io::ErrorKind::UnexpectedEof.into()).into()
    }

    fn is_cut_short(&self) -> bool {
        matches!(*self.0, Error::InvalidMarkerRead(_) | Error::InvalidDataRead(_))
    }
}

impl<E: Into<Error>> From<E> for DecodeError {
    #[cold]
    fn from(error: E) -> Self {
        Self(Box::new(error.into()))
    }
}

impl fmt::Display for DecodeError {
    /// Clips and escapes the message, since the decoder quotes whatever it found.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "it cannot be decoded: {}", printable(&self.0.to_string().chars().take(200).collect::<String>()))
    }
}

impl std::error::Error for DecodeError {}

impl serde::de::Error for DecodeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Error::custom(message).into()
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>, rmp_serde::encode::Error> {
    rmp_serde::to_vec_named(value)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, DecodeError> {
    T::deserialize(&mut Decoder::new(bytes))
}

/// Goes by way of MessagePack, as a second decoder of every event would add a fifth to this crate's build time.
pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Option<T> {
    decode(&encode(&serde_json::from_str::<serde_json::Value>(text).ok()?).ok()?).ok()
}

/// Decodes a stream of values, and holds little more than the bytes of one at a time.
pub(crate) struct Values<R> {
    input: R,
    buffer: Vec<u8>,
    decoded: usize,
}

impl<R: Read> Values<R> {
    pub(crate) fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), decoded: 0 }
    }

    pub(crate) fn next<T: DeserializeOwned>(&mut self) -> anyhow::Result<T> {
        loop {
            let mut decoder = Decoder::new(&self.buffer[self.decoded..]);
            match T::deserialize(&mut decoder) {
                Ok(value) => {
                    self.decoded = self.buffer.len() - decoder.rest.len();
                    return Ok(value);
                }
                Err(error) if error.is_cut_short() && self.read_more()? => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// At least doubles what is left to decode, so that a long value is tried only a few times.
    fn read_more(&mut self) -> io::Result<bool> {
        self.buffer.drain(..std::mem::take(&mut self.decoded));
        let wanted = self.buffer.len().max(CHUNK) as u64;
        Ok(self.input.by_ref().take(wanted).read_to_end(&mut self.buffer)? > 0)
    }
}

#[cfg(test)]
mod tests;

//! Encodes and decodes the stored form of a journal message.

use std::{collections::BTreeMap, fmt};

use anyhow::ensure;
use bytes::Bytes;
use loadline_state::{Basis, Event, Record, Role};
use loadline_types::Timestamp;
use serde::{
    Deserialize, Deserializer, Serialize,
    de::{self, DeserializeSeed, IgnoredAny, IntoDeserializer, MapAccess, Visitor},
};
use sha2::{Digest, Sha256};

use crate::codec;

/// The format that this release writes, and the newest that it knows. Raised with each new kind of event.
pub(crate) const FORMAT: u32 = 2;
/// The oldest format whose readers may act on what this release writes, skipping the kinds that they do not know.
pub(crate) const OLDEST_READER: u32 = 2;
const MAX_BODY: usize = 512_000;

pub type Hash = [u8; 32];

pub fn hash(bytes: &[u8]) -> Hash {
    Sha256::digest(bytes).into()
}

/// A message that has yet to be stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draft {
    pub now: Timestamp,
    pub basis: Option<Basis>,
    pub events: Vec<Event>,
    /// A W3C `traceparent`.
    pub trace: Option<String>,
}

/// Why a stored message cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("message {seq} needs a newer loadline (reader {needs}), so this one decides nothing")]
    TooNew { seq: u64, needs: u32 },
    #[error("message {seq} is damaged: {why}")]
    Damaged { seq: u64, why: String },
}

/// A message as the stream holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    pub seq: u64,
    /// The service whose subject it is on.
    pub role: Role,
    pub bytes: Bytes,
    pub trace: Option<String>,
}

/// Chains a message to the previous one on its subject. No format may change this, since every release must be able to
/// check it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    pub epoch: u64,
    /// Counts from 0 under each new leader.
    pub n: u64,
    pub writer: String,
    /// The sequence of the message before it, or 0 on an empty subject.
    pub prev: u64,
    /// That message's SHA-256, in hexadecimal.
    pub prev_sha256: String,
    /// On an empty subject: retention had removed the stream's messages up to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expired: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<L, E> {
    format: u32,
    reader: u32,
    link: L,
    now: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    basis: Option<Basis>,
    events: E,
}

/// The fields that every format has.
#[derive(Deserialize)]
struct Head {
    format: u32,
    reader: u32,
    link: Link,
}

pub fn encode(link: &Link, draft: &Draft) -> anyhow::Result<Bytes> {
    let Draft { now, basis, ref events, .. } = *draft;
    let bytes = codec::encode(&Envelope { format: FORMAT, reader: OLDEST_READER, link, now, basis, events })?;
    ensure!(bytes.len() < MAX_BODY, "a message of {} bytes is too large: the limit is {MAX_BODY}", bytes.len());
    Ok(bytes.into())
}

/// Encodes and chains records that were never stored, such as a simulation's, as the journal would have.
#[derive(Default)]
pub struct RecordEncoder {
    next: BTreeMap<Role, Link>,
}

impl RecordEncoder {
    pub fn store(&mut self, record: &Record) -> anyhow::Result<Stored> {
        let Record { seq, role, now, basis, ref events } = *record;
        let first =
            || Link { epoch: 1, n: 0, writer: role.name().into(), prev: 0, prev_sha256: String::new(), expired: None };
        let link = self.next.entry(role).or_insert_with(first);
        let bytes = encode(link, &Draft { now, basis, events: events.clone(), trace: None })?;
        (link.n, link.prev, link.prev_sha256) = (link.n + 1, seq, hex::encode(hash(&bytes)));
        Ok(Stored { seq, role, bytes, trace: None })
    }
}

impl Stored {
    pub fn decode(&self) -> Result<Record, Unreadable> {
        self.decode_with_link().1
    }

    pub fn link(&self) -> Option<Link> {
        codec::decode::<Head>(&self.bytes).ok().map(|head| head.link)
    }

    /// Decodes both parts separately, as the link may be readable even where the record is not.
    pub fn decode_with_link(&self) -> (Option<Link>, Result<Record, Unreadable>) {
        let Self { seq, role, .. } = *self;
        let error = match codec::decode::<Envelope<Link, Vec<Event>>>(&self.bytes) {
            Ok(Envelope { reader, link, .. }) if reader > FORMAT => {
                return (Some(link), Err(Unreadable::TooNew { seq, needs: reader }));
            }
            Ok(Envelope { link, now, basis, events, .. }) => {
                return (Some(link), Ok(Record { seq, role, now, basis, events }));
            }
            Err(error) => error,
        };
        let damaged = || Unreadable::Damaged { seq, why: error.to_string() };
        let Ok(head) = codec::decode::<Head>(&self.bytes) else { return (None, Err(damaged())) };
        let record = if head.reader > FORMAT {
            Err(Unreadable::TooNew { seq, needs: head.reader })
        } else if head.format > FORMAT {
            self.without_unknown_kinds().ok_or(Unreadable::TooNew { seq, needs: head.format })
        } else {
            Err(damaged())
        };
        (Some(head.link), record)
    }

    fn without_unknown_kinds(&self) -> Option<Record> {
        let Envelope { now, basis, events, .. } =
            codec::decode::<Envelope<IgnoredAny, Vec<KnownEvent>>>(&self.bytes).ok()?;
        let events = events.into_iter().filter_map(|event| event.0).collect();
        Some(Record { seq: self.seq, role: self.role, now, basis, events })
    }
}

/// An event, or `None` for a kind that this release does not have.
struct KnownEvent(Option<Event>);

impl<'de> Deserialize<'de> for KnownEvent {
    fn deserialize<D: Deserializer<'de>>(decoder: D) -> Result<Self, D::Error> {
        decoder.deserialize_any(KnownEventVisitor).map(Self)
    }
}

struct KnownEventVisitor;

impl<'de> Visitor<'de> for KnownEventVisitor {
    type Value = Option<Event>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an event")
    }

    fn visit_str<E: de::Error>(self, kind: &str) -> Result<Self::Value, E> {
        is_known(kind).then(|| Event::deserialize(kind.into_deserializer())).transpose()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let kind: String = map.next_key()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        if !is_known(&kind) {
            return map.next_value::<IgnoredAny>().map(|_| None);
        }
        Event::deserialize(de::value::MapAccessDeserializer::new(PeekedMap { key: Some(kind), map })).map(Some)
    }
}

struct PeekedMap<A> {
    key: Option<String>,
    map: A,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for PeekedMap<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        self.key.take().map(|key| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}

/// Asks `Event`'s own decoder, so that there is no second list of kinds to keep.
fn is_known(kind: &str) -> bool {
    !matches!(Event::deserialize(de::value::StrDeserializer::new(kind)), Err(KindProbeError::UnknownKind))
}

#[derive(Debug, thiserror::Error)]
enum KindProbeError {
    #[error("no such kind")]
    UnknownKind,
    #[error("the kind has fields")]
    Other,
}

impl de::Error for KindProbeError {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Other
    }

    fn unknown_variant(_: &str, _: &'static [&'static str]) -> Self {
        Self::UnknownKind
    }
}

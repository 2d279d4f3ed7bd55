//! Checks that each message follows the one before it on its subject.

use std::collections::BTreeMap;

use loadline_formats::{Hash, Link, Stored, Unreadable, hash};
use loadline_state::{Record, Role, State};
use loadline_types::Timestamp;

use crate::LogError;

/// Takes a stream's messages in order, from any point.
///
/// A message is checked only against the one stored before it, good or bad. So damage does not spread, and a new leader
/// can write after it.
#[derive(Debug, Default)]
pub struct Chain {
    /// The first and last sequences seen.
    span: Option<(u64, u64)>,
    heads: BTreeMap<Role, SubjectHead>,
    now: Timestamp,
}

#[derive(Debug)]
struct SubjectHead {
    seq: u64,
    /// `None` for a message before the checkpoint, of which only the sequence is known.
    hash: Option<Hash>,
    /// `None` for a message that cannot be decoded.
    link: Option<Link>,
}

impl Chain {
    /// For the messages that follow a checkpoint.
    pub fn after(state: &State) -> Self {
        let heads = state
            .leaders()
            .iter()
            .map(|(role, leader)| (*role, SubjectHead { seq: leader.seq, hash: None, link: None }));
        Self { span: Some((state.seq.saturating_add(1), state.seq)), heads: heads.collect(), now: state.now() }
    }

    /// Decodes the next message, or names what is changed, missing or out of order. It can go on after an error.
    pub fn check(&mut self, stored: &Stored) -> Result<Record, LogError> {
        let (record, damage) = self.examine(stored)?;
        damage.map_or(Ok(record), Err)
    }

    /// Returns the record to fold, and any damage at or before it. A damaged message's record has no events.
    pub fn examine(&mut self, stored: &Stored) -> Result<(Record, Option<LogError>), LogError> {
        let Stored { seq, role, .. } = *stored;
        let due = self.span.map_or(seq, |(_, last)| last.saturating_add(1));
        match self.link(stored) {
            Ok(record) => {
                Ok((record, (seq > due).then(|| damaged(due, format!("it is missing: the next one is {seq}")))))
            }
            Err(damage @ LogError::Unreadable(Unreadable::Damaged { .. })) => {
                Ok((Record { seq, role, now: self.now, basis: None, events: Vec::new() }, Some(damage)))
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the record to fold, and logs any damage.
    pub fn admit(&mut self, stored: &Stored) -> Result<Record, LogError> {
        let (record, damage) = self.examine(stored)?;
        if let Some(error) = damage {
            tracing::error!(seq = record.seq, subject = record.role.subject(), %error, "the journal is damaged");
        }
        Ok(record)
    }

    /// The hash of the latest message on a subject.
    pub(super) fn hash_of(&self, role: Role) -> Option<Hash> {
        self.heads.get(&role).and_then(|head| head.hash)
    }

    fn link(&mut self, stored: &Stored) -> Result<Record, LogError> {
        let seq = stored.seq;
        let first = match self.span {
            Some((_, last)) if seq <= last => {
                return Err(damaged(seq, format!("it is out of order: it comes after {last}")));
            }
            Some((first, _)) => first,
            None => seq,
        };
        self.span = Some((first, seq));

        let (link, record) = stored.decode_with_link();
        let follows = link.as_ref().map_or(Ok(()), |link| follows(seq, link, self.heads.get(&stored.role), first));
        self.heads.insert(stored.role, SubjectHead { seq, hash: Some(hash(&stored.bytes)), link });
        // The link is checked first, so that junk which claims to need a newer reader does not stop the service.
        follows?;
        Ok(record.inspect(|record| self.now = record.now)?)
    }
}

fn follows(seq: u64, link: &Link, head: Option<&SubjectHead>, first: u64) -> Result<(), LogError> {
    let Link { prev, epoch, n, .. } = *link;
    let missing = || Err(damaged(prev, format!("it is missing: {seq} follows it on its subject")));
    if prev >= seq {
        return Err(damaged(seq, format!("it is out of order: it was written after {prev}")));
    }
    let Some(head) = head else {
        // What lies before the first message is not a hole: it has expired, or was not asked for.
        return if prev < first || prev == 0 { Ok(()) } else { missing() };
    };
    if prev == 0 && n == 0 && link.expired.is_some_and(|expired| (head.seq..seq).contains(&expired)) {
        return Ok(());
    }
    if prev > head.seq {
        return missing();
    }
    if prev < head.seq {
        let why = format!("it is out of order: it claims to follow {prev}, but its subject was at {}", head.seq);
        return Err(damaged(seq, why));
    }
    let Some(known) = head.hash else { return Ok(()) };
    let mut claimed = Hash::default();
    if hex::decode_to_slice(&link.prev_sha256, &mut claimed).is_err() || claimed != known {
        return Err(damaged(prev, format!("it was changed: its SHA-256 is not the one that {seq} carries")));
    }
    let in_turn = match &head.link {
        None => n == 0,
        // Only junk can reach the highest epoch, and it must not shut writers out.
        Some(before) if n == 0 => epoch > before.epoch || before.epoch == u64::MAX,
        Some(before) => (epoch, &link.writer, n - 1) == (before.epoch, &before.writer, before.n),
    };
    if !in_turn {
        let why = format!("it is out of turn: number {n} of epoch {epoch} neither continues {prev} nor takes over");
        return Err(damaged(seq, why));
    }
    Ok(())
}

fn damaged(seq: u64, why: String) -> LogError {
    Unreadable::Damaged { seq, why }.into()
}

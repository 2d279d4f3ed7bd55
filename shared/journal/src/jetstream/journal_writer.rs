//! Fenced writes: one at a time, each expecting the last.

use anyhow::anyhow;
use async_trait::async_trait;
use bytes::Bytes;
use loadline_state::Role;

use super::{
    JetStreamLog,
    api::{Attempts, Fault, persist},
    lease::{LeaseGuard, is_lost},
    plausible_trace,
    reset_detector::{JournalPosition, PositionStatus},
};
use crate::{
    Draft, JournalWriter, Lease, LogError, Stored,
    envelope::{Link, encode},
};

pub(super) struct FencedWriter {
    log: JetStreamLog,
    subject: String,
    tenure: LeaseGuard,
    epoch: u64,
    /// The number of its next message.
    n: u64,
    place: Place,
    /// The counts of connections and of resets when the stream was last known to be the same.
    connects: u64,
    resets: u64,
}

/// Where the next message goes.
#[derive(Clone, Copy)]
enum Place {
    After(JournalPosition),
    /// On an empty subject, in a stream whose messages up to `expired` are gone.
    Start {
        expired: u64,
    },
}

enum Outcome {
    Stored(u64),
    /// Another's message has the place.
    Taken,
    /// Retention has emptied the subject.
    Emptied {
        through: u64,
    },
    Reset,
}

/// `None` if the lease has passed to another meanwhile.
pub(super) async fn take_over(
    log: &JetStreamLog,
    role: Role,
    tenure: LeaseGuard,
    first: &(dyn Fn() -> Draft + Send + Sync),
) -> Result<Option<FencedWriter>, LogError> {
    let mut journal_writer = FencedWriter {
        log: log.clone(),
        subject: log.subject(role),
        epoch: tenure.revision,
        tenure,
        n: 0,
        place: Place::Start { expired: 0 },
        connects: log.stream.nats.connects(),
        resets: log.reset_detector.seen().resets,
    };
    while !is_lost(&journal_writer.tenure.lease) {
        journal_writer.epoch = journal_writer.tenure.revision;
        if let Some(last) = persist(|| log.stream.last_on(&journal_writer.subject)).await? {
            journal_writer.place = Place::After(JournalPosition::of(last.sequence, &last.payload));
            let last = Stored { seq: last.sequence, role, bytes: last.payload, trace: None };
            if let Some(link) = last.link().filter(|link| link.epoch >= journal_writer.epoch) {
                // Either a later holder wrote it, or revisions have started again in a new bucket.
                if !journal_writer.tenure.confirm().await? {
                    break;
                }
                journal_writer.epoch = link.epoch.checked_add(1).unwrap_or(journal_writer.epoch);
            }
        } else {
            let first = persist(|| log.stream.info()).await?.state.first_seq;
            journal_writer.place = Place::Start { expired: first.saturating_sub(1) };
        }
        match journal_writer.write(&first()).await? {
            Outcome::Stored(seq) => {
                tracing::debug!(cluster = log.cluster, service = %role, epoch = journal_writer.epoch, seq, "took over");
                journal_writer.tenure.unused = false;
                return Ok(Some(journal_writer));
            }
            Outcome::Reset => return Err(log.reset_detector.reset()),
            Outcome::Taken | Outcome::Emptied { .. } => {}
        }
    }
    Ok(None)
}

impl FencedWriter {
    fn link(&self) -> Link {
        let (prev, prev_sha256, expired) = match self.place {
            Place::After(mark) => (mark.seq, hex::encode(mark.hash), None),
            Place::Start { expired } => (0, String::new(), Some(expired).filter(|expired| *expired > 0)),
        };
        Link { epoch: self.epoch, n: self.n, writer: self.tenure.writer().into(), prev, prev_sha256, expired }
    }

    /// Sends the same bytes with the same expectation until their fate is known, so at most one copy is stored.
    async fn write(&mut self, draft: &Draft) -> Result<Outcome, LogError> {
        let body = encode(&self.link(), draft)?;
        let trace = plausible_trace(draft.trace.as_deref());
        let mut attempts = Attempts::new();
        let mut in_doubt = false;
        loop {
            match self.attempt(&body, trace, in_doubt).await {
                Ok(Outcome::Stored(seq)) => {
                    self.place = Place::After(JournalPosition::of(seq, &body));
                    self.n += 1;
                    return Ok(Outcome::Stored(seq));
                }
                Ok(Outcome::Emptied { .. }) if in_doubt => {
                    return Err(anyhow!("retention emptied {} while a message was on its way", self.subject).into());
                }
                Ok(outcome) => return Ok(outcome),
                Err(Fault::NoStream(_)) => return Ok(Outcome::Reset),
                Err(fault) => {
                    in_doubt = true;
                    let failed = |fault| anyhow!("cannot write to {}: {fault}", self.subject);
                    attempts.after(fault).await.map_err(failed)?;
                }
            }
        }
    }

    async fn attempt(&mut self, body: &Bytes, trace: Option<&str>, in_doubt: bool) -> Result<Outcome, Fault> {
        let stream = &self.log.stream;
        let (seen, connects) = (self.log.reset_detector.seen(), stream.nats.connects());
        if seen.resets != self.resets {
            return Ok(Outcome::Reset);
        }
        // The fence alone would pass a stream that is another, but has the same sequence on this subject.
        if in_doubt || connects != self.connects {
            let read_is_lost = match seen.latest {
                Some(mark) => mark.fate(stream).await? == PositionStatus::Lost,
                None => false,
            };
            if read_is_lost || self.fate().await? == PositionStatus::Lost {
                return Ok(Outcome::Reset);
            }
            self.connects = connects;
        }

        if let Some(seq) = stream.publish(&self.subject, self.last(), body.clone(), trace).await? {
            let went_back = seen.latest.is_some_and(|read| seq <= read.seq);
            return Ok(if went_back { Outcome::Reset } else { Outcome::Stored(seq) });
        }
        let next = stream.next_on(&self.subject, self.last()).await?;
        if let Some(own) = next.as_ref().filter(|next| next.payload == body) {
            return Ok(Outcome::Stored(own.sequence));
        }
        match (self.fate().await?, next) {
            (PositionStatus::Lost, _) => Ok(Outcome::Reset),
            (_, Some(_)) => Ok(Outcome::Taken),
            (PositionStatus::Expired { through }, None) => Ok(Outcome::Emptied { through }),
            (PositionStatus::Kept, None) => {
                Err(Fault::Unanswered("NATS refuses the place, but shows no message in it".into()))
            }
        }
    }

    /// What has become of the message that the next one follows.
    async fn fate(&self) -> Result<PositionStatus, Fault> {
        match self.place {
            Place::After(mark) => mark.fate(&self.log.stream).await,
            Place::Start { .. } => self.log.stream.info().await.map(|_| PositionStatus::Kept),
        }
    }

    async fn try_append(&mut self, draft: &Draft) -> Result<(), LogError> {
        if self.log.reset_detector.seen().resets != self.resets {
            return Err(LogError::Reset);
        }
        while !is_lost(&self.tenure.lease) {
            match self.write(draft).await? {
                Outcome::Stored(_) => return Ok(()),
                Outcome::Taken => break,
                Outcome::Reset => return Err(self.log.reset_detector.reset()),
                Outcome::Emptied { through } => {
                    // An empty subject fences nobody, and a successor's messages may have expired too.
                    if !self.tenure.confirm().await? {
                        break;
                    }
                    (self.place, self.n) = (Place::Start { expired: through }, 0);
                }
            }
        }
        Err(LogError::Deposed)
    }
}

#[async_trait]
impl JournalWriter for FencedWriter {
    fn last(&self) -> u64 {
        match self.place {
            Place::After(mark) => mark.seq,
            Place::Start { .. } => 0,
        }
    }

    fn lease(&self) -> Lease {
        self.tenure.lease.clone()
    }

    async fn append(&mut self, draft: Draft) -> Result<(), LogError> {
        // Losing the lease also releases it, so the next takeover need not wait.
        self.try_append(&draft).await.inspect_err(|_| self.tenure.lease.lose())
    }

    async fn release(self: Box<Self>) {
        self.tenure.release().await;
    }
}

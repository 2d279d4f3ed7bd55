//! Appends to the journal with fencing: each write names the message that it expects to follow.

use anyhow::anyhow;
use async_trait::async_trait;
use bytes::Bytes;
use loadline_formats::{Draft, Link, Stored, encode};
use loadline_state::Role;

use super::{
    JetStreamLog,
    api::{Attempts, CallError, with_retries},
    handle::valid_trace,
    lease::{LeaseGuard, is_lost},
    reset_detector::{JournalPosition, PositionStatus},
};
use crate::{JournalWriter, Lease, LogError};

pub(super) struct FencedWriter {
    log: JetStreamLog,
    subject: String,
    lease_guard: LeaseGuard,
    epoch: u64,
    /// The number of its next message.
    n: u64,
    append_point: AppendPoint,
    /// The counts of connections and of resets when the stream was last known to be the same.
    connects: u64,
    resets: u64,
}

/// Where the next message goes.
#[derive(Clone, Copy)]
enum AppendPoint {
    After(JournalPosition),
    /// On an empty subject, in a stream whose messages up to `expired` are gone.
    Start {
        expired: u64,
    },
}

enum WriteOutcome {
    Stored(u64),
    /// Another writer's message is already there.
    Taken,
    /// Retention has emptied the subject.
    Emptied {
        through: u64,
    },
    Reset,
}

/// Writes the new leader's first message. Returns `None` if another replica has taken the lease meanwhile.
pub(super) async fn become_leader(
    log: &JetStreamLog,
    role: Role,
    lease_guard: LeaseGuard,
    first: &(dyn Fn() -> Draft + Send + Sync),
) -> Result<Option<FencedWriter>, LogError> {
    let mut journal_writer = FencedWriter {
        log: log.clone(),
        subject: log.subject(role),
        epoch: lease_guard.revision,
        lease_guard,
        n: 0,
        append_point: AppendPoint::Start { expired: 0 },
        connects: log.stream.nats.connects(),
        resets: log.reset_detector.progress().resets,
    };
    while !is_lost(&journal_writer.lease_guard.lease) {
        journal_writer.epoch = journal_writer.lease_guard.revision;
        if let Some(last) = with_retries(|| log.stream.last_on(&journal_writer.subject)).await? {
            journal_writer.append_point = AppendPoint::After(JournalPosition::of(last.sequence, &last.payload));
            let last = Stored { seq: last.sequence, role, bytes: last.payload, trace: None };
            if let Some(link) = last.link().filter(|link| link.epoch >= journal_writer.epoch) {
                // Either a later holder wrote it, or revisions have started again in a new bucket.
                if !journal_writer.lease_guard.confirm().await? {
                    break;
                }
                journal_writer.epoch = link.epoch.checked_add(1).unwrap_or(journal_writer.epoch);
            }
        } else {
            let first = with_retries(|| log.stream.info()).await?.state.first_seq;
            journal_writer.append_point = AppendPoint::Start { expired: first.saturating_sub(1) };
        }
        match journal_writer.write(&first()).await? {
            WriteOutcome::Stored(seq) => {
                tracing::debug!(cluster = log.cluster, service = %role, epoch = journal_writer.epoch, seq, "is leader");
                journal_writer.lease_guard.unused = false;
                return Ok(Some(journal_writer));
            }
            WriteOutcome::Reset => return Err(log.reset_detector.reset()),
            WriteOutcome::Taken | WriteOutcome::Emptied { .. } => {}
        }
    }
    Ok(None)
}

impl FencedWriter {
    fn link(&self) -> Link {
        let (prev, prev_sha256, expired) = match self.append_point {
            AppendPoint::After(position) => (position.seq, hex::encode(position.hash), None),
            AppendPoint::Start { expired } => (0, String::new(), Some(expired).filter(|expired| *expired > 0)),
        };
        Link { epoch: self.epoch, n: self.n, writer: self.lease_guard.writer().into(), prev, prev_sha256, expired }
    }

    /// Resends the same bytes with the same expected sequence until the outcome is known, so at most one copy is
    /// stored.
    async fn write(&mut self, draft: &Draft) -> Result<WriteOutcome, LogError> {
        let body = encode(&self.link(), draft)?;
        let trace = valid_trace(draft.trace.as_deref());
        let mut attempts = Attempts::new();
        let mut in_doubt = false;
        loop {
            match self.attempt(&body, trace, in_doubt).await {
                Ok(WriteOutcome::Stored(seq)) => {
                    self.append_point = AppendPoint::After(JournalPosition::of(seq, &body));
                    self.n += 1;
                    return Ok(WriteOutcome::Stored(seq));
                }
                Ok(WriteOutcome::Emptied { .. }) if in_doubt => {
                    return Err(anyhow!("retention emptied {} while a message was on its way", self.subject).into());
                }
                Ok(outcome) => return Ok(outcome),
                Err(CallError::NoStream(_)) => return Ok(WriteOutcome::Reset),
                Err(fault) => {
                    in_doubt = true;
                    let failed = |fault| anyhow!("cannot write to {}: {fault}", self.subject);
                    attempts.after(fault).await.map_err(failed)?;
                }
            }
        }
    }

    async fn attempt(&mut self, body: &Bytes, trace: Option<&str>, in_doubt: bool) -> Result<WriteOutcome, CallError> {
        let stream = &self.log.stream;
        let (progress, connects) = (self.log.reset_detector.progress(), stream.nats.connects());
        if progress.resets != self.resets {
            return Ok(WriteOutcome::Reset);
        }
        // The fence alone would accept a replaced stream that happens to have the same sequence on this subject.
        if in_doubt || connects != self.connects {
            let read_is_lost = match progress.latest {
                Some(position) => position.status(stream).await? == PositionStatus::Lost,
                None => false,
            };
            if read_is_lost || self.previous_status().await? == PositionStatus::Lost {
                return Ok(WriteOutcome::Reset);
            }
            self.connects = connects;
        }

        if let Some(seq) = stream.publish(&self.subject, self.last(), body.clone(), trace).await? {
            let went_back = progress.latest.is_some_and(|read| seq <= read.seq);
            return Ok(if went_back { WriteOutcome::Reset } else { WriteOutcome::Stored(seq) });
        }
        let next = stream.next_on(&self.subject, self.last()).await?;
        if let Some(own) = next.as_ref().filter(|next| next.payload == body) {
            return Ok(WriteOutcome::Stored(own.sequence));
        }
        match (self.previous_status().await?, next) {
            (PositionStatus::Lost, _) => Ok(WriteOutcome::Reset),
            (_, Some(_)) => Ok(WriteOutcome::Taken),
            (PositionStatus::Expired { through }, None) => Ok(WriteOutcome::Emptied { through }),
            (PositionStatus::Kept, None) => {
                Err(CallError::Unanswered("NATS refuses the place, but shows no message in it".into()))
            }
        }
    }

    /// The status of the message that the next one will follow.
    async fn previous_status(&self) -> Result<PositionStatus, CallError> {
        match self.append_point {
            AppendPoint::After(position) => position.status(&self.log.stream).await,
            AppendPoint::Start { .. } => self.log.stream.info().await.map(|_| PositionStatus::Kept),
        }
    }

    async fn try_append(&mut self, draft: &Draft) -> Result<(), LogError> {
        if self.log.reset_detector.progress().resets != self.resets {
            return Err(LogError::Reset);
        }
        while !is_lost(&self.lease_guard.lease) {
            match self.write(draft).await? {
                WriteOutcome::Stored(_) => return Ok(()),
                WriteOutcome::Taken => break,
                WriteOutcome::Reset => return Err(self.log.reset_detector.reset()),
                WriteOutcome::Emptied { through } => {
                    // An empty subject fences nobody, and a successor's messages may have expired too.
                    if !self.lease_guard.confirm().await? {
                        break;
                    }
                    (self.append_point, self.n) = (AppendPoint::Start { expired: through }, 0);
                }
            }
        }
        Err(LogError::LeadershipLost)
    }
}

#[async_trait]
impl JournalWriter for FencedWriter {
    fn last(&self) -> u64 {
        match self.append_point {
            AppendPoint::After(position) => position.seq,
            AppendPoint::Start { .. } => 0,
        }
    }

    fn lease(&self) -> Lease {
        self.lease_guard.lease.clone()
    }

    async fn append(&mut self, draft: Draft) -> Result<(), LogError> {
        // Losing the lease also releases it, so the next leader need not wait.
        self.try_append(&draft).await.inspect_err(|_| self.lease_guard.lease.lose())
    }

    async fn release(self: Box<Self>) {
        self.lease_guard.release().await;
    }
}

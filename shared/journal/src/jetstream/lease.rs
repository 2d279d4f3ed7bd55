//! Leader election, by leases in a NATS key-value bucket. No two clocks are ever compared.
//!
//! The bucket is used through `api` and not async-nats's key-value client, so that every read goes to the stream's
//! leader.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use loadline_state::Role;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    JetStreamLog,
    api::{Attempts, CallError, with_retries},
    stream_config::LEASE_BUCKET,
};
use crate::{Lease, LogError};

/// The longest interval between a candidate's reads of the lease. A leader that stops gives its effects a second to
/// end, and the two together must stay under the 2 s allowed for a failover.
const POLL_INTERVAL: Duration = Duration::from_millis(750);
/// How long a NATS outage may delay a shutdown.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// The longest lease period that another holder may claim.
const MAX_FOREIGN_PERIOD: Duration = Duration::from_secs(600);

/// The value of a lease that is held. A vacant one is empty.
#[derive(Serialize, Deserialize)]
struct Holder {
    writer: String,
    period_ms: u64,
}

/// A lease's key, as it was read. Revision 0 means that there is none.
#[derive(Clone, Default, PartialEq, Eq)]
struct LeaseEntry {
    revision: u64,
    value: Bytes,
}

/// One attempt to become the leader, with an ID of its own.
#[derive(Clone)]
struct LeaderCandidate {
    log: JetStreamLog,
    role: Role,
    subject: String,
    writer: String,
    value: Bytes,
}

/// A lease that was won, and is renewed until this is dropped.
pub(super) struct LeaseGuard {
    candidate: LeaderCandidate,
    pub revision: u64,
    pub lease: Lease,
    /// True until anything can have been done under the lease. Until then, dropping the guard releases the lease.
    pub unused: bool,
    /// Stops the renewals with no release.
    abandon: CancellationToken,
    ended: CancellationToken,
}

/// Waits for the lease. A task does the work, so that a caller who gives up cannot leave it held.
pub(super) async fn acquire(log: &JetStreamLog, role: Role) -> Result<LeaseGuard, LogError> {
    let candidate = LeaderCandidate::new(log, role)?;
    let (mut sender, receiver) = oneshot::channel();
    let task = async move {
        let (revision, sent) = match candidate.contend(&mut sender).await {
            Ok(Some(won)) => won,
            Ok(None) => return,
            Err(fault) => return drop(sender.send(Err(fault))),
        };
        let (abandon, ended) = (CancellationToken::new(), CancellationToken::new());
        let _ended = ended.clone().drop_guard();
        let lease = Lease::until(candidate.deadline(sent));
        let lease_guard = LeaseGuard {
            candidate: candidate.clone(),
            revision,
            lease: lease.clone(),
            unused: true,
            abandon: abandon.clone(),
            ended,
        };
        drop(sender.send(Ok(lease_guard)));
        tokio::select! {
            biased;
            () = abandon.cancelled() => {}
            () = lease.lost() => candidate.release().await,
            () = candidate.keep_renewing(&lease, sent) => lease.lose(),
        }
    };
    tokio::spawn(task.instrument(log.span()));
    Ok(receiver.await.map_err(|_| anyhow!("the wait for the lease was cut short"))??)
}

impl LeaseGuard {
    pub(super) fn writer(&self) -> &str {
        &self.candidate.writer
    }

    /// Whether this replica still holds the lease. It is checked by a write, and not by a read.
    pub(super) async fn confirm(&self) -> Result<bool, CallError> {
        with_retries(|| self.candidate.renew()).await
    }

    pub(super) async fn release(&self) {
        self.lease.lose();
        self.ended.cancelled().await;
    }
}

impl Drop for LeaseGuard {
    fn drop(&mut self) {
        if self.unused {
            self.lease.lose();
        } else if !is_lost(&self.lease) {
            self.abandon.cancel();
        }
    }
}

pub(super) fn is_lost(lease: &Lease) -> bool {
    futures::FutureExt::now_or_never(tokio::task::unconstrained(lease.lost())).is_some()
}

impl LeaderCandidate {
    fn new(log: &JetStreamLog, role: Role) -> anyhow::Result<Self> {
        let writer = format!("{:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
        let value =
            serde_json::to_vec(&Holder { writer: writer.clone(), period_ms: log.lease_period.as_millis() as u64 })?;
        let subject = format!("$KV.{LEASE_BUCKET}.{}.{role}", log.cluster);
        Ok(Self { log: log.clone(), role, subject, writer, value: value.into() })
    }

    /// A tenth of the period is kept back, for clocks that run at different rates and calls that are about to leave.
    fn deadline(&self, sent: Instant) -> Instant {
        sent + self.log.lease_period - self.log.lease_period / 10
    }

    async fn read(&self) -> Result<LeaseEntry, CallError> {
        let message = self.log.leases.last_on(&self.subject).await?;
        Ok(message.map(|message| LeaseEntry { revision: message.sequence, value: message.payload }).unwrap_or_default())
    }

    async fn replace(&self, read: &LeaseEntry, value: Bytes) -> Result<Option<u64>, CallError> {
        self.log.leases.publish(&self.subject, read.revision, value, None).await
    }

    /// Waits to win the lease. Returns its revision and when the write was sent, or `None` once the caller has gone.
    async fn contend<T>(&self, caller: &mut oneshot::Sender<T>) -> Result<Option<(u64, Instant)>, CallError> {
        let mut watched: Option<(LeaseEntry, Instant)> = None;
        let mut attempts = Attempts::new();
        loop {
            let read = tokio::select! {
                biased;
                () = caller.closed() => return Ok(None),
                read = with_retries(|| self.read()) => read?,
            };
            let since = watched.filter(|(known, _)| *known == read).map_or_else(Instant::now, |(_, since)| since);
            let free_at = since + self.wait_for(&read);
            let sent = Instant::now();
            if sent >= free_at {
                match self.replace(&read, self.value.clone()).await {
                    Ok(Some(revision)) => return Ok(Some((revision, sent))),
                    Ok(None) => sleep(POLL_INTERVAL / 100).await,
                    Err(fault) => attempts.after(fault).await?,
                }
            } else {
                attempts = Attempts::new();
                sleep_until(free_at.min(sent + POLL_INTERVAL.min(self.log.lease_period / 4))).await;
            }
            watched = Some((read, since));
        }
    }

    /// How long a value must stay unchanged before it may be replaced.
    fn wait_for(&self, read: &LeaseEntry) -> Duration {
        // This candidate finds its own value when only the ack was lost.
        if read.value.is_empty() || read.value == self.value {
            return Duration::ZERO;
        }
        let theirs = serde_json::from_slice::<Holder>(&read.value).map_or(0, |holder| holder.period_ms);
        self.log.lease_period.max(Duration::from_millis(theirs).min(MAX_FOREIGN_PERIOD))
    }

    /// Renews the lease until another replica has it.
    async fn keep_renewing(&self, lease: &Lease, won: Instant) {
        let period = self.log.lease_period;
        let (mut due, mut failing) = (won + period / 3, false);
        loop {
            sleep_until(due).await;
            let sent = Instant::now();
            match self.renew().await {
                Ok(true) => {
                    lease.extend(self.deadline(sent));
                    (due, failing) = (sent + period / 3, false);
                }
                Ok(false) => return tracing::warn!(service = %self.role, "another replica has taken the lease"),
                Err(fault) => {
                    if !std::mem::replace(&mut failing, true) {
                        tracing::warn!(service = %self.role, %fault, "cannot renew the lease");
                    }
                    if self.log.creates_streams
                        && matches!(fault, CallError::NoStream(_))
                        && let Err(error) = self.log.ensure_leases().await
                    {
                        tracing::warn!("{error:#}");
                    }
                    due = Instant::now() + POLL_INTERVAL.min(period / 10);
                }
            }
        }
    }

    /// Reads first: in a recreated bucket, the revision last written may have become another holder's.
    async fn renew(&self) -> Result<bool, CallError> {
        let read = self.read().await?;
        if read.revision != 0 && read.value != self.value {
            return Ok(false);
        }
        self.replace(&read, self.value.clone()).await?.map(|_| true).ok_or_else(changed)
    }

    async fn release(&self) {
        let vacate = || async {
            let read = self.read().await?;
            if read.value == self.value {
                self.replace(&read, Bytes::new()).await?.ok_or_else(changed)?;
            }
            Ok(())
        };
        if !matches!(timeout(RELEASE_TIMEOUT, with_retries(vacate)).await, Ok(Ok(()) | Err(CallError::NoStream(_)))) {
            tracing::warn!(service = %self.role, "cannot release the lease, so it will run out");
        }
    }
}

fn changed() -> CallError {
    CallError::Unanswered("the lease changed as it was being written".into())
}

//! The calls to the cloud about the scratch pool. No other node pool can be reached from here.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use loadline_cloud::{CloudError, Provider};
use loadline_state::{Periods, ResizeOrder};
use loadline_types::{NodePool, Period};
use tokio::time::{Instant, sleep, sleep_until};

/// The key of the scratch pool's label and taint.
pub(super) const LABEL: &str = "loadline.dev/verify";
/// The most nodes that the scratch pool has.
pub(super) const NODES: u32 = 2;

/// Repeats a call that is safe to repeat, until it works, is refused, or the deadline passes.
pub(super) async fn retried<T, F: Future<Output = Result<T, CloudError>>>(
    deadline: Instant,
    pause: Period,
    call: impl Fn() -> F,
) -> Result<T, CloudError> {
    loop {
        let wait = match call().await {
            Err(error) if Instant::now() >= deadline => return Err(error),
            Err(CloudError::Paced { retry_after } | CloudError::RateLimited { retry_after, .. }) => retry_after,
            Err(CloudError::Unavailable(_) | CloudError::Unclear(_)) => pause.into(),
            other => return other,
        };
        sleep_until(deadline.min(Instant::now() + wait)).await;
    }
}

pub(super) struct ScratchPool<'a> {
    cloud: &'a dyn Provider,
    order: &'a ResizeOrder,
    periods: Periods,
    pub(super) deadline: Instant,
    /// Set while a create that has had no clear answer may still take effect.
    may_appear_until: Option<Instant>,
    /// A create may have taken effect.
    ordered: bool,
    /// The pool as it was last seen, since a listing may be stale.
    known: Option<NodePool>,
    /// Why the cloud last refused to delete the pool.
    pub(super) refusal: Option<String>,
}

impl<'a> ScratchPool<'a> {
    pub(super) fn new(cloud: &'a dyn Provider, order: &'a ResizeOrder, periods: Periods, deadline: Instant) -> Self {
        Self { cloud, order, periods, deadline, may_appear_until: None, ordered: false, known: None, refusal: None }
    }

    pub(super) fn name(&self) -> &str {
        &self.order.node_pool
    }

    pub(super) async fn pause(&self) {
        sleep(self.periods.cloud_busy.into()).await;
    }

    fn end_of_doubt(&self) -> Instant {
        Instant::now() + Duration::from(self.periods.max_cloud_call_delay)
    }

    async fn find(&mut self) -> Result<Option<NodePool>> {
        let listed = retried(self.deadline, self.periods.cloud_busy, || self.cloud.list_node_pools()).await?;
        let found = listed.pools.into_iter().find(|pool| pool.name == self.name());
        self.may_appear_until = self.may_appear_until.filter(|until| found.is_none() && Instant::now() < *until);
        self.known = found.clone().or(self.known.take());
        Ok(found)
    }

    pub(super) async fn read(&mut self) -> Result<NodePool> {
        self.find().await?.ok_or_else(|| anyhow!("the cloud no longer lists the pool"))
    }

    /// A create that may have taken effect is never sent again.
    pub(super) async fn create(&mut self) -> Result<NodePool> {
        let unclear = loop {
            (self.may_appear_until, self.ordered) = (Some(self.end_of_doubt()), true);
            match self.cloud.create_pool(self.order).await {
                Ok(pool) => {
                    self.known = Some(pool);
                    break None;
                }
                Err(CloudError::Unclear(why)) => break Some(why),
                Err(error) => {
                    (self.may_appear_until, self.ordered) = (None, false);
                    if !error.is_transient() {
                        return Err(error.into());
                    }
                }
            }
            self.pause().await;
        };
        self.may_appear_until = Some(self.end_of_doubt());
        loop {
            match self.find().await? {
                Some(pool) => return Ok(pool),
                None if self.may_appear_until.is_some() => self.pause().await,
                None => {
                    bail!("{}", unclear.as_deref().unwrap_or("the cloud took the order, and does not list the pool"))
                }
            }
        }
    }

    pub(super) async fn grow(&mut self) -> Result<()> {
        let pool = self.read().await?;
        retried(self.deadline, self.periods.cloud_busy, || self.cloud.set_target(&pool, NODES)).await?;
        Ok(())
    }

    /// Sends a call that must not take effect twice. Whether one with no clear answer did is for the caller to see.
    async fn at_most_once(&mut self, call: impl AsyncFn(&NodePool) -> Result<(), CloudError>) -> Result<()> {
        loop {
            match call(&self.read().await?).await {
                Err(error) if error.is_transient() => self.pause().await,
                Ok(()) | Err(CloudError::Unclear(_)) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }

    pub(super) async fn delete_machine(&mut self, id: &str) -> Result<()> {
        let cloud = self.cloud;
        self.at_most_once(async |pool| cloud.delete_machine(pool, id).await).await
    }

    pub(super) async fn reboot_its_machine(&mut self) -> Result<()> {
        let cloud = self.cloud;
        self.at_most_once(async |pool| match pool.machines.first() {
            Some(machine) => cloud.reboot(pool, machine).await,
            None => Err(CloudError::Refused("The pool has no machine left to reboot.".to_owned())),
        })
        .await
    }

    /// Deletes the pool if it exists or may yet, and waits until it is gone. Returns whether there was one.
    pub(super) async fn remove(&mut self) -> Result<bool> {
        let mut sent: Option<Instant> = None;
        loop {
            let listed = self.find().await?;
            let has_machines = listed.as_ref().is_some_and(|pool| pool.count().listed > 0);
            let is_due =
                sent.is_none_or(|at| has_machines && at.elapsed() > Duration::from(self.periods.max_cloud_call_delay));
            if let Some(pool) = self.known.clone().filter(|_| is_due) {
                // The pool is this run's own, whatever the cloud has made of it.
                let pool = NodePool { autoscaled: false, ..pool };
                match retried(self.deadline, self.periods.cloud_busy, || self.cloud.delete_pool(&pool)).await {
                    Err(CloudError::Denied(why)) => bail!(why),
                    Err(error) if listed.is_some() => self.refusal = Some(error.to_string()),
                    _ => sent = Some(Instant::now()),
                }
            } else if listed.is_none() && self.may_appear_until.is_none() {
                ensure!(sent.is_some() || !self.ordered, "its order had no clear answer, and it may still appear");
                return Ok(sent.is_some());
            }
            self.pause().await;
        }
    }
}

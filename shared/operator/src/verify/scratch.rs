//! The calls to the cloud about the scratch pool. No other node pool can be reached from here.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use loadline_cloud::{CloudError, Provider};
use loadline_state::{Order, Periods};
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
    order: &'a Order,
    periods: Periods,
    pub(super) deadline: Instant,
    /// Set while a create that has had no clear answer may still take effect.
    may_appear_until: Option<Instant>,
}

impl<'a> ScratchPool<'a> {
    pub(super) fn new(cloud: &'a dyn Provider, order: &'a Order, periods: Periods, deadline: Instant) -> Self {
        Self { cloud, order, periods, deadline, may_appear_until: None }
    }

    pub(super) fn name(&self) -> &str {
        &self.order.node_pool
    }

    pub(super) async fn pause(&self) {
        sleep(self.periods.cloud_busy.into()).await;
    }

    fn end_of_doubt(&self) -> Instant {
        Instant::now() + Duration::from(self.periods.doubt)
    }

    async fn find(&mut self) -> Result<Option<NodePool>> {
        let listed = retried(self.deadline, self.periods.cloud_busy, || self.cloud.list_node_pools()).await?;
        let found = listed.pools.into_iter().find(|pool| pool.name == self.name());
        self.may_appear_until = self.may_appear_until.filter(|until| found.is_none() && Instant::now() < *until);
        Ok(found)
    }

    pub(super) async fn read(&mut self) -> Result<NodePool> {
        self.find().await?.ok_or_else(|| anyhow!("the cloud no longer lists the pool"))
    }

    /// A create that may have taken effect is never sent again.
    pub(super) async fn create(&mut self) -> Result<NodePool> {
        let unclear = loop {
            self.may_appear_until = Some(self.end_of_doubt());
            match self.cloud.create_pool(self.order).await {
                Ok(_) => break None,
                Err(CloudError::Unclear(why)) => break Some(why),
                Err(error) => {
                    self.may_appear_until = None;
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
            match self.find().await? {
                None if self.may_appear_until.is_none() => return Ok(sent.is_some()),
                Some(pool)
                    if sent.is_none_or(|at| {
                        pool.count().listed > 0 && at.elapsed() > Duration::from(self.periods.doubt)
                    }) =>
                {
                    retried(self.deadline, self.periods.cloud_busy, || self.cloud.delete_pool(&pool)).await?;
                    sent = Some(Instant::now());
                }
                _ => self.pause().await,
            }
        }
    }
}

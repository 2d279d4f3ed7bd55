//! Makes the calls to the cloud. Every write follows a fresh read of its node pool, and a check of the lease.

mod terminate;

use std::{collections::BTreeMap, future::Future, sync::Arc, time::Duration};

use loadline_cloud::{CloudError, CloudSnapshot, Provider};
use loadline_journal::{Clock, Context, Lease, Outcome, Requeue};
use loadline_state::{Event, Failure, FailureKind, Periods, Role, State, UnconfirmedOrder};
use loadline_types::{NodePool, Period, Size, Timestamp};

use super::ownership::Ownership;
use crate::decide::sending::{OrderAction, order_action, order_expired};

const CONFLICT_PAUSE: Duration = Duration::from_millis(500);

/// One effect of the cloud's queue. It gathers an event for each thing that differs from what the journal holds.
pub(super) struct CloudCall {
    provider: Arc<dyn Provider>,
    ownership: Arc<Ownership>,
    lease: Lease,
    clock: Clock,
    periods: Periods,
    dry_run: bool,
    scale_down_blocker: Option<&'static str>,
    may_lower_target: bool,
    paused: bool,
    /// Another autoscaler runs in the cluster, though no node pool's flag may show it.
    other_autoscaler: bool,
    machine_label: Option<String>,
    target_drops_before_delete: bool,
    /// Set if this list ends the wait for the calls that a lost journal has forgotten: since when, and the adopted node
    /// pools that they could still reach.
    forgotten_calls: Option<(Timestamp, Vec<String>)>,
    pools: BTreeMap<String, Arc<NodePool>>,
    /// Whether the cloud was upgrading, or why it did not answer; `None` before the first list.
    cloud_status: Option<Result<bool, String>>,
    events: Vec<Event>,
}

impl CloudCall {
    pub(super) fn new(provider: Arc<dyn Provider>, ownership: Arc<Ownership>, context: &Context<'_>) -> Self {
        let (state, cloud) = (context.state, context.state.cloud());
        let known = cloud.has_been_listed()
            && !cloud.unread()
            && cloud.unknown_calls_until().is_none_or(|until| context.clock.now() < until);
        let settings = state.settings(Role::ScalerExecutor);
        Self {
            provider,
            ownership,
            lease: context.lease.clone(),
            clock: context.clock,
            periods: settings.periods,
            dry_run: settings.dry_run,
            scale_down_blocker: state.scale_down_blocker(context.clock.now()).map(|(why, _)| why),
            may_lower_target: state.lower_target_blocker(context.clock.now()).is_none(),
            paused: state.is_buying_paused(context.clock.now()),
            other_autoscaler: state.other_autoscaler().is_some(),
            machine_label: state.inventory.capabilities.machine_label.clone(),
            target_drops_before_delete: state.inventory.capabilities.target_drops_before_delete,
            forgotten_calls: (cloud.unknown_calls_until().filter(|until| *until <= context.clock.now()))
                .map(|until| (until, state.cluster.pools.values().flat_map(|pool| pool.adopt.clone()).collect())),
            pools: state.inventory.node_pools.clone(),
            cloud_status: cloud.last_error().cloned().map(Err).or(known.then_some(Ok(cloud.upgrading()))),
            events: Vec::new(),
        }
    }

    pub(super) fn refresh(mut self, state: &State) -> impl Future<Output = Outcome> + use<> {
        let known_capabilities = state.inventory.capabilities.clone();
        let known_sizes: Vec<Size> = state.inventory.sizes.values().cloned().collect();
        async move {
            match self.provider.capabilities_and_sizes().await {
                Ok((capabilities, sizes)) if capabilities != known_capabilities || sizes != known_sizes => {
                    self.events.push(Event::Sizes { capabilities, sizes });
                }
                Err(error) if known_sizes.is_empty() => return self.cloud_failed(&error),
                Ok(_) | Err(_) => {}
            }
            match self.list_node_pools().await {
                Ok(snapshot) => self.record_snapshot(&snapshot).done(),
                Err(error) => self.cloud_failed(&error),
            }
        }
    }

    pub(super) async fn order(mut self, open: Option<UnconfirmedOrder>) -> Outcome {
        let Some(open) = open else { return self.done() };
        let node_pool = open.order.node_pool.clone();
        let blocked = self.paused || open.order.lowers_target() && !self.may_lower_target;
        let valid_for = if self.dry_run || blocked { Period::ZERO } else { self.periods.plan_valid_for };
        let existing = match self.read_pool_of(&open).await {
            Ok(existing) => existing,
            Err(error) => {
                let gives_up =
                    matches!(error, CloudError::Denied(_)) || open.times_out_at(valid_for) <= self.clock.now();
                if gives_up && open.in_flight_until.is_none() {
                    self.events.push(Event::OrderFailed { node_pool, failure: order_expired() });
                }
                return self.cloud_failed(&error);
            }
        };
        let existing = existing.as_ref();
        let event = match order_action(&open, existing, self.target_drops_before_delete, valid_for, self.clock.now()) {
            OrderAction::Placed => Event::OrderPlaced { node_pool },
            OrderAction::Drop => Event::OrderDropped { node_pool },
            OrderAction::Fail(failure) => {
                if let Some(pool) = existing.filter(|_| open.in_flight_until.is_some())
                    && let Err(error) = self.cancel_writes(pool, None, open.since).await
                {
                    return self.cloud_failed(&error);
                }
                Event::OrderFailed { node_pool, failure }
            }
            OrderAction::Send if self.may_write() => return self.send(&open, existing).await,
            OrderAction::Send | OrderAction::Wait => return self.done(),
        };
        self.with(event).done()
    }

    /// The first try of a plain scale-up reads only its own node pool, where the provider can.
    async fn read_pool_of(&mut self, open: &UnconfirmedOrder) -> Result<Option<NodePool>, CloudError> {
        let name = &open.order.node_pool;
        let is_plain = open.in_flight_until.is_none() && !open.order.lowers_target() && !self.other_autoscaler;
        if let Some(listed) = self.pools.get(name).filter(|_| is_plain && self.cloud_status == Some(Ok(false)))
            && self.ownership.is_verified().await
            && let Some(pool) = self.provider.read_node_pool(listed).await?
        {
            self.record_pool(&pool);
            return Ok(Some(pool));
        }
        let snapshot = self.list_node_pools().await?;
        self.record_pools(&snapshot);
        Ok(snapshot.pools.into_iter().find(|pool| pool.name == *name))
    }

    async fn send(mut self, open: &UnconfirmedOrder, existing: Option<&NodePool>) -> Outcome {
        let (order, node_pool) = (&open.order, open.order.node_pool.clone());
        let reply = match existing {
            Some(pool) => self.provider.set_target(pool, order.target_count).await,
            None => self.provider.create_pool(order).await,
        };
        let failure = match reply {
            Ok(pool) => {
                self.events.push(Event::OrderPlaced { node_pool });
                self.record_pool(&pool);
                return self.done();
            }
            Err(CloudError::Unclear(detail)) => {
                return self.with(Event::OrderUnclear { node_pool, detail }).requeue(Requeue::BackOff);
            }
            Err(
                error @ (CloudError::Paced { .. }
                | CloudError::RateLimited { .. }
                | CloudError::Unavailable(_)
                | CloudError::Conflict(_)),
            ) => {
                return self.cloud_failed(&error);
            }
            Err(CloudError::Denied(detail)) => Failure::new(FailureKind::Denied, detail),
            Err(CloudError::Refused(detail)) => Failure::new(FailureKind::Size, detail),
            Err(CloudError::Quota(detail)) => {
                // If the quota on machines has room for this order, another quota refused it, and none are left.
                let left = self
                    .provider
                    .machines_left(&order.size)
                    .await
                    .ok()
                    .filter(|left| (*left as usize) < order.purchases.len());
                Failure::new(FailureKind::Quota { left: left.unwrap_or(0) }, detail)
            }
        };
        self.with(Event::OrderFailed { node_pool, failure }).done()
    }

    pub(super) async fn delete_node_pool(mut self, node_pool: String) -> Outcome {
        let snapshot = match self.list_node_pools().await {
            Ok(snapshot) => snapshot,
            Err(error) => return self.cloud_failed(&error),
        };
        self = self.record_snapshot(&snapshot);
        let empty =
            snapshot.pools.iter().find(|pool| pool.name == node_pool && pool.billable() == 0 && !pool.autoscaled);
        if let Some(pool) = empty.filter(|_| snapshot.pools.len() > 1 && !snapshot.upgrading && self.may_write())
            && let Err(error) = self.provider.delete_pool(pool).await
        {
            tracing::warn!("could not delete the empty node pool {node_pool}: {error}");
        }
        self.with(Event::Retired { node_pool }).done()
    }

    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError> {
        let mut snapshot = self.provider.list_node_pools().await?;
        self.ownership.check(&snapshot).await?;
        snapshot.pools.iter_mut().for_each(|pool| pool.autoscaled |= self.other_autoscaler);
        if let Some((since, adopted)) = &self.forgotten_calls {
            for pool in snapshot.pools.iter().filter(|it| adopted.contains(&it.name) && it.resize_blocker().is_none()) {
                self.cancel_writes(pool, None, *since).await?;
            }
        }
        Ok(snapshot)
    }

    /// An error means that it is worth another try before the operation, begun at `since`, is given up.
    async fn cancel_writes(&self, pool: &NodePool, machine: Option<&str>, since: Timestamp) -> Result<(), CloudError> {
        if self.dry_run {
            return Ok(());
        }
        // The lease may be renewed in time for the result to be recorded, which must not happen without the fence.
        if !self.lease.is_valid() {
            return Err(CloudError::Conflict("The lease has run out.".to_owned()));
        }
        match self.provider.cancel_writes(pool, machine).await {
            Err(CloudError::Denied(_) | CloudError::Refused(_)) => Ok(()),
            Err(_) if since + self.periods.drain <= self.clock.now() => Ok(()),
            reply => reply,
        }
    }

    /// A call to the API server has failed.
    fn api_server_failed(self, error: &anyhow::Error) -> Outcome {
        tracing::warn!("{error:#}");
        self.requeue(Requeue::BackOff)
    }

    fn may_write(&self) -> bool {
        !self.dry_run && self.lease.is_valid()
    }

    fn record_snapshot(mut self, snapshot: &CloudSnapshot) -> Self {
        self.record_pools(snapshot);
        self
    }

    fn record_pools(&mut self, snapshot: &CloudSnapshot) {
        // The listed pools go before the missing ones, so that the machines of a renamed pool are never taken for gone.
        snapshot.pools.iter().for_each(|pool| self.record_pool(pool));
        let gone = self.pools.extract_if(.., |name, _| snapshot.pools.iter().all(|pool| pool.name != *name));
        self.events.extend(gone.map(|(name, _)| Event::NodePoolGone(name)));
        if self.cloud_status.replace(Ok(snapshot.upgrading)) != Some(Ok(snapshot.upgrading)) {
            self.events.push(Event::CloudListed { upgrading: snapshot.upgrading });
        }
    }

    fn record_pool(&mut self, pool: &NodePool) {
        if self.pools.get(&pool.name).is_none_or(|known| **known != *pool) {
            let pool = Arc::new(pool.clone());
            self.pools.insert(pool.name.clone(), Arc::clone(&pool));
            self.events.push(Event::NodePoolSeen(pool));
        }
    }

    fn cloud_failed(mut self, error: &CloudError) -> Outcome {
        match error {
            CloudError::Paced { retry_after } => return self.requeue(Requeue::After(*retry_after)),
            CloudError::Conflict(_) => return self.requeue(Requeue::After(CONFLICT_PAUSE)),
            _ => {}
        }
        let detail = error.to_string();
        if self.cloud_status != Some(Err(detail.clone())) {
            self.events.push(Event::CloudCallFailed { detail });
        }
        let requeue = match error {
            CloudError::RateLimited { retry_after, .. } => Requeue::After(*retry_after),
            // Only a person can fix it, so there is no hurry.
            CloudError::Denied(_) => Requeue::After(self.periods.cloud_idle.into()),
            _ => Requeue::BackOff,
        };
        self.requeue(requeue)
    }

    fn with(mut self, event: Event) -> Self {
        self.events.push(event);
        self
    }

    fn done(self) -> Outcome {
        self.requeue(Requeue::AsUsual)
    }

    fn requeue(self, requeue: Requeue) -> Outcome {
        Outcome { events: self.events, requeue }
    }
}

//! Calls to the cloud. Every write follows a fresh look, and a check of the lease.

use std::{collections::BTreeMap, future::Future, sync::Arc};

use loadline_cloud::{CloudError, CloudSnapshot, Provider};
use loadline_journal::{Again, Clock, Context, Lease, Outcome};
use loadline_kube::KubeWriter;
use loadline_state::{Event, Failure, FailureKind, NodeTermination, OpenOrder, Periods, Role, State};
use loadline_types::{NodePool, Period, Readiness, Size};

use super::{drain, ownership::Ownership};
use crate::decide::sending::{DeleteStep, OrderStep, delete_step, lapsed, order_step};

/// One turn in the cloud's lane. It gathers the facts that differ from what the journal holds.
pub(super) struct CloudCall {
    provider: Arc<dyn Provider>,
    ownership: Arc<Ownership>,
    lease: Lease,
    clock: Clock,
    periods: Periods,
    dry_run: bool,
    scale_down_blocker: Option<&'static str>,
    paused: bool,
    /// An autoscaler that no pool's flag shows is running in the cluster.
    rival: bool,
    machine_label: Option<String>,
    pools: BTreeMap<String, Arc<NodePool>>,
    /// Whether the cloud was upgrading, or why it did not answer; `None` before the first look.
    standing: Option<Result<bool, String>>,
    facts: Vec<Event>,
}

impl CloudCall {
    pub(super) fn new(provider: Arc<dyn Provider>, ownership: Arc<Ownership>, context: &Context<'_>) -> Self {
        let (state, cloud) = (context.state, context.state.cloud());
        let known =
            cloud.known() && !cloud.unread() && cloud.forgotten_calls().is_none_or(|until| context.clock.now() < until);
        let settings = state.settings(Role::ScalerExecutor);
        Self {
            provider,
            ownership,
            lease: context.lease.clone(),
            clock: context.clock,
            periods: settings.periods,
            dry_run: settings.dry_run,
            scale_down_blocker: state.scale_down_blocker(context.clock.now()).map(|(why, _)| why),
            paused: state.is_buying_paused(context.clock.now()),
            rival: state.other_autoscaler().is_some(),
            machine_label: state.inventory.conventions.machine_label.clone(),
            pools: state.inventory.pools.clone(),
            standing: cloud.trouble().cloned().map(Err).or(known.then_some(Ok(cloud.upgrading()))),
            facts: Vec::new(),
        }
    }

    pub(super) fn refresh(mut self, state: &State) -> impl Future<Output = Outcome> + use<> {
        let known_conventions = state.inventory.conventions.clone();
        let known_sizes: Vec<Size> = state.inventory.sizes.values().cloned().collect();
        async move {
            match self.provider.sizes().await {
                Ok((conventions, sizes)) if conventions != known_conventions || sizes != known_sizes => {
                    self.facts.push(Event::Sizes { conventions, sizes });
                }
                Err(error) if known_sizes.is_empty() => return self.troubled(&error),
                Ok(_) | Err(_) => {}
            }
            match self.list_node_pools().await {
                Ok(view) => self.saw(&view).done(),
                Err(error) => self.troubled(&error),
            }
        }
    }

    pub(super) async fn order(mut self, open: Option<OpenOrder>) -> Outcome {
        let Some(open) = open else { return self.done() };
        let node_pool = open.order.node_pool.clone();
        let barred = self.paused || open.order.is_withdrawal() && self.scale_down_blocker.is_some();
        let valid_for = if self.dry_run || barred { Period::ZERO } else { self.periods.approval };
        let view = match self.list_node_pools().await {
            Ok(view) => view,
            Err(error) => {
                let hopeless = matches!(error, CloudError::Denied(_)) || open.since + valid_for <= self.clock.now();
                if hopeless && open.doubt_until.is_none() {
                    self.facts.push(Event::OrderFailed { node_pool, failure: lapsed() });
                }
                return self.troubled(&error);
            }
        };
        self = self.saw(&view);
        let seen = view.pools.iter().find(|pool| pool.name == node_pool);
        let fact = match order_step(&open, seen, valid_for, self.clock.now()) {
            OrderStep::Placed => Event::OrderPlaced { node_pool },
            OrderStep::Drop => Event::OrderDropped { node_pool },
            OrderStep::Fail(failure) => Event::OrderFailed { node_pool, failure },
            OrderStep::Send if self.may_write() => return self.send(&open, seen).await,
            OrderStep::Send | OrderStep::Wait => return self.done(),
        };
        self.with(fact).done()
    }

    async fn send(mut self, open: &OpenOrder, seen: Option<&NodePool>) -> Outcome {
        let (order, node_pool) = (&open.order, open.order.node_pool.clone());
        let reply = match seen {
            Some(pool) => self.provider.set_target(pool, order.to).await,
            None => self.provider.create_pool(order).await,
        };
        let failure = match reply {
            Ok(pool) => {
                self.facts.push(Event::OrderPlaced { node_pool });
                self.saw_pool(&pool);
                return self.done();
            }
            Err(CloudError::Unclear(detail)) => {
                return self.with(Event::OrderUnclear { node_pool, detail }).again(Again::BackOff);
            }
            Err(error @ (CloudError::RateLimited { .. } | CloudError::Unavailable(_))) => return self.troubled(&error),
            Err(CloudError::Denied(detail)) => Failure::new(FailureKind::Denied, detail),
            Err(CloudError::Refused(detail)) => Failure::new(FailureKind::Size, detail),
            Err(CloudError::Quota(detail)) => {
                // A figure that would have allowed this order is not the limit that refused it.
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

    pub(super) async fn delete(
        mut self,
        termination: Option<NodeTermination>,
        cluster: Arc<dyn KubeWriter>,
    ) -> Outcome {
        let Some(termination) = termination else { return self.done() };
        let machine = termination.candidate.machine.clone();
        let view = match self.list_node_pools().await {
            Ok(view) => view,
            Err(error) => return self.troubled(&error),
        };
        self = self.saw(&view);
        let removal_backoff = |why: &str| Event::TerminationAborted { machine: machine.clone(), why: why.to_owned() };
        let pool = match delete_step(&termination, &view, self.clock.now()) {
            DeleteStep::Done => return self.with(Event::Deleted(machine)).done(),
            DeleteStep::Wait => return self.done(),
            DeleteStep::Spare(why) => return self.with(removal_backoff(why)).done(),
            DeleteStep::Send(pool) => pool,
        };
        if let Some(why) = self.scale_down_blocker.or(self.dry_run.then_some("a dry run has begun")) {
            return self.with(removal_backoff(why)).done();
        }
        let provider_id = pool.machine(&machine.id).and_then(|machine| machine.provider_id.as_deref());
        match drain::last_objection(
            cluster.as_ref(),
            &termination.candidate,
            provider_id,
            self.machine_label.as_deref(),
            self.clock,
        )
        .await
        {
            Ok(None) if self.may_write() => {}
            Ok(None) => return self.done(),
            Ok(Some(why)) => return self.with(removal_backoff(&why)).done(),
            Err(error) => return self.failed(&error),
        }
        let deleting = if termination.candidate.dead {
            self.provider.delete_dead_machine(pool, &machine.id)
        } else {
            self.provider.delete_machine(pool, &machine.id)
        };
        match deleting.await {
            Ok(()) => self.with(Event::Deleted(machine)).done(),
            Err(CloudError::Unclear(detail)) => self.with(Event::DeleteUnclear { machine, detail }).done(),
            Err(error @ (CloudError::RateLimited { .. } | CloudError::Unavailable(_))) => self.troubled(&error),
            Err(refusal) => self.with(removal_backoff(&refusal.to_string())).done(),
        }
    }

    /// At most once: the Node is marked first, and after a takeover that mark means that the call may have been made.
    pub(super) async fn reboot(
        mut self,
        termination: Option<NodeTermination>,
        cluster: Arc<dyn KubeWriter>,
    ) -> Outcome {
        let Some(termination) = termination else { return self.done() };
        let (machine, name) = (termination.candidate.machine.clone(), termination.candidate.name());
        let view = match self.list_node_pools().await {
            Ok(view) => view,
            Err(error) => return self.troubled(&error),
        };
        self = self.saw(&view);
        let node = match cluster.node(name).await {
            Ok(node) => node,
            Err(error) => return self.failed(&error),
        };
        // The mark is kept to the second.
        let marked =
            node.as_ref().and_then(|node| node.rebooted).is_some_and(|at| termination.since < at + Period::secs(1));
        if marked && termination.doubt_until.is_some() {
            return self
                .with(Event::Rebooted { machine, trouble: Some("another replica may have sent it".to_owned()) })
                .done();
        }
        let found = view.pools.iter().find_map(|pool| Some((pool, pool.machine(&machine.id)?)));
        let objection = match &node {
            _ if self.dry_run => Some("a dry run has begun"),
            _ if view.upgrading => Some("the cloud is upgrading the cluster"),
            Some(node) if termination.candidate.dead && node.readiness == Readiness::Ready => Some("it is ready again"),
            Some(node) if node.protection.as_ref().is_some_and(|one| one.applies_at(self.clock.now())) => {
                Some("it is protected")
            }
            Some(_) => self.scale_down_blocker,
            None => Some("its Node is gone"),
        };
        let Some((pool, target)) = found.filter(|_| objection.is_none()) else {
            return self
                .with(Event::TerminationAborted { machine, why: objection.unwrap_or("its machine is gone").to_owned() })
                .done();
        };
        match drain::last_objection_to_reboot(cluster.as_ref(), &termination.candidate, self.clock.now()).await {
            Ok(None) => {}
            Ok(Some(why)) => return self.with(Event::TerminationAborted { machine, why }).done(),
            Err(error) => return self.failed(&error),
        }
        if let Err(error) = cluster.note_reboot(name, self.clock.now()).await {
            return self.failed(&error);
        }
        if !self.may_write() {
            return self.done();
        }
        match self.provider.reboot(pool, target).await {
            Err(error @ (CloudError::RateLimited { .. } | CloudError::Unavailable(_)))
                if self.clock.now() < termination.since + self.periods.reboot =>
            {
                self.troubled(&error)
            }
            reply => self.with(Event::Rebooted { machine, trouble: reply.err().map(|error| error.to_string()) }).done(),
        }
    }

    pub(super) async fn retire(mut self, node_pool: String) -> Outcome {
        let view = match self.list_node_pools().await {
            Ok(view) => view,
            Err(error) => return self.troubled(&error),
        };
        self = self.saw(&view);
        let empty = view.pools.iter().find(|pool| pool.name == node_pool && pool.billable() == 0 && !pool.autoscaled);
        if let Some(pool) = empty.filter(|_| view.pools.len() > 1 && !view.upgrading && self.may_write())
            && let Err(error) = self.provider.delete_pool(pool).await
        {
            tracing::warn!("could not delete the empty cloud pool {node_pool}: {error}");
        }
        self.with(Event::Retired { node_pool }).done()
    }

    async fn list_node_pools(&self) -> Result<CloudSnapshot, CloudError> {
        let mut view = self.provider.list_node_pools().await?;
        self.ownership.check(&view).await?;
        view.pools.iter_mut().for_each(|pool| pool.autoscaled |= self.rival);
        Ok(view)
    }

    /// A call to the cluster has failed.
    fn failed(self, error: &anyhow::Error) -> Outcome {
        tracing::warn!("{error:#}");
        self.again(Again::BackOff)
    }

    fn may_write(&self) -> bool {
        !self.dry_run && self.lease.is_valid()
    }

    fn saw(mut self, view: &CloudSnapshot) -> Self {
        // In this order, so that the machines of a renamed pool are never taken for gone.
        view.pools.iter().for_each(|pool| self.saw_pool(pool));
        let gone = self.pools.extract_if(.., |name, _| view.pools.iter().all(|pool| pool.name != *name));
        self.facts.extend(gone.map(|(name, _)| Event::NodePoolGone(name)));
        if self.standing.replace(Ok(view.upgrading)) != Some(Ok(view.upgrading)) {
            self.facts.push(Event::CloudAnswers { upgrading: view.upgrading });
        }
        self
    }

    fn saw_pool(&mut self, pool: &NodePool) {
        if self.pools.get(&pool.name).is_none_or(|known| **known != *pool) {
            let pool = Arc::new(pool.clone());
            self.pools.insert(pool.name.clone(), Arc::clone(&pool));
            self.facts.push(Event::NodePoolSeen(pool));
        }
    }

    fn troubled(mut self, error: &CloudError) -> Outcome {
        let detail = error.to_string();
        if self.standing != Some(Err(detail.clone())) {
            self.facts.push(Event::CloudTrouble { detail });
        }
        let again = match error {
            CloudError::RateLimited { retry_after, .. } => Again::After(*retry_after),
            // Only a person can mend it, so there is no hurry.
            CloudError::Denied(_) => Again::After(self.periods.cloud_idle.into()),
            _ => Again::BackOff,
        };
        self.again(again)
    }

    fn with(mut self, fact: Event) -> Self {
        self.facts.push(fact);
        self
    }

    fn done(self) -> Outcome {
        self.again(Again::AsUsual)
    }

    fn again(self, again: Again) -> Outcome {
        Outcome { facts: self.facts, again }
    }
}

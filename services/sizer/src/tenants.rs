//! Plans within each tenant's budget and limits.
//!
//! All pods are planned together, which is cheapest. Only the tenants that cannot pay their part of that plan are taken
//! out of it, and planned one by one with what each has left. So a tenant that is over budget delays no other.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use loadline_planner::{Request, ScaleUpLimits, ScaleUpPlan, plan_scale_up};
use loadline_state::{Stage, State, tenancy::Successors};
use loadline_types::{
    Host, Key, Money, Offer, PendingCause, Phase, PodRole, PodShape, Snapshot, WaitReason,
    tenant::{TenantId, shares},
};

/// Taking tenants out raises the others' parts. After so many rounds, every tenant with a budget is planned alone.
const ROUNDS: usize = 3;

/// Returns a plan, and those of its pods whose nodes may exceed their tenant's budget.
pub fn within_budgets(state: &State, snapshot: &Snapshot<'_>, request: &Request) -> (ScaleUpPlan, BTreeSet<Key>) {
    if state.cluster.tenants.is_empty() {
        return (plan_scale_up(snapshot, request), BTreeSet::new());
    }
    let mut staged = StagedPlan::new(state, snapshot, request);
    let (mut pods, mut excusable) = staged.within_limits();
    let mut plan = staged.try_plan(pods.iter().map(|pod| pod.key), None, None);
    let mut over_budget = staged.tenants_over_budget(&plan);
    if over_budget.is_empty() {
        excusable.clear();
        staged.commit(plan);
        return (staged.finish(), excusable);
    }
    // Pods that are reserved on a node that is being provisioned keep that node.
    plan.on_existing_nodes.retain(|(pod, host)| snapshot.hosts[*host].reserved.contains(pod));
    staged.commit(ScaleUpPlan { on_existing_nodes: plan.on_existing_nodes, ..ScaleUpPlan::default() });
    pods.retain(|pod| !staged.assigned.contains(pod.key));

    for round in 1.. {
        staged.over_budget.append(&mut over_budget);
        if round == ROUNDS {
            let budgeted =
                state.cluster.tenants.all().filter(|tenant| tenant.budget.has_cap() && tenant.budget.enforce);
            staged.over_budget.extend(budgeted.map(|tenant| tenant.id.clone()));
        }
        let plan = staged.try_plan(
            pods.iter().filter(|pod| !staged.over_budget.contains(pod.tenant)).map(|pod| pod.key),
            None,
            None,
        );
        over_budget = staged.tenants_over_budget(&plan);
        if over_budget.is_subset(&staged.over_budget) {
            staged.commit(plan);
            break;
        }
    }
    pods.retain(|pod| staged.over_budget.contains(pod.tenant));
    let budget_exempt = staged.plan_exceptions(pods.iter().filter(|pod| excusable.contains(pod.key)));
    pods.retain(|pod| !budget_exempt.contains(pod.key));
    staged.plan_each(&pods);
    (staged.finish(), budget_exempt)
}

#[derive(Clone, Copy)]
struct PendingPod<'a> {
    key: &'a Key,
    shape: &'a PodShape,
    tenant: &'a TenantId,
}

/// One plan, put together from several.
struct StagedPlan<'a> {
    state: &'a State,
    snapshot: &'a Snapshot<'a>,
    asked: &'a Request,
    /// What is left of the cluster's limits.
    limits: ScaleUpLimits,
    /// What each tenant is planned to pay, and the quota gate has not reserved yet.
    planned: BTreeMap<TenantId, Money>,
    over_budget: BTreeSet<TenantId>,
    assigned: BTreeSet<Key>,
    plan: ScaleUpPlan,
}

impl<'a> StagedPlan<'a> {
    fn new(state: &'a State, snapshot: &'a Snapshot<'a>, asked: &'a Request) -> Self {
        let mut planned: BTreeMap<TenantId, Money> = BTreeMap::new();
        let unreserved =
            state.purchases().values().filter(|purchase| purchase.stage == Stage::Proposed || purchase.spec.dry_run);
        for (tenant, share) in unreserved.flat_map(|purchase| shares(purchase.spec.price, &purchase.spec.payers)) {
            *planned.entry(tenant.clone()).or_default() += share;
        }
        let (over_budget, assigned, plan) = Default::default();
        Self { state, snapshot, asked, limits: asked.limits, planned, over_budget, assigned, plan }
    }

    /// The pods that their tenants' limits allow, and those among them that may exceed a budget.
    fn within_limits(&mut self) -> (Vec<PendingPod<'a>>, BTreeSet<Key>) {
        let (state, cluster) = (self.state, self.snapshot.cluster);
        let pending_pod = |key| {
            let pod = cluster.pod(key)?;
            let shape = cluster.shape(pod.shape)?;
            let turn = (!state.reserved().contains_key(key), Reverse(shape.priority), pod.created, key);
            Some((turn, PendingPod { key, shape, tenant: cluster.tenant_of(shape) }))
        };
        let in_turn: BTreeMap<_, PendingPod> = self.asked.pods.iter().filter_map(pending_pod).collect();
        let (mut successors, mut allotments) = (Successors::waiting(state), BTreeMap::new());
        let (mut allowed, mut excusable) = (Vec::new(), BTreeSet::new());
        for pod in in_turn.into_values() {
            let budget_exempt = successors.excuses(pod.shape);
            let allotment = allotments.entry(pod.tenant).or_insert_with(|| state.allotment(pod.tenant));
            if let Some(allotment) = allotment.as_mut().filter(|_| pod.shape.role == PodRole::Workload) {
                let passes = budget_exempt || state.reserved().contains_key(pod.key);
                if let Some(wait) = allotment.refusal(&pod.shape.requests).filter(|_| !passes) {
                    self.plan.unplaceable.push((pod.key.clone(), wait));
                    continue;
                }
                allotment.take(&pod.shape.requests, 1);
            }
            excusable.extend(budget_exempt.then(|| pod.key.clone()));
            allowed.push(pod);
        }
        (allowed, excusable)
    }

    fn money_left(&self, tenant: &TenantId) -> Option<Money> {
        let planned = self.planned.get(tenant).copied().unwrap_or_default();
        self.state.budget_status(tenant).enforced_hourly_left().map(|left| (left - planned).max(Money::ZERO))
    }

    fn bill(&self, plan: &ScaleUpPlan) -> BTreeMap<TenantId, Money> {
        let mut bill: BTreeMap<TenantId, Money> = BTreeMap::new();
        for node in &plan.add {
            let offer = &self.snapshot.offers[node.offer];
            for (tenant, share) in
                shares(offer.price.unwrap_or_default(), &self.snapshot.cluster.payers(&offer.pool, &node.pods))
            {
                *bill.entry(tenant.clone()).or_default() += share;
            }
        }
        bill
    }

    fn tenants_over_budget(&self, plan: &ScaleUpPlan) -> BTreeSet<TenantId> {
        let over = |(tenant, part): &(TenantId, Money)| self.money_left(tenant).is_some_and(|left| *part > left);
        self.bill(plan).into_iter().filter(over).map(|(tenant, _)| tenant).collect()
    }

    fn owner(&self, offer: &Offer) -> Option<&'a TenantId> {
        let cluster = self.snapshot.cluster;
        Some(&cluster.owner_of(cluster.pools.get(&offer.pool)?)?.id)
    }

    /// The snapshot with what is planned so far. New nodes count toward their pools, but take no further pods, whose
    /// tenants would then have to pay a part. The dedicated pool of a tenant that is over budget is made unavailable,
    /// so that `minNodes` cannot spend its money.
    fn snapshot_for(&self, may_spend: impl Fn(&TenantId) -> bool) -> Snapshot<'a> {
        let mut snapshot = self.snapshot.clone();
        for (pod, host) in
            self.plan.on_existing_nodes.iter().filter(|(pod, host)| !self.snapshot.hosts[*host].reserved.contains(pod))
        {
            snapshot.hosts[*host].reserved.push(pod.clone());
        }
        for (index, node) in self.plan.add.iter().enumerate() {
            let host = Host::coming(&format!("planned-{index}"), &self.snapshot.offers[node.offer]);
            snapshot.hosts.push(Host { phase: Phase::Down, ..host });
        }
        for offer in &mut snapshot.offers {
            if self.owner(offer).is_some_and(|owner| self.over_budget.contains(owner) && !may_spend(owner)) {
                offer
                    .unavailable
                    .get_or_insert_with(|| PendingCause::new(WaitReason::OverBudget, "its pool's tenant cannot pay"));
            }
        }
        snapshot
    }

    fn request<'k>(&self, pods: impl Iterator<Item = &'k Key>, money: Option<Money>) -> Request {
        let limits = ScaleUpLimits { hourly: money.into_iter().chain(self.limits.hourly).min(), ..self.limits };
        let mut request = Request {
            pods: pods.cloned().chain(self.assigned.iter().cloned()).collect(),
            limits,
            ..Request::default()
        };
        request.not_on_running.clone_from(&self.asked.not_on_running);
        request
    }

    fn try_plan<'k>(
        &self,
        pods: impl Iterator<Item = &'k Key>,
        spender: Option<&TenantId>,
        money: Option<Money>,
    ) -> ScaleUpPlan {
        plan_scale_up(&self.snapshot_for(|owner| Some(owner) == spender), &self.request(pods, money))
    }

    fn commit(&mut self, mut stage: ScaleUpPlan) {
        stage.on_existing_nodes.retain(|(pod, _)| !self.assigned.contains(pod));
        stage.unplaceable.retain(|(pod, _)| !self.assigned.contains(pod));
        stage.add.retain_mut(|node| {
            let for_minimum = node.pods.is_empty();
            node.pods.retain(|pod| !self.assigned.contains(pod));
            for_minimum || !node.pods.is_empty()
        });
        for (tenant, part) in self.bill(&stage) {
            *self.planned.entry(tenant).or_default() += part;
        }
        let cost: Money = stage.add.iter().filter_map(|node| self.snapshot.offers[node.offer].price).sum();
        self.limits.hourly = self.limits.hourly.map(|left| (left - cost).max(Money::ZERO));
        self.limits.nodes = self.limits.nodes.map(|left| left.saturating_sub(stage.add.len() as u32));
        self.assigned.extend(stage.on_existing_nodes.iter().map(|(pod, _)| pod.clone()));
        self.plan.add.append(&mut stage.add);
        self.plan.on_existing_nodes.append(&mut stage.on_existing_nodes);
        self.plan.unplaceable.append(&mut stage.unplaceable);
    }

    /// Exempt pods are planned with no bound, and each tenant's successors up to its ceiling. Gives the pods that need
    /// no further planning.
    fn plan_exceptions<'p>(&mut self, pods: impl Iterator<Item = &'p PendingPod<'a>>) -> BTreeSet<Key>
    where
        'a: 'p,
    {
        let mut groups: BTreeMap<Option<&TenantId>, BTreeSet<&Key>> = BTreeMap::new();
        for pod in pods {
            groups.entry((!self.state.is_exempt(pod.shape)).then_some(pod.tenant)).or_default().insert(pod.key);
        }
        let mut answered = BTreeSet::new();
        for (tenant, mut pods) in groups {
            let money = tenant.map(|tenant| {
                let budget_status = self.state.budget_status(tenant);
                let planned = self.planned.get(tenant).copied().unwrap_or_default();
                (budget_status.ceiling - budget_status.rate - planned).max(Money::ZERO)
            });
            let mut plan = plan_scale_up(&self.snapshot_for(|_| true), &self.request(pods.iter().copied(), money));
            plan.add.retain(|node| !node.pods.is_empty());
            let for_money =
                |(_, wait): &mut (Key, PendingCause)| money.is_some() && wait.reason == WaitReason::OverBudget;
            plan.unplaceable.extract_if(.., for_money).for_each(|(pod, _)| _ = pods.remove(&pod));
            self.commit(plan);
            answered.extend(pods.into_iter().cloned());
        }
        answered
    }

    /// Plans the tenants that are over budget. First all are planned together with no money, which is all that most of
    /// them have. That fills the free capacity, and shows which pods are pending for money at all.
    fn plan_each(&mut self, pods: &[PendingPod<'a>]) {
        let mut unfunded = plan_scale_up(
            &self.snapshot_for(|_| true),
            &self.request(pods.iter().map(|pod| pod.key), Some(Money::ZERO)),
        );
        let for_money = unfunded.unplaceable.extract_if(.., |(_, wait)| wait.reason == WaitReason::OverBudget);
        let mut waits: BTreeMap<Key, PendingCause> = for_money.collect();
        self.commit(unfunded);
        let mut by_tenant: BTreeMap<TenantId, Vec<PendingPod>> =
            self.over_budget.iter().map(|id| (id.clone(), Vec::new())).collect();
        for pod in pods.iter().filter(|pod| waits.contains_key(pod.key)) {
            by_tenant.entry(pod.tenant.clone()).or_default().push(*pod);
        }
        for (tenant, pods) in by_tenant {
            let money = self.money_left(&tenant);
            let mut stage = if self.could_buy(&tenant, &pods, money) {
                self.try_plan(pods.iter().map(|pod| pod.key), Some(&tenant), money)
            } else {
                ScaleUpPlan {
                    unplaceable: pods.iter().filter_map(|pod| waits.remove_entry(pod.key)).collect(),
                    ..ScaleUpPlan::default()
                }
            };
            let is_tenant_budget = self.limits.hourly.is_none_or(|cluster| money.is_some_and(|money| money <= cluster));
            let mut budget_status = self.state.budget_status(&tenant);
            budget_status.rate +=
                [&self.planned, &self.bill(&stage)].iter().filter_map(|sums| sums.get(&tenant).copied()).sum();
            for (_, wait) in stage
                .unplaceable
                .iter_mut()
                .filter(|(_, wait)| is_tenant_budget && wait.reason == WaitReason::OverBudget)
            {
                *wait = budget_status.shortfall(&wait.detail);
            }
            self.commit(stage);
        }
    }

    fn could_buy(&self, tenant: &TenantId, pods: &[PendingPod], money: Option<Money>) -> bool {
        let fits = |offer: &Offer, pod: &PendingPod| {
            pod.shape.requests.iter().all(|(name, amount)| amount <= offer.allocatable.get(name))
        };
        let has_minimum = |offer: &Offer| {
            self.owner(offer) == Some(tenant)
                && self.snapshot.cluster.pools.get(&offer.pool).is_some_and(|pool| pool.min_nodes > 0)
        };
        let mut affordable = self
            .snapshot
            .offers
            .iter()
            .filter(|offer| money.is_none() || offer.price.is_some() && offer.price <= money);
        affordable.any(|offer| has_minimum(offer) || pods.iter().any(|pod| fits(offer, pod)))
    }

    /// A tenant's figures change by the minute, so a pod keeps its recorded reason if only they have changed.
    fn finish(mut self) -> ScaleUpPlan {
        for (pod, wait) in self.plan.unplaceable.iter_mut().filter(|(_, wait)| is_about_a_tenant(wait)) {
            let terms = |wait: &PendingCause| wait.detail.split(';').next().map(str::to_owned);
            if let Some(known) = self.state.pending_reasons().get(pod).filter(|known| terms(&known.wait) == terms(wait))
            {
                wait.clone_from(&known.wait);
            }
        }
        self.plan
    }
}

pub(crate) fn is_about_a_tenant(wait: &PendingCause) -> bool {
    matches!(wait.reason, WaitReason::OverBudget | WaitReason::OverLimit) && wait.detail.starts_with("tenant ")
}

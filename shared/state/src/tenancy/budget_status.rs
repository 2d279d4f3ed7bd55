//! A tenant's spending and requests against its budget and limits. All of it is as of the journal's latest message, so
//! the sizer and quota-gate agree whatever their clocks say.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{
    Money, Node, PendingCause, Period, PodShape, Resources, Timestamp, WaitReason,
    tenant::{Budget, TenantId},
};

use super::{Day, accrual::HOUR, counted_requests, start_of_month};
use crate::State;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BudgetStatus {
    pub id: TenantId,
    /// The name of its `Tenant`, if it has one.
    pub name: Option<String>,
    pub budget: Budget,
    /// What it has spent this month.
    pub spent: Money,
    /// The hourly rate, including idle capacity and `reserved`.
    pub rate: Money,
    /// The hourly rate that is reserved for nodes that are approved and not billed yet.
    pub reserved: Money,
    /// The budget's horizon, or the rest of the month if that is shorter.
    pub horizon: Period,
    /// The rate up to which nodes are provisioned for successors.
    pub ceiling: Money,
    /// How much of `rate` the tenant has caused itself, at most.
    own_rate: Money,
    /// How much of `spent` the tenant has caused itself.
    own_spent: Money,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    WithinBudget,
    NearLimit,
    Overdrawn,
}

impl BudgetStatus {
    /// What is left of the monthly budget.
    pub fn left(&self) -> Option<Money> {
        self.budget.monthly.map(|monthly| (monthly - self.spent).max(Money::ZERO))
    }

    /// The highest rate that the monthly budget lasts for, over the horizon.
    fn monthly_rate(&self) -> Option<Money> {
        let left = i128::from(self.left()?.millionths()) * i128::from(HOUR.as_millis());
        let rate = left / i128::from(self.horizon.as_millis().max(1));
        Some(Money::from_millionths(rate.try_into().unwrap_or(i64::MAX)))
    }

    /// How much its rate may still rise, whether or not the budget is enforced. `None` is without bound.
    pub fn hourly_left(&self) -> Option<Money> {
        Some((self.max_rate()? - self.rate).max(Money::ZERO))
    }

    fn max_rate(&self) -> Option<Money> {
        self.budget.hourly.into_iter().chain(self.monthly_rate()).min()
    }

    /// [`Self::hourly_left`] if the budget is enforced, and otherwise `None`.
    pub fn enforced_hourly_left(&self) -> Option<Money> {
        self.hourly_left().filter(|_| self.budget.enforce)
    }

    /// Whether the tenant is over its budget, whatever the cause.
    pub fn is_past_budget(&self) -> bool {
        self.exceeds(self.rate, self.spent)
    }

    /// Whether the tenant is over its budget even without the idle capacity that it did not ask for.
    pub fn is_overdrawn(&self) -> bool {
        self.exceeds(self.rate.min(self.own_rate), self.own_spent)
    }

    fn exceeds(&self, rate: Money, spent: Money) -> bool {
        self.budget.hourly.is_some_and(|hourly| rate > hourly)
            || self.budget.monthly.is_some_and(|monthly| spent > monthly)
    }

    /// Whether the tenant has reached 80% of either cap.
    fn is_near_limit(&self) -> bool {
        let near = |used: Money, cap: Option<Money>| {
            used > Money::ZERO && cap.is_some_and(|cap| used.times(5) >= cap.times(4))
        };
        near(self.rate, self.budget.hourly) || near(self.spent, self.budget.monthly)
    }

    /// The status in one word, for a tenant that has a budget.
    pub fn level(&self) -> Level {
        if self.is_overdrawn() {
            Level::Overdrawn
        } else if self.is_near_limit() {
            Level::NearLimit
        } else {
            Level::WithinBudget
        }
    }

    pub fn title(&self) -> String {
        format!("tenant {}", self.name.as_deref().unwrap_or(self.id.as_str()))
    }

    /// Describes the budget alone, so it does not change as money is spent.
    pub fn terms(&self) -> String {
        let caps = [(self.budget.hourly, "an hour"), (self.budget.monthly, "a month")];
        let caps: Vec<String> = caps.iter().filter_map(|(cap, unit)| Some(format!("${} {unit}", (*cap)?))).collect();
        format!("{} has a budget of {}", self.title(), caps.join(" and "))
    }

    /// Describes the spending against each cap.
    pub fn figures(&self) -> String {
        let (rate, spent) = (self.rate, self.spent.to_cents_string());
        let hourly = self.budget.hourly.map(|cap| format!("spends ${rate} of ${cap} an hour (budget.hourly)"));
        let monthly = self.budget.monthly.map(|cap| format!("has spent ${spent} of ${cap} (budget.monthly)"));
        let caps: Vec<String> = hourly.into_iter().chain(monthly).collect();
        format!("{} {}", self.title(), caps.join(", and "))
    }

    /// Names the cap that is in the way, what it leaves, and the `need`. The sizer relies on the form: the text starts
    /// with [`Self::title`], and has no running figure before its first semicolon.
    pub fn shortfall(&self, need: &str) -> PendingCause {
        let hourly_binds = self.budget.hourly.is_some_and(|cap| self.rate > cap || self.max_rate() == Some(cap));
        let limit = match self.budget.monthly {
            Some(cap) if !hourly_binds => {
                let hours = (self.horizon.as_millis() + HOUR.as_millis() / 2) / HOUR.as_millis();
                let rest = self.left().unwrap_or_default().to_cents_string();
                format!("${cap} a month (budget.monthly); ${rest} must last {hours} h, so")
            }
            _ => format!("${} an hour (budget.hourly);", self.budget.hourly.unwrap_or_default()),
        };
        let left = self.hourly_left().unwrap_or_default();
        let detail = format!("{} is limited to {limit} ${left} an hour is left; {need}", self.title());
        PendingCause::new(WaitReason::OverBudget, detail)
    }
}

/// What a tenant's pods may still request. Ask for the most deserving pod first.
#[derive(Clone, Debug)]
pub struct Allotment<'a> {
    name: &'a str,
    /// The limit and what is taken of it, by resource.
    limits: BTreeMap<&'a str, (i64, i64)>,
}

impl Allotment<'_> {
    /// Why one more pod would exceed a limit.
    pub fn refusal(&self, requests: &Resources) -> Option<PendingCause> {
        counted_requests(requests).find_map(|(name, amount)| {
            let (limit, taken) =
                self.limits.get(name).filter(|(limit, taken)| taken.saturating_add(amount) > *limit)?;
            let [limit, taken, amount] = [*limit, *taken, amount].map(|amount| Resources::describe(name, amount));
            let detail =
                format!("tenant {} has a limit of {limit}; it has {taken}, and this pod needs {amount}", self.name);
            Some(PendingCause::new(WaitReason::OverLimit, detail))
        })
    }

    pub fn take(&mut self, requests: &Resources, pods: i64) {
        for (name, amount) in counted_requests(requests) {
            if let Some((_, taken)) = self.limits.get_mut(name) {
                *taken = taken.saturating_add(amount.saturating_mul(pods));
            }
        }
    }
}

impl State {
    pub fn budget_status(&self, id: &TenantId) -> BudgetStatus {
        let (ledger, tenant) = (&self.tenancy.ledger, self.cluster.tenants.get(id));
        let (budget, account) = (tenant.map(|tenant| tenant.budget).unwrap_or_default(), ledger.accounts.get(id));
        let reserved = account.map(|account| account.reserved).unwrap_or_default();
        let spent = account.map(|account| account.spending.at(ledger.now)).unwrap_or_default().max(Money::ZERO);
        let rate = account.map(|account| account.spending.rate).unwrap_or_default() + reserved;
        BudgetStatus {
            id: id.clone(),
            name: tenant.map(|tenant| tenant.name.clone()),
            budget,
            spent,
            rate,
            reserved,
            horizon: budget.horizon.min(ledger.month_end - ledger.now),
            ceiling: account.map(|account| account.baseline.max_rate()).unwrap_or_default(),
            own_rate: account.and_then(|account| account.own_rate).map_or(rate, |own| own.max),
            own_spent: spent - account.map(|account| account.involuntary_spending.at(ledger.now)).unwrap_or_default(),
        }
    }

    /// Whether all that the tenant runs is allowed without a budget exception.
    pub(super) fn is_within_caps(&self, id: &TenantId) -> bool {
        let status = self.budget_status(id);
        (!status.budget.enforce || status.max_rate().is_none_or(|max| status.rate <= max))
            && self.allotment(id).is_none_or(|allotment| allotment.limits.values().all(|(limit, taken)| taken <= limit))
    }

    /// The status of each `Tenant`, and of each other tenant that has spent this month, in the order of their IDs.
    pub fn budget_statuses(&self) -> Vec<BudgetStatus> {
        let declared = self.cluster.tenants.all().map(|tenant| &tenant.id);
        let ids: BTreeSet<&TenantId> = declared.chain(self.tenancy.ledger.accounts.keys()).collect();
        ids.into_iter().map(|id| self.budget_status(id)).collect()
    }

    /// A tenant's limits, less what its pods on nodes request. `None` if it has none.
    pub fn allotment(&self, id: &TenantId) -> Option<Allotment<'_>> {
        let tenant = self.cluster.tenants.get(id).filter(|tenant| !tenant.limits.is_empty())?;
        let taken = |name| self.tenancy.ledger.accounts.get(id).and_then(|account| account.requested.get(name));
        let limits =
            tenant.limits.iter().map(|(name, limit)| (name.as_str(), (*limit, taken(name).map_or(0, |it| *it))));
        let mut allotment = Allotment { name: &tenant.name, limits: limits.collect() };
        self.daemon_pods(id).for_each(|(shape, pods)| allotment.take(&shape.requests, pods));
        Some(allotment)
    }

    /// A tenant's DaemonSet and mirror pods, less those in the admission queues. Its account leaves them out, but they
    /// count against limits, since any pod can claim to be a DaemonSet's.
    pub(super) fn daemon_pods<'a>(&'a self, id: &'a TenantId) -> impl Iterator<Item = (&'a PodShape, i64)> {
        let own = move |shape: &PodShape| self.cluster.tenant_of(shape) == id && !self.is_exempt(shape);
        self.cluster.daemon_shapes().filter(move |(_, shape, _)| own(shape)).map(|(id, shape, pods)| {
            let queued =
                self.tenancy.admissions.queues.get(&id).map_or(0, |queue| queue.gated.len() as i64 + queue.ungated);
            (shape, i64::from(pods) - queued)
        })
    }

    /// The nodes whose idle capacity this tenant alone pays for, so that one more pod there costs it nothing.
    pub fn nodes_paid_by(&self, id: &TenantId) -> impl Iterator<Item = &Node> {
        let machines = self.tenancy.ledger.accounts.get(id).into_iter().flat_map(|account| &account.machines);
        machines
            .filter_map(|id| self.cluster.nodes.get(self.tenancy.meters.all.get(id)?.node.as_ref()?).map(AsRef::as_ref))
    }

    /// How much of a resource no pod on the node requests.
    pub fn unrequested(&self, node: &Node, resource: &str) -> i64 {
        node.allocatable.get(resource).saturating_sub(self.tenancy.loads.requested(&node.name, resource))
    }

    /// How many machines are billed, but count for nothing because their size has no price.
    pub fn unpriced_machines(&self) -> usize {
        self.tenancy.meters.all.values().filter(|meter| meter.since.is_some() && meter.price().is_none()).count()
    }

    /// The days with a record that start in this range, oldest first.
    pub fn chargeback(&self, from: Timestamp, until: Timestamp) -> Vec<Day> {
        self.tenancy.ledger.clone().days(from, until)
    }

    /// The days of this month, if all stays as it is.
    pub fn forecast(&self) -> Vec<Day> {
        let mut ledger = self.tenancy.ledger.clone();
        let (start, end) = (start_of_month(ledger.now, 0), ledger.month_end);
        ledger.advance(end, true);
        ledger.days(start, end)
    }
}

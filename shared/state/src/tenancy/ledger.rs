//! What has been spent: by tenant for this month, and by tenant, namespace and pool for each day.

use std::{collections::BTreeMap, sync::Arc};

use loadline_types::{
    Money, Period, Timestamp,
    tenant::{TenantId, apportion},
};
use serde::{Deserialize, Serialize};

use super::{
    Charge, DAY, Day, Line,
    account::Account,
    accrual::{Accrued, RunningTotal},
    start_of_day, start_of_month,
};

const MONTHS_KEPT: i32 = 25;

/// The closed days of one month. Each line is stored once, as there are many days.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct Month {
    lines: Vec<Line>,
    days: Vec<ClosedDay>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct ClosedDay {
    start: Timestamp,
    recorded: Period,
    nodes: Money,
    /// The line's index, its direct cost and its idle cost.
    costs: Vec<(u32, Money, Money)>,
}

/// Applies the monthly cap on billed hours. A node pool pays for its busiest hours only, which is the same as a cap on
/// the hours of its first machine, of its second, and so on, whichever machines those are.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
struct BillingSlots {
    pool: Arc<str>,
    price: Money,
    filled: usize,
    since: Timestamp,
    /// How long each slot has been filled this month.
    used: Vec<Period>,
    /// The cost of today's hours beyond the cap.
    rebate: Accrued,
}

impl BillingSlots {
    fn settle(&mut self, now: Timestamp, cap: Period) {
        let time = now - std::mem::replace(&mut self.since, now);
        if time <= Period::ZERO {
            return;
        }
        self.used.resize(self.used.len().max(self.filled), Period::ZERO);
        for used in &mut self.used[..self.filled] {
            *used = *used + time;
            if cap > Period::ZERO && *used > cap {
                self.rebate.add(self.price, time.min(Period::millis(used.as_millis() - cap.as_millis())));
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(super) struct CostLedger {
    /// The time of the first message, and the latest of any.
    pub(super) began: Option<Timestamp>,
    pub(super) now: Timestamp,
    pub(super) month_end: Timestamp,
    /// The most time that a month is billed for; zero for no cap.
    pub(super) monthly_cap: Period,
    pub(super) accounts: BTreeMap<TenantId, Account>,
    /// Today's direct and idle cost.
    lines: BTreeMap<Line, [RunningTotal; 2]>,
    /// Today's cost of the machines, counted apart from the lines.
    nodes: RunningTotal,
    recorded: Period,
    /// By node pool.
    slots: BTreeMap<String, BillingSlots>,
    /// The closed days, by the start of their month.
    months: BTreeMap<Timestamp, Arc<Month>>,
}

impl CostLedger {
    pub(super) fn account(&mut self, tenant: &TenantId) -> &mut Account {
        self.accounts.entry(tenant.clone()).or_default()
    }

    /// Changes the rates of a line.
    pub(super) fn change_rates(&mut self, line: &Line, direct: Money, idle: Money) {
        let now = self.now;
        let running = self.lines.entry(line.clone()).or_default();
        running[0].change(direct, now);
        running[1].change(idle, now);
        if let Some(tenant) = &line.tenant {
            self.account(tenant).spending.change(direct + idle, now);
        }
    }

    /// Starts billing a machine, or with `filled` false, stops.
    pub(super) fn fill_slot(&mut self, node_pool: &str, pool: &Arc<str>, price: Money, filled: bool) {
        self.nodes.change(if filled { price } else { Money::ZERO - price }, self.now);
        let slots = self.slots.entry(node_pool.to_owned()).or_default();
        slots.settle(self.now, self.monthly_cap);
        slots.filled = if filled { slots.filled + 1 } else { slots.filled.saturating_sub(1) };
        (slots.pool, slots.price) = (Arc::clone(pool), price);
    }

    /// Bills a machine for further time, at once.
    pub(super) fn surcharge(&mut self, rates: &[Charge], time: Period) {
        for Charge { line, direct, idle } in rates {
            let running = self.lines.entry(line.clone()).or_default();
            running[0].sum.add(*direct, time);
            running[1].sum.add(*idle, time);
            self.nodes.sum.add(*direct + *idle, time);
            if let Some(tenant) = &line.tenant {
                self.account(tenant).spending.sum.add(*direct + *idle, time);
            }
        }
    }

    /// Moves the ledger's time on. Time that is not `recorded` is a gap in the journal.
    pub(super) fn advance(&mut self, to: Timestamp, recorded: bool) {
        if self.began.is_none() {
            (self.began, self.now, self.month_end) = (Some(to), to, start_of_month(to, 1));
        }
        if !recorded && to > self.now {
            let from = self.now;
            self.lines.values_mut().flatten().chain([&mut self.nodes]).for_each(|running| running.skip(from, to));
        }
        while self.now < to {
            let (day, from) = (start_of_day(self.now), self.now);
            self.now = to.min(day + DAY);
            if recorded {
                self.recorded = self.recorded + (self.now - from);
            }
            if self.now == day + DAY {
                self.close_day(day);
            }
            if self.now >= self.month_end {
                self.open_month(if recorded { self.now } else { self.now.max(start_of_month(to, 0)) });
            }
        }
    }

    fn open_month(&mut self, start: Timestamp) {
        (self.now, self.month_end) = (start, start_of_month(start, 1));
        self.accounts.retain(|_, account| {
            for running in [&mut account.spending, &mut account.involuntary_spending] {
                running.settle(start);
                running.sum = Accrued::default();
            }
            account.baseline.lower(account.spending.rate, account.weight());
            (account.spending.rate, account.reserved) != (Money::ZERO, Money::ZERO)
                || !account.requested.is_empty()
                || !account.machines.is_empty()
        });
        self.slots.retain(|_, slots| {
            (slots.since, slots.used) = (start, Vec::new());
            slots.filled > 0
        });
        self.months = self.months.split_off(&start_of_month(start, -MONTHS_KEPT));
    }

    fn close_day(&mut self, start: Timestamp) {
        let (mut nodes, mut charges) = self.round();
        nodes = nodes - self.apply_rebates(&mut charges);
        let recorded = std::mem::take(&mut self.recorded);
        if recorded == Period::ZERO && charges.is_empty() {
            return;
        }
        let month = Arc::make_mut(self.months.entry(start_of_month(start, 0)).or_default());
        let known: BTreeMap<Line, u32> = month.lines.iter().cloned().zip(0..).collect();
        let costs = charges.into_iter().map(|Charge { line, direct, idle }| {
            let index = known.get(&line).copied().unwrap_or_else(|| {
                month.lines.push(line);
                month.lines.len() as u32 - 1
            });
            (index, direct, idle)
        });
        let costs = costs.collect();
        month.days.push(ClosedDay { start, recorded, nodes, costs });
    }

    /// Takes today's sums, rounded by largest remainder. The nodes' own remainder goes on to the next day.
    fn round(&mut self) -> (Money, Vec<Charge>) {
        let now = self.now;
        self.nodes.settle(now);
        let nodes = std::mem::take(&mut self.nodes.sum.whole);
        let take = |running: &mut RunningTotal| {
            running.settle(now);
            std::mem::take(&mut running.sum)
        };
        let mut sums: Vec<Accrued> = self.lines.values_mut().flatten().map(take).collect();
        let missing = (nodes - sums.iter().map(|sum| sum.whole).sum()).millionths();
        let mut largest: Vec<&mut Accrued> = sums.iter_mut().collect();
        largest.sort_by_key(|sum| -sum.rest);
        largest
            .into_iter()
            .take(missing.try_into().unwrap_or(0))
            .for_each(|sum| sum.whole += Money::from_millionths(1));
        let charge = |(line, sums): (&Line, &[Accrued])| Charge {
            line: line.clone(),
            direct: sums[0].whole,
            idle: sums[1].whole,
        };
        let charges = self.lines.keys().zip(sums.chunks(2)).map(charge);
        let charges = charges.filter(|charge| charge.direct + charge.idle > Money::ZERO).collect();
        self.lines.retain(|_, [direct, idle]| direct.rate + idle.rate > Money::ZERO);
        (nodes, charges)
    }

    /// Takes the hours past the monthly cap off each pool's charges, in proportion. Returns the total rebate.
    fn apply_rebates(&mut self, charges: &mut [Charge]) -> Money {
        let mut by_pool: BTreeMap<Arc<str>, Money> = BTreeMap::new();
        for slots in self.slots.values_mut() {
            slots.settle(self.now, self.monthly_cap);
            if slots.rebate.whole > Money::ZERO {
                *by_pool.entry(Arc::clone(&slots.pool)).or_default() += std::mem::take(&mut slots.rebate.whole);
            }
        }
        let mut given = Money::ZERO;
        for (pool, rebate) in by_pool {
            let of_pool: Vec<&mut Charge> = charges.iter_mut().filter(|charge| charge.line.pool == pool).collect();
            let costs: Vec<Money> = of_pool.iter().flat_map(|charge| [charge.direct, charge.idle]).collect();
            let rebate = rebate.min(costs.iter().copied().sum());
            let parts = apportion(rebate, &costs.into_iter().map(Money::millionths).collect::<Vec<_>>());
            for (charge, parts) in of_pool.into_iter().zip(parts.chunks(2)) {
                (charge.direct, charge.idle) = (charge.direct - parts[0], charge.idle - parts[1]);
                if let Some(account) = charge.line.tenant.as_ref().and_then(|id| self.accounts.get_mut(id)) {
                    account.spending.sum.whole = account.spending.sum.whole - parts[0] - parts[1];
                }
            }
            given += rebate;
        }
        given
    }

    /// The days that start in this range, including today so far.
    pub(super) fn days(mut self, from: Timestamp, until: Timestamp) -> Vec<Day> {
        self.close_day(start_of_day(self.now));
        let of_month = |month: &Arc<Month>| {
            let charge = |(index, direct, idle): &(u32, Money, Money)| {
                Some(Charge { line: month.lines.get(*index as usize)?.clone(), direct: *direct, idle: *idle })
            };
            let wanted = month.days.iter().filter(|day| (from..until).contains(&day.start));
            let day = |day: &ClosedDay| Day {
                start: day.start,
                recorded: day.recorded,
                nodes: day.nodes,
                charges: day.costs.iter().filter_map(charge).collect(),
            };
            wanted.map(day).collect::<Vec<_>>()
        };
        self.months.values().flat_map(of_month).collect()
    }
}

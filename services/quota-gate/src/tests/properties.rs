//! Checks the budgets and the cost ledger under random purchases, failures, restarts and repeated events.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{
    Event, Failure, FailureKind, OperationId, Role, Stage,
    tenancy::{DAY, TenancyEvent, start_of_month},
};
use loadline_types::{Money, Period, PodRole, PodShape, ProviderCapabilities, Timestamp, tenant::Budget};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{fixture::*, of_tenancy};

const TENANTS: [&str; 4] = ["a", "b", "c", "d"];
const PRICES: [&str; 3] = ["0.20", "0.07143", "0.333337"];

struct RandomRun {
    fixture: Fixture,
    random: StdRng,
    price: Money,
    /// The machines whose nodes have been ready, and what they have cost, in millionths times milliseconds.
    billing: BTreeSet<String>,
    bill: i128,
    /// Each reservation that there has been, and whether it has ended.
    reservations: BTreeMap<OperationId, bool>,
    written: Vec<(Role, Event)>,
    refusals: usize,
}

impl RandomRun {
    fn pick<T: Clone>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        items.into_iter().collect::<Vec<_>>().choose(&mut self.random).cloned()
    }

    fn machine(&mut self) -> Option<String> {
        self.pick(self.fixture.node_pool.machines.iter().map(|machine| machine.id.clone()).collect::<Vec<_>>())
    }

    fn purchase(&mut self, wanted: impl Fn(&Stage) -> bool) -> Option<OperationId> {
        self.pick(
            self.fixture
                .state
                .purchases()
                .values()
                .filter(|it| wanted(&it.stage))
                .map(|it| it.spec.id)
                .collect::<Vec<_>>(),
        )
    }

    fn budget(&mut self, name: &str) {
        let mut cap =
            |most| self.random.random_bool(0.7).then(|| Money::from_millionths(self.random.random_range(0..most)));
        let budget = Budget {
            hourly: cap(1_500_000),
            monthly: cap(40_000_000),
            horizon: HOUR.times(self.random.random_range(0..60)),
            enforce: self.random.random_bool(0.9),
        };
        self.fixture.tenant(name, |tenant| tenant.budget = budget);
    }

    fn step(&mut self) -> Option<()> {
        let (tenant, first) = (self.pick(TENANTS)?, self.random.random_range(0..TENANTS.len()));
        match self.random.random_range(0..15) {
            0 | 1 => _ = self.fixture.propose(&[&[tenant], &TENANTS[first..]]),
            2 | 3 => self.decide_and_check(),
            4 | 5 => _ = self.purchase(|stage| *stage == Stage::Approved).map(|id| self.fixture.order(id)),
            6 => {
                let machine = self.machine()?;
                self.fixture.join(&machine, |_| {});
                self.billing.insert(machine);
            }
            7 => {
                let failed =
                    Event::Failed { purchase: self.purchase(|_| true)?, failure: Failure::new(FailureKind::Void, "") };
                self.written.push((Role::ScalerExecutor, failed.clone()));
                self.fixture.write(Role::ScalerExecutor, [failed]);
            }
            8 => {
                let machine = self.machine()?;
                self.fixture.delete(&machine);
                self.billing.remove(&machine);
            }
            9 | 10 => {
                let role = if self.random.random_bool(0.2) { PodRole::Daemon } else { PodRole::Workload };
                let shape = PodShape {
                    role,
                    ..shape(tenant, self.random.random_range(0..3_000), self.random.random_range(0..9_000))
                };
                let node = self.machine()?;
                let pod = self.fixture.run(&format!("p{first}"), &shape, &node);
                self.random.random_bool(0.2).then(|| self.fixture.end(&pod));
            }
            11 => {
                let time = Period::millis(self.random.random_range(1..HOUR.as_millis() * 6));
                self.bill +=
                    i128::from(self.price.millionths()) * i128::from(time.as_millis()) * self.billing.len() as i128;
                self.fixture.advance(time);
            }
            12 => {
                let (role, event) = self.pick(self.written.clone())?;
                self.fixture.write(role, [event.clone(), event]);
            }
            13 => {
                let mut restored: loadline_state::State =
                    rmp_serde::from_slice(&rmp_serde::to_vec_named(&self.fixture.state).unwrap()).unwrap();
                self.fixture.state.to_events().for_each(|event| restored.restore(event));
                assert!(self.fixture.state == restored, "a checkpoint loses something");
                self.fixture.state = restored;
                self.fixture.configure(Default::default());
            }
            _ if first == 0 => {
                let price = self.pick(PRICES)?;
                self.price = money(price);
                self.fixture.price(price, ProviderCapabilities::default());
            }
            _ => self.budget(tenant),
        }
        Some(())
    }

    /// Checks by the rule as the manual writes it, and not by the gate's own arithmetic.
    fn decide_and_check(&mut self) {
        let before = TENANTS.map(|name| self.fixture.budget_status(name).rate);
        let events = self.fixture.decide();
        for (name, before) in TENANTS.into_iter().zip(before) {
            let (status, now) = (self.fixture.budget_status(name), self.fixture.now);
            let (budget, wide) = (status.budget, |amount: Money| i128::from(amount.millionths()));
            let time = i128::from(budget.horizon.min(start_of_month(now, 1) - now).as_millis());
            let within = budget.hourly.is_none_or(|hourly| status.rate <= hourly)
                && budget
                    .monthly
                    .is_none_or(|monthly| wide(status.rate) * time <= wide(monthly - status.spent) * 3_600_000);
            let reported = of_tenancy(&events)
                .any(|it| matches!(it, TenancyEvent::Excused { tenant, .. } if *tenant == status.id));
            assert!(status.rate == before || within || reported && !budget.enforce, "{status:?} after {events:?}");
        }
        self.refusals +=
            events.iter().filter(|event| matches!(event, Event::Refused { money_left: Some(_), .. })).count();
        self.written.extend(events.into_iter().map(|event| (Role::QuotaGate, event)));
    }

    fn check_reservations(&mut self) {
        let open = self.fixture.state.tenancy().reservations();
        for id in open.keys() {
            assert!(!*self.reservations.entry(*id).or_default(), "reservation {id} is back after its end");
        }
        self.reservations.iter_mut().for_each(|(id, ended)| *ended = !open.contains_key(id));
        for name in TENANTS {
            let shares = open.values().flat_map(|it| &it.shares).filter(|(tenant, _)| *tenant == id(name));
            assert_eq!(self.fixture.budget_status(name).reserved, shares.map(|(_, share)| *share).sum());
        }
        let approved = self.fixture.state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved);
        approved.for_each(|purchase| assert!(open.contains_key(&purchase.spec.id), "{purchase:?} reserves nothing"));
    }

    fn check_ledger(mut self) {
        let failure = Failure::new(FailureKind::Void, "");
        let ids: Vec<OperationId> = self.fixture.state.purchases().keys().copied().collect();
        self.fixture.write(
            Role::ScalerExecutor,
            ids.into_iter().map(|purchase| Event::Failed { purchase, failure: failure.clone() }),
        );
        while let Some(machine) = self.machine() {
            self.fixture.delete(&machine);
        }
        assert!(
            self.fixture.state.tenancy().reservations().is_empty()
                && self.fixture.state.budget_statuses().iter().all(|it| it.rate == Money::ZERO)
        );

        let days = self.fixture.state.chargeback(Timestamp(0), Timestamp(i64::MAX));
        for day in &days {
            assert_eq!(day.charges.iter().map(|it| it.direct + it.idle).sum::<Money>(), day.nodes);
            assert!(day.charges.iter().all(|it| it.direct >= Money::ZERO && it.idle >= Money::ZERO));
        }
        assert_eq!(i128::from(days.iter().map(|day| day.nodes).sum::<Money>().millionths()), self.bill / 3_600_000);
    }
}

#[test]
fn no_purchase_exceeds_a_budget_each_reservation_ends_once_and_the_charges_add_up_to_the_nodes() {
    let (mut reservations, mut refusals) = (0, 0);
    for seed in 0..60 {
        let fixture = Fixture::at(start_of_month(MID_MONTH, 1) + DAY.times(-2), ProviderCapabilities::default());
        let (billing, bill, written) = Default::default();
        let random = StdRng::seed_from_u64(seed);
        let mut run = RandomRun {
            fixture,
            random,
            price: money(PRICES[0]),
            billing,
            bill,
            reservations: BTreeMap::new(),
            written,
            refusals: 0,
        };
        TENANTS.into_iter().for_each(|name| run.budget(name));
        for _ in 0..300 {
            run.step();
            run.check_reservations();
        }
        (reservations, refusals) = (reservations + run.reservations.len(), refusals + run.refusals);
        run.check_ledger();
    }
    assert!(reservations > 500 && refusals > 500, "only {reservations} reservations and {refusals} refusals");
}

//! Random purchases, failures, restarts and repeated events.

use std::collections::{BTreeMap, BTreeSet};

use loadline_state::{
    Event, Failure, FailureKind, OpId, Role, Stage,
    tenancy::{DAY, TenancyEvent, start_of_month},
};
use loadline_types::{Conventions, Money, Period, PodRole, Shape, Timestamp, tenant::Budget};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::{of_tenancy, scene::*};

const TENANTS: [&str; 4] = ["a", "b", "c", "d"];
const PRICES: [&str; 3] = ["0.20", "0.07143", "0.333337"];

struct Play {
    scene: Scene,
    random: StdRng,
    price: Money,
    /// The machines whose nodes have been ready, and what they have cost, in millionths times milliseconds.
    billing: BTreeSet<String>,
    bill: i128,
    /// Each hold that there has been, and whether it has ended.
    holds: BTreeMap<OpId, bool>,
    said: Vec<(Role, Event)>,
    refusals: usize,
}

impl Play {
    fn pick<T: Clone>(&mut self, items: impl IntoIterator<Item = T>) -> Option<T> {
        items.into_iter().collect::<Vec<_>>().choose(&mut self.random).cloned()
    }

    fn machine(&mut self) -> Option<String> {
        self.pick(self.scene.cloud.machines.iter().map(|machine| machine.id.clone()).collect::<Vec<_>>())
    }

    fn purchase(&mut self, wanted: impl Fn(&Stage) -> bool) -> Option<OpId> {
        self.pick(
            self.scene
                .state
                .purchases()
                .values()
                .filter(|it| wanted(&it.stage))
                .map(|it| it.buy.id)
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
        self.scene.tenant(name, |tenant| tenant.budget = budget);
    }

    fn step(&mut self) -> Option<()> {
        let (tenant, first) = (self.pick(TENANTS)?, self.random.random_range(0..TENANTS.len()));
        match self.random.random_range(0..15) {
            0 | 1 => _ = self.scene.propose(&[&[tenant], &TENANTS[first..]]),
            2 | 3 => self.judge(),
            4 | 5 => _ = self.purchase(|stage| *stage == Stage::Approved).map(|id| self.scene.order(id)),
            6 => {
                let machine = self.machine()?;
                self.scene.join(&machine, |_| {});
                self.billing.insert(machine);
            }
            7 => {
                let failed =
                    Event::Failed { purchase: self.purchase(|_| true)?, failure: Failure::new(FailureKind::Void, "") };
                self.said.push((Role::ScalerExecutor, failed.clone()));
                self.scene.write(Role::ScalerExecutor, [failed]);
            }
            8 => {
                let machine = self.machine()?;
                self.scene.delete(&machine);
                self.billing.remove(&machine);
            }
            9 | 10 => {
                let role = if self.random.random_bool(0.2) { PodRole::Daemon } else { PodRole::Ordinary };
                let shape = Shape {
                    role,
                    ..shape(tenant, self.random.random_range(0..3_000), self.random.random_range(0..9_000))
                };
                let node = self.machine()?;
                let pod = self.scene.run(&format!("p{first}"), &shape, &node);
                self.random.random_bool(0.2).then(|| self.scene.end(&pod));
            }
            11 => {
                let time = Period::millis(self.random.random_range(1..HOUR.as_millis() * 6));
                self.bill +=
                    i128::from(self.price.millionths()) * i128::from(time.as_millis()) * self.billing.len() as i128;
                self.scene.pass(time);
            }
            12 => {
                let (role, event) = self.pick(self.said.clone())?;
                self.scene.write(role, [event.clone(), event]);
            }
            13 => {
                let mut restored: loadline_state::State =
                    rmp_serde::from_slice(&rmp_serde::to_vec_named(&self.scene.state).unwrap()).unwrap();
                self.scene.state.to_events().for_each(|event| restored.restore(event));
                assert!(self.scene.state == restored, "a checkpoint loses something");
                self.scene.state = restored;
                self.scene.configure(Default::default());
            }
            _ if first == 0 => {
                let price = self.pick(PRICES)?;
                self.price = money(price);
                self.scene.price(price, Conventions::default());
            }
            _ => self.budget(tenant),
        }
        Some(())
    }

    /// By the rule as the manual writes it, and not by the gate's own arithmetic.
    fn judge(&mut self) {
        let before = TENANTS.map(|name| self.scene.budget_status(name).rate);
        let events = self.scene.decide();
        for (name, before) in TENANTS.into_iter().zip(before) {
            let (standing, now) = (self.scene.budget_status(name), self.scene.now);
            let (budget, wide) = (standing.budget, |amount: Money| i128::from(amount.millionths()));
            let time = i128::from(budget.horizon.min(start_of_month(now, 1) - now).as_millis());
            let within = budget.hourly.is_none_or(|hourly| standing.rate <= hourly)
                && budget
                    .monthly
                    .is_none_or(|monthly| wide(standing.rate) * time <= wide(monthly - standing.spent) * 3_600_000);
            let reported = of_tenancy(&events)
                .any(|it| matches!(it, TenancyEvent::Excused { tenant, .. } if *tenant == standing.id));
            assert!(standing.rate == before || within || reported && !budget.enforce, "{standing:?} after {events:?}");
        }
        self.refusals +=
            events.iter().filter(|event| matches!(event, Event::Refused { money_left: Some(_), .. })).count();
        self.said.extend(events.into_iter().map(|event| (Role::QuotaGate, event)));
    }

    fn check_holds(&mut self) {
        let open = self.scene.state.tenancy().reservations();
        for id in open.keys() {
            assert!(!*self.holds.entry(*id).or_default(), "hold {id} is back after its end");
        }
        self.holds.iter_mut().for_each(|(id, ended)| *ended = !open.contains_key(id));
        for name in TENANTS {
            let shares = open.values().flat_map(|hold| &hold.shares).filter(|(tenant, _)| *tenant == id(name));
            assert_eq!(self.scene.budget_status(name).held, shares.map(|(_, share)| *share).sum());
        }
        let approved = self.scene.state.purchases().values().filter(|purchase| purchase.stage == Stage::Approved);
        approved.for_each(|purchase| assert!(open.contains_key(&purchase.buy.id), "{purchase:?} holds nothing"));
    }

    fn check_books(mut self) {
        let failure = Failure::new(FailureKind::Void, "");
        let ids: Vec<OpId> = self.scene.state.purchases().keys().copied().collect();
        self.scene.write(
            Role::ScalerExecutor,
            ids.into_iter().map(|purchase| Event::Failed { purchase, failure: failure.clone() }),
        );
        while let Some(machine) = self.machine() {
            self.scene.delete(&machine);
        }
        assert!(
            self.scene.state.tenancy().reservations().is_empty()
                && self.scene.state.budget_statuses().iter().all(|it| it.rate == Money::ZERO)
        );

        let days = self.scene.state.chargeback(Timestamp(0), Timestamp(i64::MAX));
        for day in &days {
            assert_eq!(day.charges.iter().map(|it| it.direct + it.idle).sum::<Money>(), day.nodes);
            assert!(day.charges.iter().all(|it| it.direct >= Money::ZERO && it.idle >= Money::ZERO));
        }
        assert_eq!(i128::from(days.iter().map(|day| day.nodes).sum::<Money>().millionths()), self.bill / 3_600_000);
    }
}

#[test]
fn no_purchase_passes_a_budget_each_hold_ends_once_and_the_charges_add_up_to_the_nodes() {
    let (mut holds, mut refusals) = (0, 0);
    for seed in 0..60 {
        let scene = Scene::at(start_of_month(MID_MONTH, 1) + DAY.times(-2), Conventions::default());
        let (billing, bill, said) = Default::default();
        let random = StdRng::seed_from_u64(seed);
        let mut play =
            Play { scene, random, price: money(PRICES[0]), billing, bill, holds: BTreeMap::new(), said, refusals: 0 };
        TENANTS.into_iter().for_each(|name| play.budget(name));
        for _ in 0..300 {
            play.step();
            play.check_holds();
        }
        (holds, refusals) = (holds + play.holds.len(), refusals + play.refusals);
        play.check_books();
    }
    assert!(holds > 500 && refusals > 500, "only {holds} holds and {refusals} refusals");
}

//! Folding a purchase, from its proposal to its end.

use super::{At, State, cloud::UNKNOWN_MACHINES};
use crate::{
    BoughtFor, Buy, Failure, FailureKind, Hold, Key, OpId, OpenOrder, Order, Period, Purchase, Purpose, Role, SetAside,
    Stage,
};

impl State {
    pub(super) fn proposed(&mut self, buy: &Buy, at: At) {
        if buy.id <= self.last_op {
            return;
        }
        self.last_op = buy.id;
        let pods: Vec<Key> = buy.pods.iter().cloned().collect();
        for pod in &pods {
            let had_node = |id: &OpId| self.purchases.get(id).is_some_and(|earlier| earlier.hold != Hold::NotYet);
            if self.reserved.get(pod).is_some_and(had_node) {
                self.miss(pod, "the node bought for it turned out not to fit it", at);
            }
        }
        let buy = Buy { pods: Default::default(), ..buy.clone() };
        let (stage, bought_for) = (Stage::Proposed, BoughtFor { at: at.now, ..BoughtFor::default() });
        let purchase =
            Purchase { buy, stage, since: at.now, seq: at.seq, machine: None, hold: Hold::NotYet, bought_for };
        self.purchases.insert(self.last_op, purchase);
        self.reserve(self.last_op, &pods);
    }

    pub(super) fn reserve(&mut self, id: OpId, pods: &[Key]) {
        for pod in pods {
            if !self.is_waiting(pod) || !self.purchases.contains_key(&id) {
                continue;
            }
            self.unanswer(pod);
            self.reserved.insert(pod.clone(), id);
            if let Some((purchase, known)) = self.purchases.get_mut(&id).zip(self.cluster.pod(pod)) {
                purchase.buy.pods.insert(pod.clone());
                purchase.bought_for.shapes.entry(known.shape).or_insert_with(|| pod.namespace().to_owned());
            }
        }
    }

    /// The first miss costs nothing, since one wrong estimate explains it.
    fn miss(&mut self, pod: &Key, why: &str, at: At) {
        let strikes = self.misses.get(pod).map_or(1, |earlier| earlier.strikes.saturating_add(1));
        let wait = if strikes == 1 { Period::ZERO } else { self.periods(Role::Sizer).set_aside.escalated(strikes - 1) };
        self.misses.insert(pod.clone(), SetAside { until: at.now + wait, strikes, why: why.to_owned() });
    }

    /// Moves a purchase on, if it is at a stage that `from` accepts.
    fn shift(&mut self, id: OpId, from: impl Fn(&Stage) -> bool, to: Stage, at: At) -> Option<&mut Purchase> {
        let purchase = self.purchases.get_mut(&id).filter(|purchase| from(&purchase.stage))?;
        (purchase.stage, purchase.since, purchase.seq) = (to, at.now, at.seq);
        Some(purchase)
    }

    pub(super) fn approved(&mut self, ids: &[OpId], at: At) {
        for id in ids {
            if let Some(purchase) = self.shift(*id, |stage| *stage == Stage::Proposed, Stage::Approved, at) {
                let pool = purchase.buy.pool.clone();
                self.last_purchase.insert(pool, at.now);
            }
        }
    }

    pub(super) fn refused(&mut self, ids: &[OpId], for_money: bool, why: &str, at: At) {
        self.capped |= for_money;
        for id in ids {
            if self.purchases.get(id).is_some_and(|purchase| purchase.stage == Stage::Proposed) {
                self.abandon(*id, why, at);
            }
        }
    }

    /// An order counts only if every purchase in it is approved.
    pub(super) fn ordered(&mut self, order: &Order, at: At) {
        let approved = |id: &OpId| self.purchases.get(id).is_some_and(|purchase| purchase.stage == Stage::Approved);
        if self.orders.contains_key(&order.cloud_pool) || !order.purchases.iter().all(approved) {
            return;
        }
        for id in &order.purchases {
            // It keeps the time of its approval, which runs on if the order is dropped.
            self.purchases.entry(*id).and_modify(|purchase| purchase.stage = Stage::Ordering);
        }
        let open = OpenOrder {
            order: order.clone(),
            since: at.now,
            seq: at.seq,
            doubt_until: None,
            unclear: 0,
            refusal: None,
        };
        self.orders.insert(order.cloud_pool.clone(), open);
    }

    /// Gives the purchases of the order that have no machine. Those that have one were placed, whatever else is said.
    fn close_order(&mut self, cloud_pool: &str, at: At) -> Vec<OpId> {
        let Some(open) = self.orders.remove(cloud_pool) else { return Vec::new() };
        if let Some(until) = open.doubt_until {
            self.unsettle(cloud_pool, until, at);
        }
        // No purchase backs off for a withdrawal that fails, so this is what spaces the tries.
        if open.order.is_withdrawal() {
            self.unsettle(cloud_pool, at.now + self.periods(at.role).doubt, at);
        }
        let has_machine = |id: &OpId| self.purchases.get(id).is_some_and(|purchase| purchase.machine.is_some());
        let (placed, rest): (Vec<OpId>, Vec<OpId>) = open.order.purchases.into_iter().partition(has_machine);
        placed.into_iter().for_each(|id| self.placed(id, at));
        rest
    }

    fn placed(&mut self, id: OpId, at: At) {
        if let Some(purchase) = self.shift(id, |stage| *stage == Stage::Ordering, Stage::Placed, at) {
            let buy = purchase.buy.clone();
            self.note_replacement(buy.purpose, true);
            self.notice_bought(&buy);
        }
    }

    pub(super) fn order_placed(&mut self, cloud_pool: &str, at: At) {
        self.cloud.denied = None;
        self.close_order(cloud_pool, at).into_iter().for_each(|id| self.placed(id, at));
    }

    pub(super) fn order_unclear(&mut self, cloud_pool: &str, at: At) {
        let until = at.now + self.periods(at.role).doubt;
        if let Some(open) = self.orders.get_mut(cloud_pool) {
            open.doubt_until = Some(until);
            open.unclear = open.unclear.saturating_add(1);
        }
    }

    pub(super) fn order_dropped(&mut self, cloud_pool: &str, at: At) {
        let expected = self.orders.get(cloud_pool).and_then(|open| open.order.from).unwrap_or(0);
        for id in self.close_order(cloud_pool, at) {
            self.purchases.entry(id).and_modify(|purchase| purchase.stage = Stage::Approved);
        }
        if self.market.pools.get(cloud_pool).is_some_and(|pool| pool.target > expected) {
            self.plan_again(UNKNOWN_MACHINES, at);
        }
    }

    pub(super) fn order_failed(&mut self, cloud_pool: &str, failure: &Failure, at: At) {
        match self.orders.get_mut(cloud_pool) {
            Some(open) if open.doubt_until.is_some_and(|until| at.now < until) => open.refusal = Some(failure.clone()),
            _ => self.close_order(cloud_pool, at).into_iter().for_each(|id| self.failed(id, failure, at)),
        }
    }

    pub(super) fn held(&mut self, id: OpId, at: At) {
        if let Some(purchase) = self.purchases.get_mut(&id).filter(|purchase| purchase.hold == Hold::NotYet) {
            purchase.hold = Hold::Since(at.now);
        }
    }

    pub(super) fn hold_lapsed(&mut self, id: OpId, node: &str) {
        self.purchases.entry(id).and_modify(|purchase| purchase.hold = Hold::Over);
        self.lifting.insert(node.to_owned());
    }

    pub(super) fn arrived(&mut self, id: OpId, node: &str, steer: bool, at: At) {
        if let Some(purchase) = self.purchases.get(&id).filter(|purchase| purchase.stage == Stage::Placed) {
            self.demands.note_start(&purchase.buy.size, at.now - purchase.since);
        }
        let steering = Stage::Steering { node: node.to_owned() };
        let Some(purchase) = self.shift(id, |stage| *stage == Stage::Placed, steering, at).cloned() else { return };
        self.end_back_offs(&purchase.buy, at);
        if let Purpose::Replacement(replaced) = purchase.buy.purpose {
            self.set_vetted(replaced, false);
        }
        self.begin_trial(purchase, node, at);
        if !steer {
            self.steered(id, at);
        }
    }

    pub(super) fn steered(&mut self, id: OpId, at: At) {
        let Some(Stage::Steering { node }) = self.purchases.get(&id).map(|purchase| purchase.stage.clone()) else {
            return;
        };
        if let Some(purchase) = self.shift(id, |_| true, Stage::Landing { node: node.clone() }, at)
            && matches!(std::mem::replace(&mut purchase.hold, Hold::Over), Hold::Since(_))
        {
            self.lifting.insert(node);
        }
    }

    pub(super) fn delivered(&mut self, id: OpId, at: At) {
        for pod in self.end_purchase(id).iter().flat_map(|buy| &buy.pods) {
            self.miss(pod, "the scheduler did not put it on the node bought for it", at);
        }
    }

    pub(super) fn failed(&mut self, id: OpId, failure: &Failure, at: At) {
        let Some(Purchase { buy, stage, machine, .. }) = self.purchases.get(&id).cloned() else { return };
        if self.back_off(&buy, stage == Stage::Placed, failure, at) {
            buy.pods.iter().for_each(|pod| self.miss(pod, &failure.detail, at));
        }
        match (machine, self.cloud.unfilled.get_mut(&buy.cloud_pool)) {
            (Some(machine), _) if failure.kind != FailureKind::NotUsable => drop(self.cloud.abandoned.insert(machine)),
            (None, Some(unfilled)) if stage == Stage::Placed => unfilled.abandoned = true,
            _ => {}
        }
        self.last_purchase.remove(&buy.pool);
        self.note_replacement(buy.purpose, false);
        if failure.kind != FailureKind::Void {
            self.notice_failure(&buy, failure);
        }
        self.abandon(id, &failure.detail, at);
    }

    /// Ends every purchase that has not been ordered.
    pub(super) fn plan_again(&mut self, why: &str, at: At) {
        let unordered = self.purchases.values().filter(|one| matches!(one.stage, Stage::Proposed | Stage::Approved));
        for buy in unordered.map(|purchase| purchase.buy.clone()).collect::<Vec<_>>() {
            self.last_purchase.remove(&buy.pool);
            self.abandon(buy.id, why, at);
        }
    }

    fn abandon(&mut self, id: OpId, why: &str, at: At) {
        if let Some(Purpose::Replacement(replaced)) = self.end_purchase(id).map(|buy| buy.purpose) {
            self.call_off(replaced, &format!("its replacement could not be bought: {why}"), at);
        }
    }

    /// Its pods that still wait are planned again.
    pub(super) fn end_purchase(&mut self, id: OpId) -> Option<Buy> {
        let buy = self.purchases.remove(&id)?.buy;
        buy.pods.iter().for_each(|pod| self.ask_again(pod));
        Some(buy)
    }

    pub(super) fn rehearsed(&mut self, id: OpId, at: At) {
        self.shift(id, |stage| *stage == Stage::Approved, Stage::WouldDo, at);
        self.rehearsed_move(id);
        // It was proposed in a dry run that has since ended.
        if !self.is_dry_run() {
            self.forget_rehearsals();
        }
    }

    pub(super) fn forget_rehearsals(&mut self) {
        self.would_remove.clear();
        self.end_rehearsals(|_| true);
    }

    pub(super) fn forget_rehearsals_without_cause(&mut self) {
        self.end_rehearsals(|buy| buy.pods.is_empty() && !matches!(buy.purpose, Purpose::MinNodes | Purpose::Room));
    }

    fn end_rehearsals(&mut self, over: impl Fn(&Buy) -> bool) {
        let ended = self.purchases.values().filter(|purchase| purchase.stage == Stage::WouldDo && over(&purchase.buy));
        for id in ended.map(|purchase| purchase.buy.id).collect::<Vec<_>>() {
            self.end_purchase(id);
        }
    }
}

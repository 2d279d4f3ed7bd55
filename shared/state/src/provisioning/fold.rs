//! Folds a purchase, from its proposal to its end.

use loadline_types::{Key, Period};

use super::{
    BoughtFor, Cordon, Failure, FailureKind, Purchase, PurchaseSpec, Purpose, ResizeOrder, Stage, UnconfirmedOrder,
};
use crate::{Backoff, OperationId, Role, State, cloud::UNKNOWN_MACHINES, event::EventPosition};

impl State {
    pub(crate) fn on_buy(&mut self, buy: &PurchaseSpec, at: EventPosition) {
        if buy.id <= self.provisioning.last_op {
            return;
        }
        self.provisioning.last_op = buy.id;
        let pods: Vec<Key> = buy.pods.iter().cloned().collect();
        for pod in &pods {
            let had_node = |id: &OperationId| {
                self.provisioning.purchases.get(id).is_some_and(|earlier| earlier.cordon != Cordon::NotYet)
            };
            if self.provisioning.reserved.get(pod).is_some_and(had_node) {
                self.record_missed_landing(pod, "the node provisioned for it turned out not to fit it", at);
            }
        }
        let buy = PurchaseSpec { pods: Default::default(), ..buy.clone() };
        let (stage, bought_for) = (Stage::Proposed, BoughtFor { at: at.now, ..BoughtFor::default() });
        let purchase = Purchase {
            spec: buy,
            stage,
            since: at.now,
            seq: at.seq,
            machine: None,
            cordon: Cordon::NotYet,
            bought_for,
        };
        self.provisioning.purchases.insert(self.provisioning.last_op, purchase);
        self.on_reserved(self.provisioning.last_op, &pods);
    }

    pub(crate) fn on_reserved(&mut self, id: OperationId, pods: &[Key]) {
        for pod in pods {
            if !self.is_pending(pod) || !self.provisioning.purchases.contains_key(&id) {
                continue;
            }
            self.clear_pod_plan(pod);
            self.provisioning.reserved.insert(pod.clone(), id);
            if let Some((purchase, known)) = self.provisioning.purchases.get_mut(&id).zip(self.cluster.pod(pod)) {
                purchase.spec.pods.insert(pod.clone());
                purchase.bought_for.shapes.entry(known.shape).or_insert_with(|| pod.namespace().to_owned());
            }
        }
    }

    /// Backs a pod off that did not land on its node. The first miss has no wait, since one wrong estimate explains it.
    fn record_missed_landing(&mut self, pod: &Key, why: &str, at: EventPosition) {
        let failures =
            self.provisioning.landing_backoff.get(pod).map_or(1, |earlier| earlier.failures.saturating_add(1));
        let wait = if failures == 1 {
            Period::ZERO
        } else {
            self.periods(Role::Sizer).initial_backoff.escalated(failures - 1)
        };
        self.provisioning
            .landing_backoff
            .insert(pod.clone(), Backoff { until: at.now + wait, failures, why: why.to_owned() });
    }

    /// Moves a purchase to the stage `to`, if `from` accepts its present stage.
    fn advance_purchase(
        &mut self,
        id: OperationId,
        from: impl Fn(&Stage) -> bool,
        to: Stage,
        at: EventPosition,
    ) -> Option<&mut Purchase> {
        let purchase = self.provisioning.purchases.get_mut(&id).filter(|purchase| from(&purchase.stage))?;
        (purchase.stage, purchase.since, purchase.seq) = (to, at.now, at.seq);
        Some(purchase)
    }

    pub(crate) fn on_approved(&mut self, ids: &[OperationId], at: EventPosition) {
        for id in ids {
            if let Some(purchase) = self.advance_purchase(*id, |stage| *stage == Stage::Proposed, Stage::Approved, at) {
                let pool = purchase.spec.pool.clone();
                self.provisioning.last_purchase.insert(pool, at.now);
            }
        }
    }

    pub(crate) fn on_refused(&mut self, ids: &[OperationId], for_money: bool, why: &str, at: EventPosition) {
        self.provisioning.capped |= for_money;
        for id in ids {
            if self.provisioning.purchases.get(id).is_some_and(|purchase| purchase.stage == Stage::Proposed) {
                self.abandon_purchase(*id, why, at);
            }
        }
    }

    /// An order counts only if every purchase in it is approved.
    pub(crate) fn on_ordered(&mut self, order: &ResizeOrder, at: EventPosition) {
        let approved = |id: &OperationId| {
            self.provisioning.purchases.get(id).is_some_and(|purchase| purchase.stage == Stage::Approved)
        };
        if self.provisioning.orders.contains_key(&order.node_pool) || !order.purchases.iter().all(approved) {
            return;
        }
        for id in &order.purchases {
            // The purchase keeps the time of its approval, so that timeout runs on if the order is dropped.
            self.provisioning.purchases.entry(*id).and_modify(|purchase| purchase.stage = Stage::Ordering);
        }
        let open = UnconfirmedOrder {
            order: order.clone(),
            since: at.now,
            seq: at.seq,
            in_flight_until: None,
            unclear_replies: 0,
            refusal: None,
        };
        self.provisioning.orders.insert(order.node_pool.clone(), open);
    }

    /// Returns the order's purchases that have no machine. Those that have one become `Placed`, however the order
    /// ended.
    fn close_order(&mut self, node_pool: &str, at: EventPosition) -> Vec<OperationId> {
        let Some(open) = self.provisioning.orders.remove(node_pool) else { return Vec::new() };
        if let Some(until) = open.in_flight_until {
            self.note_call_in_flight(node_pool, until, at);
        }
        // A failed withdrawal has no purchase to back off, so this spaces its retries.
        if open.order.lowers_target() {
            self.note_call_in_flight(node_pool, at.now + self.periods(at.role).max_cloud_call_delay, at);
        }
        let has_machine =
            |id: &OperationId| self.provisioning.purchases.get(id).is_some_and(|purchase| purchase.machine.is_some());
        let (placed, rest): (Vec<OperationId>, Vec<OperationId>) =
            open.order.purchases.into_iter().partition(has_machine);
        placed.into_iter().for_each(|id| self.mark_placed(id, at));
        rest
    }

    fn mark_placed(&mut self, id: OperationId, at: EventPosition) {
        if let Some(purchase) = self.advance_purchase(id, |stage| *stage == Stage::Ordering, Stage::Placed, at) {
            let buy = purchase.spec.clone();
            self.note_replacement(buy.purpose, true);
            self.queue_scale_up_event(&buy);
        }
    }

    pub(crate) fn on_order_placed(&mut self, node_pool: &str, at: EventPosition) {
        self.cloud.clear_denied_backoff();
        self.close_order(node_pool, at).into_iter().for_each(|id| self.mark_placed(id, at));
    }

    pub(crate) fn on_order_unclear(&mut self, node_pool: &str, at: EventPosition) {
        let until = at.now + self.periods(at.role).max_cloud_call_delay;
        if let Some(open) = self.provisioning.orders.get_mut(node_pool) {
            open.in_flight_until = Some(until);
            open.unclear_replies = open.unclear_replies.saturating_add(1);
        }
    }

    pub(crate) fn on_order_dropped(&mut self, node_pool: &str, at: EventPosition) {
        let expected = self.provisioning.orders.get(node_pool).and_then(|open| open.order.expected_count).unwrap_or(0);
        for id in self.close_order(node_pool, at) {
            self.provisioning.purchases.entry(id).and_modify(|purchase| purchase.stage = Stage::Approved);
        }
        if self.inventory.node_pools.get(node_pool).is_some_and(|pool| pool.target > expected) {
            self.replan_unordered_purchases(UNKNOWN_MACHINES, at);
        }
    }

    pub(crate) fn on_order_failed(&mut self, node_pool: &str, failure: &Failure, at: EventPosition) {
        match self.provisioning.orders.get_mut(node_pool) {
            Some(open) if open.in_flight_until.is_some_and(|until| at.now < until) => {
                open.refusal = Some(failure.clone())
            }
            _ => self.close_order(node_pool, at).into_iter().for_each(|id| self.on_failed(id, failure, at)),
        }
    }

    pub(crate) fn on_cordoned(&mut self, id: OperationId, at: EventPosition) {
        if let Some(purchase) =
            self.provisioning.purchases.get_mut(&id).filter(|purchase| purchase.cordon == Cordon::NotYet)
        {
            purchase.cordon = Cordon::Since(at.now);
        }
    }

    pub(crate) fn on_cordon_lapsed(&mut self, id: OperationId, node: &str) {
        self.provisioning.purchases.entry(id).and_modify(|purchase| purchase.cordon = Cordon::Over);
        self.disruption.request_untaint(node.to_owned());
    }

    pub(crate) fn on_arrived(&mut self, id: OperationId, node: &str, steer: bool, at: EventPosition) {
        if let Some(purchase) = self.provisioning.purchases.get(&id).filter(|purchase| purchase.stage == Stage::Placed)
        {
            self.demands.record_start_time(&purchase.spec.size, at.now - purchase.since);
        }
        let steering = Stage::Steering { node: node.to_owned() };
        let Some(purchase) = self.advance_purchase(id, |stage| *stage == Stage::Placed, steering, at).cloned() else {
            return;
        };
        self.end_backoffs(&purchase.spec, at);
        if let Purpose::Replacement(replaced) = purchase.spec.purpose {
            self.set_eviction_dry_run_passed(replaced, false);
            self.prevent_repeat_replacement(replaced, at.now);
        }
        self.begin_trial(purchase, node, at);
        if !steer {
            self.on_steered(id, at);
        }
    }

    pub(crate) fn on_steered(&mut self, id: OperationId, at: EventPosition) {
        let Some(Stage::Steering { node }) =
            self.provisioning.purchases.get(&id).map(|purchase| purchase.stage.clone())
        else {
            return;
        };
        if let Some(purchase) = self.advance_purchase(id, |_| true, Stage::Landing { node: node.clone() }, at)
            && matches!(std::mem::replace(&mut purchase.cordon, Cordon::Over), Cordon::Since(_))
        {
            self.disruption.request_untaint(node);
        }
    }

    pub(crate) fn on_delivered(&mut self, id: OperationId, at: EventPosition) {
        for pod in self.end_purchase(id).iter().flat_map(|buy| &buy.pods) {
            self.record_missed_landing(pod, "the scheduler did not put it on the node provisioned for it", at);
        }
    }

    pub(crate) fn on_failed(&mut self, id: OperationId, failure: &Failure, at: EventPosition) {
        let Some(Purchase { spec: buy, stage, machine, .. }) = self.provisioning.purchases.get(&id).cloned() else {
            return;
        };
        if self.start_backoff(&buy, stage == Stage::Placed, failure, at) {
            buy.pods.iter().for_each(|pod| self.record_missed_landing(pod, &failure.detail, at));
        }
        match machine {
            Some(machine) if failure.kind != FailureKind::NotUsable => self.cloud.abandon_machine(machine),
            None if stage == Stage::Placed => self.cloud.abandon_count(&buy.node_pool),
            Some(_) | None => {}
        }
        self.provisioning.last_purchase.remove(&buy.pool);
        self.note_replacement(buy.purpose, false);
        if failure.kind != FailureKind::Void {
            self.queue_failure_event(&buy, failure);
        }
        self.abandon_purchase(id, &failure.detail, at);
    }

    /// Ends every purchase that has not been ordered.
    pub(crate) fn replan_unordered_purchases(&mut self, why: &str, at: EventPosition) {
        let unordered = self
            .provisioning
            .purchases
            .values()
            .filter(|purchase| matches!(purchase.stage, Stage::Proposed | Stage::Approved));
        for buy in unordered.map(|purchase| purchase.spec.clone()).collect::<Vec<_>>() {
            self.provisioning.last_purchase.remove(&buy.pool);
            self.abandon_purchase(buy.id, why, at);
        }
    }

    fn abandon_purchase(&mut self, id: OperationId, why: &str, at: EventPosition) {
        if let Some(Purpose::Replacement(replaced)) = self.end_purchase(id).map(|buy| buy.purpose) {
            self.on_aborted(replaced, &format!("its replacement could not be provisioned: {why}"), at);
        }
    }

    /// The purchase's pods that are still pending are planned again.
    pub(crate) fn end_purchase(&mut self, id: OperationId) -> Option<PurchaseSpec> {
        let buy = self.provisioning.purchases.remove(&id)?.spec;
        buy.pods.iter().for_each(|pod| self.replan_pod(pod));
        Some(buy)
    }

    pub(crate) fn on_dry_run_ended(&mut self, id: OperationId, at: EventPosition) {
        self.advance_purchase(id, |stage| *stage == Stage::Approved, Stage::WouldDo, at);
        self.end_dry_run_disruption(id);
        // The operation was proposed in a dry run that has since ended.
        if !self.is_dry_run() {
            self.forget_dry_run_operations();
        }
    }

    pub(crate) fn forget_dry_run_operations(&mut self) {
        self.disruption.forget_dry_run_removals(None);
        self.end_dry_run_purchases(|_| true);
    }

    pub(crate) fn forget_unneeded_dry_run_purchases(&mut self) {
        self.end_dry_run_purchases(|buy| {
            buy.pods.is_empty() && !matches!(buy.purpose, Purpose::MinNodes | Purpose::SpareCapacity)
        });
    }

    fn end_dry_run_purchases(&mut self, is_over: impl Fn(&PurchaseSpec) -> bool) {
        let ended = self
            .provisioning
            .purchases
            .values()
            .filter(|purchase| purchase.stage == Stage::WouldDo && is_over(&purchase.spec));
        for id in ended.map(|purchase| purchase.spec.id).collect::<Vec<_>>() {
            self.end_purchase(id);
        }
    }
}

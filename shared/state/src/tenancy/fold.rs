//! Folds into the ledger the events of the other state machines.

use std::collections::BTreeSet;

use loadline_types::{
    Kind, Namespace, Node, NodePool, Object, Period, Placement, Pod, Readiness, WaitReason,
    tenant::{Tenant, TenantId, TenantStatus},
};

use super::{
    Estimate, Tenancy,
    accrual::{Accrued, HOUR},
    changes::Changes,
    meters::BillingRule,
    start_of_month,
};
use crate::{Event, Record, Role, State};

/// A longer silence of every service is a gap in the record.
const LONGEST_SILENCE: Period = Period::mins(5);

impl State {
    pub(crate) fn tenancy_before_message(&mut self, record: &Record) {
        let (then, longest) = (self.tenancy.now(), self.settings(Role::PodObserver).periods.stale.max(LONGEST_SILENCE));
        self.tenancy.ledger.advance(record.now, self.cloud.has_been_listed() && record.now - then <= longest);
        if record.now > then && record.now.0 / HOUR.as_millis() != then.0 / HOUR.as_millis() {
            self.tenancy.workload_peaks.forget_deleted(record.now);
            // A new month may have begun, with a new budget for the pods that are over theirs.
            if self.pending_reasons().values().any(|known| known.wait.reason == WaitReason::OverBudget) {
                self.changed = record.seq;
            }
        }
    }

    /// Runs before the event is folded, while the state still has the old objects. Pods go to
    /// [`Self::before_pod_change`] instead.
    pub(crate) fn tenancy_before_event(&mut self, event: &Event) {
        let (cluster, changes) = (&self.cluster, &mut self.tenancy.changes);
        match event {
            Event::Seen(Object::Node(node)) => self.before_node_change(&node.name, Some(node)),
            Event::ObjectDeleted(Kind::Node, name) => self.before_node_change(name, None),
            Event::NodePoolSeen(pool) => self.before_node_pool_change(&pool.name, Some(pool)),
            Event::NodePoolGone(name) => self.before_node_pool_change(name, None),
            Event::Seen(Object::Tenant(tenant)) => self.before_tenant_change(tenant),
            Event::ObjectDeleted(Kind::Tenant, _) => {
                (changes.claims, changes.pricing) = (true, true);
                self.replan_pods_over_budget();
            }
            Event::Seen(Object::Namespace(Namespace { name, .. })) | Event::ObjectDeleted(Kind::Namespace, name) => {
                changes.namespaces.insert(name.clone());
            }
            Event::Seen(Object::Pool(pool)) => {
                changes.pricing |=
                    cluster.pools.get(&pool.name).is_none_or(|known| known.generation != pool.generation);
            }
            Event::Seen(Object::Catalog(_)) | Event::ObjectDeleted(Kind::Pool | Kind::Catalog, _) => {
                changes.pricing = true
            }
            Event::Seen(Object::Claim(_) | Object::Volume(_) | Object::NodeDrivers(_)) => {
                self.tenancy.admissions.capacity_changed_seq = self.seq;
            }
            Event::Sizes { capabilities, .. } => {
                changes.pricing = true;
                self.tenancy.ledger.monthly_cap = HOUR.times(capabilities.monthly_hours.into());
                if *capabilities != self.inventory.capabilities {
                    self.tenancy.meters.relink(cluster, capabilities);
                }
            }
            Event::Seen(Object::DaemonSet(set)) => self.note_daemon_set(set.key.namespace()),
            Event::Approved { purchases, .. } => {
                for id in purchases {
                    self.note_approval(*id);
                    self.open_reservation(*id);
                }
            }
            // A checkpoint of an earlier release has no baselines.
            Event::BecameLeader { .. } => self.tenancy.meters.note_payers(self.tenancy.meters.all.keys(), changes),
            _ => {}
        }
    }

    pub(crate) fn tenancy_after_message(&mut self, role: Role) {
        let tenancy = &mut self.tenancy;
        let Changes { pricing, claims, namespaces, tenants } = std::mem::take(&mut tenancy.changes);
        tenancy.changes.tenants = tenants;
        let moved = namespaces.iter().map(|name| Some(name.as_str())).chain(claims.then_some(None));
        for namespace in moved {
            let nodes = tenancy.loads.reassign(&mut tenancy.ledger, &self.cluster.tenants, namespace);
            nodes.iter().for_each(|node| tenancy.meters.touch_node(node));
        }
        if pricing {
            tenancy.meters.update_pricing(&self.cluster, &self.inventory);
            tenancy.admissions.queues.values_mut().for_each(|queue| queue.price = None);
        }
        if pricing || !namespaces.is_empty() {
            tenancy.admissions.capacity_changed_seq = self.seq;
        }
        // Pods affect no budget reservation, and most messages are about pods.
        let affects_reservations = role != Role::PodObserver;
        if affects_reservations {
            self.update_reservations();
        }
        let Tenancy { ledger, loads, meters, changes, reservations, .. } = &mut self.tenancy;
        let dirty = meters.dirty.clone();
        meters.note_payers(&dirty, changes);
        meters.settle(ledger, loads, &self.cluster, &self.inventory);
        meters.note_payers(&dirty, changes);
        if affects_reservations {
            reservations
                .values()
                .flat_map(|reservation| &reservation.shares)
                .for_each(|(tenant, _)| _ = changes.touch(tenant));
            self.end_reservations();
        }
        self.apply_activity(pricing || !namespaces.is_empty());
    }

    pub(crate) fn before_pod_change(&mut self, old: Option<&Pod>, new: Option<&Pod>) {
        fn counted_fields(pod: &Pod) -> impl PartialEq {
            (&pod.uid, pod.node(), pod.terminating.is_some(), pod.budget_gated)
        }
        let runs = |pod: &&Pod| pod.node().is_some() && pod.terminating.is_none();
        let ran = old.filter(runs).is_some_and(|old| new.is_some_and(|new| new.uid == old.uid));
        let started = new.filter(runs).filter(|_| !ran);
        if let Some(pod) = started {
            self.note_binding(pod);
        }
        let tenancy = &mut self.tenancy;
        let same = old.map(counted_fields) == new.map(counted_fields);
        let details = |pod: &Pod| (pod.shape, pod.placement == Placement::Gated);
        if same && old.map(details) == new.map(details) {
            return;
        }
        tenancy.loads.update(&mut tenancy.ledger, &self.cluster, old, new);
        if let Some(old) = old {
            let is_ready = |node| self.cluster.nodes.get(node).is_some_and(|node| node.readiness == Readiness::Ready);
            let completed = new.is_none() && old.terminating.is_none() && old.node().is_some_and(is_ready);
            tenancy.count_pod(&self.cluster, old, -1, completed);
            if let Some(shape) = self.cluster.shape(old.shape).filter(|_| old.node().is_some() && !same) {
                tenancy.changes.touch(self.cluster.tenant_of(shape)).lost_pods = true;
            }
            if !same && old.node().is_none() {
                tenancy.admissions.forget(&old.key);
            }
        }
        new.into_iter().for_each(|new| tenancy.count_pod(&self.cluster, new, 1, false));
        if let Some((pod, shape)) = started.and_then(|pod| Some((pod, self.cluster.shape(pod.shape)?))) {
            tenancy.workload_peaks.note_shape(pod.shape, shape);
        }
        old.into_iter().for_each(|old| tenancy.admissions.drop_queue_if_empty(old.shape));
        if old.into_iter().chain(new).any(|pod| pod.node().is_some()) {
            tenancy.admissions.capacity_changed_seq = self.seq;
        }
    }

    fn before_node_change(&mut self, name: &str, new: Option<&Node>) {
        let old = self.cluster.nodes.get(name).map(AsRef::as_ref);
        self.tenancy.meters.node_changed(old, new, &self.inventory.capabilities);
        self.tenancy.admissions.capacity_changed_seq = self.seq;
        if old.is_none() {
            let unpriced = self.tenancy.admissions.queues.values_mut().filter(|it| it.price == Some(Estimate::Unknown));
            unpriced.for_each(|queue| queue.price = None);
        }
    }

    fn before_node_pool_change(&mut self, name: &str, new: Option<&NodePool>) {
        let (capabilities, hour) = (&self.inventory.capabilities, self.settings(Role::Sizer).periods.billing_hour);
        let rule = BillingRule { unit: capabilities.bills_by_hour.then_some(hour), minimum: capabilities.least_billed };
        let old = self.inventory.node_pools.get(name).map(AsRef::as_ref);
        self.tenancy.changes.pricing |= old.is_none();
        let Tenancy { meters, changes, .. } = &mut self.tenancy;
        let kept: BTreeSet<&String> = new.iter().flat_map(|pool| &pool.machines).map(|machine| &machine.id).collect();
        let machines = old.iter().flat_map(|pool| &pool.machines).map(|machine| &machine.id);
        meters.note_payers(machines.filter(|id| !kept.contains(id)), changes);
        self.tenancy.meters.pool_changed(&mut self.tenancy.ledger, old, new, rule);
    }

    fn before_tenant_change(&mut self, tenant: &Tenant) {
        let known = self.cluster.tenants.named(&tenant.name).cloned();
        if known.as_ref().is_none_or(|known| !known.has_same_claims(tenant)) {
            (self.tenancy.changes.claims, self.tenancy.changes.pricing) = (true, true);
        }
        if let Some(status) = &tenant.status
            && known.as_ref().is_none_or(|known| known.status.as_ref().is_none_or(|old| old.as_of < status.as_of))
        {
            self.resume_spending(&tenant.id, status, known.is_none());
        }
        if known.is_none_or(|known| known.generation != tenant.generation) {
            self.tenancy.changes.touch(&tenant.id).spec_changed = true;
            self.replan_pods_over_budget();
        }
    }

    /// A `Tenant`'s status knows more than the ledger only if the journal was lost, or restored from an older copy.
    fn resume_spending(&mut self, id: &TenantId, status: &TenantStatus, first: bool) {
        let ledger = &mut self.tenancy.ledger;
        let (now, began, month) = (ledger.now, ledger.began.unwrap_or_default(), start_of_month(ledger.now, 0));
        let spent = if status.as_of >= month { status.spent } else { Default::default() };
        let spending = &mut ledger.account(id).spending;
        spending.settle(now);
        if first && status.as_of < began {
            // Its nodes have run on since the status was written.
            spending.sum.whole += spent + Accrued::of(status.rate, began - status.as_of.max(month));
        } else {
            spending.sum.whole = spending.sum.whole.max(spent);
        }
    }

    fn replan_pods_over_budget(&mut self) {
        self.replan_pods_if(|wait| matches!(wait.reason, WaitReason::OverBudget | WaitReason::OverLimit));
    }
}

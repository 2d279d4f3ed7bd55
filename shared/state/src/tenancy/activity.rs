//! What a message has done to each tenant, and what follows from it once the rates are settled.

use std::collections::BTreeSet;

use loadline_types::{Money, Period, Pod, PodRole, Shape, WorkloadKey, tenant::TenantId};

use super::{Tenancy, own_rate::OwnRate, workload_peaks::workload_of};
use crate::{OpId, Purpose, State};

/// How long after a change to a DaemonSet its new pods are taken to come from that, and not from new nodes.
const DAEMON_SET_ROLLOUT: Period = Period::mins(5);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Activity {
    /// It asked for more than it had.
    pub(super) grew: bool,
    pub(super) lost_pods: bool,
    /// Its `Tenant` has a new spec, by which its whole rate is judged.
    pub(super) edited: bool,
    /// The dearest of the nodes whose price was split anew.
    pub(super) node_price: Money,
    /// Those whose peaks wait to see whether it is within its budget.
    pub(super) workload_peaks: BTreeSet<WorkloadKey>,
}

impl State {
    pub(super) fn note_daemon_set(&mut self, namespace: &str) {
        let (ledger, tenant) = (&mut self.tenancy.ledger, self.cluster.tenants.of_namespace(namespace));
        let until = ledger.now + DAEMON_SET_ROLLOUT;
        ledger.account(tenant).daemons_change_until = until;
    }

    /// Before the pod is counted on its node.
    pub(super) fn note_binding(&mut self, pod: &Pod) {
        let Some(shape) = self.cluster.shape(pod.shape) else { return };
        let (tenancy, tenant) = (&mut self.tenancy, self.cluster.tenant_of(shape));
        let now = tenancy.ledger.now;
        let grew = if shape.role == PodRole::Mirror || self.cluster.has_daemon_set_of(shape) {
            tenancy.ledger.accounts.get(tenant).is_some_and(|account| now < account.daemons_change_until)
        } else {
            !tenancy.workload_peaks.has_lost(pod.shape, shape, now)
        };
        tenancy.changes.of(tenant).grew |= grew;
    }

    pub(super) fn note_approval(&mut self, id: OpId) {
        let Some(buy) = self.provisioning.purchases().get(&id).map(|purchase| &purchase.buy) else { return };
        let (cluster, tenancy) = (&self.cluster, &mut self.tenancy);
        let replaces = |pod| {
            let pod = cluster.pod(pod).and_then(|pod| Some((pod.shape, cluster.shape(pod.shape)?)));
            pod.is_some_and(|(id, shape)| tenancy.workload_peaks.has_lost(id, shape, tenancy.ledger.now))
        };
        let same =
            matches!(buy.purpose, Purpose::Replacement(_)) || !buy.pods.is_empty() && buy.pods.iter().all(replaces);
        buy.payers.keys().for_each(|tenant| tenancy.changes.of(tenant).grew |= !same);
    }

    /// `new_terms` is a change of prices or of who pays, which no tenant is spared.
    pub(super) fn follow_activity(&mut self, new_terms: bool) {
        for (id, mut activity) in std::mem::take(&mut self.tenancy.changes.tenants) {
            activity.grew |= new_terms;
            self.follow_tenant(&id, &activity);
        }
        self.tenancy.has_seen_all |= self.cloud.known() && self.all_fresh_until().is_some();
    }

    fn follow_tenant(&mut self, id: &TenantId, activity: &Activity) {
        let Some(account) = self.tenancy.ledger.accounts.get(id) else { return };
        let counts = !account.baseline.excused || self.is_within_caps(id);
        let tenancy = &mut self.tenancy;
        let now = tenancy.ledger.now;
        let account = tenancy.ledger.account(id);
        let (billed, weight) = (account.spending.rate, account.weight());
        let rate = billed + account.held;

        // Pods that fill idle room do not raise the rate, and yet they make that room the tenant's own.
        let anew = activity.edited || !tenancy.has_seen_all || weight > account.baseline.weight;
        let own =
            account.own_rate.filter(|_| !anew).map_or(OwnRate::all_of(rate), |own| own.follow(rate, activity, now));
        account.own_rate = Some(own);
        account.unasked.change((billed - own.most).max(Money::ZERO) - account.unasked.rate, now);
        if counts {
            account.baseline.raise(billed, weight, activity.node_price);
            activity.workload_peaks.iter().for_each(|family| tenancy.workload_peaks.raise_peak(family));
        }
    }
}

impl Tenancy {
    /// After an exception the peak waits for the end of the message, when it is known whether the tenant can pay.
    pub(super) fn raise_peak(&mut self, tenant: &TenantId, shape: &Shape) {
        let Some((family, _)) = workload_of(shape) else { return };
        if self.ledger.accounts.get(tenant).is_some_and(|account| account.baseline.excused) {
            self.changes.of(tenant).workload_peaks.insert(family);
        } else {
            self.workload_peaks.raise_peak(&family);
        }
    }
}

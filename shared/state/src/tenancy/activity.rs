//! Notes how a message affects each tenant, and then updates the tenant's baseline and its own rate.

use loadline_types::{Money, Period, Pod, PodRole, tenant::TenantId};

use super::{changes::Activity, own_rate::OwnRate};
use crate::{OperationId, Purpose, State};

/// How long after a change to a DaemonSet its new pods are taken to come from that, and not from new nodes.
const DAEMON_SET_ROLLOUT: Period = Period::mins(5);

impl State {
    pub(super) fn note_daemon_set(&mut self, namespace: &str) {
        let (ledger, tenant) = (&mut self.tenancy.ledger, self.cluster.tenants.of_namespace(namespace));
        let until = ledger.now + DAEMON_SET_ROLLOUT;
        ledger.account(tenant).daemons_change_until = until;
    }

    /// Must run before the pod is counted on its node.
    pub(super) fn note_binding(&mut self, pod: &Pod) {
        let Some(shape) = self.cluster.shape(pod.shape) else { return };
        let (tenancy, tenant) = (&mut self.tenancy, self.cluster.tenant_of(shape));
        let now = tenancy.ledger.now;
        let grew = if shape.role == PodRole::Mirror || self.cluster.has_daemon_set_of(shape) {
            tenancy.ledger.accounts.get(tenant).is_some_and(|account| now < account.daemons_change_until)
        } else {
            !tenancy.workload_peaks.has_lost(pod.shape, shape, now)
        };
        tenancy.changes.touch(tenant).grew |= grew;
    }

    pub(super) fn note_approval(&mut self, id: OperationId) {
        let Some(buy) = self.provisioning.purchases().get(&id).map(|purchase| &purchase.spec) else { return };
        let (cluster, tenancy) = (&self.cluster, &mut self.tenancy);
        let replaces = |pod| {
            let pod = cluster.pod(pod).and_then(|pod| Some((pod.shape, cluster.shape(pod.shape)?)));
            pod.is_some_and(|(id, shape)| tenancy.workload_peaks.has_lost(id, shape, tenancy.ledger.now))
        };
        let same =
            matches!(buy.purpose, Purpose::Replacement(_)) || !buy.pods.is_empty() && buy.pods.iter().all(replaces);
        buy.payers.keys().for_each(|tenant| tenancy.changes.touch(tenant).grew |= !same);
    }

    /// `pricing_changed` means that prices or payers have changed, which counts as growth for every affected tenant.
    pub(super) fn apply_activity(&mut self, pricing_changed: bool) {
        for (id, mut activity) in std::mem::take(&mut self.tenancy.changes.tenants) {
            activity.grew |= pricing_changed;
            self.apply_tenant_activity(&id, &activity);
        }
        if !self.tenancy.has_seen_all {
            self.tenancy.has_seen_all = self.cloud.has_been_listed() && self.watch_cache_fresh_until().is_some();
        }
    }

    fn apply_tenant_activity(&mut self, id: &TenantId, activity: &Activity) {
        let Some(account) = self.tenancy.ledger.accounts.get(id) else { return };
        let counts = !account.baseline.excused || self.is_within_caps(id);
        let tenancy = &mut self.tenancy;
        let now = tenancy.ledger.now;
        let account = tenancy.ledger.account(id);
        let (billed, weight) = (account.spending.rate, account.weight());
        let rate = billed + account.reserved;

        // Pods that fill idle capacity do not raise the rate, but they make that capacity the tenant's own.
        let restart = activity.spec_changed || !tenancy.has_seen_all || weight > account.baseline.weight;
        let own =
            account.own_rate.filter(|_| !restart).map_or(OwnRate::all_of(rate), |own| own.updated(rate, activity, now));
        account.own_rate = Some(own);
        account
            .involuntary_spending
            .change((billed - own.max).max(Money::ZERO) - account.involuntary_spending.rate, now);
        if counts {
            account.baseline.raise(billed, weight, activity.node_price);
            activity.workload_peaks.iter().for_each(|workload| tenancy.workload_peaks.raise_peak(workload));
        }
    }
}

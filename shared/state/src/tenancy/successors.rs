//! Which pods may exceed a budget or a limit because they replace others.

use std::collections::BTreeMap;

use loadline_types::{
    PodRole, PodShape, WorkloadKey,
    tenant::{TenantId, weight},
};

use super::{
    Queue,
    workload_peaks::{PodTotals, workload_of},
};
use crate::{Role, State};

/// Decides which pods replace one that their workload has lost or is rolling over. Ask for each pod once, the most
/// deserving first.
pub struct Successors<'a> {
    state: &'a State,
    count_unbound: bool,
    given: BTreeMap<WorkloadKey, BTreeMap<&'a str, PodTotals>>,
    /// The weight that each tenant may still add.
    left: BTreeMap<&'a TenantId, i64>,
}

impl<'a> Successors<'a> {
    /// For one tenant's gated pods, which come after the pods that are already past the gate.
    pub fn at_the_gate(state: &'a State, queues: &[(&'a PodShape, &Queue)]) -> Self {
        let mut successors = Self { count_unbound: true, ..Self::waiting(state) };
        for (shape, queue) in queues.iter().filter(|(shape, _)| shape.role == PodRole::Workload) {
            successors.take(shape, queue.ungated);
        }
        successors
    }

    /// For pending pods.
    pub fn waiting(state: &'a State) -> Self {
        Self { state, count_unbound: false, given: BTreeMap::new(), left: BTreeMap::new() }
    }

    /// Whether one more pod of this shape may exceed its tenant's budget and limits.
    pub fn excuses(&mut self, shape: &'a PodShape) -> bool {
        if self.state.is_exempt(shape) {
            return true;
        }
        // The nodes, and not the tenant, decide how many pods a DaemonSet has.
        if self.state.cluster.has_daemon_set_of(shape) {
            return self.claim(shape, 1).is_some();
        }
        let excused = *self.left(shape) >= 0 && self.claim(shape, 0).is_some();
        self.take(shape, excused.into());
        excused
    }

    fn left(&mut self, shape: &'a PodShape) -> &mut i64 {
        let (state, tenant) = (self.state, self.state.cluster.tenant_of(shape));
        self.left.entry(tenant).or_insert_with(|| {
            let account = state.tenancy.ledger.accounts.get(tenant);
            let left = account.map_or(0, |account| account.baseline.max_weight().saturating_sub(account.weight()));
            let without_daemon_set =
                state.daemon_pods(tenant).filter(|(shape, _)| !state.cluster.has_daemon_set_of(shape));
            without_daemon_set
                .fold(left, |left, (shape, pods)| left.saturating_sub(weight(&shape.requests).saturating_mul(pods)))
        })
    }

    fn take(&mut self, shape: &'a PodShape, pods: i64) {
        let left = self.left(shape);
        *left = left.saturating_sub(weight(&shape.requests).saturating_mul(pods));
    }

    /// `extra_pods` is how many pods a controller may have beyond its peak.
    fn claim(&mut self, shape: &'a PodShape, extra_pods: i64) -> Option<()> {
        let (key, name) = workload_of(shape)?;
        let workload = self.state.tenancy.workload_peaks.get(&key)?;
        let (peak, states) = (workload.peak(self.state.tenancy.now()), 1 + usize::from(self.count_unbound));
        let given = self.given.entry(key).or_default();
        let counted =
            workload.by_controller.values().flat_map(|controller| &controller[..states]).chain(given.values());
        let all: i64 = counted.map(|totals| totals.pods).sum();
        let given = given.entry(name).or_default();
        let mut own = *given;
        workload
            .by_controller
            .get(name)
            .iter()
            .flat_map(|controller| &controller[..states])
            .for_each(|it| own.add(it.pods, it.weight));
        // A rollout may double the pods for a while, and may raise their requests by at most one pod's.
        let most = peak.weight.saturating_add(peak.weight / peak.pods.max(1));
        let lighter = own.weight.saturating_add(weight(&shape.requests)) <= most;
        (own.pods < peak.pods + extra_pods && lighter && all < 2 * peak.pods)
            .then(|| given.add(1, weight(&shape.requests)))
    }
}

impl State {
    /// Goes by the namespace alone, since whoever creates a pod chooses all the rest.
    pub fn is_exempt(&self, shape: &PodShape) -> bool {
        self.settings(Role::QuotaGate).exempt_namespaces.contains(&shape.namespace)
    }
}

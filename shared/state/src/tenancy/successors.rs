//! Which pods may pass a budget or a limit because they replace others.

use std::collections::BTreeMap;

use loadline_types::{
    PodRole, Shape, WorkloadKey,
    tenant::{TenantId, weight},
};

use super::{
    Queue,
    workload_peaks::{Bulk, workload_of},
};
use crate::{Role, State};

/// Hands out the places that workloads have lost or are rolling over. Ask for each pod once, the most deserving first.
pub struct Successors<'a> {
    state: &'a State,
    count_loose: bool,
    given: BTreeMap<WorkloadKey, BTreeMap<&'a str, Bulk>>,
    /// The weight that each tenant may still add.
    left: BTreeMap<&'a TenantId, i64>,
}

impl<'a> Successors<'a> {
    /// For one tenant's pods at the gate, which stand behind those that its queues have let through.
    pub fn at_the_gate(state: &'a State, queues: &[(&'a Shape, &Queue)]) -> Self {
        let mut successors = Self { count_loose: true, ..Self::waiting(state) };
        for (shape, queue) in queues.iter().filter(|(shape, _)| shape.role == PodRole::Ordinary) {
            successors.take(shape, queue.loose);
        }
        successors
    }

    /// For pods that wait for a node.
    pub fn waiting(state: &'a State) -> Self {
        Self { state, count_loose: false, given: BTreeMap::new(), left: BTreeMap::new() }
    }

    /// Whether a further pod of this shape may pass its tenant's budget and limits.
    pub fn excuses(&mut self, shape: &'a Shape) -> bool {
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

    fn left(&mut self, shape: &'a Shape) -> &mut i64 {
        let (state, tenant) = (self.state, self.state.cluster.tenant_of(shape));
        self.left.entry(tenant).or_insert_with(|| {
            let account = state.tenancy.ledger.accounts.get(tenant);
            let left = account.map_or(0, |account| account.baseline.most_weight().saturating_sub(account.weight()));
            let strays = state.daemon_pods(tenant).filter(|(shape, _)| !state.cluster.has_daemon_set_of(shape));
            strays.fold(left, |left, (shape, pods)| left.saturating_sub(weight(&shape.requests).saturating_mul(pods)))
        })
    }

    fn take(&mut self, shape: &'a Shape, pods: i64) {
        let left = self.left(shape);
        *left = left.saturating_sub(weight(&shape.requests).saturating_mul(pods));
    }

    /// `spare` is how many pods a controller may have beyond its peak.
    fn claim(&mut self, shape: &'a Shape, spare: i64) -> Option<()> {
        let (key, name) = workload_of(shape)?;
        let family = self.state.tenancy.workload_peaks.get(&key)?;
        let (peak, kinds) = (family.peak(self.state.tenancy.now()), 1 + usize::from(self.count_loose));
        let given = self.given.entry(key).or_default();
        let counted = family.members.values().flat_map(|member| &member[..kinds]).chain(given.values());
        let all: i64 = counted.map(|bulk| bulk.pods).sum();
        let given = given.entry(name).or_default();
        let mut own = *given;
        family.members.get(name).iter().flat_map(|member| &member[..kinds]).for_each(|it| own.add(it.pods, it.weight));
        // A rollout may double the pods for a while, and may raise their requests by at most one pod's.
        let most = peak.weight.saturating_add(peak.weight / peak.pods.max(1));
        let lighter = own.weight.saturating_add(weight(&shape.requests)) <= most;
        (own.pods < peak.pods + spare && lighter && all < 2 * peak.pods).then(|| given.add(1, weight(&shape.requests)))
    }
}

impl State {
    /// By the namespace alone, since whoever creates a pod chooses all the rest.
    pub fn is_exempt(&self, shape: &Shape) -> bool {
        self.settings(Role::QuotaGate).exempt_namespaces.contains(&shape.namespace)
    }
}

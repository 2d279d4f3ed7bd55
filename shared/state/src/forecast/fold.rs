//! Measures each pool's load as pods come and go, and adds it to the pool's history as each slot ends.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use loadline_types::{KeepReason, Key, Load, Money, Period, Pod, PodRole, Resources, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Outlook, PoolHistory, SLOTS_PER_DAY,
    history::{Outcome, Rise},
};
use crate::{Periods, Role, State};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub(crate) struct Forecasts {
    /// The slot under way, and the length that slots are counted in.
    slot: i64,
    slot_length: Period,
    pools: BTreeMap<String, PoolForecast>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
struct PoolForecast {
    history: Arc<PoolHistory>,
    outlook: Outlook,
    /// How far the load is above its lowest point in this slot, and the most that it has been.
    above: Rise,
    peak: Rise,
    /// The pods that loadline has evicted or detached in this slot. Their successors are no rise.
    evicted: Rise,
}

/// A pool's nodes and pods at the end of a slot.
#[derive(Default)]
struct Census {
    nodes: u64,
    load: Load,
    daemons: Load,
    outcome: Outcome,
}

impl Rise {
    fn plus(self, other: Self) -> Self {
        Self { pods: self.pods.saturating_add(other.pods), load: self.load + other.load }
    }

    fn minus(self, other: Self) -> Self {
        Self { pods: self.pods.saturating_sub(other.pods), load: self.load - other.load }
    }
}

impl Periods {
    /// The length of one slot of a history.
    pub fn slot(&self) -> Period {
        Period::millis((self.day.as_millis() / SLOTS_PER_DAY).max(1))
    }

    pub fn slot_of(&self, at: Timestamp) -> i64 {
        at.0.div_euclid(self.slot().as_millis())
    }

    pub fn start_of_slot(&self, slot: i64) -> Timestamp {
        Timestamp(0) + self.slot().times(slot)
    }
}

impl Forecasts {
    pub(crate) fn forget_pool(&mut self, pool: &str) {
        self.pools.remove(pool);
    }
}

impl State {
    pub fn history(&self, pool: &str) -> Option<&PoolHistory> {
        self.forecasts.pools.get(pool).map(|forecast| forecast.history.as_ref())
    }

    pub fn outlook(&self, pool: &str) -> &Outlook {
        static CALM: Outlook = Outlook::Calm;
        self.forecasts.pools.get(pool).map_or(&CALM, |forecast| &forecast.outlook)
    }

    pub(crate) fn track_arrival(&mut self, known: Option<&Pod>, pod: &Pod) {
        let was_bound = known.is_some_and(|known| known.uid == pod.uid && known.node().is_some());
        // The first listing shows pods that have long been there.
        if !was_bound && self.fresh_until(Role::PodObserver).is_some() {
            self.measure(self.pool_and_size(pod), |forecast, pod| {
                forecast.above = forecast.above.plus(pod);
                if forecast.above.load.size() > forecast.peak.load.size() {
                    forecast.peak = forecast.above;
                }
            });
        }
    }

    pub(crate) fn track_departure(&mut self, pod: &Pod) {
        self.measure(self.pool_and_size(pod), |forecast, pod| forecast.above = forecast.above.minus(pod));
    }

    /// So that the forecast does not take the successor of an evicted pod for new demand.
    pub(crate) fn expect_successor(&mut self, key: &Key) {
        let found = self.cluster.pod(key).and_then(|pod| self.pool_and_size(pod));
        self.measure(found, |forecast, pod| forecast.evicted = forecast.evicted.plus(pod));
    }

    fn measure(&mut self, found: Option<(String, Rise)>, change: impl FnOnce(&mut PoolForecast, Rise)) {
        if let Some((pool, pod)) = found {
            change(self.forecasts.pools.entry(pool).or_default(), pod);
        }
    }

    /// `None` for a pod that no room is kept for: one that never gets a node bought, or needs a device.
    fn pool_and_size(&self, pod: &Pod) -> Option<(String, Rise)> {
        let node = self.cluster.nodes.get(pod.node()?)?;
        let shape = self.cluster.shape(pod.shape).filter(|it| it.role == PodRole::Workload && !it.is_expendable())?;
        let pool = self.inventory.owner_of(&self.cluster, node)?;
        let needs_device = shape.requests.iter().any(|(name, _)| Resources::is_extended(name));
        (!needs_device).then(|| (pool.name.clone(), Rise { pods: 1, load: Load::of(&shape.requests) }))
    }

    /// Ends the slot under way if its time is over. Returns true if scale-down should be reviewed because of it.
    pub(crate) fn end_slot_if_over(&mut self, now: Timestamp) -> bool {
        let periods = self.periods(Role::PodObserver);
        let (slot, is_listed) = (periods.slot_of(now), self.fresh_until(Role::PodObserver).is_some());
        if self.forecasts.slot_length != periods.slot() {
            self.forecasts = Forecasts { slot, slot_length: periods.slot(), ..Forecasts::default() };
        }
        if slot <= self.forecasts.slot || !is_listed {
            return false;
        }
        let ended = std::mem::replace(&mut self.forecasts.slot, slot)..slot;
        let mut has_changed = false;
        for (pool, census) in self.census() {
            let forecast = self.forecasts.pools.entry(pool).or_default();
            let [above, peak, evicted] =
                [&mut forecast.above, &mut forecast.peak, &mut forecast.evicted].map(std::mem::take);
            let (history, rise) = (Arc::make_mut(&mut forecast.history), peak.minus(evicted));
            let outcome = Outcome { expected_rise: forecast.outlook != Outlook::Calm, ..census.outcome };
            history.record(ended.clone(), census.load + (rise.load - above.load), rise, outcome);
            if census.nodes > 0 {
                history.daemons = census.daemons.scaled(1, census.nodes);
                history.node_price =
                    Money::from_millionths(census.outcome.cost.millionths() / census.nodes.cast_signed());
            }
            let before = std::mem::replace(&mut forecast.outlook, history.outlook());
            has_changed |= before != forecast.outlook;
        }
        self.disruption.forget_moves_before(now + periods.day.times(-1));
        let is_weighed = |reason| matches!(reason, KeepReason::EvictionCost | KeepReason::Waiting);
        has_changed || self.kept().values().any(|keep| is_weighed(keep.reason))
    }

    fn census(&self) -> Vec<(String, Census)> {
        let cluster = &self.cluster;
        let mut pools: BTreeMap<&str, Census> = cluster.pools.keys().map(|name| (&**name, Census::default())).collect();
        // This map is never iterated, so hash order cannot affect the state.
        let mut pool_by_node = HashMap::new();
        for node in cluster.nodes.values() {
            let Some(pool) = self.inventory.owner_of(cluster, node) else { continue };
            let census = pools.entry(&pool.name).or_default();
            let price = self.inventory.size_of(node).and_then(|size| self.inventory.price(cluster, size));
            census.nodes += 1;
            census.outcome.cost += price.unwrap_or_default();
            if self.kept().get(&node.name).is_some_and(|keep| keep.reason == KeepReason::Forecast) {
                census.outcome.kept += price.unwrap_or_default();
            }
            pool_by_node.insert(node.name.as_str(), pool.name.as_str());
        }
        let loads: BTreeMap<_, _> = (cluster.shapes().filter(|(_, shape, _)| !shape.is_expendable()))
            .map(|(id, shape, _)| (id, (shape.role, Load::of(&shape.requests))))
            .collect();
        for pod in cluster.pods().filter(|pod| !pod.is_terminating_or_released()) {
            let census = pod.node().and_then(|node| pools.get_mut(pool_by_node.get(node)?));
            match census.zip(loads.get(&pod.shape)) {
                Some((census, (PodRole::Workload, load))) => census.load = census.load + *load,
                Some((census, (_, load))) => census.daemons = census.daemons + *load,
                None => {}
            }
        }
        pools.into_iter().map(|(name, census)| (name.to_owned(), census)).collect()
    }
}

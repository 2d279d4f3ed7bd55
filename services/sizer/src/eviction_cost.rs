//! Weighs a disruption's evictions against its saving, for as long as that saving is likely to last.
//!
//! Room that has been idle for an hour is likely to stay idle for another, unless the forecast says otherwise. So a
//! disruption is due once its saving would have paid for it by now.

use std::collections::{BTreeMap, HashMap};

use loadline_planner::PlannedDisruption;
use loadline_state::{
    State,
    forecast::{PoolHistory, SLOTS_PER_DAY, SLOTS_PER_HOUR},
};
use loadline_types::{Host, Load, Money, Period, PodRole, Snapshot};

use crate::{pass::SizerPass, sizing};

const HOUR: Period = Period::mins(60);
/// A node counts as unneeded, and new pods avoid it, if its saving would pay for it within so many slots.
const WITHIN_REACH: i64 = 3 * SLOTS_PER_HOUR;
/// Each time that a workload has been moved in the last day multiplies the cost of moving it by this.
const AGAIN: i64 = 4;
/// Pods do not pack perfectly, so the load is taken to fit only in this percentage of a pool's capacity.
const PACKABLE: u64 = 85;
/// A node is of the wrong size if the best one would carry the same pods for at most this percentage of its price.
const WRONG_SIZE: i64 = 85;

/// A node is well used if the best size would cost this percentage of its price for the same pods, or more.
const WELL_USED: i64 = 80;
/// More than any disruption saves.
const NEVER: Money = Money::from_millionths(1_000_000_000_000);

/// By node. It has only the nodes whose evictions have a cost.
pub(crate) struct EvictionCosts<'a> {
    nodes: BTreeMap<&'a str, NodeCost>,
    within_reach: Period,
}

struct NodeCost {
    /// What evicting its pods costs.
    cost: Money,
    /// How long the pool could already have done without it.
    idle_for: Period,
    /// When the forecast expects the pool to need its room again.
    needed_in: Option<Period>,
}

/// The ordinary pods of a node.
#[derive(Clone, Copy, Default)]
struct Residents {
    load: Load,
    /// Their number, with those that have been moved before counted more than once.
    weight: i64,
}

fn residents(state: &State) -> HashMap<&str, Residents> {
    let cluster = &state.cluster;
    let ordinary = cluster.shapes().filter(|(_, shape, _)| shape.role == PodRole::Ordinary && !shape.is_expendable());
    let by_shape: BTreeMap<_, _> = ordinary
        .map(|(id, shape, _)| {
            let moves = cluster.controller_of(shape).map_or(0, |controller| state.times_moved(&controller));
            (id, Residents { load: Load::of(&shape.requests), weight: AGAIN.pow(moves.min(10)) })
        })
        .collect();
    // This map is never iterated, so hash order cannot affect a decision.
    let mut by_node: HashMap<&str, Residents> = HashMap::new();
    for pod in cluster.pods().filter(|pod| !pod.is_ending()) {
        if let Some((node, pod)) = pod.node().zip(by_shape.get(&pod.shape)) {
            let all = by_node.entry(node).or_default();
            *all = Residents { load: all.load + pod.load, weight: all.weight + pod.weight };
        }
    }
    by_node
}

impl<'a> EvictionCosts<'a> {
    pub(crate) fn new(pass: &SizerPass<'_>, snapshot: &'a Snapshot<'_>) -> Self {
        let (state, slot) = (pass.state, pass.periods.slot());
        let (by_node, unknown, mut nodes) = (residents(state), PoolHistory::default(), BTreeMap::new());
        let on = |host: &Host| by_node.get(host.node.name.as_str()).copied().unwrap_or_default();
        for pool in state.cluster.pools.values().filter(|pool| pool.scale_down.eviction_cost > Money::ZERO) {
            let history = state.history(&pool.name).unwrap_or(&unknown);
            let usable = |host: &Host| history.usable(Load::of(&host.node.allocatable));
            let hosts = snapshot.hosts.iter().filter_map(|host| Some((host, host.member.as_ref()?)));
            let hosts: Vec<_> = hosts.filter(|(_, member)| member.pool == pool.name).collect();
            let load: Load = hosts.iter().map(|(host, _)| on(host).load).sum();
            let capacity: Load = hosts.iter().map(|(host, _)| usable(host)).sum();
            let best = sizing::best_offer(history, &snapshot.offers, &pool.name);
            let (is_changing, mut by_size) = (history.is_changing(), BTreeMap::new());
            for (host, member) in hosts.into_iter().filter(|(_, member)| member.drift.is_none()) {
                let Some(price) = member.price.filter(|price| *price > Money::ZERO) else { continue };
                let (idle_slots, mut needed_in) = *by_size.entry(&member.size).or_insert_with(|| {
                    let without = (capacity - usable(host)).scaled(PACKABLE, 100);
                    let growth = (without - load).raised_to(usable(host).scaled(1, 4));
                    (history.slots_within(load, without), history.slots_until_growth(growth, WITHIN_REACH))
                });
                let (own, age) = (on(host), host.node.created.map_or(pass.periods.day, |at| pass.now - at));
                let mut idle_for = slot.times(idle_slots);
                if idle_slots < SLOTS_PER_DAY {
                    idle_for = idle_for.min(age);
                }
                let fair = best.and_then(|best| {
                    Some(best.price?.times(own.load.share_of(history.usable(Load::of(&best.allocatable)))))
                });
                // Its pods would take room that the next rise needs, and a node as dear would be bought for that.
                let is_well_used = fair.is_some_and(|fair| fair.times(100) >= price.times(Load::WHOLE * WELL_USED));
                if is_well_used && is_changing && idle_slots <= SLOTS_PER_DAY {
                    nodes.insert(host.node.name.as_str(), NodeCost { cost: NEVER, idle_for: HOUR, needed_in: None });
                    continue;
                }
                // A better size saves for as long as the node would have stayed, whatever the load does.
                if fair.is_some_and(|fair| fair.times(100) < price.times(own.load.share_of(usable(host)) * WRONG_SIZE))
                {
                    (idle_for, needed_in) = (idle_for.max(age), None);
                }
                let unneeded_for = state.unneeded().get(&host.node.name).map(|since| pass.now - *since);
                let node = NodeCost {
                    cost: pool.scale_down.eviction_cost.times(own.weight),
                    idle_for: idle_for.max(unneeded_for.unwrap_or_default()),
                    needed_in: needed_in.map(|slots| slot.times(slots)),
                };
                nodes.insert(host.node.name.as_str(), node);
            }
        }
        Self { nodes, within_reach: slot.times(WITHIN_REACH) }
    }

    /// What each node must save an hour for its removal to be due now.
    pub(crate) fn least_saving_now(&self) -> BTreeMap<String, Money> {
        self.nodes.iter().map(|(name, node)| ((*name).to_owned(), node.least_saving())).collect()
    }

    /// What each node must save an hour for its removal to be worth waiting for.
    pub(crate) fn least_saving_soon(&self) -> BTreeMap<String, Money> {
        let least = |node: &NodeCost| hourly(node.cost, node.idle_for.max(self.within_reach));
        self.nodes.iter().map(|(name, node)| ((*name).to_owned(), least(node))).collect()
    }

    fn of<'s>(&'s self, snapshot: &'s Snapshot<'_>, hosts: &'s [usize]) -> impl Iterator<Item = &'s NodeCost> + Clone {
        hosts.iter().filter_map(|host| self.nodes.get(snapshot.hosts[*host].node.name.as_str()))
    }

    /// Why the disruption does not pay yet.
    pub(crate) fn not_due(
        &self,
        pass: &mut SizerPass<'_>,
        snapshot: &Snapshot<'_>,
        disruption: &PlannedDisruption,
    ) -> Option<String> {
        let mut nodes = self.of(snapshot, &disruption.remove);
        let (cost, least): (Money, Money) =
            (nodes.clone().map(|node| node.cost).sum(), nodes.clone().map(NodeCost::least_saving).sum());
        if least <= disruption.saving.max(Money::ZERO) {
            return None;
        }
        let payback = Period::millis(cost.times(HOUR.as_millis()).millionths() / disruption.saving.millionths().max(1));
        let idle_for = nodes.clone().map(|node| node.idle_for).min().unwrap_or_default();
        pass.wake_at(pass.now + payback + idle_for.times(-1) + Period::millis(1));
        Some(if nodes.any(|node| node.needed_in.is_some_and(|needed_in| needed_in < payback)) {
            format!("its evictions cost {cost}, and the load is expected back before the saving has paid for them")
        } else {
            format!(
                "its evictions cost {cost} (scaleDown.evictionCost), and it has not been idle long enough to pay that"
            )
        })
    }
}

impl NodeCost {
    fn least_saving(&self) -> Money {
        hourly(self.cost, self.needed_in.map_or(self.idle_for, |needed_in| needed_in.min(self.idle_for)))
    }
}

/// What must be saved an hour to pay `cost` within `period`.
fn hourly(cost: Money, period: Period) -> Money {
    Money::from_millionths(cost.times(HOUR.as_millis()).millionths() / period.as_millis().max(1))
}

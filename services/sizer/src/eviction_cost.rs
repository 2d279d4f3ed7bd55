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
use loadline_types::{Host, Load, Money, Offer, Period, PodRole, Resources, Snapshot};

use crate::{pass::SizerPass, sizing};

const HOUR: Period = Period::mins(60);
/// A node counts as unneeded, and new pods avoid it, if its saving would pay for it within so many slots.
const WITHIN_REACH: i64 = 3 * SLOTS_PER_HOUR;
/// Each time that a workload has been moved in the last day multiplies the cost of moving it by this.
const AGAIN: i64 = 4;
/// Pods do not pack perfectly, so the load is taken to fit only in this percentage of a pool's capacity.
const PACKABLE: u64 = 85;
/// A node is of the wrong size if the best one would carry the same pods for at most this percentage of its price.
const WRONG_SIZE: i64 = 70;

/// A node is well used if the best size would cost this percentage of its price for the same pods, or more.
const WELL_USED: i64 = 80;
/// A replacement node counts as so many evictions: it is billed while both run, and the next rise may outgrow it.
const REPLACEMENT: i64 = 20;
/// More than any node saves an hour.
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
    /// Its pods would take room that the next rise needs, and a node as dear would be provisioned for that.
    is_well_used: bool,
}

/// The ordinary pods of a node.
#[derive(Clone, Copy, Default)]
struct Residents {
    load: Load,
    /// Their number, with those that have been moved before counted more than once.
    weight: i64,
}

/// What is known of one pool's load.
struct PoolLoad<'a> {
    history: &'a PoolHistory,
    is_changing: bool,
    load: Load,
    capacity: Load,
    best_offer: Option<&'a Offer>,
    /// By size: for how many slots the pool has not needed one such node, and in how many it is expected to.
    spare: BTreeMap<&'a str, (i64, Option<i64>)>,
}

fn residents(state: &State) -> HashMap<&str, Residents> {
    let cluster = &state.cluster;
    let ordinary = cluster.shapes().filter(|(_, shape, _)| shape.role == PodRole::Workload && !shape.is_expendable());
    let by_shape: BTreeMap<_, _> = ordinary
        .map(|(id, shape, _)| {
            let moves = cluster.controller_of(shape).map_or(0, |controller| state.times_moved(&controller));
            (id, Residents { load: Load::of(&shape.requests), weight: AGAIN.pow(moves.min(10)) })
        })
        .collect();
    // This map is never iterated, so hash order cannot affect a decision.
    let mut by_node: HashMap<&str, Residents> = HashMap::new();
    for pod in cluster.pods().filter(|pod| !pod.is_terminating_or_released()) {
        if let Some((node, pod)) = pod.node().zip(by_shape.get(&pod.shape)) {
            let all = by_node.entry(node).or_default();
            *all = Residents { load: all.load + pod.load, weight: all.weight + pod.weight };
        }
    }
    by_node
}

impl<'a> PoolLoad<'a> {
    fn usable(&self, allocatable: &Resources) -> Load {
        self.history.usable(Load::of(allocatable))
    }

    /// `None` for a node that goes whatever its evictions cost, or whose saving is not known.
    fn weigh(&mut self, pass: &SizerPass<'_>, host: &'a Host, load: Load, cost: Money) -> Option<NodeCost> {
        let member = host.member.as_ref().filter(|member| member.drift.is_none())?;
        let (price, usable) = (member.price.filter(|price| *price > Money::ZERO)?, self.usable(&host.node.allocatable));
        let (idle_slots, needed_in) = *self.spare.entry(&member.size).or_insert_with(|| {
            let without = (self.capacity - usable).scaled(PACKABLE, 100);
            let growth = (without - self.load).raised_to(usable.scaled(1, 4));
            (self.history.slots_within(self.load, without), self.history.slots_until_growth(growth, WITHIN_REACH))
        });
        let (slot, age) = (pass.periods.slot(), host.node.created.map_or(pass.periods.day, |at| pass.now - at));
        let mut node = NodeCost {
            cost,
            idle_for: if idle_slots < SLOTS_PER_DAY { slot.times(idle_slots).min(age) } else { slot.times(idle_slots) },
            needed_in: needed_in.map(|slots| slot.times(slots)),
            is_well_used: false,
        };
        // What its pods would cost on the best size, in thousandths.
        let fair = self.best_offer.and_then(|it| Some(it.price?.times(load.share_of(self.usable(&it.allocatable)))));
        if let Some(fair) = fair.map(|fair| fair.times(100)) {
            node.is_well_used =
                self.is_changing && idle_slots <= SLOTS_PER_DAY && fair >= price.times(Load::WHOLE * WELL_USED);
            // A better size saves for as long as the node would have stayed, whatever the load does.
            if fair < price.times(load.share_of(usable) * WRONG_SIZE) {
                (node.idle_for, node.needed_in) = (node.idle_for.max(age), None);
            }
        }
        let unneeded_for = pass.state.unneeded().get(&host.node.name).map(|since| pass.now - *since);
        Some(NodeCost { idle_for: node.idle_for.max(unneeded_for.unwrap_or_default()), ..node })
    }
}

impl<'a> EvictionCosts<'a> {
    pub(crate) fn new(pass: &SizerPass<'_>, snapshot: &'a Snapshot<'_>) -> Self {
        let (state, unknown) = (pass.state, PoolHistory::default());
        let (by_node, mut nodes) = (residents(state), BTreeMap::new());
        let on = |host: &Host| by_node.get(host.node.name.as_str()).copied().unwrap_or_default();
        for pool in state.cluster.pools.values().filter(|pool| pool.scale_down.eviction_cost > Money::ZERO) {
            let history = state.history(&pool.name).unwrap_or(&unknown);
            let hosts = snapshot.hosts.iter().filter(|it| it.member.as_ref().is_some_and(|it| it.pool == pool.name));
            let mut pool_load = PoolLoad {
                history,
                is_changing: history.is_changing(),
                load: hosts.clone().map(|host| on(host).load).sum(),
                capacity: hosts.clone().map(|host| history.usable(Load::of(&host.node.allocatable))).sum(),
                best_offer: sizing::best_offer(history, &snapshot.offers, &pool.name),
                spare: BTreeMap::new(),
            };
            for host in hosts {
                let Residents { load, weight } = on(host);
                let node = pool_load.weigh(pass, host, load, pool.scale_down.eviction_cost.times(weight));
                nodes.extend(node.map(|node| (host.node.name.as_str(), node)));
            }
        }
        Self { nodes, within_reach: pass.periods.slot().times(WITHIN_REACH) }
    }

    /// What each node must save an hour for its removal to be due now.
    pub(crate) fn least_saving_now(&self) -> BTreeMap<String, Money> {
        self.least_savings(NodeCost::lasts)
    }

    /// What each node must save an hour for its removal to be worth waiting for.
    pub(crate) fn least_saving_soon(&self) -> BTreeMap<String, Money> {
        self.least_savings(|node| node.idle_for.max(self.within_reach))
    }

    fn least_savings(&self, lasts: impl Fn(&NodeCost) -> Period) -> BTreeMap<String, Money> {
        let least = |node: &NodeCost| if node.is_well_used { NEVER } else { hourly(node.cost, lasts(node)) };
        self.nodes.iter().map(|(name, node)| ((*name).to_owned(), least(node))).collect()
    }

    /// Why the disruption does not pay yet.
    pub(crate) fn not_due(
        &self,
        pass: &mut SizerPass<'_>,
        snapshot: &Snapshot<'_>,
        disruption: &PlannedDisruption,
    ) -> Option<String> {
        let hosts = disruption.remove.iter().map(|host| &snapshot.hosts[*host]);
        let nodes = hosts.clone().filter_map(|host| self.nodes.get(host.node.name.as_str()));
        let shortest = nodes.clone().min_by_key(|node| node.lasts())?;
        let per_eviction = hosts.filter_map(|host| Some(snapshot.pool_of(host)?.scale_down.eviction_cost)).max()?;
        let cost =
            nodes.map(|node| node.cost).sum::<Money>() + per_eviction.times(REPLACEMENT * disruption.add.len() as i64);
        if hourly(cost, shortest.lasts()) <= disruption.saving.max(Money::ZERO) {
            return None;
        }
        let payback = Period::millis(cost.times(HOUR.as_millis()).millionths() / disruption.saving.millionths().max(1));
        pass.wake_at(pass.now + payback + shortest.idle_for.times(-1) + Period::millis(1));
        Some(if shortest.needed_in.is_some_and(|needed_in| needed_in < payback) {
            format!("evicting its pods costs ${cost}, and the load is expected back before the saving has paid that")
        } else {
            format!(
                "evicting its pods costs ${cost} (scaleDown.evictionCost); it has not idled long enough to pay that"
            )
        })
    }
}

impl NodeCost {
    fn lasts(&self) -> Period {
        self.needed_in.map_or(self.idle_for, |needed_in| needed_in.min(self.idle_for))
    }
}

/// What must be saved an hour to pay `cost` within `period`.
fn hourly(cost: Money, period: Period) -> Money {
    Money::from_millionths(cost.times(HOUR.as_millis()).millionths() / period.as_millis().max(1))
}

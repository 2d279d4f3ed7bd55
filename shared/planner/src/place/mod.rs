//! Assigns pods to nodes: first to free capacity, and then to the cheapest new nodes.

mod allowance;
mod batch;
mod domains;
mod draft;
mod exact;
mod explain;
mod polish;
mod room;
mod scale_up;

pub(crate) use self::{
    allowance::{Allowance, OfferBlocker},
    draft::{Draft, Score, unassigned},
    explain::explain,
    polish::polish,
};
use crate::{
    layout::{Layout, NodeState},
    pack::Effort,
    world::Check,
};

/// The exact search is tried up to this many pods. It usually ends within its steps up to about fifteen.
pub(crate) const FEW_PODS: usize = 40;

/// Each round packs the pods that the inter-pod constraints refused in the one before. One is nearly always enough.
const ROUNDS: usize = 4;

pub(crate) struct Placer {
    pub allowance: Allowance,
    pub effort: Effort,
    /// The exact search's step limit.
    pub steps: u64,
    /// The exact search may ignore answers that are no better than this.
    pub to_beat: Option<Score>,
    /// Whether nodes that are in the layout already may be used.
    pub use_room: bool,
}

/// Assigns the pods that fit on the nodes that the layout has already.
pub(crate) fn fill_room(layout: &mut Layout, pods: &[usize]) {
    let mut batches = batch::group(layout, &unassigned(layout, pods), &[]);
    room::fill(layout, &mut batches);
}

impl Placer {
    pub(crate) fn new(allowance: Allowance, effort: Effort, steps: u64) -> Self {
        Self { allowance, effort, steps, to_beat: None, use_room: true }
    }

    /// Assigns as many of the pods as it can, at the lowest cost that it can find, and meets `minNodes`.
    pub(crate) fn place(&self, layout: &mut Layout, pods: &[usize]) {
        let (savepoint, first_new) = (layout.savepoint(), layout.nodes.len());
        let score = self.pack_without_waste(layout, pods);
        if self.steps == 0 || pods.len() > FEW_PODS || score == Score::default() {
            return;
        }
        let packed = Draft::since(layout, pods, first_new);
        layout.undo(savepoint);
        // The packing may depend on some pods being bound before the new nodes arrive. One that does not is preferred.
        let bound = if packed.is_reachable(layout) { score } else { Score { cost: i128::MAX, ..score } };
        let bound = self.to_beat.clone().filter(|to_beat| *to_beat < bound).unwrap_or(bound);
        let found = exact::search(layout, pods, &self.allowance, bound, self.steps);
        found.unwrap_or(packed).apply_unchecked(layout);
    }

    /// Nodes may have been sized for pods that their rules then refused. If so, the others are packed again alone.
    fn pack_without_waste(&self, layout: &mut Layout, pods: &[usize]) -> Score {
        let (world, savepoint, first_new) = (layout.world, layout.savepoint(), layout.nodes.len());
        self.pack(layout, pods);
        let score = Score::of(layout, pods, first_new, &self.allowance);
        let (assigned, left): (Vec<usize>, Vec<usize>) = pods.iter().partition(|pod| layout.node_of(**pod).is_some());
        if score.nodes == 0
            || !left.iter().flat_map(|pod| layout.checks(world.pods[*pod].class)).any(Check::depends_on_order)
        {
            return score;
        }
        let packed = Draft::since(layout, pods, first_new);
        layout.undo(savepoint);
        self.pack(layout, &assigned);
        let second = Score::of(layout, pods, first_new, &self.allowance);
        if second >= score {
            layout.undo(savepoint);
            packed.apply_unchecked(layout);
        }
        second.min(score)
    }

    fn pack(&self, layout: &mut Layout, pods: &[usize]) {
        let (world, first_new) = (layout.world, layout.nodes.len());
        let mut pending = pods.to_vec();
        for round in 0..ROUNDS {
            let allowance = self.allowance.after(layout, first_new);
            let available_offers = allowance.available_offers(world);
            let mut batches = batch::group(layout, &pending, &available_offers);
            for batch in batches.iter_mut().filter(|_| self.use_room) {
                if batch.required_neighbours(layout).is_some_and(|counter| layout.counts[counter].total > 0) {
                    room::fill_one(layout, batch);
                }
            }
            batch::join_by_affinity(layout, &mut batches, &available_offers);
            if self.use_room {
                room::fill(layout, &mut batches);
            }
            batches.retain(|batch| batch.units() > 0);
            if !batches.is_empty() && !available_offers.is_empty() {
                let effort = if round == 0 { self.effort } else { Effort::Quick };
                scale_up::add_nodes(layout, batches, &allowance, self.use_room, effort);
            }
            let left = unassigned(layout, &pending);
            let stuck = left.is_empty() || left.len() == pending.len();
            pending = left;
            if stuck {
                break;
            }
        }
        if self.use_room {
            self.one_by_one(layout, &pending, first_new);
        }
        self.allowance.after(layout, first_new).top_up(world).into_iter().for_each(|offer| _ = layout.add_node(offer));
    }

    /// The last resort, for pods whose rules the packing could not express: the cheapest node that takes each.
    fn one_by_one(&self, layout: &mut Layout, pods: &[usize], first_new: usize) {
        let world = layout.world;
        let mut left = self.allowance.after(layout, first_new);
        let mut available_offers = left.available_offers(world);
        let mut batches = batch::group(layout, pods, &available_offers);
        room::fill(layout, &mut batches);
        available_offers.sort_by_key(|offer| world.node_infos[*offer].has_gpu());
        for batch in &mut batches {
            while let Some(&[pod]) = batch.next_unit() {
                let mut buyable =
                    available_offers.iter().copied().filter(|offer| left.offer_blocker(world, *offer).is_none());
                let Some(offer) = buyable.find(|offer| add_node_for(layout, pod, *offer)) else { break };
                left.take(world, offer, 1);
                batch.pods.pop();
                room::fill_one(layout, batch);
            }
        }
    }
}

fn add_node_for(layout: &mut Layout, pod: usize, offer: usize) -> bool {
    let savepoint = layout.savepoint();
    let node = layout.add_node(offer);
    let assigned = layout.try_assign(pod, node);
    if !assigned {
        layout.undo(savepoint);
    }
    assigned
}

/// The new nodes of a layout, as an answer names them.
pub(crate) fn new_nodes(layout: &Layout, nodes: impl Iterator<Item = usize>) -> Vec<crate::NewNode> {
    let world = layout.world;
    let to_new_node = |node: usize| {
        let mut pods = layout.nodes[node].pods.clone();
        pods.sort_unstable();
        let offer = layout.nodes[node].node_info - world.hosts();
        crate::NewNode { offer, pods: pods.into_iter().map(|pod| world.key(pod)).collect() }
    };
    let mut added: Vec<_> =
        nodes.filter(|node| layout.nodes[*node].state == NodeState::Schedulable).map(to_new_node).collect();
    added.sort_by(|ours, theirs| (ours.offer, &ours.pods).cmp(&(theirs.offer, &theirs.pods)));
    added
}

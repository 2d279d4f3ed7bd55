//! Finds seats for pods: in the room that there is, and then on the cheapest new nodes.

mod allowance;
mod batch;
mod buy;
mod exact;
mod explain;
mod lanes;
mod polish;
mod room;

pub(crate) use self::{
    allowance::{Allowance, Barrier},
    explain::explain,
    polish::polish,
};
use crate::{
    layout::{Assignment, Layout, NodeState},
    pack::Effort,
    world::Check,
};

/// The exact search is tried up to this many pods. It usually ends within its steps up to about fifteen.
pub(crate) const FEW_PODS: usize = 40;

/// Each round packs the pods that the rules between pods refused in the one before. One is nearly always enough.
const ROUNDS: usize = 4;

/// How good an answer is. Less is better.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Score {
    /// The rank of each pod without a seat, highest first.
    pub unplaced: Vec<i32>,
    /// Nodes missing to `minNodes`.
    pub short: i64,
    pub cost: i128,
    pub nodes: i64,
}

impl Score {
    pub(crate) fn of(layout: &Layout, pods: &[usize], first: usize, allowance: &Allowance) -> Self {
        let mut unplaced: Vec<i32> = unseated(layout, pods).into_iter().map(|pod| layout.world.rank(pod)).collect();
        unplaced.sort_unstable_by(|ours, theirs| theirs.cmp(ours));
        let prices = || layout.added_since(first).map(|spot| i128::from(layout.site(spot).price.unwrap_or(0)));
        let short = allowance.after(layout, first).missing();
        Self { unplaced, short, cost: prices().sum(), nodes: prices().count() as i64 }
    }

    fn leave(&mut self, rank: i32) {
        self.unplaced.insert(self.unplaced.partition_point(|higher| *higher > rank), rank);
    }
}

/// Nodes to add, which become the next spots, and seats on those and others.
#[derive(Clone, Default)]
pub(crate) struct Draft {
    pub offers: Vec<usize>,
    pub seats: Vec<Assignment>,
}

impl Draft {
    /// What the layout has done with these pods, keeping the `added` spots, in rising order, of those from `first`.
    pub(crate) fn of(layout: &Layout, pods: &[usize], first: usize, added: &[usize]) -> Self {
        let renumber = |spot: usize| added.binary_search(&spot).map_or(spot, |at| first + at);
        Self {
            offers: added.iter().map(|spot| layout.spots[*spot].site).collect(),
            seats: pods.iter().filter_map(|pod| Some((*pod, renumber(layout.spot_of(*pod)?)))).collect(),
        }
    }

    fn since(layout: &Layout, pods: &[usize], first: usize) -> Self {
        Self::of(layout, pods, first, &layout.added_since(first).collect::<Vec<_>>())
    }

    /// Adds all the nodes, then seats what the rules allow. Returns the pods that they refuse.
    fn settle(&self, layout: &mut Layout) -> Vec<usize> {
        self.offers.iter().for_each(|offer| _ = layout.open(*offer));
        layout.settle(self.seats.clone())
    }

    pub(crate) fn is_reachable(&self, layout: &mut Layout) -> bool {
        let mark = layout.mark();
        let refused = self.settle(layout);
        layout.undo(mark);
        refused.is_empty()
    }

    /// Applies a draft that is proved already.
    pub(crate) fn impose(&self, layout: &mut Layout) {
        self.offers.iter().for_each(|offer| _ = layout.open(*offer));
        self.seats.iter().for_each(|(pod, spot)| layout.put(*pod, *spot));
    }
}

pub(crate) struct Placer {
    pub allowance: Allowance,
    pub effort: Effort,
    /// For the exact search.
    pub steps: u64,
    /// The exact search may ignore answers that are no better than this.
    pub to_beat: Option<Score>,
    /// Whether nodes that are in the layout already may be used.
    pub use_room: bool,
}

pub(crate) fn unseated(layout: &Layout, pods: &[usize]) -> Vec<usize> {
    pods.iter().copied().filter(|pod| layout.spot_of(*pod).is_none()).collect()
}

/// Seats what fits in the room that there is.
pub(crate) fn fill_room(layout: &mut Layout, pods: &[usize]) {
    let mut batches = batch::group(layout, &unseated(layout, pods), &[]);
    room::fill(layout, &mut batches);
}

impl Placer {
    pub(crate) fn new(allowance: Allowance, effort: Effort, steps: u64) -> Self {
        Self { allowance, effort, steps, to_beat: None, use_room: true }
    }

    /// Seats as many of the pods as it can, at the lowest cost that it can find, and meets `minNodes`.
    pub(crate) fn place(&self, layout: &mut Layout, pods: &[usize]) {
        let (mark, first) = (layout.mark(), layout.spots.len());
        let score = self.pack_without_waste(layout, pods);
        if self.steps == 0 || pods.len() > FEW_PODS || score == Score::default() {
            return;
        }
        let packed = Draft::since(layout, pods, first);
        layout.undo(mark);
        // The packing may lean on some pods being bound before the new nodes arrive. One that does not is preferred.
        let bound = if packed.is_reachable(layout) { score } else { Score { cost: i128::MAX, ..score } };
        let bound = self.to_beat.clone().filter(|to_beat| *to_beat < bound).unwrap_or(bound);
        let found = exact::search(layout, pods, &self.allowance, bound, self.steps);
        found.unwrap_or(packed).impose(layout);
    }

    /// Nodes may have been sized for pods that their rules then refused. If so, the others are packed again alone.
    fn pack_without_waste(&self, layout: &mut Layout, pods: &[usize]) -> Score {
        let (world, mark, first) = (layout.world, layout.mark(), layout.spots.len());
        self.pack(layout, pods);
        let score = Score::of(layout, pods, first, &self.allowance);
        let (seated, left): (Vec<usize>, Vec<usize>) = pods.iter().partition(|pod| layout.spot_of(**pod).is_some());
        if score.nodes == 0
            || !left.iter().flat_map(|pod| layout.checks(world.pods[*pod].kind)).any(Check::depends_on_order)
        {
            return score;
        }
        let packed = Draft::since(layout, pods, first);
        layout.undo(mark);
        self.pack(layout, &seated);
        let second = Score::of(layout, pods, first, &self.allowance);
        if second >= score {
            layout.undo(mark);
            packed.impose(layout);
        }
        second.min(score)
    }

    fn pack(&self, layout: &mut Layout, pods: &[usize]) {
        let (world, first) = (layout.world, layout.spots.len());
        let mut waiting = pods.to_vec();
        for round in 0..ROUNDS {
            let placer = Self { allowance: self.allowance.after(layout, first), to_beat: None, ..*self };
            let for_sale = placer.allowance.for_sale(world);
            let mut batches = batch::group(layout, &waiting, &for_sale);
            for batch in batches.iter_mut().filter(|_| self.use_room) {
                if batch.seeks(layout).is_some_and(|tally| layout.counts[tally].total > 0) {
                    room::fill_one(layout, batch);
                }
            }
            batch::bundle(layout, &mut batches, &for_sale);
            if self.use_room {
                room::fill(layout, &mut batches);
            }
            batches.retain(|batch| batch.units() > 0);
            if !batches.is_empty() && !for_sale.is_empty() {
                buy::buy(layout, batches, &placer, if round == 0 { self.effort } else { Effort::Quick });
            }
            let left = unseated(layout, &waiting);
            let stuck = left.is_empty() || left.len() == waiting.len();
            waiting = left;
            if stuck {
                break;
            }
        }
        if self.use_room {
            self.one_by_one(layout, &waiting, first);
        }
        self.allowance.after(layout, first).top_up(world).into_iter().for_each(|offer| _ = layout.open(offer));
    }

    /// The last resort, for pods whose rules the packing could not express: the cheapest node that takes each.
    fn one_by_one(&self, layout: &mut Layout, pods: &[usize], first: usize) {
        let world = layout.world;
        let mut left = self.allowance.after(layout, first);
        let mut for_sale = left.for_sale(world);
        let mut batches = batch::group(layout, pods, &for_sale);
        room::fill(layout, &mut batches);
        for_sale.sort_by_key(|offer| world.sites[*offer].has_gpu());
        for batch in &mut batches {
            while let Some(&[pod]) = batch.next_unit() {
                let mut buyable = for_sale.iter().copied().filter(|offer| left.barrier(world, *offer).is_none());
                let Some(offer) = buyable.find(|offer| open_for(layout, pod, *offer)) else { break };
                left.take(world, offer, 1);
                batch.pods.pop();
                room::fill_one(layout, batch);
            }
        }
    }
}

fn open_for(layout: &mut Layout, pod: usize, offer: usize) -> bool {
    let mark = layout.mark();
    let spot = layout.open(offer);
    let seated = layout.try_put(pod, spot);
    if !seated {
        layout.undo(mark);
    }
    seated
}

/// The new nodes of a layout, as an answer names them.
pub(crate) fn new_nodes(layout: &Layout, spots: impl Iterator<Item = usize>) -> Vec<crate::NewNode> {
    let world = layout.world;
    let node = |spot: usize| {
        let mut pods = layout.spots[spot].pods.clone();
        pods.sort_unstable();
        let offer = layout.spots[spot].site - world.hosts();
        crate::NewNode { offer, pods: pods.into_iter().map(|pod| world.key(pod)).collect() }
    };
    let mut nodes: Vec<_> = spots.filter(|spot| layout.spots[*spot].node_state == NodeState::Open).map(node).collect();
    nodes.sort_by(|ours, theirs| (ours.offer, &ours.pods).cmp(&(theirs.offer, &theirs.pods)));
    nodes
}

//! Which pod is on which node. Every change can be undone, so a search never copies the cluster.

pub(crate) mod apart;
mod counts;
mod fit;
mod settle;

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::{Key, Phase};

use self::counts::{Bag, Counts};
use crate::world::{Moment, NodeInfo, Test, World};

pub(crate) use self::fit::holds;

/// A pod and its spot.
pub(crate) type Assignment = (usize, usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeState {
    Open,
    /// It takes no pods, for a cause outside this plan.
    Shut,
    /// This plan removes it. Until it is deleted, the scheduler still counts it as a domain.
    Draining,
    Gone,
}

/// A node in a layout. The first spots are the snapshot's hosts, in order.
#[derive(Clone)]
pub(crate) struct SimulatedNode<'w> {
    pub site: usize,
    pub node_state: NodeState,
    /// By dimension. Wide enough that no sum of requests overflows.
    pub free: Vec<i128>,
    pub pods: Vec<usize>,
    /// The kinds of the DaemonSet pods that room is held for.
    daemons: &'w [usize],
    with_ports: Vec<usize>,
    shared_claims: Vec<&'w Key>,
}

#[derive(Clone)]
enum Change<'w> {
    Put(usize),
    Lifted { pod: usize, spot: usize, kind: usize },
    Opened,
    Stood(usize, NodeState),
    Took(&'w str),
    Released(&'w str, usize),
    Guarded((usize, usize)),
}

/// A state to come back to.
#[derive(Clone, Copy)]
pub(crate) struct Mark(usize);

#[derive(Clone)]
pub(crate) struct Layout<'w> {
    pub world: &'w World<'w>,
    pub spots: Vec<SimulatedNode<'w>>,
    /// By pod: its spot, and the kind that it is counted as.
    seats: Vec<Option<(u32, u32)>>,
    /// By tally.
    pub counts: Vec<Counts>,
    /// By field: the nodes in each domain.
    domains: Vec<Bag>,
    /// Free volumes that planned pods will take, with the pod.
    taken: BTreeMap<&'w str, usize>,
    /// Preferences, by kind and position, that held for an evicted pod and so must hold again.
    guards: BTreeSet<(usize, usize)>,
    trail: Vec<Change<'w>>,
}

impl<'w> Layout<'w> {
    pub(crate) fn new(world: &'w World<'w>) -> Self {
        let mut layout = Self {
            world,
            spots: Vec::with_capacity(world.hosts()),
            seats: vec![None; world.pods.len()],
            counts: vec![Counts::default(); world.topology.tallies.len()],
            domains: vec![Bag::default(); world.topology.fields.len()],
            taken: BTreeMap::new(),
            guards: BTreeSet::new(),
            trail: Vec::new(),
        };
        for (site, host) in world.snapshot.hosts.iter().enumerate() {
            let node_state = match host.phase {
                Phase::Coming if world.moment == Moment::Now => NodeState::Gone,
                Phase::Coming | Phase::Starting | Phase::Running => NodeState::Open,
                Phase::Down | Phase::Leaving => NodeState::Shut,
            };
            layout.push(site, node_state);
            if matches!(host.phase, Phase::Coming | Phase::Starting) {
                layout.await_daemons(site);
            }
        }
        for (pod, entry) in world.pods.iter().enumerate() {
            if let Some(home) = entry.home {
                layout.seat(pod, home, entry.kind_at_home);
            }
        }
        layout
    }

    pub(crate) fn site(&self, spot: usize) -> &'w NodeInfo<'w> {
        &self.world.sites[self.spots[spot].site]
    }

    pub(crate) fn spot_of(&self, pod: usize) -> Option<usize> {
        self.seats[pod].map(|(spot, _)| spot as usize)
    }

    pub(crate) fn open_spots(&self) -> impl Iterator<Item = usize> {
        (0..self.spots.len()).filter(|spot| self.spots[*spot].node_state == NodeState::Open)
    }

    /// The open spots from this index on.
    pub(crate) fn added_since(&self, first: usize) -> impl Iterator<Item = usize> {
        (first..self.spots.len()).filter(|spot| self.spots[*spot].node_state == NodeState::Open)
    }

    /// The pods on a spot that need another if it goes.
    pub(crate) fn movers(&self, spot: usize) -> impl Iterator<Item = usize> {
        self.spots[spot].pods.iter().copied().filter(|pod| self.world.must_move(*pod))
    }

    /// Holds room for the DaemonSet pods that a spot lacks. This is never undone.
    pub(crate) fn await_daemons(&mut self, spot: usize) {
        if self.spots[spot].daemons.is_empty() {
            let daemons = &self.site(spot).daemons;
            self.spots[spot].daemons = daemons;
            daemons.iter().for_each(|kind| self.charge(*kind, spot, 1));
        }
    }

    /// Adds a node of an offer.
    pub(crate) fn open(&mut self, site: usize) -> usize {
        let spot = self.push(site, NodeState::Open);
        self.await_daemons(spot);
        self.trail.push(Change::Opened);
        spot
    }

    /// Puts a pod that has no seat on a spot, whether it fits or not.
    pub(crate) fn put(&mut self, pod: usize, spot: usize) {
        let kind = self.world.pods[pod].kind;
        if !self.world.kinds[kind].storage.wants.is_empty() {
            for volume in self.free_volumes(&self.world.kinds[kind], spot).unwrap_or_default() {
                self.taken.insert(volume, pod);
                self.trail.push(Change::Took(volume));
            }
        }
        self.seat(pod, spot, kind);
        self.trail.push(Change::Put(pod));
    }

    pub(crate) fn lift(&mut self, pod: usize) {
        let Some((spot, kind)) = self.unseat(pod) else { return };
        self.trail.push(Change::Lifted { pod, spot, kind });
        for (volume, _) in self.taken.extract_if(.., |_, holder| *holder == pod) {
            self.trail.push(Change::Released(volume, pod));
        }
    }

    /// Lifts the pods that must leave these spots. Their soft anti-affinity and spread, where met now, become hard.
    pub(crate) fn evict(&mut self, spots: &[usize]) -> Vec<usize> {
        let world = self.world;
        let seats: Vec<Assignment> = spots.iter().flat_map(|spot| self.movers(*spot).map(|pod| (pod, *spot))).collect();
        for &(pod, spot) in seats.iter().filter(|(pod, _)| !world.kind_of(*pod).soft.is_empty()) {
            let mark = self.mark();
            self.lift(pod);
            let soft = world.kind_of(pod).soft.iter().enumerate();
            let met = soft.filter(|(_, (it, _))| !matches!(it.test, Test::Near { .. }) && self.passes(it, spot));
            let met: Vec<_> = met.map(|(at, _)| (world.pods[pod].kind, at)).collect();
            self.undo(mark);
            for guard in met {
                if self.guards.insert(guard) {
                    self.trail.push(Change::Guarded(guard));
                }
            }
        }
        seats.iter().for_each(|(pod, _)| self.lift(*pod));
        seats.into_iter().map(|(pod, _)| pod).collect()
    }

    /// Charges each pod that requests nothing its assumed requests where it is, so that such pods cannot pile up.
    pub(crate) fn assume_requests(&mut self) {
        for (pod, entry) in self.world.pods.iter().enumerate().filter(|(_, it)| it.kind != it.kind_at_home) {
            if let Some(spot) = self.spot_of(pod).filter(|spot| entry.home == Some(*spot)) {
                self.lift(pod);
                self.put(pod, spot);
            }
        }
    }

    pub(crate) fn stand(&mut self, spot: usize, node_state: NodeState) {
        self.trail.push(Change::Stood(spot, self.spots[spot].node_state));
        self.restand(spot, node_state);
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark(self.trail.len())
    }

    /// Makes every change so far final.
    pub(crate) fn commit(&mut self) {
        self.trail.clear();
        self.guards.clear();
    }

    pub(crate) fn undo(&mut self, mark: Mark) {
        self.undo_noting(mark, |_| {});
    }

    /// Undoes, naming each spot that changes.
    pub(crate) fn undo_noting(&mut self, mark: Mark, mut changed: impl FnMut(usize)) {
        while self.trail.len() > mark.0
            && let Some(change) = self.trail.pop()
        {
            match change {
                Change::Put(pod) => self.unseat(pod).into_iter().for_each(|(spot, _)| changed(spot)),
                Change::Lifted { pod, spot, kind } => {
                    self.seat(pod, spot, kind);
                    changed(spot);
                }
                Change::Opened => {
                    self.restand(self.spots.len() - 1, NodeState::Gone);
                    self.spots.pop();
                    changed(self.spots.len());
                }
                Change::Stood(spot, node_state) => {
                    self.restand(spot, node_state);
                    changed(spot);
                }
                Change::Took(volume) => drop(self.taken.remove(volume)),
                Change::Released(volume, pod) => drop(self.taken.insert(volume, pod)),
                Change::Guarded(guard) => drop(self.guards.remove(&guard)),
            }
        }
    }

    fn push(&mut self, site: usize, node_state: NodeState) -> usize {
        self.spots.push(SimulatedNode {
            site,
            node_state,
            free: self.world.sites[site].capacity.iter().map(|amount| i128::from(*amount)).collect(),
            pods: Vec::new(),
            daemons: &[],
            with_ports: Vec::new(),
            shared_claims: Vec::new(),
        });
        self.count_domains(self.spots.len() - 1, 1);
        self.spots.len() - 1
    }

    fn seat(&mut self, pod: usize, spot: usize, kind: usize) {
        self.seats[pod] = Some((spot as u32, kind as u32));
        self.spots[spot].pods.push(pod);
        self.charge(kind, spot, 1);
    }

    fn unseat(&mut self, pod: usize) -> Option<(usize, usize)> {
        let (spot, kind) = self.seats[pod].take().map(|(spot, kind)| (spot as usize, kind as usize))?;
        remove_last(&mut self.spots[spot].pods, &pod);
        self.charge(kind, spot, -1);
        Some((spot, kind))
    }

    fn charge(&mut self, kind: usize, at: usize, by: i32) {
        let (details, spot) = (&self.world.kinds[kind], &mut self.spots[at]);
        for (free, amount) in spot.free.iter_mut().zip(&details.demand) {
            *free -= i128::from(*amount) * i128::from(by);
        }
        if !details.shape.host_ports.is_empty() {
            if by > 0 { spot.with_ports.push(kind) } else { remove_last(&mut spot.with_ports, &kind) }
        }
        for (driver, claim) in &details.storage.shared {
            if by < 0 {
                remove_last(&mut spot.shared_claims, claim);
            }
            let alone = !spot.shared_claims.contains(claim);
            if let Some(dimension) = self.world.dimensions.of_driver(driver).filter(|_| alone) {
                spot.free[dimension] -= i128::from(by);
            }
            if by > 0 {
                spot.shared_claims.push(claim);
            }
        }
        self.count(kind, at, by);
    }

    fn restand(&mut self, spot: usize, node_state: NodeState) {
        self.recount(spot, -1);
        self.spots[spot].node_state = node_state;
        self.recount(spot, 1);
    }

    fn recount(&mut self, spot: usize, by: i32) {
        if self.counts.is_empty() {
            return;
        }
        let seated = self.spots[spot].pods.iter().filter_map(|pod| self.seats[*pod]).map(|(_, kind)| kind as usize);
        for kind in seated.chain(self.spots[spot].daemons.iter().copied()).collect::<Vec<_>>() {
            self.count(kind, spot, by);
        }
        self.count_domains(spot, by);
    }

    fn count(&mut self, kind: usize, spot: usize, by: i32) {
        for &at in &self.world.kinds[kind].counted_in {
            let tally = &self.world.topology.tallies[at];
            let present = self.spots[spot].node_state != NodeState::Gone;
            if tally.field.map_or(present, |field| self.in_field(field, spot))
                && let Some(domain) = self.domain(tally.axis, spot)
            {
                self.counts[at].change(domain, by, tally.field.is_some());
            }
        }
    }

    fn count_domains(&mut self, spot: usize, by: i32) {
        for (at, field) in self.world.topology.fields.iter().enumerate() {
            if let Some(domain) = self.domain(field.axis, spot).filter(|_| self.in_field(at, spot)) {
                self.domains[at].change(domain, by);
            }
        }
    }

    fn in_field(&self, field: usize, spot: usize) -> bool {
        let (field, spot) = (&self.world.topology.fields[field], &self.spots[spot]);
        let tainted = spot.node_state == NodeState::Draining && field.honours_taints;
        field.has_site[spot.site] && spot.node_state != NodeState::Gone && !tainted
    }

    pub(crate) fn domain(&self, axis: usize, spot: usize) -> Option<u32> {
        let axis = &self.world.topology.axes[axis];
        if axis.per_node && spot >= self.world.hosts() {
            return Some((self.world.sites.len() + spot) as u32);
        }
        axis.domain_of_site[self.spots[spot].site]
    }
}

fn remove_last<T: PartialEq>(list: &mut Vec<T>, value: &T) {
    if let Some(at) = list.iter().rposition(|held| held == value) {
        list.remove(at);
    }
}

//! What costs nothing: preferences are met, and replicas are spread over the new nodes.

use std::collections::{BTreeMap, BTreeSet};

use loadline_types::TaintEffect;

use super::Allowance;
use crate::layout::{Layout, NodeState};

/// Pods tried on nodes. It is plenty for hundreds of pods, and a few milliseconds for thousands.
const STEPS: usize = 40_000;

pub(crate) fn polish(layout: &mut Layout, first: usize, allowance: &Allowance) {
    let world = layout.world;
    let pods = layout.added_since(first).flat_map(|spot| &layout.spots[spot].pods);
    let kinds: BTreeSet<usize> = pods.map(|pod| world.pods[*pod].kind).collect();
    // A seat that was proved in some order is left alone, and so is what that proof counted.
    let movable = (0..world.kinds.len()).filter(|kind| world.kinds[*kind].movable);
    let checks = movable.flat_map(|kind| layout.checks(kind)).filter(|check| check.depends_on_order());
    let ordered: BTreeSet<usize> = checks.map(|check| check.tally).collect();
    let is_loose = |kind: &usize| {
        !layout.checks(*kind).any(|check| check.depends_on_order())
            && !world.kinds[*kind].counted_in.iter().any(|tally| ordered.contains(tally))
    };
    let loose: BTreeSet<usize> = kinds.iter().copied().filter(is_loose).collect();
    let mut polisher = Polisher { layout, first, loose, steps: STEPS };
    polisher.spread_replicas();
    polisher.choose_offers(allowance, &ordered);
}

struct Polisher<'p, 'w> {
    layout: &'p mut Layout<'w>,
    first: usize,
    loose: BTreeSet<usize>,
    steps: usize,
}

impl Polisher<'_, '_> {
    fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_sub(steps);
        self.steps > 0
    }

    fn replicas(&self, kind: usize, spot: usize) -> impl Iterator<Item = usize> {
        self.layout.spots[spot].pods.iter().copied().filter(move |pod| self.layout.world.pods[*pod].kind == kind)
    }

    /// The packer does this for its own answers, but knows nothing of soft rules or of the exact search's.
    fn spread_replicas(&mut self) {
        let spots: Vec<usize> = self.layout.added_since(self.first).collect();
        for kind in self.loose.clone() {
            if !self.spend(spots.len()) {
                break;
            }
            let mut by_count: BTreeSet<_> = spots.iter().map(|at| (self.replicas(kind, *at).count(), *at)).collect();
            while let Some((most, crowded)) = by_count.pop_last() {
                let mut emptier = by_count.iter().copied().take_while(|(count, _)| count + 1 < most);
                if let Some((count, spot)) = emptier.find(|(_, spot)| self.spend(1) && self.shift(kind, crowded, *spot))
                {
                    by_count.remove(&(count, spot));
                    by_count.extend([(count + 1, spot), (most - 1, crowded)]);
                }
            }
        }
        self.steps = STEPS;
    }

    /// Moves one replica across, if need be in exchange for a pod of a kind that is crowded there.
    fn shift(&mut self, kind: usize, from: usize, to: usize) -> bool {
        let world = self.layout.world;
        let Some(pod) = self.replicas(kind, from).last() else { return false };
        if self.layout.site(from).has_gpu() != self.layout.site(to).has_gpu()
            || world.refusal(&world.kinds[kind], self.layout.spots[to].site).is_some()
        {
            return false;
        }
        if self.exchange(&[(pod, from, to)]) {
            return true;
        }
        let others: BTreeMap<usize, usize> =
            self.layout.spots[to].pods.iter().map(|it| (world.pods[*it].kind, *it)).collect();
        others.into_iter().any(|(other, partner)| {
            self.spend(2)
                && other != kind
                && self.loose.contains(&other)
                && self.replicas(other, to).count() > self.replicas(other, from).count()
                && self.exchange(&[(pod, from, to), (partner, to, from)])
        })
    }

    /// Makes all the moves, unless a pod does not fit or they like it less.
    fn exchange(&mut self, disruptions: &[(usize, usize, usize)]) -> bool {
        let layout = &mut *self.layout;
        let mark = layout.mark();
        disruptions.iter().for_each(|(pod, ..)| layout.lift(*pod));
        let discomfort = |pod: usize, spot| layout.discomfort(layout.world.pods[pod].kind, spot);
        let change: i64 = disruptions.iter().map(|&(pod, from, to)| discomfort(pod, to) - discomfort(pod, from)).sum();
        let done = change <= 0 && disruptions.iter().all(|&(pod, _, to)| layout.try_put(pod, to));
        if !done {
            layout.undo(mark);
        }
        done
    }

    /// Swaps each node for one of the same price that its pods like better.
    fn choose_offers(&mut self, allowance: &Allowance, ordered: &BTreeSet<usize>) {
        let world = self.layout.world;
        let topology = &world.topology;
        let fields: BTreeSet<usize> = ordered.iter().filter_map(|tally| topology.tallies[*tally].field).collect();
        let mut left = allowance.after(self.layout, self.first);
        for spot in self.layout.added_since(self.first).collect::<Vec<_>>() {
            let (site, pods) = (self.layout.spots[spot].site, self.layout.spots[spot].pods.clone());
            let ours = &world.sites[site];
            let choosy = pods.iter().any(|pod| world.kind_of(*pod).has_preferences())
                || ours.taints.iter().any(|taint| taint.effect == TaintEffect::PreferNoSchedule);
            if !choosy || pods.iter().any(|pod| !self.loose.contains(&world.pods[*pod].kind)) {
                continue;
            }
            left.take(world, site, -1);
            let is_twin = |other: &usize| {
                let theirs = &world.sites[*other];
                let same_domain = |field: &usize| {
                    let field = &topology.fields[*field];
                    let domains = &topology.axes[field.axis].domain_of_site;
                    (field.has_site[site], domains[site]) == (field.has_site[*other], domains[*other])
                };
                (theirs.price, theirs.has_gpu()) == (ours.price, ours.has_gpu())
                    && (theirs.pool == ours.pool || ours.pool.is_some_and(|pool| left.short[pool] <= 0))
                    && (ordered.is_empty() || theirs.daemons == ours.daemons)
                    && left.barrier(world, *other).is_none()
                    && fields.iter().all(same_domain)
            };
            let twins: Vec<usize> = world.offers().filter(is_twin).collect();
            let mut best = site;
            if twins.len() > 1 && self.spend(twins.len() * pods.len()) {
                let rated = twins.into_iter().filter_map(|twin| {
                    let mark = self.layout.mark();
                    let discomfort = self.swap(spot, twin, &pods);
                    self.layout.undo(mark);
                    Some((discomfort?, twin != site, twin))
                });
                best = rated.min().map_or(site, |(.., twin)| twin);
            }
            if best != site {
                self.swap(spot, best, &pods);
            }
            left.take(world, best, 1);
        }
    }

    /// Moves the pods to a node of another offer, and gives their discomfort there if all fit.
    fn swap(&mut self, spot: usize, offer: usize, pods: &[usize]) -> Option<i64> {
        let layout = &mut *self.layout;
        pods.iter().for_each(|pod| layout.lift(*pod));
        layout.stand(spot, NodeState::Gone);
        let new = layout.open(offer);
        let seat = |pod: &usize| {
            let discomfort = layout.discomfort(layout.world.pods[*pod].kind, new);
            layout.try_put(*pod, new).then_some(discomfort)
        };
        pods.iter().map(seat).sum()
    }
}

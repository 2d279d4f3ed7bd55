//! Checks seeded random jobs against the rules, and against a brute-force search.

use super::super::{rng::Rng, types::amount, *};
use super::{bought, cost};

#[derive(Clone, Debug)]
struct Job {
    items: Vec<Item>,
    bins: Vec<BinType>,
    limits: PackingLimits,
}

fn random_job(seed: u64, item_types: usize, most_count: usize, gpus: bool) -> Job {
    let mut rng = Rng(seed);
    let mut below = |bound: usize| rng.below(bound);
    let (dims, scale) = (1 + below(6), item_types * most_count / 6 + 1);
    let bins: Vec<BinType> = (0..1 + below(if item_types > 8 { 48 } else { 4 }))
        .map(|_| BinType {
            capacity: (0..dims).map(|_| 3 + below(18) as i64).collect(),
            price: 5 * below(8) as i64,
            pool: below(3),
            gpu: gpus && below(3) == 0,
        })
        .collect();
    let item_types = 1 + below(item_types);
    let items = (0..item_types).map(|_| Item {
        demand: (0..dims).map(|_| below(8) as i64).collect(),
        count: below(most_count + 1) as u32,
        allowed: bins.iter().map(|_| below(6) > 0).collect(),
        per_node: if below(4) == 0 { 1 + below(2) as u32 } else { u32::MAX },
        conflicts: if below(5) == 0 { vec![below(item_types)] } else { Vec::new() },
        priority: below(5) as i32 / 2,
        needs_gpu: gpus && below(4) == 0,
    });
    let items = items.collect();
    let pools = (0..2).map(|_| PoolLimit {
        at_least: if below(4) == 0 { below(2 + scale) as u32 } else { 0 },
        at_most: (below(2) == 0).then(|| below(2 * scale) as u32),
    });
    let pools = pools.collect();
    let nodes = (below(4) == 0).then(|| below(3 * scale) as u32);
    Job {
        items,
        bins,
        limits: PackingLimits { pools, nodes, money: (below(4) == 0).then(|| below(40 * scale) as i64) },
    }
}

fn fits_on_bin(items: &[Item], bins: &[BinType], bin: usize, on: &[(usize, u32)]) -> bool {
    let used = |dim| on.iter().map(|&(i, n)| u128::from(amount(&items[i].demand, dim)) * u128::from(n)).sum::<u128>();
    on.iter().all(|&(i, count)| {
        let item = &items[i];
        item.allowed[bin]
            && count <= item.per_node
            && on.iter().all(|&(other, _)| !item.conflicts.contains(&other) || other == i && count == 1)
            && (0..item.demand.len()).all(|dim| used(dim) <= amount(&bins[bin].capacity, dim).into())
    })
}

fn within_limits(nodes: &[usize], bins: &[BinType], limits: &PackingLimits) -> bool {
    let in_pool = |pool| nodes.iter().filter(|&&bin| bins[bin].pool == pool).count();
    limits.nodes.is_none_or(|most| nodes.len() <= most as usize)
        && limits.money.is_none_or(|most| nodes.iter().map(|&bin| bins[bin].price).sum::<i64>() <= most)
        && limits
            .pools
            .iter()
            .enumerate()
            .all(|(pool, limit)| limit.at_most.is_none_or(|n| in_pool(pool) <= n as usize))
}

/// The empty nodes that would bring every pool up to its minimum, as far as the limits allow, in the pools' order.
fn minimum(bins: &[BinType], limits: &PackingLimits) -> Vec<usize> {
    let mut nodes = Vec::new();
    for (pool, limit) in limits.pools.iter().enumerate() {
        let cheapest = (0..bins.len()).filter(|&b| bins[b].pool == pool).min_by_key(|&b| (bins[b].gpu, bins[b].price));
        for bin in (0..limit.at_least).filter_map(|_| cheapest) {
            nodes.push(bin);
            if !within_limits(&nodes, bins, limits) {
                nodes.pop();
            }
        }
    }
    nodes
}

/// The nodes, and the empty ones that the minimums still call for.
fn with_minimum(nodes: &[usize], bins: &[BinType], limits: &PackingLimits) -> Vec<usize> {
    let mut missing = minimum(bins, limits);
    for &node in nodes {
        if let Some(index) = missing.iter().position(|&bin| bins[bin].pool == bins[node].pool) {
            missing.remove(index);
        }
    }
    [nodes, &missing].concat()
}

pub(super) fn check(items: &[Item], bins: &[BinType], limits: &PackingLimits, packing: &Packing) {
    let nodes = bought(packing);
    assert!(within_limits(&nodes, bins, limits), "over a limit");
    assert_eq!(with_minimum(&nodes, bins, limits), nodes, "under a minimum");
    let mut counts = vec![0; items.len()];
    for pattern in &packing.patterns {
        assert!(pattern.copies > 0 && pattern.items.is_sorted_by(|a, b| a.0 < b.0), "{pattern:?}");
        assert!(fits_on_bin(items, bins, pattern.bin, &pattern.items), "overfull: {pattern:?}");
        pattern.items.iter().for_each(|&(item, count)| counts[item] += count * pattern.copies);
    }
    packing.leftovers.iter().for_each(|left| counts[left.item] += left.count);
    assert!(items.iter().map(|item| item.count).eq(counts), "an item is lost or doubled");

    let can_buy = |item, bin| {
        fits_on_bin(items, bins, bin, &[(item, 1)]) && within_limits(&[&nodes[..], &[bin]].concat(), bins, limits)
    };
    for left in &packing.leftovers {
        assert!(!(0..bins.len()).any(|bin| can_buy(left.item, bin)), "a node could be bought for {left:?}");
        let fits_none = !(0..bins.len()).any(|bin| fits_on_bin(items, bins, bin, &[(left.item, 1)]));
        assert_eq!(left.reason == LeftoverReason::NoBinType, fits_none, "{left:?}");
    }
    if *limits == PackingLimits::default() {
        let needs_gpu_node =
            |i: usize| items[i].needs_gpu || (0..bins.len()).all(|bin| bins[bin].gpu || !can_buy(i, bin));
        for pattern in packing.patterns.iter().filter(|pattern| bins[pattern.bin].gpu) {
            assert!(pattern.items.iter().any(|&(item, _)| needs_gpu_node(item)), "only riders: {pattern:?}");
        }
    }
}

/// Items left by falling priority, cost, and nodes.
type Score = ([u32; 3], i128, usize);

fn best_by_trying_all(
    job: &Job,
    units: &[usize],
    nodes: &mut Vec<(usize, Vec<(usize, u32)>)>,
    left: [u32; 3],
) -> Option<Score> {
    let all = with_minimum(&nodes.iter().map(|node| node.0).collect::<Vec<_>>(), &job.bins, &job.limits);
    if !within_limits(&all, &job.bins, &job.limits) {
        return None;
    }
    let Some((&item, units)) = units.split_first() else {
        return Some((left, all.iter().map(|&bin| i128::from(job.bins[bin].price)).sum(), all.len()));
    };
    let mut without = left;
    without[2 - job.items[item].priority as usize] += 1;
    let mut scores = vec![best_by_trying_all(job, units, nodes, without)];
    let before = nodes.clone();
    for choice in 0..before.len() + job.bins.len() {
        if choice >= before.len() {
            nodes.push((choice - before.len(), Vec::new()));
        }
        let (bin, on) = &mut nodes[choice.min(before.len())];
        load::add_count(on, item, 1);
        if fits_on_bin(&job.items, &job.bins, *bin, on) {
            scores.push(best_by_trying_all(job, units, nodes, left));
        }
        nodes.clone_from(&before);
    }
    scores.into_iter().flatten().min()
}

#[test]
fn tiny_jobs_get_the_optimum_under_any_limits() {
    let mut limited = 0;
    for seed in 0..1_500 {
        let job = random_job(seed, 4, 3, false);
        let units: Vec<usize> =
            job.items.iter().enumerate().flat_map(|(i, item)| vec![i; item.count as usize]).collect();
        if units.len() > 6 {
            continue;
        }
        let best = best_by_trying_all(&job, &units, &mut Vec::new(), [0; 3]);
        for effort in [Effort::Quick, Effort::Full] {
            let packing = pack(&job.items, &job.bins, &job.limits, effort);
            check(&job.items, &job.bins, &job.limits, &packing);
            let mut left = [0; 3];
            packing.leftovers.iter().for_each(|l| left[2 - job.items[l.item].priority as usize] += l.count);
            assert_eq!(Some((left, cost(&packing, &job.bins), bought(&packing).len())), best, "seed {seed}: {job:?}");
            limited += usize::from(packing.leftovers.iter().any(|left| left.reason != LeftoverReason::NoBinType));
        }
    }
    assert!(limited > 200, "only {limited} runs met a limit");
}

#[test]
fn larger_jobs_break_no_rule() {
    for seed in 0..600 {
        let (item_types, most_count) = [(5, 3), (30, 1), (12, 40), (150, 3)][seed as usize % 4];
        let mut job = random_job(seed, item_types, most_count, seed % 3 > 0);
        if seed % 5 == 0 {
            job.limits = PackingLimits::default();
        }
        let effort = if seed % 97 == 0 { Effort::Full } else { Effort::Quick };
        check(&job.items, &job.bins, &job.limits, &pack(&job.items, &job.bins, &job.limits, effort));
    }
}

#[test]
fn the_order_of_the_items_makes_no_difference() {
    for seed in 0..200 {
        let job = random_job(seed, if seed % 2 == 0 { 4 } else { 20 }, 12, true);
        let last = job.items.len() - 1;
        let mut reversed: Vec<Item> = job.items.iter().rev().cloned().collect();
        reversed.iter_mut().flat_map(|item| &mut item.conflicts).for_each(|other| *other = last - *other);
        let mut packing = pack(&reversed, &job.bins, &job.limits, Effort::Quick);
        for pattern in &mut packing.patterns {
            pattern.items = pattern.items.iter().rev().map(|&(item, count)| (last - item, count)).collect();
        }
        packing.leftovers = packing.leftovers.iter().rev().map(|l| Leftover { item: last - l.item, ..*l }).collect();
        assert_eq!(packing, pack(&job.items, &job.bins, &job.limits, Effort::Quick), "seed {seed}");
    }
}

//! Shares a count out among clusters, by Webster's method: a larger total never shrinks a share.

use std::{cmp::Reverse, collections::BTreeMap};

use sha2::{Digest, Sha256};

use super::clamp_count;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterCandidate {
    pub name: String,
    pub weight: Option<u32>,
    pub priority: i32,
    pub min: u32,
    pub max: Option<u32>,
    /// How many replicas the cluster has nodes for, if it can get no more nodes.
    pub capacity: Option<u32>,
    pub current: u32,
    /// In CPU, or in GPUs if the pods request one.
    pub available: i64,
    pub allocatable: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct DivisionStrategy<'a> {
    /// The workload's `namespace/name`, so that each workload breaks ties differently.
    pub key: &'a str,
    pub binpack: bool,
    pub avoid_disruption: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Division {
    pub shares: BTreeMap<String, u32>,
    pub unplaced: u32,
}

/// The clusters in order, each with its weight.
pub(crate) fn ranked<'a>(
    clusters: &'a [ClusterCandidate],
    strategy: DivisionStrategy,
) -> Vec<(&'a ClusterCandidate, u32)> {
    let sum = |part: fn(&ClusterCandidate) -> i64| {
        clusters.iter().map(|cluster| i128::from(part(cluster).max(0))).sum::<i128>()
    };
    let (free, all) = (sum(|cluster| cluster.available), sum(|cluster| cluster.allocatable));
    let rounded = |scale: i128, part: i64, whole: i128| (2 * scale * i128::from(part.max(0)) + whole) / (2 * whole);
    let any_weight = clusters.iter().any(|cluster| cluster.weight.is_some());
    let weight = |cluster: &ClusterCandidate| match cluster.weight {
        _ if any_weight => cluster.weight.unwrap_or(0),
        _ if free == 0 || all == 0 => 1,
        _ => clamp_count(rounded(1_000, cluster.available, free).min(rounded(1_400, cluster.allocatable, all))),
    };
    let mut ranked: Vec<_> = clusters.iter().map(|cluster| (cluster, weight(cluster))).collect();
    ranked.sort_by_cached_key(|(cluster, weight)| {
        let rank = if strategy.binpack { i64::from(cluster.priority) } else { i64::from(*weight) };
        (Reverse(rank), <[u8; 32]>::from(Sha256::digest(format!("{}/{}", cluster.name, strategy.key))))
    });
    ranked
}

struct Allocation {
    weight: u32,
    floor: u32,
    share: u32,
}

pub fn divide(total: u32, clusters: &[ClusterCandidate], strategy: DivisionStrategy) -> Division {
    let ranked = ranked(clusters, strategy);
    let maximums: Vec<u32> = ranked.iter().map(|(cluster, _)| cluster.max.unwrap_or(u32::MAX)).collect();
    let limits: Vec<u32> = ranked
        .iter()
        .zip(&maximums)
        .map(|((cluster, _), max)| cluster.capacity.unwrap_or(u32::MAX).min(*max))
        .collect();
    let mut left = total;
    let allocation = |((cluster, weight), limit): (&(&ClusterCandidate, u32), &u32)| {
        let floor = cluster.min.min(*limit).min(left);
        left -= floor;
        Allocation { weight: *weight, floor, share: floor }
    };
    let mut allocations: Vec<Allocation> = ranked.iter().zip(&limits).map(allocation).collect();
    for limits in [&limits, &maximums] {
        left = if strategy.binpack {
            fill(&mut allocations, limits, left)
        } else {
            spread(&mut allocations, limits, left)
        };
    }

    let mut shares: Vec<u32> = allocations.iter().map(|allocation| allocation.share).collect();
    if strategy.avoid_disruption {
        let present = ranked.iter().zip(&limits).zip(&allocations);
        shares = adjust_toward(
            present.map(|(((cluster, _), limit), allocation)| cluster.current.min(*limit).max(allocation.floor)),
            &shares,
        );
    }
    Division { shares: ranked.iter().map(|(cluster, _)| cluster.name.clone()).zip(shares).collect(), unplaced: left }
}

fn fill(allocations: &mut [Allocation], limits: &[u32], mut left: u32) -> u32 {
    for (allocation, limit) in allocations.iter_mut().zip(limits) {
        let taken = limit.saturating_sub(allocation.share).min(left);
        (allocation.share, left) = (allocation.share + taken, left - taken);
    }
    left
}

/// The largest number up to `most` that passes a test which all smaller ones pass too.
fn largest(max: i128, passes: impl Fn(i128) -> bool) -> i128 {
    let (mut low, mut high) = (0, max);
    while low < high {
        let middle = low + (high - low + 1) / 2;
        if passes(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

fn spread(allocations: &mut [Allocation], limits: &[u32], mut left: u32) -> u32 {
    // Every turn whose quotient is above some level comes first in any case, so those are taken at once. That keeps
    // the work small for any total.
    let heaviest = allocations.iter().map(|allocation| i128::from(allocation.weight)).max().unwrap_or(0).max(1);
    let due = |allocation: &Allocation, limit: u32, level: i128| {
        let turns = (i128::from(allocation.weight) * level / heaviest + 1) / 2;
        (i128::from(allocation.floor) + turns).min(limit.into()).max(allocation.share.into())
            - i128::from(allocation.share)
    };
    let fits = |level| {
        allocations.iter().zip(limits).map(|(allocation, limit)| due(allocation, *limit, level)).sum::<i128>()
            <= left.into()
    };
    let level = largest(heaviest << 34, fits);
    for (allocation, limit) in allocations.iter_mut().zip(limits) {
        let taken = due(allocation, *limit, level) as u32;
        (allocation.share, left) = (allocation.share + taken, left - taken);
    }

    while left > 0 {
        let open = allocations
            .iter_mut()
            .zip(limits)
            .filter(|(allocation, limit)| allocation.weight > 0 && allocation.share < **limit);
        let next = open.map(|(allocation, _)| allocation).min_by(|first, second| {
            let above = |allocation: &Allocation| u128::from(allocation.share - allocation.floor);
            let quotient =
                |allocation: &Allocation, other: &Allocation| u128::from(allocation.weight) * (2 * above(other) + 1);
            quotient(second, first).cmp(&quotient(first, second)).then(above(first).cmp(&above(second)))
        });
        let Some(allocation) = next else { break };
        (allocation.share, left) = (allocation.share + 1, left - 1);
    }
    left
}

/// Brings the present counts to the ideal's sum, one at a time where the distance is greatest.
fn adjust_toward(present: impl Iterator<Item = u32>, ideal: &[u32]) -> Vec<u32> {
    let mut gaps: Vec<i128> = present.zip(ideal).map(|(has, ideal)| i128::from(*ideal) - i128::from(has)).collect();
    // A decrease is handled as a negated increase, with ties broken from the other end.
    let sign = gaps.iter().sum::<i128>().signum();
    let mut left = gaps.iter().sum::<i128>().abs();
    let above = |gaps: &[i128], level: i128| gaps.iter().map(|gap| (gap * sign - level).max(0)).sum::<i128>();
    let top = i128::from(u32::MAX);
    let level = top - largest(top, |depth| above(&gaps, top - depth) <= left);
    left -= above(&gaps, level);
    let mut order: Vec<&mut i128> = gaps.iter_mut().filter(|gap| sign != 0 && **gap * sign >= level).collect();
    if sign < 0 {
        order.reverse();
    }
    for gap in order {
        let one_more = left.min(1);
        (*gap, left) = ((level - one_more) * sign, left - one_more);
    }
    ideal.iter().zip(gaps).map(|(ideal, gap)| (i128::from(*ideal) - gap) as u32).collect()
}

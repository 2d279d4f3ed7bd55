//! Shares a count out among clusters, by Webster's method: a larger total never shrinks a share.

use std::{cmp::Reverse, collections::BTreeMap};

use sha2::{Digest, Sha256};

use super::count;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Candidate {
    pub name: String,
    pub weight: Option<u32>,
    pub priority: i32,
    pub min: u32,
    pub max: Option<u32>,
    /// What it has nodes for, if it can get no more.
    pub capacity: Option<u32>,
    pub current: u32,
    /// Of CPU, or of GPUs for a pod that asks for one.
    pub available: i64,
    pub allocatable: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Method<'a> {
    /// The workload's `namespace/name`, so that ties fall differently for each.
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
pub(crate) fn ranked<'a>(clusters: &'a [Candidate], method: Method) -> Vec<(&'a Candidate, u32)> {
    let sum = |part: fn(&Candidate) -> i64| clusters.iter().map(|one| i128::from(part(one).max(0))).sum::<i128>();
    let (free, all) = (sum(|one| one.available), sum(|one| one.allocatable));
    let rounded = |scale: i128, part: i64, whole: i128| (2 * scale * i128::from(part.max(0)) + whole) / (2 * whole);
    let any_weight = clusters.iter().any(|one| one.weight.is_some());
    let weight = |one: &Candidate| match one.weight {
        _ if any_weight => one.weight.unwrap_or(0),
        _ if free == 0 || all == 0 => 1,
        _ => count(rounded(1_000, one.available, free).min(rounded(1_400, one.allocatable, all))),
    };
    let mut ranked: Vec<_> = clusters.iter().map(|one| (one, weight(one))).collect();
    ranked.sort_by_cached_key(|(one, weight)| {
        let rank = if method.binpack { i64::from(one.priority) } else { i64::from(*weight) };
        (Reverse(rank), <[u8; 32]>::from(Sha256::digest(format!("{}/{}", one.name, method.key))))
    });
    ranked
}

struct Seat {
    weight: u32,
    floor: u32,
    share: u32,
}

pub fn divide(total: u32, clusters: &[Candidate], method: Method) -> Division {
    let ranked = ranked(clusters, method);
    let maximums: Vec<u32> = ranked.iter().map(|(one, _)| one.max.unwrap_or(u32::MAX)).collect();
    let limits: Vec<u32> =
        ranked.iter().zip(&maximums).map(|((one, _), max)| one.capacity.unwrap_or(u32::MAX).min(*max)).collect();
    let mut left = total;
    let seat = |((one, weight), limit): (&(&Candidate, u32), &u32)| {
        let floor = one.min.min(*limit).min(left);
        left -= floor;
        Seat { weight: *weight, floor, share: floor }
    };
    let mut seats: Vec<Seat> = ranked.iter().zip(&limits).map(seat).collect();
    for limits in [&limits, &maximums] {
        left = if method.binpack { fill(&mut seats, limits, left) } else { spread(&mut seats, limits, left) };
    }

    let mut shares: Vec<u32> = seats.iter().map(|seat| seat.share).collect();
    if method.avoid_disruption {
        let present = ranked.iter().zip(&limits).zip(&seats);
        shares = toward(present.map(|(((one, _), limit), seat)| one.current.min(*limit).max(seat.floor)), &shares);
    }
    Division { shares: ranked.iter().map(|(one, _)| one.name.clone()).zip(shares).collect(), unplaced: left }
}

fn fill(seats: &mut [Seat], limits: &[u32], mut left: u32) -> u32 {
    for (seat, limit) in seats.iter_mut().zip(limits) {
        let taken = limit.saturating_sub(seat.share).min(left);
        (seat.share, left) = (seat.share + taken, left - taken);
    }
    left
}

/// The largest number up to `most` that passes a test which all smaller ones pass too.
fn largest(most: i128, passes: impl Fn(i128) -> bool) -> i128 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = low + (high - low + 1) / 2;
        if passes(middle) { low = middle } else { high = middle - 1 }
    }
    low
}

fn spread(seats: &mut [Seat], limits: &[u32], mut left: u32) -> u32 {
    // Every turn whose quotient is above some level comes first in any case, so those are taken at once. That keeps
    // the work small for any total.
    let heaviest = seats.iter().map(|seat| i128::from(seat.weight)).max().unwrap_or(0).max(1);
    let due = |seat: &Seat, limit: u32, level: i128| {
        let turns = (i128::from(seat.weight) * level / heaviest + 1) / 2;
        (i128::from(seat.floor) + turns).min(limit.into()).max(seat.share.into()) - i128::from(seat.share)
    };
    let fits =
        |level| seats.iter().zip(limits).map(|(seat, limit)| due(seat, *limit, level)).sum::<i128>() <= left.into();
    let level = largest(heaviest << 34, fits);
    for (seat, limit) in seats.iter_mut().zip(limits) {
        let taken = due(seat, *limit, level) as u32;
        (seat.share, left) = (seat.share + taken, left - taken);
    }

    while left > 0 {
        let open = seats.iter_mut().zip(limits).filter(|(seat, limit)| seat.weight > 0 && seat.share < **limit);
        let next = open.map(|(seat, _)| seat).min_by(|one, other| {
            let above = |seat: &Seat| u128::from(seat.share - seat.floor);
            let claim = |seat: &Seat, rival: &Seat| u128::from(seat.weight) * (2 * above(rival) + 1);
            claim(other, one).cmp(&claim(one, other)).then(above(one).cmp(&above(other)))
        });
        let Some(seat) = next else { break };
        (seat.share, left) = (seat.share + 1, left - 1);
    }
    left
}

/// Brings the present counts to the ideal's sum, one at a time where the distance is greatest.
fn toward(present: impl Iterator<Item = u32>, ideal: &[u32]) -> Vec<u32> {
    let mut gaps: Vec<i128> = present.zip(ideal).map(|(has, ideal)| i128::from(*ideal) - i128::from(has)).collect();
    // A fall is a rise in the mirror, with ties from the other end.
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

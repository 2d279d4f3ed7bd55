//! What holds for any input.

use loadline_state::replicas::CronRule;
use loadline_types::{Period, Timestamp};
use proptest::{collection::vec, option::of, prelude::*, test_runner::RngSeed};

use super::{
    course::Course,
    divide::{Candidate, Method, divide, ranked},
};

fn clusters(most: u32) -> impl Strategy<Value = Vec<Candidate>> {
    let one = (of(0..most), -2..3, 0..most / 4, of(0..most), of(0..most), 0..most, -9..99_i64, 0..99_i64);
    (vec(one, 1..6), any::<bool>()).prop_map(|(clusters, weighted)| {
        let candidate = |(index, (weight, priority, min, max, capacity, current, available, allocatable))| {
            let (name, weight) = (format!("c{index}"), Option::filter(weight, |_| weighted));
            Candidate { name, weight, priority, min, max, capacity, current, available, allocatable }
        };
        clusters.into_iter().enumerate().map(candidate).collect()
    })
}

fn methods() -> impl Strategy<Value = Method<'static>> {
    any::<(bool, bool)>().prop_map(|(binpack, avoid_disruption)| Method { key: "a/b", binpack, avoid_disruption })
}

/// The method as the manual states it, with no short cut.
fn one_at_a_time(total: u32, clusters: &[Candidate], method: Method) -> Vec<(String, u32)> {
    let ranked = ranked(clusters, method);
    let max = |at: usize| ranked[at].0.max.unwrap_or(u32::MAX);
    let limit = |at: usize| max(at).min(ranked[at].0.capacity.unwrap_or(u32::MAX));
    let (all, mut floors) = (0..ranked.len(), Vec::<u32>::new());
    all.clone().for_each(|at| floors.push(ranked[at].0.min.min(limit(at)).min(total - floors.iter().sum::<u32>())));
    let mut ideal = floors.clone();
    for limit in [&limit as &dyn Fn(usize) -> u32, &max] {
        while ideal.iter().sum::<u32>() < total {
            let mut open = all.clone().filter(|at| ideal[*at] < limit(*at));
            let above = |at: &usize| ideal[*at] - floors[*at];
            let quotient = |at: &usize| f64::from(ranked[*at].1) / f64::from(2 * above(at) + 1);
            let first = |a: &usize, b: &usize| quotient(b).total_cmp(&quotient(a)).then(above(a).cmp(&above(b)));
            let next = if method.binpack { open.next() } else { open.filter(|at| ranked[*at].1 > 0).min_by(first) };
            let Some(next) = next else { break };
            ideal[next] += 1;
        }
    }
    let present = all.clone().map(|at| ranked[at].0.current.min(limit(at)).max(floors[at]));
    let mut shares: Vec<u32> = if method.avoid_disruption { present.collect() } else { ideal.clone() };
    while shares.iter().sum::<u32>() != ideal.iter().sum::<u32>() {
        let excess = |at: &usize| i64::from(shares[*at]) - i64::from(ideal[*at]);
        let (lowest, highest) = (all.clone().min_by_key(excess).unwrap(), all.clone().max_by_key(excess).unwrap());
        if shares.iter().sum::<u32>() < ideal.iter().sum() { shares[lowest] += 1 } else { shares[highest] -= 1 }
    }
    let mut named: Vec<_> = ranked.iter().map(|(one, _)| one.name.clone()).zip(shares).collect();
    named.sort();
    named
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, cases: 1_000, ..ProptestConfig::default() })]

    #[test]
    fn shares_add_up_and_keep_their_bounds(
        (total, clusters) in prop_oneof![(0..120_u32, clusters(40)), (0..1_u32 << 31, clusters(1 << 30))],
        method in methods(),
    ) {
        let division = divide(total, &clusters, method);
        prop_assert_eq!(division.shares.values().sum::<u32>() + division.unplaced, total);
        let minimums_fit = clusters.iter().map(|one| u64::from(one.min)).sum::<u64>() <= total.into();
        for (one, weight) in ranked(&clusters, method) {
            let (share, max) = (division.shares[&one.name], one.max.unwrap_or(u32::MAX));
            prop_assert!(share <= max);
            prop_assert!(!minimums_fit || share >= one.min.min(max).min(one.capacity.unwrap_or(u32::MAX)));
            let could_take_more = share < max && (method.binpack || weight > 0);
            prop_assert!(division.unplaced == 0 || method.avoid_disruption || !could_take_more);
        }
    }

    #[test]
    fn one_more_replica_never_takes_one_away(total in 0..120_u32, clusters in clusters(40), method in methods()) {
        let before = divide(total, &clusters, method).shares;
        let settled = |one: &Candidate| Candidate { current: before[&one.name], ..one.clone() };
        let after = divide(total + 1, &clusters.iter().map(settled).collect::<Vec<_>>(), method).shares;
        prop_assert!(before.iter().all(|(name, share)| after[name] >= *share), "{:?} {:?}", before, after);
    }

    #[test]
    fn the_short_cuts_change_nothing(total in 0..120_u32, clusters in clusters(40), method in methods()) {
        let shares: Vec<_> = divide(total, &clusters, method).shares.into_iter().collect();
        prop_assert_eq!(shares, one_at_a_time(total, &clusters, method));
    }

    #[test]
    fn a_restart_at_any_moment_agrees_with_what_was_foreseen(
        zone in prop::sample::select(&["America/New_York", "Australia/Lord_Howe", "America/Santiago", "Europe/Berlin"][..]),
        day in prop::sample::select(&["03-07", "03-28", "04-03", "09-05", "10-02", "10-24", "10-31"][..]),
        times in vec((0..60_u32, prop::sample::select(&["0", "1", "2", "23", "*"][..])), 3),
        later in 0..3 * 24 * 60_i64,
    ) {
        let cron = |at: usize| format!("{} {} * * *", times[at].0, times[at].1);
        prop_assume!(cron(0) != cron(1));
        let rule = |start, end, replicas| CronRule { start, end, replicas, time_zone: Some(zone.into()), name: "r".into() };
        let rules = [rule(cron(0), Some(cron(1)), 9), rule(cron(2), None, 2), rule(cron(1), None, 1)];
        let now = Timestamp::from(format!("2026-{day}T00:00:00Z").parse::<jiff::Timestamp>().unwrap());
        let (then, lead) = (now + Period::mins(later), Period::mins(later));
        let afresh = Course::of_cron(&rules, then, Period::ZERO).unwrap().value;
        prop_assert_eq!(Course::of_cron(&rules, now, lead).unwrap().at(then), afresh);
    }
}

//! Property tests of the division and of cron timelines.

use loadline_state::replicas::CronRule;
use loadline_types::{Period, Timestamp};
use proptest::{collection::vec, option::of, prelude::*, test_runner::RngSeed};

use super::{
    divide::{ClusterCandidate, DivisionStrategy, divide, ranked},
    timeline::Timeline,
};

fn clusters(bound: u32) -> impl Strategy<Value = Vec<ClusterCandidate>> {
    let fields = (of(0..bound), -2..3, 0..bound / 4, of(0..bound), of(0..bound), 0..bound, -9..99_i64, 0..99_i64);
    (vec(fields, 1..6), any::<bool>()).prop_map(|(clusters, weighted)| {
        let candidate = |(index, (weight, priority, min, max, capacity, current, available, allocatable))| {
            let (name, weight) = (format!("c{index}"), Option::filter(weight, |_| weighted));
            ClusterCandidate { name, weight, priority, min, max, capacity, current, available, allocatable }
        };
        clusters.into_iter().enumerate().map(candidate).collect()
    })
}

fn strategies() -> impl Strategy<Value = DivisionStrategy<'static>> {
    any::<(bool, bool)>().prop_map(|(binpack, avoid_disruption)| DivisionStrategy {
        key: "a/b",
        binpack,
        avoid_disruption,
    })
}

/// The method as the manual states it, with no short cut.
fn one_at_a_time(total: u32, clusters: &[ClusterCandidate], strategy: DivisionStrategy) -> Vec<(String, u32)> {
    let ranked = ranked(clusters, strategy);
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
            let next = if strategy.binpack { open.next() } else { open.filter(|at| ranked[*at].1 > 0).min_by(first) };
            let Some(next) = next else { break };
            ideal[next] += 1;
        }
    }
    let present = all.clone().map(|at| ranked[at].0.current.min(limit(at)).max(floors[at]));
    let mut shares: Vec<u32> = if strategy.avoid_disruption { present.collect() } else { ideal.clone() };
    while shares.iter().sum::<u32>() != ideal.iter().sum::<u32>() {
        let excess = |at: &usize| i64::from(shares[*at]) - i64::from(ideal[*at]);
        let (lowest, highest) = (all.clone().min_by_key(excess).unwrap(), all.clone().max_by_key(excess).unwrap());
        if shares.iter().sum::<u32>() < ideal.iter().sum() { shares[lowest] += 1 } else { shares[highest] -= 1 }
    }
    let mut named: Vec<_> = ranked.iter().map(|(cluster, _)| cluster.name.clone()).zip(shares).collect();
    named.sort();
    named
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, cases: 1_000, ..ProptestConfig::default() })]

    #[test]
    fn shares_add_up_and_keep_their_bounds(
        (total, clusters) in prop_oneof![(0..120_u32, clusters(40)), (0..1_u32 << 31, clusters(1 << 30))],
        strategy in strategies(),
    ) {
        let division = divide(total, &clusters, strategy);
        prop_assert_eq!(division.shares.values().sum::<u32>() + division.unplaced, total);
        let minimums_fit = clusters.iter().map(|cluster| u64::from(cluster.min)).sum::<u64>() <= total.into();
        for (cluster, weight) in ranked(&clusters, strategy) {
            let (share, max) = (division.shares[&cluster.name], cluster.max.unwrap_or(u32::MAX));
            prop_assert!(share <= max);
            prop_assert!(!minimums_fit || share >= cluster.min.min(max).min(cluster.capacity.unwrap_or(u32::MAX)));
            let could_take_more = share < max && (strategy.binpack || weight > 0);
            prop_assert!(division.unplaced == 0 || strategy.avoid_disruption || !could_take_more);
        }
    }

    #[test]
    fn one_more_replica_never_takes_one_away(total in 0..120_u32, clusters in clusters(40), strategy in strategies()) {
        let before = divide(total, &clusters, strategy).shares;
        let settled = |cluster: &ClusterCandidate| ClusterCandidate { current: before[&cluster.name], ..cluster.clone() };
        let after = divide(total + 1, &clusters.iter().map(settled).collect::<Vec<_>>(), strategy).shares;
        prop_assert!(before.iter().all(|(name, share)| after[name] >= *share), "{:?} {:?}", before, after);
    }

    #[test]
    fn the_short_cuts_change_nothing(total in 0..120_u32, clusters in clusters(40), strategy in strategies()) {
        let shares: Vec<_> = divide(total, &clusters, strategy).shares.into_iter().collect();
        prop_assert_eq!(shares, one_at_a_time(total, &clusters, strategy));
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
        let afresh = Timeline::of_cron(&rules, then, Period::ZERO).unwrap().value;
        prop_assert_eq!(Timeline::of_cron(&rules, now, lead).unwrap().at(then), afresh);
    }
}

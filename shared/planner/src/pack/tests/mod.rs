mod properties;

use super::*;

fn item(count: u32, demand: &[i64]) -> Item {
    let (allowed, conflicts) = (vec![true; 64], Vec::new());
    Item { demand: demand.to_vec(), count, allowed, per_node: u32::MAX, conflicts, priority: 0, needs_gpu: false }
}

fn bin(price: i64, capacity: &[i64]) -> BinType {
    BinType { capacity: capacity.to_vec(), price, pool: 0, gpu: false }
}

fn pool(at_least: u32, at_most: Option<u32>) -> PackingLimits {
    PackingLimits { pools: vec![PoolLimit { at_least, at_most }], ..PackingLimits::default() }
}

/// The bin type of each node, sorted.
fn bought(packing: &Packing) -> Vec<usize> {
    let mut nodes: Vec<usize> = packing.patterns.iter().flat_map(|p| vec![p.bin; p.copies as usize]).collect();
    nodes.sort_unstable();
    nodes
}

fn cost(packing: &Packing, bins: &[BinType]) -> i128 {
    bought(packing).into_iter().map(|bin| i128::from(bins[bin].price)).sum()
}

/// Packs, and checks every rule.
fn packed(items: &[Item], bins: &[BinType], limits: &PackingLimits) -> Packing {
    let packing = pack(items, bins, limits, Effort::Full);
    properties::check(items, bins, limits, &packing);
    packing
}

#[test]
fn nothing_to_pack_buys_nothing() {
    assert_eq!(packed(&[], &[bin(1, &[1])], &PackingLimits::default()), Packing::default());
    assert_eq!(packed(&[item(0, &[1])], &[], &PackingLimits::default()), Packing::default());
}

#[test]
fn a_mix_of_sizes_beats_any_one_size() {
    let packing = packed(&[item(10, &[1])], &[bin(120, &[2]), bin(320, &[8])], &PackingLimits::default());
    assert_eq!(bought(&packing), [0, 1]);
}

#[test]
fn opposite_shapes_are_paired_on_balanced_nodes() {
    let bins = [bin(100, &[10, 10]), bin(70, &[9, 1]), bin(70, &[1, 9])];
    let packing = packed(&[item(5_000, &[9, 1]), item(5_000, &[1, 9])], &bins, &PackingLimits::default());
    assert_eq!(packing.patterns, [Pattern { bin: 0, items: vec![(0, 1), (1, 1)], copies: 5_000 }]);
}

#[test]
fn equal_costs_go_to_fewer_nodes_and_then_to_the_earlier_type() {
    let bins = [bin(10, &[1]), bin(20, &[2]), bin(20, &[2])];
    for count in [2, 200_000] {
        assert_eq!(
            bought(&packed(&[item(count, &[1])], &bins, &PackingLimits::default())),
            vec![1; count as usize / 2]
        );
    }
}

#[test]
fn free_nodes_are_still_few() {
    let items: Vec<Item> = (1..=20).map(|size| item(10, &[size])).collect();
    assert_eq!(bought(&packed(&items, &[bin(0, &[21]), bin(0, &[210])], &PackingLimits::default())), [1; 10]);
}

#[test]
fn saturated_amounts_and_prices_do_not_overflow() {
    let bins = [bin(i64::MAX, &[i64::MAX, i64::MAX]), bin(i64::MAX - 1, &[5, -3])];
    let mut items = vec![item(3, &[i64::MAX, 1]), item(3, &[-1, i64::MAX])];
    assert_eq!(bought(&packed(&items, &bins, &PackingLimits::default())), [0; 6]);
    items.extend((1..20).map(|part| item(40, &[i64::MAX / part, i64::MAX / (20 - part)])));
    assert_eq!(packed(&items, &bins, &PackingLimits::default()).leftovers, []);
    assert_eq!(bought(&packed(&items, &bins, &pool(0, Some(9)))).len(), 9);
}

#[test]
fn items_that_ask_for_nothing_share_one_node() {
    assert_eq!(bought(&packed(&[item(100_000, &[])], &[bin(2, &[9]), bin(1, &[])], &PackingLimits::default())), [1]);
}

#[test]
fn each_leftover_names_what_stopped_it() {
    let (items, bins) = ([item(3, &[1]), item(1, &[2])], [bin(10, &[1])]);
    for (limits, reason) in [
        (pool(0, Some(2)), LeftoverReason::Pool(0)),
        (PackingLimits { nodes: Some(2), ..PackingLimits::default() }, LeftoverReason::Nodes),
        (PackingLimits { money: Some(29), ..PackingLimits::default() }, LeftoverReason::Money),
    ] {
        let expected =
            [Leftover { item: 0, count: 1, reason }, Leftover { item: 1, count: 1, reason: LeftoverReason::NoBinType }];
        assert_eq!(packed(&items, &bins, &limits).leftovers, expected);
    }
}

#[test]
fn under_a_limit_priority_comes_first_and_then_the_number_of_items() {
    let mut items: Vec<Item> = (1..=20).map(|size| item(50, &[size])).collect();
    items[19].priority = 1;
    // 50 of size 20, 50 of size 1 and 25 of size 2 fill eleven large nodes exactly.
    let packing = packed(&items, &[bin(10, &[20]), bin(90, &[100])], &pool(0, Some(11)));
    let left: Vec<_> = packing.leftovers.iter().map(|left| (left.item, left.count)).collect();
    assert_eq!(left, [(1, 25)].into_iter().chain((2..19).map(|item| (item, 50))).collect::<Vec<_>>());
}

#[test]
fn a_tight_pool_gets_larger_nodes_rather_than_leave_items_out() {
    let items: Vec<Item> = (1..=20).map(|size| item(10, &[size])).collect();
    let bins = [bin(10, &[21]), bin(150, &[210])];
    assert_eq!(cost(&packed(&items, &bins, &PackingLimits::default()), &bins), 1_000);
    let packing = packed(&items, &bins, &pool(0, Some(12)));
    assert_eq!((cost(&packing, &bins), packing.leftovers), (1_500, Vec::new()));
}

#[test]
fn a_minimum_is_made_up_with_the_cheapest_type_and_put_to_use() {
    let bins = [bin(15, &[2]), bin(10, &[1]), BinType { pool: 1, ..bin(1, &[9]) }];
    let packing = packed(&[item(2, &[1])], &bins, &pool(3, None));
    assert_eq!(bought(&packing), [1, 1, 1]);
    assert_eq!(packing.patterns.last(), Some(&Pattern { bin: 1, items: Vec::new(), copies: 1 }));
}

#[test]
fn a_cheap_gpu_node_is_not_bought_for_items_that_need_no_gpu() {
    let bins = [BinType { gpu: true, ..bin(1, &[10, 2]) }, bin(50, &[10])];
    for non_gpu_items in [28, 28_008] {
        let items = [Item { needs_gpu: true, ..item(2, &[1, 1]) }, item(non_gpu_items, &[1])];
        let nodes = bought(&packed(&items, &bins, &PackingLimits::default()));
        assert_eq!((&nodes[..2], nodes.len()), (&[0, 1][..], 1 + non_gpu_items as usize / 10), "eight ride along");
    }
}

#[test]
fn a_gpu_node_is_bought_when_no_other_type_will_do() {
    let bins = [bin(1, &[4]), BinType { gpu: true, pool: 1, ..bin(50, &[10, 1]) }];
    assert_eq!(bought(&packed(&[item(1, &[5])], &bins, &PackingLimits::default())), [1]);
    assert_eq!(bought(&packed(&[item(2, &[4])], &bins, &pool(0, Some(1)))), [0, 1]);
}

#[test]
fn replicas_are_spread_where_it_costs_nothing() {
    let items = [item(4, &[2]), item(4, &[2]), item(4, &[1])];
    let packing = packed(&items, &[bin(1, &[6])], &PackingLimits::default());
    assert_eq!(packing.patterns, [Pattern { bin: 0, items: vec![(0, 1), (1, 1), (2, 1)], copies: 4 }]);
}

#[test]
fn items_with_a_cap_share_nodes_with_the_rest() {
    let items = [Item { per_node: 1, ..item(1_000, &[1]) }, item(3_000, &[1]), item(1_000, &[2])];
    let bins = [bin(30, &[2]), bin(63, &[6]), bin(600, &[60])];
    assert_eq!(bought(&packed(&items, &bins, &PackingLimits::default())), [1; 1_000]);
}

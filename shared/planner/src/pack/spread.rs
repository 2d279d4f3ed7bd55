//! Spreads replicas over the nodes that were bought, and names the caller's items and bin types again.

use super::{
    load::Load,
    problem::Problem,
    solution::Group,
    types::{Effort, Item, Pattern},
};

/// How many other nodes a crowded one asks in a round.
const NEIGHBOURS: usize = 24;

/// Items by shape and place in it, which the caller's order does not change, each with a count.
type Members = Vec<(usize, usize, u32)>;

struct Node {
    bin: usize,
    load: Load,
}

pub(super) fn patterns(problem: &Problem, items: &[Item], groups: &[Group], effort: Effort) -> Vec<Pattern> {
    let copies = groups.iter().flat_map(|group| (0..group.copies).map(move |_| group));
    let mut nodes: Vec<Node> = copies.map(|group| Node { bin: group.bin, load: group.load.clone() }).collect();
    even_out(problem, &mut nodes, if effort == Effort::Full { 200_000 } else { 2_000 });

    // The members of a shape take turns in proportion to their counts, so each is spread as widely as the shape.
    let mut turns: Vec<_> = (problem.shapes.iter().map(|shape| {
        let mut turns = Vec::new();
        for (place, &member) in shape.members.iter().enumerate().filter(|_| shape.members.len() > 1) {
            let count = u64::from(items[member].count);
            turns.extend((0..count).map(|turn| (((2 * turn + 1) << 30) / count, place)));
        }
        turns.sort_unstable();
        turns.into_iter().map(|(_, place)| place)
    }))
    .collect();
    let dealt = nodes.into_iter().map(|node| {
        let mut members = Members::new();
        for (shape, count) in node.load.items {
            let mut places: Vec<usize> = turns[shape].by_ref().take(count as usize).collect();
            if places.is_empty() {
                members.push((shape, 0, count));
            }
            places.sort_unstable();
            members.extend(places.chunk_by(|a, b| a == b).map(|same| (shape, same[0], same.len() as u32)));
        }
        members.sort_unstable();
        (problem.bins[node.bin].origin, members)
    });
    let mut dealt: Vec<_> = dealt.collect();
    dealt.sort_unstable();
    let pattern = |same: &[(usize, Members)]| {
        let (bin, members) = &same[0];
        let mut items: Vec<_> =
            members.iter().map(|&(s, place, count)| (problem.shapes[s].members[place], count)).collect();
        items.sort_unstable();
        Pattern { bin: *bin, items, copies: same.len() as u32 }
    };
    dealt.chunk_by(|a, b| a == b).map(pattern).collect()
}

/// Moves and swaps items while that lowers the sum of the squares of each shape's count on each node.
fn even_out(problem: &Problem, nodes: &mut [Node], mut steps: usize) {
    let (count, mut offset) = (nodes.len(), 0);
    let mut idle_rounds = 0;
    while count > 1 && idle_rounds < (count - 1).div_ceil(NEIGHBOURS) {
        idle_rounds += 1;
        for _ in 0..NEIGHBOURS.min(count - 1) {
            // Nodes that are alike lie together, so the search starts far away.
            let distance = 1 + (count / 2 + offset * 7919) % (count - 1);
            offset += 1;
            for from in 0..count {
                let Ok([from, to]) = nodes.get_disjoint_mut([from, (from + distance) % count]) else { continue };
                let mut index = 0;
                while let Some(&(shape, _)) = from.load.items.get(index) {
                    if steps == 0 {
                        return;
                    }
                    steps -= 1;
                    if transfer_one(problem, from, to, shape, &mut steps) {
                        idle_rounds = 0;
                    } else {
                        index += 1;
                    }
                }
            }
        }
    }
}

/// Passes one of a shape to a node that has fewer, for nothing or for one of another shape.
fn transfer_one(problem: &Problem, from: &mut Node, to: &mut Node, shape: usize, steps: &mut usize) -> bool {
    let gain = |from: &Node, to: &Node, shape| i64::from(from.load.count(shape)) - i64::from(to.load.count(shape)) - 1;
    let (from_bin, to_bin) = (&problem.bins[from.bin], &problem.bins[to.bin]);
    let own_gain = gain(from, to, shape);
    if own_gain <= 0 || !to_bin.admits[problem.shapes[shape].allowed_set] {
        return false;
    }
    if to.load.how_many_fit(problem, to_bin, shape) > 0 {
        from.load.remove(problem, shape, 1);
        to.load.add(problem, shape, 1);
        return true;
    }
    let (need, from_room, to_room) = (problem.shapes[shape].need, from.load.room(from_bin), to.load.room(to_bin));
    *steps = steps.saturating_sub(to.load.items.len() / 4);
    for index in 0..to.load.items.len() {
        let other = to.load.items[index].0;
        let back = problem.shapes[other].need;
        let has_room = (0..need.len()).all(|d| need[d] <= to_room[d] + back[d] && back[d] <= from_room[d] + need[d]);
        if other == shape || !has_room || own_gain + gain(to, from, other) <= 0 {
            continue;
        }
        *steps = steps.saturating_sub(4);
        let (mut from_load, mut to_load) = (from.load.clone(), to.load.clone());
        from_load.remove(problem, shape, 1);
        to_load.remove(problem, other, 1);
        if from_load.how_many_fit(problem, from_bin, other) > 0 && to_load.how_many_fit(problem, to_bin, shape) > 0 {
            from_load.add(problem, other, 1);
            to_load.add(problem, shape, 1);
            if !to_bin.terms.gpu || to_load.justifies_gpu(problem) || !to.load.justifies_gpu(problem) {
                (from.load, to.load) = (from_load, to_load);
                return true;
            }
        }
    }
    false
}

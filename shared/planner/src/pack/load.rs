//! Tracks the contents of one node, and checks every rule about what may be on it.

use super::problem::{Amounts, Bin, Counts, MAIN_DIMENSIONS, Problem, within};

#[derive(Clone, Debug, Default)]
pub(super) struct Load {
    pub items: Counts,
    pub used: Amounts,
    side: Vec<(usize, u64)>,
}

impl Load {
    /// `None` if these can share no node, however large. Each shape must be named once.
    pub(super) fn of(problem: &Problem, items: impl IntoIterator<Item = (usize, u32)>) -> Option<Self> {
        let mut load = Self::default();
        for (shape, count) in items.into_iter().filter(|&(_, count)| count > 0) {
            if count > problem.shapes[shape].per_node || load.conflicts_with(problem, shape) {
                return None;
            }
            load.items.push((shape, count));
            load.take_room(problem, shape, count);
        }
        Some(load)
    }

    pub(super) fn count(&self, shape: usize) -> u32 {
        self.items.iter().find(|entry| entry.0 == shape).map_or(0, |entry| entry.1)
    }

    pub(super) fn add(&mut self, problem: &Problem, shape: usize, count: u32) {
        add_count(&mut self.items, shape, count);
        self.take_room(problem, shape, count);
    }

    /// Sums saturate above any capacity, so a load that overflows fits nowhere.
    fn take_room(&mut self, problem: &Problem, shape: usize, count: u32) {
        let grow = |used: &mut u64, need: u64| *used = used.saturating_add(need.saturating_mul(count.into()));
        let shape = &problem.shapes[shape];
        self.used.iter_mut().zip(shape.need).for_each(|(used, need)| grow(used, need));
        for &(dim, need) in &shape.side {
            let index = self.side.binary_search_by_key(&dim, |entry| entry.0).unwrap_or_else(|index| {
                self.side.insert(index, (dim, 0));
                index
            });
            grow(&mut self.side[index].1, need);
        }
    }

    pub(super) fn remove(&mut self, problem: &Problem, shape: usize, count: u32) {
        remove_count(&mut self.items, shape, count);
        let shape = &problem.shapes[shape];
        self.used.iter_mut().zip(shape.need).for_each(|(used, need)| *used -= need * u64::from(count));
        for &(dim, need) in &shape.side {
            if let Ok(index) = self.side.binary_search_by_key(&dim, |entry| entry.0) {
                self.side[index].1 -= need * u64::from(count);
            }
        }
    }

    fn conflicts_with(&self, problem: &Problem, shape: usize) -> bool {
        let conflicts = &problem.shapes[shape].conflicts;
        !conflicts.is_empty() && self.items.iter().any(|(other, _)| conflicts.binary_search(other).is_ok())
    }

    /// What is left of a bin that holds this load.
    pub(super) fn room(&self, bin: &Bin) -> Amounts {
        std::array::from_fn(|d| bin.room[d] - self.used[d])
    }

    /// How many more of a shape fit, on a bin that holds this load.
    pub(super) fn how_many_fit(&self, problem: &Problem, bin: &Bin, index: usize) -> u32 {
        let (shape, room) = (&problem.shapes[index], self.room(bin));
        if !within(&shape.need, &room) || !bin.admits[shape.allowed_set] {
            return 0;
        }
        let most = times(&shape.need, &room).min(self.rules_allow(problem, bin, index));
        u32::try_from(most).unwrap_or(u32::MAX)
    }

    /// As [`Self::how_many_fit`], if the main dimensions were unlimited.
    pub(super) fn rules_allow(&self, problem: &Problem, bin: &Bin, index: usize) -> u64 {
        let shape = &problem.shapes[index];
        if !shape.has_rules() {
            return u64::MAX;
        }
        let mut most = u64::from(shape.per_node - self.count(index));
        for &(dim, need) in &shape.side {
            let used =
                self.side.binary_search_by_key(&dim, |entry| entry.0).map_or(0, |position| self.side[position].1);
            most = most.min((bin.side[dim] - used) / need);
        }
        if most > 0 && self.conflicts_with(problem, index) { 0 } else { most }
    }

    pub(super) fn fits(&self, problem: &Problem, bin: &Bin) -> bool {
        within(&self.used, &bin.room)
            && self.side.iter().all(|&(dim, used)| used <= bin.side[dim])
            && self.items.iter().all(|&(shape, _)| bin.admits[problem.shapes[shape].allowed_set])
    }

    pub(super) fn justifies_gpu(&self, problem: &Problem) -> bool {
        self.items.iter().any(|&(shape, _)| problem.shapes[shape].justifies_gpu)
    }
}

/// How many times `need` goes into `room`.
pub(super) fn times(need: &Amounts, room: &Amounts) -> u64 {
    (0..MAIN_DIMENSIONS).filter_map(|d| room[d].checked_div(need[d])).min().unwrap_or(u64::MAX)
}

pub(super) fn add_count(counts: &mut Counts, shape: usize, count: u32) {
    match counts.iter_mut().find(|entry| entry.0 == shape) {
        Some(entry) => entry.1 += count,
        None => counts.push((shape, count)),
    }
}

pub(super) fn remove_count(counts: &mut Counts, shape: usize, count: u32) {
    if let Some(index) = counts.iter().position(|entry| entry.0 == shape) {
        counts[index].1 -= count;
        if counts[index].1 == 0 {
            counts.remove(index);
        }
    }
}

pub(super) fn total(counts: &[(usize, u32)]) -> u64 {
    counts.iter().map(|&(_, count)| u64::from(count)).sum()
}

//! CPU and memory alone, as the figures that a pool's history is kept in.

use std::{iter::Sum, ops};

use serde::{Deserialize, Serialize};

use crate::Resources;

/// Sums and differences saturate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Load {
    pub millicores: u32,
    pub mebibytes: u32,
}

impl Load {
    /// What [`Self::share_of`] gives for a load that just fills the capacity.
    pub const WHOLE: i64 = 1_000;

    pub fn of(resources: &Resources) -> Self {
        let narrowed = |amount: i64| u32::try_from(amount).unwrap_or(u32::MAX);
        Self {
            millicores: narrowed(resources.get(Resources::CPU)),
            mebibytes: narrowed(resources.get(Resources::MEMORY) >> 20),
        }
    }

    pub fn to_resources(self) -> Resources {
        let memory = i64::from(self.mebibytes) << 20;
        Resources::from_iter([(Resources::CPU, self.millicores.into()), (Resources::MEMORY, memory)])
    }

    /// One number to compare loads by: a CPU counts as about 4 GiB.
    pub fn size(self) -> u64 {
        u64::from(self.millicores) + u64::from(self.mebibytes) / 4
    }

    /// The larger of its shares of the CPU and the memory, in thousandths.
    pub fn share_of(self, capacity: Self) -> i64 {
        let share = |amount: u32, of: u32| i64::from(amount) * Self::WHOLE / i64::from(of.max(1));
        share(self.millicores, capacity.millicores).max(share(self.mebibytes, capacity.mebibytes))
    }

    pub fn fits_in(self, capacity: Self) -> bool {
        self.millicores <= capacity.millicores && self.mebibytes <= capacity.mebibytes
    }

    pub fn scaled(self, numerator: u64, denominator: u64) -> Self {
        self.combined(self, |amount, _| {
            let scaled = u128::from(amount) * u128::from(numerator) / u128::from(denominator.max(1));
            scaled.try_into().unwrap_or(u32::MAX)
        })
    }

    /// The larger amount of each.
    pub fn raised_to(self, other: Self) -> Self {
        self.combined(other, u32::max)
    }

    fn combined(self, other: Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        Self {
            millicores: combine(self.millicores, other.millicores),
            mebibytes: combine(self.mebibytes, other.mebibytes),
        }
    }
}

impl ops::Add for Load {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        self.combined(other, u32::saturating_add)
    }
}

impl ops::Sub for Load {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self.combined(other, u32::saturating_sub)
    }
}

impl Sum for Load {
    fn sum<I: Iterator<Item = Self>>(loads: I) -> Self {
        loads.fold(Self::default(), ops::Add::add)
    }
}

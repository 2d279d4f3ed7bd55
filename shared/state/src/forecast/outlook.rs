//! Works out how much room a pool should have ready, and when its forecast stands down.

use loadline_types::{Load, Money, demand::Room};
use serde::{Deserialize, Serialize};

use super::{
    history::{FEWEST_RISES, PoolHistory, Rise},
    series::{SLOTS_PER_DAY, SLOTS_PER_HOUR, median},
};

/// A day's rises count from an hour before this time to an hour after.
const AROUND: i64 = SLOTS_PER_HOUR;
/// So do those of the last two hours.
const RECENT: i64 = 2 * SLOTS_PER_HOUR;
/// Room is kept only if at least one in so many of those slots had a rise.
const RAREST: usize = 8;
/// The room is at most this percentage of the load, or else one pod.
const MOST_OF_LOAD: u64 = 5;
/// The nodes that only the forecast keeps may cost this percentage of what the pool did in the last day.
const MOST_OF_COST: i64 = 3;
/// However soon it is unneeded, a new node stays for about so many slots. The share must have room for that.
pub const SHORTEST_STAY: i64 = 3;
/// The forecast stands down once it has expected a rise for this long, and none has come.
const IN_VAIN: i64 = 3 * SLOTS_PER_HOUR;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Outlook {
    /// No rise is expected.
    #[default]
    Calm,
    /// Room for the usual rise at this time.
    Room(Room),
    /// A rise is expected, but the last ones that were did not come.
    Unused,
    /// A rise is expected, but the forecast has had its share of the pool's cost.
    OverShare,
}

impl PoolHistory {
    /// The outlook for the slot that begins now.
    pub(super) fn outlook(&self) -> Outlook {
        let Some(rise) = self.expected_rise() else { return Outlook::Calm };
        let (kept, cost): (Money, Money) =
            (self.outcomes.iter().map(|it| it.kept).sum(), self.outcomes.iter().map(|it| it.cost).sum());
        if self.has_expected_in_vain() {
            Outlook::Unused
        } else if (kept + self.node_price.times(SHORTEST_STAY)).times(100) > cost.times(MOST_OF_COST) {
            Outlook::OverShare
        } else {
            let load = self.load_at(self.slots().end - 1).unwrap_or_default().raised_to(self.usual_load());
            let pod = rise.load.scaled(1, rise.pods.into());
            let most = (load.size() * MOST_OF_LOAD / 100 / pod.size().max(1)).max(1);
            let count = rise.pods.min(most.try_into().unwrap_or(u32::MAX));
            Outlook::Room(Room { count, requests: pod.to_resources(), ..Room::default() })
        }
    }

    /// The median of the rises around this time. It is not when they come that repeats, but how large and how frequent
    /// they are.
    fn expected_rise(&self) -> Option<Rise> {
        let next = self.slots().end + 1;
        let similar = self.similar_slots(next);
        let rises: Vec<Rise> = if self.is_punctual() {
            let rises: Vec<Rise> = similar.iter().filter_map(|slot| self.rise_at(*slot)).collect();
            Some(rises).filter(|rises| rises.len() * 2 > similar.len())?
        } else {
            let slots = similar.iter().flat_map(|slot| slot - AROUND..=slot + AROUND).chain(self.last(RECENT));
            let rises: Vec<Rise> = slots.clone().filter_map(|slot| self.rise_at(slot)).collect();
            Some(rises).filter(|rises| rises.len() >= FEWEST_RISES && rises.len() * RAREST >= slots.count())?
        };
        let middle = |amount: fn(&Rise) -> u32| median(rises.iter().map(amount));
        let load = Load { millicores: middle(|it| it.load.millicores)?, mebibytes: middle(|it| it.load.mebibytes)? };
        Some(Rise { pods: middle(|it| it.pods)?, load })
    }

    /// Whether rises are few, and come in the same slots each day, as a cron job's do.
    fn is_punctual(&self) -> bool {
        let comparable = self.last(SLOTS_PER_DAY).filter(|slot| slot - SLOTS_PER_DAY > self.slots().start);
        let rises: Vec<i64> = comparable.filter(|slot| self.rise_at(*slot).is_some()).collect();
        let repeated = rises.iter().filter(|slot| self.rise_at(*slot - SLOTS_PER_DAY).is_some()).count();
        (1..=SLOTS_PER_DAY as usize / 3).contains(&rises.len()) && repeated * 5 >= rises.len() * 4 && {
            // One rise that happens to repeat is no proof, unless a whole day had no other.
            rises.len() >= FEWEST_RISES || self.slots().count() as i64 > 2 * SLOTS_PER_DAY
        }
    }

    fn has_expected_in_vain(&self) -> bool {
        let since_rise = self.last(SLOTS_PER_DAY).rev().take_while(|slot| self.rise_at(*slot).is_none()).count();
        self.outcomes.iter().rev().take(since_rise).filter(|outcome| outcome.expected_rise).count() as i64 >= IN_VAIN
    }
}

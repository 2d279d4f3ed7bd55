//! Slows the replacement of a node that is still there after cheaper nodes were provisioned for it.

use loadline_types::{Period, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{OperationId, Role, State};

/// The wait stops growing at two weeks, with the default `periods.setAside`.
const MOST_STEPS: u32 = 6;

/// Each wasted replacement is billed, so this grows faster and further than a [`crate::Backoff`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ReplacementBackoff {
    /// The last disruption that was counted. It may provision several nodes.
    disruption: OperationId,
    pub attempts: u32,
    pub until: Timestamp,
}

impl State {
    /// Called once the cloud bills for a replacement, so that an aborted drain does not buy one after another. A node
    /// that must go gets no second replacement. One that only costs too much gets its next after a back-off.
    pub(crate) fn prevent_repeat_replacement(&mut self, id: OperationId, now: Timestamp) {
        let first = self.periods(Role::Sizer).initial_backoff;
        let Some(disruption) = self.disruption.disruptions.get(&id) else { return };
        let machines = disruption.terminations.iter().map(|termination| termination.candidate.machine.id.clone());
        if disruption.reason.overrides_policy() {
            self.disruption.already_replaced.extend(machines);
        } else if disruption.reason.saves_money() {
            for machine in machines {
                let earlier = self.disruption.replacement_backoff.get(&machine);
                let attempts = match earlier {
                    Some(earlier) if earlier.disruption == id => continue,
                    Some(earlier) if now < earlier.until + wait(first, MOST_STEPS) => earlier.attempts + 1,
                    _ => 1,
                };
                let backoff = ReplacementBackoff { disruption: id, attempts, until: now + wait(first, attempts - 1) };
                self.disruption.replacement_backoff.insert(machine, backoff);
            }
        }
    }

    pub fn replacement_backoff(&self, machine: &str) -> Option<&ReplacementBackoff> {
        self.disruption.replacement_backoff.get(machine)
    }

    pub(crate) fn is_already_replaced(&self, machine: &str) -> bool {
        self.disruption.already_replaced.contains(machine)
    }
}

fn wait(first: Period, steps: u32) -> Period {
    first.times(4_i64.pow(steps.min(MOST_STEPS)))
}

//! One thing that a decision could have been, with its price.

use loadline_types::Money;
use serde::Serialize;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Possibility {
    pub(super) text: String,
    pub(super) hourly_cost: String,
    pub(super) chosen: bool,
}

pub(super) fn chosen(cost: Money, text: String) -> Possibility {
    Possibility { text, hourly_cost: cost.to_string(), chosen: true }
}

pub(super) fn other(cost: Money, text: String) -> Possibility {
    Possibility { chosen: false, ..chosen(cost, text) }
}

//! One option that a decision had, with its price.

use loadline_types::Money;
use serde::Serialize;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PricedOption {
    pub(super) text: String,
    pub(super) hourly_cost: String,
    pub(super) chosen: bool,
}

pub(super) fn chosen(cost: Money, text: String) -> PricedOption {
    PricedOption { text, hourly_cost: cost.to_string(), chosen: true }
}

pub(super) fn other(cost: Money, text: String) -> PricedOption {
    PricedOption { chosen: false, ..chosen(cost, text) }
}

//! `demands`: what each namespace may send to the inbox.

use std::num::NonZeroU32;

use loadline_types::{Period, demand::DemandLimits};
use serde::Deserialize;

use super::parsed::Parsed;

#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Demands {
    max_count: Option<NonZeroU32>,
    max_duration: Option<Parsed<Period>>,
    max_open: Option<u32>,
    per_minute: Option<NonZeroU32>,
}

impl Demands {
    pub(super) fn limits(self) -> DemandLimits {
        let defaults = DemandLimits::default();
        DemandLimits {
            max_count: self.max_count.map_or(defaults.max_count, NonZeroU32::get),
            max_duration: self.max_duration.map_or(defaults.max_duration, |period| period.0),
            max_open: self.max_open.unwrap_or(defaults.max_open),
            per_minute: self.per_minute.map_or(defaults.per_minute, NonZeroU32::get),
        }
    }
}

//! Validates and converts a `CapacityPool`'s `headroom`.

use loadline_types::{
    Requirement, Selector, Window,
    demand::{HeadroomEntry, Room},
    names,
};

use super::fields::{Checked, amounts, at_most, require};
use crate::crd::HeadroomSpec;

const MAX_ENTRIES: usize = 32;
const MAX_PODS: u32 = 10_000;

pub(super) fn headroom(raw: &[HeadroomSpec]) -> Checked<Vec<HeadroomEntry>> {
    require(raw.len() <= MAX_ENTRIES, "spec.headroom", format_args!("it has over {MAX_ENTRIES} entries"))?;
    raw.iter().enumerate().map(|(index, spec)| headroom_entry(&format!("spec.headroom[{index}]"), spec)).collect()
}

fn headroom_entry(entry: &str, spec: &HeadroomSpec) -> Checked<HeadroomEntry> {
    let at = |part: &str| format!("{entry}.{part}");
    require(
        spec.namespace.as_deref().is_none_or(names::is_dns_label),
        &at("namespace"),
        "it is not a namespace's name",
    )?;
    for (key, value) in spec.selector.iter().flatten() {
        let valid = names::is_label_key(key) && names::is_label_value(value);
        require(valid, &at("selector"), format_args!("{key:?}: {value:?} is not a label"))?;
    }
    let requests = amounts(&at("requests"), &spec.requests)?;
    require(spec.requests.keys().all(|name| names::is_request(name)), &at("requests.pods"), "`count` says how many")?;
    let window = match (&spec.start, &spec.end) {
        (Some(start), Some(end)) => {
            let zone = spec.time_zone.as_deref().unwrap_or("UTC");
            Some(Window::new(start, end, zone).map_err(|bad| at(&bad.to_string()))?)
        }
        (None, None) => None,
        _ => return Err(format!("{entry}: give both start and end, or neither")),
    };
    let selector = (spec.selector.as_ref())
        .map(|labels| Selector(labels.iter().map(|(key, value)| Requirement::equals(key, value)).collect()));
    let room = Room { count: at_most(&at("count"), spec.count, MAX_PODS)?, requests, selector, ..Room::default() };
    Ok(HeadroomEntry { namespace: spec.namespace.clone(), room, window })
}

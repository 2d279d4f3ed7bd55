//! Renders the plan as JSON.

use loadline_planner::Plan;
use loadline_types::{KeepReason, Key, Money, RemoveReason, Snapshot, WaitReason};
use serde::Serialize;

use super::{headroom::Entry, text::is_unprintable};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Output<'a> {
    add: Vec<Added<'a>>,
    place: Vec<Placed<'a>>,
    remove: Vec<Removed<'a>>,
    kept: Vec<Kept<'a>>,
    unplaceable: Vec<Unplaceable<'a>>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    headroom: &'a [Entry],
    added_hourly_cost: String,
    removed_hourly_cost: String,
}

#[derive(Serialize)]
struct Added<'a> {
    pool: &'a str,
    size: &'a str,
    pods: &'a [Key],
}

#[derive(Serialize)]
struct Placed<'a> {
    pod: &'a Key,
    node: &'a str,
}

#[derive(Serialize)]
struct Removed<'a> {
    node: &'a str,
    reason: RemoveReason,
}

#[derive(Serialize)]
struct Kept<'a> {
    node: &'a str,
    reason: KeepReason,
    detail: &'a str,
}

#[derive(Serialize)]
struct Unplaceable<'a> {
    pod: &'a Key,
    reason: WaitReason,
    detail: &'a str,
}

pub(super) fn host_price(snapshot: &Snapshot<'_>, host: usize) -> Option<Money> {
    snapshot.hosts[host].member.as_ref()?.price
}

/// What the added and the removed nodes cost an hour.
pub(super) fn hourly_costs(snapshot: &Snapshot<'_>, plan: &Plan) -> (Money, Money) {
    let added = plan.add.iter().filter_map(|new| snapshot.offers[new.offer].price).sum();
    (added, plan.remove.iter().filter_map(|(host, _)| host_price(snapshot, *host)).sum())
}

pub(super) fn render(snapshot: &Snapshot<'_>, plan: &Plan, headroom: &[Entry]) -> anyhow::Result<String> {
    let node = |host: &usize| snapshot.hosts[*host].node.name.as_str();
    let (added, removed) = hourly_costs(snapshot, plan);
    let output = Output {
        add: (plan.add.iter().map(|new| (&snapshot.offers[new.offer], &new.pods)))
            .map(|(offer, pods)| Added { pool: &offer.pool, size: &offer.size, pods })
            .collect(),
        place: plan.place.iter().map(|(pod, host)| Placed { pod, node: node(host) }).collect(),
        remove: plan.remove.iter().map(|(host, reason)| Removed { node: node(host), reason: *reason }).collect(),
        kept: (plan.kept.iter())
            .map(|(host, keep)| Kept { node: node(host), reason: keep.reason, detail: &keep.detail })
            .collect(),
        unplaceable: (plan.unplaceable.iter())
            .map(|(pod, wait)| Unplaceable { pod, reason: wait.reason, detail: &wait.detail })
            .collect(),
        headroom,
        added_hourly_cost: added.to_string(),
        removed_hourly_cost: removed.to_string(),
    };
    // JSON escapes only the lowest control characters, but a terminal acts on others too.
    let mut text = String::new();
    for c in serde_json::to_string_pretty(&output)?.chars() {
        if c != '\n' && is_unprintable(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    Ok(text + "\n")
}

//! Renders the plan as JSON.

use loadline_types::{KeepReason, Key, RemoveReason, WaitReason};
use serde::Serialize;

use super::{
    compute::{Planned, Report},
    headroom::Entry,
    savings,
    text::is_unprintable,
    totals::hourly_costs,
};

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
    #[serde(skip_serializing_if = "Option::is_none")]
    current_hourly_cost: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    at_maximum: Option<AtMaximum>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    not_counted: Vec<NotCounted<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    savings: Option<Savings<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AtMaximum {
    hourly_cost: String,
    unplaceable_pods: usize,
}

#[derive(Serialize)]
struct NotCounted<'a> {
    kind: &'a str,
    name: &'a Key,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Savings<'a> {
    no_eviction: String,
    no_downtime: String,
    restarts: &'a [Key],
    empty_for_now: Vec<&'a str>,
    blockers: Vec<Blocker<'a>>,
    own_hourly_cost: Option<String>,
}

#[derive(Serialize)]
struct Blocker<'a> {
    reason: KeepReason,
    detail: &'a str,
    nodes: &'a [String],
    adds: Option<String>,
}

impl<'a> From<&'a savings::Savings> for Savings<'a> {
    fn from(savings: &'a savings::Savings) -> Self {
        let blockers = savings.blockers.iter().map(|it| Blocker {
            reason: it.cause.reason,
            detail: &it.cause.detail,
            nodes: &it.nodes,
            adds: it.adds.map(|adds| adds.to_string()),
        });
        Self {
            no_eviction: savings.no_eviction.to_string(),
            no_downtime: savings.no_downtime.to_string(),
            restarts: &savings.restarts,
            empty_for_now: savings.empty_for_now.iter().map(|(node, _)| node.as_str()).collect(),
            blockers: blockers.collect(),
            own_hourly_cost: savings.own_cost.map(|cost| cost.to_string()),
        }
    }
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

pub(super) fn render(report: &Report<'_>) -> anyhow::Result<String> {
    let Planned { snapshot, plan, headroom } = &report.now;
    let node = |host: &usize| snapshot.hosts[*host].node.name.as_str();
    let (added, removed) = hourly_costs(snapshot, plan);
    let output = Output {
        add: (plan.add.iter().map(|new| (&snapshot.offers[new.offer], &new.pods)))
            .map(|(offer, pods)| Added { pool: &offer.pool, size: &offer.size, pods })
            .collect(),
        place: plan.on_existing_nodes.iter().map(|(pod, host)| Placed { pod, node: node(host) }).collect(),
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
        current_hourly_cost: (!snapshot.hosts.is_empty()).then(|| report.today().to_string()),
        at_maximum: report.at_maximum.as_ref().map(|planned| AtMaximum {
            hourly_cost: report.after(planned).to_string(),
            unplaceable_pods: planned.plan.unplaceable.len(),
        }),
        not_counted: report.not_counted.iter().map(|id| NotCounted { kind: &id.kind, name: &id.key }).collect(),
        savings: report.savings.as_ref().map(Savings::from),
    };
    // JSON escapes only the lowest control characters, but a terminal acts on others too.
    let mut text = String::new();
    for c in serde_json::to_string_pretty(&output)?.chars() {
        if c != '\n' && is_unprintable(c) { text += &format!("\\u{:04x}", u32::from(c)) } else { text.push(c) }
    }
    Ok(text + "\n")
}

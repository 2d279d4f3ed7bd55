//! Renders the plan as tables.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use loadline_planner::Plan;
use loadline_types::{KeepCause, KeepReason, Key, Money, PendingCause, ProviderTraits, Resources, Snapshot, counted};

use super::{
    headroom::Entry,
    json::{host_price, hourly_costs},
    text::{printable, some_of},
};

const NUMBER_COLUMNS: [&str; 6] = ["NODES", "PODS", "CPU", "MEMORY", "HOURLY", "MONTHLY"];

/// `priced_on` is the date of the built-in prices, if they are used.
pub(super) fn render(
    snapshot: &Snapshot<'_>,
    plan: &Plan,
    headroom: &[Entry],
    conventions: &ProviderTraits,
    priced_on: Option<&str>,
) -> String {
    let report = Report { snapshot, plan, conventions };
    let sections =
        [report.added(), report.placed(), report.removed(), report.kept(), report.blockers(), report.unplaceable()];
    let mut sections: Vec<String> = sections.into_iter().chain([headroom_section(headroom)]).flatten().collect();
    if plan.add.is_empty() && plan.remove.is_empty() {
        sections.push("No node to add or remove.".to_owned());
    }
    sections.push(report.totals(priced_on));
    sections.join("\n\n") + "\n"
}

struct Report<'a> {
    snapshot: &'a Snapshot<'a>,
    plan: &'a Plan,
    conventions: &'a ProviderTraits,
}

fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Option<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for (column, name) in table.column_iter_mut().zip(header) {
        column.set_padding((2, 0));
        if NUMBER_COLUMNS.contains(&name) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    (!table.is_empty()).then(|| format!("{title}\n{}", table.trim_fmt()))
}

fn headroom_section(headroom: &[Entry]) -> Option<String> {
    let rows = headroom.iter().map(|entry| {
        let Entry { pool, index, count, on_existing_nodes, on_added_nodes, reason, detail } = entry;
        let lack =
            reason.zip(detail.as_ref()).map(|(reason, detail)| format!("; none for the rest: {reason:?}: {detail}"));
        let room = format!("{on_existing_nodes} on existing nodes, {on_added_nodes} on added ones");
        [pool.clone(), format!("headroom[{index}]"), count.to_string(), room + &lack.unwrap_or_default()]
    });
    section("Keep room free", ["POOL", "ENTRY", "PODS", "ROOM"], rows)
}

/// Whether the user could remove what blocks the node's scale-down.
fn is_blocker(reason: KeepReason) -> bool {
    use KeepReason::{DisruptionBudget, LocalStorage, Protected, UnmanagedPod, Unsupported};
    matches!(reason, Protected | DisruptionBudget | UnmanagedPod | LocalStorage | Unsupported)
}

impl Report<'_> {
    fn monthly(&self, hourly: Money) -> String {
        format!("${}", hourly.times(self.conventions.monthly_hours).to_cents_string())
    }

    /// The node's name, pool, size and monthly price.
    fn node(&self, host: usize) -> [String; 4] {
        let host = &self.snapshot.hosts[host];
        let member = host.member.clone().unwrap_or_default();
        [host.node.name.clone(), member.pool, member.size, member.price.map_or("?".to_owned(), |p| self.monthly(p))]
    }

    fn added(&self) -> Option<String> {
        let mut by_offer: BTreeMap<usize, (u32, Vec<&Key>)> = BTreeMap::new();
        for new in &self.plan.add {
            let (nodes, pods) = by_offer.entry(new.offer).or_default();
            *nodes += 1;
            pods.extend(&new.pods);
        }
        let cluster = self.snapshot.cluster;
        let rows = by_offer.into_iter().map(|(offer, (nodes, pods))| {
            let offer = &self.snapshot.offers[offer];
            let hourly = offer.price.unwrap_or_default().times(nodes);
            let filled = |resource: &str| {
                let shapes = pods.iter().filter_map(|key| cluster.shape(cluster.pod(key)?.shape));
                let requested: i128 = shapes.map(|shape| i128::from(shape.requests.get(resource))).sum();
                let room = i128::from(offer.allocatable.get(resource)) * i128::from(nodes);
                format!("{}%", (requested * 100).checked_div(room).unwrap_or(0))
            };
            [
                offer.pool.clone(),
                offer.size.clone(),
                nodes.to_string(),
                pods.len().to_string(),
                filled(Resources::CPU),
                filled(Resources::MEMORY),
                format!("${hourly}"),
                self.monthly(hourly),
            ]
        });
        let header = ["POOL", "SIZE", "NODES", "PODS", "CPU", "MEMORY", "HOURLY", "MONTHLY"];
        section(&format!("Add {}", counted(self.plan.add.len(), "node")), header, rows)
    }

    fn placed(&self) -> Option<String> {
        let mut by_host: BTreeMap<usize, Vec<&Key>> = BTreeMap::new();
        self.plan.place.iter().for_each(|(pod, host)| by_host.entry(*host).or_default().push(pod));
        let rows = (by_host.into_iter())
            .map(|(host, pods)| [self.snapshot.hosts[host].node.name.clone(), pods.len().to_string(), some_of(pods)]);
        let title = format!("Place {} on existing nodes", counted(self.plan.place.len(), "pod"));
        section(&title, ["NODE", "PODS", "NAMES"], rows)
    }

    fn removed(&self) -> Option<String> {
        let rows = self.plan.remove.iter().map(|(host, reason)| {
            let [name, pool, size, monthly] = self.node(*host);
            [name, pool, size, monthly, format!("{reason:?}")]
        });
        let title = format!("Remove {}", counted(self.plan.remove.len(), "node"));
        section(&title, ["NODE", "POOL", "SIZE", "MONTHLY", "REASON"], rows)
    }

    fn kept(&self) -> Option<String> {
        let rows = self.plan.kept.iter().map(|(host, keep)| {
            let [name, pool, size, monthly] = self.node(*host);
            [name, pool, size, monthly, format!("{:?}", keep.reason), keep.detail.clone()]
        });
        let title = format!("Keep {}", counted(self.plan.kept.len(), "node"));
        section(&title, ["NODE", "POOL", "SIZE", "MONTHLY", "REASON", "DETAIL"], rows)
    }

    fn blockers(&self) -> Option<String> {
        let mut blocked: BTreeMap<&KeepCause, (Money, usize)> = BTreeMap::new();
        for (host, keep) in self.plan.kept.iter().filter(|(_, keep)| is_blocker(keep.reason)) {
            let (cost, nodes) = blocked.entry(keep).or_default();
            *cost += host_price(self.snapshot, *host).unwrap_or_default();
            *nodes += 1;
        }
        let mut blocked: Vec<_> = blocked.into_iter().collect();
        blocked.sort_by_key(|(_, (cost, _))| std::cmp::Reverse(*cost));
        let rows = blocked.into_iter().map(|(keep, (cost, nodes))| {
            [self.monthly(cost), nodes.to_string(), format!("{:?}", keep.reason), keep.detail.clone()]
        });
        section("Blockers, by the cost of the nodes that they hold", ["MONTHLY", "NODES", "REASON", "DETAIL"], rows)
    }

    fn unplaceable(&self) -> Option<String> {
        let mut by_reason: BTreeMap<&PendingCause, Vec<&Key>> = BTreeMap::new();
        self.plan.unplaceable.iter().for_each(|(pod, wait)| by_reason.entry(wait).or_default().push(pod));
        let rows = (by_reason.into_iter()).map(|(wait, pods)| {
            [pods.len().to_string(), some_of(pods), format!("{:?}", wait.reason), wait.detail.clone()]
        });
        let title = format!("Cannot place {}", counted(self.plan.unplaceable.len(), "pod"));
        section(&title, ["PODS", "NAMES", "REASON", "DETAIL"], rows)
    }

    fn totals(&self, priced_on: Option<&str>) -> String {
        let (added, removed) = hourly_costs(self.snapshot, self.plan);
        let now: Money = (0..self.snapshot.hosts.len()).filter_map(|host| host_price(self.snapshot, host)).sum();
        let after = now + added - removed;
        let mut lines = vec![format!("Monthly cost: {} (${after} an hour)", self.monthly(after))];
        if now > Money::ZERO && added != removed {
            let (change, way) = if added > removed { (added - removed, "more") } else { (removed - added, "less") };
            lines[0] += &format!(", which is {} {way} than the {} of today", self.monthly(change), self.monthly(now));
        }
        let ProviderTraits { provider, monthly_hours, .. } = self.conventions;
        let prices = match (priced_on, self.snapshot.cluster.catalogs.is_empty()) {
            (Some(date), true) => format!("{provider}'s prices of {date}"),
            (Some(date), false) => format!("{provider}'s prices of {date}, corrected by the SizeCatalog"),
            (None, _) => "the SizeCatalog's prices".to_owned(),
        };
        lines.push(format!("At {prices}; a month is billed as {monthly_hours} hours."));
        let outside = self.snapshot.hosts.iter().filter(|host| host.member.is_none()).count();
        if outside > 0 {
            let nodes = counted(outside, "node");
            lines
                .push(format!("Not counted: {nodes} outside every pool. --all-nodes plans for the cloud's pools too."));
        }
        lines.join("\n")
    }
}

//! Renders the plan as tables.

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, Table, presets};
use loadline_types::{Key, Money, PendingCause, Resources, counted};

use super::{
    compute::Report,
    headroom::Entry,
    savings::{OWN_VOLUMES_GIB, Savings, own_requests},
    text::{printable, some_of},
};

const NUMBER_COLUMNS: [&str; 7] = ["NODES", "PODS", "CPU", "MEMORY", "HOURLY", "MONTHLY", "ADDS"];

pub(super) fn render(report: &Report<'_>) -> String {
    let (plan, headroom) = (&report.now.plan, headroom_section(&report.now.headroom));
    let sections = [report.added(), report.placed(), report.removed(), report.kept(), report.unplaceable(), headroom];
    let savings = report.savings.iter().flat_map(|it| [report.savings(it), report.restarts(it), report.blockers(it)]);
    let mut sections: Vec<String> = sections.into_iter().chain(savings).flatten().collect();
    if plan.add.is_empty() && plan.remove.is_empty() {
        sections.push("No node to add or remove.".to_owned());
    }
    sections.push(report.totals());
    sections.join("\n\n") + "\n"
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

impl Report<'_> {
    /// The node's name, pool, size and monthly price.
    fn node(&self, host: usize) -> [String; 4] {
        let host = &self.now.snapshot.hosts[host];
        let member = host.member.clone().unwrap_or_default();
        [host.node.name.clone(), member.pool, member.size, member.price.map_or("?".to_owned(), |p| self.monthly(p))]
    }

    fn added(&self) -> Option<String> {
        let mut by_offer: BTreeMap<usize, (u32, Vec<&Key>)> = BTreeMap::new();
        for new in &self.now.plan.add {
            let (nodes, pods) = by_offer.entry(new.offer).or_default();
            *nodes += 1;
            pods.extend(&new.pods);
        }
        let cluster = self.now.snapshot.cluster;
        let rows = by_offer.into_iter().map(|(offer, (nodes, pods))| {
            let offer = &self.now.snapshot.offers[offer];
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
        section(&format!("Add {}", counted(self.now.plan.add.len(), "node")), header, rows)
    }

    fn placed(&self) -> Option<String> {
        let mut by_host: BTreeMap<usize, Vec<&Key>> = BTreeMap::new();
        self.now.plan.on_existing_nodes.iter().for_each(|(pod, host)| by_host.entry(*host).or_default().push(pod));
        let rows = (by_host.into_iter()).map(|(host, pods)| {
            [self.now.snapshot.hosts[host].node.name.clone(), pods.len().to_string(), some_of(pods)]
        });
        let title = format!("Place {} on existing nodes", counted(self.now.plan.on_existing_nodes.len(), "pod"));
        section(&title, ["NODE", "PODS", "NAMES"], rows)
    }

    fn removed(&self) -> Option<String> {
        let rows = self.now.plan.remove.iter().map(|(host, reason)| {
            let [name, pool, size, monthly] = self.node(*host);
            [name, pool, size, monthly, format!("{reason:?}")]
        });
        let title = format!("Remove {}", counted(self.now.plan.remove.len(), "node"));
        section(&title, ["NODE", "POOL", "SIZE", "MONTHLY", "REASON"], rows)
    }

    fn kept(&self) -> Option<String> {
        let rows = self.now.plan.kept.iter().map(|(host, keep)| {
            let [name, pool, size, monthly] = self.node(*host);
            [name, pool, size, monthly, format!("{:?}", keep.reason), keep.detail.clone()]
        });
        let title = format!("Keep {}", counted(self.now.plan.kept.len(), "node"));
        section(&title, ["NODE", "POOL", "SIZE", "MONTHLY", "REASON", "DETAIL"], rows)
    }

    fn savings(&self, savings: &Savings) -> Option<String> {
        let row = |what: &str, hourly: Money, note: String| [what.to_owned(), self.monthly(hourly), note];
        let restarts = format!("{} would restart", counted(savings.restarts.len(), "pod"));
        let mut rows = vec![
            row("Today's cost", self.today(), counted(self.now.snapshot.hosts.len(), "node")),
            row("Saving with no eviction", savings.no_eviction, "only empty nodes go".to_owned()),
            row("Saving with no downtime", savings.no_downtime, restarts),
        ];
        if !savings.empty_for_now.is_empty() {
            let names = some_of(savings.empty_for_now.iter().map(|(node, _)| node));
            let cost = savings.empty_for_now.iter().map(|(_, price)| *price).sum();
            rows.push(row("In neither saving", cost, format!("{names} may be empty only for a moment")));
        }
        let own = format!("{}; its {OWN_VOLUMES_GIB} GiB of volumes are extra", own_requests());
        rows.extend(savings.own_cost.map(|cost| row("loadline's own cost", cost, own)));
        section("Savings", ["WHAT", "MONTHLY", "NOTE"], rows)
    }

    fn restarts(&self, savings: &Savings) -> Option<String> {
        let cluster = self.now.snapshot.cluster;
        let mut by_owner: BTreeMap<_, Vec<&Key>> = BTreeMap::new();
        for key in &savings.restarts {
            by_owner
                .entry(cluster.pod(key).and_then(|pod| cluster.shape(pod.shape)?.owner_key()))
                .or_default()
                .push(key);
        }
        let rows = by_owner.into_values().map(|pods| [pods.len().to_string(), some_of(pods)]);
        section("Pods that would restart, by workload", ["PODS", "NAMES"], rows)
    }

    fn blockers(&self, savings: &Savings) -> Option<String> {
        let rows = savings.blockers.iter().map(|it| {
            let (adds, held) = (it.adds.map_or("?".to_owned(), |adds| self.monthly(adds)), self.monthly(it.held));
            [adds, held, it.nodes.len().to_string(), format!("{:?}", it.cause.reason), it.cause.detail.clone()]
        });
        let title = "Blockers, by what removing each adds to the monthly saving";
        section(title, ["ADDS", "MONTHLY", "NODES", "REASON", "DETAIL"], rows)
    }

    fn unplaceable(&self) -> Option<String> {
        let mut by_reason: BTreeMap<&PendingCause, Vec<&Key>> = BTreeMap::new();
        self.now.plan.unplaceable.iter().for_each(|(pod, wait)| by_reason.entry(wait).or_default().push(pod));
        let rows = (by_reason.into_iter()).map(|(wait, pods)| {
            [pods.len().to_string(), some_of(pods), format!("{:?}", wait.reason), wait.detail.clone()]
        });
        let title = format!("Cannot place {}", counted(self.now.plan.unplaceable.len(), "pod"));
        section(&title, ["PODS", "NAMES", "REASON", "DETAIL"], rows)
    }
}

//! Turns journal records into the demo's lines of output.

use std::collections::BTreeMap;

use loadline_state::{Event, Record, Role, State};
use loadline_types::{Money, Timestamp, counted};

use super::shop;

#[derive(Default)]
pub(super) struct Narrator {
    /// When the first pod became pending.
    began: Option<Timestamp>,
}

impl Narrator {
    pub(super) fn narrate(&mut self, record: &Record, state: &State) -> Vec<String> {
        if self.began.is_none() && state.cluster.unbound_pods().next().is_some() {
            self.began = Some(record.now);
        }
        let Some(began) = self.began else { return Vec::new() };
        let millis = (record.now - began).as_millis().max(0);
        let line =
            |role: Role, text: String| format!("{:>4}.{:02}s  {role:<15}  {text}", millis / 1_000, millis % 1_000 / 10);
        let mut lines = Vec::new();
        let pending =
            record.events.iter().map(|event| if let Event::Buy(buy) = event { buy.pods.len() } else { 0 }).sum();
        if pending > 0 {
            lines.push(line(Role::Sizer, format!("kube-scheduler has no node for {}", counted(pending, "pod"))));
        }
        let shown =
            record.events.iter().filter(|event| !event.is_routine() && !matches!(event, Event::OrderPlaced { .. }));
        lines.extend(shown.map(|event| line(record.role, event.sentence())));
        lines
    }
}

pub(super) fn summary(state: &State) -> String {
    let mut sizes: BTreeMap<&str, u32> = BTreeMap::new();
    for pool in
        state.inventory.node_pools.values().filter(|pool| pool.owner(&state.cluster).is_some() && pool.target > 0)
    {
        *sizes.entry(&pool.size).or_default() += pool.target;
    }
    let price = |size: &str| state.inventory.price(&state.cluster, size).unwrap_or_default();
    let hourly: Money = sizes.iter().map(|(size, count)| price(size).times(*count)).sum();
    let monthly = hourly.times(state.inventory.capabilities.monthly_hours).to_cents_string();
    let nodes: Vec<String> = sizes.iter().map(|(size, count)| format!("{count} × {size}")).collect();
    format!(
        "\nAll {} pods are running, on {}: ${hourly} an hour, ${monthly} a month.",
        shop::running(state),
        nodes.join(", ")
    )
}

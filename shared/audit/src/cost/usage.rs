//! Divides a namespace's daily cost among its workloads or labels, by what their pods took of which nodes.
//!
//! The ledger stops at namespaces, so this reads the journal, and reaches back only as far as that does.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use loadline_journal::Start;
use loadline_state::{
    Event, State,
    tenancy::{Charge, DAY, Day, start_of_day},
};
use loadline_types::{
    Key, Kind, Money, Object, Period, Pod, Timestamp,
    tenant::{apportion, weight},
};

use super::{
    days::Days,
    report::{By, CURRENT},
};
use crate::{Journal, overview::price, text::workload};

/// A pod's share of its node's price is kept in this many parts of a millionth.
const FINENESS: i128 = 1_000;

#[derive(Default)]
pub(super) struct Usage {
    /// By day and namespace, then by row: hourly rates times milliseconds.
    taken: BTreeMap<(Timestamp, String), BTreeMap<String, i128>>,
    /// When the journal that was read begins.
    begins: Option<Timestamp>,
    /// The bound pods, each with its row and since when it has not been counted. This map's order affects no sum.
    running: HashMap<Key, Running>,
}

struct Running {
    row: String,
    rate: i128,
    since: Timestamp,
}

fn running(pod: &Pod, state: &State, by: &By) -> Option<Running> {
    let (cluster, node) = (&state.cluster, pod.node()?);
    let shape = cluster.shape(pod.shape)?;
    let row = match by {
        By::Label(key) => {
            let of_namespace = || cluster.namespaces.get(&shape.namespace)?.labels.get(key);
            shape
                .labels
                .get(key)
                .or(pod.own_labels.get(key))
                .or_else(of_namespace)
                .map_or("(none)", String::as_str)
                .to_owned()
        }
        _ => workload(shape),
    };
    let share = cluster.nodes.get(node).and_then(|node| {
        let price = i128::from(price(state, state.inventory.size_of(node)?).millionths());
        (price * FINENESS * i128::from(weight(&shape.requests))).checked_div(weight(&node.allocatable).into())
    });
    // A pod that requests nothing may still be charged for idle room.
    Some(Running { row, rate: share.unwrap_or(0).max(1), since: state.now() })
}

impl Usage {
    pub(super) async fn read(journal: &Journal, by: &By, days: Days) -> Result<Self> {
        let mut reading = journal.read(Start::Before(days.start)).await?;
        let mut state = reading.take_state();
        let mut usage = Self { begins: (state.seq > 0).then(|| state.now()), ..Self::default() };
        usage.update_all(&state, by);
        let mut end = None;
        while let Some(record) = reading.next().await? {
            if record.now >= days.end {
                end = Some(days.end);
                break;
            }
            usage.begins.get_or_insert(record.now);
            // Pods may be listed before their nodes and the prices.
            let reprices = record.events.iter().any(|event| match event {
                Event::Seen(Object::Catalog(_)) | Event::Sizes { .. } | Event::Listed(Kind::Node) => true,
                Event::NodePoolSeen(pool) => !state.inventory.node_pools.contains_key(&pool.name),
                _ => false,
            });
            state.apply(&record);
            if reprices {
                usage.update_all(&state, by);
            }
            for event in &record.events {
                match event {
                    Event::Seen(Object::Pod(pod)) => usage.update(&pod.key, &state, by),
                    Event::ObjectDeleted(Kind::Pod, name) => usage.update(&name.as_str().into(), &state, by),
                    _ => {}
                }
            }
        }
        for (key, running) in std::mem::take(&mut usage.running) {
            usage.settle(&key, running, end.unwrap_or(state.now()));
        }
        Ok(usage)
    }

    fn update_all(&mut self, state: &State, by: &By) {
        state.cluster.pods().for_each(|pod| self.update(&pod.key, state, by));
    }

    fn update(&mut self, key: &Key, state: &State, by: &By) {
        let before = match state.cluster.pod(key).and_then(|pod| running(pod, state, by)) {
            Some(now) => self.running.insert(key.clone(), now),
            None => self.running.remove(key),
        };
        before.into_iter().for_each(|running| self.settle(key, running, state.now()));
    }

    fn settle(&mut self, key: &Key, Running { row, rate, mut since }: Running, until: Timestamp) {
        while since < until {
            let (day, end) = (start_of_day(since), until.min(start_of_day(since) + DAY));
            let rows = self.taken.entry((day, key.namespace().to_owned())).or_default();
            *rows.entry(row.clone()).or_default() += rate * i128::from((end - since).as_millis());
            since = end;
        }
    }

    /// The rows of a charge, with direct and idle costs that add up to it. `None` if its day is not all in the journal.
    pub(super) fn split(&self, day: &Day, charge: &Charge) -> Option<Vec<(String, Money, Money)>> {
        let read = (day.start + DAY - self.begins?.max(day.start)).max(Period::ZERO);
        let rows = self
            .taken
            .get(&(day.start, charge.line.namespace.to_string()))
            .filter(|_| day.recorded <= read + CURRENT)?;
        let scale = rows.values().max()? / i128::from(i32::MAX) + 1;
        let weights: Vec<i64> = rows.values().map(|taken| (taken / scale) as i64).collect();
        let parts = apportion(charge.direct, &weights).into_iter().zip(apportion(charge.idle, &weights));
        Some(rows.keys().zip(parts).map(|(row, (direct, idle))| (row.clone(), direct, idle)).collect())
    }
}

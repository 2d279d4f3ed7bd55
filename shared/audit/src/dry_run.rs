//! Computes what a dry run would have saved.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use loadline_journal::Start;
use loadline_state::{Event, OperationId, Record, Stage, State};
use loadline_types::{Money, Period, Timestamp};
use serde::Serialize;

use crate::{Journal, when};

const HOUR: i128 = 3_600_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DryRunSavings {
    pub(crate) would_remove: usize,
    /// Includes replacement nodes.
    pub(crate) would_buy: usize,
    /// Negative where it would spend more.
    pub(crate) hourly_saving: String,
    pub(crate) monthly_saving: String,
    /// The total, over as much of the dry run as the journal holds.
    pub(crate) saved: String,
    pub(crate) over: String,
}

/// The prices of each disruption, taken from its proposal, since the state drops them once its dry run ends.
#[derive(Default)]
pub(crate) struct DisruptionPrices(BTreeMap<OperationId, Prices>);

struct Prices {
    nodes: BTreeMap<String, Money>,
    replacements: Vec<Money>,
}

impl DisruptionPrices {
    pub(crate) fn note(&mut self, record: &Record) {
        for event in &record.events {
            if let Event::Remove(removal) = event {
                let nodes = removal.nodes.iter().map(|it| (it.name().to_owned(), it.price)).collect();
                let replacements = removal.replacements.iter().map(|buy| buy.price).collect();
                self.0.insert(removal.id, Prices { nodes, replacements });
            }
        }
    }

    /// How many nodes would be removed, how many would be added, and the hourly saving.
    pub(crate) fn totals(&mut self, state: &State) -> (usize, usize, Money) {
        let simulated: BTreeSet<&OperationId> = state.would_remove().values().collect();
        self.0.retain(|id, _| simulated.contains(id) || state.disruptions().contains_key(id));
        let freed: Vec<Money> =
            state.would_remove().iter().filter_map(|(node, id)| self.0.get(id)?.nodes.get(node).copied()).collect();
        let replacements =
            simulated.iter().filter_map(|id| self.0.get(id)).flat_map(|prices| prices.replacements.clone());
        let purchases = state.purchases().values().filter(|purchase| purchase.stage == Stage::WouldDo);
        let spent: Vec<Money> = purchases.map(|purchase| purchase.spec.price).chain(replacements).collect();
        (freed.len(), spent.len(), freed.into_iter().sum::<Money>() - spent.into_iter().sum())
    }
}

pub(crate) async fn measure(journal: &Journal, until: Timestamp) -> Result<DryRunSavings> {
    let mut reading = journal.read(Start::Oldest).await?;
    let (mut state, mut disruptions) = (reading.take_state(), DisruptionPrices::default());
    let (mut totals, mut saved, mut over) = ((0, 0, Money::ZERO), 0, Period::ZERO);
    let mut dry_since: Option<Timestamp> = None;
    loop {
        let record = reading.next().await?.filter(|record| record.now <= until);
        let now = record.as_ref().map_or(until, |record| record.now).max(dry_since.unwrap_or_default());
        let passed = dry_since.map_or(Period::ZERO, |since| now - since);
        saved += i128::from(totals.2.millionths()) * i128::from(passed.as_millis());
        over = over + passed;
        let Some(record) = record else { break };
        disruptions.note(&record);
        state.apply(&record);
        totals = disruptions.totals(&state);
        dry_since = state.is_dry_run().then_some(now);
    }
    let (would_remove, would_buy, hourly) = totals;
    Ok(DryRunSavings {
        would_remove,
        would_buy,
        hourly_saving: hourly.to_string(),
        monthly_saving: hourly.times(state.inventory.capabilities.monthly_hours).to_cents_string(),
        saved: Money::from_millionths((saved / HOUR).try_into().unwrap_or_default()).to_cents_string(),
        over: when::roughly(over),
    })
}

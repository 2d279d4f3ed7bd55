//! Sums the daily charges into a report.

use std::{collections::BTreeMap, str::FromStr};

use anyhow::{Context, Result};
use loadline_journal::Clock;
use loadline_state::{
    State,
    tenancy::{DAY, Day, Line, start_of_month},
};
use loadline_types::{Money, Period, Timestamp};

use super::{
    days::{Days, day, range},
    usage::Usage,
};
use crate::Source;

/// A journal that is this far behind the clock is only between two messages.
pub(super) const CURRENT: Period = Period::mins(5);
/// A shorter gap is ignored, since one occurs whenever the services start.
const MIN_GAP: Period = Period::secs(1);

/// What each row is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum By {
    Tenant,
    Namespace,
    Pool,
    Day,
    Workload,
    /// The value of this label on a pod, or else on its namespace.
    Label(String),
}

impl FromStr for By {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(match (text, text.strip_prefix("label:")) {
            ("tenant", _) => Self::Tenant,
            ("namespace", _) => Self::Namespace,
            ("pool", _) => Self::Pool,
            ("day", _) => Self::Day,
            ("workload", _) => Self::Workload,
            (_, Some(key)) if !key.is_empty() => Self::Label(key.to_owned()),
            _ => return Err("write tenant, namespace, pool, day, workload or label:KEY"),
        })
    }
}

impl By {
    /// Whether a namespace's cost is divided among its pods.
    fn splits_namespaces(&self) -> bool {
        matches!(self, Self::Workload | Self::Label(_))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub(super) direct: Money,
    pub(super) idle: Money,
    /// The forecast for the whole of this month.
    pub(super) forecast: Money,
}

impl Row {
    fn add(&mut self, other: &Self) {
        self.direct += other.direct;
        self.idle += other.idle;
        self.forecast += other.forecast;
    }
}

/// Days that follow one another, and each lack some or all of their record.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub(super) days: Days,
    pub(super) missing: Period,
}

/// One cluster, or the sum of all.
#[derive(Default)]
pub(super) struct Section {
    pub(super) cluster: String,
    pub(super) rows: BTreeMap<String, Row>,
    /// Whether any day has a record. If none has, the amounts are unknown rather than zero.
    pub(super) recorded: bool,
    pub(super) has_forecast: bool,
    pub(super) gaps: Vec<Gap>,
    pub(super) unpriced: usize,
    /// By day: how much of it has no record.
    pub(super) missing_by_day: BTreeMap<String, Period>,
    /// The last day is not over.
    pub(super) is_unfinished: bool,
    /// Some cost is older than the journal, so the rows of workloads and labels lack it.
    pub(super) has_unsplit: bool,
}

/// The name of a charge's row. Real names have no brackets, so they cannot clash with the made-up ones.
fn name(line: &Line, start: Timestamp, by: &By) -> String {
    match (by, &line.tenant) {
        (By::Day, _) => day(start),
        (By::Pool, _) => line.pool.to_string(),
        (_, None) => "(platform)".to_owned(),
        (By::Tenant, Some(tenant)) => tenant.to_string(),
        _ if line.namespace.is_empty() => "(tenants' own idle nodes)".to_owned(),
        (By::Namespace, _) => line.namespace.to_string(),
        _ => format!("({}, older than the journal)", line.namespace),
    }
}

impl Section {
    pub(super) fn of(cluster: &str, state: &State, now: Timestamp, range: Days, by: &By, usage: &Usage) -> Self {
        let latest = state.tenancy().now();
        let now = if now - latest <= CURRENT { latest } else { now };
        let days = state.chargeback(range.start, range.end);
        let mut section = Self {
            cluster: cluster.to_owned(),
            recorded: !days.is_empty(),
            has_forecast: range.end > now
                && *by != By::Day
                && !by.splits_namespaces()
                && state.cloud().has_been_listed()
                && start_of_month(latest, 0) == start_of_month(now, 0),
            gaps: gaps(&days, range.start, range.end.min(now)),
            unpriced: state.unpriced_machines(),
            is_unfinished: range.end > now,
            ..Self::default()
        };
        for (day, charge) in days.iter().flat_map(|day| day.charges.iter().map(move |charge| (day, charge))) {
            let whole = || vec![(name(&charge.line, day.start, by), charge.direct, charge.idle)];
            let parts = usage.split(day, charge);
            let has_pods = charge.line.tenant.is_some() && !charge.line.namespace.is_empty();
            section.has_unsplit |= by.splits_namespaces() && has_pods && parts.is_none();
            for (name, direct, idle) in parts.unwrap_or_else(whole) {
                section.rows.entry(name).or_default().add(&Row { direct, idle, ..Row::default() });
            }
        }
        for record in &days {
            let gap = gaps(std::slice::from_ref(record), record.start, now.min(record.start + DAY)).pop();
            section.missing_by_day.insert(day(record.start), gap.map_or(Period::ZERO, |gap| gap.missing));
        }
        for day in section.has_forecast.then(|| state.forecast()).iter().flatten() {
            for charge in &day.charges {
                section.rows.entry(name(&charge.line, day.start, by)).or_default().forecast +=
                    charge.direct + charge.idle;
            }
        }
        section
    }

    pub(super) fn total(&self) -> Row {
        let mut total = Row::default();
        self.rows.values().for_each(|row| total.add(row));
        total
    }

    pub(super) fn missing(&self) -> Period {
        self.gaps.iter().fold(Period::ZERO, |sum, gap| sum + gap.missing)
    }
}

fn gaps(days: &[Day], mut start: Timestamp, end: Timestamp) -> Vec<Gap> {
    let (mut gaps, mut days) = (Vec::<Gap>::new(), days.iter().peekable());
    while start < end {
        let recorded = days.next_if(|day| day.start == start).map_or(Period::ZERO, |day| day.recorded);
        let (next, missing) = (start + DAY, end.min(start + DAY) - (start + recorded));
        match gaps.last_mut() {
            _ if missing < MIN_GAP => {}
            Some(gap) if gap.days.end == start => (gap.days.end, gap.missing) = (next, gap.missing + missing),
            _ => gaps.push(Gap { days: Days { start, end: next }, missing }),
        }
        start = next;
    }
    gaps
}

pub struct Report {
    pub(super) by: By,
    pub(super) range: Days,
    pub(super) clusters: Vec<Section>,
    pub(super) sum: Section,
}

impl Report {
    /// With `compared`, the second report is for the period that [`Days::earlier`] makes of it.
    pub async fn read(
        source: &Source,
        by: By,
        (from, to): (Option<Days>, Option<Days>),
        compared: Option<Option<Days>>,
    ) -> Result<(Self, Option<Self>)> {
        let days_at = |now: Timestamp| {
            let days = range(from, to, now)?;
            anyhow::Ok(if compared.is_some() && to.is_none() { days.without_last() } else { days })
        };
        let mut days = days_at(Clock::System.now())?;
        let mut sections = [Vec::new(), Vec::new()];
        for journal in source.journals("cost").await? {
            let (state, now) = journal.state(None).await.with_context(|| format!("cluster {}", journal.cluster))?;
            if source.is_file() {
                days = days_at(now)?;
            }
            for (days, sections) in [days].into_iter().chain(compared.map(|it| days.earlier(it))).zip(&mut sections) {
                let usage =
                    if by.splits_namespaces() { Usage::read(&journal, &by, days).await? } else { Usage::default() };
                sections.push(Section::of(&journal.cluster, &state, now, days, &by, &usage));
            }
        }
        let [own, earlier] = sections;
        let earlier = compared.map(|given| Self::new(by.clone(), days.earlier(given), earlier));
        Ok((Self::new(by, days, own), earlier))
    }

    pub(super) fn new(by: By, range: Days, clusters: Vec<Section>) -> Self {
        let mut sum = Section { cluster: "(all)".to_owned(), has_forecast: true, ..Section::default() };
        for section in &clusters {
            section.rows.iter().for_each(|(name, row)| sum.rows.entry(name.clone()).or_default().add(row));
            sum.recorded |= section.recorded;
            sum.is_unfinished |= section.is_unfinished;
            sum.has_unsplit |= section.has_unsplit;
            sum.has_forecast &= section.has_forecast;
            sum.gaps.extend(&section.gaps);
        }
        Self { by, range, clusters, sum }
    }

    /// Each cluster's section, and then their sum if there is more than one.
    pub(super) fn sections(&self) -> impl Iterator<Item = &Section> {
        self.clusters.iter().chain((self.clusters.len() > 1).then_some(&self.sum))
    }
}

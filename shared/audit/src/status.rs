//! `loadline status`: each cluster's status, now or at a past moment.

use anyhow::Result;
use loadline_journal::{Clock, Start};
use loadline_types::{Period, Timestamp, counted, printable};
use serde::Serialize;

use crate::{
    Journal,
    dry_run::{self, DryRunSavings},
    overview::{self, Leases, Overview},
    text::table,
    when,
};

/// The text shows no more rows of work or of demands than this.
const MAX_ROWS: usize = 20;

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    overview: Overview,
    /// Only in a dry run.
    #[serde(rename = "rehearsal")]
    dry_run_savings: Option<DryRunSavings>,
    journal: Retained,
}

#[derive(Serialize)]
struct Retained {
    since: Option<String>,
    days: f64,
    #[serde(skip)]
    span: Period,
    /// This and `bytes` are known only for a live journal.
    messages: Option<u64>,
    bytes: Option<u64>,
}

pub async fn status(journal: &Journal, at: Option<Timestamp>) -> Result<Status> {
    let (state, now) = journal.state(at).await?;
    let leases = if at.is_none() { overview::leases(journal).await } else { Leases::new() };
    let overview = Overview::of(&journal.cluster, &state, now, &leases);
    drop(state);
    let dry_run_savings = if overview.dry_run { Some(dry_run::measure(journal, now).await?) } else { None };
    let (since, messages, bytes) = match journal.live() {
        Some(log) => {
            log.stats().await.map(|retained| (retained.since, Some(retained.messages), Some(retained.bytes)))?
        }
        None => (journal.read(Start::Oldest).await?.next().await?.map(|first| first.now), None, None),
    };
    let end = match (at, journal.live()) {
        (None, _) => now,
        (Some(_), Some(_)) => Clock::System.now(),
        (Some(_), None) => journal.state(None).await?.1,
    };
    let span = since.map_or(Period::ZERO, |since| (end - since).max(Period::ZERO));
    let days = (span.as_millis() / 864_000) as f64 / 100.0;
    Ok(Status {
        overview,
        dry_run_savings,
        journal: Retained { since: since.map(|it| it.to_string()), days, span, messages, bytes },
    })
}

pub fn render(status: &Status) -> String {
    let overview = &status.overview;
    let mut head = vec![
        format!(
            "{} at {}{}",
            overview.cluster,
            when::shown(overview.now),
            if overview.dry_run { ", in a dry run" } else { "" }
        ),
        format!(
            "{} and {}, at ${} an hour, ${} a month",
            counted(overview.nodes, "node"),
            counted(overview.pods, "pod"),
            overview.cost.hourly_cost,
            overview.cost.monthly_cost
        ),
    ];
    if let Some(limit) = &overview.max_hourly_cost {
        let left = overview.hourly_left.as_ref().map(|left| format!(", of which ${left} is left"));
        head.push(format!("maxHourlyCost is ${limit}{}", left.unwrap_or_default()));
    }
    head.extend(status.dry_run_savings.as_ref().map(savings_line));
    head.extend(overview.warnings.iter().map(|warning| format!("! {}", printable(warning))));

    let pools = overview.pools.iter().map(|pool| {
        let count = |count: usize| if count == 0 { "-".to_owned() } else { count.to_string() };
        [
            format!("{}{}", pool.name, if pool.managed { "" } else { " (not managed)" }),
            pool.max_nodes.map_or(pool.nodes.to_string(), |most| format!("{} of {most}", pool.nodes)),
            count(pool.arriving),
            count(pool.leaving),
            format!("${}", pool.cost.hourly_cost),
            format!("${}", pool.cost.monthly_cost),
            pool.sizes.clone(),
        ]
    });
    let pending = overview.pending.iter().map(|row| {
        [row.reason.clone(), row.pods.to_string(), row.waited.clone(), format!("{}: {}", row.longest, row.detail)]
    });
    let tenants = overview.tenants.iter().map(|tenant| {
        let against = |cost: &str, budget: &Option<String>| {
            format!("${cost}{}", budget.as_ref().map(|budget| format!(" of ${budget}")).unwrap_or_default())
        };
        [
            tenant.name.clone(),
            against(&tenant.hourly_cost, &tenant.hourly_budget),
            against(&tenant.month_cost, &tenant.monthly_budget),
            tenant.status.clone().unwrap_or_default(),
        ]
    });
    let demands = overview.demands.iter().take(MAX_ROWS);
    let demands =
        demands.map(|row| [row.name.clone(), row.count.to_string(), row.requests.clone(), row.status.clone()]);
    let operations = overview.in_progress.iter().take(MAX_ROWS);
    let operations =
        operations.map(|row| [format!("#{}", row.id), row.what.clone(), row.stage.clone(), row.age.clone()]);
    let more = |rows: usize| if rows > MAX_ROWS { format!("\nand {} more", rows - MAX_ROWS) } else { String::new() };
    let services = overview.services.iter().map(|service| {
        let alive = service.alive.map_or("unknown", |alive| if alive { "yes" } else { "NO" });
        let wrote = service.last_wrote.as_ref().map_or("never".to_owned(), |ago| format!("{ago} ago"));
        [service.name.to_owned(), alive.to_owned(), wrote]
    });
    let sections = [
        Some(head.join("\n")),
        table(["POOL", "NODES>", "ARRIVING>", "LEAVING>", "HOURLY>", "MONTHLY>", "SIZES"], pools),
        table(["PENDING", "PODS>", "LONGEST>", "WHY"], pending).or_else(|| Some("No pod is pending.".to_owned())),
        table(["TENANT", "HOURLY", "THIS MONTH", ""], tenants),
        table(["DEMAND", "PODS>", "EACH", "STANDING"], demands).map(|table| table + &more(overview.demands.len())),
        table(["UNDER WAY", "WHAT", "STAGE", "FOR>"], operations)
            .map(|table| table + &more(overview.in_progress.len())),
        table(["SERVICE", "ALIVE", "LAST WROTE"], services),
        Some(retained(&status.journal)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn savings_line(savings: &DryRunSavings) -> String {
    let (gone, bought) = (counted(savings.would_remove, "node"), savings.would_buy);
    let now = match (savings.hourly_saving.strip_prefix('-'), savings.monthly_saving.trim_start_matches('-')) {
        (Some(hourly), monthly) => format!("spending ${hourly} an hour more, ${monthly} a month"),
        (None, monthly) => format!("saving ${} an hour, ${monthly} a month", savings.hourly_saving),
    };
    let so_far = savings
        .saved
        .strip_prefix('-')
        .map_or(format!("saved ${}", savings.saved), |more| format!("spent ${more} more"));
    format!("loadline would remove {gone} and add {bought}, {now}; over {} it would have {so_far}", savings.over)
}

fn retained(retained: &Retained) -> String {
    let size = retained.messages.zip(retained.bytes).map(|(messages, bytes)| {
        format!(": {}, {:.1} MiB", counted(messages as usize, "message"), bytes as f64 / f64::from(1 << 20))
    });
    let span = if retained.days < 1.0 { when::roughly(retained.span) } else { format!("{:.1} days", retained.days) };
    format!("The journal holds {span}{}.", size.unwrap_or_default())
}

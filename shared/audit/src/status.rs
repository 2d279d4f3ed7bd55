//! `loadline status`: how each cluster stands, now or at a past moment.

use anyhow::Result;
use loadline_journal::{Clock, Start};
use loadline_types::{Period, Timestamp, counted, printable};
use serde::Serialize;

use crate::{
    Journal,
    overview::{self, Leases, Overview},
    rehearsal::{self, Rehearsal},
    text::table,
    when,
};

/// The text shows no more rows of work or of demands than this.
const MOST_ROWS: usize = 20;

#[derive(Serialize)]
pub struct Status {
    #[serde(flatten)]
    overview: Overview,
    /// Only in a dry run.
    rehearsal: Option<Rehearsal>,
    journal: Held,
}

#[derive(Serialize)]
struct Held {
    since: Option<String>,
    days: f64,
    #[serde(skip)]
    span: Period,
    /// Of the live journal.
    messages: Option<u64>,
    bytes: Option<u64>,
}

pub async fn status(journal: &Journal, at: Option<Timestamp>) -> Result<Status> {
    let (state, now) = journal.state(at).await?;
    let leases = if at.is_none() { overview::leases(journal).await } else { Leases::new() };
    let overview = Overview::of(&journal.cluster, &state, now, &leases);
    drop(state);
    let rehearsal = if overview.dry_run { Some(rehearsal::measure(journal, now).await?) } else { None };
    let (since, messages, bytes) = match journal.live() {
        Some(log) => log.holdings().await.map(|held| (held.since, Some(held.messages), Some(held.bytes)))?,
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
        rehearsal,
        journal: Held { since: since.map(|it| it.to_string()), days, span, messages, bytes },
    })
}

pub fn render(status: &Status) -> String {
    let it = &status.overview;
    let mut head = vec![
        format!("{} at {}{}", it.cluster, when::shown(it.now), if it.dry_run { ", in a dry run" } else { "" }),
        format!(
            "{} and {}, at ${} an hour, ${} a month",
            counted(it.nodes, "node"),
            counted(it.pods, "pod"),
            it.cost.hourly_cost,
            it.cost.monthly_cost
        ),
    ];
    if let Some(limit) = &it.max_hourly_cost {
        let left = it.hourly_left.as_ref().map(|left| format!(", of which ${left} is left"));
        head.push(format!("maxHourlyCost is ${limit}{}", left.unwrap_or_default()));
    }
    head.extend(status.rehearsal.as_ref().map(rehearsed));
    head.extend(it.warnings.iter().map(|warning| format!("! {}", printable(warning))));

    let pools = it.pools.iter().map(|pool| {
        let count = |count: usize| if count == 0 { "-".to_owned() } else { count.to_string() };
        [
            format!("{}{}", pool.name, if pool.managed { "" } else { " (not managed)" }),
            pool.max_nodes.map_or(pool.nodes.to_string(), |most| format!("{} of {most}", pool.nodes)),
            count(pool.arriving),
            count(pool.candidate),
            format!("${}", pool.cost.hourly_cost),
            format!("${}", pool.cost.monthly_cost),
            pool.sizes.clone(),
        ]
    });
    let waiting = it.waiting.iter().map(|row| {
        [row.reason.clone(), row.pods.to_string(), row.waited.clone(), format!("{}: {}", row.longest, row.detail)]
    });
    let tenants = it.tenants.iter().map(|tenant| {
        let against = |cost: &str, budget: &Option<String>| {
            format!("${cost}{}", budget.as_ref().map(|budget| format!(" of ${budget}")).unwrap_or_default())
        };
        [
            tenant.name.clone(),
            against(&tenant.hourly_cost, &tenant.hourly_budget),
            against(&tenant.month_cost, &tenant.monthly_budget),
            tenant.standing.clone().unwrap_or_default(),
        ]
    });
    let demands = it.demands.iter().take(MOST_ROWS);
    let demands = demands.map(|it| [it.name.clone(), it.count.to_string(), it.requests.clone(), it.standing.clone()]);
    let work = it.under_way.iter().take(MOST_ROWS);
    let work = work.map(|work| [format!("#{}", work.id), work.what.clone(), work.stage.clone(), work.age.clone()]);
    let more = |rows: usize| if rows > MOST_ROWS { format!("\nand {} more", rows - MOST_ROWS) } else { String::new() };
    let services = it.services.iter().map(|service| {
        let alive = service.alive.map_or("unknown", |alive| if alive { "yes" } else { "NO" });
        let wrote = service.last_wrote.as_ref().map_or("never".to_owned(), |ago| format!("{ago} ago"));
        [service.name.to_owned(), alive.to_owned(), wrote]
    });
    let sections = [
        Some(head.join("\n")),
        table(["POOL", "NODES>", "ARRIVING>", "LEAVING>", "HOURLY>", "MONTHLY>", "SIZES"], pools),
        table(["WAITING", "PODS>", "LONGEST>", "WHY"], waiting).or_else(|| Some("No pod is waiting.".to_owned())),
        table(["TENANT", "HOURLY", "THIS MONTH", ""], tenants),
        table(["DEMAND", "PODS>", "EACH", "STANDING"], demands).map(|table| table + &more(it.demands.len())),
        table(["UNDER WAY", "WHAT", "STAGE", "FOR>"], work).map(|table| table + &more(it.under_way.len())),
        table(["SERVICE", "ALIVE", "LAST WROTE"], services),
        Some(held(&status.journal)),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn rehearsed(it: &Rehearsal) -> String {
    let (gone, bought) = (counted(it.would_remove, "node"), it.would_buy);
    let now = match (it.hourly_saving.strip_prefix('-'), it.monthly_saving.trim_start_matches('-')) {
        (Some(hourly), monthly) => format!("spending ${hourly} an hour more, ${monthly} a month"),
        (None, monthly) => format!("saving ${} an hour, ${monthly} a month", it.hourly_saving),
    };
    let so_far =
        it.saved.strip_prefix('-').map_or(format!("saved ${}", it.saved), |more| format!("spent ${more} more"));
    format!("loadline would give back {gone} and buy {bought}, {now}; over {} it would have {so_far}", it.over)
}

fn held(held: &Held) -> String {
    let size = held.messages.zip(held.bytes).map(|(messages, bytes)| {
        format!(": {}, {:.1} MiB", counted(messages as usize, "message"), bytes as f64 / f64::from(1 << 20))
    });
    let span = if held.days < 1.0 { when::roughly(held.span) } else { format!("{:.1} days", held.days) };
    format!("The journal holds {span}{}.", size.unwrap_or_default())
}

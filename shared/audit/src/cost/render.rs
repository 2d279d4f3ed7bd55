//! The report as a table, as JSON and as CSV.

use comfy_table::{CellAlignment, Table, presets};
use loadline_state::tenancy::DAY;
use loadline_types::{Money, Period, counted, printable};
use serde_json::{Value, json};

use super::{
    days::{Days, day},
    report::{By, Report, Row, Section},
};

const COVERS: &str = "This covers nodes only: no load balancers, volumes, traffic, control plane or tax.";
/// Both clouds bill in it, and a `SizeCatalog` is taken to.
const CURRENCY: &str = "USD";
pub(super) const TOTAL: &str = "(total)";
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

/// The first day and the last day.
pub(super) fn bounds(days: Days) -> [String; 2] {
    [day(days.start), day(days.end + DAY.times(-1))]
}

fn hours(time: Period) -> f64 {
    (time.as_millis() as f64 / 3_600.0).ceil() / 1_000.0
}

pub(super) fn heading(by: &By) -> String {
    match by {
        By::Label(key) => format!("label:{key}"),
        other => format!("{other:?}").to_lowercase(),
    }
}

/// Direct, idle, their sum, and the forecast; each if it is known.
fn amounts(section: &Section, row: &Row) -> [Option<Money>; 4] {
    let [direct, idle, total] = [row.direct, row.idle, row.direct + row.idle].map(|it| section.recorded.then_some(it));
    [direct, idle, total, section.has_forecast.then_some(row.forecast)]
}

fn rows(section: &Section) -> impl Iterator<Item = (&str, [Option<Money>; 4])> {
    let named = section.rows.iter().map(|(name, row)| (name.as_str(), amounts(section, row)));
    named.chain([(TOTAL, amounts(section, &section.total()))])
}

/// What the amounts leave out.
pub fn caveats(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for Section { cluster, gaps, unpriced, .. } in &report.clusters {
        for gap in gaps {
            let [first, last] = bounds(gap.days);
            let when = if first == last { format!("on {first}") } else { format!("from {first} to {last}") };
            lines.push(format!("{cluster} has no record of {} h {when}; that time is left out.", hours(gap.missing)));
        }
        if *unpriced > 0 {
            lines.push(format!(
                "{cluster} has {} with no price; give one in a SizeCatalog.",
                counted(*unpriced, "node")
            ));
        }
    }
    lines.push(COVERS.to_owned());
    lines
}

pub fn table(report: &Report) -> String {
    let [first, last] = bounds(report.range);
    let mut parts = Vec::new();
    for section in report.sections() {
        let mut table = Table::new();
        let name = printable(&heading(&report.by).to_uppercase());
        table.load_style(presets::NOTHING).set_header([name.as_str(), "DIRECT", "IDLE", "TOTAL", "MONTH'S FORECAST"]);
        for (name, amounts) in rows(section) {
            let amounts = amounts.map(|amount| amount.map_or("-".to_owned(), Money::to_cents_string));
            table.add_row([printable(name)].into_iter().chain(amounts));
        }
        for (at, column) in table.column_iter_mut().enumerate() {
            column.set_padding((0, 2));
            column.set_cell_alignment(if at == 0 { CellAlignment::Left } else { CellAlignment::Right });
        }
        parts.push(format!("{}, {first} to {last} (UTC)\n{}", printable(&section.cluster), table.trim_fmt()));
    }
    parts.push(caveats(report).iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n"));
    parts.join("\n\n")
}

pub fn json(report: &Report) -> Value {
    let figures = |section: &Section, row: &Row| {
        let [direct, idle, total, forecast] = amounts(section, row).map(|it| it.map(|amount| amount.to_string()));
        json!({ "direct": direct, "idle": idle, "total": total, "forecast": forecast })
    };
    let body = |section: &Section| {
        let row = |(name, row): (&String, &Row)| {
            let mut row = figures(section, row);
            row["name"] = name.as_str().into();
            row
        };
        json!({ "rows": section.rows.iter().map(row).collect::<Value>(), "sum": figures(section, &section.total()) })
    };
    let cluster = |section: &Section| {
        let gaps = section.gaps.iter().map(|gap| {
            let [from, to] = bounds(gap.days);
            json!({ "from": from, "to": to, "missingHours": hours(gap.missing) })
        });
        let mut body = body(section);
        (body["name"], body["gaps"], body["unpricedNodes"]) =
            (json!(section.cluster), gaps.collect(), section.unpriced.into());
        body
    };
    let (mut whole, [from, to]) = (body(&report.sum), bounds(report.range));
    (whole["from"], whole["to"], whole["by"]) = (from.into(), to.into(), heading(&report.by).into());
    (whole["covers"], whole["clusters"]) = ("nodes".into(), report.clusters.iter().map(cluster).collect());
    whole["currency"] = CURRENCY.into();
    whole
}

/// It has no sums, so that a column adds up. The reports are by the same thing.
pub fn csv(reports: &[&Report]) -> String {
    let by = reports.first().map(|report| cell(&heading(&report.by))).unwrap_or_default();
    let mut lines = vec![format!("cluster,{by},direct,idle,total,forecast,missing_hours,from,to,currency")];
    for (report, section) in reports.iter().flat_map(|report| report.clusters.iter().map(move |it| (report, it))) {
        for (name, row) in &section.rows {
            let amounts =
                amounts(section, row).map(|it| it.map(|amount| amount.to_string()).unwrap_or_default()).join(",");
            let (name, missing, period) = match report.by {
                By::Day => (name.clone(), section.missing_by_day[name], format!("{name},{name}")),
                _ => (cell(name), section.missing(), bounds(report.range).join(",")),
            };
            lines.push(format!("{},{name},{amounts},{},{period},{CURRENCY}", cell(&section.cluster), hours(missing)));
        }
    }
    lines.join("\n")
}

/// A spreadsheet takes `=…` for a formula, `007` for a number and `mar-1` for a date, also in quotes. After an
/// apostrophe they are text.
pub(super) fn cell(name: &str) -> String {
    let (name, lower) = (printable(name), name.to_ascii_lowercase());
    let word = lower.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default();
    let rest = &lower[word.len()..];
    let date =
        MONTHS.iter().any(|month| word.starts_with(month)) && !rest.is_empty() && !rest.contains(char::is_alphabetic);
    let text = !word.is_empty() && !date && lower != "true" && lower != "false"
        || lower.starts_with('(') && lower[1..].starts_with(char::is_alphabetic);
    let name = if text { name } else { format!("'{name}") };
    if name.contains([',', '"', ';']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name }
}

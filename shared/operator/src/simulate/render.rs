//! Prints a simulation's figures.

use comfy_table::{CellAlignment, Table, presets::NOTHING};
use loadline_sim::history::{Baseline, Figures, Scenario};
use loadline_types::Money;
use serde_json::{Value, json};

fn figures_json(figures: &Figures) -> Value {
    json!({
        "cost": figures.cost.to_string(),
        "evictions": figures.evictions,
        "outages": figures.outages,
        "podsCreated": figures.pods_created,
        "podsWaited": figures.pods_waited,
        "podsUnplaced": figures.pods_unplaced,
        "nodesBought": figures.nodes_bought,
        "deletionCostWrites": figures.deletion_cost_writes,
    })
}

pub(super) fn json(scenario: &Scenario, figures: &Figures, baseline: Option<&Baseline>) -> String {
    let mut all = figures_json(figures);
    (all["since"], all["until"]) = (scenario.load.began.to_string().into(), scenario.load.ended.to_string().into());
    if let Some(baseline) = baseline {
        all["baseline"] = figures_json(&baseline.figures);
        all["baseline"]["size"] = baseline.size.as_str().into();
    }
    format!("{all:#}\n")
}

pub(super) fn table(
    scenario: &Scenario,
    figures: &Figures,
    baseline: Option<&Baseline>,
    priced_on: Option<&str>,
) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING);
    if let Some(baseline) = baseline {
        table.set_header(["", "LOADLINE", &format!("ONLY {}", baseline.size), "RATIO"]);
    }
    let mut row = |name: &str, value: fn(&Figures) -> i64, shown: fn(i64) -> String| {
        let own = value(figures);
        let other = baseline.map(|baseline| value(&baseline.figures));
        let ratio =
            other.map(|other| if other == 0 { String::new() } else { format!("{:.2}", own as f64 / other as f64) });
        table.add_row([name.to_owned(), shown(own)].into_iter().chain(other.map(shown)).chain(ratio));
    };
    let count = |count: i64| count.to_string();
    row("cost", |it| it.cost.millionths(), |cost| format!("${}", Money::from_millionths(cost).to_cents_string()));
    row("evictions", |it| it.evictions.into(), count);
    row("outages", |it| it.outages as i64, count);
    row("pods created", |it| it.pods_created as i64, count);
    row("pods that waited over 5 s", |it| it.pods_waited as i64, count);
    row("nodes provisioned", |it| it.nodes_bought as i64, count);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));

    let (load, timings) = (&scenario.load, scenario.timings);
    let prices =
        priced_on.map_or_else(|| "the SizeCatalog's prices".to_owned(), |date| format!("the list prices of {date}"));
    let mut text = format!(
        "From {} for {}\n\n{}\n\nAt {prices}, by the hour from each order. A node starts in {}, and a pod in {}.\n",
        load.began,
        load.ended - load.began,
        table.trim_fmt(),
        timings.boot,
        timings.pod_start
    );
    if baseline.is_some() {
        text += "The other column is the cheapest pool of one size, whose nodes go when at most half used.\n";
    }
    text
}

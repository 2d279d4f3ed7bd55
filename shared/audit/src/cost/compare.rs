//! Two periods side by side, with the largest change first.

use std::collections::BTreeSet;

use loadline_types::Money;
use serde_json::{Value, json};

use super::{
    render::{self, bounds, caveats, heading},
    report::{Report, Row, Section},
};
use crate::text;

/// A row's name, and what it cost in each period. An amount is `None` if its period has no record.
type Change<'a> = (&'a str, Option<Money>, Option<Money>);

fn difference((_, before, after): &Change<'_>) -> Option<Money> {
    Some((*after)? - (*before)?)
}

fn changes<'a>(earlier: &'a Report, later: &'a Report) -> Vec<Change<'a>> {
    let (before, after) = (&earlier.sum, &later.sum);
    let cost = |section: &Section, row: Row| section.recorded.then_some(row.direct + row.idle);
    let of = |section: &Section, name: &str| {
        cost(section, section.rows.get(name).copied().or_else(|| (!section.has_unsplit).then(Row::default))?)
    };
    let names: BTreeSet<&String> = before.rows.keys().chain(after.rows.keys()).collect();
    let mut rows: Vec<Change<'_>> =
        names.into_iter().map(|name| (name.as_str(), of(before, name), of(after, name))).collect();
    rows.sort_by_key(|row| difference(row).map(|change| -change.millionths().abs()));
    rows.push((render::TOTAL, cost(before, before.total()), cost(after, after.total())));
    rows
}

pub fn table(earlier: &Report, later: &Report) -> String {
    let shown = |amount: Option<Money>| amount.map_or("-".to_owned(), Money::to_cents_string);
    let rows = changes(earlier, later).into_iter().map(|row| {
        let sign = if difference(&row) > Some(Money::ZERO) { "+" } else { "" };
        [row.0.to_owned(), shown(row.1), shown(row.2), format!("{sign}{}", shown(difference(&row)))]
    });
    let table = text::table([&heading(&later.by).to_uppercase(), "BEFORE>", "AFTER>", "CHANGE>"], rows);
    let [before, after] = [earlier, later].map(|report| bounds(report.range).join(" to "));
    let (mut notes, later_notes) = (caveats(earlier), caveats(later));
    notes.retain(|note| !later_notes.contains(note));
    if later.sum.is_unfinished {
        notes.push("The later period is not over, so its cost is still growing.".to_owned());
    }
    if earlier.sum.has_unsplit || later.sum.has_unsplit {
        notes.push("Cost that is older than the journal is not in its workload's row; try --by namespace.".to_owned());
    }
    notes.extend(later_notes);
    let notes = notes.iter().map(|note| loadline_types::printable(note)).collect::<Vec<_>>().join("\n");
    format!("Before: {before}. After: {after} (UTC).\n{}\n\n{notes}", table.unwrap_or_default())
}

pub fn json(earlier: &Report, later: &Report) -> Value {
    let text = |amount: Option<Money>| amount.map(|amount| amount.to_string());
    let mut changes = changes(earlier, later);
    changes.pop();
    let rows = changes.iter().map(
        |row| json!({ "name": row.0, "before": text(row.1), "after": text(row.2), "change": text(difference(row)) }),
    );
    json!({ "before": render::json(earlier), "after": render::json(later), "changes": rows.collect::<Value>() })
}

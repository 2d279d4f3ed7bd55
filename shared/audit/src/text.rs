//! Formats tables, lists and names for the commands' output.

use std::{collections::BTreeMap, fmt::Display};

use comfy_table::{CellAlignment, Table, presets};
use loadline_types::{PodShape, printable};

/// A heading that ends in `>` has a right-aligned column. Returns `None` if there are no rows.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Option<String> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header.map(|name| name.trim_end_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
    for (column, name) in table.column_iter_mut().zip(header) {
        column.set_padding((0, 2));
        if name.ends_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    (!table.is_empty()).then(|| table.trim_fmt())
}

/// `a, b, c and 4 more`.
pub(crate) fn some_of(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(3).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `2 × large, 1 × small`.
pub(crate) fn tally<'a>(sizes: impl IntoIterator<Item = &'a str>) -> String {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    sizes.into_iter().for_each(|size| *counts.entry(size).or_default() += 1);
    counts.iter().map(|(size, count)| format!("{count} × {size}")).collect::<Vec<_>>().join(", ")
}

/// `namespace/name`. A ReplicaSet stands for its Deployment.
pub(crate) fn workload(shape: &PodShape) -> String {
    let name = match &shape.owner {
        Some(owner) if owner.kind == "ReplicaSet" => {
            let hash = shape.labels.get("pod-template-hash");
            hash.and_then(|hash| owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')).unwrap_or(&owner.name)
        }
        Some(owner) => &owner.name,
        None => "bare pods",
    };
    format!("{}/{name}", shape.namespace)
}

//! Reads `time,namespace,name,replicas`, as people and spreadsheets save it.

use csv::{ReaderBuilder, StringRecord, Trim};
use loadline_types::Key;

use super::{Row, replicas, times::DateOrder};
use crate::Diagnostic;

const COLUMNS: [&str; 4] = ["time", "namespace", "name", "replicas"];
const DELIMITERS: [u8; 4] = *b",;\t|";
/// A title and notes may stand above the header.
const LINES_ABOVE_HEADER: usize = 20;

/// Where the header is, and where it has each of the [`COLUMNS`].
struct Header {
    delimiter: u8,
    index: usize,
    width: usize,
    columns: [usize; 4],
}

/// Each record that is neither blank nor a comment, with its line.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, StringRecord)> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(delimiter).has_headers(false).flexible(true).trim(Trim::All);
    // The reader counts from before the blank lines that it skips.
    let (lines, mut offset, mut line) = (text.as_bytes(), 0, 1);
    // A flexible reader of valid UTF-8 in memory has no error to give.
    let numbered = builder.from_reader(lines).into_records().flatten().map(move |record| {
        let from = record.position().map_or(offset, |position| position.byte() as usize);
        let skipped = text[from..].split_inclusive(['\n', '\r']).take_while(|it| it.starts_with(['\n', '\r']));
        let start = from + skipped.map(str::len).sum::<usize>();
        let ends_line = |at: &usize| lines[*at] == b'\n' || lines[*at] == b'\r' && lines.get(at + 1) != Some(&b'\n');
        line += (std::mem::replace(&mut offset, start)..start).filter(ends_line).count();
        (line, record)
    });
    // A spreadsheet's `#N/A` in place of a time is no comment.
    let is_comment =
        |record: &StringRecord| record[0].starts_with("# ") || record.len() == 1 && record[0].starts_with('#');
    numbered.filter(move |(_, record)| record.iter().any(|field| !field.is_empty()) && !is_comment(record))
}

/// A field as it was meant, without the quotes that a space before them has left on it.
fn unquoted(field: &str) -> &str {
    field.trim_matches(['"', '\''])
}

fn find_header(text: &str) -> Result<Header, Diagnostic> {
    let mut nearest: Option<(usize, Diagnostic)> = None;
    for delimiter in DELIMITERS {
        for (index, (line, record)) in records(text, delimiter).take(LINES_ABOVE_HEADER).enumerate() {
            let positions = COLUMNS.map(|name| {
                let named = record.iter().enumerate().filter(|(_, field)| unquoted(field).eq_ignore_ascii_case(name));
                named.map(|(position, _)| position).collect::<Vec<_>>()
            });
            let found = positions.iter().filter(|positions| !positions.is_empty()).count();
            let Some((name, positions)) = COLUMNS.iter().zip(&positions).find(|(_, it)| it.len() != 1) else {
                return Ok(Header { delimiter, index, width: record.len(), columns: positions.map(|it| it[0]) });
            };
            if nearest.as_ref().is_none_or(|(most, _)| found > *most) {
                let fault = if positions.is_empty() { "lacks the column" } else { "has more than one column" };
                let cause = format!("the header must be {}, and this line {fault} {name}", COLUMNS.join(","));
                nearest = Some((found, Diagnostic::new(cause).at_line(line)));
            }
        }
    }
    Err(nearest.map_or_else(|| Diagnostic::new("it is empty"), |(_, diagnostic)| diagnostic))
}

pub(super) fn rows(text: &str) -> Result<Vec<Row>, Diagnostic> {
    let Header { delimiter, index, width, columns } = find_header(text)?;
    // Files that were joined each keep their header.
    let is_header =
        |record: &StringRecord| record.get(columns[0]).is_some_and(|it| it.eq_ignore_ascii_case(COLUMNS[0]));
    let body = || records(text, delimiter).skip(index + 1).filter(|(_, record)| !is_header(record));
    let order = DateOrder::of(body().filter_map(|(_, record)| Some(unquoted(record.get(columns[0])?).to_owned())));
    let row = |(line, record): (usize, StringRecord)| {
        if record.iter().skip(width).any(|field| !field.is_empty()) {
            return Err(
                Diagnostic::new(format!("it has {} fields, and the header has {width}", record.len())).at_line(line)
            );
        }
        let is_row = |line: &str| line.bytes().filter(|byte| *byte == delimiter).count() + 1 >= COLUMNS.len();
        if record.iter().any(|field| field.split(['\n', '\r']).skip(1).any(is_row)) {
            return Err(Diagnostic::new("a quote is not closed, so the rows after it would be lost").at_line(line));
        }
        let error = |column: usize, cause: String| Diagnostic::new(cause).under_field(COLUMNS[column]).at_line(line);
        let field = |column: usize| {
            let field = record.get(columns[column]).map(unquoted).filter(|field| !field.is_empty());
            field.ok_or_else(|| error(column, "it is empty".to_owned()))
        };
        Ok(Row {
            line,
            at: order.read(field(0)?).map_err(|cause| error(0, cause))?,
            workload: Key::new(field(1)?, field(2)?),
            replicas: replicas(field(3)?).map_err(|cause| error(3, cause))?,
        })
    };
    body().map(row).collect()
}

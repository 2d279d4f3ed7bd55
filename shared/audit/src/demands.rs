//! `loadline demand list`: the open demands, and the pools' headroom.

use comfy_table::{Table, presets};
use loadline_journal::Clock;
use loadline_state::{State, demand::Status};
use loadline_types::{Resources, WaitReason, demand::CapacityRequest, printable};
use serde::Serialize;

#[derive(Serialize)]
pub struct Row<'a> {
    pub namespace: Option<&'a str>,
    id: String,
    /// Only for headroom.
    pool: Option<&'a str>,
    count: u32,
    /// The pods that count toward it.
    used: u32,
    /// CPU in thousandths.
    requests: &'a Resources,
    from: Option<String>,
    until: Option<String>,
    revision: Option<u64>,
    status: Status,
    reason: Option<WaitReason>,
    detail: &'a str,
}

pub fn rows<'a>(state: &'a State) -> Vec<Row<'a>> {
    let (book, now) = (state.demands(), Clock::System.now());
    let demands = book.open().values().map(|open| CapacityRequest::from(open.demand.as_ref()));
    let wants: Vec<CapacityRequest<'_>> = demands.chain(CapacityRequest::headroom(&state.cluster, now)).collect();
    let row = |(missing, want): (u32, CapacityRequest<'a>)| {
        let open = book.open().get(&want.key);
        let progress = open.map_or_else(|| book.headroom().get(&want.key), |open| open.progress.as_ref());
        let is_closed = want.pool.is_some() && want.from > now;
        Row {
            namespace: want.namespace,
            id: want.key.name().to_owned(),
            pool: want.pool.map(|pool| pool.name.as_str()),
            count: want.room.count,
            used: want.room.count - missing,
            requests: &want.room.requests,
            from: (open.is_some() || is_closed).then(|| want.from.to_string()),
            until: want.changes.filter(|_| !is_closed).map(|until| until.to_string()),
            revision: open.and_then(|open| open.demand.revision),
            status: progress.map_or(Status::Accepted, |progress| progress.status),
            reason: progress.and_then(|progress| progress.reason),
            detail: progress.map_or("", |progress| &progress.detail),
        }
    };
    CapacityRequest::missing(&wants, &state.cluster).into_iter().zip(wants).map(row).collect()
}

pub fn table(rows: Vec<Row<'_>>) -> String {
    let mut table = Table::new();
    let header = ["NAMESPACE", "ID", "USED", "EACH", "FROM", "UNTIL", "STATUS", "DETAIL"];
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        let cells = [
            row.namespace.unwrap_or("-").to_owned(),
            row.pool.map_or_else(|| row.id.clone(), |pool| format!("{} of pool {pool}", row.id)),
            format!("{}/{}", row.used, row.count),
            row.requests.to_string(),
            row.from.unwrap_or_else(|| "-".to_owned()),
            row.until.unwrap_or_else(|| "-".to_owned()),
            format!("{:?}", row.status),
            row.detail.to_owned(),
        ];
        table.add_row(cells.map(|cell| printable(&cell)));
    }
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

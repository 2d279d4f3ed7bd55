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
    let (demand_state, now) = (state.demands(), Clock::System.now());
    let demands = demand_state.open().values().map(|open| CapacityRequest::from(open.demand.as_ref()));
    let capacity_requests: Vec<CapacityRequest<'_>> =
        demands.chain(CapacityRequest::headroom(&state.cluster, now)).collect();
    let row = |(missing, request): (u32, CapacityRequest<'a>)| {
        let open = demand_state.open().get(&request.key);
        let progress = open.map_or_else(|| demand_state.headroom().get(&request.key), |open| open.progress.as_ref());
        let is_window_closed = request.pool.is_some() && request.from > now;
        Row {
            namespace: request.namespace,
            id: request.key.name().to_owned(),
            pool: request.pool.map(|pool| pool.name.as_str()),
            count: request.room.count,
            used: request.room.count - missing,
            requests: &request.room.requests,
            from: (open.is_some() || is_window_closed).then(|| request.from.to_string()),
            until: request.changes.filter(|_| !is_window_closed).map(|until| until.to_string()),
            revision: open.and_then(|open| open.demand.revision),
            status: progress.map_or(Status::Accepted, |progress| progress.status),
            reason: progress.and_then(|progress| progress.reason),
            detail: progress.map_or("", |progress| &progress.detail),
        }
    };
    CapacityRequest::missing(&capacity_requests, &state.cluster).into_iter().zip(capacity_requests).map(row).collect()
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

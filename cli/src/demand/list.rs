//! `loadline demand list`.

use std::process::ExitCode;

use anyhow::Result;
use comfy_table::{Table, presets};
use loadline_journal::Clock;
use loadline_model::{
    Periods, Resources, State, WaitReason,
    demand::{Status, Want},
    printable,
};
use serde::Serialize;

use super::{Common, Format};
use crate::{audit::Journal, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only this namespace's
    #[arg(short = 'n', long = "namespace", value_name = "NAME")]
    within: Option<String>,
    #[command(flatten)]
    common: Common,
}

#[derive(Serialize)]
struct Row<'a> {
    namespace: Option<&'a str>,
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

pub(super) async fn run(args: Args) -> Result<ExitCode> {
    let (connection, cluster) = args.common.connect("reader").await?;
    let log = connection.nats.journal(&cluster, Periods::default().lease.into(), false);
    let (state, _) = Journal::of_log(&cluster, log).state(None).await?;
    let mut rows = rows(&state);
    rows.retain(|row| args.within.is_none() || row.namespace == args.within.as_deref());
    match args.common.output {
        Format::Json => say(serde_json::to_string_pretty(&rows)?),
        Format::Text if rows.is_empty() => say("No demand is open."),
        Format::Text => say(table(rows)),
    }
    Ok(ExitCode::SUCCESS)
}

fn rows<'a>(state: &'a State) -> Vec<Row<'a>> {
    let (book, now) = (&state.demands, Clock::System.now());
    let demands = book.open.values().map(|open| Want::from(open.demand.as_ref()));
    let wants: Vec<Want<'_>> = demands.chain(Want::headroom(&state.cluster, now)).collect();
    let row = |(missing, want): (u32, Want<'a>)| {
        let open = book.open.get(&want.key);
        let progress = open.map_or_else(|| book.headroom.get(&want.key), |open| open.progress.as_ref());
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
    Want::missing(&wants, &state.cluster).into_iter().zip(wants).map(row).collect()
}

fn table(rows: Vec<Row<'_>>) -> String {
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

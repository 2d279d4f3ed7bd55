//! `loadline ui`: a read-only page, live from the journal.

mod access;
mod history;
mod nodes;
mod routes;

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, sync::Arc};

use anyhow::{Context, Result};
use loadline_journal::Clock;
use loadline_model::{Period, Timestamp};
use loadline_telemetry::TokenFile;
use tokio::{net::TcpListener, task::JoinSet};

use self::{access::Access, history::Watched};
use crate::{
    audit::{Journal, Source, when},
    say,
    signals::stop_on_signal,
};

const WEEK: Period = Period::mins(7 * 24 * 60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Any address but loopback needs a token
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7447")]
    listen: SocketAddr,
    /// A file with the token, of 16 characters or more, that the page then asks for
    #[arg(long, env = "LOADLINE_UI_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// How far back the chart and the timeline go [default: 7d, or all of a file]
    #[arg(long, value_name = "TIME", value_parser = when::time)]
    since: Option<Timestamp>,
    #[command(flatten)]
    source: Source,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let access = Access::new(args.listen.ip(), args.token_file.map(TokenFile))?;
    let (journals, stop) = (args.source.journals("ui").await?, stop_on_signal()?);
    let since = args.since.or((!args.source.is_file()).then(|| when::before(Clock::System.now(), WEEK)));
    let page = Page::start(journals, args.listen, access, since).await?;
    say(format_args!("The page is at {}; Ctrl-C ends it.", page.url));
    stop.cancelled().await;
    Ok(ExitCode::SUCCESS)
}

/// Served until it is dropped.
pub(crate) struct Page {
    pub(crate) url: String,
    _tasks: JoinSet<()>,
}

impl Page {
    /// On a free port of loopback.
    pub(crate) async fn local(journal: Journal) -> Result<Self> {
        Self::start(vec![journal], ([127, 0, 0, 1], 0).into(), Access::Loopback, None).await
    }

    async fn start(
        journals: Vec<Journal>,
        address: SocketAddr,
        access: Access,
        since: Option<Timestamp>,
    ) -> Result<Self> {
        let listener = TcpListener::bind(address).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {address} (--listen names another address)"))?;
        let url = format!("http://{}/", listener.local_addr()?);
        let clusters: Vec<Arc<Watched>> = journals.into_iter().map(Watched::new).map(Arc::new).collect();
        let mut tasks = JoinSet::new();
        for cluster in &clusters {
            tasks.spawn(cluster.clone().keep_up(since));
        }
        let serving = axum::serve(listener, routes::router(clusters, access));
        // It waits out every fault of the listener, and so never ends.
        tasks.spawn(async move { drop(serving.await) });
        Ok(Self { url, _tasks: tasks })
    }
}

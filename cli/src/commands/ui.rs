//! `loadline ui`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode};

use anyhow::Result;
use loadline_audit::{
    Source,
    page::{Access, Page},
    when,
};
use loadline_journal::Clock;
use loadline_telemetry::TokenFile;
use loadline_types::{Period, Timestamp};

use crate::{args::SourceArgs, output::say, signals::stop_on_signal};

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
    source: SourceArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let access = Access::new(args.listen.ip(), args.token_file.map(TokenFile))?;
    let source = Source::from(args.source);
    let (journals, stop) = (source.journals("ui").await?, stop_on_signal()?);
    let since = args.since.or((!source.is_file()).then(|| when::before(Clock::System.now(), WEEK)));
    let page = Page::start(journals, args.listen, access, since).await?;
    say(format_args!("The page is at {}; Ctrl-C ends it.", page.url));
    stop.cancelled().await;
    Ok(ExitCode::SUCCESS)
}

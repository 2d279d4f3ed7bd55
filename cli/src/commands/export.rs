//! `loadline export`.

use std::{
    io::{self, BufWriter},
    process::ExitCode,
};

use anyhow::Result;
use loadline_audit::export;

use crate::args::{RangeArgs, SourceArgs};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    range: RangeArgs,
    /// An export is always JSON Lines
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"], hide = true)]
    output: Option<String>,
    #[command(flatten)]
    source: SourceArgs,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let out = BufWriter::with_capacity(1 << 16, io::stdout());
    match export::write(&args.source.into(), args.range.into(), out).await {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) => {}
        other => other?,
    }
    Ok(ExitCode::SUCCESS)
}

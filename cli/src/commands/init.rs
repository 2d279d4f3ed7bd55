//! `loadline init`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_operator::init;
use loadline_types::printable;

use crate::{args::TargetArgs, output::say};

pub(crate) async fn run(target: TargetArgs) -> Result<ExitCode> {
    let yaml = init::run(&target.into(), |warning| eprintln!("warning: {}", printable(warning))).await?;
    say(yaml.trim_end());
    Ok(ExitCode::SUCCESS)
}

//! `loadline doctor`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_operator::doctor;
use loadline_types::counted;

use crate::{args::TargetArgs, output::say};

pub(crate) async fn run(target: TargetArgs) -> Result<ExitCode> {
    let wrong = doctor::run(&target.into(), |finding| say(finding)).await?;
    if wrong == 0 {
        say("\nNothing wrong was found.");
        return Ok(ExitCode::SUCCESS);
    }
    say(format_args!("\n{} to fix.", counted(wrong, "thing")));
    Ok(ExitCode::FAILURE)
}

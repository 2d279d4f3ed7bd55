//! `loadline handback`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use loadline_operator::handback::{self, Outcome};
use loadline_types::{counted, printable};

use crate::{args::TargetArgs, output::say};

pub(crate) async fn run(target: TargetArgs) -> Result<ExitCode> {
    let Outcome { failures, still_changing } = handback::run(&target.into(), |done| say(printable(done))).await?;
    for failure in &failures {
        eprintln!("{}", printable(&format!("{failure:#}")));
    }
    if !failures.is_empty() {
        bail!("{} failed, so marks may be left; it is safe to run this again", counted(failures.len(), "call"));
    }
    if still_changing {
        bail!("marks keep coming back; scale loadline's Deployments to 0, and run this again");
    }
    say("No node or pod has a taint, cordon or gate of loadline's. No node was deleted.");
    Ok(ExitCode::SUCCESS)
}

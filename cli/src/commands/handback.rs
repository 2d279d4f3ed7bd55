//! `loadline handback`.

use std::process::ExitCode;

use anyhow::{Result, bail};
use loadline_operator::handback::{self, Outcome};
use loadline_types::{counted, printable};

use crate::{args::TargetArgs, output::say};

#[derive(clap::Args)]
pub(crate) struct AfterUninstall {
    #[arg(long)]
    namespace: String,
}

pub(crate) async fn run(target: TargetArgs) -> Result<ExitCode> {
    conclude(handback::run(&target.into(), |done| say(printable(done))).await?)
}

pub(crate) async fn after_uninstall(AfterUninstall { namespace }: AfterUninstall) -> Result<ExitCode> {
    let Some(outcome) = handback::after_uninstall(&namespace, |done| say(printable(done))).await? else {
        say("loadline is installed, so nothing was changed.");
        return Ok(ExitCode::SUCCESS);
    };
    conclude(outcome)
}

fn conclude(Outcome { failures, still_changing }: Outcome) -> Result<ExitCode> {
    for failure in &failures {
        eprintln!("{}", printable(&format!("{failure:#}")));
    }
    if !failures.is_empty() {
        bail!(
            "{} failed, so taints, cordons or gates may be left; it is safe to run this again",
            counted(failures.len(), "call")
        );
    }
    if still_changing {
        bail!("taints, cordons or gates keep coming back; scale loadline's Deployments to 0, and try again");
    }
    say("No node or pod has a taint, cordon or gate of loadline's. No node was deleted.");
    Ok(ExitCode::SUCCESS)
}

//! `loadline verify`.

use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use loadline_operator::verify::{self, Options, Stop, Verdict};
use loadline_types::{Period, counted};

use crate::{
    args::TargetArgs,
    output::say,
    signals::{stop_on_hangup, stop_on_signals},
};

const LONGEST: Period = Period::mins(24 * 60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Go ahead, and spend the money. Without it, nothing is changed
    #[arg(long)]
    yes: bool,
    /// When to give up, and clean up
    #[arg(long, value_name = "LENGTH", default_value = "30m")]
    timeout: Period,
    /// The size to try [default: the cheapest]
    #[arg(long, value_name = "NAME")]
    size: Option<String>,
    /// Also cut one node's power, as a repair by reboot does
    #[arg(long)]
    reboot: bool,
    #[command(flatten)]
    target: TargetArgs,
}

pub(crate) async fn run(Args { yes, timeout, size, reboot, target }: Args) -> Result<ExitCode> {
    ensure!(Period::ZERO < timeout && timeout <= LONGEST, "--timeout must be above 0, and at most {LONGEST}");
    let prepared = verify::prepare(&target.into(), Options { size, timeout, reboot }, |finding| say(finding)).await?;
    let Some(verification) = prepared else {
        say("\nNothing was changed.");
        return Ok(ExitCode::FAILURE);
    };
    say(format_args!("\n{}\n", verification.describe()));
    ensure!(yes, "nothing was changed; to go ahead, add --yes");
    let [steps, clean_up] = stop_on_signals()?;
    stop_on_hangup(steps.clone())?;
    let interrupted = steps.clone();
    tokio::spawn(async move {
        interrupted.cancelled().await;
        say("Cleaning up. A second Ctrl-C would leave the pool behind.");
    });
    match verification.run(&Stop { steps, clean_up }).await {
        Verdict::AsAssumed => {
            say("\nThe cloud is as loadline assumes.");
            Ok(ExitCode::SUCCESS)
        }
        Verdict::Differs(count) => {
            say(format_args!(
                "\n{} from what loadline assumes. This output has no secret in it.",
                counted(count, "difference")
            ));
            Ok(ExitCode::FAILURE)
        }
        Verdict::Interrupted => bail!("it was interrupted, and has cleaned up"),
    }
}

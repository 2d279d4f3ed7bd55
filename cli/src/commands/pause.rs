//! `loadline pause` and `loadline resume`.

use std::process::ExitCode;

use anyhow::Result;
use loadline_operator::pause;
use loadline_types::{Period, printable};

use crate::{args::TargetArgs, output::say};

const LONGEST: Period = Period::mins(365 * 24 * 60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stop only drains, deletes and scale-downs; nodes and workloads still scale up
    #[arg(long)]
    removals: bool,
    /// End by itself after this long, such as 30m or 2h [default: until `loadline resume`]
    #[arg(long = "for", value_name = "TIME", value_parser = length)]
    length: Option<Period>,
    /// Why, for whoever finds it paused
    #[arg(long, value_name = "TEXT", value_parser = reason)]
    reason: Option<String>,
    #[command(flatten)]
    target: TargetArgs,
}

fn length(text: &str) -> Result<Period, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?;
    let sensible = (Period::secs(1)..=LONGEST).contains(&period);
    sensible.then_some(period).ok_or_else(|| format!("it must be from 1s to {LONGEST}"))
}

fn reason(text: &str) -> Result<String, &'static str> {
    (1..=256).contains(&text.len()).then(|| text.to_owned()).ok_or("it must have 1 to 256 bytes")
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    say(printable(&pause::begin(&args.target.into(), args.removals, args.length, args.reason.as_deref()).await?));
    Ok(ExitCode::SUCCESS)
}

pub(crate) async fn resume(target: TargetArgs) -> Result<ExitCode> {
    say(printable(&pause::end(&target.into()).await?));
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_that_would_pause_nothing_is_refused() {
        assert_eq!(length("2h"), Ok(Period::mins(120)));
        assert!(["0", "500ms", "2", "-1h", "99999999d"].iter().all(|text| length(text).is_err()));
    }
}

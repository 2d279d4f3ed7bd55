//! `loadline pause` and `loadline resume`: two annotations, which the services follow.

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use k8s_openapi::{api::core::v1::Namespace, jiff};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use loadline_journal::Clock;
use loadline_model::{Pause, Period, Timestamp, keys, printable};
use serde_json::json;

use super::{Target, api::call, target::Server};
use crate::say;

const REMOVALS: &str = "removals";
const LONGEST: Period = Period::mins(365 * 24 * 60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Stop only drains, deletes and scale-downs; nodes are still bought, and workloads scaled up
    #[arg(long)]
    removals: bool,
    /// End by itself after this long, such as 30m or 2h [default: until `loadline resume`]
    #[arg(long = "for", value_name = "TIME", value_parser = length)]
    length: Option<Period>,
    #[command(flatten)]
    target: Target,
}

fn length(text: &str) -> Result<Period, String> {
    let period = text.parse::<Period>().map_err(|error| error.to_string())?;
    let sensible = (Period::secs(1)..=LONGEST).contains(&period);
    sensible.then_some(period).ok_or_else(|| format!("it must be from 1s to {LONGEST}"))
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    let server = args.target.server_alone().await?;
    let until = args.length.map(|length| Clock::System.now() + length);
    set(&server, Some(Pause { removals_only: args.removals, until })).await?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) async fn resume(target: Target) -> Result<ExitCode> {
    set(&target.server_alone().await?, None).await?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn everything(server: &Server) -> Result<()> {
    set(server, Some(Pause { removals_only: false, until: None })).await
}

/// The pause in force, as a sentence.
pub(super) async fn read(client: &Client, now: Timestamp) -> Result<Option<String>> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let namespace = call("read the pause", namespaces.get(keys::PAUSE_NAMESPACE)).await?;
    Ok(in_force(namespace.annotations(), now))
}

/// Both annotations are always written, so that an earlier pause's end cannot cut this one short.
async fn set(server: &Server, pause: Option<Pause>) -> Result<()> {
    let scope = pause.map(|pause| if pause.removals_only { REMOVALS } else { "all" });
    let until = pause.and_then(|pause| pause.until).map(|until| until.to_string());
    let patch =
        Patch::Merge(json!({ "metadata": { "annotations": { keys::PAUSE: scope, keys::PAUSE_UNTIL: until } } }));
    let params = PatchParams { field_manager: Some("loadline-pause".to_owned()), ..PatchParams::default() };
    let namespaces = Api::<Namespace>::all(server.client.clone());
    let what = format!("annotate the Namespace {} of {}", keys::PAUSE_NAMESPACE, server.name);
    let stored = call(what, namespaces.patch(keys::PAUSE_NAMESPACE, &params, &patch)).await?;
    let holds = in_force(stored.annotations(), Clock::System.now());
    say(printable(&format!("{}: {}.", server.name, holds.as_deref().unwrap_or("loadline is not paused"))));
    Ok(())
}

/// As the services read it: an unknown scope means all, and an unreadable end means none.
fn in_force(annotations: &BTreeMap<String, String>, now: Timestamp) -> Option<String> {
    let stopped = match annotations.get(keys::PAUSE)?.as_str() {
        REMOVALS => "it drains and deletes nothing and scales no workload down, but still buys and scales up",
        _ => "it buys, drains and deletes nothing, and scales no workload",
    };
    let until = annotations.get(keys::PAUSE_UNTIL).and_then(|text| text.parse::<jiff::Timestamp>().ok());
    match until.map(Timestamp::from) {
        Some(until) if until <= now => None,
        Some(until) => Some(format!("loadline is paused until {until}: {stopped}")),
        None => Some(format!("loadline is paused until `loadline resume`: {stopped}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_ends_at_its_time_and_one_that_cannot_be_read_holds_in_full() {
        let read = |scope: &str, until: &str, now| {
            in_force(&[(keys::PAUSE.into(), scope.into()), (keys::PAUSE_UNTIL.into(), until.into())].into(), now)
        };
        let end = "1970-01-01T01:00:00Z";
        assert!(read("removals", end, Timestamp(0)).is_some_and(|one| one.contains(end) && one.contains("still buys")));
        assert_eq!(read("all", end, Timestamp(3_600_000)), None);
        let unreadable = read("yes", "soon", Timestamp(0)).unwrap();
        assert!(
            unreadable
                .ends_with("until `loadline resume`: it buys, drains and deletes nothing, and scales no workload")
        );
    }

    #[test]
    fn a_length_that_would_pause_nothing_is_refused() {
        assert_eq!(length("2h"), Ok(Period::mins(120)));
        assert!(["0", "500ms", "2", "-1h", "99999999d"].iter().all(|text| length(text).is_err()));
    }
}

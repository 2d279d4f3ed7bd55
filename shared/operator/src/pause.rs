//! `loadline pause` and `loadline resume`: annotations on a Namespace, which the services follow.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::{api::core::v1::Namespace, jiff};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use loadline_journal::Clock;
use loadline_types::{Pause, Period, Timestamp, keys};
use serde_json::json;

use crate::{Target, api::call, target::Server};

const REMOVALS: &str = "removals";

/// Pauses for `length`, or else until resumed. Returns the pause now in force, as a sentence.
pub async fn begin(
    target: &Target,
    removals_only: bool,
    length: Option<Period>,
    reason: Option<&str>,
) -> Result<String> {
    let server = target.server_without_install().await?;
    let until = length.map(|length| Clock::System.now() + length);
    set(&server, Some(Pause { removals_only, until }), reason).await
}

pub async fn end(target: &Target) -> Result<String> {
    set(&target.server_without_install().await?, None, None).await
}

pub(crate) async fn everything(server: &Server) -> Result<String> {
    set(server, Some(Pause { removals_only: false, until: None }), Some("handback")).await
}

/// The pause in force, as a sentence.
pub(crate) async fn read(client: &Client, now: Timestamp) -> Result<Option<String>> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let namespace = call("read the pause", namespaces.get(keys::PAUSE_NAMESPACE)).await?;
    Ok(in_force(namespace.annotations(), now))
}

/// All annotations are always written, so that an earlier pause's end cannot cut this one short.
async fn set(server: &Server, pause: Option<Pause>, reason: Option<&str>) -> Result<String> {
    let scope = pause.map(|pause| if pause.removals_only { REMOVALS } else { "all" });
    let until = pause.and_then(|pause| pause.until).map(|until| until.to_string());
    let patch = Patch::Merge(
        json!({ "metadata": { "annotations": { keys::PAUSE: scope, keys::PAUSE_UNTIL: until, keys::PAUSE_REASON: reason } } }),
    );
    let params = PatchParams { field_manager: Some("loadline-pause".to_owned()), ..PatchParams::default() };
    let namespaces = Api::<Namespace>::all(server.client.clone());
    let what = format!("annotate the Namespace {} of {}", keys::PAUSE_NAMESPACE, server.name);
    let stored = call(what, namespaces.patch(keys::PAUSE_NAMESPACE, &params, &patch)).await?;
    let sentence = in_force(stored.annotations(), Clock::System.now());
    Ok(format!("{}: {}.", server.name, sentence.as_deref().unwrap_or("loadline is not paused")))
}

/// As the services read it: an unknown scope means all, and an unreadable end means none.
fn in_force(annotations: &BTreeMap<String, String>, now: Timestamp) -> Option<String> {
    let stopped = match annotations.get(keys::PAUSE)?.as_str() {
        REMOVALS => "it drains and deletes nothing and scales no workload down, but still scales up",
        _ => "it provisions, drains and deletes nothing, and scales no workload",
    };
    let until = annotations.get(keys::PAUSE_UNTIL).and_then(|text| text.parse::<jiff::Timestamp>().ok());
    let reason = annotations.get(keys::PAUSE_REASON).map(|reason| format!(" ({reason})")).unwrap_or_default();
    match until.map(Timestamp::from) {
        Some(until) if until <= now => None,
        Some(until) => Some(format!("loadline is paused until {until}{reason}: {stopped}")),
        None => Some(format!("loadline is paused until `loadline resume`{reason}: {stopped}")),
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
        assert!(
            read("removals", end, Timestamp(0))
                .is_some_and(|text| text.contains(end) && text.contains("still scales up"))
        );
        assert_eq!(read("all", end, Timestamp(3_600_000)), None);
        let unreadable = read("yes", "soon", Timestamp(0)).unwrap();
        assert!(
            unreadable.ends_with(
                "until `loadline resume`: it provisions, drains and deletes nothing, and scales no workload"
            )
        );
    }
}

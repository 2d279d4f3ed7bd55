//! Checks that NATS answers, that the journal belongs to this cluster, and that each service is alive.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::{join, join_all};
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::Time};
use kube::{Api, Client, ResourceExt};
use loadline_journal::{Clock, Log, Nats, Resumed};
use loadline_kube::Kubernetes;
use loadline_runtime::{ROLES, config::ClusterConfig, is_optional};
use loadline_state::{Periods, Role};
use loadline_types::{Period, Timestamp, counted};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{call, chart_objects, of_service},
    finding::Finding,
    install::Install,
};

/// A call that NATS does not permit is never answered.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const NO_MESSAGE: u32 = 10037;
const NO_STREAM: u32 = 10059;

#[derive(Deserialize)]
struct Reply {
    message: Option<Message>,
    error: Option<JetStreamError>,
}

#[derive(Deserialize)]
struct Message {
    time: Time,
    /// Absent from a lease that was released.
    data: Option<String>,
}

#[derive(Deserialize)]
struct JetStreamError {
    err_code: u32,
    description: String,
}

#[derive(Clone, Copy)]
enum Lease {
    Renewed(Timestamp),
    Vacant,
    /// This NATS user may not read leases.
    Unknown,
}

pub(super) async fn check(client: &Client, install: &Install, config: &ClusterConfig) -> Vec<Finding> {
    let namespace = install.chart.as_ref().map(|chart| chart.namespace.as_str());
    let mut findings = Vec::new();
    let mut deployments = Vec::new();
    if let Some(namespace) = namespace {
        let api = Api::<Deployment>::namespaced(client.clone(), namespace);
        match call("list the Deployments", api.list(&chart_objects())).await {
            Ok(list) => deployments = list.items,
            Err(error) => findings.push(Finding::unchecked("services", &error)),
        }
    }
    let read = async {
        let connection = install.nats("doctor").await?;
        let signs = join_all(ROLES.map(|role| signs_of_life(&connection.nats, &config.name, role))).await;
        anyhow::Ok((signs.into_iter().collect::<Result<Vec<_>>>()?, connection))
    };
    let (signs, connection) = match read.await {
        Ok(read) => read,
        Err(error) => {
            let pods = |name| format!("See what has not started: kubectl -n {name} get pods,jobs,pvc");
            let fix =
                namespace.map_or_else(|| "Check nats.url and the login, and that JetStream is on.".to_owned(), pods);
            findings.push(Finding::wrong("NATS", format!("{error:#}"), fix));
            return findings;
        }
    };
    let version = connection.nats.client().server_info().version;
    let way = connection.forward.as_ref().map(|forward| format!(", through pod {}", forward.pod));
    findings.push(Finding::ok("NATS", format!("version {version} answers{}", way.unwrap_or_default())));
    match identity_mismatch(client, &connection.nats, config).await {
        Ok(None) => {}
        Ok(Some(why)) => findings.push(Finding::wrong("journal", why, "No service of this install works until then.")),
        Err(error) => findings.push(Finding::unchecked("journal", &error)),
    }
    for (role, (wrote, lease)) in ROLES.into_iter().zip(signs) {
        let deployment = of_service(&deployments, role.name());
        // One Deployment may hold every service, or all but the optional one.
        let has_own = deployment.is_some_and(|it| it.name_any().ends_with(role.name()));
        if is_optional(role) && !has_own && (wrote.is_none() || matches!(lease, Lease::Vacant)) {
            findings.push(Finding::ok("services", format!("{role} is not running, so no workload is scaled")));
            continue;
        }
        let ready = deployment
            .map(|deployment| deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0) > 0);
        let fix = match deployment.zip(namespace) {
            Some((deployment, namespace)) => {
                format!("kubectl -n {namespace} logs deployment/{}", deployment.name_any())
            }
            None => format!("Start `loadline run {role}`, or read its log."),
        };
        findings.push(match verdict(role, wrote, lease, ready, &config.settings.periods, Clock::System.now()) {
            Ok(found) => Finding::ok("services", format!("{role} {found}")),
            Err(found) => Finding::wrong("services", format!("{role} {found}"), fix),
        });
    }
    findings.extend(inbox(&connection.nats, &config.name).await);
    findings
}

/// Why the journal refuses this install's services, if it does. Reading starts at the last checkpoint, so a long
/// journal costs no more.
async fn identity_mismatch(client: &Client, nats: &Nats, config: &ClusterConfig) -> Result<Option<String>> {
    let identity = config.identity(Some(Kubernetes::new(client.clone()).uid().await?));
    let log = nats.journal(&config.name, config.settings.periods.lease.into(), false);
    let Resumed { mut state, mut entries, last, .. } = log.resume().await?;
    while state.identity().kubernetes.is_none() && state.seq < last {
        let entry = tokio::time::timeout(CALL_TIMEOUT, entries.recv()).await?.context("the journal has ended")??;
        state.apply(&entry.record);
    }
    Ok(state.identity().refuses(&identity))
}

/// Checks the inbox's backlog. `None` until pod-observer creates the inbox, or if this user may not read it.
async fn inbox(nats: &Nats, cluster: &str) -> Option<Finding> {
    let request = nats.client().request(format!("$JS.API.STREAM.INFO.loadline_inbox_{cluster}"), "".into());
    let info: Value =
        serde_json::from_slice(&tokio::time::timeout(CALL_TIMEOUT, request).await.ok()?.ok()?.payload).ok()?;
    let (unread, bytes) = (info["state"]["messages"].as_u64()?, info["state"]["bytes"].as_u64()?);
    let found = format!("{} wait to be read", counted(unread as usize, "demand"));
    Some(if bytes * 2 < info["config"]["max_bytes"].as_u64()? {
        Finding::ok("inbox", if unread == 0 { "no demand waits to be read".to_owned() } else { found })
    } else {
        Finding::wrong(
            "inbox",
            format!("it is over half full: {found}"),
            "Read pod-observer's log, and stop any flood.",
        )
    })
}

/// When the service last wrote to the journal, and the state of its lease.
async fn signs_of_life(nats: &Nats, cluster: &str, role: Role) -> Result<(Option<Timestamp>, Lease)> {
    let wrote = last(nats, format!("loadline_journal_{cluster}"), format!("loadline.v1.{cluster}.{}", role.subject()));
    let lease = last(nats, "KV_loadline_leases".to_owned(), format!("$KV.loadline_leases.{cluster}.{role}"));
    let (wrote, lease) = join(wrote, lease).await;
    let lease = match lease {
        Ok(Some(Message { time, data: Some(_) })) => Lease::Renewed(time.0.into()),
        Ok(_) => Lease::Vacant,
        Err(_) => Lease::Unknown,
    };
    Ok((wrote?.map(|message| message.time.0.into()), lease))
}

async fn last(nats: &Nats, stream: String, subject: String) -> Result<Option<Message>> {
    let body = json!({ "last_by_subj": subject }).to_string();
    let request = nats.client().request(format!("$JS.API.STREAM.MSG.GET.{stream}"), body.into());
    let Ok(Ok(reply)) = tokio::time::timeout(CALL_TIMEOUT, request).await else {
        bail!("JetStream does not answer for {stream}: it is off, has no leader, or does not permit this user");
    };
    let Reply { message, error } = serde_json::from_slice(&reply.payload)?;
    match error.filter(|error| ![NO_MESSAGE, NO_STREAM].contains(&error.err_code)) {
        Some(error) => bail!("JetStream refuses to read {stream}: {}", error.description),
        None => Ok(message),
    }
}

/// Only the observers write when nothing changes, so silence alone says nothing of the others.
fn verdict(
    role: Role,
    wrote: Option<Timestamp>,
    lease: Lease,
    ready: Option<bool>,
    periods: &Periods,
    now: Timestamp,
) -> Result<String, String> {
    let ago = |time: Timestamp| format!("{} ago", Period::secs((now - time).as_millis() / 1_000));
    let wrote = wrote.ok_or("has never written to the journal")?;
    let last = format!("last wrote {}", ago(wrote));
    let observes = matches!(role, Role::PodObserver | Role::NodeHealth);
    match lease {
        Lease::Vacant => Err(format!("is not running; it {last}")),
        Lease::Renewed(time) if now - time > periods.lease => Err(format!("has been silent since {}", ago(time))),
        _ if observes && now - wrote > periods.stale => Err(format!("{last}, so its watch cache is stale")),
        _ if ready == Some(false) => Err(format!("has no ready pod; it {last}")),
        Lease::Renewed(time) => Ok(format!("renewed its lease {}, and {last}", ago(time))),
        Lease::Unknown if ready == Some(true) => Ok(format!("has a ready pod, and {last}")),
        Lease::Unknown => Ok(format!("{last}; this NATS user cannot see its lease")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quiet_service_is_well_while_it_renews_its_lease_but_a_quiet_observer_is_not() {
        let (long_ago, now) = (Timestamp(0), Timestamp(3_600_000));
        let is_well =
            |role, lease, ready| verdict(role, Some(long_ago), lease, ready, &Periods::default(), now).is_ok();
        assert!(is_well(Role::Sizer, Lease::Renewed(now), None) && is_well(Role::Sizer, Lease::Unknown, Some(true)));
        assert!(!is_well(Role::NodeHealth, Lease::Renewed(now), Some(true)));
        assert!(!is_well(Role::Sizer, Lease::Renewed(long_ago), Some(true)));
        assert!(!is_well(Role::Sizer, Lease::Vacant, None) && !is_well(Role::Sizer, Lease::Unknown, Some(false)));
    }
}

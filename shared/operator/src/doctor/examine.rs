//! Runs the checks in order.

use anyhow::{Context, Result};
use loadline_journal::Clock;

use super::{cloud, limits, nodes, policy, rbac, replicas, services};
use crate::{
    Target,
    api::call,
    cloud_view::CloudView,
    finding::{Finding, Report},
    other_autoscalers, pause,
    target::Server,
};

/// Returns how many findings are `Wrong`.
pub async fn run(target: &Target, show: fn(&Finding)) -> Result<usize> {
    let mut report = Report { show, wrong: 0 };
    examine(target, &target.server().await?, &mut report).await?;
    Ok(report.wrong)
}

async fn examine(target: &Target, server: &Server, report: &mut Report) -> Result<()> {
    let client = &server.client;
    match call(format!("use {}", server.name), client.apiserver_version()).await {
        Ok(version) => report.add([Finding::ok("cluster", format!("{} runs {}", server.name, version.git_version))]),
        Err(error) => {
            let fix = "Check the kubeconfig and its context with `kubectl version`.";
            report.add([Finding::wrong("cluster", format!("{error:#}"), fix)]);
            return Ok(());
        }
    }
    report.add(policy::crds(client).await);
    let install = match target.install_on(server).await.and_then(|found| found.context("loadline is not installed")) {
        Ok(install) => install,
        Err(error) => {
            let fix = "Install the chart, or name the install with --namespace or --config.";
            report.add([Finding::wrong("install", format!("{error:#}"), fix)]);
            return Ok(());
        }
    };
    let config = target.one_of(&install.config)?;
    let (namespace, dry_run) = (install.chart.as_ref().map(|chart| chart.namespace.as_str()), config.settings.dry_run);
    let place =
        namespace.map_or_else(|| "from the configuration file".to_owned(), |name| format!("in namespace {name}"));
    let mode = if dry_run { "is a dry run: it changes nothing" } else { "is live" };
    report.add([Finding::ok("install", format!("cluster {}, {place}, {mode}", config.name))]);
    report.add(rbac::check(client, namespace, dry_run).await);
    report.add(services::check(client, &install, config).await);
    let view = cloud::view(&install, config, report).await;

    let cluster = loadline_kube::list_all(client.clone()).await;
    match &cluster {
        Ok(cluster) => {
            let view = view.map(|view| view.learning_from(cluster));
            report.add(policy::pools(cluster, view.as_ref().map(|view| &view.inventory), dry_run));
            report.add(nodes::check(cluster, Clock::System.now()));
            report.add(replicas::colocated(cluster));
            if let Some(CloudView { inventory, snapshot }) = &view {
                report.add([cloud::same_cluster(snapshot, cluster), cloud::prices(inventory, cluster)]);
                report.add(cloud::provider_resize_blocker(inventory, cluster));
                report.add([limits::max_cost(inventory, cluster, config.settings.max_hourly_cost)]);
                report.add(cloud::autoscaled(inventory, cluster, &config.provider, dry_run));
            }
        }
        Err(error) => report.add([Finding::unchecked("pools", error)]),
    }
    match other_autoscalers::find(client).await {
        Ok(mut other_autoscalers) => {
            other_autoscalers
                .retain(|autoscaler| cluster.iter().all(|cluster| cluster.heeds_autoscalers_in(&autoscaler.namespace)));
            report.add(cloud::deployments(&other_autoscalers, dry_run));
        }
        Err(error) => report.add([Finding::unchecked("conflicts", &error)]),
    }
    report.add([match pause::read(client, Clock::System.now()).await {
        Ok(None) => Finding::ok("pause", "none"),
        Ok(Some(pause)) => Finding::note("pause", pause, "`loadline resume` ends it."),
        Err(error) => Finding::unchecked("pause", &error),
    }]);
    Ok(())
}

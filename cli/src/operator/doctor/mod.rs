//! `loadline doctor`: checks a set-up with read-only calls, and says how to mend what it finds.

mod cloud;
mod limits;
mod policy;
mod replicas;
mod rights;
mod services;

use std::{fmt, process::ExitCode};

use anyhow::{Context, Result};
use loadline_journal::Clock;
use loadline_model::{counted, printable};

use super::{Target, api::call, pause, rivals, target::Server};
use crate::say;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Ok,
    /// Worth knowing, and perhaps meant; or a check that could not be made.
    Note,
    Wrong,
}

#[derive(Debug)]
struct Finding {
    level: Level,
    topic: &'static str,
    found: String,
    /// Lines.
    mend: Vec<String>,
}

impl Finding {
    fn ok(topic: &'static str, found: impl Into<String>) -> Self {
        Self { level: Level::Ok, topic, found: found.into(), mend: Vec::new() }
    }

    fn note(topic: &'static str, found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { level: Level::Note, topic, found: found.into(), mend: vec![mend.into()] }
    }

    fn wrong(topic: &'static str, found: impl Into<String>, mend: impl Into<String>) -> Self {
        Self { level: Level::Wrong, ..Self::note(topic, found, mend) }
    }

    fn unchecked(topic: &'static str, why: &anyhow::Error) -> Self {
        Self::note(topic, format!("not checked: {why:#}"), "Run this again with a kubeconfig that may do that.")
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Note => "note",
            Level::Wrong => "WRONG",
        };
        write!(f, "{level:6}{:10}{}", self.topic, printable(&self.found))?;
        self.mend.iter().try_for_each(|line| write!(f, "\n{:16}{}", "", printable(line)))
    }
}

/// Prints each finding as it comes, since a check may wait for a timeout.
#[derive(Default)]
struct Report {
    wrong: usize,
}

impl Report {
    fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        for finding in findings {
            self.wrong += usize::from(finding.level == Level::Wrong);
            say(finding);
        }
    }
}

pub(crate) async fn run(target: Target) -> Result<ExitCode> {
    let mut report = Report::default();
    examine(&target, &target.server().await?, &mut report).await?;
    if report.wrong == 0 {
        say("\nNothing wrong was found.");
        return Ok(ExitCode::SUCCESS);
    }
    say(format_args!("\n{} to mend.", counted(report.wrong, "thing")));
    Ok(ExitCode::FAILURE)
}

async fn examine(target: &Target, server: &Server, report: &mut Report) -> Result<()> {
    let client = &server.client;
    match call(format!("use {}", server.name), client.apiserver_version()).await {
        Ok(version) => report.add([Finding::ok("cluster", format!("{} runs {}", server.name, version.git_version))]),
        Err(error) => {
            let mend = "Check the kubeconfig and its context with `kubectl version`.";
            report.add([Finding::wrong("cluster", format!("{error:#}"), mend)]);
            return Ok(());
        }
    }
    report.add(policy::crds(client).await);
    let install = match target.install_on(server).await.and_then(|found| found.context("loadline is not installed")) {
        Ok(install) => install,
        Err(error) => {
            let mend = "Install the chart, or name the install with --namespace or --config.";
            report.add([Finding::wrong("install", format!("{error:#}"), mend)]);
            return Ok(());
        }
    };
    let config = target.one_of(&install.config)?;
    let (namespace, dry_run) = (install.chart.as_ref().map(|chart| chart.namespace.as_str()), config.settings.dry_run);
    let place =
        namespace.map_or_else(|| "from the configuration file".to_owned(), |name| format!("in namespace {name}"));
    let mode = if dry_run { "is a dry run: it changes nothing" } else { "is live" };
    report.add([Finding::ok("install", format!("cluster {}, {place}, {mode}", config.name))]);
    report.add(rights::check(client, namespace).await);
    report.add(services::check(client, &install, config).await);
    let market = cloud::market(&install, config, report).await;

    let cluster = loadline_cluster::list_all(client.clone()).await;
    match &cluster {
        Ok(cluster) => {
            report.add(policy::pools(cluster, market.as_ref(), dry_run));
            report.add(replicas::together(cluster));
            if let Some(market) = &market {
                report.add([cloud::same_cluster(market, cluster), cloud::prices(market, cluster)]);
                report.add([limits::most_cost(market, cluster, config.settings.max_hourly_cost)]);
                report.add(cloud::autoscaled(market, cluster, config.provider.identity().1, dry_run));
            }
        }
        Err(error) => report.add([Finding::unchecked("pools", error)]),
    }
    match rivals::find(client).await {
        Ok(mut rivals) => {
            rivals.retain(|rival| cluster.iter().all(|cluster| cluster.heeds_autoscalers_in(&rival.namespace)));
            report.add(cloud::deployments(&rivals, dry_run));
        }
        Err(error) => report.add([Finding::unchecked("rivals", &error)]),
    }
    report.add([match pause::read(client, Clock::System.now()).await {
        Ok(None) => Finding::ok("pause", "none"),
        Ok(Some(pause)) => Finding::note("pause", pause, "`loadline resume` ends it."),
        Err(error) => Finding::unchecked("pause", &error),
    }]);
    Ok(())
}

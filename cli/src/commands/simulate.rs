//! `loadline simulate`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use loadline_operator::simulate::{self, Options, Timings};
use loadline_types::Period;

use super::plan::{Format, provider_help};
use crate::output::{print, print_diagnostic};

/// No cloud or program is this slow, so a longer time is a mistake in its unit.
const SLOWEST: Period = Period::mins(60);

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON: files, folders, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1.., required = true)]
    files: Vec<PathBuf>,
    /// The replica counts: CSV of time,namespace,name,replicas, or the JSON of a Prometheus range query on
    /// kube_deployment_spec_replicas
    #[arg(long, value_name = "FILE")]
    load: PathBuf,
    /// Also play the best pool of one size, with Cluster Autoscaler's rule for removal
    #[arg(long)]
    compare: bool,
    /// Write the journal, for `ui` and `explain` with --from-file
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// How long a node takes from its order until it is ready
    #[arg(long, value_name = "TIME", default_value_t = Timings::default().boot)]
    boot: Period,
    /// How long a pod takes from its binding until it is ready
    #[arg(long, value_name = "TIME", default_value_t = Timings::default().pod_start)]
    pod_start: Period,
    /// How to print the figures
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    #[arg(long, help = provider_help())]
    provider: Option<String>,
}

pub(crate) async fn run(
    Args { files, load, compare, export, boot, pod_start, output, provider }: Args,
) -> Result<ExitCode> {
    for (flag, period) in [("--boot", boot), ("--pod-start", pod_start)] {
        ensure!(period <= SLOWEST, "{flag}: {period} is over the limit of {SLOWEST}");
    }
    let (timings, json) = (Timings { boot, pod_start, ..Timings::default() }, matches!(output, Format::Json));
    let options = Options { files, load, provider, timings, compare, export, json };
    Ok(print(&simulate::run(&options, print_diagnostic).await?))
}

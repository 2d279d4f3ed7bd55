//! `loadline sandbox`: a place to try loadline, with no cloud account.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use loadline_sandbox::{Options, Provider, Sandbox};
use loadline_telemetry::LogFormat;
use loadline_types::Period;

use crate::{output::say, signals::stop_on_signal};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to write `kubeconfig`, `loadline.yaml` and the servers' files
    #[arg(long, value_name = "D")]
    dir: PathBuf,
    #[command(flatten)]
    cloud: Emulated,
    /// How long an emulated node takes to become ready
    #[arg(long, default_value = "2s")]
    boot: Period,
    /// How many control planes to run
    #[arg(long, value_name = "N", default_value_t = 1)]
    clusters: usize,
}

#[derive(clap::Args)]
pub(crate) struct Emulated {
    /// The cloud to emulate
    #[arg(long, default_value = Provider::default().flag(), value_parser = providers())]
    pub(crate) provider: Provider,
}

fn providers() -> impl TypedValueParser<Value = Provider> {
    PossibleValuesParser::new(Provider::ALL.map(Provider::flag))
        .map(|flag| Provider::ALL.into_iter().find(|provider| provider.flag() == flag).unwrap_or_default())
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    loadline_telemetry::init(LogFormat::Text, "warn");
    let stop = stop_on_signal()?;
    let options = Options {
        dir: args.dir,
        provider: args.cloud.provider,
        boot: args.boot.into(),
        clusters: args.clusters,
        crds: loadline_kube::crds(),
        ..Options::default()
    };
    let running = async {
        let sandbox = Sandbox::start(options).await?;
        sandbox.serve_metrics().await?;
        let (kubeconfig, config) = (sandbox.cluster().kubeconfig(), sandbox.config());
        eprintln!("export KUBECONFIG={kubeconfig:?} LOADLINE_CONFIG={config:?}");
        say("ready");
        Err(sandbox.failure().await)
    };
    stop.run_until_cancelled(running).await.unwrap_or(Ok(ExitCode::SUCCESS))
}

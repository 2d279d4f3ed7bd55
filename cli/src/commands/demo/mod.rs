//! `loadline demo`: runs a sandbox, the services and a small shop, and prints what happens.

mod narrator;
mod shop;

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail};
use loadline_audit::{Journal, page::Page};
use loadline_journal::{Log, Nats};
use loadline_runtime::{ROLES, config::Config, serve};
use loadline_sandbox::{Options, Sandbox};
use loadline_state::State;
use loadline_telemetry::LogFormat;
use tokio_util::sync::CancellationToken;

use self::narrator::Narrator;
use super::sandbox::Emulated;
use crate::{output::say, signals::stop_on_signal};

const TIMEOUT: Duration = Duration::from_secs(180);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave everything running, with its page and for kubectl, until Ctrl-C
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    cloud: Emulated,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    loadline_telemetry::init(LogFormat::Text, "error");
    let interrupted = stop_on_signal()?;
    let dir = tempfile::Builder::new().prefix("loadline-demo-").tempdir().context("cannot make a temporary folder")?;
    let provider = args.cloud.provider;
    say(format_args!(
        "Starting etcd, the Kubernetes control plane, NATS and an emulated {provider}. Nothing here costs money."
    ));
    let options = Options { dir: dir.path().to_owned(), provider, crds: loadline_kube::crds(), ..Options::default() };
    let Some(sandbox) = interrupted.run_until_cancelled(Sandbox::start(options)).await else { bail!("interrupted") };
    let sandbox = sandbox?;
    let config = Config::load(&sandbox.config())?;

    let stop = CancellationToken::new();
    let watching = async {
        let _stop_the_services = stop.clone().drop_guard();
        tokio::select! {
            result = narrate(&sandbox, &config, args.keep, &interrupted) => result,
            failure = sandbox.failure() => Err(failure),
        }
    };
    let ((), result) = tokio::join!(serve(&config, &ROLES, None, stop.clone()), watching);
    result.map(|()| ExitCode::SUCCESS)
}

async fn narrate(sandbox: &Sandbox, config: &Config, keep: bool, interrupted: &CancellationToken) -> Result<()> {
    let cluster = sandbox.cluster();
    let log = Nats::connect(&config.nats, "demo").await?.journal(cluster.name(), TIMEOUT, true);
    let mut entries = log.follow().await?;
    let page = if keep { Some(Page::local(Journal::of_log(cluster.name(), log.clone())).await?) } else { None };
    if let Some(page) = &page {
        say(format_args!("Watch it at {}", page.url));
    }
    let (mut state, mut narrator) = (State::default(), Narrator::default());
    let mut follow = async |done: &dyn Fn(&State) -> bool| -> Result<State> {
        while !done(&state) {
            let entry = entries.recv().await.context("the journal has ended")??;
            state.apply(&entry.record);
            narrator.narrate(&entry.record, &state).into_iter().for_each(say);
        }
        Ok(state.clone())
    };

    let opening = async {
        let state =
            follow(&|state| state.watch_cache_fresh_until().is_some() && state.cloud().has_been_listed()).await?;
        say(format_args!("Applying a CapacityPool, and a shop of {} pods. No node can take them yet.\n", shop::pods()));
        shop::apply(cluster.client(), &state).await?;
        follow(&|state| shop::running(state) == shop::pods() && state.purchases().is_empty()).await
    };
    let opened =
        interrupted.run_until_cancelled(tokio::time::timeout(TIMEOUT, opening)).await.context("interrupted")?;
    let opened = opened.ok().with_context(|| format!("the shop was not running after {} s", TIMEOUT.as_secs()))??;
    say(narrator::summary(&opened));

    if let Some(page) = &page {
        say(format_args!(
            "\nStill running, with its page at {}; Ctrl-C ends it. In another terminal:\n  \
             export KUBECONFIG={:?} LOADLINE_CONFIG={:?}\n  \
             kubectl get capacitypools,nodes\n  kubectl -n shop scale deployment/web --replicas=60\n  loadline status\n  loadline explain workload/shop/web\n",
            page.url,
            cluster.kubeconfig(),
            sandbox.config()
        ));
        interrupted.run_until_cancelled(follow(&|_| false)).await.transpose()?;
    }
    Ok(())
}

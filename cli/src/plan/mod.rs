//! `loadline plan`: what would be bought and given back, for manifests or a live cluster. It changes nothing.

mod advice;
mod headroom;
mod json;
mod live;
mod market;
mod table;
mod tenants;

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    time::SystemTime,
};

use anyhow::{Context, anyhow};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use loadline_cluster::manifests::{Input, Reader};
use loadline_model::{Cluster, Object, Period, Placement, Pod, Snapshot, Timestamp};

pub(crate) use self::live::answer_for;

const BAD_INPUT: u8 = 2;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Manifests in YAML or JSON: files, folders, or - for standard input. Without it, the current cluster is read
    #[arg(short = 'f', long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// How to print the plan
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    /// Start from this provider's built-in sizes, even if the input has a SizeCatalog: digitalocean or civo
    /// [default: digitalocean]
    #[arg(long)]
    provider: Option<String>,
    /// Treat every cloud pool as adopted, free to use any size of its family, and show what could be saved
    #[arg(long)]
    all_nodes: bool,
    /// The kubeconfig to use in place of the usual one
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use in place of the current one
    #[arg(long, value_name = "NAME", conflicts_with = "files")]
    context: Option<String>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub(crate) async fn run(args: Args) -> ExitCode {
    match plan(&args).await {
        Ok(text) => print(&text),
        Err(error) => {
            complain("error", &format!("{error:#}"));
            ExitCode::from(BAD_INPUT)
        }
    }
}

/// `loadline crds`.
pub(crate) fn crds() -> ExitCode {
    let documents =
        loadline_cluster::crds().into_iter().map(|crd| Ok(format!("---\n{}", serde_saphyr::to_string(&crd)?)));
    match documents.collect::<anyhow::Result<String>>() {
        Ok(text) => print(&text),
        Err(error) => {
            complain("error", &format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn plan(args: &Args) -> anyhow::Result<String> {
    // A wrong name is refused before the input is waited for.
    let named = args.provider.as_deref().map(market::provider).transpose()?;
    let mut input = if args.files.is_empty() { list(args).await? } else { read(&args.files)? };
    let now = Timestamp(0) + Period::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let with_built_in = named.is_some() || input.cluster.catalogs.is_empty();
    let provider = named.map_or_else(|| market::provider_of(&input.cluster), Ok)?;
    if !args.files.is_empty() {
        input.assume_storage(provider.conventions.attach_limits.keys().next().map_or("unknown", String::as_str));
    }
    let Input { mut cluster, mut warnings, taken_at } = input;
    keep_ages(&mut cluster, taken_at, now);
    let priced_on = with_built_in.then(|| provider.priced_on.to_string());
    let market = market::build(&mut cluster, provider, with_built_in, args.all_nodes);
    mark_waiting(&mut cluster);
    let held = tenants::hold_back(&mut cluster, &market, now);
    let mut spares = headroom::imagine(&mut cluster, &market, now);

    let snapshot = Snapshot::new(&cluster, &market, now);
    warnings.extend(advice::warnings(&snapshot, &market, args.all_nodes));
    warnings.iter().for_each(|warning| complain("warning", warning));
    let mut plan = loadline_planner::plan(&snapshot);
    headroom::take_out(&mut plan, &mut spares);
    plan.unplaceable.extend(held);
    plan.unplaceable.sort();
    match args.output {
        Format::Json => json::render(&snapshot, &plan, &spares),
        Format::Table => Ok(table::render(&snapshot, &plan, &spares, &market.conventions, priced_on.as_deref())),
    }
}

fn read(files: &[PathBuf]) -> anyhow::Result<Input> {
    let mut reader = Reader::default();
    for file in files {
        if file.as_os_str() != "-" {
            reader.read_path(file)?;
            continue;
        }
        if io::stdin().is_terminal() {
            complain("note", "reading manifests from the terminal; end them with Ctrl-D");
        }
        reader.read("<stdin>", io::stdin().lock())?;
    }
    Ok(reader.finish()?)
}

async fn list(args: &Args) -> anyhow::Result<Input> {
    let options = KubeConfigOptions { context: args.context.clone(), ..KubeConfigOptions::default() };
    let config = async {
        Ok(match &args.kubeconfig {
            Some(path) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            None => kube::Config::from_kubeconfig(&options).await?,
        })
    };
    let config = config.await.map_err(|cause| match cause {
        // The parser's own message quotes the lines around the fault, which may hold a key.
        KubeconfigError::Parse(cause) => {
            let line = cause.location().map(|place| format!(" at line {}", place.line()));
            anyhow!("the kubeconfig is not valid{}", line.unwrap_or_default())
        }
        // Each of kube's errors repeats its cause, so the chain is dropped.
        other => anyhow!("{other}"),
    });
    let config = config.context("cannot tell which cluster to read (give manifests with -f, or a kubeconfig)")?;
    let address = config.cluster_url.to_string();
    let cluster = async { loadline_cluster::list_all(kube::Client::try_from(config)?).await };
    let cluster = cluster.await.with_context(|| format!("cannot read the cluster at {address}"))?;
    Ok(Input { cluster, warnings: Vec::new(), taken_at: None })
}

/// A node that was starting when a dump was taken is still starting, however old the file is.
fn keep_ages(cluster: &mut Cluster, taken_at: Option<Timestamp>, now: Timestamp) {
    let Some(taken_at) = taken_at else { return };
    for node in cluster.nodes.values_mut().map(Arc::make_mut) {
        node.created = node.created.map(|created| created + (now - taken_at));
    }
}

/// A plan does not wait for the scheduler's verdict: a pod without a node is waiting.
fn mark_waiting(cluster: &mut Cluster) {
    let undecided = cluster.unbound_pods().filter(|pod| pod.placement == Placement::Undecided);
    let waiting = undecided.map(|pod| Pod { placement: Placement::Waiting { since: pod.created }, ..pod.clone() });
    for pod in waiting.collect::<Vec<_>>() {
        cluster.insert(Object::Pod(Arc::new(pod)));
    }
}

/// A reader that stops early, as `head` does, is no failure.
fn print(text: &str) -> ExitCode {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain("error", &format!("cannot write the output: {error}"));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn complain(level: &str, message: &str) {
    // With standard error closed, there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{level}: {}", printable(message));
}

/// Whether a terminal would act on a character, or reorder the text around it.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200E}' | '\u{200F}' | '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// `1 node`, `2 nodes`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b, c and 4 more`.
fn some_of(names: impl IntoIterator<Item = impl ToString>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> = names.by_ref().take(3).map(|name| name.to_string()).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

//! `loadline simulate`: what a history of replica counts would have cost, with the real services in virtual time.

mod render;

use std::{
    fs::File,
    io::{self, BufWriter},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use loadline_formats::{RecordEncoder, export::Writer};
use loadline_manifests::LoadHistory;
use loadline_sim::history::{Baseline, Played, Scenario};
use loadline_state::{Record, Settings};
use loadline_types::{Period, Timestamp, counted};

use crate::plan::{self, Subject, read_subject};

pub use loadline_sim::history::Timings;

/// The cluster's name in an export.
const CLUSTER: &str = "simulated";
/// How long a history with only one time is played for.
const SHORTEST: Period = Period::mins(60);

pub struct Options {
    /// Manifests: files, folders, or `-` for standard input.
    pub files: Vec<PathBuf>,
    pub load: PathBuf,
    pub provider: Option<String>,
    pub timings: Timings,
    pub compare: bool,
    pub export: Option<PathBuf>,
    pub json: bool,
}

/// Returns the figures as a table or as JSON. `report` takes a level, such as `warning`, and a message.
pub async fn run(options: &Options, report: fn(&str, &str)) -> Result<String> {
    let (scenario, priced_on) = read_scenario(options, report).await?;
    // A path that cannot be written is refused before the long run, not after it.
    let export = options.export.as_deref().map(|path| create_export(path, options)).transpose()?;
    let (scenario, compare) = (Arc::new(scenario), options.compare);
    let (played, baseline) = play(&scenario, compare).await?;
    if let Some((file, path)) = export.zip(options.export.as_ref()) {
        write_export(file, &played.journal).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if played.figures.pods_unplaced > 0 {
        let pods = counted(played.figures.pods_unplaced, "pod");
        report("warning", &format!("the cost leaves out {pods} that never got a node; `loadline plan` says why"));
    }
    if let Some(left_out) = baseline.as_ref().map(|it| it.figures.pods_unplaced).filter(|pods| *pods > 0) {
        report(
            "warning",
            &format!("the baseline's cost leaves out {} that never got a node", counted(left_out, "pod")),
        );
    }
    if compare && baseline.is_none() {
        report("warning", "no one size can hold every pod, so there is nothing to compare with");
    }
    let (figures, baseline) = (&played.figures, baseline.as_ref());
    Ok(match options.json {
        true => render::json(&scenario, figures, baseline),
        false => render::table(&scenario, figures, baseline, priced_on.as_deref()),
    })
}

/// The scenario, and the date of the built-in prices if it uses those.
pub async fn read_scenario(options: &Options, report: fn(&str, &str)) -> Result<(Scenario, Option<String>)> {
    let is_stdin = |path: &PathBuf| path.as_os_str() == "-";
    ensure!(
        !(is_stdin(&options.load) && options.files.iter().any(is_stdin)),
        "-f and --load cannot both be standard input"
    );
    let manifests =
        plan::Options { files: options.files.clone(), provider: options.provider.clone(), ..Default::default() };
    let Subject { input, inventory, priced_on, .. } = read_subject(&manifests, report).await?;
    input.warnings.iter().for_each(|warning| report("warning", warning));
    if !input.cluster.nodes.is_empty() {
        report("note", "the simulation starts with no node; those in the input only show their pools and sizes");
    }
    let mut load = if is_stdin(&options.load) {
        LoadHistory::read("<stdin>", io::stdin().lock(), &input.templates)?
    } else {
        let name = options.load.to_string_lossy();
        LoadHistory::read(&name, File::open(&options.load).with_context(|| name.to_string())?, &input.templates)?
    };
    if load.ended == load.began {
        report("note", &format!("the history has only one time, so it is played for {SHORTEST}"));
        load.ended = load.began + SHORTEST;
    }
    Ok((Scenario { input, inventory, load, settings: Settings::default(), timings: options.timings }, priced_on))
}

/// The baseline is played beside the scenario, on a thread of its own.
async fn play(scenario: &Arc<Scenario>, compare: bool) -> Result<(Played, Option<Baseline>)> {
    let (began, bars) = (scenario.load.began, MultiProgress::new());
    let style = ProgressStyle::with_template("{bar:30} {percent:>3}% {msg}")?;
    let position = move |at: Timestamp| (at - began).as_millis().unsigned_abs();
    let new_bar = || bars.add(ProgressBar::new(position(scenario.load.ended)).with_style(style.clone()));
    let (own, bar) = (Arc::clone(scenario), new_bar().with_message("simulating"));
    let played = tokio::task::spawn_blocking(move || own.play(|at| bar.set_position(position(at))));
    let baseline = if compare {
        let (own, bar) = (Arc::clone(scenario), new_bar());
        let show = move |size: &str, at| {
            bar.set_message(format!("simulating only {size}"));
            bar.set_position(position(at));
        };
        tokio::task::spawn_blocking(move || own.best_baseline(show)).await??
    } else {
        None
    };
    let played = played.await??;
    bars.clear()?;
    Ok((played, baseline))
}

fn create_export(path: &Path, options: &Options) -> Result<File> {
    let is_same =
        |input: &PathBuf| input.canonicalize().is_ok_and(|input| path.canonicalize().is_ok_and(|it| it == input));
    ensure!(
        !options.files.iter().chain([&options.load]).any(is_same),
        "--export {} would overwrite an input",
        path.display()
    );
    File::create(path).with_context(|| format!("cannot write {}", path.display()))
}

fn write_export(file: File, journal: &[Arc<Record>]) -> Result<()> {
    let (mut encoder, mut writer) = (RecordEncoder::default(), Writer::new(BufWriter::new(file), CLUSTER));
    for record in journal {
        writer.message(encoder.store(record)?)?;
    }
    Ok(writer.finish().map(drop)?)
}

//! `loadline replay --what-if`: the recorded demand under other pools, prices or budgets.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use loadline_manifests::Reader;
use loadline_sim::what_if::{Figures, Overrides, Recorder, Recording};
use loadline_types::{Kind, Money, Period, printable};
use serde::Serialize;

use crate::{
    Journal,
    text::table,
    warn,
    when::{self, Range},
};

/// The kinds of object that a what-if file can replace.
const KINDS: [Kind; 3] = [Kind::Pool, Kind::Catalog, Kind::Tenant];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    cluster: String,
    since: String,
    until: String,
    changed: Vec<String>,
    recorded: Column,
    /// Simulated with nothing changed, which shows how far the simulation can be trusted.
    unchanged: Column,
    what_if: Column,
    assumptions: Vec<String>,
    #[serde(skip)]
    title: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Column {
    cost: String,
    peak_hourly_cost: String,
    nodes_bought: usize,
    evictions: usize,
    mean_wait_seconds: f64,
    longest_wait_seconds: f64,
    total_wait_seconds: f64,
    left_waiting: usize,
    #[serde(skip)]
    figures: Figures,
}

impl From<Figures> for Column {
    fn from(figures: Figures) -> Self {
        let seconds = |period: Period| period.as_millis() as f64 / 1_000.0;
        Self {
            cost: figures.cost.to_string(),
            peak_hourly_cost: figures.peak_hourly.to_string(),
            nodes_bought: figures.nodes_bought,
            evictions: figures.evictions,
            mean_wait_seconds: seconds(figures.mean_wait),
            longest_wait_seconds: seconds(figures.longest_wait),
            total_wait_seconds: seconds(figures.total_wait),
            left_waiting: figures.left_waiting,
            figures,
        }
    }
}

/// `None` if no what-if is asked for.
pub fn overrides(file: Option<&Path>, max_hourly_cost: Option<Money>) -> Result<Option<Overrides>> {
    let objects = file.map(read).transpose()?;
    let asked = objects.is_some() || max_hourly_cost.is_some();
    Ok(asked.then(|| Overrides { objects: objects.unwrap_or_default(), max_hourly_cost }))
}

fn read(file: &Path) -> Result<Vec<loadline_types::Object>> {
    let mut reader = Reader::default();
    reader.read_path(file)?;
    let input = reader.finish()?;
    input.warnings.iter().for_each(warn);
    let cluster = &input.cluster;
    let objects = KINDS
        .into_iter()
        .flat_map(|kind| cluster.names(kind).into_iter().filter_map(move |name| cluster.get(kind, name)));
    let objects: Vec<_> = objects.collect();
    ensure!(!objects.is_empty(), "{} has no CapacityPool, SizeCatalog or Tenant", file.display());
    if cluster.pods().len() > 0 {
        warn(format_args!("the workloads in {} are left out: a what-if plays the recorded ones", file.display()));
    }
    Ok(objects)
}

pub async fn compare(journal: &Journal, range: Range, overrides: Overrides) -> Result<Comparison> {
    let recording = record(journal, range).await?;
    let (began, ended, boot) = (recording.began, recording.ended, recording.assumed_boot());
    let named = overrides.objects.iter().map(|object| format!("{:?} {}", object.identity().0, object.identity().1));
    let changed = named.chain(overrides.max_hourly_cost.map(|limit| format!("maxHourlyCost {limit}"))).collect();
    let style = ProgressStyle::with_template("simulating {bar:30} {percent}%, {eta} left")?;
    let progress = ProgressBar::new((ended - began).as_millis().unsigned_abs()).with_style(style);
    let play = move || {
        let show_progress =
            |at: loadline_types::Timestamp| progress.set_position((at - began).as_millis().unsigned_abs());
        let (unchanged, what_if) = std::thread::scope(|threads| {
            let unchanged = threads.spawn(|| recording.play(&Overrides::default(), |_| {}));
            let what_if = threads.spawn(|| recording.play(&overrides, show_progress));
            (unchanged.join(), what_if.join())
        });
        progress.finish_and_clear();
        let failed = "the simulation failed";
        anyhow::Ok((unchanged.ok().context(failed)??, what_if.ok().context(failed)??, recording))
    };
    let (unchanged, what_if, recording) = tokio::task::spawn_blocking(play).await??;
    let source = if recording.boot.is_some() { "the recorded median" } else { "as none was provisioned to judge by" };
    let assumptions = [
        "The same pods are wanted at the same times. No job ends later for waiting, and no autoscaler reacts.",
        &format!("A node takes {boot} to start ({source}). None fails, no size is sold out, and there is no quota."),
        "A machine is paid for by the second while the cloud lists it, with no monthly cap or started hour.",
        "Pods go to the emptiest node that they fit. Volumes, preemption, credit checks and demand events are left out.",
        "A PodDisruptionBudget allows as many disruptions as it ever did.",
        "loadline acts, with no dry run or pause. Node pools that no CapacityPool has follow their recorded counts.",
    ];
    Ok(Comparison {
        cluster: journal.cluster.clone(),
        since: began.to_string(),
        until: ended.to_string(),
        title: format!("{}, from {} for {}", journal.cluster, when::shown(began), when::roughly(ended - began)),
        changed,
        recorded: recording.figures.into(),
        unchanged: unchanged.into(),
        what_if: what_if.into(),
        assumptions: assumptions.map(str::to_owned).into(),
    })
}

async fn record(journal: &Journal, range: Range) -> Result<Recording> {
    let times = range.times()?;
    let mut reading = journal.read(range.start()).await?;
    let mut state = reading.take_state();
    let nothing = "the journal has no complete list of pods, nodes and node pools in that time";
    let mut recorder = loop {
        let record = reading.next().await?.filter(|record| record.now <= *times.end()).context(nothing)?;
        if record.now >= *times.start() && Recorder::can_begin(&state) {
            let began = state.now().max(*times.start());
            let mut recorder = Recorder::new(state, began);
            recorder.read(&record);
            break recorder;
        }
        state.apply(&record);
    };
    while let Some(record) = reading.next().await?.filter(|record| record.now <= *times.end()) {
        recorder.read(&record);
    }
    Ok(recorder.finish())
}

pub fn render(comparison: &Comparison) -> String {
    let columns = [&comparison.recorded.figures, &comparison.unchanged.figures, &comparison.what_if.figures];
    let row = |name: &str, value: &dyn Fn(&Figures) -> i64, shown: &dyn Fn(i64) -> String| {
        let [recorded, unchanged, what_if] = columns.map(value);
        let percent = (what_if - unchanged) as f64 * 100.0 / unchanged as f64;
        let change = if what_if == unchanged || unchanged == 0 { String::new() } else { format!("{percent:+.1}%") };
        [name.to_owned(), shown(recorded), shown(unchanged), shown(what_if), change]
    };
    let money = |millionths| format!("${}", Money::from_millionths(millionths).to_cents_string());
    let (count, time) = (|count: i64| count.to_string(), |millis| when::roughly(Period::millis(millis)));
    let rows = [
        row("cost", &|it| it.cost.millionths(), &money),
        row("peak hourly cost", &|it| it.peak_hourly.millionths(), &money),
        row("nodes provisioned", &|it| it.nodes_bought as i64, &count),
        row("evictions", &|it| it.evictions as i64, &count),
        row("mean wait", &|it| it.mean_wait.as_millis(), &time),
        row("longest wait", &|it| it.longest_wait.as_millis(), &time),
        row("all waits together", &|it| it.total_wait.as_millis(), &time),
        row("pods left pending", &|it| it.left_waiting as i64, &count),
    ];
    format!(
        "{}\nWhat if: {}\n\n{}\n\nUNCHANGED is simulated too, and CHANGE is from it. It assumes:\n- {}",
        comparison.title,
        printable(&comparison.changed.join(", ")),
        table(["", "RECORDED>", "UNCHANGED>", "WHAT IF>", "CHANGE>"], rows).unwrap_or_default(),
        comparison.assumptions.join("\n- ")
    )
}

//! Finds how far back a subject's history goes, and builds its explanation.

use std::fmt::Write;

use anyhow::{Context, Result, bail};
use loadline_journal::{Clock, LogError, Start};
use loadline_operator::plan::answer_for;
use loadline_state::State;
use loadline_types::{Key, Period, Pod, Timestamp, printable};
use serde::Serialize;

use super::{
    advice, alternatives,
    collector::{LOOKBACK, StepCollector},
    outcome,
    step::ExplanationStep,
    subject::Subject,
    workload,
};
use crate::{Journal, Source, source::only, when};

/// The least of a workload's, a pool's or a tenant's history that is shown.
const DAY: Period = Period::mins(24 * 60);
/// The planner is run again for this many decisions, the latest.
const MAX_REPLANNED: usize = 3;
const MAX_PODS: usize = 250;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    subject: String,
    /// The subject's current status, or how it ended.
    outcome: String,
    /// What would unblock it, if it is stuck.
    advice: Option<String>,
    steps: Vec<ExplanationStep>,
    notes: Vec<String>,
    /// The pods of a node or a workload.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pods: Vec<Key>,
}

/// If the live journal cannot be read, the planner answers for a pod.
pub async fn ask(source: &Source, subject: &Subject, at: Option<Timestamp>) -> Result<Explanation> {
    let (explained, unreachable) = match source.journals("explain").await {
        Ok(journals) => {
            let explained = explain(&only(journals)?, subject, at, None).await;
            let unreachable = explained.as_ref().is_err_and(|error| error.is::<LogError>());
            (explained, unreachable)
        }
        Err(error) => (Err(error), !source.is_file()),
    };
    match (explained, subject) {
        (Err(error), Subject::Pod(pod)) if unreachable && at.is_none() => {
            let why = format!("the journal cannot be read ({error:#})");
            let answer = async { answer_for(source.target.client().await?, pod).await };
            let (outcome, wait) = answer.await.with_context(|| format!("{why}, and nor can the planner answer"))?;
            let note = format!("This is the planner's answer, with built-in prices and no budgets or history: {why}.");
            let advice = wait.and_then(|wait| advice::for_wait(wait.reason)).map(str::to_owned);
            Ok(Explanation {
                subject: subject.to_string(),
                outcome,
                advice,
                steps: Vec::new(),
                notes: vec![note],
                pods: Vec::new(),
            })
        }
        (Ok(mut explanation), _)
            if !source.is_file() && at.is_some_and(|at| at > loadline_journal::Clock::System.now()) =>
        {
            explanation.notes.push("That time has not come yet, so this is how it stands now.".to_owned());
            Ok(explanation)
        }
        (explained, _) => explained,
    }
}

/// `near` is a time at which the journal is known to mention the subject, which saves a search.
pub(crate) async fn explain(
    journal: &Journal,
    subject: &Subject,
    at: Option<Timestamp>,
    near: Option<Timestamp>,
) -> Result<Explanation> {
    let recent = near.or(at).unwrap_or_else(|| Clock::System.now());
    let lookback =
        if matches!(subject, Subject::Workload(_) | Subject::Pool(_) | Subject::Tenant(_)) { DAY } else { LOOKBACK };
    let mut start =
        if journal.live().is_some() { Start::Before(when::before(recent, lookback)) } else { Start::Oldest };
    let (collector, state, began) = loop {
        let (collector, state, began) = follow(journal, subject, start, at).await?;
        let earlier = collector.created_at.map(|created_at| when::before(created_at, LOOKBACK));
        start = match (start, began) {
            (Start::Before(_), Some(_)) if !collector.is_found() => Start::Oldest,
            (Start::Before(asked), Some(began)) if began <= asked && earlier.is_some_and(|earlier| earlier < began) => {
                earlier.map_or(Start::Oldest, Start::Before)
            }
            _ => break (collector, state, began),
        };
    };
    if !collector.is_found() {
        let until = at.map(|at| format!(" up to {}", when::shown(at))).unwrap_or_default();
        let since = began.map(|began| format!(" since {}", when::shown(began))).unwrap_or_default();
        bail!("the journal of {} has nothing on {subject}{since}{until}{}", journal.cluster, subject.hint(&state));
    }
    let present = journal.present(&state);
    let now = at.filter(|at| journal.live().is_none() || *at < present).unwrap_or(present);
    let mut notes = Vec::new();
    if let Some(began) = began.filter(|began| collector.created_at.is_some_and(|created_at| created_at < *began)) {
        notes.push(format!("It is older than the journal, which begins at {}.", when::shown(began)));
    }
    let (mut steps, left_out) = collector.finish();
    if left_out > 0 {
        notes.push(format!("{left_out} earlier steps are left out; --at shows them."));
    }
    let (outcome, advice) = outcome::of(subject, &state, &steps, now);
    let pods: Vec<&Pod> = match subject {
        Subject::Node(name) => state.cluster.pods().filter(|pod| pod.node() == Some(name)).collect(),
        Subject::Workload(key) => workload::pods(key, &state).collect(),
        _ => Vec::new(),
    };
    let pods = pods.into_iter().take(MAX_PODS).map(|pod| pod.key.clone()).collect();
    drop(state);
    for step in steps.iter_mut().rev().filter(|step| step.choice.is_some()).take(MAX_REPLANNED) {
        let Some(choice) = step.choice.take() else { continue };
        if let Some(read) = journal.state_after(choice.read).await? {
            step.options = tokio::task::spawn_blocking(move || alternatives::of(&choice, &read)).await?;
        }
    }
    Ok(Explanation { subject: subject.to_string(), outcome, advice, steps, notes, pods })
}

/// Reads the journal once. Also returns the last state, and the time of the checkpoint that it began with.
async fn follow(
    journal: &Journal,
    subject: &Subject,
    start: Start,
    until: Option<Timestamp>,
) -> Result<(StepCollector, State, Option<Timestamp>)> {
    let mut reading = journal.read(start).await?;
    let mut state = reading.take_state();
    let began = reading.starting_state.checkpoint.take().map(|checkpoint| checkpoint.now);
    if let Some((began, until)) = began.zip(until).filter(|(began, until)| until < began) {
        bail!("the journal begins at {}, after {}", when::shown(began), when::shown(until));
    }
    let mut collector = StepCollector::new(subject.clone(), &state);
    while !collector.is_over(&state)
        && let Some(record) = reading.next().await?.filter(|record| until.is_none_or(|until| record.now <= until))
    {
        collector.fold(&mut state, &record);
    }
    Ok((collector, state, began))
}

pub fn render(explanation: &Explanation) -> String {
    let mut text = printable(&explanation.outcome);
    let mut day = String::new();
    for step in &explanation.steps {
        if day != when::day(step.now) {
            let _ = write!(text, "{}\n{}", if day.is_empty() { "\n" } else { "" }, when::day(step.now));
            day = when::day(step.now);
        }
        let mark = if step.warning { '!' } else { ' ' };
        let _ = write!(text, "\n{} {mark} {:<15}  {}", when::clock(step.now), step.service, printable(&step.text));
        for option in &step.options {
            let (verb, cost) = (if option.chosen { "chosen" } else { "or" }, format!("${}", option.hourly_cost));
            let _ = write!(text, "\n{verb:>34} {cost:>9} an hour  {}", printable(&option.text));
        }
    }
    let advice = explanation.advice.iter().map(|advice| format!("To unblock it: {advice}"));
    for paragraph in advice.chain(explanation.notes.iter().cloned()) {
        let _ = write!(text, "\n\n{}", printable(&paragraph));
    }
    text
}

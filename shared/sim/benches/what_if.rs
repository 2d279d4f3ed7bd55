//! Records the simulated week, and plays it again with nothing changed. Exits 1 unless the costs are within 2%.

use std::process::ExitCode;

use loadline_sim::{
    week::{open, play},
    what_if::{Overrides, Recorder},
};
use loadline_state::State;

fn main() -> std::io::Result<ExitCode> {
    let hours = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(7 * 24);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    let (billed, records) = runtime.block_on(async {
        let simulation = open();
        play(&simulation, hours).await;
        let billed = simulation.world().tally().spent();
        (billed, simulation.records())
    });
    let (mut state, mut records) = (State::default(), records.iter());
    while !Recorder::can_begin(&state)
        && let Some(record) = records.next()
    {
        state.apply(record);
    }
    let began = state.now();
    let mut recorder = Recorder::new(state, began);
    records.for_each(|record| recorder.read(record));
    let recording = recorder.finish();
    let again = recording.play(&Overrides::default(), |_| {})?;

    println!(
        "{:<10} {:>9} {:>11} {:>10} {:>13}",
        format!("{hours} hours"),
        "cost",
        "mean wait",
        "evictions",
        "nodes provisioned"
    );
    for (name, figures) in [("recorded", &recording.figures), ("what-if", &again)] {
        let (cost, wait) = (figures.cost.to_cents_string(), figures.mean_wait.to_string());
        println!("{name:<10} {cost:>9} {wait:>11} {:>10} {:>13}", figures.evictions, figures.nodes_bought);
    }
    let off = (again.cost - billed).millionths() as f64 * 100.0 / billed.millionths() as f64;
    println!(
        "the simulated cloud billed {}; the what-if is {off:+.2}% from that (target: within 2%)",
        billed.to_cents_string()
    );
    Ok(if off.abs() <= 2.0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! A week of daily load under three scale-down strategies. Exits 1 unless loadline costs least and settles.

use std::process::ExitCode;

use loadline_sim::week::{Strategy, changes_when_steady, open, play};

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> ExitCode {
    println!(
        "{:<10} {:>9} {:>11} {:>13} {:>10} {:>13} {:>12}",
        "strategy", "cost", "mean wait", "longest wait", "evictions", "nodes bought", "when steady"
    );
    let mut costs = Vec::new();
    let mut sound = true;
    for strategy in Strategy::ALL {
        let simulation = open(strategy);
        let week = play(&simulation, 7 * 24).await;
        let steady_changes = changes_when_steady(&simulation).await;
        let (name, mean, longest) =
            (format!("{strategy:?}"), week.mean_wait.to_string(), week.longest_wait.to_string());
        let (cost, evictions, bought) = (week.cost.to_cents_string(), week.evictions, week.nodes_bought);
        println!("{name:<10} {cost:>9} {mean:>11} {longest:>13} {evictions:>10} {bought:>13} {steady_changes:>12}");
        let (safety_violations, replay) = (simulation.world().tally().safety_violations.clone(), simulation.replay());
        if !safety_violations.is_empty() || !replay.differences.is_empty() {
            println!("{safety_violations:?}\n{replay}");
        }
        sound &= steady_changes == 0 && safety_violations.is_empty() && replay.differences.is_empty();
        costs.push(week.cost);
    }
    if sound && costs[1..].iter().all(|other| costs[0] < *other) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

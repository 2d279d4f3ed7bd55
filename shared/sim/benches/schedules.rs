//! Plays random schedules of faults. `-- 0 10000` plays those numbers, and `-- 17` tells the story of one.
//! `--hashes` prints the hash of each journal.

use std::process::ExitCode;

use anyhow::{Context, Result};
use loadline_sim::faults::play;

fn main() -> Result<ExitCode> {
    let prints_hashes = std::env::args().any(|argument| argument == "--hashes");
    let numbers = std::env::args().skip(1).filter(|argument| argument != "--bench" && argument != "--hashes");
    let numbers = numbers.map(|text| text.parse().with_context(|| format!("{text:?} is not a schedule's number")));
    let schedules = match numbers.collect::<Result<Vec<u64>>>()?[..] {
        [] => 0..10_000,
        [only] => only..only.saturating_add(1),
        [first, end, ..] => first..end,
    };
    let count = schedules.end.saturating_sub(schedules.start);
    let (mut failed, mut faults, mut machines) = (0, 0, 0);
    for number in schedules {
        let outcome = play(number, None)?;
        if count == 1 {
            print!("{}", outcome.story);
        }
        if prints_hashes {
            println!("{number} {:016x}", outcome.journal_hash);
        }
        if !outcome.violations.is_empty() {
            println!("schedule {number}: {}", outcome.violations.join("; "));
            failed += 1;
        }
        (faults, machines) = (faults + outcome.faults, machines + outcome.machines);
    }
    println!("{count} schedules, {faults} faults, {machines} machines: {failed} failed");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! Random schedules of faults, and the proof that their checks can fail.

use loadline_sim::faults::{Safeguard, play};

fn all_hold(numbers: std::ops::Range<u64>) {
    for number in numbers {
        let outcome = play(number, None).unwrap();
        assert!(outcome.violations.is_empty(), "{}\nschedule {number}: {:?}", outcome.story, outcome.violations);
    }
}

#[test]
fn every_promise_holds_in_the_first_hundred_schedules() {
    all_hold(0..100);
}

#[test]
fn every_promise_holds_in_the_second_hundred_schedules() {
    all_hold(100..200);
}

#[test]
fn on_cluster_api_no_delete_lands_late_after_a_wiped_journal_or_a_lapsed_lease() {
    all_hold(739..740);
    all_hold(7_639..7_640);
}

#[test]
fn on_cluster_api_a_failed_purchase_is_withdrawn_while_another_machine_deployment_rolls_out() {
    all_hold(6_889..6_890);
}

#[test]
fn a_schedule_repeats_exactly() {
    for number in (0..8).chain([1_351]) {
        let story = play(number, None).unwrap().story;
        assert!((0..3).all(|_| play(number, None).unwrap().story == story), "schedule {number}");
    }
}

#[test]
fn the_checks_catch_a_missing_safeguard() {
    for (without, sign) in [
        (Safeguard::Fencing, "replay: "),
        (Safeguard::LookBeforeRetry, " twice"),
        (Safeguard::WaitForReady, "no ready pod"),
    ] {
        let mut outcomes = (0..50).map(|number| (number, play(number, Some(without)).unwrap()));
        let (number, caught) = outcomes.find(|(_, outcome)| outcome.violations.concat().contains(sign)).expect(sign);
        println!("without {without:?}, schedule {number}: {:?}", caught.violations);
        assert_eq!(play(number, Some(without)).unwrap().story, caught.story);
        assert!(play(number, None).unwrap().violations.is_empty());
    }
}

use loadline_types::RepairStep;

use crate::{Event, State, testing::*};

#[test]
fn a_node_is_unhealthy_since_its_first_report_until_it_recovers() {
    let mut state = State::with_one_node();
    state.fold(Event::Unhealthy { node: NODE.into(), why: "is not ready".into() });
    let since = state.now();
    state.fold(Event::Unhealthy { node: NODE.into(), why: "has lost a GPU".into() });
    state.fold(Event::RepairWanted { node: NODE.into(), step: RepairStep::Reboot });
    let health_problem = state.health_problem(NODE).unwrap();
    assert_eq!(
        (health_problem.since, &*health_problem.why, health_problem.wanted),
        (since, "has lost a GPU", Some(RepairStep::Reboot))
    );
    state.fold(Event::Recovered { node: NODE.into() });
    assert_eq!(state.health_problem(NODE), None);
}

#[test]
fn no_repair_becomes_due_for_a_healthy_or_unknown_node() {
    let mut state = State::with_one_node();
    state.fold(Event::Unhealthy { node: "other".into(), why: "is not ready".into() });
    state.fold(Event::RepairWanted { node: NODE.into(), step: RepairStep::Replace });
    assert_eq!((state.health_problem(NODE), state.health_problem("other")), (None, None));
}

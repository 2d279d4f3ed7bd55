use loadline_types::{Kind, RemoveReason};

use crate::{Event, Leaving, OpId, Removal, State, Step, testing::*};

const ID: OpId = OpId(1);

fn at_step(last: Step) -> State {
    let mut state = State::with_one_node();
    let leaving = Leaving { machine: machine(), node: Some(NODE.into()), ..Leaving::default() };
    state.fold(Event::Remove(Removal { reason: RemoveReason::Empty, ..Removal::never_started(ID, leaving) }));
    state.fold(Event::MoveStarted { id: ID });
    for event in [Event::Tainted, Event::Draining, Event::Drained, Event::Deleting, Event::Deleted] {
        if step(&state) < Some(last) {
            state.fold(event(machine()));
        }
    }
    state
}

fn step(state: &State) -> Option<Step> {
    state.departures().next().map(|(_, departure)| departure.step)
}

#[test]
fn a_disruption_ends_only_when_both_the_machine_and_its_node_are_gone() {
    let mut state = at_step(Step::Deleted);
    state.fold(Event::Tainted(machine()));
    assert_eq!(step(&state), Some(Step::Deleted), "steps only go forward");
    state.list_machines(&[]);
    assert_eq!(step(&state), Some(Step::Gone));
    state.fold(Event::Gone(Kind::Node, NODE.into()));
    assert!(state.moves().is_empty());
}

#[test]
fn an_abort_untaints_the_node_and_backs_off_unless_its_delete_may_have_been_sent() {
    for (reached, is_aborted) in [(Step::Tainted, true), (Step::Drained, true), (Step::Deleting, false)] {
        let mut state = at_step(reached);
        state.fold(Event::CalledOff { id: ID, why: "paused".into() });
        let outcome =
            [state.moves().is_empty(), state.lifting().contains(NODE), state.spared().contains_key(&machine().id)];
        assert_eq!(outcome, [is_aborted; 3], "{reached:?}");
    }
}

use loadline_types::{Kind, RemoveReason};

use crate::{Candidate, DisruptionProposal, Event, OperationId, State, TerminationStep, testing::*};

const ID: OperationId = OperationId(1);

fn at_step(last: TerminationStep) -> State {
    let mut state = State::with_one_node();
    let candidate = Candidate { machine: machine(), node: Some(NODE.into()), ..Candidate::default() };
    state.fold(Event::Remove(DisruptionProposal {
        reason: RemoveReason::Empty,
        ..DisruptionProposal::never_started(ID, candidate)
    }));
    state.fold(Event::DisruptionStarted { id: ID });
    for event in [Event::Tainted, Event::Draining, Event::Drained, Event::Deleting, Event::Deleted] {
        if step(&state) < Some(last) {
            state.fold(event(machine()));
        }
    }
    state
}

fn step(state: &State) -> Option<TerminationStep> {
    state.terminations().next().map(|(_, termination)| termination.step)
}

#[test]
fn a_disruption_ends_only_when_both_the_machine_and_its_node_are_gone() {
    let mut state = at_step(TerminationStep::Deleted);
    state.fold(Event::Tainted(machine()));
    assert_eq!(step(&state), Some(TerminationStep::Deleted), "steps only go forward");
    state.list_machines(&[]);
    assert_eq!(step(&state), Some(TerminationStep::Gone));
    state.fold(Event::ObjectDeleted(Kind::Node, NODE.into()));
    assert!(state.disruptions().is_empty());
}

#[test]
fn an_abort_untaints_the_node_and_backs_off_unless_its_delete_may_have_been_sent() {
    for (reached, is_aborted) in
        [(TerminationStep::Tainted, true), (TerminationStep::Drained, true), (TerminationStep::Deleting, false)]
    {
        let mut state = at_step(reached);
        state.fold(Event::Aborted { id: ID, why: "paused".into() });
        let outcome = [
            state.disruptions().is_empty(),
            state.pending_untaint().contains(NODE),
            state.removal_backoff().contains_key(&machine().id),
        ];
        assert_eq!(outcome, [is_aborted; 3], "{reached:?}");
    }
}

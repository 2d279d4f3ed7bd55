use loadline_types::{Key, Period};

use crate::{Event, Failure, FailureKind, OperationId, PurchaseSpec, ResizeOrder, Role, Stage, State, testing::*};

const ID: OperationId = OperationId(1);

fn with_proposed_purchase() -> (State, Key) {
    let mut state = State::default();
    let pod = state.add_pending_pod("web");
    state.fold(Event::Buy(PurchaseSpec {
        id: ID,
        node_pool: POOL.into(),
        size: "small".into(),
        pods: [pod.clone()].into(),
        ..PurchaseSpec::default()
    }));
    (state, pod)
}

fn order() -> Event {
    Event::Ordered(ResizeOrder {
        node_pool: POOL.into(),
        target_count: 1,
        purchases: vec![ID],
        ..ResizeOrder::default()
    })
}

#[test]
fn a_purchase_takes_each_stage_in_turn_and_each_has_its_limit() {
    let (mut state, _) = with_proposed_purchase();
    let node = || NODE.to_owned();
    for (event, stage, limit) in [
        (Event::Approved { purchases: vec![ID] }, Stage::Approved, Some(Period::mins(2))),
        (order(), Stage::Ordering, None),
        (Event::OrderPlaced { node_pool: POOL.into() }, Stage::Placed, Some(Period::mins(15))),
        (
            Event::Arrived { purchase: ID, node: node(), steer: true },
            Stage::Steering { node: node() },
            Some(Period::mins(3)),
        ),
        (
            Event::Steered { purchase: ID, bound: 1 },
            Stage::Landing { node: node() },
            Some(state.periods(Role::Sizer).landing),
        ),
    ] {
        state.fold(event);
        let purchase = &state.purchases()[&ID];
        assert_eq!(
            (&purchase.stage, state.purchase_times_out_at(purchase).map(|at| at - state.now())),
            (&stage, limit)
        );
    }
    state.fold(Event::Delivered { purchase: ID });
    assert!(state.purchases().is_empty());
}

#[test]
fn only_the_gate_can_approve_and_nothing_unapproved_is_ordered() {
    let (mut state, _) = with_proposed_purchase();
    state.fold_as(Role::Sizer, Event::Approved { purchases: vec![ID] });
    state.fold(order());
    assert_eq!((&state.purchases()[&ID].stage, state.orders().len()), (&Stage::Proposed, 0));
}

#[test]
fn a_failed_purchase_has_its_pod_planned_again_and_its_size_backed_off() {
    let (mut state, pod) = with_proposed_purchase();
    assert!(state.unplanned_pods().is_empty());
    state.fold(Event::Failed { purchase: ID, failure: Failure::new(FailureKind::Size, "sold out") });
    assert!(state.purchases().is_empty() && state.unplanned_pods().contains_key(&pod));
    assert_eq!(state.cloud().size_backoff()["small"].until, state.now() + Period::mins(5));
}

#[test]
fn a_machine_that_appears_before_the_order_is_sent_is_someone_elses() {
    let (mut state, pod) = with_proposed_purchase();
    state.fold(Event::Approved { purchases: vec![ID] });
    state.list_machines(&["theirs"]);
    assert!(state.purchases().is_empty() && state.unplanned_pods().contains_key(&pod));
}

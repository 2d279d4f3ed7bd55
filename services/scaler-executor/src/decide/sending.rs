//! Decides whether a recorded order or delete is to be sent to the cloud, given a fresh list of its node pools.

use loadline_cloud::CloudSnapshot;
use loadline_state::{Failure, FailureKind, NodeTermination, UnconfirmedOrder};
use loadline_types::{Machine, MachineState, NodePool, Period, Timestamp};

/// A cloud that answers "server error" this often may never take the call.
pub(crate) const MAX_UNCLEAR_REPLIES: u32 = 5;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum OrderAction {
    Send,
    /// An earlier call has taken effect.
    Placed,
    /// An earlier call may still take effect.
    Wait,
    /// The node pool has changed since the count was worked out.
    Drop,
    Fail(Failure),
}

pub(crate) fn order_action(
    open: &UnconfirmedOrder,
    node_pool: Option<&NodePool>,
    target_drops_before_delete: bool,
    valid_for: Period,
    now: Timestamp,
) -> OrderAction {
    let order = &open.order;
    if open.in_flight_until.is_some() && node_pool.is_some_and(|pool| order.is_met_by(pool.target)) {
        return OrderAction::Placed;
    }
    let action = if let Some(refusal) = &open.refusal {
        OrderAction::Fail(refusal.clone())
    } else if let Some(detail) = node_pool.and_then(NodePool::resize_blocker) {
        OrderAction::Fail(Failure::new(FailureKind::Void, detail))
    } else if node_pool.map(|pool| pool.target) != order.expected_count
        || node_pool.is_some_and(|pool| {
            (if target_drops_before_delete { pool.count().listed as usize } else { pool.machines.len() })
                > order.target_count as usize
                && order.lowers_target()
        })
    {
        OrderAction::Drop
    } else if open.unclear_replies >= MAX_UNCLEAR_REPLIES
        || open.unclear_replies > 0 && open.times_out_at(valid_for) <= now
    {
        OrderAction::Fail(Failure::new(
            FailureKind::Size,
            "the cloud gave no clear answer to the order, and did not carry it out",
        ))
    } else if open.times_out_at(valid_for) <= now {
        OrderAction::Fail(order_expired())
    } else {
        OrderAction::Send
    };
    // Setting the same count twice is harmless, but creating a node pool twice could make two.
    let harmless = action == OrderAction::Send && order.expected_count.is_some();
    if open.in_flight_until.is_some_and(|until| now < until) && !harmless { OrderAction::Wait } else { action }
}

pub(crate) fn order_expired() -> Failure {
    Failure::new(FailureKind::Void, "the order could not be sent in time")
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum DeleteAction<'a> {
    Send(&'a NodePool),
    Done,
    /// An earlier delete may still take effect, and a second could lower the count again.
    Wait,
}

pub(crate) fn delete_action<'a>(
    termination: &NodeTermination,
    cloud: &'a CloudSnapshot,
    now: Timestamp,
) -> DeleteAction<'a> {
    let found = find_machine(cloud, &termination.candidate.machine.id);
    match found.filter(|(_, machine)| machine.state != MachineState::Deleting) {
        None => DeleteAction::Done,
        Some(_) if termination.in_flight_until.is_some_and(|until| now < until) => DeleteAction::Wait,
        Some((pool, _)) => DeleteAction::Send(pool),
    }
}

/// Searches every node pool, since one can be renamed.
pub(crate) fn find_machine<'a>(cloud: &'a CloudSnapshot, id: &str) -> Option<(&'a NodePool, &'a Machine)> {
    cloud.pools.iter().find_map(|pool| Some((pool, pool.machine(id)?)))
}

#[cfg(test)]
mod tests {
    use loadline_state::ResizeOrder;

    use super::*;

    const VALID: Period = Period::mins(2);

    fn order(from: Option<u32>, in_flight_until: Option<i64>) -> UnconfirmedOrder {
        let order = ResizeOrder { expected_count: from, target_count: 5, ..ResizeOrder::default() };
        UnconfirmedOrder {
            order,
            since: Timestamp(0),
            seq: 1,
            in_flight_until: in_flight_until.map(Timestamp),
            unclear_replies: 0,
            refusal: None,
        }
    }

    fn action(open: &UnconfirmedOrder, target: Option<u32>, now: i64) -> OrderAction {
        order_action(
            open,
            target.map(|target| NodePool { target, ..NodePool::default() }).as_ref(),
            false,
            VALID,
            Timestamp(now),
        )
    }

    #[test]
    fn a_count_is_sent_only_to_the_pool_that_it_was_worked_out_from() {
        let fresh = order(Some(3), None);
        assert_eq!(action(&fresh, Some(3), 1), OrderAction::Send);
        for changed in [None, Some(2), Some(4), Some(5), Some(9)] {
            assert_eq!(action(&fresh, changed, 1), OrderAction::Drop, "{changed:?}");
        }
    }

    #[test]
    fn while_a_count_may_still_land_only_that_count_is_sent() {
        let unconfirmed = order(Some(3), Some(60_000));
        assert_eq!(action(&unconfirmed, Some(5), 1), OrderAction::Placed);
        assert_eq!(action(&unconfirmed, Some(3), 1), OrderAction::Send);
        assert_eq!(action(&unconfirmed, Some(4), 59_999), OrderAction::Wait);
        assert_eq!(action(&unconfirmed, Some(4), 60_000), OrderAction::Drop);
    }

    #[test]
    fn a_create_is_not_repeated_while_the_first_may_still_land() {
        let unconfirmed = order(None, Some(60_000));
        assert_eq!(action(&unconfirmed, None, 1), OrderAction::Wait);
        assert_eq!(action(&unconfirmed, Some(5), 1), OrderAction::Placed);
        assert_eq!(action(&unconfirmed, None, 60_000), OrderAction::Send);
    }

    #[test]
    fn a_count_is_lowered_only_while_no_listed_machine_would_go() {
        let with =
            |machines| NodePool { target: 7, machines: vec![Default::default(); machines], ..NodePool::default() };
        let action = |machines| order_action(&order(Some(7), None), Some(&with(machines)), false, VALID, Timestamp(1));
        assert_eq!([action(5), action(6)], [OrderAction::Send, OrderAction::Drop]);
        let unconfirmed = order(Some(7), Some(60_000));
        assert_eq!(
            [self::action(&unconfirmed, Some(7), 1), self::action(&unconfirmed, Some(5), 1)],
            [OrderAction::Send, OrderAction::Placed]
        );
    }

    #[test]
    fn an_old_order_is_never_sent() {
        assert_eq!(action(&order(Some(3), None), Some(3), 120_000), OrderAction::Fail(order_expired()));
    }
}

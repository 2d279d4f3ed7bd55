//! Whether a recorded intent may be sent to the cloud, given a fresh look at it.

use loadline_cloud::CloudSnapshot;
use loadline_state::{Failure, FailureKind, NodeTermination, OpenOrder};
use loadline_types::{MachineState, NodePool, Period, Timestamp};

/// A cloud that answers "server error" this often may never take the call.
const MOST_UNCLEAR: u32 = 5;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum OrderStep {
    Send,
    /// An earlier call has taken effect.
    Placed,
    /// An earlier call still may.
    Wait,
    Drop,
    Fail(Failure),
}

pub(crate) fn order_step(open: &OpenOrder, seen: Option<&NodePool>, valid_for: Period, now: Timestamp) -> OrderStep {
    let order = &open.order;
    if open.doubt_until.is_some() && seen.is_some_and(|pool| order.is_met_by(pool.target)) {
        return OrderStep::Placed;
    }
    let step = if let Some(refusal) = &open.refusal {
        OrderStep::Fail(refusal.clone())
    } else if seen.is_some_and(|pool| pool.autoscaled) {
        let detail = format!("the cloud's own autoscaler manages the cloud pool {}", order.node_pool);
        OrderStep::Fail(Failure::new(FailureKind::Void, detail))
    } else if seen.map(|pool| pool.target) != order.from
        || seen.is_some_and(|pool| pool.machines.len() > order.to as usize && order.is_withdrawal())
    {
        OrderStep::Drop
    } else if open.unclear >= MOST_UNCLEAR || open.unclear > 0 && open.since + valid_for <= now {
        OrderStep::Fail(Failure::new(
            FailureKind::Size,
            "the cloud gave no clear answer to the order, and did not carry it out",
        ))
    } else if open.since + valid_for <= now {
        OrderStep::Fail(lapsed())
    } else {
        OrderStep::Send
    };
    // The same count twice is harmless. The same create twice could make two pools.
    let harmless = step == OrderStep::Send && order.from.is_some();
    if open.doubt_until.is_some_and(|until| now < until) && !harmless { OrderStep::Wait } else { step }
}

pub(crate) fn lapsed() -> Failure {
    Failure::new(FailureKind::Void, "the order could not be sent in time")
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum DeleteStep<'a> {
    Send(&'a NodePool),
    Done,
    /// An earlier delete may still take effect, and a second could lower the count again.
    Wait,
    Spare(&'static str),
}

pub(crate) fn delete_step<'a>(
    termination: &NodeTermination,
    view: &'a CloudSnapshot,
    now: Timestamp,
) -> DeleteStep<'a> {
    let wanted = &termination.candidate.machine;
    // By ID in every pool, since a pool can be renamed.
    let found = view.pools.iter().find_map(|pool| Some((pool, pool.machine(&wanted.id)?)));
    let Some((pool, _)) = found.filter(|(_, machine)| machine.state != MachineState::Deleting) else {
        return DeleteStep::Done;
    };
    let workers = view.pools.iter().flat_map(|pool| &pool.machines).filter(|one| one.state != MachineState::Deleting);
    if termination.doubt_until.is_some_and(|until| now < until) {
        DeleteStep::Wait
    } else if termination.unclear >= MOST_UNCLEAR {
        DeleteStep::Spare("the cloud gave no clear answer to the delete, and did not carry it out")
    } else if view.upgrading {
        DeleteStep::Spare("the cloud is upgrading the cluster")
    } else if pool.autoscaled {
        DeleteStep::Spare("the cloud's own autoscaler manages its cloud pool")
    } else if pool.name != wanted.node_pool {
        DeleteStep::Spare("its cloud pool has been renamed")
    } else if workers.count() <= 1 {
        DeleteStep::Spare("it is the cluster's last node")
    } else {
        DeleteStep::Send(pool)
    }
}

#[cfg(test)]
mod tests {
    use loadline_state::Order;

    use super::*;

    const VALID: Period = Period::mins(2);

    fn order(from: Option<u32>, doubt_until: Option<i64>) -> OpenOrder {
        let order = Order { from, to: 5, ..Order::default() };
        OpenOrder {
            order,
            since: Timestamp(0),
            seq: 1,
            doubt_until: doubt_until.map(Timestamp),
            unclear: 0,
            refusal: None,
        }
    }

    fn step(open: &OpenOrder, target: Option<u32>, now: i64) -> OrderStep {
        order_step(
            open,
            target.map(|target| NodePool { target, ..NodePool::default() }).as_ref(),
            VALID,
            Timestamp(now),
        )
    }

    #[test]
    fn a_count_is_sent_only_to_the_pool_that_it_was_worked_out_from() {
        let fresh = order(Some(3), None);
        assert_eq!(step(&fresh, Some(3), 1), OrderStep::Send);
        for moved in [None, Some(2), Some(4), Some(5), Some(9)] {
            assert_eq!(step(&fresh, moved, 1), OrderStep::Drop, "{moved:?}");
        }
    }

    #[test]
    fn while_a_count_may_still_land_only_that_count_is_sent() {
        let doubted = order(Some(3), Some(60_000));
        assert_eq!(step(&doubted, Some(5), 1), OrderStep::Placed);
        assert_eq!(step(&doubted, Some(3), 1), OrderStep::Send);
        assert_eq!(step(&doubted, Some(4), 59_999), OrderStep::Wait);
        assert_eq!(step(&doubted, Some(4), 60_000), OrderStep::Drop);
    }

    #[test]
    fn a_create_is_not_repeated_while_the_first_may_still_land() {
        let doubted = order(None, Some(60_000));
        assert_eq!(step(&doubted, None, 1), OrderStep::Wait);
        assert_eq!(step(&doubted, Some(5), 1), OrderStep::Placed);
        assert_eq!(step(&doubted, None, 60_000), OrderStep::Send);
    }

    #[test]
    fn a_count_is_lowered_only_while_no_listed_machine_would_go() {
        let with =
            |machines| NodePool { target: 7, machines: vec![Default::default(); machines], ..NodePool::default() };
        let step = |machines| order_step(&order(Some(7), None), Some(&with(machines)), VALID, Timestamp(1));
        assert_eq!([step(5), step(6)], [OrderStep::Send, OrderStep::Drop]);
        let doubted = order(Some(7), Some(60_000));
        assert_eq!(
            [self::step(&doubted, Some(7), 1), self::step(&doubted, Some(5), 1)],
            [OrderStep::Send, OrderStep::Placed]
        );
    }

    #[test]
    fn an_old_order_is_never_sent() {
        assert_eq!(step(&order(Some(3), None), Some(3), 120_000), OrderStep::Fail(lapsed()));
    }
}

//! Whether one pod of a draining node may go now, given the other pods of its workload.

use std::collections::BTreeSet;

use loadline_types::{Pod, Siblings, Timestamp};

/// What is known of the pod beside its siblings.
pub(crate) struct Terms {
    /// A PodDisruptionBudget covers it, so the API server counts how many may go.
    pub(crate) has_budget: bool,
    /// Why its successor cannot start first.
    pub(crate) no_surge: Option<String>,
    /// Its owner, or the reason for the move, lets its workload go down.
    pub(crate) may_go_down: bool,
    /// The move only saves money, and the replicas were on several nodes when it was planned.
    pub(crate) keeps_apart: bool,
    /// A pod that became ready after this may not be in its load balancer yet.
    pub(crate) settled_by: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Evict,
    /// Start its successor.
    Release,
    Wait,
    Abort(String),
}

pub(crate) fn next(pod: &Pod, siblings: &Siblings, terms: &Terms) -> Next {
    let controller = &siblings.controller;
    // A released pod that is not ready may be so only for a moment, and be all that its workload has.
    if !pod.ready && !pod.released || controller.desired == 0 {
        return Next::Evict;
    }
    let others = || siblings.pods.iter().filter(|other| other.key != pod.key && !other.is_ending());
    let ready: u32 = others().filter(|other| other.ready).map(|_| 1).sum();
    let is_settled = |other: &Pod| siblings.ready_since.get(&other.key).is_none_or(|since| *since <= terms.settled_by);
    let once_another_serves = || if others().any(|it| it.ready && is_settled(it)) { Next::Evict } else { Next::Wait };
    let nodes: BTreeSet<Option<&str>> = others().map(Pod::node).collect();
    let rest_are_together = terms.keeps_apart
        && controller.desired > 1
        && nodes.len() == 1
        && !nodes.contains(&None)
        && !nodes.contains(&pod.node());
    // A released pod is not one of its workload's any more, so its successor is what counts.
    let missing = controller.desired.saturating_sub(ready + u32::from(!pod.released));

    if pod.released && rest_are_together && others().count() >= controller.desired as usize {
        Next::Abort(format!("the successor of {} was put on one node with its other replicas", pod.key))
    } else if let Some(why) = terms.no_surge.as_ref().filter(|_| pod.released) {
        Next::Abort(format!("{} is not to be evicted after all, as {why}", pod.key))
    } else if missing >= controller.most_unavailable() && !terms.has_budget || pod.released && nodes.contains(&None) {
        Next::Wait
    } else if pod.released {
        if others().count() >= controller.desired as usize { once_another_serves() } else { Next::Wait }
    } else if ready >= controller.desired {
        // Its controller is about to end one pod, which may be the other.
        Next::Wait
    } else if (ready == 0 || rest_are_together) && terms.no_surge.is_none() {
        Next::Release
    } else if ready > 0 {
        once_another_serves()
    } else if terms.may_go_down {
        Next::Evict
    } else {
        let why = terms.no_surge.as_deref().unwrap_or_default();
        Next::Abort(format!("{} is its workload's only ready pod, and no successor can start first, as {why}", pod.key))
    }
}

#[cfg(test)]
mod tests {
    use loadline_types::{Controller, Key, Placement, WorkloadKey};

    use super::*;

    /// Each pod is its node's letter, in upper case if it is ready; then `!` if released, or `~` if it has just become ready.
    /// The first is the one to move.
    fn next_of(desired: u32, pods: &str, edit: impl FnOnce(&mut Terms)) -> Next {
        let id = WorkloadKey { kind: "Deployment".into(), key: "shop/web".into() };
        let controller = Controller { id, desired, surges: true };
        let mut siblings = Siblings { controller, pods: Vec::new(), ready_since: Default::default() };
        for (number, text) in pods.split(' ').enumerate() {
            let (key, node) = (Key::new("shop", &number.to_string()), text[..1].to_lowercase());
            siblings.ready_since.extend(text.contains('~').then(|| (key.clone(), Timestamp(1))));
            let (ready, released) = (text[..1] != node, text.contains('!'));
            siblings.pods.push(Pod { key, placement: Placement::Bound { node }, ready, released, ..Pod::default() });
        }
        let mut terms = Terms {
            has_budget: false,
            no_surge: None,
            may_go_down: false,
            keeps_apart: true,
            settled_by: Timestamp(0),
        };
        edit(&mut terms);
        next(&siblings.pods[0], &siblings, &terms)
    }

    fn usual(desired: u32, pods: &str) -> Next {
        next_of(desired, pods, |_| {})
    }

    #[test]
    fn a_lone_pod_goes_once_its_successor_has_been_ready_for_a_while() {
        let steps = ["A", "A!", "A! b", "A! B~", "A! B"].map(|pods| usual(1, pods));
        assert_eq!(steps, [Next::Release, Next::Wait, Next::Wait, Next::Wait, Next::Evict]);
    }

    #[test]
    fn one_pod_or_a_quarter_may_be_unavailable_unless_a_budget_says() {
        assert_eq!(
            [usual(3, "A B C"), usual(3, "A B c"), usual(3, "A B"), usual(3, "A B! C")],
            [Next::Evict, Next::Wait, Next::Wait, Next::Wait]
        );
        assert_eq!([usual(8, "A B C D E F G h"), usual(8, "A B C D E F g h")], [Next::Evict, Next::Wait]);
        assert_eq!(next_of(3, "A B c", |terms| terms.has_budget = true), Next::Evict);
    }

    #[test]
    fn a_pod_that_serves_nobody_goes_at_once() {
        assert_eq!([usual(3, "a b C"), usual(0, "A!")], [Next::Evict, Next::Evict]);
    }

    #[test]
    fn a_pod_that_may_be_all_that_is_left_stays() {
        assert_eq!([usual(1, "a! b"), usual(1, "a! B"), usual(1, "A B")], [Next::Wait, Next::Evict, Next::Wait]);
    }

    #[test]
    fn a_workload_that_cannot_surge_goes_down_only_if_it_may() {
        let stuck = |may_go_down| {
            next_of(1, "A", |terms| (terms.no_surge, terms.may_go_down) = (Some("why".into()), may_go_down))
        };
        assert!(matches!(stuck(false), Next::Abort(_)) && stuck(true) == Next::Evict);
        assert!(matches!(next_of(1, "A! B", |terms| terms.no_surge = Some("never".into())), Next::Abort(_)));
    }

    #[test]
    fn a_saving_is_given_up_if_the_scheduler_puts_all_replicas_together() {
        assert_eq!(
            [usual(2, "A B"), usual(2, "A! B"), usual(2, "A! B c"), usual(2, "A! B C")],
            [Next::Release, Next::Wait, Next::Wait, Next::Evict]
        );
        assert!(matches!(usual(2, "A! B b"), Next::Abort(_)));
        assert_eq!(next_of(2, "A B", |terms| terms.keeps_apart = false), Next::Evict);
    }
}

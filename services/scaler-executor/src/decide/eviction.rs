//! Decides whether one pod of a draining node may be evicted now, given the other pods of its workload.

use std::collections::BTreeSet;

use loadline_types::{Pod, Siblings, Timestamp};

use crate::abort;

/// What limits the eviction, apart from the state of the workload's other pods.
pub(crate) struct EvictionRules {
    /// A PodDisruptionBudget covers it, so the API server counts how many may go.
    pub(crate) has_pdb: bool,
    /// Why its successor cannot start first.
    pub(crate) why_successor_cannot_start_first: Option<String>,
    /// Its owner, or the reason for the disruption, lets its workload go down.
    pub(crate) may_go_down: bool,
    /// The disruption only saves money, and the replicas were on several nodes when it was planned.
    pub(crate) keeps_spread: bool,
    /// A pod that became ready after this may not be in its load balancer yet.
    pub(crate) serving_if_ready_by: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum PodAction {
    Evict,
    /// Take it from its ReplicaSet, which then starts its successor.
    Release,
    Wait,
    Abort(String),
}

pub(crate) fn next_action(pod: &Pod, siblings: &Siblings, rules: &EvictionRules) -> PodAction {
    let controller = &siblings.controller;
    // A released pod that is not ready may recover in a moment, and may be all that its workload has.
    if !pod.ready && !pod.released || controller.desired == 0 {
        return PodAction::Evict;
    }
    let others = || siblings.pods.iter().filter(|other| other.key != pod.key && !other.is_terminating_or_released());
    let ready: u32 = others().filter(|other| other.ready).map(|_| 1).sum();
    let is_serving =
        |other: &Pod| siblings.ready_since.get(&other.key).is_none_or(|since| *since <= rules.serving_if_ready_by);
    let once_another_serves =
        || if others().any(|it| it.ready && is_serving(it)) { PodAction::Evict } else { PodAction::Wait };
    let nodes: BTreeSet<Option<&str>> = others().map(Pod::node).collect();
    let others_share_a_node = rules.keeps_spread
        && controller.desired > 1
        && nodes.len() == 1
        && !nodes.contains(&None)
        && !nodes.contains(&pod.node());
    // A released pod is not one of its workload's any more, so its successor is what counts.
    let missing = controller.desired.saturating_sub(ready + u32::from(!pod.released));
    let has_successor = others().count() >= controller.desired as usize;

    if let Some(why) = abort::released_pod(
        pod,
        others_share_a_node && has_successor,
        rules.why_successor_cannot_start_first.as_deref(),
    ) {
        PodAction::Abort(why)
    } else if missing >= controller.most_unavailable() && !rules.has_pdb || pod.released && nodes.contains(&None) {
        PodAction::Wait
    } else if pod.released {
        if has_successor { once_another_serves() } else { PodAction::Wait }
    } else if ready >= controller.desired {
        // Its controller is about to delete a surplus pod, and may choose another one.
        PodAction::Wait
    } else if (ready == 0 || others_share_a_node) && rules.why_successor_cannot_start_first.is_none() {
        PodAction::Release
    } else if ready > 0 {
        once_another_serves()
    } else {
        abort::last_ready_pod(pod, rules.may_go_down, rules.why_successor_cannot_start_first.as_deref())
            .map_or(PodAction::Evict, PodAction::Abort)
    }
}

#[cfg(test)]
mod tests {
    use loadline_types::{Controller, Key, Placement, WorkloadKey};

    use super::*;

    /// Each pod is its node's letter, in upper case if it is ready; then `!` if released, or `~` if it has just
    /// become ready. The first is the pod to evict.
    fn action_with(desired: u32, pods: &str, edit: impl FnOnce(&mut EvictionRules)) -> PodAction {
        let id = WorkloadKey { kind: "Deployment".into(), key: "shop/web".into() };
        let controller = Controller { id, desired, surges: true };
        let mut siblings = Siblings { controller, pods: Vec::new(), ready_since: Default::default() };
        for (number, text) in pods.split(' ').enumerate() {
            let (key, node) = (Key::new("shop", &number.to_string()), text[..1].to_lowercase());
            siblings.ready_since.extend(text.contains('~').then(|| (key.clone(), Timestamp(1))));
            let (ready, released) = (text[..1] != node, text.contains('!'));
            siblings.pods.push(Pod { key, placement: Placement::Bound { node }, ready, released, ..Pod::default() });
        }
        let mut rules = EvictionRules {
            has_pdb: false,
            why_successor_cannot_start_first: None,
            may_go_down: false,
            keeps_spread: true,
            serving_if_ready_by: Timestamp(0),
        };
        edit(&mut rules);
        next_action(&siblings.pods[0], &siblings, &rules)
    }

    fn action(desired: u32, pods: &str) -> PodAction {
        action_with(desired, pods, |_| {})
    }

    #[test]
    fn a_lone_pod_goes_once_its_successor_has_been_ready_for_a_while() {
        let steps = ["A", "A!", "A! b", "A! B~", "A! B"].map(|pods| action(1, pods));
        assert_eq!(steps, [PodAction::Release, PodAction::Wait, PodAction::Wait, PodAction::Wait, PodAction::Evict]);
    }

    #[test]
    fn one_pod_or_a_quarter_may_be_unavailable_unless_a_pdb_applies() {
        assert_eq!(
            [action(3, "A B C"), action(3, "A B c"), action(3, "A B"), action(3, "A B! C")],
            [PodAction::Evict, PodAction::Wait, PodAction::Wait, PodAction::Wait]
        );
        assert_eq!([action(8, "A B C D E F G h"), action(8, "A B C D E F g h")], [PodAction::Evict, PodAction::Wait]);
        assert_eq!(action_with(3, "A B c", |rules| rules.has_pdb = true), PodAction::Evict);
    }

    #[test]
    fn a_pod_that_serves_nobody_goes_at_once() {
        assert_eq!([action(3, "a b C"), action(0, "A!")], [PodAction::Evict, PodAction::Evict]);
    }

    #[test]
    fn a_pod_that_may_be_all_that_is_left_stays() {
        assert_eq!(
            [action(1, "a! b"), action(1, "a! B"), action(1, "A B")],
            [PodAction::Wait, PodAction::Evict, PodAction::Wait]
        );
    }

    #[test]
    fn a_workload_that_cannot_surge_goes_down_only_if_it_may() {
        let stuck = |may_go_down| {
            action_with(1, "A", |rules| {
                (rules.why_successor_cannot_start_first, rules.may_go_down) = (Some("why".into()), may_go_down)
            })
        };
        assert!(matches!(stuck(false), PodAction::Abort(_)) && stuck(true) == PodAction::Evict);
        assert!(matches!(
            action_with(1, "A! B", |rules| rules.why_successor_cannot_start_first = Some("never".into())),
            PodAction::Abort(_)
        ));
    }

    #[test]
    fn a_consolidation_is_aborted_if_the_scheduler_puts_all_replicas_together() {
        assert_eq!(
            [action(2, "A B"), action(2, "A! B"), action(2, "A! B c"), action(2, "A! B C")],
            [PodAction::Release, PodAction::Wait, PodAction::Wait, PodAction::Evict]
        );
        assert!(matches!(action(2, "A! B b"), PodAction::Abort(_)));
        assert_eq!(action_with(2, "A B", |rules| rules.keeps_spread = false), PodAction::Evict);
    }
}

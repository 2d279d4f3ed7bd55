//! Decides whether one node is unhealthy, from its readiness, its conditions and its devices.

use loadline_types::{Node, Readiness, Repair, Resources};

/// The label with which NVIDIA's device plugin says into how many slices it cuts each GPU.
const GPU_REPLICAS_LABEL: &str = "nvidia.com/gpu.replicas";

/// The problem, if there is one. It completes the sentence "This node …". `most_gpus` is the most that the node has
/// ever advertised.
pub(crate) fn diagnose(node: &Node, repair: &Repair, size_gpus: i64, most_gpus: i64) -> Option<String> {
    match node.readiness {
        Readiness::Ready => {}
        Readiness::NotReady => return Some("is not ready".to_owned()),
        Readiness::Unknown => return Some("has gone silent".to_owned()),
    }
    let rule = repair.conditions.iter().find(|rule| node.conditions.get(&rule.kind) == Some(&rule.status));
    let condition = rule.map(|rule| format!("has the condition {}={}", rule.kind, rule.status));
    condition
        .or_else(|| Some(format!("has {} of {} GPUs", node.gpus(), expected_gpus(node, repair, size_gpus, most_gpus)?)))
}

/// The problem, if a DRA driver publishes fewer devices than `most`. Some drivers withdraw a network card while a pod
/// has it, so while the node `has_claims` only a GPU can be lost.
pub(crate) fn lost_device(
    node: &Node,
    repair: &Repair,
    most: &Resources,
    has_claims: impl Fn() -> bool,
) -> Option<String> {
    let is_checked =
        |driver: &str| if Resources::is_gpu_driver(driver) { repair.gpus != Some(0) } else { !has_claims() };
    let (driver, most) = most.iter().find(|(driver, most)| node.devices.get(driver) < *most && is_checked(driver))?;
    Some(format!("has {} of {most} devices of {driver}", node.devices.get(driver)))
}

/// How many GPUs the node should have, if that differs from what it has.
fn expected_gpus(node: &Node, repair: &Repair, size_gpus: i64, most_gpus: i64) -> Option<i64> {
    // MIG and renamed slices take GPUs out of the plain count.
    let divided = node.allocatable.iter().any(|(name, _)| name.contains("/mig-") || name.ends_with("/gpu.shared"));
    let advertised = node.gpus();
    match repair.gpus.map(i64::from) {
        _ if divided => None,
        Some(0) => None,
        Some(configured) if node.allocatable.gpus() == configured => None,
        Some(configured) => {
            let slices: i64 = node.label(GPU_REPLICAS_LABEL).and_then(|slices| slices.parse().ok()).unwrap_or(1);
            (advertised != configured && advertised != configured.saturating_mul(slices)).then_some(configured)
        }
        // A whole number of slices for each of the size's GPUs means that none is lost, whatever it advertised before.
        None if size_gpus > 0 && advertised > 0 && advertised % size_gpus == 0 => None,
        // Only a GPU that was advertised can be lost: under a DRA driver a node advertises none.
        None => Some(most_gpus).filter(|expected| advertised < *expected),
    }
}

#[cfg(test)]
mod tests {
    use loadline_types::NodeCondition;

    use super::*;

    fn node(allocatable: &[(&str, i64)]) -> Node {
        Node { allocatable: allocatable.iter().copied().collect(), ..Node::default() }
    }

    fn gpu_problem(gpus: i64, configured: Option<u32>, size: i64, most: i64) -> Option<String> {
        diagnose(&node(&[("nvidia.com/gpu", gpus)]), &Repair { gpus: configured, ..Repair::default() }, size, most)
    }

    #[test]
    fn a_gpu_is_lost_only_if_the_node_has_advertised_it() {
        assert_eq!([gpu_problem(0, None, 8, 0), gpu_problem(7, None, 8, 7)], [None, None]);
        assert_eq!(gpu_problem(7, None, 8, 8).unwrap(), "has 7 of 8 GPUs");
        assert_eq!(gpu_problem(0, None, 1, 1).unwrap(), "has 0 of 1 GPUs");
        assert_eq!(gpu_problem(1, None, 0, 2).unwrap(), "has 1 of 2 GPUs");
        assert_eq!(gpu_problem(28, None, 8, 32).unwrap(), "has 28 of 32 GPUs");
        assert_eq!(gpu_problem(0, None, 0, 0), None);
    }

    #[test]
    fn a_device_is_lost_when_its_driver_publishes_fewer_but_not_while_a_pod_may_have_taken_it() {
        let problem = |driver: &str, has_claims: bool| {
            let node = Node { devices: [(driver, 1)].into_iter().collect(), ..Node::default() };
            lost_device(&node, &Repair::default(), &[(driver, 2)].into_iter().collect(), || has_claims)
        };
        assert_eq!(problem("gpu.nvidia.com", true).unwrap(), "has 1 of 2 devices of gpu.nvidia.com");
        assert_eq!([problem("dra.net", true).is_some(), problem("dra.net", false).is_some()], [false, true]);
    }

    #[test]
    fn time_slicing_and_mig_are_not_faults() {
        assert_eq!([gpu_problem(32, None, 8, 32), gpu_problem(8, None, 8, 32)], [None, None]);
        let mig = node(&[("nvidia.com/gpu", 6), ("nvidia.com/mig-1g.10gb", 14)]);
        assert_eq!(diagnose(&mig, &Repair::default(), 8, 8), None);
        let sliced =
            Node { labels: [(GPU_REPLICAS_LABEL.into(), "4".into())].into(), ..node(&[("nvidia.com/gpu", 32)]) };
        assert_eq!(diagnose(&sliced, &Repair { gpus: Some(8), ..Repair::default() }, 8, 32), None);
    }

    #[test]
    fn a_set_count_must_be_met_exactly_and_zero_turns_the_check_off() {
        assert_eq!(gpu_problem(8, Some(4), 8, 8).unwrap(), "has 8 of 4 GPUs");
        assert_eq!([gpu_problem(4, Some(4), 8, 8), gpu_problem(1, Some(0), 8, 8)], [None, None]);
    }

    #[test]
    fn only_the_conditions_that_the_pool_names_count() {
        let node = Node { conditions: [("KernelDeadlock".into(), "True".into())].into(), ..Node::default() };
        let repair_on = |status: &str| Repair {
            conditions: vec![NodeCondition { kind: "KernelDeadlock".into(), status: status.into() }],
            ..Repair::default()
        };
        assert_eq!(diagnose(&node, &repair_on("True"), 0, 0).unwrap(), "has the condition KernelDeadlock=True");
        assert_eq!(
            [diagnose(&node, &repair_on("False"), 0, 0), diagnose(&node, &Repair::default(), 0, 0)],
            [None, None]
        );
    }
}

//! Compares what the cloud has made with what loadline assumes of it. All of it is pure.

use loadline_state::ResizeOrder;
use loadline_types::{AttachLimits, Labels, Node, NodePool, Period, ProviderCapabilities, Resources, Size, keys};

use crate::finding::Finding;

pub(super) const REPORT_IT: &str = "Report this output as a bug, and do not go live before it is understood.";

fn verdict(topic: &'static str, holds: &str, differences: Vec<String>, fix: &str) -> Finding {
    if differences.is_empty() { Finding::ok(topic, holds) } else { Finding::wrong(topic, differences.join("; "), fix) }
}

fn differing_labels(expected: &Labels, found: &Labels) -> Vec<String> {
    let differs = |(key, value): (&String, &String)| match found.get(key) {
        None => Some(format!("the label {key} is missing")),
        Some(other) => (other != value).then(|| format!("the label {key} is {other}, and not {value}")),
    };
    expected.iter().filter_map(differs).collect()
}

/// The node pool as the cloud lists it, once it should have `count` nodes.
pub(super) fn node_pool(order: &ResizeOrder, pool: &NodePool, count: u32) -> Finding {
    let mut differences = differing_labels(&order.labels, &pool.labels);
    let lost = order.taints.iter().filter(|taint| !pool.taints.contains(taint));
    differences.extend(lost.map(|taint| format!("the taint {taint} is missing")));
    differences.extend((pool.size != order.size).then(|| format!("its size is {}", pool.size)));
    differences.extend((pool.target != count).then(|| format!("its count is {}, and not {count}", pool.target)));
    differences.extend(pool.autoscaled.then(|| "the cloud's own autoscaler manages it".to_owned()));
    verdict("pool", &format!("it has its size, label and taint, and a count of {count}"), differences, REPORT_IT)
}

/// A Node as it was first seen. A pod could land on one that gets its taint later.
pub(super) fn first_sight(order: &ResizeOrder, node: &Node) -> Finding {
    let lacking = order.taints.iter().filter(|taint| !node.taints.contains(taint));
    let differences = lacking.map(|taint| format!("{} joined without the taint {taint}", node.name)).collect();
    verdict("taints", "the node had the pool's taint when it was first seen", differences, REPORT_IT)
}

/// The labels that a plan counts on a new node to have.
pub(super) fn labels(
    order: &ResizeOrder,
    size: &Size,
    capabilities: &ProviderCapabilities,
    machine: &str,
    node: &Node,
) -> Finding {
    let mut expected = capabilities.labels.clone();
    expected.extend(size.labels.clone().into_iter().chain(order.labels.clone()));
    expected.extend(capabilities.pool_label.clone().map(|key| (key, order.node_pool.clone())));
    expected.extend(capabilities.machine_label.clone().map(|key| (key, machine.to_owned())));
    let usual = [(keys::SIZE, size.name.as_str()), (keys::OS, "linux"), (keys::ARCH, "amd64")];
    expected.extend(usual.map(|(key, value)| (key.to_owned(), value.to_owned())));
    let holds = format!("the node has all {} that a plan counts on", expected.len());
    verdict("labels", &holds, differing_labels(&expected, &node.labels), REPORT_IT)
}

/// Any further taint would keep off the pods that a node was bought for.
pub(super) fn further_taints(order: &ResizeOrder, size: &Size, node: &Node) -> Vec<String> {
    let further = node.taints.iter().filter(|taint| !order.taints.contains(taint) && !size.taints.contains(taint));
    further.filter(|taint| taint.repels(&[])).map(ToString::to_string).collect()
}

/// More room than was estimated does no harm, as the first real node corrects the estimate.
pub(super) fn allocatable(size: &Size, node: &Node) -> Finding {
    let short = size.allocatable.iter().filter(|(name, estimate)| node.allocatable.get(name) < *estimate);
    let describe = |(name, estimate)| {
        let real = Resources::describe(name, node.allocatable.get(name));
        format!("{} has {real}, and {} was assumed", size.name, Resources::describe(name, estimate))
    };
    let holds = format!("the node has {}; {} was assumed", node.allocatable, size.allocatable);
    verdict(
        "room",
        &holds,
        short.map(describe).collect(),
        "State it in a SizeCatalog, and report this output as a bug.",
    )
}

/// `None` if nothing is assumed.
pub(super) fn volumes(capabilities: &ProviderCapabilities, limits: &AttachLimits) -> Option<Finding> {
    let (driver, assumed) = capabilities.attach_limits.iter().next()?;
    Some(match limits.get(driver) {
        Some(real) if real >= assumed => Finding::ok("volumes", format!("the node can attach {real}")),
        Some(real) => {
            Finding::wrong("volumes", format!("the node can attach {real}, and {assumed} was assumed"), REPORT_IT)
        }
        None => {
            Finding::note("volumes", format!("{driver} has told no limit yet"), "It is learned once the driver does.")
        }
    })
}

/// `limit` is the setting that would end such a wait, with its default.
pub(super) fn timing(what: &str, took: Period, (setting, limit): (&str, Period)) -> Finding {
    let found = format!("{what} took {}", Period::secs((took.as_millis() + 999) / 1_000));
    if took <= limit {
        Finding::ok("timing", found)
    } else {
        Finding::wrong("timing", format!("{found}, which is over {limit}"), format!("Raise {setting}."))
    }
}

#[cfg(test)]
mod tests {
    use loadline_types::Taint;

    use super::*;
    use crate::finding::Level;

    fn order() -> ResizeOrder {
        let (labels, taints) = ([("a".to_owned(), "b".to_owned())].into(), vec![Taint::no_schedule("a", "b")]);
        ResizeOrder { node_pool: "scratch".into(), size: "small".into(), labels, taints, ..ResizeOrder::default() }
    }

    #[test]
    fn a_pool_that_differs_is_told_in_full() {
        let found = node_pool(&order(), &NodePool { size: "small".into(), target: 3, ..NodePool::default() }, 2);
        let expected = "the label a is missing; the taint a=b:NoSchedule is missing; its count is 3, and not 2";
        assert_eq!((found.level, found.found.as_str()), (Level::Wrong, expected));
    }

    #[test]
    fn a_node_must_have_its_taint_from_the_start_and_every_label_that_a_plan_counts_on() {
        let capabilities = ProviderCapabilities { pool_label: Some("pool".into()), ..ProviderCapabilities::default() };
        let node = Node { labels: [("pool".to_owned(), "other".to_owned())].into(), ..Node::default() };
        assert_eq!(first_sight(&order(), &node).level, Level::Wrong);
        let found = labels(&order(), &Size::default(), &capabilities, "1", &node).found;
        assert!(
            found.contains("the label pool is other, and not scratch") && found.contains("os is missing"),
            "{found}"
        );
    }

    #[test]
    fn less_than_was_assumed_is_a_difference_and_more_is_not() {
        let size = Size { allocatable: Resources::from_iter([("cpu", 900)]), ..Size::default() };
        let level = |cpu| {
            allocatable(&size, &Node { allocatable: Resources::from_iter([("cpu", cpu)]), ..Node::default() }).level
        };
        assert_eq!([899, 900, 901].map(level), [Level::Wrong, Level::Ok, Level::Ok]);

        let capabilities =
            ProviderCapabilities { attach_limits: [("csi".to_owned(), 15)].into(), ..ProviderCapabilities::default() };
        let level = |limit| volumes(&capabilities, &[("csi".to_owned(), limit)].into()).unwrap().level;
        assert_eq!([7, 15].map(level), [Level::Wrong, Level::Ok]);
        assert_eq!(timing("it", Period::secs(61), ("it", Period::mins(1))).level, Level::Wrong);
    }
}

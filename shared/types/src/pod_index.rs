//! Sums the plain pods of each node, so that a scale-up need not visit every running pod.
//!
//! A plain pod affects where another fits only by its requests, unless that other pod's own rules select it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Key, Pod, PodRole, PodShape, Resources};

/// What the plain pods of one node take. The sums are exact, so that a pod can be taken off again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PlainLoad([i128; 4]);

impl PlainLoad {
    pub const RESOURCES: [&str; 4] = [Resources::PODS, Resources::CPU, Resources::MEMORY, Resources::EPHEMERAL_STORAGE];

    /// `None` unless the pod is plain: bound and staying, with no host port, volume claim, device or anti-affinity.
    pub fn of(pod: &Pod, shape: &PodShape) -> Option<Self> {
        let is_plain = pod.node().is_some()
            && !pod.is_terminating_or_released()
            && pod.claims.is_empty()
            && shape.role == PodRole::Workload
            && shape.host_ports.is_empty()
            && shape.anti_affinity.is_empty()
            && shape.preferred_anti_affinity.is_empty();
        let mut load = is_plain.then_some(Self([1, 0, 0, 0]))?;
        for (name, amount) in shape.requests.iter() {
            load.0[1 + Self::RESOURCES[1..].iter().position(|known| *known == name)?] = amount.into();
        }
        Some(load)
    }

    /// In the order of [`Self::RESOURCES`].
    pub fn amounts(self) -> [i128; 4] {
        self.0
    }

    pub fn add(&mut self, other: Self, times: i128) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, amount)| *sum += amount * times);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct PodIndex {
    pub(crate) by_node: BTreeMap<String, PlainLoad>,
    pub(crate) not_plain: BTreeSet<Key>,
}

impl PodIndex {
    pub(crate) fn insert(&mut self, pod: &Pod, shape: &PodShape) {
        match pod.node().zip(PlainLoad::of(pod, shape)) {
            Some((node, load)) => match self.by_node.get_mut(node) {
                Some(sum) => sum.add(load, 1),
                None => drop(self.by_node.insert(node.to_owned(), load)),
            },
            None => drop(self.not_plain.insert(pod.key.clone())),
        }
    }

    pub(crate) fn remove(&mut self, pod: &Pod, shape: &PodShape) {
        let Some((node, load)) = pod.node().zip(PlainLoad::of(pod, shape)) else {
            self.not_plain.remove(&pod.key);
            return;
        };
        if let Some(sum) = self.by_node.get_mut(node) {
            sum.add(load, -1);
            if *sum == PlainLoad::default() {
                self.by_node.remove(node);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Cluster, Kind, Placement, Timestamp};

    use super::*;

    #[test]
    fn the_sums_follow_pods_that_are_bound_resized_ended_and_left_out_of_a_copy() {
        let mut cluster = Cluster::default();
        let put = |cluster: &mut Cluster, name: &str, node: Option<&str>, requests: &[(&str, i64)], ends: bool| {
            let placement = node.map_or(Placement::Undecided, |node| Placement::Bound { node: node.to_owned() });
            let pod = Pod {
                key: Key::new("a", name),
                placement,
                terminating: ends.then_some(Timestamp(1)),
                ..Pod::default()
            };
            cluster.insert_pod(pod, PodShape { requests: requests.iter().copied().collect(), ..PodShape::default() });
        };
        let read = |cluster: &Cluster| {
            let sums: Vec<_> = cluster.plain_loads().values().map(|load| load.amounts()).collect();
            (sums, cluster.pods_not_plain().map(|pod| pod.key.name().to_owned()).collect::<String>())
        };
        put(&mut cluster, "p", None, &[("cpu", 1)], false);
        put(&mut cluster, "q", Some("n"), &[("cpu", i64::MAX), ("memory", 5)], false);
        put(&mut cluster, "r", Some("n"), &[("cpu", 1), ("nvidia.com/gpu", 1)], false);
        put(&mut cluster, "p", Some("n"), &[("cpu", 1)], false);
        assert_eq!(read(&cluster), (vec![[2, i128::from(i64::MAX) + 1, 5, 0]], "r".to_owned()));

        put(&mut cluster, "q", Some("n"), &[("cpu", 7)], false);
        assert_eq!(read(&cluster.with_only(|pod, _| pod.key.name() == "q")), (vec![[1, 7, 0, 0]], String::new()));
        put(&mut cluster, "q", Some("n"), &[("cpu", 7)], true);
        cluster.remove(Kind::Pod, "a/p");
        assert_eq!(read(&cluster), (Vec::new(), "qr".to_owned()));
    }
}

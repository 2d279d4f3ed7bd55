//! Adds devices to the observed nodes and pods, and observes those again when their devices change.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use loadline_types::{Cluster, DeviceClaim, Key, Kind, Node, Object, Observation, Pod, PodShape, Resources};
use serde_json::Value;

use super::{DeviceKind, Objects, UNRESOLVED, classes::Classes, slices::Slice};

#[derive(Clone, Default)]
pub struct DeviceJoin {
    objects: Objects,
    /// Worked out on demand, so that a list of slices costs one pass.
    classes: OnceCell<Classes>,
    /// As they were observed. Only the pods that have claims are kept.
    nodes: BTreeMap<String, Arc<Node>>,
    pods: BTreeMap<Key, (Arc<Pod>, Arc<PodShape>)>,
}

impl DeviceJoin {
    /// `name` has a namespace if the kind does, and `None` means deleted. Returns what must be observed again.
    pub fn set(&mut self, kind: DeviceKind, name: &str, object: Option<&Value>) -> Vec<Observation> {
        let node_of = |objects: &Objects| objects.slices.get(name).map(|slice| slice.node.clone());
        let node = node_of(&self.objects);
        if !self.objects.set(kind, name, object) {
            return Vec::new();
        }
        if kind.is_namespaced() {
            let key = Key::from(name);
            let names_it =
                |it: &DeviceClaim| [&it.claim, &it.template].iter().any(|it| it.as_deref() == Some(key.name()));
            return self
                .pods_again(|pod| pod.key.namespace() == key.namespace() && pod.device_claims.iter().any(names_it));
        }
        let before = self.classes.take();
        if self.nodes.is_empty() && self.pods.is_empty() {
            return Vec::new();
        }
        let (affects_all, node) = (before.as_ref() != Some(self.classes()), node.or_else(|| node_of(&self.objects)));
        let nodes = self.nodes.values().filter(|it| affects_all || Some(&it.name) == node.as_ref());
        nodes.map(|node| self.node(node)).chain(self.pods_again(|_| affects_all)).collect()
    }

    /// A list has returned exactly these names.
    pub(crate) fn listed(&mut self, kind: DeviceKind, names: &BTreeSet<String>) -> Vec<Observation> {
        (&self.objects.names(kind) - names).iter().flat_map(|name| self.set(kind, name, None)).collect()
    }

    /// Returns the observation with its devices, and any others that it changes.
    pub(crate) fn observe(&mut self, observation: Observation) -> Vec<Observation> {
        let mut others = BTreeSet::new();
        let observation = match observation {
            Observation::Seen(Object::Node(node)) => {
                self.nodes.insert(node.name.clone(), Arc::clone(&node));
                self.node(&node)
            }
            Observation::Pod(pod, shape) if !pod.device_claims.is_empty() => {
                self.pods.insert(pod.key.clone(), (Arc::clone(&pod), Arc::clone(&shape)));
                others.extend(self.sharers_of(&pod));
                self.pod(&pod, &shape)
            }
            other => {
                let gone: Vec<Key> = match &other {
                    Observation::Pod(pod, _) => vec![pod.key.clone()],
                    Observation::Gone(Kind::Pod, name) => vec![name.as_str().into()],
                    Observation::Listed(Kind::Pod, names) => {
                        self.pods.keys().filter(|key| !names.contains(key.as_str())).cloned().collect()
                    }
                    _ => Vec::new(),
                };
                for key in gone {
                    others.extend(self.pods.remove(&key).iter().flat_map(|(pod, _)| self.sharers_of(pod)));
                }
                match &other {
                    Observation::Gone(Kind::Node, name) => drop(self.nodes.remove(name)),
                    Observation::Listed(Kind::Node, names) => self.nodes.retain(|name, _| names.contains(name)),
                    _ => {}
                }
                other
            }
        };
        let others = others.iter().filter_map(|key| self.pods.get(key)).map(|(pod, shape)| self.pod(pod, shape));
        std::iter::once(observation).chain(others).collect()
    }

    /// Adds the devices to a cluster that was read once.
    pub fn add_to(mut self, cluster: &mut Cluster) {
        for pod in cluster.pods().filter(|pod| !pod.device_claims.is_empty()) {
            let shape = cluster.shape(pod.shape).cloned().unwrap_or_default();
            self.pods.insert(pod.key.clone(), (Arc::new(pod.clone()), Arc::new(shape)));
        }
        let nodes: Vec<Observation> = cluster.nodes.values().map(|node| self.node(node)).collect();
        nodes.into_iter().chain(self.pods_again(|_| true)).for_each(|observation| observation.add_to(cluster));
        cluster.forget_unused_shapes();
    }

    fn classes(&self) -> &Classes {
        self.classes.get_or_init(|| Classes::of(&self.objects))
    }

    fn node(&self, node: &Arc<Node>) -> Observation {
        let slices: Vec<_> = Slice::current(self.objects.slices.values().filter(|it| it.node == node.name)).collect();
        let mut node = Arc::clone(node);
        if !slices.is_empty() {
            let Node { allocatable, devices, .. } = Arc::make_mut(&mut node);
            allocatable.overlay(&self.classes().allocatable(&slices));
            for slice in slices {
                devices.set(&slice.driver, devices.get(&slice.driver) + slice.devices.iter().map(|_| 1).sum::<i64>());
            }
        }
        Observation::Seen(Object::Node(node))
    }

    fn pods_again(&self, is_affected: impl Fn(&Pod) -> bool) -> Vec<Observation> {
        self.pods.values().filter(|(pod, _)| is_affected(pod)).map(|(pod, shape)| self.pod(pod, shape)).collect()
    }

    fn pod(&self, pod: &Pod, shape: &PodShape) -> Observation {
        let mut shape = shape.clone();
        shape.unsupported.take_if(|why| why == UNRESOLVED);
        for (index, entry) in pod.device_claims.iter().enumerate() {
            let (requests, fault) = self.requests(pod, entry);
            shape.requests.add(&requests);
            let fault = fault.map(|why| format!("spec.resourceClaims[{index}]: {why}"));
            shape.unsupported = shape.unsupported.or(fault);
        }
        Observation::Pod(Arc::new(Pod { shape: shape.id(), ..pod.clone() }), Arc::new(shape))
    }

    /// The devices that the pod needs or holds by this entry, and why no node can be planned for it, if that is so.
    fn requests(&self, pod: &Pod, entry: &DeviceClaim) -> (Resources, Option<String>) {
        let find = |kind: DeviceKind, name: &Option<String>| {
            let all = if kind == DeviceKind::Claim { &self.objects.claims } else { &self.objects.templates };
            all.get(Key::new(pod.key.namespace(), name.as_ref()?).as_str())
        };
        let kind = if entry.template.is_some() { DeviceKind::Template } else { DeviceKind::Claim };
        let name = entry.template.as_ref().or(entry.claim.as_ref()).map_or("", String::as_str);
        let subject = format!("the {} {name}", kind.name());
        let Some(claim) = find(DeviceKind::Claim, &entry.claim).or_else(|| find(DeviceKind::Template, &entry.template))
        else {
            return (Resources::default(), Some(format!("{subject} does not exist")));
        };
        let (requests, fault) = match claim.requests(self.classes()) {
            Ok(requests) => (requests, None),
            Err(why) => (claim.in_use(self.classes()), Some(format!("in {subject}, {why}"))),
        };
        if kind == DeviceKind::Template {
            return (requests, fault);
        }
        // The devices of a shared claim count once, for the first of its pods that has a node.
        let rank = |pod: &Pod| (pod.node().is_none(), pod.key.clone());
        match self.users_of(pod.key.namespace(), name).filter(|other| other.key != pod.key).map(rank).min() {
            Some(other) => {
                let own = if rank(pod) < other { requests } else { Resources::default() };
                (own, Some(format!("{subject} is shared by several pods")))
            }
            None if pod.node().is_none() && claim.allocated.is_some() => {
                (requests, Some(format!("{subject} has the devices of one node already")))
            }
            None => (requests, fault),
        }
    }

    fn users_of(&self, namespace: &str, claim: &str) -> impl Iterator<Item = &Pod> {
        let pods = self.pods.values().map(|(pod, _)| pod.as_ref());
        pods.filter(move |pod| pod.key.namespace() == namespace && pod.named_device_claims().any(|name| name == claim))
    }

    fn sharers_of(&self, pod: &Pod) -> Vec<Key> {
        let users = pod.named_device_claims().flat_map(|claim| self.users_of(pod.key.namespace(), claim));
        users.filter(|other| other.key != pod.key).map(|other| other.key.clone()).collect()
    }
}

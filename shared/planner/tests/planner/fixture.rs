//! Builds a cluster from only the details that a test cares about.

use std::sync::Arc;

use loadline_types::*;

pub(crate) const ZONE: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Default)]
pub(crate) struct Fixture {
    pub cluster: Cluster,
}

pub(crate) fn resources(millicpus: i64, mebibytes: i64) -> Resources {
    Resources::from_iter([(Resources::CPU, millicpus), (Resources::MEMORY, mebibytes << 20)])
}

/// A pod of the ReplicaSet `app`, with 1 MiB for each thousandth of a CPU.
pub(crate) fn app(name: &str, millicpus: i64) -> PodShape {
    PodShape {
        namespace: "shop".into(),
        labels: labels("app", name),
        owner: Some(Owner { kind: "ReplicaSet".into(), name: name.into() }),
        requests: resources(millicpus, millicpus),
        ..PodShape::default()
    }
}

pub(crate) fn labels(key: &str, value: &str) -> Labels {
    Labels::from([(key.to_owned(), value.to_owned())])
}

pub(crate) fn selector(app: &str) -> Option<Selector> {
    Some(Selector(vec![Requirement::equals("app", app)]))
}

pub(crate) fn term(app: &str, key: &str) -> PodTerm {
    PodTerm { selector: selector(app), namespaces: vec!["shop".into()], topology_key: key.into(), ..PodTerm::default() }
}

pub(crate) fn spread(app: &str, key: &str) -> Spread {
    Spread {
        topology_key: key.into(),
        max_skew: 1,
        hard: true,
        selector: selector(app),
        min_domains: 1,
        honour_affinity: true,
        honour_taints: false,
    }
}

pub(crate) fn key(name: &str) -> Key {
    Key::new("shop", name)
}

impl Fixture {
    /// The pool `general`, with three sizes.
    pub(crate) fn new() -> Self {
        let mut fixture = Self::default();
        fixture.size("small", 100_000, resources(2_000, 4_096));
        fixture.size("medium", 180_000, resources(4_000, 8_192));
        fixture.size("large", 340_000, resources(8_000, 16_384));
        fixture.pool("general");
        fixture
    }

    pub(crate) fn size(&mut self, name: &str, millionths: i64, mut allocatable: Resources) {
        allocatable.set(Resources::PODS, 110);
        let price = Some(Money::from_millionths(millionths));
        let size = Size { name: name.into(), price, allocatable, ..Size::default() };
        self.cluster.catalogs.entry("prices".into()).or_default().sizes.push(size);
    }

    pub(crate) fn pool(&mut self, name: &str) -> &mut Pool {
        let new = || Arc::new(Pool { name: name.into(), ..Pool::default() });
        Arc::make_mut(self.cluster.pools.entry(name.into()).or_insert_with(new))
    }

    /// Replaces the pools with one for each zone, named after it.
    pub(crate) fn zones(&mut self, zones: &[&str]) {
        self.cluster.pools.clear();
        zones.iter().for_each(|zone| self.pool(zone).labels = labels(ZONE, zone));
    }

    pub(crate) fn node(&mut self, name: &str, pool: &str, size: &str) -> &mut Node {
        let mut sizes = self.cluster.catalogs.values().flat_map(|catalog| &catalog.sizes);
        let allocatable = sizes.find(|known| known.name == size).expect("a known size").allocatable.clone();
        let pool = &self.cluster.pools[pool];
        let mut labels = pool.labels.clone();
        let usual = [(keys::HOSTNAME, name), (keys::POOL, &pool.name), (keys::SIZE, size)];
        labels.extend(usual.map(|(key, value)| (key.to_owned(), value.to_owned())));
        let node = Node { name: name.into(), labels, taints: pool.taints.clone(), allocatable, ..Node::default() };
        Arc::make_mut(self.cluster.nodes.entry(name.into()).insert_entry(Arc::new(node)).into_mut())
    }

    pub(crate) fn add(&mut self, pod: Pod, shape: &PodShape) {
        if let Some(id) = shape.owner_key() {
            self.cluster
                .workloads
                .entry(id.clone())
                .or_insert(Workload { assumed: true, ..Workload::new(id, 0) })
                .desired += 1;
        }
        self.cluster.insert_pod(pod, shape.clone());
    }

    /// Adds pending replicas, named `app-0` and on.
    pub(crate) fn add_pending(&mut self, count: usize, shape: &PodShape) {
        self.replicas(count, shape, &Placement::Waiting { since: Timestamp(0) });
    }

    pub(crate) fn add_running(&mut self, count: usize, shape: &PodShape, node: &str) {
        self.replicas(count, shape, &Placement::Bound { node: node.into() });
    }

    fn replicas(&mut self, count: usize, shape: &PodShape, placement: &Placement) {
        let app = &shape.labels["app"];
        let name = |index: usize| Key::new(&shape.namespace, &format!("{app}-{index}"));
        let known = shape.owner_key().and_then(|id| self.cluster.workloads.get(&id));
        let mut next = known.map_or(0, |workload| workload.desired as usize);
        for _ in 0..count {
            while self.cluster.pod(&name(next)).is_some() {
                next += 1;
            }
            self.add(Pod { key: name(next), placement: placement.clone(), ready: true, ..Pod::default() }, shape);
        }
    }

    pub(crate) fn edit_pod(&mut self, key: &Key, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.cluster.pod(key).expect("a known pod").clone();
        edit(&mut pod);
        self.cluster.insert(Object::Pod(Arc::new(pod)));
    }

    pub(crate) fn snapshot(&self) -> Snapshot<'_> {
        Snapshot::new(&self.cluster, &CloudInventory::default(), Timestamp(0))
    }
}

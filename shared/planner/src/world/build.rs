//! Builds a `World` from a snapshot: its node infos and pod classes.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use loadline_types::{
    AttachLimits, Cluster, Host, Key, Labels, Phase, PlainLoad, Pod, PodRole, PodShape, Pool, Resources, ShapeId,
    Snapshot,
};

use super::{
    CPU, Dimensions, MEMORY, Mobility, NodeInfo, NodeView, PodClass, PodInfo, Storage, Topology, World, storage,
    topology,
};

static NO_LIMITS: AttachLimits = AttachLimits::new();

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct PodClassKey<'a> {
    shape: ShapeId,
    terminating: bool,
    not_on_running: bool,
    assumed: Option<&'a Resources>,
    own_labels: Labels,
    storage: Storage<'a>,
}

impl PodClassKey<'_> {
    /// A fast check that this is the key of a pod that is not movable. It may give a false negative.
    fn matches_cheaply(&self, pod: &Pod) -> bool {
        (self.shape, self.terminating, self.not_on_running) == (pod.shape, pod.is_terminating_or_released(), false)
            && (self.own_labels.is_empty() && pod.own_labels.is_empty())
            && (pod.claims.is_empty() && self.storage == Storage::default())
    }
}

impl<'a> World<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>, node_view: NodeView, mobility: impl Fn(&Pod) -> Mobility) -> Self {
        Self::of_pods(snapshot, node_view, &mut snapshot.cluster.pods(), &mobility)
    }

    /// For a call that places only `unbound` pods. Of the running pods, it visits those that can matter to them by more
    /// than their requests. The others are in `background`.
    pub(crate) fn for_unbound(
        snapshot: &'a Snapshot<'a>,
        unbound: &[Key],
        mobility: impl Fn(&Pod) -> Mobility,
    ) -> Self {
        let cluster = snapshot.cluster;
        // Looking up an eighth of the pods takes longer than visiting them all.
        let are_few = unbound.len() <= 100 + cluster.pods().len() / 8;
        let Some(namespaces) = are_few.then(|| topology::selected_namespaces(cluster, unbound)).flatten() else {
            return Self::new(snapshot, NodeView::Started, mobility);
        };
        let mut pods: Vec<&Pod> =
            cluster.pods_not_plain().filter(|pod| !namespaces.contains(pod.key.namespace())).collect();
        pods.extend(namespaces.iter().flat_map(|namespace| cluster.pods_in(namespace)));
        pods.sort_by_key(|pod| &pod.key);
        let mut world = Self::of_pods(snapshot, NodeView::Started, &mut pods.into_iter(), &mobility);
        world.background = vec![PlainLoad::default(); world.hosts()];
        for (node, load) in cluster.plain_loads() {
            world.host(node).into_iter().for_each(|host| world.background[host] = *load);
        }
        for PodInfo { pod, bound_host, class, .. } in &world.pods {
            if let Some((host, load)) = bound_host.zip(PlainLoad::of(pod, world.classes[*class].shape)) {
                world.background[host].add(load, -1);
            }
        }
        world
    }

    /// `own_pods` are in key order. It is not generic, as it is large and has many callers.
    fn of_pods(
        snapshot: &'a Snapshot<'a>,
        node_view: NodeView,
        own_pods: &mut dyn ExactSizeIterator<Item = &'a Pod>,
        mobility: &dyn Fn(&Pod) -> Mobility,
    ) -> Self {
        let cluster = snapshot.cluster;
        let pools: Vec<&Pool> = cluster.pools.values().map(AsRef::as_ref).collect();
        let pool = |name: &String| pools.binary_search_by(|pool| pool.name.cmp(name)).ok();
        let hosts = snapshot.hosts.iter().map(|host| NodeInfo {
            pool: host.member.as_ref().and_then(|member| pool(&member.pool)),
            price: host.member.as_ref().and_then(|member| member.price).map(|price| price.millionths()),
            ..node_info_of(cluster, host, node_view)
        });
        let offers =
            snapshot.offers.iter().map(|offer| NodeInfo { pool: pool(&offer.pool), ..NodeInfo::of_offer(offer) });
        let mut node_infos: Vec<NodeInfo> = hosts.chain(offers).collect();
        let dimensions = Dimensions::new(cluster, &node_infos);
        for node_info in &mut node_infos {
            node_info.pool_name = node_info.pool.map(|pool| pools[pool].name.as_str());
            node_info.capacity = dimensions.capacity(node_info);
            node_info.tenant = node_info.tenant.or_else(|| pools[node_info.pool?].tenant.as_deref());
        }
        let mut world = Self {
            snapshot,
            node_view,
            dimensions,
            node_infos,
            pools,
            classes: Vec::new(),
            pods: Vec::with_capacity(own_pods.len()),
            background: Vec::new(),
            topology: Topology::default(),
            replicas: OnceCell::new(),
            host_by_name: snapshot
                .hosts
                .iter()
                .enumerate()
                .map(|(index, host)| (host.node.name.as_str(), index))
                .collect(),
            filter_cache: Vec::new(),
        };
        world.add_pods(own_pods, mobility);
        if node_view == NodeView::Started {
            world.add_daemons();
        }
        world.topology = topology::compile(cluster, &world.node_infos, &mut world.classes);
        world.assign_filter_groups();
        world
    }

    fn add_pods(&mut self, pods: impl Iterator<Item = &'a Pod>, mobility: impl Fn(&Pod) -> Mobility) {
        let cluster = self.snapshot.cluster;
        let claims = storage::Claims::new(cluster);
        let selected = topology::selected_keys(cluster);
        let (mut known, mut templates) = (BTreeMap::new(), BTreeMap::new());
        let mut last: Option<(PodClassKey, usize)> = None;
        for pod in pods {
            let mobility = mobility(pod);
            let bound_host = pod.node().and_then(|name| self.host(name));
            // Replicas follow one another in key order, and most differ only in their node.
            if let Some((_, class)) =
                last.as_ref().filter(|(key, _)| mobility == Mobility::Fixed && key.matches_cheaply(pod))
            {
                self.pods.push(PodInfo { pod, bound_host, class: *class, bound_class: *class });
                continue;
            }
            let Some(shape) = cluster.shape(pod.shape) else { continue };
            let own_labels = pod.own_labels.iter().filter(|(key, _)| selected.contains(key.as_str()));
            let key = PodClassKey {
                shape: pod.shape,
                terminating: pod.is_terminating_or_released(),
                not_on_running: mobility == Mobility::NotOnRunning,
                assumed: None,
                own_labels: own_labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
                storage: if pod.claims.is_empty() {
                    Storage::default()
                } else {
                    claims.storage_of(pod, self.node_view)
                },
            };
            let assumed = bound_host.filter(|_| mobility != Mobility::Fixed).and_then(|host| {
                let template = *templates.entry(pod.shape).or_insert_with(|| larger_template(cluster, shape));
                template.or_else(|| Some(&self.scale_down(host).filter(|_| requests_nothing(shape))?.assumed_requests))
            });
            let moved = assumed.map(|_| self.intern(&mut known, &PodClassKey { assumed, ..key.clone() }, shape));
            let bound_class = match &last {
                Some((previous, class)) if *previous == key => *class,
                _ => self.intern(&mut known, &key, shape),
            };
            last = Some((key, bound_class));
            let class = moved.unwrap_or(bound_class);
            self.classes[class].movable |= mobility != Mobility::Fixed;
            self.pods.push(PodInfo { pod, bound_host, class, bound_class });
        }
    }

    fn intern(
        &mut self,
        known: &mut BTreeMap<PodClassKey<'a>, usize>,
        key: &PodClassKey<'a>,
        shape: &'a PodShape,
    ) -> usize {
        if let Some(class) = known.get(key) {
            return *class;
        }
        let mut demand = self.dimensions.demand(&shape.requests, &key.storage);
        if let Some(assumed) = key.assumed {
            demand[CPU] = demand[CPU].max(assumed.get(Resources::CPU));
            demand[MEMORY] = demand[MEMORY].max(assumed.get(Resources::MEMORY));
        }
        let PodClassKey { terminating, not_on_running, own_labels, storage, .. } = key.clone();
        self.classes.push(PodClass {
            unsupported: self.snapshot.cluster.why_unsupported(shape),
            terminating,
            not_on_running,
            own_labels,
            storage,
            ..PodClass::new(shape, demand)
        });
        known.insert(key.clone(), self.classes.len() - 1);
        self.classes.len() - 1
    }

    fn assign_filter_groups(&mut self) {
        let cluster = self.snapshot.cluster;
        let owners: BTreeSet<_> = self.pools.iter().filter_map(|pool| Some(&cluster.owner_of(pool)?.id)).collect();
        let dedicated = !owners.is_empty() || self.node_infos.iter().any(|node_info| node_info.tenant.is_some());
        let mut filter_groups = BTreeMap::new();
        for class in self.classes.iter_mut().filter(|class| class.movable) {
            let PodShape { node_selector, node_affinity, tolerations, .. } = class.shape;
            let tenant = dedicated.then(|| cluster.tenant_of(class.shape));
            class.confined = class.shape.tenant_scheduled && tenant.is_some_and(|tenant| owners.contains(tenant));
            let key = (
                node_selector,
                node_affinity,
                tolerations,
                class.storage.topologies.clone(),
                class.not_on_running,
                tenant,
                class.confined,
            );
            let next = filter_groups.len();
            class.filter_group = *filter_groups.entry(key).or_insert(next);
        }
        self.filter_cache.resize_with(filter_groups.len(), OnceCell::new);
    }
}

fn node_info_of<'a>(cluster: &'a Cluster, host: &'a Host, node_view: NodeView) -> NodeInfo<'a> {
    match cluster.nodes.get(&host.node.name).filter(|_| node_view == NodeView::Now && host.phase == Phase::Starting) {
        Some(node) => {
            let limits = cluster.node_drivers.get(&node.name).map_or(&NO_LIMITS, |drivers| &drivers.limits);
            NodeInfo::of_node(node, limits, host.phase)
        }
        None => NodeInfo::of_node(&host.node, &host.attach_limits, host.phase),
    }
}

/// A pod that was resized in place comes back with what its owner's template asks for.
fn larger_template<'a>(cluster: &'a Cluster, shape: &PodShape) -> Option<&'a Resources> {
    let template = &cluster.workloads.get(&shape.owner_key()?)?.requests;
    template.iter().any(|(name, amount)| amount > shape.requests.get(name)).then_some(template)
}

fn requests_nothing(shape: &PodShape) -> bool {
    shape.role == PodRole::Workload && [Resources::CPU, Resources::MEMORY].iter().all(|it| shape.requests.get(it) == 0)
}

//! Demands and headroom as one kind of request, and the placeholder pods that the planner fits for them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{Demand, HeadroomEntry, Room};
use crate::{
    CloudInventory, Cluster, Key, Labels, NodeTerm, Object, Operator, Owner, Placement, Pod, PodShape, Pool,
    Requirement, Resources, ShapeId, Timestamp, Toleration, keys, tenant::TenantId,
};

/// No namespace has a colon in its name, so no real pod is mistaken for a placeholder, and no PDB covers one.
const PLACEHOLDER_PREFIX: &str = "room:";

#[derive(Clone, Debug)]
pub struct CapacityRequest<'a> {
    pub key: Key,
    pub namespace: Option<&'a str>,
    pub room: &'a Room,
    /// For headroom: the pool that it must be in.
    pub pool: Option<&'a Pool>,
    /// For headroom that names no namespace: the tenant whose pool it is.
    tenant: Option<&'a TenantId>,
    pub from: Timestamp,
    /// When its window next opens or closes, or its demand ends.
    pub changes: Option<Timestamp>,
    /// Nobody has asked for this room: the pool's history suggests it.
    pub is_forecast: bool,
}

impl<'a> From<&'a Demand> for CapacityRequest<'a> {
    fn from(demand: &'a Demand) -> Self {
        let Demand { key, room, from, until, .. } = demand;
        Self {
            key: key.clone(),
            namespace: Some(key.namespace()),
            room,
            pool: None,
            tenant: None,
            from: *from,
            changes: Some(*until),
            is_forecast: false,
        }
    }
}

impl<'a> CapacityRequest<'a> {
    /// Every entry of every pool's `headroom`. An entry whose window is closed starts when the window next opens.
    pub fn headroom(cluster: &'a Cluster, now: Timestamp) -> impl Iterator<Item = Self> {
        let entries = |pool: &'a Arc<Pool>| pool.headroom.iter().enumerate().map(move |entry| (pool.as_ref(), entry));
        cluster.pools.values().flat_map(entries).filter_map(move |(pool, (index, entry))| {
            let (from, changes) = match &entry.window {
                None => (Timestamp(0), None),
                Some(window) if window.is_open(now) => (Timestamp(0), window.next_end(now)),
                Some(window) => window.next_start(now).map(|start| (start, Some(start)))?,
            };
            let (key, namespace) = (HeadroomEntry::key(&pool.name, index), entry.namespace.as_deref());
            let tenant = cluster.owner_of(pool).filter(|_| namespace.is_none()).map(|owner| &owner.id);
            Some(Self {
                key,
                namespace,
                room: &entry.room,
                pool: Some(pool),
                tenant,
                from,
                changes,
                is_forecast: false,
            })
        })
    }

    /// The room that a pool's forecast asks for now.
    pub fn forecast(cluster: &'a Cluster, pool: &'a Pool, room: &'a Room) -> Self {
        let key = Key::new(&format!("pool:{}", pool.name), "forecast");
        let tenant = cluster.owner_of(pool).map(|owner| &owner.id);
        Self {
            key,
            namespace: None,
            room,
            pool: Some(pool),
            tenant,
            from: Timestamp(0),
            changes: None,
            is_forecast: true,
        }
    }

    /// For each request, how many of its pods do not exist yet. A pod behind a scheduling gate gets no node, so it does
    /// not count.
    pub fn missing(requests: &[Self], cluster: &Cluster) -> Vec<u32> {
        let selectors = requests.iter().filter_map(|request| request.room.selector.as_ref());
        let selected_keys: BTreeSet<&String> =
            selectors.flat_map(|selector| &selector.0).map(|rule| &rule.key).collect();
        let mut pod_counts: BTreeMap<(ShapeId, Labels), u32> = BTreeMap::new();
        if requests.iter().any(|request| request.room.selector.is_some()) {
            for pod in cluster.pods().filter(|pod| pod.placement != Placement::Gated) {
                let own = pod.own_labels.iter().filter(|(key, _)| selected_keys.contains(key));
                *pod_counts
                    .entry((pod.shape, own.map(|(key, value)| (key.clone(), value.clone())).collect()))
                    .or_default() += 1;
            }
        }
        let mut groups: BTreeMap<Option<&str>, Vec<(&Labels, &Labels, u32)>> = BTreeMap::new();
        for ((shape, own), pods) in &pod_counts {
            let Some(shape) = cluster.shape(*shape) else { continue };
            for namespace in [Some(shape.namespace.as_str()), None] {
                groups.entry(namespace).or_default().push((&shape.labels, own, *pods));
            }
        }
        let missing = |request: &Self| {
            let Some(selector) = &request.room.selector else { return request.room.count };
            let candidates = groups.get(&request.namespace).into_iter().flatten();
            let matching = candidates.filter(|(shared, own, _)| selector.matches_pod(shared, own));
            matching.fold(request.room.count, |left, (.., pods)| left.saturating_sub(*pods))
        };
        requests.iter().map(missing).collect()
    }

    /// The shape of the request's placeholder pods.
    pub fn shape(&self, inventory: &CloudInventory) -> PodShape {
        let tolerating = |key: &str| Toleration { key: Some(key.to_owned()), value: None, effect: None };
        let mut tolerations = self.room.tolerations.clone();
        // The webhook adds this toleration to real pods. The planner still keeps a pod out of other tenants' pools.
        tolerations.push(tolerating(keys::TENANT));
        // As Kubernetes' ExtendedResourceToleration does for a real pod.
        let devices = self.room.requests.iter().filter(|(name, _)| Resources::is_extended(name));
        tolerations.extend(devices.map(|(name, _)| tolerating(name)));
        if let Some(pool) = self.pool {
            let adopted = pool
                .adopt
                .iter()
                .filter_map(|name| inventory.node_pools.get(name))
                .flat_map(|node_pool| &node_pool.taints);
            tolerations.extend(pool.taints.iter().chain(adopted).map(|taint| tolerating(&taint.key)));
        }
        PodShape {
            namespace: self.namespace.unwrap_or_default().to_owned(),
            owner: Some(Owner { kind: "Demand".to_owned(), name: PLACEHOLDER_PREFIX.to_owned() }),
            safe_to_evict: true,
            tenant: self.tenant.cloned(),
            requests: self.room.requests.clone(),
            node_selector: self.room.node_selector.clone(),
            node_affinity: self.pool.map(|pool| node_affinity_for(pool, inventory)),
            tolerations,
            ..PodShape::default()
        }
    }
}

/// The nodes of an adopted node pool do not carry the label of their `CapacityPool`.
fn node_affinity_for(pool: &Pool, inventory: &CloudInventory) -> Vec<NodeTerm> {
    let adopted = inventory.capabilities.pool_label.clone().filter(|_| !pool.adopt.is_empty());
    let adopted = adopted.map(|key| Requirement { key, operator: Operator::In, values: pool.adopt.clone() });
    let key = if inventory.capabilities.adopts_only { keys::MEMBER_OF } else { keys::POOL };
    let rules = [Requirement::equals(key, &pool.name)].into_iter().chain(adopted);
    rules.map(|rule| NodeTerm { labels: vec![rule], name: Vec::new() }).collect()
}

impl Cluster {
    /// Adds pending placeholder pods for the request of this index. Call it only on a copy of the cluster, to plan on.
    pub fn add_placeholder_pods(&mut self, request_index: usize, shape: PodShape, count: u32) -> Vec<Key> {
        let id = shape.id();
        self.insert_shape(id, Arc::new(shape));
        let namespace = format!("{PLACEHOLDER_PREFIX}{request_index}");
        let keys: Vec<Key> = (0..count).map(|index| Key::new(&namespace, &index.to_string())).collect();
        for key in &keys {
            let placement = Placement::Waiting { since: Timestamp(0) };
            self.insert(Object::Pod(Arc::new(Pod { key: key.clone(), shape: id, placement, ..Pod::default() })));
        }
        keys
    }
}

impl Key {
    /// For a placeholder pod, the index of its request.
    pub fn placeholder_for(&self) -> Option<usize> {
        self.namespace().strip_prefix(PLACEHOLDER_PREFIX)?.parse().ok()
    }
}

//! A snapshot, indexed for one question. Nothing here changes while the planner searches.

mod kind;
mod site;
mod storage;
mod topology;

use std::{
    cell::{Cell, OnceCell},
    collections::{BTreeMap, BTreeSet, HashMap},
};

use loadline_types::{
    AttachLimits, Cluster, DaemonSet, Host, Key, Labels, Phase, Pod, PodRole, Pool, Resources, ScaleDown, Shape,
    ShapeId, Snapshot,
};

use crate::{Rule, layout::apart::Replicas};

pub(crate) use self::{
    kind::{CPU, Dimensions, MEMORY, PODS, PodClass},
    site::NodeInfo,
    storage::Storage,
    topology::{Check, Test, Topology},
};

static NO_LIMITS: AttachLimits = AttachLimits::new();

/// Whether a pod may be given a node in this question.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Stays,
    Moves,
    /// The scheduler has refused it the room on running nodes.
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Moment {
    /// Nodes as the scheduler sees them.
    Now,
    /// Nodes as they will be once they have started, with their DaemonSets.
    Started,
}

pub(crate) struct Entry<'a> {
    pub pod: &'a Pod,
    /// The host that it is bound to.
    pub home: Option<usize>,
    /// Its kind wherever the planner puts it.
    pub kind: usize,
    /// Its kind at home, which differs only if it would come back with other requests, or some are assumed for it.
    pub kind_at_home: usize,
}

/// Which sites admit one class of pods, worked out as asked.
type Verdicts = OnceCell<Vec<Cell<Option<Option<Rule>>>>>;

pub(crate) struct World<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub moment: Moment,
    pub dimensions: Dimensions<'a>,
    /// The hosts, then the offers.
    pub sites: Vec<NodeInfo<'a>>,
    pub pools: Vec<&'a Pool>,
    pub kinds: Vec<PodClass<'a>>,
    /// In key order.
    pub pods: Vec<Entry<'a>>,
    pub topology: Topology<'a>,
    /// Worked out only for a question that moves pods.
    pub replicas: OnceCell<Replicas>,
    /// Only ever looked up, so its order cannot show.
    host_by_name: HashMap<&'a str, usize>,
    verdicts: Vec<Verdicts>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct PodClassKey<'a> {
    shape: ShapeId,
    terminating: bool,
    refused: bool,
    assumed: Option<&'a Resources>,
    own_labels: Labels,
    storage: Storage<'a>,
}

impl PodClassKey<'_> {
    /// Whether it is the key of this pod, which stays, where that takes no work to tell.
    fn is_plainly(&self, pod: &Pod) -> bool {
        (self.shape, self.terminating, self.refused) == (pod.shape, pod.is_ending(), false)
            && (self.own_labels.is_empty() && pod.own_labels.is_empty())
            && (pod.claims.is_empty() && self.storage == Storage::default())
    }
}

impl<'a> World<'a> {
    pub(crate) fn new(snapshot: &'a Snapshot<'a>, moment: Moment, part: impl Fn(&Pod) -> Part) -> Self {
        let cluster = snapshot.cluster;
        let pools: Vec<&Pool> = cluster.pools.values().map(AsRef::as_ref).collect();
        let pool = |name: &String| pools.binary_search_by(|pool| pool.name.cmp(name)).ok();
        let hosts = snapshot.hosts.iter().map(|host| NodeInfo {
            pool: host.member.as_ref().and_then(|member| pool(&member.pool)),
            price: host.member.as_ref().and_then(|member| member.price).map(|price| price.millionths()),
            ..site_of(cluster, host, moment)
        });
        let offers =
            snapshot.offers.iter().map(|offer| NodeInfo { pool: pool(&offer.pool), ..NodeInfo::of_offer(offer) });
        let mut sites: Vec<NodeInfo> = hosts.chain(offers).collect();
        let dimensions = Dimensions::new(cluster, &sites);
        for site in &mut sites {
            site.capacity = dimensions.capacity(site);
            site.tenant = site.tenant.or_else(|| pools[site.pool?].tenant.as_deref());
        }
        let mut world = Self {
            snapshot,
            moment,
            dimensions,
            sites,
            pools,
            kinds: Vec::new(),
            pods: Vec::with_capacity(cluster.pods().len()),
            topology: Topology::default(),
            replicas: OnceCell::new(),
            host_by_name: snapshot.hosts.iter().enumerate().map(|(at, host)| (host.node.name.as_str(), at)).collect(),
            verdicts: Vec::new(),
        };
        world.add_pods(part);
        if moment == Moment::Started {
            world.add_daemons();
        }
        world.topology = topology::compile(cluster, &world.sites, &mut world.kinds);
        world.classify();
        world
    }

    fn add_pods(&mut self, part: impl Fn(&Pod) -> Part) {
        let cluster = self.snapshot.cluster;
        let claims = storage::Claims::new(cluster);
        let selected = topology::selected_keys(cluster);
        let (mut known, mut templates) = (BTreeMap::new(), BTreeMap::new());
        let mut last: Option<(PodClassKey, usize)> = None;
        for pod in cluster.pods() {
            let part = part(pod);
            let home = pod.node().and_then(|name| self.host(name));
            // Replicas follow one another in key order, and most differ only in their node.
            if let Some((_, kind)) = last.as_ref().filter(|(key, _)| part == Part::Stays && key.is_plainly(pod)) {
                self.pods.push(Entry { pod, home, kind: *kind, kind_at_home: *kind });
                continue;
            }
            let Some(shape) = cluster.shape(pod.shape) else { continue };
            let own_labels = pod.own_labels.iter().filter(|(key, _)| selected.contains(key.as_str()));
            let key = PodClassKey {
                shape: pod.shape,
                terminating: pod.is_ending(),
                refused: part == Part::Refused,
                assumed: None,
                own_labels: own_labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
                storage: if pod.claims.is_empty() { Storage::default() } else { claims.storage_of(pod, self.moment) },
            };
            let assumed = home.filter(|_| part != Part::Stays).and_then(|host| {
                let template = *templates.entry(pod.shape).or_insert_with(|| larger_template(cluster, shape));
                template.or_else(|| Some(&self.scale_down(host).filter(|_| requests_nothing(shape))?.assumed_requests))
            });
            let moved = assumed.map(|_| self.intern(&mut known, &PodClassKey { assumed, ..key.clone() }, shape));
            let kind_at_home = match &last {
                Some((previous, kind)) if *previous == key => *kind,
                _ => self.intern(&mut known, &key, shape),
            };
            last = Some((key, kind_at_home));
            let kind = moved.unwrap_or(kind_at_home);
            self.kinds[kind].movable |= part != Part::Stays;
            self.pods.push(Entry { pod, home, kind, kind_at_home });
        }
    }

    fn intern(
        &mut self,
        known: &mut BTreeMap<PodClassKey<'a>, usize>,
        key: &PodClassKey<'a>,
        shape: &'a Shape,
    ) -> usize {
        if let Some(kind) = known.get(key) {
            return *kind;
        }
        let mut demand = self.dimensions.demand(&shape.requests, &key.storage);
        if let Some(assumed) = key.assumed {
            demand[CPU] = demand[CPU].max(assumed.get(Resources::CPU));
            demand[MEMORY] = demand[MEMORY].max(assumed.get(Resources::MEMORY));
        }
        let PodClassKey { terminating, refused, own_labels, storage, .. } = key.clone();
        self.kinds.push(PodClass { terminating, refused, own_labels, storage, ..PodClass::new(shape, demand) });
        known.insert(key.clone(), self.kinds.len() - 1);
        self.kinds.len() - 1
    }

    /// Notes on each site the DaemonSet pods that it should have and lacks.
    fn add_daemons(&mut self) {
        let cluster = self.snapshot.cluster;
        let daemons: Vec<_> = self.pods.iter().filter(|it| self.kinds[it.kind].shape.role == PodRole::Daemon).collect();
        let later_labels = |site: &NodeInfo| {
            let is_new = matches!(site.phase, None | Some(Phase::Coming | Phase::Starting));
            let gained = self.snapshot.gained_labels.get(&self.pools[site.pool.filter(|_| is_new)?].name)?;
            Some(gained.clone().into_iter().chain(site.labels.clone()).collect())
        };
        let later: Vec<Option<Labels>> = self.sites.iter().map(later_labels).collect();
        let mut added = Vec::new();
        for set in cluster.daemon_sets.values() {
            let mut served = vec![false; self.sites.len()];
            let mut live: Option<Resources> = None;
            let mut seen = None;
            for entry in &daemons {
                let shape = self.kinds[entry.kind].shape;
                if !owns(set, shape) {
                    continue;
                }
                entry.home.into_iter().for_each(|host| served[host] = true);
                if seen != Some(entry.kind) && is_current(set, entry.pod, shape) {
                    live.get_or_insert_default().raise_to(&shape.requests);
                    seen = Some(entry.kind);
                }
            }
            let requests = live.as_ref().unwrap_or(&set.shape.requests);
            for ((site, later), _) in self.sites.iter_mut().zip(&later).zip(served).filter(|(_, served)| !served) {
                let admits = |labels| {
                    NodeInfo { labels, capacity: Vec::new(), daemons: Vec::new(), ..*site }
                        .refuses(&set.shape)
                        .is_none()
                };
                if admits(site.labels) || later.as_ref().is_some_and(admits) {
                    site.daemons.push(self.kinds.len() + added.len());
                }
            }
            added.push(PodClass::new(&set.shape, self.dimensions.demand(requests, &Storage::default())));
        }
        self.kinds.extend(added);
    }

    fn classify(&mut self) {
        let cluster = self.snapshot.cluster;
        let owners: BTreeSet<_> = self.pools.iter().filter_map(|pool| Some(&cluster.owner_of(pool)?.id)).collect();
        let dedicated = !owners.is_empty() || self.sites.iter().any(|site| site.tenant.is_some());
        let mut classes = BTreeMap::new();
        for kind in self.kinds.iter_mut().filter(|kind| kind.movable) {
            let Shape { node_selector, node_affinity, tolerations, .. } = kind.shape;
            let tenant = dedicated.then(|| cluster.tenant_of(kind.shape));
            kind.confined = kind.shape.tenant_scheduled && tenant.is_some_and(|tenant| owners.contains(tenant));
            let key = (
                node_selector,
                node_affinity,
                tolerations,
                kind.storage.reach.clone(),
                kind.refused,
                tenant,
                kind.confined,
            );
            let next = classes.len();
            kind.class = *classes.entry(key).or_insert(next);
        }
        self.verdicts.resize_with(classes.len(), OnceCell::new);
    }

    /// The rule, if any, that keeps a movable kind off a site whatever else runs there.
    pub(crate) fn refusal(&self, kind: &PodClass, site: usize) -> Option<Rule> {
        if kind.shape.unsupported.is_some() {
            return Some(Rule::CannotTell);
        }
        if kind.storage.problem.is_some() {
            return Some(Rule::Claim);
        }
        let verdict = &self.verdicts[kind.class].get_or_init(|| vec![Cell::new(None); self.sites.len()])[site];
        verdict.get().unwrap_or_else(|| {
            let site = &self.sites[site];
            let found = (site.refuses(kind.shape))
                .or_else(|| (!self.is_for(kind, site)).then_some(Rule::Tenant))
                .or_else(|| kind.storage.reach.iter().any(|reach| !reach.includes(site)).then_some(Rule::VolumeZone))
                .or_else(|| (kind.refused && site.phase == Some(Phase::Running)).then_some(Rule::CannotTell));
            verdict.set(Some(found));
            found
        })
    }

    /// Anyone can tolerate a tenant's taint, and must not get its nodes, or have it pay for new ones, by that.
    pub(crate) fn is_for(&self, kind: &PodClass, site: &NodeInfo) -> bool {
        let cluster = self.snapshot.cluster;
        let owns = |name| cluster.tenants.named(name).is_some_and(|owner| owner.id == *cluster.tenant_of(kind.shape));
        site.tenant.map_or(!kind.confined, owns)
    }

    pub(crate) fn hosts(&self) -> usize {
        self.snapshot.hosts.len()
    }

    /// The sites that are offers.
    pub(crate) fn offers(&self) -> std::ops::Range<usize> {
        self.hosts()..self.sites.len()
    }

    pub(crate) fn host(&self, name: &str) -> Option<usize> {
        self.host_by_name.get(name).copied()
    }

    pub(crate) fn pod(&self, key: &Key) -> Option<usize> {
        self.pods.binary_search_by(|entry| entry.pod.key.cmp(key)).ok()
    }

    pub(crate) fn key(&self, pod: usize) -> Key {
        self.pods[pod].pod.key.clone()
    }

    pub(crate) fn kind_of(&self, pod: usize) -> &PodClass<'a> {
        &self.kinds[self.pods[pod].kind]
    }

    pub(crate) fn scale_down(&self, site: usize) -> Option<&'a ScaleDown> {
        Some(&self.pools[self.sites[site].pool?].scale_down)
    }

    /// Under a limit, higher is served first. A pod that we would evict comes before all that wait.
    pub(crate) fn rank(&self, pod: usize) -> i32 {
        if self.pods[pod].home.is_some() { i32::MAX } else { self.kind_of(pod).shape.priority.min(i32::MAX - 1) }
    }

    /// Whether the pod needs a new node when its own goes.
    pub(crate) fn must_move(&self, pod: usize) -> bool {
        let kind = self.kind_of(pod);
        kind.shape.role == PodRole::Ordinary && !kind.terminating
    }

    /// Whether the tally has each node for a domain.
    pub(crate) fn is_per_node(&self, tally: usize) -> bool {
        self.topology.axes[self.topology.tallies[tally].axis].per_node
    }
}

/// One number to put pods in order of size: a CPU counts as about 4 GiB.
pub(crate) fn bulk<T: Copy + Into<i128>>(amounts: &[T]) -> i128 {
    (amounts[CPU].into() << 22) + amounts[MEMORY].into()
}

fn site_of<'a>(cluster: &'a Cluster, host: &'a Host, moment: Moment) -> NodeInfo<'a> {
    match cluster.nodes.get(&host.node.name).filter(|_| moment == Moment::Now && host.phase == Phase::Starting) {
        Some(node) => {
            let limits = cluster.node_drivers.get(&node.name).map_or(&NO_LIMITS, |drivers| &drivers.limits);
            NodeInfo::of_node(node, limits, host.phase)
        }
        None => NodeInfo::of_node(&host.node, &host.attach_limits, host.phase),
    }
}

/// A pod that was resized in place comes back with what its owner's template asks for.
fn larger_template<'a>(cluster: &'a Cluster, shape: &Shape) -> Option<&'a Resources> {
    let template = &cluster.workloads.get(&shape.owner_key()?)?.requests;
    template.iter().any(|(name, amount)| amount > shape.requests.get(name)).then_some(template)
}

fn requests_nothing(shape: &Shape) -> bool {
    shape.role == PodRole::Ordinary && [Resources::CPU, Resources::MEMORY].iter().all(|it| shape.requests.get(it) == 0)
}

fn owns(set: &DaemonSet, shape: &Shape) -> bool {
    shape.owner.as_ref().is_some_and(|owner| owner.name == set.key.name()) && shape.namespace == set.key.namespace()
}

fn is_current(set: &DaemonSet, pod: &Pod, shape: &Shape) -> bool {
    const GENERATION: &str = "pod-template-generation";
    let generation = pod.own_labels.get(GENERATION).or_else(|| shape.labels.get(GENERATION));
    set.generation.as_ref().zip(generation).is_none_or(|(wanted, found)| wanted == found)
}

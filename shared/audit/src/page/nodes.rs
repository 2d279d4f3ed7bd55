//! Each node as a bar, filled by its pods.

use std::collections::{BTreeMap, HashMap};

use loadline_state::{Stage, State};
use loadline_types::{Phase, PodRole, PodShape, Resources, Timestamp};
use serde::Serialize;

use crate::text::workload;

/// The workloads with the largest requests each get a colour, up to this many. The rest share the next colour.
const COLOURS: usize = 8;
const DAEMONS: usize = COLOURS + 1;
/// In a cluster with more pods than this, pods of one colour are drawn as one piece.
const MAX_SEPARATE_PODS: usize = 3_000;

#[derive(Serialize)]
pub(super) struct Fleet {
    /// Indexed by colour.
    workloads: [String; COLOURS],
    /// What pods ask for, in percent of all that the nodes have.
    cpu: i64,
    memory: i64,
    nodes: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    name: String,
    subject: Option<String>,
    pool: Option<String>,
    size: String,
    price: Option<String>,
    #[serde(rename = "standing")]
    status: &'static str,
    pods: usize,
    cpu: i64,
    memory: i64,
    /// Colours and thousandths, of whichever of CPU and memory is fuller.
    fill: Vec<(usize, i64)>,
}

fn amounts(resources: &Resources) -> [i128; 2] {
    [Resources::CPU, Resources::MEMORY].map(|name| resources.get(name).into())
}

fn share(part: i128, whole: i128, of: i128) -> i64 {
    (part * of).checked_div(whole).unwrap_or(0).min(of * 10) as i64
}

/// The workload that has each colour. One keeps its colour for as long as it has pods.
#[derive(Clone, Default)]
pub(super) struct Palette([String; COLOURS]);

impl Palette {
    /// Gives the free colours to the largest workloads that have none.
    pub(super) fn update(&mut self, state: &State) {
        let mut asked: BTreeMap<String, i128> = BTreeMap::new();
        for (_, shape, pods) in state.cluster.shapes().filter(|(_, shape, _)| shape.role == PodRole::Workload) {
            let [cpu, memory] = amounts(&shape.requests);
            // A core is taken to be worth 4Gi.
            *asked.entry(workload(shape)).or_default() += (cpu + (memory >> 22)) * i128::from(pods);
        }
        self.0.iter_mut().filter(|name| asked.remove(*name).is_none()).for_each(String::clear);
        let mut largest: Vec<(String, i128)> = asked.into_iter().collect();
        largest.sort_by_key(|(_, size)| -size);
        self.0.iter_mut().filter(|name| name.is_empty()).zip(largest).for_each(|(free, (name, _))| *free = name);
    }
}

impl Fleet {
    pub(super) fn of(state: &State, now: Timestamp, Palette(workloads): Palette) -> Self {
        let piece = |shape: &PodShape| {
            let own = workload(shape);
            let colour = workloads.iter().position(|name| *name == own).unwrap_or(COLOURS);
            (if shape.role == PodRole::Workload { colour } else { DAEMONS }, amounts(&shape.requests))
        };
        let pieces: HashMap<_, _> = state.cluster.shapes().map(|(id, shape, _)| (id, piece(shape))).collect();
        let mut by_node: HashMap<&str, Vec<(usize, [i128; 2])>> = HashMap::new();
        for (node, pod) in state.cluster.pods().filter_map(|pod| Some((pod.node()?, pod))) {
            by_node.entry(node).or_default().extend(pieces.get(&pod.shape));
        }

        let (snapshot, purchases) = state.projected_snapshot_with_purchases(now);
        let (mut asked, mut offered, mut nodes) = ([0; 2], [0; 2], Vec::new());
        for (index, host) in snapshot.hosts.iter().enumerate() {
            let name = &host.node.name;
            let mut pods = by_node.remove(name.as_str()).unwrap_or_default();
            pods.extend(host.reserved.iter().filter_map(|key| pieces.get(&state.cluster.pod(key)?.shape)));
            pods.sort_by_key(|(colour, _)| (*colour != DAEMONS, *colour));
            let room = amounts(&host.node.allocatable);
            let used = [0, 1].map(|at| pods.iter().map(|(_, amounts)| amounts[at]).sum::<i128>());
            let purchase = purchases.get(&index).and_then(|id| state.purchases().get(id));
            let is_imagined = host.phase == Phase::Coming && purchase.is_some_and(|it| it.stage == Stage::WouldDo);
            if !is_imagined {
                (asked, offered) = ([0, 1].map(|at| asked[at] + used[at]), [0, 1].map(|at| offered[at] + room[at]));
            }
            let [cpu, memory] = [0, 1].map(|at| share(used[at], room[at], 100));
            let fuller = usize::from(memory > cpu);
            let apart = state.cluster.pods().len() <= MAX_SEPARATE_PODS;
            let fill = pods.chunk_by(|pod, other| !apart && pod.0 == other.0).map(|run| {
                (run[0].0, share(run.iter().map(|(_, amounts)| amounts[fuller]).sum(), room[fuller], 1_000))
            });
            let status = match host.phase {
                _ if is_imagined => "would buy",
                _ if state.would_remove().contains_key(name) => "would remove",
                Phase::Coming | Phase::Starting => "arriving",
                Phase::Leaving => "leaving",
                Phase::Down => "sick",
                Phase::Running if state.health_problem(name).is_some() => "sick",
                Phase::Running if state.unneeded().contains_key(name) => "unneeded",
                Phase::Running => "running",
            };
            let node = state.cluster.nodes.contains_key(name).then(|| format!("node/{name}"));
            let member = host.member.as_ref();
            let size = member.map(|it| it.size.as_str()).or(state.inventory.size_of(&host.node)).unwrap_or_default();
            nodes.push(Bar {
                name: name.clone(),
                subject: node.or_else(|| purchases.get(&index).map(|id| format!("purchase/{}", id.0))),
                pool: member.map(|member| member.pool.clone()),
                size: size.to_owned(),
                price: snapshot.sizes.get(size).and_then(|size| size.price).map(|price| price.to_string()),
                status,
                pods: pods.len(),
                cpu,
                memory,
                fill: fill.filter(|(_, share)| *share > 0).collect(),
            });
        }
        let [cpu, memory] = [0, 1].map(|at| share(asked[at], offered[at], 100));
        Self { workloads, cpu, memory, nodes }
    }
}

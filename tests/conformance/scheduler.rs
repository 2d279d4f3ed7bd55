//! Puts the same pods and nodes to the planner and to kube-scheduler.

use std::collections::{BTreeMap, BTreeSet};

use loadline_manifests::Reader;
use loadline_planner::{Misfit, Rule};
use loadline_types::{CloudInventory, Cluster, Key, Snapshot, Timestamp};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    plane::{Plane, for_all, name, pick, until, with_plane},
    probe::{Feature, Probe, REPEATABLE},
    world::{Furniture, World, cluster_wide, object},
};

/// `LOADLINE_SEED` draws other pairs, which must agree too but need not cover every rule as well.
const SEED: u64 = 1;
const WORLDS: usize = 64;
/// In each, every world gets one probe, which is then deleted.
const ROUNDS: usize = 38;

#[test]
fn the_planner_and_the_scheduler_agree_on_every_pod_and_node() {
    with_plane(async |plane| {
        let seed = std::env::var("LOADLINE_SEED").map_or(SEED, |seed| seed.parse().unwrap());
        let random = &mut StdRng::seed_from_u64(seed);
        build_worlds(plane, random).await;
        let cluster = loadline_kube::list_all(plane.control.client()).await.unwrap();

        let mut tally = Tally::default();
        for round in 0..ROUNDS {
            pass_the_baton(plane, round).await;
            let probes: Vec<_> =
                (0..WORLDS).map(|world| Probe::new(World(world), round, features(round, random), random)).collect();
            let pods = for_all(&probes, async |probe| plane.create(&probe.pod).await).await;
            let planned = ask_planner(&cluster, &probes, &pods);
            let scheduled = until("the scheduler has answered", async || ask_scheduler(plane, round).await).await;
            for (probe, planned) in probes.iter().zip(planned) {
                tally.add(probe, planned, &scheduled[namespace(&probe.pod)]);
            }
            for_all(&pods, async |pod| plane.delete(pod, 0).await).await;
        }
        tally.check_agreement();
        if seed == SEED {
            tally.check_coverage();
        }
    });
}

fn features(round: usize, random: &mut StdRng) -> Vec<Feature> {
    if round == ROUNDS - 1 {
        return vec![Feature::LateVolume];
    }
    let mut features = vec![pick(random, &REPEATABLE)];
    if random.random_bool(0.12) {
        features.extend((0..random.random_range(1..=2)).map(|_| pick(random, &REPEATABLE)));
    } else if features == [Feature::Spread] && random.random_bool(0.4) {
        // These decide which nodes a spread counts.
        features.push(pick(random, &[Feature::Taint, Feature::NodeSelector, Feature::NodeAffinity]));
    }
    features
}

fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"].as_str().unwrap()
}

async fn build_worlds(plane: &Plane, random: &mut StdRng) {
    let mut all = Furniture { settings: cluster_wide(), ..Furniture::default() };
    (0..WORLDS).for_each(|world| World(world).furnish(random, &mut all));
    let create = async |objects: &[Value]| for_all(objects, async |object| plane.create(object).await).await;
    create(&all.settings).await;
    create(&all.nodes).await;
    // The API server gives each new node a not-ready taint.
    for_all(&all.nodes, async |node| plane.patch(node, &json!({ "spec": node["spec"] })).await).await;
    create(&all.volumes).await;
    create(&all.claims).await;
    create(&all.pods).await;
    for_all(&all.finished, async |pod| plane.patch(pod, &json!({ "status": { "phase": "Succeeded" } })).await).await;
    for_all(&all.terminating, async |pod| plane.delete(pod, 3_600).await).await;
    until("the claims are bound", async || {
        let claims = plane.list("v1", "PersistentVolumeClaim", "binds").await;
        let bound = claims.iter().filter(|claim| claim["status"]["phase"] == "Bound").count();
        (bound == all.claims.iter().filter(|claim| claim["spec"].get("volumeName").is_some()).count()).then_some(())
    })
    .await;
    for nominee in create(&all.nominees).await {
        until("a pod is nominated", async || plane.get(&nominee).await["status"].get("nominatedNodeName").map(drop))
            .await;
    }

    let world = World(WORLDS);
    plane.create(&object("v1", "Namespace", &world.own("main"), json!({}))).await;
    let node = json!({
        "metadata": { "labels": { "world": world.own("nodes") } },
        "status": { "allocatable": { "pods": 1, crate::world::slot(0): 1 }, "conditions": [{ "type": "Ready", "status": "True" }] },
    });
    plane.create(&object("v1", "Node", &world.own(0), node)).await;
}

/// The scheduler learns of deletions in order. Once it gives away the last baton's room, it knows of all before.
async fn pass_the_baton(plane: &Plane, round: usize) {
    let baton = |round: usize| World(WORLDS).aimed_pod(&format!("baton-{round}"), 0);
    if let Some(last) = round.checked_sub(1) {
        plane.delete(&baton(last), 0).await;
    }
    let baton = plane.create(&baton(round)).await;
    until("the baton is bound", async || plane.get(&baton).await["spec"].get("nodeName").map(drop)).await;
}

/// Converts the pods as the API server returned them.
fn ask_planner(cluster: &Cluster, probes: &[Probe], pods: &[Value]) -> Vec<Result<(), Misfit>> {
    let mut reader = Reader::default();
    reader.read("probes", json!(pods).to_string().as_bytes()).unwrap();
    let (converted, mut cluster) = (reader.finish().unwrap().cluster, cluster.clone());
    for pod in converted.pods() {
        cluster.insert_pod(pod.clone(), converted.shape(pod.shape).unwrap().clone());
    }
    let snapshot = Snapshot::new(&cluster, &CloudInventory::default(), Timestamp(0));
    let ask = |probe: &Probe| {
        let host = snapshot.hosts.iter().position(|host| host.node.name == probe.node).unwrap();
        loadline_planner::fits(&snapshot, &Key::new(namespace(&probe.pod), name(&probe.pod)), host)
    };
    probes.iter().map(ask).collect()
}

/// By namespace: the node that each probe got, or why it got none. `None` while an answer is missing.
async fn ask_scheduler(plane: &Plane, round: usize) -> Option<BTreeMap<String, Result<String, String>>> {
    let claims =
        if round == ROUNDS - 1 { plane.list("v1", "PersistentVolumeClaim", "!binds").await } else { Vec::new() };
    let answer = |pod: &Value| {
        // No provisioner runs, so the scheduler gets no further than asking for a volume on the node.
        let asked = claims.iter().filter(|claim| namespace(claim) == namespace(pod));
        let asked = asked.map(|claim| &claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"]);
        if let Some(node) = asked.chain([&pod["spec"]["nodeName"]]).find_map(Value::as_str) {
            return Some(Ok(node.to_owned()));
        }
        let refusals = [json!("Unschedulable"), json!("SchedulingGated")];
        let refusal =
            pod["status"]["conditions"].as_array()?.iter().find(|condition| refusals.contains(&condition["reason"]));
        Some(Err(refusal?["message"].to_string()))
    };
    let pods = plane.list("v1", "Pod", &format!("round={round}")).await;
    let answers: BTreeMap<_, _> =
        pods.iter().filter_map(|pod| Some((namespace(pod).to_owned(), answer(pod)?))).collect();
    (answers.len() == WORLDS).then_some(answers)
}

#[derive(Default)]
struct Tally {
    pairs: usize,
    fitting: usize,
    refused_alone: BTreeMap<Feature, usize>,
    disagreements: Vec<String>,
}

impl Tally {
    fn add(&mut self, probe: &Probe, planned: Result<(), Misfit>, scheduled: &Result<String, String>) {
        self.pairs += 1;
        self.fitting += usize::from(scheduled.is_ok());
        let agree = match (&planned, scheduled, probe.features.as_slice()) {
            (Ok(()), Ok(node), _) => *node == probe.node,
            (Err(misfit), Err(_), [only]) => {
                *self.refused_alone.entry(*only).or_default() += 1;
                only.explains(misfit.rule)
            }
            (Err(misfit), Err(_), _) => misfit.rule != Rule::CannotTell,
            _ => false,
        };
        if !agree {
            let Probe { features, node, pod } = probe;
            self.disagreements
                .push(format!("{features:?} on {node}\n  planner: {planned:?}\n  scheduler: {scheduled:?}\n  {pod}"));
        }
    }

    fn check_agreement(&self) {
        let Self { pairs, fitting, refused_alone, disagreements } = self;
        println!("{pairs} pairs, of which {fitting} fit; refused by one rule alone: {refused_alone:?}");
        assert!(disagreements.is_empty(), "{} disagreements:\n{}", disagreements.len(), disagreements.join("\n"));
    }

    fn check_coverage(&self) {
        let Self { pairs, fitting, refused_alone, .. } = self;
        assert!(*pairs >= 2_000 && (30..70).contains(&(fitting * 100 / pairs)));
        for feature in BTreeSet::from_iter(REPEATABLE.into_iter().chain([Feature::LateVolume])) {
            assert!(refused_alone.get(&feature).is_some_and(|count| *count >= 20), "{feature:?} is tested too little");
        }
    }
}

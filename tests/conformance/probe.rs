//! Random pods. A probe with no feature fits any ordinary node, so one with a single feature tests that rule alone.

use loadline_planner::Rule;
use rand::{Rng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    plane::pick,
    world::{CROWDED, DISKS, EFFECTS, HOSTNAME, PINNED, PROMISED, World, ZONE, container, push, random_port},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    Cpu,
    Memory,
    InitContainers,
    Sidecars,
    Overhead,
    PodLevel,
    EphemeralStorage,
    HugePages,
    Gpu,
    PodCount,
    Nominee,
    Gate,
    Cordon,
    Taint,
    NodeSelector,
    NodeAffinity,
    HostPort,
    Affinity,
    AntiAffinity,
    OthersAntiAffinity,
    Spread,
    Claim,
    BoundVolume,
    AttachLimit,
    /// It leaves the claim changed, so a world can have it only once, and last.
    LateVolume,
}

use Feature::*;

/// Those that can be tried again and again, with the subtler ones more often.
pub(crate) const REPEATABLE: [Feature; 30] = [
    Cpu,
    Memory,
    InitContainers,
    Sidecars,
    Overhead,
    PodLevel,
    EphemeralStorage,
    HugePages,
    Gpu,
    PodCount,
    Nominee,
    Gate,
    Cordon,
    Taint,
    NodeSelector,
    NodeAffinity,
    HostPort,
    Affinity,
    AntiAffinity,
    OthersAntiAffinity,
    Spread,
    Claim,
    BoundVolume,
    AttachLimit,
    NodeAffinity,
    Affinity,
    AntiAffinity,
    OthersAntiAffinity,
    Spread,
    Spread,
];

impl Feature {
    /// Whether the planner may name this rule when this feature alone keeps a pod off a node.
    pub(crate) fn explains(self, rule: Rule) -> bool {
        rule == match self {
            LateVolume if rule == Rule::Claim => Rule::Claim,
            Cpu | Memory | InitContainers | Sidecars | Overhead | PodLevel => Rule::Resources,
            EphemeralStorage | HugePages | Gpu | Nominee => Rule::Resources,
            PodCount => Rule::PodCount,
            Gate => Rule::Gated,
            Cordon => Rule::Cordon,
            Taint => Rule::Taint,
            NodeSelector => Rule::NodeSelector,
            NodeAffinity => Rule::NodeAffinity,
            HostPort => Rule::HostPort,
            Affinity => Rule::PodAffinity,
            AntiAffinity => Rule::PodAntiAffinity,
            OthersAntiAffinity => Rule::OthersAntiAffinity,
            Spread => Rule::Spread,
            Claim => Rule::Claim,
            BoundVolume | LateVolume => Rule::VolumeZone,
            AttachLimit => Rule::AttachLimit,
        }
    }
}

pub(crate) struct Probe {
    pub features: Vec<Feature>,
    pub node: String,
    pub pod: Value,
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

impl Probe {
    pub(crate) fn new(world: World, round: usize, mut features: Vec<Feature>, random: &mut StdRng) -> Self {
        features.sort();
        features.dedup();
        // The API server wants pod-level requests to cover the containers'.
        if features.contains(&PodLevel) {
            features.retain(|feature| ![Cpu, Memory, InitContainers, Sidecars, HugePages, Nominee].contains(feature));
        }
        let node = match () {
            () if features.contains(&PodCount) => CROWDED,
            () if features.contains(&Nominee) => PROMISED,
            () => random.random_range(0..CROWDED),
        };
        let mut pod = world.aimed_pod(&format!("probe-{round}"), node);
        let app = if random.random_bool(0.8) { world.random_app(random) } else { world.own("green") };
        pod["metadata"]["labels"] =
            json!({ "round": round.to_string(), "app": app, "revision": pick(random, &["1", "2"]) });
        pod["spec"]["priorityClassName"] = "low".into();
        for feature in &features {
            match feature {
                Cpu | Memory | InitContainers | Sidecars | Overhead | PodLevel => {
                    compute(*feature, &mut pod["spec"], random)
                }
                OthersAntiAffinity => pod["metadata"]["labels"]["role"] = world.own("noisy").into(),
                Affinity | AntiAffinity | Spread => among_pods(*feature, world, &mut pod["spec"], random),
                Claim | BoundVolume | AttachLimit | LateVolume => storage(*feature, &mut pod["spec"], random),
                _ => on_node(*feature, world, &mut pod["spec"], random),
            }
        }
        Self { features, node: world.own(node), pod }
    }
}

/// Amounts that often add up to a node's free room exactly, or to a hair more.
fn cpu(random: &mut StdRng) -> Value {
    let amount = pick(random, &["0", "250m", "0.5", "500001u", "1", "1e0", "1500m", "1.5", "2", "2001m"]);
    match random.random_range(0..5) {
        0 => json!({ "limits": { "cpu": amount } }),
        1 => json!({ "requests": { "cpu": amount }, "limits": { "cpu": "8" } }),
        _ => json!({ "requests": { "cpu": amount } }),
    }
}

fn add_container(spec: &mut Value, list: &str, resources: Value, sidecar: bool) {
    let mut added = container(&format!("{}-{}", &list[..4], spec[list].as_array().map_or(0, Vec::len)), resources);
    if sidecar {
        added["restartPolicy"] = "Always".into();
    }
    push(&mut spec[list], added);
}

fn compute(feature: Feature, spec: &mut Value, random: &mut StdRng) {
    match feature {
        Cpu => (0..2).for_each(|_| add_container(spec, "containers", cpu(random), false)),
        Memory => {
            for _ in 0..2 {
                let amount = pick(random, &["1Gi", "1G", "2Gi", "1.5Gi", "1073741825", "2e9", "1073741824500m"]);
                add_container(
                    spec,
                    "containers",
                    json!({ pick(random, &["requests", "limits"]): { "memory": amount } }),
                    false,
                );
            }
        }
        InitContainers => {
            add_container(spec, "containers", json!({ "requests": { "cpu": "500m" } }), false);
            for _ in 0..2 {
                let amount = pick(random, &["500m", "1", "2", "3", "3001m"]);
                add_container(spec, "initContainers", json!({ "requests": { "cpu": amount } }), false);
            }
        }
        Sidecars => {
            for sidecar in
                pick(random, &[[true, false, false], [false, true, false], [false, false, true], [true, false, true]])
            {
                add_container(spec, "initContainers", cpu(random), sidecar);
            }
            add_container(spec, "containers", json!({ "requests": { "cpu": "250m" } }), false);
        }
        Overhead => {
            spec["runtimeClassName"] = "heavy".into();
            let amount = pick(random, &["0", "500m", "1"]);
            add_container(spec, "containers", json!({ "requests": { "cpu": amount } }), false);
        }
        _ => {
            let amounts =
                json!({ "cpu": pick(random, &["1", "2", "3", "4"]), "memory": pick(random, &["1Gi", "3Gi"]) });
            spec["resources"] = json!({ pick(random, &["requests", "requests", "limits"]): amounts });
            if spec.get("runtimeClassName").is_none() && random.random_bool(0.5) {
                add_container(spec, "containers", json!({ "requests": { "cpu": "500m" } }), false);
            }
        }
    }
}

fn on_node(feature: Feature, world: World, spec: &mut Value, random: &mut StdRng) {
    let mut limit = |amounts: Value| add_container(spec, "containers", json!({ "limits": amounts }), false);
    let any = |key: &str| json!({ "key": key, "operator": "Exists" });
    match feature {
        EphemeralStorage => limit(json!({ "ephemeral-storage": pick(random, &["0", "1Gi", "3Gi", "4Gi"]) })),
        HugePages => limit(json!({ "memory": "1", "hugepages-2Mi": pick(random, &["2Mi", "4Mi", "8Mi"]) })),
        Gpu => limit(json!({ "nvidia.com/gpu": random.random_range(0..4) })),
        Nominee => {
            limit(json!({ "cpu": pick(random, &["1", "1001m", "2", "4"]) }));
            spec["priorityClassName"] = pick(random, &["low", "equal", "high"]).into();
        }
        Gate if random.random_bool(0.6) => spec["schedulingGates"] = json!([{ "name": "example.com/hold" }]),
        Cordon => {
            let wrong =
                json!({ "key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoExecute" });
            spec["tolerations"] = json!([any("spot"), any("team"), wrong]);
        }
        Taint => {
            spec["tolerations"] = json!([any("node.kubernetes.io/unschedulable")]);
            for _ in 0..random.random_range(0..3) {
                let key = pick(random, &["spot", "team"]);
                let mut toleration = match random.random_range(0..4) {
                    0 => any(key),
                    1 => json!({ "operator": "Exists" }),
                    _ => json!({ "key": key, "value": pick(random, &["", "x"]) }),
                };
                toleration["effect"] = pick(random, &[&EFFECTS[..], &[""]].concat()).into();
                push(&mut spec["tolerations"], toleration);
            }
        }
        NodeSelector => match random.random_range(0..3) {
            0 => spec["nodeSelector"][ZONE] = world.random_zone(random).into(),
            _ => spec["nodeSelector"]["disk"] = pick(random, &["ssd", "ssd", "hdd", "hdd", ""]).into(),
        },
        NodeAffinity => {
            let terms = &mut spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
            for _ in 0..random.random_range(1..=2) {
                push(terms, node_term(world, random));
            }
        }
        HostPort => {
            let mut port = random_port(random);
            if random.random_bool(0.2) {
                spec["hostNetwork"] = true.into();
                port["hostPort"] = Value::Null;
            }
            let (list, sidecar) = pick(
                random,
                &[
                    ("containers", false),
                    ("containers", false),
                    ("initContainers", true),
                    ("containers", false),
                    ("initContainers", false),
                ],
            );
            add_container(spec, list, json!({}), sidecar);
            spec[list].as_array_mut().unwrap().last_mut().unwrap()["ports"] = json!([port]);
        }
        _ => {}
    }
}

fn node_term(world: World, random: &mut StdRng) -> Value {
    let named = world.own(random.random_range(0..CROWDED));
    match random.random_range(0..10) {
        0 => json!({}),
        1 => {
            json!({ "matchFields": [{ "key": "metadata.name", "operator": pick(random, &["In", "NotIn"]), "values": [named] }] })
        }
        2 => json!({ "matchExpressions": [{ "key": "generation", "operator": "Gt", "values": ["new"] }] }),
        3 | 4 => json!({ "matchExpressions": [world.random_node_rule(random), world.random_node_rule(random)] }),
        _ => json!({ "matchExpressions": [world.random_node_rule(random)] }),
    }
}

fn among_pods(feature: Feature, world: World, spec: &mut Value, random: &mut StdRng) {
    let keys = pick(random, &[&[ZONE][..], &[HOSTNAME], &[HOSTNAME], &[ZONE, HOSTNAME]]);
    for key in keys {
        let app = if random.random_bool(0.85) { world.random_app(random) } else { world.own("green") };
        if feature != Spread {
            let kind = if feature == Affinity { "podAffinity" } else { "podAntiAffinity" };
            push(&mut spec["affinity"][kind][REQUIRED], world.random_pod_term(random, "app", &app));
            continue;
        }
        let selector = match random.random_range(0..12) {
            0 => Value::Null,
            1 => json!({}),
            2..=5 => json!({ "matchExpressions": [{ "key": "app", "operator": "Exists" }] }),
            _ => json!({ "matchLabels": { "app": app } }),
        };
        let mut rule = json!({
            "topologyKey": key,
            "maxSkew": pick(random, &[1, 1, 2, 3]),
            "whenUnsatisfiable": if random.random_bool(0.9) { "DoNotSchedule" } else { "ScheduleAnyway" },
            "nodeAffinityPolicy": pick(random, &[None, None, Some("Honor"), Some("Ignore")]),
            "nodeTaintsPolicy": pick(random, &[None, Some("Honor"), Some("Ignore")]),
        });
        if rule["whenUnsatisfiable"] == "DoNotSchedule" && random.random_bool(0.3) {
            rule["minDomains"] = random.random_range(2..=3).into();
        }
        if !selector.is_null() && random.random_bool(0.25) {
            rule["matchLabelKeys"] = json!(["revision", "absent"]);
        }
        rule["labelSelector"] = selector;
        push(&mut spec["topologySpreadConstraints"], rule);
    }
}

fn storage(feature: Feature, spec: &mut Value, random: &mut StdRng) {
    let claims = match feature {
        Claim => vec![pick(random, &["missing", "unbound", "exclusive", "exclusive"]).to_owned()],
        BoundVolume => vec![format!("pinned-{}", random.random_range(0..PINNED))],
        AttachLimit => (0..2).map(|_| format!("disk-{}", random.random_range(0..DISKS))).collect(),
        _ => vec!["later".to_owned()],
    };
    let mut sources: Vec<_> =
        claims.iter().map(|name| json!({ "persistentVolumeClaim": { "claimName": name } })).collect();
    if feature == AttachLimit && random.random_bool(0.3) {
        sources.push(json!({ "csi": { "driver": crate::world::DRIVER } }));
    }
    for mut volume in sources {
        volume["name"] = format!("volume-{}", spec["volumes"].as_array().map_or(0, Vec::len)).into();
        push(&mut spec["volumes"], volume);
    }
}

//! Converts `CapacityPool` and `SizeCatalog`. It validates every field, since a manifest file has passed no schema
//! check.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString};
use loadline_types::{
    Catalog, Labels, NodeCondition, Period, Policy, Pool, PoolStatus, Repair, RepairStep, Resources, ScaleDown,
    ScaleUp, Share, Size, Taint, Window, encoded_len, keys,
};

use super::{
    bounds,
    fields::{Checked, amounts, at_most, condition, parsed, require},
    name, terms,
};
use crate::crd::{CapacityPool, READY, RepairSpec, ScaleDownSpec, ScaleUpSpec, SizeCatalog, SizeSpec, TaintSpec};

const MAX_NODES: u32 = 100_000;

pub fn pool(raw: &CapacityPool) -> Pool {
    let status = raw.status.as_ref().map(|status| PoolStatus {
        condition: condition(&status.conditions, READY).unwrap_or_default(),
        nodes: status.nodes,
        arriving: status.arriving,
        hourly_cost: status.hourly_cost.parse().unwrap_or_default(),
    });
    let pool = checked_pool(raw).unwrap_or_else(|invalid| Pool {
        invalid: Some(bounds::clipped(&invalid)),
        tenant: raw.spec.tenant.as_deref().map(bounds::clipped),
        // An invalid pool keeps its adopted node pools, and neither scales up nor down.
        adopt: raw.spec.adopt.iter().take(64).map(|name| bounds::clipped(name)).collect(),
        scale_up: ScaleUp { enabled: false, ..ScaleUp::default() },
        scale_down: ScaleDown { policy: Policy::Never, ..ScaleDown::default() },
        ..Pool::default()
    });
    let meta = &raw.metadata;
    Pool {
        name: name(meta).to_owned(),
        generation: meta.generation.unwrap_or(0),
        manager: super::manager(meta),
        status,
        ..pool
    }
}

pub fn catalog(raw: &SizeCatalog) -> Catalog {
    let sizes = checked_sizes(&raw.spec.sizes);
    Catalog {
        name: name(&raw.metadata).to_owned(),
        generation: raw.metadata.generation.unwrap_or(0),
        invalid: sizes.as_ref().err().map(|invalid| bounds::clipped(invalid)),
        sizes: sizes.unwrap_or_default(),
        status: raw.status.as_ref().and_then(|status| condition(&status.conditions, READY)),
    }
}

fn checked_pool(raw: &CapacityPool) -> Checked<Pool> {
    let spec = &raw.spec;
    let cause = "it becomes a label's value, so it may have 63 letters, digits, dots and dashes";
    require(terms::is_label_value(name(&raw.metadata)), "metadata.name", cause)?;
    let (min_nodes, max_nodes) = (spec.min_nodes, at_most("spec.maxNodes", spec.max_nodes, MAX_NODES)?);
    require(min_nodes <= max_nodes, "spec.minNodes", format_args!("{min_nodes} is above maxNodes, {max_nodes}"))?;
    for (field, names) in [
        ("sizes", &spec.sizes),
        ("excludeSizes", &spec.exclude_sizes),
        ("adopt", &spec.adopt),
        ("schedulerNames", &spec.scheduler_names),
    ] {
        if let Some(index) = names.iter().position(String::is_empty) {
            return Err(format!("spec.{field}[{index}]: it is empty"));
        }
    }
    for (index, kind) in spec.owner_kinds.iter().enumerate() {
        let has_group = kind.starts_with(|c: char| c.is_ascii_uppercase()) && kind.contains('.') && !kind.contains('/');
        let cause = "write the kind and its group, such as Cluster.postgresql.cnpg.io";
        require(has_group, &format!("spec.ownerKinds[{index}]"), cause)?;
    }
    let max_node_age = spec.max_node_age.as_ref().map(|age| parsed("spec.maxNodeAge", age)).transpose()?;
    let cause = "below 1h, nodes would be replaced without end";
    require(max_node_age.is_none_or(|age| age >= Period::mins(60)), "spec.maxNodeAge", cause)?;
    let (min_size, max_size) =
        (size_bound("spec.minSize", &spec.min_size)?, size_bound("spec.maxSize", &spec.max_size)?);
    for (name, most) in max_size.iter() {
        require(min_size.get(name) <= most, &format!("spec.minSize.{name}"), "it is above that of maxSize")?;
    }
    let mut pool = Pool {
        exclude_sizes: spec.exclude_sizes.clone(),
        min_size,
        max_size,
        max_node_age,
        owner_kinds: spec.owner_kinds.clone(),
        scheduler_names: spec.scheduler_names.clone(),
        tenant: spec.tenant.clone(),
        sizes: spec.sizes.clone(),
        labels: labels("spec.labels", &spec.labels)?,
        taints: taints("spec.taints", &spec.taints)?,
        startup_taints: taints("spec.startupTaints", &spec.startup_taints)?,
        min_nodes,
        max_nodes,
        adopt: spec.adopt.clone(),
        headroom: super::headroom::headroom(&spec.headroom)?,
        scale_up: scale_up(&spec.scale_up)?,
        scale_down: scale_down(&spec.scale_down)?,
        repair: spec.repair.as_ref().map(repair).transpose()?,
        ..Pool::default()
    };
    if let Some(tenant) = &spec.tenant {
        require(!tenant.is_empty() && terms::is_label_value(tenant), "spec.tenant", "it is not the name of a Tenant")?;
        pool.taints.retain(|taint| taint.key != keys::TENANT);
        pool.taints.push(Taint::no_schedule(keys::TENANT, tenant));
    }
    for (index, startup) in pool.startup_taints.iter().enumerate() {
        let is_permanent = pool.taints.iter().any(|taint| taint.key == startup.key && taint.effect == startup.effect);
        require(
            !is_permanent,
            &format!("spec.startupTaints[{index}]"),
            "it is in taints too, so no node would ever start",
        )?;
    }
    require(bounds::is_small(&pool), "spec", "it is over 64 KB")?;
    Ok(pool)
}

fn size_bound(field: &str, raw: &BTreeMap<String, Quantity>) -> Checked<Resources> {
    let bound = amounts(field, raw)?;
    for name in raw.keys() {
        let field = format!("{field}.{name}");
        require([Resources::CPU, Resources::MEMORY].contains(&name.as_str()), &field, "it is not cpu or memory")?;
        require(bound.get(name) > 0, &field, "it is 0; for no bound, leave it out")?;
        let has_unit = name != Resources::MEMORY || bound.get(name) >= 1 << 20;
        require(has_unit, &field, "it is in bytes; add a unit, as in 16Gi")?;
    }
    Ok(bound)
}

fn labels(field: &str, labels: &Labels) -> Checked<Labels> {
    for (key, value) in labels {
        let field = format!("{field}.{key}");
        require(terms::is_label_key(key), &field, "it is not a label's key")?;
        require(terms::is_label_value(value), &field, format_args!("{value:?} is not a label's value"))?;
        let reserved = [keys::POOL, keys::SIZE, keys::HOSTNAME].contains(&key.as_str());
        require(!reserved, &field, "every node gets this label by itself")?;
    }
    Ok(labels.clone())
}

fn taints(field: &str, raw: &[TaintSpec]) -> Checked<Vec<Taint>> {
    let mut taints: Vec<Taint> = Vec::new();
    for (index, TaintSpec { key, value, effect }) in raw.iter().enumerate() {
        let at = |part: &str| format!("{field}[{index}].{part}");
        require(terms::is_label_key(key), &at("key"), format_args!("{key:?} is not a taint's key"))?;
        require(key != keys::REMOVING, &at("key"), "loadline puts this taint on the nodes that it removes")?;
        require(terms::is_label_value(value), &at("value"), format_args!("{value:?} is not a taint's value"))?;
        let effect = terms::effect(effect)
            .map_err(|_| format!("{}: {effect:?} is not NoSchedule, PreferNoSchedule or NoExecute", at("effect")))?;
        let repeated = taints.iter().any(|taint| taint.key == *key && taint.effect == effect);
        require(!repeated, &at("key"), "an earlier taint has the same key and effect")?;
        taints.push(Taint { key: key.clone(), value: value.clone(), effect });
    }
    Ok(taints)
}

fn scale_up(spec: &ScaleUpSpec) -> Checked<ScaleUp> {
    let timeout = parsed("spec.scaleUp.timeout", &spec.timeout)?;
    require(timeout > Period::ZERO, "spec.scaleUp.timeout", "with no time to start, every new node would be deleted")?;
    Ok(ScaleUp {
        enabled: spec.enabled,
        pending_for: parsed("spec.scaleUp.pendingFor", &spec.pending_for)?,
        cooldown: parsed("spec.scaleUp.cooldown", &spec.cooldown)?,
        timeout,
        steer: spec.steer,
        forecast: spec.forecast,
    })
}

fn scale_down(spec: &ScaleDownSpec) -> Checked<ScaleDown> {
    let policy = match spec.policy.as_str() {
        "Consolidate" => Policy::Consolidate,
        "WhenEmpty" => Policy::WhenEmpty,
        "Never" => Policy::Never,
        other => return Err(format!("spec.scaleDown.policy: {other:?} is not Consolidate, WhenEmpty or Never")),
    };

    let windows = spec.windows.iter().enumerate().map(|(index, window)| {
        Window::new(&window.start, &window.end, &window.time_zone)
            .map_err(|bad| format!("spec.scaleDown.windows[{index}].{bad}"))
    });
    Ok(ScaleDown {
        policy,
        after: parsed("spec.scaleDown.after", &spec.after)?,
        cooldown: parsed("spec.scaleDown.cooldown", &spec.cooldown)?,
        below_cpu: at_most("spec.scaleDown.below.cpu", spec.below.cpu, 100)?,
        below_memory: at_most("spec.scaleDown.below.memory", spec.below.memory, 100)?,
        min_saving: at_most("spec.scaleDown.minSaving", spec.min_saving, 100)?,
        at_once: share("spec.scaleDown.atOnce", &spec.at_once)?,
        windows: windows.collect::<Checked<_>>()?,
        evict_empty_dir: spec.evict_empty_dir,
        keep_single_replicas: spec.keep_single_replicas,
        eviction_cost: parsed("spec.scaleDown.evictionCost", &spec.eviction_cost)?,
        guide_scale_in: spec.guide_scale_in,
        assumed_requests: amounts("spec.scaleDown.assumedRequests", &spec.assumed_requests)?,
    })
}

fn share(field: &str, raw: &IntOrString) -> Checked<Share> {
    match raw {
        IntOrString::Int(nodes) => parsed(field, &nodes.to_string()),
        IntOrString::String(share) => parsed(field, share),
    }
}

fn repair(spec: &RepairSpec) -> Checked<Repair> {
    let steps = spec.steps.as_ref().map(|steps| match steps.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => Ok(Vec::new()),
        ["Reboot"] => Ok(vec![RepairStep::Reboot]),
        ["Replace"] => Ok(vec![RepairStep::Replace]),
        ["Reboot", "Replace"] => Ok(vec![RepairStep::Reboot, RepairStep::Replace]),
        _ => Err("spec.repair.steps: it must be [Reboot, Replace], one of the two, or empty".to_owned()),
    });
    let conditions = spec.conditions.iter().enumerate().map(|(index, condition)| {
        let (field, status) = (format!("spec.repair.conditions[{index}].status"), &condition.status);
        let known = ["True", "False", "Unknown"].contains(&status.as_str());
        require(known, &field, format_args!("{status:?} is not \"True\", \"False\" or \"Unknown\""))?;
        Ok(NodeCondition { kind: condition.kind.clone(), status: status.clone() })
    });
    Ok(Repair {
        after: parsed("spec.repair.after", &spec.after)?,
        steps: steps.transpose()?,
        gpus: spec.gpus,
        conditions: conditions.collect::<Checked<_>>()?,
        stop_above: share("spec.repair.stopAbove", &spec.stop_above)?,
    })
}

fn checked_sizes(raw: &[SizeSpec]) -> Checked<Vec<Size>> {
    let (mut sizes, mut names) = (Vec::new(), BTreeSet::new());
    for (index, size) in raw.iter().enumerate() {
        let at = |part: &str| format!("spec.sizes[{index}].{part}");
        let name = &size.name;
        require(!name.is_empty() && terms::is_label_value(name), &at("name"), format_args!("{name:?} is not a name"))?;
        require(names.insert(name), &at("name"), format_args!("{name} is listed twice"))?;
        sizes.push(Size {
            name: name.clone(),
            price: size.hourly_price.as_ref().map(|price| parsed(&at("hourlyPrice"), price)).transpose()?,
            allocatable: amounts(&at("allocatable"), &size.allocatable)?,
            labels: labels(&at("labels"), &size.labels)?,
            ..Size::default()
        });
    }
    let small = encoded_len(&sizes) <= bounds::CATALOG_BYTES;
    require(small, "spec.sizes", "it is over 256 KB; split it into several catalogues")?;
    Ok(sizes)
}

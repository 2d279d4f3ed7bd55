//! Explains why a pod got no node. The sentences leave out whatever changes from one call to the next.

use std::collections::BTreeMap;

use loadline_types::{Key, PendingCause, Resources, Size, WaitReason};

use super::{Allowance, allowance::OfferBlocker};
use crate::{
    Rule,
    layout::{Layout, fits_within},
    world::{PodClass, World},
};

pub(crate) fn explain(layout: &mut Layout, pods: &[usize], allowance: &Allowance) -> Vec<(Key, PendingCause)> {
    let world = layout.world;
    let mut by_class = BTreeMap::new();
    let mut wait = |pod: usize| {
        by_class.entry(world.pods[pod].class).or_insert_with(|| why_unplaced(layout, pod, allowance)).clone()
    };
    pods.iter().map(|pod| (world.key(*pod), wait(*pod))).collect()
}

/// How far a pod gets on a new node of one offer.
struct NodeUsageCheck {
    offer: usize,
    free: Vec<i128>,
    broken: Option<(Rule, String)>,
}

fn why_unplaced(layout: &mut Layout, pod: usize, allowance: &Allowance) -> PendingCause {
    let world = layout.world;
    if world.class_of(pod).shape.is_expendable() {
        return PendingCause::new(
            WaitReason::LowPriority,
            "its priority is below -10, so no node is provisioned or kept for it",
        );
    }
    let trial = |offer| {
        let savepoint = layout.savepoint();
        let node = layout.add_node(offer);
        let broken = layout.broken_rule(pod, node).map(|rule| (rule, layout.describe(rule, pod, node)));
        let free = layout.nodes[node].free.clone();
        layout.undo(savepoint);
        NodeUsageCheck { offer, free, broken }
    };
    let trials: Vec<NodeUsageCheck> = world.offers().map(trial).collect();
    let fitting = trials.iter().filter(|trial| trial.broken.is_none());
    let blocked = fitting
        .map(|trial| (allowance.offer_blocker(world, trial.offer), world.node_infos[trial.offer].price, trial.offer));
    match blocked.min() {
        Some((Some(offer_blocker), _, offer)) => return blocked_reason(world, offer_blocker, offer),
        Some((None, ..)) => {
            return PendingCause::new(
                WaitReason::Topology,
                "a node for it would break the rules of other pending pods",
            );
        }
        None => {}
    }
    let breaking = |rules: &'static [Rule]| {
        trials.iter().filter(move |trial| trial.broken.as_ref().is_some_and(|(rule, _)| rules.contains(rule)))
    };
    let detail = |trial: &NodeUsageCheck| trial.broken.as_ref().map(|(_, detail)| detail.clone()).unwrap_or_default();
    let pool_of = |trial: &NodeUsageCheck| &world.snapshot.offers[trial.offer - world.hosts()].pool;
    let between_pods = &[Rule::PodAffinity, Rule::PodAntiAffinity, Rule::OthersAntiAffinity, Rule::Spread];
    if let Some(trial) = breaking(between_pods).next() {
        return PendingCause::new(WaitReason::Topology, format!("on any new node, {}", detail(trial)));
    }
    let too_small: Vec<&NodeUsageCheck> = breaking(&[Rule::PodCount, Rule::Resources, Rule::AttachLimit]).collect();
    if !too_small.is_empty() && breaking(&[Rule::HostPort]).next().is_none() {
        let tainted = breaking(&[Rule::Taint]).find(|trial| fits_within(&trial.free, &world.class_of(pod).demand));
        let hint = tainted.map(|trial| format!(". Pool {} could hold it, but {}", pool_of(trial), detail(trial)));
        if let Some(sold_out) = sold_out(world, world.class_of(pod)) {
            return sold_out;
        }
        let sizes = too_large(world, world.class_of(pod), &too_small);
        return PendingCause::new(WaitReason::TooLarge, sizes + &hint.unwrap_or_else(|| device_advice(world, pod)));
    }
    if let Some(sold_out) = sold_out(world, world.class_of(pod)) {
        return sold_out;
    }
    // A pool that the pod selects and still cannot use tells more than one that it does not select.
    let nearest = breaking(&[Rule::HostPort]).chain(breaking(&[Rule::VolumeZone, Rule::Taint])).chain(&trials).next();
    let detail = nearest.map_or("no pool has a size to provision".to_owned(), |trial| {
        format!("no pool suits it; in pool {}, {}", pool_of(trial), detail(trial))
    });
    PendingCause::new(WaitReason::NoMatchingPool, detail + &device_advice(world, pod))
}

/// What to do for a pod that requests a device which no pool offers.
fn device_advice(world: &World, pod: usize) -> String {
    let (class, snapshot) = (world.class_of(pod), world.snapshot);
    let is_offered = |name: &str| snapshot.offers.iter().any(|offer| offer.allocatable.get(name) > 0);
    let mut requested = class.shape.requests.iter().map(|(name, _)| name);
    let Some(device) = requested.find(|name| Resources::is_extended(name) && !is_offered(name)) else {
        return String::new();
    };
    let with_device = snapshot.sizes.values().filter(|size| size.allocatable.get(device) > 0);
    match with_device.min_by_key(|size| (!could_hold(size, class), size.price)) {
        Some(size) if size.has_gpu() => {
            format!(". GPU sizes exist, such as {}, and must be named in a pool's `sizes`", size.name)
        }
        Some(size) => format!(". {} has it, and must be named in a pool's `sizes`", size.name),
        None => {
            ". If a device plugin or a DRA driver gives it to new nodes, add it to a size's `allocatable` in a SizeCatalog".to_owned()
        }
    }
}

fn could_hold(size: &Size, class: &PodClass) -> bool {
    class.shape.requests.iter().all(|(name, amount)| amount <= size.allocatable.get(name))
}

/// A cloud stops listing a GPU size in a region that has none left.
fn sold_out(world: &World, class: &PodClass) -> Option<PendingCause> {
    let is_named = |size: &Size| world.pools.iter().any(|pool| pool.names_size(&size.name) && pool.allows_size(size));
    let withdrawn = world.snapshot.sizes.values().filter(|size| size.withdrawn && class.shape.requests.has_gpu());
    let size = withdrawn.filter(|size| could_hold(size, class) && is_named(size)).min_by_key(|size| size.price)?;
    let detail = format!("{} would hold it, but the cloud has none to sell in this region now", size.name);
    Some(PendingCause::new(WaitReason::SizeUnavailable, detail))
}

fn too_large(world: &World, class: &PodClass, trials: &[&NodeUsageCheck]) -> String {
    let say = |dimension, amount| world.dimensions.describe(dimension, amount);
    let asked = || class.demand.iter().copied().enumerate().filter(|(_, amount)| *amount > 0);
    for (dimension, amount) in asked() {
        let room = trials.iter().map(|trial| trial.free[dimension]).max().unwrap_or(0).max(0);
        let whole = trials.iter().map(|trial| world.node_infos[trial.offer].capacity[dimension]).max().unwrap_or(0);
        if let Some(room) = i64::try_from(room).ok().filter(|room| *room < amount) {
            let needs = say(dimension, amount);
            let after = if room < whole { " after DaemonSets" } else { "" };
            let room = say(dimension, room);
            return match whole {
                0 => format!("needs {needs}; no size that it may use has any"),
                _ => format!("needs {needs}; the largest size has {}{after}", room.split(' ').next().unwrap_or("")),
            };
        }
    }
    let scarce = asked().filter(|(index, amount)| trials.iter().any(|trial| trial.free[*index] < i128::from(*amount)));
    let needs: Vec<String> = scarce.map(|(dimension, amount)| say(dimension, amount)).collect();
    if needs.is_empty() {
        return "needs more volumes than any size can attach".to_owned();
    }
    format!("needs {}; no one size has that much of each", needs.join(" and "))
}

fn blocked_reason(world: &World, offer_blocker: OfferBlocker, node_info: usize) -> PendingCause {
    let offer = &world.snapshot.offers[node_info - world.hosts()];
    let (pool, size) = (&offer.pool, &offer.size);
    match offer_blocker {
        OfferBlocker::Money => {
            let price = offer.price.unwrap_or_default();
            let detail = format!("the cheapest node for it, {size}, costs ${price} an hour, and less is left");
            PendingCause::new(WaitReason::OverBudget, detail)
        }
        OfferBlocker::CloudQuota => PendingCause::new(WaitReason::CloudQuota, "the cloud allows no more nodes"),
        OfferBlocker::Unavailable => (offer.unavailable.clone())
            .unwrap_or_else(|| PendingCause::new(WaitReason::SizeUnavailable, format!("{size} is unavailable now"))),
        OfferBlocker::MaxNodes => {
            let most = world.node_infos[node_info].pool.map_or(0, |pool| world.pools[pool].max_nodes);
            PendingCause::new(WaitReason::MaxNodes, format!("pool {pool} is at its maxNodes of {most}"))
        }
        OfferBlocker::Policy => {
            PendingCause::new(WaitReason::Policy, format!("pool {pool} has scaleUp.enabled set to false"))
        }
        OfferBlocker::NoPrice => PendingCause::new(
            WaitReason::NoPrice,
            format!("{size} would hold it, but has no price; give one in a SizeCatalog"),
        ),
    }
}

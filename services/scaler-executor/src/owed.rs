//! The calls that the journal says are still to be made.

use std::collections::BTreeSet;

use loadline_state::{Hold, Move, OpId, Owed, Role, Stage, State, Step};
use loadline_types::{Condition, Machine, MachineRef, MachineState, Period, PoolStatus, digest};

use crate::status;

/// Every call to the cloud shares one lane, so each starts from what the one before it saw.
const CLOUD: &str = "cloud";
const NODE_LANES: u64 = 8;
/// Each round of a drain holds a copy of the cluster.
const DRAIN_LANES: u64 = 3;
const SOON: Period = Period::secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    Look,
    Order(String),
    Delete(MachineRef),
    Reboot(MachineRef),
    Retire(String),
    Hold(OpId, String),
    Steer(OpId, String),
    Vet(OpId),
    Taint(MachineRef, String),
    Exclude(MachineRef, String),
    Discourage(String),
    Drain(OpId),
    Lift(String),
    DeleteNode(String),
    Tell,
    PoolStatus(String, PoolStatus),
    CatalogStatus(String, Condition),
}

fn owe(effect: Effect, lane: &str, pause: Period, cause: Option<u64>) -> Owed<Effect> {
    let key = match &effect {
        Effect::PoolStatus(name, _) => format!("PoolStatus({name})"),
        other => format!("{other:?}"),
    };
    Owed { effect, key, lane: lane.to_owned(), pause, cause }
}

/// All writes to one node go through one lane, so a lift never overtakes a taint.
fn on_node(effect: Effect, node: &str, cause: Option<u64>) -> Owed<Effect> {
    owe(effect, &format!("node-{}", digest(&node) % NODE_LANES), SOON, cause)
}

pub(crate) fn owed(state: &State) -> Vec<Owed<Effect>> {
    let mut owed = in_the_cloud(state);
    // What a live run left on nodes is taken off even in a dry run.
    owed.extend(
        state
            .lifting()
            .iter()
            .filter(|node| !may_be_dying(state, node))
            .map(|node| on_node(Effect::Lift(node.clone()), node, None)),
    );
    if !state.settings(Role::ScalerExecutor).dry_run {
        owed.extend(on_nodes(state));
        owed.extend(reports(state));
    }
    owed
}

fn in_the_cloud(state: &State) -> Vec<Owed<Effect>> {
    let periods = state.settings(Role::ScalerExecutor).periods;
    let cloud = |effect, cause| owe(effect, CLOUD, periods.cloud_busy, cause);
    let mut owed: Vec<_> =
        state.orders().iter().map(|(name, open)| cloud(Effect::Order(name.clone()), Some(open.seq))).collect();
    for (one, departure) in state.departures().filter(|(_, departure)| departure.step == Step::Deleting) {
        owed.push(cloud(Effect::Delete(departure.leaving.machine.clone()), Some(one.seq)));
    }
    for (one, departure) in state.departures().filter(|(_, departure)| departure.step == Step::Rebooting) {
        owed.push(cloud(Effect::Reboot(departure.leaving.machine.clone()), Some(one.seq)));
    }
    owed.extend(state.cloud().retiring().iter().map(|name| cloud(Effect::Retire(name.clone()), None)));

    let mut machines = state.market.pools.values().flat_map(|pool| &pool.machines);
    let busy = state.cloud().upgrading()
        || !state.cloud().known()
        || state.cloud().forgotten_calls().is_some()
        || state.purchases().values().any(|purchase| purchase.stage == Stage::Placed)
        || state.departures().any(|(_, departure)| departure.step == Step::Deleted)
        || machines.any(|machine| machine.state == MachineState::Deleting);
    let pause = match () {
        () if state.cloud().unread() => Period::ZERO,
        () if busy => periods.cloud_busy,
        () => periods.cloud_idle,
    };
    owed.push(owe(Effect::Look, CLOUD, pause, None));
    owed
}

fn on_nodes(state: &State) -> Vec<Owed<Effect>> {
    let mut owed = Vec::new();
    let mut nodes = None;
    // The nodes whose marks an operation still accounts for.
    let mut held = BTreeSet::new();
    for purchase in state.purchases().values() {
        let (buy, cause) = (&purchase.buy, Some(purchase.seq));
        if let Stage::Steering { node } = &purchase.stage {
            held.insert(node.as_str());
            if !may_be_dying(state, node) {
                owed.push(on_node(Effect::Steer(buy.id, node.clone()), node, cause));
            }
        } else if let Some(machine) = purchase.machine.as_deref().filter(|_| purchase.stage == Stage::Placed)
            && let Some(node) =
                nodes.get_or_insert_with(|| state.nodes_by_machine()).get(machine).map(|node| &node.name)
            && purchase.hold != Hold::Over
        {
            held.insert(node.as_str());
            let steers =
                !buy.pods.is_empty() && state.cluster.pools.get(&buy.pool).is_some_and(|pool| pool.scale_up.steer);
            if steers && purchase.hold == Hold::NotYet {
                owed.push(on_node(Effect::Hold(buy.id, node.clone()), node, cause));
            }
        }
    }

    let in_drain_lane =
        |effect, one: &Move| owe(effect, &format!("drain-{}", one.id.0 % DRAIN_LANES), SOON, Some(one.seq));
    let unvetted = state.moves().values().filter(|one| one.awaits_vetting() && !one.dry_run);
    owed.extend(unvetted.map(|one| in_drain_lane(Effect::Vet(one.id), one)));
    for one in state.moves().values().filter(|one| one.started) {
        for departure in &one.departures {
            let Some(node) = &departure.leaving.node else { continue };
            held.insert(node);
            match departure.step {
                Step::Chosen if !state.lifting().contains(node) => {
                    owed.push(on_node(
                        Effect::Taint(departure.leaving.machine.clone(), node.clone()),
                        node,
                        Some(one.seq),
                    ));
                }
                // Not before: with `externalTrafficPolicy: Local` its pods would get no traffic, though they are ready.
                Step::Emptied | Step::Drained if departure.excluded_at.is_none() => {
                    owed.push(on_node(
                        Effect::Exclude(departure.leaving.machine.clone(), node.clone()),
                        node,
                        Some(one.seq),
                    ));
                }
                Step::Lingering => owed.push(on_node(Effect::DeleteNode(node.clone()), node, Some(one.seq))),
                _ => {}
            }
        }
        if one.departures.iter().any(|departure| matches!(departure.step, Step::Draining | Step::Emptied)) {
            owed.push(in_drain_lane(Effect::Drain(one.id), one));
        }
    }

    // Without this, evicted pods land on the emptiest nodes, which are the next to go, and are evicted again.
    let unneeded = state.unneeded().keys().filter_map(|name| state.cluster.nodes.get(name));
    for node in unneeded.filter(|node| !node.is_marked_unneeded() && !held.contains(node.name.as_str())) {
        owed.push(on_node(Effect::Discourage(node.name.clone()), &node.name, None));
    }

    // Marks whose cause has passed, or that a crash or a lost journal has left behind.
    let marked = state.cluster.nodes.values().filter(|node| {
        let needed_again = node.is_marked_unneeded() && !state.unneeded().contains_key(&node.name);
        needed_again || node.held_until.is_some() || node.removing_until.is_some()
    });
    let marked: BTreeSet<&String> = marked.map(|node| &node.name).chain(state.released().values()).collect();
    for node in marked.into_iter().filter(|node| !held.contains(node.as_str()) && !state.lifting().contains(*node)) {
        if state.cloud().known() && !may_be_dying(state, node) {
            owed.push(on_node(Effect::Lift(node.clone()), node, None));
        }
    }
    owed
}

/// Its taint is all that keeps pods off a machine whose delete the journal does not know of.
fn may_be_dying(state: &State, node: &str) -> bool {
    let Some(node) = state.cluster.nodes.get(node) else { return state.cloud().forgotten_calls().is_some() };
    let mut machines = state.market.pools.values().flat_map(|pool| &pool.machines);
    let is_its = |machine: &Machine| node.provider_id.is_some() && machine.provider_id == node.provider_id;
    // A restored journal may show it as it was when it was new.
    let is_new =
        state.fresh_until(Role::NodeHealth).is_some() && node.held_until.is_some() && node.removing_until.is_none();
    state.cloud().forgotten_calls().is_some() && !is_new
        || machines.any(|machine| machine.state == MachineState::Deleting && is_its(machine))
}

fn reports(state: &State) -> Vec<Owed<Effect>> {
    let mut owed = Vec::new();
    if !state.notices().is_empty() {
        owed.push(owe(Effect::Tell, "events", Period::ZERO, None));
    }
    if !state.cloud().known() && state.cloud().trouble().is_none() {
        return owed;
    }
    // The written status comes back through pod-observer; without it the same write would be repeated.
    let pause = SOON.times(2);
    for pool in state.cluster.pools.values() {
        let status = status::of_pool(state, pool);
        if pool.status.as_ref() != Some(&status) {
            owed.push(owe(Effect::PoolStatus(pool.name.clone(), status), "status", pause, None));
        }
    }
    for catalog in state.cluster.catalogs.values() {
        let condition = status::of_catalog(state, catalog);
        if catalog.status.as_ref() != Some(&condition) {
            owed.push(owe(Effect::CatalogStatus(catalog.name.clone(), condition), "status", pause, None));
        }
    }
    owed
}

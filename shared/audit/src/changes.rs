//! Words what an operator has changed: a pause, a request for a node, or the fields of a pool or a tenant.

use std::fmt::Display;

use loadline_state::{Event, Record, Role, State};
use loadline_types::{Kind, NodeRequest, Object, Pool, Resources, keys, printable, tenant::Tenant};

use crate::trouble::describe_pause;

type Fields = Vec<(&'static str, String)>;

fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", "))
}

fn optional(value: Option<impl Display>) -> String {
    value.map_or("unset".to_owned(), |value| value.to_string())
}

/// For a field that has no short text, so that a change of it is still told.
fn fingerprint(value: &impl serde::Serialize) -> String {
    format!("version {:04x}", loadline_types::digest(value) >> 48)
}

fn of_pool(pool: &Pool) -> Fields {
    let (up, down, repair) = (&pool.scale_up, &pool.scale_down, pool.repair.as_ref());
    vec![
        ("sizes", listed(&pool.sizes)),
        ("labels", listed(pool.labels.iter().map(|(key, value)| format!("{key}={value}")))),
        ("taints", listed(&pool.taints)),
        ("startupTaints", listed(&pool.startup_taints)),
        ("minNodes", pool.min_nodes.to_string()),
        ("maxNodes", pool.max_nodes.to_string()),
        ("maxNodeAge", optional(pool.max_node_age)),
        ("adopt", listed(&pool.adopt)),
        ("tenant", optional(pool.tenant.as_ref())),
        ("headroom", fingerprint(&pool.headroom)),
        ("ownerKinds", listed(&pool.owner_kinds)),
        ("schedulerNames", listed(&pool.scheduler_names)),
        ("scaleUp.enabled", up.enabled.to_string()),
        ("scaleUp.pendingFor", up.pending_for.to_string()),
        ("scaleUp.cooldown", up.cooldown.to_string()),
        ("scaleUp.timeout", up.timeout.to_string()),
        ("scaleUp.steer", up.steer.to_string()),
        ("scaleUp.forecast", up.forecast.to_string()),
        ("scaleDown.policy", format!("{:?}", down.policy)),
        ("scaleDown.after", down.after.to_string()),
        ("scaleDown.cooldown", down.cooldown.to_string()),
        ("scaleDown.below.cpu", down.below_cpu.to_string()),
        ("scaleDown.below.memory", down.below_memory.to_string()),
        ("scaleDown.minSaving", down.min_saving.to_string()),
        ("scaleDown.atOnce", down.at_once.to_string()),
        ("scaleDown.windows", fingerprint(&down.windows)),
        ("scaleDown.evictEmptyDir", down.evict_empty_dir.to_string()),
        ("scaleDown.keepSingleReplicas", down.keep_single_replicas.to_string()),
        ("scaleDown.assumedRequests", down.assumed_requests.to_string()),
        ("scaleDown.evictionCost", down.eviction_cost.to_string()),
        ("scaleDown.guideScaleIn", down.guide_scale_in.to_string()),
        ("repair.after", optional(repair.map(|it| it.after))),
        ("repair.steps", optional(repair.and_then(|it| it.steps.as_ref()).map(|steps| format!("{steps:?}")))),
        ("repair.gpus", optional(repair.and_then(|it| it.gpus))),
        (
            "repair.conditions",
            listed(repair.iter().flat_map(|it| &it.conditions).map(|it| format!("{}={}", it.kind, it.status))),
        ),
        ("repair.stopAbove", optional(repair.map(|it| it.stop_above))),
    ]
}

fn of_tenant(tenant: &Tenant) -> Fields {
    vec![
        ("org", tenant.id.org().to_owned()),
        ("project", tenant.id.project().to_owned()),
        ("namespaces", listed(&tenant.namespaces)),
        ("namespaceSelector", fingerprint(&tenant.namespace_selector)),
        ("budget.hourly", optional(tenant.budget.hourly)),
        ("budget.monthly", optional(tenant.budget.monthly)),
        ("budget.horizon", tenant.budget.horizon.to_string()),
        ("budget.enforce", tenant.budget.enforce.to_string()),
        ("limits", listed(tenant.limits.iter().map(|(name, amount)| Resources::describe(name, *amount)))),
    ]
}

/// `old` is `None` for a new object. One that is or was invalid has placeholders for its fields.
fn changed(what: String, manager: Option<&String>, old: Option<Spec<'_>>, (new, invalid): Spec<'_>) -> Option<String> {
    let by = manager.map(|manager| format!(" by {manager}")).unwrap_or_default();
    let told = match (old, invalid) {
        (Some((_, before)), Some(why)) => (before != invalid).then(|| format!("made invalid{by}: {why}"))?,
        (None, _) => format!("created{by}"),
        (Some((_, Some(_))), None) => format!("made valid{by}"),
        (Some((old, None)), None) => {
            let differing = old.iter().zip(&new).filter(|(old, new)| old != new);
            let fields: Vec<String> =
                differing.map(|((field, old), (_, new))| format!("{field} from {old} to {new}")).collect();
            (!fields.is_empty()).then(|| format!("changed{by}: {}", fields.join("; ")))?
        }
    };
    Some(format!("{what} was {told}"))
}

/// An object's fields, and why it is invalid if it is.
type Spec<'a> = (Fields, Option<&'a String>);

/// A sentence, if the event is an operator's change. `state` is the state before the event's message.
pub(crate) fn change(event: &Event, state: &State) -> Option<String> {
    let cluster = &state.cluster;
    // In the first listing, everything seems new.
    let is_known = || !cluster.namespaces.is_empty() && state.fresh_until(Role::PodObserver).is_some();
    let text = match event {
        Event::Seen(Object::Pool(pool)) => {
            let old = cluster.pools.get(&pool.name).map(|old| (of_pool(old), old.invalid.as_ref()));
            (old.is_some() || is_known()).then_some(())?;
            changed(format!("pool {}", pool.name), pool.manager.as_ref(), old, (of_pool(pool), pool.invalid.as_ref()))?
        }
        Event::Seen(Object::Tenant(tenant)) => {
            let old = cluster.tenants.named(&tenant.name).map(|old| (of_tenant(old), old.invalid.as_ref()));
            (old.is_some() || is_known()).then_some(())?;
            let new = (of_tenant(tenant), tenant.invalid.as_ref());
            changed(format!("tenant {}", tenant.name), tenant.manager.as_ref(), old, new)?
        }
        Event::ObjectDeleted(Kind::Pool, name) => format!("pool {name} was deleted"),
        Event::ObjectDeleted(Kind::Tenant, name) => format!("tenant {name} was deleted"),
        Event::Seen(Object::Namespace(new)) if new.name == keys::PAUSE_NAMESPACE => {
            let old = cluster.namespaces.get(&new.name).map(|old| (old.pause, old.pause_reason.as_ref()));
            (old.unwrap_or_default() != (new.pause, new.pause_reason.as_ref())).then_some(())?;
            new.pause.map_or("the pause was ended".to_owned(), |pause| describe_pause(pause, new.pause_reason.as_ref()))
        }
        Event::Seen(Object::Node(node))
            if cluster.nodes.get(&node.name).and_then(|old| old.requested_disruption) != node.requested_disruption =>
        {
            let what = match node.requested_disruption {
                Some(NodeRequest::Replace) => "is to be replaced, as an operator asks",
                Some(NodeRequest::Remove) => "is to be removed, as an operator asks",
                None => "is no longer asked to go",
            };
            format!("node {} {what}", node.name)
        }
        _ => return None,
    };
    Some(printable(&text))
}

/// No event marks the end of a pause that has a time, so the first message after that time tells it.
pub(crate) fn lapsed_pause(record: &Record, state: &State) -> Option<String> {
    let until = state.pause(state.now())?.until.filter(|until| *until <= record.now)?;
    Some(format!("the pause ran out at {}", crate::when::clock(until)))
}

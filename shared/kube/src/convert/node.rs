//! Converts Nodes, CSINodes and Namespaces.

use k8s_openapi::api::{core::v1 as core, storage::v1::CSINode};
use loadline_types::{
    Namespace, Node, NodeDrivers, NodeRequest, Pause, Readiness, Taint, TaintEffect, Timestamp, keys,
};

use super::{annotation, bounds, count, filled, instant, list, name, protection, requests, terms};

const MAX_CONDITIONS: usize = 48;

fn time(text: &str) -> Option<Timestamp> {
    text.parse::<jiff::Timestamp>().ok().map(Timestamp::from)
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(128)].to_owned()
}

pub fn node(raw: &core::Node) -> Node {
    let (no_spec, no_status) = (core::NodeSpec::default(), core::NodeStatus::default());
    let meta = &raw.metadata;
    let spec = raw.spec.as_ref().unwrap_or(&no_spec);
    let status = raw.status.as_ref().unwrap_or(&no_status);
    let ready = list(&status.conditions).iter().find(|condition| condition.type_ == "Ready");
    let taints: Vec<Taint> = list(&spec.taints).iter().map(taint).collect();
    let cordoned = spec.unschedulable == Some(true);
    let created = instant(&meta.creation_timestamp);
    // A taint or cordon whose deadline cannot be read counts as expired, so that it is removed.
    let deadline = |text: &str| time(text).unwrap_or_default();
    let removing = taints.iter().any(|taint| taint.key == keys::REMOVING);
    bounds::node(Node {
        name: name(meta).to_owned(),
        provider_id: filled(&spec.provider_id).map(bounds::clipped),
        created,
        labels: meta.labels.clone().unwrap_or_default(),
        taints,
        allocatable: requests::resources(status.allocatable.as_ref().or(status.capacity.as_ref())),
        readiness: match ready.map(|ready| ready.status.as_str()) {
            Some("True") => Readiness::Ready,
            Some("False") | None => Readiness::NotReady,
            Some(_) => Readiness::Unknown,
        },
        cordoned,
        cordoned_until: annotation(meta, keys::HELD_UNTIL).filter(|_| cordoned).map(deadline),
        removal_taint_expires_at: removing
            .then(|| deadline(annotation(meta, keys::REMOVING_UNTIL).unwrap_or_default())),
        protection: protection::of_node(meta, created),
        requested_disruption: match annotation(meta, keys::REQUEST).map(str::to_ascii_lowercase).as_deref() {
            Some("replace") => Some(NodeRequest::Replace),
            Some("remove") => Some(NodeRequest::Remove),
            _ => None,
        },
        deleting: meta.deletion_timestamp.is_some(),
        conditions: (list(&status.conditions)
            .iter()
            .filter(|condition| condition.type_ != "Ready")
            .take(MAX_CONDITIONS))
        .map(|condition| (cut(&condition.type_), cut(&condition.status)))
        .collect(),
        boot_id: status.node_info.as_ref().map(|info| cut(&info.boot_id)).filter(|id| !id.is_empty()),
        devices: Default::default(),
        rebooted: annotation(meta, keys::REBOOTED).and_then(time),
    })
}

fn taint(raw: &core::Taint) -> Taint {
    Taint {
        key: raw.key.clone(),
        value: raw.value.clone().unwrap_or_default(),
        effect: terms::effect(&raw.effect).unwrap_or(TaintEffect::NoSchedule),
    }
}

pub fn node_drivers(raw: &CSINode) -> NodeDrivers {
    let limits = (raw.spec.drivers.iter())
        .filter_map(|driver| Some((driver.name.clone(), count(driver.allocatable.as_ref()?.count?))));
    bounds::node_drivers(NodeDrivers { node: name(&raw.metadata).to_owned(), limits: limits.collect() })
}

pub fn namespace(raw: &core::Namespace) -> Namespace {
    let name = name(&raw.metadata).to_owned();
    let mut labels = raw.metadata.labels.clone().unwrap_or_default();
    labels.insert("kubernetes.io/metadata.name".to_owned(), name.clone());
    // An unreadable value errs on the safe side: everything is paused, with no end.
    let pause = annotation(&raw.metadata, keys::PAUSE).map(|scope| Pause {
        removals_only: scope == "removals",
        until: annotation(&raw.metadata, keys::PAUSE_UNTIL).and_then(time),
    });
    let pause_reason = pause.and(annotation(&raw.metadata, keys::PAUSE_REASON)).map(bounds::clipped);
    bounds::namespace(Namespace { name, labels, pause, pause_reason })
}

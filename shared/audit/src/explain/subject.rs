//! What can be explained, and which of these an event is about.

use std::{fmt, str::FromStr};

use loadline_state::{Event, EventSubject, OperationId, Purpose, State, replicas::ReplicaEvent};
use loadline_types::{Key, Object};

use crate::text::some_of;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod(Key),
    Node(String),
    Workload(Key),
    Demand(Key),
    Pool(String),
    Tenant(String),
    /// A purchase or a disruption, which share one sequence of IDs.
    Operation(OperationId),
    Message(u64),
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<&str> = text.split('/').collect();
        let number = |text: &str| text.trim_start_matches('#').parse().ok();
        let subject = match parts[..] {
            // A demand's id may hold anything.
            ["demand", namespace, ref id @ ..] if !id.is_empty() => {
                Some(Self::Demand(Key::new(namespace, &id.join("/"))))
            }
            _ if parts.contains(&"") => None,
            ["pod" | "pods" | "po", namespace, name] => Some(Self::Pod(Key::new(namespace, name))),
            ["node" | "nodes" | "no", name] => Some(Self::Node(name.to_owned())),
            ["workload" | "workloads" | "deployment" | "deploy" | "statefulset" | "sts", namespace, name] => {
                Some(Self::Workload(Key::new(namespace, name)))
            }
            ["pool" | "capacitypool", name] => Some(Self::Pool(name.to_owned())),
            ["tenant", name] => Some(Self::Tenant(name.to_owned())),
            ["purchase" | "move" | "operation", id] => number(id).map(|id| Self::Operation(OperationId(id))),
            ["message", seq] => number(seq).map(Self::Message),
            _ => None,
        };
        subject.ok_or_else(|| {
            "write pod/NAMESPACE/NAME, node/NAME, workload/NAMESPACE/NAME (or deployment/…), pool/NAME, tenant/NAME, demand/NAMESPACE/ID, purchase/N or move/N".to_owned()
        })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod(key) => write!(f, "pod/{key}"),
            Self::Node(name) => write!(f, "node/{name}"),
            Self::Workload(key) => write!(f, "workload/{key}"),
            Self::Demand(key) => write!(f, "demand/{key}"),
            Self::Pool(name) => write!(f, "pool/{name}"),
            Self::Tenant(name) => write!(f, "tenant/{name}"),
            Self::Operation(id) => write!(f, "operation/{}", id.0),
            Self::Message(seq) => write!(f, "message/{seq}"),
        }
    }
}

impl Subject {
    /// The subject that best explains an event. `state` is the state before the event's message.
    pub(crate) fn of(event: &Event, seq: u64, state: &State) -> Self {
        if let Some(id) = state.operations_of(event).first() {
            return Self::Operation(*id);
        }
        let about = match (event, event.subject()) {
            (Event::Replicas(event), _) => workload_of(event, state).cloned().map(Self::Workload),
            (Event::Seen(Object::Pool(pool)), _) => Some(Self::Pool(pool.name.clone())),
            (Event::Seen(Object::Tenant(tenant)), _) => Some(Self::Tenant(tenant.name.clone())),
            (Event::Seen(Object::Node(node)), _) => Some(Self::Node(node.name.clone())),
            (_, EventSubject::Demand(demand)) => Some(Self::Demand(demand.clone())),
            (_, EventSubject::Node(node)) => Some(Self::Node(node.to_owned())),
            _ => state.pods_of(event).first().map(|pod| Self::Pod((*pod).clone())),
        };
        about.unwrap_or(Self::Message(seq))
    }

    /// Names that may have been meant, as the end of a sentence.
    pub(super) fn hint(&self, state: &State) -> String {
        let alike: Vec<String> = match self {
            Self::Pod(key) => {
                let alike = state.cluster.pods().filter(|pod| pod.key.name().starts_with(key.name()));
                alike.map(|pod| format!("pod/{}", pod.key)).collect()
            }
            Self::Node(name) => state
                .cluster
                .nodes
                .keys()
                .filter(|node| node.contains(name))
                .map(|node| format!("node/{node}"))
                .collect(),
            _ => Vec::new(),
        };
        if alike.is_empty() { String::new() } else { format!("; it has {}", some_of(alike)) }
    }
}

/// The workload that an event of hpa-federator is about.
pub(super) fn workload_of<'a>(event: &'a ReplicaEvent, state: &'a State) -> Option<&'a Key> {
    let of_scaler = || Some(&state.replicas().autoscalers().get(event.scaler()?)?.spec.as_ref()?.target);
    event.target().or_else(of_scaler).map(|target| &target.key)
}

/// The operation whose history includes this one: a replacement belongs to its disruption.
pub(super) fn parent_operation(id: OperationId, state: &State) -> OperationId {
    match state.purchases().get(&id).map(|purchase| purchase.spec.purpose) {
        Some(Purpose::Replacement(disruption)) => disruption,
        _ => id,
    }
}

//! What can be explained, and which of these an event is about.

use std::{fmt, str::FromStr};

use loadline_model::{
    Event, Key, MachineRef, OpId, Purpose, State, demand::DemandEvent, replicas::ReplicaEvent, tenancy::TenancyEvent,
};

use crate::text::some_of;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Pod(Key),
    Node(String),
    Workload(Key),
    Demand(Key),
    /// A purchase or a move, which share their numbers.
    Operation(OpId),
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
            ["workload" | "workloads", namespace, name] => Some(Self::Workload(Key::new(namespace, name))),
            ["purchase" | "move" | "operation", id] => number(id).map(|id| Self::Operation(OpId(id))),
            ["message", seq] => number(seq).map(Self::Message),
            _ => None,
        };
        subject.ok_or_else(|| {
            "write pod/NAMESPACE/NAME, node/NAME, workload/NAMESPACE/NAME, demand/NAMESPACE/ID, purchase/N or move/N".to_owned()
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
            Self::Operation(id) => write!(f, "operation/{}", id.0),
            Self::Message(seq) => write!(f, "message/{seq}"),
        }
    }
}

impl Subject {
    /// What best explains an event. `state` is the one before its message.
    pub(crate) fn of(event: &Event, seq: u64, state: &State) -> Self {
        if let Some(id) = operations(event, state).first() {
            return Self::Operation(*id);
        }
        match (event, node_of(event)) {
            (Event::Waiting { pods, .. }, _) if !pods.is_empty() => Self::Pod(pods[0].clone()),
            (Event::Replicas(event), _) => {
                workload_of(event, state).cloned().map_or(Self::Message(seq), Self::Workload)
            }
            (Event::Demand(event), _) => demand_of(event).cloned().map_or(Self::Message(seq), Self::Demand),
            (Event::Tenancy(event), _) => {
                pods_of(event, state).first().map_or(Self::Message(seq), |pod| Self::Pod((*pod).clone()))
            }
            (_, Some(node)) => Self::Node(node.to_owned()),
            _ => Self::Message(seq),
        }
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

/// The pods that a step of the gate or of the tenant scheduler is about.
pub(super) fn pods_of<'a>(event: &'a TenancyEvent, state: &'a State) -> Vec<&'a Key> {
    match event {
        TenancyEvent::Excused { pods, .. } => pods.iter().collect(),
        TenancyEvent::HeldBack { shape, .. } => {
            let queue = state.tenancy.admissions.queues.get(shape);
            queue.into_iter().flat_map(|queue| &queue.held).map(|(_, pod)| pod).collect()
        }
        TenancyEvent::Admitted { pods, .. }
        | TenancyEvent::Answered { pods, .. }
        | TenancyEvent::Assigned { pods, .. }
        | TenancyEvent::NotBound { pods, .. }
        | TenancyEvent::Parked { pods, .. } => pods.iter().map(|pod| &pod.key).collect(),
        _ => Vec::new(),
    }
}

/// The node that an event outside any operation is about.
pub(super) fn node_of(event: &Event) -> Option<&str> {
    match event {
        Event::Sick { node, .. }
        | Event::Recovered { node, .. }
        | Event::RepairWanted { node, .. }
        | Event::RepairWithheld { node, .. }
        | Event::Kept { node, .. }
        | Event::Unneeded { node, .. } => Some(node),
        _ => None,
    }
}

/// The workload that an event of hpa-federator is about.
pub(super) fn workload_of<'a>(event: &'a ReplicaEvent, state: &'a State) -> Option<&'a Key> {
    let of_scaler = || Some(&state.replicas.scalers.get(event.scaler()?)?.spec.as_ref()?.target);
    event.target().or_else(of_scaler).map(|target| &target.key)
}

pub(super) fn demand_of(event: &DemandEvent) -> Option<&Key> {
    match event {
        DemandEvent::Accepted { demand, .. } => Some(&demand.key),
        DemandEvent::Withdrawn { demand, .. }
        | DemandEvent::Expired { demand }
        | DemandEvent::Progress { demand, .. } => Some(demand),
        _ => None,
    }
}

/// A replacement is told as part of its move.
pub(super) fn story_of(id: OpId, state: &State) -> OpId {
    match state.purchases.get(&id).map(|purchase| purchase.buy.purpose) {
        Some(Purpose::Replacement(one)) => one,
        _ => id,
    }
}

/// The purchases and moves that an event is a step of. `state` is the one before its message.
pub(super) fn operations(event: &Event, state: &State) -> Vec<OpId> {
    let of_machine = |machine: &MachineRef| {
        state.departures().filter(|(_, it)| it.leaving.machine == *machine).map(|(one, _)| one.id).collect()
    };
    match event {
        Event::Buy(buy) => vec![buy.id],
        Event::Remove(removal) => vec![removal.id],
        Event::CalledOff { id, .. } | Event::MoveStarted { id, .. } => vec![*id],
        Event::Approved { purchases, .. } | Event::Refused { purchases, .. } => purchases.clone(),
        Event::Tenancy(TenancyEvent::Excused { purchases, .. }) => purchases.clone(),
        Event::WouldDo { operations, .. } => operations.clone(),
        Event::Ordered(order) => order.purchases.clone(),
        Event::OrderPlaced { cloud_pool, .. }
        | Event::OrderUnclear { cloud_pool, .. }
        | Event::OrderDropped { cloud_pool, .. }
        | Event::OrderFailed { cloud_pool, .. } => {
            state.orders.get(cloud_pool).map(|open| open.order.purchases.clone()).unwrap_or_default()
        }
        Event::Reserved { purchase, .. }
        | Event::HoldLapsed { purchase, .. }
        | Event::Arrived { purchase, .. }
        | Event::Steered { purchase, .. }
        | Event::Delivered { purchase, .. }
        | Event::Failed { purchase, .. } => vec![*purchase],
        Event::Tainted(machine)
        | Event::Draining(machine)
        | Event::Drained(machine)
        | Event::Deleting(machine)
        | Event::Deleted(machine)
        | Event::Lingering(machine)
        | Event::Rebooting(machine)
        | Event::Released { machine, .. }
        | Event::Evicted { machine, .. }
        | Event::DeleteUnclear { machine, .. }
        | Event::Spared { machine, .. }
        | Event::Rebooted { machine, .. }
        | Event::RebootOver { machine, .. } => of_machine(machine),
        _ => Vec::new(),
    }
}

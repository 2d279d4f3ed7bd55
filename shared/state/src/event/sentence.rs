//! Words each event as one line, for logs and for the command line.

use loadline_types::{Key, MachineRef, Money, Object, RemoveReason, counted, printable};

use super::Event;
use crate::{DisruptionProposal, ForecastUse, OperationId, PurchaseSpec, Purpose, State};

fn abbreviated<T: ToString>(items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> String {
    let items = items.into_iter();
    let more = items.len().saturating_sub(3);
    let named = items.take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

fn operations(noun: &str, ids: &[OperationId]) -> String {
    format!("{noun}{} {}", if ids.len() == 1 { "" } else { "s" }, abbreviated(ids))
}

fn pods(keys: &[Key]) -> String {
    format!("{} ({})", counted(keys.len(), "pod"), abbreviated(keys))
}

fn describe_purchase(buy: &PurchaseSpec) -> String {
    let purpose = match buy.purpose {
        _ if buy.forecast == Some(ForecastUse::Room) => {
            "on a forecast, for the pods that its pool usually gets at this time".to_owned()
        }
        Purpose::Pods if buy.forecast == Some(ForecastUse::Size) => {
            format!("for {}, in the size that suits its pool's load over the day", counted(buy.pods.len(), "pod"))
        }
        Purpose::Pods => format!("for {}", counted(buy.pods.len(), "pod")),
        Purpose::MinNodes => "to meet minNodes".to_owned(),
        Purpose::SpareCapacity => "for demands or headroom".to_owned(),
        Purpose::Replacement(id) => format!("for disruption {id}"),
    };
    format!("purchase {}: one {} in pool {}, at ${} an hour, {purpose}", buy.id, buy.size, buy.pool, buy.price)
}

fn describe_disruption(proposal: &DisruptionProposal) -> String {
    let freed: Money = proposal.nodes.iter().map(|candidate| candidate.price).sum();
    let spent: Money = proposal.replacements.iter().map(|buy| buy.price).sum();
    let names = abbreviated(proposal.nodes.iter().map(|candidate| candidate.name()));
    if proposal.reason == RemoveReason::Reboot {
        return format!("disruption {}: reboot {names}", proposal.id);
    }
    let instead = abbreviated(proposal.replacements.iter().map(|buy| &buy.size));
    let instead = if instead.is_empty() { instead } else { format!(" for {instead}") };
    format!(
        "disruption {}: remove {names}{instead}, saving ${} an hour ({:?})",
        proposal.id,
        freed - spent,
        proposal.reason
    )
}

impl Event {
    /// One line, safe to print.
    pub fn sentence(&self) -> String {
        self.sentence_with(|machine| format!("machine {}", machine.id))
    }

    fn sentence_with(&self, name: impl Fn(&MachineRef) -> String) -> String {
        printable(&match self {
            Self::BecameLeader { after_reset: true, .. } => {
                "became the leader, after the journal was wiped or restored".to_owned()
            }
            Self::BecameLeader { settings, .. } => {
                format!("became the leader{}", if settings.dry_run { ", in a dry run" } else { "" })
            }
            Self::Shape(_, shape) => format!("a new kind of pod in {} asks for {}", shape.namespace, shape.requests),
            Self::Seen(Object::Pod(pod)) => match (pod.node(), pod.pending_since()) {
                (Some(node), _) => format!("pod {} is on {node}", pod.key),
                (None, Some(_)) => format!("pod {} is unschedulable", pod.key),
                (None, None) => format!("pod {} has no node yet", pod.key),
            },
            Self::Seen(object) => format!("{:?} {} is new or has changed", object.identity().0, object.identity().1),
            Self::ObjectDeleted(kind, name) => format!("{kind:?} {name} is gone"),
            Self::Listed(kind) => format!("every {kind:?} is listed"),
            Self::Alive => "is alive".to_owned(),
            Self::Outage => "cannot reach the API server, so nothing is removed for now".to_owned(),

            Self::Unhealthy { node, why } => format!("node {node} {why}"),
            Self::Recovered { node } => format!("node {node} needs no repair now"),
            Self::RepairWanted { node, step } => format!("node {node} is due for repair: {step:?}"),
            Self::RepairWithheld { node, why } => format!("node {node} is not repaired: {why}"),
            Self::CircuitBreaker { pool, why: Some(why) } => format!("repair stops in pool {pool}: {why}"),
            Self::CircuitBreaker { pool, why: None } => format!("repair goes on in pool {pool}"),
            Self::Rebooting(machine) => format!("rebooting {}", name(machine)),
            Self::Rebooted { machine, last_error: None } => {
                format!("the cloud has taken the reboot of {}", name(machine))
            }
            Self::Rebooted { machine, last_error: Some(why) } => {
                format!("the reboot of {} is not tried again: {why}", name(machine))
            }
            Self::RebootOver { machine, cured } => {
                format!("the reboot has {} {}", if *cured { "cured" } else { "not cured" }, name(machine))
            }

            Self::Buy(buy) => describe_purchase(buy),
            Self::Reserved { purchase, pods: keys } => format!("purchase {purchase} also has room for {}", pods(keys)),
            Self::Pending { pods: keys, wait } => {
                format!("no node for {}: {:?}: {}", pods(keys), wait.reason, wait.detail)
            }
            Self::TrialOver { node, used: true } => format!("the new node {node} is in use"),
            Self::TrialOver { node, used: false } => format!("the new node {node} has gone unused"),
            Self::MachineGcPaused { stopped: Some(why) } => why.clone(),
            Self::MachineGcPaused { stopped: None } => "machines that have no Node are deleted again".to_owned(),
            Self::Remove(proposal) => describe_disruption(proposal),
            Self::Kept { node, keep } => format!("node {node} stays: {:?}: {}", keep.reason, keep.detail),
            Self::Unneeded { node } => format!("node {node} is not needed"),
            Self::EmptyNext { nodes } if nodes.is_empty() => "no node is to empty next".to_owned(),
            Self::EmptyNext { nodes } => format!("scale-in is to empty {} next", abbreviated(nodes)),
            Self::DeletionCosts { pods } => format!("the deletion cost of {} is to change", counted(pods.len(), "pod")),
            Self::DeletionCostsWritten { pods, refused: None } => {
                format!("wrote the deletion cost of {}", counted(pods.len(), "pod"))
            }
            Self::DeletionCostsWritten { refused: Some(why), .. } => {
                format!("a pod's deletion cost was refused, so scale-in may empty fewer nodes: {why}")
            }
            Self::Aborted { id, why } => format!("disruption {id} is aborted: {why}"),
            Self::Approved { purchases } => format!("approved {}", operations("purchase", purchases)),
            Self::Refused { purchases, why, .. } => format!("refused {}: {why}", operations("purchase", purchases)),

            Self::Checkpoint { seq, after_gap, .. } => {
                let lost = if *after_gap { ", with earlier messages lost; all services begin again" } else { "" };
                format!("stored a checkpoint of message {seq}{lost}")
            }

            Self::Sizes { capabilities, sizes } => {
                format!("{} lists {}", capabilities.provider, counted(sizes.len(), "size"))
            }
            Self::NodePoolSeen(pool) => {
                format!("node pool {} has {} of {} machines", pool.name, pool.machines.len(), pool.target)
            }
            Self::NodePoolGone(name) => format!("node pool {name} is gone"),
            Self::CloudListed { upgrading: true } => "the cloud is upgrading the cluster".to_owned(),
            Self::CloudListed { upgrading: false } => "the cloud answers".to_owned(),
            Self::CloudCallFailed { detail } => detail.clone(),

            Self::Ordered(order) => match order.expected_count {
                Some(from) if order.lowers_target() => {
                    format!(
                        "lowering the unfilled count of node pool {} from {from} to {}",
                        order.node_pool, order.target_count
                    )
                }
                Some(from) => format!("growing node pool {} from {from} to {}", order.node_pool, order.target_count),
                None => format!(
                    "creating node pool {} with {}",
                    order.node_pool,
                    counted(order.target_count as usize, "node")
                ),
            },
            Self::OrderPlaced { node_pool } => format!("the cloud has taken the order for {node_pool}"),
            Self::OrderUnclear { node_pool, detail } => {
                format!("the order for {node_pool} may or may not have been taken: {detail}")
            }
            Self::OrderDropped { node_pool } => {
                format!("node pool {node_pool} has changed, so its order is made anew")
            }
            Self::OrderFailed { node_pool, failure } => {
                format!("the order for {node_pool} failed: {}", failure.detail)
            }
            Self::Cordoned { purchase } => format!("the node of purchase {purchase} is cordoned for its pods"),
            Self::CordonLapsed { node, .. } => format!("node {node} is slow to start, so it is uncordoned"),
            Self::Arrived { purchase, node, .. } => format!("node {node} is ready (purchase {purchase})"),
            Self::Steered { purchase, bound } => {
                format!("bound {} to the node of purchase {purchase}", counted(*bound as usize, "pod"))
            }
            Self::Delivered { purchase } => format!("purchase {purchase} is complete"),
            Self::Failed { purchase, failure } => format!("purchase {purchase} failed: {}", failure.detail),
            Self::DryRunEnded { operations: ids } => {
                format!("dry run: would carry out {}", operations("operation", ids))
            }

            Self::EvictionDryRunPassed { id } => format!("the pods of disruption {id} may be evicted"),
            Self::DetachedFromReplicaSet { machine, pods: keys } => {
                format!("starting the successors of {} on {}", pods(keys), name(machine))
            }
            Self::LeftLoadBalancers(machine) => format!("took {} out of the load balancers", name(machine)),
            Self::DisruptionStarted { id } => format!("disruption {id} has started"),
            Self::Tainted(machine) => format!("tainted {}", name(machine)),
            Self::Draining(machine) => format!("draining {}", name(machine)),
            Self::Evicted { machine, pods: keys } => format!("evicted {} from {}", pods(keys), name(machine)),
            Self::Emptied(machine) => format!("the pods of {} are gone", name(machine)),
            Self::Drained(machine) => format!("{} is drained", name(machine)),
            Self::Deleting(machine) => format!("deleting {} from node pool {}", name(machine), machine.node_pool),
            Self::DeleteUnclear { machine, detail } => {
                format!("the delete of {} may or may not have been taken: {detail}", name(machine))
            }
            Self::TerminationAborted { machine, why } => format!("{} is kept after all: {why}", name(machine)),
            Self::Deleted(machine) => format!("the cloud has taken the delete of {}", name(machine)),
            Self::NodeOrphaned(machine) => format!("{} is gone from the cloud, so its Node is deleted", name(machine)),
            Self::Untainted { node } => format!("removed loadline's taints and cordons from node {node}"),
            Self::Retiring { node_pool } => format!("deleting the empty node pool {node_pool}"),
            Self::Retired { node_pool } => format!("done with the empty node pool {node_pool}"),
            Self::EventsRecorded { notice } => format!("wrote Kubernetes Events up to notice {notice}"),

            Self::Tenancy(event) => event.sentence(),
            Self::Demand(event) => event.sentence(),
            Self::Replicas(event) => event.sentence(),
        })
    }
}

impl State {
    /// As [`Event::sentence`], with nodes for machines. The state is that before the event.
    pub fn sentence(&self, event: &Event) -> String {
        event.sentence_with(|machine| {
            let terminated = self.terminations().map(|(_, it)| &it.candidate).find(|it| it.machine == *machine);
            match terminated.and_then(|candidate| candidate.node.as_ref()) {
                Some(node) => format!("node {node}"),
                None => format!("machine {}", machine.id),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_from_outside_cannot_drive_a_terminal() {
        let last_error = Event::CloudCallFailed { detail: "bad\u{1b}[2J\nnews é".to_owned() };
        assert_eq!(last_error.sentence(), "bad\\u{1b}[2J\\nnews é");
    }
}

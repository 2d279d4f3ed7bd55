//! Words each of hpa-federator's events as one line.

use loadline_types::counted;

use super::{Presence, Reachability, Recommendation, ReplicaEvent, ScalingDecision};

fn replicas(count: u32) -> String {
    counted(count as usize, "replica")
}

fn seen_or_gone<T>(what: String, object: &Option<T>) -> String {
    what + if object.is_some() { " is new or has changed" } else { " is gone" }
}

impl ReplicaEvent {
    pub(crate) fn sentence(&self) -> String {
        match self {
            Self::Hub(name) => format!("this cluster is named {name}"),
            Self::Reached { cluster, reach: Reachability::Up } => {
                format!("the workloads of cluster {cluster} are in view")
            }
            Self::Reached { cluster, reach: Reachability::Down(why) } => {
                format!("cluster {cluster} is out of reach: {why}")
            }
            Self::Reached { cluster, reach: Reachability::Barred(why) } => {
                format!("cluster {cluster} is not used: {why}")
            }
            Self::Paused { cluster, pause: None } => format!("the workloads of cluster {cluster} are not paused"),
            Self::Paused { cluster, pause: Some(pause) } => {
                let end = pause.until.map(|until| format!(" until {until}")).unwrap_or_default();
                let stopped = if pause.removals_only { "scaled down" } else { "scaled" };
                format!("cluster {cluster} is paused{end}: no workload there is {stopped}")
            }
            Self::Member { cluster, member } => seen_or_gone(format!("MemberCluster {cluster}"), member),
            Self::Room { cluster, room } => format!("member {cluster} has {} free", room.available),
            Self::Policy { key, policy } => seen_or_gone(format!("propagation policy {key}"), policy),
            Self::Autoscaler { id, spec } => seen_or_gone(id.to_string(), spec),
            Self::Shown { id, .. } => format!("the status of {id} has changed"),
            Self::Portrait { id, name, portrait } => seen_or_gone(format!("portrait {name} of {id}"), portrait),
            Self::Blueprint { id, federated_workload } => {
                seen_or_gone(format!("the workload of {id}"), federated_workload)
            }
            Self::Site { id, cluster, site, .. } => match &site.workload {
                Presence::Absent => format!("the workload of {id} is not in {cluster}"),
                Presence::Unreadable(why) => format!("the workload of {id} cannot be read in {cluster}: {why}"),
                Presence::Present(scale) => {
                    let room = scale.capacity.map(|pods| format!(", and nodes for only {pods}")).unwrap_or_default();
                    format!("the workload of {id} has {} in {cluster}{room}", replicas(scale.replicas))
                }
            },
            Self::Measured { id, provider, reading } => match &reading.proposal {
                Ok(count) => {
                    format!("at {}, the metrics of {provider} in {id} propose {count}", replicas(reading.current))
                }
                Err(why) => format!("the metrics of {provider} in {id} propose nothing: {why}"),
            },
            Self::Decided { scaling_decision, .. } => scaling_decision.sentence(),
            Self::Halted { id, target, why: Some(why) } => format!("{id} leaves {target} alone: {why}"),
            Self::Halted { id, target, why: None } => format!("{id} is at work on {target} again"),
            Self::Planned { id, plan } => format!("{id} has {} to do", counted(plan.tasks.len(), "thing")),
            Self::Scaled { target, cluster, from, to, .. } => {
                format!("scaled {target} in {cluster} from {from} to {}", replicas(*to))
            }
            Self::Wrote { id, cluster, what } => format!("{what} in {cluster}, for {id}"),
            Self::WriteFailed { id, cluster, why } => format!("{id} could not write to {cluster}: {why}"),
            Self::Announced { id, cluster, rise } => match rise.count {
                0 => format!("withdrew the demand of {id} from {cluster}"),
                count => format!("asked {cluster} for room for {} of {id} by {}", replicas(count), rise.from),
            },
        }
    }
}

impl ScalingDecision {
    pub fn sentence(&self) -> String {
        let verb = match (self.replicas == self.current, self.withheld.is_some()) {
            (true, _) => "stays at".to_owned(),
            (false, false) => format!("goes from {} to", self.current),
            (false, true) => format!("would go from {} to", self.current),
        };
        let mut text = format!("{} {verb} {}", self.target, replicas(self.replicas));
        if self.desired != self.replicas {
            text += &format!(" on its way to {}", self.desired);
        }
        text += &match (&self.winner, self.baseline) {
            (Some(name), _) => format!(", by {name}"),
            (None, Some(_)) => ", as no window is open".to_owned(),
            (None, None) => ", as no provider has a value".to_owned(),
        };
        let recommendations: Vec<String> = self.recommendations.iter().map(Recommendation::sentence).collect();
        text += &format!(" ({}; bounds {} to {})", recommendations.join(", "), self.min, self.max);
        if let Some(limit) = self.limited {
            text += &format!("; {}", limit.sentence());
        }
        if !self.shares.is_empty() {
            let shares: Vec<String> = self.shares.iter().map(|(name, share)| format!("{share} in {name}")).collect();
            text += &format!("; {}", shares.join(", "));
        }
        if self.unplaced > 0 {
            text += &format!("; no member may take the other {}", self.unplaced);
        }
        text + &self.withheld.as_ref().map(|why| format!("; nothing is written, as {why}")).unwrap_or_default()
    }
}

impl Recommendation {
    pub(crate) fn sentence(&self) -> String {
        match (&self.error, self.replicas) {
            (Some(error), _) => format!("{} fails: {error}", self.name),
            (None, Some(count)) => format!("{} says {count}", self.name),
            (None, None) => format!("{} has no value", self.name),
        }
    }
}

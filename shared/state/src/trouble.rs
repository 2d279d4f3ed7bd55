//! The nodes that an operator should look at, whether or not loadline may mend them.

use loadline_types::{Node, Timestamp};

use crate::State;

impl State {
    /// Each with what completes the sentence "This node …".
    pub fn unhealthy_nodes(&self, now: Timestamp) -> impl Iterator<Item = (&Node, &str)> {
        // Both maps are in name order, so they are walked together.
        let mut records = self.health().iter().peekable();
        self.cluster.nodes.values().filter_map(move |node| {
            while records.next_if(|(name, _)| **name < node.name).is_some() {}
            let health = records.next_if(|(name, _)| **name == node.name).map(|(_, health)| health);
            let diagnosed = health.and_then(|health| Some(health.health_problem.as_ref()?.why.as_str()));
            let has_failed = health.is_some_and(|health| health.was_ready);
            // A node that has been ready is not starting, however young it is.
            let as_of = if has_failed { Timestamp(i64::MAX) } else { now };
            Some((node.as_ref(), diagnosed.or(node.why_down(as_of))?))
        })
    }
}

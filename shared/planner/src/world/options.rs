//! Defines how one call to the planner treats pods and nodes.

/// Whether the planner may assign a pod to a node in this call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mobility {
    Fixed,
    Movable,
    /// Movable, but kube-scheduler has not bound it although it seems to fit, so running nodes are ruled out.
    NotOnRunning,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NodeView {
    /// Nodes as the scheduler sees them.
    Now,
    /// Nodes as they will be once they have started, with their DaemonSets.
    Started,
}

//! What the emulated cloud wants one kubelet to do.

use std::collections::BTreeSet;
use std::time::Duration;

use super::node::DesiredNode;

/// The desired state of one kubelet. The channel that carries it closes when the machine is gone.
#[derive(PartialEq)]
pub(super) struct DesiredState {
    pub node: DesiredNode,
    pub draining: bool,
    pub unready_pods: BTreeSet<String>,
    pub pod_start: Duration,
    pub pod_termination: Duration,
}

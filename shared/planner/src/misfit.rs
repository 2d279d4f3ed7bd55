//! Why a pod does not fit a node.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// The pod uses something that the planner cannot model, or is not known. This is not a refusal.
    CannotTell,
    Gated,
    Cordon,
    Taint,
    /// The node is another tenant's, or the pod is confined to its own tenant's nodes.
    Tenant,
    NodeSelector,
    NodeAffinity,
    HostPort,
    PodCount,
    /// CPU, memory, ephemeral storage, huge pages or an extended resource.
    Resources,
    /// A PersistentVolumeClaim is missing, unbound or in use, which no new node can fix.
    Claim,
    /// A volume cannot be reached from the node, or provisioned for it.
    VolumeZone,
    AttachLimit,
    PodAffinity,
    PodAntiAffinity,
    /// The anti-affinity of a pod that is there already.
    OthersAntiAffinity,
    Spread,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Misfit {}

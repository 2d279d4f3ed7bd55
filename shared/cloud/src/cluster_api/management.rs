//! Cluster API's objects as the client sees them, and the calls that it makes on them.

use std::collections::BTreeMap;

use async_trait::async_trait;
use loadline_types::{Labels, ProviderCapabilities, Size, Taint};

use crate::CloudError;

/// A MachineSet that shrinks prefers a Machine with this annotation, whatever its value.
pub const DELETE_MARK: &str = "cluster.x-k8s.io/delete-machine";
pub(super) const SKIP_DRAIN: [&str; 2] =
    ["machine.cluster.x-k8s.io/exclude-node-draining", "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach"];

/// `None` removes an annotation.
pub type AnnotationEdits = BTreeMap<&'static str, Option<String>>;

/// Each write names the resource version that the object must still have, and is a `Conflict` otherwise.
#[async_trait]
pub trait Management: Send + Sync {
    async fn capabilities_and_sizes(&self) -> Result<(ProviderCapabilities, Vec<Size>), CloudError>;

    /// The MachineDeployments are read first, so that their versions are no newer than the rest.
    async fn list(&self) -> Result<Listing, CloudError>;

    /// Returns the Machine's new version.
    async fn annotate(&self, machine: &str, version: &str, edits: AnnotationEdits) -> Result<String, CloudError>;

    async fn scale(&self, deployment: &MachineDeployment, replicas: u32) -> Result<(), CloudError>;

    /// Gives the MachineDeployment a new version, and changes nothing that a controller reads.
    async fn touch(&self, deployment: &MachineDeployment) -> Result<(), CloudError>;
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub deployments: Vec<MachineDeployment>,
    pub other_machines: Vec<MachineObject>,
}

#[derive(Clone, Debug, Default)]
pub struct MachineDeployment {
    pub name: String,
    pub version: String,
    pub replicas: u32,
    /// Its controller has passed `replicas` on to the newest MachineSet.
    pub is_observed: bool,
    /// Set while an older MachineSet has or wants machines.
    pub rollout: Option<Rollout>,
    pub provider_resize_blocker: Option<String>,
    /// Cluster Autoscaler's.
    pub bounds: Option<(u32, u32)>,
    /// A hash of what its next Machine is made from.
    pub template: String,
    /// What it declares of its Nodes.
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub machines: Vec<MachineObject>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rollout {
    RollingUpdate,
    /// It lasts until someone has deleted each old Machine.
    OnDelete,
}

#[derive(Clone, Debug, Default)]
pub struct MachineObject {
    pub name: String,
    pub version: String,
    pub annotations: Labels,
    pub provider_id: Option<String>,
    pub is_deleting: bool,
    /// The message of its condition `InfrastructureReady`, while that is false.
    pub delay: Option<String>,
}

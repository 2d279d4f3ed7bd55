//! Cluster API. A node pool is a MachineDeployment, and each is a size of its own.
//!
//! `client` has the rules by which a count is changed. It reaches the objects through [`Management`], which
//! `kubernetes` implements on an API server, and the simulator in memory.

mod client;
mod kubernetes;
mod management;
pub(crate) mod section;
mod sizes;
mod wire;

pub(crate) use self::kubernetes::find;
pub use self::{
    client::ClusterApi,
    kubernetes::ManagementCluster,
    management::{AnnotationEdits, DELETE_MARK, Listing, MachineDeployment, MachineObject, Management, Rollout},
    sizes::capabilities,
};
use crate::ProviderInfo;

pub(crate) const INFO: ProviderInfo = ProviderInfo {
    key: "clusterApi",
    static_prices: None,
    size_label: None,
    default_node_group: None,
    autoscaler_command: None,
    cut_over_advice: Some(
        "stop Cluster Autoscaler wherever it runs, and set provider.clusterApi.ignoreAutoscalerAnnotations=true. \
         Leave the min-size and max-size annotations: without them, an apply that omits replicas sets it to 1",
    ),
    init_advice: "First take replicas out of each MachineDeployment's manifest, and out of the Cluster's topology. \
                  To have loadline choose by price, list several MachineDeployments in one pool's adopt.",
};

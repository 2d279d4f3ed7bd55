//! What the commands know of a provider without an account.

use crate::StaticPriceList;

/// Makes a shell command that turns the cloud's own autoscaler on for a node pool, within `bounds`, or off without them.
pub type AutoscalerCommand = fn(cluster_id: Option<&str>, pool_id: &str, bounds: Option<(u32, u32)>) -> String;

#[derive(Debug)]
pub struct ProviderInfo {
    /// Its key in `loadline.yaml`, its name for `--provider`, and the scheme of its Nodes' provider IDs.
    pub key: &'static str,
    /// `None` if its sizes are the user's own.
    pub static_prices: Option<fn() -> StaticPriceList>,
    /// The provider's own node label for the size. It has precedence over the well-known labels.
    pub size_label: Option<&'static str>,
    /// The node group in Cluster Autoscaler's `--nodes` that stands for every pool with no group of its own.
    pub default_node_group: Option<&'static str>,
    /// `None` if the cloud has no autoscaler of its own.
    pub autoscaler_command: Option<AutoscalerCommand>,
    /// How to take a node pool over from the autoscaler that it names, where no command does it.
    pub cut_over_advice: Option<&'static str>,
    /// What `init` says of other tools that write the node pools.
    pub init_advice: &'static str,
}

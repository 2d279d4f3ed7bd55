//! Civo's entry in the registry.

use super::sizes;
use crate::ProviderInfo;

pub(crate) const INFO: ProviderInfo = ProviderInfo {
    key: "civo",
    static_prices: Some(sizes::static_prices),
    size_label: Some(sizes::SIZE_LABEL),
    default_node_group: Some("workers"),
    autoscaler_command: None,
    cut_over_advice: None,
    init_advice: "With Terraform, first have it ignore all of the cluster's pools, and keep minNodes at 1 or more in its default pool.",
};

//! Civo's entry in the registry.

use super::sizes;
use crate::ProviderInfo;

pub(crate) const INFO: ProviderInfo = ProviderInfo {
    key: "civo",
    token_variable: "CIVO_API_KEY",
    built_in: sizes::built_in,
    size_label: Some(sizes::SIZE_LABEL),
    default_node_group: Some("workers"),
    autoscaler_command: None,
    terraform_advice: "have it ignore all of the cluster's pools, and keep minNodes at 1 or more in its default pool",
};

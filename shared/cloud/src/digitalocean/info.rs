//! DigitalOcean's entry in the registry.

use super::sizes;
use crate::ProviderInfo;

pub(crate) const INFO: ProviderInfo = ProviderInfo {
    key: "digitalocean",
    static_prices: Some(sizes::static_prices),
    size_label: None,
    default_node_group: None,
    autoscaler_command: Some(doctl),
    cut_over_advice: None,
    init_advice: "With Terraform, first have it ignore each pool's node_count.",
};

fn doctl(cluster_id: Option<&str>, pool_id: &str, bounds: Option<(u32, u32)>) -> String {
    let flags = match bounds {
        Some((min, max)) => format!("--auto-scale=true --min-nodes={min} --max-nodes={max}"),
        None => "--auto-scale=false".to_owned(),
    };
    let cluster = cluster_id.map_or_else(|| "\"$CLUSTER_ID\"".to_owned(), shell_quote);
    format!("doctl kubernetes cluster node-pool update {flags} -- {cluster} {}", shell_quote(pool_id))
}

/// Quotes text as one word of a POSIX shell.
fn shell_quote(text: &str) -> String {
    let plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

//! The `SizeCatalog` that `init` and `doctor` print, for an operator to fill in.

use std::collections::BTreeSet;

use loadline_types::{CloudInventory, Cluster, Resources};

use crate::init::quoted;

pub(crate) struct CatalogDraft {
    /// The sizes in use that lack a price, or their CPU and memory.
    pub(crate) sizes: Vec<String>,
    /// The manifest. The API server refuses it while a `?` is left.
    pub(crate) lines: Vec<String>,
}

pub(crate) fn draft(inventory: &CloudInventory, cluster: &Cluster) -> Option<CatalogDraft> {
    let known = inventory.corrected_sizes(cluster);
    let name = (1..).map(|number| format!("prices-{number}")).find(|name| !cluster.catalogs.contains_key(name))?;
    let head =
        format!("apiVersion: loadline.dev/v1alpha1\nkind: SizeCatalog\nmetadata: {{ name: {name} }}\nspec:\n  sizes:");
    let mut draft = CatalogDraft { sizes: Vec::new(), lines: head.lines().map(str::to_owned).collect() };
    for size in inventory.node_pools.values().map(|pool| &pool.size).collect::<BTreeSet<_>>() {
        let lacks = |resource: &str| {
            inventory.sizes.contains_key(size)
                && known.get(size).is_some_and(|size| size.allocatable.get(resource) == 0)
        };
        let price = inventory.price(cluster, size).is_none().then_some(", hourlyPrice: \"?\"");
        let room = (lacks(Resources::CPU) || lacks(Resources::MEMORY))
            .then_some(", allocatable: { cpu: \"?\", memory: \"?\" }");
        let missing: String = price.into_iter().chain(room).collect();
        if !missing.is_empty() {
            draft.lines.push(format!("    - {{ name: {}{missing} }}", quoted(size)));
            draft.sizes.push(size.clone());
        }
    }
    (!draft.sizes.is_empty()).then_some(draft)
}

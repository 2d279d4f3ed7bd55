//! From the input to the finished plan.

use std::{path::PathBuf, time::SystemTime};

use loadline_manifests::Input;
use loadline_types::{Period, Snapshot, Timestamp};

use super::{
    advice, headroom,
    input::{keep_ages, list, mark_waiting, read},
    inventory, json, table, tenants,
};

pub struct Options {
    /// Manifests: files, folders, or `-` for standard input. With none, the cluster is read.
    pub files: Vec<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Whose built-in sizes to start from, even if the input has a SizeCatalog.
    pub provider: Option<String>,
    /// Treat every node pool as adopted.
    pub all_nodes: bool,
    pub json: bool,
}

/// Gives the plan as a table or as JSON. `complain` takes a level, such as `warning`, and a message.
pub async fn run(options: &Options, complain: fn(&str, &str)) -> anyhow::Result<String> {
    // A wrong name is refused before the input is waited for.
    let named = options.provider.as_deref().map(inventory::provider).transpose()?;
    let mut input = if options.files.is_empty() {
        list(options.kubeconfig.as_deref(), options.context.clone()).await?
    } else {
        read(&options.files, complain)?
    };
    let now = Timestamp(0) + Period::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let with_built_in = named.is_some() || input.cluster.catalogs.is_empty();
    let provider = named.unwrap_or_else(|| inventory::provider_of(&input.cluster));
    if !options.files.is_empty() {
        input.assume_storage(provider.conventions.attach_limits.keys().next().map_or("unknown", String::as_str));
    }
    let Input { mut cluster, mut warnings, taken_at } = input;
    keep_ages(&mut cluster, taken_at, now);
    let priced_on = with_built_in.then(|| provider.priced_on.to_string());
    let inventory = inventory::build(&mut cluster, provider, with_built_in, options.all_nodes);
    mark_waiting(&mut cluster);
    let held = tenants::hold_back(&mut cluster, &inventory, now);
    let mut spares = headroom::add_placeholder_pods(&mut cluster, &inventory, now);

    let snapshot = Snapshot::new(&cluster, &inventory, now);
    warnings.extend(advice::warnings(&snapshot, &inventory, options.all_nodes));
    warnings.iter().for_each(|warning| complain("warning", warning));
    let mut plan = loadline_planner::plan(&snapshot);
    headroom::take_out(&mut plan, &mut spares);
    plan.unplaceable.extend(held);
    plan.unplaceable.sort();
    if options.json {
        return json::render(&snapshot, &plan, &spares);
    }
    Ok(table::render(&snapshot, &plan, &spares, &inventory.conventions, priced_on.as_deref()))
}

//! Reads the input, runs the planner and renders the plan.

use std::{path::PathBuf, time::SystemTime};

use loadline_manifests::Input;
use loadline_types::{CloudInventory, Period, Snapshot, Timestamp};

use super::{
    advice, headroom,
    input::{keep_ages, list, mark_pending, read},
    inventory, json, table, tenants,
};

#[derive(Default)]
pub struct Options {
    /// Manifests: files, folders, or `-` for standard input. With none, the cluster is read.
    pub files: Vec<PathBuf>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// The provider whose built-in sizes to start from, even if the input has a SizeCatalog.
    pub provider: Option<String>,
    /// Treat every node pool as adopted.
    pub all_nodes: bool,
    pub json: bool,
}

/// The manifests or the cluster, and what the cloud would say of them.
pub(crate) struct Subject {
    pub(crate) input: Input,
    pub(crate) inventory: CloudInventory,
    /// The date of the built-in prices, if those are used.
    pub(crate) priced_on: Option<String>,
}

pub(crate) async fn read_subject(options: &Options, report: fn(&str, &str)) -> anyhow::Result<Subject> {
    // An unknown provider is refused first, since reading the input may block.
    let named = options.provider.as_deref().map(inventory::provider).transpose()?;
    let mut input = if options.files.is_empty() {
        list(options.kubeconfig.as_deref(), options.context.clone()).await?
    } else {
        read(&options.files, report)?
    };
    let with_built_in = named.is_some() || input.cluster.catalogs.is_empty();
    let provider = named.unwrap_or_else(|| inventory::provider_of(&input.cluster));
    if !options.files.is_empty() {
        input.assume_storage(provider.conventions.attach_limits.keys().next().map_or("unknown", String::as_str));
    }
    let priced_on = with_built_in.then(|| provider.priced_on.to_string());
    let inventory = inventory::build(&mut input.cluster, provider, with_built_in, options.all_nodes);
    Ok(Subject { input, inventory, priced_on })
}

/// Returns the plan as a table or as JSON. `report` takes a level, such as `warning`, and a message.
pub async fn run(options: &Options, report: fn(&str, &str)) -> anyhow::Result<String> {
    let Subject { input, inventory, priced_on } = read_subject(options, report).await?;
    let now = Timestamp(0) + Period::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let Input { mut cluster, mut warnings, taken_at, .. } = input;
    keep_ages(&mut cluster, taken_at, now);
    mark_pending(&mut cluster);
    let over_budget = tenants::remove_over_budget(&mut cluster, &inventory, now);
    let mut headroom_entries = headroom::add_placeholder_pods(&mut cluster, &inventory, now);

    let snapshot = Snapshot::new(&cluster, &inventory, now);
    warnings.extend(advice::warnings(&snapshot, &inventory, options.all_nodes));
    warnings.iter().for_each(|warning| report("warning", warning));
    let mut plan = loadline_planner::plan(&snapshot);
    headroom::extract_placeholders(&mut plan, &mut headroom_entries);
    plan.unplaceable.extend(over_budget);
    plan.unplaceable.sort();
    if options.json {
        return json::render(&snapshot, &plan, &headroom_entries);
    }
    Ok(table::render(&snapshot, &plan, &headroom_entries, &inventory.conventions, priced_on.as_deref()))
}

//! Reads the input, runs the planner and renders the plan.

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use loadline_manifests::Input;
use loadline_planner::Plan;
use loadline_types::{CloudInventory, Cluster, Object, Period, Resources, Snapshot, Timestamp, WorkloadKey};

use super::{
    advice, cloud_daemons,
    headroom::{self, Entry},
    input::{keep_ages, list, mark_pending, read},
    inventory, json,
    savings::Savings,
    table, tenants,
    text::some_of,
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
    /// What is set aside on each node for the cloud's DaemonSets, if the input lacks them.
    pub(crate) cloud_daemons: Option<Resources>,
}

/// A plan for a cluster.
pub(super) struct Planned<'a> {
    pub(super) snapshot: Snapshot<'a>,
    pub(super) plan: Plan,
    pub(super) headroom: Vec<Entry>,
}

/// Everything that is printed.
pub(super) struct Report<'a> {
    pub(super) now: Planned<'a>,
    /// With every autoscaler at its maximum.
    pub(super) at_maximum: Option<Planned<'a>>,
    pub(super) savings: Option<Savings>,
    pub(super) not_counted: &'a [WorkloadKey],
    pub(super) inventory: &'a CloudInventory,
    pub(super) priced_on: Option<String>,
    pub(super) cloud_daemons: Option<Resources>,
}

pub(crate) async fn read_subject(options: &Options, report: fn(&str, &str)) -> anyhow::Result<Subject> {
    // An unknown provider is refused first, since reading the input may block.
    let named = options.provider.as_deref().map(inventory::provider).transpose()?;
    let (mut input, read_inventory) = if options.files.is_empty() {
        list(options.kubeconfig.as_deref(), options.context.clone()).await?
    } else {
        (read(&options.files, report)?, None)
    };
    if let Some(inventory) = read_inventory.filter(|_| named.is_none()) {
        if options.all_nodes {
            inventory::adopt_all(&mut input.cluster, &inventory);
        }
        return Ok(Subject { input, inventory, priced_on: None, cloud_daemons: None });
    }
    let with_built_in = named.is_some() || input.cluster.catalogs.is_empty();
    let provider = named.unwrap_or_else(|| inventory::provider_of(&input.cluster));
    if !options.files.is_empty() {
        input.assume_storage(provider.capabilities.attach_limits.keys().next().map_or("unknown", String::as_str));
    }
    let priced_on = with_built_in.then(|| provider.priced_on.to_string());
    let own_daemons = provider.own_daemons.clone().filter(|_| !options.files.is_empty() && !input.is_whole_dump);
    if let Some(cluster) = &mut input.at_maximum {
        inventory::build(cluster, provider.clone(), with_built_in, options.all_nodes);
    }
    let inventory = inventory::build(&mut input.cluster, provider, with_built_in, options.all_nodes);
    let stand_in = own_daemons.and_then(|own| cloud_daemons::stand_in(&input.cluster, &inventory, &own));
    for cluster in [&mut input.cluster].into_iter().chain(&mut input.at_maximum) {
        stand_in.iter().for_each(|set| cluster.insert(Object::DaemonSet(Arc::clone(set))));
    }
    if !input.not_counted.is_empty() {
        let names = some_of(input.not_counted.iter().map(|id| format!("{} {}", id.kind, id.key)));
        input.warnings.push(format!("the pods of {names} are not counted"));
    }
    Ok(Subject { input, inventory, priced_on, cloud_daemons: stand_in.map(|set| set.shape.requests.clone()) })
}

/// Returns the plan as a table or as JSON. `report` takes a level, such as `warning`, and a message.
pub async fn run(options: &Options, report: fn(&str, &str)) -> anyhow::Result<String> {
    let Subject { input, inventory, priced_on, cloud_daemons } = read_subject(options, report).await?;
    let time = Timestamp(0) + Period::from(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let Input { mut cluster, mut at_maximum, not_counted, mut warnings, taken_at, .. } = input;
    let now = plan(&mut cluster, &inventory, taken_at, time);
    warnings.extend(advice::warnings(&now.snapshot, &inventory, options.all_nodes));
    warnings.iter().for_each(|warning| report("warning", warning));
    let result = Report {
        savings: Savings::of(&now, &inventory),
        at_maximum: at_maximum.as_mut().map(|cluster| plan(cluster, &inventory, taken_at, time)),
        now,
        not_counted: &not_counted,
        inventory: &inventory,
        priced_on,
        cloud_daemons,
    };
    if options.json { json::render(&result) } else { Ok(table::render(&result)) }
}

fn plan<'a>(
    cluster: &'a mut Cluster,
    inventory: &CloudInventory,
    taken_at: Option<Timestamp>,
    now: Timestamp,
) -> Planned<'a> {
    keep_ages(cluster, taken_at, now);
    mark_pending(cluster);
    let over_budget = tenants::remove_over_budget(cluster, inventory, now);
    let mut headroom = headroom::add_placeholder_pods(cluster, inventory, now);
    let snapshot = Snapshot::new(cluster, inventory, now);
    let mut plan = loadline_planner::plan(&snapshot);
    headroom::extract_placeholders(&mut plan, &mut headroom);
    plan.unplaceable.extend(over_budget);
    plan.unplaceable.sort();
    Planned { snapshot, plan, headroom }
}

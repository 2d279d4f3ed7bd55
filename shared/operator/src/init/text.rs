//! The YAML that `init` prints. It is all ASCII, so that no name can end a comment or a string.

use std::collections::BTreeSet;

use loadline_cloud::ProviderInfo;
use loadline_types::{CloudInventory, Cluster, NodePool, Taint, counted, keys};

use crate::{catalog_draft, other_autoscalers::OtherAutoscaler};

/// Leaves room for a number, within a label's 63 characters.
const NAME_CHARS: usize = 56;

pub(super) struct ExistingSetup {
    pub(super) cloud: Cloud,
    /// `None` if the cloud was not asked. Then nothing is known of its autoscaler or of its empty pools.
    pub(super) inventory: Option<CloudInventory>,
    pub(super) pools: Vec<NodePool>,
    pub(super) other_autoscalers: Vec<OtherAutoscaler>,
}

pub(super) struct Cloud {
    /// `None` if loadline does not know the provider.
    pub(super) provider: Option<&'static ProviderInfo>,
    pub(super) cluster_id: Option<String>,
}

pub(super) fn render(existing: &ExistingSetup, cluster: &Cluster) -> String {
    let mut text = comment("One CapacityPool for each node pool. Keep this file: its end says how to go back.");
    if existing.inventory.is_none() {
        text += &comment("The cloud was not asked. Check each pool's bounds, and add the pools that have no node now.");
    }
    if let Some(provider) = existing.cloud.provider {
        text += &comment(provider.init_advice);
    }
    if let Some(draft) = existing.inventory.as_ref().and_then(|inventory| catalog_draft::draft(inventory, cluster)) {
        text += &format!(
            "---\n{}{}\n",
            comment("Fill in each \"?\" for one node. A price is for an hour."),
            draft.lines.join("\n")
        );
    }
    let adopts_only = existing.inventory.as_ref().is_some_and(|inventory| inventory.capabilities.adopts_only);
    let mut names: BTreeSet<String> = cluster.pools.keys().cloned().collect();
    let mut mirrored = Vec::new();
    for pool in existing.pools.iter().filter(|pool| pool.created_for_capacity_pool().is_none()) {
        let autoscaler_bounds = pool
            .bounds
            .or_else(|| existing.other_autoscalers.iter().find_map(|autoscaler| autoscaler.bounds(&pool.name)));
        let (min, max) = autoscaler_bounds.unwrap_or((pool.target, pool.target));
        let bounds = (min.min(max), max);
        mirrored.push((pool, bounds));
        if let Some(owner) = pool.owner(cluster) {
            text += &comment(&format!("The node pool {} belongs to CapacityPool {} already.", pool.name, owner.name));
            continue;
        }
        let scaled = match autoscaler_bounds {
            Some(_) => "The bounds are its autoscaler's",
            None => "The bounds keep it at that: widen them to let it scale",
        };
        let nodes = counted(pool.target as usize, "node");
        text += "---\n";
        text += &comment(&format!("{} has {nodes} of {}. {scaled}.", pool.name, pool.size));
        text += &capacity_pool(&free_name(&pool.name, &mut names), pool, bounds, adopts_only);
    }
    text + &steps(existing, &mirrored)
}

/// Its labels and taints matter only once `sizes` is widened: new pools must then be as exclusive as this one.
fn capacity_pool(name: &str, pool: &NodePool, (min, max): (u32, u32), adopts_only: bool) -> String {
    let mut lines = vec![
        "apiVersion: loadline.dev/v1alpha1".to_owned(),
        "kind: CapacityPool".to_owned(),
        format!("metadata: {{ name: {} }}", quoted(name)),
        "spec:".to_owned(),
        format!("  adopt: [{}]", quoted(&pool.name)),
        format!("  minNodes: {min}"),
        format!("  maxNodes: {max}"),
    ];
    let labels =
        pool.labels.iter().filter(|(key, _)| ![keys::POOL, keys::SIZE, keys::HOSTNAME].contains(&key.as_str()));
    let labels: Vec<_> = labels.map(|(key, value)| format!("    {}: {}", quoted(key), quoted(value))).collect();
    let taint = |Taint { key, value, effect }: &Taint| {
        format!("    - {{ key: {}, value: {}, effect: {effect:?} }}", quoted(key), quoted(value))
    };
    for (field, entries) in [("  labels:", labels), ("  taints:", pool.taints.iter().map(taint).collect())] {
        if !entries.is_empty() && !adopts_only {
            lines.push(field.to_owned());
            lines.extend(entries);
        }
    }
    // Cluster API has MachineHealthChecks for that.
    lines.extend((!adopts_only).then(|| "  repair: {}".to_owned()));
    lines.push("  scaleUp: { forecast: false }".to_owned());
    lines.push("  scaleDown: { policy: WhenEmpty, guideScaleIn: false }\n".to_owned());
    lines.join("\n")
}

fn steps(existing: &ExistingSetup, pools: &[(&NodePool, (u32, u32))]) -> String {
    let id = existing.cloud.cluster_id.as_deref();
    let (mut off, mut on) = (Vec::new(), vec!["loadline handback".to_owned()]);
    if let Some(command) = existing.cloud.provider.and_then(|provider| provider.autoscaler_command) {
        for (pool, bounds) in pools.iter().filter(|(pool, _)| pool.autoscaled || existing.inventory.is_none()) {
            off.push(command(id, &pool.id, None));
            on.push(command(id, &pool.id, Some(*bounds)));
        }
    }
    let advice = existing.cloud.provider.and_then(|provider| provider.cut_over_advice);
    off.extend(advice.filter(|_| pools.iter().any(|(pool, _)| pool.autoscaled)).map(str::to_owned));
    for autoscaler in &existing.other_autoscalers {
        off.push(autoscaler.scale_to(0));
        on.push(autoscaler.scale_to(autoscaler.replicas));
    }
    let cut_over = if off.is_empty() {
        "No other autoscaler was found. To start, apply this file, and set dryRun=false and a maxHourlyCost."
    } else {
        "To cut over, apply this file, and set dryRun=false and a maxHourlyCost. Then:"
    };
    let commands = |lines: Vec<String>| lines.iter().map(|line| comment(&format!("  {line}"))).collect::<String>();
    format!("#\n{}{}#\n{}{}", comment(cut_over), commands(off), comment("To go back:"), commands(on))
}

/// A DNS label that is like `wanted`, and not yet taken.
fn free_name(wanted: &str, taken: &mut BTreeSet<String>) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let base: String = wanted.chars().take(NAME_CHARS).map(plain).collect();
    let base = Some(base.trim_matches('-')).filter(|base| !base.is_empty()).unwrap_or("pool");
    let (mut name, mut number) = (base.to_owned(), 1);
    while !taken.insert(name.clone()) {
        number += 1;
        name = format!("{base}-{number}");
    }
    name
}

fn ascii(text: &str) -> String {
    text.chars().map(|c| if matches!(c, ' '..='~') { c.to_string() } else { format!("\\U{:08X}", c as u32) }).collect()
}

fn comment(text: &str) -> String {
    format!("# {}\n", ascii(text))
}

/// Quotes text as a YAML string.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", ascii(&text.replace('\\', "\\\\").replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use loadline_manifests::Reader;
    use loadline_types::{Policy, TaintEffect};

    use super::*;
    use crate::other_autoscalers::tests::autoscaler;

    fn pool(name: &str, bounds: Option<(u32, u32)>) -> NodePool {
        let (id, name) = (name.to_owned(), name.to_owned());
        NodePool { id, name, target: 2, autoscaled: bounds.is_some(), bounds, ..NodePool::default() }
    }

    fn existing(provider: &str, pools: Vec<NodePool>) -> ExistingSetup {
        let cloud = Cloud { provider: loadline_cloud::provider_named(provider), cluster_id: Some("abc".to_owned()) };
        ExistingSetup { cloud, inventory: Some(CloudInventory::default()), pools, other_autoscalers: Vec::new() }
    }

    fn read(text: &str) -> Cluster {
        let mut reader = Reader::default();
        reader.read("init", text.as_bytes()).unwrap();
        reader.finish().unwrap().cluster
    }

    #[test]
    fn a_pool_keeps_its_bounds_labels_and_taints_and_is_mirrored_once() {
        let taints = vec![Taint { key: "gpu".into(), value: String::new(), effect: TaintEffect::NoExecute }];
        let web = NodePool { labels: [("on".into(), "no".into())].into(), taints, ..pool("web", Some((1, 5))) };
        let existing = existing("digitalocean", vec![web.clone(), pool("fixed", None)]);
        let text = render(&existing, &Cluster::default());
        let cluster = read(&text);
        let (made, fixed) = (&cluster.pools["web"], &cluster.pools["fixed"]);
        assert_eq!((made.min_nodes, made.max_nodes, made.scale_down.policy), (1, 5, Policy::WhenEmpty));
        assert_eq!((made.scale_up.forecast, made.scale_down.guide_scale_in), (false, false));
        assert!(made.repair.is_some(), "the autoscaler that it replaces removed dead nodes");
        assert_eq!((&made.labels, &made.taints), (&web.labels, &web.taints));
        assert_eq!((fixed.min_nodes, fixed.max_nodes), (2, 2));
        assert!(text.contains("--auto-scale=true --min-nodes=1 --max-nodes=5 -- abc web\n"), "{text}");
        assert_eq!(text.matches("doctl").count(), 2);
        assert!(!render(&existing, &cluster).contains("kind:"));
    }

    #[test]
    fn any_name_stays_text_in_the_yaml_and_in_the_shell() {
        let long = "x".repeat(200);
        let names = ["Web", "web", "123", "--help", "a\nkind: b", "é\u{2028}\u{1b}", "\"'\\ $(echo b); #", &long];
        let pools = names.iter().map(|name| pool(name, Some((0, 1)))).collect();
        let text = render(&existing("digitalocean", pools), &Cluster::default());
        assert!(text.chars().all(|c| matches!(c, '\n' | ' '..='~')));
        let cluster = read(&text);
        assert!(cluster.pools.values().all(|pool| pool.invalid.is_none()));
        let adopted: BTreeSet<&str> = cluster.pools.values().map(|pool| pool.adopt[0].as_str()).collect();
        assert_eq!(adopted, names.into());

        let commands = text.lines().filter_map(|line| line.split_once("--auto-scale=false -- abc "));
        let script: String = commands.map(|(_, word)| format!("printf '%s\\n' {word}\n")).collect();
        let printed = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap().lines().collect::<Vec<_>>(), names.map(ascii));
    }

    #[test]
    fn another_autoscalers_deployment_gives_the_bounds_and_is_scaled_down_and_up() {
        let mut existing = existing("civo", vec![pool("web", None), pool("gpu", None)]);
        existing.other_autoscalers.extend(autoscaler("cluster-autoscaler", "ca", 1));
        let text = render(&existing, &Cluster::default());
        let bounds: Vec<_> = read(&text).pools.values().map(|pool| (pool.min_nodes, pool.max_nodes)).collect();
        assert_eq!(bounds, [(0, 3), (1, 10)]);
        let (cut_over, back) = text.split_once("To go back").unwrap();
        let scale = "kubectl -n kube-system scale deployment cluster-autoscaler --replicas";
        assert!(cut_over.contains(&format!("{scale}=0")) && back.contains(&format!("{scale}=1")), "{text}");
        assert!(!text.contains("doctl") && text.contains("keep minNodes at 1 or more in its default pool"));
    }
}

//! Converts selectors, affinity terms, spread constraints and tolerations.

use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::apis::meta::v1::LabelSelector};
use loadline_types::{Labels, NodeTerm, Operator, PodTerm, Requirement, Selector, Spread, TaintEffect, Toleration};

use super::{count, filled, list};

pub(super) use loadline_types::names::{is_label_key, is_label_value};

/// Something that the API server would refuse, or that came with a later Kubernetes.
pub struct Malformed;

fn requirement(key: &str, operator: &str, values: &[String]) -> Result<Requirement, Malformed> {
    let operator = match (operator, values) {
        ("In", [_, ..]) => Operator::In,
        ("NotIn", [_, ..]) => Operator::NotIn,
        ("Exists", []) => Operator::Exists,
        ("DoesNotExist", []) => Operator::DoesNotExist,
        ("Gt", [bound]) if bound.parse::<i64>().is_ok() => Operator::Gt,
        ("Lt", [bound]) if bound.parse::<i64>().is_ok() => Operator::Lt,
        _ => return Err(Malformed),
    };
    let valid = is_label_key(key) && values.iter().all(|value| is_label_value(value));
    valid.then(|| Requirement { key: key.to_owned(), operator, values: values.to_vec() }).ok_or(Malformed)
}

pub fn selector(raw: &LabelSelector) -> Result<Selector, Malformed> {
    let mut rules: Vec<_> =
        raw.match_labels.iter().flatten().map(|(key, value)| Requirement::equals(key, value)).collect();
    for expression in list(&raw.match_expressions) {
        let rule = requirement(&expression.key, &expression.operator, list(&expression.values))?;
        if matches!(rule.operator, Operator::Gt | Operator::Lt) {
            return Err(Malformed);
        }
        rules.push(rule);
    }
    Ok(canonical(rules))
}

fn canonical(mut rules: Vec<Requirement>) -> Selector {
    rules.sort();
    rules.dedup();
    Selector(rules)
}

/// A malformed term becomes an empty one, as neither matches any node.
pub(super) fn node_term(term: &core::NodeSelectorTerm) -> NodeTerm {
    let label = |rule: &core::NodeSelectorRequirement| requirement(&rule.key, &rule.operator, list(&rule.values));
    let field = |rule: &core::NodeSelectorRequirement| {
        let operator = match (rule.key.as_str(), rule.operator.as_str(), list(&rule.values)) {
            ("metadata.name", "In", [_]) => Operator::In,
            ("metadata.name", "NotIn", [_]) => Operator::NotIn,
            _ => return Err(Malformed),
        };
        Ok(Requirement { key: rule.key.clone(), operator, values: list(&rule.values).to_vec() })
    };
    let labels = list(&term.match_expressions).iter().map(label).collect();
    let name = list(&term.match_fields).iter().map(field).collect();
    match (labels, name) {
        (Ok(labels), Ok(name)) => NodeTerm { labels, name },
        _ => NodeTerm::default(),
    }
}

pub(super) fn node_terms(selector: &core::NodeSelector) -> Vec<NodeTerm> {
    selector.node_selector_terms.iter().map(node_term).collect()
}

/// Requires the pod's own value, or any other, for each key that the pod has.
fn own_values<'a>(keys: &'a [String], labels: &'a Labels, operator: Operator) -> impl Iterator<Item = Requirement> {
    keys.iter().filter_map(move |key| Some(Requirement { operator, ..Requirement::equals(key, labels.get(key)?) }))
}

pub(super) fn pod_term(term: &core::PodAffinityTerm, namespace: &str, labels: &Labels) -> Result<PodTerm, Malformed> {
    let pods = term.label_selector.as_ref().map(selector).transpose()?.map(|Selector(mut rules)| {
        // A key that is already in the selector was merged in at creation, with the value that the pod had then.
        let own = own_values(list(&term.match_label_keys), labels, Operator::In).chain(own_values(
            list(&term.mismatch_label_keys),
            labels,
            Operator::NotIn,
        ));
        let folded = |own: &Requirement| rules.iter().any(|rule| rule.key == own.key && rule.operator == own.operator);
        let missing: Vec<_> = own.filter(|own| !folded(own)).collect();
        rules.extend(missing);
        canonical(rules)
    });
    let namespace_selector = term.namespace_selector.as_ref().map(selector).transpose()?;
    let mut namespaces = list(&term.namespaces).to_vec();
    if namespaces.is_empty() && namespace_selector.is_none() {
        namespaces.push(namespace.to_owned());
    }
    if term.topology_key.is_empty() {
        return Err(Malformed);
    }
    Ok(PodTerm { selector: pods, namespaces, namespace_selector, topology_key: term.topology_key.clone() })
}

pub(super) fn spread(rule: &core::TopologySpreadConstraint, labels: &Labels) -> Result<Spread, Malformed> {
    let pods = rule.label_selector.as_ref().map(selector).transpose()?.map(|Selector(mut rules)| {
        rules.extend(own_values(list(&rule.match_label_keys), labels, Operator::In));
        canonical(rules)
    });
    let honours = |policy: &Option<String>, usually: bool| match filled(policy) {
        None => Ok(usually),
        Some("Honor") => Ok(true),
        Some("Ignore") => Ok(false),
        Some(_) => Err(Malformed),
    };
    let hard = match rule.when_unsatisfiable.as_str() {
        "DoNotSchedule" => true,
        "ScheduleAnyway" => false,
        _ => return Err(Malformed),
    };
    if rule.max_skew < 1 || rule.topology_key.is_empty() {
        return Err(Malformed);
    }
    Ok(Spread {
        topology_key: rule.topology_key.clone(),
        max_skew: count(rule.max_skew),
        hard,
        selector: pods,
        min_domains: rule.min_domains.map_or(1, count),
        honour_affinity: honours(&rule.node_affinity_policy, true)?,
        honour_taints: honours(&rule.node_taints_policy, false)?,
    })
}

pub(super) fn effect(text: &str) -> Result<TaintEffect, Malformed> {
    match text {
        "NoSchedule" => Ok(TaintEffect::NoSchedule),
        "PreferNoSchedule" => Ok(TaintEffect::PreferNoSchedule),
        "NoExecute" => Ok(TaintEffect::NoExecute),
        _ => Err(Malformed),
    }
}

pub(super) fn toleration(raw: &core::Toleration) -> Result<Toleration, Malformed> {
    let value = match filled(&raw.operator) {
        None | Some("Equal") => Some(raw.value.clone().unwrap_or_default()),
        Some("Exists") => None,
        Some(_) => return Err(Malformed),
    };
    let effect = filled(&raw.effect).map(effect).transpose()?;
    Ok(Toleration { key: filled(&raw.key).map(str::to_owned), value, effect })
}

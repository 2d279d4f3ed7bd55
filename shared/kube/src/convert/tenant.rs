//! Converts `Tenant`, and reads the tenant that a pod names.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use loadline_types::{
    Money,
    tenant::{Budget, PodIdentity, Tenant, TenantId, TenantStatus},
};

use super::{
    annotation, bounds,
    fields::{Checked, amounts, condition, parsed, require},
    filled, instant, name, terms,
};
use crate::crd::{self, ENFORCED, READY, WITHIN_BUDGET};

pub fn tenant(raw: &crd::Tenant) -> Tenant {
    let (meta, spec) = (&raw.metadata, &raw.spec);
    let usual = TenantId::default();
    let (org, project) = (filled(&spec.org).unwrap_or(usual.org()), filled(&spec.project).unwrap_or(name(meta)));
    let mut tenant = Tenant {
        name: name(meta).to_owned(),
        generation: meta.generation.unwrap_or(0),
        created: instant(&meta.creation_timestamp).unwrap_or_default(),
        id: TenantId::new(&bounds::clipped(org), &bounds::clipped(project)),
        namespaces: spec.namespaces.iter().filter(|name| terms::is_label_value(name)).take(512).cloned().collect(),
        manager: super::manager(meta),
        status: raw.status.as_ref().and_then(status),
        ..Tenant::default()
    };
    let checked = [("metadata.name", name(meta)), ("spec.org", org), ("spec.project", project)].iter().try_for_each(
        |(field, text)| {
            let cause = "it becomes a label's value, so it may have 63 letters, digits, dots and dashes";
            require(terms::is_label_value(text), field, cause)
        },
    );
    if let Err(invalid) = add_spec(&mut tenant, spec).and(checked) {
        invalidate_tenant(&mut tenant, bounds::clipped(&invalid));
    }
    tenant
}

/// Marks a tenant invalid, with a budget of zero. It keeps its namespaces, so that their pods do not pass to a tenant
/// without a budget.
pub fn invalidate_tenant(tenant: &mut Tenant, why: String) {
    (tenant.invalid, tenant.budget.hourly) = (Some(why), Some(Money::ZERO));
}

fn add_spec(tenant: &mut Tenant, spec: &crd::TenantSpec) -> Checked<()> {
    tenant.budget.enforce = spec.budget.enforce;
    let selector = spec.namespace_selector.as_ref().map(terms::selector).transpose();
    let selector = selector.map_err(|_| "spec.namespaceSelector: it is incomplete, or has an unknown operator")?;
    require(loadline_types::encoded_len(&selector) <= 16_000, "spec.namespaceSelector", "it is over 16 KB")?;
    tenant.namespace_selector = selector;
    require(tenant.namespaces == spec.namespaces, "spec.namespaces", "it may hold 512 names of namespaces")?;
    let cap = |field, text: &Option<String>| text.as_ref().map(|text| parsed(field, text)).transpose();
    tenant.budget = Budget {
        hourly: cap("spec.budget.hourly", &spec.budget.hourly)?,
        monthly: cap("spec.budget.monthly", &spec.budget.monthly)?,
        horizon: parsed("spec.budget.horizon", &spec.budget.horizon)?,
        enforce: spec.budget.enforce,
    };
    let limits = amounts("spec.limits", &spec.limits)?;
    tenant.limits = spec.limits.keys().map(|name| (name.clone(), limits.get(name))).collect();
    Ok(())
}

fn status(raw: &crd::TenantStatus) -> Option<TenantStatus> {
    let money = |text: &Option<String>| text.as_ref()?.parse().ok();
    let condition = |kind| condition(&raw.conditions, kind).unwrap_or_default();
    Some(TenantStatus {
        spent: money(&raw.spent)?,
        rate: money(&raw.rate)?,
        left: money(&raw.left),
        hourly_left: money(&raw.hourly_left),
        as_of: instant(&raw.as_of)?,
        ready: condition(READY),
        enforced: condition(ENFORCED),
        within_budget: condition(WITHIN_BUDGET),
    })
}

/// The tenant that a pod names, by labels or else by annotations. It needs both the org and the project.
pub fn claimed_tenant(meta: &ObjectMeta, keys: &PodIdentity) -> Option<TenantId> {
    let part = |key: &String| {
        let label = meta.labels.as_ref().and_then(|labels| labels.get(key)).map(String::as_str);
        label.or_else(|| annotation(meta, key)).filter(|text| !text.is_empty() && terms::is_label_value(text))
    };
    Some(TenantId::new(part(&keys.org_key)?, part(&keys.project_key)?))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_pod_names_its_tenant_by_labels_or_annotations_and_half_a_name_is_none() {
        let keys = PodIdentity { org_key: "hanzo.ai/org".into(), project_key: "hanzo.ai/project".into() };
        let claimed = |meta| claimed_tenant(&serde_json::from_value(meta).unwrap(), &keys).map(|id| id.to_string());
        let (org, project) = (json!({ "hanzo.ai/org": "acme" }), json!({ "hanzo.ai/project": "shop" }));
        assert_eq!(claimed(json!({ "labels": org, "annotations": project })).as_deref(), Some("acme/shop"));
        assert_eq!(claimed(json!({ "labels": org })), None);
        assert_eq!(claimed(json!({ "labels": org, "annotations": { "hanzo.ai/project": "a/b\n" } })), None);
    }

    fn converted(spec: Value) -> Tenant {
        let raw = json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "Tenant", "metadata": { "name": "shop" }, "spec": spec });
        tenant(&serde_json::from_value(raw).unwrap())
    }

    #[test]
    fn a_limit_of_zero_is_kept_and_an_invalid_tenant_cannot_grow() {
        let plain = converted(json!({ "limits": { "nvidia.com/gpu": "0", "cpu": "2" } }));
        assert_eq!((plain.id.as_str(), plain.budget), ("default-org/shop", Budget::default()));
        assert_eq!(plain.limits, [("cpu".to_owned(), 2_000), ("nvidia.com/gpu".to_owned(), 0)].into());

        let bad = converted(json!({ "namespaces": ["shop"], "budget": { "monthly": "$5" } }));
        assert!(bad.invalid.unwrap().starts_with("spec.budget.monthly: "));
        assert_eq!((bad.namespaces.len(), bad.budget.hourly), (1, Some(Money::ZERO)));
    }
}

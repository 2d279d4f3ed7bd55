//! `Tenant`, and what a pod says that bears on its tenant.

use k8s_openapi::{
    api::core::v1::{Container, PodSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use loadline_types::{
    Money, Resources,
    tenant::{Budget, PodIdentity, Tenant, TenantId, TenantStatus},
};

use super::{
    annotation, bounds, filled, instant, name,
    policy::{Checked, amounts, condition, parsed, require},
    terms,
};
use crate::{
    crd::{self, ENFORCED, READY, WITHIN_BUDGET},
    quantity::Quantity,
};

pub fn tenant(written: &crd::Tenant) -> Tenant {
    let (meta, spec) = (&written.metadata, &written.spec);
    let usual = TenantId::default();
    let (org, project) = (filled(&spec.org).unwrap_or(usual.org()), filled(&spec.project).unwrap_or(name(meta)));
    let mut tenant = Tenant {
        name: name(meta).to_owned(),
        generation: meta.generation.unwrap_or(0),
        created: instant(&meta.creation_timestamp).unwrap_or_default(),
        id: TenantId::new(&bounds::clipped(org), &bounds::clipped(project)),
        namespaces: spec.namespaces.iter().filter(|name| terms::is_label_value(name)).take(512).cloned().collect(),
        status: written.status.as_ref().and_then(status),
        ..Tenant::default()
    };
    let checked = [("metadata.name", name(meta)), ("spec.org", org), ("spec.project", project)].iter().try_for_each(
        |(field, text)| {
            let cause = "it becomes a label's value, so it may have 63 letters, digits, dots and dashes";
            require(terms::is_label_value(text), field, cause)
        },
    );
    if let Err(invalid) = add_terms(&mut tenant, spec).and(checked) {
        distrust(&mut tenant, bounds::clipped(&invalid));
    }
    tenant
}

/// It keeps its namespaces, so that their pods do not pass to a tenant without a budget.
pub fn distrust(tenant: &mut Tenant, why: String) {
    (tenant.invalid, tenant.budget.hourly) = (Some(why), Some(Money::ZERO));
}

fn add_terms(tenant: &mut Tenant, spec: &crd::TenantSpec) -> Checked<()> {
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

fn status(written: &crd::TenantStatus) -> Option<TenantStatus> {
    let money = |text: &Option<String>| text.as_ref()?.parse().ok();
    let condition = |kind| condition(&written.conditions, kind).unwrap_or_default();
    Some(TenantStatus {
        spent: money(&written.spent)?,
        rate: money(&written.rate)?,
        left: money(&written.left),
        hourly_left: money(&written.hourly_left),
        as_of: instant(&written.as_of)?,
        ready: condition(READY),
        enforced: condition(ENFORCED),
        within_budget: condition(WITHIN_BUDGET),
    })
}

/// The tenant that a pod names, by labels or else by annotations. Half a name is none.
pub fn claimed_tenant(meta: &ObjectMeta, keys: &PodIdentity) -> Option<TenantId> {
    let part = |key: &String| {
        let label = meta.labels.as_ref().and_then(|labels| labels.get(key)).map(String::as_str);
        label.or_else(|| annotation(meta, key)).filter(|text| !text.is_empty() && terms::is_label_value(text))
    };
    Some(TenantId::new(part(&keys.org_key)?, part(&keys.project_key)?))
}

/// 100 for a core and 50 for a GiB, each rounded down for each container.
pub(super) fn container_credits(spec: &PodSpec) -> i64 {
    let credits = |container: &Container| {
        let requests = container.resources.as_ref().and_then(|resources| resources.requests.as_ref());
        let asked = |name| requests.and_then(|all| all.get(name)?.0.parse::<Quantity>().ok()).unwrap_or_default();
        let memory = (i128::from(asked(Resources::MEMORY).units().max(0)) * 50) >> 30;
        asked(Resources::CPU).millis().max(0) / 10 + memory as i64
    };
    spec.containers.iter().map(credits).fold(0, i64::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn credits(spec: Value) -> i64 {
        let pod = serde_json::from_value(json!({ "metadata": { "name": "p" }, "spec": spec })).unwrap();
        crate::convert::pod(&pod).unwrap().1.credits()
    }

    #[test]
    fn credits_follow_the_formula_for_every_form_of_quantity() {
        let half = json!({ "cpu": "0.5", "memory": "256Mi" });
        for (requests, expected) in [
            (json!([{}]), 10),
            (json!([{ "cpu": "1", "memory": "1Gi" }]), 160),
            (json!([{ "cpu": "1", "memory": "1048576Ki" }]), 160),
            (json!([{ "cpu": "2", "memory": "512Mi" }]), 235),
            (json!([half, half]), 134),
            (json!([{ "memory": "2147483648" }]), 110),
            (json!([{ "cpu": "500m", "memory": "512Mi" }]), 85),
            (json!([{ "cpu": "1", "memory": "1G" }]), 156),
            (json!([{ "memory": "1Ti" }]), 51_210),
            (json!([{ "cpu": "0.29" }]), 39),
        ] {
            let container = |requests| json!({ "name": "c", "resources": { "requests": requests } });
            let containers: Vec<Value> = requests.as_array().unwrap().iter().map(container).collect();
            assert_eq!(credits(json!({ "containers": containers })), expected, "{requests}");
        }
    }

    #[test]
    fn limits_init_containers_and_gpus_add_no_credits() {
        let resources = json!({ "requests": { "nvidia.com/gpu": "1" }, "limits": { "cpu": "4" } });
        let init = json!({ "name": "i", "resources": { "requests": { "cpu": "8" } } });
        assert_eq!(
            credits(json!({ "containers": [{ "name": "c", "resources": resources }], "initContainers": [init] })),
            10
        );
    }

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
        let written = json!({ "apiVersion": "loadline.dev/v1alpha1", "kind": "Tenant", "metadata": { "name": "shop" }, "spec": spec });
        tenant(&serde_json::from_value(written).unwrap())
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

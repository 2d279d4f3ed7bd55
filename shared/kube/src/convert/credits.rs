//! What a pod's containers cost in credits.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use loadline_types::Resources;

use crate::quantity::Quantity;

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
}

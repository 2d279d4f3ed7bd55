//! Recognises other node autoscalers among a cluster's workloads.

use k8s_openapi::api::core::v1::PodTemplateSpec;

const PROGRAMS: [&str; 2] = ["cluster-autoscaler", "karpenter"];

/// Goes by the name of the Deployment, or by its image.
pub fn is_node_autoscaler(name: &str, template: &PodTemplateSpec) -> bool {
    // A chart puts its release's name first, and Karpenter's image is `karpenter/controller`.
    let images =
        template.spec.iter().flat_map(|spec| &spec.containers).filter_map(|container| container.image.as_deref());
    let mut parts = images.flat_map(|image| image.split(['/', ':', '@']));
    PROGRAMS.iter().any(|program| name.ends_with(program)) || parts.any(|part| PROGRAMS.contains(&part))
}

//! hpa-federator's resources. Field comments become the descriptions that `kubectl explain` shows.

mod autoscaler;
mod federation;
mod metrics;
mod portrait;
mod target;

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{Namespace, Pod, PodTemplateSpec},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::CustomResourceExt;
use loadline_types::{Pause, PodShape};

pub use self::{autoscaler::*, federation::*, metrics::*, portrait::*, target::*};

pub(super) fn crds() -> [CustomResourceDefinition; 5] {
    [
        WorkloadAutoscaler::crd(),
        HorizontalPortrait::crd(),
        PropagationPolicy::crd(),
        ClusterPropagationPolicy::crd(),
        MemberCluster::crd(),
    ]
}

/// What the pods of a workload's template will ask of a node.
pub fn template_shape(template: &serde_json::Value) -> Option<PodShape> {
    // By way of text, so that the large decoder of pods is compiled only once.
    let template: PodTemplateSpec = crate::client::parse(&template.to_string()).ok()?;
    let pod = Pod { metadata: template.metadata.unwrap_or_default(), spec: Some(template.spec?), status: None };
    crate::convert::pod(&pod).map(|(_, shape)| shape)
}

/// The pause that a Namespace's annotations ask for, read as the other services read it.
pub fn pause(annotations: BTreeMap<String, String>) -> Option<Pause> {
    let mut namespace = Namespace::default();
    namespace.metadata.annotations = Some(annotations);
    crate::convert::namespace(&namespace).pause
}

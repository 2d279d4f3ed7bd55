//! Reads the bounds that an HPA, a KEDA `ScaledObject` or a `WorkloadAutoscaler` puts on a workload's replicas.

use loadline_types::{Key, WorkloadKey};

use crate::{Diagnostic, source::Source};

const KEDA_MAX_REPLICAS: u32 = 100;

#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    min: u32,
    max: u32,
    /// An HPA leaves alone a workload that has been scaled to zero.
    pub wakes: bool,
}

/// Which count to take for a workload that has an autoscaler.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Load {
    AsWritten,
    Maximum,
}

impl Bounds {
    pub(crate) fn replicas(self, written: u32, load: Load) -> u32 {
        match load {
            _ if written == 0 && !self.wakes && self.min > 0 => 0,
            Load::AsWritten => written.min(self.max).max(self.min),
            Load::Maximum => self.max.max(self.min),
        }
    }
}

pub(crate) fn is_autoscaler(kind: &str, group: &str) -> bool {
    matches!(
        (kind, group),
        ("HorizontalPodAutoscaler", "autoscaling")
            | ("ScaledObject", "keda.sh")
            | ("WorkloadAutoscaler", "loadline.dev")
    )
}

/// The target, by its bare kind, and its bounds. `None` for an autoscaler that changes nothing.
pub(crate) fn read(kind: &str, source: &mut Source<'_, '_>) -> Result<Option<(WorkloadKey, Bounds)>, Diagnostic> {
    let node = source.node;
    let name = node.text_at("spec.scaleTargetRef.name");
    let name = name.ok_or_else(|| source.error_at("spec.scaleTargetRef.name", "missing"))?;
    let target = WorkloadKey {
        kind: node.text_at("spec.scaleTargetRef.kind").unwrap_or("Deployment").to_owned(),
        key: Key::new(source.key().namespace(), name),
    };
    let (min, max) = if kind == "ScaledObject" {
        let paused_at = node.annotation("autoscaling.keda.sh/paused-replicas").and_then(|count| count.parse().ok());
        let (min, max) = (source.field("spec.minReplicaCount")?, source.field("spec.maxReplicaCount")?);
        (paused_at.or(min).unwrap_or(0), paused_at.or(max).unwrap_or(KEDA_MAX_REPLICAS))
    } else {
        let (min, max) = (source.field("spec.minReplicas")?, source.field("spec.maxReplicas")?);
        (min.unwrap_or(1), max.ok_or_else(|| source.error_at("spec.maxReplicas", "missing"))?)
    };
    let is_off = matches!(node.text_at("spec.mode"), Some("Preview" | "Paused"));
    Ok((!is_off).then_some((target, Bounds { min, max, wakes: kind != "HorizontalPodAutoscaler" })))
}

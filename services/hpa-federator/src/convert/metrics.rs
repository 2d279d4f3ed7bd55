//! Validates the `metrics` and `behavior` of `autoscaling/v2`, and fills in their defaults.

use loadline_kube::{
    crd::workloads::{MetricSpec, MetricTarget, MetricsSpec, NamedMetric, RateSpec, RulesSpec},
    quantity::Quantity,
};
use loadline_state::replicas::{
    Aggregation, Behavior, Goal, Metric, MetricSource, Metrics, Pace, PaceLimit, Select, Target,
};
use loadline_types::{Key, Period};
use serde_json::Value;

use super::selector;
use crate::rules::{
    clamp_count,
    hpa::{DEFAULT_DOWN_WINDOW, DEFAULT_TOLERANCE},
};

const DEFAULT_PERIOD: Period = Period::secs(15);
const DOUBLING: PaceLimit = PaceLimit { percent: true, value: 100, period: DEFAULT_PERIOD };
const FOUR_PODS: PaceLimit = PaceLimit { percent: false, value: 4, period: DEFAULT_PERIOD };

pub(crate) fn milli_value(quantity: &Value) -> Option<i64> {
    let text = quantity.as_str().map_or_else(|| quantity.to_string(), str::to_owned);
    text.parse::<Quantity>().ok().map(Quantity::millis)
}

pub fn metrics(spec: &MetricsSpec, namespace: &str) -> Result<Metrics, String> {
    let checked = |(index, spec)| metric(spec, namespace).map_err(|why| format!("metrics[{index}]: {why}"));
    let mut metrics = spec.metrics.iter().enumerate().map(checked).collect::<Result<Vec<_>, _>>()?;
    if metrics.is_empty() {
        let source = MetricSource::Resource { container: None };
        metrics.push(Metric { name: "cpu".to_owned(), source, goal: Goal::Utilization(80), across_clusters: None });
    }
    let behavior = spec.behavior.as_ref().map(|spec| {
        let up = pace(spec.scale_up.clone(), Period::ZERO, &[FOUR_PODS, DOUBLING])?;
        Ok::<_, String>(Behavior { up, down: pace(spec.scale_down.clone(), DEFAULT_DOWN_WINDOW, &[DOUBLING])? })
    });
    Ok(Metrics { metrics, behavior: behavior.transpose()? })
}

fn metric(spec: &MetricSpec, namespace: &str) -> Result<Metric, String> {
    let lacks = |field: &str| format!("the type {} needs the field {field}", spec.kind);
    let named = |block: &Option<NamedMetric>, field: &str| {
        let block = block.clone().ok_or_else(|| lacks(field))?;
        let rules = block.metric.selector.clone().unwrap_or_default();
        Ok::<_, String>((selector::text(&selector::of(&rules.match_labels, &rules.match_expressions)), block))
    };
    let (name, source, target, allowed) = match spec.kind.as_str() {
        "Resource" => {
            let block = spec.resource.clone().ok_or_else(|| lacks("resource"))?;
            (block.name, MetricSource::Resource { container: None }, block.target, "Utilization")
        }
        "ContainerResource" => {
            let block = spec.container_resource.clone().ok_or_else(|| lacks("containerResource"))?;
            let container = Some(block.container.ok_or_else(|| lacks("containerResource.container"))?);
            (block.name, MetricSource::Resource { container }, block.target, "Utilization")
        }
        "Pods" => {
            let (selector, block) = named(&spec.pods, "pods")?;
            (block.metric.name, MetricSource::Pods { selector }, block.target, "AverageValue")
        }
        "Object" => {
            let (selector, block) = named(&spec.object, "object")?;
            let about = block.described_object.ok_or_else(|| lacks("object.describedObject"))?;
            let api_version = if about.api_version.is_empty() { "v1".to_owned() } else { about.api_version };
            let object = Target { api_version, kind: about.kind, key: Key::new(namespace, &about.name) };
            (block.metric.name, MetricSource::Object { selector, object }, block.target, "Value")
        }
        "Prometheus" => {
            let block = spec.prometheus.clone().ok_or_else(|| lacks("prometheus"))?;
            (block.server, MetricSource::Prometheus { query: block.query }, block.target, "Value")
        }
        _ => {
            let (selector, block) = named(&spec.external, "external")?;
            (block.metric.name, MetricSource::External { selector }, block.target, "Value")
        }
    };
    if target.kind != allowed && target.kind != "AverageValue" {
        return Err(format!("a metric of type {} cannot have a target of type {}", spec.kind, target.kind));
    }
    let block = match source {
        MetricSource::Object { .. } => spec.object.as_ref(),
        MetricSource::External { .. } => spec.external.as_ref(),
        MetricSource::Resource { .. } | MetricSource::Pods { .. } | MetricSource::Prometheus { .. } => None,
    };
    let asked = block.and_then(|block| block.across_clusters.as_deref());
    let across_clusters = asked.map(|asked| if asked == "Sum" { Aggregation::Sum } else { Aggregation::Max });
    Ok(Metric { name, source, goal: goal(&target)?, across_clusters })
}

fn goal(target: &MetricTarget) -> Result<Goal, String> {
    let positive = |quantity: &Option<Value>| milli_value(quantity.as_ref()?).filter(|amount| *amount > 0);
    let (goal, field) = match target.kind.as_str() {
        "Utilization" => (
            target.average_utilization.map(clamp_count).filter(|percent| *percent > 0).map(Goal::Utilization),
            "averageUtilization",
        ),
        "AverageValue" => (positive(&target.average_value).map(Goal::Average), "averageValue"),
        _ => (positive(&target.value).map(Goal::Value), "value"),
    };
    goal.ok_or_else(|| format!("target.{field} must be a quantity above zero"))
}

fn pace(spec: Option<RulesSpec>, default_window: Period, default_limits: &[PaceLimit]) -> Result<Pace, String> {
    let spec = spec.unwrap_or_default();
    let limit = |spec: &RateSpec| PaceLimit {
        percent: spec.kind == "Percent",
        value: clamp_count(spec.value),
        period: Period::secs(spec.period_seconds.into()),
    };
    let tolerance = spec.tolerance.as_ref().map_or(Some(DEFAULT_TOLERANCE), milli_value).filter(|amount| *amount >= 0);
    Ok(Pace {
        window: spec.stabilization_window_seconds.map_or(default_window, |seconds| Period::secs(seconds.into())),
        tolerance: tolerance.ok_or("behavior: a tolerance must be a quantity of at least zero")?,
        select: match spec.select_policy.as_deref() {
            Some("Min") => Select::Min,
            Some("Disabled") => Select::Disabled,
            _ => Select::Max,
        },
        limits: if spec.policies.is_empty() {
            default_limits.to_vec()
        } else {
            spec.policies.iter().map(limit).collect()
        },
    })
}

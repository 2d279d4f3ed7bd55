//! Runs each kind of test vector through the service's own conversions and rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use hpa_federator::{
    convert,
    rules::{
        choice::{self, choose, gray_step},
        divide::{ClusterCandidate, DivisionStrategy},
        hpa::{Normalized, ScalingContext, propose},
        pods::{Sample, SampledPod, sum},
        timeline::Timeline,
    },
};
use loadline_state::replicas::{AutoscalerId, Gray, MetricSource, Mode, Scaling};
use loadline_types::{Key, Period, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

/// The outer error is a vector that cannot be read; the inner one is the rule's own.
type Answer = Result<Result<Value, String>>;

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

fn required(input: &Value, field: &str) -> Result<u32> {
    count(&input[field]).with_context(|| format!("it has no {field}"))
}

fn now(input: &Value) -> Result<Timestamp> {
    Ok(input["now"].as_str().context("it has no now")?.parse::<jiff::Timestamp>()?.into())
}

fn named(value: Option<impl std::fmt::Debug>) -> Option<String> {
    value.map(|value| format!("{value:?}"))
}

fn of_data(data: &Value, now: Timestamp, lead: Period) -> Result<Timeline, String> {
    Timeline::of_portrait(&convert::portrait(&json!({ "status": { "portraitData": data } })), now, lead)
}

fn of_crons(crons: &Value, now: Timestamp, lead: Period) -> Result<Timeline, String> {
    let spec = Deserialize::deserialize(crons).map_err(|error| error.to_string())?;
    Timeline::of_cron(&convert::cron_rules(&spec), now, lead)
}

fn value_and_end(timeline: Timeline) -> Value {
    json!({ "replicas": timeline.value, "until": timeline.until().map(|at| at.to_string()) })
}

pub(crate) fn portrait(input: &Value) -> Answer {
    Ok(of_data(&input["data"], now(input)?, Period::ZERO).map(value_and_end))
}

pub(crate) fn cron(input: &Value) -> Answer {
    Ok(of_crons(input, now(input)?, Period::ZERO).map(value_and_end))
}

fn autoscaler(input: &Value, now: Timestamp) -> Result<(Scaling, Vec<Result<Timeline, String>>)> {
    let provider = |provider: &Value| {
        let (priority, ceiling) = (provider["priority"].as_i64().unwrap_or(0), provider["ceiling"] == true);
        json!({ "name": provider["name"], "priority": priority, "ceiling": ceiling, "static": { "replicas": 0 } })
    };
    let spec = json!({
        "scaleTargetRef": { "kind": "Deployment", "name": "shop" },
        "minReplicas": count(&input["min"]).unwrap_or(1),
        "maxReplicas": required(input, "max")?,
        "mode": input["mode"].as_str().unwrap_or("Auto"),
        "leadSeconds": count(&input["leadSeconds"]).unwrap_or(900),
        "scaleUp": input["scaleUp"],
        "scaleDown": input["scaleDown"],
        "providers": list(&input["providers"]).iter().map(provider).collect::<Vec<_>>(),
    });
    let scaling =
        convert::autoscaler(AutoscalerId::OURS, "", &json!({ "spec": spec })).scaling.context("it has no spec")?;
    let timeline = |provider: &Value| match &provider["value"] {
        _ if !provider["cron"].is_null() => of_crons(&provider["cron"], now, scaling.lead),
        _ if !provider["data"].is_null() => of_data(&provider["data"], now, scaling.lead),
        Value::String(error) => Err(error.clone()),
        value => Ok(Timeline::constant(count(value))),
    };
    let timelines = list(&input["providers"]).iter().map(timeline).collect();
    Ok((scaling, timelines))
}

pub(crate) fn decide(input: &Value) -> Answer {
    let ((scaling, timelines), current) = (autoscaler(input, Timestamp(0))?, required(input, "current")?);
    let choice = (scaling.mode != Mode::Paused).then(|| choose(&scaling, &timelines, current, None, Timestamp(0)));
    let desired = choice.map(|choice| choice.desired);
    Ok(Ok(json!({
        "provider": choice.and_then(|choice| Some(&scaling.providers[choice.winner?].name)),
        "desired": desired,
        "write": desired.filter(|desired| scaling.mode == Mode::Auto && *desired != current),
        "limited": named(choice.and_then(|choice| choice.limited)),
    })))
}

pub(crate) fn ahead(input: &Value) -> Answer {
    let (scaling, timelines) = autoscaler(input, now(input)?)?;
    let peak = choice::ahead(&scaling, &timelines, required(input, "current")?, None, now(input)?)
        .filter(|_| scaling.mode == Mode::Auto);
    Ok(Ok(json!({ "count": peak.map_or(0, |peak| peak.count), "from": peak.map(|peak| peak.from.to_string()) })))
}

pub(crate) fn gray(input: &Value) -> Answer {
    let (from, to) = (required(input, "from")?, required(input, "to")?);
    let interval = Period::secs(required(input, "changeIntervalSeconds")?.into());
    let gray = Gray { percent: required(input, "changePercent")?, interval };
    let step = |elapsed: &Value| gray_step(from, to, gray, Period::secs(elapsed.as_i64().unwrap_or(0)));
    Ok(Ok(json!({ "replicas": list(&input["elapsedSeconds"]).iter().map(step).collect::<Vec<_>>() })))
}

pub(crate) fn gate(input: &Value) -> Answer {
    let (given, workload) = (&input["autoscaler"], &input["workload"]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let kind = format!("{}.{}", text(&given["kind"]), text(&given["group"]));
    let id = AutoscalerId::new(&kind, &Key::new("default", &text(&given["name"])));
    let metadata = json!({ "labels": { "loadline.dev/hpa-mode": given["mode"] }, "annotations": given["annotations"] });
    let autoscaler = convert::autoscaler(&kind, "", &json!({ "metadata": metadata }));
    let metadata =
        json!({ "namespace": "default", "labels": workload["labels"], "annotations": workload["annotations"] });
    let hub_workload =
        (!workload.is_null()).then(|| convert::federated_workload(&json!({ "metadata": metadata }), &id));
    let key = |policy: &Value| {
        let namespace =
            if policy["kind"] == "PropagationPolicy" { policy["namespace"].as_str().unwrap_or("default") } else { "" };
        Key::new(namespace, &text(&policy["name"]))
    };
    let wanted = hub_workload.as_ref().and_then(|hub_workload| hub_workload.policy.clone());
    let policy = list(&input["policies"]).iter().find(|policy| Some(key(policy)) == wanted);
    let policy = policy.and_then(|spec| convert::policy(&json!({ "spec": spec })));
    let gate = hpa_federator::rules::federation::check_federation(&autoscaler, hub_workload.as_ref(), policy.as_ref());
    Ok(Ok(json!({
        "mode": named(gate.mode).map(|mode| mode.to_lowercase()),
        "working": gate.reasons.is_empty(),
        "reasons": gate.reasons.iter().map(|reason| named(Some(reason))).collect::<Vec<_>>(),
    })))
}

pub(crate) fn divide(input: &Value) -> Answer {
    let thousandths = |value: &Value| (value.as_f64().unwrap_or(0.0) * 1_000.0).round() as i64;
    let candidate = |cluster: &Value| ClusterCandidate {
        name: cluster["name"].as_str().unwrap_or_default().to_owned(),
        weight: count(&cluster["weight"]),
        priority: i32::deserialize(&cluster["priority"]).unwrap_or(0),
        min: count(&cluster["min"]).unwrap_or(0),
        max: count(&cluster["max"]),
        capacity: count(&cluster["capacity"]),
        current: count(&cluster["current"]).unwrap_or(0),
        available: thousandths(&cluster["availableCpu"]),
        allocatable: thousandths(&cluster["allocatableCpu"]),
    };
    let strategy = DivisionStrategy {
        key: input["key"].as_str().context("it has no key")?,
        binpack: input["strategy"] == "Binpack",
        avoid_disruption: input["avoidDisruption"] != false,
    };
    let clusters: Vec<ClusterCandidate> = list(&input["clusters"]).iter().map(candidate).collect();
    let division = hpa_federator::rules::divide::divide(required(input, "total")?, &clusters, strategy);
    Ok(Ok(json!({ "replicas": division.shares, "unplaced": division.unplaced })))
}

/// As `autoscaling/v2` writes it.
fn metric(given: &Value) -> Value {
    let milli = |field: &str| format!("{}m", given[field]);
    let target = match given {
        _ if !given["utilization"].is_null() => {
            json!({ "type": "Utilization", "averageUtilization": given["utilization"] })
        }
        _ if !given["averageValue"].is_null() => {
            json!({ "type": "AverageValue", "averageValue": milli("averageValue") })
        }
        _ => json!({ "type": "Value", "value": milli("value") }),
    };
    let named = json!({ "metric": { "name": "m" }, "target": target });
    match given["type"].as_str() {
        Some("pods") => json!({ "type": "Pods", "pods": named }),
        Some("external") => json!({ "type": "External", "external": named }),
        _ => json!({ "type": "Resource", "resource": { "name": given["type"], "target": target } }),
    }
}

fn ago(value: &Value, default: i64) -> Timestamp {
    Timestamp(-1_000 * value.as_i64().unwrap_or(default))
}

fn pods(entry: &Value) -> impl Iterator<Item = SampledPod> {
    let status = match &entry["ready"] {
        Value::Null if entry.get("ready").is_some() => None,
        Value::Bool(false) => Some("False"),
        Value::String(status) => Some(status.as_str()),
        _ => Some("True"),
    };
    let pod = SampledPod {
        phase: entry["phase"].as_str().unwrap_or("Running").to_owned(),
        deleting: entry["deleting"] == true,
        started: (entry.get("startedAgo") != Some(&Value::Null)).then(|| ago(&entry["startedAgo"], 3_600)),
        ready: status.map(|status| (status.to_owned(), ago(&entry["readyChangedAgo"], 3_500))),
        request: entry.get("request").map_or(Some(1_000), Value::as_i64),
        sample: entry["usage"].as_i64().map(|value| Sample { value, taken: Timestamp(0), window: Period::secs(30) }),
    };
    std::iter::repeat_n(pod, count(&entry["count"]).unwrap_or(1) as usize)
}

pub(crate) fn hpa(input: &Value) -> Answer {
    let (current, given, now) = (required(input, "current")?, list(&input["metrics"]), Timestamp(0));
    let spec = json!({ "metrics": given.iter().map(metric).collect::<Vec<_>>(), "behavior": input["behavior"] });
    let spec = convert::metrics(&Deserialize::deserialize(&spec)?, "default").map_err(|why| anyhow!(why))?;
    let sums = spec.metrics.iter().enumerate().map(|(at, metric)| {
        let mut sums = sum(list(&input["pods"]).iter().flat_map(pods), metric.name == "cpu", now);
        sums.replicas = current;
        if let MetricSource::External { .. } = metric.source {
            sums.value = given[at]["observed"].as_i64();
        }
        BTreeMap::from([(String::new(), sums)])
    });
    let proposal = propose(&spec, &sums.collect::<Vec<_>>(), current);
    let history =
        list(&input["history"]).iter().map(|entry| (count(&entry["replicas"]).unwrap_or(0), ago(&entry["ago"], 0)));
    let changes =
        list(&input["events"]).iter().map(|entry| (entry["change"].as_i64().unwrap_or(0), ago(&entry["ago"], 0)));
    let context = ScalingContext {
        current,
        min: count(&input["min"]).unwrap_or(1),
        max: required(input, "max")?,
        behavior: spec.behavior.as_ref(),
        history: &history.collect::<Vec<_>>(),
        changes: &changes.collect::<Vec<_>>(),
        now,
    };
    Ok(match context.normalize(&proposal) {
        Normalized::Disabled => Ok(json!({})),
        Normalized::Bounded(replicas) => Ok(json!({ "replicas": replicas })),
        Normalized::Failed(why) => Err(why),
        Normalized::Count(replicas, limit) => {
            Ok(json!({ "proposal": proposal.ok(), "replicas": replicas, "limited": named(limit) }))
        }
    })
}

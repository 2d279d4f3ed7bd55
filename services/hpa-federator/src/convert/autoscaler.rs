//! Converts autoscalers of every kind and portraits, and builds the objects that an autoscaler owns.

use loadline_kube::crd::workloads::{
    CronSpec, DirectionSpec, PortraitData, ProviderSpec, ScalingMode, WorkloadAutoscalerSpec,
};
use loadline_state::replicas::{
    Autoscaler, AutoscalerId, CronRule, Direction, Forecast, Gray, Mode, Portrait, Provider, Scaling, Source, Target,
};
use loadline_types::{Key, Period, Timestamp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    annotation, controller, copy, digest_of, instant, items, key, label, metrics, number, text, truncated,
    without_nulls,
};
use crate::{keys, rules::clamp_count};

const API_VERSION: &str = "loadline.dev/v1alpha1";

/// `kind` is `Kind.group`, and `path` leads to the reference to its workload, as in `spec.scaleTargetRef`.
pub fn autoscaler(kind: &str, path: &str, object: &Value) -> Autoscaler {
    let (meta, spec, is_ours) = (&object["metadata"], &object["spec"], kind == AutoscalerId::OURS);
    let reference = path.split('.').filter(|field| !field.is_empty()).fold(object, |value, field| &value[field]);
    // KEDA, for one, lets a reference name a Deployment by its name alone.
    let (default_version, default_kind) =
        if is_ours || kind == AutoscalerId::HPA { ("v1", "") } else { ("apps/v1", "Deployment") };
    let part =
        |field: &str, default| truncated(reference[field].as_str().filter(|text| !text.is_empty()).unwrap_or(default));
    let federation = if is_ours { spec["federation"].as_str() } else { None }.filter(|mode| !mode.is_empty());
    Autoscaler {
        uid: text(&meta["uid"]).to_owned(),
        created: instant(&meta["creationTimestamp"]).unwrap_or_default(),
        generation: meta["generation"].as_i64().unwrap_or(0),
        target: Target {
            api_version: part("apiVersion", default_version),
            kind: part("kind", default_kind),
            key: Key::new(key(object).namespace(), &part("name", "")),
        },
        min: if spec["minReplicas"].is_null() { 1 } else { number(&spec["minReplicas"]) },
        federation: federation.or_else(|| label(object, keys::MODE)).map(truncated),
        refuses_to_follow: annotation(object, keys::DISABLE_FOLLOWING) == Some("true"),
        hub: label(object, keys::HUB).map(str::to_owned),
        controller: controller(object)["uid"].as_str().map(truncated),
        runs_hpa: is_ours
            && controller(object)["kind"] == "HorizontalPodAutoscaler"
            && controller(object)["name"] == meta["name"],
        digest: copy::digest(object),
        made_from: copy::made_from(object),
        scaling: is_ours.then(|| scaling(object)),
    }
}

fn scaling(object: &Value) -> Scaling {
    // The schema admits nothing that cannot be read. Should a changed one do so, nothing is scaled.
    let Ok(spec) = WorkloadAutoscalerSpec::deserialize(&object["spec"]) else {
        return Scaling { mode: Mode::Paused, ..Scaling::default() };
    };
    let direction = |spec: &Option<DirectionSpec>| Direction {
        disabled: spec.as_ref().is_some_and(|spec| spec.disabled),
        gray: spec.as_ref().and_then(|spec| spec.gray.as_ref()).map(|gray| Gray {
            percent: clamp_count(gray.change_percent).max(1),
            interval: Period::secs(gray.change_interval_seconds.max(1).into()),
        }),
    };
    let provider = |spec: &ProviderSpec| Provider {
        name: spec.name.clone(),
        priority: spec.priority,
        ceiling: spec.ceiling,
        source: source(object, spec).unwrap_or_else(Source::Invalid),
    };
    Scaling {
        min: clamp_count(spec.min_replicas),
        max: clamp_count(spec.max_replicas.max(spec.min_replicas)),
        mode: match spec.mode {
            ScalingMode::Auto => Mode::Auto,
            ScalingMode::Preview => Mode::Preview,
            ScalingMode::Paused => Mode::Paused,
        },
        lead: Period::secs(spec.lead_seconds.clamp(0, 86_400).into()),
        up: direction(&spec.scale_up),
        down: direction(&spec.scale_down),
        providers: spec.providers.iter().map(provider).collect(),
    }
}

fn source(object: &Value, spec: &ProviderSpec) -> Result<Source, String> {
    let source = match (&spec.fixed, &spec.cron, &spec.portrait, &spec.metrics) {
        (Some(fixed), None, None, None) => Source::Static(clamp_count(fixed.replicas)),
        (None, Some(cron), None, None) => Source::Cron(cron_rules(cron)),
        (None, None, Some(portrait), None) => {
            let source =
                if portrait.generator == keys::BUILT_IN_GENERATOR { Source::Learned } else { Source::Portrait };
            source(digest_of(portrait_for(object, &spec.name)["spec"].take()))
        }
        (None, None, None, Some(spec)) => Source::Metrics(metrics(spec, key(object).namespace())?),
        _ => return Err("it must have exactly one of static, cron, portrait and metrics".to_owned()),
    };
    // Sixteen providers must fit in one message of the journal.
    let fits = loadline_types::encoded_len(&source) <= 28_000;
    if fits { Ok(source) } else { Err("it is larger than 28 KB".to_owned()) }
}

pub fn cron_rules(spec: &CronSpec) -> Vec<CronRule> {
    let rules = spec.crons.iter().map(|rule| CronRule {
        name: rule.name.clone(),
        start: rule.start.clone(),
        end: rule.end.clone().filter(|end| !end.is_empty()),
        time_zone: rule.time_zone.clone(),
        replicas: clamp_count(rule.replicas),
    });
    rules.collect()
}

/// The caller sets `owned`.
pub fn portrait(object: &Value) -> Portrait {
    let data = &object["status"]["portraitData"];
    let forecast = || {
        let data = PortraitData::deserialize(data).map_err(|_| "portraitData does not fit its schema".to_owned())?;
        if data.expire_time.is_some_and(|time| instant(&time.into()).is_none()) {
            return Err("expireTime is not a time such as 2027-01-08T02:00:00Z".to_owned());
        }
        let forecast = match data.kind.as_str() {
            "Static" => data.fixed.map(|fixed| Forecast::Static(clamp_count(fixed.replicas))),
            "Cron" => data.cron.as_ref().map(cron_rules).map(Forecast::Cron),
            "TimeSeries" => data.time_series.map(|series| {
                let points = series.time_series.iter();
                Forecast::Series(
                    points.map(|p| (Timestamp(0) + Period::secs(p.timestamp), clamp_count(p.replicas))).collect(),
                )
            }),
            _ => None,
        };
        forecast.ok_or_else(|| format!("portraitData has the type {:?}, and no such block", truncated(&data.kind)))
    };
    Portrait {
        owned: false,
        digest: digest_of(object["spec"].clone()),
        forecast: (!data.is_null()).then(|| forecast().unwrap_or_else(Forecast::Invalid)),
        // To the second, as a status shows it.
        expires: instant(&data["expireTime"]).map(|at| Timestamp(at.0.div_euclid(1_000) * 1_000)),
    }
}

/// The status of a portrait with these counts.
pub(crate) fn portrait_status(points: &[(Timestamp, u32)], expires: Timestamp) -> Value {
    let points: Value =
        points.iter().map(|(at, count)| json!({ "timestamp": at.0.div_euclid(1_000), "replicas": count })).collect();
    let series = json!({ "timeSeries": points });
    json!({ "portraitData": { "type": "TimeSeries", "timeSeries": series, "expireTime": expires.to_string() } })
}

fn owned_by(owner: &Value, kind: &str, name: &str, spec: Value) -> Value {
    let meta = &owner["metadata"];
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta["name"], "uid": meta["uid"],
        "controller": true,
    });
    let metadata = json!({ "name": name, "namespace": meta["namespace"], "ownerReferences": [reference] });
    json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "spec": without_nulls(spec) })
}

/// The `HorizontalPortrait` that one of an autoscaler's providers should have.
pub(crate) fn portrait_for(autoscaler: &Value, provider: &str) -> Value {
    let spec = &autoscaler["spec"];
    let found = items(&spec["providers"]).iter().find(|entry| entry["name"] == provider);
    let wanted = found.map_or(&Value::Null, |provider| &provider["portrait"]);
    let spec = json!({ "scaleTargetRef": spec["scaleTargetRef"], "generator": wanted["generator"], "config": wanted["config"] });
    owned_by(autoscaler, "HorizontalPortrait", &format!("{}-{provider}", key(autoscaler).name()), spec)
}

/// The `WorkloadAutoscaler` that runs a centralized HPA.
pub(crate) fn central_autoscaler_for(hpa: &Value) -> Value {
    let (spec, mut metrics) = (&hpa["spec"], hpa["spec"]["metrics"].clone());
    if annotation(hpa, keys::EXTERNAL_METRICS).is_some_and(|asked| asked.eq_ignore_ascii_case("Sum")) {
        let all = metrics.as_array_mut().into_iter().flatten();
        for external in all.filter_map(|metric| metric.get_mut("external")?.as_object_mut()) {
            external.insert("acrossClusters".to_owned(), "Sum".into());
        }
    }
    let spec = json!({
        "scaleTargetRef": spec["scaleTargetRef"],
        "minReplicas": spec["minReplicas"],
        "maxReplicas": spec["maxReplicas"],
        "federation": "centralized",
        "providers": [{ "name": "metrics", "metrics": { "metrics": metrics, "behavior": spec["behavior"] } }],
    });
    let mut central_autoscaler = owned_by(hpa, "WorkloadAutoscaler", key(hpa).name(), spec);
    central_autoscaler["metadata"]["annotations"] = json!({ keys::DIGEST: format!("{:016x}", copy::digest(hpa)) });
    central_autoscaler
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_centralized_hpa_asks_for_a_sum_by_an_annotation() {
        let mut hpa =
            json!({ "spec": { "metrics": [{ "type": "External", "external": { "metric": { "name": "jobs" } } }] } });
        let plain = central_autoscaler_for(&hpa);
        hpa["metadata"]["annotations"][keys::EXTERNAL_METRICS] = "Sum".into();
        let summed = central_autoscaler_for(&hpa);
        let field = "/spec/providers/0/metrics/metrics/0/external/acrossClusters";
        assert_eq!((plain.pointer(field), summed.pointer(field)), (None, Some(&json!("Sum"))));
        assert_ne!(copy::made_from(&plain), copy::made_from(&summed));
    }
}

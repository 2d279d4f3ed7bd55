//! Answers queries for metrics from the ConfigMaps that describe a load. `docs/reference/sandbox.md` has their form.

use std::collections::BTreeMap;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::emulator::kubelet::pod::thousandths;

/// Group, version, and the one resource that discovery lists.
pub(super) const APIS: [(&str, &str, &str, &str); 3] = [
    ("metrics.k8s.io", "v1beta1", "pods", "PodMetrics"),
    ("custom.metrics.k8s.io", "v1beta2", "pods/any", "MetricValueList"),
    ("external.metrics.k8s.io", "v1beta1", "any", "ExternalMetricValueList"),
];
const LABEL: &str = "sandbox.loadline.dev/load";

type Answer = Result<Json<Value>, Refusal>;
type Refusal = (StatusCode, Json<Value>);
type Load = BTreeMap<String, String>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selectors {
    label_selector: String,
    metric_label_selector: String,
}

pub(super) fn routes(client: Client) -> Router {
    let mut router = Router::new();
    for (group, version, name, kind) in APIS {
        let resource = json!({ "name": name, "singularName": "", "namespaced": true, "kind": kind, "verbs": ["get"] });
        let group_version = format!("{group}/{version}");
        let list = json!({ "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": group_version, "resources": [resource] });
        router = router.route(&format!("/apis/{group_version}"), get(async move || Json(list)));
    }
    router
        .route("/apis/metrics.k8s.io/v1beta1/namespaces/{namespace}/pods", get(resource))
        .route("/apis/custom.metrics.k8s.io/v1beta2/namespaces/{namespace}/{resource}/{name}/{metric}", get(custom))
        .route("/apis/external.metrics.k8s.io/v1beta1/namespaces/{namespace}/{metric}", get(external))
        .with_state(client)
}

fn refusal(code: StatusCode, message: impl ToString) -> Refusal {
    let status = json!({ "apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message.to_string() });
    (code, Json(status))
}

fn list(api_version: &str, kind: &str, items: Vec<Value>) -> Answer {
    Ok(Json(json!({ "apiVersion": api_version, "kind": kind, "metadata": {}, "items": items })))
}

fn now() -> String {
    jiff::Timestamp::now().strftime("%FT%TZ").to_string()
}

/// In name order.
async fn loads(client: &Client, namespace: &str, selector: &str) -> Result<Vec<Load>, Refusal> {
    let params = ListParams::default().labels(format!("{LABEL},{selector}").trim_end_matches(','));
    let maps = Api::<ConfigMap>::namespaced(client.clone(), namespace).list(&params).await;
    let maps = maps.map_err(|error| refusal(StatusCode::BAD_GATEWAY, error))?;
    Ok(maps.into_iter().filter_map(|map| map.data).collect())
}

async fn running(client: &Client, namespace: &str, selector: &str) -> Result<Vec<Pod>, Refusal> {
    let params = ListParams::default().labels(selector).fields("status.phase=Running");
    let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&params).await;
    let pods = pods.map_err(|error| refusal(StatusCode::BAD_GATEWAY, error))?;
    Ok(pods.into_iter().filter(|pod| pod.metadata.deletion_timestamp.is_none()).collect())
}

fn applies(load: &Load, pod: &Pod) -> bool {
    let has = |rule: &str| {
        rule.split_once('=').is_some_and(|(key, value)| pod.labels().get(key).is_some_and(|own| own == value))
    };
    load.get("pods").is_some_and(|rules| rules.split(',').filter(|rule| !rule.is_empty()).all(has))
}

/// In thousandths: the sum of the loads that apply to a pod and pass `counts`. `None` if none gives this metric.
fn amount(loads: &[Load], pods: &[Pod], pod: &Pod, metric: &str, counts: impl Fn(&Load) -> bool) -> Option<i128> {
    let part = |load: &Load| {
        let is_shared = load.get("shared").is_some_and(|shared| shared == "true");
        let sharers = if is_shared { pods.iter().filter(|pod| applies(load, pod)).count() } else { 1 };
        let whole = thousandths(load.get(metric)?);
        Some(if counts(load) { whole / sharers as i128 } else { 0 })
    };
    loads.iter().filter(|load| applies(load, pod)).filter_map(part).reduce(i128::saturating_add)
}

async fn resource(
    State(client): State<Client>,
    Path(namespace): Path<String>,
    Query(query): Query<Selectors>,
) -> Answer {
    let (loads, pods) =
        tokio::try_join!(loads(&client, &namespace, ""), running(&client, &namespace, &query.label_selector))?;
    let item = |pod: &Pod| {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers).enumerate().map(|(index, container)| {
            let is_its = |load: &Load| load.get("container").map_or(index == 0, |name| *name == container.name);
            let usage = ["cpu", "memory"]
                .into_iter()
                .filter_map(|name| Some((name, format!("{}m", amount(&loads, &pods, pod, name, is_its)?))));
            json!({ "name": container.name, "usage": usage.collect::<BTreeMap<_, _>>() })
        });
        let metadata = json!({ "name": pod.name_any(), "namespace": namespace, "labels": pod.labels() });
        json!({ "metadata": metadata, "timestamp": now(), "window": "1s", "containers": containers.collect::<Vec<_>>() })
    };
    let sampled = pods.iter().filter(|pod| loads.iter().any(|load| applies(load, pod)));
    list("metrics.k8s.io/v1beta1", "PodMetricsList", sampled.map(item).collect())
}

async fn custom(
    State(client): State<Client>,
    Path((namespace, resource, name, metric)): Path<(String, String, String, String)>,
    Query(query): Query<Selectors>,
) -> Answer {
    let loads = loads(&client, &namespace, &query.metric_label_selector).await?;
    let item = |name: String, thousandths: i128| {
        json!({
            "describedObject": { "name": name, "namespace": namespace },
            "metric": { "name": metric },
            "timestamp": now(),
            "value": format!("{thousandths}m"),
        })
    };
    let items: Vec<Value> = if resource == "pods" && name == "*" {
        let pods = running(&client, &namespace, &query.label_selector).await?;
        pods.iter()
            .filter_map(|pod| Some(item(pod.name_any(), amount(&loads, &pods, pod, &metric, |_| true)?)))
            .collect()
    } else {
        let about = loads.iter().filter(|load| load.get("object") == Some(&format!("{resource}/{name}")));
        about.filter_map(|load| Some(item(name.clone(), thousandths(load.get(&metric)?)))).take(1).collect()
    };
    if items.is_empty() {
        return Err(refusal(StatusCode::NOT_FOUND, format!("no load gives {metric} for {resource}")));
    }
    list("custom.metrics.k8s.io/v1beta2", "MetricValueList", items)
}

async fn external(
    State(client): State<Client>,
    Path((namespace, metric)): Path<(String, String)>,
    Query(query): Query<Selectors>,
) -> Answer {
    let loads = loads(&client, &namespace, &query.label_selector).await?;
    let outside = loads.iter().filter(|load| !load.contains_key("pods") && !load.contains_key("object"));
    let item = |value: &String| json!({ "metricName": metric, "metricLabels": {}, "timestamp": now(), "value": format!("{}m", thousandths(value)) });
    list(
        "external.metrics.k8s.io/v1beta1",
        "ExternalMetricValueList",
        outside.filter_map(|load| load.get(&metric)).map(item).collect(),
    )
}

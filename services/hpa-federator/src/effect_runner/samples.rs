//! Reads a workload's pods and their samples from the resource, custom and external metrics APIs, and Prometheus.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use loadline_journal::Clock;
use loadline_kube::client::encoded;
use loadline_state::replicas::{Metric, MetricSource, Sums, Target};
use loadline_types::Period;
use serde_json::Value;

use super::{
    api::{VERSION, is_reachable},
    error::CallError,
    lock::lock,
    prometheus::Prometheus,
    watcher::ClusterWatcher,
    workload::{ready_condition, selector_of},
};
use crate::{
    convert::{self, instant, items, milli_value, number, text, truncated},
    rules::pods::{Sample, SampledPod, sum},
};

const RESOURCE: &[&str] = &["metrics.k8s.io/v1beta1"];
/// Adapters serve one version or both, and what is read here is the same in each.
const CUSTOM: &[&str] = &["custom.metrics.k8s.io/v1beta2", "custom.metrics.k8s.io/v1beta1"];
const EXTERNAL: &[&str] = &["external.metrics.k8s.io/v1beta1"];

/// Reads metrics for one round of measurements.
pub(super) struct Sampler {
    clock: Clock,
    prometheus: Arc<Prometheus>,
    /// The APIs that did not respond at all, by cluster and API. They are not called again in this round.
    unresponsive: Mutex<BTreeMap<(String, &'static str), CallError>>,
}

impl Sampler {
    pub(super) fn new(clock: Clock, prometheus: Arc<Prometheus>) -> Self {
        Self { clock, prometheus, unresponsive: Mutex::default() }
    }

    async fn call_unless_unresponsive<T>(
        &self,
        watcher: &ClusterWatcher,
        api: &'static str,
        call: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, CallError> {
        let key = (watcher.name.clone(), api);
        if let Some(error) = lock(&self.unresponsive).get(&key) {
            return Err(error.clone());
        }
        let result = call.await;
        if let Err(error @ CallError::Unreachable(_)) = &result {
            // One workload or one query may hang while the API answers about the others.
            let root = if api.is_empty() { VERSION.to_owned() } else { format!("/apis/{api}") };
            if !is_reachable(watcher.api.read_url(&root)).await {
                lock(&self.unresponsive).insert(key, error.clone());
            }
        }
        result
    }

    async fn query(
        &self,
        watcher: &ClusterWatcher,
        versions: &[&'static str],
        namespace: &str,
        rest: &str,
    ) -> Result<Value, CallError> {
        let mut answer = Ok(Value::Null);
        for api in versions {
            let path = format!("/apis/{api}/namespaces/{}/{rest}", encoded(namespace));
            answer = self.call_unless_unresponsive(watcher, api, watcher.api.read_url(&path)).await;
            if !answer.as_ref().is_err_and(|error| error.has_status(404)) {
                break;
            }
        }
        answer
    }

    /// The sums of each metric. Fails if the workload's scale or pods cannot be read.
    pub(super) async fn read(
        &self,
        watcher: &ClusterWatcher,
        target: &Target,
        metrics: &[&Metric],
    ) -> Result<Vec<Sums>, CallError> {
        let namespace = target.key.namespace();
        let read_scale =
            async { watcher.api.get(&watcher.api.workload_path(target).await?.subresource("scale")).await };
        let Some(scale) = self.call_unless_unresponsive(watcher, "", read_scale).await? else {
            return Ok(vec![Sums::default(); metrics.len()]);
        };
        // Metrics that are not about pods can do without a selector.
        let selector = selector_of(&scale);
        let pods = if selector.is_ok() && metrics.iter().any(|metric| metric.needs_pod_list()) {
            self.call_unless_unresponsive(watcher, "", watcher.api.pods(namespace, &scale)).await?
        } else {
            Value::Null
        };
        let (pods, mut usage, mut all) = (items(&pods["items"]), None, Vec::new());

        for metric in metrics {
            let name = encoded(&metric.name);
            let is_about_pods = metric.is_about_pods();
            let answer = match (&metric.source, selector.clone().map(encoded)) {
                (_, Err(error)) if is_about_pods => Err(error),
                _ if is_about_pods && pods.is_empty() => Ok(Value::Null),
                (MetricSource::Resource { .. }, pods) => {
                    if usage.is_none() {
                        usage = Some(
                            self.query(watcher, RESOURCE, namespace, &format!("pods?labelSelector={}", pods?)).await,
                        );
                    }
                    usage.clone().unwrap_or(Ok(Value::Null))
                }
                (MetricSource::Pods { selector }, pods) => {
                    let rest =
                        format!("pods/*/{name}?labelSelector={}&metricLabelSelector={}", pods?, encoded(selector));
                    self.query(watcher, CUSTOM, namespace, &rest).await
                }
                (MetricSource::Object { selector, object }, _) => {
                    self.of_object(watcher, object, &name, selector).await
                }
                (MetricSource::Prometheus { .. }, _) => Ok(Value::Null),
                (MetricSource::External { selector }, _) => {
                    self.query(watcher, EXTERNAL, namespace, &format!("{name}?labelSelector={}", encoded(selector)))
                        .await
                }
            };
            let series = answer.as_ref().map_or(&[][..], |answer| items(&answer["items"]));
            let samples: BTreeMap<&str, Sample> = series.iter().filter_map(|item| sample(metric, item)).collect();
            let sampled = pods.iter().map(|pod| sampled(metric, pod, &samples));
            let is_cpu = metric.name == "cpu" && matches!(metric.source, MetricSource::Resource { .. });
            let mut sums = sum(sampled, is_cpu, self.clock.now());
            sums.replicas = number(&scale["status"]["replicas"]);
            if !is_about_pods {
                sums.value = series.iter().filter_map(|item| milli_value(&item["value"])).reduce(i64::saturating_add);
            }
            // Of several clusters, only some may have such a series, so a 404 is not an error.
            let error = answer.err().filter(|error| is_about_pods || !error.has_status(404));
            sums.last_error =
                error.map(|error| truncated(&format!("its API cannot be read in {}: {error}", watcher.name)));
            if let MetricSource::Prometheus { query } = &metric.source {
                match self.prometheus.query(&metric.name, namespace, query).await {
                    Ok(value) => sums.value = Some(value),
                    Err(why) => sums.last_error = Some(truncated(&why)),
                }
            }
            all.push(sums);
        }
        Ok(all)
    }

    async fn of_object(
        &self,
        watcher: &ClusterWatcher,
        object: &Target,
        metric: &str,
        selector: &str,
    ) -> Result<Value, CallError> {
        let subject = if object.kind == "Namespace" && object.group().is_empty() {
            "metrics".to_owned()
        } else {
            let plural = encoded(&watcher.api.resource_of(object).await?.resource.plural);
            let resource = format!("{plural}.{}", encoded(object.group()));
            format!("{}/{}", resource.trim_end_matches('.'), encoded(object.key.name()))
        };
        let rest = format!("{subject}/{metric}?metricLabelSelector={}", encoded(selector));
        self.query(watcher, CUSTOM, object.key.namespace(), &rest).await
    }
}

fn is_counted(metric: &Metric, container: &Value) -> bool {
    !matches!(&metric.source, MetricSource::Resource { container: Some(name) } if container["name"] != **name)
}

/// The sum over the containers, if there are any and each has an amount.
fn total<'a>(mut amounts: impl Iterator<Item = &'a Value>) -> Option<i64> {
    let first = milli_value(amounts.next()?)?;
    amounts.try_fold(first, |sum, amount| Some(sum.saturating_add(milli_value(amount)?)))
}

/// A sample, and the name of its pod.
fn sample<'a>(metric: &Metric, item: &'a Value) -> Option<(&'a str, Sample)> {
    let (pod, value) = match metric.source {
        MetricSource::Resource { .. } => {
            let containers = items(&item["containers"]).iter().filter(|container| is_counted(metric, container));
            (&item["metadata"]["name"], total(containers.map(|container| &container["usage"][&metric.name]))?)
        }
        MetricSource::Pods { .. } => (&item["describedObject"]["name"], milli_value(&item["value"])?),
        _ => return None,
    };
    let window = text(&item["window"]).parse().unwrap_or(Period::mins(1));
    Some((text(pod), Sample { value, taken: instant(&item["timestamp"]).unwrap_or_default(), window }))
}

fn sampled(metric: &Metric, pod: &Value, samples: &BTreeMap<&str, Sample>) -> SampledPod {
    let (spec, ready) = (&pod["spec"], ready_condition(pod));
    let sidecars = items(&spec["initContainers"]).iter().filter(|init| init["restartPolicy"] == "Always");
    let containers =
        items(&spec["containers"]).iter().chain(sidecars).filter(|container| is_counted(metric, container));
    let is_whole = metric.source == MetricSource::Resource { container: None };
    let own = milli_value(&spec["resources"]["requests"][&metric.name]).filter(|_| is_whole);
    SampledPod {
        phase: text(&pod["status"]["phase"]).to_owned(),
        deleting: convert::is_deleting(pod),
        started: instant(&pod["status"]["startTime"]),
        ready: ready["status"]
            .as_str()
            .map(|status| (status.to_owned(), instant(&ready["lastTransitionTime"]).unwrap_or_default())),
        request: own.or_else(|| total(containers.map(|container| &container["resources"]["requests"][&metric.name]))),
        sample: samples.get(text(&pod["metadata"]["name"])).copied(),
    }
}

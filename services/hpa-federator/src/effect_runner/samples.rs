//! Reads a workload's pods and their samples from the resource, custom and external metrics APIs.

use std::{collections::BTreeMap, sync::Mutex};

use loadline_journal::Clock;
use loadline_kube::client::encoded;
use loadline_state::replicas::{Metric, MetricSource, Sums, Target};
use loadline_types::Period;
use serde_json::Value;

use super::{
    api::{VERSION, answers},
    fault::Fault,
    lock,
    look::ClusterWatcher,
    site::{ready_condition, selector_of},
};
use crate::{
    convert::{self, clipped, instant, items, number, text, thousandths},
    rules::pods::{Sample, Sampled, sum},
};

const RESOURCE: &[&str] = &["metrics.k8s.io/v1beta1"];
/// Adapters serve one version or both, and what is read here is the same in each.
const CUSTOM: &[&str] = &["custom.metrics.k8s.io/v1beta2", "custom.metrics.k8s.io/v1beta1"];
const EXTERNAL: &[&str] = &["external.metrics.k8s.io/v1beta1"];

/// Lasts for one round.
pub(super) struct Sampler {
    clock: Clock,
    /// An API that answers nothing at all, by cluster. It is not waited for a second time.
    silent: Mutex<BTreeMap<(String, &'static str), Fault>>,
}

impl Sampler {
    pub(super) fn new(clock: Clock) -> Self {
        Self { clock, silent: Mutex::default() }
    }

    async fn once<T>(
        &self,
        eye: &ClusterWatcher,
        api: &'static str,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let key = (eye.name.clone(), api);
        if let Some(fault) = lock(&self.silent).get(&key) {
            return Err(fault.clone());
        }
        let result = call.await;
        if let Err(fault @ Fault::Unreachable(_)) = &result {
            // One workload or one query may hang while the API answers about the others.
            let root = if api.is_empty() { VERSION.to_owned() } else { format!("/apis/{api}") };
            if !answers(eye.api.read_url(&root)).await {
                lock(&self.silent).insert(key, fault.clone());
            }
        }
        result
    }

    async fn query(
        &self,
        eye: &ClusterWatcher,
        versions: &[&'static str],
        namespace: &str,
        rest: &str,
    ) -> Result<Value, Fault> {
        let mut answer = Ok(Value::Null);
        for api in versions {
            let path = format!("/apis/{api}/namespaces/{}/{rest}", encoded(namespace));
            answer = self.once(eye, api, eye.api.read_url(&path)).await;
            if !answer.as_ref().is_err_and(|fault| fault.is(404)) {
                break;
            }
        }
        answer
    }

    /// The sums of each metric. It fails if the workload's pods cannot be told.
    pub(super) async fn read(
        &self,
        eye: &ClusterWatcher,
        target: &Target,
        metrics: &[&Metric],
    ) -> Result<Vec<Sums>, Fault> {
        let namespace = target.key.namespace();
        let read_scale = async { eye.api.get(&eye.api.workload_path(target).await?.subresource("scale")).await };
        let Some(scale) = self.once(eye, "", read_scale).await? else {
            return Ok(vec![Sums::default(); metrics.len()]);
        };
        // Metrics that are not about pods can do without a selector.
        let selector = selector_of(&scale);
        let pods =
            if selector.is_ok() { self.once(eye, "", eye.api.pods(namespace, &scale)).await? } else { Value::Null };
        let (pods, mut usage, mut all) = (items(&pods["items"]), None, Vec::new());

        for metric in metrics {
            let name = encoded(&metric.name);
            let is_about_pods = metric.is_about_pods();
            let answer = match (&metric.source, selector.clone().map(encoded)) {
                (_, Err(fault)) if is_about_pods => Err(fault),
                _ if is_about_pods && pods.is_empty() => Ok(Value::Null),
                (MetricSource::Resource { .. }, pods) => {
                    if usage.is_none() {
                        usage =
                            Some(self.query(eye, RESOURCE, namespace, &format!("pods?labelSelector={}", pods?)).await);
                    }
                    usage.clone().unwrap_or(Ok(Value::Null))
                }
                (MetricSource::Pods { selector }, pods) => {
                    let rest =
                        format!("pods/*/{name}?labelSelector={}&metricLabelSelector={}", pods?, encoded(selector));
                    self.query(eye, CUSTOM, namespace, &rest).await
                }
                (MetricSource::Object { selector, object }, _) => self.of_object(eye, object, &name, selector).await,
                (MetricSource::External { selector }, _) => {
                    self.query(eye, EXTERNAL, namespace, &format!("{name}?labelSelector={}", encoded(selector))).await
                }
            };
            let series = answer.as_ref().map_or(&[][..], |answer| items(&answer["items"]));
            let samples: BTreeMap<&str, Sample> = series.iter().filter_map(|item| sample(metric, item)).collect();
            let sampled = pods.iter().map(|pod| sampled(metric, pod, &samples));
            let is_cpu = metric.name == "cpu" && matches!(metric.source, MetricSource::Resource { .. });
            let mut sums = sum(sampled, is_cpu, self.clock.now());
            sums.replicas = number(&scale["status"]["replicas"]);
            if !is_about_pods {
                sums.value = series.iter().filter_map(|item| thousandths(&item["value"])).reduce(i64::saturating_add);
            }
            // Of several clusters, only some may have such a series. That is no fault.
            let fault = answer.err().filter(|fault| is_about_pods || !fault.is(404));
            sums.trouble = fault.map(|fault| clipped(&format!("its API cannot be read in {}: {fault}", eye.name)));
            all.push(sums);
        }
        Ok(all)
    }

    async fn of_object(
        &self,
        eye: &ClusterWatcher,
        object: &Target,
        metric: &str,
        selector: &str,
    ) -> Result<Value, Fault> {
        let subject = if object.kind == "Namespace" && object.group().is_empty() {
            "metrics".to_owned()
        } else {
            let plural = encoded(&eye.api.resource_of(object).await?.resource.plural);
            let resource = format!("{plural}.{}", encoded(object.group()));
            format!("{}/{}", resource.trim_end_matches('.'), encoded(object.key.name()))
        };
        let rest = format!("{subject}/{metric}?metricLabelSelector={}", encoded(selector));
        self.query(eye, CUSTOM, object.key.namespace(), &rest).await
    }
}

fn is_counted(metric: &Metric, container: &Value) -> bool {
    !matches!(&metric.source, MetricSource::Resource { container: Some(name) } if container["name"] != **name)
}

/// The sum over the containers, if there are any and each has an amount.
fn total<'a>(mut amounts: impl Iterator<Item = &'a Value>) -> Option<i64> {
    let first = thousandths(amounts.next()?)?;
    amounts.try_fold(first, |sum, amount| Some(sum.saturating_add(thousandths(amount)?)))
}

/// With its pod's name.
fn sample<'a>(metric: &Metric, item: &'a Value) -> Option<(&'a str, Sample)> {
    let (pod, value) = match metric.source {
        MetricSource::Resource { .. } => {
            let containers = items(&item["containers"]).iter().filter(|container| is_counted(metric, container));
            (&item["metadata"]["name"], total(containers.map(|container| &container["usage"][&metric.name]))?)
        }
        MetricSource::Pods { .. } => (&item["describedObject"]["name"], thousandths(&item["value"])?),
        _ => return None,
    };
    let window = text(&item["window"]).parse().unwrap_or(Period::mins(1));
    Some((text(pod), Sample { value, taken: instant(&item["timestamp"]).unwrap_or_default(), window }))
}

fn sampled(metric: &Metric, pod: &Value, samples: &BTreeMap<&str, Sample>) -> Sampled {
    let (spec, ready) = (&pod["spec"], ready_condition(pod));
    let sidecars = items(&spec["initContainers"]).iter().filter(|init| init["restartPolicy"] == "Always");
    let containers =
        items(&spec["containers"]).iter().chain(sidecars).filter(|container| is_counted(metric, container));
    let is_whole = metric.source == MetricSource::Resource { container: None };
    let own = thousandths(&spec["resources"]["requests"][&metric.name]).filter(|_| is_whole);
    Sampled {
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

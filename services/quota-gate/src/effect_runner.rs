//! Carries out each effect. Each future owns what it needs of the state, since the state changes while it runs.

use std::{cmp::Reverse, sync::Arc};

use anyhow::Result;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream};
use loadline_journal::{Context, EffectRunner, Outcome, Requeue};
use loadline_kube::TenantKubeWriter;
use loadline_state::{
    Event, Role, State,
    tenancy::{Admission, Answer, PodCondition, PodRef, TenancyEvent},
};
use loadline_types::{Node, PodShape, Readiness, Taint, keys, tenant::TenantId};

use crate::{
    Credits, Effect,
    events::PODS_PER_EVENT,
    fallback::{ObserverOutage, lacking_tolerations},
    status,
};

const PODS_PER_ROUND: usize = 200;
const CALLS_AT_ONCE: usize = 8;

pub fn effect_runner(
    cluster: Arc<dyn TenantKubeWriter>,
    credits: Option<Arc<dyn Credits>>,
) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Actuator { cluster, credits })
}

struct Actuator {
    cluster: Arc<dyn TenantKubeWriter>,
    credits: Option<Arc<dyn Credits>>,
}

impl EffectRunner<Effect> for Actuator {
    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        let (state, cluster) = (context.state, Arc::clone(&self.cluster));
        match effect {
            Effect::AskCredits(tenant) => check_credits(self.credits.clone(), state, tenant).boxed(),
            Effect::GateRemoval(tenant) => {
                let due = pods_in_admission(state, |admission| *admission == Admission::Ungating);
                let due = due.filter(|(_, shape)| *state.cluster.tenant_of(shape) == tenant);
                ungate(cluster, due.map(|(pod, _)| pod).take(PODS_PER_ROUND).collect()).boxed()
            }
            Effect::Bind(node) => {
                let due =
                    pods_in_admission(state, |admission| matches!(admission, Admission::Binding(to) if *to == node));
                let pods = due.map(|(pod, shape)| (pod, shape.clone())).take(PODS_PER_ROUND).collect();
                bind(cluster, node, pods).boxed()
            }
            Effect::MarkUnschedulable => {
                let due = state.tenancy().admissions().marks.iter().take(PODS_PER_ROUND);
                set_conditions(
                    cluster,
                    due.filter_map(|(key, condition)| Some((state.cluster.pod(key)?.into(), condition.clone())))
                        .collect(),
                )
                .boxed()
            }
            Effect::ReportStatus => write_statuses(cluster, status::updates(state)).boxed(),
            Effect::Tolerate => {
                let due = lacking_tolerations(state).take(PODS_PER_ROUND);
                tolerate(cluster, due.map(|(pod, tenant)| (pod.into(), tenant.to_owned())).collect()).boxed()
            }
            Effect::FailOpen => fail_open(cluster, ObserverOutage::at(state, context.clock.now())).boxed(),
            Effect::CheckWebhook => check_webhook(cluster, state.tenancy().webhook_registered()).boxed(),
        }
    }
}

/// The pods at a wanted stage of admission, by priority and then by age.
fn pods_in_admission(state: &State, wanted: impl Fn(&Admission) -> bool) -> std::vec::IntoIter<(PodRef, &PodShape)> {
    let keys = state.tenancy().admissions().by_pod.iter().filter(|(_, admission)| wanted(admission));
    let pods = keys.filter_map(|(key, _)| state.cluster.pod(key));
    let mut pods: Vec<_> = pods.filter_map(|pod| Some((pod, state.cluster.shape(pod.shape)?))).collect();
    pods.sort_by_key(|(pod, shape)| (Reverse(shape.priority), pod.created));
    pods.into_iter().map(|(pod, shape)| (pod.into(), shape)).collect::<Vec<_>>().into_iter()
}

/// Makes every call, whichever fail. Gives the items whose call worked, with its result, and whether to back off.
async fn call_each<T: Clone, R, F: Future<Output = Result<R>>>(
    items: Vec<T>,
    call: impl Fn(T) -> F,
) -> (Vec<(T, R)>, Requeue) {
    let calls: Vec<F> = items.iter().cloned().map(call).collect();
    let results: Vec<Result<R>> = stream::iter(calls).buffered(CALLS_AT_ONCE).collect().await;
    let error = results.iter().find_map(|result| result.as_ref().err()).inspect(|error| tracing::warn!("{error:#}"));
    let failed = error.is_some();
    let done: Vec<_> = items.into_iter().zip(results).filter_map(|(item, result)| Some((item, result.ok()?))).collect();
    let requeue = if failed && done.is_empty() { Requeue::BackOff } else { Requeue::AsUsual };
    (done, requeue)
}

fn outcome(events: impl IntoIterator<Item = TenancyEvent>, requeue: Requeue) -> Outcome {
    Outcome { events: events.into_iter().map(Event::Tenancy).collect(), requeue }
}

fn failed(error: &anyhow::Error) -> Outcome {
    tracing::warn!("{error:#}");
    outcome([], Requeue::BackOff)
}

/// Each check is for the pod's credits plus those granted to pods that the service cannot have seen running yet.
fn check_credits(
    credits: Option<Arc<dyn Credits>>,
    state: &State,
    tenant: TenantId,
) -> impl Future<Output = Outcome> + use<> {
    let of_tenant = |wanted: fn(&Admission) -> bool| {
        pods_in_admission(state, wanted).filter(|(_, shape)| *state.cluster.tenant_of(shape) == tenant)
    };
    let mut granted = of_tenant(|admission| *admission != Admission::Asking)
        .fold(0_i64, |sum, (_, shape)| sum.saturating_add(shape.credits()));
    let due = of_tenant(|admission| *admission == Admission::Asking).take(PODS_PER_ROUND);
    let due: Vec<(PodRef, i64)> = due.map(|(pod, shape)| (pod, shape.credits())).collect();
    let fail_closed = state.settings(Role::QuotaGate).credits.is_some_and(|policy| policy.fail_closed);
    async move {
        let mut answers: Vec<(Answer, Vec<PodRef>)> = Vec::new();
        for (pod, cost) in due {
            // Once a call has failed, the rest would each wait out the deadline too.
            if let Some((Answer::FailedOpen(_) | Answer::FailedClosed(_), pods)) = answers.last_mut() {
                pods.push(pod);
                continue;
            }
            let reply = match &credits {
                Some(credits) => credits.check(&tenant, granted.saturating_add(cost)).await,
                None => Err(anyhow::anyhow!("no credit service is set")),
            };
            let answer = match reply {
                Ok(None) => Answer::Allowed,
                Ok(Some(reason)) => Answer::Refused(reason),
                Err(error) if fail_closed => Answer::FailedClosed(format!("{error:#}")),
                Err(error) => Answer::FailedOpen(format!("{error:#}")),
            };
            granted = granted.saturating_add(if answer == Answer::Allowed { cost } else { 0 });
            match answers.last_mut() {
                Some((last, pods)) if *last == answer => pods.push(pod),
                _ => answers.push((answer, vec![pod])),
            }
        }
        let event = |(answer, pods)| TenancyEvent::Answered { tenant: tenant.clone(), pods, answer };
        outcome(answers.into_iter().map(event), Requeue::AsUsual)
    }
}

async fn ungate(cluster: Arc<dyn TenantKubeWriter>, pods: Vec<PodRef>) -> Outcome {
    let cluster = &cluster;
    let (done, requeue) = call_each(pods, |pod| async move { cluster.ungate(&pod).await }).await;
    let pods: Vec<PodRef> = done.into_iter().map(|(pod, ())| pod).collect();
    outcome((!pods.is_empty()).then_some(TenancyEvent::Ungated { pods }), requeue)
}

async fn tolerate(cluster: Arc<dyn TenantKubeWriter>, pods: Vec<(PodRef, String)>) -> Outcome {
    let cluster = &cluster;
    let (_, requeue) = call_each(pods, |(pod, tenant)| async move { cluster.tolerate(&pod, &tenant).await }).await;
    outcome([], requeue)
}

/// The journal does not know these pods, so they are listed live.
async fn fail_open(cluster: Arc<dyn TenantKubeWriter>, outage: Option<ObserverOutage>) -> Outcome {
    let Some(outage) = outage else { return Outcome::default() };
    let (cluster, pods) = match cluster.gated_pods().await {
        Ok(pods) => (&cluster, pods.iter().filter(|pod| outage.lets_through(pod)).map(PodRef::from).collect()),
        Err(error) => return failed(&error),
    };
    let (done, requeue) = call_each(pods, |pod| async move { cluster.ungate(&pod).await }).await;
    let pods: Vec<PodRef> = done.into_iter().map(|(pod, ())| pod).collect();
    outcome(pods.chunks(PODS_PER_EVENT).map(|pods| TenancyEvent::FailedOpen { pods: pods.to_vec() }), requeue)
}

async fn check_webhook(cluster: Arc<dyn TenantKubeWriter>, known: bool) -> Outcome {
    match cluster.has_gate_webhook().await {
        Ok(registered) => {
            outcome((registered != known).then_some(TenancyEvent::WebhookChecked { registered }), Requeue::AsUsual)
        }
        Err(error) => failed(&error),
    }
}

/// Why the pod must not be bound to this node.
///
/// The API server checks nothing about a binding's node, and the journal may be behind a drain.
fn binding_blocker(node: Option<&Node>, shape: &PodShape) -> Option<String> {
    let Some(node) = node.filter(|node| !node.deleting) else { return Some("it is gone".to_owned()) };
    let cordon = node.cordoned.then(|| Taint::no_schedule(keys::UNSCHEDULABLE, ""));
    if node.removal_taint_expires_at.is_some() {
        Some("it is being drained".to_owned())
    } else if node.readiness != Readiness::Ready {
        Some("it is not ready".to_owned())
    } else {
        let taint = node.taints.iter().chain(&cordon).find(|taint| taint.repels(&shape.tolerations))?;
        Some(format!("it has the taint {taint}"))
    }
}

async fn bind(cluster: Arc<dyn TenantKubeWriter>, node: String, pods: Vec<(PodRef, PodShape)>) -> Outcome {
    let live = match cluster.node(&node).await {
        Ok(live) => live,
        Err(error) => return failed(&error),
    };
    let (cluster, name, live) = (&cluster, &node, live.as_ref());
    let (done, requeue) = call_each(pods, |(pod, shape)| async move {
        if let Some(why) = binding_blocker(live, &shape) {
            return Ok(Some(why));
        }
        let bound = cluster.bind(&pod.key, &pod.uid, name).await?;
        Ok((!bound).then(|| "the pod is gone or has a node, or the binding is not allowed".to_owned()))
    })
    .await;
    let events = grouped(done.into_iter().map(|((pod, _), why)| (pod, why))).map(|(why, pods)| match why {
        None => TenancyEvent::Bound { node: node.clone(), pods },
        Some(why) => TenancyEvent::NotBound { node: node.clone(), pods, why },
    });
    outcome(events, requeue)
}

async fn set_conditions(cluster: Arc<dyn TenantKubeWriter>, pods: Vec<(PodRef, PodCondition)>) -> Outcome {
    let cluster = &cluster;
    let (done, requeue) = call_each(pods, |(pod, condition)| async move { cluster.mark(&pod, &condition).await }).await;
    outcome(
        grouped(done.into_iter().map(|(written, ())| written))
            .map(|(condition, pods)| TenancyEvent::Marked { pods, mark: condition }),
        requeue,
    )
}

fn grouped<K: Ord>(pods: impl Iterator<Item = (PodRef, K)>) -> impl Iterator<Item = (K, Vec<PodRef>)> {
    let mut groups = std::collections::BTreeMap::<K, Vec<PodRef>>::new();
    pods.for_each(|(pod, key)| groups.entry(key).or_default().push(pod));
    groups.into_iter()
}

async fn write_statuses(cluster: Arc<dyn TenantKubeWriter>, updates: Vec<status::StatusUpdate>) -> Outcome {
    let cluster = &cluster;
    let (done, requeue) = call_each(updates.into_iter().map(Arc::new).collect(), |update| async move {
        let (name, condition) = (&update.tenant, &update.status.within_budget);
        let warning = update.warning.as_ref().map(|budget_status| {
            (budget_status.id.clone(), format!("{}: {}", condition.reason, budget_status.figures()))
        });
        cluster.set_tenant_status(name, &update.status).await?;
        if let Some((_, why)) = &warning {
            cluster.warn_tenant(name, &condition.reason, why).await.unwrap_or_else(|error| tracing::warn!("{error:#}"));
        }
        Ok(warning)
    })
    .await;
    outcome(
        done.into_iter().filter_map(|(_, warning)| warning).map(|(tenant, why)| TenancyEvent::Warned { tenant, why }),
        requeue,
    )
}

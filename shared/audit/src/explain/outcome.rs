//! Describes a subject's status after its last step, and what would unblock it.

use loadline_state::{OperationId, Role, Stage, State, demand::Status, tenancy::PodCondition};
use loadline_types::{Key, Phase, Timestamp, counted};

use super::{advice, policy, step::ExplanationStep, subject::Subject, workload};
use crate::{
    in_progress::{stage_of, step_of},
    pending::{pending_reason, why_pending},
    when,
};

type Outcome = (String, Option<String>);

pub(super) fn of(subject: &Subject, state: &State, steps: &[ExplanationStep], now: Timestamp) -> Outcome {
    let status = match subject {
        Subject::Pod(key) => pod(key, state, now),
        Subject::Node(name) => node(name, state, now),
        Subject::Operation(id) => operation(*id, state, now),
        Subject::Workload(key) => whole_workload(key, state, now),
        Subject::Pool(name) => policy::pool_status(name, state, now),
        Subject::Tenant(name) => policy::tenant_status(name, state),
        Subject::Demand(key) => state.demands().open().get(key).map(|open| {
            let progress = open.progress.clone().unwrap_or(Status::Accepted.into());
            (format!("Demand {key} is {progress}."), progress.reason.and_then(advice::for_wait).map(str::to_owned))
        }),
        Subject::Message(seq) => {
            let by = steps.first().map(|step| format!(" of {}", step.service)).unwrap_or_default();
            Some((format!("Message {seq}{by}."), None))
        }
    };
    status.unwrap_or_else(|| {
        let last = steps.last().map(|step| format!(": {}", step.text)).unwrap_or_default();
        match subject {
            Subject::Operation(id) => (format!("Operation {id} is over{last}."), None),
            _ => {
                let since = steps.last().map(|step| format!(", since {}", when::shown(step.now))).unwrap_or_default();
                (format!("{subject} is gone{since}."), None)
            }
        }
    })
}

fn pod(key: &Key, state: &State, now: Timestamp) -> Option<Outcome> {
    let pod = state.cluster.pod(key)?;
    if let Some(node) = pod.node() {
        return Some((format!("Pod {key} is on {node}{}.", if pod.ready { "" } else { ", and is not ready" }), None));
    }
    let (code, detail) = why_pending(state, pod);
    let waited = when::roughly(now - pod.pending_since().unwrap_or(pod.created));
    let advice = match (pending_reason(state, pod), state.reserved().get(key)) {
        (Some(wait), _) => advice::for_wait(wait.reason).map(str::to_owned),
        (None, Some(id)) => operation(*id, state, now).and_then(|(_, advice)| advice),
        (None, None) if code == PodCondition::CREDITS_REFUSED => {
            Some("give its tenant credits; it is asked about again.".to_owned())
        }
        (None, None) if pod.budget_gated => {
            Some("quota-gate removes its gate if it runs; see `loadline doctor`.".to_owned())
        }
        (None, None) if pod.pending_since().is_none() => {
            advice::for_wait(loadline_types::WaitReason::Gated).filter(|_| code == "Gated").map(str::to_owned)
        }
        (None, None) => Some(unplanned(state, now).to_owned()),
    };
    Some((format!("Pod {key} has waited for {waited} ({code}): {detail}."), advice))
}

fn whole_workload(key: &Key, state: &State, now: Timestamp) -> Option<Outcome> {
    let (pods, scaler): (Vec<_>, _) = (workload::pods(key, state).collect(), workload::autoscalers(key, state).next());
    let ready = pods.iter().filter(|pod| pod.ready).count();
    let mut parts = vec![(format!("Workload {key} has {} here, {ready} ready.", counted(pods.len(), "pod")), None)];
    parts.extend(scaler.map(workload::status));
    parts.extend(pods.iter().find(|pod| pod.node().is_none()).and_then(|first| pod(&first.key, state, now)));
    let (sentences, advice): (Vec<String>, Vec<Option<String>>) = parts.into_iter().unzip();
    Some((sentences.join(" "), advice.into_iter().flatten().next()))
}

fn unplanned(state: &State, now: Timestamp) -> &'static str {
    if state.fresh_until(Role::PodObserver).is_none_or(|until| until <= now) {
        "pod-observer's watch cache is stale, so nothing is planned; run `loadline doctor`."
    } else {
        "a batch is planned within `periods.batchMax`; after that, see with `loadline doctor` that the sizer runs."
    }
}

fn node(name: &str, state: &State, now: Timestamp) -> Option<Outcome> {
    let snapshot = state.projected_snapshot(now);
    let host = snapshot.hosts.iter().find(|host| host.node.name == name)?;
    let down = state.unhealthy_nodes(now).find(|(node, _)| node.name == name).map(|(_, why)| why);
    let Some(member) = &host.member else {
        let down = down.map(|why| format!(" It {why}.")).unwrap_or_default();
        let advice = "to have loadline manage it, name its node pool in the `adopt` of a CapacityPool.";
        return Some((
            format!("Node {name} is in no CapacityPool, so loadline leaves it alone.{down}"),
            Some(advice.to_owned()),
        ));
    };
    let price = member.price.map_or("with no price".to_owned(), |price| format!("at ${price} an hour"));
    let pods = counted(state.cluster.pods().filter(|pod| pod.node() == Some(name)).count(), "pod");
    let termination_of_node = state.terminations().find(|(_, termination)| termination.candidate.name() == name);
    let (status, advice) = if let Some((disruption, _)) = termination_of_node {
        (
            format!("It is part of disruption {}, which is {}.", disruption.id, step_of(disruption)),
            operation(disruption.id, state, now)?.1,
        )
    } else if let Some(health_problem) = state.health_problem(name) {
        let advice = health_problem
            .withheld
            .as_ref()
            .map(|why| format!("repair is withheld while {why}; see the pool's `repair`."));
        (
            format!(
                "It has been unhealthy for {}: it {}.",
                when::roughly(now - health_problem.since),
                health_problem.why
            ),
            advice,
        )
    } else if let Some(why) = down {
        let advice = format!("run `loadline node replace {name}`, or give its pool `repair: {{}}`.");
        (format!("It {why}, and is not being repaired."), Some(advice))
    } else if let Some(id) = state.would_remove().get(name) {
        (format!("Disruption {id} would have removed it."), Some(advice::DRY_RUN.to_owned()))
    } else if let Some(keep) = state.kept().get(name) {
        (format!("It stays ({:?}): {}.", keep.reason, keep.detail), advice::for_keep(keep).map(str::to_owned))
    } else if let Some(since) = state.unneeded().get(name) {
        let blocker = state.scale_down_blocker(now).map(|(why, _)| format!("nothing is removed while {why}."));
        let advice = blocker.or(Some(advice::WAITING.to_owned()));
        (format!("It has not been needed for {}.", when::roughly(now - *since)), advice)
    } else {
        (
            if host.phase == Phase::Starting { "It is starting." } else { "The sizer has not judged it yet." }
                .to_owned(),
            None,
        )
    };
    Some((
        format!("Node {name} is one {} in pool {}, {price}, with {pods}. {status}", member.size, member.pool),
        advice,
    ))
}

fn operation(id: OperationId, state: &State, now: Timestamp) -> Option<Outcome> {
    if let Some(purchase) = state.purchases().get(&id) {
        let (stage, time) = (stage_of(&purchase.stage), when::roughly(now - purchase.since));
        let advice = match (&purchase.stage, state.cloud().last_error()) {
            (Stage::Proposed, _) => Some("quota-gate answers at once if it runs; see `loadline doctor`.".to_owned()),
            (Stage::WouldDo, _) => Some(advice::DRY_RUN.to_owned()),
            (Stage::Approved | Stage::Ordering, Some(trouble)) => {
                Some(format!("the cloud must answer first: {trouble}"))
            }
            (Stage::Approved, None) => Some("scaler-executor orders it if it runs; see `loadline doctor`.".to_owned()),
            _ => None,
        };
        return Some((format!("Purchase {id} has been {stage} for {time}."), advice));
    }
    let disruption = state.disruptions().get(&id)?;
    let advice =
        state.scale_down_blocker(now).map(|(why, _)| format!("nothing is removed while {why}.")).or_else(|| {
            let text = "a drain waits for PDBs and grace periods, and is aborted after `periods.drain` \
                    without progress.";
            (step_of(disruption) == "draining").then(|| text.to_owned())
        });
    Some((
        format!("Disruption {id} is {}, after {}.", step_of(disruption), when::roughly(now - disruption.since)),
        advice,
    ))
}

//! Runs the effects against the clusters. Only `Effect::Look` reports on objects, so those events stay in order.

mod api;
mod batch;
mod cache;
mod error;
mod fleet;
mod hub;
mod jobs;
mod lock;
mod measure;
mod member_autoscalers;
mod member_journal;
mod outcome;
mod prometheus;
mod read_request;
mod reflector;
mod report;
mod runner_state;
mod samples;
mod sync;
mod sync_workloads;
mod watcher;
mod workload;
mod write;

use std::sync::{Arc, Mutex};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::BoxStream};
use loadline_journal::{Context, EffectRunner, Outcome};
use loadline_types::Observation;

use self::{batch::Batch, lock::lock, outcome::outcome, runner_state::RunnerState};
pub use self::{
    fleet::{Access, Fleet, HpaKind},
    prometheus::{Prometheus, PrometheusServer},
};
use crate::{Effect, pending_effects};

pub fn effect_runner(fleet: Fleet) -> Arc<dyn EffectRunner<Effect>> {
    Arc::new(Federator(Arc::new(RunnerState { fleet, watchers: Mutex::default(), jobs: Mutex::default() })))
}

struct Federator(Arc<RunnerState>);

/// Stops the watches and the jobs when this replica stops being the leader.
struct ResetOnDrop(Arc<RunnerState>);

impl Drop for ResetOnDrop {
    fn drop(&mut self) {
        self.0.reset();
    }
}

impl EffectRunner<Effect> for Federator {
    fn observe(&self) -> BoxStream<'static, Observation> {
        self.0.reset();
        let guard = ResetOnDrop(self.0.clone());
        futures::stream::poll_fn(move |_| {
            let _alive = &guard;
            std::task::Poll::Pending
        })
        .boxed()
    }

    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome> {
        let (runner_state, replicas) = (self.0.clone(), context.state.replicas());
        let batch = || {
            let concerned = pending_effects::runnable(replicas)
                .filter(|(_, autoscaler, _)| effect.tasks(autoscaler).next().is_some());
            let autoscalers = concerned.map(|(id, autoscaler, _)| (id.clone(), autoscaler.clone())).collect();
            Batch {
                runner_state: self.0.clone(),
                effect: effect.clone(),
                autoscalers,
                lease: context.lease.clone(),
                clock: context.clock,
            }
        };
        match &effect {
            Effect::Look(None) => {
                lock(&runner_state.watchers)
                    .retain(|name, _| *name == runner_state.fleet.hub || replicas.members().contains_key(name));
                // This effect is always pending, so it reports the other effects' late results.
                match runner_state.late_events() {
                    events if events.is_empty() => runner_state.hub().sync(replicas, context.clock),
                    events => std::future::ready(outcome(events, false)).boxed(),
                }
            }
            Effect::Look(Some(member)) => runner_state.watcher(member).sync(replicas, context.clock),
            Effect::MeasureNew => measure::round(runner_state, batch().autoscalers.iter().map(|(id, _)| id), &context),
            Effect::MeasureAll => measure::round(runner_state, replicas.autoscalers().keys(), &context),
            Effect::Write(_) => batch().write().boxed(),
            Effect::Report => batch().report().boxed(),
            Effect::Announce => batch().announce().boxed(),
            Effect::Tend(member) => {
                batch().update_member(member.clone(), pending_effects::MemberStatus::of(replicas, member)).boxed()
            }
        }
    }
}

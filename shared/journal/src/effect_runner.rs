//! The trait through which a service does all its I/O: watches and effects.

use std::{convert::Infallible, time::Duration};

use futures::{StreamExt, future::BoxFuture, stream::BoxStream};
use loadline_state::{Event, State};
use loadline_types::Observation;

use crate::{Clock, Lease};

pub trait EffectRunner<Effect>: Send + Sync {
    /// Starts the service's watches. Called once this replica is the leader.
    fn observe(&self) -> BoxStream<'static, Observation> {
        futures::stream::pending().boxed()
    }

    fn perform(&self, effect: Effect, context: Context<'_>) -> BoxFuture<'static, Outcome>;
}

pub struct Context<'a> {
    /// The state in which the effect was pending.
    pub state: &'a State,
    pub lease: &'a Lease,
    pub clock: Clock,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// The events that record what the effect did or found.
    pub events: Vec<Event>,
    pub requeue: Requeue,
}

/// When to run an effect again, if it is still pending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Requeue {
    #[default]
    AsUsual,
    /// It failed: wait longer each time.
    BackOff,
    After(Duration),
}

/// The effect runner of a service that does no I/O.
pub struct NoEffects;

impl EffectRunner<Infallible> for NoEffects {
    fn perform(&self, effect: Infallible, _: Context<'_>) -> BoxFuture<'static, Outcome> {
        match effect {}
    }
}

/// The effect runner of a service that only watches.
pub struct Observing<F>(pub F);

impl<F: Fn() -> BoxStream<'static, Observation> + Send + Sync> EffectRunner<Infallible> for Observing<F> {
    fn observe(&self) -> BoxStream<'static, Observation> {
        self.0()
    }

    fn perform(&self, effect: Infallible, _: Context<'_>) -> BoxFuture<'static, Outcome> {
        match effect {}
    }
}
